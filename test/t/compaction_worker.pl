# The worker compacts on demand, gets out of the way, and can be done without
# (I3).  Writers stall when it falls behind, and can be cancelled (I8).
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(create_verifier assert_table_valid start_statement finish_statement
  enable_pause_point wait_until_paused disable_pause_point);
use BwtreeTest qw(seed_random start_node start_session wait_until wait_for_sql run_sql
  get_errors start_pgbench finish_pgbench kill_and_restart);
use IPC::Run ();
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $limit = 64 * 1024;
my $node = start_node(
	'worker',
	'bwtree.max_log_size' => '64kB',
	autovacuum => 'off',
	allow_in_place_tablespaces => 'on');
my $workers = q{pg_stat_activity WHERE backend_type = 'bwtree compaction worker'};

# Test points that are set for a database then apply to its worker alone.
local $ENV{PGOPTIONS} = '-c bwtree.test_pause_at= -c bwtree.test_error_at=';

# About 450 rows fill the log.
my $create = q{CREATE TABLE t (k int DEFAULT hashint4(nextval('keys')::int),
		pad text DEFAULT repeat('x', 128));
	CREATE INDEX t_k ON t USING bwtree (k) INCLUDE (pad);};
my $stat = q{bwtree_stat_get_index('t_k'::regclass)};

sub build_insert
{
	my ($rows) = @_;

	return "INSERT INTO t SELECT FROM generate_series(1, $rows);";
}

# Empties the table, and has the next worker start with this setting.
sub reset_table_and_worker
{
	my ($setting) = @_;

	run_sql($node, "DROP TABLE t; $create ALTER DATABASE postgres RESET ALL");
	run_sql($node, "ALTER DATABASE postgres SET $setting") if $setting;
	wait_for_sql($node, "SELECT count(*) = 0 FROM $workers");
	return;
}

# Requests the worker but never stalls: of an aborted insert, only full batches
# reach the log.  With no_slowdown, the writer does none of the work itself.
sub extend_log
{
	my ($database) = @_;
	my $rows = "(SELECT CASE WHEN log_bytes < $limit THEN 250 ELSE 1 END FROM $stat)";

	return $node->safe_psql($database,
		'SET bwtree.no_slowdown = on; BEGIN;' . build_insert($rows)
		  . "ROLLBACK; SELECT runs FROM $stat");
}

# Returns the process id of a worker for the database.
sub start_worker
{
	my ($database) = @_;
	my $pid;

	wait_until('a worker starts',
		sub {
			extend_log($database);
			return $pid = run_sql($node, "SELECT pid FROM $workers AND datname = '$database'");
		});
	return $pid;
}

# Like start_worker(), but also waits until the worker has paused in a flush.
sub start_paused_worker
{
	my ($database) = @_;
	my $pid = start_worker($database);

	wait_until_paused($node, $pid);
	return $pid;
}

sub start_stalled_writer
{
	my ($rows) = @_;
	my $stall_count = run_sql($node, "SELECT stalls FROM $stat");
	my $writer = start_statement($node, build_insert($rows));

	wait_for_sql($node, "SELECT stalls > $stall_count FROM $stat");
	return $writer;
}

sub wait_for_merge
{
	my $most = 0;

	wait_until('the worker flushes and merges',
		sub {
			my $runs = extend_log('postgres');

			$most = $runs if $runs > $most;
			return $runs < $most;
		});
	return $most;
}

create_verifier($node);
run_sql($node,
	"CREATE SEQUENCE keys; $create CREATE TABLESPACE other LOCATION '';" . build_insert(100));
run_sql($node, 'CREATE DATABASE seed TEMPLATE postgres');
is(run_sql($node, "SELECT count(*) FROM $workers"), 0, 'no worker runs until one is needed');

# An aborted ALTER TABLE has shown the file under an OID that is now gone.
my $writer = start_session($node);
$writer->query_safe(build_insert(1));
run_sql($node, 'BEGIN; ALTER TABLE t ALTER pad TYPE varchar;' . build_insert(1) . 'ROLLBACK');
$writer->query_safe('SET bwtree.no_slowdown = on;' . build_insert(500));
wait_until('the worker finds the index',
	sub { $writer->query_safe('BEGIN;' . build_insert(1) . "ROLLBACK; SELECT runs FROM $stat") });
$writer->quit;

cmp_ok(wait_for_merge(), '>', 1, 'the worker flushes runs, and merges them');
wait_for_sql($node, "SELECT count(*) = 0 FROM $workers");
assert_table_valid($node, 't', run_sql($node, 'SELECT count(pad) FROM t'),
	'the index is valid after the idle worker exits');

# The stall
my $pause = q{bwtree.test_pause_at = 'flush-drained'};
my $pause_file = enable_pause_point($node, 'flush-drained');
reset_table_and_worker($pause);
my $pid = start_paused_worker('postgres');
my $early = start_session($node);
$early->query_safe('BEGIN;' . build_insert(1));

# The log reaches twice its limit after 900 rows.
is(run_sql($node, 'SET lock_timeout = 1; BEGIN;' . build_insert(1200)
	  . "ROLLBACK; SELECT log_bytes > 2 * $limit, stalls >= (log_bytes - 2.2 * $limit) / 140 FROM $stat"),
	't|t', 'beyond twice max_log_size each insert sleeps, but none waits for the paused worker');
my $stalled = start_stalled_writer(1_000_000);
$early->query_safe('COMMIT');
$early->quit;
is(run_sql($node, 'SET enable_seqscan = off; SELECT count(*) FROM t WHERE k IS NOT NULL'),
	1, 'commits and reads continue during a write stall');
run_sql($node, "SELECT pg_cancel_backend($stalled->{pid})");
like(finish_statement($stalled), qr/canceling statement/, 'a write stall can be cancelled');

my $stall_error = qr/53000: compaction of index "t_k" has fallen behind.*\nHINT/;
like(get_errors($node, 'SET bwtree.no_slowdown = on;' . build_insert(1)),
	$stall_error, 'bwtree.no_slowdown turns a write stall into an error');
like(get_errors($node, 'BEGIN; ALTER INDEX t_k SET (no_slowdown);' . build_insert(1)),
	$stall_error, 'the index option no_slowdown turns a write stall into an error');
is(get_errors($node,
	'SET bwtree.no_slowdown = on;' . ($create =~ s/TABLE/TEMP TABLE/r) . build_insert(2000)),
	q{}, 'no_slowdown raises no error for a temporary index');

run_sql($node, 'CREATE DATABASE unrelated; DROP DATABASE unrelated');
is(run_sql($node, "SELECT pid FROM $workers"), $pid,
	'DDL on another database does not stop the worker');

$stalled = start_stalled_writer(2000);
disable_pause_point($pause_file);
is(finish_statement($stalled), q{}, 'a stalled writer goes on after the flush');
assert_table_valid($node, 't', 2001, 'a write stall loses no entry');

reset_table_and_worker(q{bwtree.test_error_at = 'flush-drained'});
run_sql($node, build_insert(5000));
$node->wait_for_log(qr/test point "flush-drained" failed/);
assert_table_valid($node, 't', 5000, 'writers carry on when the worker fails');

# Timeouts that are meant for the database's users do not cut a step short.
for my $timeout ('lock_timeout', $node->pg_version >= 17 ? 'transaction_timeout' : ())
{
	local $ENV{PGOPTIONS} = "$ENV{PGOPTIONS} -c $timeout=0";

	reset_table_and_worker("$timeout = 100");
	enable_pause_point($node, 'flush-drained');
	my $holder = start_statement($node, "SET $pause; SELECT bwtree_compact('t_k')");

	wait_until_paused($node, $holder->{pid});
	$pid = start_worker('postgres');
	wait_for_sql($node, "SELECT count(*) = 0 OR bool_or(wait_event = 'tuple'
		AND clock_timestamp() > xact_start + interval '500 ms') FROM $workers AND pid = $pid");
	is(run_sql($node, "SELECT pid FROM $workers"), $pid, "the worker ignores $timeout");
	disable_pause_point($pause_file);
	finish_statement($holder);
	run_sql($node, 'ALTER DATABASE postgres RESET ALL');
}

# Under a steady load one worker lives on, so it has to follow the settings.
enable_pause_point($node, 'flush-drained');
reset_table_and_worker($pause);
$pid = start_paused_worker('postgres');
run_sql($node, q{ALTER SYSTEM SET bwtree.test_error_at = 'merge-step'; SELECT pg_reload_conf()});
{
	local $ENV{PGOPTIONS} = q{};
	wait_for_sql($node, q{SELECT current_setting('bwtree.test_error_at') = 'merge-step'});
}
disable_pause_point($pause_file);
wait_for_sql($node, "SELECT count(*) = 0 FROM $workers AND pid = $pid");
like(slurp_file($node->logfile), qr/\[$pid\].*"merge-step" failed/, 'a busy worker reloads its settings');
run_sql($node, 'ALTER SYSTEM RESET ALL; SELECT pg_reload_conf()');

# Commands that need a database to themselves
enable_pause_point($node, 'flush-drained');
for my $command (
	'CREATE DATABASE copy TEMPLATE original',
	'ALTER DATABASE original SET TABLESPACE other',
	'ALTER DATABASE original RENAME TO copy',
	'DROP DATABASE original')
{
	run_sql($node, 'CREATE DATABASE original TEMPLATE seed');
	run_sql($node, "ALTER DATABASE original SET $pause");
	start_paused_worker('original');
	is(get_errors($node, $command), q{}, "$command succeeds with a busy worker");
	assert_table_valid($node, "$_.t", 100, "the index in database $_ is valid after $command")
	  for split /\n/,
		run_sql($node, q{SELECT datname FROM pg_database WHERE datname IN ('original', 'copy')});
	run_sql($node, 'DROP DATABASE IF EXISTS original; DROP DATABASE IF EXISTS copy');
}
wait_until('the worker has flushed', sub { extend_log('seed') > 0 });
is(get_errors($node, 'CREATE DATABASE copy TEMPLATE seed'), q{},
	'CREATE DATABASE copies a template that has an idle worker');
wait_until('the worker has flushed', sub { extend_log('seed') > 1 });
is(get_errors($node, 'DROP DATABASE seed'), q{}, 'DROP DATABASE succeeds with an idle worker');

reset_table_and_worker($pause);
for my $mode (qw(fast smart))
{
	start_paused_worker('postgres');
	ok($node->stop($mode), "a $mode shutdown succeeds with a busy worker");
	$node->start;
}
disable_pause_point($pause_file);
wait_for_merge();
ok($node->stop('fast'), 'a fast shutdown succeeds with an idle worker');
$node->start;

# Pages are freed and used again under writers, across a crash (I10).
reset_table_and_worker();
my $seed = seed_random();
for my $round (1 .. 2)
{
	my @arguments = ('--time=600', '--random-seed=' . ($seed + $round));
	my $goal = run_sql($node, "SELECT nextval('keys') + 10000");
	my @clients = (
		start_pgbench($node, build_insert(20), '--client=3', @arguments),
		start_pgbench($node, "DELETE FROM t WHERE random() < 0.5;\nVACUUM t;", @arguments));

	wait_for_sql($node, "SELECT last_value > $goal FROM keys");
	kill_and_restart($node);
	unlike(finish_pgbench($_), qr/ERROR|PANIC/, "round $round: no statement failed")
	  for @clients;
	assert_table_valid($node, 't', run_sql($node, build_insert(2000) . 'SELECT count(pad) FROM t'),
		"round $round: the index is valid after a crash and more inserts");
}

# 10,000 rows make over twenty runs, unless somebody merges them.
my $workload = 'TRUNCATE t;' . build_insert(10_000);
my $verify_query = "SELECT 'rows=' || verify_table('t') FROM $stat
	WHERE runs BETWEEN 1 AND 9 AND log_bytes < 2 * $limit";

# The logical replication launcher takes the only slot.
for my $slots (1, 0)
{
	$node->append_conf('postgresql.conf', "max_worker_processes = $slots");
	$node->restart;
	is(run_sql($node, "$workload $verify_query"), 'rows=10000',
		"writers compact the index with max_worker_processes = $slots");
	is(run_sql($node, "SET bwtree.no_slowdown = on; $workload $verify_query"),
		'rows=10000', "no_slowdown raises no error with max_worker_processes = $slots");
}

$node->stop;
my $input = "$workload $verify_query" =~ s/\n/ /gr =~ s/;/;\n/gr . "\n";
my $output;
IPC::Run::run(
	[ 'postgres', '--single', '-D', $node->data_dir, '-c', 'max_worker_processes=8', 'postgres' ],
	'<', \$input, '>', \$output, '2>&1',
	IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
like($output, qr/"rows=10000"/, 'the writer compacts the index in single-user mode');

done_testing();
