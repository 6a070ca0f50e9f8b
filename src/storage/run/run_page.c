/*
 * run_page.c
 *	  Searches the pages of runs, and encodes and decodes the directory.
 *
 * A directory page has a dense table of abbreviated keys: the eight bytes of
 * each child's first key that follow the common prefix of those keys.  Most
 * searches are decided there, without touching an item.
 *
 * Bloom filters make level 1 of the directory too large to stay in a small
 * buffer pool.  So a level 1 page has a child summary in its parent, with its
 * abbreviated keys and its children's block numbers.  A search that does not
 * need the filter goes from the summary directly to the data page.
 */
#include "postgres.h"

#include "bwtree_core/bytes.h"
#include "src/storage/page.h"
#include "src/storage/run/run_filter.h"
#include "src/storage/run/run_group.h"
#include "src/storage/run/run_item.h"
#include "src/storage/run/run_page.h"

/*
 * Up to MAX_PREFETCH_GROUPS, prefetching every group is cheaper than a cache
 * miss at each step of the binary search.
 */
#define MAX_PREFETCH_GROUPS 24

/* Where a group's keys begin, with its header and three bytes for each TID. */
#define TYPICAL_KEYS_OFFSET (8 + 3 * BWS_GROUP_ENTRIES)

#define WRONG_TABLE_DETAIL "The page's key heads are not those of its keys."
#define WRONG_SUMMARY_DETAIL "The directory has another outline of the page."

static_assert(BWS_CHILD_HEADER + BW_MAX_KEY <= BWS_MAX_CHILD,
			  "a directory page must hold two children");

/* A child summary is a copy of the table, then a ChildLink for each item. */
typedef struct ChildLink
{
	BlockNumber block;
	uint32 version_delta; /* summarized page's version minus child's */
} ChildLink;

/*
 * A table is one word with the length of the common prefix, followed by count
 * abbreviated keys.
 */
static inline uint32
get_table_size(uint32 count)
{
	return (count + 1) * BWS_SUMMARY_WORD;
}

static inline uint64
load_word(const uint8 *words, uint32 index)
{
	uint64 word;

	memcpy(&word, words + index * BWS_SUMMARY_WORD, BWS_SUMMARY_WORD);
	return word;
}

/* A directory page's table lies just before its offsets. */
static inline const uint8 *
get_table(const BwsStore *store, const char *page)
{
	uint32 count = bws_page_get_count(page);
	uint32 size = get_table_size(count) + count * sizeof(uint16);

	if (unlikely(BWS_CONTENTS + size > bws_page_get_end(page)))
		bws_report_item_field(store, page, "a directory page's pd_lower",
							  bws_page_get_end(page), BWS_CONTENTS + size,
							  BWS_RUN_PAGE_END);
	return (const uint8 *) page + bws_page_get_end(page) - size;
}

/*
 * Implements bws_directory_find_ties().  first is the first entry of child 0.
 */
static BwsSlice
search_table(const uint8 *table, uint32 count, const BwEntry *first,
			 const BwBound *bound)
{
	uint32 prefix_len = (uint32) Min(load_word(table, 0), first->len);
	uint32 memcmp_len = bw_min(bound->len, bound->order.memcmp_prefix_length);
	int order = bw_bytes_compare(bound->key, first->key,
								 bw_min(memcmp_len, prefix_len));
	const uint8 *abbrev_keys = table + BWS_SUMMARY_WORD;
	BwsSlice ties = {0, count};
	uint64 min_abbrev;
	uint64 max_abbrev;

	if (order != 0)
		return order < 0 ? (BwsSlice){0, 0} : (BwsSlice){count, count};
	if (memcmp_len <= prefix_len)
		return ties;

	max_abbrev = min_abbrev =
		bw_load_key_word(bound->key, memcmp_len, prefix_len);
	if (memcmp_len - prefix_len < BWS_SUMMARY_WORD)
		max_abbrev |=
			PG_UINT64_MAX >> (memcmp_len - prefix_len) * BITS_PER_BYTE;
	for (uint32 remaining = count; remaining > 1; remaining -= remaining / 2)
		ties.first +=
			load_word(abbrev_keys, ties.first + remaining / 2 - 1) < min_abbrev
				? remaining / 2
				: 0;
	ties.first += load_word(abbrev_keys, ties.first) < min_abbrev;
	for (ties.end = ties.first;
		 ties.end < count && load_word(abbrev_keys, ties.end) <= max_abbrev;)
		ties.end++;
	return ties;
}

/* Reads a child's first entry, and returns the address of the item's header. */
static inline const uint8 *
read_child_first_entry(BwsItemReader *item, BwEntry *first)
{
	const uint8 *header =
		bws_item_read_bytes(item, BWS_CHILD_HEADER, "a child header");
	uint16 len;

	first->tid = bw_tid_load(header + sizeof(BwsPageRef));
	memcpy(&len, header + sizeof(BwsPageRef) + BW_TID_BYTES, sizeof(len));
	bws_item_read_key(item, len, first);
	return header;
}

BwsChild
bws_child_decode(const BwsStore *store, const char *page, uint32 index)
{
	BwsItemReader item = bws_item_open(store, page, index);
	BwsChild child;
	const uint8 *header = read_child_first_entry(&item, &child.first);
	uint16 word_count;

	memcpy(&child.ref, header, sizeof(BwsPageRef));
	memcpy(&word_count, header + BWS_CHILD_HEADER - sizeof(word_count),
		   sizeof(word_count));
	child.summary_words = word_count;
	child.summary = bws_item_read_bytes(&item, word_count * BWS_SUMMARY_WORD,
										"a filter or child summary");
	bws_check_item_field(store, page, "a child's data page count",
						 child.ref.page_count, 1, PG_UINT32_MAX);
	bws_check_item_field(store, page, "a child's size",
						 (uint32) (item.position - header), 0, BWS_MAX_CHILD);
	return child;
}

void
bws_child_prefetch_filter(const BwsStore *store, const char *page, uint32 index,
						  uint32 key_len, uint32 hash)
{
	BwsItemReader item = bws_item_open(store, page, index);
	uint32 len = (uint32) (item.end - item.position);
	uint32 word_count =
		(len - bw_min(len, BWS_CHILD_HEADER + key_len)) / BWS_SUMMARY_WORD;

	__builtin_prefetch(
		item.end - (word_count - bws_filter_get_word_index(hash, word_count)) *
					   BWS_SUMMARY_WORD);
}

static inline BwEntry
get_child_first_entry(const BwsStore *store, const char *page, uint32 index)
{
	BwsItemReader item = bws_item_open(store, page, index);
	BwEntry entry;

	read_child_first_entry(&item, &entry);
	return entry;
}

BwEntry
bws_item_get_first_entry(const BwsStore *store, const char *page, uint32 index,
						 uint8 key_buffer[BW_MAX_KEY])
{
	if (bws_page_get_header(page)->level == 0)
		return bws_group_get_first_entry(store, page, index, key_buffer);
	return get_child_first_entry(store, page, index);
}

BwsSlice
bws_directory_find_ties(const BwsStore *store, const char *page,
						const BwBound *bound)
{
	BwEntry first = get_child_first_entry(store, page, 0);

	return search_table(get_table(store, page), bws_page_get_count(page),
						&first, bound);
}

int
bws_page_search(const BwsStore *store, const char *page, const BwBound *bound)
{
	BwsSlice candidates = {0, bws_page_get_count(page)};
	uint8 key_buffer[BW_MAX_KEY];

	if (bws_page_get_header(page)->level > 0)
		candidates = bws_directory_find_ties(store, page, bound);
	else
		for (uint32 i = 0;
			 i < candidates.end && candidates.end <= MAX_PREFETCH_GROUPS; i++)
		{
			const uint8 *group = bws_item_open(store, page, i).position;

			__builtin_prefetch(group);
			__builtin_prefetch(group + TYPICAL_KEYS_OFFSET);
		}

	while (candidates.first < candidates.end)
	{
		uint32 middle =
			candidates.first + (candidates.end - candidates.first) / 2;
		BwEntry first =
			bws_item_get_first_entry(store, page, middle, key_buffer);

		if (bw_entry_is_before(&first, bound))
			candidates.first = middle + 1;
		else
			candidates.end = middle;
	}
	return (int) candidates.first - 1;
}

/* Computes a directory page's table from its items. */
static void
build_table(const BwsStore *store, const char *page, uint8 *table)
{
	BwEntry first = get_child_first_entry(store, page, 0);
	uint32 prefix_len = first.len;
	uint64 word;

	for (uint32 i = 1; i < bws_page_get_count(page); i++)
	{
		BwEntry entry = get_child_first_entry(store, page, i);

		prefix_len = bw_count_common_prefix(first.key, entry.key,
											bw_min(prefix_len, entry.len));
	}
	word = prefix_len;
	memcpy(table, &word, BWS_SUMMARY_WORD);
	for (uint32 i = 0; i < bws_page_get_count(page); i++)
	{
		BwEntry entry = get_child_first_entry(store, page, i);

		word = bw_load_key_word(entry.key, entry.len, prefix_len);
		memcpy(table + get_table_size(i), &word, BWS_SUMMARY_WORD);
	}
}

void
bws_build_child_summary(const BwsStore *store, BwsChild *child,
						const char *page, uint64 words[BWS_MAX_SUMMARY_WORDS])
{
	const uint8 *table = get_table(store, page);
	uint32 count = bws_page_get_count(page);

	child->summary = (const uint8 *) words;
	child->summary_words = 0;
	if (1 + 2 * count > bws_get_summary_capacity(child) ||
		load_word(table, 0) >= store->order.memcmp_prefix_length)
		return;
	memcpy(words, table, get_table_size(count));
	for (uint32 i = 0; i < count; i++)
	{
		BwsPageRef ref = bws_child_decode(store, page, i).ref;
		uint64 version_delta = child->ref.page_version - ref.page_version;
		ChildLink link = {ref.block, (uint32) version_delta};

		if (version_delta > PG_UINT32_MAX)
			return;
		memcpy(&words[1 + count + i], &link, sizeof(link));
	}
	child->summary_words = 1 + 2 * count;
}

bool
bws_search_child_summary(const BwsChild *child, const BwBound *bound,
						 BwsSummaryMatch *match)
{
	uint32 count;
	BwsSlice ties;
	ChildLink link;

	if (child->summary_words < 3)
		return false;
	count = (child->summary_words - 1) / 2;
	ties = search_table(child->summary, count, &child->first, bound);
	if (ties.first != ties.end || ties.first == 0)
		return false;

	memcpy(&link, child->summary + (count + ties.first) * BWS_SUMMARY_WORD,
		   sizeof(link));
	*match = (BwsSummaryMatch){
		(int) ties.first - 1,
		(int) count,
		{.page_version = child->ref.page_version - link.version_delta,
		 .block = link.block}};
	return true;
}

/*
 * Reports corruption unless the stored words equal the expected words.  summary
 * is the first sentence of the detail.  Abbreviated keys are key bytes, so the
 * report gives the index of the first different word but not its value.
 */
static void
compare_words(const BwsStore *store, BlockNumber block, const char *summary,
			  const uint64 *expected, const uint8 *stored, uint32 word_count)
{
	for (uint32 i = 0; i < word_count; i++)
		if (load_word(stored, i) != expected[i])
			bws_report_corruption(
				store, block,
				"%s  Expected %u words equal to those computed from the items, "
				"found a difference in word %u.",
				summary, word_count, i);
}

void
bws_directory_verify(const BwsStore *store, const BwsChild *child,
					 const char *page)
{
	const uint8 *stored = get_table(store, page);
	uint64 words[BLCKSZ / BWS_SUMMARY_WORD];
	BwsChild rebuilt = *child;

	build_table(store, page, (uint8 *) words);
	compare_words(store, child->ref.block, WRONG_TABLE_DETAIL, words, stored,
				  bws_page_get_count(page) + 1);
	if (child->summary_words == 0)
		return;
	bws_build_child_summary(store, &rebuilt, page, words);
	if (rebuilt.summary_words != child->summary_words)
		bws_report_corruption(store, child->ref.block,
							  WRONG_SUMMARY_DETAIL
							  "  Expected %u words, found %u.",
							  rebuilt.summary_words, child->summary_words);
	compare_words(store, child->ref.block, WRONG_SUMMARY_DETAIL, words,
				  child->summary, child->summary_words);
}

void
bws_builder_reset(BwsPageBuilder *builder, uint32 level)
{
	bws_page_init(builder->image.data, BWS_PAGE_RUN, InvalidBlockNumber, 0);
	bws_page_get_header(builder->image.data)->level = (uint8) level;
	builder->end = BWS_CONTENTS;
	builder->count = 0;
}

void
bws_builder_finish(const BwsStore *store, BwsPageBuilder *builder)
{
	char *page = builder->image.data;
	bool is_directory = bws_page_get_header(page)->level > 0;
	uint32 offsets_start =
		builder->end + (is_directory ? get_table_size(builder->count) : 0);
	uint32 offsets_len = builder->count * sizeof(uint16);

	/* Redo zeroes the bytes past pd_lower, where encoders leave garbage. */
	memset(page + offsets_start, 0, BLCKSZ - offsets_start);
	memcpy(page + offsets_start, builder->offsets, offsets_len);
	bws_page_get_header(page)->count = (uint16) builder->count;
	bws_page_set_end(page, offsets_start + offsets_len);
	if (is_directory)
		build_table(store, page, (uint8 *) page + builder->end);
}

bool
bws_builder_add_child(BwsPageBuilder *builder, const BwsChild *child)
{
	uint16 lengths[2] = {(uint16) child->first.len,
						 (uint16) child->summary_words};
	uint32 summary_len = child->summary_words * BWS_SUMMARY_WORD;
	uint32 len = BWS_CHILD_HEADER + child->first.len + summary_len;
	uint8 *item = bws_item_begin(builder);

	if (!bws_item_fits(builder, len + get_table_size(builder->count + 1)))
		return false;
	memcpy(item, &child->ref, sizeof(BwsPageRef));
	bw_tid_store(item + sizeof(BwsPageRef), child->first.tid);
	memcpy(item + sizeof(BwsPageRef) + BW_TID_BYTES, lengths, sizeof(lengths));
	memcpy(item + BWS_CHILD_HEADER, child->first.key, child->first.len);
	if (summary_len > 0)
		memcpy(item + BWS_CHILD_HEADER + child->first.len, child->summary,
			   summary_len);
	bws_item_end(builder, item + len);
	return true;
}
