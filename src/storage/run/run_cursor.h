/*
 * run_cursor.h
 *	  Reads a run in either direction, a group at a time.
 */
#ifndef BWS_RUN_CURSOR_H
#define BWS_RUN_CURSOR_H

#include "bwtree_core/entry.h"
#include "src/sort/stream.h"
#include "src/storage/format.h"
#include "src/storage/run/run_fetch.h"
#include "src/storage/run/run_format.h"

/* A cursor's page on one level, with the selected item and the item count. */
typedef struct BwsRunLevel
{
	BwsPageRef ref;
	int index;
	int count;
} BwsRunLevel;

/* How a cursor selects an item of its current page. */
typedef enum BwsCursorMove
{
	BWS_MOVE_SEEK,	/* the item that contains start_bound */
	BWS_MOVE_FIRST, /* the first item in scan direction */
	BWS_MOVE_NEXT	/* the item after the selected one */
} BwsCursorMove;

/* The key of a point lookup. */
typedef struct BwsPointLookup
{
	uint32 hash;
	bool is_likely_present; /* so the filter is not worth a page read */
} BwsPointLookup;

/*
 * A stream of a run's entries that are not hidden.  Between calls it holds at
 * most one pin, and no buffer lock.
 */
typedef struct BwsRunCursor
{
	BwsStream stream;
	BwsRunReader *reader;
	BwDirection direction;
	const BwBound *start_bound;
	const BwBound *end_bound; /* NULL for the end of the run */
	bool uses_filter;		  /* skip pages whose filter lacks hash */
	bool prefers_filter;	  /* visit level 1 despite a child summary */
	uint32 hash;

	/* Set after opening, for a caller that must see where pages begin. */
	bool keeps_hidden;
	uint32 hidden_mask;	  /* of group.entries, if keeps_hidden */
	uint64 skipped_count; /* hidden entries, otherwise */

	uint32 level; /* of the current page */
	BwsCursorMove move;
	Buffer buffer;
	bool is_last_group;
	int start_index; /* in group.entries */
	int next_index;
	int stop_index;
	uint32 pages_entered;
	uint32 height;
	BwsRunLevel path[BWS_MAX_HEIGHT + 1]; /* from the data page up */
	BwsGroup group;
} BwsRunCursor;

/*
 * Returns whether the entry last returned by a forward cursor was the first of
 * its page.
 */
static inline bool
bws_cursor_is_at_page_start(const BwsRunCursor *cursor)
{
	return cursor->next_index == 1 && cursor->path[0].index == 0;
}

/* With keeps_hidden, whether a forward cursor's last entry is hidden. */
static inline bool
bws_cursor_is_at_hidden_entry(const BwsRunCursor *cursor)
{
	return cursor->hidden_mask >> (cursor->next_index - 1) & 1;
}

/* Makes a forward cursor skip the rest of its current data page. */
static inline void
bws_cursor_skip_page(BwsRunCursor *cursor)
{
	cursor->next_index = cursor->stop_index;
	cursor->path[0].index = cursor->path[0].count - 1;
}

/*
 * Opens a cursor from start_bound to end_bound; a NULL bound means that end of
 * the run.  lookup is NULL except in a point lookup, which needs both bounds.
 * reader and the bounds must outlive the cursor.  Reads no page.  The stream
 * ends early if the reader becomes stale.
 */
extern void bws_cursor_open(BwsRunCursor *cursor, BwsRunReader *reader,
							const BwsRun *run, BwDirection direction,
							const BwBound *start_bound,
							const BwBound *end_bound,
							const BwsPointLookup *lookup);

/*
 * Searches one page on the path to the next entry.  Returns true if another
 * page must be searched, which it has prefetched.  stream.next() calls this as
 * needed, but interleaving the calls for several cursors overlaps their cache
 * misses.
 */
extern bool bws_cursor_search_page(BwsRunCursor *cursor);

/* Releases the cursor's pin, if any.  Idempotent. */
extern void bws_cursor_close(BwsRunCursor *cursor);

#endif
