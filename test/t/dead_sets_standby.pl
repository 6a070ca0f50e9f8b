# A standby's worker sweeps the tree with a replayed dead-TID set.  Until then the
# tree has entries of freed TIDs, and must get none that reuses such a TID (I16).
use strict;
use warnings FATAL => 'all';

use BwtreeDeadSets qw(start_dead_set_node create_table append_pages delete_rows vacuum_table
  reuse_tids get_min_stat get_stat_sum assert_scans_match wait_for_idle_worker);
use BwtreeLifecycle qw(enable_pause_point disable_pause_point);
use BwtreeReplicas qw(copy_node catch_up);
use BwtreeTest qw(start_session wait_until run_sql get_index_stat);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

# A standby needs at least the worker slots of its primary.
my $primary = start_dead_set_node(
	'primary',
	init => { allows_streaming => 1 },
	max_worker_processes => 0);
create_table($primary, 'item', qw(k tag partial));
create_table($primary, $_, qw(k)) for qw(single cold);

my @standbys = map {
	copy_node(
		$primary, "feedback_$_",
		init => { has_streaming => 1 },
		'bwtree.test_pause_at' => 'sweep-step',
		hot_standby_feedback => $_,
		max_worker_processes => 8)
} qw(off on);
my ($plain_standby, $feedback_standby) = @standbys;
$_->start for @standbys;

sub wait_for_replay
{
	catch_up($primary, $_) for @standbys;
	return;
}

# Deletes the rows at OFFSET, and waits until the feedback lets VACUUM remove them.
# A reload makes the standby send feedback at once.
sub delete_visibly
{
	my ($table, $offset) = @_;

	delete_rows($primary, $table, $offset);
	my $xid = run_sql($primary, "SELECT xmin FROM deleted_rows WHERE table_name = '$table' LIMIT 1");
	wait_for_replay();
	return wait_until(
		"the standby's xmin follows transaction $xid",
		sub {
			$feedback_standby->reload;
			return run_sql($primary,
				"SELECT min(backend_xmin::text::int) > $xid FROM pg_stat_replication") eq 't';
		});
}

sub replace_rows
{
	my ($table, $offset, $keys) = @_;

	delete_visibly($table, $offset);
	vacuum_table($primary, $table);
	reuse_tids($primary, $table, $keys);
	return wait_for_replay();
}

sub prewarm_table
{
	my ($standby, $table) = @_;

	return run_sql($standby,
		"SELECT bwtree_prewarm(indexrelid) FROM pg_index WHERE indrelid = '$table'::regclass");
}

# One test for each standby.
sub assert_standbys_match
{
	my ($table, $situation) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	assert_scans_match($_, $table, $_->name . ": scans match the heap $situation") for @standbys;
	return;
}

# Looks up a key in each index of TABLE, which requests any sweep that is due.
sub look_up_keys
{
	my ($standby, $table) = @_;

	return run_sql($standby, <<~"SQL");
		SET enable_seqscan = off;
		SELECT FROM $table WHERE k = 2;
		SELECT FROM $table WHERE tag = make_tag(2) AND to_regclass('${table}_tag') IS NOT NULL;
		SELECT FROM $table WHERE tag COLLATE "C" = make_tag(2) AND k % 2 = 0;
		SQL
}

# Waits until a lookup hits the cache in each index of TABLE.  Scans bypass a tree
# that needs a sweep.
sub wait_for_cache_hits
{
	my ($standby, $table) = @_;

	return wait_until(
		"lookups in $table hit the cache",
		sub {
			my $miss_count = get_stat_sum($standby, $table, 'cache_misses');

			look_up_keys($standby, $table);
			return get_stat_sum($standby, $table, 'cache_misses') == $miss_count;
		});
}

# Requests a sweep for TABLE, and returns the pause file once the worker has paused.
sub start_paused_sweep
{
	my ($standby, $table) = @_;
	my $log_offset = -s $standby->logfile;
	my $pause_file = enable_pause_point($standby, 'sweep-step');

	look_up_keys($standby, $table);
	wait_until('the worker pauses at sweep-step',
		sub { slurp_file($standby->logfile, $log_offset) =~ /"sweep-step" reached/ });
	return $pause_file;
}

# Returns a session whose cursor of SCAN_TYPE has returned key 61, the last of heap
# block 0.  The session's "expected_keys" are those that a sequential scan finds after it.
sub open_cursor
{
	my ($standby, $table, $scan_type) = @_;
	my $session = start_session($standby);
	my $query = "SELECT k FROM $table WHERE k >= 61 ORDER BY k";

	$session->{expected_keys} =
	  run_sql($standby, "SELECT k FROM $table WHERE k + 0 > 61 ORDER BY k + 0");
	$session->query_safe(<<~"SQL");
		BEGIN;
		SELECT force_plan('$scan_type', '${table}_k', '$query');
		DECLARE c CURSOR FOR $query;
		FETCH c;
		SQL
	return $session;
}

# One test: the cursor of SESSION returns the remaining keys.
sub finish_cursor
{
	my ($session, $name) = @_;
	my @keys = split /\n/, $session->query_safe('FETCH ALL c; COMMIT');
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$session->quit;
	return is_deeply(\@keys, [ split /\n/, $session->{expected_keys} ], $name);
}

for my $standby (@standbys)
{
	prewarm_table($standby, $_) for qw(item single);
}

# One set at a time.
for my $keys (qw(same other))
{
	replace_rows('item', 1, $keys);
	wait_for_cache_hits($_, 'item') for @standbys;
	assert_standbys_match('item', "after TIDs are reused for $keys keys");
}
for my $standby (@standbys)
{
	is(get_min_stat($standby, 'item', 'dead_tids'), 49, $standby->name . ': replay adds the sets');
	is(get_stat_sum($standby, 'item', 'tree_opens'), 3, $standby->name . ': a sweep keeps the trees');
}

# VACUUM makes the heap pages all-visible, so only the cursor can omit the dead rows.
delete_visibly('single', 1);
my @cursors = map { open_cursor($_, 'single', 'Index Only Scan') } @standbys;
vacuum_table($primary, 'single');
wait_for_replay();
for my $standby (@standbys)
{
	wait_for_cache_hits($standby, 'single');
	finish_cursor(shift @cursors, $standby->name . ': a paused index-only cursor omits swept rows');
}
reuse_tids($primary, 'single', 'same');

# After its sweep the worker replays the log, in which a second VACUUM's TIDs are reused.
replace_rows('single', 2, 'other');
my @pause_files = map { start_paused_sweep($_, 'single') } @standbys;
assert_standbys_match('single', 'during a sweep');
replace_rows('single', 3, 'same');
for my $standby (@standbys)
{
	disable_pause_point(shift @pause_files);
	wait_for_idle_worker($standby);
	wait_for_cache_hits($standby, 'single');
	is(get_index_stat($standby, 'single_k', 'tree_opens'),
		1, $standby->name . ': a VACUUM during a sweep keeps the tree');
}
assert_standbys_match('single', 'after a VACUUM during a sweep');

# A cursor that precedes the VACUUM goes on to read runs in which its TIDs are reused.
delete_visibly('cold', 30);
@cursors = map { open_cursor($_, 'cold', 'Index Scan') } @standbys;
vacuum_table($primary, 'cold');
reuse_tids($primary, 'cold', 'same');
my $flush_count = get_index_stat($primary, 'cold_k', 'log_flushes');
append_pages($primary, 'cold', 20);
cmp_ok(get_index_stat($primary, 'cold_k', 'log_flushes'),
	'>', $flush_count, 'inserts flush the entries of the reused TIDs');
wait_for_replay();
for my $standby (@standbys)
{
	finish_cursor(shift @cursors, $standby->name . ': a paused cursor skips reused TIDs');
	wait_for_cache_hits($standby, 'cold');
}
assert_standbys_match('cold', 'after a cursor has read partial leaves before a sweep');

# The standby has the TIDs of only the last VACUUM, and none after a purge or a full pass.
my %unsweepable_changes = (
	'a missed set' => sub { replace_rows('single', $_, 'other') for 4, 5 },
	'a purged set' => sub {
		replace_rows('single', 6, 'other');
		run_sql($primary, q{SELECT bwtree_compact('single_k')});
	},
	'a full pass' => sub {
		run_sql($primary, <<~'SQL');
			BEGIN;
			INSERT INTO single SELECT k, make_tag(k) FROM generate_series(5001, 7000) k;
			ROLLBACK;
			SQL
		replace_rows('single', 7, 'other');
	});
for my $change (sort keys %unsweepable_changes)
{
	my @tree_opens = map { get_index_stat($_, 'single_k', 'tree_opens') } @standbys;

	$unsweepable_changes{$change}->();
	wait_for_replay();
	assert_standbys_match('single', "after $change");
	for my $standby (@standbys)
	{
		is(get_index_stat($standby, 'single_k', 'tree_opens'),
			1 + shift @tree_opens, $standby->name . ": $change replaces the tree");
		prewarm_table($standby, 'single');
	}
}

# The launcher takes the only slot.
$plain_standby->append_conf('postgresql.conf', 'max_worker_processes = 1');
$plain_standby->restart;
assert_scans_match($plain_standby, 'item', 'scans match the heap after a standby restarts');
replace_rows('item', 2, 'other');
assert_standbys_match('item', 'after a set, with or without a free worker slot');
is(get_stat_sum($plain_standby, 'item', 'tree_opens'), 6,
	'without a free worker slot, a scan replaces the tree');
wait_for_cache_hits($_, 'item') for @standbys;

# One standby is promoted before its sweep, and the other during it.
prewarm_table($_, 'single') for @standbys;
replace_rows('single', 8, 'other');
is(get_min_stat($plain_standby, 'single', 'dead_tids'), 49, 'a set is replayed before promotion');
my $pause_file = start_paused_sweep($feedback_standby, 'single');
$_->promote for @standbys;
disable_pause_point($pause_file);
assert_standbys_match('single', 'after promotion with an unswept tree');
for my $standby (@standbys)
{
	delete_rows($standby, 'single', 8);
	vacuum_table($standby, 'single');
	reuse_tids($standby, 'single', 'same');
}
assert_standbys_match('single', 'after a promoted standby has reused TIDs');

done_testing();
