/*
 * counters.h
 *	  An index's cumulative counters.
 *
 * A backend counts in private pending stats, and adds them to the registry
 * entry just before it unpins the entry.  The most frequent counters share the
 * cache line of the entry's pin count, so a typical transaction writes no
 * additional line.  An idle or exiting backend has nothing left to report.
 */
#ifndef BWT_COUNTERS_H
#define BWT_COUNTERS_H

#include "datatype/timestamp.h"
#include "portability/instr_time.h"

#include "bwtree_core/atomics.h"
#include "bwtree_core/counts.h"

typedef enum BwtCounter
{
	BWT_COUNT_INSERTS,
	BWT_COUNT_CORE, /* the first of BW_COUNTERS */
	BWT_COUNT_TREE_OPENS = BWT_COUNT_CORE + BW_COUNTERS,
	BWT_COUNT_LOG_SCANS,
	BWT_COUNT_FLUSHES,
	BWT_COUNT_COMPACTED_PAGES,
	BWT_COUNT_STALLS,
	BWT_COUNT_STALL_MICROSECONDS,
	BWT_COUNTERS
} BwtCounter;

/* Inserts into one index after which a long transaction reports its stats. */
#define BWT_INSERTS_PER_REPORT 4096

/* In shared memory.  Any backend increments or resets it, without a lock. */
typedef struct BwtCounts
{
	_Atomic uint64 values[BWT_COUNTERS];
	_Atomic TimestampTz reset_at;
} BwtCounts;

/* Increments that one backend has not yet added to BwtCounts. */
typedef struct BwtPendingStats
{
	uint64 values[BWT_COUNTERS];
} BwtPendingStats;

/* Returns the counters of "pending_stats" that a tree context increments. */
static inline uint64 *
bwt_get_core_counts(BwtPendingStats *pending_stats)
{
	return &pending_stats->values[BWT_COUNT_CORE];
}

/* Adds "pending_stats" to "counts", and zeroes it.  Cannot fail. */
extern void bwt_report_pending_stats(BwtPendingStats *pending_stats,
									 BwtCounts *counts);

/* Counts an insert, and reports the pending stats at BWT_INSERTS_PER_REPORT. */
static inline void
bwt_count_insert(BwtPendingStats *pending_stats, BwtCounts *counts)
{
	if (unlikely(++pending_stats->values[BWT_COUNT_INSERTS] ==
				 BWT_INSERTS_PER_REPORT))
		bwt_report_pending_stats(pending_stats, counts);
}

/* Updates shared memory directly; for events too rare to need pending stats. */
static inline void
bwt_add_to_counter(BwtCounts *counts, BwtCounter counter, uint64 amount)
{
	bw_add_relaxed(&counts->values[counter], amount);
}

/* Counts a write stall that lasted from "start_time" until now. */
extern void bwt_count_stall(BwtCounts *counts, instr_time start_time);

/* Zeroes the counters.  Pending stats are added afterwards nevertheless. */
extern void bwt_counts_reset(BwtCounts *counts);

#endif
