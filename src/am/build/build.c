/*
 * build.c
 *	  Builds an index: scans the table, sorts, and writes a single run.
 *
 * The stages are joined by streams:
 *
 *	  scan -> spool -> [merge with the workers] -> [unique check] -> run
 *
 * A build touches neither the tree nor the log.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "bwtree_core/entry.h"
#include "src/am/build/build.h"
#include "src/am/build/build_abbrev.h"
#include "src/am/build/build_format.h"
#include "src/am/build/build_parallel.h"
#include "src/am/build/build_scan.h"
#include "src/am/build/build_state.h"
#include "src/am/build/build_unique.h"
#include "src/am/build/partition_check.h"
#include "src/index/file_reset.h"
#include "src/key/key.h"
#include "src/sort/external_sort.h"
#include "src/sort/stream.h"
#include "src/storage/create.h"
#include "src/storage/flush.h"
#include "src/storage/store.h"

#define PROGRESS_INTERVAL 1024

/* Reports the number of entries read from "input" as the build's progress. */
typedef struct ProgressStream
{
	BwsStream stream;
	BwsStream *input;
	int64 entry_count;
} ProgressStream;

char *
bwt_get_build_phase_name(int64 phase)
{
	switch (phase)
	{
		case BWT_PHASE_INITIALIZE:
			return "initializing";
		case BWT_PHASE_SCAN:
			return "scanning table";
		case BWT_PHASE_SORT:
			return "sorting live tuples";
		case BWT_PHASE_WRITE:
			return "loading tuples in tree";
		default:
			return NULL;
	}
}

static bool
read_next_with_progress(BwsStream *stream, BwEntry *entry)
{
	ProgressStream *progress = (ProgressStream *) stream;

	if (unlikely(progress->entry_count % PROGRESS_INTERVAL == 0))
	{
		CHECK_FOR_INTERRUPTS();
		pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE,
									 progress->entry_count);
	}
	progress->entry_count++;
	return progress->input->next(progress->input, entry);
}

/* Writes "sorted" as the index's only run, checking uniqueness if required. */
static void
write_run(BwtBuild *build, BwsStream *sorted)
{
	const int params[] = {
		PROGRESS_CREATEIDX_SUBPHASE, PROGRESS_CREATEIDX_TUPLES_TOTAL,
		PROGRESS_SCAN_BLOCKS_TOTAL, PROGRESS_SCAN_BLOCKS_DONE};
	const int64 values[] = {BWT_PHASE_WRITE, build->totals.entry_count, 0, 0};
	ProgressStream progress = {{read_next_with_progress}, sorted, 0};
	BwsStore store = {.rel = build->rel,
					  .order = build->keys->order,
					  .filter_len = build->keys->filter_len,
					  .compression = build->keys->compression,
					  .strategy = GetAccessStrategy(BAS_BULKWRITE)};

	if (build->info->ii_Unique)
		progress.input = bwt_build_check_unique(build, sorted);

	pgstat_progress_update_multi_param(lengthof(params), params, values);
	bws_add_run(&store, &progress.stream);
	pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE,
								 build->totals.entry_count);
}

static void
fill_index(BwtBuild *build)
{
	BwtParallelBuild *parallel_build = bwt_begin_parallel_build(build);
	BwsStream *sorted =
		parallel_build != NULL
			? bwt_scan_and_sort_in_parallel(parallel_build, build)
			: bwt_scan_and_sort_table(build, NULL, maintenance_work_mem);
	int worker_count = 0;

	if (build->totals.entry_count > 0)
		write_run(build, bwt_strip_abbrev_keys(build->abbreviator, sorted));
	bws_spool_close(build->spool);
	if (parallel_build != NULL)
		worker_count = bwt_end_parallel_build(parallel_build);

	elog(DEBUG1,
		 "built bwtree index \"%s\": %lld entries, %d workers, %lld spills",
		 RelationGetRelationName(build->rel),
		 (long long) build->totals.entry_count, worker_count,
		 (long long) build->totals.spill_count);
}

static void
create_file(Relation rel, ForkNumber fork, const BwtKeyDesc *keys)
{
	bws_create_file(rel, fork, bwt_choose_format_version(rel, keys),
					keys->encodings);
}

IndexBuildResult *
bwt_build_index(Relation heap, Relation rel, IndexInfo *info)
{
	IndexBuildResult *result = palloc(sizeof(IndexBuildResult));
	BwtBuild build = {.heap = heap, .rel = rel, .info = info};
	MemoryContext context;
	MemoryContext old_context;

	bwt_invalidate_index_file(rel);
	bwt_check_unique_on_partition(heap, rel);
	if (RelationGetNumberOfBlocks(rel) != 0)
		elog(ERROR, "index \"%s\" already contains data",
			 RelationGetRelationName(rel));

	context = AllocSetContextCreate(CurrentMemoryContext, "bwtree build",
									ALLOCSET_DEFAULT_SIZES);
	old_context = MemoryContextSwitchTo(context);
	build.keys = bwt_key_desc_create(rel);
	create_file(rel, MAIN_FORKNUM, build.keys);
	fill_index(&build);
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(context);

	info->ii_BrokenHotChain = build.totals.has_broken_hot_chain;
	result->heap_tuples = build.totals.row_count;
	result->index_tuples = (double) build.totals.entry_count;
	return result;
}

void
bwt_build_empty_index(Relation rel)
{
	create_file(rel, INIT_FORKNUM, bwt_key_desc_create(rel));
}
