/*
 * log_budget.c
 *	  Requests flushes of logs that are below their own limit.
 *
 * A live log occupies cache memory that cannot be evicted, on the primary and
 * on each standby, and has to be replayed after a restart.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "bwtree_core/atomics.h"
#include "src/common/settings.h"
#include "src/shmem/group_commit.h"
#include "src/shmem/kill_hints.h"
#include "src/shmem/log_budget.h"
#include "src/shmem/registry.h"
#include "src/shmem/shmem.h"
#include "src/shmem/worker_slots.h"

/* A shorter log costs less to replay than its run would cost to read. */
#define MIN_FLUSH_BYTES (UINT64CONST(4) * BLCKSZ)

#define RECOUNT_MILLISECONDS 10

static void
request_flush(BwtShared *shared)
{
	bw_store_release(&shared->flush_requested, true);
	(void) bwt_worker_request_entry(shared);
}

/*
 * Doubles the interval between attempts on an index that the worker keeps
 * declining, unless the index is written meanwhile.
 */
static bool
is_retry_due(BwtShared *shared, TimestampTz now)
{
	TimestampTz failed_at = bw_load_relaxed(&shared->worker_failed_at);
	TimestampTz appended_at = bw_load_relaxed(&shared->appended_at);

	return now - failed_at > failed_at - Max(appended_at, PgStartTime);
}

/*
 * The logs that stay total at most half the budget, so the other half can be
 * logged before the next round of flushes.
 */
static uint64
count_and_flush_logs(uint64 budget, TimestampTz now)
{
	uint64 total_bytes = 0;
	uint64 log_count = 0;
	uint64 threshold;

	for (uint32 i = 0; i < bwt_get_registry_count(); i++)
	{
		uint64 bytes = bwt_get_log_backlog(&bwt_registry[i]);

		total_bytes += bytes;
		log_count += bytes > 0;
	}
	if (total_bytes <= budget)
		return total_bytes;

	threshold = Max(budget / 2 / Max(log_count, 1), MIN_FLUSH_BYTES);
	for (uint32 i = 0; i < bwt_get_registry_count(); i++)
		if (bwt_get_log_backlog(&bwt_registry[i]) >= threshold &&
			is_retry_due(&bwt_registry[i], now))
			request_flush(&bwt_registry[i]);
	return total_bytes;
}

double
bwt_enforce_log_budget(void)
{
	uint64 budget = bwt_get_log_budget();
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz counted_at =
		bw_load_relaxed(&bwt_control->log_bytes_counted_at);

	/* The clock may have been set back. */
	if (now < counted_at ||
		TimestampDifferenceExceeds(counted_at, now, RECOUNT_MILLISECONDS))
	{
		bw_store_relaxed(&bwt_control->log_bytes_counted_at, now);
		bw_store_relaxed(&bwt_control->total_log_bytes,
						 count_and_flush_logs(budget, now));
	}
	return (double) bw_load_relaxed(&bwt_control->total_log_bytes) /
		   (double) budget;
}

void
bwt_flush_idle_logs(void)
{
	TimestampTz now = GetCurrentTimestamp();

	if (bwt_idle_flush_delay == 0)
		return;
	for (uint32 i = 0; i < bwt_get_registry_count(); i++)
	{
		BwtShared *shared = &bwt_registry[i];
		TimestampTz appended_at = bw_load_relaxed(&shared->appended_at);
		bool is_idle = bwt_get_log_backlog(shared) >= MIN_FLUSH_BYTES &&
					   TimestampDifferenceExceeds(Max(appended_at, PgStartTime),
												  now, bwt_idle_flush_delay);

		/* The worker publishes the kills after the flush. */
		if ((is_idle ||
			 bwt_are_kill_hints_due(shared, now, bwt_idle_flush_delay)) &&
			is_retry_due(shared, now))
			request_flush(shared);
	}
}
