/*
 * insert_publish.c
 *	  Begins and ends one attempt to insert an entry into the tree.
 */
#include "postgres.h"

#include "bwtree_core/atomics.h"
#include "src/am/insert/insert_publish.h"
#include "src/common/injection_point.h"
#include "src/index/batch.h"
#include "src/index/tree_open.h"
#include "src/index/tree_state.h"
#include "src/shmem/counters.h"
#include "src/shmem/epoch.h"
#include "src/shmem/eviction.h"

/*
 * Reserving the batch and opening the tree may wait for locks, so both happen
 * outside the insert section.  The generation is read inside it (I12).
 */
void
bwt_begin_insert_attempt(BwtInsert *insert)
{
	BwtIndex *index = insert->index;

	for (;;)
	{
		insert->batch = bwt_batch_reserve(index, insert->entry.len);
		bwt_begin_insert_section(index->shared);
		if (likely(bwt_tree_find(index)))
			break;
		bwt_end_insert_section(index->shared);
		(void) bwt_tree_open(index, NULL);
	}
	insert->tree_context = index->tree_context;
	insert->tree_serial = bw_tree_get_serial(index->tree_context.tree);
	insert->generation = bw_load(&index->shared->generations.current);
}

bool
bwt_end_insert_attempt(BwtInsert *insert, BwStatus status)
{
	bool inserted = status == BW_OK || status == BW_EXISTS;

	if (inserted)
	{
		bwt_run_test_point("insert-published");
		bwt_batch_append(insert->batch, &insert->entry);
	}
	insert->index->tree_context = insert->tree_context;
	bwt_end_insert_section(insert->index->shared);

	if (inserted)
	{
		bwt_count_insert(&insert->index->pending_stats,
						 &insert->index->shared->counts);
		bwt_batch_release(insert->index, insert->batch);
	}
	if (status == BW_NO_MEMORY)
		bwt_cache_reclaim_memory(&insert->reclaim_attempt);
	else
		bwt_cache_trim_periodically();
	return inserted;
}
