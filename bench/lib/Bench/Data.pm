# The data sets.  Each is loaded once into a template database.  Most have:
#   t            the table, frozen and without an index
#   extra_1..3   a fifth as many new rows, for each round of inserts
#   probes_0..3  rows of t at random, for the warm-up and each round
# One also has baseline, a copy of t that is measured without indexes.
package Bench::Data;

use strict;
use warnings FATAL => 'all';

use Bench::Define qw(get_icu_clause);
use Bench::Util qw(clamp_integer);
use Digest::MD5 qw(md5_hex);
use Exporter qw(import);
use List::Util qw(max);

our @EXPORT_OK = qw(
  get_data_set list_rounds get_probe_count get_key_sql get_columns_sql get_visibility_check_sql);

sub list_rounds { return 1 .. 3; }

# A tenth of the rows, but enough to time, and no more than warm any cache.
sub get_probe_count
{
	my ($rows) = @_;

	return clamp_integer($rows / 10, 50_000, 1_000_000);
}

# Every value follows from the row's number, i, so both sides get the same.
sub _build_uniform_sql
{
	my ($limit, $seed) = @_;

	return "((hashint8extended(i, $seed) & 2147483647) % $limit)::int";
}

# From 1 to below the limit, with odds that fall as 1 / value, as in Zipf's law.
sub _build_zipf_sql
{
	my ($limit, $seed) = @_;

	return "floor(${limit}::float8 ^ (" . _build_uniform_sql(1e6, $seed) . ' / 1e6::float8))::int';
}

sub _build_choice_sql
{
	my ($seed, @words) = @_;
	my $list = join ', ', map { "U&'$_'" } @words;

	return "(ARRAY[$list])[1 + " . _build_uniform_sql(scalar @words, $seed) . ']';
}

my $scattered = 'hashint8extended(i, 0)';
my $uuid = 'md5(i::text)::uuid';
my $few = '((hashint8(i) & 2147483647) % 1000)';
my $url = q{'https://www.example.com/catalog/items/' || left(md5(i::text), 20)};
my $email = <<~'SQL';
	translate(overlay(left(md5(i::text), 13 + (i % 6)::int) PLACING '.' FROM 6 FOR 0),
		'0123456789', 'hilmnorstu')
	|| '@' || (ARRAY['example.com', 'example.org', 'mail.example.net'])[1 + i % 3]
	SQL

# 70 to 240 bytes, which share prefixes of several lengths.
my $path = join q{ || }, q{'/srv/storage/accounts/'}, _build_zipf_sql(5000, 11), q{'/'},
  _build_choice_sql(12, qw(documents/shared/ documents/private/ media/uploads/originals/ backups/)),
  'repeat(md5(i::text), 1 + ' . _build_uniform_sql(6, 13) . ')',
  _build_choice_sql(14, qw(.pdf .jpeg .tar.gz));

# Mixed case, accents, spaces and punctuation, with a number to tell them apart.
my $title = join q{ || ' ' || },
  _build_choice_sql(21, qw(Caf\00e9 cafe \00c9cole ecole Old old New \00dcber Upper lower Saint- The)),
  _build_choice_sql(22, qw(Bridge bridge Stra\00dfe Street Ch\00e2teau Mill mill Harbour Pe\00f1a Park)),
  'initcap(translate(left(md5(i::text), 7), \'0123456789\', \'hilmnorstu\'))', 'i';

# Distinct, since an odd factor permutes the numbers below a power of two.
my $amount = '(i * 2654435761 % 4294967296 - 1000000000) * 0.01';

# One a second, each up to five minutes late.
my $moment = q{timestamptz '2020-01-01 00:00+00' + (i * 1000 + }
  . _build_uniform_sql(300_000, 31)
  . q{) * interval '1 ms'};

my $order = join ', ', _build_zipf_sql(200, 41) . ' AS tenant',
  _build_choice_sql(42, qw(africa americas asia-pacific europe)) . ' AS region',
  _build_zipf_sql(6, 43) . '::smallint AS status', "$moment AS k", 'i AS id';

sub _define_wide_data
{
	my ($columns) = @_;

	return { columns => "$columns, i AS v", extra => 1, probes => 1 };
}

# VACUUM marks a page all-visible only if its rows' commit, and the commits near
# that one, are on disk.  A page that it missed would slow one side's index-only
# scans.  Up to 64 pages at a table's end may be empty, and so unmarked.
my $visibility_check = <<~'SQL';
	DO $$ BEGIN
		ASSERT NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = 'public'::regnamespace
			AND relkind = 'r' AND relallvisible < greatest(relpages - 64, least(relpages, 1))),
			'a table is not all-visible';
	END $$;
	SQL
my $freeze = <<~'SQL' . $visibility_check;
	SET synchronous_commit = on;
	CHECKPOINT;
	VACUUM (FREEZE, ANALYZE);
	SQL

# Returns a statement that fails unless every table was all-visible after its last VACUUM.
sub get_visibility_check_sql { return $visibility_check; }

# The tables of pgbench --initialize.
sub _build_pgbench_sql
{
	my ($rows) = @_;
	my $scale = max(1, int($rows / 100_000));

	return <<~"SQL";
		CREATE TABLE pgbench_branches AS SELECT bid, 0 AS bbalance, NULL::char(88) AS filler
		FROM generate_series(1, $scale) bid;
		CREATE TABLE pgbench_tellers AS
		SELECT tid, (tid - 1) / 10 + 1 AS bid, 0 AS tbalance, NULL::char(84) AS filler
		FROM generate_series(1, $scale * 10) tid;
		CREATE TABLE pgbench_accounts AS
		SELECT aid, (aid - 1) / 100000 + 1 AS bid, 0 AS abalance, ''::char(84) AS filler
		FROM (SELECT generate_series(1, $scale * 100000) AS aid) n;
		CREATE TABLE pgbench_history
			(tid int, bid int, aid int, delta int, mtime timestamp, filler char(22));
		$freeze
		SQL
}

my %keys = (
	scattered => $scattered,
	collated => "($email) " . get_icu_clause(),
	caseless => "($email)::citext");

# Returns the expression of i for the column k of one of the data sets in %keys.
sub get_key_sql
{
	my ($name) = @_;

	return $keys{$name};
}

my %data_sets = (
	collated => { columns => "$keys{collated} AS k, i AS v" },
	caseless => { columns => "$keys{caseless} AS k, i AS v", setup => 'CREATE EXTENSION citext;' },
	serial => { columns => 'i AS k', extra => 1 },
	pairs => { columns => 'i AS k, i AS v' },
	scattered => { columns => "$scattered AS k, i AS v", probes => 1 },
	uuid => { columns => "$uuid AS k", extra => 1, probes => 1 },
	few => { columns => "$few AS k", extra => 1 },
	url => { columns => "$url AS k", probes => 1 },
	email => { columns => "$email AS k", extra => 1, probes => 1 },
	four => { columns => "$uuid AS a, $scattered AS b, $few AS c, $url AS d", extra => 1 },
	cycled => { columns => "$uuid AS a, $scattered AS b, $url AS c, i AS v", baseline => 1 },
	paths => _define_wide_data("$path AS k"),
	skewed => _define_wide_data(_build_zipf_sql(1_000_000, 51) . ' AS k'),
	orders => _define_wide_data($order),
	amounts => _define_wide_data("$amount AS k"),
	events => _define_wide_data("$moment AS k"),
	titles => _define_wide_data("$title AS k"),
	bank => { sql => \&_build_pgbench_sql },
	counters => {
		sql => sub { 'CREATE TABLE t AS SELECT generate_series(1, 1000) AS k, 0 AS v; ANALYZE t;' }
	},
	queue => {
		sql => sub {
			'CREATE TABLE t (k bigserial); '
			  . 'INSERT INTO t SELECT FROM generate_series(1, 1000); ANALYZE t;';
		}
	},);

# Returns the data set's select list, as expressions of i.
sub get_columns_sql
{
	my ($name) = @_;

	return $data_sets{$name}{columns};
}

sub _build_tables_sql
{
	my ($data, $rows) = @_;
	my $series = sub { "SELECT generate_series($_[0]::bigint, $_[1]) AS i" };
	my %numbers = (t => $series->(1, $rows));

	$numbers{baseline} = $numbers{t} if $data->{baseline};
	$numbers{"extra_$_"} = $series->($rows * (4 + $_) / 5 + 1, $rows * (5 + $_) / 5)
	  for $data->{extra} ? list_rounds() : ();
	$numbers{"probes_$_"} =
	  "SELECT 1 + abs(hashint8extended(i, 1 + $_) % $rows) AS i FROM ("
	  . $series->(1, get_probe_count($rows)) . ') s'
	  for $data->{probes} ? (0, list_rounds()) : ();

	return join q{}, $data->{setup} // (),
	  (map { "CREATE TABLE $_ AS SELECT $data->{columns} FROM ($numbers{$_}) n;\n" }
		  sort keys %numbers),
	  $freeze;
}

# Returns the template's name, which changes with its content, and its SQL.
sub get_data_set
{
	my ($name, $rows) = @_;
	my $data = $data_sets{$name};
	my $sql = $data->{sql} ? $data->{sql}->($rows) : _build_tables_sql($data, $rows);

	return (join('_', $name, $rows, substr md5_hex($sql), 0, 8), $sql);
}

1;
