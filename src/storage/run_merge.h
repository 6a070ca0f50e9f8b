/*
 * run_merge.h
 *	  Merges runs, a bounded step at a time.
 *
 * Runs with ids below vacuum_run_limit are reserved for VACUUM, and are not
 * merged.
 */
#ifndef BWS_RUN_MERGE_H
#define BWS_RUN_MERGE_H

#include "src/storage/store.h"

/* Returns whether bws_merge_step() would do any work.  Needs no lock. */
extern bool bws_merge_is_due(const BwsStore *store, uint64 vacuum_run_limit);

/*
 * Makes all runs the inputs of one merge, which bws_merge_step() then performs.
 * Requires the compaction lock.
 */
extern void bws_start_full_merge(const BwsStore *store,
								 uint64 vacuum_run_limit);

/*
 * Performs up to about max_pages of the merge with the least input left.
 * Returns the work done, in pages, or 0 if no merge is due.  Requires the
 * compaction lock. Calls the comparator.
 */
extern uint32 bws_merge_step(const BwsStore *store, uint64 vacuum_run_limit,
							 uint32 max_pages);

#endif
