# One COPY writes 12,000 indexes, with the default cache and with the smallest.
use strict;
use warnings FATAL => 'all';

use BwtreeTest qw(start_node run_sql get_cache_stat kill_and_restart);
use PostgreSQL::Test::Utils qw(append_to_file run_command);
use Test::More;

my $partitions = 3000;
my $rows = 10 * $partitions;
my $node = start_node(
	'many',
	max_connections => 20,
	max_locks_per_transaction => 1024,
	shared_buffers => '512MB',
	wal_consistency_checking => q{},
	autovacuum => 'off',
	jit => 'off');

run_sql($node, <<~"SQL");
	CREATE TABLE event (part int, a int, b bigint, c uuid, d date) PARTITION BY LIST (part);
	SELECT format('CREATE TABLE event_%s PARTITION OF event FOR VALUES IN (%1\$s)', n)
	FROM generate_series(0, $partitions - 1) n \\gexec
	SELECT format('CREATE INDEX ON event USING bwtree (%s)', col)
	FROM unnest('{a,b,c,d}'::text[]) col \\gexec
	SQL

my $file = $node->basedir . '/rows';
append_to_file($file, run_sql($node, <<~"SQL") . "\n");
	COPY (SELECT n % $partitions, n, -n, md5(n::text), date '2000-01-01' + n
		FROM generate_series(1, $rows) n) TO STDOUT
	SQL

sub check_counts
{
	my ($expected, $when) = @_;

	# Every partition's own plan is cheaper than one plan for all of them.
	is(run_sql($node, <<~'SQL'), join("\n", ($expected) x 4), "all indexes have all rows $when");
		SET enable_seqscan = off;
		CREATE FUNCTION pg_temp.count_by(col text) RETURNS bigint LANGUAGE plpgsql AS $$
		DECLARE
			query text;
			plan text;
			found bigint;
			total bigint := 0;
		BEGIN
			FOR query IN SELECT format('SELECT %I FROM %s ORDER BY 1', col, inhrelid::regclass)
				FROM pg_inherits WHERE inhparent = 'event'::regclass
			LOOP
				EXECUTE 'EXPLAIN ' || query INTO plan;
				ASSERT plan LIKE 'Index%', plan;
				EXECUTE query;
				GET DIAGNOSTICS found = ROW_COUNT;
				total := total + found;
			END LOOP;
			RETURN total;
		END $$;
		SELECT pg_temp.count_by(col) FROM unnest('{a,b,c,d}'::text[]) col;
		SQL
	return;
}

run_sql($node, "COPY event FROM '$file'");
check_counts($rows, 'with the default cache');
is(get_cache_stat($node, 'trees_evicted'), 0, 'the default cache evicts no tree');

$node->append_conf('postgresql.conf', "bwtree.cache_size = '16MB'");
kill_and_restart($node);
run_sql($node, "COPY event FROM '$file'");
check_counts(2 * $rows, 'after a crash, with the smallest cache');
cmp_ok(get_cache_stat($node, 'eviction_sweeps'), '>', 0, 'the smallest cache is full');

$node->stop('immediate');

# Returns the megabytes of shared memory for many connections with many locks each.
sub get_shared_memory_size
{
	my ($libraries) = @_;
	my @settings = (
		qw(max_connections=2000 max_locks_per_transaction=1024 shared_buffers=128MB),
		"shared_preload_libraries=$libraries");
	my ($output) = run_command(
		[ qw(postgres -C shared_memory_size -D), $node->data_dir, map { ('-c', $_) } @settings ]);

	return $output;
}

cmp_ok(get_shared_memory_size('bwtree'), '<', 1.5 * get_shared_memory_size(q{}),
	"shared memory grows little faster than the server's own");
done_testing();
