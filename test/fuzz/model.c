/*
 * model.c
 *	  Compares a valid file with a model, under random operations on its runs
 *	  and dead-TID sets (I18).
 *
 * Entries are numbered in sort order.  Each TID has two: one whose key follows
 * the heap's order, and one whose key does not.  A run may have any of them,
 * whether it is already present, hidden or removed.
 */
#include "postgres.h"

#include "common/pg_prng.h"

#include "src/sort/stream.h"
#include "src/storage/create.h"
#include "src/storage/dead/dead_cache.h"
#include "src/storage/dead/dead_map.h"
#include "src/storage/dead/purge_plan.h"
#include "src/storage/flush.h"
#include "src/storage/meta.h"
#include "src/storage/read.h"
#include "src/storage/relocate.h"
#include "src/storage/run_merge.h"
#include "src/storage/run_vacuum.h"
#include "src/storage/space_reclaim.h"
#include "src/storage/verify.h"
#include "test/fuzz/fuzz.h"

#define TID_COUNT 2048
#define ENTRY_COUNT (2 * TID_COUNT)
#define ENTRIES_PER_KEY 4
#define STEPS_PER_ROUND 100
#define MAX_RUNS 12
#define BUFFER_ENTRIES 200

/* Without the cache, a scan searches each set for each entry of each run. */
#define WORK_LIMIT_FACTOR 20

typedef enum Presence
{
	ABSENT,
	PRESENT,
	INDETERMINATE /* dead for a pass that has not finished */
} Presence;

typedef struct Model
{
	pg_prng_state random;
	BwsStore store;
	uint32 padding_len;
	BlockNumber first_block;
	uint32 block_stride;
	uint32 tids_per_block;

	Presence entries[ENTRY_COUNT];
	bool is_vacuumed[TID_COUNT]; /* in the last VACUUM's set, or a later one */
	bool is_dead_in_pass[TID_COUNT];
	BwsVacuum vacuum; /* vacuum_run_limit is 0 between passes */

	/* If nonzero, the comparisons until a purge interrupts the current read. */
	uint32 comparisons_until_purge;
} Model;

typedef struct SelectedEntries
{
	BwsStream stream;
	uint32 next_number;
	bool is_selected[ENTRY_COUNT];
	uint8 key[BW_MAX_KEY];
} SelectedEntries;

static Model model;
static char position[64];

[[noreturn, gnu::format(printf, 1, 2)]] static void
report_mismatch(const char *format, ...)
{
	char message[256];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	fprintf(stderr, "model test: %s\n", position);
	report_failure(message);
}

static uint32
get_random_below(uint32 limit)
{
	return (uint32) pg_prng_uint64_range(&model.random, 0, limit - 1);
}

static bool
is_one_in(uint32 odds)
{
	return get_random_below(odds) == 0;
}

static uint32
get_tid_index(uint32 entry_number)
{
	uint32 index = entry_number % TID_COUNT;

	return entry_number < TID_COUNT
			   ? index
			   : index % ENTRIES_PER_KEY * (TID_COUNT / ENTRIES_PER_KEY) +
					 index / ENTRIES_PER_KEY;
}

static uint64
make_tid(uint32 tid_index)
{
	uint64 block = model.first_block +
				   tid_index / model.tids_per_block * model.block_stride;

	return block << 16 | (tid_index % model.tids_per_block + 1);
}

static BwEntry
make_entry(uint32 entry_number, uint8 key[BW_MAX_KEY])
{
	return (BwEntry){
		key,
		build_key(key, 0, entry_number / ENTRIES_PER_KEY, model.padding_len),
		make_tid(get_tid_index(entry_number))};
}

/* Selects at least one element: all or some of a long or a short range. */
static void
select_at_random(bool *is_selected, uint32 count)
{
	uint32 length = 1 + get_random_below(is_one_in(2) ? count : count / 16);
	uint32 first = get_random_below(count - length + 1);
	uint32 odds = is_one_in(2) ? 1 : 2 + get_random_below(12);

	memset(is_selected, false, count);
	for (uint32 i = 0; i < length; i++)
		is_selected[first + i] = i == 0 || is_one_in(odds);
}

static BwsManifest
read_manifest(void)
{
	BwsMeta meta;

	bws_meta_read(&model.store, &meta);
	return meta.manifest;
}

static bool
read_selected_entry(BwsStream *stream, BwEntry *entry)
{
	SelectedEntries *entries = (SelectedEntries *) stream;

	while (entries->next_number < ENTRY_COUNT)
		if (entries->is_selected[entries->next_number++])
		{
			*entry = make_entry(entries->next_number - 1, entries->key);
			return true;
		}
	return false;
}

static void
add_run(void)
{
	SelectedEntries entries = {{read_selected_entry}};

	if (read_manifest().run_count >= MAX_RUNS)
		return;
	select_at_random(entries.is_selected, ENTRY_COUNT);
	bws_add_run(&model.store, &entries.stream);
	for (uint32 i = 0; i < ENTRY_COUNT; i++)
		if (entries.is_selected[i])
			model.entries[i] = PRESENT;
}

/* No set is added while the runs are reserved for a pass. */
static void
add_set(void)
{
	BwsDeadSource source = is_one_in(2) ? BWS_DEAD_BY_VACUUM : BWS_DEAD_BY_KILL;
	BwsManifest manifest = read_manifest();
	bool is_dead[TID_COUNT];
	uint64 tids[TID_COUNT];
	BwsTidList list = {tids, 0};
	bool has_space = manifest.run_count > 0 &&
					 manifest.dead_map.set_count < BWS_MAX_DEAD_SETS;

	if (model.vacuum.pass.vacuum_run_limit != 0)
		return;
	select_at_random(is_dead, TID_COUNT);
	for (uint32 i = 0; i < TID_COUNT; i++)
		if (is_dead[i])
			tids[list.count++] = make_tid(i);

	/* A low estimate postpones the purge. */
	if (bws_add_dead_set(&model.store, &list, source,
						 is_one_in(4) ? list.count : 0) != has_space)
		report_mismatch("expected bws_add_dead_set() to return %d", has_space);
	if (!has_space)
		return;
	for (uint32 i = 0; i < ENTRY_COUNT; i++)
		if (is_dead[get_tid_index(i)])
			model.entries[i] = ABSENT;
	for (uint32 i = 0; i < TID_COUNT; i++)
		model.is_vacuumed[i] =
			is_dead[i] || (model.is_vacuumed[i] && source == BWS_DEAD_BY_KILL);
	if (source == BWS_DEAD_BY_VACUUM &&
		read_manifest().dead_map.vacuum_set_version == 0)
		report_mismatch("vacuum_set_version is 0 after a VACUUM's set");
}

static void
perform_merge_step(void)
{
	uint64 run_limit = model.vacuum.pass.vacuum_run_limit;

	if (is_one_in(8))
		bws_start_full_merge(&model.store, run_limit);
	bws_merge_step(&model.store, run_limit, 1 + get_random_below(4));
}

static void
merge_all_runs(void)
{
	uint64 run_limit = model.vacuum.pass.vacuum_run_limit;

	bws_start_full_merge(&model.store, run_limit);
	while (bws_merge_step(&model.store, run_limit, 8) > 0)
		continue;
	if (run_limit == 0 && read_manifest().run_count > 0 &&
		read_manifest().dead_map.set_count > 0)
		report_mismatch("set_count is not 0 after a full merge");
}

static bool
is_dead_in_pass(void *arg, uint64 tid)
{
	uint32 block_index = ((tid >> 16) - model.first_block) / model.block_stride;

	return model
		.is_dead_in_pass[block_index * model.tids_per_block + (uint16) tid - 1];
}

static void
replace_presence_of_dead(Presence old_presence, Presence new_presence)
{
	for (uint32 i = 0; i < ENTRY_COUNT; i++)
		if (model.vacuum.is_dead != NULL && model.entries[i] == old_presence &&
			model.is_dead_in_pass[get_tid_index(i)])
			model.entries[i] = new_presence;
}

/* A pass may be a purge alone, and may be cancelled. */
static void
perform_pass_step(void)
{
	BwsVacuum *vacuum = &model.vacuum;

	if (vacuum->pass.vacuum_run_limit == 0)
	{
		*vacuum =
			(BwsVacuum){.pass.vacuum_run_limit = read_manifest().next_run_id,
						.is_dead = is_one_in(3) ? NULL : is_dead_in_pass};
		select_at_random(model.is_dead_in_pass, TID_COUNT);
		replace_presence_of_dead(PRESENT, INDETERMINATE);
	}
	for (uint32 count = 1 + get_random_below(8); count > 0; count--)
		if (!bws_vacuum_step(&model.store, vacuum, 1 + get_random_below(6)))
		{
			bws_finish_vacuum_pass(&model.store, vacuum);
			replace_presence_of_dead(INDETERMINATE, ABSENT);
			if (read_manifest().dead_map.set_count > 0)
				report_mismatch("set_count is not 0 after a pass");
			*vacuum = (BwsVacuum){};
			return;
		}
	if (is_one_in(6))
		*vacuum = (BwsVacuum){};
}

/* Moved pages get new versions, which later sets must still hide. */
static void
relocate_pages(void)
{
	BwsManifest manifest = read_manifest();
	BwsPass pass = {.vacuum_run_limit = manifest.next_run_id};

	if (manifest.dead_map.set_count > 0 ||
		model.vacuum.pass.vacuum_run_limit != 0)
		return;
	while (bws_relocate_step(&model.store, &pass, get_random_below(64), 8))
		continue;
}

static void
sample_hidden_entries(void)
{
	BwsManifest manifest;

	bws_sample_hidden_entries(&model.store);
	manifest = read_manifest();
	if (manifest.dead_map.hidden_count > bws_count_run_entries(&manifest))
		report_mismatch("hidden_count exceeds the entries of the runs");
}

/* Another map's chunks overwrite up to half of the ring. */
static void
store_foreign_chunks(void)
{
	BwsDeadItems array = bws_allocate_dead_items(BWS_MAX_CHUNK_ITEMS);
	uint32 count = BWS_MAX_CHUNK_ITEMS - get_random_below(TID_COUNT);

	for (; array.count < count; array.count++)
		array.items[array.count] =
			(uint64) array.count << BWS_STAMP_BITS | BWS_MAX_STAMP;
	for (uint32 i = 1 + get_random_below(4); i > 0; i--)
		bws_dead_cache_store(pg_prng_uint64(&model.random), 0, &array);
}

static void
verify_file(void)
{
	bws_verify_pages(&model.store);
	bws_verify_space(&model.store);
}

/* A purge during a read frees the pages that the read has yet to visit. */
static int
compare_keys(void *arg, const uint8 *a, uint32 a_len, const uint8 *b,
			 uint32 b_len)
{
	int order = memcmp(a, b, Min(a_len, b_len));

	if (model.comparisons_until_purge > 0 &&
		--model.comparisons_until_purge == 0)
		merge_all_runs();
	return order;
}

/* Advances *number to the model's entry that equals entry, or else to end. */
static bool
skip_to_entry(const BwEntry *entry, int *number, int end, BwDirection direction)
{
	for (; *number != end; *number += direction)
	{
		uint8 key[BW_MAX_KEY];

		if (entry != NULL && entry->tid == make_tid(get_tid_index(*number)) &&
			entry->len == make_entry(*number, key).len &&
			memcmp(entry->key, key, entry->len) == 0)
			return true;
		if (model.entries[*number] == PRESENT)
			report_mismatch("a read in direction %d omits entry %d, or returns "
							"another out of order",
							direction, *number);
	}
	return false;
}

/* Reads the entries from first to last, which have one key if is_lookup. */
static void
compare_range(int first, int last, BwDirection direction, bool is_lookup)
{
	const BwOrder *order = &model.store.order;
	uint8 keys[3][BW_MAX_KEY];
	BwEntry low = make_entry(first, keys[0]);
	BwEntry high = make_entry(last, keys[1]);
	BwBound lower = bw_make_bound_before(order, &low);
	BwBound upper = bw_make_bound_after(order, &high);
	int number = direction == BW_FORWARD ? first : last;
	int end = direction == BW_FORWARD ? last + 1 : first - 1;

	for (;;)
	{
		BwEntry entries[BUFFER_ENTRIES];
		uint8 bytes[4 * BW_MAX_KEY];
		BwEntryBuffer buffer = {
			entries, 0, 1 + get_random_below(BUFFER_ENTRIES),
			bytes,	 0, sizeof(bytes)};
		uint64 hidden_count;
		bool is_exhausted =
			bws_read_runs(&model.store, &lower, &upper, direction, low.key,
						  is_lookup ? low.len : 0, &buffer, &hidden_count);
		BwEntry previous;

		for (uint32 i = 0; i < buffer.count; i++, number += direction)
			if (!skip_to_entry(&entries[i], &number, end, direction) ||
				model.entries[number] == ABSENT)
				report_mismatch("a read in direction %d returns an unexpected "
								"entry at number %d",
								direction, number);
		if (is_exhausted)
			break;
		previous = make_entry(number - direction, keys[2]);
		if (direction == BW_FORWARD)
			lower = bw_make_bound_after(order, &previous);
		else
			upper = bw_make_bound_before(order, &previous);
	}
	skip_to_entry(NULL, &number, end, direction);
}

static void
compare_vacuumed_tids(void)
{
	BwsManifest manifest = read_manifest();
	BwsTidList list;
	uint32 count = 0;

	if (!bws_read_vacuumed_tids(&model.store, &manifest, &list))
		return;
	for (uint32 i = 0; i < TID_COUNT; i++)
		if (model.is_vacuumed[i] &&
			(count == list.count || list.tids[count++] != make_tid(i)))
			report_mismatch("the vacuumed TIDs differ at TID index %u", i);
	if (count != list.count)
		report_mismatch("expected %u vacuumed TIDs, found %u", count,
						list.count);
}

static void
compare_reads(void *arg)
{
	int first = (int) get_random_below(ENTRY_COUNT);
	int last = first + (int) get_random_below(300);
	int key_start = first - first % ENTRIES_PER_KEY;
	BwDirection direction = is_one_in(2) ? BW_FORWARD : BW_BACKWARD;

	compare_vacuumed_tids();
	compare_range(key_start, key_start + ENTRIES_PER_KEY - 1, direction, true);
	compare_range(first, Min(last, ENTRY_COUNT - 1), -direction, false);
	if (!is_one_in(4))
		return;
	model.comparisons_until_purge = is_one_in(6) ? get_random_below(200) : 0;
	compare_range(0, ENTRY_COUNT - 1, direction, false);
	model.comparisons_until_purge = 0;
}

static void
perform_random_operation(void *arg)
{
	static const struct
	{
		void (*run)(void);
		uint32 weight;
	} choices[] = {{add_run, 10},			{add_set, 10},
				   {perform_merge_step, 8}, {store_foreign_chunks, 4},
				   {perform_pass_step, 1},	{merge_all_runs, 1},
				   {relocate_pages, 1},		{sample_hidden_entries, 1},
				   {verify_file, 1}};
	uint32 total_weight = 0;
	uint32 index = 0;

	for (uint32 i = 0; i < lengthof(choices); i++)
		total_weight += choices[i].weight;
	for (uint32 rest = get_random_below(total_weight);
		 rest >= choices[index].weight; index++)
		rest -= choices[index].weight;
	if (model.vacuum.pass.vacuum_run_limit != 0 && is_one_in(2))
		perform_pass_step();
	else
		choices[index].run();
}

static void
create_file(void *arg)
{
	const uint8 encodings[INDEX_MAX_KEYS] = {1};

	file_truncate(0);
	bws_create_file(file_get_relation(), MAIN_FORKNUM, BWS_FORMAT_INITIAL,
					encodings);
}

static void
finish_round(void *arg)
{
	compare_range(0, ENTRY_COUNT - 1, BW_FORWARD, false);
	compare_range(0, ENTRY_COUNT - 1, BW_BACKWARD, false);
	verify_file();
}

static void
run_action(void (*action)(void *arg))
{
	if (!try_action(action, NULL))
		report_mismatch("a valid file is reported as corrupt");
}

/* The TIDs are dense or sparse, at the start or the end of the largest heap. */
static void
reset_model(uint64 seed, const BwsStore *store)
{
	static const uint32 densities[] = {1, 7, 60, (1 << BWS_OFFSET_BITS) - 1};

	model = (Model){.store = *store};
	pg_prng_seed(&model.random, seed);
	model.store.order = (BwOrder){compare_keys};
	model.padding_len = is_one_in(4) ? 0 : 100 + get_random_below(200);
	model.tids_per_block = densities[get_random_below(lengthof(densities))];
	model.block_stride = is_one_in(2) ? 1 : 1 + get_random_below(100);
	if (is_one_in(3))
		model.first_block = MaxBlockNumber - (TID_COUNT - 1) /
												 model.tids_per_block *
												 model.block_stride;
}

void
run_model_test(const BwsStore *store, uint32 seed, uint32 round_count)
{
	uint64 wrap_count = 0;

	set_work_limit_factor(WORK_LIMIT_FACTOR);
	for (uint32 round = 0; round < round_count; round++)
	{
		reset_model((uint64) seed << 32 | round, store);
		reset_dead_cache(/* is_enabled = */ round % 4 != 3);
		run_action(create_file);
		for (uint32 step = 0; step < STEPS_PER_ROUND; step++)
		{
			snprintf(position, sizeof(position),
					 "BWTREE_SEED=%u, round %u, step %u", seed, round, step);
			run_action(perform_random_operation);
			run_action(compare_reads);
		}
		run_action(finish_round);
		wrap_count += count_ring_wraps();
	}
	set_work_limit_factor(1);
	if (round_count > 1 && wrap_count == 0)
		report_mismatch("the ring of the chunk cache never wrapped around");
}
