/*
 * handle.c
 *	  Keeps this backend's handles on index files.
 *
 * rd_amcache cannot hold them: an invalidation frees it, even in the middle of
 * a comparator.  Here an invalidated handle lasts until the transaction ends.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "bwtree_core/atomics.h"
#include "src/common/compat.h"
#include "src/index/handle.h"
#include "src/index/old_snapshot.h"
#include "src/index/temp_files.h"
#include "src/key/key.h"
#include "src/shmem/group_commit.h"
#include "src/shmem/shmem.h"
#include "src/storage/format.h"
#include "src/storage/meta.h"

/* Indexes that a transaction may keep pinned without having them locked. */
#define MIN_SPARE_PINS BWT_BATCHES_PER_BACKEND

typedef struct HandleEntry
{
	Oid relid;
	char status;
	BwtIndex *index;
} HandleEntry;

#define SH_PREFIX handles
#define SH_ELEMENT_TYPE HandleEntry
#define SH_KEY_TYPE Oid
#define SH_KEY relid
#define SH_HASH_KEY(table, key) murmurhash32(key)
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static handles_hash *handles;

/* Handles that are pinned, or obsolete and yet to be freed. */
static dlist_head active_handles = DLIST_STATIC_INIT(active_handles);

/* How many more indexes to pin before unpinning those that are not locked. */
static int pins_until_sweep = MIN_SPARE_PINS;

static void
mark_handle_obsolete(HandleEntry *hash_entry)
{
	BwtIndex *index = hash_entry->index;

	if (!index->is_pinned)
		dlist_push_head(&active_handles, &index->active_link);
	index->is_obsolete = true;
	handles_delete_item(handles, hash_entry);
}

static void
invalidate_handles(Datum arg, Oid relid)
{
	handles_iterator iterator;
	HandleEntry *hash_entry;

	if (OidIsValid(relid))
	{
		if ((hash_entry = handles_lookup(handles, relid)) != NULL)
			mark_handle_obsolete(hash_entry);
		return;
	}
	handles_start_iterate(handles, &iterator);
	while ((hash_entry = handles_iterate(handles, &iterator)) != NULL)
		mark_handle_obsolete(hash_entry);
}

void
bwt_invalidate_handle(Oid relid)
{
	if (handles != NULL)
		invalidate_handles(0, relid);
}

static void
init_handle_table(Relation rel)
{
	bwt_require_preload(rel);
	handles = handles_create(CacheMemoryContext, 16, NULL);
	CacheRegisterRelcacheCallback(invalidate_handles, 0);
}

/*
 * Copying a database, or moving it away and back, can put another file with the
 * same build id in the same location.  Either writes a new pg_database row,
 * whose xmin serves as the version.
 */
static TransactionId
get_database_version(void)
{
	HeapTuple tuple =
		SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	TransactionId version;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for database %u", MyDatabaseId);
	version = HeapTupleHeaderGetRawXmin(tuple->t_data);
	ReleaseSysCache(tuple);
	return version;
}

static void
record_pin(BwtIndex *index)
{
	if (!index->is_obsolete)
		dlist_push_head(&active_handles, &index->active_link);
	index->is_pinned = true;
	bw_store_relaxed(&index->shared->pinned_at,
					 GetCurrentStatementStartTimestamp());
}

/* Pins the file's entry, and resets it if it describes another file (I13). */
static void
attach_registry_entry(BwtIndex *index, Relation rel)
{
	BwtFileKey key = bwt_get_file_key(rel);
	TransactionId version = get_database_version();
	BwtShared *shared;
	BwsMeta meta;
	XLogRecPtr meta_lsn = bws_meta_read(&index->store, &meta);

	if (memcmp(meta.encodings, index->keys->encodings, index->keys->natts) != 0)
		ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
				errmsg("index \"%s\" was built for another order of its keys",
					   RelationGetRelationName(rel)),
				errdetail("A collation or operator class has changed."),
				errhint("Rebuild the index with REINDEX."));
	if (RelationUsesLocalBuffers(rel))
		bwt_register_temp_file(rel, InvalidSubTransactionId);

	shared = bwt_registry_pin(&key, &index->incarnation);
	if (shared == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OUT_OF_MEMORY),
			errmsg("too many bwtree indexes are in use to open \"%s\"",
				   RelationGetRelationName(rel)),
			errhint(
				"Increase max_locks_per_transaction and bwtree.cache_size."));

	/*
	 * Reset first: a backend that sees the new values may use the entry at
	 * once.
	 */
	if (bw_load(&shared->build_id) != meta.build_id ||
		bw_load(&shared->database_version) != version)
	{
		bwt_registry_reset(shared);
		if (bw_load(&shared->build_id) != meta.build_id)
			bwt_registry_reset_counts(shared);
		bw_store_release(&shared->build_id, meta.build_id);
		bw_store_release(&shared->database_version, version);
	}

	/* Any VACUUM that preceded a new entry has changed the metapage. */
	if (bwt_is_early_pruning_enabled() &&
		bw_load(&shared->removal_lsn) == InvalidXLogRecPtr)
		bwt_advance_removal_lsn(shared, meta_lsn);
	bw_store_relaxed(&shared->relid, RelationGetRelid(rel));
	index->shared = shared;
	index->store.log_lock = &shared->log_lock;
}

/*
 * A lookup in an unapplied log compares every entry.  If equal keys have equal
 * bytes, only range scans need the comparator for that.
 */
static int
estimate_comparison_cost_log2(const BwtKeyDesc *keys)
{
	if (keys->nbytewise == keys->nkeyatts)
		return 0;
	return keys->filter_len != NULL ? 2 : 5;
}

static BwtIndex *
create_handle(Relation rel)
{
	MemoryContext memory_context = AllocSetContextCreate(
		CurrentMemoryContext, "bwtree index", ALLOCSET_SMALL_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(memory_context);
	BwtIndex *index = palloc0(sizeof(BwtIndex));
	bool found;

	index->memory_context = memory_context;
	index->relid = RelationGetRelid(rel);
	index->locator = bwt_get_rel_locator(rel);
	index->keys = bwt_key_desc_create(rel);
	index->comparison_cost_log2 = estimate_comparison_cost_log2(index->keys);
	index->store = (BwsStore){.order = index->keys->order,
							  .filter_len = index->keys->filter_len,
							  .compression = index->keys->compression};
	index->tree_context =
		(BwTreeContext){.thread = bwt_get_thread(),
						.order = &index->keys->order,
						.counts = bwt_get_core_counts(&index->pending_stats)};
	MemoryContextSwitchTo(old_context);

	invalidate_handles(0, RelationGetRelid(rel));
	handles_insert(handles, RelationGetRelid(rel), &found)->index = index;
	MemoryContextSetParent(memory_context, CacheMemoryContext);
	return index;
}

/* Removes a handle from active_handles, unpins it, and frees it if obsolete. */
static void
release_handle(BwtIndex *index)
{
	dlist_delete(&index->active_link);
	if (index->is_pinned)
	{
		bwt_report_pending_stats(&index->pending_stats, &index->shared->counts);
		bwt_registry_unpin(index->shared);
		index->is_pinned = false;
	}
	index->log_filters = NULL;
	index->log_lookup_count = 0;
	if (index->is_obsolete)
		MemoryContextDelete(index->memory_context);
}

/*
 * The registry's size follows the lock table's, and a transaction can use more
 * indexes than that, one statement after another.  Sweeps become rarer as more
 * handles survive them, so their cost per handle is constant.
 */
static void
release_unlocked_handles(void)
{
	dlist_mutable_iter iter;
	int kept_count = 0;

	dlist_foreach_modify (iter, &active_handles)
	{
		BwtIndex *index = dlist_container(BwtIndex, active_link, iter.cur);

		if (CheckRelationOidLockedByMe(index->relid, AccessShareLock, true) ||
			(index->is_pinned && bwt_has_batch(index->shared)))
			kept_count++;
		else
			release_handle(index);
	}
	pins_until_sweep = Max(MIN_SPARE_PINS, kept_count / 2);
}

BwtIndex *
bwt_index_open(Relation rel)
{
	const HandleEntry *hash_entry;
	BwtIndex *index;

	Assert(CheckRelationLockedByMe(rel, AccessShareLock, true));
	if (unlikely(handles == NULL))
		init_handle_table(rel);
	hash_entry = handles_lookup(handles, RelationGetRelid(rel));
	if (hash_entry != NULL && bwt_locators_are_equal(hash_entry->index->locator,
													 bwt_get_rel_locator(rel)))
		index = hash_entry->index;
	else
		index = create_handle(rel);

	index->store.rel = rel;
	if (!index->is_pinned)
	{
		if (--pins_until_sweep < 0)
			release_unlocked_handles();
		if (index->shared == NULL ||
			!bwt_registry_repin(index->shared, index->incarnation))
			attach_registry_entry(index, rel);
		record_pin(index);
	}
	return index;
}

void
bwt_release_handles(void)
{
	while (!dlist_is_empty(&active_handles))
		release_handle(
			dlist_head_element(BwtIndex, active_link, &active_handles));
	pins_until_sweep = MIN_SPARE_PINS;
}
