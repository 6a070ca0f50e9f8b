/*
 * log_filter.c
 *	  Finds a key in an unapplied log without reading all of its pages.
 *
 * A multi-row insert or an IN list would scan the log once for each key.  So
 * after a few lookups, a transaction builds a Bloom filter of each log page, in
 * its own memory.  Logged bytes never change, so the filters stay valid.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "src/index/log_filter.h"
#include "src/storage/run/run_filter.h"

/* Building the filters costs about as much as this number of lookups. */
#define UNFILTERED_LOOKUPS 2

/* A shorter log is scanned faster than a lookup could save. */
#define MIN_FILTERED_PAGES 8

/* A key sets BITS_PER_KEY bits of one word, so a test is one load. */
#define WORD_INDEX_BITS 7
#define BIT_INDEX_BITS 6
#define BITS_PER_KEY 4

static_assert(WORD_INDEX_BITS + BITS_PER_KEY * BIT_INDEX_BITS <= 32,
			  "one hash must suffice");

typedef struct PageFilter
{
	BlockNumber block; /* valid if any bit is set */
	uint64 words[1 << WORD_INDEX_BITS];
} PageFilter;

/* Describes the log from "start" to "end", with a filter for each page. */
struct BwtLogFilters
{
	BwsLogPos start;
	BwsLogPos end;
	PageFilter pages[FLEXIBLE_ARRAY_MEMBER];
};

typedef struct KeyBits
{
	uint32 word_index;
	uint64 mask;
} KeyBits;

typedef struct BuildState
{
	BwtKeyDesc *keys;
	BwtLogFilters *filters;
} BuildState;

static KeyBits
hash_key(const uint8 *key, uint32 len)
{
	uint32 hash = bws_filter_hash_key(key, len);
	KeyBits bits = {hash >> (32 - WORD_INDEX_BITS), 0};

	for (int i = 0; i < BITS_PER_KEY; i++, hash >>= BIT_INDEX_BITS)
		bits.mask |= UINT64CONST(1) << (hash % (1 << BIT_INDEX_BITS));
	return bits;
}

static PageFilter *
get_page_filter(BwtLogFilters *filters, uint64 sequence_number)
{
	return &filters->pages[sequence_number - filters->start.sequence_number];
}

/* During the build, filters->end is the position of "entry". */
static bool
add_entry_to_filter(void *arg, const BwEntry *entry)
{
	BuildState *state = arg;
	BwtLogFilters *filters = state->filters;
	PageFilter *page = get_page_filter(filters, filters->end.sequence_number);
	KeyBits bits =
		hash_key(entry->key,
				 state->keys->filter_len(state->keys, entry->key, entry->len));

	page->block = filters->end.block;
	page->words[bits.word_index] |= bits.mask;
	return true;
}

static uint64
count_pages(const BwtUnappliedLog *log)
{
	return log->end / BLCKSZ - log->start.sequence_number + 1;
}

/* If the read ends early, the filters describe the part that it has read. */
static BwtLogFilters *
build_filters(BwtIndex *index, const BwsStore *store,
			  const BwtUnappliedLog *log)
{
	BwtLogFilters *filters = MemoryContextAllocExtended(
		TopTransactionContext,
		offsetof(BwtLogFilters, pages) + count_pages(log) * sizeof(PageFilter),
		MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	BuildState state = {index->keys, filters};

	filters->start = filters->end = log->start;
	(void) bws_log_read(store, &filters->end, log->end, add_entry_to_filter,
						&state);
	return filters;
}

BwsLogResult
bwt_look_up_in_log(BwtIndex *index, const BwsStore *store,
				   const BwtUnappliedLog *log, const uint8 *key, uint32 key_len,
				   BwsLogHandler handler, void *arg)
{
	uint64 start = bws_get_log_number(&log->start);
	KeyBits bits = hash_key(key, key_len);
	BwsLogPos position = log->start;
	BwtLogFilters *filters = index->log_filters;

	Assert(key_len > 0 && index->keys->filter_len != NULL);
	if (filters != NULL && (start < bws_get_log_number(&filters->start) ||
							start >= bws_get_log_number(&filters->end)))
	{
		/* Not freed: a comparator's caller may be using them. */
		index->log_filters = filters = NULL;
		index->log_lookup_count = 0;
	}
	if (filters == NULL && count_pages(log) >= MIN_FILTERED_PAGES &&
		index->log_lookup_count++ >= UNFILTERED_LOOKUPS)
		index->log_filters = filters = build_filters(index, store, log);

	if (filters != NULL)
	{
		uint64 limit = Min(log->end, bws_get_log_number(&filters->end));

		for (uint64 sequence_number = log->start.sequence_number;
			 sequence_number * BLCKSZ < limit; sequence_number++)
		{
			const PageFilter *page = get_page_filter(filters, sequence_number);

			if ((page->words[bits.word_index] & bits.mask) != bits.mask)
				continue;
			position = (BwsLogPos){sequence_number, page->block,
								   sequence_number == log->start.sequence_number
									   ? log->start.offset
									   : BWS_LOG_CONTENTS};
			if (bws_log_search(store, &position,
							   Min(limit, (sequence_number + 1) * BLCKSZ), key,
							   key_len, handler, arg) == BWS_LOG_FREED)
				return BWS_LOG_FREED;
		}
		position = filters->end;
	}
	return bws_log_search(store, &position, log->end, key, key_len, handler,
						  arg);
}
