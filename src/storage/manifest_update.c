/*
 * manifest_update.c
 *	  Makes one atomic change to the manifest.
 *
 * An update writes new pages, publishes them with one change to the metapage,
 * and then frees the pages that they replace.  From its first allocation to its
 * last free may_have_leaks is set in the metapage.  If the update fails or the
 * server crashes, the next update finds the flag set, and first reclaims the
 * leaked blocks (I10).
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/common/injection_point.h"
#include "src/common/lock_yield.h"
#include "src/storage/manifest_update.h"
#include "src/storage/meta.h"
#include "src/storage/page.h"
#include "src/storage/space_reclaim.h"
#include "src/storage/wal.h"

void
bws_update_begin(BwsManifestUpdate *update, const BwsStore *store)
{
	BwsMeta meta;

	Assert(store->log_lock == NULL || !LWLockHeldByMe(store->log_lock));
	bws_reclaim_leaked_blocks(store);
	bws_meta_read(store, &meta);
	*update = (BwsManifestUpdate){
		.store = store, .manifest = meta.manifest, .freed_capacity = 64};
	update->context = AllocSetContextCreate(CurrentMemoryContext, "bwtree step",
											ALLOCSET_DEFAULT_SIZES);
	update->outer_context = MemoryContextSwitchTo(update->context);
	update->freed_blocks = palloc(update->freed_capacity * sizeof(BlockNumber));
}

static void
set_may_have_leaks(BwsManifestUpdate *update)
{
	BwsMeta meta;

	/* update->manifest may have changes that must not be published yet. */
	bws_meta_read(update->store, &meta);
	meta.manifest.may_have_leaks = true;
	bws_manifest_write(update->store, &meta.manifest);
}

void
bws_update_write_page(BwsManifestUpdate *update, char *image, BwsPageRef *ref)
{
	const BwsStore *store = update->store;
	BwsBlockList *allocated = &update->allocated;
	BwsWalRecord record;

	bwt_check_for_interrupts();
	if (update->pages_written++ == 0)
		set_may_have_leaks(update);
	if (update->allocated_used == allocated->count)
	{
		bws_space_allocate(store,
						   Min(1 + update->pages_written / 8, BWS_MAX_EXTENT),
						   allocated);
		update->allocated_used = 0;
	}

	bws_page_get_header(image)->block = ref->block =
		allocated->blocks[update->allocated_used++];
	bws_page_get_header(image)->version = ref->page_version =
		update->manifest.version + 1;
	bws_wal_begin(&record, store->rel, MAIN_FORKNUM);
	bws_wal_add_image(
		&record,
		bws_lock_new_page(store, MAIN_FORKNUM, ref->block,
						  allocated->blocks[allocated->count - 1] + 1),
		image);
	bws_wal_commit(&record);
}

void
bws_update_free_block(BwsManifestUpdate *update, BlockNumber block)
{
	if (update->freed_count == update->freed_capacity)
	{
		update->freed_capacity *= 2;
		update->freed_blocks = repalloc_huge(
			update->freed_blocks, update->freed_capacity * sizeof(BlockNumber));
	}
	update->freed_blocks[update->freed_count++] = block;
}

BwsRun *
bws_update_find_run(BwsManifestUpdate *update, uint64 id)
{
	for (uint32 i = 0; i < update->manifest.run_count; i++)
		if (update->manifest.runs[i].id == id)
			return &update->manifest.runs[i];
	return NULL;
}

void
bws_update_put_run(BwsManifestUpdate *update, const BwsRun *run)
{
	BwsManifest *manifest = &update->manifest;
	BwsRun *slot = bws_update_find_run(update, run->id);

	if (run->root.page_count == 0)
	{
		if (slot != NULL)
			*slot = manifest->runs[--manifest->run_count];
		return;
	}
	if (slot == NULL && manifest->run_count == BWS_MAX_RUNS)
		elog(ERROR, "bwtree index \"%s\" has too many runs",
			 RelationGetRelationName(update->store->rel));
	if (slot == NULL)
		slot = &manifest->runs[manifest->run_count++];
	*slot = *run;
}

static void
delete_update_context(BwsManifestUpdate *update)
{
	MemoryContextSwitchTo(update->outer_context);
	MemoryContextDelete(update->context);
}

/*
 * The first bws_manifest_write() is the commit point.  Blocks are freed only
 * after it, so a reader that finds a reused page also finds a new manifest
 * version (I9).
 */
void
bws_update_publish(BwsManifestUpdate *update)
{
	if (update->pages_written > 0)
		bwt_run_test_point("step-written");
	while (update->allocated_used < update->allocated.count)
		bws_update_free_block(
			update, update->allocated.blocks[update->allocated_used++]);
	update->manifest.version++;
	update->manifest.may_have_leaks = update->freed_count > 0;
	bws_manifest_write(update->store, &update->manifest);

	if (update->freed_count > 0)
	{
		bwt_run_test_point("step-published");
		bws_space_free(update->store, update->freed_blocks,
					   update->freed_count);
		update->manifest.may_have_leaks = false;
		bws_manifest_write(update->store, &update->manifest);
	}
	delete_update_context(update);
}

void
bws_update_discard(BwsManifestUpdate *update)
{
	Assert(update->pages_written == 0 && update->freed_count == 0);
	delete_update_context(update);
}
