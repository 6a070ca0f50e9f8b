/*
 * scan.c
 *	  The scan callbacks: return matching entries, and track the position.
 *
 * A scan iterates over the matches in one entry batch, which is a private copy.
 * Its position is only the entry last returned, so to reverse direction, or to
 * restore a mark outside the batch, it seeks from that entry.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/relscan.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/visibilitymap.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "utils/snapmgr.h"

#include "bwtree_core/cursor.h"
#include "src/am/scan/scan.h"
#include "src/am/scan/scan_parallel.h"
#include "src/am/scan/scan_search.h"
#include "src/am/scan/scan_tuple.h"
#include "src/common/tid.h"
#include "src/index/dead/kill.h"
#include "src/index/old_snapshot.h"
#include "src/index/reader.h"

#define PREFETCHES_PER_ROW 4
#define MIN_SAMPLED_MATCHES 8

typedef enum BwtScanState
{
	SCAN_NEW,			 /* the scan keys are not yet processed */
	SCAN_EMPTY,			 /* no entry can match the scan keys */
	SCAN_AT_START,		 /* either direction begins with its first match */
	SCAN_IN_BATCH,		 /* on one of the cursor's entries */
	SCAN_AT_SAVED_ENTRY, /* on saved_entry */
	SCAN_PAST_END		 /* beyond the last match in some direction */
} BwtScanState;

typedef struct ScanPosition
{
	BwtScanState state;
	uint32 index;		   /* in "entries", if SCAN_IN_BATCH */
	BwDirection direction; /* of the last read */
} ScanPosition;

typedef struct BwtScanOpaque
{
	ScanPosition current;
	uint32 match_count;		/* zero unless SCAN_IN_BATCH */
	const BwEntry *entries; /* the cursor's */

	/* bwt_get_tuple()'s fast path serves lower indexes; zero disables it. */
	uint32 fast_path_end;
	uint32 tuple_size; /* zero unless index-only */
	BwtTuples *tuples;
	const char *prefetch_address; /* unprefetched part of the next leaf */
	int32 prefetch_bytes;
	BwtSearch search;

	ScanPosition mark;
	BwEntry saved_entry; /* the marked entry, once its batch is replaced */
	uint8 *saved_key;	 /* NULL until needed */

	/* For index-only scans begun in recovery. */
	bool checks_visibility;
	BlockNumber visible_block; /* verified all-visible for this batch */
	Buffer map_buffer;
} BwtScanOpaque;

IndexScanDesc
bwt_begin_scan(Relation rel, int nkeys, int norderbys)
{
	IndexScanDesc scan = RelationGetIndexScan(rel, nkeys, norderbys);
	BwtScanOpaque *opaque = palloc(sizeof(BwtScanOpaque));

	Assert(norderbys == 0);
	opaque->current = opaque->mark = (ScanPosition){SCAN_NEW, 0, BW_FORWARD};
	opaque->match_count = opaque->fast_path_end = opaque->tuple_size = 0;
	opaque->tuples = NULL;
	opaque->saved_key = NULL;
	opaque->checks_visibility = false;
	opaque->map_buffer = InvalidBuffer;
	bwt_search_init(&opaque->search, scan);

	scan->opaque = opaque;
	scan->xs_recheck = false;
	return scan;
}

void
bwt_rescan(IndexScanDesc scan, ScanKey keys, int nkeys, ScanKey orderbys,
		   int norderbys)
{
	BwtScanOpaque *opaque = scan->opaque;

	if (keys != NULL && keys != scan->keyData)
	{
		for (int i = 0; i < scan->numberOfKeys; i++)
			scan->keyData[i] = keys[i];
	}
	opaque->current.state = opaque->mark.state = SCAN_NEW;
	opaque->match_count = opaque->fast_path_end = 0;
}

void
bwt_end_scan(IndexScanDesc scan)
{
	BwtScanOpaque *opaque = scan->opaque;

	bwt_search_end(&opaque->search);
	if (opaque->tuples != NULL)
		bwt_tuples_free(opaque->tuples);
	if (opaque->saved_key != NULL)
		pfree(opaque->saved_key);
	if (BufferIsValid(opaque->map_buffer))
		ReleaseBuffer(opaque->map_buffer);
	pfree(opaque);
}

/*
 * Processes the scan keys, and returns false if no entry can match them.
 *
 * If VACUUM frees a copied TID, an MVCC heap fetch finds nothing visible there.
 * Other snapshots, and scans that may skip the heap, must block VACUUM while
 * they hold a batch.
 */
static inline bool
prepare_scan(IndexScanDesc scan, BwtScanOpaque *opaque)
{
	bool is_mvcc = IsMVCCSnapshot(scan->xs_snapshot);
	bool holds_vacuum = scan->xs_want_itup || !is_mvcc;

	if (scan->xs_want_itup && opaque->tuples == NULL)
	{
		opaque->tuples = bwt_tuples_create(opaque->search.index->keys,
										   opaque->search.context);
		scan->xs_itupdesc = bwt_tuples_get_desc(opaque->tuples);
		opaque->tuple_size = opaque->tuples->tuple_size;
		opaque->checks_visibility = is_mvcc && scan->xactStartedInRecovery;
	}
	return bwt_search_prepare(&opaque->search, holds_vacuum);
}

/* Copies the marked entry, before the next read overwrites its batch. */
static pg_noinline void
save_marked_entry(BwtScanOpaque *opaque)
{
	Assert(opaque->mark.state == SCAN_IN_BATCH);
	if (opaque->saved_key == NULL)
		opaque->saved_key =
			MemoryContextAlloc(opaque->search.context, BW_MAX_KEY);
	opaque->saved_entry = opaque->entries[opaque->mark.index];
	memcpy(opaque->saved_key, opaque->saved_entry.key, opaque->saved_entry.len);
	opaque->saved_entry.key = opaque->saved_key;
	opaque->mark.state = SCAN_AT_SAVED_ENTRY;
}

/* Positions the search after the current position in "direction". */
static inline void
seek_from_position(BwtScanOpaque *opaque, BwDirection direction)
{
	BwtSearch *search = &opaque->search;

	if (opaque->current.state == SCAN_AT_SAVED_ENTRY)
		bwt_search_seek_past_entry(search, opaque->saved_entry, direction);
	else if (opaque->current.state != SCAN_IN_BATCH)
		bwt_search_seek_start(search, direction);
	else if (direction != search->direction)
		bwt_search_seek_past_entry(search, opaque->entries[0], direction);
}

/* Reads batches until one has matches.  Returns their number, or zero. */
static inline uint32
read_matches(IndexScanDesc scan, BwtScanOpaque *opaque, BwDirection direction)
{
	BwtSearch *search = &opaque->search;
	bool is_parallel = scan->parallel_scan != NULL;
	bool is_first_read = opaque->current.state == SCAN_AT_START;

	if (!is_parallel)
		seek_from_position(opaque, direction);
	while (is_parallel
			   ? bwt_parallel_read_batch(search, direction, is_first_read)
			   : bwt_search_read_batch(search))
	{
		uint32 match_count = bwt_search_filter_batch(search);

		if (match_count > 0)
			return match_count;
		is_first_read = false;
	}
	return 0;
}

/*
 * Replaces the batch with the next one in "direction" that has matches, and
 * moves to its first match.  Returns false if there is none.  A batch is in the
 * order of the direction in which it was read.
 */
static pg_noinline bool
read_next_batch(IndexScanDesc scan, BwtScanOpaque *opaque,
				BwDirection direction)
{
	ScanPosition *current = &opaque->current;

	if (current->state == SCAN_NEW)
		current->state =
			prepare_scan(scan, opaque) ? SCAN_AT_START : SCAN_EMPTY;
	if (opaque->mark.state == SCAN_IN_BATCH)
		save_marked_entry(opaque);
	if (current->state == SCAN_PAST_END && current->direction == direction)
		return false;

	if (current->state != SCAN_EMPTY)
	{
		const BwCursor *cursor = opaque->search.cursor;

		if (opaque->tuples != NULL)
		{
			if (current->state == SCAN_AT_START)
				bwt_tuples_reset(opaque->tuples);
			else
				bwt_tuples_invalidate(opaque->tuples);
		}
		opaque->match_count = read_matches(scan, opaque, direction);
		bwt_check_snapshot_age(scan->indexRelation,
							   opaque->search.index->shared, scan->xs_snapshot);
		opaque->entries = cursor->entries;
		opaque->prefetch_address = cursor->prefetch_address;
		opaque->prefetch_bytes = (int32) cursor->prefetch_bytes;
		opaque->visible_block = InvalidBlockNumber;
		*current = (ScanPosition){opaque->match_count > 0 ? SCAN_IN_BATCH
														  : SCAN_PAST_END,
								  0, direction};
	}
	if (opaque->match_count == 0 && opaque->search.reader != NULL)
		bwt_reader_unblock_vacuum(opaque->search.reader);
	return opaque->match_count > 0;
}

/* Moves to the next match, or returns false. */
static inline bool
advance_position(IndexScanDesc scan, BwtScanOpaque *opaque,
				 BwDirection direction)
{
	/* Moving back from index 0 wraps around to UINT32_MAX. */
	uint32 next_index = opaque->current.index +
						(direction == opaque->current.direction ? 1 : -1);

	if (unlikely(next_index >= opaque->match_count))
		return read_next_batch(scan, opaque, direction);
	opaque->current.index = next_index;
	return true;
}

/* Kills those of the matches from "first" up to "end" whose rows are pruned. */
static uint32
kill_pruned_matches(BwtScanOpaque *opaque, Relation table, uint32 first,
					uint32 end)
{
	Buffer buffer = InvalidBuffer;
	uint32 killed_count = 0;

	for (uint32 i = first; i < end; i++)
		if (bwt_is_tid_pruned(table, opaque->entries[i].tid, &buffer))
		{
			bwt_reader_kill_entry(opaque->search.reader, &opaque->entries[i]);
			killed_count++;
		}
	if (BufferIsValid(buffer))
		ReleaseBuffer(buffer);
	return killed_count;
}

/*
 * Replay does not wait for readers, so on a standby the executor could find a
 * page all-visible because the row has been vacuumed away since we copied its
 * entry.  Returns false for an entry that must not be returned to the executor
 * (I16).
 */
static pg_noinline bool
is_safe_in_recovery(IndexScanDesc scan, BwtScanOpaque *opaque)
{
	ItemPointerData tid = scan->xs_heaptid;
	BlockNumber block = ItemPointerGetBlockNumber(&tid);
	uint32 index = opaque->current.index;
	bool all_dead = false;

	CHECK_FOR_INTERRUPTS();
	if (block == opaque->visible_block)
		return true;
	if (VM_ALL_VISIBLE(scan->heapRelation, block, &opaque->map_buffer))
	{
		/* VACUUM finishes with the index before it sets the bit. */
		pg_read_barrier();
		if (!bwt_reader_predates_vacuum(opaque->search.reader))
		{
			opaque->visible_block = block;
			return true;
		}
	}
	if (table_index_fetch_tuple_check(scan->heapRelation, &tid,
									  scan->xs_snapshot, &all_dead))
		return true;
	if (all_dead)
		kill_pruned_matches(opaque, scan->heapRelation, index, index + 1);
	return false;
}

/* Whether the executor has pinned the heap page of "tid", and it is pruned. */
static bool
is_fetched_row_pruned(IndexScanDesc scan, uint64 tid)
{
	Buffer buffer;

	if (scan->xs_heapfetch == NULL ||
		scan->heapRelation->rd_tableam != GetHeapamTableAmRoutine())
		return false;
	buffer = ((IndexFetchHeapData *) scan->xs_heapfetch)->xs_cbuf;
	return BufferIsValid(buffer) &&
		   bwt_is_row_pruned(buffer, (OffsetNumber) tid) &&
		   BufferGetBlockNumber(buffer) == tid >> 16;
}

/*
 * Kills the entry last returned, if its row is dead.  In recovery the server
 * reports no dead rows, but a standby's tree is its own, and can lose the
 * pruned ones.
 */
static void
kill_prior_entry(IndexScanDesc scan, BwtScanOpaque *opaque)
{
	const BwEntry *entry = &opaque->entries[opaque->current.index];

	if (scan->xactStartedInRecovery ? is_fetched_row_pruned(scan, entry->tid)
									: scan->ignore_killed_tuples)
		bwt_reader_kill_entry(opaque->search.reader, entry);
}

/* Handles every case of bwt_get_tuple(), and sets fast_path_end. */
static pg_noinline bool
get_tuple_slow_path(IndexScanDesc scan, BwtScanOpaque *opaque,
					BwDirection direction)
{
	uint32 index;

	if (unlikely(scan->kill_prior_tuple || scan->xactStartedInRecovery) &&
		opaque->current.state == SCAN_IN_BATCH)
		kill_prior_entry(scan, opaque);

	opaque->fast_path_end = 0;
	do
	{
		if (!advance_position(scan, opaque, direction))
			return false;
		index = opaque->current.index;
		bwt_tid_unpack(opaque->entries[index].tid, &scan->xs_heaptid);
	} while (unlikely(opaque->checks_visibility) &&
			 !is_safe_in_recovery(scan, opaque));

	if (opaque->tuples != NULL)
		scan->xs_itup = bwt_tuples_get(opaque->tuples, opaque->entries,
									   opaque->match_count, index);
	if (!scan->xactStartedInRecovery)
		opaque->fast_path_end =
			opaque->tuples == NULL
				? opaque->match_count
				: opaque->tuples->first + opaque->tuples->count;
	return true;
}

/* Prefetches a few cache lines per row, so the executor hides the latency. */
static inline void
prefetch_next_leaf(BwtScanOpaque *opaque)
{
	if (opaque->prefetch_bytes <= 0)
		return;
#pragma GCC unroll 4
	for (int i = 0; i < PREFETCHES_PER_ROW; i++)
		__builtin_prefetch(opaque->prefetch_address + i * BW_CACHE_LINE);
	opaque->prefetch_bytes -= PREFETCHES_PER_ROW * BW_CACHE_LINE;
	opaque->prefetch_address += PREFETCHES_PER_ROW * BW_CACHE_LINE;
}

/*
 * The fast path returns the next match of the batch, if the direction is
 * unchanged, no entry is to be killed, and the match needs no decoding or
 * visibility check.  Decoded tuples are adjacent, so it only advances xs_itup.
 */
bool
bwt_get_tuple(IndexScanDesc scan, ScanDirection direction)
{
	BwtScanOpaque *opaque = scan->opaque;
	BwDirection tree_direction =
		ScanDirectionIsBackward(direction) ? BW_BACKWARD : BW_FORWARD;
	uint32 next_index = opaque->current.index + 1;

	if (unlikely(next_index >= opaque->fast_path_end ||
				 tree_direction != opaque->current.direction ||
				 scan->kill_prior_tuple))
		return get_tuple_slow_path(scan, opaque, tree_direction);

	prefetch_next_leaf(opaque);
	opaque->current.index = next_index;
	bwt_tid_unpack(opaque->entries[next_index].tid, &scan->xs_heaptid);
	if (opaque->tuple_size > 0)
		scan->xs_itup =
			(IndexTuple) ((char *) scan->xs_itup + opaque->tuple_size);
	return true;
}

/*
 * A standby's tree gets every old version that the primary logs, and a bitmap
 * scan never hears that a row is dead.  So it tests a random match of a large
 * batch, and all of them if that one is pruned.
 */
static pg_noinline void
sample_pruned_matches(IndexScanDesc scan, BwtScanOpaque *opaque)
{
	Relation table =
		table_open(scan->indexRelation->rd_index->indrelid, NoLock);
	uint32 sample = pg_prng_uint32(&pg_global_prng_state) % opaque->match_count;

	if (kill_pruned_matches(opaque, table, sample, sample + 1) > 0)
		kill_pruned_matches(opaque, table, 0, opaque->match_count);
	table_close(table, NoLock);
}

int64
bwt_get_bitmap(IndexScanDesc scan, TIDBitmap *bitmap)
{
	BwtScanOpaque *opaque = scan->opaque;
	ItemPointerData tids[BW_CURSOR_ENTRIES];
	int64 tid_count = 0;

	while (read_next_batch(scan, opaque, BW_FORWARD))
	{
		for (uint32 i = 0; i < opaque->match_count; i++)
			bwt_tid_unpack(opaque->entries[i].tid, &tids[i]);
		tbm_add_tuples(bitmap, tids, (int) opaque->match_count, false);
		tid_count += opaque->match_count;
		if (scan->xactStartedInRecovery &&
			opaque->match_count >= MIN_SAMPLED_MATCHES)
			sample_pruned_matches(scan, opaque);
	}
	return tid_count;
}

void
bwt_mark_position(IndexScanDesc scan)
{
	BwtScanOpaque *opaque = scan->opaque;

	opaque->mark = opaque->current;
}

void
bwt_restore_position(IndexScanDesc scan)
{
	BwtScanOpaque *opaque = scan->opaque;

	opaque->current = opaque->mark;
	opaque->fast_path_end = 0;
	if (opaque->current.state != SCAN_IN_BATCH)
		opaque->match_count = 0;
}
