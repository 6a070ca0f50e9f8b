/*
 * meta.h
 *	  Reads, validates and writes the metapage.
 */
#ifndef BWS_META_H
#define BWS_META_H

#include "src/storage/format.h"
#include "src/storage/store.h"
#include "src/storage/wal.h"

/*
 * Copies the metapage to *meta under a share lock, and returns its LSN.  Raises
 * an error if it is corrupt or has an unknown format version.
 */
extern XLogRecPtr bws_meta_read(const BwsStore *store, BwsMeta *meta);

/*
 * Like bws_meta_read(), but returns the buffer, pinned and exclusively locked.
 */
extern Buffer bws_meta_lock(const BwsStore *store, BwsMeta *meta);

/* Adds the modified *meta to record.  buffer is from bws_meta_lock(). */
extern void bws_meta_add_to_record(BwsWalRecord *record, Buffer buffer,
								   const BwsMeta *meta);

/*
 * Replaces the manifest in one WAL record, and leaves the other fields of the
 * metapage unchanged, except that a dead-TID set raises format_version.
 * Requires the compaction lock.
 */
extern void bws_manifest_write(const BwsStore *store,
							   const BwsManifest *manifest);

/* Builds the image of a metapage in page. */
extern void bws_meta_build_page(char *page, const BwsMeta *meta);

#endif
