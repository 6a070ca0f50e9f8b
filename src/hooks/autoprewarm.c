/*
 * autoprewarm.c
 *	  Schedules the warming of the cache at startup, and the saving of its
 *	  contents afterwards.
 *
 * The launcher starts one worker at a time, for each database in the saved
 * file.  It saves nothing until the last has finished: the workers read the
 * file, and a partly warmed cache must not replace it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "src/hooks/autoprewarm.h"
#include "src/hooks/prewarm_file.h"
#include "src/hooks/prewarm_save.h"
#include "src/shmem/eviction.h"
#include "src/shmem/prewarm_slot.h"

/* DDL or a recovery conflict may terminate a worker before it has finished. */
#define MAX_LAUNCHES_PER_DATABASE 3
#define RELAUNCH_DELAY_MILLISECONDS 1000

/*
 * A comparator that crashes in a worker restarts the server, and so warming.
 * This limit on consecutive crashes ends that loop.
 */
#define MAX_CRASHED_ATTEMPTS 3

/* Timeout for a free worker slot, after which warming is abandoned. */
#define SLOT_TIMEOUT_MILLISECONDS 60000

typedef enum Phase
{
	PHASE_STARTUP, /* the file is not yet read */
	PHASE_WARMING,
	PHASE_SAVING,
	PHASE_DISABLED
} Phase;

/* The state of PHASE_WARMING. */
typedef struct Warming
{
	List *databases;				/* OIDs; the first is being warmed */
	BackgroundWorkerHandle *worker; /* NULL if none is registered */
	int launch_count;				/* for the first database */
	TimestampTz launch_after;
	TimestampTz slot_deadline; /* zero unless waiting for a worker slot */
} Warming;

static bool autoprewarm = true;
static int autoprewarm_interval = 300; /* seconds */

static Phase phase = PHASE_STARTUP;
static Warming warming;
static TimestampTz last_save_time;

void
bwt_autoprewarm_init(void)
{
	Assert(process_shared_preload_libraries_in_progress);
	DefineCustomBoolVariable(
		"bwtree.autoprewarm",
		"Saves which key ranges are cached, and loads them at startup.", NULL,
		&autoprewarm, autoprewarm, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"bwtree.autoprewarm_interval",
		"Sets the time between saves of the cached key ranges.",
		"Zero disables periodic saves.", &autoprewarm_interval,
		autoprewarm_interval, 0, INT_MAX / 1000, PGC_SIGHUP, GUC_UNIT_S, NULL,
		NULL, NULL);
}

/*
 * Returns the databases of the saved indexes that still exist, in
 * TopMemoryContext.  A worker would fail to connect to a dropped database.
 */
static List *
list_saved_databases(void)
{
	MemoryContext file_context = AllocSetContextCreate(
		CurrentMemoryContext, "bwtree prewarm file", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(file_context);
	List *indexes = bwt_prewarm_file_read();
	List *databases = NIL;
	ListCell *cell;

	MemoryContextSwitchTo(TopMemoryContext);
	foreach (cell, indexes)
	{
		BwtLocator locator = ((BwtSavedIndex *) lfirst(cell))->locator;
		Oid database = bwt_locator_get_database(locator);

		if (!list_member_oid(databases, database) &&
			bwt_fork_has_contents(locator, MAIN_FORKNUM))
			databases = lappend_oid(databases, database);
	}
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(file_context);
	return databases;
}

/* Returns false if max_worker_processes leaves no slot. */
static bool
launch_worker(Oid database)
{
	BackgroundWorker worker = {.bgw_name = "bwtree prewarm worker",
							   .bgw_type = "bwtree prewarm worker",
							   .bgw_flags =
								   BGWORKER_SHMEM_ACCESS |
								   BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_ConsistentState,
							   .bgw_restart_time = BGW_NEVER_RESTART,
							   .bgw_library_name = "bwtree",
							   .bgw_function_name = "bwt_prewarm_worker_main",
							   .bgw_main_arg = ObjectIdGetDatum(database),
							   .bgw_notify_pid = MyProcPid};
	MemoryContext old_context = MemoryContextSwitchTo(TopMemoryContext);
	bool is_registered =
		RegisterDynamicBackgroundWorker(&worker, &warming.worker);

	MemoryContextSwitchTo(old_context);
	return is_registered;
}

/* Returns false at the timeout for a free worker slot. */
static bool
launch_worker_or_wait(TimestampTz now)
{
	if (launch_worker(linitial_oid(warming.databases)))
	{
		warming.launch_count++;
		warming.slot_deadline = 0;
	}
	else if (warming.slot_deadline == 0)
	{
		ereport(LOG,
				errmsg("bwtree autoprewarm is waiting for a background worker "
					   "slot"),
				errhint("Increase max_worker_processes."));
		warming.slot_deadline =
			TimestampTzPlusMilliseconds(now, SLOT_TIMEOUT_MILLISECONDS);
	}
	return warming.slot_deadline == 0 || now < warming.slot_deadline;
}

static void
move_to_next_database(void)
{
	warming.databases = list_delete_first(warming.databases);
	warming.launch_count = 0;
}

/* Whether any saved index of "database" still exists. */
static bool
has_saved_indexes(Oid database)
{
	List *databases = list_saved_databases();
	bool found = list_member_oid(databases, database);

	list_free(databases);
	return found;
}

/* Moves to the next database, or schedules another worker for this one. */
static void
handle_worker_exit(TimestampTz now)
{
	pfree(warming.worker);
	warming.worker = NULL;
	if (bwt_consume_prewarm_result(linitial_oid(warming.databases)) ||
		warming.launch_count == MAX_LAUNCHES_PER_DATABASE)
		move_to_next_database();
	else
		warming.launch_after =
			TimestampTzPlusMilliseconds(now, RELAUNCH_DELAY_MILLISECONDS);
}

/* Returns NULL while warming continues, and then the reason for its end. */
static const char *
advance_warming(TimestampTz now)
{
	pid_t pid;

	if (warming.worker != NULL)
	{
		if (GetBackgroundWorkerPid(warming.worker, &pid) != BGWH_STOPPED)
			return NULL;
		handle_worker_exit(now);
	}
	if (now < warming.launch_after)
		return NULL;

	/* DROP DATABASE may be what terminated the last worker. */
	if (warming.launch_count > 0 &&
		!has_saved_indexes(linitial_oid(warming.databases)))
		move_to_next_database();
	if (!bwt_cache_has_capacity(0))
		return "the cache is full";
	if (warming.databases == NIL)
		return "no database remains";
	if (!launch_worker_or_wait(now))
		return "no background worker slot is free";
	return NULL;
}

static void
end_warming(void)
{
	if (warming.worker != NULL)
	{
		TerminateBackgroundWorker(warming.worker);
		pfree(warming.worker);
	}
	list_free(warming.databases);
	warming = (Warming){};
	bwt_prewarm_file_reset_attempts();
}

/* Returns false if there is nothing to warm, or warming is unsafe. */
static bool
begin_warming(void)
{
	warming.databases = list_saved_databases();
	if (warming.databases != NIL &&
		bwt_prewarm_file_count_attempt() > MAX_CRASHED_ATTEMPTS)
	{
		ereport(LOG, errmsg("skipping bwtree autoprewarm, because the last %d "
							"attempts ended in a crash",
							MAX_CRASHED_ATTEMPTS));
		end_warming();
	}
	return warming.databases != NIL;
}

static void
run_warming_step(TimestampTz now)
{
	const char *end_reason = advance_warming(now);

	if (end_reason == NULL)
		return;
	ereport(LOG, errmsg("bwtree autoprewarm finished: %s", end_reason));
	end_warming();
	phase = PHASE_SAVING;

	/* The file may have the keys of unlogged indexes; replace it at once. */
	bwt_prewarm_save_begin(BWT_SAVE_PERIODIC);
	last_save_time = now;
}

static void
run_saving_step(TimestampTz now)
{
	if (bwt_prewarm_save_continue() || autoprewarm_interval == 0 ||
		!TimestampDifferenceExceeds(last_save_time, now,
									autoprewarm_interval * 1000))
		return;
	bwt_prewarm_save_begin(BWT_SAVE_PERIODIC);
	last_save_time = now;
	(void) bwt_prewarm_save_continue();
}

void
bwt_autoprewarm_run_step(void)
{
	TimestampTz now = GetCurrentTimestamp();

	if (!autoprewarm && phase != PHASE_DISABLED)
	{
		/* No later save would remove the keys of dropped indexes. */
		end_warming();
		bwt_prewarm_save_discard();
		phase = PHASE_DISABLED;
	}
	else if (autoprewarm && (phase == PHASE_STARTUP || phase == PHASE_DISABLED))
	{
		phase = begin_warming() ? PHASE_WARMING : PHASE_SAVING;
		last_save_time = now;
	}

	if (phase == PHASE_WARMING)
		run_warming_step(now);
	if (phase == PHASE_SAVING)
		run_saving_step(now);
}

void
bwt_autoprewarm_shut_down(void)
{
	if (phase == PHASE_WARMING)
		end_warming();
	if (phase != PHASE_SAVING)
		return;
	bwt_prewarm_save_begin(BWT_SAVE_SHUTDOWN);
	while (bwt_prewarm_save_continue())
		continue;
}
