/*
 * dead_set_write.c
 *	  Writes a dead-TID set, in the pages that dead_set.c describes.
 */
#include "postgres.h"

#include "src/storage/dead/dead_set_write.h"
#include "src/storage/page.h"

static_assert(BWS_ITEMS_PER_PAGE > 1U << BWS_OFFSET_BITS,
			  "the items of a heap block must fit in a page");

static BlockNumber
get_heap_block(uint64 word, uint32 level)
{
	return level == 0 ? bws_dead_item_get_block(word)
					  : (BlockNumber) (word >> 32);
}

/*
 * Writes the words of one level, and replaces them by those of the level above.
 */
static void
write_level(BwsManifestUpdate *update, BwsDeadItems *array, uint32 level)
{
	uint64 *words = array->items;
	uint32 page_count = 0;

	for (uint32 first = 0, end; first < array->count; first = end)
	{
		PGAlignedBlock page;
		BwsPageRef ref;

		end = (uint32) Min(first + BWS_ITEMS_PER_PAGE, array->count);
		while (end < array->count && get_heap_block(words[end - 1], level) ==
										 get_heap_block(words[end], level))
			end--;

		bws_page_init(page.data, BWS_PAGE_DEAD_SET, InvalidBlockNumber, 0);
		bws_page_get_header(page.data)->level = (uint8) level;
		bws_page_get_header(page.data)->count = (uint16) (end - first);
		memcpy(page.data + BWS_CONTENTS, words + first,
			   (end - first) * sizeof(uint64));
		bws_page_set_end(page.data,
						 BWS_CONTENTS + (end - first) * sizeof(uint64));
		bws_update_write_page(update, page.data, &ref);
		words[page_count++] =
			(uint64) get_heap_block(words[first], level) << 32 | ref.block;
	}
	array->count = page_count;
}

BwsDeadSet
bws_write_dead_set(BwsManifestUpdate *update, BwsDeadItems *array)
{
	BwsDeadSet set = {.version = update->manifest.version + 1,
					  .tid_count = array->count};

	Assert(array->count > 0);
	set.first_block = bws_dead_item_get_block(array->items[0]);
	set.last_block = bws_dead_item_get_block(array->items[array->count - 1]);
	for (;; set.height++)
	{
		write_level(update, array, set.height);
		set.page_count += array->count;
		if (array->count == 1)
			break;
	}
	set.root = (BlockNumber) array->items[0];
	return set;
}
