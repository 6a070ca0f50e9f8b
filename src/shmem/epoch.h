/*
 * epoch.h
 *	  Tracks this backend's epochs and insert sections.
 *
 * An epoch keeps the nodes that a backend can see from being reused (I6).  An
 * insert section is an outermost epoch during which the backend's insert slot
 * names an index.  It spans the change to the tree and the append to the batch,
 * so after bwt_wait_for_inserts(), every earlier insert is in a batch or the
 * log (I12).
 */
#ifndef BWT_EPOCH_H
#define BWT_EPOCH_H

#include "src/common/wait_event.h"
#include "src/shmem/registry.h"

/* Limit on nested epochs, and on the index locks held, in one backend. */
#define BWT_MAX_NESTING 64

/* For the shared memory request and startup hooks. */
extern Size bwt_get_insert_slots_size(void);
extern void bwt_attach_insert_slots(void);

/*
 * Enters an epoch.  Calls nest, and each needs its bwt_leave_epoch().  Raises
 * an error beyond BWT_MAX_NESTING.
 */
extern void bwt_enter_epoch(void);

/* Leaving the outermost epoch also clears the insert slot.  Cannot fail. */
extern void bwt_leave_epoch(void);

/* Leaves the epochs that "subxact" and its children entered.  Cannot fail. */
extern void bwt_unwind_epochs(SubTransactionId subxact);

/*
 * Whether this backend is in an epoch.  On entry to the access method, that
 * means that a comparator made the call.
 */
extern bool bwt_is_in_epoch(void);

/*
 * Enters an epoch, and sets this backend's insert slot to the index.  The
 * caller must not be in an epoch.  Never waits.
 */
extern void bwt_begin_insert_section(BwtShared *shared);

/* Whether this backend's insert slot is set to the index. */
extern bool bwt_is_in_insert_section(const BwtShared *shared);

static inline void
bwt_end_insert_section(const BwtShared *shared)
{
	Assert(bwt_is_in_insert_section(shared));
	bwt_leave_epoch();
}

/*
 * Waits until every insert section now in progress on the index has ended.
 * Polls, and can be cancelled.  Raises an error if this backend is in one.
 */
extern void bwt_wait_for_inserts(Relation rel, BwtShared *shared);

#define BWT_NO_TIMEOUT (-1)

/*
 * Waits until all backends have left the epochs that they are in now, and the
 * memory retired so far is reusable.  Returns false after "timeout_ms", or at
 * once if this backend is in an epoch.  Polls, and can be cancelled.
 */
extern bool bwt_wait_for_epochs(int timeout_ms, BwtWait wait);

/* Raises the error for a comparator that tries to change "rel". */
extern void bwt_report_nested_write_error(Relation rel);

/* Calls bwt_report_nested_write_error() if this backend is in an epoch. */
extern void bwt_prevent_nested_write(Relation rel);

/* Raises an error if "depth" has reached BWT_MAX_NESTING. */
extern void bwt_check_nesting_depth(uint32 depth);

#endif
