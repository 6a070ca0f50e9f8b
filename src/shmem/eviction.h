/*
 * eviction.h
 *	  Implements the cache's admission and eviction policies.
 *
 * All trees share one region.  No function here needs a lock on an index or a
 * connection to its database.
 */
#ifndef BWT_EVICTION_H
#define BWT_EVICTION_H

#include "src/shmem/registry.h"

/* Whether "bytes" more can be allocated without causing eviction. */
extern bool bwt_cache_has_capacity(uint64 bytes);

/* Whether there is space for a load, if need be at the cost of eviction. */
extern bool bwt_cache_can_admit(void);

/*
 * Whether a read should load the surrounding entries into a cache that has no
 * capacity.  With either result it may set *needs_trim; the caller then calls
 * bwt_cache_trim() after leaving its epoch.
 */
extern bool bwt_cache_should_admit(bool *needs_trim);

/*
 * Performs one eviction step if the cache is nearly full.  Returns false if a
 * step was needed and freed no memory.
 */
extern bool bwt_cache_trim(void);

/*
 * Calls bwt_cache_trim(), and returns whether there is space for more
 * entries from a log.  Replay that obeys this never causes a tree in use to be
 * dropped.
 */
extern bool bwt_cache_trim_for_replay(void);

/*
 * For replay that lacks space: evicts leaves even if they were read recently.
 * Returns false if that freed little memory, or did so a moment ago.
 */
extern bool bwt_cache_evict_for_replay(void);

/*
 * Removes flushed entries from the partial leaves of the index's tree, after a
 * flush of "flushed_bytes" of log.  Skips a tree that is much larger than that.
 */
extern void bwt_cache_prune_flushed_entries(BwtShared *shared,
											uint64 flushed_bytes);

/* Call after each insert.  Calls bwt_cache_trim() at intervals. */
extern void bwt_cache_trim_periodically(void);

/*
 * Frees memory after an allocation has failed, and increments *attempt, which
 * starts at zero.  Attempt 0 collects garbage, attempt 1 also forces eviction,
 * and later attempts drop the largest trees, possibly the caller's.  May wait,
 * and can be cancelled.
 */
extern void bwt_cache_reclaim_memory(int *attempt);

#endif
