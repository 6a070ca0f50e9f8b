/*
 * run_merge.c
 *	  Merges runs, a bounded step at a time.
 *
 * Each step moves the lowest entries of the inputs to the end of the output,
 * and frees the input pages behind them.  Between steps the inputs and the
 * output are ordinary runs, so readers and VACUUM need no knowledge of merges,
 * and a merge resumes from the metapage after a crash.
 *
 * No hidden entry reaches the output.  So a merge of all runs is a purge: when
 * it ends, the dead-TID sets that preceded it are freed.
 */
#include "postgres.h"

#include "bwtree_core/entry.h"
#include "src/sort/stream.h"
#include "src/sort/stream_merge.h"
#include "src/storage/dead/dead_lookup.h"
#include "src/storage/dead/dead_map.h"
#include "src/storage/dead/purge_plan.h"
#include "src/storage/format.h"
#include "src/storage/manifest_update.h"
#include "src/storage/merge_plan.h"
#include "src/storage/meta.h"
#include "src/storage/run/run_cursor.h"
#include "src/storage/run/run_fetch.h"
#include "src/storage/run/run_format.h"
#include "src/storage/run/run_group.h"
#include "src/storage/run/run_page.h"
#include "src/storage/run/run_writer.h"
#include "src/storage/run_merge.h"

/* The number of shared pages that cost about as much as one written page. */
#define SHARED_PAGES_PER_WRITE 8

/*
 * A step frees its input only when it ends, and the file keeps that space.  So
 * a step is at most a fraction of the runs.
 */
#define MIN_STEPS_PER_INDEX 16
#define MIN_STEP_PAGES 16

typedef struct MergeInput
{
	BwsRunCursor cursor; /* must be first: streams are cast to it */
	BwsRun run;
} MergeInput;

typedef struct MergeState
{
	BwsManifestUpdate *update;
	BwsRunReader reader;
	BwsRunWriter *writer;
	BwsStreamMerger merger;
	MergeInput *inputs;
	int input_count;
	uint32 pages_shared;
	uint32 pages_consumed; /* input pages that were not shared */
} MergeState;

static uint32
get_work_done(const MergeState *merge)
{
	/* Input pages whose entries are all hidden cause no write. */
	return Max(merge->update->pages_written, merge->pages_consumed) +
		   merge->pages_shared / SHARED_PAGES_PER_WRITE;
}

/* Resumes a partial output run, and reopens its last page to fill it. */
static void
resume_output(MergeState *merge, const BwsRun *output)
{
	uint32 last_page = output->root.page_count - 1;

	bws_writer_share_range(merge->writer, output, 0, last_page);
	bws_writer_reopen_page(merge->writer, output, last_page);
}

static void
open_inputs(MergeState *merge, uint64 output_id)
{
	const BwsManifest *manifest = &merge->update->manifest;

	merge->inputs = palloc(manifest->run_count * sizeof(MergeInput));
	bws_merger_init(&merge->merger, &merge->update->store->order, BW_FORWARD);
	for (uint32 i = 0; i < manifest->run_count; i++)
	{
		MergeInput *input = &merge->inputs[merge->input_count];

		if (manifest->runs[i].merge_into != output_id)
			continue;
		merge->input_count++;
		input->run = manifest->runs[i];
		bws_cursor_open(&input->cursor, &merge->reader, &input->run, BW_FORWARD,
						NULL, NULL, NULL);
		input->cursor.keeps_hidden = true;
		bws_add_merge_input(&merge->merger, &input->cursor.stream);
	}
}

static bool
has_hidden_entries(MergeState *merge, const char *page)
{
	bool is_hidden[BWS_PAGE_ENTRIES];
	uint32 entry_count;

	return bws_may_hide_entries(&merge->reader,
								bws_page_get_header(page)->version) &&
		   bws_find_hidden_entries(&merge->reader, page, is_hidden,
								   &entry_count) > 0;
}

/* entry is the last that cursor returned. */
static inline void
add_unless_hidden(MergeState *merge, BwsRunWriter *writer,
				  const BwsRunCursor *cursor, const BwEntry *entry)
{
	if (bws_cursor_is_at_hidden_entry(cursor))
		bws_update_count_purged(merge->update, 1);
	else
		bws_writer_add_entry(writer, entry);
}

/*
 * Moves the top input's current page to the output without rewriting it, unless
 * it is underfull, overlaps another input, or has hidden entries.
 */
static bool
try_share_page(MergeState *merge, BwsRunCursor *cursor)
{
	const BwsStore *store = merge->update->store;
	BwsGroup *group = &cursor->group;
	BwsGroup last_group;
	PGAlignedBlock page;
	BwsChild child;
	BwEntry next_other_entry;
	bool has_other_input =
		bws_merger_peek_next_other_entry(&merge->merger, &next_other_entry);

	if (has_other_input &&
		bw_entry_compare(&store->order, &group->entries[group->count - 1],
						 &next_other_entry) >= 0)
		return false;
	if (!bws_run_page_copy(&merge->reader, &cursor->path[0].ref, 0,
						   page.data) ||
		bws_page_is_underfull(page.data))
		return false;
	bws_group_decode(store, page.data, bws_page_get_count(page.data) - 1,
					 &last_group);
	if (has_other_input &&
		bw_entry_compare(&store->order,
						 &last_group.entries[last_group.count - 1],
						 &next_other_entry) >= 0)
		return false;

	if (has_hidden_entries(merge, page.data) ||
		!bws_run_page_copy(&merge->reader, &cursor->path[1].ref, 1, page.data))
		return false;
	child = bws_child_decode(store, page.data, cursor->path[1].index);
	bws_writer_share_page(merge->writer, &child);
	bws_cursor_skip_page(cursor);
	merge->pages_shared++;
	return true;
}

/*
 * Moves entries and pages from the inputs to the output.  After max_pages of
 * work, stops at the next entry that begins an input page.
 */
static void
move_entries(MergeState *merge, uint32 max_pages)
{
	uint32 work_limit = get_work_done(merge) + max_pages;
	BwsStream *top;
	BwEntry entry;

	while ((top = bws_merger_peek_entry(&merge->merger, &entry)) != NULL)
	{
		BwsRunCursor *cursor = (BwsRunCursor *) top;

		if (likely(!bws_cursor_is_at_page_start(cursor)))
			add_unless_hidden(merge, merge->writer, cursor, &entry);
		else if (get_work_done(merge) >= work_limit)
			break;
		else if (!try_share_page(merge, cursor))
		{
			/* trim_input() rewrites the entries that this step leaves. */
			bws_update_free_block(merge->update, cursor->path[0].ref.block);
			merge->pages_consumed++;
			add_unless_hidden(merge, merge->writer, cursor, &entry);
		}
		bws_merger_advance(&merge->merger);
	}
}

/* Replaces an input by the part of it that has not been moved. */
static void
trim_input(MergeState *merge, MergeInput *input)
{
	BwsRunCursor *cursor = &input->cursor;
	BwsRunWriter *writer;
	BwsRun remainder = input->run;
	uint32 consumed_pages = cursor->pages_entered;

	if (bws_cursor_is_at_page_start(cursor) && --consumed_pages == 0)
		return;

	writer = bws_writer_create(merge->update);
	if (!cursor->is_last_group)
	{
		BwEntry entry = cursor->group.entries[cursor->next_index - 1];

		while (!bws_cursor_is_at_page_start(cursor))
		{
			add_unless_hidden(merge, writer, cursor, &entry);
			if (!cursor->stream.next(&cursor->stream, &entry))
				break;
		}
	}
	bws_update_free_directory(merge->update, &input->run, 0, consumed_pages);
	bws_writer_share_range(writer, &input->run, consumed_pages,
						   input->run.root.page_count);
	bws_writer_finish(writer, &remainder);
}

static void
finish_purge_if_merged(BwsManifestUpdate *update)
{
	const BwsManifest *manifest = &update->manifest;
	const BwsDeadMap *map = &manifest->dead_map;

	if (manifest->run_count == 0)
		bws_free_dead_sets(update, manifest->version);
	else if (map->purge_run_id != 0 &&
			 bws_count_input_pages(manifest, map->purge_run_id) == 0)
		bws_free_dead_sets(update, map->purge_version);
}

/*
 * One manifest update extends the output run and replaces each input by its
 * unconsumed remainder.  An input that is fully consumed is removed.
 */
uint32
bws_merge_step(const BwsStore *store, uint64 vacuum_run_limit, uint32 max_pages)
{
	BwsManifestUpdate update;
	MergeState merge = {.update = &update};
	BwsRun output = {};
	const BwsRun *partial_output;

	Assert(max_pages > 0);
	bws_update_begin(&update, store);
	output.id = bws_plan_merge(&update.manifest, vacuum_run_limit);
	if (output.id == 0)
	{
		bws_update_discard(&update);
		return 0;
	}

	max_pages = (uint32) Min(max_pages, bws_count_run_pages(&update.manifest) /
												MIN_STEPS_PER_INDEX +
											MIN_STEP_PAGES);
	merge.reader = bws_update_make_reader(&update);
	merge.writer = bws_writer_create(&update);
	if ((partial_output = bws_update_find_run(&update, output.id)) != NULL)
		resume_output(&merge, partial_output);
	open_inputs(&merge, output.id);
	move_entries(&merge, max_pages);

	for (int i = 0; i < merge.input_count; i++)
	{
		trim_input(&merge, &merge.inputs[i]);
		bws_cursor_close(&merge.inputs[i].cursor);
	}
	bws_writer_finish(merge.writer, &output);
	finish_purge_if_merged(&update);
	bws_update_publish(&update);
	return get_work_done(&merge);
}

bool
bws_merge_is_due(const BwsStore *store, uint64 vacuum_run_limit)
{
	BwsMeta meta;

	bws_meta_read(store, &meta);
	return bws_plan_merge(&meta.manifest, vacuum_run_limit) != 0;
}

void
bws_start_full_merge(const BwsStore *store, uint64 vacuum_run_limit)
{
	BwsManifestUpdate update;

	bws_update_begin(&update, store);
	if (bws_plan_full_merge(&update.manifest, vacuum_run_limit))
		bws_update_publish(&update);
	else
		bws_update_discard(&update);
}
