/*
 * eviction.c
 *	  Implements the cache's admission and eviction policies.
 *
 * One clock hand sweeps the leaves of all trees, so each leaf has the same time
 * in which to be read again, whichever index or database it belongs to.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "bwtree_core/tree.h"
#include "src/common/wait_event.h"
#include "src/shmem/counters.h"
#include "src/shmem/epoch.h"
#include "src/shmem/eviction.h"
#include "src/shmem/shmem.h"

/* Percentages of the region's size. */
#define ADMIT_ALL_PERCENT 80
#define EVICTION_PERCENT 85
#define ADMIT_NONE_PERCENT 92
#define FORCED_EVICTION_PERCENT 6

/* In a full cache, one read in ADMISSION_ODDS loads its range. */
#define ADMISSION_ODDS 256

/*
 * The interval doubles from INSERTS_PER_TRIM up to MAX_INSERTS_PER_TRIM while
 * eviction frees no memory.
 */
#define INSERTS_PER_TRIM 32
#define MAX_INSERTS_PER_TRIM 1024

/* In a full cache, a tree that has been unused for this time is dropped. */
#define IDLE_MILLISECONDS 10000

/* A tree over this multiple of the flushed log's size is not pruned. */
#define MAX_PRUNE_RATIO 8

#define REPLAY_EVICTION_BACKOFF_MILLISECONDS 500

/* Registry entries that bwt_cache_trim() examines to find a tree. */
#define MAX_ENTRIES_PER_TRIM 64

static uint64
get_region_fraction(uint32 percent)
{
	return bw_region_get_usage(bwt_control->region).total_bytes / 100 * percent;
}

static uint64
get_live_bytes(void)
{
	BwUsage usage = bw_region_get_usage(bwt_control->region);

	return usage.used_bytes - Min(usage.garbage_bytes, usage.used_bytes);
}

bool
bwt_cache_has_capacity(uint64 bytes)
{
	return get_live_bytes() + bytes < get_region_fraction(ADMIT_ALL_PERCENT);
}

bool
bwt_cache_can_admit(void)
{
	return get_live_bytes() < get_region_fraction(ADMIT_NONE_PERCENT);
}

bool
bwt_cache_should_admit(bool *needs_trim)
{
	if (pg_prng_uint32(&pg_global_prng_state) % ADMISSION_ODDS != 0)
		return false;
	*needs_trim = true;
	return bwt_cache_can_admit();
}

/*
 * Idle trees are dropped, because no sweep frees unflushed entries, and nothing
 * will flush an index that is unused or, on a standby, has been dropped.
 */
static bool
is_index_idle(BwtShared *shared)
{
	return (uint32) bw_load_relaxed(&shared->pins) == 0 &&
		   TimestampDifferenceExceeds(bw_load_relaxed(&shared->pinned_at),
									  GetCurrentTimestamp(), IDLE_MILLISECONDS);
}

typedef enum SweepMode
{
	SWEEP_UNREFERENCED, /* spare the leaves read since the last sweep */
	SWEEP_ALL
} SweepMode;

typedef enum SweepResult
{
	SWEEP_NO_TREE,
	SWEEP_WITHIN_TREE,
	SWEEP_FINISHED_TREE
} SweepResult;

/* Sweeps the leaves under one parent, in the tree at the clock hand. */
static SweepResult
advance_clock(SweepMode mode)
{
	bool force = mode == SWEEP_ALL;
	uint32 hand = bw_load_relaxed(&bwt_control->clock_hand);
	BwtShared *shared = &bwt_registry[hand];
	BwtPendingStats pending_stats = {};
	BwTreeContext tree_context = {.thread = bwt_get_thread(),
								  .counts =
									  bwt_get_core_counts(&pending_stats)};
	SweepResult result = SWEEP_NO_TREE;

	bw_epoch_enter(tree_context.thread);
	if ((tree_context.tree = bw_load(&shared->tree)) != NULL)
	{
		result = bw_evict_leaves(&tree_context, &shared->generations, force)
					 ? SWEEP_FINISHED_TREE
					 : SWEEP_WITHIN_TREE;
		bw_add_relaxed(&bwt_control->eviction_sweeps, 1);
		bw_add_relaxed(&bwt_control->leaves_evicted,
					   tree_context.counts[BW_COUNT_EVICTIONS]);
		bwt_report_pending_stats(&pending_stats, &shared->counts);
	}
	bw_epoch_leave(tree_context.thread);

	if (result == SWEEP_FINISHED_TREE && is_index_idle(shared))
		bwt_retire_tree(shared);
	if (result != SWEEP_WITHIN_TREE)
		bw_compare_exchange(&bwt_control->clock_hand, &hand,
							(hand + 1) % bwt_get_registry_count());
	return result;
}

bool
bwt_cache_trim(void)
{
	uint64 initial_bytes = get_live_bytes();

	if (initial_bytes < get_region_fraction(EVICTION_PERCENT))
		return true;
	for (int i = 0; i < MAX_ENTRIES_PER_TRIM &&
					advance_clock(SWEEP_UNREFERENCED) == SWEEP_NO_TREE;
		 i++)
		continue;
	bw_collect_garbage(bwt_get_thread());
	return get_live_bytes() < initial_bytes;
}

bool
bwt_cache_trim_for_replay(void)
{
	bwt_cache_trim();
	return bwt_cache_can_admit();
}

void
bwt_cache_trim_periodically(void)
{
	static uint32 interval = INSERTS_PER_TRIM;
	static uint32 insert_count;

	if (likely(++insert_count < interval))
		return;
	insert_count = 0;

	/* The cache may be full of unflushed entries, which cannot be evicted. */
	interval = bwt_cache_trim() ? INSERTS_PER_TRIM
								: Min(2 * interval, MAX_INSERTS_PER_TRIM);
}

/* Without pruning, an index that is only written would fill the cache. */
void
bwt_cache_prune_flushed_entries(BwtShared *shared, uint64 flushed_bytes)
{
	BwtPendingStats pending_stats = {};
	BwTreeContext tree_context = {.thread = bwt_get_thread(),
								  .counts =
									  bwt_get_core_counts(&pending_stats)};
	bool finished =
		bwt_get_tree_bytes(shared) > MAX_PRUNE_RATIO * flushed_bytes;

	while (!finished)
	{
		CHECK_FOR_INTERRUPTS();
		bw_epoch_enter(tree_context.thread);
		tree_context.tree = bw_load(&shared->tree);
		finished =
			tree_context.tree == NULL ||
			bw_prune_flushed_entries(&tree_context, &shared->generations);
		bw_epoch_leave(tree_context.thread);
		bw_collect_garbage(tree_context.thread);
	}
	bwt_report_pending_stats(&pending_stats, &shared->counts);
}

/* Evicts recently read leaves too, for at most one revolution of the clock. */
static void
force_eviction(void)
{
	uint64 target_bytes =
		get_live_bytes() -
		Min(get_live_bytes(), get_region_fraction(FORCED_EVICTION_PERCENT));

	for (uint32 swept_count = 0; swept_count <= bwt_get_registry_count() &&
								 get_live_bytes() > target_bytes;)
	{
		SweepResult result = advance_clock(SWEEP_ALL);

		swept_count += result != SWEEP_WITHIN_TREE;
		if (result != SWEEP_NO_TREE)
			bw_collect_garbage(bwt_get_thread());
		CHECK_FOR_INTERRUPTS();
	}
}

/* On a standby, nothing may be evictable until the primary flushes. */
bool
bwt_cache_evict_for_replay(void)
{
	_Atomic TimestampTz *failed_at = &bwt_control->replay_eviction_failed_at;
	uint64 initial_bytes = get_live_bytes();

	if (!TimestampDifferenceExceeds(bw_load_relaxed(failed_at),
									GetCurrentTimestamp(),
									REPLAY_EVICTION_BACKOFF_MILLISECONDS))
		return false;
	force_eviction();
	if (get_live_bytes() + get_region_fraction(1) < initial_bytes)
		return true;
	bw_store_relaxed(failed_at, GetCurrentTimestamp());
	return false;
}

/*
 * Frees unflushed entries, which eviction cannot.  The log of a dropped tree is
 * replayed only as far as the cache has space for it.
 */
static void
drop_largest_trees(void)
{
	uint64 max_bytes = 0;
	uint64 freed_bytes = 0;

	for (uint32 i = 0; i < bwt_get_registry_count(); i++)
	{
		uint64 bytes = bwt_get_tree_bytes(&bwt_registry[i]);

		max_bytes = Max(max_bytes, bytes);
	}
	for (uint32 i = 0;
		 i < bwt_get_registry_count() &&
		 freed_bytes < get_region_fraction(FORCED_EVICTION_PERCENT);
		 i++)
	{
		if (bwt_get_tree_bytes(&bwt_registry[i]) <= max_bytes / 2)
			continue;
		freed_bytes += bwt_retire_tree(&bwt_registry[i]);
		bw_add_relaxed(&bwt_control->trees_evicted, 1);
	}
}

void
bwt_cache_reclaim_memory(int *attempt)
{
	bw_add_relaxed(&bwt_control->memory_waits, *attempt == 0);

	/* On attempt 0, collecting the garbage may suffice. */
	if (*attempt == 1)
		force_eviction();
	else if (*attempt > 1)
		drop_largest_trees();
	(void) bwt_wait_for_epochs(BWT_NO_TIMEOUT, BWT_WAIT_CACHE_MEMORY);
	CHECK_FOR_INTERRUPTS();
	++*attempt;
}
