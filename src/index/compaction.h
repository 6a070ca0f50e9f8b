/*
 * compaction.h
 *	  Flushes the log into runs, and merges runs.
 *
 * Callers must not be in an epoch or an insert section.  Every function may
 * call comparators, wait, and raise an error.
 */
#ifndef BWT_COMPACTION_H
#define BWT_COMPACTION_H

#include "src/index/handle.h"

/* With no worker, this much compaction keeps up with any rate of inserts. */
#define BWT_COMPACTED_BYTES_PER_LOG_BYTE 10

/* What a flush does with the last pages of the flushed log. */
typedef enum BwtLogRetention
{
	BWT_FREE_RECENT_LOG,
	BWT_KEEP_RECENT_LOG /* for standbys that have yet to read them */
} BwtLogRetention;

/*
 * Moves every entry inserted before the call into the runs.  Requires the
 * compaction lock.  With BWT_KEEP_RECENT_LOG, also prunes the flushed entries
 * from the tree's partial leaves.
 */
extern void bwt_flush_log(BwtIndex *index, BwtLogRetention retention);

/*
 * Performs one slice of the requested flush, or else of a merge.  Each slice is
 * durable, so a statement that is cancelled loses at most the one in progress.
 * Unless "compacted_bytes" is NULL, sets it to the slice's size.  Returns false
 * if the compaction lock is not available.
 */
extern bool bwt_try_compaction_slice(BwtIndex *index, uint64 *compacted_bytes);

/*
 * For the worker: performs all of the requested flush, or else one merge step,
 * under the compaction lock, which the caller must not hold.  Returns false if
 * neither was due.
 */
extern bool bwt_perform_compaction_step(BwtIndex *index);

/*
 * If a merge is due, requests the worker; if there is none, merges up to a
 * budget in this backend.  The caller must not hold the compaction lock.
 */
extern void bwt_schedule_merges(BwtIndex *index);

/*
 * Flushes the log, and merges all runs that VACUUM has not reserved into one.
 * The caller must not hold the compaction lock.
 */
extern void bwt_compact_index(BwtIndex *index);

#endif
