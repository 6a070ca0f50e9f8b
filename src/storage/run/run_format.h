/*
 * run_format.h
 *	  The parts of a run's pages, as they are decoded and built.
 *
 * A run page holds items, followed by their offsets.  On a data page an item
 * is a group of entries; on a directory page it is a child.  Decoders check
 * every length, and report corruption.
 */
#ifndef BWS_RUN_FORMAT_H
#define BWS_RUN_FORMAT_H

#include "bwtree_core/entry.h"
#include "src/storage/format.h"

/* The limits of one group: its entries, and the bytes of its decoded keys. */
#define BWS_GROUP_ENTRIES 32
#define BWS_GROUP_KEY_BYTES 8192

/* The maximum size of a Bloom filter or child summary. */
#define BWS_MAX_SUMMARY_WORDS 128

/* The maximum entries of a data page: each takes at least one byte of TID. */
#define BWS_PAGE_ENTRIES BLCKSZ

/* How a group stores its keys; see run_group.h. */
typedef enum BwsGroupEncoding
{
	BWS_ENCODING_FRONT_CODED = 0,
	BWS_ENCODING_FIXED_WIDTH = 1,
	BWS_ENCODING_PGLZ = 2,
	BWS_ENCODING_NO_PREFIX = 3
} BwsGroupEncoding;

static inline bool
bws_encoding_is_compressed(BwsGroupEncoding encoding)
{
	return encoding >= BWS_ENCODING_PGLZ;
}

/*
 * A decoded group.  The keys are contiguous and in order; duplicate keys may
 * share their bytes.
 */
typedef struct BwsGroup
{
	uint32 count;
	BwEntry entries[BWS_GROUP_ENTRIES];
	uint8 keys[BWS_GROUP_KEY_BYTES + 16];
} BwsGroup;

/* A decoded directory item.  Its pointers point into the directory page. */
typedef struct BwsChild
{
	BwsPageRef ref;
	BwEntry first;

	/*
	 * The Bloom filter of a data page, or the child summary of a level 1 page.
	 */
	const uint8 *summary;
	uint32 summary_words; /* zero for none */
} BwsChild;

/* Items or entries from "first" up to but excluding "end". */
typedef struct BwsSlice
{
	uint32 first;
	uint32 end;
} BwsSlice;

/* A page being filled. */
typedef struct BwsPageBuilder
{
	PGAlignedBlock image;
	uint32 end;
	uint32 count;
	uint16 offsets[BLCKSZ / 8];
} BwsPageBuilder;

/* Returns whether combining the page with a neighbour could save a page. */
static inline bool
bws_page_is_underfull(const char *page)
{
	return bws_page_get_end(page) < BLCKSZ / 2;
}

/* Reference, first TID, length of the first key, words of summary. */
#define BWS_CHILD_HEADER                                                       \
	(sizeof(BwsPageRef) + BW_TID_BYTES + 2 * sizeof(uint16))

#define BWS_SUMMARY_WORD sizeof(uint64)

/* Besides the item, a child takes an abbreviated key and an offset. */
#define BWS_MAX_CHILD                                                          \
	((BWS_RUN_PAGE_END - BWS_CONTENTS - BWS_SUMMARY_WORD) / 2 -                \
	 BWS_SUMMARY_WORD - sizeof(uint16))

/* Returns the maximum summary_words for a child with this first entry. */
static inline uint32
bws_get_summary_capacity(const BwsChild *child)
{
	return Min((BWS_MAX_CHILD - BWS_CHILD_HEADER - child->first.len) /
				   BWS_SUMMARY_WORD,
			   BWS_MAX_SUMMARY_WORDS);
}

#endif
