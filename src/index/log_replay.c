/*
 * log_replay.c
 *	  Applies a tree's unapplied log to it, a slice at a time.
 *
 * The position is kept in the tree, so any backend can apply the next slice,
 * and an error loses only the page in progress.  Applying an entry twice is
 * harmless (I2).  Replay is an optimization: a read is correct without it, but
 * has to scan the unapplied log (log_overlay.c).
 */
#include "postgres.h"

#include "src/common/injection_point.h"
#include "src/index/compaction.h"
#include "src/index/index_lock.h"
#include "src/index/log_replay.h"
#include "src/index/tree_open.h"
#include "src/index/tree_state.h"
#include "src/key/key_types.h"
#include "src/shmem/epoch.h"
#include "src/shmem/eviction.h"
#include "src/shmem/worker_slots.h"
#include "src/storage/log.h"
#include "src/storage/meta.h"

/* An upper estimate of a tree's size divided by the size of its log. */
#define TREE_TO_LOG_RATIO 3

/* The cost of replaying a log divided by the cost of scanning it. */
#define REPLAY_TO_SCAN_RATIO 64

/* A statement replays at least this fraction of a slice. */
#define MIN_SLICE_DIVISOR 16

#define SCANS_PER_REPLAY_WITH_WORKER 32

#define MAX_FLUSHED_BYTES (UINT64CONST(64) * BLCKSZ)

typedef enum ReplayResult
{
	REPLAY_DONE,
	REPLAY_UNFINISHED,
	REPLAY_NO_SPACE
} ReplayResult;

typedef struct ReplayState
{
	BwTreeContext tree_context;
	uint64 generation;
} ReplayState;

static uint64
get_log_bytes(const BwtUnappliedLog *log)
{
	return log->end - Min(bws_get_log_number(&log->start), log->end);
}

static uint64
get_replayable_bytes(const BwtUnappliedLog *log)
{
	return log->replay_limit -
		   Min(bws_get_log_number(&log->start), log->replay_limit);
}

/*
 * After a VACUUM that a standby's tree lacks, the log may reuse TIDs that the
 * sweep is about to remove.  "manifest" was read after "end" was known.
 */
static uint64
get_replay_limit(BwTree *tree, const BwsManifest *manifest, uint64 end)
{
	BwtTreeMetadata *metadata = bwt_get_tree_metadata(tree);

	if (!bw_load(&metadata->in_recovery) ||
		bw_load(&metadata->vacuum_count) >= manifest->vacuum_count)
		return end;
	return bwt_lacks_only_last_vacuum(tree, manifest)
			   ? Min(end, manifest->dead_map.vacuum_log_start)
			   : 0;
}

static BwsLogPos
get_applied_position(BwtTreeMetadata *metadata)
{
	BwsLogPos position;

	SpinLockAcquire(&metadata->position_lock);
	position = metadata->applied_position;
	SpinLockRelease(&metadata->position_lock);
	return position;
}

static void
advance_applied_position(BwtTreeMetadata *metadata, const BwsLogPos *position)
{
	uint64 number = bws_get_log_number(position);

	SpinLockAcquire(&metadata->position_lock);
	if (number > bw_load_relaxed(&metadata->applied_number))
	{
		metadata->applied_position = *position;

		/* Release: a read that sees this number sees the entries before it. */
		bw_store_release(&metadata->applied_number, number);
	}
	SpinLockRelease(&metadata->position_lock);
}

/*
 * A flush moves unapplied entries to a run, where reads of partial leaves find
 * them.  On a primary no leaf is loaded until replay ends, so replay can skip
 * those entries.  A tree from recovery may have complete leaves, which would
 * then lack them for good.  It reads on through the flushed pages, which mostly
 * outlast the flush, and is dropped if it is more than MAX_FLUSHED_BYTES
 * behind.
 */
bool
bwt_find_unapplied_log(BwtIndex *index, uint64 snapshot_end,
					   BwtUnappliedLog *log)
{
	BwTreeContext tree_context;
	BwtTreeMetadata *metadata;
	BwsMeta meta;

	if (!bwt_enter_tree(index, &tree_context))
		return false;
	metadata = bwt_get_tree_metadata(tree_context.tree);
	log->tree_serial = bw_tree_get_serial(tree_context.tree);
	log->end = bwt_get_required_log_end(tree_context.tree, snapshot_end);
	bws_meta_read(&index->store, &meta);
	if (!metadata->was_opened_in_recovery)
		advance_applied_position(metadata, &meta.manifest.log_start);
	log->start = get_applied_position(metadata);
	log->replay_limit =
		get_replay_limit(tree_context.tree, &meta.manifest, log->end);
	bwt_leave_epoch();

	if (get_log_bytes(log) == 0)
		return false;
	if (bws_get_log_number(&meta.manifest.log_start) <=
		bws_get_log_number(&log->start) + MAX_FLUSHED_BYTES)
		return true;
	bwt_discard_unapplied_log(index, log);
	return false;
}

/* Like bwt_enter_tree(), but only for the tree that lacks "log". */
static bool
enter_same_tree(BwtIndex *index, const BwtUnappliedLog *log,
				BwTreeContext *tree_context)
{
	if (!bwt_enter_tree(index, tree_context))
		return false;
	if (bw_tree_get_serial(tree_context->tree) == log->tree_serial)
		return true;
	bwt_leave_epoch();
	return false;
}

void
bwt_discard_unapplied_log(BwtIndex *index, const BwtUnappliedLog *log)
{
	BwTreeContext tree_context;

	if (!enter_same_tree(index, log, &tree_context))
		return;
	if (bwt_get_tree_metadata(tree_context.tree)->was_opened_in_recovery)
		bwt_retire_tree(index->shared);
	bwt_leave_epoch();
	bw_collect_garbage(tree_context.thread);
}

static bool
replay_entry(void *arg, const BwEntry *entry)
{
	ReplayState *replay = arg;

	return bw_insert_entry(&replay->tree_context, entry, replay->generation) !=
		   BW_NO_MEMORY;
}

/*
 * Applies about one page of "log", in an epoch of its own, and advances
 * log->start.  BWS_LOG_STOPPED means that the cache is full.
 */
static BwsLogResult
replay_page(BwtIndex *index, BwtUnappliedLog *log)
{
	uint64 limit =
		Min(log->replay_limit, bws_get_log_number(&log->start) + BLCKSZ);
	ReplayState replay;
	BwtTreeMetadata *metadata;
	BwsLogResult result;

	Assert(bwt_holds_index_lock(index, BWT_LOCK_TREE_OPEN));
	if (!bwt_cache_trim_for_replay())
		return BWS_LOG_STOPPED;
	if (!enter_same_tree(index, log, &replay.tree_context))
		return BWS_LOG_FREED;
	metadata = bwt_get_tree_metadata(replay.tree_context.tree);
	metadata->max_log_position = Max(metadata->max_log_position, limit);
	replay.generation = bw_load(&index->shared->generations.current);
	result =
		bws_log_read(&index->store, &log->start, limit, replay_entry, &replay);
	advance_applied_position(metadata, &log->start);
	bwt_leave_epoch();
	bwt_run_test_point("apply-slice");
	return result;
}

/* Replays about "max_bytes" of "log", under the tree-open lock. */
static ReplayResult
replay_log(BwtIndex *index, BwtUnappliedLog *log, uint64 max_bytes)
{
	uint64 limit = bws_get_log_number(&log->start) +
				   Min(get_replayable_bytes(log), max_bytes);
	BwsLogResult result = BWS_LOG_DONE;
	List *types;

	if (bwt_try_lock_key_types(index->store.rel, &types))
	{
		while (result == BWS_LOG_DONE &&
			   bws_get_log_number(&log->start) < limit)
		{
			result = replay_page(index, log);
			if (result == BWS_LOG_STOPPED && bwt_cache_evict_for_replay())
				result = BWS_LOG_DONE;
		}
		bwt_unlock_key_types(types);
	}

	if (result == BWS_LOG_FREED)
		bwt_discard_unapplied_log(index, log);
	if (result == BWS_LOG_STOPPED)
		return REPLAY_NO_SPACE;
	return get_replayable_bytes(log) == 0 ? REPLAY_DONE : REPLAY_UNFINISHED;
}

void
bwt_replay_log_until(BwtIndex *index, uint64 log_number)
{
	BwtUnappliedLog log;

	if (bwt_find_unapplied_log(index, log_number, &log))
		(void) replay_log(index, &log, get_replayable_bytes(&log));
}

/*
 * A flush takes a fraction of the time of a replay, and no space in the cache.
 * It adds a run, however, so a short log is replayed.
 */
static bool
is_worth_flushing(BwtIndex *index, const BwtUnappliedLog *log)
{
	return get_log_bytes(log) > bwt_get_slice_bytes(index) &&
		   !RecoveryInProgress();
}

/* Returns false in recovery, when reads have to keep scanning the log. */
static bool
request_flush(BwtIndex *index)
{
	if (RecoveryInProgress())
		return false;
	bw_store_release(&index->shared->flush_requested, true);
	return true;
}

/*
 * Returns true if replay can be left to the worker.  Some scans replay
 * nevertheless, since the worker may be busy or never start.
 */
static bool
try_delegate_replay(BwtIndex *index)
{
	uint64 scan_count =
		bw_load_relaxed(&index->shared->counts.values[BWT_COUNT_LOG_SCANS]);

	return bwt_worker_request(index->store.rel, index->shared) &&
		   (scan_count + 1) % SCANS_PER_REPLAY_WITH_WORKER != 0;
}

/*
 * Sharing the work in this proportion keeps the cost of all scans and replay
 * within about twice that of replay alone, with no worker.
 */
void
bwt_advance_replay(BwtIndex *index, uint64 snapshot_end)
{
	uint64 min_bytes = bwt_get_slice_bytes(index) / MIN_SLICE_DIVISOR;
	ReplayResult result = REPLAY_UNFINISHED;
	BwtUnappliedLog log;

	if (!bwt_find_unapplied_log(index, snapshot_end, &log) ||
		(get_log_bytes(&log) > min_bytes && try_delegate_replay(index)))
		return;
	if (is_worth_flushing(index, &log) &&
		!bwt_cache_has_capacity(get_log_bytes(&log) * TREE_TO_LOG_RATIO))
		result = REPLAY_NO_SPACE;
	else if (bwt_try_acquire_index_lock(index, BWT_LOCK_TREE_OPEN))
	{
		result = replay_log(
			index, &log,
			Max(get_log_bytes(&log) / REPLAY_TO_SCAN_RATIO, min_bytes));
		bwt_release_index_lock(index, BWT_LOCK_TREE_OPEN);
	}

	if (result == REPLAY_NO_SPACE && request_flush(index) &&
		!bwt_worker_request(index->store.rel, index->shared) &&
		!bwt_is_in_epoch())
		(void) bwt_try_compaction_slice(index, NULL);
}

bool
bwt_replay_log_slice(BwtIndex *index)
{
	BwsLogPos log_end = {};
	ReplayResult result = REPLAY_NO_SPACE;
	BwtUnappliedLog log;

	if (RecoveryInProgress())
		log_end = bws_log_find_end(&index->store);
	if (!bwt_find_unapplied_log(index, bws_get_log_number(&log_end), &log))
		return false;
	if (!is_worth_flushing(index, &log))
	{
		uint64 initial_bytes = get_log_bytes(&log);

		bwt_acquire_index_lock(index, BWT_LOCK_TREE_OPEN);
		result = replay_log(index, &log, bwt_get_slice_bytes(index));
		bwt_release_index_lock(index, BWT_LOCK_TREE_OPEN);
		if (result == REPLAY_UNFINISHED)
			return get_log_bytes(&log) < initial_bytes;
	}
	if (result == REPLAY_NO_SPACE)
		(void) request_flush(index);
	return false;
}

bool
bwt_prepare_tree_for_loading(BwtIndex *index)
{
	Assert(!bwt_is_in_epoch());
	if (!bwt_tree_open(index, NULL))
		return true;
	if (bwt_replay_log_slice(index))
		return false;
	if (bw_load(&index->shared->flush_requested))
		(void) bwt_perform_compaction_step(index);
	return true;
}
