/*
 * prewarm_slot.c
 *	  The shared state of the prewarm worker, of which there is at most one.
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "bwtree_core/atomics.h"
#include "src/common/backoff.h"
#include "src/shmem/prewarm_slot.h"
#include "src/shmem/shmem.h"

#define EXIT_TIMEOUT_MILLISECONDS 5000

typedef struct PrewarmSlot
{
	/* Database OID << 32 | PID, or zero.  The worker sets and clears it. */
	_Atomic uint64 owner;

	/* Set by the worker, and cleared by the launcher. */
	_Atomic Oid finished_database;
} PrewarmSlot;

static PrewarmSlot *slot;

Size
bwt_get_prewarm_slot_size(void)
{
	return sizeof(PrewarmSlot);
}

void
bwt_attach_prewarm_slot(void)
{
	slot = bwt_init_shmem_struct("bwtree prewarm", sizeof(PrewarmSlot));
}

static void
release_slot(int code, Datum arg)
{
	bw_store_release(&slot->owner, 0);
}

bool
bwt_acquire_prewarm_slot(Oid database)
{
	uint64 expected = 0;

	/* Exit callbacks run in reverse, so ours follows the disconnection. */
	Assert(OidIsValid(database) && !OidIsValid(MyDatabaseId));
	if (!bw_compare_exchange(&slot->owner, &expected,
							 (uint64) database << 32 | (uint32) MyProcPid))
		return false;
	on_shmem_exit(release_slot, 0);
	return true;
}

void
bwt_report_prewarm_finished(void)
{
	Assert((uint32) bw_load(&slot->owner) == (uint32) MyProcPid);
	bw_store_release(&slot->finished_database, MyDatabaseId);
}

bool
bwt_consume_prewarm_result(Oid database)
{
	Assert(OidIsValid(database));
	return bw_exchange(&slot->finished_database, InvalidOid) == database;
}

void
bwt_terminate_prewarm_worker(Oid database)
{
	uint64 owner = bw_load(&slot->owner);
	TimestampTz start_time = GetCurrentTimestamp();
	int round = 0;

	Assert(OidIsValid(database));
	if (owner >> 32 != database)
		return;
	kill((pid_t) (uint32) owner, SIGTERM);

	/* DROP DATABASE (FORCE) fails on a process that the user may not signal. */
	while (bw_load(&slot->owner) == owner &&
		   !TimestampDifferenceExceeds(start_time, GetCurrentTimestamp(),
									   EXIT_TIMEOUT_MILLISECONDS))
		bwt_wait_with_backoff(&round, BWT_WAIT_PREWARM_EXIT);
}
