/*
 * write_throttle.c
 *	  Slows inserts down when compaction is behind.
 *
 * Writers never depend on the worker (I3).  If there is none, or it is far
 * behind, they compact a slice at a time.  They never wait for the compaction
 * lock, whose holder may need longer than their statement_timeout (I8).
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"

#include "bwtree_core/atomics.h"
#include "src/common/settings.h"
#include "src/common/wait_event.h"
#include "src/index/compaction.h"
#include "src/index/write_throttle.h"
#include "src/shmem/counters.h"
#include "src/shmem/epoch.h"
#include "src/shmem/group_commit.h"
#include "src/shmem/log_budget.h"
#include "src/shmem/registry.h"
#include "src/shmem/worker_slots.h"
#include "src/storage/dead/purge_plan.h"
#include "src/storage/meta.h"

/* In multiples of the log's limit, or of the budget for all logs. */
#define SLOWDOWN_THRESHOLD 1.5
#define STALL_THRESHOLD 2.0

/*
 * The delay per insert grows from zero at SLOWDOWN_THRESHOLD to this value at
 * STALL_THRESHOLD.  From there on it is MIN_SLEEP_MICROSECONDS.
 */
#define MAX_DELAY_MICROSECONDS 10.0
#define MIN_SLEEP_MICROSECONDS 1000.0

#define RUNS_TO_LOG_RATIO 2

/* The bytes of log after which a writer checks for work again. */
#define WORK_CHECK_BYTES (UINT64CONST(4) * BLCKSZ)

static void
schedule_work_check(BwtShared *shared, uint64 log_bytes)
{
	bw_store_relaxed(&shared->next_work_check,
					 bw_load_relaxed(&shared->log_end) + log_bytes);
}

/*
 * Performs a slice, and schedules the next in proportion to its size.  Returns
 * false if the compaction lock is not available.
 */
static bool
try_compact_inline(BwtIndex *index)
{
	instr_time start_time;
	uint64 compacted_bytes;

	INSTR_TIME_SET_CURRENT(start_time);
	if (!bwt_try_compaction_slice(index, &compacted_bytes))
		return false;
	schedule_work_check(index->shared,
						compacted_bytes / BWT_COMPACTED_BYTES_PER_LOG_BYTE);
	if (compacted_bytes > 0)
		bwt_count_stall(&index->shared->counts, start_time);
	return true;
}

/* Sleeps are too coarse for one insert, so short delays accumulate. */
static void
delay_insert(BwtIndex *index, double microseconds)
{
	static double pending_microseconds;
	instr_time start_time;

	pending_microseconds += microseconds;
	if (pending_microseconds < MIN_SLEEP_MICROSECONDS)
		return;
	pending_microseconds = 0;
	INSTR_TIME_SET_CURRENT(start_time);
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 1, bwt_get_wait_event(BWT_WAIT_WRITE_STALL));
	ResetLatch(MyLatch);
	bwt_count_stall(&index->shared->counts, start_time);
	CHECK_FOR_INTERRUPTS();
}

static void
report_stall_error(Relation rel)
{
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES),
			errmsg("compaction of index \"%s\" has fallen behind its inserts",
				   RelationGetRelationName(rel)),
			errhint("Retry later, run bwtree_compact(), or turn no_slowdown "
					"off to wait instead."));
}

static void
stall_insert(BwtIndex *index)
{
	Relation rel = index->store.rel;

	/* Repeat the request: the launched worker may never start. */
	bw_store_relaxed(&index->shared->worker_requested, false);
	if (bwt_worker_request(rel, index->shared) && bwt_is_no_slowdown_set(rel))
		report_stall_error(rel);
	if (!try_compact_inline(index))
		delay_insert(index, MIN_SLEEP_MICROSECONDS);
}

/*
 * The file keeps the space of its longest log, so a small index is flushed
 * before its log reaches the limit.  That slows no insert down.
 */
static bool
is_log_large_for_index(BwtIndex *index)
{
	uint64 backlog = bwt_get_log_backlog(index->shared);
	BwsMeta meta;

	if (backlog < (uint64) bwt_min_log_size * 1024)
		return false;
	bws_meta_read(&index->store, &meta);
	return backlog * RUNS_TO_LOG_RATIO >=
		   bws_count_run_pages(&meta.manifest) * BLCKSZ;
}

/* Passes the requested work to the worker, or else performs a slice of it. */
static void
check_for_work(BwtIndex *index)
{
	BwtShared *shared = index->shared;
	Relation rel = index->store.rel;
	bool is_worker_behind;

	schedule_work_check(shared, WORK_CHECK_BYTES);
	if (!bw_load(&shared->flush_requested) && is_log_large_for_index(index))
		bw_store_release(&shared->flush_requested, true);
	is_worker_behind = bwt_enforce_log_budget() >= SLOWDOWN_THRESHOLD &&
					   !bwt_is_no_slowdown_set(rel);
	if ((bw_load(&shared->flush_requested) ||
		 bw_load(&shared->merge_requested)) &&
		(!bwt_worker_request(rel, shared) || is_worker_behind))
		(void) try_compact_inline(index);
}

static bool
is_work_check_due(BwtShared *shared)
{
	return bw_load_relaxed(&shared->log_end) >
		   bw_load_relaxed(&shared->next_work_check);
}

static pg_noinline void
handle_backlog(BwtIndex *index, uint64 log_limit)
{
	BwtShared *shared = index->shared;
	double backlog_ratio =
		(double) bwt_get_log_backlog(shared) / (double) log_limit;
	bool is_new_request = backlog_ratio >= 1 &&
						  !bw_load_relaxed(&shared->flush_requested) &&
						  !bw_exchange(&shared->flush_requested, true);

	if (backlog_ratio >= STALL_THRESHOLD)
		stall_insert(index);
	else if (is_new_request || is_work_check_due(shared))
		check_for_work(index);
	else if (backlog_ratio >= SLOWDOWN_THRESHOLD &&
			 !bwt_is_no_slowdown_set(index->store.rel))
		delay_insert(index, MAX_DELAY_MICROSECONDS *
								(backlog_ratio - SLOWDOWN_THRESHOLD) /
								(STALL_THRESHOLD - SLOWDOWN_THRESHOLD));
}

void
bwt_throttle_insert(BwtIndex *index)
{
	uint64 log_limit = bwt_get_log_limit(index);

	Assert(!bwt_is_in_epoch());
	if (unlikely(bwt_get_log_backlog(index->shared) >= log_limit ||
				 is_work_check_due(index->shared)))
		handle_backlog(index, log_limit);
}
