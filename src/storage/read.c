/*
 * read.c
 *	  Reads a range from all the runs at once.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/sort/stream.h"
#include "src/sort/stream_merge.h"
#include "src/storage/format.h"
#include "src/storage/meta.h"
#include "src/storage/page.h"
#include "src/storage/read.h"
#include "src/storage/run/run_cursor.h"
#include "src/storage/run/run_fetch.h"
#include "src/storage/run/run_filter.h"

/* Up to MAX_STACK_CURSORS cursors are allocated on the stack. */
#define MAX_STACK_CURSORS 4

typedef struct ReadRange
{
	BwDirection direction;
	const BwBound *start_bound;
	const BwBound *end_bound;
	bool is_point_lookup;
	uint32 hash; /* of the key, in a point lookup */
} ReadRange;

/*
 * A filter saves a read when the key is absent, and costs one when it is not.
 * So each backend keeps a moving average of how often its lookups have found
 * their key in each run.  A slot shared by several runs only makes the
 * prediction less accurate.
 */
#define HIT_RATE_SLOTS 256
#define HIT_RATE_WINDOW 16
#define HIT_RATE_FULL 240
#define HIT_RATE_LIKELY (HIT_RATE_FULL * 5 / 8)

static uint8 hit_rates[HIT_RATE_SLOTS];

static inline uint8 *
get_hit_rate(const BwsMeta *meta, uint32 run_index)
{
	return &hit_rates[(meta->build_id + meta->manifest.runs[run_index].id) %
					  HIT_RATE_SLOTS];
}

/* Opens a cursor on each run, and interleaves their descents. */
static void
open_cursors(BwsRunCursor *cursors, BwsRunReader *reader, const BwsMeta *meta,
			 const ReadRange *range)
{
	uint32 run_count = meta->manifest.run_count;
	bool has_more_pages = true;

	for (uint32 i = 0; i < run_count; i++)
	{
		BwsPointLookup lookup = {range->hash,
								 *get_hit_rate(meta, i) >= HIT_RATE_LIKELY};

		bws_cursor_open(&cursors[i], reader, &meta->manifest.runs[i],
						range->direction, range->start_bound, range->end_bound,
						range->is_point_lookup ? &lookup : NULL);
	}
	while (has_more_pages)
	{
		has_more_pages = false;
		for (uint32 i = 0; i < run_count; i++)
			has_more_pages |= bws_cursor_search_page(&cursors[i]);
	}
}

/*
 * Copies the cursor's current entry and the rest of its group in one operation,
 * if they fit entry_buffer and no other run has an entry among them.
 */
static bool
copy_rest_of_group(BwsStreamMerger *merger, BwsRunCursor *cursor,
				   BwEntryBuffer *entry_buffer)
{
	int direction = cursor->direction;
	const BwEntry *first =
		&cursor->group.entries[cursor->next_index - direction];
	const BwEntry *last =
		&cursor->group.entries[cursor->stop_index - direction];
	const BwEntry *low = Min(first, last);
	const BwEntry *high = Max(first, last);
	uint32 count = (uint32) (high - low) + 1;
	uint32 bytes = (uint32) (high->key - low->key) + high->len;
	uint8 *keys = entry_buffer->keys + entry_buffer->bytes;
	BwEntry *to = entry_buffer->entries + entry_buffer->count;
	BwEntry next_other_entry;

	if (count > entry_buffer->max_count - entry_buffer->count ||
		bytes > entry_buffer->max_bytes - entry_buffer->bytes ||
		(bws_merger_peek_next_other_entry(merger, &next_other_entry) &&
		 bw_entry_compare(&merger->order,
						  direction > 0 ? last : &next_other_entry,
						  direction > 0 ? &next_other_entry : last) >= 0))
		return false;

	memcpy(keys, low->key, bytes);
	for (uint32 i = 0; i < count; i++, first += direction)
		to[i] =
			(BwEntry){keys + (first->key - low->key), first->len, first->tid};
	entry_buffer->count += count;
	entry_buffer->bytes += bytes;
	cursor->next_index = cursor->stop_index;
	return true;
}

static bool
is_duplicate_of_last(const BwOrder *order, const BwEntryBuffer *entry_buffer,
					 const BwEntry *entry)
{
	return entry_buffer->count > 0 &&
		   entry_buffer->entries[entry_buffer->count - 1].tid == entry->tid &&
		   bw_entry_compare(order,
							&entry_buffer->entries[entry_buffer->count - 1],
							entry) == 0;
}

/*
 * The caller resumes from the last entry copied, and would loop forever if that
 * entry were outside the range.
 */
static void
check_progress(const BwsRunCursor *cursor, const ReadRange *range,
			   const BwEntryBuffer *entry_buffer)
{
	const BwEntry *last = &entry_buffer->entries[entry_buffer->count - 1];
	bool forward = range->direction == BW_FORWARD;

	if (!cursor->reader->is_stale &&
		(bw_entry_is_before(last, range->start_bound) == forward ||
		 bw_entry_is_before(last, range->end_bound) != forward))
		bws_report_corruption(
			cursor->reader->store, cursor->path[0].ref.block,
			BWS_OUT_OF_ORDER
			"  Expected the entry with TID " BWS_TID_FORMAT
			" to be inside the range being read, found it outside.",
			BWS_TID_ARGS(last->tid));
}

/* Returns false if entry_buffer fills up before the inputs are exhausted. */
static bool
copy_merged_entries(BwsStreamMerger *merger, const ReadRange *range,
					BwEntryBuffer *entry_buffer)
{
	BwsStream *top;
	BwEntry entry;

	for (; (top = bws_merger_peek_entry(merger, &entry)) != NULL;
		 bws_merger_advance(merger))
	{
		BwsRunCursor *cursor = (BwsRunCursor *) top;

		/* Where runs interleave, one attempt for each group is enough. */
		bool is_group_start =
			cursor->next_index - cursor->direction == cursor->start_index;

		if (is_duplicate_of_last(&merger->order, entry_buffer, &entry) ||
			((is_group_start || entry_buffer->count == 0) &&
			 copy_rest_of_group(merger, cursor, entry_buffer)))
			continue;
		if (!bw_entry_buffer_append(entry_buffer, &entry))
		{
			check_progress(cursor, range, entry_buffer);
			return false;
		}
	}
	return true;
}

static bool
try_read_runs(BwsRunReader *reader, const BwsMeta *meta, const ReadRange *range,
			  BwEntryBuffer *entry_buffer, uint64 *hidden_count)
{
	uint32 run_count = meta->manifest.run_count;
	BwsRunCursor stack_cursors[MAX_STACK_CURSORS];
	BwsRunCursor *cursors = run_count <= MAX_STACK_CURSORS
								? stack_cursors
								: palloc(run_count * sizeof(*cursors));
	BwsStreamMerger merger;
	bool is_exhausted;

	open_cursors(cursors, reader, meta, range);
	bws_merger_init(&merger, &reader->store->order, range->direction);
	for (uint32 i = 0; i < run_count; i++)
	{
		BwsStream *stream = &cursors[i].stream;
		uint8 *rate = get_hit_rate(meta, i);
		bool found = bws_add_merge_input(&merger, stream);

		if (range->is_point_lookup)
			*rate += ((found ? HIT_RATE_FULL : 0) - *rate) / HIT_RATE_WINDOW;
	}
	is_exhausted = copy_merged_entries(&merger, range, entry_buffer);

	*hidden_count = 0;
	for (uint32 i = 0; i < run_count; i++)
	{
		*hidden_count += cursors[i].skipped_count;
		bws_cursor_close(&cursors[i]);
	}
	if (cursors != stack_cursors)
		pfree(cursors);
	return is_exhausted;
}

/*
 * Each attempt merges a cursor on every run of one manifest version.  If a page
 * has been freed since that version was read, the output is discarded and the
 * read restarts from the metapage (I9).
 */
bool
bws_read_runs(const BwsStore *store, const BwBound *lower, const BwBound *upper,
			  BwDirection direction, const uint8 *point_key, uint32 point_len,
			  BwEntryBuffer *entry_buffer, uint64 *hidden_count)
{
	ReadRange range = {direction, direction == BW_FORWARD ? lower : upper,
					   direction == BW_FORWARD ? upper : lower, point_len > 0,
					   point_len > 0 ? bws_filter_hash_key(point_key, point_len)
									 : 0};

	Assert(entry_buffer->count == 0 && entry_buffer->bytes == 0);
	for (;;)
	{
		BwsMeta meta;
		BwsRunReader reader;
		bool is_exhausted;

		bws_meta_read(store, &meta);
		reader = bws_make_reader(store, &meta.manifest);
		is_exhausted =
			try_read_runs(&reader, &meta, &range, entry_buffer, hidden_count);
		if (!reader.is_stale)
			return is_exhausted;
		entry_buffer->count = entry_buffer->bytes = 0;
		CHECK_FOR_INTERRUPTS();
	}
}
