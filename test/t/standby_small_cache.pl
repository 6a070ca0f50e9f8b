# A standby with a far smaller cache than its primary is slower, but never wrong
# or stuck (I15), even when the live log alone is larger than its cache.
use strict;
use warnings FATAL => 'all';

use BwtreeReplicas qw(start_primary start_standby catch_up);
use BwtreeTest qw(start_session wait_until get_index_stat get_cache_stat assert_matches_heap
  assert_index_valid);
use Test::More;

my $megabyte = 1024 * 1024;
my $primary = start_primary(
	'primary',
	'bwtree.cache_size' => '256MB',
	'bwtree.max_log_size' => '64MB',
	'bwtree.idle_flush_delay' => 0,
	wal_consistency_checking => q{});
my $standby = start_standby($primary, 'standby', 'bwtree.cache_size' => '16MB');
my $next_id = 1;

# An entry takes 1kB, and begins with a hash, so each round touches every leaf.
sub build_table_setup
{
	my ($table) = @_;

	return <<~"SQL";
		CREATE TABLE $table (id int, key text COLLATE "C");
		CREATE INDEX ${table}_key ON $table USING bwtree (key);
		SQL
}

sub build_insert
{
	my ($table, $rows) = @_;
	my $first = $next_id;

	$next_id += $rows;
	return "INSERT INTO $table SELECT i, repeat(md5(i::text), 31)"
	  . " FROM generate_series($first, $next_id - 1) i;";
}

sub assert_range_matches_heap
{
	my ($table, $range, $name) = @_;
	my $rows = "FROM $table WHERE $range ORDER BY key";
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	assert_matches_heap($standby, "${table}_key", "SELECT id $rows",
		ordered => 1, name => "an index scan matches the heap $name");
	return assert_matches_heap($standby, "${table}_key", "SELECT left(key, 32) $rows DESC",
		ordered => 1, scan => 'Index Only Scan',
		name => "an index-only scan matches the heap $name");
}

# The standby keeps up with the log, so its one tree takes in every entry, and
# must learn which of them a flush has made safe to evict.
subtest 'an index larger than the cache' => sub {
	$primary->safe_psql('postgres', build_table_setup('large'));
	for my $round (1 .. 12)
	{
		catch_up($primary, $standby, build_insert('large', 1800));
		assert_range_matches_heap('large', q{key < '1'}, "in round $round");
		wait_until('the standby has replayed the log',
			sub {
				$standby->safe_psql('postgres', q{SET enable_seqscan = off; SELECT min(key) FROM large});
				return get_index_stat($standby, 'large_key', 'standby_backlog_bytes') == 0;
			});
		$primary->safe_psql('postgres', q{SELECT bwtree_compact('large_key')})
		  if $round % 2 == 0;
		catch_up($primary, $standby);
	}
	cmp_ok(get_cache_stat($standby, 'leaves_evicted'), '>', 0, 'the standby evicts leaves');
	is(get_cache_stat($standby, 'trees_evicted'), 0,
		'the standby evicts no tree while it can evict leaves');
	assert_range_matches_heap('large', q{key > ''}, 'for all keys');
};

subtest 'logs that fit only one at a time' => sub {
	my @tables = map { "part$_" } 1 .. 4;

	catch_up($primary, $standby, join q{},
		map { build_table_setup($_) . build_insert($_, 4000) } @tables);
	assert_range_matches_heap($_, q{key < '2'}, "of $_") for @tables, @tables;
	is(get_cache_stat($standby, 'trees_evicted'), 0,
		'the standby evicts no tree for logs that do not fit together');
	catch_up($primary, $standby, 'DROP TABLE ' . join q{,}, @tables);
};

my $reader = start_session($standby);
my $query = 'SELECT left(key, 32) FROM long ORDER BY key';
my ($expected, $got);

subtest 'a log that outgrows the cache' => sub {
	catch_up($primary, $standby, build_table_setup('long') . build_insert('long', 1000));
	assert_range_matches_heap('long', q{key < '2'}, 'while the log fits in the cache');
	cmp_ok(get_index_stat($standby, 'long_key', 'cached_bytes'), '>', 0,
		'a log that fits in the cache is cached');

	catch_up($primary, $standby,
		build_insert('long', 17_000) . 'DELETE FROM long WHERE id % 3 = 0');
	cmp_ok(get_index_stat($standby, 'long_key', 'log_bytes'), '>', 16 * $megabyte,
		'the log is larger than the cache');
	assert_range_matches_heap('long', q{key < '2'}, 'when the log exceeds the cache');
	cmp_ok(get_index_stat($standby, 'long_key', 'standby_backlog_bytes'), '>', 0,
		'a log that exceeds the cache stays unapplied');
	assert_index_valid($standby, 'long_key');
	assert_range_matches_heap('large', q{key < '1'}, "while another index's log exceeds the cache");
};

subtest 'promotion with a log that exceeds the cache' => sub {
	$expected =
	  $reader->query_safe("BEGIN; SELECT force_plan('Seq Scan', NULL, '$query') \\gexec\n");
	$reader->query_safe(
		"SELECT force_plan('Index Only Scan', 'long_key', '$query'); DECLARE c CURSOR FOR $query");
	$got = $reader->query_safe('FETCH 10 c');

	$standby->promote;
	$standby->safe_psql('postgres',
		build_insert('long', 100) . q{SELECT bwtree_compact('long_key')});
	$got .= "\n" . $reader->query_safe('FETCH ALL c');
	is_deeply([ split /\n/, $got ], [ split /\n/, $expected ],
		'a cursor on an unapplied log outlasts its flush');
	assert_range_matches_heap('long', q{key < '2'}, 'after promotion and inserts');
	assert_index_valid($standby, 'long_key');
};

$reader->quit;

done_testing();
