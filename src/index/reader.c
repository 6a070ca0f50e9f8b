/*
 * reader.c
 *	  Reads ranges of an index, through its tree and its runs.
 *
 * btree keeps VACUUM from freeing a scan's TIDs with a buffer pin.  A reader
 * here counts itself in one of two shared counters before it copies entries,
 * and VACUUM waits for the counters to reach zero in turn (I11).
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "bwtree_core/tree.h"
#include "src/common/backoff.h"
#include "src/common/wait_event.h"
#include "src/index/backing_store.h"
#include "src/index/dead/kill.h"
#include "src/index/index_lock.h"
#include "src/index/log_overlay.h"
#include "src/index/reader.h"
#include "src/index/tree_open.h"
#include "src/index/tree_state.h"
#include "src/shmem/epoch.h"
#include "src/shmem/eviction.h"
#include "src/shmem/registry.h"
#include "src/storage/format.h"
#include "src/storage/meta.h"

#define MAX_SPARE_READERS 4
#define NOT_COUNTED (-1)
#define OWNER_BUCKET_COUNT 256

/* After this many kills, the next partial leaf is loaded in any case. */
#define KILLS_PER_LOAD 32

struct BwtReader
{
	BwtIndex *index;
	BwtBackingStore backing_store;
	bool read_only;
	bool is_started;
	uint64 snapshot_end; /* see bwt_get_required_log_end() */

	/* Of the tree from which the cursor's entries were copied. */
	uint64 tree_serial;
	uint64 vacuum_count;
	uint32 kill_count; /* in this scan */

	bool blocks_vacuum;
	int phase;
	BwtShared *shared; /* an abort may free the handle first */

	BwtLogOverlay overlay;
	bool bypasses_cache; /* the overlay has the whole log and the batches */

	ResourceOwner owner;
	dlist_node link;
	BwCursor cursor;
};

/*
 * The active readers, hashed by resource owner, so that the end of a
 * subtransaction does not visit those of all open cursors.
 */
static dlist_head owner_buckets[OWNER_BUCKET_COUNT];

static BwtReader *spare_readers[MAX_SPARE_READERS];
static int spare_count;

static dlist_head *
get_owner_bucket(ResourceOwner owner)
{
	return &owner_buckets[murmurhash32((uint32) (uintptr_t) owner) %
						  OWNER_BUCKET_COUNT];
}

static void
unblock_vacuum(BwtReader *reader)
{
	if (reader->phase != NOT_COUNTED)
		bw_add(&reader->shared->reader_counts[reader->phase], -1);
	reader->phase = NOT_COUNTED;
}

/*
 * The counter is incremented before the tree is looked up, and VACUUM sweeps
 * the tree before it reads the counters.  So either VACUUM waits for this
 * reader, or the reader finds the swept tree.
 */
static void
block_vacuum(BwtReader *reader)
{
	int phase = (int) bw_load_relaxed(&reader->shared->reader_phase);

	if (!reader->blocks_vacuum || phase == reader->phase)
		return;
	unblock_vacuum(reader);
	reader->phase = phase;
	bw_add(&reader->shared->reader_counts[phase], 1);
}

BwtReader *
bwt_reader_begin(BwtIndex *index, BwtVacuumInterlock interlock)
{
	BwtReader *reader = spare_count > 0 ? spare_readers[--spare_count]
										: MemoryContextAlloc(TopMemoryContext,
															 sizeof(BwtReader));

	memset(reader, 0, offsetof(BwtReader, cursor.entries));
	reader->index = index;
	reader->shared = index->shared;
	reader->blocks_vacuum = interlock == BWT_BLOCK_VACUUM;
	reader->phase = NOT_COUNTED;
	reader->owner = CurrentResourceOwner;
	bwt_init_backing_store(&reader->backing_store, index);
	dlist_push_head(get_owner_bucket(reader->owner), &reader->link);
	return reader;
}

void
bwt_reader_end(BwtReader *reader)
{
	unblock_vacuum(reader);
	if (reader->overlay.context != NULL)
		MemoryContextDelete(reader->overlay.context);
	dlist_delete(&reader->link);
	if (spare_count < MAX_SPARE_READERS)
		spare_readers[spare_count++] = reader;
	else
		pfree(reader);
}

static void
end_owned_readers(ResourceReleasePhase phase, bool is_commit, bool is_top_level,
				  void *arg)
{
	dlist_mutable_iter iter;

	if (phase != RESOURCE_RELEASE_BEFORE_LOCKS)
		return;
	dlist_foreach_modify (iter, get_owner_bucket(CurrentResourceOwner))
	{
		BwtReader *reader = dlist_container(BwtReader, link, iter.cur);

		if (reader->owner == CurrentResourceOwner)
			bwt_reader_end(reader);
	}
}

void
bwt_reader_init(void)
{
	RegisterResourceReleaseCallback(end_owned_readers, NULL);
}

static BwtLogOverlay *
get_overlay(BwtReader *reader)
{
	if (reader->overlay.context == NULL)
		reader->overlay.context = AllocSetContextCreate(
			TopMemoryContext, "bwtree log overlay", ALLOCSET_DEFAULT_SIZES);
	return &reader->overlay;
}

void
bwt_reader_bypass_cache(BwtReader *reader)
{
	/* A scan begun in recovery checks the vacuum counter instead (I16). */
	if (!RecoveryInProgress())
		block_vacuum(reader);
	reader->vacuum_count =
		bwt_overlay_copy_file(get_overlay(reader), reader->index);
	reader->bypasses_cache = reader->is_started = true;
}

void
bwt_reader_set_read_only(BwtReader *reader)
{
	reader->read_only = true;
}

void
bwt_reader_load_all(BwtReader *reader)
{
	reader->backing_store.remaining_loads = PG_UINT32_MAX;
	reader->backing_store.load_without_eviction = true;
	reader->backing_store.base.load_only_cursor_range = true;
}

BwCursor *
bwt_reader_get_cursor(BwtReader *reader)
{
	return &reader->cursor;
}

static bool
may_change_tree(const BwtReader *reader)
{
	return !reader->read_only || RecoveryInProgress();
}

static void
open_tree_or_bypass_cache(BwtReader *reader, uint64 *log_end)
{
	if (!may_change_tree(reader) || !bwt_tree_open(reader->index, log_end))
		bwt_reader_bypass_cache(reader);
}

void
bwt_reader_restart(BwtReader *reader)
{
	/* A rescan keeps its snapshot, so it needs no more of the log. */
	if (unlikely(!reader->is_started) && RecoveryInProgress())
		open_tree_or_bypass_cache(reader, &reader->snapshot_end);
	reader->is_started = true;
	reader->kill_count = 0;

	/* The last scan may have ended before it could load its range. */
	reader->backing_store.base.requests_load = reader->index->has_killed_range;
	reader->index->has_killed_range = false;
	reader->backing_store.remaining_loads = BWT_LOADS_PER_SCAN;
}

void
bwt_reader_seek(BwtReader *reader, const BwBound *lower, const BwBound *upper,
				BwDirection direction, uint32 lookup_key_len)
{
	reader->backing_store.lookup_key = lower->key;
	reader->backing_store.lookup_key_len = lookup_key_len;
	bwt_overlay_start_range(&reader->overlay);

	/* A copy of the log may precede this range's predicate lock (I17). */
	if (unlikely(reader->bypasses_cache) && !reader->read_only &&
		IsolationIsSerializable())
		bwt_reader_bypass_cache(reader);
	bw_cursor_start(&reader->cursor, lower, upper, direction);
}

void
bwt_reader_unblock_vacuum(BwtReader *reader)
{
	/* A copy of the whole log serves until the reader ends. */
	if (!reader->bypasses_cache)
		unblock_vacuum(reader);
}

void
bwt_wait_for_readers(BwtIndex *index)
{
	BwtShared *shared = index->shared;

	Assert(!bwt_is_in_epoch());
	Assert(!bwt_holds_index_lock(index, BWT_LOCK_TREE_OPEN));
	Assert(!bwt_holds_index_lock(index, BWT_LOCK_COMPACTION));

	/* Both phases, since an earlier VACUUM may have been cancelled here. */
	for (int pass = 0; pass < 2; pass++)
	{
		uint32 phase = bw_load(&shared->reader_phase);
		int round = 0;

		(void) bw_exchange(&shared->reader_phase, !phase);
		while (bw_load(&shared->reader_counts[phase]) != 0)
			bwt_wait_with_backoff(&round, BWT_WAIT_READERS);
	}
}

static BwtReadRange
get_unread_range(const BwtReader *reader)
{
	const BwCursor *cursor = &reader->cursor;

	return (BwtReadRange){&cursor->lower, &cursor->upper, cursor->direction,
						  reader->backing_store.lookup_key_len};
}

static pg_noinline void
read_without_tree(BwtReader *reader)
{
	BwtReadRange range = get_unread_range(reader);

	reader->index->tree_context.counts[BW_COUNT_MISSES]++;
	bwt_attach_overlay(&reader->backing_store, &reader->overlay, &range);
	bw_cursor_read_backing_store(&reader->cursor, &reader->index->keys->order,
								 &reader->backing_store.base);
}

/* Returns false if the log must be scanned first. */
static pg_noinline bool
try_attach_overlay(BwtReader *reader, const BwTree *tree)
{
	BwtReadRange range = get_unread_range(reader);

	if (!bwt_overlay_covers(&reader->overlay, tree, &range))
		return false;
	bwt_attach_overlay(&reader->backing_store, &reader->overlay, &range);
	return true;
}

static pg_noinline void
scan_unapplied_log(BwtReader *reader)
{
	BwtReadRange range = get_unread_range(reader);

	reader->overlay.is_read_only = !may_change_tree(reader);
	bwt_overlay_scan_log(get_overlay(reader), reader->index,
						 reader->snapshot_end, &range, BWT_OVERLAY_RANGE_START);
}

/* Reads the next entries, or else does what must precede that read. */
static void
read_shared_tree(BwtReader *reader)
{
	BwTreeContext tree_context;
	BwtTreeMetadata *metadata;

	block_vacuum(reader);
	if (unlikely(!bwt_enter_tree(reader->index, &tree_context)))
	{
		/* Opening can wait for VACUUM, which must not be waiting for us. */
		unblock_vacuum(reader);
		open_tree_or_bypass_cache(reader, NULL);
		return;
	}

	/* First, so that neither the overlay nor the leaf is older (I16). */
	metadata = bwt_get_tree_metadata(tree_context.tree);
	reader->vacuum_count = reader->backing_store.vacuum_count =
		bw_load(&metadata->vacuum_count);
	reader->backing_store.checks_vacuum_count = bw_load(&metadata->in_recovery);
	reader->tree_serial = bw_tree_get_serial(tree_context.tree);

	bwt_detach_overlay(&reader->backing_store);
	if (unlikely(
			bwt_has_unapplied_log(tree_context.tree, reader->snapshot_end)) &&
		!try_attach_overlay(reader, tree_context.tree))
	{
		bwt_leave_epoch();
		scan_unapplied_log(reader);
		return;
	}

	bw_cursor_read(&reader->cursor, &tree_context, &reader->backing_store.base);
	bwt_leave_epoch();

	if (unlikely(reader->backing_store.needs_trim))
	{
		reader->backing_store.needs_trim = false;
		bwt_cache_trim();
	}
}

bool
bwt_reader_read_next(BwtReader *reader)
{
	BwCursor *cursor = &reader->cursor;

	cursor->count = 0;
	while (cursor->has_more)
	{
		if (unlikely(reader->bypasses_cache))
			read_without_tree(reader);
		else
			read_shared_tree(reader);
		if (cursor->count > 0)
			return true;
		CHECK_FOR_INTERRUPTS();
	}
	return false;
}

void
bwt_reader_kill_entry(BwtReader *reader, const BwEntry *entry)
{
	if (reader->bypasses_cache)
		return;
	bwt_kill_entry(reader->index, reader->tree_serial, entry);

	/* A kill in a partial leaf leaves the entry in the runs. */
	if (++reader->kill_count % KILLS_PER_LOAD == 0)
		reader->backing_store.base.requests_load =
			reader->index->has_killed_range = true;
}

bool
bwt_reader_predates_vacuum(BwtReader *reader)
{
	BwsMeta meta;

	bws_meta_read(&reader->index->store, &meta);
	return meta.manifest.vacuum_count != reader->vacuum_count;
}
