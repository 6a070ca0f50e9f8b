/*
 * merge_plan.c
 *	  Decides which runs to merge.
 *
 * Runs of similar size are merged a few at a time, so that an entry is
 * rewritten a number of times that is logarithmic in the size of the index.
 */
#include "postgres.h"

#include "src/storage/dead/purge_plan.h"
#include "src/storage/merge_plan.h"

#define MIN_MERGE_INPUTS 4
#define TARGET_MAX_RUNS 8

/* Runs of fewer than MIN_RUN_WEIGHT pages all count as that size. */
#define MIN_RUN_WEIGHT 4

static uint64
get_weight(const BwsRun *run)
{
	return Max(run->root.page_count, MIN_RUN_WEIGHT);
}

static int
compare_weights(const void *a, const void *b)
{
	uint64 left = get_weight(*(BwsRun *const *) a);
	uint64 right = get_weight(*(BwsRun *const *) b);

	return (left > right) - (left < right);
}

uint64
bws_count_input_pages(const BwsManifest *manifest, uint64 output_id)
{
	uint64 page_count = 0;

	for (uint32 i = 0; i < manifest->run_count; i++)
		if (manifest->runs[i].merge_into == output_id)
			page_count += manifest->runs[i].root.page_count;
	return page_count;
}

/* Returns how many of the smallest runs to merge.  runs is sorted by weight. */
static int
choose_inputs(BwsRun *const *runs, int count, bool exceeds_run_limit)
{
	for (int first = 0; first < count; first++)
	{
		uint64 total = get_weight(runs[first]);
		int end = first + 1;

		while (end < count && 2 * get_weight(runs[end]) <= 3 * total)
			total += get_weight(runs[end++]);
		if (end - first >= (count > TARGET_MAX_RUNS ? 2 : MIN_MERGE_INPUTS))
			return end;
	}
	return count > TARGET_MAX_RUNS || (exceeds_run_limit && count > 1) ? 2 : 0;
}

static void
start_merge(BwsManifest *manifest, BwsRun *const *inputs, int count)
{
	for (int i = 0; i < count; i++)
		inputs[i]->merge_into = manifest->next_run_id;
	manifest->next_run_id += count > 0;
}

uint64
bws_plan_merge(BwsManifest *manifest, uint64 vacuum_run_limit)
{
	BwsRun *idle_runs[BWS_MAX_RUNS];
	int count = 0;
	uint64 best_id = 0;

	if (vacuum_run_limit == 0 && bws_is_purge_due(manifest))
		bws_plan_full_merge(manifest, vacuum_run_limit);
	for (uint32 i = 0; i < manifest->run_count; i++)
	{
		BwsRun *run = &manifest->runs[i];

		if (run->id >= vacuum_run_limit && run->merge_into == 0 &&
			bws_count_input_pages(manifest, run->id) == 0)
			idle_runs[count++] = run;
	}
	qsort(idle_runs, count, sizeof(BwsRun *), compare_weights);
	start_merge(manifest, idle_runs,
				choose_inputs(idle_runs, count,
							  manifest->run_count >= BWS_SOFT_RUN_LIMIT));

	/*
	 * Choose the merge with the least input left, so a long one delays no
	 * other.
	 */
	for (uint32 i = 0; i < manifest->run_count; i++)
	{
		uint64 id = manifest->runs[i].merge_into;

		if (id != 0 && id >= vacuum_run_limit &&
			(best_id == 0 || bws_count_input_pages(manifest, id) <
								 bws_count_input_pages(manifest, best_id)))
			best_id = id;
	}
	return best_id;
}

bool
bws_plan_full_merge(BwsManifest *manifest, uint64 vacuum_run_limit)
{
	BwsDeadMap *map = &manifest->dead_map;
	bool is_purge = map->set_count > 0 && vacuum_run_limit == 0;
	BwsRun *inputs[BWS_MAX_RUNS];
	int count = 0;

	for (uint32 i = 0; i < manifest->run_count; i++)
		if (manifest->runs[i].id >= vacuum_run_limit)
			inputs[count++] = &manifest->runs[i];
	if (count < (is_purge ? 1 : 2))
		return false;
	start_merge(manifest, inputs, count);
	if (is_purge)
	{
		map->purge_version = manifest->version;
		map->purge_run_id = inputs[0]->merge_into;
	}
	return true;
}

uint64
bws_count_pending_merge_pages(const BwsManifest *manifest,
							  uint64 vacuum_run_limit)
{
	BwsManifest planned = *manifest;
	uint64 page_count = 0;

	bws_plan_merge(&planned, vacuum_run_limit);
	for (uint32 i = 0; i < planned.run_count; i++)
		if (planned.runs[i].merge_into != 0)
			page_count += planned.runs[i].root.page_count;
	return page_count;
}
