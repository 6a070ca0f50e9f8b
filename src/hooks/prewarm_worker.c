/*
 * prewarm_worker.c
 *	  The background worker that loads a database's saved ranges.
 *
 * The indexes take turns, so every tree is opened early.  Each step is a short
 * transaction that waits for no relation lock, so DDL and replay wait for one
 * step at most, and an error affects only that index.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "src/common/am_lookup.h"
#include "src/common/injection_point.h"
#include "src/common/wait_event.h"
#include "src/hooks/prewarm_file.h"
#include "src/hooks/prewarm_worker.h"
#include "src/hooks/worker_support.h"
#include "src/index/log_replay.h"
#include "src/index/reader.h"
#include "src/key/key_types.h"
#include "src/shmem/eviction.h"
#include "src/shmem/prewarm_slot.h"

#define STEP_MILLISECONDS 10

/* Indexes that stay locked are abandoned, since other databases are waiting. */
#define RETRY_DELAY_MILLISECONDS 100
#define MAX_RETRIES 50

typedef enum StepResult
{
	STEP_MORE,	  /* the index needs another step */
	STEP_DONE,	  /* it is loaded, or cannot be */
	STEP_BLOCKED, /* by a lock or a recovery conflict; try again later */
	STEP_EXIT	  /* the worker must disconnect from the database */
} StepResult;

/* An index that is not yet done.  Allocated in TopMemoryContext. */
typedef struct Task
{
	BwtSavedIndex *saved;

	/* The unread part of the current range, if "has_range". */
	bool has_range;
	BwtSavedRange range;
	uint8 *resume_key; /* storage for range.low.key; NULL until needed */
} Task;

static BwBound
make_bound(const BwtIndex *index, const BwEntry *entry, uint64 infinite_side)
{
	return entry->tid != 0 ? bw_make_bound_before(&index->keys->order, entry)
						   : bw_make_infinite_bound(infinite_side);
}

/* Makes the current range begin after "entry". */
static void
set_resume_position(Task *task, const BwEntry *entry)
{
	uint8 *key = MemoryContextAlloc(TopMemoryContext, entry->len);

	memcpy(key, entry->key, entry->len);
	if (task->resume_key != NULL)
		pfree(task->resume_key);
	task->resume_key = key;
	task->range.low = (BwEntry){key, entry->len, entry->tid + 1};
}

static bool
should_end_step(TimestampTz deadline)
{
	return GetCurrentTimestamp() >= deadline || !bwt_cache_has_capacity(0);
}

/* Reads the current range, which loads it.  Returns false if a part remains. */
static bool
load_range(Task *task, BwtIndex *index, BwtReader *reader, TimestampTz deadline)
{
	const BwCursor *cursor = bwt_reader_get_cursor(reader);
	BwBound lower = make_bound(index, &task->range.low, BW_TID_BEFORE_ALL);
	BwBound upper = make_bound(index, &task->range.high, BW_TID_AFTER_ALL);

	bwt_reader_seek(reader, &lower, &upper, BW_FORWARD, 0);
	while (bwt_reader_read_next(reader))
	{
		if (should_end_step(deadline))
		{
			set_resume_position(task, &cursor->entries[cursor->count - 1]);
			return false;
		}
		CHECK_FOR_INTERRUPTS();
	}
	return true;
}

static StepResult
load_ranges(Task *task, BwtIndex *index, TimestampTz deadline)
{
	BwtReader *reader = bwt_reader_begin(index, BWT_ALLOW_VACUUM);

	bwt_reader_restart(reader);
	bwt_reader_load_all(reader);
	while (task->has_range && load_range(task, index, reader, deadline))
	{
		task->has_range = bwt_saved_index_read_range(task->saved, &task->range);
		if (should_end_step(deadline))
			break;
	}
	bwt_reader_end(reader);
	return task->has_range ? STEP_MORE : STEP_DONE;
}

static StepResult
warm_index(Task *task, BwtIndex *index)
{
	TimestampTz deadline =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), STEP_MILLISECONDS);

	/* The saved keys are valid input only for the file that they came from. */
	if (bw_load(&index->shared->build_id) != task->saved->build_id)
		return STEP_DONE;
	bwt_run_test_point("prewarm-step");
	if (!bwt_prepare_tree_for_loading(index))
		return STEP_MORE;
	return load_ranges(task, index, deadline);
}

static StepResult
warm_index_as_owner(Task *task, Relation rel)
{
	BwtWorkerStep step = bwt_begin_worker_step(rel);
	StepResult result = warm_index(task, step.index);

	bwt_end_worker_step(&step);
	return result;
}

/* Whether "rel" is a bwtree index that can be read, in the file "locator". */
static bool
is_readable_index(Relation rel, BwtLocator locator)
{
	return bwt_is_bwtree(rel) && rel->rd_index->indisvalid &&
		   bwt_locators_are_equal(bwt_get_rel_locator(rel), locator) &&
		   !RelationUsesLocalBuffers(rel) &&
		   (RelationIsPermanent(rel) || !RecoveryInProgress());
}

static StepResult
open_and_warm_index(Task *task)
{
	Oid relid = bwt_get_relid_by_locator(task->saved->locator);
	StepResult result;
	Relation rel;
	List *types;

	if (!OidIsValid(relid) || !bwt_is_bwtree_oid(relid))
		return STEP_DONE;
	if ((rel = bwt_try_open_index(relid, AccessShareLock)) == NULL)
		return STEP_BLOCKED;

	pgstat_report_activity(
		STATE_RUNNING,
		psprintf("bwtree: prewarming %s", RelationGetRelationName(rel)));
	if (!is_readable_index(rel, task->saved->locator))
		result = STEP_DONE;
	else if (!bwt_try_lock_key_types(rel, &types))
		result = STEP_BLOCKED;
	else
		result = warm_index_as_owner(task, rel);
	relation_close(rel, NoLock);
	return result;
}

/*
 * A statement that copies, moves or renames the database terminates this worker
 * before it locks the database.  A worker that connected between the two finds
 * the lock here, while the statement waits for connections to end.
 */
static bool
is_database_locked(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
	if (LockAcquire(&tag, RowExclusiveLock, false, /* dontWait = */ true) ==
		LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, RowExclusiveLock, false);
	return false;
}

static void
add_error_context(void *arg)
{
	BwtLocator locator = ((Task *) arg)->saved->locator;

	errcontext("prewarming the bwtree index with file number %u",
			   bwt_locator_get_number(locator));
}

static StepResult
run_step(Task *task)
{
	volatile StepResult result;

	PG_TRY();
	{
		ErrorContextCallback error_context = {error_context_stack,
											  add_error_context, task};

		/* PG_END_TRY() restores the stack. */
		error_context_stack = &error_context;
		CHECK_FOR_INTERRUPTS();
		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		result = is_database_locked() ? STEP_EXIT : open_and_warm_index(task);
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		ErrorData *error = bwt_recover_from_worker_error();

		result = bwt_is_transient_error(error) ? STEP_BLOCKED : STEP_DONE;
		FreeErrorData(error);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(TopMemoryContext);
	return result;
}

/*
 * Runs one step of each task, and removes those that are done.  Returns
 * STEP_BLOCKED if every step was blocked.
 */
static StepResult
run_round(List **tasks)
{
	StepResult round_result = STEP_BLOCKED;
	ListCell *cell;

	foreach (cell, *tasks)
	{
		StepResult result;

		if (!bwt_cache_has_capacity(0))
			return STEP_DONE;
		if ((result = run_step(lfirst(cell))) == STEP_EXIT)
			return STEP_EXIT;
		if (result != STEP_BLOCKED)
			round_result = STEP_MORE;
		if (result == STEP_DONE)
			*tasks = foreach_delete_current(*tasks, cell);
	}
	return *tasks == NIL ? STEP_DONE : round_result;
}

static List *
create_tasks(void)
{
	List *indexes = bwt_prewarm_file_read();
	List *tasks = NIL;
	ListCell *cell;

	foreach (cell, indexes)
	{
		BwtSavedIndex *saved = lfirst(cell);
		Task *task;

		if (bwt_locator_get_database(saved->locator) != MyDatabaseId)
			continue;
		task = palloc0(sizeof(Task));
		task->saved = saved;
		task->has_range = bwt_saved_index_read_range(saved, &task->range);
		tasks = lappend(tasks, task);
	}
	return tasks;
}

static void
wait_before_retry(void)
{
	pgstat_report_activity(STATE_IDLE, NULL);
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 RETRY_DELAY_MILLISECONDS,
					 bwt_get_wait_event(BWT_WAIT_WORKER_IDLE));
	ResetLatch(MyLatch);
}

void
bwt_prewarm_worker_main(Datum arg)
{
	StepResult result;
	List *tasks;
	int retry_count = 0;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	if (!bwt_acquire_prewarm_slot(DatumGetObjectId(arg)))
		return;
	bwt_connect_worker(DatumGetObjectId(arg));
	MemoryContextSwitchTo(TopMemoryContext);
	tasks = create_tasks();

	while ((result = run_round(&tasks)) != STEP_DONE)
	{
		if (result == STEP_EXIT)
			return;
		if (result == STEP_MORE)
			retry_count = 0;
		else if (retry_count++ < MAX_RETRIES)
			wait_before_retry();
		else
			break;
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
	}
	bwt_report_prewarm_finished();
}
