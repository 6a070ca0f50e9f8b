/*
 * lock_yield.h
 *	  Makes a worker abandon a step when a statement waits for its locks.
 */
#ifndef BWT_LOCK_YIELD_H
#define BWT_LOCK_YIELD_H

#include <signal.h>

#include "miscadmin.h"
#include "utils/relcache.h"

/* The SQLSTATE of the error with which a worker yields. */
#define BWT_ERRCODE_YIELD ERRCODE_LOCK_NOT_AVAILABLE

/* Set by a timer, between the calls of the next two functions. */
extern volatile sig_atomic_t bwt_is_yield_check_due;

/*
 * Makes bwt_check_for_interrupts() raise BWT_ERRCODE_YIELD if a process waits
 * for a lock on "index" or its table that may conflict with a worker's.
 */
extern void bwt_enable_yielding(Relation index);

/* Call at the end of the step, also after an error.  Cannot fail. */
extern void bwt_disable_yielding(void);

/* For bwt_check_for_interrupts(). */
extern void bwt_yield_to_lock_waiters(void);

/* CHECK_FOR_INTERRUPTS(), for the loops of a flush or merge. */
static inline void
bwt_check_for_interrupts(void)
{
	CHECK_FOR_INTERRUPTS();
	if (unlikely(bwt_is_yield_check_due))
		bwt_yield_to_lock_waiters();
}

#endif
