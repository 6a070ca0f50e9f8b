# What the tests of bwtree.autoprewarm share.
package BwtreePrewarm;

use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(enable_pause_point);
use BwtreeTest qw(start_node wait_until run_sql);
use Exporter qw(import);
use PostgreSQL::Test::Utils qw(slurp_file);

our @EXPORT_OK = qw(
  start_prewarm_node get_saved_file_path read_saved_file get_saved_file_inode read_log
  wait_for_message start_server wait_until_warm restart_and_warm restart_and_pause set_parameter
  build_table probe_range
);

my %log_offsets;    # node name => size of its log at the last start_server()

# As start_node(), without periodic saves, and with the workers' pause point set.
sub start_prewarm_node
{
	my ($name, %settings) = @_;

	return start_node(
		$name,
		autovacuum => 'off',
		enable_seqscan => 'off',
		enable_bitmapscan => 'off',
		jit => 'off',
		shared_buffers => '16MB',
		wal_consistency_checking => q{},
		'bwtree.cache_size' => '16MB',
		'bwtree.autoprewarm_interval' => 0,
		'bwtree.test_pause_at' => 'prewarm-step',
		%settings);
}

sub get_saved_file_path
{
	my ($node) = @_;

	return $node->data_dir . '/bwtree_autoprewarm';
}

sub read_saved_file
{
	my ($node) = @_;

	return slurp_file(get_saved_file_path($node));
}

sub get_saved_file_inode
{
	my ($node) = @_;

	return (stat get_saved_file_path($node))[1];
}

# Returns what NODE has logged since start_server().
sub read_log
{
	my ($node) = @_;

	return slurp_file($node->logfile, $log_offsets{ $node->name } // 0);
}

sub wait_for_message
{
	my ($node, $pattern) = @_;

	return wait_until("the log matches $pattern", sub { read_log($node) =~ $pattern });
}

sub start_server
{
	my ($node) = @_;

	$log_offsets{ $node->name } = -s $node->logfile;
	return $node->start;
}

sub wait_until_warm
{
	my ($node) = @_;

	return wait_for_message($node, qr/bwtree autoprewarm finished/);
}

sub restart_and_warm
{
	my ($node, $mode) = @_;

	$node->stop($mode);
	start_server($node);
	return wait_until_warm($node);
}

# Restarts NODE, and waits until a worker has locked an index and paused.  Returns
# the file for disable_pause_point().
sub restart_and_pause
{
	my ($node, $mode) = @_;
	my $pause_file = enable_pause_point($node, 'prewarm-step');

	$node->stop($mode // 'fast');
	start_server($node);
	wait_for_message($node, qr/"prewarm-step" reached/);
	return $pause_file;
}

sub set_parameter
{
	my ($node, $name, $value) = @_;

	$node->append_conf('postgresql.conf', "$name = '$value'");
	return $node->reload;
}

# Returns the SQL that creates TABLE and its index TABLE_key.  The keys are
# TABLE_00001 and so on, which a test can find in the saved file.
sub build_table
{
	my ($table, $row_count, $persistence, $collation) = @_;

	$persistence //= q{};
	$collation //= 'C';

	return <<~"SQL";
		CREATE $persistence TABLE $table AS
		SELECT '${table}_' || to_char(n, 'FM00000') COLLATE "$collation" AS key
		FROM generate_series(1, $row_count) n;
		CREATE INDEX ${table}_key ON $table USING bwtree (key);
		SQL
}

# Looks up every 50th key from LOW to HIGH.  Returns "cached" if the index had
# only cache hits, and "cold" if it had a miss.
sub probe_range
{
	my ($node, $table, $low, $high, $database) = @_;
	my ($found_count, $counters) = split /\n/, run_sql($node, <<~"SQL", $database) =~ s/\A\n//r;
		SELECT bwtree_stat_reset('${table}_key');
		SELECT count((SELECT key FROM $table WHERE key = '${table}_' || to_char(n, 'FM00000')))
		FROM generate_series($low, $high, 50) n;
		SELECT cache_hits, cache_misses FROM bwtree_stat_get_index('${table}_key'::regclass);
		SQL
	my ($hit_count, $miss_count) = split /[|]/, $counters;

	return "found $found_count keys" if $found_count != 1 + int(($high - $low) / 50);
	return 'cold' if $miss_count > 0;
	return $hit_count >= $found_count ? 'cached' : "$hit_count hits";
}

1;
