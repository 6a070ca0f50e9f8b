/*
 * log.h
 *	  Appends to the log, and reads it back.
 */
#ifndef BWS_LOG_H
#define BWS_LOG_H

#include "bwtree_core/entry.h"
#include "src/storage/format.h"
#include "src/storage/store.h"

/* Entries in the log's format, which bws_log_append() consumes. */
typedef struct BwsLogChunk
{
	const uint8 *data;
	uint32 len;
} BwsLogChunk;

/* Called with no buffer locked.  Returns false to stop before entry. */
typedef bool (*BwsLogHandler)(void *arg, const BwEntry *entry);

/* Called with no buffer locked. */
typedef void (*BwsBlockFn)(void *arg, BlockNumber block);

typedef enum BwsLogResult
{
	BWS_LOG_DONE,	 /* the limit was reached */
	BWS_LOG_STOPPED, /* by the handler */
	BWS_LOG_FREED	 /* the page has been flushed and freed */
} BwsLogResult;

/*
 * Encodes entry at to, and returns its size: BWS_LOG_ENTRY_HEADER plus
 * entry->len.
 */
static inline uint32
bws_log_entry_write(uint8 *to, const BwEntry *entry)
{
	uint16 len = (uint16) entry->len;

	Assert(entry->len >= 1 && entry->len <= BW_MAX_KEY);
	memcpy(to, &len, sizeof(len));
	bw_tid_store(to + sizeof(len), entry->tid);
	memcpy(to + BWS_LOG_ENTRY_HEADER, entry->key, len);
	return BWS_LOG_ENTRY_HEADER + len;
}

/*
 * Decodes an entry written by bws_log_entry_write(); entry->key points into
 * from.  Returns false if it is malformed or longer than available.
 */
extern bool bws_log_entry_read(const uint8 *from, uint32 available,
							   BwEntry *entry);

/*
 * Returns the position after the last entry, read from the file.  Needs no
 * lock, but without the log lock the result may already be out of date.
 */
extern BwsLogPos bws_log_find_end(const BwsStore *store);

/*
 * Writes one WAL record, with as many complete entries as fit from the chunks
 * in order, and advances the chunks and *end past them.  *end must be the
 * current end of the log.  Nothing can fail once the record is written.
 * Requires the log lock.  Calls no comparator.
 */
extern void bws_log_append(const BwsStore *store, BwsLogPos *end,
						   BwsLogChunk *chunks, int count);

/*
 * Passes the entries from *pos up to the log number limit to handler, if their
 * keys begin with the prefix_len bytes of prefix.  Advances *pos past those
 * that are accepted or skipped.  limit must not exceed the end of the log.
 * Needs no lock.
 */
extern BwsLogResult bws_log_search(const BwsStore *store, BwsLogPos *pos,
								   uint64 limit, const uint8 *prefix,
								   uint32 prefix_len, BwsLogHandler handler,
								   void *arg);

/* As bws_log_search(), for all keys. */
static inline BwsLogResult
bws_log_read(const BwsStore *store, BwsLogPos *pos, uint64 limit,
			 BwsLogHandler handler, void *arg)
{
	return bws_log_search(store, pos, limit, NULL, 0, handler, arg);
}

/*
 * Frees the log reserve if it extends to block limit or beyond.  If the last
 * log page is at limit or beyond, continues the log in a new page, at the
 * lowest free block unless a reserve remains, and moves *end there.  Requires
 * the log lock.
 */
extern void bws_log_move_below(const BwsStore *store, BwsLogPos *end,
							   BlockNumber limit);

/*
 * Calls visit for each log page from *pos up to but excluding
 * end_sequence_number, and leaves *pos there.  Requires the compaction lock.
 */
extern void bws_log_walk(const BwsStore *store, BwsLogPos *pos,
						 uint64 end_sequence_number, BwsBlockFn visit,
						 void *arg);

/* Initializes page as the empty last log page that pos refers to. */
extern void bws_log_page_init(char *page, const BwsLogPos *pos);

#endif
