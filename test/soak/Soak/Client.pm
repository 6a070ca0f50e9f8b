# One connection, through psql, that runs the jobs which its role hands it.
# Any error ends the connection, and the next job opens another.
#
# A role is a function that returns the next job, or nothing for now:
#   kind    what the summary counts it as
#   sql     a script for psql
#   expect  the lines that it must print, if they are known
#   done    called with the lines after success
#   inspect called with all output, messages included, after success
#   failed  called with the lines printed before an error
#   pause   seconds to wait afterwards
package Soak::Client;

use strict;
use warnings FATAL => 'all';

use Differential::Random qw(pick_integer pick_weighted);
use IO::Select;
use IPC::Open3 qw(open3);
use List::Util qw(first);
use Soak::Watch qw(is_expected);
use Time::HiRes qw(time sleep);

my $end_of_job = 'end of job';
my $seconds_before_reconnecting = 0.1;

# deadlock_timeout is the shorter, so that the server logs which lock a client is
# waiting for before lock_timeout fires.  Soak::Watch checks those lines.
my $lock_timeout_options = "-c lock_timeout=$Soak::Watch::lock_timeout_milliseconds"
  . ' -c deadlock_timeout=1 -c log_lock_waits=on';

# new(name => ..., node => ..., role => ..., seed => ..., job_counts => HASH,
# has_timeouts => ..., has_long_jobs => ...).  If has_timeouts is true, the
# client has a short lock_timeout, and runs most jobs with a short
# statement_timeout.  If has_long_jobs is true, kills may interrupt every job, so
# a failed job also restarts the client's deadline.
sub new
{
	my ($class, %fields) = @_;

	return bless { %fields, ready_at => 0, jobs_begun => 0 }, $class;
}

sub is_busy
{
	my ($self) = @_;

	return defined $self->{job};
}

sub describe
{
	my ($self) = @_;

	return "== $self->{name} is idle\n" if !$self->is_busy;
	return "== $self->{name} on the @{[ $self->{node}->name ]} runs:\n"
	  . "$self->{job}{sql}\n-- and has received:\n$self->{output}\n";
}

sub _fail
{
	my ($self, $reason) = @_;

	die "$reason\n" . $self->describe;
}

sub _connect
{
	my ($self) = @_;
	my $target = $self->{node}->connstr('postgres') . " application_name='$self->{name}'";

	$target .= " options='$lock_timeout_options'" if $self->{has_timeouts};
	$self->{pid} = open3(
		$self->{to_psql}, $self->{from_psql}, undef,
		qw(psql -XAtq -v ON_ERROR_STOP=1 -v VERBOSITY=verbose -f - -d), $target);
	return;
}

sub disconnect
{
	my ($self) = @_;
	my $pid = delete $self->{pid} // return;

	kill 'KILL', $pid;
	waitpid $pid, 0;
	close delete $self->{$_} for qw(to_psql from_psql);
	return;
}

# Zero is among the values, so that long jobs sometimes finish.
sub _build_timeout_statement
{
	my $milliseconds =
	  pick_weighted(1 => pick_integer(1, 10), 2 => pick_integer(10, 200), 1 => 0);

	return "SET statement_timeout = $milliseconds;\n";
}

sub _begin_job
{
	my ($self) = @_;

	# A client's choices do not depend on how it interleaves with the others.
	srand $self->{seed} + $self->{jobs_begun};
	$self->{job} = $self->{role}->() // return;
	$self->{job}{sql} = _build_timeout_statement() . $self->{job}{sql} if $self->{has_timeouts};
	$self->{jobs_begun}++;
	$self->{output} = q{};
	$self->{deadline} //= time + $PostgreSQL::Test::Utils::timeout_default;
	$self->_connect if !$self->{pid};

	# If psql has gone, reading will tell.
	local $SIG{PIPE} = 'IGNORE';
	syswrite $self->{to_psql}, "$self->{job}{sql}\n\\echo $end_of_job\n";
	return;
}

sub _compare
{
	my ($self, $lines, $complete) = @_;
	my $expected = $self->{job}{expect} // return;
	my $count = $complete && @{$expected} > @{$lines} ? @{$expected} : @{$lines};
	my $wrong = first { ($lines->[$_] // 'nothing') ne ($expected->[$_] // 'nothing') }
	  0 .. $count - 1;

	return if !defined $wrong;
	return $self->_fail(
		sprintf 'result %d is %s, but expected %s',
		$wrong + 1, map { $_->[$wrong] // 'missing' } $lines, $expected);
}

sub _end_job
{
	my ($self, $succeeded) = @_;
	my $job = $self->{job};
	my ($results) = split /^(?:psql:|\Q$end_of_job\E$)/m, $self->{output};
	my @lines = split /\n/, $results // q{};

	while ($self->{output} =~ /(?:ERROR|FATAL|PANIC):  (\w{5}): (.*)/g)
	{
		$self->_fail("unexpected error: $2") if !is_expected("$1", "$2");
	}
	$self->_compare(\@lines, $succeeded);
	if ($succeeded)
	{
		$job->{done}->(@lines) if $job->{done};
		$job->{inspect}->($self->{output}) if $job->{inspect};
		$self->{job_counts}{ $job->{kind} }++;
		delete $self->{deadline};
	}
	else
	{
		$job->{failed}->(@lines) if $job->{failed};
		delete $self->{deadline} if $self->{has_long_jobs};
		$self->disconnect;
	}
	$self->{ready_at} = time + ($succeeded ? $job->{pause} // 0 : $seconds_before_reconnecting);
	delete $self->{job};
	return;
}

sub _receive
{
	my ($self) = @_;
	my $count = sysread $self->{from_psql}, $self->{output}, 65_536, length $self->{output};

	return $self->_end_job(0) if !$count;
	return if $self->{output} !~ /^\Q$end_of_job\E\n/m;

	# psql prints a FATAL that closely follows a result before that result, and continues.
	return $self->_end_job($self->{output} !~ /^psql:.* FATAL: /m);
}

# Gives idle clients work, and waits a moment for what the busy ones print.
sub serve
{
	my @clients = @_;

	for my $client (@clients)
	{
		$client->_begin_job if !$client->is_busy && time >= $client->{ready_at};
		$client->_fail('a client has completed no job within the timeout')
		  if $client->is_busy && time > $client->{deadline};
	}

	my %busy = map { fileno $_->{from_psql} => $_ } grep { $_->is_busy } @clients;
	return sleep 0.02 if !%busy;
	$busy{$_}->_receive for IO::Select->new(keys %busy)->can_read(0.02);
	return;
}

1;
