/*
 * unique.c
 *	  Inserts into a unique index (I14).
 *
 * The leaf version is read first, then every equal key is checked in the heap,
 * and the entry is published by a compare-and-swap against that version.  A
 * concurrent insert of an equal key changes the version, so the check is
 * repeated and finds it.  If equal keys could go to another leaf, one leaf's
 * version proves nothing, and inserters take the unique-key lock.
 *
 * The check runs in an insert section, which VACUUM waits for, so no TID that
 * it reads can be reused meanwhile.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "bwtree_core/cursor.h"
#include "src/am/insert/unique.h"
#include "src/common/tid.h"
#include "src/index/backing_store.h"
#include "src/index/dead/kill.h"
#include "src/index/index_lock.h"
#include "src/index/log_overlay.h"
#include "src/index/predicate_lock.h"
#include "src/index/tree_state.h"
#include "src/key/key.h"
#include "src/key/key_desc.h"
#include "src/shmem/epoch.h"
#include "src/shmem/registry.h"

typedef enum CheckResult
{
	CHECK_NO_CONFLICT,
	CHECK_DUPLICATE,
	CHECK_IN_PROGRESS /* depends on a transaction in progress */
} CheckResult;

typedef struct UniqueCheck
{
	BwtInsert *insert;
	Relation heap;
	IndexUniqueCheck mode;
	BwBound lower;
	BwBound upper;
	uint32 lookup_key_len;
	bool is_locked;
	ItemPointerData lock_tag;
	BwtLogOverlay *overlay; /* NULL until the unapplied log is scanned */

	/* Results of the last check_equal_keys(). */
	SnapshotData dirty_snapshot;
	ItemPointerData conflict_tid;
	bool found_self;
	uint32 dead_count;
	uint16 dead_positions[BW_CURSOR_ENTRIES]; /* positions in the cursor */
} UniqueCheck;

/* Inserts do not nest, so one cursor is enough. */
static BwCursor cursor;

static void
kill_dead_entries(UniqueCheck *check)
{
	for (uint32 i = 0; i < check->dead_count; i++)
		bwt_kill_entry_in_tree(check->insert->index,
							   &check->insert->tree_context,
							   &cursor.entries[check->dead_positions[i]]);
	check->dead_count = 0;
}

static bool
is_inserted_row_live(const UniqueCheck *check)
{
	ItemPointerData tid;

	bwt_tid_unpack(check->insert->entry.tid, &tid);
	return table_index_fetch_tuple_check(check->heap, &tid, SnapshotSelf, NULL);
}

static CheckResult
check_entry(UniqueCheck *check, uint32 position)
{
	bool all_dead = false;

	if (cursor.entries[position].tid == check->insert->entry.tid)
	{
		check->found_self = true;
		return CHECK_NO_CONFLICT;
	}
	bwt_tid_unpack(cursor.entries[position].tid, &check->conflict_tid);
	if (table_index_fetch_tuple_check(check->heap, &check->conflict_tid,
									  &check->dirty_snapshot, &all_dead))
		return TransactionIdIsValid(check->dirty_snapshot.xmin) ||
					   TransactionIdIsValid(check->dirty_snapshot.xmax)
				   ? CHECK_IN_PROGRESS
				   : CHECK_DUPLICATE;
	if (all_dead)
		check->dead_positions[check->dead_count++] = (uint16) position;
	return CHECK_NO_CONFLICT;
}

static BwtReadRange
get_equal_key_range(const UniqueCheck *check)
{
	return (BwtReadRange){&check->lower, &check->upper, BW_FORWARD,
						  check->lookup_key_len};
}

static CheckResult
check_equal_keys(UniqueCheck *check, bool needs_overlay)
{
	BwtReadRange range = get_equal_key_range(check);
	BwtBackingStore backing_store;
	CheckResult result = CHECK_NO_CONFLICT;

	Assert(bwt_is_in_insert_section(check->insert->index->shared));
	bwt_init_backing_store(&backing_store, check->insert->index);
	backing_store.lookup_key = check->lower.key;
	backing_store.lookup_key_len = check->lookup_key_len;
	backing_store.load_without_eviction = true;
	if (needs_overlay)
		bwt_attach_overlay(&backing_store, check->overlay, &range);
	check->dirty_snapshot = (SnapshotData){};
	InitDirtySnapshot(check->dirty_snapshot);

	bw_cursor_start(&cursor, &check->lower, &check->upper, BW_FORWARD);
	while (cursor.has_more && result == CHECK_NO_CONFLICT)
	{
		CHECK_FOR_INTERRUPTS();
		kill_dead_entries(check);
		bw_cursor_read(&cursor, &check->insert->tree_context,
					   &backing_store.base);
		for (uint32 i = 0; i < cursor.count && result == CHECK_NO_CONFLICT; i++)
			result = check_entry(check, i);
	}
	return result;
}

/*
 * Acquires the unique-key lock, whose tag is a hash of the key.  Without a
 * canonical form to hash, lookup_key_len is zero and one lock serves all keys.
 */
static void
lock_key(UniqueCheck *check)
{
	Assert(!check->is_locked && !bwt_is_in_epoch());
	ItemPointerSet(&check->lock_tag,
				   hash_bytes(check->lower.key, (int) check->lookup_key_len),
				   FirstOffsetNumber + BWT_LOCK_KIND_COUNT);
	bwt_lock_index_tuple(check->insert->index->store.rel, &check->lock_tag);
	check->is_locked = true;
}

static void
unlock_key_if_locked(UniqueCheck *check)
{
	if (!check->is_locked)
		return;
	UnlockTuple(check->insert->index->store.rel, &check->lock_tag,
				ExclusiveLock);
	check->is_locked = false;
}

static void
wait_for_conflicting_xact(UniqueCheck *check)
{
	const SnapshotData *dirty_snapshot = &check->dirty_snapshot;
	TransactionId xid = TransactionIdIsValid(dirty_snapshot->xmin)
							? dirty_snapshot->xmin
							: dirty_snapshot->xmax;

	Assert(!check->is_locked && !bwt_is_in_epoch());
	if (dirty_snapshot->speculativeToken != 0)
		SpeculativeInsertionWait(xid, dirty_snapshot->speculativeToken);
	else
		XactLockTableWait(xid, check->heap, &check->conflict_tid,
						  XLTW_InsertIndex);
}

static void
report_duplicate_key_error(const UniqueCheck *check, Datum *values,
						   bool *isnull)
{
	BwtInsert *insert = check->insert;
	Relation rel = insert->index->store.rel;
	char *key;

	/* Prefer a serialization failure if the key was read as absent. */
	bwt_predicate_check_insert(insert->index, insert->entry.key,
							   insert->entry.len);
	key = BuildIndexValueDescription(rel, values, isnull);
	ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
			errmsg("duplicate key value violates unique constraint \"%s\"",
				   RelationGetRelationName(rel)),
			key != NULL ? errdetail("Key %s already exists.", key) : 0,
			errtableconstraint(check->heap, RelationGetRelationName(rel)));
}

static void
report_missing_entry_error(const UniqueCheck *check)
{
	Relation rel = check->insert->index->store.rel;

	ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR),
			errmsg("failed to re-find tuple within index \"%s\"",
				   RelationGetRelationName(rel)),
			errhint("An index expression may not be immutable."),
			errtableconstraint(check->heap, RelationGetRelationName(rel)));
}

/* Copies the equal keys that the tree lacks, outside the insert section. */
static pg_noinline void
scan_unapplied_log(UniqueCheck *check)
{
	BwtReadRange range = get_equal_key_range(check);

	if (check->overlay == NULL)
	{
		check->overlay = palloc0(sizeof(BwtLogOverlay));
		check->overlay->context = AllocSetContextCreate(
			CurrentMemoryContext, "bwtree log overlay", ALLOCSET_SMALL_SIZES);
	}
	bwt_overlay_scan_log(check->overlay, check->insert->index, 0, &range,
						 BWT_OVERLAY_WHOLE_RANGE);
}

/*
 * Makes one attempt to check and insert.  Returns false if it must be repeated.
 */
static bool
try_unique_insert(UniqueCheck *check, CheckResult *result)
{
	BwtInsert *insert = check->insert;
	bool inserting = check->mode != UNIQUE_CHECK_EXISTING;
	BwStatus status = BW_CHANGED;
	BwLeafVersion leaf_version;
	bool needs_overlay;

	bwt_begin_insert_attempt(insert);
	needs_overlay = bwt_has_unapplied_log(insert->tree_context.tree, 0);
	if (unlikely(needs_overlay) &&
		(check->overlay == NULL ||
		 check->overlay->tree_serial != insert->tree_serial))
	{
		bwt_end_insert_attempt(insert, status);
		scan_unapplied_log(check);
		return false;
	}
	if (!bw_read_leaf_version(&insert->tree_context, &insert->entry,
							  &check->lower, &check->upper, &leaf_version) &&
		inserting && !check->is_locked)
	{
		bwt_end_insert_attempt(insert, status);
		lock_key(check);
		return false;
	}

	*result = leaf_version.range_is_empty && !needs_overlay
				  ? CHECK_NO_CONFLICT
				  : check_equal_keys(check, needs_overlay);

	/* A concurrent build can insert a dead row, which is no conflict. */
	if (*result == CHECK_DUPLICATE && check->mode != UNIQUE_CHECK_PARTIAL &&
		!is_inserted_row_live(check))
	{
		*result = CHECK_NO_CONFLICT;
		check->found_self = true;
	}

	if (*result != CHECK_NO_CONFLICT && check->mode != UNIQUE_CHECK_PARTIAL)
		inserting = false;
	if (inserting)
	{
		status = bw_insert_if_unchanged(&insert->tree_context, &insert->entry,
										insert->generation, &leaf_version);
		insert->tree_context.counts[BW_COUNT_RETRIES] += status == BW_CHANGED;
	}
	return bwt_end_insert_attempt(insert, status) || !inserting;
}

/* Runs after the insert, because deleting an entry changes the leaf version. */
static void
kill_remaining_dead_entries(UniqueCheck *check, uint64 tree_serial)
{
	for (uint32 i = 0; i < check->dead_count; i++)
		bwt_kill_entry(check->insert->index, tree_serial,
					   &cursor.entries[check->dead_positions[i]]);
	check->dead_count = 0;
}

/*
 * An attempt is repeated if the leaf changed, the cache was full, or an overlay
 * or the unique-key lock proved necessary.  After a wait for another
 * transaction, which happens outside the insert section and without that lock,
 * the whole check is repeated.
 */
bool
bwt_insert_unique(BwtInsert *insert, Relation heap, IndexUniqueCheck mode,
				  Datum *values, bool *isnull)
{
	BwtKeyDesc *keys = insert->index->keys;
	const BwEntry *entry = &insert->entry;
	CheckResult result = CHECK_NO_CONFLICT;
	UniqueCheck check;

	Assert(mode != UNIQUE_CHECK_NO);

	/* The other fields are set before use; the struct is too large to zero. */
	check.insert = insert;
	check.heap = heap;
	check.mode = mode;
	check.lookup_key_len = 0;
	check.is_locked = false;
	check.overlay = NULL;
	check.found_self = false;
	check.dead_count = 0;
	bwt_get_equal_key_bounds(keys, entry->key, entry->len, &check.lower,
							 &check.upper);
	if (keys->filter_len != NULL)
		check.lookup_key_len = keys->filter_len(keys, entry->key, entry->len);

	for (;;)
	{
		bool finished = try_unique_insert(&check, &result);

		kill_remaining_dead_entries(&check, insert->tree_serial);
		if (!finished)
			continue;
		unlock_key_if_locked(&check);
		if (result != CHECK_IN_PROGRESS || mode == UNIQUE_CHECK_PARTIAL)
			break;
		wait_for_conflicting_xact(&check);
	}

	if (unlikely(check.overlay != NULL))
	{
		MemoryContextDelete(check.overlay->context);
		pfree(check.overlay);
	}

	if (result == CHECK_DUPLICATE && mode != UNIQUE_CHECK_PARTIAL)
		report_duplicate_key_error(&check, values, isnull);
	if (mode == UNIQUE_CHECK_EXISTING && !check.found_self)
		report_missing_entry_error(&check);
	return result == CHECK_NO_CONFLICT;
}
