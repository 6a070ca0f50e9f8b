/*
 * kill.c
 *	  Deletes the entries of dead rows from the tree, between VACUUMs.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xlog.h"

#include "src/index/dead/kill.h"
#include "src/index/old_snapshot.h"
#include "src/index/tree_state.h"
#include "src/shmem/kill_hints.h"

void
bwt_kill_entry_in_tree(BwtIndex *index, BwTreeContext *tree_context,
					   const BwEntry *entry)
{
	Assert(bwt_is_in_epoch());
	if (!RecoveryInProgress())
	{
		bwt_record_removal(index->shared);
		if (!RelationUsesLocalBuffers(index->store.rel))
			bwt_add_kill_hint(index->shared, (BlockNumber) (entry->tid >> 16));
	}
	bw_delete_entry(tree_context, entry);
}

void
bwt_kill_entry(BwtIndex *index, uint64 tree_serial, const BwEntry *entry)
{
	BwTreeContext tree_context;

	if (!bwt_enter_tree(index, &tree_context))
		return;

	/* After a VACUUM, the same key and TID may be a new row's. */
	if (bw_tree_get_serial(tree_context.tree) == tree_serial)
		bwt_kill_entry_in_tree(index, &tree_context, entry);
	bwt_leave_epoch();
}

static bool
is_line_pointer_dead(Page page, OffsetNumber offset)
{
	return offset >= FirstOffsetNumber &&
		   offset <= PageGetMaxOffsetNumber(page) &&
		   ItemIdIsDead(PageGetItemId(page, offset));
}

/* Most rows are not pruned, and a read without the lock can show that. */
bool
bwt_is_row_pruned(Buffer heap_buffer, OffsetNumber offset)
{
	bool is_pruned;

	if (!is_line_pointer_dead(BufferGetPage(heap_buffer), offset))
		return false;
	LockBuffer(heap_buffer, BUFFER_LOCK_SHARE);
	is_pruned = is_line_pointer_dead(BufferGetPage(heap_buffer), offset);
	LockBuffer(heap_buffer, BUFFER_LOCK_UNLOCK);
	return is_pruned;
}

bool
bwt_is_tid_pruned(Relation table, uint64 tid, Buffer *buffer)
{
	if (table->rd_tableam != GetHeapamTableAmRoutine())
		return false;
	*buffer = ReleaseAndReadBuffer(*buffer, table, (BlockNumber) (tid >> 16));
	return bwt_is_row_pruned(*buffer, (OffsetNumber) tid);
}
