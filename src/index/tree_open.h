/*
 * tree_open.h
 *	  Publishes a tree for an index's file.
 */
#ifndef BWT_TREE_OPEN_H
#define BWT_TREE_OPEN_H

#include "src/index/handle.h"

/*
 * Makes sure that the index has a usable shared tree, whose log need not have
 * been replayed.  The tree may have been dropped again by the time of the
 * return.  On a primary, may drain all batches.
 *
 * Unless "log_end" is NULL, sets it to the log's end in recovery, and otherwise
 * to zero.
 *
 * Returns false if the cache has no space for an empty tree; in recovery, if
 * the worker has yet to sweep the tree; or, in an epoch, if the tree-open lock
 * is not available.
 */
extern bool bwt_tree_open(BwtIndex *index, uint64 *log_end);

#endif
