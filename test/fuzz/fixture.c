/*
 * fixture.c
 *	  Builds the valid files that inputs corrupt, with the store's own writers.
 *
 * Each has a live log, flushed log pages that are retained, free blocks, and
 * four runs of which two interleave.  Together they have every group encoding,
 * filters, child summaries, and directories of up to three levels.  Two also
 * have dead-TID sets, some of them with a directory page.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "port/pg_bswap.h"

#include "src/sort/stream.h"
#include "src/storage/create.h"
#include "src/storage/flush.h"
#include "src/storage/log.h"
#include "src/storage/meta.h"
#include "src/storage/run_merge.h"
#include "src/storage/space_reclaim.h"
#include "src/storage/verify.h"
#include "test/fuzz/fuzz.h"

/* The live log has two series, each with one entry in LOG_STRIDE. */
#define LOG_STRIDE 8

/* Each dead-TID set hides one entry in DEAD_STRIDE. */
#define DEAD_STRIDE 32

#define MIN_COMPRESSED_KEY_LEN 100
#define REDUNDANT_PREFIX_LEN 300

/* Entries first_number, first_number + stride, and so on, below end. */
typedef struct Series
{
	BwsStream stream;
	const Fixture *fixture;
	uint32 first_number;
	uint32 stride;
	uint32 end;
	uint8 key[BW_MAX_KEY];
} Series;

uint32
build_key(uint8 *key, uint32 prefix_len, uint32 rank, uint32 padding_len)
{
	uint32 big_endian_rank = pg_hton32(rank);

	memset(key, 'c', prefix_len);
	memcpy(key + prefix_len, &big_endian_rank, sizeof(big_endian_rank));
	memset(key + prefix_len + sizeof(big_endian_rank), (int) rank, padding_len);
	return prefix_len + sizeof(big_endian_rank) + padding_len;
}

static uint32
make_integer_key(uint32 entry_number, uint8 *key)
{
	return build_key(key, 1, (entry_number < 200 ? 0 : entry_number) * 40503,
					 2);
}

static uint32
make_duplicate_key(uint32 entry_number, uint8 *key)
{
	return build_key(key, 14, entry_number / 5,
					 murmurhash32(entry_number / 5) % 150);
}

static uint32
make_wide_key(uint32 entry_number, uint8 *key)
{
	return build_key(key, 2, entry_number, 500);
}

static uint32
make_longest_key(uint32 entry_number, uint8 *key)
{
	return build_key(key, 200, entry_number,
					 BW_MAX_KEY - 204 - entry_number % 3 * 900);
}

/* The BwsKeyCompression callback.  The rest of such a key begins with its rank.
 */
static void
restore_prefix(void *arg, uint8 *key, uint32 len)
{
	uint32 rank = 0;

	memcpy(&rank, key + REDUNDANT_PREFIX_LEN,
		   Min(sizeof(rank), len - REDUNDANT_PREFIX_LEN));
	build_key(key, 0, rank, REDUNDANT_PREFIX_LEN - sizeof(rank));
}

/*
 * Keys that stay uncompressed, take pglz, or have a redundant prefix.  Two of
 * them have enough duplicates to be repeated in several groups.
 */
static uint32
make_compressible_key(uint32 entry_number, uint8 *key)
{
	uint32 rank =
		entry_number / 200 % 2 == 0 ? entry_number : entry_number / 200 * 200;
	uint32 len;

	if (rank % 3 == 1)
		return build_key(key, 0, rank, 10);
	if (rank % 3 == 2)
		return build_key(key, 0, rank, 2 * MIN_COMPRESSED_KEY_LEN);
	len = REDUNDANT_PREFIX_LEN + sizeof(rank) + rank % 100;
	memset(key, 'r', len);
	memcpy(key + REDUNDANT_PREFIX_LEN, &rank, sizeof(rank));
	restore_prefix(NULL, key, len);
	return len;
}

Fixture fixtures[FIXTURE_COUNT] = {
	{make_integer_key, 4000, BW_MEMCMP_ALL_BYTES, true, BWS_FORMAT_INITIAL},
	{make_duplicate_key, 1600, 0, false, BWS_FORMAT_INITIAL},
	{make_wide_key, 640, 1024, true, BWS_FORMAT_INITIAL},
	{make_longest_key, 64, 100, true, BWS_FORMAT_INITIAL},
	{make_compressible_key, 800, 1024, true, BWS_FORMAT_COMPRESSED_KEYS},
	{make_wide_key, 640, 1024, true, BWS_FORMAT_INITIAL, IDLE_DEAD_SETS},
	{make_duplicate_key, 640, 0, false, BWS_FORMAT_INITIAL, PURGE_IN_PROGRESS}};

static int
compare_keys(void *arg, const uint8 *a, uint32 a_len, const uint8 *b,
			 uint32 b_len)
{
	if (file_is_locked())
		report_failure("the comparator runs under a buffer lock");
	return memcmp(a, b, Min(a_len, b_len));
}

static uint32
get_full_key_len(void *arg, const uint8 *key, uint32 len)
{
	return len;
}

BwEntry
fixture_make_entry(const Fixture *fixture, uint32 entry_number,
				   uint8 key[BW_MAX_KEY])
{
	uint64 block = (uint64) entry_number * entry_number / 64;

	return (BwEntry){key, fixture->make_key(entry_number, key),
					 block << 16 | (entry_number % 256 + 1)};
}

static bool
read_series_entry(BwsStream *stream, BwEntry *entry)
{
	Series *series = (Series *) stream;

	if (series->first_number >= series->end)
		return false;
	*entry =
		fixture_make_entry(series->fixture, series->first_number, series->key);
	series->first_number += series->stride;
	return true;
}

static void
add_run(const Fixture *fixture, uint32 first_number, uint32 stride, uint32 end)
{
	Series series = {{read_series_entry}, fixture, first_number, stride, end};

	bws_add_run(&fixture->store, &series.stream);
}

void
fixture_append_log(const Fixture *fixture, uint32 first_number, uint32 stride,
				   uint32 count)
{
	const BwsStore *store = &fixture->store;
	Series series = {{read_series_entry},
					 fixture,
					 first_number,
					 stride,
					 Min(first_number + stride * count, fixture->entry_count)};
	uint8 bytes[4 * BLCKSZ];
	BwsLogPos end = bws_log_find_end(store);
	BwEntry entry;

	LWLockAcquire(store->log_lock, LW_EXCLUSIVE);
	while (series.first_number < series.end)
	{
		BwsLogChunk chunk = {bytes, 0};

		while (chunk.len < 3 * BLCKSZ &&
			   read_series_entry(&series.stream, &entry))
			chunk.len += bws_log_entry_write(bytes + chunk.len, &entry);
		while (chunk.len > 0)
			bws_log_append(store, &end, &chunk, 1);
	}
	LWLockRelease(store->log_lock);
}

bool
fixture_add_dead_set(const Fixture *fixture, uint32 first_number, uint32 stride,
					 uint32 tids_per_entry, BwsDeadSource source)
{
	BwsTidList list = {palloc(sizeof(uint64) * tids_per_entry *
							  (fixture->entry_count / stride + 1))};
	uint32 entry_count = 0;

	for (uint32 number = first_number; number < fixture->entry_count;
		 number += stride, entry_count++)
	{
		uint8 key[BW_MAX_KEY];
		uint64 tid = fixture_make_entry(fixture, number, key).tid;

		for (uint32 i = 0; i < tids_per_entry; i++)
			if (list.count == 0 || list.tids[list.count - 1] < tid + i)
				list.tids[list.count++] = tid + i;
	}
	return bws_add_dead_set(&fixture->store, &list, source, entry_count);
}

/*
 * Each set is too small to absorb the one before.  A later run repeats the
 * entries that the first set hides.  Returns the number of entries that stay
 * hidden.
 */
static uint32
add_dead_sets(const Fixture *fixture)
{
	const BwsStore *store = &fixture->store;
	bool has_purge = fixture->dead_map_state == PURGE_IN_PROGRESS;
	BwsMeta meta;
	const BwsDeadMap *map = &meta.manifest.dead_map;

	fixture_add_dead_set(fixture, DEAD_STRIDE - 3, DEAD_STRIDE, 240,
						 BWS_DEAD_BY_KILL);
	fixture_add_dead_set(fixture, DEAD_STRIDE - 2, DEAD_STRIDE, 55,
						 BWS_DEAD_BY_VACUUM);
	add_run(fixture, DEAD_STRIDE - 3, DEAD_STRIDE, fixture->entry_count);
	if (has_purge)
		bws_merge_step(store, 0, /* max_pages = */ 1);
	fixture_add_dead_set(fixture, DEAD_STRIDE - 1, DEAD_STRIDE, 1,
						 BWS_DEAD_BY_KILL);

	bws_meta_read(store, &meta);
	if (map->set_count != 3 || map->sets[0].height != 1 ||
		map->sets[2].height != 0 || (map->purge_run_id != 0) != has_purge)
		report_failure(
			"a fixture's dead-TID map lacks the expected sets or purge");
	return 2 * fixture->entry_count / DEAD_STRIDE;
}

static void
write_file(void *arg)
{
	const Fixture *fixture = arg;
	const uint8 encodings[INDEX_MAX_KEYS] = {1};
	uint32 count = fixture->entry_count;
	const bool retain_recent_pages = true;
	BwsLogPos end;

	file_truncate(0);
	bws_create_file(file_get_relation(), MAIN_FORKNUM, fixture->format_version,
					encodings);
	add_run(fixture, 0, 2, count / 2);
	add_run(fixture, 1, 2, count / 2);
	add_run(fixture, count / 2, 1, count);

	fixture_append_log(fixture, 0, 3, count);
	end = bws_log_find_end(&fixture->store);
	bws_flush_log(&fixture->store, bws_get_log_number(&end), PG_UINT64_MAX,
				  retain_recent_pages, NULL);
	for (uint32 first_number = 2; first_number-- > 0;)
		fixture_append_log(fixture, first_number, LOG_STRIDE, count);

	if (fixture->dead_map_state != NO_DEAD_SETS)
		count -= add_dead_sets(fixture);

	bws_verify_pages(&fixture->store);
	bws_verify_space(&fixture->store);
	if (count_entries(fixture, BW_FORWARD) != count ||
		count_entries(fixture, BW_BACKWARD) != count)
		report_failure("a valid file returns an unexpected number of entries");
}

void
fixture_build(Fixture *fixture)
{
	static LWLock log_lock;

	fixture->store =
		(BwsStore){.rel = file_get_relation(),
				   .order = {compare_keys, NULL, fixture->memcmp_prefix_length},
				   .filter_len = fixture->has_filters ? get_full_key_len : NULL,
				   .log_lock = &log_lock,
				   .compression = {MIN_COMPRESSED_KEY_LEN, REDUNDANT_PREFIX_LEN,
								   restore_prefix}};

	/* A dead-TID set enables compression, but other keys have no such prefix.
	 */
	if (fixture->make_key != make_compressible_key)
		fixture->store.compression.min_key_len = BW_MAX_KEY + 1;
	if (!try_action(write_file, fixture))
		report_failure("a valid file is reported as corrupt");
	fixture->image = file_save();
}
