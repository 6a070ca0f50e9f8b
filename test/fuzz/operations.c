/*
 * operations.c
 *	  The operations on a corrupt file, called as the extension calls them.
 */
#include "postgres.h"

#include "src/sort/stream.h"
#include "src/storage/dead/purge_plan.h"
#include "src/storage/flush.h"
#include "src/storage/log.h"
#include "src/storage/merge_plan.h"
#include "src/storage/meta.h"
#include "src/storage/read.h"
#include "src/storage/relocate.h"
#include "src/storage/run/run_pass.h"
#include "src/storage/run/run_size.h"
#include "src/storage/run_merge.h"
#include "src/storage/run_vacuum.h"
#include "src/storage/space.h"
#include "src/storage/space_reclaim.h"
#include "src/storage/verify.h"
#include "test/fuzz/fuzz.h"

#define BUFFER_ENTRIES 200
#define BUFFER_BYTES (4 * BW_MAX_KEY)

#define META_PAGES (1 << BWS_PAGE_META | 1 << BWS_PAGE_MAP)
#define LOG_PAGES (1 << BWS_PAGE_LOG)
#define RUN_PAGES (1 << BWS_PAGE_RUN | 1 << BWS_PAGE_DEAD_SET)

/* Like the tree's cursor, this resumes from the last entry read. */
static uint32
read_range(const BwsStore *store, BwBound lower, BwBound upper,
		   BwDirection direction, uint32 point_len)
{
	BwEntry *entries = palloc(BUFFER_ENTRIES * sizeof(BwEntry));
	uint8 *keys = palloc(BUFFER_BYTES);
	const uint8 *point_key = lower.key;
	uint8 resume_key[BW_MAX_KEY];
	uint32 entry_count = 0;

	for (;;)
	{
		BwEntryBuffer entry_buffer = {entries, 0, BUFFER_ENTRIES,
									  keys,	   0, BUFFER_BYTES};
		uint64 hidden_count;
		bool is_exhausted =
			bws_read_runs(store, &lower, &upper, direction, point_key,
						  point_len, &entry_buffer, &hidden_count);
		BwEntry last;

		entry_count += entry_buffer.count;
		if (is_exhausted)
			return entry_count;
		last = entries[entry_buffer.count - 1];
		last.key = memcpy(resume_key, last.key, last.len);
		if (direction == BW_FORWARD)
			lower = bw_make_bound_after(&store->order, &last);
		else
			upper = bw_make_bound_before(&store->order, &last);
	}
}

uint32
count_entries(const Fixture *fixture, BwDirection direction)
{
	return read_range(&fixture->store,
					  bw_make_infinite_bound(BW_TID_BEFORE_ALL),
					  bw_make_infinite_bound(BW_TID_AFTER_ALL), direction, 0);
}

static BwDirection
get_direction(const Request *request)
{
	return request->parameter % 2 == 0 ? BW_FORWARD : BW_BACKWARD;
}

static void
scan_all(const Request *request)
{
	count_entries(request->fixture, get_direction(request));
}

/* Reads from entry entry_number to entry entry_number + parameter / 2. */
static void
scan_range(const Request *request)
{
	const Fixture *fixture = request->fixture;
	const BwOrder *order = &fixture->store.order;
	uint8 keys[2][BW_MAX_KEY];
	BwEntry low = fixture_make_entry(fixture, request->entry_number, keys[0]);
	BwEntry high = fixture_make_entry(
		fixture, request->entry_number + request->parameter / 2, keys[1]);

	read_range(&fixture->store, bw_make_bound_before(order, &low),
			   bw_make_bound_after(order, &high), get_direction(request), 0);
}

/* Reads the entries that share up to max_len key bytes with entry_number. */
static void
read_prefix(const Request *request, uint32 entry_number, uint32 max_len)
{
	const BwsStore *store = &request->fixture->store;
	uint8 key[BW_MAX_KEY];
	uint32 len = fixture_make_entry(request->fixture, entry_number, key).len;
	BwBound lower = {key, Min(len, max_len), BW_TID_BEFORE_ALL, store->order};
	BwBound upper = {key, lower.len, BW_TID_AFTER_ALL, store->order};

	read_range(store, lower, upper, get_direction(request),
			   store->filter_len != NULL && len <= max_len ? len : 0);
}

static void
match_prefix(const Request *request)
{
	read_prefix(request, request->entry_number, request->parameter / 2);
}

/*
 * A series of hits, or of misses, selects between filters and child summaries.
 */
static void
look_up_keys(const Request *request)
{
	for (uint32 i = 0; i < 32; i++)
		read_prefix(request,
					request->entry_number + i * (request->parameter / 32),
					BW_MAX_KEY);
}

static void
read_statistics(const Request *request)
{
	const BwsStore *store = &request->fixture->store;
	BwsRunSize sizes[BWS_MAX_RUNS];
	BwsMeta meta;

	bws_meta_read(store, &meta);
	bws_count_pending_merge_pages(&meta.manifest, 0);
	bws_merge_is_due(store, 0);
	bws_estimate_purge_debt(&meta.manifest);
	bws_should_filter_runs(&meta.manifest, request->entry_number,
						   request->parameter);
	bws_get_run_sizes(store, sizes);
	bws_space_count_used(store);
}

static void
verify_pages(const Request *request)
{
	bws_verify_pages(&request->fixture->store);
}

static void
verify_space(const Request *request)
{
	bws_verify_space(&request->fixture->store);
}

static void
merge_runs(const Request *request)
{
	const BwsStore *store = &request->fixture->store;

	if (request->parameter % 2 == 0)
		bws_start_full_merge(store, 0);

	/* Short steps, so that a small file has merges that stop and resume. */
	while (bws_merge_step(store, 0, /* max_pages = */ 6) > 0)
		continue;
}

/* request->parameter of every 256 entries are dead. */
static bool
is_dead(void *arg, uint64 tid)
{
	const Request *request = arg;

	return tid * 37 % 256 < request->parameter;
}

static uint64
get_vacuum_run_limit(const BwsStore *store)
{
	BwsMeta meta;

	bws_meta_read(store, &meta);
	return meta.manifest.next_run_id;
}

static void
vacuum_runs(const Request *request)
{
	const BwsStore *store = &request->fixture->store;
	Request request_copy = *request;
	BwsVacuum state = {.pass.vacuum_run_limit = get_vacuum_run_limit(store),
					   .is_dead = is_dead,
					   .arg = &request_copy};

	while (bws_vacuum_step(store, &state, request->entry_number % 16 + 1))
		continue;
	bws_finish_vacuum_pass(store, &state);
}

static void
purge_by_pass(const Request *request)
{
	const BwsStore *store = &request->fixture->store;
	BwsVacuum state = {.pass.vacuum_run_limit = get_vacuum_run_limit(store)};

	while (bws_vacuum_step(store, &state, request->entry_number % 16 + 1))
		continue;
	bws_finish_vacuum_pass(store, &state);
}

static void
read_vacuumed_tids(const Request *request)
{
	const BwsStore *store = &request->fixture->store;
	BwsTidList list;
	BwsMeta meta;

	bws_meta_read(store, &meta);
	bws_read_vacuumed_tids(store, &meta.manifest, &list);
}

static void
sample_hidden_entries(const Request *request)
{
	bws_sample_hidden_entries(&request->fixture->store);
}

/* The new set absorbs from none to all of the others, and is then read. */
static void
add_dead_set(const Request *request)
{
	fixture_add_dead_set(
		request->fixture, request->entry_number % 32,
		request->fixture->entry_count / 16, 1 + request->parameter / 2,
		request->parameter % 2 == 0 ? BWS_DEAD_BY_VACUUM : BWS_DEAD_BY_KILL);
	read_vacuumed_tids(request);
	scan_range(request);
}

static void
shrink_file(const Request *request)
{
	const BwsStore *store = &request->fixture->store;
	BlockNumber limit = request->parameter % request->fixture->image.size;
	BwsPass pass = {.vacuum_run_limit = get_vacuum_run_limit(store)};
	BwsLogPos end = bws_log_find_end(store);
	BwsMeta meta;

	bws_advance_vacuum_log_position(store);
	bws_meta_read(store, &meta);
	if (meta.manifest.dead_map.set_count > 0)
		purge_by_pass(request);
	LWLockAcquire(store->log_lock, LW_EXCLUSIVE);
	bws_log_move_below(store, &end, limit);
	LWLockRelease(store->log_lock);
	while (
		bws_relocate_step(store, &pass, limit, request->entry_number % 16 + 1))
		continue;
	bws_truncate_file(store);
}

static void
append_log(const Request *request)
{
	fixture_append_log(request->fixture, request->entry_number, 1,
					   4 * request->parameter);
}

static bool
consume_entry(void *arg, const BwEntry *entry)
{
	uint32 *remaining_count = arg;
	uint8 key[BW_MAX_KEY];

	memcpy(key, entry->key, entry->len);
	return (*remaining_count)-- > 0;
}

/*
 * Replays as opening a tree does: in slices, and from log_start again if the
 * position was freed.
 */
static void
replay_log(const Request *request)
{
	const BwsStore *store = &request->fixture->store;
	BwsLogPos tail = bws_log_find_end(store);
	uint64 end = bws_get_log_number(&tail);
	BwsLogResult result = BWS_LOG_FREED;
	BwsMeta meta;
	BwsLogPos *pos = &meta.manifest.log_start;

	do
	{
		uint32 remaining_count = request->parameter + 1;

		count_work();
		if (result == BWS_LOG_FREED)
			bws_meta_read(store, &meta);
		result =
			bws_log_read(store, pos, Min(end, bws_get_log_number(pos) + BLCKSZ),
						 consume_entry, &remaining_count);
	} while (result != BWS_LOG_DONE || bws_get_log_number(pos) < end);
}

static bool
read_no_entry(BwsStream *stream, BwEntry *entry)
{
	return false;
}

static void
flush_log(const Request *request)
{
	const BwsStore *store = &request->fixture->store;
	BwsLogPos end = bws_log_find_end(store);
	BwsStream reference_stream = {read_no_entry};

	bws_flush_log(store, bws_get_log_number(&end),
				  request->parameter & 4 ? BLCKSZ : PG_UINT64_MAX,
				  request->parameter & 1,
				  request->parameter & 2 ? &reference_stream : NULL);
}

/* Reads the run that a flush has built from the corrupt page. */
static void
flush_and_read(const Request *request)
{
	flush_log(request);
	scan_all(request);
	vacuum_runs(request);
	merge_runs(request);
}

const Operation operations[] = {
	[VERIFY_OPERATION] = {verify_pages, META_PAGES | LOG_PAGES | RUN_PAGES},
	{scan_all, META_PAGES | RUN_PAGES},
	{scan_range, RUN_PAGES},
	{match_prefix, RUN_PAGES},
	{look_up_keys, META_PAGES | RUN_PAGES},
	{read_statistics, META_PAGES | RUN_PAGES},
	{verify_space, META_PAGES | LOG_PAGES | RUN_PAGES},
	{merge_runs, META_PAGES | RUN_PAGES},
	{vacuum_runs, META_PAGES | RUN_PAGES},
	{purge_by_pass, META_PAGES | RUN_PAGES},
	{add_dead_set, META_PAGES | RUN_PAGES},
	{read_vacuumed_tids, META_PAGES | RUN_PAGES},
	{sample_hidden_entries, META_PAGES | RUN_PAGES},
	{shrink_file, META_PAGES | LOG_PAGES | RUN_PAGES},
	{append_log, META_PAGES | LOG_PAGES},
	{replay_log, META_PAGES | LOG_PAGES},
	{flush_log, META_PAGES | LOG_PAGES},
	{flush_and_read, META_PAGES | LOG_PAGES}};

const uint32 operation_count = lengthof(operations);
