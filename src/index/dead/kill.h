/*
 * kill.h
 *	  Deletes the entries of dead rows from the tree, between VACUUMs.
 *
 * On a primary each kill also leaves a hint, from which kill_set.c later hides
 * the entry in the file.
 */
#ifndef BWT_KILL_H
#define BWT_KILL_H

#include "src/index/handle.h"

/*
 * Deletes the entry of a row that is dead to all transactions.  The caller read
 * it from the tree of "tree_context" in the current epoch.
 */
extern void bwt_kill_entry_in_tree(BwtIndex *index, BwTreeContext *tree_context,
								   const BwEntry *entry);

/*
 * As bwt_kill_entry_in_tree(), for a copy of an entry.  Does nothing unless the
 * shared tree still has "tree_serial", which was read before the entry.
 */
extern void bwt_kill_entry(BwtIndex *index, uint64 tree_serial,
						   const BwEntry *entry);

/*
 * Whether the heap has pruned the row at "offset" of the pinned and unlocked
 * "heap_buffer".  Then no snapshot can see the row, on any server.
 */
extern bool bwt_is_row_pruned(Buffer heap_buffer, OffsetNumber offset);

/*
 * As bwt_is_row_pruned(), for the TID of an entry of an index on the locked
 * "table".  Returns false if that is not a heap.  Reuses or replaces the pin
 * in *buffer, which may be InvalidBuffer, and which the caller releases.
 */
extern bool bwt_is_tid_pruned(Relation table, uint64 tid, Buffer *buffer);

#endif
