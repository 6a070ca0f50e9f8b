# Corruption that leaves every page with a good checksum: a write that was lost,
# impossible contents, and a collation whose order has changed.
use strict;
use warnings FATAL => 'all';

use BwtreeCorruption qw(start_without_checksums run_while_stopped get_errors_by_statement
  read_pages write_pages get_page_end set_log_reserve update_checksum);
use BwtreeReplicas qw(start_standby);
use BwtreeTest qw(run_sql get_errors);
use Test::More;

my $primary = start_without_checksums('primary', 'bwtree.autoprewarm' => 'off');
my $standby = start_standby($primary, 'standby');

# Returns the path of the index, which has a run and an empty log.
sub create_integers
{
	my ($table) = @_;

	return run_sql($primary, <<~"SQL");
		CREATE TABLE $table AS SELECT generate_series(1, 100) k;
		CREATE INDEX ${table}_k ON $table USING bwtree (k);
		SELECT pg_relation_filepath('${table}_k');
		SQL
}

# Makes the log's last key, of one byte, announce that eight more follow.
sub corrupt_last_key
{
	my ($path) = @_;
	my $pages = read_pages($primary, $path);

	substr $pages->[2], get_page_end($pages->[2]) - 1, 1, "\xFD";
	$pages->[2] = update_checksum($pages->[2]);
	return write_pages($primary, $path, $pages);
}

# Makes the log's one array announce more bytes than its key has.
sub corrupt_array
{
	my ($path) = @_;
	my $pages = read_pages($primary, $path);

	# The array's length comes before 20 bytes of header and the element's length.
	vec($pages->[2], index($pages->[2], 'needle') - 25, 8) ^= 0x80;
	$pages->[2] = update_checksum($pages->[2]);
	return write_pages($primary, $path, $pages);
}

# What a new release of the C library does, but more so.
sub set_locale
{
	my ($locale) = @_;

	return run_sql($primary, <<~"SQL");
		UPDATE pg_collation SET collcollate = '$locale', collctype = '$locale', collversion = NULL
		WHERE collname = 'changing'
		SQL
}

# The two locales disagree on the order of capitals.
sub build_word_insert
{
	my ($table, $first, $last) = @_;

	return <<~"SQL";
		INSERT INTO $table
		SELECT i, translate(md5(i::text), '01234567', 'ABCDEFGH') FROM generate_series($first, $last) i
		SQL
}

# Each reserve, and the block that is blamed for it.
my %reserves = (
	over_map => [ 1, 3, 0 ],
	over_tail => [ 2, 4, 0 ],
	backward => [ 9, 8, 0 ],
	too_long => [ 4, 1000, 0 ],
	past_map => [ 4_000_000_000, 4_000_000_002, 0 ],
	past_file => [ 60_000, 60_002, 60_000 ],);
my %path = map { $_ => create_integers($_) } qw(lost corrupt_key), sort keys %reserves;

$path{arrays} = run_sql($primary, <<~'SQL');
	CREATE TABLE arrays AS SELECT '{hay}'::text[] k;
	CREATE INDEX arrays_k ON arrays USING bwtree (k);
	INSERT INTO arrays VALUES ('{needle}');
	SELECT pg_relation_filepath('arrays_k');
	SQL
run_sql($primary, <<~"SQL");
	CREATE COLLATION changing (locale = 'en_US.UTF-8');
	CREATE TABLE quiet (i int, k text COLLATE changing);
	CREATE TABLE busy (LIKE quiet);
	CREATE TABLE pairs AS
	SELECT i || letter COLLATE changing k
	FROM generate_series(1000, 1999) i, unnest('{a,B}'::text[]) letter;
	CREATE INDEX pairs_k ON pairs USING bwtree (k);
	@{[ build_word_insert('quiet', 1, 5000) ]};
	@{[ build_word_insert('busy', 1, 10_000) ]};
	CREATE INDEX quiet_k ON quiet USING bwtree (k);
	CREATE INDEX busy_k ON busy USING bwtree (k);
	@{[ build_word_insert('busy', 10_001, 12_000) ]};
	SELECT bwtree_compact('busy_k');
	@{[ build_word_insert('busy', 12_001, 13_000) ]};
	CHECKPOINT;
	SQL
my $before_insert = read_pages($primary, $path{lost});

run_sql($primary,
	'INSERT INTO lost VALUES (0); INSERT INTO corrupt_key VALUES (0); DELETE FROM corrupt_key WHERE k = 0');
set_locale('C.UTF-8');
run_while_stopped(
	$primary, $standby,
	sub {
		write_pages($_, $path{lost}, $before_insert) for $primary, $standby;
		corrupt_last_key($path{corrupt_key});
		corrupt_array($path{arrays});
		for my $table (keys %reserves)
		{
			my $pages = read_pages($primary, $path{$table});

			$pages->[0] = set_log_reserve($pages->[0], @{ $reserves{$table} }[ 0, 1 ]);
			write_pages($primary, $path{$table}, $pages);
		}
	});

for my $node ($primary, $standby)
{
	my $where = 'on the ' . $node->name;

	is(get_errors($node, q{SELECT bwtree_check('lost_k')}), q{},
		"a lost write leaves a valid structure $where");
	like(
		get_errors($node, q{SELECT bwtree_check('lost_k', true)}),
		qr/XX002: index "lost_k" has no entry for the row at \(0,101\).*REINDEX/s,
		"heapallindexed finds the missing entry $where");
	like(
		get_errors($node, q{SELECT bwtree_check('quiet_k')}),
		qr/XX002: index "quiet_k" .* block \d+\nDETAIL: .*collation.*REINDEX/s,
		"the changed order is reported $where");
}

like(
	get_errors($primary, q{SELECT bwtree_check('corrupt_key_k', true)}),
	qr/XX002: index "corrupt_key_k" contains a damaged key/,
	'heapallindexed finds a dead row\'s key that cannot be decoded');
like(
	get_errors($primary, "SET enable_seqscan = off; $_"),
	qr/XX002: index "arrays_k" contains a damaged key/,
	"an array that overruns its key stops $_")
  for 'SELECT k FROM arrays ORDER BY k', q{INSERT INTO arrays VALUES ('{pin}')};

for my $table (sort keys %reserves)
{
	my $file = $primary->data_dir . "/$path{$table}";
	my $size = -s $file;

	like(
		get_errors($primary, "INSERT INTO $table SELECT generate_series(1, 3000)"),
		qr/XX002: index "${table}_k" has a damaged page at block $reserves{$table}[2]\n/,
		"the invalid log reserve $table is reported");
	run_sql($primary, 'CHECKPOINT');
	is(-s $file, $size, "the invalid log reserve $table does not extend the file");
}

# Disorder in the tree could link its nodes in a circle.
run_sql($primary, q{SET enable_seqscan = off; SELECT count(*) FROM pairs WHERE k = '1500'});
is(run_sql($primary, q{SELECT sum(entries) FROM bwtree_nodes('pairs_k')}),
	0, 'entries that are out of order stay out of the cache');

# Answers may be wrong, as btree's would be, but each statement has to end.
my @scans = map { "SELECT compare_with_heap('Index Scan', 'busy_k', \$\$$_\$\$)" }
  'SELECT * FROM busy ORDER BY k',
  'SELECT * FROM busy ORDER BY k DESC',
  'SELECT (SELECT sum(i) FROM busy WHERE k = q.k) FROM quiet q',
  'SELECT (SELECT i FROM busy WHERE k < q.k ORDER BY k DESC LIMIT 1) FROM quiet q WHERE i < 9';
my @errors = get_errors_by_statement($primary,
	map { (@scans, $_) } q{SELECT bwtree_prewarm('busy_k')},
	build_word_insert('busy', 13_001, 15_000), 'SELECT');

is(join(q{}, grep { !/rows differ from the heap|XX002: index "busy_k".*REINDEX/s } @errors),
	q{}, 'scans and inserts survive the changed order');

run_sql($primary, <<~'SQL');
	DELETE FROM quiet WHERE i % 3 = 0;
	DELETE FROM busy WHERE i % 3 = 0;
	VACUUM (INDEX_CLEANUP ON) quiet, busy;
	SELECT bwtree_compact('busy_k');
	SQL
is( run_sql($primary, q{SELECT sum(entries) FROM bwtree_runs('busy_k')}),
	run_sql($primary, 'SELECT count(*) FROM busy'),
	'VACUUM and merging keep one entry for each row');

# Back in the old order, and with the TIDs in use again, a survivor would show.
set_locale('en_US.UTF-8');
$primary->restart;
run_sql($primary, build_word_insert('quiet', 5001, 7000));
is(get_errors($primary, q{SELECT bwtree_check('quiet_k', true)}),
	q{}, 'VACUUM under a changed collation removes only the dead entries');

for my $table (qw(lost corrupt_key arrays busy), sort keys %reserves)
{
	is(join(q{}, get_errors_by_statement($primary, "REINDEX INDEX ${table}_k",
		"SELECT bwtree_check('${table}_k', true)")),
		q{}, "REINDEX repairs $table");
}

done_testing();
