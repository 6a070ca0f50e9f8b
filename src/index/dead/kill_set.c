/*
 * kill_set.c
 *	  Hides in the file the entries that readers have found dead.
 *
 * Only the heap decides which TIDs enter the set: those whose line pointers are
 * LP_DEAD.  Our WAL records cannot cause a recovery conflict, but the record
 * that pruned those rows has done so.
 *
 * VACUUM may free such a TID, and a new row take it, before the set is
 * published.  But the compaction lock is held from before the heap is read, so
 * the new row's entry cannot reach a run in that time, and a set hides only
 * what is in the runs (I18).
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/common/injection_point.h"
#include "src/common/lock_yield.h"
#include "src/index/dead/dead_tids.h"
#include "src/index/dead/kill_set.h"
#include "src/index/index_lock.h"
#include "src/shmem/group_commit.h"
#include "src/shmem/kill_hints.h"
#include "src/storage/dead/dead_lookup.h"
#include "src/storage/log.h"
#include "src/storage/meta.h"

/* Reading the heap delays the next flush, by at most this time. */
#define HEAP_READ_TIMEOUT_MILLISECONDS 100

#define MAX_SET_TIDS (1U << 20)

typedef struct KillSet
{
	BwtIndex *index;
	BwsMeta meta;
	BwsTidList list;
	uint32 max_count;
	bool *is_in_log; /* for each TID of the list */
} KillSet;

/* Leaves out the TIDs that an earlier kill has added since the last VACUUM. */
static void
add_tids(KillSet *set, const uint64 *tids, uint32 count)
{
	BwsRunReader reader =
		bws_make_reader(&set->index->store, &set->meta.manifest);

	for (uint32 first = 0; first < count; first += BWS_GROUP_ENTRIES)
	{
		uint32 group_count = Min(count - first, BWS_GROUP_ENTRIES);
		uint32 known =
			bws_find_hidden_tids(&reader, reader.dead_map->vacuum_set_version,
								 tids + first, group_count);

		for (uint32 i = 0; i < group_count; i++)
			if (!(known >> i & 1) && set->list.count < set->max_count)
				set->list.tids[set->list.count++] = tids[first + i];
	}
}

static void
add_pruned_rows(KillSet *set, Relation heap, BlockNumber block)
{
	Buffer buffer = ReadBuffer(heap, block);
	Page page = BufferGetPage(buffer);
	uint64 tids[MaxHeapTuplesPerPage];
	uint32 count = 0;

	heap_page_prune_opt(heap, buffer);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	for (size_t offset = FirstOffsetNumber;
		 offset <= Min(PageGetMaxOffsetNumber(page), MaxHeapTuplesPerPage);
		 offset++)
		if (ItemIdIsDead(PageGetItemId(page, offset)))
			tids[count++] = (uint64) block << 16 | offset;
	UnlockReleaseBuffer(buffer);
	add_tids(set, tids, count);
}

static int
compare_blocks(const void *a, const void *b)
{
	BlockNumber left = *(const BlockNumber *) a;
	BlockNumber right = *(const BlockNumber *) b;

	return (left > right) - (left < right);
}

static void
read_heap_blocks(KillSet *set, Relation heap, BlockNumber *blocks, uint32 count)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(
		GetCurrentTimestamp(), HEAP_READ_TIMEOUT_MILLISECONDS);
	BlockNumber heap_size = RelationGetNumberOfBlocks(heap);

	Assert(bwt_holds_index_lock(set->index, BWT_LOCK_COMPACTION));
	qsort(blocks, count, sizeof(BlockNumber), compare_blocks);

	/* Taking a snapshot updates the horizons that pruning uses. */
	PushActiveSnapshot(GetTransactionSnapshot());
	for (uint32 i = 0; i < count && blocks[i] < heap_size; i++)
	{
		bwt_check_for_interrupts();
		if (set->list.count < set->max_count &&
			GetCurrentTimestamp() < deadline)
			add_pruned_rows(set, heap, blocks[i]);
		else
			bwt_add_kill_hint(set->index->shared, blocks[i]);
	}
	PopActiveSnapshot();
}

static bool
flag_logged_tid(void *arg, const BwEntry *entry)
{
	KillSet *set = arg;
	const uint64 *tid = bwt_find_tid(&set->list, entry->tid);

	if (tid != NULL)
		set->is_in_log[tid - set->list.tids] = true;
	return true;
}

/* The set would not hide their entries, and add_tids() would then skip them. */
static void
defer_logged_tids(KillSet *set)
{
	BwtIndex *index = set->index;
	BwsLogPos start = set->meta.manifest.log_start;
	BwsLogPos end = bwt_drain_batches(&index->store, index->shared);
	uint32 kept_count = 0;

	set->is_in_log = palloc0(set->list.count * sizeof(bool));
	(void) bws_log_read(&index->store, &start, bws_get_log_number(&end),
						flag_logged_tid, set);
	for (uint32 i = 0; i < set->list.count; i++)
		if (set->is_in_log[i])
			bwt_add_kill_hint(index->shared,
							  (BlockNumber) (set->list.tids[i] >> 16));
		else
			set->list.tids[kept_count++] = set->list.tids[i];
	set->list.count = kept_count;
}

static void
build_and_publish_set(BwtIndex *index, Relation heap)
{
	BlockNumber *blocks = palloc(BWT_MAX_KILL_HINTS * sizeof(BlockNumber));
	uint32 block_count = bwt_take_kill_hints(index->shared, blocks);
	uint32 limit = bwt_get_dead_tid_limit(index, BWS_DEAD_BY_KILL);
	KillSet set = {.index = index};

	/* A pass that has reserved the runs frees all sets when it ends. */
	if (limit == 0 || heap->rd_tableam != GetHeapamTableAmRoutine() ||
		bw_load(&index->shared->vacuum_run_limit) != 0)
		return;
	set.max_count =
		Min(Min(limit, MAX_SET_TIDS), block_count * MaxHeapTuplesPerPage);
	set.list.tids = palloc(set.max_count * sizeof(uint64));
	bws_meta_read(&index->store, &set.meta);
	read_heap_blocks(&set, heap, blocks, block_count);
	bwt_run_test_point("kills-read");
	if (set.list.count > 0)
		defer_logged_tids(&set);
	if (set.list.count > 0)
		(void) bwt_publish_dead_tids(index, &set.list, BWS_DEAD_BY_KILL);
}

void
bwt_publish_kills(BwtIndex *index)
{
	MemoryContext context;
	MemoryContext old_context;
	Relation heap;

	if (bw_load_relaxed(&index->shared->kill_hint_count) == 0)
		return;
	heap = table_open(index->store.rel->rd_index->indrelid, NoLock);
	bwt_acquire_index_lock(index, BWT_LOCK_COMPACTION);
	context = AllocSetContextCreate(CurrentMemoryContext, "bwtree kill set",
									ALLOCSET_DEFAULT_SIZES);
	old_context = MemoryContextSwitchTo(context);
	build_and_publish_set(index, heap);
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(context);
	bwt_release_index_lock(index, BWT_LOCK_COMPACTION);
	table_close(heap, NoLock);
}
