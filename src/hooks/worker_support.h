/*
 * worker_support.h
 *	  The connection and error handling of a worker that opens indexes.
 */
#ifndef BWT_WORKER_SUPPORT_H
#define BWT_WORKER_SUPPORT_H

#include "src/common/lock_yield.h"
#include "src/common/run_as_owner.h"
#include "src/index/handle.h"

typedef struct BwtWorkerStep
{
	BwtIndex *index;
	BwtSavedUser saved_user;
	bool has_snapshot;
} BwtWorkerStep;

/*
 * Connects this background worker to "database", even if that allows no
 * connections, and overrides the settings that are meant for its users.
 */
extern void bwt_connect_worker(Oid database);

/*
 * Prepares for work on "rel", which is locked: becomes its owner, opens its
 * handle, takes a snapshot if a comparator could need one, and enables
 * yielding.
 */
extern BwtWorkerStep bwt_begin_worker_step(Relation rel);

/* Undoes bwt_begin_worker_step().  Not needed after an error. */
extern void bwt_end_worker_step(BwtWorkerStep *step);

/*
 * In PG_CATCH(): logs the error unless it is a yield, and aborts any
 * transaction, so that the worker can continue.  Returns a copy of the error,
 * for FreeErrorData(), and switches to TopMemoryContext.
 */
extern ErrorData *bwt_recover_from_worker_error(void);

/* Whether "error" is a yield or a recovery conflict, so a retry may succeed. */
static inline bool
bwt_is_transient_error(const ErrorData *error)
{
	return error->sqlerrcode == BWT_ERRCODE_YIELD ||
		   ERRCODE_TO_CATEGORY(error->sqlerrcode) ==
			   ERRCODE_TRANSACTION_ROLLBACK;
}

#endif
