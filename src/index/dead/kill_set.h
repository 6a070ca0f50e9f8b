/*
 * kill_set.h
 *	  Hides in the file the entries that readers have found dead.
 */
#ifndef BWT_KILL_SET_H
#define BWT_KILL_SET_H

#include "src/index/handle.h"

/*
 * Publishes a dead-TID set with the pruned rows of the heap blocks for which
 * the index has kill hints.  Hints remain for what takes too long, and for
 * entries that are still in the log, so call this after a flush.
 *
 * The caller has the table locked, is not in parallel mode, and does not hold
 * the compaction lock, for which this waits.
 */
extern void bwt_publish_kills(BwtIndex *index);

#endif
