/*
 * manifest_update.h
 *	  Makes one atomic change to the manifest.
 */
#ifndef BWS_MANIFEST_UPDATE_H
#define BWS_MANIFEST_UPDATE_H

#include "src/storage/format.h"
#include "src/storage/run/run_fetch.h"
#include "src/storage/space.h"
#include "src/storage/store.h"

typedef struct BwsManifestUpdate
{
	const BwsStore *store;
	BwsManifest manifest; /* private copy, until published */
	uint32 pages_written;

	MemoryContext context; /* current during the update */
	MemoryContext outer_context;
	BwsBlockList allocated; /* the blocks last allocated */
	uint32 allocated_used;
	BlockNumber *freed_blocks;
	size_t freed_count;
	size_t freed_capacity;
} BwsManifestUpdate;

/*
 * Returns a reader that never becomes stale, since the compaction lock excludes
 * other changes to the manifest.
 */
static inline BwsRunReader
bws_update_make_reader(const BwsManifestUpdate *update)
{
	return bws_make_reader(update->store, &update->manifest);
}

/* Records that the update drops count hidden entries from the runs. */
static inline void
bws_update_count_purged(BwsManifestUpdate *update, uint64 count)
{
	BwsDeadMap *map = &update->manifest.dead_map;

	map->hidden_count -= Min(count, map->hidden_count);
}

/*
 * Starts an update from the current manifest, after reclaiming any leaked
 * blocks, and switches to a memory context that lasts until
 * bws_update_publish() or bws_update_discard().  The caller must hold the
 * compaction lock until then, and must not hold the log lock.  After an error
 * the update needs no cleanup.
 */
extern void bws_update_begin(BwsManifestUpdate *update, const BwsStore *store);

/*
 * Writes a finished page image to a newly allocated block.  Sets the block
 * number and page version in both image and *ref.  Checks for interrupts, and
 * can fail on a full disk.
 */
extern void bws_update_write_page(BwsManifestUpdate *update, char *image,
								  BwsPageRef *ref);

/* Frees block once the update is published.  Duplicates are allowed. */
extern void bws_update_free_block(BwsManifestUpdate *update, BlockNumber block);

/* Returns the run with the given id in update->manifest, or NULL. */
extern BwsRun *bws_update_find_run(BwsManifestUpdate *update, uint64 id);

/*
 * Adds *run to update->manifest or replaces the run with its id; removes that
 * run if *run has no pages.  Raises an error beyond BWS_MAX_RUNS.
 */
extern void bws_update_put_run(BwsManifestUpdate *update, const BwsRun *run);

/*
 * Ends the update: writes update->manifest with the next version, and then
 * frees the blocks passed to bws_update_free_block().
 */
extern void bws_update_publish(BwsManifestUpdate *update);

/* Ends an update that has not written or freed any block, without effect. */
extern void bws_update_discard(BwsManifestUpdate *update);

#endif
