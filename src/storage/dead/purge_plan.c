/*
 * purge_plan.c
 *	  Estimates the hidden entries, and decides when to purge them.
 *
 * A purge rewrites the whole index, so it waits until it would free a fixed
 * share of it.  Each dead row then causes a bounded amount of rewriting.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "src/storage/dead/dead_lookup.h"
#include "src/storage/dead/dead_map.h"
#include "src/storage/dead/purge_plan.h"
#include "src/storage/manifest_update.h"
#include "src/storage/run/run_group.h"
#include "src/storage/run/run_walk.h"

/* Shares of the pages of the runs and the sets. */
#define PURGE_DEBT_RATIO 0.2
#define MAX_DEBT_RATIO 0.3
#define LARGE_VACUUM_RATIO 0.05

#define SAMPLE_PAGES 128
#define SAMPLE_GROUPS 256

uint64
bws_count_run_entries(const BwsManifest *manifest)
{
	uint64 count = 0;

	for (uint32 i = 0; i < manifest->run_count; i++)
		count += manifest->runs[i].root.entry_count;
	return count;
}

uint64
bws_count_run_pages(const BwsManifest *manifest)
{
	uint64 count = 0;

	for (uint32 i = 0; i < manifest->run_count; i++)
		count += manifest->runs[i].root.page_count;
	return count;
}

/* Returns the debt in pages, if the map had the given additions. */
static double
compute_debt(const BwsManifest *manifest, uint64 tid_count, uint64 entry_count,
			 double *total_pages)
{
	const BwsDeadMap *map = &manifest->dead_map;
	double run_pages = (double) bws_count_run_pages(manifest);
	double set_pages = (double) tid_count * sizeof(uint64) / BLCKSZ;
	double hidden_ratio = ((double) map->hidden_count + (double) entry_count) /
						  (double) Max(bws_count_run_entries(manifest), 1);

	for (uint64 i = 0; i < map->set_count; i++)
		set_pages += map->sets[i].page_count;
	*total_pages = Max(run_pages + set_pages, 1);
	return run_pages * Min(hidden_ratio, 1) + set_pages;
}

static double
get_debt_ratio(const BwsManifest *manifest, uint64 tid_count,
			   uint64 entry_count)
{
	double total_pages;
	double debt = compute_debt(manifest, tid_count, entry_count, &total_pages);

	return debt / total_pages;
}

uint64
bws_estimate_purge_debt(const BwsManifest *manifest)
{
	double total_pages;

	return (uint64) compute_debt(manifest, 0, 0, &total_pages);
}

bool
bws_is_purge_due(const BwsManifest *manifest)
{
	return manifest->dead_map.set_count > 0 &&
		   manifest->dead_map.purge_run_id == 0 &&
		   get_debt_ratio(manifest, 0, 0) >= PURGE_DEBT_RATIO;
}

/*
 * A small VACUUM leaves the purge to the worker, whose merge packs the pages
 * better, and lets standbys keep their trees.  A large one filters the runs,
 * which is faster, and frees the space before it returns.
 */
bool
bws_should_filter_runs(const BwsManifest *manifest, uint64 tid_count,
					   uint64 entry_count)
{
	double old_ratio = get_debt_ratio(manifest, 0, 0);

	/* Any set takes a page. */
	double new_ratio = get_debt_ratio(
		manifest, Max(tid_count, BLCKSZ / sizeof(uint64)), entry_count);

	return new_ratio >= MAX_DEBT_RATIO ||
		   (new_ratio >= PURGE_DEBT_RATIO &&
			new_ratio - old_ratio >= LARGE_VACUUM_RATIO);
}

typedef struct Sample
{
	BwsRunReader reader;
	uint32 groups_per_page;
	uint32 page_count;
	double entry_count;
	double hidden_count;
} Sample;

static bool
sample_page(void *arg, const BwsChild *child, uint32 level,
			bool is_fully_in_range)
{
	Sample *sample = arg;
	PGAlignedBlock page;
	uint32 group_count;
	uint32 tested_count = 0;
	uint32 hidden_count = 0;

	if (level > 0 ||
		!bws_run_page_copy(&sample->reader, &child->ref, 0, page.data))
		return true;
	group_count = bws_page_get_count(page.data);
	for (uint32 i = 0, count = Min(sample->groups_per_page, group_count);
		 i < count; i++)
	{
		uint64 tids[BWS_GROUP_ENTRIES];
		uint32 tid_count = bws_group_decode_tids(
			sample->reader.store, page.data,
			(i * group_count / count + sample->page_count) % group_count, tids);

		tested_count += tid_count;
		hidden_count += (uint32) pg_popcount32(bws_find_hidden_tids(
			&sample->reader, child->ref.page_version, tids, tid_count));
	}
	sample->page_count++;
	sample->entry_count += (double) child->ref.entry_count;
	sample->hidden_count +=
		(double) child->ref.entry_count * hidden_count / Max(tested_count, 1);
	return true;
}

/* The sampled pages are evenly spaced over all runs, taken end to end. */
void
bws_sample_hidden_entries(const BwsStore *store)
{
	BwsManifestUpdate update;
	BwsManifest *manifest = &update.manifest;
	Sample sample = {};
	uint64 page_count;
	uint64 stride;
	uint64 page_number;
	double estimate;

	bws_update_begin(&update, store);
	page_count = bws_count_run_pages(manifest);
	stride = page_count / SAMPLE_PAGES + 1;
	page_number = stride / 2;
	sample.reader = bws_update_make_reader(&update);
	sample.groups_per_page =
		(uint32) (SAMPLE_GROUPS / (page_count / stride + 1));
	for (uint32 i = 0; i < manifest->run_count; i++)
	{
		const BwsRun *run = &manifest->runs[i];

		for (; page_number < run->root.page_count; page_number += stride)
			bws_run_walk(&sample.reader, run, (uint32) page_number,
						 (uint32) page_number + 1, sample_page, &sample);
		page_number -= run->root.page_count;
	}
	estimate = (double) bws_count_run_entries(manifest) * sample.hidden_count /
			   Max(sample.entry_count, 1);
	manifest->dead_map.hidden_count = (uint64) Min(
		estimate, (double) bws_count_dead_tids(&manifest->dead_map));
	bws_update_publish(&update);
}
