/*
 * worker_slots.h
 *	  Starts, wakes and stops the compaction workers.
 */
#ifndef BWT_WORKER_SLOTS_H
#define BWT_WORKER_SLOTS_H

#include "src/shmem/registry.h"

/* For the shared memory request and startup hooks. */
extern Size bwt_get_worker_slots_size(void);
extern void bwt_attach_worker_slots(void);

/* Whether this transaction created the file, so no worker can open it. */
extern bool bwt_is_file_uncommitted(Relation rel);

/*
 * Requests replay or compaction of the index, and wakes or launches its
 * database's worker.  Returns false if no worker will serve the request.  Takes
 * no lock while an earlier request is pending.
 */
extern bool bwt_worker_request(Relation rel, BwtShared *shared);

/*
 * As bwt_worker_request(), for any entry of the registry.  Needs neither a pin
 * nor a database connection.
 */
extern bool bwt_worker_request_entry(BwtShared *shared);

/*
 * Returns the time of the worker's last error on the index, and copies its
 * message.  Returns zero if there was none, or compaction has since succeeded.
 */
extern TimestampTz bwt_worker_get_error(BwtShared *shared,
										char message[BWT_ERROR_MESSAGE_BYTES]);

/*
 * Terminates the worker of "database", waits a few seconds for its exit, and
 * prevents another from starting until bwt_worker_resume().  The caller has
 * checked the user's privileges.
 */
extern void bwt_worker_suspend(Oid database);

/* Ends this backend's suspension, if it has one.  Cannot fail. */
extern void bwt_worker_resume(void);

/*
 * In the worker: acquires the slot that has "launch_id", and returns its
 * database.  Returns InvalidOid if the worker is no longer needed.
 */
extern Oid bwt_worker_acquire_slot(uint32 launch_id);

/* Whether the index is in "database" and has a pending request. */
extern bool bwt_worker_is_requested(BwtShared *shared, Oid database);

/* In the worker: clears the request of an index that needs no more work. */
extern void bwt_worker_complete_request(BwtShared *shared);

/*
 * In the worker: clears the index's request and denies new ones for a second,
 * so that writers compact the index themselves.  Records "error_message",
 * unless it is NULL.
 */
extern void bwt_worker_decline_request(BwtShared *shared,
									   const char *error_message);

/*
 * In the worker: waits for a request.  At the idle timeout, releases the slot
 * and returns false.
 */
extern bool bwt_worker_wait_for_request(void);

#endif
