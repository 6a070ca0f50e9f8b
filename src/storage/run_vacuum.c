/*
 * run_vacuum.c
 *	  Removes entries from the runs, by TID (I2).
 *
 * Nothing here compares keys: a pass saves a run id and a page number, which
 * stay valid because merges skip the runs below vacuum_run_limit.
 */
#include "postgres.h"

#include "src/storage/dead/dead_lookup.h"
#include "src/storage/dead/dead_map.h"
#include "src/storage/format.h"
#include "src/storage/manifest_update.h"
#include "src/storage/run/run_fetch.h"
#include "src/storage/run/run_format.h"
#include "src/storage/run/run_group.h"
#include "src/storage/run/run_walk.h"
#include "src/storage/run/run_writer.h"
#include "src/storage/run_vacuum.h"

/* A page that keeps MIN_SPLICE_BYTES is not combined with its neighbours. */
#define MIN_SPLICE_BYTES (BLCKSZ * 3 / 4)

typedef struct VacuumStep
{
	BwsVacuum *vacuum;
	BwsManifestUpdate *update;
	BwsRunReader reader;
	BwsPageRange range;
	BwsRunWriter *writer;	/* NULL until a page changes */
	uint32 page_number;		/* of the current data page */
	uint32 pages_submitted; /* passed to writer, changed or not */
	bool previous_changed;	/* the previous data page was rewritten */
	BlockNumber path[BWS_MAX_HEIGHT + 1]; /* to the current page */
} VacuumStep;

/* Which entries of a page are dead. */
typedef struct DeadEntries
{
	uint32 entry_count;
	uint32 dead_count;
	bool is_dead[BWS_PAGE_ENTRIES];
} DeadEntries;

/* A hidden entry's TID may have been reused, so is_dead is not asked. */
static void
find_dead_entries(VacuumStep *step, const char *page, DeadEntries *dead_entries)
{
	BwsVacuum *vacuum = step->vacuum;
	bool *is_dead = dead_entries->is_dead;
	uint32 hidden_count = bws_find_hidden_entries(&step->reader, page, is_dead,
												  &dead_entries->entry_count);
	uint32 removed_count = 0;

	for (uint32 index = 0;
		 vacuum->is_dead != NULL && index < bws_page_get_count(page); index++)
	{
		uint64 tids[BWS_GROUP_ENTRIES];
		uint32 count =
			bws_group_decode_tids(step->update->store, page, index, tids);

		for (uint32 i = 0; i < count; i++, is_dead++)
			if (!*is_dead)
				removed_count += *is_dead =
					vacuum->is_dead(vacuum->arg, tids[i]);
	}
	bws_update_count_purged(step->update, hidden_count);
	dead_entries->dead_count = hidden_count + removed_count;
	vacuum->entries_removed += removed_count;
	vacuum->entries_kept +=
		dead_entries->entry_count - dead_entries->dead_count;
}

/*
 * Passes all pages before the current one to the writer.  If the last of them
 * is underfull, it is reopened.
 */
static void
share_preceding_pages(VacuumStep *step)
{
	const BwsRun *run = &step->range.run;
	bool reopen = step->vacuum->previous_is_underfull &&
				  step->pages_submitted < step->page_number;

	if (step->writer == NULL)
		step->writer = bws_writer_create(step->update);
	bws_writer_share_range(step->writer, run, step->pages_submitted,
						   step->page_number - reopen);
	if (reopen)
		bws_writer_reopen_page(step->writer, run, step->page_number - 1);
}

static void
replace_page(VacuumStep *step, const BwsChild *child, const char *page,
			 const DeadEntries *dead_entries)
{
	uint32 remaining_bytes = 0;

	if (dead_entries->dead_count < dead_entries->entry_count)
		remaining_bytes =
			bws_page_get_end(page) *
			(dead_entries->entry_count - dead_entries->dead_count) /
			dead_entries->entry_count;
	share_preceding_pages(step);
	if (remaining_bytes >= MIN_SPLICE_BYTES &&
		!bws_writer_is_underfull(step->writer))
		bws_writer_splice_page(step->writer, child, page,
							   dead_entries->is_dead);
	else
		bws_writer_rewrite_page(step->writer, page, dead_entries->is_dead);
	step->pages_submitted = step->page_number + 1;
	step->vacuum->previous_is_underfull = bws_writer_is_underfull(step->writer);
}

/* Frees the directory pages above the current page, unless already freed. */
static void
free_path(VacuumStep *step)
{
	for (uint32 level = 1; level <= step->range.run.height; level++)
	{
		if (step->path[level] != InvalidBlockNumber)
			bws_update_free_block(step->update, step->path[level]);
		step->path[level] = InvalidBlockNumber;
	}
}

/*
 * Below a directory page that is being rewritten, passing the page to the
 * writer now saves share_preceding_pages() a walk.  An underfull page is
 * deferred, since it may be combined with the next.
 */
static void
keep_page(VacuumStep *step, const BwsChild *child, bool is_underfull)
{
	step->vacuum->previous_is_underfull = is_underfull;
	if (!is_underfull && step->path[1] == InvalidBlockNumber &&
		step->pages_submitted == step->page_number)
	{
		bws_writer_share_page(step->writer, child);
		step->pages_submitted++;
	}
}

static bool
vacuum_page(void *arg, const BwsChild *child, uint32 level,
			bool is_fully_in_range)
{
	VacuumStep *step = arg;
	PGAlignedBlock page;
	DeadEntries dead_entries;
	bool is_underfull;

	step->path[level] = child->ref.block;
	if (level > 0 ||
		!bws_run_page_copy(&step->reader, &child->ref, 0, page.data))
		return true;

	/* An underfull page is combined with a rewritten predecessor. */
	find_dead_entries(step, page.data, &dead_entries);
	is_underfull = bws_page_is_underfull(page.data);
	step->previous_changed =
		dead_entries.dead_count > 0 || (step->previous_changed && is_underfull);
	if (step->previous_changed)
	{
		replace_page(step, child, page.data, &dead_entries);
		free_path(step);
	}
	else
		keep_page(step, child, is_underfull);
	step->page_number++;
	return true;
}

/*
 * The writer is created at the first page with a dead entry, so a range without
 * one writes nothing.  Unchanged pages and subtrees are shared with the old
 * version of the run.
 */
bool
bws_vacuum_step(const BwsStore *store, BwsVacuum *vacuum, uint32 max_pages)
{
	BwsManifestUpdate update;
	VacuumStep step = {.vacuum = vacuum, .update = &update};
	BwsRun *run = &step.range.run;

	bws_update_begin(&update, store);
	if (!bws_pass_find_next_range(&vacuum->pass, &update.manifest, max_pages,
								  &step.range))
	{
		bws_update_discard(&update);
		return false;
	}
	step.reader = bws_update_make_reader(&update);
	step.page_number = step.range.first_page;

	bws_run_walk(&step.reader, run, step.range.first_page, step.range.end_page,
				 vacuum_page, &step);
	if (step.writer != NULL)
	{
		uint32 old_page_count = run->root.page_count;

		bws_writer_share_range(step.writer, run, step.pages_submitted,
							   old_page_count);
		bws_writer_finish(step.writer, run);
		vacuum->pages_freed +=
			old_page_count - Min(old_page_count, run->root.page_count);
	}
	if (step.writer != NULL)
		bws_update_publish(&update);
	else
		bws_update_discard(&update);
	bws_pass_advance(&vacuum->pass, &step.range);
	return true;
}

/* No set was added since the runs were reserved, and later runs need none. */
void
bws_finish_vacuum_pass(const BwsStore *store, const BwsVacuum *vacuum)
{
	BwsManifestUpdate update;

	bws_update_begin(&update, store);
	bws_free_dead_sets(&update, update.manifest.version);
	if (vacuum->is_dead != NULL)
	{
		update.manifest.vacuum_count++;
		update.manifest.dead_map.killed_count = 0;
	}
	bws_update_publish(&update);
}
