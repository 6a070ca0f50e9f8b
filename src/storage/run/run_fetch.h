/*
 * run_fetch.h
 *	  Fetches the pages of runs and sets, and distinguishes a stale reference
 * from corruption (I9).
 */
#ifndef BWS_RUN_FETCH_H
#define BWS_RUN_FETCH_H

#include "src/storage/format.h"
#include "src/storage/store.h"

/* The first sentence of the detail that reports misordered entries. */
#define BWS_OUT_OF_ORDER                                                       \
	"Entries are out of order; a collation or operator class may have "        \
	"changed."

/* Reads the runs of one version of the manifest. */
typedef struct BwsRunReader
{
	const BwsStore *store;
	uint64 manifest_version;
	const BwsDeadMap *dead_map;
	bool is_stale; /* a page was freed; reread the metapage (I9) */
} BwsRunReader;

/* manifest must outlive the reader. */
static inline BwsRunReader
bws_make_reader(const BwsStore *store, const BwsManifest *manifest)
{
	return (BwsRunReader) {.store = store,
						   .manifest_version = manifest->version,
						   .dead_map = &manifest->dead_map};
}

/*
 * Share-locks the page of ref, of a run or a set as kind says, reusing or
 * replacing the pin in *buffer (which may be InvalidBuffer).  If the page does
 * not match ref and level, and the manifest has changed, sets is_stale and
 * returns NULL with at most the pin held.  If the manifest has not changed,
 * reports corruption.
 */
extern const char *bws_immutable_page_lock(BwsRunReader *reader,
										   BwsPageKind kind,
										   const BwsPageRef *ref, uint32 level,
										   Buffer *buffer);

static inline const char *
bws_run_page_lock(BwsRunReader *reader, const BwsPageRef *ref, uint32 level,
				  Buffer *buffer)
{
	return bws_immutable_page_lock(reader, BWS_PAGE_RUN, ref, level, buffer);
}

/*
 * Like bws_run_page_lock(), but copies the page to copy (BLCKSZ bytes) and
 * keeps no pin or lock.  Returns false if the reader became stale.
 */
extern bool bws_run_page_copy(BwsRunReader *reader, const BwsPageRef *ref,
							  uint32 level, char *copy);

#endif
