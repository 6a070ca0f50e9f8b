/*
 * run_writer.h
 *	  Makes a run from entries, pages and subtrees given in order.
 *
 * A run's pages never change.  It is edited by writing a new run that shares
 * pages with the old one, and publishing that in the metapage.
 *
 * Entries and pages must be added in key order; the writer calls no comparator.
 * Any function that adds can write pages, with bws_update_write_page().  A new
 * page hides nothing, so no hidden entry may be added (I18).
 */
#ifndef BWS_RUN_WRITER_H
#define BWS_RUN_WRITER_H

#include "bwtree_core/entry.h"
#include "src/storage/format.h"
#include "src/storage/manifest_update.h"
#include "src/storage/run/run_format.h"

typedef struct BwsRunWriter BwsRunWriter;

/*
 * Returns a writer for one run, allocated in the current memory context.  Reads
 * the format version from the metapage, which the caller must not have locked.
 */
extern BwsRunWriter *bws_writer_create(BwsManifestUpdate *update);

/* Adds entry, unless it equals the previous entry.  Copies the key. */
extern void bws_writer_add_entry(BwsRunWriter *writer, const BwEntry *entry);

/*
 * Adds the entries of a data page, except those flagged in dead, and frees
 * the page's block.
 */
extern void bws_writer_rewrite_page(BwsRunWriter *writer, const char *page,
									const bool *dead);

/*
 * Like bws_writer_rewrite_page(), but writes the live entries as a separate
 * page that keeps child's filter, which is much cheaper.
 */
extern void bws_writer_splice_page(BwsRunWriter *writer, const BwsChild *child,
								   const char *page, const bool *dead);

/*
 * Adds the unhidden entries of data page page_number of run, and frees that
 * page and the directory pages above it.
 */
extern void bws_writer_reopen_page(BwsRunWriter *writer, const BwsRun *run,
								   uint32 page_number);

/* Returns whether a data page is open and would be underfull if ended now. */
extern bool bws_writer_is_underfull(const BwsRunWriter *writer);

/* Adds an existing data page by reference. */
extern void bws_writer_share_page(BwsRunWriter *writer, const BwsChild *page);

/*
 * Adds the data pages [first_page, end_page) of run by reference, as complete
 * subtrees where possible, and frees the directory pages that are only partly
 * in the range.
 */
extern void bws_writer_share_range(BwsRunWriter *writer, const BwsRun *run,
								   uint32 first_page, uint32 end_page);

/*
 * Frees the directory pages above the data pages [first_page, end_page) of run,
 * for a range that was not passed to bws_writer_share_range().
 */
extern void bws_update_free_directory(BwsManifestUpdate *update,
									  const BwsRun *run, uint32 first_page,
									  uint32 end_page);

/* Writes the open data page, if any.  Returns the new run's data page count. */
extern uint32 bws_writer_end_page(BwsRunWriter *writer);

/*
 * Writes the open pages, sets run->root and run->height, and passes run to
 * bws_update_put_run().  The writer cannot be used afterwards.
 */
extern void bws_writer_finish(BwsRunWriter *writer, BwsRun *run);

#endif
