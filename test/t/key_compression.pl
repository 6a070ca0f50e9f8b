# Values that btree stores compressed take about as much space in the runs, are
# read back unchanged, and are reported as corruption if they do not decompress.
use strict;
use warnings FATAL => 'all';

use BwtreeCorruption qw(start_without_checksums read_pages write_pages
  group_blocks_by_kind update_checksum);
use BwtreeTest qw(run_sql get_errors assert_matches_heap);
use Test::More;

my $max_size_ratio = 1.5;
my $node = start_without_checksums('primary');

# A server without ICU has only libc's collations.
my $collation = run_sql($node, <<~'SQL');
	SELECT quote_ident(max(collname)) FROM pg_collation WHERE collname IN ('und-x-icu', 'en_US')
	SQL

# For each table: the type of v, its value in row k, and the index's columns.
my %tables = (
	long_c => [ 'text COLLATE "C"', 'repeat(md5(k::text), 94)', '(v DESC)' ],
	long_collated => [ "text COLLATE $collation", 'repeat(md5(k::text), 40)', '(v)' ],
	medium_c => [ 'text COLLATE "C"', 'repeat(md5(k::text), 16)', '(v)' ],
	padded_c => [ 'char(1000) COLLATE "C"', 'repeat(md5(k::text), 12)', '(v)' ],
	padded_collated => [ "char(1000) COLLATE $collation", 'md5(k::text)', '(v)' ],
	included => [ 'text COLLATE "C"', 'repeat(md5(k::text), 20 + k % 20)', '(k) INCLUDE (v)' ],
	common_prefix => [ 'text COLLATE "C"', q{repeat('x', 900) || k}, '(v)' ],
	duplicates => [ 'text COLLATE "C"', 'rpad(make_noise(k % 11, 10), 1500)', '(v)' ],
	after_noise => [
		'text COLLATE "C"', q{CASE WHEN k <= 150 THEN 'a' || make_noise(k, 20) ELSE rpad('b' || k, 900) END},
		'(v)'
	],
	mixed => [ 'text COLLATE "C"', 'repeat(md5(nullif(k % 500, 0)::text), k % 4 * 16)', '(v)' ]);

sub build_insert
{
	my ($table, $first, $last) = @_;

	return "INSERT INTO $table SELECT k, $tables{$table}[1] FROM generate_series($first, $last) k;";
}

# The file also has free blocks after inserts, so this measures its runs.
sub assert_sizes
{
	my ($phase) = @_;
	my %ratios = split /[|\n]/, run_sql($node, <<~'SQL');
		SELECT relname, (SELECT sum(bytes) FROM bwtree_runs(indexrelid))
			/ pg_relation_size(relname || '_btree')
		FROM bwtree_stat_indexes WHERE log_bytes = 0
		SQL

	cmp_ok($ratios{$_}, '<=', $max_size_ratio, "$_ is about as large as a btree $phase")
	  for sort keys %tables;
	return;
}

sub assert_scans_match_heap
{
	my ($table, $phase) = @_;
	my $column = $table eq 'included' ? 'k' : 'v';
	my $probes = "ARRAY(SELECT $column FROM $table WHERE k % 97 = 1)";

	# bpchar's cast to text would hide a loss of trailing spaces.
	assert_matches_heap(
		$node, "${table}_v", "SELECT md5(concat(v)) FROM $table ORDER BY $column DESC",
		scan => 'Index Only Scan',
		ordered => 1,
		name => "$table returns every value $phase");
	assert_matches_heap(
		$node, "${table}_v",
		"SELECT k FROM $table WHERE $column = ANY ($probes)",
		name => "$table finds values by equality $phase");
	return;
}

run_sql($node, <<~'SQL');
	CREATE FUNCTION make_noise(seed int, hash_count int) RETURNS text LANGUAGE sql IMMUTABLE AS $$
		SELECT string_agg(md5(seed || ':' || n), '') FROM generate_series(1, hash_count) n
	$$
	SQL
run_sql($node, join q{}, map { <<~"SQL" } sort keys %tables);
	CREATE TABLE $_ (k int, v $tables{$_}[0]);
	@{[ build_insert($_, 1, 800) ]}
	CREATE INDEX ${_}_v ON $_ USING bwtree $tables{$_}[2];
	CREATE INDEX ${_}_btree ON $_ $tables{$_}[2];
	SQL
assert_sizes('after CREATE INDEX');

run_sql($node,
	join q{}, map { build_insert($_, 801, 1200) . "SELECT bwtree_compact('${_}_v');" } sort keys %tables);
assert_sizes('after inserts and a merge');

# The first VACUUM splices pages, and removes the group that stores a duplicate
# key, which the next groups repeat.  The second rewrites the pages.
run_sql($node,
	join q{}, map { "DROP INDEX ${_}_btree; DELETE FROM $_ WHERE k % 11 = 1 AND k <= 400;" } sort keys %tables);
run_sql($node, 'VACUUM (INDEX_CLEANUP ON)' . join ',', sort keys %tables);
assert_scans_match_heap('duplicates', 'after VACUUM removes the first group of a key');
run_sql($node, join q{}, map { "DELETE FROM $_ WHERE k % 5 IN (0, 2);" } sort keys %tables);
run_sql($node, 'VACUUM (INDEX_CLEANUP ON)' . join ',', sort keys %tables);
is(run_sql($node, q{SELECT sum(data_pages) FROM bwtree_runs('duplicates_v')}),
	1, 'a page stores a duplicate key once, also after VACUUM');

# Offsets in a page whose one group has one entry; see docs/file-format.md.  A
# long key's row begins with a length byte and a varlena header.
my ($format_version_offset, $encoding_offset, $key_length_offset, $key_offset) = (44, 47, 49, 51);
my $raw_size_offset = $key_offset + 5;

# For each table: the length of its one value, the page to corrupt, the offset,
# the bytes to write there, and the expected error.
my %corruptions = (
	bad_pglz => [ 600, 'data', $key_offset, "\xFF", qr/page at block \d+\n.*pglz data/ ],
	bad_encoding => [ 600, 'data', $encoding_offset, "\x04", qr/page at block \d+\n.*key encoding/ ],
	bad_repeat => [ 600, 'data', $key_length_offset, "\x00", qr/page at block \d+\n.*key length/ ],
	bad_prefix => [ 3000, 'data', $key_length_offset, "\x83", qr/page at block \d+\n.*omitted prefix/ ],
	bad_row => [ 3000, 'data', $raw_size_offset + 4, "\xFF", qr/key\n.*decompresses to 3000 bytes/ ],
	bad_raw_size => [ 3000, 'data', $raw_size_offset, pack('L', 2**30 - 1), qr/key\n.*compression header/ ],
	bad_method => [ 3000, 'data', $raw_size_offset, pack('L', 3 << 30 | 3000), qr/key\n.*compression header/ ],
	bad_version => [ 600, 'meta', $format_version_offset, pack('L', 1), qr/page at block \d+\n.*format version 1/ ]);
my %paths = split /[|\n]/, run_sql($node, join q{}, map { <<~"SQL" } sort keys %corruptions);
	CREATE TABLE $_ AS SELECT repeat('a', $corruptions{$_}[0]) v;
	CREATE INDEX ${_}_v ON $_ USING bwtree (v);
	SELECT '$_', pg_relation_filepath('${_}_v');
	SQL

$node->stop;
for my $table (sort keys %corruptions)
{
	my (undef, $kind, $offset, $bytes) = @{ $corruptions{$table} };
	my $pages = read_pages($node, $paths{$table});
	my $block = group_blocks_by_kind($pages)->{$kind}[0];

	substr $pages->[$block], $offset, length $bytes, $bytes;
	$pages->[$block] = update_checksum($pages->[$block]);
	write_pages($node, $paths{$table}, $pages);
}
$node->start;

assert_scans_match_heap($_, 'after VACUUM and a restart') for sort keys %tables;

for my $table (sort keys %corruptions)
{
	my $expected = qr/XX002: index "${table}_v" \w+ a damaged $corruptions{$table}[4]/;

	like(get_errors($node, "SELECT bwtree_check('${table}_v')"), $expected, "bwtree_check reports $table");
	next if $corruptions{$table}[1] eq 'meta';
	like(get_errors($node, "SET enable_seqscan = off; SELECT count(*) FROM $table WHERE v > 'a'"),
		$expected, "a scan reports $table");
}
run_sql($node, 'DROP TABLE ' . join ',', sort keys %corruptions);

done_testing();
