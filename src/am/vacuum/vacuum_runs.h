/*
 * vacuum_runs.h
 *	  Reserves runs for VACUUM, and filters them in steps.
 */
#ifndef BWT_VACUUM_RUNS_H
#define BWT_VACUUM_RUNS_H

#include "src/index/handle.h"
#include "src/storage/run_vacuum.h"

#define BWT_MAX_STEP_PAGES 512

/*
 * Flushes the log, so that every entry that could be dead is in a run, and
 * excludes the existing runs from merges.  Returns the new vacuum_run_limit:
 * the reserved runs have lower ids.  Acquires the compaction lock, and releases
 * it again.
 */
extern uint64 bwt_reserve_runs_for_vacuum(BwtIndex *index);

/* Ends the reservation, as an abort does.  Requires the compaction lock. */
extern void bwt_release_vacuum_runs(BwtIndex *index);

/* Returns the page limit for a step of VACUUM, in a file with "used_pages". */
extern uint32 bwt_get_pages_per_step(BlockNumber used_pages);

/*
 * Performs and finishes the pass of "vacuum" over the reserved runs, which stay
 * reserved.  Releases the compaction lock between steps, so that flushes go on.
 */
extern void bwt_filter_runs(BwtIndex *index, BwsVacuum *vacuum,
							BufferAccessStrategy strategy);

#endif
