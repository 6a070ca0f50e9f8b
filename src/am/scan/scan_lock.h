/*
 * scan_lock.h
 *	  Reads batches for a serializable scan, and locks the ranges that they
 *	  cover.
 *
 * The scan repeats each bwt_reader_seek() and bw_cursor_move() here, and calls
 * bwt_locking_reader_read_next() instead of bwt_reader_read_next().
 */
#ifndef BWT_SCAN_LOCK_H
#define BWT_SCAN_LOCK_H

#include "src/index/predicate_lock.h"
#include "src/index/reader.h"

typedef struct BwtLockingReader BwtLockingReader;

/*
 * Allocates in the current context.  Every range that the scan reads must lie
 * between "scan_lower" and "scan_upper", which must outlive the result.
 */
extern BwtLockingReader *bwt_locking_reader_create(BwtIndex *index,
												   BwtPredicateLocks *locks,
												   Snapshot snapshot,
												   const BwBound *scan_lower,
												   const BwBound *scan_upper);

/* Records the arguments of bwt_reader_seek().  Both bounds are seek keys'. */
extern void bwt_locking_reader_seek(BwtLockingReader *locking_reader,
									const BwBound *lower, const BwBound *upper,
									BwDirection direction,
									uint32 lookup_key_len);

/* Records the argument of bw_cursor_move(), and copies its key. */
extern void bwt_locking_reader_move(BwtLockingReader *locking_reader,
									const BwBound *start_bound);

/*
 * Does what bwt_reader_read_next() does, and guarantees that a predicate lock
 * preceded the read.  The lock extends from the cursor's start bound through
 * the last entry's key, or to the end bound if the range is exhausted.  The
 * cursor must have has_more set.
 */
extern bool bwt_locking_reader_read_next(BwtLockingReader *locking_reader,
										 BwtReader *reader);

#endif
