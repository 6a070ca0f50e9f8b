/*
 * prewarm_slot.h
 *	  The shared state of the prewarm worker, of which there is at most one.
 */
#ifndef BWT_PREWARM_SLOT_H
#define BWT_PREWARM_SLOT_H

/* For the shared memory request and startup hooks. */
extern Size bwt_get_prewarm_slot_size(void);
extern void bwt_attach_prewarm_slot(void);

/*
 * In the worker, before it connects to "database": occupies the slot until the
 * process exits.  Returns false if another worker occupies it.
 */
extern bool bwt_acquire_prewarm_slot(Oid database);

/* In the worker: records that no work remains in its database. */
extern void bwt_report_prewarm_finished(void);

/*
 * In the launcher, after the worker for "database" has exited: returns whether
 * it called bwt_report_prewarm_finished(), and clears that record.
 */
extern bool bwt_consume_prewarm_result(Oid database);

/*
 * Terminates the worker if it serves "database", and waits a few seconds for
 * its exit.  The caller has checked the user's privileges.  Can be cancelled.
 */
extern void bwt_terminate_prewarm_worker(Oid database);

#endif
