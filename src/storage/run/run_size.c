/*
 * run_size.c
 *	  Measures the runs, for inspection.
 */
#include "postgres.h"

#include "src/storage/meta.h"
#include "src/storage/run/run_fetch.h"
#include "src/storage/run/run_format.h"
#include "src/storage/run/run_size.h"
#include "src/storage/run/run_walk.h"

static bool
count_directory_page(void *arg, const BwsChild *child, uint32 level,
					 bool is_fully_in_range)
{
	BwsRunSize *size = arg;

	size->pages++;
	return level > 1;
}

uint32
bws_get_run_sizes(const BwsStore *store, BwsRunSize sizes[BWS_MAX_RUNS])
{
	for (;;)
	{
		BwsMeta meta;
		BwsRunReader reader;

		bws_meta_read(store, &meta);
		reader = bws_make_reader(store, &meta.manifest);
		for (uint32 i = 0; i < meta.manifest.run_count && !reader.is_stale; i++)
		{
			const BwsRun *run = &meta.manifest.runs[i];

			sizes[i] = (BwsRunSize){*run, run->root.page_count};
			bws_run_walk(&reader, run, 0, run->root.page_count,
						 count_directory_page, &sizes[i]);
		}
		if (!reader.is_stale)
			return meta.manifest.run_count;
	}
}
