/*
 * handle.h
 *	  A backend's handle on one index file.
 */
#ifndef BWT_HANDLE_H
#define BWT_HANDLE_H

#include "access/htup_details.h"
#include "lib/ilist.h"

#include "bwtree_core/tree.h"
#include "src/common/settings.h"
#include "src/key/key_desc.h"
#include "src/shmem/counters.h"
#include "src/shmem/registry.h"
#include "src/storage/store.h"

typedef struct BwtLogFilters BwtLogFilters;

typedef struct BwtIndex
{
	BwtKeyDesc *keys;
	BwsStore store;
	BwtShared *shared;			   /* pinned by bwt_index_open() */
	BwTreeContext tree_context;	   /* its tree is set on entering an epoch */
	int batch_hint;				   /* the batch that the last insert used */
	int comparison_cost_log2;	   /* relative to keys that memcmp orders */
	int bottom_up_backoff_log2;	   /* for bottom_up.c */
	bool has_killed_range;		   /* the last scan killed many entries */
	List *locked_types;			   /* while the compaction lock is held */
	BwtPendingStats pending_stats; /* reported before each unpinning */

	/* For log_filter.c.  Both are reset when the handle is unpinned. */
	BwtLogFilters *log_filters; /* in TopTransactionContext, or NULL */
	uint32 log_lookup_count;

	/* Private to handle.c. */
	MemoryContext memory_context;
	Oid relid;
	BwtLocator locator;
	uint32 incarnation;
	bool is_pinned;
	bool is_obsolete;
	dlist_node active_link;
} BwtIndex;

static inline bool
bwt_is_partial_index(const BwtIndex *index)
{
	return !heap_attisnull(index->store.rel->rd_indextuple,
						   Anum_pg_index_indpred, NULL);
}

/* Returns the log size at which the index is due for a flush. */
static inline uint64
bwt_get_log_limit(const BwtIndex *index)
{
	return bwt_get_max_log_bytes(index->store.rel, index->comparison_cost_log2);
}

/*
 * Returns the bytes of a slice: as many as can be replayed, flushed or merged
 * in the order of ten milliseconds.
 */
static inline uint64
bwt_get_slice_bytes(const BwtIndex *index)
{
	return (UINT64CONST(512) * 1024) >> index->comparison_cost_log2;
}

/*
 * Returns the handle for "rel", which the caller has locked.  It is valid until
 * the lock is released.  Cheap after the first call.  Raises an error if the
 * library was not preloaded, the metapage is invalid or has other key
 * encodings, or the registry is full.
 */
extern BwtIndex *bwt_index_open(Relation rel);

/*
 * At transaction end: reports all pending stats, unpins all registry entries,
 * and frees obsolete handles.  Cannot fail.
 */
extern void bwt_release_handles(void);

/* Makes the next bwt_index_open() of this relation create a new handle. */
extern void bwt_invalidate_handle(Oid relid);

#endif
