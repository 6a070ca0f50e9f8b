# Logs are flushed when they are idle or exceed their common budget, and in slices
# when there is no worker.  A failed flush is reported, and delays no other.
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(create_verifier assert_table_valid start_statement finish_statement
  start_paused_statement enable_pause_point wait_until_paused disable_pause_point
  wait_until_blocked);
use BwtreeTest qw(start_node run_sql get_errors get_index_stat get_cache_stat substitute_table
  wait_for_sql);
use Test::More;

my $megabyte = 1024 * 1024;
my $node = start_node(
	'flush',
	'bwtree.cache_size' => '16MB',
	'bwtree.idle_flush_delay' => 0,
	'bwtree.autoprewarm' => 'off',
	autovacuum => 'off',
	wal_consistency_checking => q{});

# An entry takes about 250 bytes of log.
my $create = <<~'SQL';
	CREATE TABLE TAB (k int DEFAULT hashint4(nextval('keys')::int), pad text DEFAULT repeat('x', 235));
	CREATE INDEX TAB_k ON TAB USING bwtree (k) INCLUDE (pad);
	SQL

sub build_insert
{
	my ($table, $row_count) = @_;

	return "INSERT INTO $table SELECT FROM generate_series(1, $row_count);";
}

create_verifier($node);
run_sql($node, 'CREATE SEQUENCE keys');

subtest 'many logs share a quarter of the cache' => sub {
	my @tables = map { "part$_" } 1 .. 50;

	run_sql($node, join q{}, map { substitute_table($_, $create) } @tables);
	run_sql($node, join q{}, map { build_insert($_, 800) } @tables, @tables);
	run_sql($node, 'SELECT pg_sleep(0.02);' . build_insert('part1', 400));
	wait_for_sql($node, "SELECT sum(log_bytes) < 4.2 * $megabyte FROM bwtree_stat_indexes");
	is(get_cache_stat($node, 'trees_evicted'), 0, 'no tree is evicted for 20MB of entries');
	assert_table_valid($node, 'part50', 1600, 'the last index is valid');
	run_sql($node, 'DROP TABLE ' . join q{,}, @tables);
};

subtest 'idle logs' => sub {
	my $error_columns = 'last_error_time IS NOT NULL, last_error';

	run_sql($node, substitute_table('idle', $create) . substitute_table('short', $create) . <<~'SQL');
		CREATE ROLE visitor;
		CREATE TABLE failure_switch ();
		CREATE FUNCTION compare_unless_failing(a int, b int) RETURNS int LANGUAGE plpgsql AS $$
		BEGIN
			IF EXISTS (SELECT FROM public.failure_switch) THEN RAISE 'cannot compare'; END IF;
			RETURN btint4cmp(a, b);
		END $$;
		CREATE OPERATOR CLASS failing_ops FOR TYPE int USING bwtree AS
			OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
			FUNCTION 1 compare_unless_failing(int, int);
		CREATE TABLE failing (LIKE idle INCLUDING DEFAULTS);
		CREATE INDEX failing_k ON failing USING bwtree (k failing_ops) INCLUDE (pad);
		SQL
	run_sql($node, build_insert('failing', 200));

	# With no tree whose order it could copy, a flush has to compare keys.
	$node->restart;
	run_sql($node,
		build_insert('failing', 1) . build_insert('idle', 200) . build_insert('short', 10) . <<~'SQL');
		INSERT INTO failure_switch DEFAULT VALUES;
		ALTER SYSTEM SET bwtree.idle_flush_delay = 1;
		SELECT pg_reload_conf();
		SQL
	wait_for_sql($node, q{SELECT log_bytes = 0 FROM bwtree_stat_indexes WHERE relname = 'idle'});
	is(get_index_stat($node, 'short_k', 'runs'), 0, 'a short log is not flushed');
	is(get_index_stat($node, 'idle_k', "runs, $error_columns"),
		'1|f|', 'an idle log is flushed, although another flush fails');
	is(get_index_stat($node, 'failing_k', "runs, $error_columns"),
		'0|t|cannot compare', 'the error is visible');
	is(run_sql($node,
			"SET ROLE visitor; SELECT $error_columns FROM bwtree_stat_indexes WHERE relname = 'failing'"),
		't|', 'the message is hidden from other roles');

	run_sql($node, 'DELETE FROM failure_switch');
	wait_for_sql($node, q{SELECT runs = 1 AND last_error_time IS NULL
		FROM bwtree_stat_indexes WHERE relname = 'failing'});
	run_sql($node, 'ALTER SYSTEM RESET ALL; DROP TABLE idle, short, failing');
};

subtest 'a log that is large for its index' => sub {
	run_sql($node,
		substitute_table('small', $create)
		  . substitute_table('large', $create)
		  . build_insert('large', 8000)
		  . 'REINDEX TABLE large');
	run_sql($node,
		q{SET bwtree.min_log_size = '128kB';}
		  . build_insert('large', 1000)
		  . build_insert('small', 1000));
	wait_for_sql($node, q{SELECT runs > 0 FROM bwtree_stat_indexes WHERE relname = 'small'});
	is(get_index_stat($node, 'large_k', 'log_flushes'),
		0, 'only the small index is flushed before the limit');
	run_sql($node, 'DROP TABLE small, large');
};

subtest 'the worker yields to DDL' => sub {
	my $pause_file = enable_pause_point($node, 'flush-drained');
	my $worker_query = q{SELECT pid FROM pg_stat_activity WHERE query LIKE 'bwtree: % migrated_k'};

	$node->append_conf('postgresql.conf', "bwtree.test_pause_at = 'flush-drained'");
	$node->restart;
	run_sql($node, substitute_table('migrated', $create) . build_insert('migrated', 18_000));
	wait_for_sql($node, "SELECT EXISTS ($worker_query)");
	wait_until_paused($node, run_sql($node, $worker_query));
	my $migration = start_statement($node, <<~'SQL');
		BEGIN;
		ALTER TABLE migrated ADD v int;
		SELECT 1 / (count(*) = 0)::int FROM bwtree_runs('migrated_k');
		COMMIT
		SQL
	wait_until_blocked($node, $migration);
	disable_pause_point($pause_file);
	is(finish_statement($migration), q{}, 'DDL gets its lock before the flush has ended');
	is(get_index_stat($node, 'migrated_k', 'last_error'), q{}, 'that is not reported as an error');
	run_sql($node, 'DROP TABLE migrated');
};

$node->append_conf('postgresql.conf', 'max_worker_processes = 0');
$node->restart;

subtest 'a flush with no worker' => sub {
	my $row_count = 14_000;
	my $reduced_limit = q{SET bwtree.max_log_size = '1MB';};

	run_sql($node, substitute_table('t', $create) . build_insert('t', $row_count));
	my $log_bytes = get_index_stat($node, 't_k', 'log_bytes');
	for my $point (qw(step-written flush-published))
	{
		like(get_errors($node, "$reduced_limit SET bwtree.test_error_at = '$point';" . build_insert('t', 1)),
			qr/test point/, "an insert fails at $point");
		assert_table_valid($node, 't', $row_count, "the index is valid after an error at $point");
	}
	my $flushed_bytes = $log_bytes - get_index_stat($node, 't_k', 'log_bytes');
	cmp_ok(abs($flushed_bytes - $megabyte / 2), '<', 8192, 'the published slice of 512kB is kept');

	my $holder = start_paused_statement($node, 'flush-drained', $reduced_limit . build_insert('t', 1));
	is(get_errors($node, "$reduced_limit SET lock_timeout = 1;" . build_insert('t', 20)),
		q{}, "inserts do not wait for another backend's slice");
	my $waiter = start_statement($node, q{SET lock_timeout = 1; SELECT bwtree_compact('t_k')});
	wait_until_blocked($node, $waiter);
	run_sql($node, "SELECT pg_cancel_backend($waiter->{pid})");
	like(finish_statement($waiter), qr/user request/, 'lock_timeout does not apply to the compaction lock');
	disable_pause_point($holder->{pause_file});
	is(finish_statement($holder), q{}, 'the paused slice finishes');

	# Another index fills the cache, while the flush of t_k is unfinished.
	run_sql($node, substitute_table('other', $create) . build_insert('other', 70_000));
	is(get_index_stat($node, 't_k', "leaves_evicted, log_bytes > $megabyte"),
		'0|t', 'eviction spares the entries of an unfinished flush');
	assert_table_valid($node, 't', $row_count + 21, 'no entry is lost');
	is(get_index_stat($node, 'other_k', 'leaves_evicted > 0, runs < 24, log_bytes < 1.5 * max_log_bytes'),
		't|t|t', 'the slices keep up with the inserts, and let their entries be evicted');
	run_sql($node, 'DROP TABLE other');
};

done_testing();
