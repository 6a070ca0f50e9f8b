
-- What users call: the list of indexes, and the statements that switch one.

/*
 * The statements for an index that has no obstacle, or else those that clear
 * away its leftovers.  A replacement that an earlier run completed is kept.
 * An index on expressions has statistics of its own, which the replacement
 * needs before the original goes.
 */
CREATE FUNCTION bwtree_switch_plan(root oid, target text, switching boolean)
	RETURNS text[] LANGUAGE sql STABLE
	RETURN ARRAY(
		SELECT step.statement
		FROM bwtree_switch_members(root) m
			CROSS JOIN bwtree_switch_index(m.member) s
			JOIN pg_index i ON i.indexrelid = m.member,
			bwtree_switch_is_built(m.member, target) built,
			LATERAL (
				SELECT 1, 0::bigint, format('DROP INDEX CONCURRENTLY IF EXISTS %s', l.index_sql)
				FROM bwtree_switch_leftovers(s.index) leftover
					CROSS JOIN bwtree_switch_index(leftover) l
				WHERE NOT (switching AND built AND l.name = s.new_name)
				UNION ALL
				SELECT 2, 0, bwtree_switch_definition(s.index, target,
					format('CONCURRENTLY %I ON', s.new_name))
				WHERE switching AND NOT s.partitioned AND NOT built
				UNION ALL
				SELECT 2, a.n, a.statement
				FROM unnest(bwtree_switch_statistics(s.index) || format('ANALYZE %s', s.heap_sql))
					WITH ORDINALITY a (statement, n)
				WHERE switching AND NOT s.partitioned AND i.indexprs IS NOT NULL
				UNION ALL
				SELECT 3, 0, format(
					'SELECT %s.bwtree_switch_finish(%L::pg_catalog.regclass, %L::pg_catalog.text)',
					extnamespace::regnamespace, s.index_sql, target)
				FROM pg_extension
				WHERE switching AND m.depth = 0 AND extname = 'bwtree'
				UNION ALL
				SELECT 4, 0, format('DROP INDEX CONCURRENTLY IF EXISTS %s', s.old_sql)
				WHERE switching AND m.depth = 0 AND NOT s.partitioned
			) step (phase, n, statement)
		ORDER BY step.phase, m.member, step.n);

CREATE FUNCTION bwtree_switch_statements(index regclass, target text DEFAULT 'bwtree')
	RETURNS SETOF text LANGUAGE sql STRICT ROWS 5 SET jit = off
BEGIN ATOMIC
	SELECT bwtree_switch_check(index, target)
	WHERE (bwtree_switch_index(index)).method IS DISTINCT FROM bwtree_switch_check_target(target);
	SELECT unnest(bwtree_switch_plan(index, target, (bwtree_switch_index(index)).method <> target));
END;

/*
 * Sums over an index's partitions.  HOT updates add no entry.  The scatter is
 * that of the first key, whose statistics are the index's own if it is an
 * expression; pg_stats hides those that the caller may not read.
 */
CREATE FUNCTION bwtree_switch_evidence(root oid,
	OUT size_bytes bigint, OUT writes bigint, OUT scans bigint, OUT scatter numeric)
	LANGUAGE sql
BEGIN ATOMIC
	SELECT coalesce(sum(size), 0)::bigint,
		coalesce(sum(pg_stat_get_tuples_inserted(i.indrelid) +
			pg_stat_get_tuples_updated(i.indrelid) -
			pg_stat_get_tuples_hot_updated(i.indrelid)), 0)::bigint,
		coalesce(sum(pg_stat_get_numscans(i.indexrelid)), 0)::bigint,
		round(sum(size * (1 - abs(st.correlation)))::numeric /
			nullif(sum(size) FILTER (WHERE st.correlation IS NOT NULL), 0), 2)
	FROM bwtree_switch_members(root) m
		JOIN pg_index i ON i.indexrelid = m.member
		CROSS JOIN pg_relation_size(m.member) size
		LEFT JOIN LATERAL (
			SELECT (SELECT correlation FROM pg_stats p
					WHERE p.schemaname = n.nspname AND p.tablename = c.relname
						AND p.attname = a.attname AND NOT p.inherited)
			FROM pg_class c
				JOIN pg_namespace n ON n.oid = c.relnamespace
				JOIN pg_attribute a ON a.attrelid = c.oid
			WHERE c.oid = CASE i.indkey[0] WHEN 0 THEN i.indexrelid ELSE i.indrelid END
				AND a.attnum = greatest(i.indkey[0], 1)
		) st (correlation) ON true;
END;

-- An index that has been switched stays listed until its original is dropped.
CREATE FUNCTION bwtree_switch_candidates(
	target text DEFAULT 'bwtree', include_system boolean DEFAULT false)
	RETURNS TABLE (index regclass, relation regclass, switchable boolean, obstacle text,
		size_bytes bigint, writes bigint, scans bigint, scatter numeric, statements text[])
	LANGUAGE sql STRICT SET jit = off
BEGIN ATOMIC
	SELECT bwtree_switch_check_target(target);
	WITH listed AS MATERIALIZED (
		SELECT s.index, s.heap, s.method, s.transient
		FROM pg_index i, bwtree_switch_index(i.indexrelid) s
		WHERE s.method IN ('btree', 'bwtree') AND (include_system OR NOT s.system)
			AND NOT pg_is_other_temp_schema(s.schema)
	), leftover AS MATERIALIZED (
		SELECT s.index AS owner, bwtree_switch_leftovers(s.index) AS index
		FROM listed s
		WHERE s.heap IN (SELECT t.heap FROM listed t WHERE t.transient)
	), candidate AS MATERIALIZED (
		SELECT s.index, s.heap, s.method <> target AS pending,
			CASE WHEN s.method <> target THEN bwtree_switch_obstacle(s.index, target) END AS obstacle
		FROM listed s
		WHERE s.index NOT IN (SELECT inhrelid FROM pg_inherits)
			AND s.index NOT IN (SELECT l.index FROM leftover l)
			AND (s.method <> target OR
				 ARRAY(SELECT m.member FROM bwtree_switch_members(s.index) m) &&
				 ARRAY(SELECT l.owner FROM leftover l))
	)
	SELECT c.index::regclass, c.heap::regclass, c.obstacle IS NULL, c.obstacle,
		e.size_bytes, e.writes, e.scans, e.scatter,
		CASE WHEN c.obstacle IS NULL THEN bwtree_switch_plan(c.index, target, c.pending) END
	FROM candidate c, bwtree_switch_evidence(c.index) e
	ORDER BY c.obstacle IS NOT NULL, e.writes * coalesce(e.scatter, 0.5) DESC,
		e.size_bytes DESC, c.index;
END;

COMMENT ON FUNCTION bwtree_switch_candidates IS
	'list indexes that could be switched, with the evidence for it';
COMMENT ON FUNCTION bwtree_switch_statements IS
	'statements that switch an index online';

-- Moves all of the above into the extension's schema.
DO $$
DECLARE
	home CONSTANT regnamespace :=
		(SELECT extnamespace FROM pg_extension WHERE extname = 'bwtree');
	routine regprocedure;
BEGIN
	FOR routine IN
		SELECT oid FROM pg_proc
		WHERE pronamespace = 'bwtree_under_construction'::regnamespace
	LOOP
		IF obj_description(routine, 'pg_proc') IS NULL THEN
			EXECUTE format('COMMENT ON FUNCTION %s IS %L', routine,
				'internal; use bwtree_switch_statements');
		END IF;
		EXECUTE format('ALTER FUNCTION %s SET SCHEMA %s', routine, home);
	END LOOP;
	PERFORM set_config('search_path', format('%s, pg_temp', home), true);
END
$$;
DROP SCHEMA bwtree_under_construction;
