/*
 * sweep.h
 *	  Removes entries from all leaves of a tree, by TID.
 */
#ifndef BW_SWEEP_H
#define BW_SWEEP_H

#include "bwtree_core/tree.h"

typedef bool (*BwTidPredicate)(void *arg, uint64_t tid);

/* Zero it, and set "is_dead" and "arg". */
typedef struct BwSweep
{
	BwTidPredicate is_dead;
	void *arg;
	bool done;
	BwEntryCopy low; /* the key range before this fence is swept */
} BwSweep;

/*
 * Removes the dead entries from up to "max_leaves" further leaves.  Once "done"
 * is set, the tree has no dead entry that it had before the first call,
 * whatever splits and merges have happened meanwhile.  Requires an epoch,
 * context->order and that the sweep is not done; it holds nothing between
 * calls.  Returns BW_OK, or BW_NO_MEMORY, after which it can be called again.
 */
extern BwStatus bw_sweep_leaves(BwSweep *sweep, BwTreeContext *context,
								uint32_t max_leaves);

#endif
