/*
 * lock_yield.c
 *	  Makes a worker abandon a step when a statement waits for its locks.
 *
 * A flush can take longer than the lock_timeout of a schema migration, and all
 * other statements on the table would queue behind that migration.
 */
#include "postgres.h"

#include "storage/proc.h"
#include "utils/rel.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "src/common/lock_yield.h"

#define CHECK_INTERVAL_MILLISECONDS 5

volatile sig_atomic_t bwt_is_yield_check_due;

static TimeoutId timeout_id = MAX_TIMEOUTS; /* until it is registered */
static Oid table_oid;
static Oid index_oid;

static void
handle_timeout(void)
{
	bwt_is_yield_check_due = true;
}

void
bwt_enable_yielding(Relation index)
{
	Assert(index->rd_index != NULL);
	if (timeout_id == MAX_TIMEOUTS)
		timeout_id = RegisterTimeout(USER_TIMEOUT, handle_timeout);
	table_oid = index->rd_index->indrelid;
	index_oid = RelationGetRelid(index);
	enable_timeout_every(
		timeout_id,
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
									CHECK_INTERVAL_MILLISECONDS),
		CHECK_INTERVAL_MILLISECONDS);
}

void
bwt_disable_yielding(void)
{
	if (timeout_id != MAX_TIMEOUTS)
		disable_timeout(timeout_id, /* keep_indicator = */ false);
	bwt_is_yield_check_due = false;
}

/*
 * LockHasWaiters() cannot be used for a lock that may be on the fast path.
 * These reads take no lock: a LOCK's memory stays mapped, and a wrong answer
 * only repeats or prolongs a step.
 */
static bool
is_waiting_for_worker(const volatile PGPROC *proc)
{
	const LOCK *lock = proc->waitLock;
	LOCKMODE mode = proc->waitLockMode;

	if (lock == NULL || lock->tag.locktag_type != LOCKTAG_RELATION ||
		lock->tag.locktag_field1 != MyDatabaseId)
		return false;
	return lock->tag.locktag_field2 == table_oid
			   ? DoLockModesConflict(mode, AccessShareLock)
			   : lock->tag.locktag_field2 == index_oid &&
					 DoLockModesConflict(mode, RowExclusiveLock);
}

void
bwt_yield_to_lock_waiters(void)
{
	if (!INTERRUPTS_CAN_BE_PROCESSED())
		return;
	bwt_is_yield_check_due = false;
	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
		if (is_waiting_for_worker(GetPGProcByNumber(i)))
			ereport(
				ERROR, errcode(BWT_ERRCODE_YIELD),
				errmsg_internal("yielding the locks on index %u", index_oid));
}
