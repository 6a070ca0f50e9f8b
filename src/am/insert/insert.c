/*
 * insert.c
 *	  Inserts an entry: into the tree at once, into the log by commit.
 */
#include "postgres.h"

#include "bwtree_core/tree.h"
#include "src/am/insert/bottom_up.h"
#include "src/am/insert/insert.h"
#include "src/am/insert/insert_publish.h"
#include "src/am/insert/unique.h"
#include "src/common/tid.h"
#include "src/index/handle.h"
#include "src/index/predicate_lock.h"
#include "src/index/write_throttle.h"
#include "src/key/key.h"
#include "src/shmem/epoch.h"

static bool
needs_unique_check(const BwtIndex *index, const bool *isnull,
				   IndexUniqueCheck check_mode)
{
	if (check_mode == UNIQUE_CHECK_NO)
		return false;
	if (!index->store.rel->rd_index->indnullsnotdistinct)
		for (int i = 0; i < index->keys->nkeyatts; i++)
			if (isnull[i])
				return false;
	return true;
}

/*
 * Without a unique check, an attempt fails only if the cache is full, and
 * bwt_end_insert_attempt() then frees memory for the next.  The check for
 * serializable conflicts follows the insert; predicate_lock.h says why.
 */
bool
bwt_insert(Relation rel, Datum *values, bool *isnull, ItemPointer tid,
		   Relation heap, IndexUniqueCheck check_mode, bool index_unchanged,
		   IndexInfo *index_info)
{
	BwtIndex *index = bwt_index_open(rel);
	uint8 key[BW_MAX_KEY];
	BwtInsert insert;
	bool is_unique = check_mode != UNIQUE_CHECK_NO;

	bwt_prevent_nested_write(rel);
	insert.index = index;
	insert.reclaim_attempt = 0;
	insert.entry =
		(BwEntry){key, bwt_key_form(index->keys, rel, values, isnull, key),
				  bwt_tid_pack(tid)};
	bwt_throttle_insert(index);

	if (needs_unique_check(index, isnull, check_mode))
		is_unique =
			bwt_insert_unique(&insert, heap, check_mode, values, isnull);
	else if (check_mode != UNIQUE_CHECK_EXISTING)
	{
		do
			bwt_begin_insert_attempt(&insert);
		while (!bwt_end_insert_attempt(
			&insert, bw_insert_entry(&insert.tree_context, &insert.entry,
									 insert.generation)));

		/* A unique check has killed the old versions already. */
		if (index_unchanged)
			bwt_delete_old_versions(index, heap, &insert.entry);
	}

	if (check_mode != UNIQUE_CHECK_EXISTING)
		bwt_predicate_check_insert(index, key, insert.entry.len);
	return is_unique;
}
