# After mass deletes VACUUM releases the file's space: beside readers and
# writers, in parallel, through crashes, and on a standby.  With a standby, it
# truncates only when told to.
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(create_verifier assert_table_valid crash_and_restart finish_statement
  disable_pause_point start_paused_statement wait_for_worker_snapshots);
use BwtreeReplicas qw(copy_node catch_up);
use BwtreeTest qw(seed_random start_node start_session run_sql get_errors start_pgbench
  wait_under_load finish_pgbench);
use Test::More;

my $seed = seed_random();
my $rows = 20_000;
my $live = $rows / 10;
my $node = start_node(
	'primary',
	init => { allows_streaming => 1 },
	autovacuum => 'off',
	'bwtree.max_log_size' => '1MB',
	min_parallel_index_scan_size => 0,
	shared_buffers => '32MB',
	wal_keep_size => '1GB',
	wal_retrieve_retry_interval => '50ms');

sub get_page_count
{
	my ($index, $server) = @_;

	return ($server // $node)->safe_psql('postgres', "SELECT pg_relation_size('$index') / 8192");
}

# The index grows by inserts, which leaves the log's last page high in the file.
# The first VACUUM leaves the free space that those inserts needed.
sub create_bloated_table
{
	my ($table, $before_vacuum) = @_;

	run_sql($node, <<~"SQL");
		CREATE TABLE $table (k int, pad text) WITH (vacuum_truncate = off);
		CREATE INDEX ${table}_k ON $table USING bwtree (k) INCLUDE (pad);
		@{[ $before_vacuum // q{} ]};
		INSERT INTO $table SELECT k, repeat(md5(k::text), 8)
			FROM generate_series(1, $rows) k ORDER BY hashint4(k + $seed);
		DELETE FROM $table WHERE k % 10 <> 0;
		SQL
	wait_for_worker_snapshots($node);
	return get_errors($node, "VACUUM (VERBOSE) $table; ALTER TABLE $table RESET (vacuum_truncate)");
}

create_verifier($node);
my $standby = copy_node($node, 'standby', init => { has_streaming => 1 });
$standby->start;

my $report = create_bloated_table('t', 'CREATE INDEX t_pad ON t USING bwtree (pad)');
my ($total, $newly, $deleted, $reusable) =
  $report =~ /"t_k": pages: (\d+) in total, (\d+) newly deleted, (\d+) currently deleted, (\d+) re/
  or BAIL_OUT($report);
run_sql($node, 'CREATE INDEX fresh ON t USING bwtree (k) INCLUDE (pad)');
my $fresh = get_page_count('fresh');
run_sql($node, 'DROP INDEX fresh');

sub assert_truncated
{
	my ($index, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return cmp_ok(get_page_count($index), '<=', 1.5 * $fresh, $name);
}

sub get_pg_class_counts { return run_sql($node,
	q{SELECT relpages, reltuples FROM pg_class WHERE relname = 't_k'}) }

cmp_ok($total, '>', 8 * $fresh, 'vacuum_truncate = off leaves the file large');
is(get_pg_class_counts(), get_page_count('t_k') . "|$live",
	'VACUUM stores the page and entry counts in pg_class');
cmp_ok($newly, '>', 7 * $fresh, 'VERBOSE counts the pages deleted');
cmp_ok($deleted, '>=', $reusable, 'VERBOSE counts reusable pages as deleted');
cmp_ok($total - $reusable, '<=', 1.5 * $fresh, 'VERBOSE counts all but the live pages as reusable');

# With no flush, the log's reserve grows as large as it can.
run_sql($node, <<~"SQL");
	CREATE TABLE burst (pad text) WITH (vacuum_truncate = off);
	CREATE INDEX burst_pad ON burst USING bwtree (pad);
	SET bwtree.max_log_size = '16MB';
	BEGIN; INSERT INTO burst SELECT repeat(md5(k::text), 8) FROM generate_series(1, 9000) k; ROLLBACK;
	SQL
my ($all, $free) = get_errors($node, 'VACUUM (VERBOSE) burst') =~
  /"burst_pad": pages: (\d+) in total, .* (\d+) reusable/;
is($all - $free, 3, 'an emptied index keeps no blocks in reserve');

run_sql($node, 'VACUUM (TRUNCATE false) t');
cmp_ok(get_page_count('t_k'), '>=', $total, 'VACUUM (TRUNCATE false) leaves the file large');

# The standby's tree and this session now know of blocks that are about to go.
catch_up($node, $standby);
my $lookup = 'SET enable_seqscan = off; SELECT count(pad) FROM t WHERE k > 0';
my $standby_session = start_session($standby);
is($standby_session->query_safe($lookup), $live, 'a standby reads the large file');

my $cursor = start_session($node);
$cursor->query_safe(<<~'SQL');
	BEGIN; SET LOCAL enable_seqscan = off;
	DECLARE c CURSOR FOR SELECT k FROM t ORDER BY k; MOVE 100 c;
	SQL
like(get_errors($node, 'VACUUM (VERBOSE, TRUNCATE true) t'),
	qr/"t_k": not truncated, because it is in use/, 'VACUUM does not wait for a cursor');
is( $cursor->query_safe('FETCH ALL c; COMMIT'),
	join("\n", map { 10 * $_ } 101 .. $live),
	'a cursor continues after VACUUM has moved its pages');
$cursor->quit;

like(get_errors($node, 'VACUUM (VERBOSE, TRUNCATE true, PARALLEL 1) t'),
	qr/"t_k": truncated \d+ to \d+ pages/, 'a parallel VACUUM truncates');
assert_truncated('t_k', 'a truncated index has about the size of a new one');
is(get_pg_class_counts(), get_page_count('t_k') . "|$live",
	'a truncation updates relpages in pg_class');
assert_table_valid($node, 't', $live, 'the truncated indexes are valid');

catch_up($node, $standby, q{INSERT INTO t VALUES (1, 'new')});
is(get_page_count('t_k', $standby), get_page_count('t_k'),
	'replay truncates the index on the standby');
is($standby_session->query_safe($lookup), $live + 1,
	'a standby session finds the log after VACUUM has moved it');
$standby_session->quit;

# Lookups and inserts continue while VACUUM runs.
create_bloated_table('busy');
run_sql($node, 'CREATE SEQUENCE transactions');
my $load = start_pgbench($node,
	<<~"PGBENCH", qw(--client=3 --time=600 --rate=200), "--random-seed=$seed");
	\\set k 10 * random(1, $live - 20)
	SET enable_seqscan = off;
	SELECT 1 / (count(*) = 21)::int FROM busy WHERE k BETWEEN :k AND :k + 200;
	BEGIN;
	INSERT INTO busy VALUES (-:k, 'undone');
	ROLLBACK;
	SELECT nextval('transactions');
	PGBENCH
my $transaction_count = 'SELECT last_value FROM transactions';
my $clients = q{SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'};
my $vacuum = 'SET vacuum_cost_delay = 1; VACUUM (INDEX_CLEANUP ON, TRUNCATE true) busy';
wait_under_load($node, "SELECT ($transaction_count) > 1", $load);

# The pause makes the overlap independent of the speed of the machine.
my $paused_vacuum = start_paused_statement($node, 'vacuum-counted', $vacuum);
my $target_count = run_sql($node, $transaction_count) + 20;
wait_under_load($node, "SELECT ($transaction_count) >= $target_count OR ($clients) = 0", $load);
cmp_ok(run_sql($node, $transaction_count), '>=', $target_count,
	'transactions complete while VACUUM is in the index');
disable_pause_point($paused_vacuum->{pause_file});
is(finish_statement($paused_vacuum), q{}, 'VACUUM succeeds beside queries and writes');
run_sql($node, $vacuum);
is(run_sql($node, $clients), 3, 'the workload outlasts both VACUUMs');

# SIGALRM makes pgbench finish as if --time had expired.
$load->{process}->signal('ALRM');
unlike(finish_pgbench($load), qr/ERROR|aborted/, 'no query or write fails beside VACUUM');
run_sql($node, 'VACUUM (TRUNCATE true) busy');

# The index may have had a dead-TID set, and then keeps more free space.
cmp_ok(get_page_count('busy_k'), '<=', 2 * $fresh, 'an index vacuumed under load is truncated');
assert_table_valid($node, 'busy', $live, 'an index vacuumed under load is valid');

# One crash, with a VACUUM paused at each step.
my @points = qw(shrink-log-moved step-written step-published shrink-truncate);
my @tables = map { tr/-/_/r } @points;
my $logged_rows = 40;
my @paused;
for my $table (@tables)
{
	create_bloated_table($table);

	# The run may need no moving, but a flush of these rows writes and frees pages.
	run_sql($node, <<~"SQL");
		SELECT bwtree_compact('${table}_k');
		INSERT INTO $table SELECT -k, repeat(md5(k::text), 8) FROM generate_series(1, $logged_rows) k;
		SQL
}
for my $point (@points)
{
	push @paused,
		start_paused_statement($node, $point, 'VACUUM (TRUNCATE true) ' . $point =~ tr/-/_/r);
}
catch_up($node, $standby);
crash_and_restart($node);
finish_statement($_) for @paused;
for my $table (@tables)
{
	assert_table_valid($node, $table, $live + $logged_rows, "a crash at $table loses nothing");
	run_sql($node, "VACUUM (TRUNCATE true) $table");
	assert_truncated("${table}_k", "VACUUM truncates the index after a crash at $table");
}

crash_and_restart($node);
catch_up($node, $standby);
for my $table (@tables)
{
	assert_truncated("${table}_k", "replay truncates $table again");
	assert_table_valid($_, $table, $live + $logged_rows,
		"the truncated index of $table is valid on the " . $_->name) for $node, $standby;
}
$standby->stop;

my $file = $node->data_dir . q{/} . run_sql($node, q{SELECT pg_relation_filepath('busy_k')});
$node->stop;
truncate $file, 8192 * int($fresh / 2) or die "cannot truncate $file: $!\n";
$node->start;
like(
	get_errors($node, q{SELECT bwtree_check('busy_k')}),
	qr/XX002: index "busy_k" has a damaged page at block \d+\n.*beyond the end of the file/,
	'bwtree_check reports a file that lacks its last blocks');
run_sql($node, 'REINDEX INDEX busy_k');

done_testing();
