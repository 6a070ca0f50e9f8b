/*
 * tree_sweep.h
 *	  Removes the entries of vacuumed rows from the shared tree.
 *
 * Each function waits for the tree-open lock and for other backends' epochs,
 * and may call comparators.  If the tree cannot be swept, it is dropped.
 */
#ifndef BWT_TREE_SWEEP_H
#define BWT_TREE_SWEEP_H

#include "bwtree_core/sweep.h"
#include "src/index/handle.h"
#include "src/storage/dead/dead_map.h"

/*
 * For VACUUM, once the log and the runs yield no entry with a dead TID.  On
 * return the tree has none either, and none can be added to it from an earlier
 * copy (I11).  The TIDs are those of "list", or if that is NULL, those for
 * which "is_dead" returns true.
 */
extern void bwt_sweep_tree(BwtIndex *index, const BwsTidList *list,
						   BwTidPredicate is_dead, void *arg);

/*
 * For a worker on a standby: if the tree lacks a replayed VACUUM, sweeps it
 * with that VACUUM's TIDs, after which new scans use it again.
 */
extern void bwt_apply_replayed_vacuum(BwtIndex *index);

#endif
