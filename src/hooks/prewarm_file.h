/*
 * prewarm_file.h
 *	  Writes and reads the file that describes the cache's contents.
 */
#ifndef BWT_PREWARM_FILE_H
#define BWT_PREWARM_FILE_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

#include "bwtree_core/entry.h"
#include "src/common/compat.h"

/* Relative to the data directory. */
#define BWT_PREWARM_FILE "bwtree_autoprewarm"

/* An index file that had a tree, as read by bwt_prewarm_file_read(). */
typedef struct BwtSavedIndex
{
	BwtLocator locator;
	uint64 build_id;

	/* The records of the ranges that are not yet consumed. */
	const uint8 *next_range;
	const uint8 *ranges_end;
} BwtSavedIndex;

/* The keys in ["low", "high").  A zero "tid" means no bound. */
typedef struct BwtSavedRange
{
	BwEntry low;
	BwEntry high;
} BwtSavedRange;

/* Initializes "contents" in the current memory context, with no index. */
extern void bwt_prewarm_file_begin(StringInfo contents);

/* Appends an index, to which the ranges that are appended next belong. */
extern void bwt_prewarm_file_add_index(StringInfo contents, BwtLocator locator,
									   uint64 build_id);

/*
 * Allocates space for "range_count" calls of bwt_prewarm_file_add_range().
 * Returns false if the file has reached its size limit.
 */
extern bool bwt_prewarm_file_reserve_ranges(StringInfo contents,
											int range_count);

/* Appends a range to reserved space.  Cannot fail. */
extern void bwt_prewarm_file_add_range(StringInfo contents,
									   const BwtSavedRange *range);

/*
 * Appends the checksum, and replaces the file atomically and durably.  After an
 * I/O error, logs it and returns false.
 */
extern bool bwt_prewarm_file_write(StringInfo contents);

/* Removes the file, and the temporary file of an interrupted write. */
extern void bwt_prewarm_file_remove(void);

/*
 * Records an attempt to warm the cache, so that it outlasts a server crash.
 * Returns the number of attempts since bwt_prewarm_file_reset_attempts(),
 * including this one.  After an I/O error, logs it and returns 1.
 */
extern int bwt_prewarm_file_count_attempt(void);

/* Sets the number of attempts to zero.  I/O errors are only logged. */
extern void bwt_prewarm_file_reset_attempts(void);

/*
 * Returns the file's indexes as a list of BwtSavedIndex, in the current memory
 * context.  Returns NIL if there is no file, and after logging one message if
 * it is unreadable, corrupt or from another cluster.
 */
extern List *bwt_prewarm_file_read(void);

/*
 * Decodes the index's next range, whose keys point into the memory of
 * bwt_prewarm_file_read().  Returns false if there is none.
 */
extern bool bwt_saved_index_read_range(BwtSavedIndex *index,
									   BwtSavedRange *range);

#endif
