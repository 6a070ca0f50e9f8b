# The figures of a run, and their file.
#
# A run has the "server", "hardware", "rows" and "settings" that it used, and a
# list of "workloads", each with its cost on each side or with an "error".
package Bench::Results;

use strict;
use warnings FATAL => 'all';

use Bench::Util qw(read_file exit_with_usage_error write_file);
use Exporter qw(import);
use JSON::PP ();
use List::Util qw(max sum uniq);

our @EXPORT_OK = qw(create_run summarize_result summarize_failure save_run load_runs);

sub _describe_hardware
{
	my $text = read_file('/proc/cpuinfo');
	my $cores = () = $text =~ /^processor\b/mg;
	my ($model) = $text =~ /^model name\s*: (.*)/m;

	return "$cores cores" . (defined $model ? " of $model" : q{});
}

sub create_run
{
	my ($version, $options) = @_;

	return {
		server => $version,
		hardware => _describe_hardware(),
		rows => 0 + $options->{rows},
		settings => [ @{ $options->{set} }, $options->{memory} ? "$options->{memory}MB of memory" : () ],
		workloads => [],
	};
}

sub _describe_workload
{
	my ($workload) = @_;

	return map { $_ => $workload->{$_} }
	  grep { defined $workload->{$_} } qw(name group about unit target pgbench);
}

sub summarize_failure
{
	my ($workload, $error) = @_;

	return { _describe_workload($workload), error => $error };
}

# Rounds are of equal size, so their mean is their summed cost for each operation.
my %aggregates = (mean => sub { sum(@_) / @_ }, sum => \&sum, max => \&max);

sub summarize_result
{
	my ($workload, $rounds) = @_;
	my %row = _describe_workload($workload);

	for my $side (keys %{$rounds})
	{
		my @costs = map { 0 + $_ } map { $_->{ $workload->{figure} } // () } @{ $rounds->{$side} };
		my @notes = uniq map { $_->{note} // () } @{ $rounds->{$side} };

		$row{$side} = {
			cost => $aggregates{ $workload->{aggregate} // 'mean' }->(@costs),
			rounds => \@costs,
			@notes ? (notes => \@notes) : ()
		};
	}
	return \%row if !$row{btree} || !$row{bwtree} || $row{bwtree}{cost} <= 0;
	$row{gain} = $row{btree}{cost} / $row{bwtree}{cost};
	$row{met} = $row{gain} >= $row{target} ? JSON::PP::true : JSON::PP::false if $row{target};
	return \%row;
}

sub save_run
{
	my ($run, $path) = @_;

	write_file($path, JSON::PP->new->canonical->pretty->encode($run));
	return;
}

sub _load_run
{
	my ($path) = @_;

	exit_with_usage_error("cannot read $path") if !-f $path || !-r _;
	my $run = eval { JSON::PP->new->decode(read_file($path)) };
	exit_with_usage_error("$path was not written by bench/run")
	  if ref $run ne 'HASH' || grep { !$run->{$_} } qw(server hardware rows settings workloads);
	return $run;
}

# Returns one run for each set of conditions, with just the given workloads, in
# their order.  A later file's rows replace an earlier one's.
sub load_runs
{
	my ($paths, $workloads) = @_;
	my (@order, %run, %rows);

	for my $run (map { _load_run($_) } @{$paths})
	{
		my $key = join "\n", @{$run}{qw(server hardware rows)}, @{ $run->{settings} };

		push @order, $key if !$run{$key};
		$run{$key} = $run;
		$rows{$key}{ $_->{name} } = $_ for @{ $run->{workloads} };
	}
	$run{$_}{workloads} = [ grep { defined } @{ $rows{$_} }{ map { $_->{name} } @{$workloads} } ]
	  for @order;
	return grep { @{ $_->{workloads} } } @run{@order};
}

1;
