/*
 * truncate.c
 *	  Shrinks a file in VACUUM: relocates its pages, and truncates it.
 *
 * Truncating takes an AccessExclusiveLock, which is only requested
 * conditionally, so no query waits behind the request.  It is left until VACUUM
 * is about to commit, for two reasons.  The lock needs a transaction id, which
 * a parallel VACUUM cannot get while it cleans up indexes.  And a standby keeps
 * the lock until it replays the commit, so no other index's work must come in
 * between.
 *
 * Replaying the lock stalls a standby and cancels its queries, which a btree
 * never causes.  So where there may be a standby, the file is truncated only if
 * this VACUUM has locked the table in the same way, or is told to truncate.
 * Otherwise the free blocks stay at the end of the file, for reuse.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "bwtree_core/bytes.h"
#include "src/am/vacuum/standby_detect.h"
#include "src/am/vacuum/truncate.h"
#include "src/am/vacuum/vacuum_runs.h"
#include "src/common/backoff.h"
#include "src/common/compat.h"
#include "src/common/injection_point.h"
#include "src/common/settings.h"
#include "src/common/wait_event.h"
#include "src/index/compaction.h"
#include "src/index/index_lock.h"
#include "src/shmem/group_commit.h"
#include "src/shmem/registry.h"
#include "src/storage/meta.h"
#include "src/storage/relocate.h"
#include "src/storage/run/run_pass.h"
#include "src/storage/space.h"
#include "src/storage/store.h"

/* Free pages are tolerated up to used / FREE_PAGES_DIVISOR + MIN_FREE_PAGES. */
#define FREE_PAGES_DIVISOR 4
#define MIN_FREE_PAGES 16

/* A purge alone frees about as much as is tolerated, and must not shrink. */
#define PURGE_HEADROOM_DIVISOR 6

/* For all of a table's indexes together. */
#define LOCK_TIMEOUT_MILLISECONDS 1000

/* Blocks that a step needs for new directory pages until it frees the old. */
#define MAX_SPARE_BLOCKS 96
#define MIN_SPARE_BLOCKS 8

typedef struct PendingTruncation
{
	Oid relid;
	double tuple_count;
	BlockNumber table_blocks; /* before VACUUM could truncate the table */
} PendingTruncation;

static List *pending_truncations; /* in TopTransactionContext */

/*
 * The server does not pass VACUUM's options on to an index.  But the command
 * cannot run within another, so it is the active portal's, if there is one.
 */
static DefElem *
find_vacuum_option(const char *name)
{
	const PlannedStmt *planned =
		ActivePortal != NULL ? PortalGetPrimaryStmt(ActivePortal) : NULL;
	DefElem *found = NULL;
	ListCell *cell;

	if (planned == NULL || planned->utilityStmt == NULL ||
		!IsA(planned->utilityStmt, VacuumStmt))
		return NULL;
	foreach (cell, castNode(VacuumStmt, planned->utilityStmt)->options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			found = lfirst(cell);
	return found;
}

static int
get_message_level(void)
{
	DefElem *verbose = find_vacuum_option("verbose");

	return verbose != NULL && defGetBoolean(verbose) ? INFO : DEBUG2;
}

static bool
may_truncate(Relation index)
{
	DefElem *option = find_vacuum_option("truncate");
	Relation table;
	bool allowed;

	if (option != NULL)
		return defGetBoolean(option);
	table = table_open(index->rd_index->indrelid, NoLock);
	allowed = bwt_is_vacuum_truncate_enabled(table);
	table_close(table, NoLock);
	return allowed;
}

/* Returns the log pages written since the last VACUUM. */
static uint64
advance_vacuum_log_position(BwtIndex *index)
{
	uint64 logged_pages;

	bwt_acquire_index_lock(index, BWT_LOCK_COMPACTION);
	logged_pages = bws_advance_vacuum_log_position(&index->store);
	bwt_release_index_lock(index, BWT_LOCK_COMPACTION);
	return logged_pages;
}

/*
 * The headroom is what inserts have needed since the last VACUUM, for a log and
 * the run made from it.  They would allocate it again after a truncation, and
 * each truncation may cancel queries on a standby.
 */
static uint64
get_tolerated_size(BwtIndex *index, uint64 logged_pages)
{
	uint64 headroom_pages =
		2 * Min(logged_pages, bwt_get_log_limit(index) / BLCKSZ);
	uint64 used_pages = bws_space_count_used(&index->store);
	BwsMeta meta;

	bws_meta_read(&index->store, &meta);
	if (meta.format_version >= BWS_FORMAT_DEAD_SETS)
		headroom_pages += used_pages / PURGE_HEADROOM_DIVISOR;
	return used_pages + used_pages / FREE_PAGES_DIVISOR + MIN_FREE_PAGES +
		   headroom_pages;
}

/*
 * A worker that did these merges would lock the index, and prevent truncation.
 */
static void
finish_merges(BwtIndex *index)
{
	/* Bounded, since concurrent inserts may keep adding runs. */
	uint32 remaining_steps =
		bws_space_count_used(&index->store) / BWT_MAX_STEP_PAGES * 2 + 4;

	while (remaining_steps-- > 0 && bwt_perform_compaction_step(index))
		bwt_vacuum_delay_point();
}

static void
relocate_pages(BwtIndex *index, BufferAccessStrategy strategy)
{
	BwsStore store = index->store;
	BwsPass pass = {};
	BwsMeta meta;
	BlockNumber used_pages;
	BlockNumber block_limit;
	bool more = true;

	bwt_acquire_index_lock(index, BWT_LOCK_COMPACTION);
	bwt_flush_log(index, BWT_FREE_RECENT_LOG);
	bwt_release_index_lock(index, BWT_LOCK_COMPACTION);
	finish_merges(index);

	used_pages = bws_space_count_used(&store);
	block_limit = used_pages +
				  bw_min(MIN_SPARE_BLOCKS + used_pages / 16, MAX_SPARE_BLOCKS);

	/*
	 * The log continues in a new page; the next flush frees the earlier ones.
	 */
	bwt_move_log_below(&index->store, index->shared, block_limit);
	bwt_run_test_point("shrink-log-moved");

	store.strategy = strategy;
	pass.vacuum_run_limit = bwt_reserve_runs_for_vacuum(index);
	bws_meta_read(&store, &meta);
	if (meta.manifest.dead_map.set_count > 0)
		bwt_filter_runs(index, &(BwsVacuum){.pass = pass}, strategy);
	while (more)
	{
		bwt_vacuum_delay_point();
		bwt_run_test_point("shrink-step");
		bwt_acquire_index_lock(index, BWT_LOCK_COMPACTION);
		more = bws_relocate_step(&store, &pass, block_limit,
								 bwt_get_pages_per_step(used_pages));
		if (!more)
			bwt_release_vacuum_runs(index);
		bwt_release_index_lock(index, BWT_LOCK_COMPACTION);
	}
}

static BlockNumber
count_table_blocks(Relation index)
{
	Relation table = table_open(index->rd_index->indrelid, NoLock);
	BlockNumber blocks = RelationGetNumberOfBlocks(table);

	table_close(table, NoLock);
	return blocks;
}

/* A standby cannot read an unlogged index, so has no lock to conflict with. */
static bool
may_conflict_with_standby(Relation index, const PendingTruncation *truncation)
{
	return RelationIsPermanent(index) &&
		   find_vacuum_option("truncate") == NULL &&
		   count_table_blocks(index) >= truncation->table_blocks &&
		   bwt_standby_may_exist();
}

static bool
try_lock_exclusively(Relation rel, TimestampTz deadline)
{
	int round = 0;

	while (!ConditionalLockRelation(rel, AccessExclusiveLock))
	{
		if (GetCurrentTimestamp() >= deadline)
			return false;
		bwt_wait_with_backoff(&round, BWT_WAIT_TRUNCATE);
	}
	return true;
}

/* VACUUM still has the table and its indexes locked. */
static void
truncate_index(const PendingTruncation *truncation, TimestampTz deadline)
{
	Relation rel = index_open(truncation->relid, NoLock);
	BwsStore store = {.rel = rel};
	BlockNumber old_page_count = RelationGetNumberOfBlocks(rel);

	if (bws_space_find_end(&store) >= old_page_count)
	{
		index_close(rel, NoLock);
		return;
	}
	if (may_conflict_with_standby(rel, truncation))
		ereport(get_message_level(),
				errmsg("index \"%s\": not truncated, because that could cancel "
					   "queries on a standby",
					   RelationGetRelationName(rel)),
				errhint("VACUUM (TRUNCATE true) truncates it nevertheless."));
	else if (try_lock_exclusively(rel, deadline))
	{
		BwtIndex *index = bwt_index_open(rel);
		BlockNumber new_page_count;

		/* The lock does not keep a commit from appending its batch (I7). */
		bwt_drain_batches(&index->store, index->shared);
		new_page_count = bws_truncate_file(&store);
		UnlockRelation(rel, AccessExclusiveLock);
		bwt_update_relstats(rel, new_page_count, truncation->tuple_count);
		ereport(get_message_level(),
				errmsg("index \"%s\": truncated %u to %u pages",
					   RelationGetRelationName(rel), old_page_count,
					   new_page_count));
	}
	else
		ereport(get_message_level(),
				errmsg("index \"%s\": not truncated, because it is in use",
					   RelationGetRelationName(rel)));
	index_close(rel, NoLock);
}

static void
truncate_pending_indexes(XactEvent event, void *arg)
{
	List *truncations = pending_truncations;
	TimestampTz deadline;
	ListCell *cell;

	pending_truncations = NIL;
	if (truncations == NIL || event != XACT_EVENT_PRE_COMMIT)
		return;
	deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
										   LOCK_TIMEOUT_MILLISECONDS);
	foreach (cell, truncations)
		truncate_index(lfirst(cell), deadline);
}

static void
truncate_at_commit(Relation index, double tuple_count)
{
	static bool registered;
	MemoryContext old_context = MemoryContextSwitchTo(TopTransactionContext);
	PendingTruncation *truncation = palloc(sizeof(PendingTruncation));

	if (!registered)
		RegisterXactCallback(truncate_pending_indexes, NULL);
	registered = true;
	*truncation = (PendingTruncation){RelationGetRelid(index), tuple_count,
									  count_table_blocks(index)};
	pending_truncations = lappend(pending_truncations, truncation);
	MemoryContextSwitchTo(old_context);
}

/*
 * A file that could not be truncated has its free blocks at the end already.
 * If it has dead-TID sets, relocating again would purge it at every VACUUM.
 */
void
bwt_shrink_file_if_sparse(BwtIndex *index, BufferAccessStrategy strategy,
						  double tuple_count)
{
	Relation rel = index->store.rel;
	uint64 tolerated_size =
		get_tolerated_size(index, advance_vacuum_log_position(index));
	BwsMeta meta;

	if (RelationGetNumberOfBlocks(rel) <= tolerated_size || !may_truncate(rel))
		return;
	bws_meta_read(&index->store, &meta);
	if (meta.manifest.dead_map.set_count == 0 ||
		bws_space_find_end(&index->store) > tolerated_size)
		relocate_pages(index, strategy);
	truncate_at_commit(rel, tuple_count);
}
