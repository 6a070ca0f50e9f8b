# Reads and corrupts index files, and reports what statements then do.
package BwtreeCorruption;

use strict;
use warnings FATAL => 'all';

use BwtreeReplicas qw(catch_up);
use BwtreeTest qw(start_node);
use Carp qw(croak);
use Exporter qw(import);
use PostgreSQL::Test::Utils qw(slurp_file);

our @EXPORT_OK = qw(
  start_without_checksums run_while_stopped get_errors_by_statement
  read_pages write_pages get_page_end group_blocks_by_kind set_log_reserve update_checksum
);

my $block_size = 8192;

# Offsets in a page; see docs/file-format.md.
my ($end_at, $checksum_at, $header_at, $kind_at, $contents_at, $reserve_at) =
  (12, 20, 24, 36, 40, 104);

# Starts a primary without data checksums, so that it is bwtree that has to find
# the corruption.
sub start_without_checksums
{
	my ($name, %settings) = @_;
	my $node = start_node(
		$name,
		autovacuum => 'off',
		shared_buffers => '32MB',
		max_wal_size => '1GB',
		%settings,
		init => { allows_streaming => 1, extra => [qw(-E UTF8 --locale=C)] });

	if ($node->safe_psql('postgres', 'SHOW data_checksums') eq 'on')
	{
		$node->stop;
		PostgreSQL::Test::Utils::system_or_bail('pg_checksums', '--disable',
			'--no-sync', $node->data_dir);
		$node->start;
	}
	return $node;
}

# Runs the code while both servers are down, with no WAL left to replay.
sub run_while_stopped
{
	my ($primary, $standby, $code) = @_;

	catch_up($primary, $standby, 'CHECKPOINT');
	$_->stop for $standby, $primary;
	$code->();
	$_->start for $primary, $standby;
	return;
}

# Runs statements in one session, and returns each one's error, or ''.  Dies if
# the session does.  A statement that hangs is cancelled, with SQLSTATE 57014.
sub get_errors_by_statement
{
	my ($node, @statements) = @_;
	my $limit = $PostgreSQL::Test::Utils::timeout_default;
	my ($status, undef, $errors) = $node->psql(
		'postgres',
		join("\n",
			'\set VERBOSITY verbose',
			"SET statement_timeout = '@{[ $limit / 4 ]}s';",
			map { "$_;\n\\warn ==end==" } @statements),
		on_error_stop => 0,
		timeout => $limit);
	my @errors = split /^==end==\n?/m, $errors, -1;

	croak "the session ended in \"$statements[$#errors]\": $errors[-1]" if $status != 0;
	return @errors[ 0 .. $#statements ];
}

sub read_pages
{
	my ($node, $path) = @_;

	return [ unpack "(a$block_size)*", slurp_file($node->data_dir . "/$path") ];
}

sub write_pages
{
	my ($node, $path, $pages) = @_;

	open my $file, '>:raw', $node->data_dir . "/$path" or croak "$path: $!";
	print {$file} @{$pages} or croak "$path: $!";
	close $file or croak "$path: $!";
	return;
}

sub get_page_end
{
	my ($page) = @_;

	return unpack "x$end_at S", $page;
}

# The blocks in use, listed under meta, map, log, directory, data and set.
sub group_blocks_by_kind
{
	my ($pages) = @_;
	my ($reserved, $reserve_end) = unpack "x$reserve_at L2", $pages->[0];
	my $map = substr $pages->[1], $contents_at;
	my %blocks;

	for my $block (grep { vec $map, $_, 1 } 0 .. $#{$pages})
	{
		next if $block >= $reserved && $block < $reserve_end;
		my ($kind, $level) = unpack "x$kind_at C2", $pages->[$block];
		my $name = (qw(meta map log), $level > 0 ? 'directory' : 'data', 'set')[ $kind - 1 ];

		push @{ $blocks{$name} }, $block;
	}
	return \%blocks;
}

sub set_log_reserve
{
	my ($metapage, $first, $end) = @_;

	substr $metapage, $reserve_at, 8, pack 'L2', $first, $end;
	return update_checksum($metapage);
}

sub _compute_byte_crc
{
	my ($crc) = @_;

	$crc = $crc >> 1 ^ ($crc & 1 ? 0x82F63B78 : 0) for 1 .. 8;
	return $crc;
}

my @crc_table = map { _compute_byte_crc($_) } 0 .. 255;

# The page with a checksum that fits it, so that the decoders see its contents.
sub update_checksum
{
	my ($page) = @_;
	my $crc = 0xFFFFFFFF;

	$crc = $crc_table[ ($crc ^ $_) & 0xFF ] ^ $crc >> 8
	  for unpack 'C*', substr $page, $header_at, get_page_end($page) - $header_at;
	substr $page, $checksum_at, 4, pack 'L', $crc;
	return $page;
}

1;
