# The first query after a crash reads the log and little else, however large the
# index is.  "bench/run first-query" times it.
use strict;
use warnings FATAL => 'all';

use BwtreeTest qw(start_node run_sql kill_and_restart);
use Test::More;

my %rows = (small => 5000, large => 500_000);
my $logged = 20_000;
my $node = start_node('restart', autovacuum => 'off', wal_consistency_checking => q{});

run_sql($node, <<~"SQL") for keys %rows;
	CREATE TABLE $_ AS SELECT hashint8extended(generate_series(1, $rows{$_}), 0) AS k;
	CREATE INDEX ${_}_k ON $_ USING bwtree (k);
	INSERT INTO $_ SELECT hashint8extended(generate_series(-$logged, -1), 0);
	SQL
kill_and_restart($node);

for my $table (sort keys %rows)
{
	my ($found, $pages) = split /\n/, run_sql($node, <<~"SQL");
		BEGIN;
		SET enable_seqscan = off;
		SELECT count(*) FROM $table WHERE k IN (hashint8extended(1, 0), hashint8extended(-1, 0));
		SELECT pg_stat_get_xact_blocks_fetched('${table}_k'::regclass)
			- pg_stat_get_xact_blocks_hit('${table}_k'::regclass);
		COMMIT;
		SQL
	my $log_pages = run_sql($node,
		"SELECT log_bytes / 8192 FROM bwtree_stat_indexes WHERE relname = '$table'");

	is($found, 2, "the $table index has its built and its logged entries");
	cmp_ok($log_pages, '>', 30, "the log of the $table index has over 30 pages");
	cmp_ok($pages, '<=', $log_pages + 15,
		"the first query reads little but the log of the $table index");
}

done_testing();
