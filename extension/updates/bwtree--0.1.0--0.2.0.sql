\echo Use "ALTER EXTENSION bwtree UPDATE" to load this file. \quit

CREATE FUNCTION bwtree_stat_get_maintenance(index oid,
	OUT replay_backlog_bytes bigint, OUT log_scans bigint,
	OUT last_error_time timestamptz, OUT last_error text)
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

CREATE FUNCTION bwtree_stat_get_dead_tids(index oid,
	OUT dead_tids bigint, OUT hidden_entries bigint, OUT purge_debt_bytes bigint)
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

CREATE OR REPLACE VIEW bwtree_stat_indexes AS
	SELECT i.indrelid AS relid, i.indexrelid, n.nspname AS schemaname,
		t.relname, c.relname AS indexrelname, s.*, m.*, d.*
	FROM pg_catalog.pg_index i
		JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid
		JOIN pg_catalog.pg_class t ON t.oid = i.indrelid
		JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		JOIN pg_catalog.pg_am a ON a.oid = c.relam,
		LATERAL bwtree_stat_get_index(i.indexrelid) s,
		LATERAL bwtree_stat_get_maintenance(i.indexrelid) m,
		LATERAL bwtree_stat_get_dead_tids(i.indexrelid) d
	WHERE a.amname = 'bwtree' AND c.relkind = 'i';

-- These functions differ from those of 0.1.0 only in the names of local
-- variables and aliases.  Replacing them gives an updated extension the same
-- definitions as a fresh one.

CREATE OR REPLACE FUNCTION bwtree_mirror_family(family oid, builtin_only boolean)
	RETURNS void LANGUAGE plpgsql STRICT
	SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
	first_user_oid CONSTANT oid := 16384;
	bwtree CONSTANT oid := (SELECT oid FROM pg_am WHERE amname = 'bwtree');
	home CONSTANT oid :=
		(SELECT extnamespace FROM pg_extension WHERE extname = 'bwtree');
	source record;
	class record;
	equivalent_family oid;
	equivalent_name text;
	members text;
BEGIN
	SELECT opfname AS name,
		   CASE WHEN f.oid < first_user_oid THEN home ELSE opfnamespace END AS schema
	INTO STRICT source
	FROM pg_opfamily f JOIN pg_am am ON am.oid = opfmethod
	WHERE f.oid = family AND amname = 'btree';

	IF NOT builtin_only AND
		EXISTS (SELECT FROM pg_amproc WHERE amprocfamily = family AND amprocnum = 5)
	THEN
		RAISE feature_not_supported USING
			MESSAGE = format('operator family "%s" takes options, which bwtree does not support', source.name),
			HINT = 'Use a btree index for this type.';
	END IF;

	equivalent_name := format('%s.%I', source.schema::regnamespace, source.name);
	SELECT oid INTO equivalent_family FROM pg_opfamily
	WHERE (opfmethod, opfname, opfnamespace) = (bwtree, source.name, source.schema);
	IF NOT FOUND THEN
		EXECUTE format('CREATE OPERATOR FAMILY %s USING bwtree', equivalent_name);
	END IF;

	-- A class needs some item, and STORAGE of its own type says nothing.
	FOR class IN
		SELECT opcname, opcdefault, opcintype, schema
		FROM pg_opclass c,
			LATERAL (SELECT CASE WHEN c.oid < first_user_oid THEN home ELSE opcnamespace END) s (schema)
		WHERE opcfamily = family AND (c.oid < first_user_oid OR NOT builtin_only)
			AND NOT EXISTS (SELECT FROM pg_opclass t
							WHERE (t.opcfamily, t.opcname) = (equivalent_family, c.opcname))
		ORDER BY opcname
	LOOP
		EXECUTE format(
			'CREATE OPERATOR CLASS %s.%I %s FOR TYPE %s USING bwtree FAMILY %s AS STORAGE %4$s',
			class.schema::regnamespace, class.opcname,
			CASE WHEN class.opcdefault THEN 'DEFAULT' END,
			class.opcintype::regtype, equivalent_name);
	END LOOP;

	SELECT string_agg(member, ', ' ORDER BY member) INTO members
	FROM (
		SELECT o.oid, format('OPERATOR %s %s', amopstrategy, amopopr::regoperator)
		FROM pg_amop o
		WHERE amopfamily = family AND NOT EXISTS (
			SELECT FROM pg_amop t
			WHERE (t.amopfamily, t.amopopr) = (equivalent_family, o.amopopr))
		UNION ALL
		SELECT p.oid, format('FUNCTION %s (%s, %s) %s', amprocnum, amproclefttype::regtype,
							 amprocrighttype::regtype, amproc::regprocedure)
		FROM pg_amproc p
		WHERE amprocfamily = family AND NOT EXISTS (
			SELECT FROM pg_amproc t
			WHERE (t.amprocfamily, t.amproclefttype, t.amprocrighttype, t.amprocnum) =
				(equivalent_family, p.amproclefttype, p.amprocrighttype, p.amprocnum))
	) missing (oid, member)
	WHERE oid < first_user_oid OR NOT builtin_only;
	IF members IS NOT NULL THEN
		EXECUTE format('ALTER OPERATOR FAMILY %s USING bwtree ADD %s', equivalent_name, members);
	END IF;
END
$$;

CREATE OR REPLACE FUNCTION bwtree_switch_opclass(class oid, target text) RETURNS oid
	LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
	RETURN (
		SELECT equivalent.oid
		FROM pg_opclass c, pg_opclass equivalent
		WHERE c.oid = class
			AND equivalent.opcmethod = (SELECT oid FROM pg_am WHERE amname = target)
			AND equivalent.opcname = c.opcname AND equivalent.opcintype = c.opcintype
			AND (SELECT count(*) = 2 AND count(DISTINCT amproc::oid) = 1
				 FROM unnest(ARRAY[c.opcfamily, equivalent.opcfamily]) family
					JOIN pg_amproc ON amprocfamily = family
				 WHERE amproclefttype = c.opcintype
					AND amprocrighttype = c.opcintype AND amprocnum = 1)
		ORDER BY equivalent.opcnamespace <> c.opcnamespace, equivalent.oid
		LIMIT 1);
END
$$;

CREATE OR REPLACE FUNCTION bwtree_switch_finish(index regclass, target text) RETURNS void
	LANGUAGE plpgsql STRICT
	SET search_path = pg_catalog, pg_temp SET default_tablespace = '' SET jit = off
AS $$
DECLARE
	attempt CONSTANT text := (
		SELECT format('SELECT %s.bwtree_switch_attempt($1, $2)', extnamespace::regnamespace)
		FROM pg_extension WHERE extname = 'bwtree');
	saved_lock_timeout CONSTANT text := current_setting('lock_timeout');
	deadline CONSTANT timestamptz :=
		clock_timestamp() + nullif(saved_lock_timeout::interval, '0');
	pause interval := '200ms';
BEGIN
	LOOP
		BEGIN
			EXECUTE attempt USING index::oid, target;
			PERFORM set_config('lock_timeout', saved_lock_timeout, true);
			RETURN;
		EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
			IF clock_timestamp() >= deadline THEN
				RAISE lock_not_available USING
					MESSAGE = format('could not lock the table of index %s within lock_timeout', index),
					HINT = 'The original index is still in place. Run the switch again.';
			END IF;
			RAISE NOTICE 'the table of index % is in use; trying again', index;
		END;
		PERFORM pg_sleep_for(least(pause, deadline - clock_timestamp()));
		pause := least(2 * pause, '5s');
	END LOOP;
END
$$;
