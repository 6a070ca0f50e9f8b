/*
 * tree_stream.c
 *	  Streams the entries of a tree, without reading its backing store.
 */
#include "postgres.h"

#include "bwtree_core/cursor.h"
#include "src/common/lock_yield.h"
#include "src/index/tree_state.h"
#include "src/index/tree_stream.h"
#include "src/shmem/epoch.h"
#include "src/shmem/registry.h"

/*
 * Cost of sorting an entry by comparator, relative to reading one from a tree.
 */
#define MAX_TREE_TO_LOG_RATIO 40

typedef struct TreeStream
{
	BwsStream stream;
	BwtIndex *index;
	uint32 next_index;
	BwCursor cursor;
} TreeStream;

static bool
read_empty_store(BwBackingStore *backing_store, const BwBound *lower,
				 const BwBound *upper, BwDirection direction, bool widened,
				 BwEntryBuffer *buffer)
{
	return true;
}

static bool
deny_admission(BwBackingStore *backing_store)
{
	return false;
}

BwBackingStore
bwt_make_empty_store(void)
{
	return (BwBackingStore){read_empty_store, deny_admission};
}

static bool
read_next_entry(BwsStream *base, BwEntry *entry)
{
	TreeStream *stream = (TreeStream *) base;
	BwCursor *cursor = &stream->cursor;
	BwBackingStore empty_store = bwt_make_empty_store();
	BwTreeContext tree_context;

	while (stream->next_index == cursor->count && cursor->has_more)
	{
		bwt_check_for_interrupts();
		if (!bwt_enter_tree(stream->index, &tree_context))
			return false;
		bw_cursor_read(cursor, &tree_context, &empty_store);
		bwt_leave_epoch();
		stream->next_index = 0;
	}
	if (stream->next_index == cursor->count)
		return false;
	*entry = cursor->entries[stream->next_index++];
	return true;
}

BwsStream *
bwt_create_reference_stream(BwtIndex *index, uint64 log_bytes)
{
	BwBound lower = bw_make_infinite_bound(BW_TID_BEFORE_ALL);
	BwBound upper = bw_make_infinite_bound(BW_TID_AFTER_ALL);
	uint64 tree_bytes = bwt_get_tree_bytes(index->shared);
	TreeStream *stream;

	if (index->keys->nbytewise == index->keys->nkeyatts || tree_bytes == 0 ||
		tree_bytes > MAX_TREE_TO_LOG_RATIO * log_bytes)
		return NULL;

	stream = palloc(sizeof(TreeStream));
	stream->stream.next = read_next_entry;
	stream->index = index;
	stream->next_index = 0;
	bw_cursor_start(&stream->cursor, &lower, &upper, BW_FORWARD);
	return &stream->stream;
}
