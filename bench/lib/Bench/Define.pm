# The fields that define a workload.
#
# Data and configuration:
#   data      a data set of Bench::Data
#   indexes   by default one on the column k of t
#   history   (servers, rows): what happens to the indexes after they are built
#   rows      (rows): the table's size, if that is not --rows
#   tight     whether memory is 32MB
#   set       server settings, as NAME=VALUE
#   cluster   a pair of servers of its own
#
# A method of Bench::Method::* supplies the rest:
#   unit         of the cost
#   warm_up      (servers, rows): untimed, before the first round
#   round        (server, round, rows): returns a hash of figures, among them "cost";
#                also an "answer" that the sides must share, or a "note" to report
#   joint_round  (servers, round, rows): instead, returns such a hash for each
#   round_count  3 by default
#   aggregate    of the rounds' figures: mean (the default), sum or max
#   check        (servers, rows): after the last round
#   disable      plan types that are turned off; by default bitmap scans
#   writes       whether it changes the table
#   rebuilds     whether it builds the indexes anew
package Bench::Define;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);

our @EXPORT_OK = qw(define_workload derive_workload define_index get_icu_clause get_libc_clause);

sub get_icu_clause { return 'COLLATE "en-x-icu"'; }
sub get_libc_clause { return 'COLLATE "en_US.utf8"'; }

# The key is as in CREATE INDEX.  Options: table, unique, include.
sub define_index
{
	my ($key, %options) = @_;
	my $table = $options{table} // 't';
	my @parts = split /, /, $key;
	my @columns = ((map { /\A(\w+)/ } @parts), $options{include} // ());
	my $name = "${table}_$columns[0]";

	return {
		name => $name,
		table => $table,
		columns => \@columns,
		leading => $parts[0] =~ s/ DESC\z//r,
		definition => join(q{ },
			'CREATE', $options{unique} ? 'UNIQUE' : (),
			"INDEX $name ON $table USING ACCESS_METHOD ($key)",
			$options{include} ? "INCLUDE ($options{include})" : ()),
	};
}

# The target is the gain over btree that the project aims for, if there is one.
sub define_workload
{
	my ($name, $target, $about, %fields) = @_;
	my @disabled = @{ $fields{disable} // ['bitmapscan'] };

	return {
		name => $name,
		target => $target,
		about => $about,
		measurement => $name,
		figure => 'cost',
		indexes => [ define_index('k') ],
		settings => [ (map { "enable_$_=off" } @disabled), @{ $fields{set} // [] } ],
		%fields
	};
}

# Reports another figure of a workload's rounds, so that one measurement yields both.
# The fields name the "figure" and its "unit", and may override "aggregate".
# Rounds that lack the figure are ignored.
sub derive_workload
{
	my ($workload, $name, $target, $about, %fields) = @_;

	return { %{$workload}, name => $name, target => $target, about => $about, %fields };
}

1;
