/*
 * region.h
 *	  The memory that holds trees, and the epochs that delay its reuse.
 *
 * Processes that share a region must map it at the same address.
 */
#ifndef BW_REGION_H
#define BW_REGION_H

#include "bwtree_core/pool.h"

#define BW_UNIT 512
#define BW_LIMBO_LISTS 3

/* Written only by its thread: the epoch that it entered, or zero. */
typedef struct BwEpochSlot
{
	alignas(BW_CACHE_LINE) _Atomic uint64_t epoch;
} BwEpochSlot;

typedef struct BwRegion
{
	/* Constant after bw_region_init(). */
	uint8_t *units;
	_Atomic uint64_t *map; /* the mapping table, indexed by node id */
	BwEpochSlot *slots;

	BwPool memory;
	BwPool ids;

	/* Read on every entry; advanced by collectors. */
	alignas(BW_CACHE_LINE) _Atomic uint64_t epoch;
	_Atomic uint32_t slots_used;

	/* Blocks retired in each of the last epochs; written by anyone. */
	alignas(BW_CACHE_LINE) _Atomic uint32_t limbo[BW_LIMBO_LISTS];
	_Atomic int64_t limbo_units;
	_Atomic uint64_t last_serial;
} BwRegion;

/* Private to one thread or process. */
typedef struct BwThread
{
	BwRegion *region;
	BwEpochSlot *slot;
	uint32_t depth;	  /* nesting of bw_epoch_enter() */
	uint32_t retired; /* blocks since its last collection attempt */
	BwPoolHints memory_hints;
	BwPoolHints id_hints;
} BwThread;

typedef struct BwUsage
{
	uint64_t total_bytes;
	uint64_t used_bytes; /* including garbage */
	uint64_t garbage_bytes;
	uint64_t used_ids;
} BwUsage;

/*
 * Lays out a region in "memory", with "max_threads" epoch slots.  Returns NULL
 * if "size" is too small for one bitmap word of units.
 */
extern BwRegion *bw_region_init(void *memory, size_t size,
								uint32_t max_threads);

/* Needs no epoch.  The counters are read separately, not as of one instant. */
extern BwUsage bw_region_get_usage(BwRegion *region);

/* "slot" is below the region's max_threads.  No two live threads share one. */
extern void bw_thread_init(BwThread *thread, BwRegion *region, uint32_t slot);

/*
 * Frees all retired blocks that no thread can still see.  Never waits.  Inside
 * an epoch it frees less, since the caller's own epoch delays reuse.
 */
extern void bw_collect_garbage(BwThread *thread);

/*
 * Pointers and ids read from a tree stay valid until the matching
 * bw_epoch_leave().  Calls may nest.  A thread should not block inside an
 * epoch, since that delays the reuse of memory in the entire region (I6).
 */
static inline void
bw_epoch_enter(BwThread *thread)
{
	/* An exchange, so that no later load can pass the announcement. */
	if (thread->depth++ == 0)
		(void) bw_exchange(&thread->slot->epoch,
						   bw_load(&thread->region->epoch));
}

/* Returns to an earlier depth, as after a longjmp out of a comparator. */
static inline void
bw_epoch_unwind(BwThread *thread, uint32_t depth)
{
	bw_assert(depth <= thread->depth);

	/* Release: our reads of nodes finish before a collector frees them. */
	thread->depth = depth;
	if (depth == 0)
		bw_store_release(&thread->slot->epoch, 0);
}

static inline void
bw_epoch_leave(BwThread *thread)
{
	bw_assert(thread->depth > 0);
	bw_epoch_unwind(thread, thread->depth - 1);
}

#endif
