/*
 * compaction.c
 *	  Flushes the log into runs, and merges runs.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "bwtree_core/atomics.h"
#include "src/common/compat.h"
#include "src/common/injection_point.h"
#include "src/index/compaction.h"
#include "src/index/index_lock.h"
#include "src/index/tree_stream.h"
#include "src/shmem/counters.h"
#include "src/shmem/epoch.h"
#include "src/shmem/eviction.h"
#include "src/shmem/group_commit.h"
#include "src/shmem/registry.h"
#include "src/shmem/worker_slots.h"
#include "src/sort/stream.h"
#include "src/storage/flush.h"
#include "src/storage/format.h"
#include "src/storage/merge_plan.h"
#include "src/storage/meta.h"
#include "src/storage/run_merge.h"

/* The length of a merge step that is not part of a statement. */
#define SLICES_PER_MERGE_STEP 8

/* The fewest pages of a slice, which also rewrites the inputs' directories. */
#define MIN_MERGE_SLICE_PAGES 4

#define WHOLE_LOG PG_UINT64_MAX

static uint32
get_merge_step_pages(const BwtIndex *index)
{
	return (uint32) (SLICES_PER_MERGE_STEP * bwt_get_slice_bytes(index) /
					 BLCKSZ);
}

/* Returns the merge's progress in pages, or zero if no merge is due. */
static uint32
perform_merge_step(BwtIndex *index, uint32 max_pages)
{
	BwtShared *shared = index->shared;
	uint32 page_count;

	Assert(bwt_holds_index_lock(index, BWT_LOCK_COMPACTION));
	Assert(!bwt_is_in_epoch());
	bwt_run_test_point("merge-step");
	page_count = bws_merge_step(&index->store,
								bw_load(&shared->vacuum_run_limit), max_pages);
	bwt_add_to_counter(&shared->counts, BWT_COUNT_COMPACTED_PAGES, page_count);
	if (page_count > 0)
		bw_store_relaxed(&shared->error_time, 0);
	else
		bw_store_relaxed(&shared->merge_requested, false);
	return page_count;
}

static bool
exceeds_run_limit(BwtIndex *index)
{
	BwsMeta meta;

	bws_meta_read(&index->store, &meta);
	return meta.manifest.run_count >= BWS_SOFT_RUN_LIMIT;
}

/*
 * Starts a new generation, and gets all entries of the older ones into the log.
 * Returns the log number that they precede.  Inserts continue meanwhile.  An
 * entry of the new generation may precede it too, which is harmless (I12).
 */
static uint64
begin_flush(BwtIndex *index)
{
	BwtShared *shared = index->shared;
	uint64 generation = bw_add(&shared->generations.current, 1) + 1;
	BwsLogPos end;

	/* After the wait, all entries of older generations are in batches. */
	bwt_wait_for_inserts(index->store.rel, shared);
	end = bwt_drain_batches(&index->store, shared);
	shared->closed_generation = generation;
	bw_store_relaxed(&shared->flush_limit, bws_get_log_number(&end));
	return bws_get_log_number(&end);
}

/*
 * Writes up to "max_bytes" of the log before "flush_limit" as a run.  Only when
 * none of that log remains are the closed generations marked as flushed.
 * Returns the bytes written.
 */
static uint64
continue_flush(BwtIndex *index, uint64 flush_limit, uint64 max_bytes,
			   BwtLogRetention retention)
{
	bool keep_recent = retention == BWT_KEEP_RECENT_LOG;
	BwtShared *shared = index->shared;
	uint64 backlog = bwt_get_log_backlog(shared);
	uint64 flushed_bytes = Min(backlog, max_bytes);
	BwsStream *reference_stream;
	uint64 log_start;

	bwt_run_test_point("flush-drained");
	reference_stream = bwt_create_reference_stream(index, flushed_bytes);
	log_start = bws_flush_log(&index->store, flush_limit, max_bytes,
							  keep_recent, reference_stream);
	if (reference_stream != NULL)
		pfree(reference_stream);
	bwt_run_test_point("flush-published");
	bwt_add_to_counter(&shared->counts, BWT_COUNT_FLUSHES, 1);
	bw_store_relaxed(&shared->error_time, 0);
	bw_store_relaxed(&shared->merge_requested, true);
	bw_store_relaxed(&shared->log_start, log_start);
	if (log_start < flush_limit)
		return flushed_bytes;

	/* Release: a backend that evicts based on this value finds the new run. */
	bw_store_release(&shared->generations.flushed_generation,
					 shared->closed_generation);
	bw_store_relaxed(&shared->flush_limit, 0);
	bw_store_relaxed(&shared->flush_requested, false);

	/* Pruning visits the whole tree, so after a slice it is left to eviction.
	 */
	if (keep_recent)
		bwt_cache_prune_flushed_entries(shared, flushed_bytes);
	return flushed_bytes;
}

void
bwt_flush_log(BwtIndex *index, BwtLogRetention retention)
{
	Assert(bwt_holds_index_lock(index, BWT_LOCK_COMPACTION));
	Assert(!bwt_is_in_epoch());

	while (exceeds_run_limit(index) &&
		   perform_merge_step(index, get_merge_step_pages(index)) > 0)
		continue;
	continue_flush(index, begin_flush(index), WHOLE_LOG, retention);
}

static uint64
merge_slice(BwtIndex *index)
{
	uint32 max_pages = (uint32) (bwt_get_slice_bytes(index) / BLCKSZ);

	return (uint64) BLCKSZ *
		   perform_merge_step(index, Max(max_pages, MIN_MERGE_SLICE_PAGES));
}

/* Returns the bytes that the slice processed. */
static uint64
perform_compaction_slice(BwtIndex *index)
{
	bool should_flush = bw_load(&index->shared->flush_requested);
	uint64 flush_limit = bw_load_relaxed(&index->shared->flush_limit);
	uint64 merged_bytes;

	Assert(bwt_holds_index_lock(index, BWT_LOCK_COMPACTION));
	Assert(!bwt_is_in_epoch());
	if (!should_flush)
		return merge_slice(index);
	if (exceeds_run_limit(index) && (merged_bytes = merge_slice(index)) > 0)
		return merged_bytes;

	/* Slices cost an extra merge, and an error would discard such a file. */
	if (bwt_is_file_uncommitted(index->store.rel))
		return continue_flush(index, begin_flush(index), WHOLE_LOG,
							  BWT_KEEP_RECENT_LOG);
	return continue_flush(index,
						  flush_limit != 0 ? flush_limit : begin_flush(index),
						  bwt_get_slice_bytes(index), BWT_KEEP_RECENT_LOG);
}

bool
bwt_try_compaction_slice(BwtIndex *index, uint64 *compacted_bytes)
{
	uint64 bytes;

	if (!bwt_try_acquire_index_lock(index, BWT_LOCK_COMPACTION))
		return false;
	bytes = perform_compaction_slice(index);
	bwt_release_index_lock(index, BWT_LOCK_COMPACTION);
	if (compacted_bytes != NULL)
		*compacted_bytes = bytes;
	return true;
}

/* Releases the lock after one step, so that no flush waits for long. */
static uint32
lock_and_merge_step(BwtIndex *index)
{
	uint32 page_count;

	bwt_acquire_index_lock(index, BWT_LOCK_COMPACTION);
	page_count = perform_merge_step(index, get_merge_step_pages(index));
	bwt_release_index_lock(index, BWT_LOCK_COMPACTION);
	return page_count;
}

bool
bwt_perform_compaction_step(BwtIndex *index)
{
	bool did_work = true;

	bwt_acquire_index_lock(index, BWT_LOCK_COMPACTION);
	if (bw_load(&index->shared->flush_requested))
		bwt_flush_log(index, BWT_KEEP_RECENT_LOG);
	else
		did_work = perform_merge_step(index, get_merge_step_pages(index)) > 0;
	bwt_release_index_lock(index, BWT_LOCK_COMPACTION);
	return did_work;
}

void
bwt_schedule_merges(BwtIndex *index)
{
	int64 page_budget = (int64) (bwt_get_log_limit(index) / BLCKSZ *
								 BWT_COMPACTED_BYTES_PER_LOG_BYTE);
	uint32 page_count;

	if (!bws_merge_is_due(&index->store,
						  bw_load(&index->shared->vacuum_run_limit)) ||
		bwt_worker_request(index->store.rel, index->shared))
		return;
	while (page_budget > 0 && (page_count = lock_and_merge_step(index)) > 0)
	{
		page_budget -= page_count;
		bwt_vacuum_delay_point();
	}
}

void
bwt_compact_index(BwtIndex *index)
{
	bwt_acquire_index_lock(index, BWT_LOCK_COMPACTION);
	bwt_flush_log(index, BWT_FREE_RECENT_LOG);
	bws_start_full_merge(&index->store,
						 bw_load(&index->shared->vacuum_run_limit));
	bwt_release_index_lock(index, BWT_LOCK_COMPACTION);
	while (lock_and_merge_step(index) > 0)
		continue;
}
