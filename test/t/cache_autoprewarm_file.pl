# When the launcher writes, keeps, ignores and removes the file of cached ranges.
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(disable_pause_point);
use BwtreePrewarm qw(start_prewarm_node get_saved_file_path read_saved_file get_saved_file_inode
  read_log wait_for_message start_server wait_until_warm restart_and_warm restart_and_pause
  set_parameter build_table probe_range);
use BwtreeTest qw(start_session wait_until run_sql get_cache_stat);
use PostgreSQL::Test::Utils qw(append_to_file);
use Test::More;

my $node = start_prewarm_node('file');
my $path = get_saved_file_path($node);

sub compute_crc32c
{
	my ($bytes) = @_;
	my $crc = 0xFFFFFFFF;

	for my $byte (unpack 'C*', $bytes)
	{
		$crc ^= $byte;
		$crc = $crc >> 1 ^ ($crc & 1 ? 0x82F63B78 : 0) for 1 .. 8;
	}
	return $crc ^ 0xFFFFFFFF;
}

sub append_checksum
{
	my ($bytes) = @_;

	return $bytes . pack 'L', compute_crc32c($bytes);
}

sub invert_byte
{
	my ($bytes, $offset) = @_;

	vec($bytes, $offset, 8) ^= 0xFF;
	return $bytes;
}

sub restart_with_file
{
	my ($contents) = @_;

	$node->stop;
	unlink $path;
	append_to_file($path, $contents);
	return start_server($node);
}

run_sql($node, build_table('item', 5000));
probe_range($node, 'item', 1000, 2000);

my $session = start_session($node);
$session->query_safe(build_table('scratch', 2000, 'TEMPORARY')
	  . q{SELECT count(*) FROM scratch WHERE key = 'scratch_01000'});
set_parameter($node, 'bwtree.autoprewarm_interval', '1s');
wait_until('the file is saved', sub { -e $path });
set_parameter($node, 'bwtree.autoprewarm_interval', 0);
like(read_saved_file($node), qr/\A(?!.*scratch_).*item_/s, 'a save omits temporary indexes');
$session->quit;

# The launcher saves once after warming, and nothing changes after that.
my $pause_file = restart_and_pause($node);
my $inode = get_saved_file_inode($node);
disable_pause_point($pause_file);
wait_until('the file is replaced', sub { get_saved_file_inode($node) != $inode });
$inode = get_saved_file_inode($node);
$pause_file = restart_and_pause($node);
is(get_saved_file_inode($node), $inode, 'a save is skipped if the cache has not changed');

my $contents = read_saved_file($node);
$node->stop;
disable_pause_point($pause_file);
ok(read_saved_file($node) eq $contents, 'a shutdown during warming keeps the file');

# The header has a magic number, a version and, from offset 8, the system
# identifier.  The first index's build id is at offset 29.
my $body = substr $contents, 0, -4;
for my $case (
	[ 'an empty file', q{}, 'it is truncated' ],
	[ 'a truncated file', substr($contents, 0, -9), 'its checksum is incorrect' ],
	[ 'a corrupt key', invert_byte($contents, index $contents, 'item_'), 'its checksum' ],
	[ 'an unknown version', append_checksum(invert_byte($body, 4)), 'its magic number' ],
	[ 'a file of another cluster', append_checksum(invert_byte($body, 8)), 'it has the system' ],
	[ 'an incomplete record', append_checksum(substr $body, 0, -3), 'it has a malformed record' ])
{
	my ($name, $invalid_contents, $reason) = @{$case};

	restart_with_file($invalid_contents);
	wait_for_message($node, qr/ignoring file/);
	is(probe_range($node, 'item', 1000, 2000), 'cold', "nothing is loaded from $name");
	like(
		join('|', grep { /prewarm/ } split /\n/, read_log($node)),
		qr/\A[^|]*LOG: +ignoring file "bwtree_autoprewarm": $reason[^|]*\z/,
		"one message gives the reason for ignoring $name");
}

restart_with_file(append_checksum(invert_byte($body, 29)));
wait_until_warm($node);
is(probe_range($node, 'item', 1000, 2000), 'cold', 'keys with another build id are not used');

# Wide keys, of which a 32MB cache holds more than a 16MB cache has capacity for.
set_parameter($node, 'bwtree.cache_size', '32MB');
restart_and_warm($node, 'fast');
run_sql($node, <<~'SQL');
	CREATE TABLE wide AS SELECT repeat(md5(n::text), 15) COLLATE "C" AS key
	FROM generate_series(1, 36000) n;
	CREATE INDEX wide_key ON wide USING bwtree (key);
	SELECT bwtree_prewarm('wide_key');
	SQL
cmp_ok(get_cache_stat($node, 'used_bytes - garbage_bytes'), '>', 16 << 20,
	'the cached ranges exceed 16MB');
set_parameter($node, 'bwtree.cache_size', '16MB');
restart_and_warm($node, 'fast');
is(get_cache_stat($node, 'round((used_bytes - garbage_bytes) * 10 / total_bytes::numeric), leaves_evicted'),
	'8|0', 'warming stops when the cache is 80% full, and evicts nothing');
run_sql($node, 'DROP TABLE wide');

set_parameter($node, 'bwtree.autoprewarm', 'off');
wait_until('the file is removed', sub { !-e $path });
probe_range($node, 'item', 1000, 2000);
$node->stop;
ok(!-e $path, 'with bwtree.autoprewarm off, the file is removed and not saved again');

done_testing();
