# Replay runs none of the library's code, so a standby's queries must find out
# for themselves what has changed in an index, or become of its file.
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(enable_pause_point disable_pause_point);
use BwtreeReplicas qw(start_primary start_standby catch_up build_item_insert assert_items_valid);
use BwtreeTest qw(start_session get_errors get_index_stat);
use Test::More;

my $primary = start_primary('primary', allow_in_place_tablespaces => 'on');
my $standby = start_standby($primary, 'standby', shared_preload_libraries => q{});
my $reader;

# One test: after STATEMENTS are replayed, the open connection finds ROWS rows.
sub assert_replayed
{
	my ($statements, $rows, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	catch_up($primary, $standby, $statements);
	return is($reader->query_safe('SELECT verify_items()'), $rows,
		"an open connection finds $rows rows after $name");
}

subtest 'without the library' => sub {
	catch_up($primary, $standby, build_item_insert(1, 8000) . <<~'SQL');
		DELETE FROM item WHERE key > 1000;
		VACUUM item;
		REINDEX INDEX item_tag;
		UPDATE item SET version = DEFAULT, tag = DEFAULT WHERE key <= 100;
		SQL
	my $error = get_errors($standby, 'SELECT verify_items()');
	like($error, qr/shared_preload_libraries/,
		'a query without the preload reports shared_preload_libraries');

	$standby->append_conf('postgresql.conf', q{shared_preload_libraries = 'bwtree'});
	$standby->restart;
	catch_up($primary, $standby);
	assert_items_valid($standby, 1000, 'WAL replayed without the preload gives valid indexes');
};

$reader = start_session($standby);

subtest 'a connection that stays open' => sub {
	assert_replayed(q{}, 1000, 'connecting');
	assert_replayed(build_item_insert(1001, 1001), 1001, 'one insert');
	assert_replayed(build_item_insert(1002, 1600), 1600, 'new log pages');
	assert_replayed('BEGIN;' . build_item_insert(1601, 3000) . 'ROLLBACK', 1600, 'an abort');
	assert_replayed(build_item_insert(1601, 6000), 6000, 'flushes');
	assert_replayed(q{SELECT bwtree_compact('item_key'), bwtree_compact('item_tag')},
		6000, 'merges');

	# Every leaf is complete now, so that only the tree is read.
	$reader->query_safe(q{SELECT bwtree_prewarm('item_key'), bwtree_prewarm('item_tag')});
	assert_replayed(build_item_insert(6001, 6010), 6010, 'inserts into a warm cache');
	assert_replayed('DELETE FROM item WHERE key % 2 = 0; VACUUM item', 3005, 'VACUUM');
	assert_replayed('DELETE FROM item WHERE key > 2000; VACUUM item;'
	  . build_item_insert(2001, 3000),
		2000, 'reused TIDs');
	assert_items_valid($standby, 2000, 'the indexes pass bwtree_check after replayed writes');

	my $error = get_errors($standby, q{SELECT bwtree_compact('item_key')});
	like($error, qr/during recovery/, 'bwtree_compact fails during recovery');
};

subtest 'an interrupted tree open' => sub {
	catch_up($primary, $standby,
		'DELETE FROM item WHERE key > 2000; REINDEX INDEX item_key;'
		  . build_item_insert(2001, 2500));
	my $error = get_errors($standby,
		q{SET bwtree.test_error_at = 'open-drained'; SELECT verify_items()});
	like($error, qr/"open-drained" failed/, 'an error during a tree open fails the query');

	my $pause = enable_pause_point($standby, 'open-drained');
	$reader->query_until(qr/sent/,
		"SET bwtree.test_pause_at = 'open-drained';\n\\echo sent\nSELECT verify_items();\n");
	$standby->wait_for_log(qr/"open-drained" reached/);
	catch_up($primary, $standby, build_item_insert(2501, 20_000));
	disable_pause_point($pause);
	is($reader->query_safe(q{}), 1500, 'a paused tree open survives a flush and reuse of its log');
	assert_replayed(q{}, 19_000, 'a paused tree open');
};

subtest 'an index that the standby has not queried during replay' => sub {
	my $lookup = 'SELECT version FROM item WHERE key = 70000';

	catch_up($primary, $standby, 'DROP INDEX item_tag;' . build_item_insert(20_001, 80_000));
	my $log_pages = get_index_stat($standby, 'item_key', 'log_bytes / 8192 + 1');
	my $runs = get_index_stat($standby, 'item_key', 'runs');
	my $plan = $reader->query_safe("EXPLAIN (ANALYZE, BUFFERS, FORMAT YAML) $lookup");
	my ($hit, $read) = $plan =~ /Shared Hit Blocks: (\d+)\s+Shared Read Blocks: (\d+)/;

	# The 60,000 entries took 150 pages of log.
	like($plan, qr/Index Name: "item_key"/, 'the lookup uses the index');
	cmp_ok($hit + $read, '<=', 2 * $log_pages + 8 * $runs + 60,
		'the lookup reads only the live log, not the flushed pages');
	is($reader->query_safe($lookup), $primary->safe_psql('postgres', $lookup),
		"the lookup returns the primary's row");
};

subtest 'DDL' => sub {
	my $rows = 100;

	assert_replayed(
		'TRUNCATE item; CREATE INDEX item_tag ON item USING bwtree (tag);'
		  . q{CREATE TABLESPACE other LOCATION '';}
		  . build_item_insert(1, $rows),
		$rows, 'TRUNCATE');
	for my $statement (
		'BEGIN; TRUNCATE item; ROLLBACK',
		'BEGIN; DROP INDEX item_key; ROLLBACK',
		'REINDEX TABLE item',
		'REINDEX TABLE CONCURRENTLY item',
		'ALTER INDEX item_key SET TABLESPACE other',
		'ALTER INDEX item_key SET TABLESPACE pg_default',
		'VACUUM FULL item',
		'DROP INDEX item_tag; CREATE INDEX item_tag ON item USING bwtree (tag)')
	{
		$rows += 100;
		assert_replayed("$statement;" . build_item_insert($rows - 99, $rows), $rows, $statement);
	}
	assert_items_valid($standby, $rows, 'the indexes pass bwtree_check after replayed DDL');
};

$reader->quit;

# Both copies have the same file names, build ids and length of log.
subtest 'a database made again with the same OID' => sub {
	for my $low (1001, 2001)
	{
		$primary->safe_psql('template1',
			'DROP DATABASE IF EXISTS copy; CREATE DATABASE copy TEMPLATE postgres OID 90000');
		$primary->safe_psql('copy', build_item_insert($low, $low + 9));
		catch_up($primary, $standby);
		assert_items_valid($standby, 910, "the database copy with keys from $low has valid indexes",
			'copy');
	}
};

done_testing();
