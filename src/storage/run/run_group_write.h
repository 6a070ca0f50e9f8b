/*
 * run_group_write.h
 *	  Fills data pages with groups.
 */
#ifndef BWS_RUN_GROUP_WRITE_H
#define BWS_RUN_GROUP_WRITE_H

#include "bwtree_core/entry.h"
#include "src/storage/run/run_compress.h"
#include "src/storage/run/run_format.h"
#include "src/storage/store.h"

/* The values that determine the size of a group's keys in each encoding. */
typedef struct BwsGroupSize
{
	uint32 front_coded_len;
	uint32 prefix_len;	 /* common to all the keys */
	bool is_fixed_width; /* all the keys have one length */
} BwsGroupSize;

/* A data page being filled, with its unfinished last group. */
typedef struct BwsDataBuilder
{
	BwsPageBuilder page;
	uint32 entry_count;
	BwEntry last; /* the last entry added, on this page or an earlier one */

	BwsGroupSize size;
	uint32 key_bytes;
	uint16 shared_lens[BWS_GROUP_ENTRIES]; /* with the previous key */
	BwsGroup group;

	const BwsStore *store;
	uint32
		min_compressed_len; /* PG_UINT32_MAX if the format has no compression */
	uint64 front_coding_gain; /* see prefers_front_coding() */
	bool is_compressed;		  /* the unfinished group has compressed_key */
	bool is_key_repeated;	  /* and so has the page's previous group */
	BwsCompressedKey compressed_key;
	BwsCompressor compressor;
} BwsDataBuilder;

typedef enum BwsAddResult
{
	BWS_ADDED_NEW_KEY,
	BWS_ADDED_SAME_KEY, /* or a duplicate entry, which was dropped */
	BWS_PAGE_FULL
} BwsAddResult;

/* Initializes a zeroed builder, for a file of the given format version. */
extern void bws_data_init_builder(BwsDataBuilder *builder,
								  const BwsStore *store,
								  BwsFormatVersion format_version);

/*
 * Appends entry, which should not sort before the previous one; this is not
 * checked.  With BWS_PAGE_FULL the entry was not added: write the page, and add
 * it again.  Calls no comparator, and cannot fail.
 */
extern BwsAddResult bws_data_add_entry(BwsDataBuilder *builder,
									   const BwEntry *entry);

/* Encodes the unfinished group, if any, into the page.  Cannot fail. */
extern void bws_data_end_group(BwsDataBuilder *builder);

/*
 * Fills an empty builder with the groups of a data page, except the entries
 * flagged in dead, which has an element for each entry of the page.
 */
extern void bws_data_splice_page(BwsDataBuilder *builder, const char *page,
								 const bool *dead);

#endif
