
-- Why an index cannot be switched.  Each reason follows the word "It".

-- What only a btree can do on this server.
CREATE FUNCTION bwtree_switch_needs_btree(index_id oid) RETURNS text
	LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
	RETURN (
		SELECT CASE
			WHEN NOT i.indisunique OR v.major >= 18 THEN NULL
			WHEN t.relkind = 'p' OR t.relispartition THEN
				'is unique on a partitioned table or a partition, which needs PostgreSQL 18'
			WHEN i.indisreplident AND v.major = 17 THEN
				'is a replica identity, which must be a btree on PostgreSQL 17'
			WHEN i.indexprs IS NOT NULL OR i.indpred IS NOT NULL THEN NULL
			WHEN t.relkind = 'm' THEN
				'serves REFRESH MATERIALIZED VIEW CONCURRENTLY, which needs a btree before PostgreSQL 18'
			-- A restore creates constraints first, then indexes in order of name.
			WHEN EXISTS (
				SELECT FROM pg_constraint f
				WHERE f.contype = 'f' AND f.confrelid = t.oid
					AND f.confkey @> (i.indkey::smallint[])[0:i.indnkeyatts - 1]
					AND cardinality(f.confkey) = i.indnkeyatts
					AND NOT EXISTS (SELECT FROM pg_constraint u
									WHERE u.conindid = f.conindid AND u.contype <> 'f'))
			THEN
				'has the columns that a foreign key references, which needs a btree before PostgreSQL 18'
		END
		FROM pg_index i
			JOIN pg_class t ON t.oid = i.indrelid,
			(SELECT current_setting('server_version_num')::integer / 10000) v (major)
		WHERE i.indexrelid = index_id);
END
$$;

/*
 * A type in an index's expressions or predicate whose values can hold those of
 * a domain.  CREATE INDEX runs the domain's checks on such a constant as its
 * caller, before it becomes the table's owner.
 */
CREATE FUNCTION bwtree_switch_checked_type(index_id oid) RETURNS regtype
	LANGUAGE sql STABLE
	RETURN (
		SELECT min(t.oid)::regtype
		FROM pg_depend d
			JOIN pg_type t ON t.oid = d.refobjid
			LEFT JOIN pg_type element ON element.oid = t.typelem
		WHERE d.classid = 'pg_class'::regclass AND d.objid = index_id
			AND d.refclassid = 'pg_type'::regclass
			AND (t.typtype IN ('c', 'm', 'r') OR element.typtype NOT IN ('b', 'e')));

-- Looks at one index, and not at its partitions.
CREATE FUNCTION bwtree_switch_own_obstacle(index_id oid, target text)
	RETURNS text LANGUAGE sql STABLE
BEGIN ATOMIC
	SELECT coalesce(
		CASE
			WHEN s.system THEN 'belongs to a system catalog or a TOAST table'
			WHEN s.method NOT IN ('btree', 'bwtree') THEN 'is neither a btree nor a bwtree'
			WHEN s.method = target THEN format('is a %s already', target)
			WHEN c.relpersistence = 't' THEN 'is temporary'
			WHEN s.transient THEN 'was left by an interrupted switch; drop or rename it'
			WHEN NOT s.valid THEN 'is invalid; drop or rebuild it'
		END,
		(SELECT format(
			CASE contype
				WHEN 'p' THEN 'belongs to primary key %I'
				WHEN 'u' THEN 'belongs to unique constraint %I'
				ELSE 'belongs to exclusion constraint %I'
			END, conname)
		 FROM pg_depend d JOIN pg_constraint k ON k.oid = d.refobjid
		 WHERE d.classid = 'pg_class'::regclass AND d.objid = index_id
			AND d.refclassid = 'pg_constraint'::regclass AND d.deptype = 'i'),
		(SELECT 'is needed by ' || min(pg_describe_object(d.classid, d.objid, d.objsubid))
		 FROM pg_depend d
		 WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = index_id
			AND d.deptype = 'n'),
		(SELECT format('belongs to extension %I', extname)
		 FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
		 WHERE d.classid = 'pg_class'::regclass AND d.objid IN (index_id, s.heap)
			AND d.refclassid = 'pg_extension'::regclass AND d.deptype = 'e'
		 LIMIT 1),
		CASE WHEN target = 'bwtree' THEN bwtree_switch_needs_btree(index_id) END,
		(SELECT format('uses operator class %I, which %s lacks%s',
			(SELECT opcname FROM pg_opclass WHERE oid = class), target,
			CASE WHEN target = 'bwtree' THEN '; see bwtree_adopt_opclass' END)
		 FROM unnest(i.indclass::oid[]) class
		 WHERE bwtree_switch_opclass(class, target) IS NULL
		 LIMIT 1),
		CASE
			WHEN NOT pg_has_role(c.relowner, 'USAGE') THEN
				format('is owned by role %s', c.relowner::regrole)
			WHEN NOT (has_schema_privilege(s.schema, 'USAGE') AND
					  has_schema_privilege(s.schema, 'CREATE')) THEN
				format('needs the USAGE and CREATE privileges on schema %s', s.schema::regnamespace)
		END,
		(SELECT format('uses type %s, which can run code as the caller; switch it as role %s',
			checked, c.relowner::regrole)
		 FROM bwtree_switch_checked_type(index_id) checked
		 WHERE checked IS NOT NULL AND pg_get_userbyid(c.relowner) <> current_user),
		(SELECT format('needs the CREATE privilege on tablespace %I', spcname)
		 FROM pg_tablespace ts
		 WHERE ts.oid = c.reltablespace
			AND NOT has_tablespace_privilege(c.reltablespace, 'CREATE')),
		(SELECT format('needs the name %s, which is taken', taken::regclass)
		 FROM unnest(ARRAY[s.replacement, to_regclass(s.old_sql)]) taken
		 WHERE CASE WHEN taken IS NOT NULL
			THEN taken NOT IN (SELECT bwtree_switch_leftovers(index_id)) END
		 LIMIT 1))
	FROM bwtree_switch_index(index_id) s, pg_index i, pg_class c
	WHERE i.indexrelid = index_id AND c.oid = index_id;
END;

-- NULL if the index, with all its partitions, can be switched.
CREATE FUNCTION bwtree_switch_obstacle(index_id oid, target text) RETURNS text
	LANGUAGE sql STABLE
BEGIN ATOMIC
	SELECT coalesce(
		CASE WHEN NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = index_id)
			THEN 'is not an index' END,
		(SELECT format('is a partition of index %s; switch that one', inhparent::regclass)
		 FROM pg_inherits WHERE inhrelid = index_id),
		(SELECT CASE WHEN m.depth = 0 THEN reason
			ELSE format('has partition %s, which %s', m.member::regclass, reason) END
		 FROM bwtree_switch_members(index_id) m,
			bwtree_switch_own_obstacle(m.member, target) reason
		 WHERE reason IS NOT NULL
		 ORDER BY m.depth, m.member
		 LIMIT 1),
		CASE WHEN target = 'bwtree' AND
			NOT EXISTS (SELECT FROM pg_settings WHERE name = 'bwtree.cache_size')
			THEN 'needs bwtree in shared_preload_libraries' END);
END;

CREATE FUNCTION bwtree_switch_check_target(target text) RETURNS text
	LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
	IF target IN ('btree', 'bwtree') THEN
		RETURN target;
	END IF;
	RAISE invalid_parameter_value USING
		MESSAGE = format('cannot switch indexes to access method "%s"', target),
		HINT = 'The target must be "bwtree" or "btree".';
END
$$;

-- Raises an error if there is a reason.
CREATE FUNCTION bwtree_switch_refuse(index regclass, target text, reason text, hint text)
	RETURNS void LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
	RAISE object_not_in_prerequisite_state USING
		MESSAGE = format('cannot switch %s to %s', index, target),
		DETAIL = format('It %s.', reason),
		HINT = hint;
END
$$;
