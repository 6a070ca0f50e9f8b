# Under a continuous write workload, the file, the cache and the node ids stop growing; and an
# index that is gone leaves nothing in the cache.
use strict;
use warnings FATAL => 'all';

use BwtreeTest qw(seed_random start_node wait_for_sql run_sql get_index_stat get_cache_stat
  assert_matches_heap assert_index_valid start_pgbench finish_pgbench);
use List::Util qw(max);
use Test::More;

my $rounds = 16;
my $seed = seed_random();
my $node = start_node(
	'plateau',
	'bwtree.max_log_size' => '64kB',
	autovacuum => 'off',
	autovacuum_naptime => '1s',
	jit => 'off');

my $initial_usage = get_cache_stat($node, 'used_bytes, nodes');
for my $round (1 .. 5)
{
	run_sql($node, <<~'SQL');
		CREATE TABLE dropped (key uuid);
		CREATE TEMPORARY TABLE dropped_temp (key int);
		CREATE INDEX dropped_key ON dropped USING bwtree (key);
		CREATE INDEX ON dropped_temp USING bwtree (key);
		INSERT INTO dropped SELECT md5(n::text)::uuid FROM generate_series(1, 5000) n;
		INSERT INTO dropped_temp SELECT generate_series(1, 5000);
		REINDEX INDEX dropped_key;
		SELECT bwtree_prewarm('dropped_key');
		REINDEX INDEX CONCURRENTLY dropped_key;
		SELECT bwtree_prewarm('dropped_key');
		BEGIN;
		TRUNCATE dropped, dropped_temp;
		INSERT INTO dropped SELECT md5(n::text)::uuid FROM generate_series(1, 5000) n;
		INSERT INTO dropped_temp SELECT generate_series(1, 5000);
		ROLLBACK;
		SQL
	isnt(get_cache_stat($node, 'used_bytes, nodes'), $initial_usage,
		"the index is cached in round $round");
	run_sql($node, 'DROP TABLE dropped');
}

# A backend drops its temporary index while it exits.
wait_for_sql($node, <<~'SQL');
	SELECT count(*) = 1 FROM pg_stat_activity WHERE backend_type ~ 'client backend|bwtree'
	SQL
is(get_cache_stat($node, 'used_bytes, nodes'), $initial_usage,
	'dropped indexes leave no bytes or nodes in the cache');

run_sql($node, <<~'SQL');
	CREATE TABLE queue (id bigserial);
	CREATE INDEX queue_id ON queue USING bwtree (id);
	INSERT INTO queue SELECT FROM generate_series(1, 10000);
	CREATE TABLE fixed (id int, value bigint);
	CREATE UNIQUE INDEX fixed_id ON fixed USING bwtree (id);
	CREATE INDEX fixed_value ON fixed USING bwtree (value);
	INSERT INTO fixed SELECT generate_series(1, 2000), 0;
	ALTER DATABASE postgres SET enable_seqscan = off;
	ALTER DATABASE postgres SET enable_bitmapscan = off;
	SQL

# A sliding window, and updates of a fixed set of rows.
my $workload = <<~'PGBENCH';
	\set id random(1, 2000)
	INSERT INTO queue SELECT FROM generate_series(1, 50);
	DELETE FROM queue WHERE id = ANY (ARRAY(
		SELECT id FROM queue ORDER BY id LIMIT 50 FOR UPDATE SKIP LOCKED));
	UPDATE fixed SET value = (random() * 1e12)::bigint WHERE id IN (
		SELECT id FROM fixed WHERE id >= :id ORDER BY id LIMIT 30 FOR UPDATE SKIP LOCKED);
	PGBENCH

sub run_workload_round
{
	my $output = finish_pgbench(
		start_pgbench($node, $workload, '--client=2', '--transactions=100',
			'--random-seed=' . $seed++));

	die "pgbench failed: $output\n" if $output !~ m{actually processed: 200/200};
	return;
}

# With no VACUUM at all, only merges can free the nodes behind the window.
my @nodes;
for (1 .. $rounds / 2)
{
	run_workload_round();
	push @nodes, get_index_stat($node, 'queue_id', 'cached_bytes');
}
cmp_ok($nodes[-1], '<=', 1.25 * $nodes[1], 'a sliding window frees its nodes as it goes');

run_sql($node, <<~'SQL');
	VACUUM;
	SELECT bwtree_compact(indexrelid) FROM bwtree_stat_indexes;
	ALTER SYSTEM SET autovacuum = on;
	SELECT pg_reload_conf();
	SQL
my %history;
for my $round (1 .. $rounds)
{
	run_workload_round();
	my @figures = split /[|]/, run_sql($node, <<~'SQL');
		SELECT pg_indexes_size('queue') + pg_indexes_size('fixed'),
			used_bytes - garbage_bytes, nodes
		FROM bwtree_stat_cache
		SQL
	push @{ $history{$_} }, shift @figures for 'file size', 'cache use', 'node ids';

	# Whether or not autovacuum has been by, so that rounds are alike.
	run_sql($node, 'VACUUM (INDEX_CLEANUP on) queue, fixed');
}
for my $figure (sort keys %history)
{
	my @values = @{ $history{$figure} };

	note("$figure: @values");
	cmp_ok(max(@values[ $rounds / 2 .. $rounds - 1 ]), '<=',
		1.2 * max(@values[ 0 .. $rounds / 2 - 1 ]), "$figure reaches a plateau");
}

assert_index_valid($node, $_) for qw(queue_id fixed_id fixed_value);
assert_matches_heap($node, 'queue_id', 'SELECT ctid, id FROM queue ORDER BY id', ordered => 1);
assert_matches_heap($node, 'fixed_value', 'SELECT ctid, * FROM fixed WHERE value >= 0');

done_testing();
