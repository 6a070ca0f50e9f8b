# A chain of incremental backups restores the indexes after inserts, log flushes,
# merges, truncation and regrowth.  An incremental backup copies only the blocks
# that WAL records refer to, so it would miss a write that is not logged.
# Before version 17 the same steps are verified with full backups.
use strict;
use warnings FATAL => 'all';

use BwtreeCorruption qw(read_pages);
use BwtreeReplicas qw(start_primary build_item_insert assert_items_valid start_write_workload
  wait_for_workload_rows stop_write_workload);
use BwtreeTest qw(seed_random run_sql get_index_stat);
use List::Util qw(max);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils qw(system_or_bail);
use Test::More;

my $seed = seed_random();
my @indexes = qw(item_key item_tag);

# Without workers, index files change only while a statement runs.
my $primary = start_primary('primary', max_worker_processes => 0);
my $has_incremental_backup = $primary->pg_version >= 17;
my @backup_directories;

sub get_index_path
{
	my ($index) = @_;

	return run_sql($primary, "SELECT pg_relation_filepath('$index')");
}

# Runs SQL.  One test per index: its value of EXPRESSION, over the columns of
# bwtree_stat_indexes, compares by OPERATOR with the value before.
sub run_and_compare
{
	my ($sql, $expression, $operator, $name) = @_;
	my %before = map { $_ => get_index_stat($primary, $_, $expression) } @indexes;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	run_sql($primary, $sql);
	cmp_ok(get_index_stat($primary, $_, $expression), $operator, $before{$_}, "$name $_")
	  for @indexes;
	return;
}

# Takes a backup, which is incremental to the previous one if the server can.
sub take_backup
{
	my ($name) = @_;
	my @options = $has_incremental_backup && @backup_directories
	  ? ('--incremental', "$backup_directories[-1]/backup_manifest")
	  : ();

	$primary->backup($name, backup_options => \@options);
	push @backup_directories, $primary->backup_dir . "/$name";
	return;
}

# Returns a stopped node with the contents of the latest backup, called NAME.
sub restore_backup
{
	my ($name) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);
	my $backup_name = $name;

	if ($has_incremental_backup)
	{
		$backup_name .= '_combined';
		system_or_bail('pg_combinebackup', '--no-sync', '--output',
			$primary->backup_dir . "/$backup_name", @backup_directories);
	}
	$node->init_from_backup($primary, $backup_name);
	return $node;
}

# One test: the latest backup has only some of the blocks of INDEX.
sub assert_sent_incrementally
{
	my ($index) = @_;
	my $path = get_index_path($index);
	my $incremental_size = -s "$backup_directories[-1]/$path" =~ s{(\d+)\z}{INCREMENTAL.$1}r;
	my $full_size = -s $primary->data_dir . "/$path";
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return ok(defined $incremental_size && $incremental_size < $full_size,
		"$index is sent incrementally")
	  || diag('incremental file: ' . ($incremental_size // 'none') . "; index file: $full_size bytes");
}

# One test: NODE's file of INDEX equals the primary's, block by block.  Blocks
# that are all zeros on the primary only have to exist: extending a file is not
# logged, so pg_combinebackup fills them with what they held before a truncation.
sub assert_same_blocks
{
	my ($node, $index) = @_;
	my ($restored, $expected) = map { read_pages($_, get_index_path($index)) } $node, $primary;
	my @differing_blocks = grep {
		!defined $restored->[$_]
		  || !defined $expected->[$_]
		  || ($restored->[$_] ne $expected->[$_] && $expected->[$_] =~ /[^\0]/)
	} 0 .. max($#{$restored}, $#{$expected});
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is("@differing_blocks", q{}, "the restored file of $index has the primary's blocks");
}

# Verifies the indexes of the running NODE, inserts rows and stops it.  The final
# check verifies the indexes again.
sub verify_restored_node
{
	my ($node, $row_count) = @_;
	my $count_inserted = 'SET enable_seqscan = off; SELECT count(*) FROM item WHERE key > 100000';
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	assert_items_valid($node, $row_count, "the restored indexes find all $row_count rows");
	is($node->safe_psql('postgres', build_item_insert(100_001, 102_000) . $count_inserted),
		2000, 'the restored indexes accept inserts');
	$node->stop;
	return;
}

# Backs up the idle primary, restores the backup and expects ROW_COUNT rows.
sub verify_backup
{
	my ($name, $row_count) = @_;

	take_backup($name);
	my $node = restore_backup($name);
	for my $index (@indexes)
	{
		assert_sent_incrementally($index) if $has_incremental_backup;
		assert_same_blocks($node, $index);
	}
	$node->start;
	return verify_restored_node($node, $row_count);
}

my $file_size = 'pg_relation_size(indexrelid)';
my $compact = q{SELECT bwtree_compact('item_key'), bwtree_compact('item_tag');};
my $vacuum = 'VACUUM (INDEX_CLEANUP ON, TRUNCATE false) item;';
my $truncate = 'VACUUM (INDEX_CLEANUP ON, TRUNCATE true) item;';

if ($has_incremental_backup)
{
	$primary->append_conf('postgresql.conf', 'summarize_wal = on');
	$primary->restart;
}
run_sql($primary, build_item_insert(1, 20_000) . 'REINDEX TABLE item');
take_backup('full');

subtest 'a backup after inserts that stay in the log' => sub {
	run_and_compare(build_item_insert(20_001, 20_100), 'log_bytes', '>',
		'inserts extend the log of');
	verify_backup('inserts', 20_100);
};

subtest 'a backup after log flushes' => sub {
	run_and_compare(build_item_insert(20_101, 30_000), 'log_flushes', '>',
		'inserts flush the log of');
	verify_backup('flushes', 30_000);
};

subtest 'a backup after merges' => sub {
	run_and_compare($compact, 'runs', '<', 'bwtree_compact merges the runs of');
	verify_backup('merges', 30_000);
};

subtest 'a backup after VACUUM truncates the index files' => sub {
	run_sql($primary, "DELETE FROM item WHERE key > 15000; $vacuum");
	take_backup('before_truncation');
	run_and_compare($truncate, $file_size, '<', 'VACUUM truncates');
	verify_backup('truncation', 15_000);
};

subtest 'a backup after the truncated files grow' => sub {
	run_and_compare(build_item_insert(15_001, 25_000), $file_size, '>', 'inserts extend');
	verify_backup('regrowth', 25_000);
};

subtest 'a backup after both truncation and regrowth' => sub {
	run_sql($primary,
		build_item_insert(25_001, 30_000) . "$compact DELETE FROM item WHERE key > 15000; $vacuum");
	take_backup('before_second_truncation');
	run_and_compare($truncate, $file_size, '<', 'VACUUM truncates');
	run_and_compare(build_item_insert(15_001, 25_000), $file_size, '>', 'inserts extend');
	verify_backup('truncation_regrowth', 25_000);
};

subtest 'a backup during concurrent writes' => sub {
	my $workload = start_write_workload($primary, $seed);

	wait_for_workload_rows($workload, 3000);
	take_backup('concurrent');
	stop_write_workload($workload);

	my $node = restore_backup('concurrent');
	$node->start;

	# The workload writes only keys up to 3000.
	is($node->safe_psql('postgres', 'SELECT verify_items(3001)'),
		22_000, 'the restored indexes find the rows that the workload did not write');
	verify_restored_node($node, $node->safe_psql('postgres', 'SELECT count(key + 0) FROM item'));
};

done_testing();
