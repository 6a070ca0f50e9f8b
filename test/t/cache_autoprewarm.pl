# The launcher saves which key ranges are cached, and workers load them after a
# restart, on a primary and on a standby.
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(disable_pause_point);
use BwtreePrewarm qw(start_prewarm_node read_saved_file read_log wait_until_warm
  restart_and_warm restart_and_pause set_parameter build_table probe_range);
use BwtreeReplicas qw(start_standby catch_up);
use BwtreeTest qw(wait_until run_sql get_index_stat assert_matches_heap);
use Test::More;

my $primary = start_prewarm_node('primary', init => { allows_streaming => 1 });

sub count_cached_entries
{
	my ($node, $index) = @_;

	return run_sql($node, "SELECT sum(entries) FROM bwtree_nodes('$index') WHERE level = 0");
}

sub assert_scan_matches_heap
{
	my ($node, $table, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return assert_matches_heap(
		$node, "${table}_key", "SELECT ctid, key FROM $table ORDER BY key",
		ordered => 1,
		name => $name);
}

run_sql($primary, build_table('item', 20_000));
run_sql($primary, 'CREATE DATABASE other TEMPLATE postgres STRATEGY file_copy');
run_sql($primary,
	    build_table('collated', 10_000, q{}, 'en_US')
	  . build_table('unlogged', 4000, 'UNLOGGED')
	  . build_table('written', 1000)
	  . q{INSERT INTO written VALUES ('new')});

my @hot_ranges = (
	[ 'item', 1, 2000, 'other' ],
	[ 'item', 5000, 9000 ],
	[ 'item', 19_000, 20_000 ],
	[ 'collated', 2000, 8000 ]);

sub probe_hot_ranges
{
	my ($node) = @_;

	return join q{ }, map { probe_range($node, @{$_}) } @hot_ranges;
}

my $all_cached = join q{ }, ('cached') x @hot_ranges;

is(probe_hot_ranges($primary), 'cold cold cold cold', 'new indexes are not cached');
wait_until('the hot ranges are loaded', sub { probe_hot_ranges($primary) eq $all_cached });
probe_range($primary, 'unlogged', 1000, 2000);
my $entry_count = count_cached_entries($primary, 'item_key');

restart_and_warm($primary, 'fast');
is(get_index_stat($primary, 'written_key', 'tree_opens, cache_loads'), '1|0',
	'a tree without complete leaves is opened, and nothing is loaded into it');
cmp_ok(count_cached_entries($primary, 'item_key'), '<', $entry_count + 10,
	'warming loads no more than the saved ranges');
is(probe_hot_ranges($primary), $all_cached,
	'after a clean restart, the hot ranges of both databases are cached');
is(probe_range($primary, 'unlogged', 1000, 2000), 'cached',
	'after a clean restart, the hot range of an unlogged index is cached');
wait_until('the file has no key of the unlogged index',
	sub { read_saved_file($primary) !~ /unlogged_/ });
is(scalar(() = read_saved_file($primary) =~ /item_\d{5}/g), 4,
	'the file has only the outer bounds of adjacent complete leaves');

# A periodic save, and a crash.
push @hot_ranges, [ 'item', 15_000, 16_000 ];
$all_cached .= ' cached';
is(probe_range($primary, @{ $hot_ranges[-1] }), 'cold', 'a range that was not hot is not loaded');
set_parameter($primary, 'bwtree.autoprewarm_interval', '1s');
wait_until('the new range is saved', sub { read_saved_file($primary) =~ /item_16/ });
set_parameter($primary, 'bwtree.autoprewarm_interval', 0);
restart_and_warm($primary, 'immediate');
is(probe_hot_ranges($primary), $all_cached,
	'after a crash, the ranges of the last periodic save are cached');
assert_scan_matches_heap($primary, $_, "the warmed index on $_ matches the heap")
  for qw(item collated);

# A standby, which is then promoted while its worker is in a transaction.
my $standby = start_standby($primary, 'standby');
wait_until_warm($standby);
is(probe_hot_ranges($standby), $all_cached,
	'a standby loads the ranges that its base backup describes');
assert_scan_matches_heap($standby, 'collated', 'the warmed index on the standby matches the heap');

catch_up($primary, $standby, 'DROP TABLE collated');
@hot_ranges = grep { $_->[0] ne 'collated' } @hot_ranges;
$all_cached = join q{ }, ('cached') x @hot_ranges;
like(read_saved_file($standby), qr/collated_/, 'the file has keys of an index until the next save');
my $pause_file = restart_and_pause($standby);
unlike(read_saved_file($standby), qr/collated_/,
	'a save on a standby omits an index that the primary has dropped');
$standby->promote;
disable_pause_point($pause_file);
wait_until_warm($standby);
is(probe_hot_ranges($standby), $all_cached, 'warming continues after a promotion');
unlike(read_log($standby), qr/ERROR|exit code/, 'no worker fails on the standby');

done_testing();
