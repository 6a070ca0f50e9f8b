/*
 * dead_lookup.c
 *	  Finds the entries of run pages that the dead-TID map hides.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "src/storage/dead/dead_cache.h"
#include "src/storage/dead/dead_lookup.h"
#include "src/storage/dead/dead_set.h"
#include "src/storage/page.h"
#include "src/storage/run/run_group.h"

/*
 * Caching a chunk costs about as much as this many searches of the sets.  So a
 * cache that is too small at most doubles the cost of a lookup.
 */
#define MISSES_PER_LOAD 8

/* Returns the stamp of the item's TID in the newest set that has it, or 0. */
static uint32
search_sets(BwsRunReader *reader, uint64 item)
{
	const BwsDeadMap *map = reader->dead_map;
	uint64 found = 0;
	BwsDeadItems array = {&found, 0, 1};

	for (uint64 i = map->set_count; i > 0 && array.count == 0; i--)
		bws_read_dead_set(reader, &map->sets[i - 1], item,
						  item + BWS_MAX_STAMP + 1, &array);
	return bws_dead_item_get_stamp(found);
}

static void
load_chunk(BwsRunReader *reader, uint32 chunk_number)
{
	/* No comparator is called, so this function is never reentered. */
	static uint64 buffers[3][BWS_MAX_CHUNK_ITEMS];
	const BwsDeadMap *map = reader->dead_map;
	uint64 low = (uint64) chunk_number << BWS_CHUNK_SHIFT;
	BwsDeadItems merged = {buffers[0], 0, BWS_MAX_CHUNK_ITEMS};

	for (uint64 i = 0; i < map->set_count; i++)
	{
		BwsDeadItems older = merged;
		BwsDeadItems newer = {buffers[2], 0, BWS_MAX_CHUNK_ITEMS};

		bws_read_dead_set(reader, &map->sets[i], low,
						  low + (UINT64CONST(1) << BWS_CHUNK_SHIFT), &newer);
		merged.items = buffers[older.items == buffers[0]];
		bws_merge_dead_items(&older, &newer, &merged);
	}
	if (!reader->is_stale)
		bws_dead_cache_store(map->id, chunk_number, &merged);
}

/* Whether an item is hidden, whose chunk was not cached a moment ago. */
static pg_noinline bool
handle_cache_miss(BwsRunReader *reader, uint64 item, uint32 page_stamp)
{
	static uint32 miss_count;
	uint32 hidden;

	if (bws_dead_cache_look_up(reader->dead_map->id, &item, 1, page_stamp,
							   &hidden) == 0)
		return hidden != 0;
	if (++miss_count % MISSES_PER_LOAD == 0)
		load_chunk(reader, (uint32) (item >> BWS_CHUNK_SHIFT));
	return search_sets(reader, item) > page_stamp;
}

uint32
bws_find_hidden_tids(BwsRunReader *reader, uint64 page_version,
					 const uint64 *tids, uint32 count)
{
	const BwsDeadMap *map = reader->dead_map;
	uint32 page_stamp = (uint32) Min(
		page_version - Min(page_version, map->base_version), BWS_MAX_STAMP);
	BlockNumber first_block = MaxBlockNumber;
	BlockNumber last_block = 0;
	uint64 items[BWS_GROUP_ENTRIES];
	uint8 indexes[BWS_GROUP_ENTRIES];
	uint32 item_count = 0;
	uint32 misses;
	uint32 hidden_items;
	uint32 hidden = 0;

	Assert(count <= BWS_GROUP_ENTRIES);
	for (uint64 i = 0; i < map->set_count; i++)
		if (map->sets[i].version > page_version)
		{
			first_block = Min(first_block, map->sets[i].first_block);
			last_block = Max(last_block, map->sets[i].last_block);
		}
	for (uint32 i = 0; i < count; i++)
	{
		bool is_storable = bws_is_tid_storable(tids[i]);

		items[item_count] = bws_make_dead_item(is_storable ? tids[i] : 0, 0);
		indexes[item_count] = (uint8) i;
		item_count += is_storable & (tids[i] >> 16 >= first_block) &
					  (tids[i] >> 16 <= last_block);
	}
	if (item_count == 0)
		return 0;

	misses = bws_dead_cache_look_up(map->id, items, item_count, page_stamp,
									&hidden_items);
	for (; misses != 0 && !reader->is_stale; misses &= misses - 1)
	{
		int i = pg_rightmost_one_pos32(misses);

		hidden_items |= (uint32) handle_cache_miss(reader, items[i], page_stamp)
						<< i;
	}
	for (; hidden_items != 0; hidden_items &= hidden_items - 1)
		hidden |= 1U << indexes[pg_rightmost_one_pos32(hidden_items)];
	return hidden;
}

uint32
bws_find_hidden_entries(BwsRunReader *reader, const char *page,
						bool is_hidden[BWS_PAGE_ENTRIES], uint32 *entry_count)
{
	const BwsPageHeader *header = bws_page_get_header(page);
	uint32 hidden_count = 0;

	*entry_count = 0;
	for (uint32 index = 0; index < header->count; index++)
	{
		uint64 tids[BWS_GROUP_ENTRIES];
		uint32 count = bws_group_decode_tids(reader->store, page, index, tids);
		uint32 hidden =
			bws_may_hide_entries(reader, header->version)
				? bws_find_hidden_tids(reader, header->version, tids, count)
				: 0;

		if (*entry_count + count > BWS_PAGE_ENTRIES)
			bws_report_corruption(reader->store, header->block,
								  "The page has too many entries.  Expected at "
								  "most %d, found at least %u.",
								  BWS_PAGE_ENTRIES, *entry_count + count);
		for (uint32 i = 0; i < count; i++)
			is_hidden[(*entry_count)++] = hidden >> i & 1;
		hidden_count += (uint32) pg_popcount32(hidden);
	}
	return hidden_count;
}
