/*
 * epoch.c
 *	  Tracks this backend's epochs and insert sections.
 *
 * A comparator may raise an error anywhere inside a tree, and may run SQL with
 * subtransactions of its own.  So each epoch records the subtransaction that
 * entered it, and an abort leaves exactly the epochs of the aborted
 * subtransactions.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "bwtree_core/region.h"
#include "src/common/backoff.h"
#include "src/common/compat.h"
#include "src/common/wait_event.h"
#include "src/shmem/epoch.h"
#include "src/shmem/shmem.h"

/* Written only by its backend. */
typedef struct InsertSlot
{
	/*
	 * The high half counts the insert sections begun.  The low half is the slot
	 * tag of the index in an insert section, and zero outside one.
	 */
	alignas(BW_CACHE_LINE) _Atomic uint64 state;
} InsertSlot;

#define SECTION_COUNT_UNIT (UINT64CONST(1) << 32)

static InsertSlot *insert_slots; /* indexed by process number */

static SubTransactionId epoch_subxacts[BWT_MAX_NESTING];
static uint32 epoch_depth;
static uint64 my_slot_state; /* a copy of our own slot's state */

Size
bwt_get_insert_slots_size(void)
{
	return mul_size(MaxBackends, sizeof(InsertSlot));
}

void
bwt_attach_insert_slots(void)
{
	insert_slots =
		bwt_init_shmem_struct("bwtree gates", bwt_get_insert_slots_size());
}

void
bwt_check_nesting_depth(uint32 depth)
{
	if (unlikely(depth == BWT_MAX_NESTING))
		ereport(ERROR, errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
				errmsg("bwtree indexes are used from within each other's "
					   "comparison functions more than %d deep",
					   BWT_MAX_NESTING));
}

void
bwt_enter_epoch(void)
{
	bwt_check_nesting_depth(epoch_depth);
	epoch_subxacts[epoch_depth] = GetCurrentSubTransactionId();
	if (epoch_depth++ == 0)
		bw_epoch_enter(bwt_get_thread());
}

/* Returns the registry entry's array index plus one, which is never zero. */
static uint32
get_slot_tag(const BwtShared *shared)
{
	return (uint32) (shared - bwt_registry) + 1;
}

void
bwt_begin_insert_section(BwtShared *shared)
{
	Assert(epoch_depth == 0);

	/*
	 * An exchange, so that the subsequent loads of the tree pointer and the
	 * generation cannot be reordered before it.  A backend that changes either,
	 * and then finds our slot clear, knows that we will see the change.
	 */
	my_slot_state += SECTION_COUNT_UNIT + get_slot_tag(shared);
	(void) bw_exchange(&insert_slots[bwt_get_my_proc_number()].state,
					   my_slot_state);
	bwt_enter_epoch();
}

void
bwt_leave_epoch(void)
{
	Assert(epoch_depth > 0);
	if (--epoch_depth > 0)
		return;
	bw_epoch_leave(bwt_get_thread());
	if ((uint32) my_slot_state != 0)
	{
		/* Release: bwt_wait_for_inserts() then sees our batch's new entry. */
		my_slot_state -= (uint32) my_slot_state;
		bw_store_release(&insert_slots[bwt_get_my_proc_number()].state,
						 my_slot_state);
	}
}

bool
bwt_is_in_epoch(void)
{
	return epoch_depth > 0;
}

bool
bwt_is_in_insert_section(const BwtShared *shared)
{
	return (uint32) my_slot_state == get_slot_tag(shared);
}

bool
bwt_wait_for_epochs(int timeout_ms, BwtWait wait)
{
	BwRegion *region = bwt_control->region;
	uint64 target_epoch = bw_load(&region->epoch) + BW_LIMBO_LISTS;
	TimestampTz start_time = GetCurrentTimestamp();
	int round = 0;

	for (bw_collect_garbage(bwt_get_thread());
		 bw_load(&region->epoch) < target_epoch;
		 bw_collect_garbage(bwt_get_thread()))
	{
		/* In a comparator, our own epoch would block this wait forever. */
		if (bwt_is_in_epoch() ||
			(timeout_ms != BWT_NO_TIMEOUT &&
			 TimestampDifferenceExceeds(start_time, GetCurrentTimestamp(),
										timeout_ms)))
			return false;
		bwt_wait_with_backoff(&round, wait);
	}
	return true;
}

void
bwt_report_nested_write_error(Relation rel)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
			errmsg("cannot change index \"%s\" from within a comparison "
				   "function",
				   RelationGetRelationName(rel)),
			errhint("The support functions of an operator class must not "
					"write, nor read the index that calls them."));
}

void
bwt_prevent_nested_write(Relation rel)
{
	if (unlikely(epoch_depth > 0))
		bwt_report_nested_write_error(rel);
}

/*
 * A slot's section count distinguishes a later section on the same index, so a
 * backend that inserts continuously cannot starve this wait.
 */
void
bwt_wait_for_inserts(Relation rel, BwtShared *shared)
{
	uint32 tag = get_slot_tag(shared);

	if (bwt_is_in_insert_section(shared))
		bwt_report_nested_write_error(rel);
	for (int proc = 0; proc < MaxBackends; proc++)
	{
		uint64 observed_state = bw_load(&insert_slots[proc].state);
		int round = 0;

		while ((uint32) observed_state == tag &&
			   bw_load(&insert_slots[proc].state) == observed_state)
			bwt_wait_with_backoff(&round, BWT_WAIT_WRITERS);
	}
}

void
bwt_unwind_epochs(SubTransactionId subxact)
{
	while (epoch_depth > 0 && epoch_subxacts[epoch_depth - 1] >= subxact)
		bwt_leave_epoch();
}
