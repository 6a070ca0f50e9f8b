/*
 * run_cursor.c
 *	  Reads a run in either direction, a group at a time.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/storage/buffer_hint.h"
#include "src/storage/dead/dead_lookup.h"
#include "src/storage/run/run_cursor.h"
#include "src/storage/run/run_filter.h"
#include "src/storage/run/run_group.h"
#include "src/storage/run/run_page.h"
#include "src/storage/store.h"

typedef enum ItemResult
{
	ITEM_ENTER,
	ITEM_ENTER_DATA, /* skip level 1, by the child summary */
	ITEM_SKIP,
	ITEM_PAST_END
} ItemResult;

static bool
needs_comparator(const BwBound *bound)
{
	return bound != NULL && bound->len > bound->order.memcmp_prefix_length;
}

/* level is the level of the directory page that contains child. */
static ItemResult
evaluate_child(BwsRunCursor *cursor, const BwsChild *child, uint32 level,
			   const BwBound *start_bound)
{
	bool forward = cursor->direction == BW_FORWARD;
	BwsSummaryMatch match;

	cursor->path[level - 1].ref = child->ref;
	if (level == 2 && start_bound != NULL && !cursor->prefers_filter &&
		bws_search_child_summary(child, start_bound, &match))
	{
		cursor->path[1].index = match.index;
		cursor->path[1].count = match.count;
		cursor->path[0].ref = match.ref;
		return ITEM_ENTER_DATA;
	}

	if (cursor->end_bound == NULL)
		return ITEM_ENTER;
	if (forward && !bw_entry_is_before(&child->first, cursor->end_bound))
		return ITEM_PAST_END;
	if (level > 1 || !cursor->uses_filter ||
		bws_filter_may_contain(child, cursor->hash))
		return ITEM_ENTER;
	return !forward && bw_entry_is_before(&child->first, cursor->end_bound)
			   ? ITEM_PAST_END
			   : ITEM_SKIP;
}

/*
 * Flags the hidden entries of the slice, or removes them from it.  Returns the
 * new end of the slice.
 */
static pg_noinline uint32
filter_hidden_entries(BwsRunCursor *cursor, BwsSlice slice)
{
	BwEntry *entries = cursor->group.entries;
	uint64 tids[BWS_GROUP_ENTRIES];
	uint32 end = slice.first;
	uint32 hidden;

	for (uint32 i = slice.first; i < slice.end; i++)
		tids[i] = entries[i].tid;
	hidden =
		bws_find_hidden_tids(cursor->reader, cursor->path[0].ref.page_version,
							 tids + slice.first, slice.end - slice.first)
		<< slice.first;
	if (cursor->keeps_hidden)
	{
		cursor->hidden_mask = hidden;
		return slice.end;
	}

	for (uint32 i = slice.first; i < slice.end; i++)
	{
		entries[end] = entries[i];
		end += !(hidden >> i & 1);
	}
	cursor->skipped_count += slice.end - end;
	CHECK_FOR_INTERRUPTS();
	return end;
}

/*
 * Limits the cursor to the part of the group that is within the bounds.  No
 * buffer may be locked.
 */
static ItemResult
restrict_to_slice(BwsRunCursor *cursor, BwsSlice slice)
{
	bool forward = cursor->direction == BW_FORWARD;

	cursor->is_last_group =
		forward ? slice.end < cursor->group.count : slice.first > 0;
	cursor->hidden_mask = 0;
	if (slice.first < slice.end &&
		bws_may_hide_entries(cursor->reader, cursor->path[0].ref.page_version))
		slice.end = filter_hidden_entries(cursor, slice);
	cursor->start_index = cursor->next_index =
		forward ? (int) slice.first : (int) slice.end - 1;
	cursor->stop_index = forward ? (int) slice.end : (int) slice.first - 1;
	if (slice.first < slice.end)
		return ITEM_ENTER;
	return cursor->is_last_group ? ITEM_PAST_END : ITEM_SKIP;
}

static void
unlock_unless_copied(BwsRunCursor *cursor, const char *page)
{
	if (page == BufferGetPage(cursor->buffer))
		LockBuffer(cursor->buffer, BUFFER_LOCK_UNLOCK);
}

/* Decodes the selected group, and unlocks its page. */
static ItemResult
enter_group(BwsRunCursor *cursor, const char *page, const BwBound *start_bound)
{
	const BwsStore *store = cursor->reader->store;
	bool forward = cursor->direction == BW_FORWARD;
	const BwBound *lower = forward ? start_bound : cursor->end_bound;
	const BwBound *upper = forward ? cursor->end_bound : start_bound;
	uint32 index = (uint32) cursor->path[0].index;
	BwsSlice slice;

	if (start_bound != NULL && !needs_comparator(lower) &&
		!needs_comparator(upper))
	{
		slice = bws_group_decode_slice(store, page, index, lower, upper,
									   &cursor->group);
		unlock_unless_copied(cursor, page);
	}
	else
	{
		bws_group_decode(store, page, index, &cursor->group);
		unlock_unless_copied(cursor, page);
		slice = bws_group_find_slice(&cursor->group, lower, upper);
	}
	return restrict_to_slice(cursor, slice);
}

/* Selects an item of the current page by cursor->move, and evaluates it. */
static ItemResult
select_item(BwsRunCursor *cursor)
{
	uint32 level = cursor->level;
	BwsCursorMove move = cursor->move;
	const BwBound *start_bound =
		move == BWS_MOVE_SEEK ? cursor->start_bound : NULL;
	const BwsStore *store = cursor->reader->store;
	BwsRunLevel *current = &cursor->path[level];
	bool forward = cursor->direction == BW_FORWARD;
	const char *page = bws_run_page_lock(cursor->reader, &current->ref, level,
										 &cursor->buffer);
	ItemResult result = ITEM_PAST_END;
	PGAlignedBlock copy;

	if (page == NULL)
		return ITEM_PAST_END;

	/* A comparator may run SQL, and so must not run under a buffer lock. */
	if (needs_comparator(start_bound) ||
		(level > 0 && needs_comparator(cursor->end_bound)))
	{
		page = memcpy(copy.data, page, BLCKSZ);
		LockBuffer(cursor->buffer, BUFFER_LOCK_UNLOCK);
	}
	current->count = (int) bws_page_get_count(page);
	if (move == BWS_MOVE_NEXT)
		current->index += cursor->direction;
	else if (start_bound == NULL)
		current->index = forward ? 0 : current->count - 1;
	else if ((current->index = bws_page_search(store, page, start_bound)) < 0 &&
			 forward)
		current->index = 0;

	if (current->index >= 0 && level == 0)
	{
		cursor->pages_entered += move != BWS_MOVE_NEXT;
		return enter_group(cursor, page, start_bound);
	}
	if (current->index >= 0)
	{
		BwsChild child;

		if (level == 1 && cursor->uses_filter)
			bws_child_prefetch_filter(store, page, current->index,
									  cursor->end_bound->len, cursor->hash);
		child = bws_child_decode(store, page, current->index);
		result = evaluate_child(cursor, &child, level, start_bound);

		/* The abbreviated keys are in the CPU cache; the next child is not. */
		if (result == ITEM_SKIP && forward &&
			current->index + 1 < current->count &&
			bws_directory_find_ties(store, page, cursor->end_bound).end <=
				(uint32) current->index + 1)
			result = ITEM_PAST_END;
	}
	unlock_unless_copied(cursor, page);
	return result;
}

static bool
has_next_item(const BwsRunCursor *cursor, uint32 level)
{
	const BwsRunLevel *current = &cursor->path[level];

	return cursor->direction == BW_FORWARD ? current->index + 1 < current->count
										   : current->index > 0;
}

/* Releases the current page, and prefetches the selected page on level. */
static void
descend_to_level(BwsRunCursor *cursor, uint32 level)
{
	bws_cursor_close(cursor);
	bws_hint_prefetch_page(cursor->reader->store,
						   cursor->path[level].ref.block);
	cursor->level = level;
	if (cursor->move == BWS_MOVE_NEXT)
		cursor->move = BWS_MOVE_FIRST;
}

/*
 * Ascends while the current page has no further item, selects the next item,
 * and skips items that cannot contain an entry in range.  Stops after
 * descending one page, after decoding a group, or at the end of the range.
 */
bool
bws_cursor_search_page(BwsRunCursor *cursor)
{
	ItemResult result = ITEM_SKIP;

	if (cursor->next_index != cursor->stop_index || cursor->is_last_group)
		return false;
	while (result == ITEM_SKIP)
	{
		while (cursor->move == BWS_MOVE_NEXT &&
			   cursor->level <= cursor->height &&
			   !has_next_item(cursor, cursor->level))
			cursor->level++;
		result = cursor->level <= cursor->height ? select_item(cursor)
												 : ITEM_PAST_END;
		if (result == ITEM_SKIP || cursor->level == 0)
			cursor->move = BWS_MOVE_NEXT;
	}

	if (result == ITEM_PAST_END)
	{
		cursor->is_last_group = true;
		cursor->next_index = cursor->stop_index = 0;
		bws_cursor_close(cursor);
	}
	else if (cursor->level > 0)
	{
		descend_to_level(cursor,
						 result == ITEM_ENTER_DATA ? 0 : cursor->level - 1);
		return true;
	}
	return false;
}

static bool
read_next_entry(BwsStream *stream, BwEntry *entry)
{
	BwsRunCursor *cursor = (BwsRunCursor *) stream;

	if (unlikely(cursor->next_index == cursor->stop_index))
	{
		while (bws_cursor_search_page(cursor))
			continue;
		if (cursor->next_index == cursor->stop_index)
			return false;
	}
	*entry = cursor->group.entries[cursor->next_index];
	cursor->next_index += cursor->direction;
	return true;
}

void
bws_cursor_open(BwsRunCursor *cursor, BwsRunReader *reader, const BwsRun *run,
				BwDirection direction, const BwBound *start_bound,
				const BwBound *end_bound, const BwsPointLookup *lookup)
{
	Assert(lookup == NULL || (start_bound != NULL && end_bound != NULL));
	memset(cursor, 0, offsetof(BwsRunCursor, path));
	cursor->stream.next = read_next_entry;
	cursor->reader = reader;
	cursor->direction = direction;
	cursor->start_bound = start_bound;
	cursor->end_bound = end_bound;
	if (lookup != NULL)
	{
		cursor->uses_filter = true;
		cursor->hash = lookup->hash;
		cursor->prefers_filter = !lookup->is_likely_present;
	}
	cursor->move = start_bound != NULL ? BWS_MOVE_SEEK : BWS_MOVE_FIRST;
	cursor->height = (uint32) run->height;
	cursor->path[cursor->height].ref = run->root;
	descend_to_level(cursor, cursor->height);
}

void
bws_cursor_close(BwsRunCursor *cursor)
{
	if (BufferIsValid(cursor->buffer))
		ReleaseBuffer(cursor->buffer);
	cursor->buffer = InvalidBuffer;
}
