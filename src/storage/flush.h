/*
 * flush.h
 *	  Adds runs: from a build, or from the log.
 */
#ifndef BWS_FLUSH_H
#define BWS_FLUSH_H

#include "src/sort/stream.h"
#include "src/storage/format.h"
#include "src/storage/store.h"

/*
 * Adds the entries of sorted as one run, unless there are none.  For index
 * builds; requires the compaction lock if other backends can use the file.
 */
extern void bws_add_run(const BwsStore *store, BwsStream *sorted);

/*
 * Sorts the oldest log entries into a new run, and frees their pages.  Stops at
 * the log number limit, or after about max_bytes, and returns the log number
 * before which all entries are now in runs.
 *
 * retain_recent_pages leaves the last pages allocated, for standbys that have
 * yet to read them.  reference_stream is NULL, or a sorted stream with most of
 * the log's entries, whose order is reused to save comparisons.  Requires the
 * compaction lock.
 */
extern uint64 bws_flush_log(const BwsStore *store, uint64 limit,
							uint64 max_bytes, bool retain_recent_pages,
							BwsStream *reference_stream);

#endif
