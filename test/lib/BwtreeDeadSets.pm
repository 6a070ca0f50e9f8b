# What the tests of dead-TID sets share: a table in which a test chooses the TIDs
# that VACUUM frees and the keys that reuse them.
#
# All rows have one size and all heap pages are full, so inserts fill the freed
# line pointers in TID order.
package BwtreeDeadSets;

use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(wait_for_worker_snapshots);
use BwtreeTest qw(start_node wait_for_sql run_sql try_sql substitute_table);
use Exporter qw(import);
use Test::More;

our @EXPORT_OK = qw(
  start_dead_set_node create_table append_pages delete_rows vacuum_table reuse_tids
  get_min_stat get_stat_sum assert_scans_match set_parameter wait_for_idle_worker
);

my $schema = <<~'SQL';
	-- 61 rows with such a tag fill a heap page.
	CREATE FUNCTION make_tag(k int) RETURNS text LANGUAGE sql IMMUTABLE
		RETURN md5(k::text) || md5(k::text || 'a') || md5(k::text || 'b');
	CREATE TABLE deleted_rows (table_name text, tid tid, k int);

	-- Compares each kind of scan of each index of tab with a sequential scan, and
	-- checks the indexes.  On a primary, also tries to insert each key again.
	CREATE FUNCTION verify_scans(tab regclass) RETURNS void LANGUAGE plpgsql AS $$
	DECLARE
		index_name text;
		condition text;
		scan_type text;
		query text;
		inserted_count int;
	BEGIN
		FOR index_name, condition IN
			SELECT tab || suffix, qual
			FROM (VALUES ('_k', 'k > 0'), ('_tag', $q$tag > ''$q$), ('_numeric', 'k::numeric > 0'),
				('_partial', $q$tag COLLATE "C" > '' AND k % 2 = 0$q$)) v (suffix, qual)
			WHERE to_regclass(tab || suffix) IS NOT NULL
		LOOP
			FOREACH scan_type IN ARRAY
				'{Bitmap Index Scan, Index Only Scan, Index Scan}'::text[]
			LOOP
				query := format('SELECT count(*), sum(%s) FROM %s WHERE %s',
					CASE scan_type WHEN 'Index Only Scan' THEN 'hashtext(tag COLLATE "C")'
						ELSE 'hashtid(ctid)' END,
					tab, condition);
				PERFORM compare_with_heap(scan_type, index_name, query);
			END LOOP;
			PERFORM bwtree_check(index_name::regclass, true);
		END LOOP;
		ASSERT found, format('table %s has no index', tab);

		IF NOT pg_is_in_recovery() THEN
			EXECUTE format('INSERT INTO %1$s TABLE %1$s ON CONFLICT (k) DO NOTHING', tab);
			GET DIAGNOSTICS inserted_count = ROW_COUNT;
			ASSERT inserted_count = 0, format('unique checks missed %s keys', inserted_count);
		END IF;
	END $$;
	SQL

my %index_definitions = (
	k => 'CREATE UNIQUE INDEX TAB_k ON TAB USING bwtree (k) INCLUDE (tag);',
	tag => 'CREATE INDEX TAB_tag ON TAB USING bwtree (tag);',
	numeric => 'CREATE INDEX TAB_numeric ON TAB USING bwtree ((k::numeric)) INCLUDE (k, tag);',
	partial => 'CREATE INDEX TAB_partial ON TAB USING bwtree (tag COLLATE "C") WHERE k % 2 = 0;');

# start_dead_set_node(NAME, SETTING => VALUE, ...) returns a node on which only
# the test's statements vacuum, warm the cache, or flush a short log.
sub start_dead_set_node
{
	my ($name, %settings) = @_;
	my $node = start_node(
		$name,
		autovacuum => 'off',
		'bwtree.autoprewarm' => 'off',
		'bwtree.cache_size' => '32MB',
		'bwtree.idle_flush_delay' => 0,
		'bwtree.max_log_size' => '64kB',
		jit => 'off',
		max_parallel_workers_per_gather => 0,
		shared_buffers => '32MB',
		wal_keep_size => '1GB',
		wal_retrieve_retry_interval => '50ms',
		%settings);

	run_sql($node, $schema);
	return $node;
}

# Creates TABLE with the keys 1 to 3050 in 50 heap pages, and an index TABLE_SUFFIX
# for each of SUFFIXES: "k" is unique, "tag" is collated, "partial" has the even keys,
# and "numeric" has a slow comparator, which limits a merge step to 16 pages.
sub create_table
{
	my ($node, $table, @suffixes) = @_;

	return run_sql($node, substitute_table($table, <<~"SQL"));
		CREATE TABLE TAB (k int, tag text COLLATE "en_US") WITH (vacuum_truncate = off);
		INSERT INTO TAB SELECT k, make_tag(k) FROM generate_series(1, 3050) k;
		VACUUM (FREEZE) TAB;
		@index_definitions{@suffixes}
		SQL
}

# Inserts PAGE_COUNT heap pages of new keys into TABLE, which has no free space.
sub append_pages
{
	my ($node, $table, $page_count) = @_;

	return run_sql($node, <<~"SQL");
		INSERT INTO $table SELECT k, make_tag(k)
		FROM (SELECT count(*)::int AS row_count FROM $table WHERE ctid >= '(0,0)') c,
			generate_series(row_count + 1, row_count + 61 * $page_count) k
		SQL
}

# Deletes the row at OFFSET of heap blocks 1 to 49, without reading an index, and
# records these 49 rows for reuse_tids().  Block 0 is left for cursors to pin.
sub delete_rows
{
	my ($node, $table, $offset) = @_;

	run_sql($node, <<~"SQL");
		DELETE FROM deleted_rows WHERE table_name = '$table';
		WITH deleted AS (
			DELETE FROM $table
			WHERE ctid = ANY (ARRAY(
				SELECT format('(%s,$offset)', block)::tid FROM generate_series(1, 49) block))
			RETURNING ctid, k)
		INSERT INTO deleted_rows SELECT '$table', * FROM deleted;
		SQL
	return wait_for_worker_snapshots($node);
}

sub vacuum_table
{
	my ($node, $table) = @_;

	return run_sql($node, "VACUUM (INDEX_CLEANUP ON) $table");
}

# Inserts a row at each TID of the last delete_rows(), or else dies.  KEYS is
# 'same' or 'other'; another key has the other parity, and collides with none.
# ENDING is 'COMMIT' (the default) or 'ROLLBACK'.
sub reuse_tids
{
	my ($node, $table, $keys, $ending) = @_;
	my $key = { same => 'k', other => 'k + 100001' }->{$keys};
	my $deleted = "deleted_rows WHERE table_name = '$table'";
	my $reused_count = run_sql($node, <<~"SQL");
		BEGIN;
		WITH inserted AS (
			INSERT INTO $table SELECT $key, make_tag($key) FROM $deleted ORDER BY tid
			RETURNING ctid, k)
		SELECT count(*) FROM (TABLE inserted INTERSECT SELECT tid, $key FROM $deleted) reused;
		@{[ $ending // 'COMMIT' ]};
		SQL

	die "expected inserts into $table to reuse 49 TIDs, found $reused_count\n"
	  if $reused_count != 49;
	return;
}

# Returns the minimum of COLUMN of bwtree_stat_indexes over the indexes of TABLE.
sub get_min_stat
{
	my ($node, $table, $column) = @_;

	return run_sql($node, "SELECT min($column) FROM bwtree_stat_indexes WHERE relname = '$table'");
}

# Like get_min_stat(), but returns the sum.
sub get_stat_sum
{
	my ($node, $table, $column) = @_;

	return run_sql($node, "SELECT sum($column) FROM bwtree_stat_indexes WHERE relname = '$table'");
}

# One test: verify_scans(TABLE) raises no error.  It may load the cache.
sub assert_scans_match
{
	my ($node, $table, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(join(q{}, try_sql($node, "SELECT verify_scans('$table')")), q{}, $name);
}

# Sets the server parameter NAME, and reloads the configuration.
sub set_parameter
{
	my ($node, $name, $value) = @_;

	$node->append_conf('postgresql.conf', "$name = '$value'");
	return $node->reload;
}

# Waits until no compaction worker is serving a request.
sub wait_for_idle_worker
{
	my ($node) = @_;

	return wait_for_sql($node, <<~'SQL');
		SELECT count(*) = 0 FROM pg_stat_activity
		WHERE backend_type = 'bwtree compaction worker' AND state IS DISTINCT FROM 'idle'
		SQL
}

1;
