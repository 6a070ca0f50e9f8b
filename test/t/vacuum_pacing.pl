# Waiting for the compaction lock must not get an autovacuum cancelled, or a
# table that is always being written would never be vacuumed.  And VACUUM's cost
# delay applies to indexes, also in parallel workers.
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(start_statement finish_statement enable_pause_point wait_until_paused
  disable_pause_point);
use BwtreeTest qw(start_node wait_for_sql run_sql assert_index_valid);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $node = start_node(
	'autovacuum',
	autovacuum_naptime => '1s',
	deadlock_timeout => '1ms',
	'bwtree.test_pause_at' => 'flush-drained');
my $pause_file = enable_pause_point($node, 'flush-drained');
my $vacuum = q{pg_stat_progress_vacuum WHERE relid = 't'::regclass};

run_sql($node, <<~'SQL');
	CREATE TABLE t AS SELECT generate_series(1, 1000) AS k;
	CREATE INDEX t_k ON t USING bwtree (k);
	DELETE FROM t WHERE k % 2 = 0;
	SQL
wait_for_sql($node, "SELECT count(*) = 1 FROM $vacuum AND phase = 'vacuuming indexes'");
wait_until_paused($node, run_sql($node, "SELECT pid FROM $vacuum"));

my $compact = start_statement($node, q{SELECT bwtree_compact('t_k')});
wait_for_sql($node, "SELECT wait_event IN ('BwtreeCompaction', 'tuple')
	AND clock_timestamp() > query_start + interval '200 ms'
	FROM pg_stat_activity WHERE pid = $compact->{pid}");
wait_for_sql($node, q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'BwtreeCompaction'});
disable_pause_point($pause_file);

is(finish_statement($compact), q{}, 'compaction goes on after the flush of an autovacuum');
wait_for_sql($node, q{SELECT pg_stat_get_autovacuum_count('t'::regclass) > 0});
unlike(slurp_file($node->logfile), qr/canceling autovacuum/,
	'waiting for the compaction lock does not cancel an autovacuum');
assert_index_valid($node, 't_k');

# A heap of a few pages, so that nearly all the delay falls in the indexes.
run_sql($node, <<~'SQL');
	CREATE TABLE wide WITH (autovacuum_enabled = off) AS SELECT generate_series(1, 4000) AS k;
	CREATE INDEX ON wide USING bwtree (repeat(md5(k::text), 15));
	CREATE INDEX ON wide USING bwtree (repeat(md5((-k)::text), 15));
	DELETE FROM wide WHERE k % 2 = 0;
	SQL
my $throttled = start_statement($node, 'SET vacuum_cost_delay = 100; SET vacuum_cost_limit = 100;
	VACUUM (PARALLEL 1) wide');
wait_for_sql($node, "SELECT count(*) = 2 FROM pg_stat_activity
	WHERE wait_event = 'VacuumDelay' AND $throttled->{pid} IN (pid, leader_pid)");
run_sql($node, "SELECT pg_cancel_backend($throttled->{pid})");
like(finish_statement($throttled), qr/canceling statement/,
	'leader and worker both sleep for the cost delay, and can be cancelled');
assert_index_valid($node, $_) for qw(wide_repeat_idx wide_repeat_idx1);

done_testing();
