/*
 * dead_set.c
 *	  Reads the pages of one dead-TID set.
 *
 * Every page is an ascending array of 64-bit words.  On level 0 they are items,
 * and those of one heap block share a page.  On higher levels a word has the
 * first heap block below a child in its upper half, and the child's block
 * number in its lower half.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/storage/dead/dead_set.h"
#include "src/storage/page.h"

#define MALFORMED_SET "A dead-TID set is malformed."

static_assert(BWS_CONTENTS % sizeof(uint64) == 0, "words must be aligned");

BwsDeadItems
bws_allocate_dead_items(uint64 capacity)
{
	Assert(capacity <= PG_UINT32_MAX);
	return (BwsDeadItems){
		palloc_extended(capacity * sizeof(uint64), MCXT_ALLOC_HUGE), 0,
		(uint32) capacity};
}

/* A corrupt tid_count must not size the allocation. */
BwsDeadItems
bws_allocate_set_items(const BwsStore *store, const BwsDeadSet *set)
{
	uint64 max_count =
		(uint64) RelationGetNumberOfBlocks(store->rel) * BWS_ITEMS_PER_PAGE;

	return bws_allocate_dead_items(Min(set->tid_count, max_count));
}

void
bws_merge_dead_items(const BwsDeadItems *older, const BwsDeadItems *newer,
					 BwsDeadItems *merged)
{
	uint32 older_index = 0;
	uint32 newer_index = 0;
	uint32 count = 0;

	while (older_index < older->count || newer_index < newer->count)
	{
		uint64 older_item = older_index < older->count
								? older->items[older_index]
								: BWS_ITEM_LIMIT;
		uint64 newer_item = newer_index < newer->count
								? newer->items[newer_index]
								: BWS_ITEM_LIMIT;
		uint64 older_tid = older_item >> BWS_STAMP_BITS;
		uint64 newer_tid = newer_item >> BWS_STAMP_BITS;

		Assert(count < merged->capacity);
		merged->items[count++] =
			older_tid < newer_tid ? older_item : newer_item;
		older_index += older_tid <= newer_tid;
		newer_index += newer_tid <= older_tid;
	}
	merged->count = count;
}

/* Returns the number of words below bound. */
static uint32
count_words_below(const uint64 *words, uint32 count, uint64 bound)
{
	uint32 first = 0;

	for (; count > 1; count -= count / 2)
		first += words[first + count / 2 - 1] < bound ? count / 2 : 0;
	return first + (count == 1 && words[first] < bound);
}

/*
 * Appends to array the words of a page that are items in [low, high), or that
 * refer to children which may have such items.
 */
static void
read_page(BwsRunReader *reader, const BwsDeadSet *set, BlockNumber block,
		  uint32 level, uint64 low, uint64 high, BwsDeadItems *array)
{
	BwsPageRef ref = {.page_version = set->version, .block = block};
	Buffer buffer = InvalidBuffer;
	const char *page = bws_immutable_page_lock(reader, BWS_PAGE_DEAD_SET, &ref,
											   level, &buffer);
	const uint64 *words;
	uint32 count;
	uint32 first;
	uint32 end;

	if (page == NULL)
	{
		if (BufferIsValid(buffer))
			ReleaseBuffer(buffer);
		return;
	}
	words = (const uint64 *) (page + BWS_CONTENTS);
	count = bws_page_get_count(page);
	if (bws_page_get_end(page) != BWS_CONTENTS + count * sizeof(uint64))
		bws_report_corruption(reader->store, block,
							  MALFORMED_SET
							  "  Expected pd_lower %zu for %u items, found %u.",
							  BWS_CONTENTS + count * sizeof(uint64), count,
							  bws_page_get_end(page));

	if (level > 0)
	{
		low = (uint64) bws_dead_item_get_block(low) << 32 | InvalidBlockNumber;
		high = (uint64) bws_dead_item_get_block(high - 1) << 32 |
			   InvalidBlockNumber;
	}
	first = count_words_below(words, count, low);
	end = first + (first < count && words[first] < high
					   ? count_words_below(words + first, count - first, high)
					   : 0);
	first -= level > 0 && first > 0;
	if (end - first > array->capacity - array->count)
		bws_report_corruption(reader->store, block,
							  MALFORMED_SET "  Expected at most %u items in a "
											"range, found at least %u.",
							  array->capacity, array->count + end - first);
	memcpy(array->items + array->count, words + first,
		   (end - first) * sizeof(uint64));
	array->count += end - first;
	UnlockReleaseBuffer(buffer);
}

static void
read_subtree(BwsRunReader *reader, const BwsDeadSet *set, BlockNumber block,
			 uint32 level, uint64 low, uint64 high, BwsDeadItems *array)
{
	uint64 words[BWS_ITEMS_PER_PAGE];
	BwsDeadItems children = {words, 0, lengthof(words)};

	CHECK_FOR_INTERRUPTS();
	read_page(reader, set, block, level, low, high,
			  level == 0 ? array : &children);
	for (uint32 i = 0; i < children.count && !reader->is_stale; i++)
		read_subtree(reader, set, (BlockNumber) words[i], level - 1, low, high,
					 array);
}

void
bws_read_dead_set(BwsRunReader *reader, const BwsDeadSet *set, uint64 low,
				  uint64 high, BwsDeadItems *array)
{
	Assert(low < high && high <= BWS_ITEM_LIMIT);
	array->count = 0;
	if (bws_dead_item_get_block(low) > set->last_block ||
		bws_dead_item_get_block(high - 1) < set->first_block)
		return;
	read_subtree(reader, set, set->root, set->height, low, high, array);

	for (uint32 i = 0; i < array->count; i++)
	{
		if (unlikely(array->items[i] < low || array->items[i] >= high))
			bws_report_corruption(
				reader->store, set->root,
				MALFORMED_SET "  Expected ascending TIDs, found " BWS_TID_FORMAT
							  " out of order.",
				BWS_TID_ARGS(bws_dead_item_get_tid(array->items[i])));
		low = (array->items[i] | BWS_MAX_STAMP) + 1;
	}
}

static void
walk_subtree(BwsRunReader *reader, const BwsDeadSet *set, BlockNumber block,
			 uint32 level, BwsBlockFn visit, void *arg)
{
	uint64 words[BWS_ITEMS_PER_PAGE];
	BwsDeadItems children = {words, 0, lengthof(words)};

	CHECK_FOR_INTERRUPTS();
	visit(arg, block);
	if (level > 0)
		read_page(reader, set, block, level, 0, BWS_ITEM_LIMIT, &children);
	for (uint32 i = 0; i < children.count && !reader->is_stale; i++)
		walk_subtree(reader, set, (BlockNumber) words[i], level - 1, visit,
					 arg);
}

void
bws_walk_dead_set(BwsRunReader *reader, const BwsDeadSet *set, BwsBlockFn visit,
				  void *arg)
{
	walk_subtree(reader, set, set->root, set->height, visit, arg);
}

static void
count_page(void *arg, BlockNumber block)
{
	++*(uint32 *) arg;
}

/*
 * Each heap block is read again on its own, as a lookup would, which verifies
 * the directory and the set's range of heap blocks.
 */
static void
verify_items(BwsRunReader *reader, const BwsDeadSet *set,
			 const BwsDeadItems *array)
{
	uint64 max_stamp = set->version - reader->dead_map->base_version;
	uint64 items[1U << BWS_OFFSET_BITS];
	BwsDeadItems found = {items, 0, lengthof(items)};

	for (uint32 i = 0, block_end = 0; i < array->count; i++)
	{
		uint64 item = array->items[i];
		uint64 low = item >> BWS_BLOCK_SHIFT << BWS_BLOCK_SHIFT;

		if (bws_dead_item_get_stamp(item) == 0 ||
			bws_dead_item_get_stamp(item) > max_stamp)
			bws_report_corruption(
				reader->store, set->root,
				MALFORMED_SET "  Expected a stamp from 1 to " UINT64_FORMAT
							  " for TID " BWS_TID_FORMAT ", found %u.",
				max_stamp, BWS_TID_ARGS(bws_dead_item_get_tid(item)),
				bws_dead_item_get_stamp(item));
		if (i < block_end)
			continue;
		bws_read_dead_set(reader, set, low,
						  low + (UINT64CONST(1) << BWS_BLOCK_SHIFT), &found);
		if (reader->is_stale)
			return;
		if (found.count == 0 || items[0] != item)
			bws_report_corruption(
				reader->store, set->root,
				MALFORMED_SET "  Expected a search to find TID " BWS_TID_FORMAT
							  ", but it does not.",
				BWS_TID_ARGS(bws_dead_item_get_tid(item)));
		block_end = i + found.count;
	}
}

void
bws_verify_dead_set(BwsRunReader *reader, const BwsDeadSet *set)
{
	BwsDeadItems array = bws_allocate_set_items(reader->store, set);
	uint32 page_count = 0;

	bws_read_dead_set(reader, set, 0, BWS_ITEM_LIMIT, &array);
	bws_walk_dead_set(reader, set, count_page, &page_count);
	if (!reader->is_stale &&
		(array.count != set->tid_count || page_count != set->page_count))
		bws_report_corruption(reader->store, set->root,
							  MALFORMED_SET "  Expected %u TIDs in %u pages, "
											"found %u in %u.",
							  set->tid_count, set->page_count, array.count,
							  page_count);
	if (!reader->is_stale)
		verify_items(reader, set, &array);
	pfree(array.items);
}
