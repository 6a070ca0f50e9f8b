# Ways of measuring queries.  Bench::Define describes what each returns.
package Bench::Method::Read;

use strict;
use warnings FATAL => 'all';

use Bench::Check qw(query_all time_query expect_equal expect_agreement check_plan);
use Bench::Data qw(get_probe_count);
use Bench::Util qw(clamp_integer);
use Exporter qw(import);
use List::Util qw(max sum);

our @EXPORT_OK = qw(
  measure_probes measure_full_scan measure_queries measure_cache_memory fill_cache
  list_join_settings);

my $turns = 3;
my $turn_seconds = 0.07;

sub list_join_settings { return [qw(bitmapscan hashjoin mergejoin memoize material)]; }

# Does for bwtree's cache what pg_prewarm has done for btree's buffers.
sub fill_cache
{
	my ($servers) = @_;

	return query_all([ grep { $_->side eq 'bwtree' } @{$servers} ],
		'SELECT sum(bwtree_prewarm(indexrelid)) FROM bwtree_stat_indexes');
}

# A nested loop, index-only unless "heap" is set, with new keys in each round.
# If rows were deleted from t, "remaining" is the condition on k that the others meet.
sub measure_probes
{
	my (%options) = @_;
	my $join = sub { "probes_$_[0] p JOIN t ON t.k = p.k " . ($options{collate} // q{}) };
	my $result = $options{heap} ? 'count(*), sum(t.v)' : 'count(*)';
	my $scan = $options{heap} ? 'Index Scan' : 'Index Only Scan';
	my $filter = $options{remaining} ? "WHERE $options{remaining}" : q{};
	my $plan = qr/Nested Loop.*$scan using t_k .*Index Cond/s;

	return (
		unit => 'us',
		disable => list_join_settings(),
		warm_up => sub {
			my ($servers) = @_;
			my $query = 'SELECT count(*) FILTER (WHERE t.k = p.k) FROM ' . $join->(0);
			my $expected = $servers->[0]->run_query("SELECT count(*) FROM probes_0 $filter");

			$query .= ' AND t.v > 0' if $options{heap};
			check_plan($_, $query, $plan) for @{$servers};
			for my $pass (1 .. 2)
			{
				my @found = query_all($servers, $query);
				expect_equal($_, $query, shift @found, $expected) for @{$servers};
			}
		},
		round => sub {
			my ($server, $round, $rows) = @_;
			my $query = "SELECT $result FROM " . $join->($round);
			my $expected = $server->run_query("SELECT $result FROM probes_$round t $filter");

			check_plan($server, $query, $plan);
			my ($seconds, $answer) = time_query($server, $query);
			expect_equal($server, $query, $answer, $expected);
			return { cost => $seconds * 1e6 / get_probe_count($rows) };
		});
}

sub _count_heap_rows
{
	my ($server) = @_;

	return $server->run_query(<<~'SQL');
		BEGIN;
		SET LOCAL enable_seqscan = on;
		SET LOCAL enable_indexscan = off;
		SELECT count(*) FROM t;
		COMMIT
		SQL
}

sub measure_full_scan
{
	my $query = 'SELECT count(*) FROM t';
	my $row_count;

	return (
		unit => 'ns',
		disable => [qw(bitmapscan seqscan)],
		warm_up => sub {
			my ($servers) = @_;

			$row_count = _count_heap_rows($servers->[0]);
			query_all($servers, "$query; $query");
		},
		joint_round => sub {
			my ($servers, undef, $rows) = @_;
			my $scans = clamp_integer(20e6 / $rows, 1, 10);
			my %cost;

			check_plan($_, $query, qr/Index Only Scan using t_k /) for @{$servers};
			for my $server ((@{$servers}) x $scans)
			{
				my ($seconds, $answer) = time_query($server, $query);

				expect_equal($server, $query, $answer, $row_count);
				$cost{ $server->side } += $seconds * 1e9 / $row_count / $scans;
			}
			return map { +{ cost => $cost{ $_->side } } } @{$servers};
		});
}

# Sums an aggregate of the query's rows, s, over some rows of probes, p.
# Mentioning p makes the server run it anew for each, even if it ignores p.
sub _build_repeated_sql
{
	my ($query, $aggregate, $table, $count, $skipped) = @_;

	return "SELECT sum((SELECT (p.k IS NULL)::int + $aggregate FROM ($query) s)) "
	  . "FROM (SELECT * FROM probes_$table OFFSET $skipped LIMIT $count) p";
}

# How many repetitions keep the slower side busy for a turn.
sub _calibrate_repetitions
{
	my ($servers, $query, $aggregate, $limit) = @_;
	my $count = 1;

	while (1)
	{
		my $sql = _build_repeated_sql($query, $aggregate, 0, $count, 0);
		my $seconds = max map { (time_query($_, $sql))[0] } @{$servers};

		return clamp_integer($count * $turn_seconds / $seconds, 1, $limit)
		  if $seconds > $turn_seconds / 4 || $count >= $limit;
		$count = clamp_integer($count * 4, 1, $limit);
	}
	return;
}

# Any query, repeated until it can be timed.  The sides must return the same rows.
#   query    on t, which may use the columns of p, a random row of t
#   scan     the pattern of the plan's node, which no sort may follow; unless that
#            is index-only, the query returns v from the heap
#   per_row  whether the cost is for each row returned, not for each query
sub measure_queries
{
	my (%options) = @_;
	my $plan = qr/\A(?!.*Sort).*$options{scan} (?:using|on) t_/s;
	my $aggregate = $options{scan} =~ /Only/ ? 'count(*)' : 'count(s.v)';
	my $count;

	return (
		unit => $options{per_row} ? 'ns' : 'us',
		disable => [ qw(seqscan sort), $options{scan} =~ /Bitmap/ ? 'indexscan' : 'bitmapscan' ],
		set => ['synchronize_seqscans=off'],
		warm_up => sub {
			my ($servers, $rows) = @_;
			my $digest =
			  sub { _build_repeated_sql($options{query}, 'sum(hash_record(s))', 0, $_[0], 0) };

			fill_cache($servers);
			$count = _calibrate_repetitions($servers, $options{query}, $aggregate,
				get_probe_count($rows) / $turns);
			check_plan($_, $digest->($count), $plan) for @{$servers};
			expect_agreement('the rows', query_all($servers, $digest->($count)));
		},
		joint_round => sub {
			my ($servers, $round) = @_;
			my @figures = map { +{ seconds => 0, answer => 0 } } @{$servers};

			for my $turn (0 .. $turns - 1)
			{
				my $sql = _build_repeated_sql($options{query}, $aggregate, $round, $count,
					$turn * $count);

				for my $side (0 .. $#figures)
				{
					check_plan($servers->[$side], $sql, $plan);
					my ($seconds, $found) = time_query($servers->[$side], $sql);
					$figures[$side]{seconds} += $seconds;
					$figures[$side]{answer} += $found;
				}
			}
			die "the queries found nothing\n" if !sum map { $_->{answer} } @figures;
			$_->{cost} =
			  $_->{seconds} * ($options{per_row} ? 1e9 / $_->{answer} : 1e6 / $turns / $count)
			  for @figures;
			return @figures;
		});
}

# Bytes for each entry when all are in memory: btree's pages, or bwtree's tree.
sub measure_cache_memory
{
	my %size = (
		btree => q{SELECT pg_relation_size('t_k')},
		bwtree => 'SELECT cached_bytes FROM bwtree_stat_indexes');

	return (
		unit => 'B',
		warm_up => sub {
			my ($servers, $rows) = @_;

			die "the cache took $_ of $rows entries\n" for grep { $_ != $rows } fill_cache($servers);
		},
		round => sub {
			my ($server, undef, $rows) = @_;

			return { cost => $server->run_query($size{ $server->side }) / $rows };
		});
}

1;
