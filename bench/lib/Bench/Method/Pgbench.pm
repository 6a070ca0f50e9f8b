# Ways of measuring transactions.  Bench::Define describes what each returns.
package Bench::Method::Pgbench;

use strict;
use warnings FATAL => 'all';

use Bench::Check qw(query_all expect_equal check_plan);
use Bench::Method::Read qw(fill_cache);
use Bench::Util qw(clamp_integer get_timeout_seconds read_clock read_file wait_until write_file);
use Exporter qw(import);
use File::Temp ();
use List::Util qw(min);
use POSIX qw(ceil);

our @EXPORT_OK = qw(measure_throughput measure_latency);

my $slice_seconds = 0.1;

# Returns pgbench as a Bench::Child.  It fails if one of its transactions does.
sub _start_pgbench
{
	my ($server, $options, @arguments) = @_;
	my $file = $server->directory . '/script.sql';

	write_file($file, $options->{script}) if $options->{script};
	return $server->start_client(
		qw(pgbench --no-vacuum --protocol=prepared),
		"--client=$options->{clients}",
		'--jobs=' . min(2, $options->{clients}),
		'--transactions=' . $options->{transactions} / $options->{clients},
		$options->{script} ? "--file=$file" : "--builtin=$options->{builtin}", @arguments);
}

# Returns the seconds that pgbench spent connecting.
sub _check_report
{
	my ($server, $client, $transactions) = @_;
	my $report = $client->collect_output;
	my ($done, $connecting) = $report =~ /actually processed: (\d+).*connection time = ([\d.]+)/s;

	expect_equal($server, 'pgbench', $done // $report, $transactions);
	return $connecting / 1000;
}

# Lets a side run for one slice.  The first starts pgbench, and lasts until it
# has connected, since the time that it reports for that must hold no pause.
sub _run_slice
{
	my ($run, $options, @arguments) = @_;
	my $server = $run->{server};
	my $connected = q{SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'};

	$server->resume_processes;
	my $start_time = read_clock();
	if ($run->{client})
	{
		kill 'CONT', $run->{client}->pid;
	}
	else
	{
		$run->{client} = _start_pgbench($server, $options, @arguments);
		wait_until('pgbench to connect', 0,
			sub {
				$run->{client}->wait_for_exit(0.02)
				  || $server->run_query($connected) >= $options->{clients};
			});
	}
	$run->{ended} = $run->{client}->wait_for_exit($slice_seconds);
	kill 'STOP', $run->{client}->pid if !$run->{ended};
	$run->{seconds} += read_clock() - $start_time;
	$server->suspend_processes;
	die $server->side . ": pgbench did not end\n" if $run->{seconds} > get_timeout_seconds();
	return;
}

# Returns each side's seconds.  The machine's speed drifts by more than the sides
# differ, so they alternate in short slices, and the one that waits is suspended.
sub _run_in_slices
{
	my ($servers, $options, @arguments) = @_;
	my @runs = map { +{ server => $_, seconds => 0 } } @{$servers};

	while (my @unfinished = grep { !$_->{ended} } @runs)
	{
		_run_slice($_, $options, @arguments) for @unfinished;
	}
	$_->resume_processes for @{$servers};
	return
	  map { $_->{seconds} - _check_report(@{$_}{qw(server client)}, $options->{transactions}) } @runs;
}

# script   for pgbench, in which \gset requires exactly one row; or
# builtin  the name of one of its own
# clients  2 by default
# count    transactions in a round, at 5 M rows and above
# plan     a statement of the script, and the pattern of its plan
# cached   whether bwtree's cache is filled first, as it is if nothing is written
# counter_query  a query whose result each transaction increments
sub measure_throughput
{
	my (%overrides) = @_;
	my %options = (clients => 2, %overrides);

	return (
		unit => 'us',
		pgbench => 1,
		writes => !!$options{counter_query},
		warm_up => sub { fill_cache($_[0]) if $options{cached} || !$options{counter_query} },
		joint_round => sub {
			my ($servers, $round, $rows) = @_;
			my $scaled_count = $options{count} * clamp_integer($rows, 100_000, 5e6) / 5e6;
			my $count = $options{clients} * ceil($scaled_count / $options{clients});
			my @before = $options{counter_query} ? query_all($servers, $options{counter_query}) : ();

			check_plan($_, @{ $options{plan} }) for $options{plan} ? @{$servers} : ();
			my @seconds = _run_in_slices($servers, { %options, transactions => $count },
				"--random-seed=$round", "--define=rows=$rows");
			if ($options{counter_query})
			{
				my @after = query_all($servers, $options{counter_query});

				expect_equal($_, $options{counter_query}, shift @after, $count + shift @before)
				  for @{$servers};
			}
			$_->quiesce_and_checkpoint for @{$servers};
			return map { +{ cost => $_ * 1e6 / $count } } @seconds;
		});
}

# Starts a VACUUM when it is due.  Returns the numbers of runs that it observed.
sub _watch_inserts
{
	my ($server, $client, $vacuum_after) = @_;
	my $runs = $server->side eq 'bwtree' ? 'SELECT runs FROM bwtree_stat_indexes' : 'SELECT 0';
	my $start_time = read_clock();
	my (@seen, $vacuum);

	wait_until(
		'pgbench', 0,
		sub {
			my $now = $server->run_query($runs);

			# The column is null while VACUUM locks the table to truncate it.
			push @seen, $now if $now ne q{} && (!@seen || $now != $seen[-1]);
			$vacuum //= $server->start_client(qw(psql -Xq -c), 'VACUUM (INDEX_CLEANUP ON) t')
			  if read_clock() - $start_time >= $vacuum_after;
			return $client->wait_for_exit(0.05);
		});
	die "the inserts ended before the VACUUM began\n" if !$vacuum;
	$vacuum->collect_output;
	return @seen;
}

# Transactions of 100 uuids arrive at random, 1,000 a second, and a VACUUM starts
# three quarters of the way through.  The cost is the 99.9th percentile of the
# time from arrival to commit, and "longest" is the maximum.
sub measure_latency
{
	my $rate = 1000;
	my $script = <<~'PGBENCH';
		\set i random(1000000000000, 1000000000000000000)
		INSERT INTO t SELECT md5((:i::bigint + g)::text)::uuid FROM generate_series(1, 100) g;
		PGBENCH

	return (
		unit => 'ms',
		writes => 1,
		round => sub {
			my ($server, $round, $rows) = @_;
			my %options = (clients => 2, script => $script,
				transactions => 2 * clamp_integer($rows / 1000, 500, 5000));
			my $logs = File::Temp->newdir;

			$server->run_query("DELETE FROM t WHERE (uuid_hash(k) & 2147483647) % 100 = $round");
			$server->quiesce_and_checkpoint;
			my $client = _start_pgbench($server, \%options, "--rate=$rate", "--random-seed=$round",
				'--log', "--log-prefix=$logs/log");
			my @runs = _watch_inserts($server, $client, 0.75 * $options{transactions} / $rate);
			_check_report($server, $client, $options{transactions});
			$server->quiesce_and_checkpoint;

			my @times = sort { $a <=> $b } map { read_file($_) =~ /^\d+ \d+ (\d+)/mg } glob "$logs/log*";
			expect_equal($server, 'the log', scalar @times, $options{transactions});
			return {
				cost => $times[ ceil(0.999 * @times) - 1 ] / 1000,
				longest => $times[-1] / 1000,
				$server->side eq 'bwtree' ? (note => "runs: @runs") : ()
			};
		});
}

1;
