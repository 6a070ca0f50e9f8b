
CREATE FUNCTION bwtree_stat_get_cache(
	OUT total_bytes bigint, OUT used_bytes bigint, OUT garbage_bytes bigint,
	OUT nodes bigint, OUT eviction_sweeps bigint, OUT trees_evicted bigint,
	OUT leaves_evicted bigint, OUT memory_waits bigint, OUT free_bytes bigint,
	OUT oldest_epoch_pid integer, OUT stats_reset timestamptz)
	AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL RESTRICTED;

CREATE VIEW bwtree_stat_cache AS SELECT * FROM bwtree_stat_get_cache();

CREATE FUNCTION bwtree_stat_get_index(index oid,
	OUT cached_bytes bigint, OUT log_bytes bigint, OUT runs bigint,
	OUT used_file_bytes bigint,

	OUT write_groups bigint, OUT batches_written bigint,
	OUT avg_group_size double precision, OUT logged_bytes bigint,

	OUT max_log_bytes bigint, OUT compaction_debt_bytes bigint,
	OUT standby_backlog_bytes bigint,

	OUT log_flushes bigint, OUT compacted_bytes bigint, OUT stalls bigint,
	OUT stall_time double precision,

	OUT cache_hits bigint, OUT cache_misses bigint, OUT cache_loads bigint,
	OUT leaves_evicted bigint, OUT tree_opens bigint,

	OUT inserts bigint, OUT deletes bigint, OUT swap_conflicts bigint,
	OUT retries bigint, OUT consolidations bigint, OUT deltas_folded bigint,
	OUT avg_chain_length double precision, OUT splits bigint,
	OUT merges bigint, OUT helped_changes bigint, OUT stats_reset timestamptz)
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

CREATE FUNCTION bwtree_stat_get_maintenance(index oid,
	OUT replay_backlog_bytes bigint, OUT log_scans bigint,
	OUT last_error_time timestamptz, OUT last_error text)
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

CREATE FUNCTION bwtree_stat_get_dead_tids(index oid,
	OUT dead_tids bigint, OUT hidden_entries bigint, OUT purge_debt_bytes bigint)
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

CREATE VIEW bwtree_stat_indexes AS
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

GRANT SELECT ON bwtree_stat_cache, bwtree_stat_indexes TO PUBLIC;

CREATE FUNCTION bwtree_stat_reset() RETURNS void
	AS 'MODULE_PATHNAME', 'bwtree_stat_reset_database' LANGUAGE C;
COMMENT ON FUNCTION bwtree_stat_reset() IS
	'reset the counters of all bwtree indexes in this database';

CREATE FUNCTION bwtree_stat_reset(index regclass) RETURNS void
	AS 'MODULE_PATHNAME', 'bwtree_stat_reset_index' LANGUAGE C STRICT;
COMMENT ON FUNCTION bwtree_stat_reset(regclass) IS
	'reset the counters of one bwtree index';

CREATE FUNCTION bwtree_stat_reset_cache() RETURNS void
	AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION bwtree_stat_reset_cache IS
	'reset the counters of the bwtree cache';

REVOKE ALL ON FUNCTION bwtree_stat_reset(), bwtree_stat_reset(regclass),
	bwtree_stat_reset_cache FROM PUBLIC;
