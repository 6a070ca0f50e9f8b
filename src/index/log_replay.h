/*
 * log_replay.h
 *	  Applies a tree's unapplied log to it, a slice at a time.
 *
 * These functions may call comparators, and raise an error.  They wait for no
 * other backend's replay or compaction, unless their comments say so.
 */
#ifndef BWT_LOG_REPLAY_H
#define BWT_LOG_REPLAY_H

#include "src/index/handle.h"
#include "src/storage/format.h"

/* The log entries that one tree lacks. */
typedef struct BwtUnappliedLog
{
	uint64 tree_serial;
	BwsLogPos start;
	uint64 end;			 /* a log number */
	uint64 replay_limit; /* at most "end"; later entries must not be applied */
} BwtUnappliedLog;

/*
 * Fills in "log" for the shared tree.  Returns false if that lacks nothing, or
 * there is no tree.  bwt_get_required_log_end() describes "snapshot_end".
 */
extern bool bwt_find_unapplied_log(BwtIndex *index, uint64 snapshot_end,
								   BwtUnappliedLog *log);

/*
 * Call when a read of "log" has returned BWS_LOG_FREED, so that the next call
 * of bwt_find_unapplied_log() does not return it again.
 */
extern void bwt_discard_unapplied_log(BwtIndex *index,
									  const BwtUnappliedLog *log);

/*
 * For a statement that is about to scan the unapplied log.  Passes a long log
 * to the worker.  Otherwise replays a part that costs about as much as that
 * scan; or, on a primary whose cache lacks the space, flushes a slice.
 */
extern void bwt_advance_replay(BwtIndex *index, uint64 snapshot_end);

/*
 * For a worker: replays one slice.  Returns false if no replay remains, or the
 * cache has no space for it.  On a primary, sets flush_requested instead if the
 * log is longer than a slice or does not fit.  Waits for the tree-open lock, so
 * the caller must not be in an epoch.
 */
extern bool bwt_replay_log_slice(BwtIndex *index);

/*
 * Replays the log up to "log_number", which the file has reached, as far as
 * that is allowed and the cache has space.  Requires the tree-open lock.
 */
extern void bwt_replay_log_until(BwtIndex *index, uint64 log_number);

/*
 * No range is loaded into a tree that has an unapplied log.  This opens the
 * tree, and replays one slice or flushes the log.  Call it until it returns
 * true, which means that it can do no more.  Waits for the index's locks.
 */
extern bool bwt_prepare_tree_for_loading(BwtIndex *index);

#endif
