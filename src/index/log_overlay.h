/*
 * log_overlay.h
 *	  Keeps a private, sorted copy of log entries that a tree lacks.
 */
#ifndef BWT_LOG_OVERLAY_H
#define BWT_LOG_OVERLAY_H

#include "bwtree_core/entry.h"
#include "src/index/handle.h"

/* The range that a read has yet to return. */
typedef struct BwtReadRange
{
	const BwBound *lower;
	const BwBound *upper;
	BwDirection direction;
	uint32 lookup_key_len; /* as for bwt_reader_seek() */
} BwtReadRange;

/* An overlay that is zeroed is empty, and serves no tree. */
typedef struct BwtLogOverlay
{
	MemoryContext context; /* the owner sets and deletes it */
	bool is_read_only;	   /* set by the owner to prevent replay and flushes */
	uint64 tree_serial;	   /* of the tree that lacks the entries, or zero */
	BwEntry *entries;	   /* ascending, without repeats */
	uint32 count;

	bool has_all_keys; /* it serves any range */
	bool is_truncated; /* the range may have entries beyond the last one */

	uint32 scan_count;		 /* scans of the log so far */
	uint32 range_scan_count; /* those for the current range */
} BwtLogOverlay;

/* Call when the read moves to another range. */
static inline void
bwt_overlay_start_range(BwtLogOverlay *overlay)
{
	if (!overlay->has_all_keys)
		overlay->tree_serial = 0;
	overlay->range_scan_count = 0;
}

/* Whether "overlay" and "tree" together have the start of "range". */
extern bool bwt_overlay_covers(const BwtLogOverlay *overlay, const BwTree *tree,
							   const BwtReadRange *range);

typedef enum BwtOverlayExtent
{
	BWT_OVERLAY_RANGE_START,
	BWT_OVERLAY_WHOLE_RANGE
} BwtOverlayExtent;

/*
 * Calls bwt_advance_replay(), and scans the shared tree's unapplied log for
 * entries in "range".  Afterwards, test bwt_has_unapplied_log() and
 * bwt_overlay_covers() again, because the tree may have changed.
 */
extern void bwt_overlay_scan_log(BwtLogOverlay *overlay, BwtIndex *index,
								 uint64 snapshot_end, const BwtReadRange *range,
								 BwtOverlayExtent extent);

/*
 * Copies the whole live log and all batches, for reads that use no tree.
 * Writes nothing.  Returns the file's vacuum counter from before the copy.
 */
extern uint64 bwt_overlay_copy_file(BwtLogOverlay *overlay, BwtIndex *index);

extern bool bwt_overlay_has_entries(const BwtLogOverlay *overlay,
									const BwtReadRange *range);

/*
 * Merges the overlay's entries in "range" with "stored", which is a read of the
 * same range from the runs, into the empty "buffer".  "is_exhausted" is that
 * read's result.  Returns false if the range may have more entries.
 */
extern bool bwt_overlay_merge(const BwtLogOverlay *overlay,
							  const BwOrder *order, const BwtReadRange *range,
							  const BwEntryBuffer *stored, bool is_exhausted,
							  BwEntryBuffer *buffer);

#endif
