/*
 * bottom_up.c
 *	  Kills the old versions of a key that updates leave unchanged.
 *
 * Bitmap scans kill nothing, and an index may not be read at all.  nbtree looks
 * for old versions when a page is about to split.  Here a random sample of the
 * inserts looks, so each key is examined in proportion to its updates.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "common/pg_prng.h"
#include "utils/snapmgr.h"

#include "bwtree_core/cursor.h"
#include "src/am/insert/bottom_up.h"
#include "src/common/tid.h"
#include "src/index/dead/kill.h"
#include "src/index/tree_state.h"
#include "src/index/tree_stream.h"
#include "src/key/key.h"

/*
 * One insert in MIN_SAMPLING_ODDS looks.  The odds double each time that the
 * heap is asked in vain, as for a key with many live rows.
 */
#define MIN_SAMPLING_ODDS 8
#define MAX_BACKOFF_LOG2 8

#define MIN_VERSIONS 3
#define MAX_CONSECUTIVE_LIVE_ROWS 8

/*
 * Copies the entries of one leaf to "cursor", and returns the tree's serial.
 */
static uint64
read_cached_entries(BwtIndex *index, BwCursor *cursor)
{
	BwBackingStore empty_store = bwt_make_empty_store();
	BwTreeContext tree_context;
	uint64 tree_serial;

	if (!bwt_enter_tree(index, &tree_context))
		return 0;
	tree_serial = bw_tree_get_serial(tree_context.tree);
	tree_context.counts = NULL; /* this is neither a hit nor a miss */
	bw_cursor_read(cursor, &tree_context, &empty_store);
	bwt_leave_epoch();
	return tree_serial;
}

/* Returns the number of entries killed, or -1 if there were too few to ask. */
static int
kill_dead_versions(BwtIndex *index, Relation heap, const BwBound *lower,
				   const BwBound *upper, BwDirection direction)
{
	/* Inserts do not nest, so one cursor is enough. */
	static BwCursor cursor;
	uint32 live_count = 0;
	int killed_count = 0;
	uint64 tree_serial;

	bw_cursor_start(&cursor, lower, upper, direction);
	tree_serial = read_cached_entries(index, &cursor);
	if (cursor.count < MIN_VERSIONS)
		return -1;
	for (uint32 i = 0;
		 i < cursor.count && live_count < MAX_CONSECUTIVE_LIVE_ROWS; i++)
	{
		ItemPointerData tid;
		bool all_dead = false;

		bwt_tid_unpack(cursor.entries[i].tid, &tid);
		(void) table_index_fetch_tuple_check(heap, &tid, SnapshotSelf,
											 &all_dead);
		live_count = all_dead ? 0 : live_count + 1;
		killed_count += all_dead;
		if (all_dead)
			bwt_kill_entry(index, tree_serial, &cursor.entries[i]);
	}
	return killed_count;
}

void
bwt_delete_old_versions(BwtIndex *index, Relation heap, const BwEntry *entry)
{
	const BwOrder *order = &index->keys->order;
	uint32 odds = MIN_SAMPLING_ODDS << index->bottom_up_backoff_log2;
	BwBound before;
	BwBound after;
	BwBound lower;
	BwBound upper;
	int killed_before;
	int killed_after;

	Assert(!bwt_is_in_epoch());
	if (pg_prng_uint32(&pg_global_prng_state) % odds != 0)
		return;
	before = bw_make_bound_before(order, entry);
	after = bw_make_bound_after(order, entry);
	bwt_get_equal_key_bounds(index->keys, entry->key, entry->len, &lower,
							 &upper);
	killed_before =
		kill_dead_versions(index, heap, &lower, &before, BW_BACKWARD);
	killed_after = kill_dead_versions(index, heap, &after, &upper, BW_FORWARD);

	if (killed_before > 0 || killed_after > 0)
		index->bottom_up_backoff_log2 = 0;
	else if ((killed_before == 0 || killed_after == 0) &&
			 index->bottom_up_backoff_log2 < MAX_BACKOFF_LOG2)
		index->bottom_up_backoff_log2++;
}
