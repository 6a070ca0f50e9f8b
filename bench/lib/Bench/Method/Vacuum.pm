# Ways of measuring repeated VACUUMs.  Bench::Define describes what each returns.
package Bench::Method::Vacuum;

use strict;
use warnings FATAL => 'all';

use Bench::Check qw(query_all expect_equal);
use Bench::Data qw(get_columns_sql get_visibility_check_sql);
use Bench::Define qw(define_index);
use Bench::Util qw(wait_until);
use Exporter qw(import);

our @EXPORT_OK = qw(measure_vacuum_cycles delete_and_vacuum);

my $cycle_count = 25;
my $data_set = 'cycled';
my @key_columns = qw(a b c);

# An idle worker may not yet have started the work that is due, so this also waits
# for compaction_debt_bytes to reach zero.
sub _finish_compaction_and_checkpoint
{
	my ($server) = @_;
	my $query = 'SELECT sum(compaction_debt_bytes), max(last_error) FROM bwtree_stat_indexes';

	wait_until(
		'compaction_debt_bytes to reach 0',
		0.05,
		sub {
			$server->wait_for_background_work;
			return 1 if $server->side ne 'bwtree';
			my ($pending_bytes, $error) = split /[|]/, $server->run_query($query), 2;

			die "bwtree: the compaction worker failed: $error\n" if $error;
			return $pending_bytes eq '0';
		});
	$server->run_query('CHECKPOINT');
	return;
}

# Untimed, on all the servers at once: a DELETE and a VACUUM for each condition.
sub delete_and_vacuum
{
	my ($servers, @conditions) = @_;

	for my $condition (@conditions)
	{
		query_all($servers, "DELETE FROM t WHERE $condition; CHECKPOINT; VACUUM (INDEX_CLEANUP ON) t");
		_finish_compaction_and_checkpoint($_) for @{$servers};
	}
	query_all($servers, get_visibility_check_sql());
	return;
}

sub _read_resource_usage
{
	my ($server) = @_;

	return {
		wal => $server->run_query(q{SELECT pg_current_wal_insert_lsn() - '0/0'}) / 1e6,
		cpu => $server->get_cpu_seconds
	};
}

# Returns the number of rows replaced, and the CPU seconds and megabytes of WAL of
# the VACUUM ("cpu", "wal") and of the entire cycle ("total_cpu", "total_wal").
sub _run_cycle
{
	my ($server, $table, $condition, $last_row) = @_;
	my $at_start = _read_resource_usage($server);
	my $deleted_count = $server->run_query("DELETE FROM $table WHERE $condition;\n\\echo :ROW_COUNT");

	$server->run_query(<<~"SQL");
		INSERT INTO $table SELECT @{[ get_columns_sql($data_set) ]}
		FROM generate_series($last_row + 1::bigint, $last_row + $deleted_count) i
		SQL
	_finish_compaction_and_checkpoint($server);
	my $before_vacuum = _read_resource_usage($server);

	$server->run_query("VACUUM (INDEX_CLEANUP ON) $table");
	_finish_compaction_and_checkpoint($server);
	my $at_end = _read_resource_usage($server);

	$server->run_query(get_visibility_check_sql());
	return $deleted_count, {
		map {
			(   $_ => $at_end->{$_} - $before_vacuum->{$_},
				"total_$_" => $at_end->{$_} - $at_start->{$_})
		} qw(cpu wal)
	};
}

# The new indexes are built on the baseline table, which has the same rows, so that
# those of t are still unchanged when they are compared with their table.
sub _compare_size_with_new_indexes
{
	my ($server) = @_;

	$server->run_query(define_index($_, table => 'baseline')->{definition}) for @key_columns;
	_finish_compaction_and_checkpoint($server);
	my ($final_size, $new_size) =
	  map { $server->run_query("SELECT pg_indexes_size('$_') / 1e6") } qw(t baseline);

	return (
		size_ratio => $final_size / $new_size,
		note => sprintf('indexes: %.1f MB, and %.1f MB when newly built', $final_size, $new_size));
}

# A round is one cycle: delete the rows that meet a condition, insert as many,
# checkpoint and VACUUM.  $build_condition takes the cycle's number and the table's
# size.  The figures are those of _run_cycle() for t, less those for the baseline
# table, which has no index.  The last round adds "size_ratio".
sub measure_vacuum_cycles
{
	my ($build_condition) = @_;

	return (
		data => $data_set,
		indexes => [ map { define_index($_) } @key_columns ],

		# An idle flush would run, uncharged, during the other side's turn.
		set => [qw(bwtree.idle_flush_delay=0 synchronize_seqscans=off)],
		writes => 1,
		round_count => $cycle_count,
		aggregate => 'sum',
		round => sub {
			my ($server, $cycle, $rows) = @_;
			my @arguments = ($build_condition->($cycle, $rows), $cycle * $rows);
			my ($expected_count, $baseline) = _run_cycle($server, 'baseline', @arguments);
			my ($deleted_count, $indexed) = _run_cycle($server, 't', @arguments);

			expect_equal($server, "the DELETE of cycle $cycle", $deleted_count, $expected_count);
			return {
				answer => $deleted_count,
				(map { $_ => $indexed->{$_} - $baseline->{$_} } keys %{$indexed}),
				$cycle == $cycle_count ? _compare_size_with_new_indexes($server) : ()
			};
		},
		check => sub {
			my ($servers, $rows) = @_;

			expect_equal($_, 'counting the rows', $_->run_query('SELECT count(v) FROM t'), $rows)
			  for @{$servers};
		});
}

1;
