/*
 * backing_store.h
 *	  Supplies the entries that a tree lacks, from the runs and the log.
 */
#ifndef BWT_BACKING_STORE_H
#define BWT_BACKING_STORE_H

#include "bwtree_core/cursor.h"
#include "src/index/handle.h"
#include "src/index/log_overlay.h"

/* A scan loads only its first ranges, so a long one cannot flood the cache. */
#define BWT_LOADS_PER_SCAN 4

typedef struct BwtBackingStore
{
	BwBackingStore base;
	BwtIndex *index;
	const BwtLogOverlay *overlay; /* NULL unless the tree lacks log entries */
	const uint8 *lookup_key;	  /* of a point lookup, for the runs' filters */
	uint32 lookup_key_len;		  /* zero if this is not a point lookup */
	uint32 remaining_loads;		  /* key ranges that may still be loaded */
	uint32 min_read_count;		  /* entries per read; zero until computed */
	bool load_without_eviction;	  /* load only while the cache has capacity */
	bool checks_vacuum_count;	  /* the tree may lack a replayed VACUUM */
	uint64 vacuum_count;		  /* the tree's */
	bool needs_trim;			  /* call bwt_cache_trim() after the epoch */
} BwtBackingStore;

/* Initializes for a range read that may load a few key ranges into the tree. */
extern void bwt_init_backing_store(BwtBackingStore *backing_store,
								   BwtIndex *index);

/*
 * Adds the entries of "overlay" to reads within "range", whose start it must
 * cover.  Such reads load nothing into the tree.
 */
extern void bwt_attach_overlay(BwtBackingStore *backing_store,
							   const BwtLogOverlay *overlay,
							   const BwtReadRange *range);

static inline void
bwt_detach_overlay(BwtBackingStore *backing_store)
{
	backing_store->overlay = NULL;
	backing_store->base.is_ahead_of_tree = false;
}

#endif
