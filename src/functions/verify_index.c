/*
 * verify_index.c
 *	  Verifies the file, the tree, and their agreement with the heap.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "bwtree_core/cursor.h"
#include "bwtree_core/inspect.h"
#include "src/common/injection_point.h"
#include "src/common/tid.h"
#include "src/functions/verify_index.h"
#include "src/index/index_lock.h"
#include "src/index/reader.h"
#include "src/index/tree_state.h"
#include "src/key/key.h"
#include "src/key/key_desc.h"
#include "src/shmem/epoch.h"
#include "src/shmem/registry.h"
#include "src/storage/space_reclaim.h"
#include "src/storage/verify.h"

/*
 * The cached tree and the index file are verified separately, since either can
 * be corrupt.
 */
typedef enum ReadPath
{
	READ_PATH_CACHE,
	READ_PATH_FILE,
	READ_PATH_COUNT
} ReadPath;

static const char *const read_path_descriptions[READ_PATH_COUNT] = {
	"as queries see it", "as it is stored"};

typedef struct HeapCheck
{
	BwtIndex *index;
	BwtReader *readers[READ_PATH_COUNT];
	uint64 row_count;
	MemoryContext decode_context; /* reset after each batch of entries */
} HeapCheck;

/* Each node gets an epoch of its own, so that a long check pins no memory. */
static void
check_tree(BwtIndex *index)
{
	const char *corruption_detail = NULL;
	BwTreeSummary summary = {};
	BwWalk walk = {};
	BwTreeContext tree_context;

	while (corruption_detail == NULL && !walk.done &&
		   bwt_enter_tree(index, &tree_context))
	{
		corruption_detail = bw_walk_check(&walk, &tree_context, &summary);
		bwt_leave_epoch();
		CHECK_FOR_INTERRUPTS();
		if (summary.leaves == 1)
			bwt_run_test_point("check-first-leaf");
	}
	bwt_run_test_point("check-tree-walked");
	if (corruption_detail != NULL)
		ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
				errmsg("the cached tree of index \"%s\" is damaged",
					   RelationGetRelationName(index->store.rel)),
				errdetail_internal("%s The check stopped after " UINT64_FORMAT
								   " inner nodes and " UINT64_FORMAT
								   " leaves, in a tree of height %u.",
								   corruption_detail, summary.inner_nodes,
								   summary.leaves, summary.height),
				errhint("Rebuild the index with REINDEX."));
}

void
bwt_check_structure(BwtIndex *index)
{
	Assert(CheckRelationLockedByMe(index->store.rel, AccessShareLock, true));
	bws_verify_pages(&index->store);

	/* Replay would change the space map during the check. */
	if (!RecoveryInProgress())
	{
		bwt_acquire_index_lock(index, BWT_LOCK_COMPACTION);
		bws_verify_space(&index->store);
		bwt_release_index_lock(index, BWT_LOCK_COMPACTION);
	}
	check_tree(index);
}

static bool
range_has_tid(BwtReader *reader, const BwBound *lower, const BwBound *upper,
			  uint32 equality_key_length, uint64 tid)
{
	const BwCursor *cursor = bwt_reader_get_cursor(reader);

	bwt_reader_seek(reader, lower, upper, BW_FORWARD, equality_key_length);
	while (bwt_reader_read_next(reader))
		for (uint32 i = 0; i < cursor->count; i++)
			if (cursor->entries[i].tid == tid)
				return true;
	return false;
}

static bool
has_entry(BwtReader *reader, BwtKeyDesc *keys, const BwEntry *entry)
{
	BwBound lower = bw_make_bound_before(&keys->order, entry);
	BwBound upper = bw_make_bound_after(&keys->order, entry);
	uint32 equality_key_length =
		keys->filter_len != NULL
			? keys->filter_len(keys, entry->key, entry->len)
			: 0;

	if (range_has_tid(reader, &lower, &upper, equality_key_length, entry->tid))
		return true;
	if (entry->len <= BWT_MAX_SHORT_KEY)
		return false;

	/* A long row may have been compressed differently when it was stored. */
	bwt_get_equal_key_bounds(keys, entry->key, entry->len, &lower, &upper);
	return range_has_tid(reader, &lower, &upper, equality_key_length,
						 entry->tid);
}

static void
check_row_is_indexed(Relation rel, ItemPointer tid, Datum *values, bool *isnull,
					 bool is_alive, void *arg)
{
	HeapCheck *check = arg;
	BwtKeyDesc *keys = check->index->keys;
	uint8 key[BW_MAX_KEY];
	BwEntry entry = {key, bwt_key_form(keys, rel, values, isnull, key),
					 bwt_tid_pack(tid)};

	for (ReadPath path = 0; path < READ_PATH_COUNT; path++)
	{
		if (!has_entry(check->readers[path], keys, &entry))
			ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
					errmsg("index \"%s\" has no entry for the row at (%u,%u)",
						   RelationGetRelationName(rel),
						   ItemPointerGetBlockNumber(tid),
						   ItemPointerGetOffsetNumber(tid)),
					errdetail("The entry is missing from the index %s. "
							  "Expected entries with that TID and the row's "
							  "key: 1; actual: 0.",
							  read_path_descriptions[path]),
					errhint("Rebuild the index with REINDEX."));
	}
	check->row_count++;
}

/*
 * An index-only scan decodes dead rows' keys too, which the heap scan does not
 * verify.
 */
static void
decode_keys(const HeapCheck *check, const BwCursor *cursor)
{
	MemoryContext old_context = MemoryContextSwitchTo(check->decode_context);
	BwtKeyDesc *keys = check->index->keys;
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];

	for (uint32 i = 0; i < cursor->count; i++)
		bwt_key_deform(keys, cursor->entries[i].key, cursor->entries[i].len,
					   values, isnull);
	MemoryContextSwitchTo(old_context);
	MemoryContextReset(check->decode_context);
}

/* Every row has an entry, so any further visible entry is spurious. */
static void
check_entry_count(const HeapCheck *check, ReadPath path, Relation heap,
				  Snapshot snapshot)
{
	BwtReader *reader = check->readers[path];
	const BwCursor *cursor = bwt_reader_get_cursor(reader);
	BwBound lower = bw_make_infinite_bound(BW_TID_BEFORE_ALL);
	BwBound upper = bw_make_infinite_bound(BW_TID_AFTER_ALL);
	IndexFetchTableData *fetch = table_index_fetch_begin(heap);
	TupleTableSlot *slot = table_slot_create(heap, NULL);
	uint64 entry_count = 0;
	uint64 visible_count = 0;

	bwt_reader_seek(reader, &lower, &upper, BW_FORWARD, 0);
	while (bwt_reader_read_next(reader))
	{
		CHECK_FOR_INTERRUPTS();
		decode_keys(check, cursor);
		entry_count += cursor->count;
		for (uint32 i = 0; i < cursor->count; i++)
		{
			ItemPointerData tid;
			bool call_again = false;

			bwt_tid_unpack(cursor->entries[i].tid, &tid);
			visible_count += table_index_fetch_tuple(fetch, &tid, snapshot,
													 slot, &call_again, NULL);
		}
	}
	ExecDropSingleTupleTableSlot(slot);
	table_index_fetch_end(fetch);

	if (visible_count != check->row_count)
		ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
				errmsg("index \"%s\" has entries that match no row",
					   RelationGetRelationName(check->index->store.rel)),
				errdetail("The table has " UINT64_FORMAT " rows to index, but "
						  "the index %s leads to " UINT64_FORMAT ". "
						  "Expected entries for visible rows: " UINT64_FORMAT
						  "; actual: " UINT64_FORMAT ", of " UINT64_FORMAT
						  " entries in total.",
						  check->row_count, read_path_descriptions[path],
						  visible_count, check->row_count, visible_count,
						  entry_count),
				errhint("Rebuild the index with REINDEX."));
}

/*
 * First looks up the entry of every visible row, then counts the entries that
 * lead to visible rows.  Equal counts prove that none is spurious.
 */
void
bwt_check_against_heap(BwtIndex *index, Relation heap)
{
	Relation rel = index->store.rel;
	Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
	IndexInfo *info = BuildIndexInfo(rel);
	HeapCheck check = {.index = index};

	Assert(CheckRelationLockedByMe(heap, AccessShareLock, true));

	/* The build left out row versions that only an older snapshot sees. */
	if (rel->rd_index->indcheckxmin && IsolationUsesXactSnapshot() &&
		!TransactionIdPrecedes(
			HeapTupleHeaderGetXmin(rel->rd_indextuple->t_data), snapshot->xmin))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("index \"%s\" is newer than this transaction's snapshot",
					   RelationGetRelationName(rel)),
				errhint("Check it in a new transaction."));

	for (ReadPath path = 0; path < READ_PATH_COUNT; path++)
	{
		check.readers[path] = bwt_reader_begin(index, BWT_ALLOW_VACUUM);
		bwt_reader_set_read_only(check.readers[path]);
	}
	bwt_reader_restart(check.readers[READ_PATH_CACHE]);
	bwt_reader_bypass_cache(check.readers[READ_PATH_FILE]);

	/* As in a concurrent build, the scan then reports only visible rows. */
	info->ii_Concurrent = true;
	info->ii_Unique = false;
	info->ii_ExclusionOps = NULL;
	table_index_build_scan(
		heap, rel, info, true, false, check_row_is_indexed, &check,
		table_beginscan_strat(heap, snapshot, 0, NULL, true, true));

	check.decode_context = AllocSetContextCreate(
		CurrentMemoryContext, "bwtree check", ALLOCSET_DEFAULT_SIZES);
	for (ReadPath path = 0; path < READ_PATH_COUNT; path++)
	{
		check_entry_count(&check, path, heap, snapshot);
		bwt_reader_end(check.readers[path]);
	}
	MemoryContextDelete(check.decode_context);
	UnregisterSnapshot(snapshot);
}
