/*
 * shmem.h
 *	  Provides the shared memory that all indexes have in common.
 */
#ifndef BWT_SHMEM_H
#define BWT_SHMEM_H

#include "datatype/timestamp.h"
#include "storage/lwlock.h"
#include "utils/relcache.h"

#include "bwtree_core/region.h"
#include "src/common/wait_event.h"

typedef struct BwtControl
{
	/* Written once, by shmem_startup_hook under AddinShmemInitLock. */
	BwRegion *region;
	LWLockPadded *named_locks;
	int log_lock_tranche;
	uint32 wait_events[BWT_WAIT_COUNT];

	/* The registry entry being swept.  Any backend advances it by CAS. */
	_Atomic uint32 clock_hand;

	/* When eviction last failed to make space for replay.  A hint. */
	_Atomic TimestampTz replay_eviction_failed_at;

	/* The total of all live logs, and when any process last computed it. */
	_Atomic uint64 total_log_bytes;
	_Atomic TimestampTz log_bytes_counted_at;

	/* Any backend increments or resets these statistics, without a lock. */
	_Atomic uint64 eviction_sweeps;
	_Atomic uint64 leaves_evicted;
	_Atomic uint64 trees_evicted;
	_Atomic uint64 memory_waits;
	_Atomic TimestampTz counts_reset_at;
} BwtControl;

/* NULL unless the library was preloaded. */
extern BwtControl *bwt_control;

/* src/index/index_lock.h has the lock order. */
typedef enum BwtNamedLock
{
	BWT_REGISTRY_LOCK, /* maps files to registry entries */
	BWT_WORKERS_LOCK,  /* protects the worker slots */
	BWT_NAMED_LOCK_COUNT
} BwtNamedLock;

extern LWLock *bwt_get_named_lock(BwtNamedLock lock);

/*
 * Like ShmemInitStruct(), but zeroes new memory.  Only for shmem_startup_hook.
 */
extern void *bwt_init_shmem_struct(const char *name, Size size);

/* Returns this backend's thread state for the shared region. */
extern BwThread *bwt_get_thread(void);

/*
 * Raises an error unless the library is in shared_preload_libraries.  "rel" is
 * for the message, and may be NULL.
 */
extern void bwt_require_preload(Relation rel);

#endif
