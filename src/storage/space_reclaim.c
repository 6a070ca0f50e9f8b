/*
 * space_reclaim.c
 *	  Computes the set of reachable blocks, to repair or verify the space map.
 *
 * Repair and verification require the compaction lock, so that no manifest
 * update has unpublished pages.  They finish under the log lock, so that the
 * log allocates no more blocks.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "src/storage/dead/dead_set.h"
#include "src/storage/format.h"
#include "src/storage/log.h"
#include "src/storage/meta.h"
#include "src/storage/page.h"
#include "src/storage/run/run_fetch.h"
#include "src/storage/run/run_format.h"
#include "src/storage/run/run_walk.h"
#include "src/storage/space.h"
#include "src/storage/space_reclaim.h"

typedef struct BlockBitmap
{
	const BwsStore *store;
	uint64 map_count;
	uint8 *bits;
} BlockBitmap;

#define MAP_BYTES (BWS_MAP_SPAN / 8)

static void
resize_bitmap(BlockBitmap *reachable_blocks, uint64 map_count)
{
	uint8 *bits = palloc_extended(map_count * MAP_BYTES,
								  MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

	if (reachable_blocks->bits != NULL)
	{
		memcpy(bits, reachable_blocks->bits,
			   reachable_blocks->map_count * MAP_BYTES);
		pfree(reachable_blocks->bits);
	}
	reachable_blocks->bits = bits;
	reachable_blocks->map_count = map_count;
}

static bool
is_reachable(const BlockBitmap *reachable_blocks, BlockNumber block)
{
	return reachable_blocks->bits[block / 8] >> block % 8 & 1;
}

static void
mark_reachable(void *arg, BlockNumber block)
{
	BlockBitmap *reachable_blocks = arg;

	if (block / BWS_MAP_SPAN >= reachable_blocks->map_count)
		bws_report_corruption(
			reachable_blocks->store, block,
			"The block lies outside the file.  Expected a block number "
			"below " UINT64_FORMAT ", where the space map ends, found %u.",
			reachable_blocks->map_count * BWS_MAP_SPAN, block);
	if (is_reachable(reachable_blocks, block))
		bws_report_corruption(reachable_blocks->store, block,
							  "The block is in use twice.  Expected 1 "
							  "reference to it, found at least 2.");
	reachable_blocks->bits[block / 8] |= 1 << block % 8;
}

static bool
mark_run_page(void *arg, const BwsChild *child, uint32 level,
			  bool is_fully_in_range)
{
	mark_reachable(arg, child->ref.block);
	return true;
}

/*
 * Marks every reachable block, and rereads *meta.  The runs and the log up to
 * the tail are traversed without the log lock, so that it is held only for the
 * log pages added meanwhile.  Returns with the log lock held, if the store has
 * one.
 */
static void
find_reachable_blocks(const BwsStore *store, BlockBitmap *reachable_blocks,
					  BwsMeta *meta)
{
	BwsRunReader reader = bws_make_reader(store, &meta->manifest);
	BwsLogPos pos = meta->manifest.log_retained;

	Assert(store->log_lock == NULL || !LWLockHeldByMe(store->log_lock));

	/* Validate every map page before map_count determines an allocation. */
	(void) bws_space_count_used(store);
	*reachable_blocks = (BlockBitmap){.store = store};
	resize_bitmap(reachable_blocks, meta->map_count);
	for (uint32 i = 0; i < meta->manifest.run_count; i++)
		bws_run_walk(&reader, &meta->manifest.runs[i], 0,
					 meta->manifest.runs[i].root.page_count, mark_run_page,
					 reachable_blocks);
	for (uint64 i = 0; i < reader.dead_map->set_count; i++)
		bws_walk_dead_set(&reader, &reader.dead_map->sets[i], mark_reachable,
						  reachable_blocks);
	bws_log_walk(store, &pos, meta->log_tail.sequence_number, mark_reachable,
				 reachable_blocks);

	if (store->log_lock != NULL)
		LWLockAcquire(store->log_lock, LW_EXCLUSIVE);
	bws_meta_read(store, meta);
	resize_bitmap(reachable_blocks, meta->map_count);
	bws_log_walk(store, &pos, meta->log_tail.sequence_number + 1,
				 mark_reachable, reachable_blocks);
	for (BlockNumber block = meta->log_reserve.next;
		 block < meta->log_reserve.end; block++)
		mark_reachable(reachable_blocks, block);
	mark_reachable(reachable_blocks, BWS_META_BLOCK);
	for (uint64 map_index = 0; map_index < meta->map_count; map_index++)
		mark_reachable(reachable_blocks, bws_map_get_block(map_index));
}

/* What to do with a block that is unreachable, but marked as in use. */
typedef enum LeakAction
{
	LEAK_FREE,
	LEAK_IGNORE,
	LEAK_REPORT
} LeakAction;

static void
reconcile_map_page(const BlockBitmap *reachable_blocks, uint64 map_index,
				   LeakAction action)
{
	BlockNumber first_block = (BlockNumber) (map_index * BWS_MAP_SPAN);
	PGAlignedBlock map;
	Buffer buffer = bws_map_lock(reachable_blocks->store, map_index,
								 action == LEAK_FREE ? BUFFER_LOCK_EXCLUSIVE
													 : BUFFER_LOCK_SHARE,
								 map.data);
	bool changed = false;

	Assert(
		reachable_blocks->store->log_lock == NULL ||
		LWLockHeldByMeInMode(reachable_blocks->store->log_lock, LW_EXCLUSIVE));
	for (BlockNumber block = first_block; block < first_block + BWS_MAP_SPAN;
		 block++)
	{
		if (bws_map_is_used(map.data, block) ==
			is_reachable(reachable_blocks, block))
			continue;
		if (is_reachable(reachable_blocks, block))
			bws_report_corruption(
				reachable_blocks->store, block,
				"The block is in use, but marked as free.  Expected bit %u of "
				"the map page at block %u to be 1, found 0.",
				block - first_block, bws_map_get_block(map_index));
		if (action == LEAK_REPORT)
			bws_report_corruption(
				reachable_blocks->store, block,
				"The block is unreachable, but marked as in use.  Expected bit "
				"%u of the map page at block %u to be 0, found 1.",
				block - first_block, bws_map_get_block(map_index));
		if (action == LEAK_FREE)
		{
			bws_map_mark_free(map.data, block);
			changed = true;
		}
	}
	if (changed)
		bws_map_write(reachable_blocks->store, buffer, map.data);
	else
		UnlockReleaseBuffer(buffer);
}

static void
reconcile_space_map(const BwsStore *store, BwsMeta *meta, LeakAction action)
{
	BlockBitmap reachable_blocks;

	find_reachable_blocks(store, &reachable_blocks, meta);
	for (uint64 map_index = 0; map_index < reachable_blocks.map_count;
		 map_index++)
		reconcile_map_page(&reachable_blocks, map_index, action);
	if (store->log_lock != NULL)
		LWLockRelease(store->log_lock);
	pfree(reachable_blocks.bits);
}

void
bws_reclaim_leaked_blocks(const BwsStore *store)
{
	BwsMeta meta;

	bws_meta_read(store, &meta);
	if (!meta.manifest.may_have_leaks)
		return;
	reconcile_space_map(store, &meta, LEAK_FREE);
	meta.manifest.may_have_leaks = false;
	bws_manifest_write(store, &meta.manifest);
}

/* After an interrupted manifest update, leaks remain until the next begins. */
void
bws_verify_space(const BwsStore *store)
{
	BwsMeta meta;

	bws_meta_read(store, &meta);
	reconcile_space_map(
		store, &meta, meta.manifest.may_have_leaks ? LEAK_IGNORE : LEAK_REPORT);
}
