/*
 * dead_tids.c
 *	  Publishes dead-TID sets, where the extension's version allows them.
 */
#include "postgres.h"

#include "src/common/extension_version.h"
#include "src/index/dead/dead_tids.h"
#include "src/index/index_lock.h"
#include "src/index/old_snapshot.h"
#include "src/storage/dead/purge_plan.h"
#include "src/storage/meta.h"

uint32
bwt_get_dead_tid_limit(BwtIndex *index, BwsDeadSource source)
{
	BwsMeta meta;

	bws_meta_read(&index->store, &meta);
	if (meta.format_version < BWS_FORMAT_DEAD_SETS &&
		!bwt_is_extension_at_least(0, 2))
		return 0;
	return bws_get_dead_map_space(&meta.manifest, source);
}

bool
bwt_publish_dead_tids(BwtIndex *index, const BwsTidList *list,
					  BwsDeadSource source)
{
	BwsMeta meta;

	Assert(bwt_holds_index_lock(index, BWT_LOCK_COMPACTION));
	bwt_record_removal(index->shared);
	if (!bws_add_dead_set(&index->store, list, source, list->count))
		return false;

	bws_meta_read(&index->store, &meta);
	if (bws_is_purge_due(&meta.manifest) || bwt_is_partial_index(index))
		bws_sample_hidden_entries(&index->store);
	return true;
}

static int
compare_tids(const void *a, const void *b)
{
	uint64 left = *(const uint64 *) a;
	uint64 right = *(const uint64 *) b;

	return (left > right) - (left < right);
}

uint64 *
bwt_find_tid(const BwsTidList *list, uint64 tid)
{
	return bsearch(&tid, list->tids, list->count, sizeof(uint64), compare_tids);
}
