# Runs one workload: the same steps on each side, alternating their order in each round.
package Bench::Measurement;

use strict;
use warnings FATAL => 'all';

use Bench::Check qw(check_indexes expect_agreement);
use Bench::Child;
use Bench::Data qw(list_rounds);
use Bench::Table qw(format_cost);
use Bench::Util qw(print_progress);
use Exporter qw(import);

our @EXPORT_OK = qw(measure_workload);

# Returns each side's figures, as a list of one hash for each round.
sub _measure_rounds
{
	my ($workload, $servers, $rows) = @_;
	my $figure = $workload->{figure};
	my %rounds;

	for my $round ($workload->{round_count} ? 1 .. $workload->{round_count} : list_rounds())
	{
		my @order = $round % 2 ? @{$servers} : reverse @{$servers};
		my @figures =
		    $workload->{joint_round}
		  ? $workload->{joint_round}->(\@order, $round, $rows)
		  : map { $workload->{round}->($_, $round, $rows) } @order;

		expect_agreement("round $round", map { $_->{answer} // q{} } @figures);
		push @{ $rounds{ $_->side } }, shift @figures for @order;
		next if !defined $rounds{ $order[0]->side }[-1]{$figure};
		print_progress("round $round: " . join ', ',
			map { "$_ " . format_cost($rounds{$_}[-1]{$figure}, $workload->{unit}) }
			  sort keys %rounds);
	}
	return \%rounds;
}

# Profiles each server, with the processes that it starts later.
sub _measure_with_perf
{
	my ($workload, $servers, $rows, $directory) = @_;
	my @files = map { "$directory/$workload->{name}." . $_->side . '.perf' } @{$servers};
	my @recorders = map {
		Bench::Child->new(qw(perf record -q -g -o), $files[$_], '-p', join q{,},
			$servers->[$_]->list_processes)
	} 0 .. $#files;

	sleep 1;
	my $rounds = _measure_rounds($workload, $servers, $rows);
	kill 'INT', map { $_->pid } @recorders;
	$_->wait_for_exit(600) for @recorders;
	print_progress("profile: perf report -i $_") for @files;
	return $rounds;
}

sub measure_workload
{
	my ($workload, $fixture, $rows, $options) = @_;
	my $servers = $fixture->servers;

	$fixture->prepare_workload($workload, $rows);
	$workload->{warm_up}->($servers, $rows) if $workload->{warm_up};
	$_->quiesce_and_checkpoint for @{$servers};

	my $rounds =
	  $options->{perf}
	  ? _measure_with_perf($workload, $servers, $rows, $options->{dir})
	  : _measure_rounds($workload, $servers, $rows);

	$workload->{check}->($servers, $rows) if $workload->{check};
	if ($workload->{writes} || $workload->{rebuilds})
	{
		print_progress('comparing the indexes with the table');
		check_indexes($servers, $workload->{indexes}, $rows);
	}
	return $rounds;
}

1;
