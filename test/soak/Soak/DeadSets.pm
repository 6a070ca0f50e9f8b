# The jobs for the table "churn", whose indexes usually have dead-TID sets.  One
# client makes all its updates and VACUUMs, so each change of dead_tids has a
# known cause.  The counts are for churn_key, and miss what happens in a failed job.
package Soak::DeadSets;

use strict;
use warnings FATAL => 'all';

use Differential::Random qw(pick_integer draw_boolean);
use Soak::Jobs qw(build_check build_scan_arguments pick_scan_type);

# Of the 10,000 rows that schema.sql inserts, only the first are updated, so that
# scans often find dead ones.
my $updated_row_count = 2000;
my $rows_per_update = 100;
my $statistics = q{FROM bwtree_stat_indexes WHERE indexrelname = 'churn_key'};

my %event_names = (
	vacuum_set => 'dead-TID sets from VACUUM',
	kill_set => 'dead-TID sets from killed entries',
	reuse => 'reuses of a TID in a dead-TID set',
	purge => 'purges of dead-TID sets',
	sweep => 'tree sweeps on the standby');

sub get_event_names
{
	return map { $event_names{$_} } sort keys %event_names;
}

# Counts the events in %$event_counts, by name.
sub new
{
	my ($class, $event_counts) = @_;

	$event_counts->{$_} = 0 for get_event_names();
	return bless { event_counts => $event_counts, old_tids => {}, standby_tree => q{} }, $class;
}

sub _count_event
{
	my ($self, $event) = @_;

	$self->{event_counts}{ $event_names{$event} }++;
	return;
}

# Only a purge lowers dead_tids.  Apart from VACUUM, only killed entries raise it.
sub _record_dead_tid_count
{
	my ($self, $count, $is_after_vacuum) = @_;
	my $change = $count - ($self->{dead_tid_count} // $count);

	$self->_count_event('kill_set') if $change > 0 && !$is_after_vacuum;
	$self->_count_event('purge') if $change < 0;
	$self->{old_tids} = {} if $change < 0 || $count == 0 && $is_after_vacuum;
	$self->{dead_tid_count} = $count;
	return;
}

sub _forget_dead_tids
{
	my ($self) = @_;

	@{$self}{qw(dead_tid_count old_tids)} = (undef, {});
	return;
}

# old_tids has the TIDs that rows have left since the last purge.  A row can get
# one only after a VACUUM has added it to a set.
sub _build_update_job
{
	my ($self) = @_;
	my $low = pick_integer(1, $updated_row_count - $rows_per_update + 1);

	return {
		kind => 'update of churn',
		sql => "SELECT * FROM update_churn($low, $rows_per_update); SELECT dead_tids $statistics;",
		done => sub {
			my @lines = @_;

			$self->_record_dead_tid_count(pop @lines, 0);
			die "updated @{[ scalar @lines ]} rows of churn from key $low, "
			  . "but expected $rows_per_update\n"
			  if @lines != $rows_per_update;
			for my $line (@lines)
			{
				my ($old_tid, $new_tid) = split /[|]/, $line;

				$self->_count_event('reuse') if delete $self->{old_tids}{$new_tid};
				$self->{old_tids}{$old_tid} = 1;
			}
		},
		failed => sub { $self->_forget_dead_tids },
		pause => 0.1
	};
}

# A VACUUM that filters the runs leaves no set.
sub _build_vacuum_job
{
	my ($self) = @_;

	return {
		kind => 'VACUUM',
		sql => <<~"SQL",
			UPDATE churn_vacuums SET last_begun = last_begun + 1;
			SELECT 'dead_tids before: ' || dead_tids $statistics;
			VACUUM (INDEX_CLEANUP ON, VERBOSE) churn;
			SELECT 'dead_tids after: ' || dead_tids $statistics;
			SQL
		inspect => sub {
			my ($output) = @_;
			my %counts = $output =~ /^dead_tids (\w+): (\d+)$/mg;

			$self->_record_dead_tid_count($counts{before}, 0);
			$self->_record_dead_tid_count($counts{after}, 1);
			$self->{has_unrecorded_set} = $counts{after} > 0 && $output =~ /index scans: [1-9]/;
			$self->_count_event('vacuum_set') if $self->{has_unrecorded_set};
		},
		failed => sub { $self->_forget_dead_tids }
	};
}

sub build_write_job
{
	my ($self) = @_;

	return { kind => 'poll', sql => 'UPDATE churn_vacuums SET last_with_set = last_begun;' }
	  if delete $self->{has_unrecorded_set};
	return draw_boolean(0.2) ? $self->_build_vacuum_job : $self->_build_update_job;
}

sub _build_comparison
{
	my ($scan_type, $index, $column, $condition) = @_;

	return 'compare_with_heap('
	  . build_scan_arguments($scan_type, $index, $column,
		"FROM churn WHERE $condition ORDER BY $column")
	  . ')';
}

sub build_scan_job
{
	my $low = pick_integer(1, $updated_row_count);
	my $version = pick_integer(1, 10);

	return {
		kind => 'scan of churn',
		sql => build_check(
			'churn',
			_build_comparison(pick_scan_type(), 'churn_key', 'key', "key BETWEEN $low AND $low + 500"),
			draw_boolean(0.2)
			? _build_comparison(pick_scan_type(), 'churn_version', 'pad', "version = $version")
			: ()),
		pause => 0.15
	};
}

# No scan uses a tree that lacks a VACUUM.  So a tree has been swept if it was
# open before a VACUUM began, and serves a scan after that VACUUM added a set.
sub build_standby_scan_job
{
	my ($self) = @_;
	my $job = build_scan_job();

	return {
		%{$job},
		sql => <<~"SQL",
			SELECT last_with_set FROM churn_vacuums;
			SELECT coalesce(cache_hits + cache_misses, 0) AS read_count $statistics \\gset
			$job->{sql}
			SELECT stats_reset, tree_opens $statistics;
			SELECT cache_hits + cache_misses > :read_count $statistics;
			SELECT last_begun FROM churn_vacuums;
			SQL
		done => sub {
			my ($last_with_set, $tree, $was_tree_read, $last_begun) = @_[ 0, -3, -2, -1 ];
			my $is_new_tree = $tree ne $self->{standby_tree};
			my $is_swept =
			  !$is_new_tree && $was_tree_read eq 't' && $last_with_set > $self->{standby_vacuum};

			$self->_count_event('sweep') if $is_swept;
			@{$self}{qw(standby_tree standby_vacuum)} = ($tree, $last_begun)
			  if $is_new_tree || $is_swept;
		}
	};
}

1;
