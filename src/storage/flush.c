/*
 * flush.c
 *	  Adds runs: from a build, or from the log.
 */
#include "postgres.h"

#include "bwtree_core/entry.h"
#include "src/sort/sort.h"
#include "src/sort/sort_by_reference.h"
#include "src/storage/flush.h"
#include "src/storage/log.h"
#include "src/storage/manifest_update.h"
#include "src/storage/page.h"
#include "src/storage/run/run_writer.h"

/* The maximum number of pages that a flush retains before the new log_start. */
#define MAX_RETAINED_LOG_PAGES 32

static void
write_run(BwsManifestUpdate *update, BwsStream *sorted)
{
	BwsRunWriter *writer = bws_writer_create(update);
	BwsRun run = {.id = update->manifest.next_run_id++};
	BwEntry entry;

	while (sorted->next(sorted, &entry))
		bws_writer_add_entry(writer, &entry);
	bws_writer_finish(writer, &run);
}

void
bws_add_run(const BwsStore *store, BwsStream *sorted)
{
	BwsManifestUpdate update;

	bws_update_begin(&update, store);
	write_run(&update, sorted);
	if (update.pages_written > 0)
		bws_update_publish(&update);
	else
		bws_update_discard(&update);
}

static bool
add_to_sorter(void *arg, const BwEntry *entry)
{
	bws_sorter_add(arg, entry);
	return true;
}

static bool
add_to_reference_sorter(void *arg, const BwEntry *entry)
{
	bws_reference_sorter_add(arg, entry);
	return true;
}

/* Sorts the entries from log_start to limit, and moves log_start past them. */
static BwsStream *
sort_log(BwsManifestUpdate *update, uint64 limit, BwsStream *reference_stream)
{
	const BwsStore *store = update->store;
	void *sorter = reference_stream != NULL
					   ? (void *) bws_reference_sorter_create(&store->order)
					   : (void *) bws_sorter_create(&store->order);

	if (bws_log_read(store, &update->manifest.log_start, limit,
					 reference_stream != NULL ? add_to_reference_sorter
											  : add_to_sorter,
					 sorter) != BWS_LOG_DONE)
		bws_report_corruption(store, BWS_META_BLOCK,
							  "The log's start has moved.  Expected to read up "
							  "to log number " UINT64_FORMAT
							  ", found a freed page at " UINT64_FORMAT ".",
							  limit,
							  bws_get_log_number(&update->manifest.log_start));
	return reference_stream != NULL
			   ? bws_reference_sorter_sort(sorter, reference_stream)
			   : bws_sorter_sort(sorter);
}

static void
free_log_page(void *arg, BlockNumber block)
{
	bws_update_free_block(arg, block);
}

/*
 * One manifest update adds the run and advances log_start, so every entry is
 * always in either the live log or a run.
 */
uint64
bws_flush_log(const BwsStore *store, uint64 limit, uint64 max_bytes,
			  bool retain_recent_pages, BwsStream *reference_stream)
{
	BwsManifestUpdate update;
	BwsManifest *manifest = &update.manifest;
	BwsLogPos old_start;
	uint64 start;
	uint64 retain_from;

	Assert(max_bytes > 0);
	bws_update_begin(&update, store);
	old_start = manifest->log_start;
	start = bws_get_log_number(&old_start);
	if (start < limit)
		write_run(&update,
				  sort_log(&update, start + Min(limit - start, max_bytes),
						   reference_stream));

	retain_from = manifest->log_start.sequence_number;
	if (retain_recent_pages)
		retain_from -= Min((retain_from - old_start.sequence_number) / 4 + 1,
						   MAX_RETAINED_LOG_PAGES);
	bws_log_walk(store, &manifest->log_retained, retain_from, free_log_page,
				 &update);
	if (update.pages_written > 0 || update.freed_count > 0)
		bws_update_publish(&update);
	else
		bws_update_discard(&update);
	return bws_get_log_number(&manifest->log_start);
}
