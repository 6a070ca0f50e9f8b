/*
 * write_throttle.h
 *	  Slows inserts down when compaction is behind.
 */
#ifndef BWT_WRITE_THROTTLE_H
#define BWT_WRITE_THROTTLE_H

#include "src/index/handle.h"

/*
 * Call on entry to aminsert, outside any epoch (I8).  If the log has reached
 * its limit, requests a flush; if compaction is behind, sleeps for a
 * millisecond or compacts one slice in this backend.  With no_slowdown and a
 * worker, raises an error instead of stalling.
 */
extern void bwt_throttle_insert(BwtIndex *index);

#endif
