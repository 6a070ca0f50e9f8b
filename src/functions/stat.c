/*
 * stat.c
 *	  The functions behind the statistics views.  They reveal no keys.
 *
 * Columns are added in the order of extension/40_statistics.sql.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xlog.h"
#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "bwtree_core/inspect.h"
#include "src/common/am_lookup.h"
#include "src/common/compat.h"
#include "src/functions/open_index.h"
#include "src/functions/result.h"
#include "src/index/handle.h"
#include "src/index/tree_state.h"
#include "src/shmem/counters.h"
#include "src/shmem/epoch.h"
#include "src/shmem/registry.h"
#include "src/shmem/shmem.h"
#include "src/shmem/worker_slots.h"
#include "src/storage/dead/dead_map.h"
#include "src/storage/dead/purge_plan.h"
#include "src/storage/format.h"
#include "src/storage/log.h"
#include "src/storage/merge_plan.h"
#include "src/storage/meta.h"
#include "src/storage/space.h"

/* The column counts of add_size_columns() and add_backlog_columns(). */
#define SIZE_COLUMN_COUNT 3
#define BACKLOG_COLUMN_COUNT 3

PG_FUNCTION_INFO_V1(bwtree_stat_get_cache);
PG_FUNCTION_INFO_V1(bwtree_stat_get_dead_tids);
PG_FUNCTION_INFO_V1(bwtree_stat_get_index);
PG_FUNCTION_INFO_V1(bwtree_stat_get_maintenance);
PG_FUNCTION_INFO_V1(bwtree_stat_reset_cache);
PG_FUNCTION_INFO_V1(bwtree_stat_reset_database);
PG_FUNCTION_INFO_V1(bwtree_stat_reset_index);

static void
add_counter(BwtResult *row, _Atomic uint64 *counter)
{
	bwt_result_add_count(row, bw_load_relaxed(counter));
}

static void
add_time(BwtResult *row, _Atomic TimestampTz *time)
{
	bwt_result_add_datum(row, TimestampTzGetDatum(bw_load_relaxed(time)));
}

static void
add_average(BwtResult *row, _Atomic uint64 *total, _Atomic uint64 *count)
{
	double divisor = (double) bw_load_relaxed(count);

	bwt_result_add(
		row, Float8GetDatum((double) bw_load_relaxed(total) / Max(divisor, 1)),
		divisor == 0);
}

/*
 * Returns zero if no backend is in an epoch.  A backend's epoch slot is its
 * process number.
 */
static int
get_oldest_epoch_pid(void)
{
	uint32 slot;

	if (!bw_find_oldest_epoch_slot(bwt_control->region, &slot))
		return 0;
	return GetPGProcByNumber(slot)->pid;
}

Datum
bwtree_stat_get_cache(PG_FUNCTION_ARGS)
{
	BwtResult row = {};
	BwUsage usage;
	int pid;

	bwt_require_preload(NULL);

	/* In an idle server, no other backend would free retired memory. */
	bw_collect_garbage(bwt_get_thread());
	usage = bw_region_get_usage(bwt_control->region);
	pid = get_oldest_epoch_pid();

	bwt_result_add_count(&row, usage.total_bytes);
	bwt_result_add_count(&row, usage.used_bytes);
	bwt_result_add_count(&row, usage.garbage_bytes);
	bwt_result_add_count(&row, usage.used_ids);
	add_counter(&row, &bwt_control->eviction_sweeps);
	add_counter(&row, &bwt_control->trees_evicted);
	add_counter(&row, &bwt_control->leaves_evicted);
	add_counter(&row, &bwt_control->memory_waits);
	bwt_result_add_count(&row, usage.total_bytes - usage.used_bytes);
	bwt_result_add(&row, Int32GetDatum(pid), pid == 0);
	add_time(&row, &bwt_control->counts_reset_at);
	return bwt_result_get_datum(fcinfo, &row);
}

/*
 * Returns the bytes of log that a scan on a standby would have to apply first.
 */
static uint64
get_standby_backlog_bytes(BwtIndex *index, const BwsManifest *manifest,
						  uint64 log_end)
{
	uint64 start_position = bws_get_log_number(&manifest->log_start);
	BwTreeContext tree_context;

	if (bwt_enter_tree(index, &tree_context))
	{
		BwtTreeMetadata *metadata = bwt_get_tree_metadata(tree_context.tree);
		uint64 applied_position = bw_load_relaxed(&metadata->applied_number);

		/* Otherwise the scan would start a new tree. */
		if ((bw_load(&metadata->vacuum_count) >= manifest->vacuum_count ||
			 bwt_lacks_only_last_vacuum(tree_context.tree, manifest)) &&
			applied_position >= bws_get_log_number(&manifest->log_retained))
			start_position = applied_position;
		bwt_leave_epoch();
	}
	return log_end - Min(start_position, log_end);
}

static void
add_size_columns(BwtResult *row, BwtIndex *index, const BwsManifest *manifest,
				 uint64 log_bytes)
{
	bwt_result_add_count(row, log_bytes);
	bwt_result_add_count(row, manifest->run_count);
	bwt_result_add_count(row,
						 (uint64) bws_space_count_used(&index->store) * BLCKSZ);
}

static void
add_log_columns(BwtResult *row, BwtShared *shared)
{
	add_counter(row, &shared->write_groups);
	add_counter(row, &shared->batches_written);
	add_average(row, &shared->batches_written, &shared->write_groups);
	add_counter(row, &shared->bytes_written);
}

static void
add_backlog_columns(BwtResult *row, BwtIndex *index,
					const BwsManifest *manifest, uint64 log_bytes)
{
	uint64 max_log_bytes = bwt_get_log_limit(index);
	uint64 log_end = bws_get_log_number(&manifest->log_start) + log_bytes;
	uint64 merge_pages = bws_count_pending_merge_pages(
		manifest, bw_load(&index->shared->vacuum_run_limit));

	bwt_result_add_count(row, max_log_bytes);
	bwt_result_add_count(row, merge_pages * BLCKSZ +
								  (log_bytes >= max_log_bytes ? log_bytes : 0));
	if (RecoveryInProgress())
		bwt_result_add_count(
			row, get_standby_backlog_bytes(index, manifest, log_end));
	else
		bwt_result_add_nulls(row, 1);
}

static void
add_counter_columns(BwtResult *row, BwtCounts *counts)
{
	_Atomic uint64 *counters = counts->values;
	_Atomic uint64 *core_counters = counters + BWT_COUNT_CORE;
	uint64 compacted_pages =
		bw_load_relaxed(&counters[BWT_COUNT_COMPACTED_PAGES]);
	uint64 stall_microseconds =
		bw_load_relaxed(&counters[BWT_COUNT_STALL_MICROSECONDS]);

	add_counter(row, &counters[BWT_COUNT_FLUSHES]);
	bwt_result_add_count(row, compacted_pages * BLCKSZ);
	add_counter(row, &counters[BWT_COUNT_STALLS]);
	bwt_result_add_datum(row,
						 Float8GetDatum((double) stall_microseconds / 1000));

	add_counter(row, &core_counters[BW_COUNT_HITS]);
	add_counter(row, &core_counters[BW_COUNT_MISSES]);
	add_counter(row, &core_counters[BW_COUNT_LOADS]);
	add_counter(row, &core_counters[BW_COUNT_EVICTIONS]);
	add_counter(row, &counters[BWT_COUNT_TREE_OPENS]);

	add_counter(row, &counters[BWT_COUNT_INSERTS]);
	add_counter(row, &core_counters[BW_COUNT_DELETES]);
	add_counter(row, &core_counters[BW_COUNT_CONFLICTS]);
	add_counter(row, &core_counters[BW_COUNT_RETRIES]);
	add_counter(row, &core_counters[BW_COUNT_CONSOLIDATIONS]);
	add_counter(row, &core_counters[BW_COUNT_DELTAS_FOLDED]);
	add_average(row, &core_counters[BW_COUNT_DELTAS_FOLDED],
				&core_counters[BW_COUNT_CONSOLIDATIONS]);
	add_counter(row, &core_counters[BW_COUNT_SPLITS]);
	add_counter(row, &core_counters[BW_COUNT_MERGES]);
	add_counter(row, &core_counters[BW_COUNT_HELPS]);
	add_time(row, &counts->reset_at);
}

static Datum
build_index_row(FunctionCallInfo fcinfo, BwtIndex *index)
{
	BwtResult row = {};
	BwsMeta meta;
	BwsLogPos log_end;
	uint64 log_bytes;

	bws_meta_read(&index->store, &meta);
	log_end = bws_log_find_end(&index->store);
	log_bytes = bws_get_log_number(&log_end) -
				bws_get_log_number(&meta.manifest.log_start);

	/* Flush the pending stats, so that a transaction sees its own activity. */
	bwt_report_pending_stats(&index->pending_stats, &index->shared->counts);

	bwt_result_add_count(&row, bwt_get_tree_bytes(index->shared));
	add_size_columns(&row, index, &meta.manifest, log_bytes);
	add_log_columns(&row, index->shared);
	add_backlog_columns(&row, index, &meta.manifest, log_bytes);
	add_counter_columns(&row, &index->shared->counts);
	return bwt_result_get_datum(fcinfo, &row);
}

/*
 * Pins the registry entry of a bwtree index's file, or returns NULL.  Takes no
 * lock on the index, so the file may be about to be replaced.
 */
static BwtShared *
pin_registry_entry_without_lock(Oid relid)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Form_pg_class form;
	BwtShared *shared = NULL;

	if (!HeapTupleIsValid(row))
		return NULL;
	form = (Form_pg_class) GETSTRUCT(row);
	if (form->relpersistence != RELPERSISTENCE_TEMP &&
		bwt_is_bwtree_method(form->relam))
	{
		BwtFileKey key = {{OidIsValid(form->reltablespace)
							   ? form->reltablespace
							   : MyDatabaseTableSpace,
						   MyDatabaseId, form->relfilenode},
						  -1};

		shared = bwt_registry_pin_existing(&key);
	}
	ReleaseSysCache(row);
	return shared;
}

/* DDL has the index locked, so only what is in shared memory can be shown. */
static Datum
build_row_without_file(FunctionCallInfo fcinfo, Oid relid)
{
	BwtShared *shared = pin_registry_entry_without_lock(relid);
	BwtResult row = {};

	if (shared == NULL)
		PG_RETURN_NULL();
	bwt_result_add_count(&row, bwt_get_tree_bytes(shared));
	bwt_result_add_nulls(&row, SIZE_COLUMN_COUNT);
	add_log_columns(&row, shared);
	bwt_result_add_nulls(&row, BACKLOG_COLUMN_COUNT);
	add_counter_columns(&row, &shared->counts);
	bwt_registry_unpin(shared);
	return bwt_result_get_datum(fcinfo, &row);
}

typedef Datum (*RowBuilder)(FunctionCallInfo fcinfo, BwtIndex *index);
typedef Datum (*LockedRowBuilder)(FunctionCallInfo fcinfo, Oid relid);

/*
 * Returns a row for the index in the first argument, or NULL if that has no
 * readable file.  "build_locked_row" is for an index that DDL has locked.
 */
static Datum
get_row_from_file(FunctionCallInfo fcinfo, RowBuilder build_row,
				  LockedRowBuilder build_locked_row)
{
	Oid relid = PG_GETARG_OID(0);
	Datum row = 0;
	Relation rel;
	Oid table;

	if (!bwt_is_bwtree_oid(relid))
		PG_RETURN_NULL();
	bwt_require_preload(NULL);
	if ((rel = bwt_try_open_index(relid, AccessShareLock)) == NULL)
	{
		if (build_locked_row == NULL)
			PG_RETURN_NULL();
		return build_locked_row(fcinfo, relid);
	}

	fcinfo->isnull = rel->rd_rel->relkind != RELKIND_INDEX ||
					 !rel->rd_index->indisready ||
					 RELATION_IS_OTHER_TEMP(rel) ||
					 (!RelationIsPermanent(rel) && RecoveryInProgress());
	if (!fcinfo->isnull)
		row = build_row(fcinfo, bwt_index_open(rel));
	table = rel->rd_index->indrelid;
	relation_close(rel, AccessShareLock);
	UnlockRelationOid(table, AccessShareLock);
	return row;
}

Datum
bwtree_stat_get_index(PG_FUNCTION_ARGS)
{
	return get_row_from_file(fcinfo, build_index_row, build_row_without_file);
}

static Datum
build_dead_tids_row(FunctionCallInfo fcinfo, BwtIndex *index)
{
	BwtResult row = {};
	BwsMeta meta;

	bws_meta_read(&index->store, &meta);
	bwt_result_add_count(&row, bws_count_dead_tids(&meta.manifest.dead_map));
	bwt_result_add_count(&row, meta.manifest.dead_map.hidden_count);
	bwt_result_add_count(&row,
						 bws_estimate_purge_debt(&meta.manifest) * BLCKSZ);
	return bwt_result_get_datum(fcinfo, &row);
}

Datum
bwtree_stat_get_dead_tids(PG_FUNCTION_ARGS)
{
	return get_row_from_file(fcinfo, build_dead_tids_row, NULL);
}

/*
 * Returns the bytes of log that the tree has yet to replay, as far as shared
 * memory shows.  On a standby, that excludes what was logged after its opening.
 */
static uint64
get_replay_backlog_bytes(BwtShared *shared)
{
	uint64 start = bw_load_relaxed(&shared->log_start);
	uint64 end = 0;
	BwTree *tree;

	bwt_enter_epoch();
	if ((tree = bw_load(&shared->tree)) != NULL)
	{
		uint64 applied = bw_load(&bwt_get_tree_metadata(tree)->applied_number);

		start = Max(start, applied);
		end = bwt_get_required_log_end(tree, 0);
	}
	bwt_leave_epoch();
	return end - Min(start, end);
}

/* A comparator's error message may quote a key. */
static bool
may_read_error_message(Oid relid)
{
	return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) ||
		   bwt_owns_relation(relid);
}

Datum
bwtree_stat_get_maintenance(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	char message[BWT_ERROR_MESSAGE_BYTES];
	TimestampTz error_time;
	BwtShared *shared;
	BwtResult row = {};

	bwt_require_preload(NULL);
	if ((shared = pin_registry_entry_without_lock(relid)) == NULL)
		PG_RETURN_NULL();
	bwt_result_add_count(&row, get_replay_backlog_bytes(shared));
	add_counter(&row, &shared->counts.values[BWT_COUNT_LOG_SCANS]);
	error_time = bwt_worker_get_error(shared, message);
	bwt_registry_unpin(shared);

	bwt_result_add(&row, TimestampTzGetDatum(error_time), error_time == 0);
	bwt_result_add_text(&row, error_time != 0 && may_read_error_message(relid)
								  ? message
								  : NULL);
	return bwt_result_get_datum(fcinfo, &row);
}

Datum
bwtree_stat_reset_cache(PG_FUNCTION_ARGS)
{
	bwt_require_preload(NULL);
	bw_store_relaxed(&bwt_control->eviction_sweeps, 0);
	bw_store_relaxed(&bwt_control->trees_evicted, 0);
	bw_store_relaxed(&bwt_control->leaves_evicted, 0);
	bw_store_relaxed(&bwt_control->memory_waits, 0);
	bw_store_relaxed(&bwt_control->counts_reset_at, GetCurrentTimestamp());
	PG_RETURN_VOID();
}

Datum
bwtree_stat_reset_database(PG_FUNCTION_ARGS)
{
	bwt_require_preload(NULL);

	/* A key may change as we read it, but then its counts are new anyway. */
	for (uint32 i = 0; i < bwt_get_registry_count(); i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (bwt_locator_get_database(bwt_registry[i].key.locator) ==
			MyDatabaseId)
			bwt_registry_reset_counts(&bwt_registry[i]);
	}
	PG_RETURN_VOID();
}

Datum
bwtree_stat_reset_index(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	BwtShared *shared;

	bwt_require_preload(NULL);

	/*
	 * bwt_named_index_open() handles a temporary index, and reports the errors
	 * for an invalid relid.
	 */
	if ((shared = pin_registry_entry_without_lock(relid)) != NULL)
	{
		bwt_registry_reset_counts(shared);
		bwt_registry_unpin(shared);
	}
	else if (get_rel_relkind(relid) != RELKIND_INDEX ||
			 !bwt_is_bwtree_oid(relid) ||
			 get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
	{
		BwtNamedIndex target = bwt_named_index_open(relid, AccessShareLock);

		bwt_registry_reset_counts(target.index->shared);
		bwt_named_index_close(&target);
	}
	PG_RETURN_VOID();
}
