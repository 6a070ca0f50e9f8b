/*
 * wait_event.h
 *	  The names under which waits appear in pg_stat_activity.
 */
#ifndef BWT_WAIT_EVENT_H
#define BWT_WAIT_EVENT_H

/* docs/monitoring.md lists these for users. */
typedef enum BwtWait
{
	BWT_WAIT_CACHE_MEMORY,	/* for backends to leave their epochs */
	BWT_WAIT_COMPACTION,	/* for the compaction lock's owner_pid */
	BWT_WAIT_TREE_OPEN,		/* for the tree-open lock's owner_pid */
	BWT_WAIT_WRITERS,		/* for inserts in progress to end */
	BWT_WAIT_READERS,		/* VACUUM, for scans with older entries */
	BWT_WAIT_TRUNCATE,		/* VACUUM, for the index to be unused */
	BWT_WAIT_WRITE_STALL,	/* an insert's delay while the log is long */
	BWT_WAIT_PARALLEL_SCAN, /* for access to the shared position */
	BWT_WAIT_PREWARM_EXIT,	/* DDL, for the prewarm worker to exit */
	BWT_WAIT_WORKER_IDLE,
	BWT_WAIT_COUNT
} BwtWait;

/*
 * Allocates and registers the wait events.  Call from the shared memory startup
 * hook, holding AddinShmemInitLock.  "shared_events" is in shared memory,
 * initially zeroed.
 */
extern void bwt_attach_wait_events(uint32 shared_events[BWT_WAIT_COUNT]);

/*
 * Returns the "wait_event_info" for WaitLatch() and similar functions.  The
 * library must have been preloaded.  Cannot fail.
 */
extern uint32 bwt_get_wait_event(BwtWait wait);

#endif
