/*
 * sort.c
 *	  Collects entries and streams them out in order.
 *
 * Entries are packed into blocks as records, which never move; sort_radix.c
 * orders an array of references to them.  Input that arrives in order needs no
 * such array and is streamed directly from the blocks.
 */
#include "postgres.h"

#include <sys/mman.h>

#include "utils/memutils.h"

#include "bwtree_core/bytes.h"
#include "src/common/lock_yield.h"
#include "src/sort/sort.h"
#include "src/sort/sort_radix.h"
#include "src/sort/sort_record.h"

/* A new block is a quarter of the size of all others, within these bounds. */
#define MIN_BLOCK_BYTES 4096
#define MAX_BLOCK_BYTES (16 * 1024 * 1024)

#define BATCH_ITEMS 128

#define HUGE_PAGE_BYTES (2 * 1024 * 1024)

typedef struct Block
{
	struct Block *next;
	uint8 *end; /* of its records */
	uint8 records[FLEXIBLE_ARRAY_MEMBER];
} Block;

static_assert(offsetof(Block, records) + BWS_MAX_RECORD_BYTES <=
				  MIN_BLOCK_BYTES,
			  "any record must fit a block");

struct BwsSorter
{
	BwsStream stream;
	MemoryContext context;
	BwOrder order;
	uint32 hint_offset;
	uint32 entry_count;

	Block *first_block;
	Block *last_block;
	Size free_bytes; /* in last_block */
	Size block_bytes;

	BwEntry first_entry;
	uint32 common_prefix_length; /* of all keys, within the memcmp prefix */
	bool is_input_sorted;		 /* as far as memcmp alone can prove */
	BwEntry previous_entry;		 /* maintained while is_input_sorted */

	/* For reading the records in the order in which they were added. */
	const Block *block;
	const uint8 *record;

	/* For reading the records in sorted order. */
	BwsSortItem *items;
	BwsRadixSort *radix;
	uint32 position; /* of the first item that is not in the batch */
	const BwEntry *batch_next;
	const BwEntry *batch_end;
	BwEntry batch[BATCH_ITEMS];
};

BwsSorter *
bws_sorter_create(const BwOrder *order)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "bwtree sort", ALLOCSET_SMALL_SIZES);
	BwsSorter *sorter = MemoryContextAllocZero(context, sizeof(BwsSorter));

	sorter->context = context;
	sorter->order = *order;
	sorter->is_input_sorted = true;
	return sorter;
}

void
bws_sorter_set_hint_offset(BwsSorter *sorter, uint32 hint_offset)
{
	Assert(sorter->stream.next == NULL);
	sorter->hint_offset = hint_offset;
}

void
bws_sorter_destroy(BwsSorter *sorter)
{
	MemoryContextDelete(sorter->context);
}

/*
 * Allocates in the sorter's context, and advises the kernel to back the aligned
 * part with transparent huge pages.  Page faults on normal pages would take a
 * third of a large sort's time.
 *
 * The advice is independent of the server's huge_pages setting, and is given
 * even if that is off.  huge_pages controls only whether the main shared memory
 * segment uses the kernel's reserved huge pages; this is private memory, and
 * uses none of those.  Setting the kernel's transparent_hugepage/enabled to
 * "never" makes the advice ineffective.
 */
static void *
allocate_sort_memory(BwsSorter *sorter, Size bytes)
{
	char *memory = MemoryContextAllocHuge(sorter->context, bytes);

#ifdef MADV_HUGEPAGE
	Size alignment_bytes = -(uintptr_t) memory % HUGE_PAGE_BYTES;

	if (bytes >= alignment_bytes + HUGE_PAGE_BYTES)
		(void) madvise(memory + alignment_bytes,
					   TYPEALIGN_DOWN(HUGE_PAGE_BYTES, bytes - alignment_bytes),
					   MADV_HUGEPAGE);
#endif
	return memory;
}

static void
add_block(BwsSorter *sorter)
{
	Size bytes =
		Min(Max(sorter->block_bytes / 4, MIN_BLOCK_BYTES), MAX_BLOCK_BYTES);
	Block *block;

	if (sorter->entry_count > PG_UINT32_MAX - bytes)
		elog(ERROR, "too many entries to sort in memory");

	block = allocate_sort_memory(sorter, bytes);
	block->next = NULL;
	block->end = block->records;
	if (sorter->last_block != NULL)
		sorter->last_block->next = block;
	else
		sorter->first_block = block;
	sorter->last_block = block;
	sorter->free_bytes = bytes - offsetof(Block, records);
	sorter->block_bytes += bytes;
}

/*
 * Returns true if memcmp alone proves that "entry" does not precede
 * "previous_entry".  Does not call the comparator, since the caller may hold a
 * buffer lock.
 */
static inline bool
is_known_to_follow(const BwOrder *order, const BwEntry *entry,
				   const BwEntry *previous_entry)
{
	uint32 len = bw_min(order->memcmp_prefix_length,
						bw_min(entry->len, previous_entry->len));
	int result = bw_bytes_compare(entry->key, previous_entry->key, len);

	if (result != 0)
		return result > 0;
	return entry->len <= order->memcmp_prefix_length &&
		   entry->tid >= previous_entry->tid;
}

void
bws_sorter_add(BwsSorter *sorter, const BwEntry *entry)
{
	uint32 size = bws_record_get_size(entry);
	uint8 *record;

	Assert(size <= BWS_MAX_RECORD_BYTES && sorter->stream.next == NULL);
	if (unlikely(size > sorter->free_bytes))
		add_block(sorter);
	record = sorter->last_block->end;
	bws_record_write(record, entry);
	sorter->last_block->end += size;
	sorter->free_bytes -= size;

	if (unlikely(sorter->entry_count++ == 0))
	{
		bws_record_read(record, &sorter->first_entry);
		sorter->previous_entry = sorter->first_entry;
		sorter->common_prefix_length =
			bw_min(entry->len, sorter->order.memcmp_prefix_length);
		return;
	}
	sorter->common_prefix_length = bw_count_common_prefix(
		sorter->first_entry.key, entry->key,
		bw_min(sorter->common_prefix_length, entry->len));
	if (sorter->is_input_sorted)
	{
		sorter->is_input_sorted =
			is_known_to_follow(&sorter->order, entry, &sorter->previous_entry);
		bws_record_read(record, &sorter->previous_entry);
	}
}

Size
bws_sorter_get_memory_bytes(const BwsSorter *sorter)
{
	return sorter->block_bytes + sorter->entry_count * sizeof(BwsSortItem) +
		   bws_radix_get_memory_bytes(sorter->entry_count);
}

static inline bool
read_next_in_input_order(BwsStream *stream, BwEntry *entry)
{
	BwsSorter *sorter = (BwsSorter *) stream;

	if (sorter->block == NULL)
		return false;
	bws_record_read(sorter->record, entry);
	sorter->record += bws_record_get_size(entry);
	if (sorter->record == sorter->block->end)
	{
		bwt_check_for_interrupts();
		sorter->block = sorter->block->next;
		if (sorter->block != NULL)
			sorter->record = sorter->block->records;
	}
	return true;
}

/*
 * Sorts the next BATCH_ITEMS items and reads their records.  Returns false if
 * no item remains.
 *
 * Reading the records together overlaps their cache misses, which reading one
 * per next() call would not.  Prefetches alone would not do either: the CPU
 * would drop most of so many.
 */
static pg_noinline bool
read_batch(BwsSorter *sorter)
{
	const BwsSortItem *items = sorter->items + sorter->position;
	uint32 count = Min(BATCH_ITEMS, sorter->entry_count - sorter->position);
	BwEntry *batch = sorter->batch;

	bwt_check_for_interrupts();
	sorter->position += count;
	bws_sort_prefix(sorter->radix, sorter->position);
	for (uint32 i = 0; i < count; i++)
	{
		bws_record_read(items[i].record, &batch[i]);
		__builtin_prefetch(batch[i].key + batch[i].len - 1);
	}
	sorter->batch_next = batch;
	sorter->batch_end = batch + count;
	return count > 0;
}

static bool
read_next_sorted(BwsStream *stream, BwEntry *entry)
{
	BwsSorter *sorter = (BwsSorter *) stream;

	if (unlikely(sorter->batch_next == sorter->batch_end) &&
		!read_batch(sorter))
		return false;
	*entry = *sorter->batch_next++;
	return true;
}

/* Creates one item per record, with the key word after the common prefix. */
static void
start_radix_sort(BwsSorter *sorter)
{
	MemoryContext old_context = MemoryContextSwitchTo(sorter->context);
	BwsSortItem *item;
	BwEntry entry;

	item = sorter->items =
		allocate_sort_memory(sorter, sorter->entry_count * sizeof(BwsSortItem));
	for (; read_next_in_input_order(&sorter->stream, &entry); item++)
	{
		item->record = entry.key - BWS_RECORD_HEADER_BYTES;
		item->key_word = bw_load_key_word(
			entry.key, bw_min(entry.len, sorter->order.memcmp_prefix_length),
			sorter->common_prefix_length);
	}
	sorter->radix =
		bws_radix_create(&sorter->order, sorter->items, sorter->entry_count,
						 sorter->common_prefix_length, sorter->hint_offset);
	MemoryContextSwitchTo(old_context);
	bws_sort_prefix(sorter->radix, 1);
}

BwsStream *
bws_sorter_sort(BwsSorter *sorter)
{
	Assert(sorter->stream.next == NULL);
	sorter->block = sorter->first_block;
	if (sorter->block != NULL)
		sorter->record = sorter->block->records;

	if (!sorter->is_input_sorted)
		start_radix_sort(sorter);
	sorter->stream.next =
		sorter->is_input_sorted ? read_next_in_input_order : read_next_sorted;
	return &sorter->stream;
}
