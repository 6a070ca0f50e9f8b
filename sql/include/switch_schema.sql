-- Indexes with everything that a switch must keep, and names that are hard to
-- quote.  The includer drops both schemas and the tablespace.
SET allow_in_place_tablespaces = on;
CREATE TABLESPACE "other ""place" LOCATION '';
CREATE SCHEMA app;
CREATE SCHEMA "odd "" schema's";

CREATE FUNCTION app.bucket(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 % 7;

CREATE TABLE app.plain (k int NOT NULL, v int, word varchar(40), c text COLLATE "C",
	at timestamptz, ratio float8);
INSERT INTO app.plain SELECT n, n % 10, md5(n::text), n FROM generate_series(1, 200) n;
CREATE UNIQUE INDEX plain_k ON app.plain (k) INCLUDE (v, word)
	WITH (fillfactor = 70, deduplicate_items = off) TABLESPACE "other ""place";
COMMENT ON INDEX app.plain_k IS E'it''s a \\ comment; on\ntwo lines';
ALTER TABLE app.plain CLUSTER ON plain_k;
CREATE UNIQUE INDEX plain_partial ON app.plain (word) NULLS NOT DISTINCT
	WHERE v > 5 AND c <> ' USING btree (';
CREATE INDEX plain_order ON app.plain
	(v DESC, k NULLS FIRST, word COLLATE "POSIX" DESC NULLS LAST, c COLLATE "default");
CREATE INDEX plain_classes ON app.plain (word varchar_pattern_ops, word bpchar_ops);
CREATE INDEX plain_expressions ON app.plain
	(lower(word) text_pattern_ops, (v + 1) DESC, app.bucket(k), upper(c) COLLATE "default");
ALTER INDEX app.plain_expressions ALTER COLUMN 2 SET STATISTICS 7;
ALTER INDEX app.plain_expressions DEPENDS ON EXTENSION plpgsql;
CREATE INDEX plain_constants ON app.plain (v)
	WHERE at > '2001-02-03 04:05:06+00' OR ratio < 0.30000000000000004::float8;

CREATE TABLE "odd "" schema's"."t USING btree (x)" ("a "" b" int, "select" text, "%s :x" int);
INSERT INTO "odd "" schema's"."t USING btree (x)" VALUES (1, 'one', 1);
CREATE INDEX "i ON ONLY t USING btree ; --" ON "odd "" schema's"."t USING btree (x)" ("a "" b");
CREATE UNIQUE INDEX "two
lines \gexec $$ ' %I" ON "odd "" schema's"."t USING btree (x)" ("select") INCLUDE ("%s :x");
CREATE INDEX "ééééééééééééééééééééééééééééééé1" ON "odd "" schema's"."t USING btree (x)" ("%s :x");
CREATE INDEX "ééééééééééééééééééééééééééééééé2" ON "odd "" schema's"."t USING btree (x)" ("%s :x");

-- Three levels, a partition with its columns in another order and another
-- schema, and a level that has no partitions.
CREATE TABLE app.parted (k int NOT NULL, v int NOT NULL, word text) PARTITION BY RANGE (k);
CREATE TABLE app.low PARTITION OF app.parted FOR VALUES FROM (0) TO (100) PARTITION BY HASH (k);
CREATE TABLE app.low_0 PARTITION OF app.low FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE app.low_1 PARTITION OF app.low FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE "odd "" schema's"."high
part" (word text, gone int, v int NOT NULL, k int NOT NULL);
ALTER TABLE "odd "" schema's"."high
part" DROP gone;
ALTER TABLE app.parted ATTACH PARTITION "odd "" schema's"."high
part" FOR VALUES FROM (100) TO (MAXVALUE);
CREATE TABLE app.empty PARTITION OF app.parted FOR VALUES FROM (-9) TO (0) PARTITION BY LIST (k);
INSERT INTO app.parted SELECT n, n % 10, md5(n::text) FROM generate_series(1, 200) n;

CREATE INDEX "a child's own name" ON app.low_1 (k) INCLUDE (v) WITH (fillfactor = 50);
CREATE INDEX parted_k ON app.parted (k) INCLUDE (v) TABLESPACE "other ""place";
COMMENT ON INDEX app.parted_k IS 'root';
COMMENT ON INDEX app.low_k_v_idx IS 'middle';
COMMENT ON INDEX app."a child's own name" IS 'leaf';
ALTER TABLE app.low_1 CLUSTER ON "a child's own name";
CREATE INDEX parted_expression ON app.parted (lower(word)) WHERE v < 5;
ALTER INDEX app.parted_expression ALTER COLUMN 1 SET STATISTICS 11;
ALTER INDEX app.low_0_lower_idx ALTER COLUMN 1 SET STATISTICS 12;
ALTER INDEX app.low_1_lower_idx ALTER COLUMN 1 SET STATISTICS -1;

CREATE MATERIALIZED VIEW app.summary AS SELECT v, count(*) FROM app.plain GROUP BY v;
CREATE INDEX summary_v ON app.summary (v);
ALTER MATERIALIZED VIEW app.summary CLUSTER ON summary_v;
CREATE UNLOGGED TABLE app.unlogged (k int);
CREATE INDEX unlogged_k ON app.unlogged (k);

-- What only some versions allow a bwtree.
DO $$
DECLARE
	major CONSTANT int := current_setting('server_version_num')::int / 10000;
BEGIN
	IF major <> 17 THEN
		ALTER TABLE app.plain REPLICA IDENTITY USING INDEX plain_k;
	END IF;
	IF major >= 18 THEN
		CREATE UNIQUE INDEX parted_unique ON app.parted (k);
		ALTER TABLE app.parted REPLICA IDENTITY USING INDEX parted_unique;
		ALTER TABLE app.low_0 REPLICA IDENTITY USING INDEX low_0_k_idx;
		CREATE UNIQUE INDEX summary_unique ON app.summary (v);
	END IF;
END
$$;
