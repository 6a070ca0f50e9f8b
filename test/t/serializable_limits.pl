# Range locks at their limits, and when their shared records are lost (I17).
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(start_paused_statement disable_pause_point finish_statement);
use BwtreeSerializable qw(
  start_serializable_node make_reader_sql make_probe_sql make_restart_guard_sql run_script);
use BwtreeTest qw(run_sql start_session wait_for_sql);
use Test::More;

# With 25 or so backends, a range table has about 100 records, and the server summarizes
# transactions beyond about 300.
my $node = start_serializable_node(
	'limits',
	'bwtree.cache_size' => '16MB',
	max_connections => 10,
	max_wal_senders => 0,
	autovacuum_max_workers => 1,
	enable_bitmapscan => 'off',
	enable_sort => 'off');
my $RANGE_SQL = 'SELECT FROM item WHERE k BETWEEN 1000 AND 1100';
my $OTHER_RANGE_SQL = 'SELECT FROM item WHERE k BETWEEN 5001 AND 5002';

run_sql($node, <<~'SQL');
	CREATE TABLE item AS SELECT n * 10 AS k FROM generate_series(1, 40000) n;
	CREATE INDEX item_k ON item USING bwtree (k);
	VACUUM ANALYZE item;
	SQL

# Returns those of KEYS whose inserts conflict with the prepared reader.
sub find_conflicts
{
	my ($keys, $guard_table) = @_;
	my $results = run_script($node,
		join q{}, map { make_probe_sql($_, "INSERT INTO item VALUES ($_)", $guard_table) } @{$keys});

	return [ grep { $results->{$_} eq '40001' } @{$keys} ];
}

# One test: after READ_SQL, and then "event" in other transactions, inserts of the keys in
# "locked" conflict and those in "unlocked" do not.
sub assert_locked_keys
{
	my ($name, $read_sql, %options) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	run_script($node, make_reader_sql($read_sql) . ($options{event} // q{}));
	is_deeply(find_conflicts([ @{ $options{locked} }, @{ $options{unlocked} // [] } ]),
		$options{locked}, $name);
	return run_sql($node, q{ROLLBACK PREPARED 'reader'});
}

# Returns a script that commits COUNT serializable transactions that run SQL.
sub repeat_transaction
{
	my ($count, $sql) = @_;

	return "BEGIN ISOLATION LEVEL SERIALIZABLE \\; $sql \\; COMMIT;\n" x $count;
}

assert_locked_keys('a range locks exactly its keys',
	$RANGE_SQL, locked => [ 1000, 1005, 1100 ], unlocked => [ 999, 1101 ]);
assert_locked_keys(
	'a long scan under a LIMIT locks little more than it reads',
	'SELECT FROM item WHERE k > 1000 ORDER BY k LIMIT 5000',
	locked => [ map { 1005 + 500 * $_ } 0 .. 99 ],
	unlocked => [ 1000, 60_000 ]);
assert_locked_keys(
	'a very long scan locks the rest of its range',
	'SELECT FROM item WHERE k BETWEEN 1000 AND 390000 ORDER BY k DESC LIMIT 20000',
	locked => [ 1000, 195_005, 390_000 ],
	unlocked => [ 999, 390_001 ]);
assert_locked_keys(
	'lookups of more keys than can be locked singly lock the clusters that they form',
	'SELECT FROM (SELECT n / 2 * 10 + n % 2 * 200000 FROM generate_series(2, 601) n) probe (value),
		LATERAL (SELECT FROM item WHERE k = value OFFSET 0) found',
	locked => [ map { ($_ * 10, $_ * 10 + 200_000) } 1, 8, 9, 40, 41, 150, 300 ],
	unlocked => [ 5, 3001, 100_000, 200_005, 203_001 ]);
assert_locked_keys(
	'a lock outlasts the subtransaction that acquired it',
	"SAVEPOINT s; $RANGE_SQL; ROLLBACK TO s; SELECT FROM item WHERE k BETWEEN 5000 AND 5100",
	locked => [ 1005, 5005 ],
	unlocked => [3000]);
assert_locked_keys(
	'a lock acquired after a TRUNCATE outlasts its rollback',
	"SAVEPOINT s; TRUNCATE item; INSERT INTO item VALUES (1); $RANGE_SQL; ROLLBACK TO s",
	locked => [1005]);

# The reader keeps the locks of all later transactions from being released, and has itself
# not finished.  The inserts' snapshots follow the evictions, since a write precedes them.
my $overflow_sql = repeat_transaction(200, $OTHER_RANGE_SQL) . "INSERT INTO guard DEFAULT VALUES;\n";

assert_locked_keys('a full table evicts only the records of finished transactions',
	$RANGE_SQL, event => $overflow_sql, locked => [1005], unlocked => [3000]);
assert_locked_keys(
	'a parallel worker leaves its record to the leader',
	'SET LOCAL parallel_setup_cost = 0; SET LOCAL parallel_tuple_cost = 0;
		SET LOCAL min_parallel_table_scan_size = 0; SET LOCAL min_parallel_index_scan_size = 0;
		SET LOCAL parallel_leader_participation = off; SELECT FROM item WHERE k BETWEEN 10000 AND 90000',
	event => $overflow_sql,
	locked => [10_005],
	unlocked => [3000]);

# Nothing shows when a prepared transaction finishes, so its record cannot be evicted.
my $holder = start_session($node);

$holder->query_safe('BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1');
run_script($node,
	"BEGIN ISOLATION LEVEL SERIALIZABLE \\; $OTHER_RANGE_SQL \\; PREPARE TRANSACTION 'p';
	COMMIT PREPARED 'p';\n" x 200);
assert_locked_keys('a scan locks the index if the table has no space',
	$RANGE_SQL, locked => [ 1005, 3000 ]);
$holder->quit;

# The writer begins first, so it overlaps a reader that commits.  Returns its SQLSTATE.
sub run_skew_with_committed_reader
{
	my ($table, $event) = @_;
	my $writer = start_session($node);

	$writer->query_safe('BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM guard');
	run_script($node,
		repeat_transaction(1, ($RANGE_SQL =~ s/item/$table/r) . '\; INSERT INTO guard DEFAULT VALUES')
		  . $event);
	my $sqlstate = $writer->query("INSERT INTO $table VALUES (1005);\n\\echo :SQLSTATE");

	$writer->quit;
	return $sqlstate;
}

is(run_skew_with_committed_reader('item', repeat_transaction(200, $OTHER_RANGE_SQL)),
	'40001', 'a lock outlasts the eviction of its record');
is(run_skew_with_committed_reader('item', "REINDEX INDEX item_k;\n" . repeat_transaction(1, $OTHER_RANGE_SQL)),
	'40001', 'a lock outlasts REINDEX');

run_sql($node, 'CREATE TABLE btree_item AS TABLE item LIMIT 1000; CREATE INDEX ON btree_item (k)');
is( run_skew_with_committed_reader('item', repeat_transaction(600, 'SELECT')),
	run_skew_with_committed_reader('btree_item', repeat_transaction(600, 'SELECT')),
	'a summarized transaction conflicts as it does with btree');

# There are 64 range tables.
run_sql($node, <<~'SQL');
	CREATE UNLOGGED TABLE other (k integer);
	SELECT 'CREATE INDEX ON other USING bwtree ((k + ' || n || '))' FROM generate_series(1, 160) n \gexec
	SQL
my $reassignment_sql = join q{},
  map { repeat_transaction(1, "SELECT FROM other WHERE k + $_ > 0") } 1 .. 160;

assert_locked_keys('a lock covers the index once its table is reassigned',
	$RANGE_SQL, event => $reassignment_sql, locked => [ 1005, 3000 ]);
run_sql($node, 'DROP TABLE other');

run_script($node, make_reader_sql($RANGE_SQL));
$node->stop('immediate');
$node->start;
run_script($node, make_restart_guard_sql());
is_deeply(find_conflicts([1005], 'restart_guard'), [1005], 'a prepared lock outlasts a crash');
run_script($node, repeat_transaction(1, $OTHER_RANGE_SQL));
is_deeply(find_conflicts([1005], 'restart_guard'), [1005],
	'a prepared lock outlasts the assignment of a new table');
run_sql($node, q{ROLLBACK PREPARED 'reader'});
is_deeply(find_conflicts([1005], 'restart_guard'), [], 'a prepared lock ends with its transaction');
run_sql($node, q{ROLLBACK PREPARED 'guard'});

# The insert checks for locks after the scan's first read, and before its lock.
my $paused_scan = start_paused_statement($node, 'scan-before-lock',
	"BEGIN ISOLATION LEVEL SERIALIZABLE; $RANGE_SQL; INSERT INTO guard DEFAULT VALUES; COMMIT");

run_script($node, repeat_transaction(1, 'SELECT FROM guard \; INSERT INTO item VALUES (1005)'));
disable_pause_point($paused_scan->{pause_file});
like(finish_statement($paused_scan), qr/could not serialize access/,
	'a scan finds a row that was inserted between its read and its lock');

# The type of an anonymous record is known only to the process that made it.
run_sql($node, <<~'SQL');
	CREATE TYPE pair AS (x integer, y integer);
	CREATE TABLE pairs AS SELECT (n, n)::pair AS p FROM generate_series(1, 100) n;
	CREATE INDEX ON pairs USING bwtree (p);
	SQL
run_script($node, make_reader_sql('SELECT FROM pairs WHERE p > (SELECT (10, 0)) AND p < (SELECT (20, 0))'));
is_deeply(
	run_script($node, join q{}, map { make_probe_sql($_, "INSERT INTO pairs VALUES (($_, 1))") } 15, 50),
	{ 15 => '40001', 50 => '00000' },
	'a range of anonymous records is locked for other processes');
run_sql($node, q{ROLLBACK PREPARED 'reader'});

# The scan finds no row, so only the index's locks are promoted.
run_sql($node, 'ALTER SYSTEM SET max_pred_locks_per_relation = 2; SELECT pg_reload_conf()');
wait_for_sql($node, q{SELECT current_setting('max_pred_locks_per_relation') = '2'});
assert_locked_keys(
	'range locks are included in a promotion to the relation',
	'SELECT FROM item WHERE k BETWEEN 2001 AND 2002; SELECT FROM item WHERE k = 7;
		SELECT FROM item WHERE k BETWEEN 4001 AND 4002',
	locked => [ 7, 2001, 3000, 4001 ]);

done_testing();
