# The hooks, the statistics views and bwtree_check leave other work alone.
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(enable_pause_point wait_until_paused disable_pause_point);
use BwtreeTest qw(start_node start_session wait_until run_sql get_errors);
use Test::More;

my $node = start_node(
	'main',
	allow_in_place_tablespaces => 'on',
	autovacuum => 'off',
	lock_timeout => '10s',
	'bwtree.autoprewarm' => 'off',
	'bwtree.max_log_size' => '64kB');
my $worker_pid = q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'bwtree compaction worker'};

# Leaves the database's worker paused in a flush, and returns its process id.
sub start_paused_worker
{
	my ($database) = @_;
	my $pid;

	run_sql($node, <<~'SQL', $database);
		TRUNCATE t; INSERT INTO t SELECT generate_series(1, 7000); INSERT INTO t VALUES (0);
		SQL
	wait_until('a worker starts',
		sub { $pid = run_sql($node, "$worker_pid AND datname = '$database'") });
	wait_until_paused($node, $pid);
	return $pid;
}

run_sql($node, <<~'SQL');
	CREATE TABLE t (k int);
	CREATE INDEX t_k ON t USING bwtree (k);
	CREATE TABLESPACE other LOCATION '';
	CREATE ROLE unprivileged;
	CREATE ROLE creator CREATEDB;
	CREATE ROLE database_owner CREATEDB;
	CREATE FUNCTION drop_index() RETURNS trigger LANGUAGE plpgsql AS
		$$ BEGIN DROP INDEX upserted_v; RETURN NULL; END $$;
	SQL

run_sql($node, <<~'SQL');
	CREATE DATABASE busy TEMPLATE postgres OWNER database_owner;
	ALTER DATABASE busy SET bwtree.test_pause_at = 'flush-drained';
	SQL
my $pause_file = enable_pause_point($node, 'flush-drained');
my $pid = start_paused_worker('busy');
for my $role (qw(unprivileged creator))
{
	for my $command (
		'CREATE DATABASE copy TEMPLATE busy',
		'ALTER DATABASE busy RENAME TO renamed',
		'ALTER DATABASE busy SET TABLESPACE other',
		'DROP DATABASE busy')
	{
		like(get_errors($node, "SET ROLE $role; $command"), qr/42501/, "$role may not $command");
	}
}
like(get_errors($node, 'SET ROLE database_owner; ALTER DATABASE busy SET TABLESPACE other'),
	qr/42501/, 'the owner may not use the tablespace');
is(run_sql($node, "SELECT pg_sleep(0.2); $worker_pid"), "\n$pid",
	'denied commands do not stop the worker');
is(get_errors($node, 'SET ROLE database_owner; CREATE DATABASE copy TEMPLATE busy'),
	q{}, 'the owner copies a database that has a worker');
wait_until(
	'another worker starts',
	sub { run_sql($node, "TRUNCATE t; INSERT INTO t SELECT generate_series(1, 7000); $worker_pid",
		'busy') });
is(get_errors($node, 'SET ROLE database_owner; DROP DATABASE busy WITH (FORCE)'),
	q{}, 'the owner drops a database that has a worker');
disable_pause_point($pause_file);

for my $method (qw(btree bwtree))
{
	is( get_errors($node,
		<<~"SQL"), q{}, "a statement trigger drops an index before an upsert into $method");
		CREATE TEMP TABLE upserted (k int, v int);
		CREATE UNIQUE INDEX ON upserted USING $method (k);
		CREATE INDEX upserted_v ON upserted (v);
		CREATE TRIGGER drop_index BEFORE INSERT ON upserted EXECUTE FUNCTION drop_index();
		INSERT INTO upserted VALUES (1, 1), (1, 2) ON CONFLICT (k) DO NOTHING;
		SELECT 1 / (count(*) = 1)::int FROM upserted;
		SQL
}

my $other = start_session($node);
run_sql($node, 'INSERT INTO t VALUES (1), (2)');
for my $command ('REINDEX INDEX t_k', 'TRUNCATE t', 'ALTER INDEX t_k SET TABLESPACE other')
{
	$other->query_safe("BEGIN; $command");
	is(join(q{}, $node->psql('postgres', 'SELECT indexrelname, runs, inserts FROM bwtree_stat_indexes')),
		'0t_k||2', "bwtree_stat_indexes shows the counters during $command");
	$other->query_safe('ROLLBACK');
}
$other->query_safe('BEGIN; REINDEX INDEX t_k');
is(join(q{}, $node->psql('postgres', q{SELECT bwtree_stat_reset('t_k'); SELECT inserts FROM bwtree_stat_indexes})),
	"0\n0", 'bwtree_stat_reset does not wait for REINDEX');
$other->query_safe('ROLLBACK');

# One test: bwtree_check succeeds, and leaves no WAL record for any index.
sub assert_check_writes_no_wal
{
	my ($checker, $name) = @_;
	my $start = run_sql($node, 'SELECT pg_current_wal_insert_lsn()');

	$checker->query_safe(q{SELECT bwtree_check('t_k', true)});
	my $end = run_sql($node, q{SELECT pg_logical_emit_message(true, '', '')});
	return is(run_sql($node, <<~"SQL"), 0, $name);
		SELECT count(*) FROM pg_get_wal_records_info('$start', '$end') WHERE resource_manager = 'Generic'
		SQL
}

$other->quit;
$node->append_conf('postgresql.conf', 'wal_level = replica');
$node->restart;
run_sql($node, 'CREATE EXTENSION pg_walinspect');
my $checker = start_session($node);
$other = start_session($node);
$other->query_safe('BEGIN; INSERT INTO t VALUES (3)');
assert_check_writes_no_wal($checker, "bwtree_check does not log another transaction's batch");
assert_check_writes_no_wal($other, 'bwtree_check finds its own unlogged entries');

# A new pg_database row makes the next session drop the tree.
run_sql($node,
	'ALTER DATABASE postgres CONNECTION LIMIT 100; SELECT count(runs) FROM bwtree_stat_indexes');
assert_check_writes_no_wal($checker, 'bwtree_check does not open a tree');
$other->query_safe('COMMIT');
like(get_errors($node, q{SET bwtree.test_error_at = 'step-written'; SELECT bwtree_compact('t_k')}),
	qr/test point "step-written" failed/, 'a flush fails after it has allocated blocks');
assert_check_writes_no_wal($checker, 'bwtree_check does not free the blocks of a failed flush');
$_->quit for $checker, $other;

done_testing();
