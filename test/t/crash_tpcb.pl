# pgbench's TPC-B script with bwtree as its only indexes, killed under load.
use strict;
use warnings FATAL => 'all';

use BwtreeTest qw(seed_random start_node assert_matches_heap assert_index_valid start_pgbench
  wait_under_load finish_pgbench kill_and_restart);
use Test::More;

my $kills = 9;
my %keys = (accounts => 'aid', tellers => 'tid', branches => 'bid');
my $seed = seed_random();

# The smallest log, so that flushes and merges are under way at the kills.
my $node = start_node('tpcb', 'bwtree.max_log_size' => '64kB', autovacuum => 'off');

$node->command_ok([qw(pgbench -i -I dtg -q postgres)], 'pgbench loads its tables');

# TPC-B changes only balances.  Indexing them rules out heap-only updates, so
# that every update writes to every index of its table.
for my $table (sort keys %keys)
{
	my $balance = substr($table, 0, 1) . 'balance';

	$node->safe_psql('postgres', <<~"SQL");
		CREATE UNIQUE INDEX ${table}_key ON pgbench_$table USING bwtree ($keys{$table});
		CREATE INDEX ${table}_balance ON pgbench_$table USING bwtree ($balance);
		SQL
}
$node->safe_psql('postgres', <<~'SQL');
	CREATE INDEX history_account ON pgbench_history USING bwtree (aid, mtime);
	VACUUM ANALYZE;
	SQL

sub check_indexes
{
	my ($round) = @_;
	my $scan = ('Index Scan', 'Index Only Scan', 'Bitmap Index Scan')[ $round % 3 ];
	my %columns = (history_account => 'aid');

	for my $table (keys %keys)
	{
		$columns{"${table}_key"} = $keys{$table};
		$columns{"${table}_balance"} = substr($table, 0, 1) . 'balance';
	}
	for my $index (sort keys %columns)
	{
		my ($table) = split /_/, $index;
		my $column = $columns{$index};
		my $row = $scan eq 'Index Only Scan' ? $column : "$column, ctid";

		assert_index_valid($node, $index);
		assert_matches_heap(
			$node, $index,
			"SELECT count(*), sum(hash_record(ROW($row))) "
			  . "FROM pgbench_$table WHERE $column > -2000000000",
			scan => $scan);
	}
	return;
}

my $history = 0;
for my $round (1 .. $kills)
{
	my @until_killed = ('--time=600', '--random-seed=' . ($seed + $round));
	my $transactions = $history + 300 + int rand 1200;
	my @clients = (
		start_pgbench($node, undef, qw(--client=16 --protocol=prepared), @until_killed),
		start_pgbench(
			$node, 'VACUUM (INDEX_CLEANUP ON) pgbench_accounts, pgbench_tellers, pgbench_branches',
			@until_killed));

	wait_under_load($node, "SELECT count(*) >= $transactions FROM pgbench_history", @clients);
	kill_and_restart($node);
	unlike(finish_pgbench($_), qr/ERROR|PANIC/, "round $round: no statement failed")
	  for @clients;

	check_indexes($round);
	$history = $node->safe_psql('postgres', 'SELECT count(*) FROM pgbench_history');
	cmp_ok($history, '>=', $transactions, "round $round: committed transactions survive the crash");

	# An update that missed its row in an index would make these sums differ.
	is( $node->safe_psql('postgres',
		<<~'SQL'), 1, "round $round: all tables have the same total balance");
		SELECT count(DISTINCT sum) FROM (
			SELECT sum(abalance) FROM pgbench_accounts UNION ALL
			SELECT sum(tbalance) FROM pgbench_tellers UNION ALL
			SELECT sum(bbalance) FROM pgbench_branches UNION ALL
			SELECT sum(delta) FROM pgbench_history) sums
		SQL
}

# VACUUM never visits this index, which was built empty.
cmp_ok(
	$node->safe_psql('postgres',
		q{SELECT runs FROM bwtree_stat_indexes WHERE indexrelname = 'history_account'}),
	'>', 0, 'a full log was flushed');

done_testing();
