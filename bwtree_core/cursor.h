/*
 * cursor.h
 *	  Reads a range of a tree, in batches of at most one leaf's key range.
 *
 * Between reads a cursor holds only copies, and can find its position by key,
 * so it may outlive epochs and even move to another tree.
 */
#ifndef BW_CURSOR_H
#define BW_CURSOR_H

#include <stddef.h>

#include "bwtree_core/tree.h"

#define BW_BACKING_STORE_ENTRIES 384
#define BW_BACKING_STORE_BYTES (6 * BW_MAX_KEY)
#define BW_LEAF_ENTRIES (BW_MAX_NODE_ENTRIES + BW_MAX_DELTAS)
#define BW_LEAF_BYTES (BW_MAX_NODE_BYTES + BW_MAX_KEY)
#define BW_CURSOR_ENTRIES (BW_BACKING_STORE_ENTRIES + BW_LEAF_ENTRIES)

/* Supplies the flushed entries that a partial leaf may lack. */
typedef struct BwBackingStore BwBackingStore;
struct BwBackingStore
{
	/*
	 * Fills the empty "buffer" with the entries between the bounds, starting
	 * from "lower" if "direction" is forward and from "upper" otherwise.
	 * Returns false if it stopped because the buffer was full.  "widened" says
	 * that the bounds extend beyond the cursor's own range; if they do not, the
	 * callback may raise buffer->max_count up to BW_BACKING_STORE_ENTRIES.  May
	 * exit by longjmp.
	 */
	bool (*read)(BwBackingStore *backing_store, const BwBound *lower,
				 const BwBound *upper, BwDirection direction, bool widened,
				 BwEntryBuffer *buffer);

	/*
	 * Called at each partial leaf.  Returns true to load the entries around the
	 * cursor's start bound into complete leaves.
	 */
	bool (*admit)(BwBackingStore *backing_store);

	/*
	 * Set if read() can return entries that even a complete leaf lacks.  Every
	 * leaf is then read like a partial one.
	 */
	bool is_ahead_of_tree;

	/*
	 * If set, a forward cursor loads only its own range, and the entry before
	 * it.  Otherwise a load extends beyond the range on both sides.
	 */
	bool load_only_cursor_range;

	/* read() sets it, with "widened", to keep its entries from being loaded. */
	bool rejects_load;

	/*
	 * If read() sets it, without "widened", the cursor starts again, once. That
	 * gives admit() a second chance, for a range that proved costly to read.
	 */
	bool requests_load;
};

/* Node ids saved by the last read, so that the next may need no descent. */
typedef struct BwSavedPath
{
	const BwTree *tree; /* serials are unique only within one region */
	BwTreeVersion tree_version;
	BwId leaf;
	BwId right;

	/* There are no left links, so a backward cursor saves the parent too. */
	BwId parent;
	uint32_t rank; /* of the leaf in "parent", or zero if unknown */
} BwSavedPath;

typedef struct BwCursor
{
	/* The last read's result: "count" elements of "entries", in scan order. */
	uint32_t count;
	bool has_more; /* false once the range is exhausted */

	/*
	 * The unread range.  Each read advances its start bound, which is "lower"
	 * in a forward scan and "upper" in a backward scan.
	 */
	BwDirection direction;
	BwBound lower;
	BwBound upper;

	/*
	 * If nonzero, the most entries that the next read copies from a complete
	 * leaf.  Each read resets it.
	 */
	uint32_t requested_count;

	/* The leaf that the next read will probably use.  Only for prefetching. */
	const char *prefetch_address;
	uint32_t prefetch_bytes;

	BwSavedPath saved_path;
	bool at_fence; /* the last read reached its leaf's fence */

	/* Entries per backing store read; grows, so short scans read little. */
	uint32_t backing_store_limit;
	BwEntry entries[BW_CURSOR_ENTRIES];
	uint8_t leaf_keys[BW_LEAF_BYTES];
	uint8_t backing_store_keys[BW_BACKING_STORE_BYTES];
	uint8_t start_key[BW_MAX_KEY];
} BwCursor;

/* BW_CURSOR_PADDING bytes may be read past the key of any cursor entry. */
#define BW_CURSOR_PADDING BW_MAX_KEY
static_assert(offsetof(BwCursor, start_key) > offsetof(BwCursor, leaf_keys) &&
			  offsetof(BwCursor, start_key) >
				  offsetof(BwCursor, backing_store_keys));

/*
 * Sets the range, which may be empty or inverted.  The keys of "lower" and
 * "upper" must stay valid while it is read, and must not point into the cursor.
 */
extern void bw_cursor_start(BwCursor *cursor, const BwBound *lower,
							const BwBound *upper, BwDirection direction);

/*
 * Sets the start bound to "start_bound", which must have a full key.  Copies
 * that key, which may belong to one of the cursor's own entries.
 */
extern void bw_cursor_move(BwCursor *cursor, const BwBound *start_bound);

/*
 * Copies the next batch of entries, which may be empty, into cursor->entries;
 * the previous batch becomes invalid.  Requires has_more, an epoch and
 * context->order.  "backing_store" may be NULL if the tree has no partial leaf.
 * Cannot fail, even with a full region, but the comparator and the backing
 * store's callbacks may exit by longjmp.
 */
extern void bw_cursor_read(BwCursor *cursor, BwTreeContext *context,
						   BwBackingStore *backing_store);

/*
 * As bw_cursor_read(), for a "backing_store" that has every entry.  Needs no
 * tree and no epoch.
 */
extern void bw_cursor_read_backing_store(BwCursor *cursor, const BwOrder *order,
										 BwBackingStore *backing_store);

#endif
