/*
 * run_group.h
 *	  Decodes and searches the groups of entries in data pages.
 *
 * A group is a header, its TIDs and its keys.  The TIDs are packed at one width
 * relative to the group's lowest heap block, so VACUUM reads them without
 * touching a key.  The keys take the shorter of two encodings:
 *
 * Fixed-width: the keys have one length, and their common prefix is stored
 * once.  Such a group can be searched, and have entries removed, without being
 * decoded.
 *
 * Front-coded: each key is stored as the suffix by which it differs from the
 * previous key.  A duplicate key takes one byte, so duplicates amount to a list
 * of TIDs.
 *
 * A compressed group instead has one key for all its entries, in one of the
 * encodings of run_compress.c.  If the previous group of the page has the same
 * compressed key, it is not stored again.
 */
#ifndef BWS_RUN_GROUP_H
#define BWS_RUN_GROUP_H

#include "bwtree_core/entry.h"
#include "src/storage/run/run_compress.h"
#include "src/storage/run/run_format.h"
#include "src/storage/run/run_item.h"
#include "src/storage/store.h"

/* The first bytes of a group; not aligned. */
typedef struct BwsGroupHeader
{
	uint32 min_block;
	uint8 count;
	uint8 tid_bytes;
	uint8 offset_bits;
	uint8 encoding; /* a BwsGroupEncoding */
} BwsGroupHeader;

/*
 * Pages and groups end with BWS_WIDE_COPY spare bytes, for fixed-size copies.
 */
#define BWS_WIDE_COPY 16

/*
 * A group, parsed up to the end of its first key, or of its TIDs if it is
 * compressed.
 */
typedef struct BwsParsedGroup
{
	BwsGroupHeader header;
	const uint8 *tids;
	const uint8 *keys;
	uint32 prefix_len; /* in a fixed-width group */
	BwEntry first;	   /* without its TID */
	BwsItemReader reader;
} BwsParsedGroup;

/* A length takes one byte below 128, and otherwise two. */
static inline uint32
bws_length_read(BwsItemReader *item)
{
	uint32 len = *bws_item_read_bytes(item, 1, "a length");

	return likely(len < 128)
			   ? len
			   : (len - 128) << 8 | *bws_item_read_bytes(item, 1, "a length");
}

static inline uint32
bws_length_get_size(uint32 len)
{
	return len < 128 ? 1 : 2;
}

static inline uint8 *
bws_length_write(uint8 *to, uint32 len)
{
	if (unlikely(len >= 128))
		*to++ = (uint8) (128 + (len >> 8));
	*to++ = (uint8) len;
	return to;
}

/* Copies len bytes, but reads and writes at least BWS_WIDE_COPY. */
static inline void
bws_copy_wide(uint8 *to, const uint8 *from, uint32 len)
{
	if (len <= BWS_WIDE_COPY)
		memcpy(to, from, BWS_WIDE_COPY);
	else
		memcpy(to, from, len);
}

/*
 * Parses group index of a data page.  Checks the bounds of all the TIDs, and of
 * all the keys of a fixed-width group.  Returns false if the group is
 * compressed, and then leaves prefix_len and first unset.
 */
[[gnu::always_inline]] static inline bool
bws_group_open(const BwsStore *store, const char *page, uint32 index,
			   BwsParsedGroup *parsed)
{
	BwsGroupHeader *header = &parsed->header;
	BwsItemReader *item = &parsed->reader;
	bool is_fixed_width;

	*item = bws_item_open(store, page, index);
	memcpy(header, bws_item_read_bytes(item, sizeof(*header), "a group header"),
		   sizeof(*header));
	bws_check_item_field(store, page, "a group's entry count", header->count, 1,
						 BWS_GROUP_ENTRIES);
	bws_check_item_field(store, page, "a group's bytes per TID",
						 header->tid_bytes, 1, BW_TID_BYTES);
	bws_check_item_field(store, page, "a group's bits per TID offset",
						 header->offset_bits, 0, 16);
	parsed->tids = bws_item_read_bytes(
		item, (size_t) header->count * header->tid_bytes, "a group's TIDs");
	parsed->keys = item->position;
	if (unlikely(bws_encoding_is_compressed(header->encoding)))
	{
		bws_check_item_field(store, page, "a group's key encoding",
							 header->encoding, 0, BWS_ENCODING_NO_PREFIX);
		return false;
	}

	is_fixed_width = header->encoding == BWS_ENCODING_FIXED_WIDTH;
	parsed->prefix_len = is_fixed_width ? bws_length_read(item) : 0;
	bws_item_read_key(item, bws_length_read(item), &parsed->first);
	if (!is_fixed_width)
		return true;
	bws_check_item_field(store, page, "a group's prefix length",
						 parsed->prefix_len, 0, parsed->first.len);
	if (parsed->prefix_len < parsed->first.len)
		bws_check_item_field(store, page, "a group's decoded key bytes",
							 header->count * parsed->first.len, 0,
							 BWS_GROUP_KEY_BYTES);
	bws_item_read_bytes(item,
						(size_t) (header->count - 1) *
							(parsed->first.len - parsed->prefix_len),
						"a group's key suffixes");
	return true;
}

/* Returns the key of compressed group index.  It points into page. */
extern BwsCompressedKey bws_group_get_compressed_key(const BwsStore *store,
													 const char *page,
													 uint32 index);

/*
 * Returns the first entry of group index.  Its key points into page, or to
 * key_buffer if the group is compressed.
 */
extern BwEntry bws_group_get_first_entry(const BwsStore *store,
										 const char *page, uint32 index,
										 uint8 key_buffer[BW_MAX_KEY]);

/* Decodes all of group index.  The result does not point into page. */
extern void bws_group_decode(const BwsStore *store, const char *page,
							 uint32 index, BwsGroup *group);

/*
 * Decodes at least the entries between lower and upper, and returns their
 * indexes.  Either bound may be NULL; neither may need the comparator.
 */
extern BwsSlice bws_group_decode_slice(const BwsStore *store, const char *page,
									   uint32 index, const BwBound *lower,
									   const BwBound *upper, BwsGroup *group);

/*
 * Returns the indexes of the entries of a decoded group between lower and
 * upper, either of which may be NULL.  May call the comparator.
 */
extern BwsSlice bws_group_find_slice(const BwsGroup *group,
									 const BwBound *lower,
									 const BwBound *upper);

/* Decodes only the TIDs of a group, and returns their number. */
extern uint32 bws_group_decode_tids(const BwsStore *store, const char *page,
									uint32 index,
									uint64 tids[BWS_GROUP_ENTRIES]);

#endif
