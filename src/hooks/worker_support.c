/*
 * worker_support.c
 *	  The connection and error handling of a worker that opens indexes.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "src/common/lock_yield.h"
#include "src/hooks/worker_support.h"

void
bwt_connect_worker(Oid database)
{
	static const char *const settings[][2] = {
		{"default_transaction_isolation", "read committed"},
		{"lock_timeout", "0"},
		{"transaction_timeout", "0"}};

	Assert(MyBgworkerEntry != NULL && OidIsValid(database));
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid,
											  BGWORKER_BYPASS_ALLOWCONN);

	/* Servers before 17 lack transaction_timeout. */
	for (Size i = 0; i < lengthof(settings); i++)
		if (GetConfigOption(settings[i][0], true, false) != NULL)
			SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET,
							PGC_S_OVERRIDE);
}

/* A snapshot holds VACUUM back, and can conflict with replay. */
BwtWorkerStep
bwt_begin_worker_step(Relation rel)
{
	BwtWorkerStep step = {.saved_user = bwt_become_owner(rel)};

	step.index = bwt_index_open(rel);
	step.has_snapshot =
		step.index->keys->nbytewise < step.index->keys->nkeyatts;
	if (step.has_snapshot)
		PushActiveSnapshot(GetTransactionSnapshot());
	else
		InvalidateCatalogSnapshot();
	bwt_enable_yielding(rel);
	return step;
}

void
bwt_end_worker_step(BwtWorkerStep *step)
{
	bwt_disable_yielding();
	if (step->has_snapshot)
		PopActiveSnapshot();
	bwt_restore_user(&step->saved_user);
}

ErrorData *
bwt_recover_from_worker_error(void)
{
	ErrorData *error;

	HOLD_INTERRUPTS();
	bwt_disable_yielding();
	if (geterrcode() != BWT_ERRCODE_YIELD)
		EmitErrorReport();
	MemoryContextSwitchTo(TopMemoryContext);
	error = CopyErrorData();
	AbortOutOfAnyTransaction();
	FlushErrorState();
	MemoryContextSwitchTo(TopMemoryContext);
	RESUME_INTERRUPTS();
	return error;
}
