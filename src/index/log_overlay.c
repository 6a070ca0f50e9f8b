/*
 * log_overlay.c
 *	  Keeps a private, sorted copy of log entries that a tree lacks.
 *
 * Scanning a log for one range costs a small fraction of replaying it, needs no
 * lock and no space in the cache, and delays no other backend.
 *
 * An overlay serves only the tree serial for which it was made.  VACUUM renews
 * that before any TID is reused, so no read starts from an older copy (I11).
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "bwtree_core/tree.h"
#include "src/common/injection_point.h"
#include "src/index/log_filter.h"
#include "src/index/log_overlay.h"
#include "src/index/log_replay.h"
#include "src/shmem/counters.h"
#include "src/shmem/group_commit.h"
#include "src/storage/log.h"
#include "src/storage/meta.h"

/*
 * A read with a LIMIT must not have to sort the log.  So the first scan for a
 * range keeps the 2^WINDOW_BITS entries nearest its start, and each further
 * scan 2^WINDOW_GROWTH_BITS times as many, as far as work_mem allows.
 */
#define WINDOW_BITS 7
#define WINDOW_GROWTH_BITS 5
#define MAX_WINDOW_BITS 27
#define MIN_WINDOW_BYTES ((Size) 1024 * 1024)

/* After this many scans, sorting the whole log costs less than further ones. */
#define MAX_SCANS 128

#define FILTERED_LOOKUPS_PER_SCAN 64

#define MIN_RING_BYTES (UINT64CONST(512) * BLCKSZ)

#define INITIAL_CAPACITY 16

typedef struct LogScan
{
	BwtLogOverlay *overlay;
	const BwOrder *order;
	BwBound lower;
	BwBound upper;
	BwDirection direction;
	bool bounds_share_key;
	uint32 max_count; /* zero for no limit */
	uint32 capacity;
	Size added_bytes;
} LogScan;

static int
compare_entries(const void *a, const void *b, void *order)
{
	return bw_entry_compare(order, a, b);
}

static void
sort_entries(LogScan *scan)
{
	BwtLogOverlay *overlay = scan->overlay;
	BwEntry *entries = overlay->entries;
	uint32 count = 0;

	qsort_interruptible(entries, overlay->count, sizeof(BwEntry),
						compare_entries, unconstify(BwOrder *, scan->order));
	for (uint32 i = 0; i < overlay->count; i++)
		if (count == 0 || entries[i].tid != entries[count - 1].tid ||
			bw_entry_compare(scan->order, &entries[i], &entries[count - 1]) !=
				0)
			entries[count++] = entries[i];
	overlay->count = count;
}

/* Keeps the max_count entries nearest the start, and narrows the range. */
static void
truncate_entries(LogScan *scan)
{
	BwtLogOverlay *overlay = scan->overlay;
	BwEntry *entries = overlay->entries;
	bool forward = scan->direction == BW_FORWARD;
	uint32 excess;

	sort_entries(scan);
	if (overlay->count <= scan->max_count)
		return;
	excess = overlay->count - scan->max_count;
	for (uint32 i = 0; i < excess; i++)
		pfree(unconstify(uint8 *,
						 entries[forward ? scan->max_count + i : i].key));
	overlay->count = scan->max_count;
	overlay->is_truncated = true;
	scan->bounds_share_key = false;
	if (forward)
		scan->upper =
			bw_make_bound_after(scan->order, &entries[overlay->count - 1]);
	else
	{
		memmove(entries, entries + excess, overlay->count * sizeof(BwEntry));
		scan->lower = bw_make_bound_before(scan->order, &entries[0]);
	}
}

/* Mostly decides with one comparison, which may be a slow comparator's. */
static bool
is_in_range(const LogScan *scan, const BwEntry *entry)
{
	const BwBound *lower = &scan->lower;
	const BwBound *upper = &scan->upper;

	if (scan->bounds_share_key)
		return bw_key_compare(&lower->order, lower->key, lower->len, entry->key,
							  entry->len) == 0 &&
			   entry->tid >= lower->tid && entry->tid < upper->tid;
	if (scan->direction == BW_FORWARD)
		return bw_entry_is_before(entry, upper) &&
			   !bw_entry_is_before(entry, lower);
	return !bw_entry_is_before(entry, lower) &&
		   bw_entry_is_before(entry, upper);
}

static pg_noinline void
add_entry(LogScan *scan, const BwEntry *entry)
{
	BwtLogOverlay *overlay = scan->overlay;
	uint8 *key = MemoryContextAlloc(overlay->context, entry->len);

	if (overlay->count == scan->capacity)
	{
		scan->capacity *= 2;
		overlay->entries =
			repalloc_huge(overlay->entries, scan->capacity * sizeof(BwEntry));
	}
	memcpy(key, entry->key, entry->len);
	overlay->entries[overlay->count++] = (BwEntry){key, entry->len, entry->tid};
	if (scan->max_count == 0)
		return;

	/* The array is up to twice as large as its entries. */
	scan->added_bytes += GetMemoryChunkSpace(key) + 2 * sizeof(BwEntry);
	if (!overlay->is_truncated &&
		scan->added_bytes > Max((Size) work_mem * 1024, MIN_WINDOW_BYTES))
		scan->max_count = bw_min(scan->max_count, (overlay->count + 1) / 2);
	if (overlay->count >= 2 * scan->max_count)
		truncate_entries(scan);
}

static bool
add_entry_if_in_range(void *arg, const BwEntry *entry)
{
	if (unlikely(is_in_range(arg, entry)))
		add_entry(arg, entry);
	return true;
}

/* Empties "overlay".  "range" is NULL for all keys. */
static LogScan
begin_scan(BwtLogOverlay *overlay, BwtIndex *index, const BwtReadRange *range)
{
	LogScan scan = {.overlay = overlay,
					.order = &index->keys->order,
					.lower = bw_make_infinite_bound(BW_TID_BEFORE_ALL),
					.upper = bw_make_infinite_bound(BW_TID_AFTER_ALL),
					.direction = BW_FORWARD,
					.capacity = INITIAL_CAPACITY};

	if (range != NULL)
	{
		scan.lower = *range->lower;
		scan.upper = *range->upper;
		scan.direction = range->direction;
		scan.bounds_share_key = bw_bounds_share_key(range->lower, range->upper);
	}
	MemoryContextReset(overlay->context);
	overlay->tree_serial = 0;
	overlay->count = 0;
	overlay->has_all_keys = range == NULL;
	overlay->is_truncated = false;
	overlay->entries =
		MemoryContextAlloc(overlay->context, scan.capacity * sizeof(BwEntry));
	return scan;
}

bool
bwt_overlay_covers(const BwtLogOverlay *overlay, const BwTree *tree,
				   const BwtReadRange *range)
{
	if (overlay->tree_serial != bw_tree_get_serial(tree))
		return false;
	if (!overlay->is_truncated)
		return true;
	return range->direction == BW_FORWARD
			   ? !bw_entry_is_before(&overlay->entries[overlay->count - 1],
									 range->lower)
			   : bw_entry_is_before(&overlay->entries[0], range->upper);
}

/*
 * Returns the store through which to scan "log".  A long log is read through a
 * ring of buffers, which saves a page fault or an eviction for each page.
 */
static BwsStore
make_scan_store(const BwtIndex *index, const BwtUnappliedLog *log)
{
	static BufferAccessStrategy strategy;
	BwsStore store = index->store;

	if (log->end - bws_get_log_number(&log->start) < MIN_RING_BYTES)
		return store;
	if (strategy == NULL)
	{
		MemoryContext old_context = MemoryContextSwitchTo(TopMemoryContext);

		strategy = GetAccessStrategy(BAS_BULKREAD);
		MemoryContextSwitchTo(old_context);
	}
	store.strategy = strategy;
	return store;
}

/* Filtered lookups add up to a scan's cost, and must advance replay too. */
static bool
counts_as_full_scan(BwtIndex *index, const BwtReadRange *range)
{
	return range->lookup_key_len == 0 || index->log_filters == NULL ||
		   ++index->log_lookup_count % FILTERED_LOOKUPS_PER_SCAN == 0;
}

void
bwt_overlay_scan_log(BwtLogOverlay *overlay, BwtIndex *index,
					 uint64 snapshot_end, const BwtReadRange *range,
					 BwtOverlayExtent extent)
{
	bool is_full_scan = counts_as_full_scan(index, range);
	bool keep_all_keys = overlay->scan_count >= MAX_SCANS;
	BwtUnappliedLog log;
	LogScan scan;
	BwsStore store;
	BwsLogResult result;

	/* Replay comes first, so that a statement that times out makes progress. */
	if (is_full_scan && !overlay->is_read_only)
		bwt_advance_replay(index, snapshot_end);
	if (!bwt_find_unapplied_log(index, snapshot_end, &log))
		return;
	scan = begin_scan(overlay, index, keep_all_keys ? NULL : range);
	if (extent == BWT_OVERLAY_RANGE_START && !keep_all_keys)
		scan.max_count = 1U << Min(WINDOW_BITS + overlay->range_scan_count *
													 WINDOW_GROWTH_BITS,
								   MAX_WINDOW_BITS);
	overlay->range_scan_count++;
	if (is_full_scan)
	{
		overlay->scan_count++;
		bwt_add_to_counter(&index->shared->counts, BWT_COUNT_LOG_SCANS, 1);
	}

	store = make_scan_store(index, &log);
	bwt_run_test_point("log-scan");
	if (range->lookup_key_len > 0 && !keep_all_keys)
		result = bwt_look_up_in_log(index, &store, &log, range->lower->key,
									range->lookup_key_len,
									add_entry_if_in_range, &scan);
	else
		result = bws_log_read(&store, &log.start, log.end,
							  add_entry_if_in_range, &scan);
	if (result == BWS_LOG_FREED)
	{
		bwt_discard_unapplied_log(index, &log);
		return;
	}
	sort_entries(&scan);
	overlay->tree_serial = log.tree_serial;
	bwt_run_test_point("log-scanned");
}

/* Repeats if a flush frees the log meanwhile. */
uint64
bwt_overlay_copy_file(BwtLogOverlay *overlay, BwtIndex *index)
{
	StringInfoData unlogged;
	BwsMeta meta;
	BwsLogPos log_end;
	LogScan scan;
	BwEntry entry;

	initStringInfo(&unlogged);
	do
	{
		scan = begin_scan(overlay, index, NULL);
		resetStringInfo(&unlogged);
		bws_meta_read(&index->store, &meta);
		log_end =
			RecoveryInProgress()
				? bws_log_find_end(&index->store)
				: bwt_copy_batches(&index->store, index->shared, &unlogged);
	} while (bws_log_read(&index->store, &meta.manifest.log_start,
						  bws_get_log_number(&log_end), add_entry_if_in_range,
						  &scan) == BWS_LOG_FREED);

	while (bws_log_entry_read((uint8 *) unlogged.data + unlogged.cursor,
							  unlogged.len - unlogged.cursor, &entry))
	{
		add_entry(&scan, &entry);
		unlogged.cursor += (int) (BWS_LOG_ENTRY_HEADER + entry.len);
	}
	pfree(unlogged.data);
	sort_entries(&scan);
	return meta.manifest.vacuum_count;
}

static uint32
count_entries_before(const BwtLogOverlay *overlay, const BwBound *bound)
{
	return bw_count_entries_before(overlay->entries, overlay->count, bound);
}

bool
bwt_overlay_has_entries(const BwtLogOverlay *overlay, const BwtReadRange *range)
{
	uint32 first = count_entries_before(overlay, range->lower);

	return first < overlay->count &&
		   bw_entry_is_before(&overlay->entries[first], range->upper);
}

bool
bwt_overlay_merge(const BwtLogOverlay *overlay, const BwOrder *order,
				  const BwtReadRange *range, const BwEntryBuffer *stored,
				  bool is_exhausted, BwEntryBuffer *buffer)
{
	bool forward = range->direction == BW_FORWARD;
	uint32 first = count_entries_before(overlay, range->lower);
	uint32 end = bw_max(first, count_entries_before(overlay, range->upper));
	bool ends_early =
		overlay->is_truncated && (forward ? end == overlay->count : first == 0);
	uint32 stored_index = 0;

	Assert(buffer->count == 0);
	Assert(!ends_early || first < end);
	for (;;)
	{
		const BwEntry *logged =
			first < end ? &overlay->entries[forward ? first : end - 1] : NULL;
		const BwEntry *flushed = stored_index < stored->count
									 ? &stored->entries[stored_index]
									 : NULL;
		int comparison;

		/* Beyond the last entry of either source, its entries are unknown. */
		if ((flushed == NULL && !is_exhausted) ||
			(logged == NULL && ends_early))
			return false;
		if (flushed == NULL && logged == NULL)
			return true;

		if (flushed == NULL || logged == NULL)
			comparison = flushed == NULL ? 1 : -1;
		else
			comparison = forward ? bw_entry_compare(order, flushed, logged)
								 : bw_entry_compare(order, logged, flushed);
		if (!bw_entry_buffer_append(buffer, comparison <= 0 ? flushed : logged))
			return false;
		stored_index += comparison <= 0;
		if (comparison >= 0 && forward)
			first++;
		else if (comparison >= 0)
			end--;
	}
}
