/*
 * tree_sweep.c
 *	  Removes the entries of vacuumed rows from the shared tree.
 *
 * Other backends have copies of such entries, and may yet act on them.  Replay,
 * overlays and kills are tied to the tree's serial, so a sweep renews that.  A
 * load is made within one epoch, so a sweep waits for the current epochs.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "src/common/injection_point.h"
#include "src/common/lock_yield.h"
#include "src/index/dead/dead_tids.h"
#include "src/index/dead/tree_sweep.h"
#include "src/index/index_lock.h"
#include "src/index/log_replay.h"
#include "src/index/tree_state.h"
#include "src/key/key_types.h"
#include "src/shmem/eviction.h"
#include "src/storage/meta.h"

#define LEAVES_PER_EPOCH 64

/* A backend may stay in an epoch for any time, even for another index. */
#define EPOCH_TIMEOUT_MILLISECONDS 1000

#define FILTER_BITS_PER_TID 16

/* A bit for each hash of a TID in the list, which saves most searches. */
typedef struct TidFilter
{
	const BwsTidList *list;
	uint8 *bits;
	int hash_shift;
} TidFilter;

static uint64
get_filter_bit(const TidFilter *filter, uint64 tid)
{
	return tid * UINT64CONST(0x9E3779B97F4A7C15) >> filter->hash_shift;
}

static TidFilter
build_tid_filter(const BwsTidList *list)
{
	uint64 bit_count =
		pg_nextpower2_64(((uint64) list->count + 1) * FILTER_BITS_PER_TID);
	TidFilter filter = {list, palloc0(bit_count / 8),
						64 - pg_leftmost_one_pos64(bit_count)};

	for (uint32 i = 0; i < list->count; i++)
	{
		uint64 bit = get_filter_bit(&filter, list->tids[i]);

		filter.bits[bit / 8] |= 1 << bit % 8;
	}
	return filter;
}

static bool
is_tid_in_filter(void *arg, uint64 tid)
{
	const TidFilter *filter = arg;
	uint64 bit = get_filter_bit(filter, tid);

	return (filter->bits[bit / 8] >> bit % 8 & 1) &&
		   bwt_find_tid(filter->list, tid) != NULL;
}

/*
 * Ends all uses of the old serial.  Returns false if there is no tree, or after
 * a timeout.
 */
static bool
renew_serial(BwtIndex *index)
{
	BwTreeContext tree_context;

	if (!bwt_enter_tree(index, &tree_context))
		return false;
	bw_tree_renew_serial(tree_context.thread, tree_context.tree);
	bwt_leave_epoch();
	return bwt_wait_for_epochs(EPOCH_TIMEOUT_MILLISECONDS, BWT_WAIT_READERS);
}

/* Returns false if the tree is dropped meanwhile. */
static bool
sweep_leaves(BwtIndex *index, BwSweep *sweep)
{
	int reclaim_attempt = 0;
	BwTreeContext tree_context;

	while (!sweep->done && bwt_enter_tree(index, &tree_context))
	{
		BwStatus status =
			bw_sweep_leaves(sweep, &tree_context, LEAVES_PER_EPOCH);

		bwt_leave_epoch();
		if (status == BW_NO_MEMORY)
			bwt_cache_reclaim_memory(&reclaim_attempt);
		else
			reclaim_attempt = 0;
		bwt_check_for_interrupts();
		bwt_run_test_point("sweep-step");
	}
	return sweep->done;
}

/*
 * The first renewal stops whatever could add a dead entry behind the sweep. The
 * second stops the kills of entries that were copied during it.  The tree-open
 * lock keeps any other tree from taking this one's place.
 */
static bool
try_sweep_tree(BwtIndex *index, BwSweep *sweep, uint64 vacuum_count)
{
	BwTreeContext tree_context;
	bool is_swept;
	List *types;

	Assert(bwt_holds_index_lock(index, BWT_LOCK_TREE_OPEN));
	if (!bwt_try_lock_key_types(index->store.rel, &types))
		return false;
	is_swept = renew_serial(index) && sweep_leaves(index, sweep) &&
			   renew_serial(index);
	bwt_unlock_key_types(types);
	if (!is_swept || !bwt_enter_tree(index, &tree_context))
		return false;
	bw_store_release(&bwt_get_tree_metadata(tree_context.tree)->vacuum_count,
					 vacuum_count);
	bwt_leave_epoch();
	return true;
}

static bool
try_sweep_list(BwtIndex *index, const BwsTidList *list, uint64 vacuum_count)
{
	TidFilter filter = build_tid_filter(list);
	BwSweep sweep = {.is_dead = is_tid_in_filter, .arg = &filter};
	bool is_swept = try_sweep_tree(index, &sweep, vacuum_count);

	pfree(filter.bits);
	return is_swept;
}

/* Whether there is a tree, with the log applied at least up to "log_number". */
static bool
is_log_applied(BwtIndex *index, uint64 log_number)
{
	BwTreeContext tree_context;
	bool is_applied;

	if (!bwt_enter_tree(index, &tree_context))
		return false;
	is_applied = !bwt_has_unapplied_log(tree_context.tree, log_number);
	bwt_leave_epoch();
	return is_applied;
}

/*
 * The unapplied log may have dead entries.  A tree that has one is dropped,
 * which costs little, since it has loaded nothing.
 */
void
bwt_sweep_tree(BwtIndex *index, const BwsTidList *list, BwTidPredicate is_dead,
			   void *arg)
{
	BwSweep sweep = {.is_dead = is_dead, .arg = arg};
	BwsMeta meta;

	Assert(!bwt_is_in_epoch() && !RecoveryInProgress());
	bws_meta_read(&index->store, &meta);
	bwt_acquire_index_lock(index, BWT_LOCK_TREE_OPEN);
	if (!is_log_applied(index, 0) ||
		!(list != NULL
			  ? try_sweep_list(index, list, meta.manifest.vacuum_count)
			  : try_sweep_tree(index, &sweep, meta.manifest.vacuum_count)))
		bwt_drop_tree(index->shared);
	bwt_release_index_lock(index, BWT_LOCK_TREE_OPEN);
}

static bool
lacks_last_vacuum(BwtIndex *index, BwsMeta *meta)
{
	BwTreeContext tree_context;
	bool result;

	bws_meta_read(&index->store, meta);
	if (!bwt_enter_tree(index, &tree_context))
		return false;
	result = bwt_lacks_only_last_vacuum(tree_context.tree, &meta->manifest);
	bwt_leave_epoch();
	return result;
}

/*
 * All dead entries precede vacuum_log_start.  No entry with a reused TID is in
 * the tree, since neither replay nor a load goes beyond a VACUUM that the tree
 * lacks (I16).
 */
void
bwt_apply_replayed_vacuum(BwtIndex *index)
{
	BwsTidList list;
	BwsMeta meta;

	if (!lacks_last_vacuum(index, &meta))
		return;
	bwt_acquire_index_lock(index, BWT_LOCK_TREE_OPEN);
	if (lacks_last_vacuum(index, &meta))
	{
		uint64 log_number = meta.manifest.dead_map.vacuum_log_start;

		bwt_replay_log_until(index, log_number);
		if (!is_log_applied(index, log_number) ||
			!bws_read_vacuumed_tids(&index->store, &meta.manifest, &list) ||
			!try_sweep_list(index, &list, meta.manifest.vacuum_count))
			bwt_drop_tree(index->shared);
	}
	bwt_release_index_lock(index, BWT_LOCK_TREE_OPEN);
}
