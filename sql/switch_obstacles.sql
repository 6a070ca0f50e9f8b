-- Which indexes are offered for switching, and with what evidence.
\set SHOW_CONTEXT never
CREATE SCHEMA app;
SET search_path = app, public;
SET client_min_messages = warning;
CREATE EXTENSION citext SCHEMA app;

CREATE TABLE t (a int PRIMARY KEY, b int UNIQUE, c int, d int, e citext, EXCLUDE (d WITH =));
CREATE UNIQUE INDEX referenced ON t (c);
CREATE TABLE child (c int REFERENCES t (c));
CREATE INDEX of_citext ON t (e);
CREATE INDEX hashed ON t USING hash (a);
CREATE INDEX bwtree_old_1 ON t (b, c);
INSERT INTO child VALUES (NULL), (NULL);
CREATE UNIQUE INDEX CONCURRENTLY invalid ON child ((1));
CREATE TEMP TABLE scratch (k int);
CREATE INDEX temporary ON scratch (k);
CREATE TABLE member (k int);
CREATE INDEX of_member ON member (k);
ALTER EXTENSION citext ADD TABLE member;
CREATE TABLE parted (k int, v int) PARTITION BY LIST (k);
CREATE TABLE part PARTITION OF parted DEFAULT;
CREATE INDEX incomplete ON ONLY parted (v);
CREATE INDEX over_a_member ON parted (k);
ALTER EXTENSION citext ADD TABLE part;
SELECT index, switchable, obstacle, statements FROM bwtree_switch_candidates()
ORDER BY index::text \g (format=unaligned)
SELECT obstacle FROM bwtree_switch_candidates(include_system => true)
WHERE index = 'pg_class_oid_index'::regclass;

SELECT bwtree_switch_statements('t_pkey');
SELECT bwtree_switch_statements('hashed');
SELECT bwtree_switch_statements('part_k_idx');
SELECT bwtree_switch_statements('t');
SELECT bwtree_switch_statements('of_citext', 'hash');
SELECT bwtree_switch_candidates('gin');
SELECT count(*) AS nothing_to_do FROM bwtree_switch_statements('t_pkey', 'btree');

SELECT bwtree_adopt_opclass('citext_ops');
SELECT switchable FROM bwtree_switch_candidates() WHERE index = 'of_citext'::regclass;
SELECT format('CREATE TABLE bwtree_old_%s ()', 'of_citext'::regclass::oid) AS squat \gset
:squat;
SELECT regexp_replace(obstacle, '\d+', 'N') AS obstacle FROM bwtree_switch_candidates()
WHERE index = 'of_citext'::regclass;

-- Obstacles that depend on the server's version.
CREATE TABLE u (k int NOT NULL, r int) PARTITION BY LIST (k);
CREATE TABLE u1 PARTITION OF u DEFAULT;
CREATE UNIQUE INDEX on_parent ON u (k);
CREATE UNIQUE INDEX on_partition ON u1 (r);
CREATE MATERIALIZED VIEW m AS SELECT 1 AS k;
CREATE UNIQUE INDEX on_view ON m (k);
CREATE UNIQUE INDEX beside_referenced ON t (c);
CREATE TABLE published (k int NOT NULL);
CREATE UNIQUE INDEX identity ON published (k);
ALTER TABLE published REPLICA IDENTITY USING INDEX identity;
SELECT index, switchable = (current_setting('server_version_num')::int / 10000 = ANY (majors)) AS right
FROM (VALUES ('on_parent'::regclass, '{18}'::int[]), ('on_partition', '{18}'), ('on_view', '{18}'),
		('beside_referenced', '{18}'), ('identity', '{15, 16, 18}')) v (index, majors)
	LEFT JOIN bwtree_switch_candidates() USING (index)
ORDER BY index::text;

-- Evidence.  The updates that fit their page are HOT, and add no entry.
CREATE TABLE events (serial int, hash text, note int) WITH (fillfactor = 50, autovacuum_enabled = off);
CREATE INDEX in_order ON events (serial);
CREATE INDEX scattered ON events (hash);
CREATE INDEX descending ON events ((-serial));
INSERT INTO events SELECT n, md5(n::text) FROM generate_series(1, 2000) n;
SELECT DISTINCT scatter AS before_analyze FROM bwtree_switch_candidates() WHERE relation = 'events'::regclass;
ANALYZE events;
UPDATE events SET note = 1 WHERE serial = 5;
UPDATE events SET hash = 'new' WHERE serial = 6;
SELECT pg_stat_force_next_flush();
CREATE VIEW evidence AS
	SELECT index, obstacle, size_bytes = pg_relation_size(index) AS size, writes, scans,
		round(scatter) AS scatter
	FROM bwtree_switch_candidates() WHERE relation = 'events'::regclass;
TABLE evidence;

-- Other roles see no statistics of values, and an owner needs no superuser.
CREATE ROLE regress_switcher;
GRANT USAGE ON SCHEMA app TO regress_switcher;
GRANT SELECT ON evidence TO regress_switcher;
SET ROLE regress_switcher;
SELECT obstacle ~ '^is owned by role' AS refused, scatter FROM evidence WHERE index = 'scattered'::regclass;
SELECT bwtree_switch_finish('scattered', 'bwtree');
RESET ROLE;
ALTER TABLE events OWNER TO regress_switcher;
SET ROLE regress_switcher;
SELECT DISTINCT obstacle FROM evidence;
RESET ROLE;
GRANT CREATE ON SCHEMA app TO regress_switcher;
SET ROLE regress_switcher;
\set ECHO none
\o /dev/null
SELECT bwtree_switch_statements('scattered') \gexec
\o
\set ECHO all
RESET ROLE;
SELECT pg_get_indexdef('scattered'::regclass);

-- Reading a constant can run a domain's checks, which only their owner may risk.
SET ROLE regress_switcher;
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TYPE pair AS (a positive, b int);
CREATE TYPE span AS RANGE (subtype = positive);
CREATE TYPE mood AS ENUM ('good');
CREATE TABLE typed (k positive, a positive[], p pair, s span, m mood);
CREATE INDEX of_array ON typed (k) WHERE a <> '{1}';
CREATE INDEX of_pair ON typed ((p = '(1,1)'::pair));
CREATE INDEX of_range ON typed (k) WHERE s && '[1,2)';
CREATE INDEX harmless ON typed (k, a) WHERE k > 1::positive AND m = ANY ('{good}');
SELECT bool_and(switchable) AS by_owner FROM bwtree_switch_candidates() WHERE relation = 'typed'::regclass;
RESET ROLE;
SELECT index, obstacle FROM bwtree_switch_candidates() WHERE relation = 'typed'::regclass
ORDER BY index::text \g (format=unaligned)

DROP SCHEMA app CASCADE;
DROP ROLE regress_switcher;
