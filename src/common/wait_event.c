/*
 * wait_event.c
 *	  Registers the names of wait events.
 */
#include "postgres.h"

#include "src/common/compat.h"
#include "src/common/wait_event.h"

static const char *const wait_event_names[BWT_WAIT_COUNT] = {
	[BWT_WAIT_CACHE_MEMORY] = "BwtreeCacheMemory",
	[BWT_WAIT_COMPACTION] = "BwtreeCompaction",
	[BWT_WAIT_TREE_OPEN] = "BwtreeTreeOpen",
	[BWT_WAIT_WRITERS] = "BwtreeWriters",
	[BWT_WAIT_READERS] = "BwtreeReaders",
	[BWT_WAIT_TRUNCATE] = "BwtreeTruncate",
	[BWT_WAIT_WRITE_STALL] = "BwtreeWriteStall",
	[BWT_WAIT_PARALLEL_SCAN] = "BwtreeParallelScan",
	[BWT_WAIT_PREWARM_EXIT] = "BwtreePrewarmExit",
	[BWT_WAIT_WORKER_IDLE] = "BwtreeWorkerIdle"};

static const uint32 *wait_events;

/*
 * Under EXEC_BACKEND each child process calls this too, and must not allocate
 * again.
 */
void
bwt_attach_wait_events(uint32 shared_events[BWT_WAIT_COUNT])
{
	Assert(LWLockHeldByMe(AddinShmemInitLock));
	for (BwtWait wait = 0; wait < BWT_WAIT_COUNT; wait++)
	{
		if (shared_events[wait] == 0)
			shared_events[wait] = bwt_create_wait_event(
				wait_event_names[wait], wait == BWT_WAIT_WORKER_IDLE);
		bwt_register_wait_event(shared_events[wait], wait_event_names[wait]);
	}
	wait_events = shared_events;
}

uint32
bwt_get_wait_event(BwtWait wait)
{
	Assert(wait_events != NULL && wait < BWT_WAIT_COUNT);
	return wait_events[wait];
}
