/*
 * scan_search.h
 *	  Finds the entries that match a scan's keys, one entry batch at a time.
 *
 * For each set of scan keys, call bwt_search_prepare(), then one of the seek
 * functions, and then bwt_search_read_batch() and bwt_search_filter_batch()
 * alternately.  A seek may follow any batch.
 */
#ifndef BWT_SCAN_SEARCH_H
#define BWT_SCAN_SEARCH_H

#include "access/genam.h"

#include "bwtree_core/cursor.h"
#include "src/am/scan/scan_lock.h"
#include "src/index/handle.h"
#include "src/index/reader.h"

typedef struct BwtSkipState BwtSkipState;

typedef struct BwtSearch
{
	IndexScanDesc scan;
	BwtIndex *index;
	BwtReader *reader; /* NULL until first needed */
	BwCursor *cursor;
	BwDirection direction;

	/* Every match lies between "lower" and "upper"; see bwt_reader_seek(). */
	BwBound lower;
	BwBound upper;
	uint32 point_len;

	/* NULL if every entry between the bounds matches. */
	BwtSkipState *skip_state;

	/* NULL unless each read must acquire a predicate lock. */
	BwtLockingReader *locking_reader;

	StringInfoData equal_fields; /* the bounds' key, with only equalities */
	MemoryContext context;		 /* the scan's */
	MemoryContext key_context;	 /* reset for each set of keys; may be NULL */
} BwtSearch;

/* Opens the index.  The current context must last until bwt_search_end(). */
extern void bwt_search_init(BwtSearch *search, IndexScanDesc scan);

/* Ends the reader, and frees the search's memory but not "search" itself. */
extern void bwt_search_end(BwtSearch *search);

/*
 * Processes the scan's current keys.  The scan must have its snapshot, for
 * which this call or the reads acquire predicate locks.  Returns false if
 * nothing can match; no seek or read may then follow.  "holds_vacuum" is passed
 * to bwt_reader_begin(), so only the first successful call uses it.
 */
extern bool bwt_search_prepare(BwtSearch *search, bool holds_vacuum);

/* Positions the search before the first match in "direction". */
extern void bwt_search_seek_start(BwtSearch *search, BwDirection direction);

/*
 * Positions the search before the first match past "entry", which need not
 * match, and may be one of the cursor's entries.
 */
extern void bwt_search_seek_past_entry(BwtSearch *search, BwEntry entry,
									   BwDirection direction);

/*
 * As bwt_search_seek_past_entry(), for an entry that another process has read,
 * at or past the search's position in search->direction.
 */
extern void bwt_search_advance_past_entry(BwtSearch *search, BwEntry entry);

/*
 * Fills the cursor with a batch of at least one entry, not all of which need
 * match.  Returns false at the end.  Overwrites the previous batch, and checks
 * for interrupts.
 */
extern bool bwt_search_read_batch(BwtSearch *search);

/*
 * Must follow each successful read, once.  Moves the matches to the front of
 * the cursor's entries and returns their number, which may be zero.  Decides
 * where the next read begins.
 */
extern uint32 bwt_search_filter_batch(BwtSearch *search);

#endif
