/*
 * worker_slots.c
 *	  Starts, wakes and stops the compaction workers.
 *
 * There is at most one worker for a database.  It is started on request, and
 * exits after IDLE_MILLISECONDS without a request.
 */
#include "postgres.h"

#include <signal.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/procarray.h"
#include "utils/timestamp.h"

#include "bwtree_core/atomics.h"
#include "src/common/backoff.h"
#include "src/common/compat.h"
#include "src/common/wait_event.h"
#include "src/shmem/shmem.h"
#include "src/shmem/worker_slots.h"

#define MAX_WORKERS 4
#define IDLE_MILLISECONDS 1000

/* Timeout for a worker to start, after which its slot may be reused. */
#define START_TIMEOUT_MILLISECONDS 10000

/* Timeout for a worker to exit, in bwt_worker_suspend(). */
#define EXIT_TIMEOUT_MILLISECONDS 5000

/* Time for which requests are denied after a failed launch or an error. */
#define RETRY_MILLISECONDS 1000

/*
 * Protected by BWT_WORKERS_LOCK.  The requesting backend fills in a slot; the
 * worker adds its pid and latch, and clears the slot when it exits.
 */
typedef struct WorkerSlot
{
	Oid database;	  /* invalid if the slot is free */
	uint32 launch_id; /* lets a late worker detect reuse of its slot */
	TimestampTz requested_at;
	pid_t pid; /* zero until it has started */
	Latch *latch;
	bool wakeup_pending;
} WorkerSlot;

/* Any backend reads and writes this under BWT_WORKERS_LOCK. */
typedef struct WorkerTable
{
	WorkerSlot slots[MAX_WORKERS];
	uint32 last_launch_id;
	TimestampTz failed_at;

	/* For each backend, the database whose worker it has suspended, if any. */
	Oid suspended_databases[FLEXIBLE_ARRAY_MEMBER];
} WorkerTable;

static WorkerTable *workers;
static WorkerSlot *my_slot;

Size
bwt_get_worker_slots_size(void)
{
	return offsetof(WorkerTable, suspended_databases) +
		   MaxBackends * sizeof(Oid);
}

void
bwt_attach_worker_slots(void)
{
	workers =
		bwt_init_shmem_struct("bwtree workers", bwt_get_worker_slots_size());
}

static void
lock_workers(void)
{
	LWLockAcquire(bwt_get_named_lock(BWT_WORKERS_LOCK), LW_EXCLUSIVE);
}

static void
unlock_workers(void)
{
	LWLockRelease(bwt_get_named_lock(BWT_WORKERS_LOCK));
}

[[maybe_unused]] static bool
holds_workers_lock(void)
{
	return LWLockHeldByMe(bwt_get_named_lock(BWT_WORKERS_LOCK));
}

static bool
is_database_suspended(Oid database)
{
	Assert(holds_workers_lock());
	for (int proc = 0; proc < MaxBackends; proc++)
		if (workers->suspended_databases[proc] == database)
			return true;
	return false;
}

bool
bwt_is_file_uncommitted(Relation rel)
{
	return rel->rd_createSubid != InvalidSubTransactionId ||
		   bwt_get_rel_first_file_subid(rel) != InvalidSubTransactionId;
}

static bool
launch_worker(WorkerSlot *slot, Oid database, TimestampTz now)
{
	BackgroundWorker worker = {
		.bgw_name = "bwtree compaction worker",
		.bgw_type = "bwtree compaction worker",
		.bgw_flags =
			BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "bwtree",
		.bgw_function_name = "bwt_worker_main",
		.bgw_main_arg = UInt32GetDatum(++workers->last_launch_id)};

	if (!RegisterDynamicBackgroundWorker(&worker, NULL))
	{
		workers->failed_at = now;
		return false;
	}
	*slot = (WorkerSlot){.database = database,
						 .launch_id = workers->last_launch_id,
						 .requested_at = now};
	return true;
}

/* Returns false if "database" has no worker and none can be launched. */
static bool
wake_or_launch_worker(Oid database, TimestampTz now)
{
	WorkerSlot *free_slot = NULL;

	Assert(holds_workers_lock());
	for (WorkerSlot *slot = workers->slots; slot < workers->slots + MAX_WORKERS;
		 slot++)
	{
		if (!OidIsValid(slot->database) ||
			(slot->pid == 0 &&
			 TimestampDifferenceExceeds(slot->requested_at, now,
										START_TIMEOUT_MILLISECONDS)))
			free_slot = slot;
		else if (slot->database == database)
		{
			slot->wakeup_pending = true;
			if (slot->latch != NULL)
				SetLatch(slot->latch);
			return true;
		}
	}
	return free_slot != NULL && !is_database_suspended(database) &&
		   TimestampDifferenceExceeds(workers->failed_at, now,
									  RETRY_MILLISECONDS) &&
		   launch_worker(free_slot, database, now);
}

bool
bwt_worker_request_entry(BwtShared *shared)
{
	/* The key may be changing; the worker checks it against the index. */
	BwtFileKey key = shared->key;
	TimestampTz now;
	bool accepted;

	if (bw_load(&shared->worker_requested))
		return true;
	if (!IsUnderPostmaster || IsBinaryUpgrade || key.temp_owner != -1)
		return false;

	lock_workers();
	bw_store_release(&shared->worker_requested, true);
	now = GetCurrentTimestamp();
	accepted =
		TimestampDifferenceExceeds(bw_load_relaxed(&shared->worker_failed_at),
								   now, RETRY_MILLISECONDS) &&
		wake_or_launch_worker(bwt_locator_get_database(key.locator), now);
	if (!accepted)
		bw_store_release(&shared->worker_requested, false);
	unlock_workers();
	return accepted;
}

bool
bwt_worker_request(Relation rel, BwtShared *shared)
{
	if (bwt_is_file_uncommitted(rel))
		return false;

	/* The file may have belonged to another relation at the last request. */
	if (bw_load_relaxed(&shared->relid) != RelationGetRelid(rel))
		bw_store_release(&shared->relid, RelationGetRelid(rel));
	return bwt_worker_request_entry(shared);
}

TimestampTz
bwt_worker_get_error(BwtShared *shared, char message[BWT_ERROR_MESSAGE_BYTES])
{
	TimestampTz error_time;

	lock_workers();
	error_time = bw_load_relaxed(&shared->error_time);
	strlcpy(message, shared->error_message, BWT_ERROR_MESSAGE_BYTES);
	unlock_workers();
	return error_time;
}

static void
resume_at_exit(int code, Datum arg)
{
	LWLockReleaseAll();
	bwt_worker_resume();
}

void
bwt_worker_suspend(Oid database)
{
	static bool exit_hook_set;
	TimestampTz start_time = GetCurrentTimestamp();
	pid_t pid = 0;
	int round = 0;

	if (!exit_hook_set)
		before_shmem_exit(resume_at_exit, 0);
	exit_hook_set = true;

	lock_workers();
	workers->suspended_databases[bwt_get_my_proc_number()] = database;
	for (int i = 0; i < MAX_WORKERS; i++)
		if (workers->slots[i].pid != 0 &&
			workers->slots[i].database == database)
			kill(pid = workers->slots[i].pid, SIGTERM);
	unlock_workers();

	/* DROP DATABASE (FORCE) fails on a process that the user may not signal. */
	while (BackendPidGetProc(pid) != NULL &&
		   !TimestampDifferenceExceeds(start_time, GetCurrentTimestamp(),
									   EXIT_TIMEOUT_MILLISECONDS))
		bwt_wait_with_backoff(&round, BWT_WAIT_COMPACTION);
}

void
bwt_worker_resume(void)
{
	lock_workers();
	workers->suspended_databases[bwt_get_my_proc_number()] = InvalidOid;
	unlock_workers();
}

/* The remaining functions run in the worker. */

bool
bwt_worker_is_requested(BwtShared *shared, Oid database)
{
	/* The key is read without its lock; opening the index checks it. */
	return bw_load(&shared->worker_requested) &&
		   bwt_locator_get_database(shared->key.locator) == database;
}

/* Clears the requests that were not served, so that writers repeat them. */
static void
release_slot(void)
{
	Assert(holds_workers_lock());
	for (uint32 i = 0; i < bwt_get_registry_count(); i++)
		if (bwt_worker_is_requested(&bwt_registry[i], my_slot->database))
			bw_store_release(&bwt_registry[i].worker_requested, false);
	*my_slot = (WorkerSlot){};
	my_slot = NULL;
}

/* A worker that exits while it has its slot has failed, or been terminated. */
static void
release_slot_at_exit(int code, Datum arg)
{
	if (my_slot == NULL)
		return;
	LWLockReleaseAll();
	lock_workers();
	if (!is_database_suspended(my_slot->database))
		workers->failed_at = GetCurrentTimestamp();
	release_slot();
	unlock_workers();
}

Oid
bwt_worker_acquire_slot(uint32 launch_id)
{
	before_shmem_exit(release_slot_at_exit, 0);
	lock_workers();
	for (WorkerSlot *slot = workers->slots; slot < workers->slots + MAX_WORKERS;
		 slot++)
	{
		if (OidIsValid(slot->database) && slot->launch_id == launch_id)
		{
			my_slot = slot;
			slot->pid = MyProcPid;
			slot->latch = MyLatch;
		}
	}
	if (my_slot != NULL && is_database_suspended(my_slot->database))
		release_slot();
	unlock_workers();
	return my_slot != NULL ? my_slot->database : InvalidOid;
}

bool
bwt_worker_wait_for_request(void)
{
	int events =
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  IDLE_MILLISECONDS, bwt_get_wait_event(BWT_WAIT_WORKER_IDLE));

	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();

	lock_workers();
	if (my_slot->wakeup_pending || !(events & WL_TIMEOUT))
		my_slot->wakeup_pending = false;
	else
		release_slot();
	unlock_workers();
	return my_slot != NULL;
}

void
bwt_worker_complete_request(BwtShared *shared)
{
	/* A writer may have asked for a flush, and found the request pending. */
	(void) bw_exchange(&shared->worker_requested, false);
	if (bw_load(&shared->flush_requested))
		(void) bwt_worker_request_entry(shared);
}

void
bwt_worker_decline_request(BwtShared *shared, const char *error_message)
{
	TimestampTz now = GetCurrentTimestamp();

	lock_workers();
	if (error_message != NULL)
	{
		strlcpy(shared->error_message, error_message,
				pg_mbcliplen(error_message, (int) strlen(error_message),
							 BWT_ERROR_MESSAGE_BYTES - 1) +
					1);
		bw_store_relaxed(&shared->error_time, now);
	}
	bw_store_relaxed(&shared->worker_failed_at, now);

	/* Work that fails must not fail inserts before the log is at its limit. */
	bw_store_relaxed(&shared->flush_requested, false);
	bw_store_relaxed(&shared->merge_requested, false);
	bw_store_release(&shared->worker_requested, false);
	unlock_workers();
}
