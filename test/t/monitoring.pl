# The counters and wait events that need several sessions, a full cache or a
# standby, and inspection beside other sessions.  sql/stat_counters.sql and
# sql/inspect.sql have the rest.
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(start_statement finish_statement wait_until_blocked enable_pause_point
  disable_pause_point start_paused_statement);
use BwtreeReplicas qw(start_standby catch_up);
use BwtreeTest qw(start_node start_session wait_until wait_for_sql get_errors);
use IPC::Run ();
use PostgreSQL::Test::Utils ();
use Test::More;

my $node = start_node(
	'primary',
	init => { allows_streaming => 1 },
	'bwtree.cache_size' => '16MB',
	autovacuum => 'off',
	enable_seqscan => 'off',
	enable_bitmapscan => 'off',
	jit => 'off',
	wal_consistency_checking => q{});
my $admin = start_session($node);

sub build_stat_query
{
	my ($index, $columns) = @_;

	return "SELECT $columns FROM bwtree_stat_get_index('$index'::regclass)";
}

sub get_stat_in_session
{
	my ($index, $columns) = @_;

	return $admin->query_safe(build_stat_query($index, $columns));
}

# Resumes the first of STATEMENTS, which is paused, and returns the errors of all.
sub resume_statements
{
	my @statements = @_;

	disable_pause_point($statements[0]{pause_file});
	return join q{}, map { finish_statement($_) } @statements;
}

# One test: some process comes to wait for the event.
sub assert_wait_event
{
	my ($event) = @_;
	my $type = $node->pg_version >= 17 ? 'Extension' : 'LWLock';
	my $query = "SELECT min(wait_event_type) FROM pg_stat_activity WHERE wait_event = '$event'";
	my $seen;

	wait_until("$event is awaited", sub { $seen = $admin->query_safe($query) });
	return is($seen, $type, "a wait is named $event");
}

# A comparator that stops at key 7 inside the tree while an advisory lock is held.
$admin->query_safe(<<~'SQL');
	CREATE FUNCTION blocking_cmp(a int, b int) RETURNS int LANGUAGE plpgsql AS $$
	BEGIN
		IF a = 7 AND b <> 7 THEN
			PERFORM pg_advisory_xact_lock_shared(7);
		END IF;
		RETURN btint4cmp(a, b);
	END $$;
	CREATE OPERATOR CLASS blocking_ops FOR TYPE int USING bwtree AS
		OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
		FUNCTION 1 blocking_cmp(int, int);
	CREATE TABLE raced (k int);
	CREATE INDEX raced_k ON raced USING bwtree (k blocking_ops);
	INSERT INTO raced VALUES (1);
	SQL

is($admin->query_safe('SELECT oldest_epoch_pid IS NULL FROM bwtree_stat_cache'), 't',
	'oldest_epoch_pid is NULL on an idle server');
$admin->query_safe('SELECT pg_advisory_lock(7)');
my $loser = start_statement($node, 'INSERT INTO raced VALUES (7)');
wait_until_blocked($node, $loser);
is($admin->query_safe('SELECT oldest_epoch_pid FROM bwtree_stat_cache'),
	$loser->{pid}, 'oldest_epoch_pid names a backend inside a comparator');
$admin->query_safe('INSERT INTO raced VALUES (2)');
my $flusher = start_statement($node, q{SELECT bwtree_compact('raced_k')});
assert_wait_event('BwtreeWriters');
$admin->query_safe('SELECT pg_advisory_unlock(7)');
finish_statement($_) for $loser, $flusher;
is(get_stat_in_session('raced_k', 'inserts, swap_conflicts, retries'),
	'3|1|1', 'the loser of a race counts a conflict and a retry');

$admin->query_safe('CREATE TABLE t (k int); CREATE INDEX t_k ON t USING bwtree (k)');
my $writer = start_session($node);
$writer->query_safe('BEGIN; INSERT INTO t SELECT generate_series(1, 10000)');
cmp_ok(get_stat_in_session('t_k', 'inserts'), '>', 5000, 'an open transaction reports its inserts');
$writer->query_safe('COMMIT');
is(get_stat_in_session('t_k', 'inserts'), 10000, 'an idle session has reported all its inserts');

$admin->query_safe(q{SELECT bwtree_stat_reset('t_k')});
my $leader = start_paused_statement($node, 'group-lead', 'INSERT INTO t VALUES (0)');
my $follower = start_statement($node, 'INSERT INTO t VALUES (0)');
wait_for_sql($node, q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'BwtreeLog'});
resume_statements($leader, $follower);
is(get_stat_in_session('t_k', 'write_groups, batches_written, avg_group_size'),
	'1|2|2', 'two commits make one group');

# Between nodes the check holds no epoch, so those ahead of it can be freed.
$admin->query_safe('DELETE FROM t WHERE k + 0 BETWEEN 50 AND 9000');
my $check = start_paused_statement($node, 'check-first-leaf', q{SELECT bwtree_check('t_k')});
is($admin->query_safe('SELECT oldest_epoch_pid IS NULL FROM bwtree_stat_cache'), 't',
	'bwtree_check holds no epoch between nodes');
wait_for_sql($node,
	'SELECT count(*) = 0 AND (' . build_stat_query('t_k', 'merges > 20')
	  . ') FROM t WHERE k BETWEEN 50 AND 9000');
is($admin->query_safe('SELECT garbage_bytes FROM bwtree_stat_cache'), 0,
	'a paused bwtree_check retains no garbage');
is(resume_statements($check), q{}, 'a paused bwtree_check succeeds after node merges');
like(
	get_errors($node, q{SET bwtree.test_cancel_at = 'check-first-leaf';
		SET bwtree.test_error_at = 'check-tree-walked'; SELECT bwtree_check('t_k')}),
	qr/canceling statement/,
	'bwtree_check can be cancelled during its tree walk');

$writer->query_safe('BEGIN; DECLARE c CURSOR FOR SELECT k FROM t ORDER BY k; FETCH c');
my $vacuum = start_statement($node, 'VACUUM (INDEX_CLEANUP ON) t');
assert_wait_event('BwtreeReaders');
$writer->query_safe('COMMIT');
finish_statement($vacuum);

# With compaction held up, the log grows until writers slow down.
$admin->query_safe('CREATE TABLE behind (k int);
	CREATE INDEX behind_k ON behind USING bwtree (k) WITH (max_log_size = 1024);
	INSERT INTO behind SELECT generate_series(1, 100)');
$admin->query_safe(q{SELECT bwtree_compact('behind_k')});
$admin->query_safe('INSERT INTO behind SELECT generate_series(1, 100)');
my $merger = start_paused_statement($node, 'merge-step', q{SELECT bwtree_compact('behind_k')});
is($admin->query_safe(q{SELECT count(merging_into), count(DISTINCT merging_into) FROM bwtree_runs('behind_k')}),
	'2|1', 'the inputs of a merge name its output');
is(get_stat_in_session('behind_k', 'compaction_debt_bytes'), 2 * 8192,
	'compaction_debt_bytes counts the inputs of a pending merge');
resume_statements($merger);
is(get_stat_in_session('behind_k', 'compaction_debt_bytes'), 0,
	'compaction_debt_bytes is zero after the merge');

$flusher = start_paused_statement($node, 'flush-drained', q{SELECT bwtree_compact('behind_k')});
my $slowed = start_statement($node, 'INSERT INTO behind SELECT generate_series(1, 200000)');
assert_wait_event('BwtreeWriteStall');
wait_until('stalls are counted while the statement runs',
	sub { get_stat_in_session('behind_k', 'stalls > 10 AND stall_time > 10') eq 't' });
resume_statements($flusher, $slowed);
assert_wait_event('BwtreeWorkerIdle') if $node->pg_version >= 17;

# The process that opens a tree holds up the others of its parallel query: at
# their turn if they share a scan, and else at the tree.
$admin->query_safe(<<~'SQL');
	CREATE TABLE shared WITH (parallel_workers = 2) AS SELECT generate_series(1, 20000) k;
	CREATE INDEX shared_k ON shared USING bwtree (k);
	CREATE FUNCTION is_shared(key int) RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE
		AS 'BEGIN RETURN EXISTS (SELECT FROM shared WHERE k = key); END';
	SQL
my %parallel_waits = (
	BwtreeParallelScan => 'SELECT count(*) FROM shared WHERE k IS NOT NULL',
	BwtreeTreeOpen => q{SET enable_seqscan = on; SET enable_indexonlyscan = off;
		SELECT count(*) FROM shared WHERE is_shared(k)});
for my $event (sort keys %parallel_waits)
{
	$admin->query_safe('REINDEX INDEX shared_k');
	my $pause_file = enable_pause_point($node, 'open-drained');
	my $query = start_statement($node, "SET bwtree.test_pause_at = 'open-drained';
		SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; $parallel_waits{$event}");
	assert_wait_event($event);
	disable_pause_point($pause_file);
	finish_statement($query);
}

# Each VACUUM tries for a second to truncate an index that is in use.
$admin->query_safe('CREATE INDEX ON shared USING bwtree (md5(k::text)); DELETE FROM shared');
$writer->query_safe(q{BEGIN; EXPLAIN SELECT FROM shared WHERE k = 0});
$vacuum = start_statement($node, 'VACUUM (INDEX_CLEANUP ON, TRUNCATE ON) shared;' x 30);
assert_wait_event('BwtreeTruncate');
$writer->query_safe('COMMIT');
finish_statement($vacuum);

# Whatever is in a key, Graphviz reads the graph without an error.
$admin->query_safe(<<~'SQL');
	CREATE TABLE odd (k text COLLATE "C");
	CREATE INDEX "odd ""key\" ON odd USING bwtree (k);
	INSERT INTO odd SELECT repeat(chr(i), 1 + i % 50) || '\' FROM generate_series(1, 500) i;
	INSERT INTO odd VALUES ('<&lt;\n"');
	SQL
my $graph = $admin->query_safe(q{SELECT bwtree_graphviz('"odd ""key\"')});
my ($svg, $dot_errors);
local $ENV{XDG_CACHE_HOME} = PostgreSQL::Test::Utils::tempdir();    # for its fonts
IPC::Run::run([ 'dot', '-Tsvg' ], '<', \$graph, '>', \$svg, '2>', \$dot_errors);
is("$? $dot_errors", '0 ', 'dot accepts the output of bwtree_graphviz');
is(scalar(() = $svg =~ /class="node"/g),
	$admin->query_safe(q{SELECT count(*) FROM bwtree_nodes('"odd ""key\"')}),
	'the output of bwtree_graphviz has every node');

$writer->query_safe('CREATE TEMP TABLE own (k int); CREATE INDEX own_k ON own USING bwtree (k)');
like(
	get_errors($node, "SELECT bwtree_$_(oid) FROM pg_class WHERE relname = 'own_k'"),
	qr/another session's temporary index/,
	"bwtree_$_ rejects another session's temporary index") for qw(runs nodes graphviz);

my $standby = start_standby($node, 'standby');
my $backlog = build_stat_query('t_k', 'standby_backlog_bytes');
my $scan = 'SELECT count(*) FROM t WHERE k = 20000';
$standby->safe_psql('postgres', $scan);
my $logged = get_stat_in_session('t_k', 'logged_bytes');
catch_up($node, $standby, 'INSERT INTO t VALUES (20000)');
is($standby->safe_psql('postgres', $backlog),
	get_stat_in_session('t_k', "logged_bytes - $logged"),
	'standby_backlog_bytes counts replayed log bytes');
is($standby->safe_psql('postgres', "$scan; $backlog"), "1\n0",
	'standby_backlog_bytes is zero after a scan');
is( $standby->safe_psql('postgres',
		q{SELECT sum(entries) > 0 FROM bwtree_nodes('t_k') WHERE level = 0}),
	't',
	'a standby shows its own tree');
$standby->stop;

# Loading more than the cache holds evicts leaves.
$admin->query_safe(q{SELECT bwtree_stat_reset_cache()});
$admin->query_safe(<<~'SQL');
	CREATE UNLOGGED TABLE big AS
		SELECT k, repeat(md5(k::text), 25) AS padding FROM generate_series(1, 20000) k;
	CREATE INDEX big_k ON big USING bwtree (k) INCLUDE (padding);
	SELECT count((SELECT ctid FROM big WHERE k = i)) FROM generate_series(1, 20000) i;
	SQL
my $evicted = 'SELECT eviction_sweeps > 0, leaves_evicted > 0 FROM bwtree_stat_cache';
$admin->query_safe('INSERT INTO big SELECT -k, padding FROM big WHERE k <= 6000');
is($admin->query_safe($evicted), 't|t', 'the cache counts evictions');
is(get_stat_in_session('big_k', 'leaves_evicted > 0'), 't', 'an index counts its evicted leaves');

# Memory that an old epoch pins has to be waited for.
my $holder = start_paused_statement($node, 'insert-published', 'INSERT INTO t VALUES (0)');
my $filler = start_statement($node, 'INSERT INTO big SELECT -k, padding FROM big WHERE k BETWEEN 1 AND 6000');
assert_wait_event('BwtreeCacheMemory');
is($admin->query_safe('SELECT memory_waits > 0, garbage_bytes > 0, oldest_epoch_pid FROM bwtree_stat_cache'),
	"t|t|$holder->{pid}", 'oldest_epoch_pid names the backend that causes a memory wait');
resume_statements($holder, $filler);

my $before = $admin->query_safe('SELECT stats_reset FROM bwtree_stat_cache');
$admin->query_safe('SELECT bwtree_stat_reset_cache()');
is( $admin->query_safe("SELECT eviction_sweeps + leaves_evicted + trees_evicted + memory_waits,
		stats_reset > '$before' FROM bwtree_stat_cache"),
	'0|t', 'the counters of the cache can be reset');

$_->quit for $admin, $writer;
$node->stop;
done_testing();
