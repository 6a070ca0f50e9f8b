# A parallel build must fit a container's 64MB of /dev/shm, however large
# maintenance_work_mem is.  Here its segments are files, which can be measured.
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(enable_pause_point disable_pause_point);
use BwtreeTest qw(start_node start_session assert_index_valid);
use List::Util qw(sum0);
use Test::More;

my $node = start_node('shm', dynamic_shared_memory_type => 'mmap', maintenance_work_mem => '1GB');
my $builder = start_session($node);

sub get_segment_bytes { return sum0 map { -s } glob $node->data_dir . '/pg_dynshmem/*' }

# The keys are too short to be compressed.
$builder->query_safe(<<~'SQL');
	CREATE TABLE item WITH (parallel_workers = 2) AS
		SELECT repeat(md5(n::text), 15) COLLATE "C" AS key FROM generate_series(1, 150000) n;
	SET bwtree.test_pause_at = 'step-written';
	SQL
my $before = get_segment_bytes();
my $pause_file = enable_pause_point($node, 'step-written');
$builder->query_until(qr/sent/, "\\echo sent\nCREATE INDEX item_key ON item USING bwtree (key);\n");
$node->wait_for_log(qr/test point "step-written" reached/);
my $added = get_segment_bytes() - $before;
disable_pause_point($pause_file);

cmp_ok($builder->query_safe(q{SELECT pg_relation_size('item_key')}), '>', 64 << 20,
	'the index is larger than 64MB');
cmp_ok($added, '>', 1 << 20, 'a parallel build allocates over 1MB of shared memory');
cmp_ok($added, '<', 16 << 20, 'a parallel build allocates under 16MB of shared memory');
assert_index_valid($node, 'item_key');
$builder->quit;

done_testing();
