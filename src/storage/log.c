/*
 * log.c
 *	  Appends to the log, and reads it back.
 *
 * The log is a chain of pages, each holding complete entries in order of
 * arrival.  Only the last page changes, and only by growing.
 */
#include "postgres.h"

#include "src/common/lock_yield.h"
#include "src/storage/log.h"
#include "src/storage/meta.h"
#include "src/storage/page.h"
#include "src/storage/space.h"
#include "src/storage/wal.h"

/*
 * The old tail and the metapage take the other two pages of a generic record.
 */
#define MAX_NEW_PAGES (MAX_GENERIC_XLOG_PAGES - 2)

#define MALFORMED_ENTRY_DETAIL "A log entry is malformed."

/* When append_entries() starts a new log page. */
typedef enum NewPagePolicy
{
	NEW_PAGE_IF_FULL,
	NEW_PAGE_ALWAYS
} NewPagePolicy;

static BlockNumber
get_next_block(const char *page)
{
	BlockNumber next;

	memcpy(&next, page + BWS_CONTENTS, sizeof(next));
	return next;
}

static void
set_next_block(char *page, BlockNumber next)
{
	memcpy(page + BWS_CONTENTS, &next, sizeof(next));
}

static BwsLogPos
get_next_page_pos(const BwsLogPos *pos, BlockNumber block)
{
	return (BwsLogPos){pos->sequence_number + 1, block, BWS_LOG_CONTENTS};
}

static uint32
get_entry_size(const uint8 *entry)
{
	uint16 len;

	memcpy(&len, entry, sizeof(len));
	return BWS_LOG_ENTRY_HEADER + len;
}

void
bws_log_page_init(char *page, const BwsLogPos *pos)
{
	bws_page_init(page, BWS_PAGE_LOG, pos->block, pos->sequence_number);
	set_next_block(page, InvalidBlockNumber);
	bws_page_set_end(page, BWS_LOG_CONTENTS);
}

/*
 * A read position in the chunks.  The chunks themselves are advanced only after
 * the WAL record is written.
 */
typedef struct ChunkReader
{
	const BwsLogChunk *chunks;
	int chunk_count;
	int chunk_index;
	uint32 offset; /* within chunks[chunk_index] */
} ChunkReader;

/*
 * Copies as many complete entries as fit in capacity; returns the byte count.
 */
static uint32
copy_entries(ChunkReader *reader, char *to, uint32 capacity)
{
	uint32 used = 0;

	for (; reader->chunk_index < reader->chunk_count;
		 reader->chunk_index++, reader->offset = 0)
	{
		const BwsLogChunk *chunk = &reader->chunks[reader->chunk_index];
		const uint8 *from = chunk->data + reader->offset;
		uint32 remaining = chunk->len - reader->offset;
		uint32 consumed = remaining;

		if (remaining > capacity - used)
			for (consumed = 0;
				 consumed + get_entry_size(from + consumed) <= capacity - used;)
				consumed += get_entry_size(from + consumed);
		memcpy(to + used, from, consumed);
		used += consumed;
		reader->offset += consumed;
		if (consumed < remaining)
			break;
	}
	return used;
}

/* Locks the metapage, with at least one block in its log reserve. */
static Buffer
lock_meta_with_reserve(const BwsStore *store, BwsMeta *meta)
{
	bws_meta_read(store, meta);
	if (meta->log_reserve.next == meta->log_reserve.end)
	{
		uint64 page_count = meta->log_tail.sequence_number -
							meta->manifest.log_start.sequence_number;

		bws_space_reserve_log(
			store,
			(uint32) Min(MAX_NEW_PAGES + page_count / 4, BWS_MAX_EXTENT));
	}
	return bws_meta_lock(store, meta);
}

/* Fills at least one new page after *end, which moves to the new end. */
static void
add_pages(const BwsStore *store, BwsWalRecord *record, BwsMeta *meta,
		  ChunkReader *reader, PGAlignedBlock *images, BwsLogPos *end)
{
	BwsExtent *reserve = &meta->log_reserve;

	for (int i = 0; i < MAX_NEW_PAGES && reserve->next < reserve->end &&
					(i == 0 || reader->chunk_index < reader->chunk_count);
		 i++)
	{
		char *image = images[i].data;

		*end = meta->log_tail = get_next_page_pos(end, reserve->next++);
		if (i > 0)
			set_next_block(images[i - 1].data, end->block);
		bws_log_page_init(image, end);
		end->offset +=
			copy_entries(reader, image + end->offset, BLCKSZ - end->offset);
		bws_page_set_end(image, end->offset);
		bws_wal_add_image(
			record,
			bws_lock_new_page(store, MAIN_FORKNUM, end->block, reserve->end),
			image);
	}
}

/*
 * Writes one WAL record.  Entries first fill the tail page.  If some remain,
 * the record also links the tail to as many as MAX_NEW_PAGES new pages from the
 * log reserve, and updates log_tail in the metapage.  Everything that can fail
 * precedes bws_wal_commit(), and *end and the chunks are advanced only after
 * it.
 */
static void
append_entries(const BwsStore *store, BwsLogPos *end, BwsLogChunk *chunks,
			   int count, NewPagePolicy policy)
{
	ChunkReader reader = {chunks, count, 0, 0};
	PGAlignedBlock images[MAX_NEW_PAGES];
	char tail_bytes[BLCKSZ];
	uint32 tail_len = copy_entries(&reader, tail_bytes, BLCKSZ - end->offset);
	BwsLogPos new_end = {end->sequence_number, end->block,
						 end->offset + tail_len};
	Buffer meta_buffer = InvalidBuffer;
	BwsWalPage *tail;
	BwsWalRecord record;
	BwsMeta meta;

	Assert(LWLockHeldByMeInMode(store->log_lock, LW_EXCLUSIVE));
	if (policy == NEW_PAGE_ALWAYS || reader.chunk_index < count)
		meta_buffer = lock_meta_with_reserve(store, &meta);

	bws_wal_begin(&record, store->rel, MAIN_FORKNUM);
	tail = bws_wal_add_page(
		&record, bws_page_lock(store, end->block, BWS_PAGE_LOG,
							   end->sequence_number, BUFFER_LOCK_EXCLUSIVE));
	if (bws_page_get_end(BufferGetPage(tail->buffer)) != end->offset)
		bws_report_corruption(store, end->block,
							  "The log does not end where it did.  Expected "
							  "pd_lower %u, found %u.",
							  end->offset,
							  bws_page_get_end(BufferGetPage(tail->buffer)));
	bws_wal_set_end(tail, new_end.offset);
	bws_wal_add_edit(tail, end->offset, tail_bytes, tail_len);

	if (BufferIsValid(meta_buffer))
	{
		bws_wal_add_edit(tail, BWS_CONTENTS, &meta.log_reserve.next,
						 sizeof(BlockNumber));
		add_pages(store, &record, &meta, &reader, images, &new_end);
		bws_meta_add_to_record(&record, meta_buffer, &meta);
	}
	bws_wal_commit(&record);

	*end = new_end;
	for (int i = 0; i < count && i <= reader.chunk_index; i++)
	{
		uint32 consumed =
			i < reader.chunk_index ? chunks[i].len : reader.offset;

		chunks[i].data += consumed;
		chunks[i].len -= consumed;
	}
}

void
bws_log_append(const BwsStore *store, BwsLogPos *end, BwsLogChunk *chunks,
			   int count)
{
	append_entries(store, end, chunks, count, NEW_PAGE_IF_FULL);
}

void
bws_log_move_below(const BwsStore *store, BwsLogPos *end, BlockNumber limit)
{
	BwsMeta meta;

	Assert(LWLockHeldByMeInMode(store->log_lock, LW_EXCLUSIVE));
	bws_meta_read(store, &meta);
	if (meta.log_reserve.end > limit)
		bws_space_release_log(store);
	if (end->block >= limit)
		append_entries(store, end, NULL, 0, NEW_PAGE_ALWAYS);
}

/*
 * Handles a log page that does not match pos.  buffer is the share-locked page,
 * which is released, or InvalidBuffer if the block is beyond the end of the
 * file.  Returns if a flush has freed the page; otherwise reports corruption.
 */
[[gnu::cold, gnu::noinline]] static void
check_log_page_freed(const BwsStore *store, const BwsLogPos *pos, Buffer buffer)
{
	char description[BWS_PAGE_DESCRIPTION_SIZE] = "";
	BwsMeta meta;

	if (BufferIsValid(buffer))
	{
		bws_page_describe(BufferGetPage(buffer), description);
		UnlockReleaseBuffer(buffer);
	}
	bws_meta_read(store, &meta);
	if (pos->sequence_number < meta.manifest.log_retained.sequence_number)
		return;
	if (!BufferIsValid(buffer))
		bws_report_missing_block(store, pos->block);
	bws_report_corruption(store, pos->block,
						  "The page is not the next of the log.  Expected kind "
						  "%d, version " UINT64_FORMAT
						  ", block %u and pd_lower from %u to %d, found %s.",
						  BWS_PAGE_LOG, pos->sequence_number, pos->block,
						  pos->offset, BLCKSZ, description);
}

/*
 * Pins and share-locks the page of pos.  Returns InvalidBuffer if a flush has
 * freed it, and reports corruption if it is missing for another reason.
 */
static Buffer
try_lock_log_page(const BwsStore *store, const BwsLogPos *pos)
{
	Buffer buffer = bws_page_try_pin(store, pos->block);

	if (BufferIsValid(buffer))
	{
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		if (bws_page_matches(store, buffer, BWS_PAGE_LOG,
							 pos->sequence_number) &&
			bws_page_get_end(BufferGetPage(buffer)) >= pos->offset)
			return buffer;
	}
	check_log_page_freed(store, pos, buffer);
	return InvalidBuffer;
}

BwsLogPos
bws_log_find_end(const BwsStore *store)
{
	BwsMeta meta;
	Buffer buffer;

	do
	{
		bws_meta_read(store, &meta);
		buffer = try_lock_log_page(store, &meta.log_tail);
	} while (!BufferIsValid(buffer));
	meta.log_tail.offset = bws_page_get_end(BufferGetPage(buffer));
	UnlockReleaseBuffer(buffer);
	return meta.log_tail;
}

bool
bws_log_entry_read(const uint8 *from, uint32 available, BwEntry *entry)
{
	if (available < BWS_LOG_ENTRY_HEADER || get_entry_size(from) > available)
		return false;
	*entry = (BwEntry){from + BWS_LOG_ENTRY_HEADER,
					   get_entry_size(from) - BWS_LOG_ENTRY_HEADER,
					   bw_tid_load(from + sizeof(uint16))};
	return entry->len > 0 && entry->len <= BW_MAX_KEY && entry->tid != 0;
}

/* Reports the entry at pos, which bws_log_entry_read() has rejected. */
[[noreturn, gnu::cold, gnu::noinline]] static void
report_malformed_entry(const BwsStore *store, const BwsLogPos *pos,
					   const uint8 *from, uint32 available)
{
	if (available < BWS_LOG_ENTRY_HEADER)
		bws_report_corruption(store, pos->block,
							  MALFORMED_ENTRY_DETAIL
							  "  Expected a header of %zu bytes at page offset "
							  "%u, found %u bytes.",
							  BWS_LOG_ENTRY_HEADER, pos->offset, available);
	bws_report_corruption(
		store, pos->block,
		MALFORMED_ENTRY_DETAIL
		"  Expected a key length from 1 to %zu and a nonzero TID at page "
		"offset %u, found length %zu and TID " BWS_TID_FORMAT ".",
		Min(available - BWS_LOG_ENTRY_HEADER, BW_MAX_KEY), pos->offset,
		get_entry_size(from) - BWS_LOG_ENTRY_HEADER,
		BWS_TID_ARGS(bw_tid_load(from + sizeof(uint16))));
}

/*
 * Returns the offset of the first entry from "offset" on that begins with
 * "prefix" or is malformed, or else "end".  A lookup spends most of its time
 * here, so one word of each key is tested first.  "page" has a word of padding
 * after "end".
 */
static uint32
skip_other_keys(const uint8 *page, uint32 offset, uint32 end,
				const uint8 *prefix, uint32 prefix_len)
{
	uint32 test_len = Min(prefix_len, sizeof(uint64));
	uint64 expected = 0;
	uint64 mask = 0;
	BwEntry entry;

	memcpy(&expected, prefix, test_len);
	memset(&mask, 0xFF, test_len);
	while (bws_log_entry_read(page + offset, end - offset, &entry))
	{
		uint64 word;

		memcpy(&word, entry.key, sizeof(word));
		if ((word & mask) == expected && entry.len >= prefix_len &&
			memcmp(entry.key, prefix, prefix_len) == 0)
			break;
		offset += BWS_LOG_ENTRY_HEADER + entry.len;
	}
	return offset;
}

BwsLogResult
bws_log_search(const BwsStore *store, BwsLogPos *pos, uint64 limit,
			   const uint8 *prefix, uint32 prefix_len, BwsLogHandler handler,
			   void *arg)
{
	uint8 copy[BLCKSZ + sizeof(uint64)];

	while (bws_get_log_number(pos) < limit)
	{
		Buffer buffer = try_lock_log_page(store, pos);
		BlockNumber next;
		uint32 end;

		if (!BufferIsValid(buffer))
			return BWS_LOG_FREED;

		/* Handlers call comparators, which must not run under the lock. */
		end = bws_page_get_end(BufferGetPage(buffer));
		next = get_next_block(BufferGetPage(buffer));
		memcpy(copy + pos->offset, BufferGetPage(buffer) + pos->offset,
			   end - pos->offset);
		UnlockReleaseBuffer(buffer);
		memset(copy + end, 0, sizeof(uint64));
		bwt_check_for_interrupts();

		while (pos->offset < end && bws_get_log_number(pos) < limit)
		{
			BwEntry entry;

			if (prefix_len > 0)
			{
				pos->offset =
					skip_other_keys(copy, pos->offset, end, prefix, prefix_len);
				if (pos->offset == end || bws_get_log_number(pos) >= limit)
					break;
			}
			if (!bws_log_entry_read(copy + pos->offset, end - pos->offset,
									&entry))
				report_malformed_entry(store, pos, copy + pos->offset,
									   end - pos->offset);
			if (!handler(arg, &entry))
				return BWS_LOG_STOPPED;
			pos->offset += BWS_LOG_ENTRY_HEADER + entry.len;
		}
		if (bws_get_log_number(pos) >= limit)
			break;
		if (next == InvalidBlockNumber)
			bws_report_corruption(store, pos->block,
								  "The log ends early.  Expected it to "
								  "continue to log number " UINT64_FORMAT
								  ", found its end at " UINT64_FORMAT ".",
								  limit, bws_get_log_number(pos));
		*pos = get_next_page_pos(pos, next);
	}
	return BWS_LOG_DONE;
}

void
bws_log_walk(const BwsStore *store, BwsLogPos *pos, uint64 end_sequence_number,
			 BwsBlockFn visit, void *arg)
{
	while (pos->sequence_number < end_sequence_number)
	{
		Buffer buffer = bws_page_lock(store, pos->block, BWS_PAGE_LOG,
									  pos->sequence_number, BUFFER_LOCK_SHARE);
		BlockNumber next = get_next_block(BufferGetPage(buffer));

		UnlockReleaseBuffer(buffer);
		visit(arg, pos->block);
		*pos = get_next_page_pos(pos, next);
	}
}
