/*
 * tree_open.c
 *	  Publishes a tree for an index's file.
 *
 * A tree begins as one partial leaf, and is usable at once: it records which
 * part of the log it lacks, and reads make up for that until log_replay.c has
 * applied it (I13).  So opening takes the same time for any log.
 */
#include "postgres.h"

#include "src/common/injection_point.h"
#include "src/index/index_lock.h"
#include "src/index/tree_open.h"
#include "src/index/tree_state.h"
#include "src/shmem/counters.h"
#include "src/shmem/epoch.h"
#include "src/shmem/eviction.h"
#include "src/shmem/group_commit.h"
#include "src/shmem/registry.h"
#include "src/shmem/shmem.h"
#include "src/shmem/worker_slots.h"
#include "src/storage/format.h"
#include "src/storage/log.h"
#include "src/storage/meta.h"

/* Limit on calls of bwt_cache_reclaim_memory() for one tree. */
#define MAX_RECLAIM_ATTEMPTS 4

#define MAX_UNSWEPT_SLICES 2

typedef enum TreeStatus
{
	TREE_UNUSABLE,
	TREE_UNSWEPT,	  /* in recovery, it lacks a VACUUM that can be applied */
	TREE_PROMOTED,	  /* it is from recovery, which has ended */
	TREE_LOG_FLUSHED, /* usable, but its generations are out of date */
	TREE_USABLE
} TreeStatus;

typedef struct FileState
{
	bool in_recovery;
	BwsMeta meta;
} FileState;

/*
 * In this order, so that if recovery has ended, the metapage shows every VACUUM
 * that it replayed.  None of those could drop the tree.
 */
static void
read_file_state(BwtIndex *index, FileState *file_state)
{
	file_state->in_recovery = RecoveryInProgress();
	bws_meta_read(&index->store, &file_state->meta);
}

/* Requires an epoch. */
static TreeStatus
get_tree_status(BwTree *tree, const FileState *file_state)
{
	const BwsManifest *manifest = &file_state->meta.manifest;
	BwtTreeMetadata *metadata;

	if (tree == NULL)
		return TREE_UNUSABLE;
	metadata = bwt_get_tree_metadata(tree);
	if (!bw_load(&metadata->in_recovery))
		return TREE_USABLE;
	if (file_state->in_recovery && bwt_lacks_only_last_vacuum(tree, manifest))
		return TREE_UNSWEPT;
	if (bw_load(&metadata->vacuum_count) < manifest->vacuum_count)
		return TREE_UNUSABLE;
	if (!file_state->in_recovery)
		return TREE_PROMOTED;
	return bw_load_relaxed(&metadata->log_start) <
				   bws_get_log_number(&manifest->log_start)
			   ? TREE_LOG_FLUSHED
			   : TREE_USABLE;
}

/*
 * A standby is not notified of a flush.  So it closes a generation at the
 * tree's max_log_position, and marks that generation as flushed once log_start
 * has passed the position.
 */
static void
advance_standby_generations(BwGenerations *generations,
							BwtTreeMetadata *metadata, uint64 log_start)
{
	bool is_all_flushed = metadata->max_log_position <= log_start;

	if (metadata->closed_at != 0 && metadata->closed_at <= log_start)
	{
		bw_store_release(&generations->flushed_generation,
						 metadata->closed_generation);
		metadata->closed_at = 0;
	}
	if (metadata->closed_at == 0 || is_all_flushed)
	{
		metadata->closed_generation = bw_add(&generations->current, 1) + 1;
		metadata->closed_at = metadata->max_log_position;
	}
	if (is_all_flushed)
		bw_store_release(&generations->flushed_generation,
						 metadata->closed_generation);
	bw_store_relaxed(&metadata->log_start, log_start);
}

/* Returns the log's end, after all earlier inserts have reached the log. */
static uint64
find_complete_log_end(BwtIndex *index)
{
	BwsLogPos end;

	if (RecoveryInProgress())
		end = bws_log_find_end(&index->store);
	else
		end = bwt_drain_batches(&index->store, index->shared);
	return bws_get_log_number(&end);
}

/* Returns NULL if the cache has no space, even after eviction. */
static BwTree *
create_tree(BwLeafKind leaf_kind)
{
	for (int attempt = 0;; bwt_cache_reclaim_memory(&attempt))
	{
		BwTree *tree;

		bwt_enter_epoch();
		tree =
			bw_tree_create(bwt_get_thread(), BW_DEFAULT_NODE_LIMITS, leaf_kind);
		bwt_leave_epoch();
		if (tree != NULL || attempt == MAX_RECLAIM_ATTEMPTS)
			return tree;
	}
}

/* Replaces the shared tree by an empty one that lacks the live log (I13). */
static bool
open_new_tree(BwtIndex *index)
{
	bool in_recovery = RecoveryInProgress();
	BwsMeta meta;
	uint64 log_start;
	uint64 log_end;
	BwTree *tree;
	BwtTreeMetadata *metadata;

	/* The drain is complete only after inserts into the old tree have ended. */
	bwt_drop_tree(index->shared);
	bwt_wait_for_inserts(index->store.rel, index->shared);
	bws_meta_read(&index->store, &meta);
	log_start = bws_get_log_number(&meta.manifest.log_start);
	log_end = find_complete_log_end(index);
	bwt_run_test_point("open-drained");

	tree = create_tree(meta.manifest.run_count == 0 && log_start == log_end
						   ? BW_COMPLETE_LEAF
						   : BW_PARTIAL_LEAF);
	if (tree == NULL)
		return false;
	metadata = bwt_get_tree_metadata(tree);
	*metadata = (BwtTreeMetadata){.vacuum_count = meta.manifest.vacuum_count,
								  .was_opened_in_recovery = in_recovery,
								  .in_recovery = in_recovery,
								  .replay_end = log_end,
								  .applied_number = log_start,
								  .applied_position = meta.manifest.log_start,
								  .log_start = log_start};
	SpinLockInit(&metadata->position_lock);
	bw_store_release(&index->shared->tree, tree);
	bwt_add_to_counter(&index->shared->counts, BWT_COUNT_TREE_OPENS, 1);
	return true;
}

/* Makes the shared tree usable, in place if possible. */
static bool
update_tree(BwtIndex *index)
{
	FileState file_state;
	BwTree *tree;
	TreeStatus status;

	Assert(bwt_holds_index_lock(index, BWT_LOCK_TREE_OPEN));
	read_file_state(index, &file_state);
	bwt_run_test_point("open-meta-read");
	bwt_enter_epoch();
	tree = bw_load(&index->shared->tree);
	status = get_tree_status(tree, &file_state);
	if (status == TREE_PROMOTED)
	{
		BwtTreeMetadata *metadata = bwt_get_tree_metadata(tree);

		/* Nothing can be inserted into this tree before the second store. */
		bw_store_release(&metadata->replay_end, find_complete_log_end(index));
		bw_store_release(&metadata->in_recovery, false);
	}
	else if (status == TREE_LOG_FLUSHED)
		advance_standby_generations(
			&index->shared->generations, bwt_get_tree_metadata(tree),
			bws_get_log_number(&file_state.meta.manifest.log_start));
	bwt_leave_epoch();
	return status == TREE_UNUSABLE ? open_new_tree(index)
								   : status != TREE_UNSWEPT;
}

/*
 * Until the worker has swept the tree, each scan sorts the live log for itself.
 * Returns false if that would cost more than losing the tree.
 */
static bool
try_delegate_sweep(BwtIndex *index, const BwsManifest *manifest)
{
	return find_complete_log_end(index) -
				   bws_get_log_number(&manifest->log_start) <=
			   MAX_UNSWEPT_SLICES * bwt_get_slice_bytes(index) &&
		   bwt_worker_request(index->store.rel, index->shared);
}

bool
bwt_tree_open(BwtIndex *index, uint64 *log_end)
{
	FileState file_state;
	TreeStatus status;
	bool is_open;

	read_file_state(index, &file_state);
	if (log_end != NULL)
		*log_end = RecoveryInProgress() ? find_complete_log_end(index) : 0;
	bwt_enter_epoch();
	status = get_tree_status(bw_load(&index->shared->tree), &file_state);
	bwt_leave_epoch();
	if (status == TREE_USABLE)
		return true;
	if (status == TREE_UNSWEPT)
	{
		if (try_delegate_sweep(index, &file_state.meta.manifest))
			return false;
		bwt_drop_tree(index->shared);
	}

	/* The lock's holder may be waiting for our epoch, to reclaim memory. */
	if (status != TREE_LOG_FLUSHED && !bwt_is_in_epoch())
		bwt_acquire_index_lock(index, BWT_LOCK_TREE_OPEN);
	else if (!bwt_try_acquire_index_lock(index, BWT_LOCK_TREE_OPEN))
		return status == TREE_LOG_FLUSHED;
	is_open = update_tree(index);
	bwt_release_index_lock(index, BWT_LOCK_TREE_OPEN);
	return is_open;
}
