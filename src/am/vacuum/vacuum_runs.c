/*
 * vacuum_runs.c
 *	  Reserves runs for VACUUM, and filters them in steps.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "bwtree_core/bytes.h"
#include "src/am/vacuum/vacuum_runs.h"
#include "src/common/compat.h"
#include "src/common/injection_point.h"
#include "src/index/compaction.h"
#include "src/index/index_lock.h"
#include "src/shmem/registry.h"
#include "src/storage/format.h"
#include "src/storage/meta.h"
#include "src/storage/space.h"

#define MIN_STEP_PAGES 32

uint64
bwt_reserve_runs_for_vacuum(BwtIndex *index)
{
	BwsMeta meta;

	bwt_acquire_index_lock(index, BWT_LOCK_COMPACTION);
	bwt_flush_log(index, BWT_FREE_RECENT_LOG);
	bws_meta_read(&index->store, &meta);
	if (!bwt_try_set_owner(&index->shared->vacuum_run_limit,
						   meta.manifest.next_run_id))
		elog(ERROR, "bwtree index \"%s\" is being vacuumed twice",
			 RelationGetRelationName(index->store.rel));
	bwt_release_index_lock(index, BWT_LOCK_COMPACTION);
	return meta.manifest.next_run_id;
}

void
bwt_release_vacuum_runs(BwtIndex *index)
{
	Assert(bwt_holds_index_lock(index, BWT_LOCK_COMPACTION));
	bwt_clear_owner(&index->shared->vacuum_run_limit);
}

/*
 * Each cost delay is capped, so a throttled VACUUM needs small steps.  A step
 * also extends the file by its page count, which should be a small fraction of
 * "used_pages".
 */
uint32
bwt_get_pages_per_step(BlockNumber used_pages)
{
	return VacuumCostActive
			   ? MIN_STEP_PAGES
			   : bw_max(MIN_STEP_PAGES,
						bw_min(used_pages / 16, BWT_MAX_STEP_PAGES));
}

void
bwt_filter_runs(BwtIndex *index, BwsVacuum *vacuum,
				BufferAccessStrategy strategy)
{
	BwsStore store = index->store;
	BlockNumber used_pages = bws_space_count_used(&store);
	bool more = true;

	store.strategy = strategy;
	while (more)
	{
		bwt_vacuum_delay_point();
		bwt_run_test_point("vacuum-step");
		bwt_acquire_index_lock(index, BWT_LOCK_COMPACTION);
		more =
			bws_vacuum_step(&store, vacuum, bwt_get_pages_per_step(used_pages));
		if (!more)
			bws_finish_vacuum_pass(&store, vacuum);
		bwt_release_index_lock(index, BWT_LOCK_COMPACTION);
	}
}
