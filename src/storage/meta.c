/*
 * meta.c
 *	  Reads, validates and writes the metapage.
 */
#include "postgres.h"

#include "utils/rel.h"

#include "src/storage/meta.h"
#include "src/storage/page.h"

#define META_FIXED_SIZE offsetof(BwsMeta, manifest.runs)
#define DEAD_MAP_FIXED_SIZE offsetof(BwsDeadMap, sets)
#define INCONSISTENT_DETAIL "The metapage is inconsistent."

/* Returns the size up to the end of the runs, where any dead-TID map begins. */
static uint32
get_meta_size(const BwsMeta *meta)
{
	return META_FIXED_SIZE + meta->manifest.run_count * sizeof(BwsRun);
}

static uint32
get_dead_map_size(const BwsMeta *meta, const BwsDeadMap *map)
{
	return meta->format_version >= BWS_FORMAT_DEAD_SETS
			   ? (uint32) (DEAD_MAP_FIXED_SIZE +
						   map->set_count * sizeof(BwsDeadSet))
			   : 0;
}

static const BwsDeadMap *
get_stored_dead_map(const BwsMeta *stored)
{
	return (const BwsDeadMap *) ((const char *) stored + get_meta_size(stored));
}

void
bws_meta_build_page(char *page, const BwsMeta *meta)
{
	const BwsDeadMap *map = &meta->manifest.dead_map;
	uint32 map_offset = BWS_CONTENTS + get_meta_size(meta);

	Assert(meta->manifest.run_count <= BWS_MAX_RUNS);
	Assert(map->set_count <= BWS_MAX_DEAD_SETS);
	bws_page_init(page, BWS_PAGE_META, BWS_META_BLOCK, 0);
	memcpy(page + BWS_CONTENTS, meta, get_meta_size(meta));
	memcpy(page + map_offset, map, get_dead_map_size(meta, map));
	bws_page_set_end(page, map_offset + get_dead_map_size(meta, map));
}

[[noreturn, gnu::cold, gnu::noinline]] static void
report_meta_field(const BwsStore *store, const char *field_name, uint64 value,
				  uint64 min_value, uint64 max_value)
{
	bws_report_corruption(store, BWS_META_BLOCK,
						  INCONSISTENT_DETAIL
						  "  Expected %s from " UINT64_FORMAT
						  " to " UINT64_FORMAT ", found " UINT64_FORMAT ".",
						  field_name, min_value, max_value, value);
}

/* Reports corruption unless min_value <= value <= max_value. */
static inline void
check_meta_field(const BwsStore *store, const char *field_name, uint64 value,
				 uint64 min_value, uint64 max_value)
{
	if (unlikely(value < min_value || value > max_value))
		report_meta_field(store, field_name, value, min_value, max_value);
}

static void
check_runs(const BwsStore *store, const BwsManifest *manifest)
{
	for (uint32 i = 0; i < manifest->run_count; i++)
	{
		const BwsRun *run = &manifest->runs[i];

		if (unlikely(run->height < 1 || run->height > BWS_MAX_HEIGHT ||
					 run->root.page_count == 0))
			bws_report_corruption(
				store, BWS_META_BLOCK,
				INCONSISTENT_DETAIL
				"  Expected run " UINT64_FORMAT
				" to have a height from 1 to %d and at least 1 data page, "
				"found height " UINT64_FORMAT " and %u data pages.",
				run->id, BWS_MAX_HEIGHT, run->height, run->root.page_count);
	}
}

static void
check_dead_map(const BwsStore *store, const BwsDeadMap *map,
			   uint64 manifest_version)
{
	uint64 previous_version = map->base_version;
	uint64 tid_count = 0;

	check_meta_field(store, "set_count", map->set_count, 0, BWS_MAX_DEAD_SETS);
	for (uint64 i = 0; i < map->set_count; i++)
	{
		const BwsDeadSet *set = &map->sets[i];

		check_meta_field(store, "a set's version", set->version,
						 previous_version + 1, manifest_version);
		check_meta_field(store, "a set's height", set->height, 0,
						 BWS_MAX_DEAD_SET_HEIGHT);
		check_meta_field(store, "a set's tid_count", set->tid_count, 1,
						 BWS_MAX_DEAD_TIDS - tid_count);
		previous_version = set->version;
		tid_count += set->tid_count;
	}
}

static void
check_log_positions(const BwsStore *store, const BwsMeta *meta)
{
	const BwsLogPos *retained = &meta->manifest.log_retained;
	const BwsLogPos *start = &meta->manifest.log_start;
	const BwsLogPos *tail = &meta->log_tail;

	check_meta_field(store, "log_retained.offset", retained->offset,
					 BWS_LOG_CONTENTS, BLCKSZ);
	check_meta_field(store, "log_start.offset", start->offset, BWS_LOG_CONTENTS,
					 BLCKSZ);
	check_meta_field(store, "log_tail.offset", tail->offset, BWS_LOG_CONTENTS,
					 BLCKSZ);
	check_meta_field(store, "log_start.sequence_number", start->sequence_number,
					 retained->sequence_number, tail->sequence_number);
	check_meta_field(store, "log_tail.block", tail->block, BWS_FIRST_LOG_BLOCK,
					 PG_UINT32_MAX);
}

/* An append would overwrite the reserved blocks, or extend the file to them. */
static void
check_log_reserve(const BwsStore *store, const BwsMeta *meta)
{
	uint64 mapped_blocks = meta->map_count * BWS_MAP_SPAN;
	uint64 next = meta->log_reserve.next;
	uint64 end = meta->log_reserve.end;

	if (next == end)
		return;
	check_meta_field(store, "log_reserve.next", next, BWS_FIRST_LOG_BLOCK,
					 mapped_blocks - 1);
	check_meta_field(store, "log_reserve.end", end, next,
					 Min(next + BWS_MAX_EXTENT, mapped_blocks));
	if (unlikely(meta->log_tail.block >= next && meta->log_tail.block < end))
		bws_report_corruption(store, BWS_META_BLOCK,
							  INCONSISTENT_DETAIL
							  "  Expected log_tail.block outside the log "
							  "reserve [%u, %u), found %u.",
							  meta->log_reserve.next, meta->log_reserve.end,
							  meta->log_tail.block);
}

/* Reports corruption unless the contents of the metapage are consistent. */
static void
check_meta(const BwsStore *store, const BwsMeta *meta, uint32 page_end)
{
	const BwsDeadMap *map;
	size_t expected_end;

	check_meta_field(store, "run_count", meta->manifest.run_count, 0,
					 BWS_MAX_RUNS);
	map = get_stored_dead_map(meta);
	if (meta->format_version >= BWS_FORMAT_DEAD_SETS)
		check_dead_map(store, map, meta->manifest.version);
	expected_end =
		BWS_CONTENTS + get_meta_size(meta) + get_dead_map_size(meta, map);
	if (unlikely(page_end != expected_end))
		bws_report_corruption(store, BWS_META_BLOCK,
							  INCONSISTENT_DETAIL
							  "  Expected pd_lower %zu for %u runs, found %u.",
							  expected_end, meta->manifest.run_count, page_end);
	check_meta_field(store, "map_count", meta->map_count, 1,
					 MaxBlockNumber / BWS_MAP_SPAN);
	check_runs(store, &meta->manifest);
	check_log_positions(store, meta);
	check_log_reserve(store, meta);
}

static Buffer
lock_and_copy_meta(const BwsStore *store, int mode, BwsMeta *meta)
{
	Buffer buffer = bws_page_pin(store, BWS_META_BLOCK);
	const char *page = BufferGetPage(buffer);
	const BwsMeta *stored = (const BwsMeta *) (page + BWS_CONTENTS);

	LockBuffer(buffer, mode);
	if (stored->magic != BWS_MAGIC)
		bws_report_corruption(store, BWS_META_BLOCK,
							  "It is not a bwtree metapage.  Expected magic "
							  "number 0x%08X, found 0x%08X.",
							  BWS_MAGIC, stored->magic);
	if (stored->format_version < BWS_FORMAT_INITIAL ||
		stored->format_version > BWS_FORMAT_LATEST)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("index \"%s\" has bwtree format version %u",
					   RelationGetRelationName(store->rel),
					   stored->format_version),
				errdetail("This library reads format versions %d to %d.",
						  BWS_FORMAT_INITIAL, BWS_FORMAT_LATEST),
				errhint("Install the bwtree release that wrote the index, or "
						"rebuild it with REINDEX."));
	if (!bws_page_matches(store, buffer, BWS_PAGE_META, 0))
		bws_report_page_mismatch(store, buffer, BWS_PAGE_META, 0,
								 INCONSISTENT_DETAIL);
	check_meta(store, stored, bws_page_get_end(page));
	memcpy(meta, stored, get_meta_size(stored));
	memset(&meta->manifest.dead_map, 0, DEAD_MAP_FIXED_SIZE);
	memcpy(&meta->manifest.dead_map, get_stored_dead_map(stored),
		   get_dead_map_size(stored, get_stored_dead_map(stored)));
	return buffer;
}

XLogRecPtr
bws_meta_read(const BwsStore *store, BwsMeta *meta)
{
	Buffer buffer = lock_and_copy_meta(store, BUFFER_LOCK_SHARE, meta);
	XLogRecPtr lsn = PageGetLSN(BufferGetPage(buffer));

	UnlockReleaseBuffer(buffer);
	return lsn;
}

Buffer
bws_meta_lock(const BwsStore *store, BwsMeta *meta)
{
	return lock_and_copy_meta(store, BUFFER_LOCK_EXCLUSIVE, meta);
}

void
bws_meta_add_to_record(BwsWalRecord *record, Buffer buffer, const BwsMeta *meta)
{
	PGAlignedBlock copy;

	bws_meta_build_page(copy.data, meta);
	bws_wal_add_diff(record, buffer, copy.data);
}

void
bws_manifest_write(const BwsStore *store, const BwsManifest *manifest)
{
	BwsMeta meta;
	Buffer buffer = bws_meta_lock(store, &meta);
	BwsWalRecord record;

	meta.manifest = *manifest;
	if (manifest->dead_map.set_count > 0)
		meta.format_version = Max(meta.format_version, BWS_FORMAT_DEAD_SETS);
	bws_wal_begin(&record, store->rel, MAIN_FORKNUM);
	bws_meta_add_to_record(&record, buffer, &meta);
	bws_wal_commit(&record);
}
