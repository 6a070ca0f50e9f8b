# Many clients upsert and delete a few keys while VACUUM runs and the server is
# killed.  No key may appear twice, and no removed entry may come back.
use strict;
use warnings FATAL => 'all';

use BwtreeTest qw(seed_random start_node assert_matches_heap assert_index_valid start_pgbench
  wait_under_load finish_pgbench kill_and_restart);
use Test::More;

my $kills = 6;
my $seed = seed_random();
my $node = start_node('upsert', 'bwtree.max_log_size' => '64kB', autovacuum => 'off');

# Each write takes a new version, so updates are never heap-only, and an entry
# that outlived its row points at a slot that holds another key or version.
# change_log records every row that came or went, and uses no index.
$node->safe_psql('postgres', <<~'SQL');
	CREATE SEQUENCE versions;
	CREATE TABLE item (key int, version bigint DEFAULT nextval('versions'));
	CREATE UNIQUE INDEX item_key ON item USING bwtree (key);
	CREATE INDEX item_version ON item USING bwtree (version);
	CREATE TABLE change_log (key int, change int);
	CREATE FUNCTION record_change() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		INSERT INTO change_log VALUES (coalesce(NEW.key, OLD.key),
			CASE TG_OP WHEN 'INSERT' THEN 1 WHEN 'DELETE' THEN -1 ELSE 0 END);
		RETURN NULL;
	END $$;
	CREATE TRIGGER record_change AFTER INSERT OR UPDATE OR DELETE ON item
		FOR EACH ROW EXECUTE FUNCTION record_change();
	ALTER DATABASE postgres SET enable_seqscan = off;
	ALTER DATABASE postgres SET jit = off;
	SQL

# A duplicate can be deleted again before the next kill, so clients look too.
my $writer = <<~'PGBENCH';
	\set key random(1, 50)
	\set action random(1, 10)
	\if :action <= 5
	INSERT INTO item VALUES (:key) ON CONFLICT (key) DO UPDATE SET version = excluded.version;
	\elif :action = 6
	INSERT INTO item VALUES (:key) ON CONFLICT DO NOTHING;
	\elif :action = 7
	BEGIN;
	INSERT INTO item VALUES (:key) ON CONFLICT (key) DO UPDATE SET version = excluded.version;
	ROLLBACK;
	\elif :action <= 9
	DELETE FROM item WHERE key = :key;
	\else
	SELECT 1 / (count(*) <= 1 AND count(*) FILTER (WHERE key + 0 <> :key) = 0)::int
		FROM (SELECT key, version FROM item WHERE key = :key OFFSET 0) found;
	\endif
	PGBENCH

sub check_table
{
	for my $column (qw(key version))
	{
		my $index = "item_$column";
		my $rows = "FROM item WHERE $column > 0";

		assert_index_valid($node, $index);
		assert_matches_heap($node, $index, "SELECT ctid, * $rows ORDER BY $column",
			ordered => 1);
		assert_matches_heap($node, $index, "SELECT $column $rows", scan => 'Index Only Scan');
	}
	is( $node->safe_psql('postgres',
			'SELECT key + 0 FROM item GROUP BY 1 HAVING count(*) > 1'),
		q{}, 'no key appears twice');
	is( $node->safe_psql('postgres',
		<<~'SQL'), q{}, 'the rows match the changes that the trigger recorded');
		SELECT key FROM (SELECT key, change FROM change_log UNION ALL SELECT key + 0, -1 FROM item) changes
		GROUP BY key HAVING sum(change) <> 0
		SQL
	return;
}

for my $round (1 .. $kills)
{
	my @until_killed = ('--time=600', '--random-seed=' . ($seed + $round));
	my $writes = $node->safe_psql('postgres', 'SELECT count(*) FROM change_log');
	my @clients = (
		start_pgbench($node, $writer, qw(--client=32 --protocol=prepared), @until_killed),
		start_pgbench($node, 'VACUUM (INDEX_CLEANUP ON) item', @until_killed));

	$writes += 3000 + int rand 6000;
	wait_under_load($node, "SELECT count(*) >= $writes FROM change_log", @clients);
	kill_and_restart($node);
	unlike(finish_pgbench($_), qr/ERROR|PANIC/, "round $round: no statement failed")
	  for @clients;

	# After VACUUM, index-only scans trust the index and skip the heap.
	check_table();
	$node->safe_psql('postgres', 'VACUUM (INDEX_CLEANUP ON) item');
	check_table();
}

done_testing();
