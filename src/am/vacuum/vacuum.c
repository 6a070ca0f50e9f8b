/*
 * vacuum.c
 *	  Removes dead rows' entries, so that none can reappear (I11).
 */
#include "postgres.h"

#include "commands/vacuum.h"
#include "miscadmin.h"

#include "src/am/vacuum/truncate.h"
#include "src/am/vacuum/vacuum.h"
#include "src/am/vacuum/vacuum_runs.h"
#include "src/am/vacuum/vacuum_tids.h"
#include "src/common/compat.h"
#include "src/common/injection_point.h"
#include "src/common/tid.h"
#include "src/index/compaction.h"
#include "src/index/dead/dead_tids.h"
#include "src/index/dead/tree_sweep.h"
#include "src/index/handle.h"
#include "src/index/index_lock.h"
#include "src/index/old_snapshot.h"
#include "src/index/reader.h"
#include "src/shmem/epoch.h"
#include "src/shmem/group_commit.h"
#include "src/shmem/registry.h"
#include "src/storage/dead/purge_plan.h"
#include "src/storage/meta.h"
#include "src/storage/run_vacuum.h"
#include "src/storage/space.h"

typedef struct CallbackState
{
	IndexBulkDeleteCallback callback;
	void *arg;
} CallbackState;

static bool
is_tid_dead(void *arg, uint64 packed_tid)
{
	const CallbackState *state = arg;
	ItemPointerData tid;

	bwt_tid_unpack(packed_tid, &tid);
	return state->callback(&tid, state->arg);
}

/*
 * Lists the dead TIDs, unless there are too many for a set.  A list that is
 * longer than the index could only be slower than reading the index.
 */
static bool
try_list_dead_tids(BwtIndex *index, const CallbackState *state,
				   BwsTidList *list)
{
	uint64 max_count = bwt_get_dead_tid_limit(index, BWS_DEAD_BY_VACUUM);
	BwsMeta meta;

	bws_meta_read(&index->store, &meta);
	max_count = Min(max_count, bws_count_run_entries(&meta.manifest) +
								   bwt_get_log_backlog(index->shared) /
									   BWS_LOG_ENTRY_HEADER);
	return bwt_list_dead_tids(state->callback, state->arg, (uint32) max_count,
							  list);
}

/*
 * Moves all existing entries into runs, and hides those with the TIDs of
 * "list". Returns false, having only flushed, if the runs should be filtered
 * instead.
 */
static bool
try_hide_entries(BwtIndex *index, const BwsTidList *list,
				 const IndexVacuumInfo *info, IndexBulkDeleteResult *stats)
{
	uint64 entry_count = list->count;
	uint64 run_entries;
	BwsMeta meta;
	bool is_hidden;

	bwt_acquire_index_lock(index, BWT_LOCK_COMPACTION);
	bwt_flush_log(index, BWT_KEEP_RECENT_LOG);
	bws_meta_read(&index->store, &meta);
	run_entries = bws_count_run_entries(&meta.manifest);
	if (bwt_is_partial_index(index) &&
		info->num_heap_tuples > (double) run_entries)
		entry_count = (uint64) ((double) (entry_count * run_entries) /
								info->num_heap_tuples);
	is_hidden =
		!bws_should_filter_runs(&meta.manifest, list->count, entry_count) &&
		bwt_publish_dead_tids(index, list, BWS_DEAD_BY_VACUUM);
	bws_meta_read(&index->store, &meta);
	bwt_release_index_lock(index, BWT_LOCK_COMPACTION);
	if (!is_hidden)
		return false;

	stats->num_index_tuples =
		(double) (run_entries -
				  Min(meta.manifest.dead_map.hidden_count, run_entries));
	stats->tuples_removed += (double) entry_count;
	return true;
}

/*
 * Moves all existing entries into runs, and reserves those runs so that no
 * merge can move a dead entry past the filter.  Then filters them by TID.
 */
static void
remove_entries(BwtIndex *index, CallbackState *state,
			   const IndexVacuumInfo *info, IndexBulkDeleteResult *stats)
{
	BwsVacuum vacuum = {.is_dead = is_tid_dead, .arg = state};

	bwt_record_removal(index->shared);
	vacuum.pass.vacuum_run_limit = bwt_reserve_runs_for_vacuum(index);
	bwt_filter_runs(index, &vacuum, info->strategy);

	/* The flush leaves little for a standby's next tree to replay. */
	bwt_acquire_index_lock(index, BWT_LOCK_COMPACTION);
	bwt_release_vacuum_runs(index);
	bwt_flush_log(index, BWT_FREE_RECENT_LOG);
	bwt_release_index_lock(index, BWT_LOCK_COMPACTION);

	stats->num_index_tuples = (double) vacuum.entries_kept;
	stats->tuples_removed += (double) vacuum.entries_removed;
	stats->pages_newly_deleted += vacuum.pages_freed;
}

/* Under the lock, so that no earlier bwt_tree_open() can finish later. */
static void
drop_tree(BwtIndex *index)
{
	bwt_acquire_index_lock(index, BWT_LOCK_TREE_OPEN);
	bwt_drop_tree(index->shared);
	bwt_release_index_lock(index, BWT_LOCK_TREE_OPEN);
}

/*
 * Deals with the file first, then with the tree, and last with the copies that
 * unique checks and scans have.
 */
IndexBulkDeleteResult *
bwt_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats,
				IndexBulkDeleteCallback callback, void *callback_state)
{
	BwtIndex *index = bwt_index_open(info->index);
	CallbackState state = {callback, callback_state};
	bool is_lazy_vacuum = bwt_is_lazy_heap_vacuum(info->index);
	BwsTidList list = {};
	bool has_list = is_lazy_vacuum && try_list_dead_tids(index, &state, &list);

	if (stats == NULL)
		stats = palloc0(sizeof(IndexBulkDeleteResult));
	if (!has_list || !try_hide_entries(index, &list, info, stats))
		remove_entries(index, &state, info, stats);
	bwt_run_test_point("vacuum-counted");

	/* Another caller's callback may record what the file holds. */
	if (is_lazy_vacuum)
		bwt_sweep_tree(index, has_list ? &list : NULL, is_tid_dead, &state);
	else
		drop_tree(index);
	if (has_list)
		pfree(list.tids);

	bwt_wait_for_inserts(index->store.rel, index->shared);
	bwt_wait_for_readers(index);
	return stats;
}

/*
 * Rows inserted since the heap was counted would overstate the index.  And the
 * estimate of hidden entries includes dead rows that had no entry.
 */
static void
correct_tuple_count(BwtIndex *index, double heap_tuple_count,
					IndexBulkDeleteResult *stats)
{
	BwsMeta meta;

	bws_meta_read(&index->store, &meta);
	if (stats->num_index_tuples > heap_tuple_count ||
		(meta.manifest.dead_map.set_count > 0 && !bwt_is_partial_index(index)))
		stats->num_index_tuples = heap_tuple_count;
}

static void
count_pages(BwtIndex *index, IndexBulkDeleteResult *stats)
{
	BlockNumber used_pages = bws_space_count_used(&index->store);

	stats->num_pages = RelationGetNumberOfBlocks(index->store.rel);
	stats->pages_free = stats->num_pages - Min(used_pages, stats->num_pages);

	/* A page is reusable as soon as it is deleted, and may be in use again. */
	stats->pages_deleted = Max(stats->pages_free, stats->pages_newly_deleted);
}

IndexBulkDeleteResult *
bwt_vacuum_cleanup(IndexVacuumInfo *info, IndexBulkDeleteResult *stats)
{
	BwtIndex *index;

	if (info->analyze_only)
		return stats;
	index = bwt_index_open(info->index);

	if (stats != NULL && !info->estimated_count)
		correct_tuple_count(index, info->num_heap_tuples, stats);

	/* A burst of inserts leaves a large reserve, which would count as used. */
	bwt_release_log_reserve(&index->store, index->shared);
	bwt_shrink_file_if_sparse(index, info->strategy,
							  stats != NULL ? stats->num_index_tuples
											: info->index->rd_rel->reltuples);
	bwt_schedule_merges(index);
	if (stats != NULL)
		count_pages(index, stats);
	return stats;
}
