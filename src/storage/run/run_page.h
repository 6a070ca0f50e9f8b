/*
 * run_page.h
 *	  Searches and builds the pages of runs, and their directory.
 *
 * A page passed to these functions is locked or a private copy, and its header
 * has been validated.  They report malformed items as corruption.
 */
#ifndef BWS_RUN_PAGE_H
#define BWS_RUN_PAGE_H

#include "bwtree_core/entry.h"
#include "src/storage/format.h"
#include "src/storage/run/run_format.h"
#include "src/storage/store.h"

/*
 * Returns the first entry of item index, on a page of any level.  Its key
 * points into page, or to key_buffer if it had to be decompressed.
 */
extern BwEntry bws_item_get_first_entry(const BwsStore *store, const char *page,
										uint32 index,
										uint8 key_buffer[BW_MAX_KEY]);

/*
 * Returns the children of a directory page whose abbreviated keys do not decide
 * their order relative to bound.  Children before the slice begin before bound,
 * and children after it do not.  Calls no comparator.
 */
extern BwsSlice bws_directory_find_ties(const BwsStore *store, const char *page,
										const BwBound *bound);

/*
 * Returns the index of the last item that begins before bound, or -1.  May call
 * the comparator.
 */
extern int bws_page_search(const BwsStore *store, const char *page,
						   const BwBound *bound);

/* Decodes item index of a directory page.  The result points into page. */
extern BwsChild bws_child_decode(const BwsStore *store, const char *page,
								 uint32 index);

/*
 * Prefetches the filter word for hash.  The address is exact if the child's
 * first key has key_len bytes, and approximate otherwise.
 */
extern void bws_child_prefetch_filter(const BwsStore *store, const char *page,
									  uint32 index, uint32 key_len,
									  uint32 hash);

/*
 * Builds the child summary of a level 1 page in words, and points child at it.
 * Sets summary_words to 0 if the summary would not fit or could not decide
 * searches.
 */
extern void bws_build_child_summary(const BwsStore *store, BwsChild *child,
									const char *page,
									uint64 words[BWS_MAX_SUMMARY_WORDS]);

/* The result of searching a level 1 page, as derived from its child summary. */
typedef struct BwsSummaryMatch
{
	int index;
	int count;
	BwsPageRef ref; /* only block and page_version are set */
} BwsSummaryMatch;

/*
 * Returns false if child has no summary, or the summary does not determine the
 * data page for bound.  Calls no comparator.
 */
extern bool bws_search_child_summary(const BwsChild *child,
									 const BwBound *bound,
									 BwsSummaryMatch *match);

/*
 * Reports corruption unless a directory page's table, and its summary in child,
 * match its items.
 */
extern void bws_directory_verify(const BwsStore *store, const BwsChild *child,
								 const char *page);

/* Makes builder an empty page of the given level. */
extern void bws_builder_reset(BwsPageBuilder *builder, uint32 level);

/* Completes the image, except for its block number and page version. */
extern void bws_builder_finish(const BwsStore *store, BwsPageBuilder *builder);

/*
 * Appends child to a directory page.  Returns false if the page is full.  Any
 * two children fit one page.
 */
extern bool bws_builder_add_child(BwsPageBuilder *builder,
								  const BwsChild *child);

#endif
