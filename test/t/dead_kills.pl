# Without VACUUM, scans, unique checks and updates kill the entries of dead rows,
# and the worker hides them in the file.  So later scans do not visit those rows:
# with a full cache, after a restart, and on a standby.
use strict;
use warnings FATAL => 'all';

use BwtreeDeadSets qw(start_dead_set_node create_table delete_rows vacuum_table reuse_tids
  assert_scans_match set_parameter wait_for_idle_worker);
use BwtreeLifecycle qw(finish_statement enable_pause_point disable_pause_point
  start_paused_statement wait_for_worker_snapshots);
use BwtreeReplicas qw(copy_node catch_up);
use BwtreeTest qw(wait_until wait_for_sql run_sql substitute_table get_index_stat get_cache_stat);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $node = start_dead_set_node(
	'primary',
	init => { allows_streaming => 1 },
	'bwtree.cache_size' => '16MB',
	'bwtree.test_pause_at' => 'kills-read');

# Waits for CONDITION.  Each reload wakes the launcher, which requests the flushes.
sub wait_for_kill_set
{
	my ($description, $condition) = @_;

	set_parameter($node, 'bwtree.idle_flush_delay', '1ms');
	wait_until($description, sub { $node->reload; return $condition->() });
	return set_parameter($node, 'bwtree.idle_flush_delay', 0);
}

sub scan_keys
{
	my ($table) = @_;

	return run_sql($node,
		"SELECT fetch_rows('Index Scan', '${table}_k', 'SELECT count(*) FROM $table WHERE k > 0')");
}

# A scan leaves hints, and VACUUM passes the index.  Then the worker reads the pruned
# rows, and VACUUM frees their TIDs before the set is published.  Key 1 dies later,
# and keeps the set from being empty.
create_table($node, 'raced', qw(k));
delete_rows($node, 'raced', 1);
scan_keys('raced');
my $vacuum = start_paused_statement($node, 'vacuum-counted', 'VACUUM (INDEX_CLEANUP ON) raced');
run_sql($node, 'DELETE FROM raced WHERE k + 0 = 1');
wait_for_worker_snapshots($node);
scan_keys('raced');
my $pause_file = enable_pause_point($node, 'kills-read');
wait_for_kill_set('the worker pauses at kills-read',
	sub { slurp_file($node->logfile) =~ /"kills-read" reached/ });
disable_pause_point($vacuum->{pause_file});
wait_for_sql($node,
	"SELECT phase = 'cleaning up indexes' FROM pg_stat_progress_vacuum WHERE pid = $vacuum->{pid}");
my $reused_count = run_sql($node, <<~'SQL');
	WITH inserted AS (
		INSERT INTO raced SELECT k, make_tag(k) FROM deleted_rows ORDER BY tid RETURNING ctid, k)
	SELECT count(*) FROM (TABLE inserted INTERSECT SELECT tid, k FROM deleted_rows) reused
	SQL
is($reused_count, 49, 'inserts reuse the TIDs of an unpublished kill set');
disable_pause_point($pause_file);
is(finish_statement($vacuum), q{}, 'VACUUM finishes after the kill set');
is(get_index_stat($node, 'raced_k', 'dead_tids'), 50, 'the kill set is published');
assert_scans_match($node, 'raced', 'a kill set hides no entry of a reused TID');

# A kill set precedes the VACUUM that frees its TIDs.
create_table($node, 'killed', qw(k));
delete_rows($node, 'killed', 1);
scan_keys('killed');
wait_for_kill_set('killed_k has a set',
	sub { get_index_stat($node, 'killed_k', 'dead_tids') == 49 });
vacuum_table($node, 'killed');
is(get_index_stat($node, 'killed_k', 'dead_tids, hidden_entries'),
	'49|49', 'VACUUM does not count killed entries twice');
reuse_tids($node, 'killed', 'other');
assert_scans_match($node, 'killed', 'scans match the heap after killed TIDs are reused');

my $standby = copy_node($node, 'standby', init => { has_streaming => 1 });
$standby->start;
run_sql($node, <<~'SQL');
	CREATE FUNCTION count_buffers(scan_type text, index_name text, query text) RETURNS int
	LANGUAGE plpgsql AS $$
	DECLARE
		plan jsonb;
	BEGIN
		EXECUTE 'EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) ' || force_plan(scan_type, index_name, query)
		INTO plan;
		RETURN (plan->0->'Plan'->'Shared Hit Blocks')::int + (plan->0->'Plan'->'Shared Read Blocks')::int;
	END $$;
	CREATE TABLE filler (k text);
	ALTER TABLE filler ALTER k SET STORAGE PLAIN;
	INSERT INTO filler SELECT repeat(md5(id::text), 28) FROM generate_series(1, 16000) id;
	CREATE INDEX filler_k ON filler USING bwtree (k);
	SQL

sub build_loop
{
	my ($iteration_count, $statements) = @_;

	return "DO \$\$ BEGIN FOR i IN 1 .. $iteration_count LOOP $statements; COMMIT; END LOOP; END \$\$";
}

# Each workload leaves 300 dead rows in the range of its query, each in a heap page of
# its own.  Updates kill at random, and leave over 120 with a probability of 1e-7.
my $dead_row_count = 300;
my $insert_keys = "INSERT INTO TAB (k) SELECT generate_series(1, $dead_row_count); REINDEX TABLE TAB;";
my $select_first = 'SELECT k, version FROM TAB ORDER BY k LIMIT 1';
my @workloads = (
	{
		name => 'prefix',
		statements => "$insert_keys DELETE FROM TAB WHERE k + 0 <= $dead_row_count",
		query => $select_first
	},
	{
		name => 'queue',
		statements => $insert_keys . build_loop(
			$dead_row_count / 5,
			'DELETE FROM TAB WHERE ctid = ANY (ARRAY(SELECT ctid FROM TAB ORDER BY k LIMIT 5))'),
		query => $select_first
	},
	{
		name => 'reinserts',
		is_unique => 1,
		statements => 'INSERT INTO TAB VALUES (1) RETURNING ctid AS tid \gset'
		  . "\nDELETE FROM TAB WHERE ctid = :'tid'; INSERT INTO TAB VALUES (1) RETURNING ctid AS tid \\gset"
		  x $dead_row_count,
		query => 'SELECT k, version FROM TAB WHERE k = 1'
	},
	{
		name => 'updates',
		statements => 'INSERT INTO TAB VALUES (1, 0);'
		  . build_loop($dead_row_count, 'UPDATE TAB SET version = i WHERE version >= 0'),
		scan_type => 'Bitmap Index Scan',
		query => 'SELECT k, version FROM TAB WHERE k = 1',
		max_unkilled_rows => 120
	});

sub create_workload_table
{
	my ($workload, $table) = @_;
	my $unique = $workload->{is_unique} ? 'UNIQUE' : q{};

	return run_sql($node, substitute_table($table, <<~"SQL"));
		CREATE TABLE TAB (k int, version int, tag text DEFAULT make_tag(0),
			pad text DEFAULT repeat('x', 7400));
		ALTER TABLE TAB ALTER pad SET STORAGE PLAIN;
		INSERT INTO TAB SELECT k, NULL, make_tag(k), NULL FROM generate_series(1001, 4050) k;
		CREATE $unique INDEX TAB_k ON TAB USING bwtree (k) INCLUDE (tag);
		CREATE INDEX ON TAB (version) WHERE version >= 0;
		SQL
}

# Runs the query of WORKLOAD on TABLE of SERVER RUN_COUNT times.  One test: the last
# run reads few buffers, besides those of rows that the workload may not kill.  A first
# run also reads the system catalogs, the runs and the set.
sub assert_few_buffers
{
	my ($server, $workload, $table, $run_count, $situation) = @_;
	my $scan_type = $workload->{scan_type} // 'Index Scan';
	my $statement = "SELECT count_buffers('$scan_type', 'TAB_k', '$workload->{query}');";
	my $max_count = ($run_count > 1 ? 20 : 120) + ($workload->{max_unkilled_rows} // 0);
	my @counts = split /\n/, run_sql($server, substitute_table($table, $statement x $run_count));
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	note "buffers for $table $situation: @counts";
	return cmp_ok($counts[-1], '<=', $max_count,
		"$table: query $run_count skips the dead rows $situation");
}

# One test: SERVER's cache is so full that it admits few ranges.
sub fill_cache
{
	my ($server) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	run_sql($server, q{SELECT bwtree_prewarm('filler_k')});
	return cmp_ok(get_cache_stat($server, 'used_bytes::float8 / total_bytes'),
		'>', 0.79, 'another index fills the cache of the ' . $server->name);
}

catch_up($node, $standby);
my %tables;
for my $cache_state (qw(empty full))
{
	for my $workload (@workloads)
	{
		my $table = "$workload->{name}_${cache_state}_cache";

		$tables{$table} = $workload;
		create_workload_table($workload, $table);
		fill_cache($_) for $cache_state eq 'full' ? ($node, $standby) : ();
		run_sql($node, substitute_table($table, <<~"SQL"));
			SET bwtree.max_log_size = '1MB'; SET enable_seqscan = off; SET enable_bitmapscan = off;
			$workload->{statements}
			SQL
		wait_for_worker_snapshots($node);
		assert_few_buffers($node, $workload, $table, 4, 'on the primary');

		# A standby's bitmap scan kills only if a random match is pruned.
		catch_up($node, $standby);
		assert_few_buffers($standby, $workload, $table, $workload->{scan_type} ? 20 : 4,
			'on the standby');

		my $min_tid_count = $dead_row_count - ($workload->{max_unkilled_rows} // 10);
		wait_for_kill_set("${table}_k has $min_tid_count dead TIDs",
			sub { get_index_stat($node, "${table}_k", 'dead_tids') >= $min_tid_count });
	}
}

catch_up($node, $standby);
for my $server ($standby, $node)
{
	$server->restart;
	assert_few_buffers($server, $tables{$_}, $_, 1, 'after a restart of the ' . $server->name)
	  for sort keys %tables;
}
assert_scans_match($node, $_, "scans of $_ match the heap after a restart") for qw(raced killed);
$standby->stop;

# Each update changes a column of another index, so it is not HOT.
for my $cache_state (qw(empty full))
{
	my $table = "versions_${cache_state}_cache";

	fill_cache($node) if $cache_state eq 'full';
	run_sql($node, substitute_table($table, <<~'SQL'));
		CREATE TABLE TAB AS SELECT md5(id::text) AS k, 0 AS version FROM generate_series(1, 400) id;
		CREATE INDEX TAB_k ON TAB USING bwtree (k);
		CREATE INDEX ON TAB (version) WHERE version < 0;
		SQL
	for (1 .. 10)
	{
		run_sql($node, "UPDATE $table SET version = version + 1;" x 25);
		wait_for_idle_worker($node);
	}
	my $page_count = run_sql($node, "SELECT pg_relation_size('${table}_k') / 8192");

	note "pages of ${table}_k: $page_count";
	cmp_ok($page_count, '<=', 85, "$table: updates with an unchanged key leave the index small");
}

done_testing();
