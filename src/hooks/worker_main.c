/*
 * worker_main.c
 *	  The background worker that replays and compacts a database's logs.
 *
 * Each step is a transaction of its own, so an error affects only that index.
 * It is abandoned if DDL waits for it.  Nothing is lost if a worker dies or
 * never starts: the work is recorded in the files, and statements will do it
 * (I3).
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"

#include "bwtree_core/atomics.h"
#include "src/common/am_lookup.h"
#include "src/common/compat.h"
#include "src/hooks/worker_main.h"
#include "src/hooks/worker_support.h"
#include "src/index/compaction.h"
#include "src/index/dead/kill_set.h"
#include "src/index/dead/tree_sweep.h"
#include "src/index/handle.h"
#include "src/index/log_replay.h"
#include "src/key/key_types.h"
#include "src/shmem/registry.h"
#include "src/shmem/worker_slots.h"

typedef enum StepResult
{
	STEP_MORE, /* the index may need another step */
	STEP_DONE,
	STEP_FAILED /* by an error, or for lack of a lock */
} StepResult;

/* Returns whether it made progress. */
static bool
run_step(BwtIndex *index)
{
	bool is_flush;

	if (RecoveryInProgress())
		bwt_apply_replayed_vacuum(index);

	/* A flush makes the replay of the same log unnecessary. */
	if (!bw_load(&index->shared->flush_requested) &&
		bwt_replay_log_slice(index))
		return true;

	is_flush = bw_load(&index->shared->flush_requested);
	if (RecoveryInProgress() || !bwt_perform_compaction_step(index))
		return false;
	if (is_flush)
		bwt_publish_kills(index);
	return true;
}

static StepResult
run_step_if_same_file(BwtShared *shared, Oid relid)
{
	/* Do not wait: a holder of these locks may be waiting for compaction. */
	Relation rel = bwt_try_open_index(relid, RowExclusiveLock);
	StepResult result = STEP_FAILED;
	List *types;

	if (rel == NULL)
		return STEP_FAILED;
	if (bwt_is_bwtree(rel) && !RelationUsesLocalBuffers(rel) &&
		bwt_locators_are_equal(bwt_get_rel_locator(rel), shared->key.locator) &&
		bwt_try_lock_key_types(rel, &types))
	{
		BwtWorkerStep step = bwt_begin_worker_step(rel);

		pgstat_report_activity(
			STATE_RUNNING,
			psprintf("bwtree: compacting %s", RelationGetRelationName(rel)));
		result = run_step(step.index) ? STEP_MORE : STEP_DONE;
		bwt_end_worker_step(&step);
	}
	relation_close(rel, NoLock);
	return result;
}

/* Runs one step in a transaction.  Returns true if another may be needed. */
static bool
serve_request(BwtShared *shared)
{
	volatile StepResult result;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		result = run_step_if_same_file(shared, bw_load(&shared->relid));
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		error = bwt_recover_from_worker_error();
		result = STEP_FAILED;
	}
	PG_END_TRY();

	if (result == STEP_DONE)
		bwt_worker_complete_request(shared);
	else if (result == STEP_FAILED)
		bwt_worker_decline_request(
			shared, error != NULL && !bwt_is_transient_error(error)
						? error->message
						: NULL);
	if (error != NULL)
		FreeErrorData(error);
	return result == STEP_MORE;
}

/*
 * Runs one step on each index that has a request.  Returns true if
 * any may need another.
 */
static bool
serve_requests(void)
{
	bool has_more_work = false;

	for (uint32 i = 0; i < bwt_get_registry_count(); i++)
		if (bwt_worker_is_requested(&bwt_registry[i], MyDatabaseId))
			has_more_work |= serve_request(&bwt_registry[i]);
	pgstat_report_stat(false);
	pgstat_report_activity(STATE_IDLE, NULL);
	return has_more_work;
}

void
bwt_worker_main(Datum arg)
{
	Oid database;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	database = bwt_worker_acquire_slot(DatumGetUInt32(arg));
	if (!OidIsValid(database))
		return;
	bwt_connect_worker(database);

	while (serve_requests() || bwt_worker_wait_for_request())
	{
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
	}
}
