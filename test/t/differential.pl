# Random schemas, writes and queries: every kind of scan must give the rows that
# a sequential scan gives, in the same order.  See test/differential/.
#
#   BWTREE_SEED     the first round's seed; each further round adds one
#   BWTREE_QUERIES  how many queries to compare
#
# A failing round is shrunk to a short script, which runs after
# test/lib/compare_with_heap.sql and test/differential/checker.sql.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/../differential";

use List::Util qw(uniq);
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use Test::More;

use BwtreeTest qw(seed_random start_node);
use Differential::Query qw(list_scan_kinds);
use Differential::Round qw(generate_round shrink_round);
use Differential::Types qw(list_types);

my $requested_query_count = $ENV{BWTREE_QUERIES} || 4000;
my $first_seed = seed_random();

# The WAL is never replayed here, so there is no use in checking it.
my $node = start_node(
	'differential',
	'bwtree.min_log_size' => '128kB',
	wal_consistency_checking => q{},
	client_min_messages => 'warning',
	log_min_error_statement => 'panic');

sub prepare_database
{
	my @collations = qw(default C en_US.utf8);

	$node->safe_psql('postgres',
		slurp_file("$FindBin::RealBin/../differential/checker.sql"));
	if (!$node->safe_psql(
			'postgres', q{SELECT 1 FROM pg_collation WHERE collname = 'und-x-icu'}))
	{
		diag 'this server has no ICU, so its collations are left out';
		return \@collations;
	}
	$node->safe_psql(
		'postgres', q{CREATE COLLATION caseless (provider = icu,
			locale = 'und-u-ks-level2', deterministic = false)});
	return [ @collations, qw(und-x-icu caseless) ];
}

# Returns what the script printed, and its error if there was one.
sub run_steps
{
	my @steps = @_;
	local $ENV{PGCLIENTENCODING} = 'UTF8';
	my ($status, $output, $error) = $node->psql(
		'postgres',
		join(q{}, map { "$_;\n" } @steps),
		timeout => $PostgreSQL::Test::Utils::timeout_default);

	return ($output, $status ? $error || "psql ended with $status" : undef);
}

sub normalize_error
{
	my ($error) = @_;
	return ($error // q{}) =~ /ERROR: +(.*)/ ? $1 =~ s/\d+/N/gr : q{};
}

# After a crash the server is gone, and the round is saved as it is.
sub save_failure
{
	my ($seed, $error, @steps) = @_;
	my $file = "$PostgreSQL::Test::Utils::log_path/differential_$seed.sql";
	my $message = normalize_error($error);

	@steps =
	  shrink_round(sub { normalize_error((run_steps(@_))[1]) eq $message },
		@steps)
	  if $message;
	append_to_file($file, join q{}, map { "$_;\n" } @steps);
	diag "round BWTREE_SEED=$seed failed; $file repeats it";
	return;
}

my $collations = prepare_database();
my %count = map { $_ => 0 } qw(compared unused bounded nonempty), list_scan_kinds();
my $seed = $first_seed;
my $error;

is( join(q{ }, sort(uniq(map { $_->{class} } list_types()))),
	$node->safe_psql(
		'postgres', q{SELECT string_agg(opcname, ' ' ORDER BY opcname)
			FROM pg_opclass JOIN pg_am a ON a.oid = opcmethod
			WHERE amname = 'btree'}),
	'the generator knows every btree operator class');

# The second condition ends a run in which the index is hardly ever used.
while ($count{compared} < $requested_query_count && $count{unused} < $requested_query_count + 100)
{
	my @steps = generate_round($seed, $collations);
	(my $output, $error) = run_steps(@steps);

	if (defined $error)
	{
		save_failure($seed, $error, @steps);
		last;
	}
	$count{unused} += () = $output =~ /^unused$/mg;
	while ($output =~ /^(.+),([tf]),([tf])$/mg)
	{
		$count{$_}++
		  for 'compared', $1, $2 eq 't' ? 'bounded' : (),
		  $3 eq 't' ? 'nonempty' : ();
	}
	$seed++;
}

is($error, undef, 'every query agrees with a sequential scan');
diag sprintf '%d queries in %d rounds; %d had index conditions, %d found rows; '
  . 'for %d more the plan could not be forced',
  $count{compared}, $seed - $first_seed, @count{qw(bounded nonempty unused)};

# A run of a few rounds, as when repeating a failure, cannot cover everything.
if ($requested_query_count >= 2000 && !defined $error)
{
	cmp_ok($count{$_}, '>', 0, "$_ scans were compared") for list_scan_kinds();
	cmp_ok($count{$_}, '>', $requested_query_count / 3, "over a third of the queries were $_")
	  for qw(bounded nonempty);
	cmp_ok($count{unused}, '<', $requested_query_count / 5, 'few plans could not be forced');
}

done_testing();
