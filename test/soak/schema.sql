-- What the soak needs beside the table "item" of BwtreeReplicas.pm.

ALTER TABLE item RESET (vacuum_truncate);

-- Each commit stores the count and digest of its writer's expected rows.
-- So any snapshot, on either server, can be checked against them.
CREATE TABLE progress (
	writer int,
	number bigint DEFAULT 0,
	row_count bigint DEFAULT 0,
	digest bigint DEFAULT 0,
	hits bigint DEFAULT 0
) WITH (fillfactor = 10);

-- A few keys that all writers contend for.  Its hits add up to those of progress.
CREATE TABLE hot (key int, hits bigint);
CREATE UNIQUE INDEX hot_key ON hot USING bwtree (key);
CREATE INDEX hot_hits ON hot USING bwtree (hits);

-- Never changes, and is enough to fill the cache.
CREATE TABLE cache_filler AS
	SELECT (SELECT string_agg(sha512(int4send(n * 16 + part)), '') FROM generate_series(0, 15) part) AS pad
	FROM generate_series(1, 14000) n;
CREATE INDEX cache_filler_pad ON cache_filler USING bwtree (pad);

-- A parallel scan of it asks for more workers than max_worker_processes allows.
ALTER TABLE cache_filler SET (parallel_workers = 64);

-- Soak::LongLog updates and scans it.  Its index's log grows to 3MB between flushes.
CREATE TABLE long_log WITH (autovacuum_enabled = off) AS
	SELECT key, repeat(md5(key::text), 12) AS pad FROM generate_series(1, 4000) key;
CREATE UNIQUE INDEX long_log_key ON long_log USING bwtree (key) INCLUDE (pad)
	WITH (max_log_size = 3072);

-- The INSERT comes first, so that its unique check may be what opens the tree.
CREATE PROCEDURE update_long_log(low int, expected_count int) LANGUAGE plpgsql AS $$
DECLARE
	updated_count int;
BEGIN
	BEGIN
		INSERT INTO long_log VALUES (low, '');
		RAISE 'key % of long_log was accepted twice', low;
	EXCEPTION WHEN unique_violation THEN
		NULL;
	END;
	PERFORM force_scan('Index Scan');
	UPDATE long_log SET pad = repeat(md5(pad), 12) WHERE key >= low AND key < low + expected_count;
	GET DIAGNOSTICS updated_count = ROW_COUNT;
	ASSERT updated_count = expected_count,
		format('updated %s rows of long_log from key %s, but expected %s',
			updated_count, low, expected_count);
END $$;

-- Soak::DeadSets updates, vacuums and scans it.  Few of its rows die between
-- VACUUMs, so they are added to dead-TID sets.
CREATE TABLE churn WITH (autovacuum_enabled = off) AS
	SELECT key, 0 AS version, sha512(int4send(key)) || sha512(int8send(key)) || sha512(key::text::bytea) AS pad
	FROM generate_series(1, 10000) key;
CREATE UNIQUE INDEX churn_key ON churn USING bwtree (key) INCLUDE (pad);
CREATE INDEX churn_version ON churn USING bwtree (version, pad);

-- Tells the standby the numbers of two VACUUMs of churn.
CREATE TABLE churn_vacuums AS SELECT 0 AS last_begun, 0 AS last_with_set;

-- No update is HOT, since version is indexed.
CREATE FUNCTION update_churn(low int, row_count int) RETURNS TABLE (old_tid tid, new_tid tid)
LANGUAGE sql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
	UPDATE churn SET version = version % 10 + 1
	FROM (SELECT ctid AS old_tid FROM churn WHERE key >= low AND key < low + row_count) found
	WHERE ctid = found.old_tid
	RETURNING found.old_tid, ctid;
$$;

-- Is filled, emptied, truncated and dropped.
CREATE PROCEDURE create_scratch() LANGUAGE sql AS $$
	CREATE TABLE scratch (id bigserial, code uuid, amount numeric);
	CREATE UNIQUE INDEX scratch_id ON scratch USING bwtree (id);
	CREATE INDEX scratch_code ON scratch USING bwtree (code DESC, amount);
$$;
CALL create_scratch();

-- Gets new files from Soak::Rewriter.  Its heap exceeds min_parallel_table_scan_size,
-- and has enough rows that a build's worker starts before the leader has read them all.
CREATE TABLE rewritten AS SELECT key, key % 1000 AS value FROM generate_series(1, 250000) key;
CREATE UNIQUE INDEX rewritten_key ON rewritten USING bwtree (key);
CREATE INDEX rewritten_value ON rewritten USING bwtree (value);

-- Exchanges the files of two relations that have no TOAST table, as pg_repack does.
CREATE FUNCTION swap_files(first_name text, second_name text) RETURNS void LANGUAGE sql AS $$
	UPDATE pg_class c
	SET (relfilenode, reltablespace, relfrozenxid, relminmxid, relpages, reltuples, relallvisible) =
		(o.relfilenode, o.reltablespace, o.relfrozenxid, o.relminmxid, o.relpages, o.reltuples,
			o.relallvisible)
	FROM pg_class o
	WHERE (c.relname, o.relname) IN ((first_name, second_name), (second_name, first_name));
$$;

CREATE FUNCTION build_tag(key int, version bigint) RETURNS text IMMUTABLE
	RETURN repeat(md5(key::text || ':' || version::text), 1 + key % 8);

CREATE PROCEDURE expect_duplicate(existing int) LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO item VALUES (existing, 0, '');
	RAISE 'key % was accepted twice', existing;
EXCEPTION WHEN unique_violation THEN
	NULL;
END $$;

-- Soak::ExpectedRows computes the same digest.
CREATE FUNCTION check_expected_rows(scan_type text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	query text := format($q$
		SELECT array_agg((writer, row_count, digest)::text ORDER BY writer) FROM (
			SELECT key %% %s AS writer, count(*) AS row_count,
				sum((key + 1) * (version * 31 + 7) %% 1000003) AS digest
			FROM item WHERE key >= 0 GROUP BY 1) found$q$, (SELECT count(*) FROM progress));
	expected text[] := (SELECT array_agg((writer, row_count, digest)::text ORDER BY writer)
		FROM progress WHERE row_count > 0);
	got text[];
BEGIN
	EXECUTE force_plan(scan_type, 'item_key(_cc.*)?', query) INTO got;
	ASSERT got IS NOT DISTINCT FROM expected,
		format('%s finds (writer, rows, digest) %s, but expected %s', scan_type, got, expected);
END $$;

CREATE FUNCTION check_hot() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM compare_with_heap('Index Scan', 'hot_key',
			'SELECT ctid, * FROM hot WHERE key > 0 ORDER BY key'),
		compare_with_heap('Index Only Scan', 'hot_hits',
			'SELECT hits FROM hot WHERE hits > 0 ORDER BY hits');
	PERFORM force_scan('Seq Scan');
	ASSERT (SELECT count(*) = count(DISTINCT key + 0) FROM hot), 'a hot key appears twice';
	ASSERT (SELECT coalesce(sum(hits + 0), 0) FROM hot) = (SELECT sum(hits) FROM progress),
		'an upsert of a hot key was lost or repeated';
END $$;

CREATE FUNCTION check_rewritten() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM compare_with_heap('Index Scan', 'rewritten_key',
			'SELECT count(*), sum(key::bigint * value) FROM rewritten WHERE key > 0'),
		compare_with_heap('Index Only Scan', 'rewritten_value',
			'SELECT count(*), sum(value) FROM rewritten WHERE value >= 0');
	PERFORM force_scan('Seq Scan');
	ASSERT (SELECT (count(*), sum(key + 0)) = (250000, 250000::bigint * 250001 / 2) FROM rewritten),
		'the keys of "rewritten" are not 1 to 250000';
END $$;

-- A cursor keeps its position while the index changes, and can reverse.
CREATE FUNCTION check_cursor(scan_type text, index_pattern text, query text, pause float)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	scan refcursor;
	next_row record;
	got text[] := '{}';
BEGIN
	OPEN scan SCROLL FOR EXECUTE force_plan(scan_type, index_pattern, query);
	MOVE FORWARD 20 FROM scan;
	PERFORM pg_sleep(pause);
	MOVE FORWARD ALL FROM scan;
	LOOP
		FETCH PRIOR FROM scan INTO next_row;
		EXIT WHEN NOT FOUND;
		got := next_row::text || got;
	END LOOP;
	CLOSE scan;
	PERFORM require_same_rows(got, fetch_rows('Seq Scan', NULL, query),
		format('a cursor over %s on %s: %s', scan_type, index_pattern, query));
END $$;

-- A rebuilt index need not serve an older snapshot, and on a standby nothing
-- makes a concurrent rebuild or drop wait for a query.  Only these excuse a
-- failed check.
CREATE PROCEDURE run_unless_rebuilt(target regclass, statement text) LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE statement;
EXCEPTION WHEN assert_failure OR OTHERS THEN
	IF EXISTS (
		SELECT FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
		WHERE i.indrelid = target AND i.indisvalid AND c.relname !~ '_extra$'
			AND pg_relation_filenode(to_regclass(c.relname::text)) IS DISTINCT FROM c.relfilenode)
		OR NOT EXISTS (SELECT FROM pg_class WHERE oid = target)
		OR pg_is_in_recovery() AND SQLERRM LIKE 'could not open relation with OID %'
	THEN
		RAISE serialization_failure USING MESSAGE = 'an index is newer than the snapshot';
	END IF;
	RAISE;
END $$;
