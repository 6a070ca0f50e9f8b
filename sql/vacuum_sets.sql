-- VACUUM takes the dead TIDs from the server's own list, whose form depends on
-- the server's version, and hides their entries instead of reading the index.

-- Aborted rows are dead whatever snapshots exist.
CREATE TABLE t (a int, b text COLLATE "C")
    WITH (autovacuum_enabled = off, vacuum_truncate = off);
INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 60000) i;
CREATE INDEX t_a ON t USING bwtree (a);
CREATE UNIQUE INDEX t_b ON t USING bwtree (b);
CREATE VIEW sets AS
    SELECT indexrelname, dead_tids, hidden_entries > 0 AS hides_entries, tree_opens,
           reltuples BETWEEN 59000 AND 60000 AS has_sound_reltuples
    FROM bwtree_stat_indexes JOIN pg_class ON oid = indexrelid
    WHERE relid = 't'::regclass ORDER BY 1;

BEGIN;
INSERT INTO t SELECT -i, 'first ' || i FROM generate_series(1, 700) i;
ROLLBACK;
VACUUM (INDEX_CLEANUP ON, PARALLEL 0) t;
SELECT * FROM sets;

-- Parallel workers get the list in shared memory.  These rows have the same TIDs.
BEGIN;
INSERT INTO t SELECT -i, 'second ' || i FROM generate_series(1, 900) i;
ROLLBACK;
SET min_parallel_index_scan_size = 0;
VACUUM (INDEX_CLEANUP ON, PARALLEL 1) t;
SELECT * FROM sets;

-- The entries of t_a are now identical to hidden ones.
INSERT INTO t SELECT -i, 'third ' || i FROM generate_series(1, 900) i;
SELECT bwtree_check('t_a', true), bwtree_check('t_b', true);
SELECT bwtree_compact('t_a'), bwtree_compact('t_b');
SELECT * FROM sets;
SELECT sum(entries) FROM bwtree_runs('t_a');
SELECT bwtree_check('t_a', true), bwtree_check('t_b', true);
DROP TABLE t CASCADE;
