/*
 * index_lock.h
 *	  Acquires an index's exclusive locks, and releases them in an abort.
 *
 * Lock order
 *
 * A backend that has the table and the index locked acquires the following
 * from top to bottom, skipping any that it does not need.
 *
 * 1. Unique-key lock (heavyweight; unique.c).  It is held across insert
 *	  attempts, each of which may have to open the tree.
 * 2. Composite key types (AccessShareLock; key_types.c).  Acquiring lock 4
 *	  locks them first, and so does replay.
 * 3. Tree-open lock.  It is held to replace the tree, or for one slice of
 *	  replay.
 * 4. Compaction lock.  Scans and inserts only try it.
 * 5. Insert slot (epoch.h).
 * 6. Epoch.  Entering 5 and 6 never blocks, but holders of locks 1 to 4 wait
 *	  for other backends to leave them.  So a backend in an epoch must not wait
 *	  for locks 1 to 4, nor for a transaction (I12).
 * 7. BWT_REGISTRY_LOCK, BWT_WORKERS_LOCK or a lock of range_table.c, never two.
 * 8. Log lock, of one index at a time.  Resetting a registry entry acquires it
 *	  under BWT_REGISTRY_LOCK.
 * 9. Buffer locks, in the order that src/storage/page.h gives.
 *
 * Retiring a tree enters an epoch under BWT_REGISTRY_LOCK, but leaves it
 * without waiting for anything.  No comparator is called under 7 to 9.
 *
 * VACUUM also waits for readers (reader.h), while it holds none of the above.
 * A reader stops blocking VACUUM before it waits for the tree-open lock.
 *
 * A comparator that reads a bwtree index starts again at 2, under its caller's
 * locks.  If it is in an epoch, it only tries locks 2 and 3, and reads the file
 * alone if it finds no tree.
 *
 * Locks 3 and 4 each consist of a heavyweight lock and an owner PID (I8).
 * Waits for an owner PID, an insert slot, an epoch or a reader are polled: they
 * can be cancelled, but the deadlock detector does not see them.
 */
#ifndef BWT_INDEX_LOCK_H
#define BWT_INDEX_LOCK_H

#include "miscadmin.h"

#include "src/index/handle.h"
#include "src/shmem/registry.h"

/*
 * Exclusively locks the tuple "tag" of the index "rel".  btree has no such
 * lock, so lock_timeout does not apply to the wait.
 */
extern void bwt_lock_index_tuple(Relation rel, ItemPointer tag);

/*
 * Acquires the lock "kind"; for BWT_LOCK_COMPACTION, after the key types.
 * Raises an error if this backend already holds it, as the caller of a
 * comparator may.
 */
extern void bwt_acquire_index_lock(BwtIndex *index, BwtLockKind kind);

/* Like bwt_acquire_index_lock(), but returns false instead of waiting. */
extern bool bwt_try_acquire_index_lock(BwtIndex *index, BwtLockKind kind);

/* Releases the lock and the key types.  An abort does so too. */
extern void bwt_release_index_lock(BwtIndex *index, BwtLockKind kind);

static inline bool
bwt_holds_index_lock(const BwtIndex *index, BwtLockKind kind)
{
	return bw_load(&index->shared->owner_pids[kind]) == (uint64) MyProcPid;
}

/*
 * Sets *owner to "value" if it is zero, and returns whether it did.  The value
 * stays until bwt_clear_owner(), or until the current subtransaction aborts.
 */
extern bool bwt_try_set_owner(_Atomic uint64 *owner, uint64 value);

/* Zeroes *owner, which this backend must have set. */
extern void bwt_clear_owner(_Atomic uint64 *owner);

/*
 * Leaves the epochs and clears the owner variables of "subxact" and its
 * children.  The server releases their heavyweight locks.  Cannot fail.
 */
extern void bwt_release_on_abort(SubTransactionId subxact);

#endif
