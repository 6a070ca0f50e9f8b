/*
 * launcher.c
 *	  The background worker that starts the cluster's periodic work.
 *
 * The launcher runs from a consistent state until shutdown, on a standby too.
 * It connects to no database, so it blocks no DDL and cannot open an index; it
 * leaves that to other workers.  Its tasks share one loop, so none may block
 * for long.  No correctness depends on it (I3).
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "storage/procsignal.h"
#include "utils/guc.h"

#include "src/common/wait_event.h"
#include "src/hooks/autoprewarm.h"
#include "src/hooks/launcher.h"
#include "src/shmem/log_budget.h"

#define WAKEUP_INTERVAL_MILLISECONDS 1000
#define RESTART_DELAY_SECONDS 5

void
bwt_register_launcher(void)
{
	BackgroundWorker worker = {.bgw_name = "bwtree launcher",
							   .bgw_type = "bwtree launcher",
							   .bgw_flags = BGWORKER_SHMEM_ACCESS,
							   .bgw_start_time = BgWorkerStart_ConsistentState,
							   .bgw_restart_time = RESTART_DELAY_SECONDS,
							   .bgw_library_name = "bwtree",
							   .bgw_function_name = "bwt_launcher_main"};

	Assert(process_shared_preload_libraries_in_progress);
	if (max_worker_processes > 0 && !IsBinaryUpgrade)
		RegisterBackgroundWorker(&worker);
}

void
bwt_launcher_main(Datum arg)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);

	/* The postmaster sends this when a worker that we registered has exited. */
	pqsignal(SIGUSR1, procsignal_sigusr1_handler);
	BackgroundWorkerUnblockSignals();

	while (!ShutdownRequestPending)
	{
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		bwt_autoprewarm_run_step();

		bwt_flush_idle_logs();

		(void) WaitLatch(MyLatch,
						 WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 WAKEUP_INTERVAL_MILLISECONDS,
						 bwt_get_wait_event(BWT_WAIT_WORKER_IDLE));
		ResetLatch(MyLatch);
	}
	bwt_autoprewarm_shut_down();
}
