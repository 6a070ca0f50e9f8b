/*
 * dead_map.c
 *	  Adds sets to the dead-TID map, and frees them.
 *
 * A new set absorbs the newest sets that are not much larger than itself.  So a
 * map has few sets, and each TID is rewritten only a few times.
 */
#include "postgres.h"

#include "utils/rel.h"

#include "src/storage/dead/dead_cache.h"
#include "src/storage/dead/dead_map.h"
#include "src/storage/dead/dead_set.h"
#include "src/storage/dead/dead_set_write.h"

#define SET_SIZE_RATIO 4

uint64
bws_count_dead_tids(const BwsDeadMap *map)
{
	uint64 count = 0;

	for (uint64 i = 0; i < map->set_count; i++)
		count += map->sets[i].tid_count;
	return count;
}

uint32
bws_get_dead_map_space(const BwsManifest *manifest, BwsDeadSource source)
{
	const BwsDeadMap *map = &manifest->dead_map;
	uint32 divisor = source == BWS_DEAD_BY_KILL ? 2 : 1;
	uint64 limit =
		Min(bws_dead_cache_get_capacity().tid_count, BWS_MAX_DEAD_TIDS) /
		divisor;

	if (map->set_count == BWS_MAX_DEAD_SETS ||
		(map->set_count > 0 &&
		 manifest->version - map->base_version >= BWS_MAX_STAMP / divisor))
		return 0;
	return (uint32) (limit - Min(bws_count_dead_tids(map), limit));
}

static bool
can_add_list(const BwsManifest *manifest, const BwsTidList *list,
			 BwsDeadSource source)
{
	const BwsDeadMap *map = &manifest->dead_map;
	uint64 first_block = list->tids[0] >> 16;
	uint64 last_block = list->tids[list->count - 1] >> 16;

	for (uint64 i = 0; i < map->set_count; i++)
	{
		first_block = Min(first_block, map->sets[i].first_block);
		last_block = Max(last_block, map->sets[i].last_block);
	}
	for (uint32 i = 0; i < list->count; i++)
	{
		Assert(i == 0 || list->tids[i - 1] < list->tids[i]);
		if (!bws_is_tid_storable(list->tids[i]))
			return false;
	}
	return manifest->run_count > 0 &&
		   list->count <= bws_get_dead_map_space(manifest, source) &&
		   last_block - first_block <
			   bws_dead_cache_get_capacity().heap_block_count;
}

/* Readers of the old manifest and of the new one must not share chunks. */
static void
renew_map_id(BwsManifestUpdate *update)
{
	BwsDeadMap *map = &update->manifest.dead_map;

	if (!pg_strong_random(&map->id, sizeof(map->id)))
		ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR),
				errmsg("could not generate a map id for index \"%s\"",
					   RelationGetRelationName(update->store->rel)));
}

/* Replaces *array by its union with an older set. */
static void
merge_with_set(BwsRunReader *reader, const BwsDeadSet *set, BwsDeadItems *array)
{
	BwsDeadItems older = bws_allocate_set_items(reader->store, set);
	BwsDeadItems merged =
		bws_allocate_dead_items((uint64) older.capacity + array->count);

	bws_read_dead_set(reader, set, 0, BWS_ITEM_LIMIT, &older);
	bws_merge_dead_items(&older, array, &merged);
	pfree(older.items);
	pfree(array->items);
	*array = merged;
}

static void
free_set_page(void *arg, BlockNumber block)
{
	bws_update_free_block(arg, block);
}

/* A set that a purge in progress will free is left alone. */
static void
absorb_small_sets(BwsManifestUpdate *update, BwsDeadItems *array)
{
	BwsDeadMap *map = &update->manifest.dead_map;
	BwsRunReader reader = bws_update_make_reader(update);

	for (; map->set_count > 0; map->set_count--)
	{
		const BwsDeadSet *set = &map->sets[map->set_count - 1];

		if (set->version <= map->purge_version ||
			set->tid_count >
				Max((uint64) SET_SIZE_RATIO * array->count, BWS_ITEMS_PER_PAGE))
			break;
		merge_with_set(&reader, set, array);
		bws_walk_dead_set(&reader, set, free_set_page, update);
	}
}

/*
 * The new TIDs are stamped with the version that this update publishes.  It
 * writes no run page, so all existing pages have lower versions, and all later
 * ones higher versions.
 */
bool
bws_add_dead_set(const BwsStore *store, const BwsTidList *list,
				 BwsDeadSource source, uint64 entry_count)
{
	BwsManifestUpdate update;
	BwsManifest *manifest = &update.manifest;
	BwsDeadMap *map = &manifest->dead_map;
	BwsDeadItems array;
	BwsDeadSet set;

	Assert(list->count > 0);
	bws_update_begin(&update, store);
	if (!can_add_list(manifest, list, source))
	{
		bws_update_discard(&update);
		return false;
	}
	renew_map_id(&update);
	if (map->set_count == 0)
		map->base_version = manifest->version;

	array = bws_allocate_dead_items(list->count);
	for (; array.count < list->count; array.count++)
		array.items[array.count] = bws_make_dead_item(
			list->tids[array.count],
			(uint32) (manifest->version + 1 - map->base_version));
	absorb_small_sets(&update, &array);
	set = bws_write_dead_set(&update, &array);
	map->sets[map->set_count++] = set;

	if (source == BWS_DEAD_BY_VACUUM)
	{
		entry_count -= Min(entry_count, map->killed_count);
		map->killed_count = 0;
		map->vacuum_set_version = set.version;
		map->vacuum_log_start = bws_get_log_number(&manifest->log_start);
		manifest->vacuum_count++;
	}
	else
		map->killed_count += entry_count;
	map->hidden_count += entry_count;
	bws_update_publish(&update);
	return true;
}

void
bws_free_dead_sets(BwsManifestUpdate *update, uint64 max_version)
{
	BwsDeadMap *map = &update->manifest.dead_map;
	BwsRunReader reader = bws_update_make_reader(update);
	uint64 kept_count = 0;

	for (uint64 i = 0; i < map->set_count; i++)
		if (map->sets[i].version > max_version)
			map->sets[kept_count++] = map->sets[i];
		else
			bws_walk_dead_set(&reader, &map->sets[i], free_set_page, update);
	if (kept_count < map->set_count)
		renew_map_id(update);
	map->set_count = kept_count;
	map->hidden_count = Min(map->hidden_count, bws_count_dead_tids(map));
	map->purge_version = map->purge_run_id = 0;
	if (map->vacuum_set_version <= max_version)
		map->vacuum_set_version = 0;
}

bool
bws_read_vacuumed_tids(const BwsStore *store, const BwsManifest *manifest,
					   BwsTidList *list)
{
	const BwsDeadMap *map = &manifest->dead_map;
	BwsRunReader reader = bws_make_reader(store, manifest);
	BwsDeadItems array;

	if (map->vacuum_set_version == 0)
		return false;
	array = bws_allocate_dead_items(0);
	for (uint64 i = map->set_count;
		 i > 0 && map->sets[i - 1].version >= map->vacuum_set_version; i--)
		merge_with_set(&reader, &map->sets[i - 1], &array);

	*list = (BwsTidList){array.items, 0};
	for (uint32 i = 0; i < array.count; i++)
		if (map->base_version + bws_dead_item_get_stamp(array.items[i]) >=
			map->vacuum_set_version)
			list->tids[list->count++] = bws_dead_item_get_tid(array.items[i]);
	return !reader.is_stale;
}
