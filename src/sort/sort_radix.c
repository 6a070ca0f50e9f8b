/*
 * sort_radix.c
 *	  A most-significant-digit radix sort on cached 64-bit words of the keys.
 *
 * A stack holds the ranges that are not sorted yet, the leftmost on top, so
 * nothing recurses and everything before the top range is final.  Sorting on
 * demand lets the consumer start early and find its records in the CPU cache.
 *
 * Items with equal key words load the next word.  At the end of the memcmp
 * prefix, either the keys are equal and the TID is the last word, or the
 * comparator orders the items.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "bwtree_core/bytes.h"
#include "src/common/lock_yield.h"
#include "src/sort/sort_merge.h"
#include "src/sort/sort_radix.h"

/* Larger ranges are partitioned into buckets. */
#define MAX_INSERTION_SORT_ITEMS 16

/* Ranges that fit the CPU cache are partitioned through a scratch array. */
#define SCRATCH_BITS 14
#define SCRATCH_ITEMS (1U << SCRATCH_BITS)

/*
 * Ranges over SCRATCH_ITEMS are partitioned in place.  The bucket count is
 * limited to what the TLB serves well.
 */
#define IN_PLACE_BITS 10

/* Smaller ranges need few comparator calls even without the hint. */
#define MIN_HINTED_ITEMS 8

#define PREFETCH_DISTANCE 24
#define INITIAL_RANGES 16
#define DEPTH_OF_TID PG_UINT32_MAX

typedef struct ItemRange
{
	uint32 start;
	uint32 count;
	uint32 depth;		/* common prefix length, or DEPTH_OF_TID */
	bool has_key_words; /* the items hold the key words at "depth" */
} ItemRange;

/* Maps key words to buckets, preserving their order. */
typedef struct Digit
{
	uint64 base;
	int shift;
	uint32 bucket_count;
} Digit;

struct BwsRadixSort
{
	BwOrder order;
	uint32 hint_offset;
	BwsSortItem *items;
	BwsSortItem *scratch;
	uint32 *cursors; /* index of each bucket's next item */
	ItemRange *pending_ranges;
	Size pending_count;
	Size pending_capacity;
};

static void refine_range(BwsRadixSort *radix, ItemRange range);

static void
push_range(BwsRadixSort *radix, ItemRange range)
{
	if (radix->pending_count == radix->pending_capacity)
	{
		radix->pending_capacity *= 2;
		radix->pending_ranges = repalloc_huge(
			radix->pending_ranges, radix->pending_capacity * sizeof(ItemRange));
	}
	radix->pending_ranges[radix->pending_count++] = range;
}

/* Schedules items with equal key words at "depth" for sorting by the next. */
static void
push_tied_range(BwsRadixSort *radix, uint32 start, uint32 count, uint32 depth)
{
	if (depth != DEPTH_OF_TID)
		push_range(radix, (ItemRange){.start = start,
									  .count = count,
									  .depth = depth + BWS_WORD_BYTES,
									  .has_key_words = false});
}

/*
 * Sorts the items in [start, end) by key word, and schedules each group of
 * equal words.  No item may be more than MAX_INSERTION_SORT_ITEMS from its
 * sorted index, or this is slow.
 */
static void
insertion_sort_range(BwsRadixSort *radix, uint32 start, uint32 end,
					 uint32 depth)
{
	BwsSortItem *items = radix->items;

	for (uint32 i = start + 1; i < end; i++)
	{
		BwsSortItem item = items[i];
		uint32 index = i;

		if (items[i - 1].key_word <= item.key_word)
			continue;
		do
			items[index] = items[index - 1];
		while (--index > start && items[index - 1].key_word > item.key_word);
		items[index] = item;
	}

	while (end > start)
	{
		uint32 first = end - 1;

		while (first > start &&
			   items[first - 1].key_word == items[first].key_word)
			first--;
		if (end - first > 1)
			push_tied_range(radix, first, end - first, depth);
		end = first;
	}
}

static inline void
read_record_with_prefetch(const BwsSortItem *items, const ItemRange *range,
						  uint32 index, uint32 depth, BwEntry *entry)
{
	if (range->count - index > PREFETCH_DISTANCE)
		bws_record_prefetch(items[index + PREFETCH_DISTANCE].record, depth);
	CHECK_FOR_INTERRUPTS();
	bws_record_read(items[index].record, entry);
}

/*
 * Advances range->depth past further bytes of the memcmp prefix that are common
 * to all keys of the range.
 */
static void
skip_common_prefix(const BwsRadixSort *radix, ItemRange *range,
				   const BwEntry *first_entry)
{
	const BwsSortItem *items = radix->items + range->start;
	uint32 depth = range->depth;
	uint32 end = bw_min(first_entry->len, radix->order.memcmp_prefix_length);

	/* Stop early once fewer than BWS_WORD_BYTES can be skipped. */
	for (uint32 i = 1; i < range->count; i++)
	{
		BwEntry entry;

		if (end < depth + BWS_WORD_BYTES)
			return;
		read_record_with_prefetch(items, range, i, depth, &entry);
		end = bw_min(end, entry.len);
		if (end > depth)
			end =
				depth + bw_count_common_prefix(first_entry->key + depth,
											   entry.key + depth, end - depth);
	}
	range->depth = bw_max(depth, end);
}

/*
 * Loads the range's next key words.  Returns false if only the comparator can
 * order the range.
 */
static bool
load_key_words(const BwsRadixSort *radix, ItemRange *range)
{
	BwsSortItem *items = radix->items + range->start;
	uint32 memcmp_prefix_length = radix->order.memcmp_prefix_length;
	BwEntry entry;
	uint32 depth;
	bool by_tid;

	bws_record_read(items[0].record, &entry);
	skip_common_prefix(radix, range, &entry);
	depth = range->depth;

	/* Keys are prefix-free, so if one ends at this depth they all do. */
	by_tid = depth >= entry.len && entry.len <= memcmp_prefix_length;
	if (!by_tid && depth >= memcmp_prefix_length)
		return false;

	for (uint32 i = 0; i < range->count; i++)
	{
		read_record_with_prefetch(items, range, i, by_tid ? 0 : depth, &entry);
		items[i].key_word =
			by_tid ? entry.tid
				   : bw_load_key_word(entry.key,
									  bw_min(entry.len, memcmp_prefix_length),
									  depth);
	}
	if (by_tid)
		range->depth = DEPTH_OF_TID;
	return true;
}

/*
 * Chooses a digit that spreads the key words over the buckets.  Returns false
 * if all key words are equal.
 */
static bool
choose_digit(const BwsSortItem *items, uint32 count, Digit *digit)
{
	int bits = count > SCRATCH_ITEMS ? IN_PLACE_BITS : pg_ceil_log2_32(count);
	uint64 min_word = PG_UINT64_MAX;
	uint64 max_word = 0;

	for (uint32 i = 0; i < count; i++)
	{
		min_word = Min(min_word, items[i].key_word);
		max_word = Max(max_word, items[i].key_word);
	}
	if (min_word == max_word)
		return false;

	digit->base = min_word;
	digit->shift =
		Max(0, pg_leftmost_one_pos64(max_word - min_word) + 1 - bits);
	digit->bucket_count = ((max_word - min_word) >> digit->shift) + 1;
	return true;
}

static inline uint32
get_bucket(Digit digit, uint64 key_word)
{
	return (key_word - digit.base) >> digit.shift;
}

/* Points each cursor at the start of its bucket. */
static void
init_bucket_cursors(const BwsSortItem *items, uint32 count, Digit digit,
					uint32 *cursors)
{
	uint32 start = 0;

	memset(cursors, 0, digit.bucket_count * sizeof(uint32));
	for (uint32 i = 0; i < count; i++)
		cursors[get_bucket(digit, items[i].key_word)]++;
	for (uint32 bucket = 0; bucket < digit.bucket_count; bucket++)
	{
		uint32 size = cursors[bucket];

		cursors[bucket] = start;
		start += size;
	}
}

static void
partition_through_scratch(BwsSortItem *items, uint32 count, Digit digit,
						  uint32 *cursors, BwsSortItem *scratch)
{
	memcpy(scratch, items, count * sizeof(BwsSortItem));
	for (uint32 i = 0; i < count; i++)
		items[cursors[get_bucket(digit, scratch[i].key_word)]++] = scratch[i];
}

/*
 * Every exchange moves one item into its bucket.  The displaced item waits for
 * a later pass, so that no exchange depends on the previous one and their cache
 * misses overlap.
 */
static void
partition_in_place(BwsSortItem *items, uint32 count, Digit digit,
				   uint32 *cursors)
{
	uint32 ends[1 << IN_PLACE_BITS];
	uint32 remaining_count = count;

	memcpy(ends, cursors + 1, (digit.bucket_count - 1) * sizeof(uint32));
	ends[digit.bucket_count - 1] = count;

	while (remaining_count > 0)
		for (uint32 bucket = 0; bucket < digit.bucket_count; bucket++)
		{
			uint32 end = ends[bucket];

			CHECK_FOR_INTERRUPTS();
			remaining_count -= end - cursors[bucket];
			for (uint32 i = cursors[bucket]; i < end; i++)
			{
				BwsSortItem item = items[i];
				BwsSortItem *destination =
					&items[cursors[get_bucket(digit, item.key_word)]++];

				__builtin_prefetch(destination + 4);
				items[i] = *destination;
				*destination = item;
			}
		}
}

/* Schedules the large buckets, and insertion-sorts the items between them. */
static void
process_buckets(BwsRadixSort *radix, const ItemRange *range,
				uint32 bucket_count)
{
	uint32 end = range->start + range->count;
	uint32 small_buckets_end = end;

	while (bucket_count-- > 0)
	{
		uint32 start =
			range->start +
			(bucket_count > 0 ? radix->cursors[bucket_count - 1] : 0);

		if (end - start > MAX_INSERTION_SORT_ITEMS)
		{
			insertion_sort_range(radix, end, small_buckets_end, range->depth);
			push_range(radix, (ItemRange){.start = start,
										  .count = end - start,
										  .depth = range->depth,
										  .has_key_words = true});
			small_buckets_end = start;
		}
		end = start;
	}
	insertion_sort_range(radix, range->start, small_buckets_end, range->depth);
}

/* Sorts a range as if the bytes from hint_offset on were the whole key. */
static void
sort_by_hint(BwsRadixSort *radix, ItemRange range)
{
	uint32 memcmp_prefix_length = radix->order.memcmp_prefix_length;
	Size outer_pending_count = radix->pending_count;

	radix->order.memcmp_prefix_length = BW_MEMCMP_ALL_BYTES;
	push_range(radix, (ItemRange){.start = range.start,
								  .count = range.count,
								  .depth = radix->hint_offset,
								  .has_key_words = false});
	while (radix->pending_count > outer_pending_count)
		refine_range(radix, radix->pending_ranges[--radix->pending_count]);
	radix->order.memcmp_prefix_length = memcmp_prefix_length;
}

/*
 * Sorts a range whose keys are equal throughout the memcmp prefix.  Sorting by
 * the hint first leaves nearly sorted input, on which the merge sort makes few
 * comparator calls.
 */
static void
sort_by_comparator(BwsRadixSort *radix, ItemRange range)
{
	BwsSortItem *items = radix->items + range.start;

	if (radix->hint_offset > 0 && range.count >= MIN_HINTED_ITEMS)
	{
		if (bws_items_are_sorted(&radix->order, items, range.count))
			return;
		sort_by_hint(radix, range);
	}
	bws_items_merge_sort(&radix->order, items, range.count);
}

/* Sorts a range, or replaces it by smaller or deeper ones. */
static void
refine_range(BwsRadixSort *radix, ItemRange range)
{
	BwsSortItem *items = radix->items + range.start;
	Digit digit;

	bwt_check_for_interrupts();
	if (!range.has_key_words && !load_key_words(radix, &range))
		sort_by_comparator(radix, range);
	else if (range.count <= MAX_INSERTION_SORT_ITEMS)
		insertion_sort_range(radix, range.start, range.start + range.count,
							 range.depth);
	else if (!choose_digit(items, range.count, &digit))
		push_tied_range(radix, range.start, range.count, range.depth);
	else
	{
		init_bucket_cursors(items, range.count, digit, radix->cursors);
		if (range.count <= SCRATCH_ITEMS)
			partition_through_scratch(items, range.count, digit, radix->cursors,
									  radix->scratch);
		else
			partition_in_place(items, range.count, digit, radix->cursors);
		process_buckets(radix, &range, digit.bucket_count);
	}
}

/* A range has fewer than twice as many buckets as items. */
Size
bws_radix_get_memory_bytes(uint32 count)
{
	return Min(count, SCRATCH_ITEMS) *
		   (sizeof(BwsSortItem) + 2 * sizeof(uint32));
}

BwsRadixSort *
bws_radix_create(const BwOrder *order, BwsSortItem *items, uint32 count,
				 uint32 depth, uint32 hint_offset)
{
	BwsRadixSort *radix = palloc(sizeof(BwsRadixSort));

	Assert(count > 0);
	radix->order = *order;
	radix->hint_offset = hint_offset;
	radix->items = items;
	radix->scratch = palloc(bws_radix_get_memory_bytes(count));
	radix->cursors = (uint32 *) (radix->scratch + Min(count, SCRATCH_ITEMS));
	radix->pending_ranges = palloc(INITIAL_RANGES * sizeof(ItemRange));
	radix->pending_capacity = INITIAL_RANGES;
	radix->pending_ranges[0] = (ItemRange){
		.start = 0, .count = count, .depth = depth, .has_key_words = true};
	radix->pending_count = 1;
	return radix;
}

void
bws_sort_prefix(BwsRadixSort *radix, uint32 count)
{
	while (radix->pending_count > 0)
	{
		ItemRange range = radix->pending_ranges[radix->pending_count - 1];

		if (range.start >= count)
			return;
		radix->pending_count--;
		refine_range(radix, range);
	}
}
