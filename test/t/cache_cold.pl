# What an index costs when it is not cached, and how it gets its share of a
# cache that another database has filled.
use strict;
use warnings FATAL => 'all';

use BwtreeTest qw(start_node wait_until run_sql get_index_stat get_cache_stat
  assert_matches_heap);
use List::Util qw(sum0);
use Test::More;

my $rows = 400_000;
my $probes = 200;
my $node = start_node(
	'cold',
	'bwtree.cache_size' => '16MB',
	shared_buffers => '128MB',
	max_worker_processes => 0,
	wal_consistency_checking => q{},
	autovacuum => 'off',
	enable_seqscan => 'off',
	enable_hashjoin => 'off',
	enable_mergejoin => 'off',
	jit => 'off');

sub build_key_query
{
	my ($from, $to) = @_;

	return "(SELECT md5(n::text)::uuid FROM generate_series($from, $to) n)";
}

# Returns the statement's answer, and the index pages that it read from disk.
sub run_counting_reads
{
	my ($index, $statement) = @_;

	return split /\n/, run_sql($node, <<~"SQL");
		BEGIN;
		$statement;
		SELECT pg_stat_get_xact_blocks_fetched('$index'::regclass)
			- pg_stat_get_xact_blocks_hit('$index'::regclass);
		COMMIT;
		SQL
}

sub build_lookup_query
{
	my @range = @_;

	return 'SELECT count(*) FROM ' . build_key_query(@range) . ' p(key) JOIN item USING (key)';
}

sub build_insert
{
	my ($table, $query) = @_;

	return "WITH added AS (INSERT INTO $table $query RETURNING 1) SELECT count(*) FROM added";
}

run_sql($node, "CREATE TABLE item (key) AS @{[ build_key_query(1, $rows) ]};
	CREATE UNIQUE INDEX item_key ON item USING bwtree (key)");
run_sql($node, 'CREATE DATABASE other TEMPLATE postgres STRATEGY file_copy');
run_sql($node,
	'CREATE TABLE plain AS TABLE item; CREATE INDEX plain_key ON plain USING bwtree (key)');

# Each VACUUM flushes, and the sizes are too unlike to be merged.
my $next = $rows + 1;
my @added_counts = (60_000, 20_000, 6000);
for my $count (@added_counts)
{
	run_sql($node, "INSERT INTO item @{[ build_key_query($next, $next + $count - 1) ]};
		DELETE FROM item WHERE key = md5('$next')::uuid; VACUUM (INDEX_CLEANUP on) item");
	$next += $count;
}
is(get_index_stat($node, 'item_key', 'runs'), 4,
	'the index has four runs');

$node->restart;
$node->safe_psql('other', q{SELECT bwtree_prewarm('item_key'); CREATE TABLE more AS TABLE item;
	CREATE INDEX more_key ON more USING bwtree (key); SELECT bwtree_prewarm('more_key')});
my $others_share = get_index_stat($node, 'item_key', 'cached_bytes', 'other');
cmp_ok(get_cache_stat($node, 'used_bytes::float / total_bytes'), '>', 0.75,
	'another database has filled the cache');

my ($count, $reads) = run_counting_reads('plain_key',
	build_insert('plain', build_key_query(-$probes, -1)));
is($count, $probes, 'inserts into a cold non-unique index succeed');
cmp_ok($reads, '<', 10, 'cold non-unique inserts read only the metapage, the map and the log');

# Absent keys bring in the directories, which are a fifteenth of the file.
is(run_sql($node, build_lookup_query(-3000, -1001)), 0, 'absent keys are not found');
($count, $reads) = run_counting_reads('item_key', build_lookup_query(1, $probes));
is($count, $probes, 'cold lookups find their keys');
cmp_ok($reads, '<', 1.3 * $probes, 'a cold lookup reads about one page');
($count, $reads) = run_counting_reads('item_key',
	build_insert('item', build_key_query(-$probes, -1)));
is($count, $probes, 'inserts of new keys into a cold unique index succeed');
cmp_ok($reads, '<', 0.3 * $probes, 'cold unique inserts read few pages besides the filters');

my $before_scan = get_index_stat($node, 'item_key', 'cached_bytes');
assert_matches_heap(
	$node, 'item_key', 'SELECT key FROM item ORDER BY key',
	scan => 'Index Only Scan',
	ordered => 1,
	row_count => $rows + sum0(@added_counts) - @added_counts + $probes,
	name => 'a full scan of the cold index returns every row');
cmp_ok(get_index_stat($node, 'item_key', 'cached_bytes'), '<', $before_scan + 100_000,
	'a full scan does not load the index into the cache');

is(run_sql($node, build_lookup_query(1, $rows)), $rows, "lookup pass $_ finds every key")
  for 1 .. 2;
cmp_ok(get_index_stat($node, 'item_key', 'cached_bytes'), '>', 8 * 1024 * 1024,
	'the index in use has most of the cache');
cmp_ok(get_index_stat($node, 'item_key', 'cached_bytes', 'other'), '<', $others_share / 4,
	'the idle index has lost most of its cached bytes');

# Entries that are only in a log cannot be evicted, but their whole tree can.
$node->restart;
$node->safe_psql('other', build_insert($_, build_key_query(-130_000, -1))) for qw(item more);
cmp_ok(get_index_stat($node, 'item_key', 'cached_bytes', 'other'), '>', 4 * 1024 * 1024,
	'the entries of a long log are cached');
wait_until('the idle tree is dropped',
	sub {
		run_sql($node, build_lookup_query(1, $rows / 4));
		return get_index_stat($node, 'item_key', 'cached_bytes') > 10 * 1024 * 1024;
	});
is(get_index_stat($node, 'item_key', 'cached_bytes', 'other'), 0,
	'an idle tree with a long log is evicted');

$node->restart;
run_sql($node, 'ALTER INDEX plain_key SET (max_log_size = 256);'
  . build_insert('plain', build_key_query(-200_000, -1001)));
cmp_ok(run_sql($node, q{SELECT cached_bytes FROM bwtree_stat_get_index('plain_key'::regclass)}),
	'<', 1 << 20,
	'an index that is only written keeps little more than its log in the cache');

done_testing();
