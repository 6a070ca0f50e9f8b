# Reads the servers' logs for whatever the soak's own faults do not explain,
# and measures the servers' files.
package Soak::Watch;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use File::Find qw(find);
use PostgreSQL::Test::Utils qw(slurp_file);

our @EXPORT_OK = qw(is_expected check_log get_timeout_counts measure_megabytes);

our $log_line_prefix = '%m [%p] %a (%b) %e ';
our $lock_timeout_milliseconds = 5;

# What kills, cancels and conflicts cause, by SQLSTATE.
my @expected = (
	qr/^08/,                # the other end has gone
	qr/^57(?:014|P0[123])/, # cancelled, terminated, or still starting
	qr/^40(?:001|P01)/,     # serialization, recovery conflict, deadlock
	qr/^55P03 canceling statement due to lock timeout/,
	qr/^55000 .*parallel worker/,
	qr/^55006 replication slot .* is active/,
	qr/^42P01 skipping .* no longer exists/,
	qr/^01000 PID \d+ is not a PostgreSQL/,
	qr/^01000 removing (?:stale|future) two-phase state /,
	qr/^01000 autovacuum worker /,

	# Recovery warns of the in-place tablespace.
	qr/^XX001 unexpected directory entry "\d+" found in pg_tblspc/,);

sub is_expected
{
	my ($sqlstate, $message) = @_;

	return scalar grep { "$sqlstate $message" =~ $_ } @expected;
}

sub _is_unexpected_line
{
	my ($line, $killed) = @_;

	# These fail in many ways without their leader, which repeats any real error.
	return 0 if $line =~ /[(]parallel worker[)] \w{5} (?:ERROR|FATAL):/;
	return !is_expected("$1", "$2") if $line =~ / (\w{5}) (?:WARNING|ERROR|FATAL):  (.*)/;
	return !$killed->{$1} if $line =~ /[(]PID (\d+)[)] was terminated by signal/;
	return $line =~ /PANIC:|^TRAP:/;
}

my %timeout_counts;
my %index_lock_waits;    # by node and PID: the log line of a wait in progress

# Dies if lock_timeout has ended a wait for a tuple lock on an index, which only
# bwtree takes.  Only clients that have a lock_timeout log their waits.
sub _check_timeouts
{
	my ($node, $line, $table_oids) = @_;
	my ($pid, $message) = $line =~ /^[^[]+\[(\d+)\] .*? (?:LOG|ERROR|FATAL):  (.*)/ or return;
	my $process = $node->name . " $pid";
	my $wait_line = delete $index_lock_waits{$process};

	if ($message =~ /still waiting for \w+ on tuple \S+ of relation (\d+)/)
	{
		$index_lock_waits{$process} = $line if !$table_oids->{$1};
	}
	elsif ($message =~ /^canceling statement due to (statement|lock) timeout/)
	{
		die "lock_timeout fired on an index's tuple lock on the @{[ $node->name ]}:\n"
		  . "$wait_line\n$line\n"
		  if $wait_line && $1 eq 'lock';
		$timeout_counts{"$1 timeouts on the @{[ $node->name ]}"}++;
	}
	elsif ($wait_line && $message =~ /acquired .* after ([\d.]+) ms/)
	{
		$timeout_counts{"waits for an index's tuple lock that outlasted lock_timeout"}++
		  if $1 > $lock_timeout_milliseconds;
	}
	return;
}

# Returns pairs of a description and a count, for the lines checked so far.
sub get_timeout_counts
{
	return %timeout_counts;
}

my %read_up_to;

# Dies at the first alarming line that is new, except that warnings are returned,
# so as not to end a long run.  The keys of %$killed are the killed PIDs, and
# those of %$table_oids the tables whose rows clients may wait for.
sub check_log
{
	my ($node, $killed, $table_oids) = @_;
	my $offset = \$read_up_to{ $node->name };
	my $text = slurp_file($node->logfile, ${$offset} //= 0);
	my @warnings;

	while ($text =~ /(.*)\n/g)
	{
		my $line = $1;

		${$offset} += 1 + length $line;
		_check_timeouts($node, $line, $table_oids);
		next if !_is_unexpected_line($line, $killed);
		push @warnings, "the log of the @{[ $node->name ]} says:\n$line";
		die "$warnings[-1]\n" if $line !~ / WARNING: /;
	}
	return @warnings;
}

sub measure_megabytes
{
	my ($directory) = @_;
	my $blocks = 0;

	# Files vanish meanwhile, of which File::Find would warn.
	local $SIG{__WARN__} = sub { };
	find({ no_chdir => 1, wanted => sub { $blocks += (lstat)[12] // 0 } }, $directory);
	return int $blocks / 2048;
}

1;
