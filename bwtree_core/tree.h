/*
 * tree.h
 *	  A latch-free ordered set of entries, which may cache a larger one.
 *
 * Every function here requires an epoch (region.h), unless it only reads a tree
 * that the caller has not yet shared.  None waits for another thread.  Those
 * that take an entry require context->order and may call its comparator; a
 * longjmp out of the comparator leaves the tree valid, with the change either
 * made or not (I5).  An entry has a nonzero TID and at most BW_MAX_KEY key
 * bytes.  docs/architecture.md explains the protocols.
 */
#ifndef BW_TREE_H
#define BW_TREE_H

#include "bwtree_core/counts.h"
#include "bwtree_core/entry.h"
#include "bwtree_core/region.h"

#define BW_MAX_NODE_ENTRIES 128
#define BW_MAX_NODE_BYTES 8192
#define BW_MAX_DELTAS 24
#define BW_TREE_METADATA_BYTES 96

typedef uint32_t BwId;
typedef struct BwTree BwTree;

typedef enum BwStatus
{
	BW_OK,
	BW_EXISTS,	  /* the entry is already in the tree */
	BW_NOT_FOUND, /* the entry is not in the tree */
	BW_CHANGED,	  /* the node changed after the caller read it */
	BW_NO_MEMORY  /* nothing was changed */
} BwStatus;

/* Limits on a node, each at most its BW_MAX_ value.  Tests use tiny ones. */
typedef struct BwNodeLimits
{
	uint32_t max_entries; /* at least 3 */
	uint32_t max_bytes;
	uint32_t max_deltas; /* at least 1 */
} BwNodeLimits;

#define BW_DEFAULT_NODE_LIMITS                                                 \
	((BwNodeLimits) {BW_MAX_NODE_ENTRIES, BW_MAX_NODE_BYTES, BW_MAX_DELTAS})

typedef enum BwLeafKind
{
	BW_PARTIAL_LEAF, /* has at least the unflushed entries of its range */
	BW_COMPLETE_LEAF /* has every entry of its range */
} BwLeafKind;

/*
 * Saved with node ids, to test in a later epoch whether they are still valid;
 * see bw_tree_version_is_current().  A zeroed version is never current.
 */
typedef struct BwTreeVersion
{
	uint64_t serial;
	uint64_t removals;
} BwTreeVersion;

/*
 * What one thread needs to operate on a tree.  Zero it, then set "thread",
 * "tree" and "order".
 */
typedef struct BwTreeContext
{
	BwThread *thread;
	BwTree *tree;
	const BwOrder *order; /* NULL only for eviction */
	uint64_t *counts;	  /* array of BW_COUNTERS, or NULL */

	/* The leaf that the last insert found, and whether to try it first. */
	BwId last_leaf;
	bool clustered;
	BwTreeVersion last_leaf_tree_version;
} BwTreeContext;

/*
 * A leaf's mapping word and an entry's search result in it, saved for a later
 * CAS.  Valid only within the epoch in which it was read.
 */
typedef struct BwLeafVersion
{
	bool range_is_empty; /* no entry lies between the bounds */

	BwId id;
	uint64_t word;
	uint32_t rank;
	uint32_t match;
} BwLeafVersion;

/*
 * Each inserted entry is tagged with the generation that was current at its
 * insertion.  The caller advances both counters.
 */
typedef struct BwGenerations
{
	_Atomic uint64_t current;

	/* The backing store has the entries of all generations below this one. */
	_Atomic uint64_t flushed_generation;
} BwGenerations;

/* An entry with its own copy of the key.  A zero "tid" means no entry. */
typedef struct BwEntryCopy
{
	uint64_t tid;
	uint32_t len;
	uint8_t key[BW_MAX_KEY];
} BwEntryCopy;

typedef struct BwTreeSummary
{
	uint32_t height;
	uint64_t inner_nodes;
	uint64_t leaves;
	uint64_t partial_leaves;
	uint64_t entries;
} BwTreeSummary;

/* Creates a tree of one empty leaf.  Returns NULL if the region is full. */
extern BwTree *bw_tree_create(BwThread *thread, BwNodeLimits limits,
							  BwLeafKind leaf_kind);

/*
 * Frees the tree once every thread has left its epoch.  The caller must have
 * made it unreachable for threads that enter later.  Cannot fail.
 */
extern void bw_tree_retire(BwThread *thread, BwTree *tree);

/* Returns a nonzero number that no other tree of the region has ever had. */
extern uint64_t bw_tree_get_serial(const BwTree *tree);

/* Gives the tree a new serial, as if it had been replaced by a copy. */
extern void bw_tree_renew_serial(BwThread *thread, BwTree *tree);

/* Returns the memory that the tree occupies, excluding retired nodes. */
extern uint64_t bw_tree_get_bytes(BwTree *tree);

/* Returns BW_TREE_METADATA_BYTES for the caller's use, initially zero. */
extern void *bw_tree_get_metadata(BwTree *tree);

/*
 * Inserts a copy of "entry", tagged with "generation".  Returns BW_OK,
 * BW_NO_MEMORY, or BW_EXISTS if the leaf already has that key and TID; the
 * backing store is not consulted.
 */
extern BwStatus bw_insert_entry(BwTreeContext *context, const BwEntry *entry,
								uint64_t generation);

/*
 * Fills in "version" for the leaf where "entry" belongs.  "lower" and "upper"
 * must enclose the entry.  Returns true if the leaf's range also includes
 * everything between them, so that any insert between them invalidates
 * "version".  Cannot fail.
 */
extern bool bw_read_leaf_version(BwTreeContext *context, const BwEntry *entry,
								 const BwBound *lower, const BwBound *upper,
								 BwLeafVersion *version);

/*
 * As bw_insert_entry(), but returns BW_CHANGED unless the leaf is unchanged and
 * not frozen (I14).  "version" must have been read for the same "entry" in the
 * current epoch.
 */
extern BwStatus bw_insert_if_unchanged(BwTreeContext *context,
									   const BwEntry *entry,
									   uint64_t generation,
									   const BwLeafVersion *version);

/*
 * Deletes "entry" from the tree only.  If the backing store has the entry, a
 * later read can return it again.  Returns BW_OK, BW_NOT_FOUND or BW_NO_MEMORY.
 */
extern BwStatus bw_delete_entry(BwTreeContext *context, const BwEntry *entry);

/*
 * Sweeps the leaves under one parent, resuming at the tree's clock hand.
 * Removes the flushed entries from the leaves not read since the last sweep, or
 * from all leaves if "force", and merges leaves.  Calls no comparator, and
 * skips a leaf whose replacement cannot be allocated.  Returns true when the
 * sweep has passed the last leaf.
 */
extern bool bw_evict_leaves(BwTreeContext *context, BwGenerations *generations,
							bool force);

/*
 * As bw_evict_leaves(), but only for partial leaves, whose flushed entries
 * serve no read.
 */
extern bool bw_prune_flushed_entries(BwTreeContext *context,
									 BwGenerations *generations);

#endif
