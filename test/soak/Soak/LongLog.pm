# The jobs for the table "long_log", whose index usually has megabytes of live
# log.  After a kill, reads and unique checks therefore scan an unapplied log.
package Soak::LongLog;

use strict;
use warnings FATAL => 'all';

use Differential::Random qw(pick_integer draw_boolean);
use Exporter qw(import);
use Soak::Jobs qw(build_check build_scan_arguments pick_scan_type);

our @EXPORT_OK = qw(build_long_log_write_job build_long_log_scan_job);

# The number of rows that schema.sql inserts, with keys from 1.
my $row_count = 4000;
my $rows_per_write = 400;
our $min_long_log_bytes = 1024 * 1024;

# Returns a job that runs $job{sql}, and increments $$scan_count if that scanned
# the log of an index that had no tree and over $min_long_log_bytes of log.
sub _count_long_log_scans
{
	my ($scan_count, %job) = @_;
	my $statistics = q{FROM bwtree_stat_indexes WHERE indexrelname = 'long_log_key'};

	return {
		%job,
		sql => <<~"SQL",
			SELECT coalesce(cached_bytes = 0 AND log_bytes > $min_long_log_bytes, false) AS is_long,
				coalesce(log_scans, 0) AS log_scans $statistics \\gset
			$job{sql}
			SELECT :'is_long' AND log_scans > :log_scans $statistics;
			SQL
		done => sub { ${$scan_count}++ if $_[-1] eq 't' }
	};
}

# VACUUM flushes the log, so it is rare.  With the default bwtree.min_log_size, the
# writer would request a flush at half the size of the runs.
sub build_long_log_write_job
{
	my ($scan_count) = @_;
	my $low = pick_integer(1, $row_count - $rows_per_write + 1);

	return { kind => 'VACUUM', sql => 'VACUUM (INDEX_CLEANUP ON) long_log;' } if draw_boolean(0.02);
	return _count_long_log_scans(
		$scan_count,
		kind => 'write to the long log',
		sql => "SET bwtree.min_log_size = '1GB'; CALL update_long_log($low, $rows_per_write);",
		pause => draw_boolean(0.05) ? 1.5 : 0.2);
}

sub build_long_log_scan_job
{
	my ($scan_count) = @_;
	my $low = pick_integer(1, $row_count);
	my $high = $low + pick_integer(0, 300);
	my $arguments = build_scan_arguments(pick_scan_type(), 'long_log_key', 'key, pad',
		"FROM long_log WHERE key BETWEEN $low AND $high ORDER BY key");

	return _count_long_log_scans(
		$scan_count,
		kind => 'scan of the long log',
		sql => build_check('long_log', "compare_with_heap($arguments)"),
		pause => 0.2);
}

1;
