/*
 * bottom_up.h
 *	  Kills the old versions of a key that updates leave unchanged.
 */
#ifndef BWT_BOTTOM_UP_H
#define BWT_BOTTOM_UP_H

#include "src/index/handle.h"

/*
 * Call after inserting "entry" for an update that left the key unchanged,
 * outside any epoch.  Now and then, kills the cached entries with that key
 * whose rows are dead.  Reads the heap, but no page of the index.
 */
extern void bwt_delete_old_versions(BwtIndex *index, Relation heap,
									const BwEntry *entry);

#endif
