/*
 * tree_state.h
 *	  Defines a tree's metadata, and finds an index's shared tree.
 */
#ifndef BWT_TREE_STATE_H
#define BWT_TREE_STATE_H

#include "access/xlog.h"
#include "storage/spin.h"

#include "bwtree_core/tree.h"
#include "src/index/handle.h"
#include "src/shmem/epoch.h"
#include "src/storage/format.h"

/*
 * Kept in each tree.  The tree lacks the log's entries from applied_position up
 * to replay_end; or, in recovery, up to the end of the log.  That is its
 * "unapplied log" (I13).
 */
typedef struct BwtTreeMetadata
{
	/*
	 * The file's, from before the log was read; or that of the last sweep,
	 * which stores it under the tree-open lock, after renewing the tree's
	 * serial.
	 */
	_Atomic uint64 vacuum_count;

	bool was_opened_in_recovery; /* constant */

	/*
	 * Inserts maintain the tree from replay_end on, once in_recovery is clear.
	 * Both change at most once, after promotion, under the tree-open lock.
	 */
	_Atomic bool in_recovery;
	_Atomic uint64 replay_end;

	/* Advanced under position_lock; as a log number for reads without it. */
	_Atomic uint64 applied_number;
	BwsLogPos applied_position;
	slock_t position_lock;

	/*
	 * The other fields serve in recovery, and are written under the tree-open
	 * lock.  No applied entry begins at or beyond max_log_position, even after
	 * an error.  The generations before closed_generation are flushed once the
	 * log's start reaches closed_at, if that is not zero.
	 */
	uint64 max_log_position;
	uint64 closed_generation;
	uint64 closed_at;
	_Atomic uint64 log_start; /* when the generations were last advanced */
} BwtTreeMetadata;

static_assert(sizeof(BwtTreeMetadata) <= BW_TREE_METADATA_BYTES,
			  "the metadata must fit in a tree");

static inline BwtTreeMetadata *
bwt_get_tree_metadata(BwTree *tree)
{
	return bw_tree_get_metadata(tree);
}

/*
 * Whether the tree is one VACUUM behind "manifest", and that has the VACUUM's
 * TIDs, so that a standby can sweep the tree.
 */
static inline bool
bwt_lacks_only_last_vacuum(BwTree *tree, const BwsManifest *manifest)
{
	return bw_load(&bwt_get_tree_metadata(tree)->vacuum_count) + 1 ==
			   manifest->vacuum_count &&
		   manifest->dead_map.vacuum_set_version != 0;
}

/*
 * Returns the log number up to which a read needs the log's entries.
 * "snapshot_end" is the log's end after a snapshot that was taken in recovery,
 * and otherwise zero.
 */
static inline uint64
bwt_get_required_log_end(BwTree *tree, uint64 snapshot_end)
{
	uint64 replay_end = bw_load(&bwt_get_tree_metadata(tree)->replay_end);

	return Max(replay_end, snapshot_end);
}

/*
 * Whether the tree lacks log entries that a read needs.  Call this before
 * reading a leaf, since replay may apply an entry between the two reads.
 */
static inline bool
bwt_has_unapplied_log(BwTree *tree, uint64 snapshot_end)
{
	return bw_load(&bwt_get_tree_metadata(tree)->applied_number) <
		   bwt_get_required_log_end(tree, snapshot_end);
}

/*
 * Points index->tree_context at the shared tree.  Requires an epoch.  Returns
 * false if there is none that can be used: leave the epoch, and call
 * bwt_tree_open().
 */
static inline bool
bwt_tree_find(BwtIndex *index)
{
	BwTree *tree = bw_load(&index->shared->tree);

	Assert(bwt_is_in_epoch());

	/* After promotion, the tree needs a replay_end first (I16). */
	if (tree == NULL ||
		unlikely(bw_load(&bwt_get_tree_metadata(tree)->in_recovery) &&
				 !RecoveryInProgress()))
		return false;

	/* Callers copy the struct next, and a store would stall those loads. */
	if (index->tree_context.tree != tree)
		index->tree_context.tree = tree;
	return true;
}

/*
 * Enters an epoch, and fills in "tree_context" for the shared tree.  That is a
 * copy, since a comparator may read this index and find another tree.  Call
 * bwt_leave_epoch() when done.  Returns false, outside the epoch, if there is
 * no tree that can be used.
 */
static inline bool
bwt_enter_tree(BwtIndex *index, BwTreeContext *tree_context)
{
	bwt_enter_epoch();
	if (unlikely(!bwt_tree_find(index)))
	{
		bwt_leave_epoch();
		return false;
	}
	*tree_context = index->tree_context;
	return true;
}

#endif
