# A small VACUUM hides run entries with a dead-TID set, and sweeps the cached tree.
# A set must hide all older entries of its TIDs, and no newer one (I11, I18).
use strict;
use warnings FATAL => 'all';

use BwtreeDeadSets qw(start_dead_set_node create_table delete_rows vacuum_table
  reuse_tids get_min_stat get_stat_sum assert_scans_match);
use BwtreeLifecycle qw(crash_and_restart finish_statement disable_pause_point
  start_paused_statement wait_for_worker_snapshots);
use BwtreeTest qw(seed_random start_session wait_for_sql run_sql get_errors get_index_stat);
use List::Util qw(max);
use Test::More;

my $seed = seed_random();

# Without a worker, a merge advances only within the test's statements.
my $node = start_dead_set_node('primary', max_worker_processes => 0);

sub assert_has_sets
{
	my ($table, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return cmp_ok(get_min_stat($node, $table, 'dead_tids'), '>=', 49, $name);
}

# Makes the rows at OFFSET dead, vacuums them, and reuses their TIDs for KEYS.
sub replace_rows
{
	my ($table, $offset, $keys) = @_;

	delete_rows($node, $table, $offset);
	vacuum_table($node, $table);
	return reuse_tids($node, $table, $keys);
}

# Two tests: the scans are right with the current cache, and with only the file.
sub assert_cache_and_file_match
{
	my ($table, $situation) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	assert_scans_match($node, $table, "scans match the heap $situation");
	$node->restart;
	return assert_scans_match($node, $table, "scans match the heap $situation and a restart");
}

sub prewarm_table
{
	my ($table) = @_;

	return run_sql($node,
		"SELECT bwtree_prewarm(indexrelid) FROM pg_index WHERE indrelid = '$table'::regclass");
}

sub compact_table
{
	my ($table) = @_;

	return run_sql($node,
		"SELECT bwtree_compact(indexrelid) FROM pg_index WHERE indrelid = '$table'::regclass");
}

sub get_page_count
{
	my ($index) = @_;

	return run_sql($node, "SELECT pg_relation_size('$index') / 8192");
}

# Returns the largest relative error of pg_class.reltuples among the indexes of "item".
sub get_reltuples_error
{
	return run_sql($node, <<~'SQL');
		SELECT max(abs(reltuples / (
			SELECT count(*) FROM item WHERE k % 2 = 0 OR relname <> 'item_partial') - 1))
		FROM pg_class WHERE relname IN ('item_k', 'item_tag', 'item_partial')
		SQL
}

# Reuse of TIDs, with the new entries in the log, in a run, and in a merged run.
create_table($node, 'item', qw(k tag partial));
prewarm_table('item');
delete_rows($node, 'item', 1);
vacuum_table($node, 'item');
is(get_index_stat($node, 'item_k', 'dead_tids, hidden_entries, purge_debt_bytes > 0'),
	'49|49|t', 'bwtree_stat_indexes reports the set of a small VACUUM');
assert_has_sets('item', 'a small VACUUM publishes a set for each index');
cmp_ok(get_reltuples_error(), '<', 0.01, 'reltuples omits the hidden entries');
assert_scans_match($node, 'item', 'scans match the heap when the freed TIDs are all-visible');
reuse_tids($node, 'item', 'same');
replace_rows('item', 2, 'other');
assert_cache_and_file_match('item', 'after reuse for the same and for other keys');

# These TIDs are in the sets already.  The fourth small run starts a merge.
my $compacted_bytes = get_stat_sum($node, 'item', 'compacted_bytes');
replace_rows('item', 1, 'other');
replace_rows('item', 2, 'same');
delete_rows($node, 'item', 1);
vacuum_table($node, 'item');
reuse_tids($node, 'item', 'same', 'ROLLBACK');
vacuum_table($node, 'item');
reuse_tids($node, 'item', 'other');
cmp_ok(get_stat_sum($node, 'item', 'compacted_bytes'),
	'>', $compacted_bytes, 'the runs of repeated VACUUMs are merged');
assert_has_sets('item', 'an ordinary merge keeps the sets');
assert_cache_and_file_match('item', 'after repeated reuse, aborted inserts and a merge');

compact_table('item');
is(get_stat_sum($node, 'item', 'dead_tids + hidden_entries + purge_debt_bytes'),
	0, 'bwtree_compact() frees the sets');
assert_cache_and_file_match('item', 'after a purge');

# The first error leaves the purge planned, and the second ends it after one step.
create_table($node, 'purged', qw(numeric k));
replace_rows('purged', 1, 'other');
get_errors($node, q{SET bwtree.test_error_at = 'merge-step'; SELECT bwtree_compact('purged_numeric')});
get_errors($node, q{SET bwtree.test_error_at = 'step-published'; VACUUM purged});
is(get_index_stat($node, 'purged_numeric', 'dead_tids, hidden_entries BETWEEN 1 AND 48'),
	'49|t', 'an unfinished purge has removed some entries and keeps the set');

# VACUUM frees the TIDs before it merges, so these errors only keep the purge unfinished.
for my $offset (1, 2)
{
	delete_rows($node, 'purged', $offset);
	get_errors($node, q{SET bwtree.test_error_at = 'merge-step'; VACUUM (INDEX_CLEANUP ON) purged});
	reuse_tids($node, 'purged', $offset == 1 ? 'same' : 'other');
}
is(get_index_stat($node, 'purged_numeric', 'dead_tids'),
	147, 'VACUUM adds a set beside that of an unfinished purge');
assert_cache_and_file_match('purged', 'after half a purge');
vacuum_table($node, 'purged');
is(get_index_stat($node, 'purged_numeric', 'dead_tids'),
	98, 'a purge frees only the sets that precede it');
assert_cache_and_file_match('purged', 'after a purge that overlapped VACUUMs');

# The negative keys leave the live pages at the end of the file.
create_table($node, 'shrunk');
run_sql($node, <<~'SQL');
	INSERT INTO shrunk SELECT k, make_tag(k) FROM generate_series(-9000, -1) k;
	CREATE UNIQUE INDEX shrunk_k ON shrunk USING bwtree (k) INCLUDE (tag);
	DELETE FROM shrunk WHERE k + 0 < 0;
	VACUUM shrunk;
	SQL
is(get_index_stat($node, 'shrunk_k', 'dead_tids'), 0, 'a large VACUUM publishes no set');
replace_rows('shrunk', 1, 'same');
replace_rows('shrunk', 2, 'other');
assert_has_sets('shrunk', 'a file with free space has a set');
my $page_count = get_page_count('shrunk_k');
run_sql($node, 'VACUUM (TRUNCATE true) shrunk');
cmp_ok(get_page_count('shrunk_k'), '<', $page_count / 2, 'VACUUM shrinks a file that has a set');
assert_cache_and_file_match('shrunk', 'after pages are relocated');

# Each second VACUUM meets the TIDs that the cancelled one may have published.
create_table($node, 'cancelled', qw(k));
for my $point (qw(flush-drained flush-published step-written step-published vacuum-counted sweep-step))
{
	prewarm_table('cancelled');
	delete_rows($node, 'cancelled', 1);
	like(
		get_errors($node, "SET bwtree.test_cancel_at = '$point'; VACUUM (INDEX_CLEANUP ON) cancelled"),
		qr/57014/, "VACUUM is cancelled at $point");
	vacuum_table($node, 'cancelled');
	assert_has_sets('cancelled', "the VACUUM after a cancel at $point publishes a set");
	reuse_tids($node, 'cancelled', 'other');
	assert_scans_match($node, 'cancelled', "scans match the heap after a cancel at $point");
	compact_table('cancelled') if $point eq 'step-published';
}

# One crash, with a VACUUM paused at each point.  The commit flushes their WAL.
my %crashed_tables = map { $_ => tr/-/_/r } qw(step-written vacuum-counted sweep-step);
my @paused_vacuums;
for my $point (sort keys %crashed_tables)
{
	my $table = $crashed_tables{$point};

	create_table($node, $table, qw(k));
	replace_rows($table, 1, 'same');
	prewarm_table($table);
	delete_rows($node, $table, 2);
	push @paused_vacuums, start_paused_statement($node, $point, "VACUUM (INDEX_CLEANUP ON) $table");
}
run_sql($node, 'CREATE TABLE committed ()');
crash_and_restart($node);
for my $vacuum (@paused_vacuums)
{
	finish_statement($vacuum);
	disable_pause_point($vacuum->{pause_file});
}
assert_scans_match($node, 'cancelled', 'scans match the heap after cancelled VACUUMs and a crash');
for my $table (sort values %crashed_tables)
{
	assert_has_sets($table, "a set survives a crash at $table");
	vacuum_table($node, $table);
	reuse_tids($node, $table, 'other');
	assert_scans_match($node, $table, "scans match the heap after a crash at $table");
}

# Returns a session whose cursor has returned key 61, and copied the entries after it.
sub open_cursor
{
	my $session = start_session($node);

	$session->query_safe(<<~'SQL');
		BEGIN;
		SELECT force_scan('Index Scan');
		DECLARE c CURSOR FOR SELECT k FROM scanned WHERE k BETWEEN 61 AND 64 ORDER BY k;
		FETCH c;
		SQL
	return $session;
}

# Returns the remaining keys of the cursor of SESSION, and ends that session.
sub finish_cursor
{
	my ($session) = @_;
	my $keys = $session->query_safe('FETCH ALL c; COMMIT');

	$session->quit;
	return $keys =~ tr/\n/ /r;
}

# Calls finish_cursor(SESSION), and returns the number of entries that it killed.
sub count_kills
{
	my ($session) = @_;
	my $delete_count = get_index_stat($node, 'scanned_k', 'deletes');

	finish_cursor($session);
	return get_index_stat($node, 'scanned_k', 'deletes') - $delete_count;
}

# Key 62 is dead, and its TID is reused for the same key while the cursor is paused.
create_table($node, 'scanned', qw(k));
prewarm_table('scanned');
delete_rows($node, 'scanned', 1);
my $cursor = open_cursor();
vacuum_table($node, 'scanned');
reuse_tids($node, 'scanned', 'same');
is(finish_cursor($cursor), '63 64', 'a paused cursor skips a reused TID');
assert_scans_match($node, 'scanned', 'a paused cursor leaves the entry of a reused TID');

# A scan kills right after it finds a row dead, and no test point is in between.  So
# these rows are dead when the cursors resume, and the counter shows whether they kill.
delete_rows($node, 'scanned', 1);
my $earlier_cursor = open_cursor();
my $vacuum = start_paused_statement($node, 'sweep-step', 'VACUUM (INDEX_CLEANUP ON) scanned');

# This row is too wide for the space of a pruned one.
run_sql($node, 'BEGIN; INSERT INTO scanned VALUES (62, repeat(make_tag(62), 4)); ROLLBACK');
my $concurrent_cursor = open_cursor();
disable_pause_point($vacuum->{pause_file});
is(finish_statement($vacuum), q{}, 'VACUUM does not wait for paused index scans');
is(count_kills($concurrent_cursor), 0, 'a cursor kills no entry that it copied during a sweep');
reuse_tids($node, 'scanned', 'same', 'ROLLBACK');

# The cursor's snapshot precedes the rollback, so a later scan must set the hint bits.
run_sql($node, 'SELECT count(*) FROM scanned WHERE k + 0 > 0');
is(count_kills($earlier_cursor), 0, 'a cursor kills no entry that it copied before a sweep');
is(count_kills(open_cursor()), 1, 'a cursor kills an entry that it copied after a sweep');

# The remaining tests need workers.
$node->append_conf('postgresql.conf', "max_worker_processes = 8\nmin_parallel_index_scan_size = 0");
$node->restart;

prewarm_table('item');
my $tree_opens = get_stat_sum($node, 'item', 'tree_opens');
delete_rows($node, 'item', 3);
like(get_errors($node, 'VACUUM (VERBOSE, INDEX_CLEANUP ON, PARALLEL 2) item'),
	qr/launched 2 parallel vacuum workers for index vacuuming/, 'VACUUM launches parallel workers');
assert_has_sets('item', 'a parallel VACUUM publishes sets');
reuse_tids($node, 'item', 'other');
assert_scans_match($node, 'item', 'scans match the heap after a parallel VACUUM');
is(get_stat_sum($node, 'item', 'tree_opens'), $tree_opens, 'a parallel VACUUM keeps the trees');

delete_rows($node, 'item', 3);
run_sql($node, <<~'SQL');
	DROP INDEX item_tag;
	CREATE INDEX CONCURRENTLY item_tag ON item USING bwtree (tag);
	REINDEX INDEX CONCURRENTLY item_k;
	SQL
is(get_index_stat($node, 'item_k', 'dead_tids'), 0, 'REINDEX CONCURRENTLY leaves no set');
vacuum_table($node, 'item');
assert_has_sets('item', 'VACUUM publishes sets for indexes that were built concurrently');
cmp_ok(get_reltuples_error(), '<', 0.01, 'reltuples is right for indexes that lack the dead rows');
reuse_tids($node, 'item', 'same');
assert_cache_and_file_match('item', 'after concurrent builds');

# The keys are in random order, so any few rows have entries on many index pages.
run_sql($node, <<~'SQL');
	CREATE TABLE wide (id int, k text) WITH (vacuum_truncate = off);
	INSERT INTO wide SELECT id, repeat(md5(id::text), 12) FROM generate_series(1, 8000) id;
	VACUUM (FREEZE) wide;
	CREATE INDEX wide_k ON wide USING bwtree (k);
	SELECT bwtree_prewarm('wide_k');
	DELETE FROM wide WHERE id <= 100;
	SQL
wait_for_worker_snapshots($node);
my $fresh_page_count = get_page_count('wide_k');
my $cache_counters = get_index_stat($node, 'wide_k', 'tree_opens, cache_misses');
my ($buffer_count, $wal_bytes) = split /[|]/, run_sql($node, <<~'SQL') =~ s/\A\s+//r;
	SELECT pg_stat_get_blocks_fetched('wide_k'::regclass) AS buffers,
		pg_current_wal_insert_lsn() AS lsn \gset
	SET wal_consistency_checking = '';
	VACUUM (INDEX_CLEANUP ON) wide;
	SELECT pg_stat_force_next_flush();
	SELECT pg_stat_get_blocks_fetched('wide_k'::regclass) - :buffers,
		pg_current_wal_insert_lsn() - :'lsn';
	SQL
note "VACUUM of $fresh_page_count index pages: $buffer_count buffers, $wal_bytes bytes of WAL";
cmp_ok($buffer_count, '<', $fresh_page_count / 8, 'a small VACUUM does not read the runs');
cmp_ok($wal_bytes, '<', 8 * 8192, 'a small VACUUM writes less WAL than eight pages');
my $count_keys = q{SELECT compare_with_heap('Index Only Scan', 'wide_k',
	$$SELECT count(*), sum(hashtext(k)) FROM wide WHERE k > ''$$)};
run_sql($node, $count_keys);
is(get_index_stat($node, 'wide_k', 'tree_opens, cache_misses'),
	$cache_counters, 'a scan after a small VACUUM has no cache miss');

# Each round replaces 3% of the rows, so that the worker purges about every sixth.
run_sql($node, 'ALTER TABLE wide RESET (vacuum_truncate)');
my @page_counts;
my $purge_count = 0;
for my $round (1 .. 16)
{
	my $previous_tid_count = get_index_stat($node, 'wide_k', 'dead_tids');

	run_sql($node, "UPDATE wide SET k = repeat(md5(k || $seed), 12) WHERE id % 33 = $round");
	wait_for_worker_snapshots($node);
	vacuum_table($node, 'wide');
	wait_for_sql($node, <<~'SQL');
		SELECT purge_debt_bytes < 0.2 * used_file_bytes AND compaction_debt_bytes = 0
		FROM bwtree_stat_indexes WHERE indexrelname = 'wide_k'
		SQL
	$purge_count++ if get_index_stat($node, 'wide_k', 'dead_tids') < $previous_tid_count;
	push @page_counts, get_page_count('wide_k');
}
note "pages under churn: @page_counts";
cmp_ok($purge_count, '>=', 2, 'repeated VACUUMs lead to purges');
cmp_ok(max(@page_counts), '<=', 1.4 * $fresh_page_count,
	'under churn the file stays within 1.4 times a new one');
is(get_errors($node, $count_keys), q{}, 'a scan matches the heap after churn');

run_sql($node, 'DELETE FROM wide WHERE id % 10 <> 0');
wait_for_worker_snapshots($node);
vacuum_table($node, 'wide');
cmp_ok(get_page_count('wide_k'), '<', 0.2 * $fresh_page_count,
	'VACUUM shrinks the file after 90% of the rows are deleted');

done_testing();
