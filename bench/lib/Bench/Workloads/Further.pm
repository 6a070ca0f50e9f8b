# Harder conditions: many clients, cold caches, many runs, little memory, standbys.
package Bench::Workloads::Further;

use strict;
use warnings FATAL => 'all';

use Bench::Check qw(query_all expect_equal check_indexes);
use Bench::Define qw(define_workload derive_workload define_index);
use Bench::Method::Pgbench qw(measure_throughput measure_latency);
use Bench::Method::Read qw(measure_probes measure_full_scan measure_queries measure_cache_memory);
use Bench::Method::Recovery qw(
  measure_probes_after_vacuum measure_probes_after_restart measure_query_after_crash
  measure_query_on_standby measure_replay);
use Bench::Method::Vacuum qw(measure_vacuum_cycles delete_and_vacuum);
use Bench::Method::Write qw(measure_wal_volume measure_reindex measure_vacuum);
use List::Util qw(max);

my %bank_scripts = (
	tpcb => {
		about => 'TPC-B',
		builtin => 'tpcb-like',
		count => 9000,
		counter_query => <<~'SQL',
			SELECT count(*) FROM pgbench_history
			HAVING coalesce(sum(delta), 0) = ALL (
				SELECT sum(abalance) FROM pgbench_accounts UNION ALL
				SELECT sum(tbalance) FROM pgbench_tellers UNION ALL
				SELECT sum(bbalance) FROM pgbench_branches)
			SQL
	},

	# pgbench's own select-only, but for \gset, which requires one row.
	select => { about => 'select-only', count => 60_000, script => <<~'PGBENCH' },);
		\set aid random(1, 100000 * greatest(1, :rows / 100000))
		SELECT abalance FROM pgbench_accounts WHERE aid = :aid \gset
		PGBENCH

# With the default autovacuum_naptime, autovacuum would not start during the workload.
sub _define_pgbench
{
	my ($script, $clients, $synchronous) = @_;
	my %keys = (accounts => 'aid', tellers => 'tid', branches => 'bid');

	return define_workload(
		"$script-$clients" . ($synchronous eq 'on' ? '-sync' : q{}), 1,
		"pgbench $bank_scripts{$script}{about}, $clients client"
		  . ($clients > 1 ? 's' : q{}) . ", synchronous_commit $synchronous",
		data => 'bank',
		indexes =>
		  [ map { define_index($keys{$_}, table => "pgbench_$_", unique => 1) } sort keys %keys ],
		set => [ qw(autovacuum=on autovacuum_naptime=1s), "synchronous_commit=$synchronous" ],
		measure_throughput(
			%{ $bank_scripts{$script} },
			clients => $clients,
			cached => 1,
			plan => [ 'SELECT abalance FROM pgbench_accounts WHERE aid = 1', qr/Index Scan using/ ]));
}

my @transactions;
for my $script (qw(tpcb select))
{
	for my $clients (1, 8, 64)
	{
		push @transactions, map { _define_pgbench($script, $clients, $_) } qw(off on);
	}
}

my $latency = define_workload('latency-p999', 1,
	'p99.9 latency of inserts at a fixed rate, through a VACUUM',
	data => 'uuid', measure_latency());
my @writes = (
	define_workload('wal-uuid-lz4', 5, 'WAL for each insert of a uuid, with lz4',
		data => 'uuid', set => ['wal_compression=lz4'], measure_wal_volume()),

	# All 20 steps would have btree write 60GB of WAL, at much the same rate a row.
	define_workload('wal-uuid-large', 5, 'WAL for each insert of a uuid, ten times the rows in 32MB',
		data => 'uuid', tight => 1, rows => sub { 10 * $_[0] }, measure_wal_volume(btree => 2)),
	$latency,
	derive_workload($latency, 'latency-max', 1,
		'maximum latency of inserts at a fixed rate, through a VACUUM',
		figure => 'longest', aggregate => 'max'),
	define_workload('replay-uuid', 2, "a standby's replay of insert-uuid", data => 'uuid',
		measure_replay()),);

# Leaves seven runs beside the built one, of sizes too unlike to be merged.
# A VACUUM that has a row to remove turns the log into a run.
sub _add_seven_runs
{
	my ($servers, $rows) = @_;
	my $used = 0;

	query_all($servers, q{SET bwtree.max_log_size = '1GB'; SET synchronize_seqscans = off});
	for my $count (map { $_ * $rows / 200 } 36, 6, 6, 6, 1, 1, 1)
	{
		query_all($servers, <<~"SQL");
			INSERT INTO t (TABLE extra_1 UNION ALL TABLE extra_2) OFFSET $used LIMIT $count;
			INSERT INTO t VALUES (NULL);
			DELETE FROM t WHERE k IS NULL;
			CHECKPOINT;
			VACUUM (INDEX_CLEANUP ON) t
			SQL
		$used += $count;
	}
	$_->quiesce_and_checkpoint for @{$servers};
	_expect_eight_runs($servers);
	return;
}

sub _expect_eight_runs
{
	my ($servers) = @_;

	expect_equal($_, 'counting the runs', $_->run_query('SELECT runs FROM bwtree_stat_indexes'), 8)
	  for grep { $_->side eq 'bwtree' } @{$servers};
	return;
}

sub _define_first_queries
{
	my ($suffix, $data, $contents) = @_;

	return (
		define_workload("first-query-crash$suffix", undef,
			"the first query after a crash, with a full log$contents",
			measure_query_after_crash($data)),
		define_workload("first-query-standby$suffix", undef,
			"the first query on a standby, with a full log$contents",
			measure_query_on_standby($data)));
}

my @eight_runs = (
	data => 'uuid',
	tight => 1,
	rows => sub { max($_[0], 500_000) },
	history => \&_add_seven_runs,
	check => \&_expect_eight_runs);

# Deletes a scattered 15% of the rows, with a VACUUM after each 1%.
my $deleted_percent = 15;
my $percentile = '(uuid_hash(k) & 2147483647) % 100';
my @hidden_entries = (
	data => 'uuid',
	tight => 1,
	rows => sub { $_[0] * 2 / 5 },
	history => sub { delete_and_vacuum($_[0], map { "$percentile = $_" } 0 .. $deleted_percent - 1) },
	check => sub { check_indexes($_[0], [ define_index('k') ], $_[1]) });

my @reads = (
	define_workload('cold-probe-vacuum', 0.9, 'lookups of uuids in the first second after a VACUUM',
		data => 'uuid', measure_probes_after_vacuum()),
	define_workload('cold-probe-restart', 0.9, 'lookups of uuids in the first second after a restart',
		data => 'uuid', measure_probes_after_restart()),
	_define_first_queries(q{}, 'scattered', q{}),
	_define_first_queries('-icu', 'collated', ' of ICU text'),
	_define_first_queries('-citext', 'caseless', ' of citext'),
	define_workload('runs-probe', 0.8, 'lookups of uuids in eight runs, in 32MB', @eight_runs,
		measure_probes()),
	define_workload('runs-range', 0.8, '100-row ranges of uuids in eight runs, in 32MB', @eight_runs,
		measure_queries(query => 'SELECT k FROM t WHERE k >= p.k ORDER BY k LIMIT 100',
			scan => 'Index Only Scan')),
	define_workload('hidden-probe', undef, 'lookups of uuids after 15 VACUUMs of 1% each, in 32MB',
		@hidden_entries, measure_probes(remaining => "$percentile >= $deleted_percent")),
	define_workload('hidden-scan', undef, 'index-only count after 15 VACUUMs of 1% each, in 32MB',
		@hidden_entries, measure_full_scan()),);

# One measurement yields all five rows.  The "total" ones include the work that
# inserts cause, such as a merge that also removes dead entries.
sub _define_vacuum_cycles
{
	my ($prefix, $deleted_rows, $build_condition, %targets) = @_;
	my $cycles = "25 cycles that replace $deleted_rows";
	my $workload = define_workload("$prefix-cpu", $targets{cpu}, "CPU time of VACUUM in $cycles",
		rows => sub { $_[0] * 3 / 5 }, figure => 'cpu', unit => 's',
		measure_vacuum_cycles($build_condition));

	return (
		$workload,
		derive_workload($workload, "$prefix-wal", $targets{wal}, "WAL of VACUUM in $cycles",
			figure => 'wal', unit => 'MB'),
		derive_workload($workload, "$prefix-size", undef, 'final file size, relative to new indexes',
			figure => 'size_ratio', unit => 'x'),
		derive_workload($workload, "$prefix-total-cpu", undef, "all CPU time of $cycles",
			figure => 'total_cpu'),
		derive_workload($workload, "$prefix-total-wal", undef, "all WAL of $cycles",
			figure => 'total_wal', unit => 'MB'));
}

my @vacuum_cycles = (
	_define_vacuum_cycles('vacuum-cycles', 'the oldest 1%',
		sub { my ($cycle, $rows) = @_; return 'v <= ' . $cycle * $rows / 100 }, cpu => 5, wal => 10),
	_define_vacuum_cycles('vacuum-scattered', 'a scattered 1%',
		sub { my ($cycle) = @_; return "(hashint8extended(v, $cycle) & 2147483647) % 100 = 0" }));

my @kinds = ([qw(int scattered), 'scattered bigints'], [qw(uuid uuid uuids)], [qw(text url URLs)]);
my @maintenance = (
	define_workload('vacuum-few', 1, 'VACUUM after deleting 0.1%, uuids',
		data => 'uuid', measure_vacuum('(uuid_hash(k) & 2147483647) % 1000 = ROUND')),
	map {
		define_workload("spill-$_->[0]", 1, "REINDEX in 64MB, $_->[2]",
			data => $_->[1], set => ['maintenance_work_mem=64MB'], measure_reindex())
	} @kinds);
my @memory = map {
	define_workload("memory-$_->[0]", 1, "memory for each cached entry, $_->[2]",
		data => $_->[1], measure_cache_memory())
} @kinds;

sub list_workloads { return @transactions, @writes, @reads, @maintenance, @vacuum_cycles, @memory; }

1;
