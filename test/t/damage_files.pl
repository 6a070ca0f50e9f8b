# Corrupts many index files, alike on a primary and its standby.  Every statement
# must then be correct or name the corrupt block; bwtree_check must name it; and
# REINDEX must repair the index.  $BWTREE_CORRUPT_FILES is the number of files.
use strict;
use warnings FATAL => 'all';

use BwtreeCorruption qw(start_without_checksums run_while_stopped get_errors_by_statement
  read_pages write_pages get_page_end group_blocks_by_kind update_checksum);
use BwtreeReplicas qw(start_standby catch_up);
use BwtreeTest qw(seed_random);
use List::Util qw(any shuffle);
use Test::More;

my $file_count = $ENV{BWTREE_CORRUPT_FILES} || 49;
my $files_per_restart = 50;

# The key of row i, the rows to make, and the index's columns.
my %keys = (
	integer => [ 'i * 7919 % 10007 * 1000003::bigint', 9000, '(k)' ],
	text_c => [ 'md5(i::text) COLLATE "C"', 800, '(k DESC)' ],
	collated => [ 'md5(i::text) COLLATE english', 600, '(k)' ],
	numeric => [ '(i * 7919 % 10007 - 5000) / 7.0', 1000, '(k)' ],
	included => [ 'i * 7919 % 10007', 600, '(k) INCLUDE (v)' ],
	long => [ q{(SELECT string_agg(md5(i || '.' || j), '') FROM generate_series(1, 40) j)}, 40, '(k)' ],
	array => [ 'ARRAY[md5(i::text), i::text]', 400, '(k)' ],);

sub pick_one
{
	my @choices = @_;

	return $choices[ rand @choices ];
}

# Flips bits in up to three bytes of a page, from an offset on.
sub flip_bits
{
	my ($page, $from) = @_;
	my @offsets = (shuffle $from .. get_page_end($page) - 1)[ 0 .. rand 3 ];

	vec($page, $_, 8) ^= pick_one(1 << rand 8, 1 + int rand 255) for @offsets;
	return $page;
}

# Each takes the pages, the block to corrupt, and the pages of an equivalent index.
# It returns the blocks that an error may name.
my %corruption = (
	flipped => sub {
		my ($pages, $block) = @_;

		# Another version number would be reported as unsupported.
		$pages->[$block] = flip_bits($pages->[$block], $block == 0 ? 48 : 20);
		return $block;
	},
	zeroed => sub {
		my ($pages, $block) = @_;

		$pages->[$block] =~ tr/\0/\0/c;
		return $block;
	},
	swapped => sub {
		my ($pages, $block) = @_;
		my $other = pick_one(grep { $_ != $block } 0 .. $#{$pages});

		@{$pages}[ $block, $other ] = @{$pages}[ $other, $block ];
		return ($block, $other);
	},
	other_index => sub {
		my ($pages, $block, $equivalent) = @_;

		# To another index's metapage, it is all the other pages that are wrong.
		$pages->[$block] = $equivalent->[$block];
		return $block == 0 ? 0 .. $#{$pages} : $block;
	},
	truncated => sub {
		my ($pages, $block) = @_;
		my @lost = $block .. $#{$pages};

		splice @{$pages}, $block, @lost, substr $pages->[$block], 0, pick_one(0, 4096);
		return @lost;
	},
	header => sub {
		my ($pages, $block) = @_;

		# The server rejects a page with unknown flags.
		substr $pages->[$block], 10, 2, "\xFF\xFF";
		return $block;
	},
	forged => sub {
		my ($pages, $block) = @_;

		$pages->[$block] = update_checksum(flip_bits($pages->[$block], 48));
		return $block;
	});

# A round has each corruption on each kind of page, and forgery on each kind of key
# that we decode.  The server's own functions trust the inside of an array, in any
# index; damage_hidden.pl forges the part that we read.
sub plan_round
{
	my @cases;

	for my $corruption (grep { $_ ne 'forged' } sort keys %corruption)
	{
		push @cases, { corruption => $corruption, page => $_, key => pick_one(sort keys %keys) }
		  for qw(meta map log directory data);
	}

	# Only this index is certainly large enough for a dead-TID set.
	push @cases, { corruption => $_, page => 'set', key => 'integer' } for sort keys %corruption;
	for my $page (qw(log data))
	{
		push @cases, { corruption => 'forged', page => $page, key => $_ }
		  for grep { $_ ne 'array' } sort keys %keys;
	}
	return shuffle @cases;
}

sub build_insert
{
	my ($table, $key, $remainders) = @_;

	return "INSERT INTO $table SELECT k, v FROM rows_$key WHERE i % 8 IN ($remainders)";
}

# Leaves two runs, a live log, and dead rows.
sub build_table_setup
{
	my ($table, $key) = @_;

	return map { "$_;\n" } "CREATE TABLE $table AS SELECT k, v FROM rows_$key LIMIT 0",
	  build_insert($table, $key, '0, 1, 2, 3'),
	  "CREATE INDEX ${table}_k ON $table USING bwtree $keys{$key}[2]",
	  build_insert($table, $key, '4'),
	  "DELETE FROM $table WHERE ctid = '(0,1)'",
	  "VACUUM (INDEX_CLEANUP ON) $table",
	  build_insert($table, $key, '5, 6'),
	  "DELETE FROM $table WHERE v LIKE '%7'";
}

sub build_scans
{
	my ($case) = @_;
	my $table = $case->{table};
	my $columns = $case->{key} eq 'included' ? 'k, v' : 'k';
	my $probes = "SELECT k FROM rows_$case->{key} WHERE i % 16 < 2";

	return map { "SELECT compare_with_heap('$_->[1]', '${table}_k', \$\$$_->[0]\$\$)" }
	  [ "SELECT (SELECT v FROM $table WHERE k = p.k) FROM ($probes) p", 'Index Scan' ],
	  [ "SELECT * FROM $table ORDER BY k", 'Index Scan' ],
	  [ "SELECT $columns FROM $table ORDER BY k DESC", 'Index Only Scan' ],
	  [ "SELECT * FROM $table WHERE k IS NOT NULL ORDER BY ctid", 'Bitmap Index Scan' ];
}

sub build_writes
{
	my ($case) = @_;

	return shuffle build_insert($case->{table}, $case->{key}, '7'),
	  "VACUUM (INDEX_CLEANUP ON) $case->{table}",
	  "SELECT bwtree_compact('$case->{table}_k')";
}

sub reports_corrupt_block
{
	my ($case, $error) = @_;
	my $index = qq{index "$case->{table}_k"};
	my ($block) = $case->{corruption} eq 'header'
	  ? $error =~ /ERROR: +XX001: .*while reading block (\d+) of $index/s
	  : $error =~ /ERROR: +XX002: $index has a damaged page at block (\d+)\n/;

	return defined $block
	  && $error =~ /^HINT: .*REINDEX/m
	  && any { $_ == $block } @{ $case->{blocks} };
}

# Forged contents may give any answer or error, but must not hang.  And the
# check with the heap must not pass them unless the results are correct.
sub find_forgery_failures
{
	my ($check, $scans, $writes) = @_;

	return (grep { /ERROR: +57014/ } $check, @{$scans}, @{$writes}),
	  $check eq q{} ? grep { $_ ne q{} } @{$scans}, @{$writes} : ();
}

sub check_corrupt_index
{
	my ($node, $case, @writes) = @_;
	my @scans = shuffle build_scans($case);
	my $forged = $case->{corruption} eq 'forged';
	my ($check, @errors) =
	  get_errors_by_statement($node, "SELECT bwtree_check('$case->{table}_k', '$forged' = '1')",
		@scans, @writes);
	my @faults = $forged
	  ? find_forgery_failures($check, [ splice @errors, 0, @scans ], \@errors)
	  : grep { !reports_corrupt_block($case, $_) } $check, grep { $_ ne q{} } @errors;

	return is(join(q{}, map { $_ || "bwtree_check found nothing\n" } @faults),
		q{}, "$case->{name}: no wrong result goes unreported on the " . $node->name);
}

seed_random();
my $primary = start_without_checksums('primary', 'bwtree.autoprewarm' => 'off');
my $standby = start_standby($primary, 'standby');

sub build_path_query
{
	my ($table) = @_;

	return "SELECT pg_relation_filepath('${table}_k');\n";
}

sub apply_corruption
{
	my ($case, $path, $equivalent_path) = @_;
	my $pages = read_pages($primary, $path);
	my $block = pick_one(@{ group_blocks_by_kind($pages)->{ $case->{page} } });

	$case->{blocks} =
	  [ $corruption{ $case->{corruption} }->($pages, $block,
		read_pages($primary, $equivalent_path)) ];
	$case->{name} =
	  "$case->{table}: $case->{key} keys, $case->{corruption} $case->{page} page $block";
	write_pages($_, $path, $pages) for $primary, $standby;
	return;
}

sub test_batch
{
	my ($equivalent_paths, @cases) = @_;
	my @tables = map { $_->{table} } @cases;
	my @paths = split /\n/, $primary->safe_psql('postgres',
		join q{}, map { (build_table_setup($_->{table}, $_->{key}),
			build_path_query($_->{table})) } @cases);
	my @checks = map { "SELECT bwtree_check('${_}_k', true)" } @tables;

	run_while_stopped($primary, $standby,
		sub { apply_corruption($_, shift @paths, $equivalent_paths->{ $_->{key} }) for @cases });
	check_corrupt_index($standby, $_) for @cases;
	check_corrupt_index($primary, $_, build_writes($_)) for @cases;

	is(join(q{},
		get_errors_by_statement($primary, (map { "REINDEX INDEX ${_}_k" } @tables), @checks)),
		q{}, 'REINDEX repairs every corrupt index on the primary');
	catch_up($primary, $standby);
	is(join(q{}, get_errors_by_statement($standby, @checks)), q{},
		'REINDEX repairs every corrupt index on the standby');
	$primary->safe_psql('postgres', 'DROP TABLE ' . join ', ', @tables);
	return;
}

my %equivalent_paths;

$primary->safe_psql('postgres', q{CREATE COLLATION english (locale = 'en_US.UTF-8')});
for my $key (sort keys %keys)
{
	$equivalent_paths{$key} = $primary->safe_psql('postgres', join q{},
		<<~"SQL", build_table_setup("equivalent_$key", $key), build_path_query("equivalent_$key"));
		CREATE TABLE rows_$key AS
		SELECT i, $keys{$key}[0] k, 'row ' || i v FROM generate_series(1, $keys{$key}[1]) i;
		SQL
}

my @cases;

push @cases, plan_round() while @cases < $file_count;
splice @cases, $file_count;
$cases[$_]{table} = "t$_" for 0 .. $#cases;
test_batch(\%equivalent_paths, splice @cases, 0, $files_per_restart) while @cases;

done_testing();
