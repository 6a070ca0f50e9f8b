/*
 * merge_plan.h
 *	  Decides which runs to merge.
 *
 * These functions read and modify only a copy of the manifest, and cannot fail.
 * They exclude runs with ids below vacuum_run_limit, which are reserved for
 * VACUUM.
 */
#ifndef BWS_MERGE_PLAN_H
#define BWS_MERGE_PLAN_H

#include "src/storage/format.h"

/* From BWS_SOFT_RUN_LIMIT runs on, all possible merging precedes any flush. */
#define BWS_SOFT_RUN_LIMIT 24

/*
 * Sets merge_into in the inputs of a new merge or purge, if one is due. Returns
 * the output run id of the merge to work on, or 0 if there is none.
 */
extern uint64 bws_plan_merge(BwsManifest *manifest, uint64 vacuum_run_limit);

/*
 * Makes all runs the inputs of one merge, which is a purge if there are
 * dead-TID sets and no reserved runs.  Returns false if that would change
 * nothing.
 */
extern bool bws_plan_full_merge(BwsManifest *manifest, uint64 vacuum_run_limit);

/* Returns the data pages that the merge into output_id has yet to consume. */
extern uint64 bws_count_input_pages(const BwsManifest *manifest,
									uint64 output_id);

/*
 * Returns the number of data pages that the merges now due or in progress have
 * yet to consume.
 */
extern uint64 bws_count_pending_merge_pages(const BwsManifest *manifest,
											uint64 vacuum_run_limit);

#endif
