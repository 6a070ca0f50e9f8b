/*
 * relocate.c
 *	  Moves pages towards the start of the file, and truncates its free end.
 *
 * Allocation takes the lowest free blocks, so a page is moved by writing it
 * again.  That is an ordinary manifest update, which readers and recovery
 * already handle (I9, I10).  Nothing here compares keys.
 */
#include "postgres.h"

#include "catalog/storage.h"
#include "storage/lmgr.h"
#include "utils/rel.h"

#include "src/common/injection_point.h"
#include "src/storage/format.h"
#include "src/storage/manifest_update.h"
#include "src/storage/meta.h"
#include "src/storage/relocate.h"
#include "src/storage/run/run_fetch.h"
#include "src/storage/run/run_format.h"
#include "src/storage/run/run_walk.h"
#include "src/storage/run/run_writer.h"
#include "src/storage/space.h"

typedef struct Relocation
{
	BwsManifestUpdate *update;
	BwsRunReader reader;
	BlockNumber limit;
	bool has_high_page;
	BwsRunWriter *writer;
} Relocation;

static bool
find_high_page(void *arg, const BwsChild *child, uint32 level,
			   bool is_fully_in_range)
{
	Relocation *relocation = arg;

	relocation->has_high_page |= child->ref.block >= relocation->limit;
	return !relocation->has_high_page;
}

/* Directory pages are always rewritten, which also compacts them. */
static bool
move_page_if_high(void *arg, const BwsChild *child, uint32 level,
				  bool is_fully_in_range)
{
	Relocation *relocation = arg;
	BwsChild moved = *child;
	PGAlignedBlock page;

	if (level > 0)
	{
		bws_update_free_block(relocation->update, child->ref.block);
		return true;
	}
	if (child->ref.block >= relocation->limit &&
		bws_run_page_copy(&relocation->reader, &child->ref, 0, page.data))
	{
		bws_update_write_page(relocation->update, page.data, &moved.ref);
		bws_update_free_block(relocation->update, child->ref.block);
	}
	bws_writer_share_page(relocation->writer, &moved);
	return true;
}

static void
relocate_range(Relocation *relocation, BwsPageRange *range)
{
	BwsRun *run = &range->run;

	relocation->writer = bws_writer_create(relocation->update);
	bws_writer_share_range(relocation->writer, run, 0, range->first_page);
	bws_run_walk(&relocation->reader, run, range->first_page, range->end_page,
				 move_page_if_high, relocation);
	bws_writer_share_range(relocation->writer, run, range->end_page,
						   run->root.page_count);
	bws_writer_finish(relocation->writer, run);
}

bool
bws_relocate_step(const BwsStore *store, BwsPass *pass, BlockNumber limit,
				  uint32 max_pages)
{
	BwsManifestUpdate update;
	Relocation relocation = {.update = &update, .limit = limit};
	BwsPageRange range;
	bool found;

	bws_update_begin(&update, store);

	/* A moved page has a new version, which would reveal its hidden entries. */
	if (update.manifest.dead_map.set_count > 0)
		elog(ERROR, "cannot move pages of bwtree index \"%s\" before a purge",
			 RelationGetRelationName(store->rel));
	if ((found = bws_pass_find_next_range(pass, &update.manifest, max_pages,
										  &range)))
	{
		relocation.reader = bws_update_make_reader(&update);
		bws_run_walk(&relocation.reader, &range.run, range.first_page,
					 range.end_page, find_high_page, &relocation);
		if (relocation.has_high_page)
			relocate_range(&relocation, &range);
		bws_pass_advance(pass, &range);
	}
	if (relocation.has_high_page)
		bws_update_publish(&update);
	else
		bws_update_discard(&update);
	return found;
}

uint64
bws_advance_vacuum_log_position(const BwsStore *store)
{
	BwsManifestUpdate update;
	BwsMeta meta;
	uint64 page_count;

	bws_update_begin(&update, store);
	bws_meta_read(store, &meta);
	page_count = meta.log_tail.sequence_number - update.manifest.log_vacuumed;
	update.manifest.log_vacuumed = meta.log_tail.sequence_number;
	if (page_count > 0)
		bws_update_publish(&update);
	else
		bws_update_discard(&update);
	return page_count;
}

/*
 * Every reachable block is marked as used, so nothing refers to a truncated
 * block.  A crash before RelationTruncate() leaves only a longer file.
 */
BlockNumber
bws_truncate_file(const BwsStore *store)
{
	BlockNumber size = RelationGetNumberOfBlocks(store->rel);
	BlockNumber end = bws_space_find_end(store);

	Assert(CheckRelationLockedByMe(store->rel, AccessExclusiveLock, true));
	if (end >= size)
		return size;
	bws_space_drop_maps(store, end);
	bwt_run_test_point("shrink-truncate");
	RelationTruncate(store->rel, end);
	return end;
}
