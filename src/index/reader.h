/*
 * reader.h
 *	  Reads ranges of an index, through its tree and its runs.
 */
#ifndef BWT_READER_H
#define BWT_READER_H

#include "bwtree_core/cursor.h"
#include "src/index/handle.h"

typedef struct BwtReader BwtReader;

/* Whether ambulkdelete waits for a reader; see bwt_reader_begin(). */
typedef enum BwtVacuumInterlock
{
	BWT_ALLOW_VACUUM,
	BWT_BLOCK_VACUUM
} BwtVacuumInterlock;

/* Registers the resource owner callback.  For _PG_init(). */
extern void bwt_reader_init(void);

/*
 * The reader belongs to the current resource owner, which ends it after an
 * error.  With BWT_BLOCK_VACUUM, ambulkdelete does not return while the cursor
 * has entries that were copied before it, so their TIDs cannot be reused.
 */
extern BwtReader *bwt_reader_begin(BwtIndex *index,
								   BwtVacuumInterlock interlock);

/* Stops blocking VACUUM, and frees the reader and its cursor.  Cannot fail. */
extern void bwt_reader_end(BwtReader *reader);

/* Makes the reader ignore the shared tree, and see the file as it is now. */
extern void bwt_reader_bypass_cache(BwtReader *reader);

/*
 * Keeps the reader from opening the shared tree or replaying its log on a
 * primary, which log the batches and may flush.  Without that tree, it bypasses
 * the cache.
 */
extern void bwt_reader_set_read_only(BwtReader *reader);

/*
 * Makes the reader load every range that it reads, while the cache has
 * capacity.
 */
extern void bwt_reader_load_all(BwtReader *reader);

/*
 * Returns the cursor that receives the entries.  bw_cursor_move() may be
 * applied to it, to skip entries but not to return to earlier ones.
 */
extern BwCursor *bwt_reader_get_cursor(BwtReader *reader);

/* Call at the start of each scan or rescan, once the snapshot is taken. */
extern void bwt_reader_restart(BwtReader *reader);

/*
 * Sets the range, as bw_cursor_start() does.  If every entry in it has the same
 * key columns, and keys->filter_len is set, "lookup_key_len" may give the
 * length of their fields at the start of lower->key; otherwise it is zero.
 */
extern void bwt_reader_seek(BwtReader *reader, const BwBound *lower,
							const BwBound *upper, BwDirection direction,
							uint32 lookup_key_len);

/*
 * Replaces the cursor's entries with the next non-empty entry batch.  Returns
 * false, with no entries, when the range is exhausted.  May open the tree, read
 * the file and call comparators.  The entries are copies, valid until the next
 * call.
 */
extern bool bwt_reader_read_next(BwtReader *reader);

/*
 * Waits for the readers that block VACUUM with entries copied before this call.
 * The caller has swept or dropped the tree, and holds no index lock.  Can be
 * cancelled.
 */
extern void bwt_wait_for_readers(BwtIndex *index);

/* Stops blocking VACUUM, until the next read. */
extern void bwt_reader_unblock_vacuum(BwtReader *reader);

/*
 * Applies bwt_kill_entry() to an entry of the cursor whose row is dead to all
 * transactions.
 */
extern void bwt_reader_kill_entry(BwtReader *reader, const BwEntry *entry);

/*
 * Whether a VACUUM has finished since the cursor's entries were copied.  A scan
 * begun in recovery needs this, because it cannot block replay (I16).  Reads
 * the metapage.
 */
extern bool bwt_reader_predates_vacuum(BwtReader *reader);

#endif
