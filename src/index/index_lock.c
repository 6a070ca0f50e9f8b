/*
 * index_lock.c
 *	  Acquires an index's exclusive locks, and releases them in an abort.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/wait_event.h"

#include "bwtree_core/atomics.h"
#include "src/common/backoff.h"
#include "src/common/compat.h"
#include "src/common/wait_event.h"
#include "src/index/index_lock.h"
#include "src/key/key_types.h"
#include "src/shmem/epoch.h"
#include "src/storage/format.h"

/* A variable that bwt_try_set_owner() has set, for an abort to clear. */
typedef struct OwnedVariable
{
	_Atomic uint64 *owner;
	SubTransactionId subxact;
} OwnedVariable;

static OwnedVariable owned_variables[BWT_MAX_NESTING];
static int owned_count;

bool
bwt_try_set_owner(_Atomic uint64 *owner, uint64 value)
{
	uint64 expected = 0;

	bwt_check_nesting_depth(owned_count);
	if (!bw_compare_exchange(owner, &expected, value))
		return false;
	owned_variables[owned_count++] =
		(OwnedVariable){owner, GetCurrentSubTransactionId()};
	return true;
}

void
bwt_clear_owner(_Atomic uint64 *owner)
{
	int i = 0;

	while (i < owned_count && owned_variables[i].owner != owner)
		i++;
	if (i == owned_count)
		elog(ERROR, "bwtree owner variable was not set by this backend");
	owned_variables[i] = owned_variables[--owned_count];
	bw_store_release(owner, 0);
}

void
bwt_lock_index_tuple(Relation rel, ItemPointer tag)
{
	int nest_level;

	if (bwt_conditional_lock_tuple(rel, tag, ExclusiveLock))
		return;
	nest_level = NewGUCNestLevel();
	(void) set_config_option("lock_timeout", "0", PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
	LockTuple(rel, tag, ExclusiveLock);
	AtEOXact_GUC(true, nest_level);
}

/*
 * Returns the TID for LockTuple().  The server locks no tuples of an index, so
 * the tag conflicts with no other use.
 */
static ItemPointerData
get_lock_tag(BwtLockKind kind)
{
	ItemPointerData tag;

	ItemPointerSet(&tag, BWS_META_BLOCK, FirstOffsetNumber + kind);
	return tag;
}

/*
 * Returns false in autovacuum workers: the deadlock check cancels one that
 * blocks a lock request for deadlock_timeout, so they hold only the owner PID.
 */
static bool
should_hold_heavyweight_lock(void)
{
	return MyBackendType != B_AUTOVAC_WORKER;
}

/*
 * The heavyweight lock gives a fair queue and deadlock detection.  It does not
 * exclude the processes of one parallel query; the owner PID does (I8).
 */
static bool
acquire_lock_and_owner(BwtIndex *index, BwtLockKind kind, bool wait)
{
	Relation rel = index->store.rel;
	_Atomic uint64 *owner_pid = &index->shared->owner_pids[kind];
	ItemPointerData tag = get_lock_tag(kind);
	int round = 0;
	bool acquired;

	if (wait && bwt_holds_index_lock(index, kind))
		bwt_report_nested_write_error(rel);
	if (wait)
		bwt_lock_index_tuple(rel, &tag);
	else if (bw_load(owner_pid) != 0 ||
			 !bwt_conditional_lock_tuple(rel, &tag, ExclusiveLock))
		return false;

	while (!(acquired = bwt_try_set_owner(owner_pid, MyProcPid)) && wait)
		bwt_wait_with_backoff(&round, kind == BWT_LOCK_TREE_OPEN
										  ? BWT_WAIT_TREE_OPEN
										  : BWT_WAIT_COMPACTION);
	if (!acquired || !should_hold_heavyweight_lock())
		UnlockTuple(rel, &tag, ExclusiveLock);
	return acquired;
}

/* Compaction locks the key types first; key_types.c says why. */
static bool
acquire_types_and_lock(BwtIndex *index, BwtLockKind kind, bool wait)
{
	List *types;

	if (kind != BWT_LOCK_COMPACTION)
		return acquire_lock_and_owner(index, kind, wait);
	if (!bwt_lock_key_types(index->store.rel, wait, &types))
		return false;
	if (!acquire_lock_and_owner(index, kind, wait))
	{
		bwt_unlock_key_types(types);
		return false;
	}
	index->locked_types = types;
	return true;
}

void
bwt_acquire_index_lock(BwtIndex *index, BwtLockKind kind)
{
	/*
	 * The lock order forbids waiting for either lock in an epoch, but a
	 * comparator that calls bwtree_check() does so for the compaction lock.
	 */
	Assert(kind == BWT_LOCK_COMPACTION || !bwt_is_in_epoch());
	(void) acquire_types_and_lock(index, kind, /* wait = */ true);
}

bool
bwt_try_acquire_index_lock(BwtIndex *index, BwtLockKind kind)
{
	return acquire_types_and_lock(index, kind, /* wait = */ false);
}

void
bwt_release_index_lock(BwtIndex *index, BwtLockKind kind)
{
	ItemPointerData tag = get_lock_tag(kind);

	Assert(bwt_holds_index_lock(index, kind));
	bwt_clear_owner(&index->shared->owner_pids[kind]);
	if (should_hold_heavyweight_lock())
		UnlockTuple(index->store.rel, &tag, ExclusiveLock);
	if (kind == BWT_LOCK_COMPACTION)
		bwt_unlock_key_types(index->locked_types);
}

void
bwt_release_on_abort(SubTransactionId subxact)
{
	bwt_unwind_epochs(subxact);
	for (int i = owned_count - 1; i >= 0; i--)
		if (owned_variables[i].subxact >= subxact)
			bwt_clear_owner(owned_variables[i].owner);
}
