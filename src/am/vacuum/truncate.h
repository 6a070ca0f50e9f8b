/*
 * truncate.h
 *	  Returns an index's free space to the operating system, in VACUUM.
 */
#ifndef BWT_TRUNCATE_H
#define BWT_TRUNCATE_H

#include "src/index/handle.h"

/*
 * If much of the file is free, and VACUUM may truncate it, moves the log and
 * the runs towards its start, in steps.  Then schedules the truncation for just
 * before VACUUM commits, and with it the storing of "tuple_count" in
 * pg_class.reltuples.  That is skipped if the index is in use, or if it could
 * cancel queries on a standby.
 *
 * Call it once for each VACUUM, without the compaction lock.
 */
extern void bwt_shrink_file_if_sparse(BwtIndex *index,
									  BufferAccessStrategy strategy,
									  double tuple_count);

#endif
