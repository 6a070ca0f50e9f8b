/*
 * registry.c
 *	  Keeps a shared entry for each index file in use.
 *
 * The entries form an array, so a pointer to one is always safe to dereference.
 * A transaction pins the entries that it uses.  An unpinned entry holds nothing
 * that the file does not, and may be reused for another file.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lock.h"
#include "storage/shmem.h"
#include "utils/hsearch.h"

#include "bwtree_core/region.h"
#include "src/common/settings.h"
#include "src/shmem/registry.h"
#include "src/shmem/shmem.h"

#define INCARNATION_UNIT (UINT64CONST(1) << 32)

#define CACHE_KILOBYTES_PER_ENTRY 16
#define MIN_CAPACITY_LIMIT 65536

typedef struct FileHashEntry
{
	BwtFileKey key;
	BwtShared *shared;
} FileHashEntry;

/* Written under BWT_REGISTRY_LOCK. */
typedef struct EntryAllocator
{
	_Atomic uint32 count;
	uint32 clock_hand;
} EntryAllocator;

BwtShared *bwt_registry;

static HTAB *file_hash;
static EntryAllocator *allocator;

/*
 * A backend pins little more than the indexes that it has locked.  Backends
 * mostly use the same indexes, however, and each one in use needs a tree.  So
 * the cache's size limits the capacity too.
 */
static uint32
get_registry_capacity(void)
{
	return (uint32) Min(
		2 * (int64) max_locks_per_xact * MaxBackends,
		Max(bwt_cache_size / CACHE_KILOBYTES_PER_ENTRY, MIN_CAPACITY_LIMIT));
}

Size
bwt_get_registry_size(void)
{
	return add_size(
		sizeof(EntryAllocator) +
			mul_size(get_registry_capacity(), sizeof(BwtShared)),
		hash_estimate_size(get_registry_capacity(), sizeof(FileHashEntry)));
}

void
bwt_attach_registry(void)
{
	HASHCTL info = {.keysize = sizeof(BwtFileKey),
					.entrysize = sizeof(FileHashEntry)};
	bool found;

	allocator =
		bwt_init_shmem_struct("bwtree allocator", sizeof(EntryAllocator));
	bwt_registry = ShmemInitStruct(
		"bwtree registry", get_registry_capacity() * sizeof(BwtShared), &found);
	file_hash =
		ShmemInitHash("bwtree files", get_registry_capacity(),
					  get_registry_capacity(), &info, HASH_ELEM | HASH_BLOBS);
}

uint32
bwt_get_registry_count(void)
{
	return bw_load(&allocator->count);
}

BwtFileKey
bwt_get_file_key(Relation rel)
{
	return (BwtFileKey){bwt_get_rel_locator(rel), RelationUsesLocalBuffers(rel)
													  ? bwt_get_my_proc_number()
													  : -1};
}

uint64
bwt_retire_tree(BwtShared *shared)
{
	BwThread *thread = bwt_get_thread();
	BwTree *tree;
	uint64 bytes = 0;

	/* Not bwt_enter_epoch(), which can fail: this runs during aborts too. */
	bw_epoch_enter(thread);
	tree = bw_load(&shared->tree);
	if (tree != NULL && bw_compare_exchange(&shared->tree, &tree, NULL))
	{
		bytes = bw_tree_get_bytes(tree);
		bw_tree_retire(thread, tree);
	}
	bw_epoch_leave(thread);
	return bytes;
}

void
bwt_drop_tree(BwtShared *shared)
{
	if (bwt_retire_tree(shared) > 0)
		bw_collect_garbage(bwt_get_thread());
}

uint64
bwt_get_tree_bytes(BwtShared *shared)
{
	BwThread *thread = bwt_get_thread();
	BwTree *tree;
	uint64 bytes = 0;

	bw_epoch_enter(thread);
	if ((tree = bw_load(&shared->tree)) != NULL)
		bytes = bw_tree_get_bytes(tree);
	bw_epoch_leave(thread);
	return bytes;
}

/*
 * If the entry is unpinned, advances its incarnation, so that later calls of
 * bwt_registry_repin() fail, and returns true.
 */
static bool
try_recycle_entry(BwtShared *shared)
{
	uint64 pins = bw_load(&shared->pins);

	return (uint32) pins == 0 &&
		   bw_compare_exchange(&shared->pins, &pins, pins + INCARNATION_UNIT);
}

/*
 * Returns NULL if all entries are pinned.  Once every entry has been used,
 * prefers one that has no tree.
 */
static BwtShared *
allocate_entry(void)
{
	uint32 count = bwt_get_registry_count();
	BwtShared *shared;

	Assert(LWLockHeldByMeInMode(bwt_get_named_lock(BWT_REGISTRY_LOCK),
								LW_EXCLUSIVE));
	if (count < get_registry_capacity())
	{
		shared = &bwt_registry[count];
		memset(shared, 0, sizeof(*shared));
		LWLockInitialize(&shared->log_lock, bwt_control->log_lock_tranche);
		bw_store_release(&allocator->count, count + 1);
		return shared;
	}
	for (uint64 visited_count = 0; visited_count < 2 * (uint64) count;
		 visited_count++)
	{
		if (++allocator->clock_hand == count)
			allocator->clock_hand = 0;
		shared = &bwt_registry[allocator->clock_hand];
		if ((visited_count >= count || bw_load(&shared->tree) == NULL) &&
			try_recycle_entry(shared))
			return shared;
	}
	return NULL;
}

static BwtShared *
create_entry(const BwtFileKey *key)
{
	BwtShared *shared = allocate_entry();
	FileHashEntry *hash_entry;

	if (shared == NULL)
		return NULL;
	if (shared->is_in_hash_table)
		hash_search(file_hash, &shared->key, HASH_REMOVE, NULL);
	shared->is_in_hash_table = false;
	bwt_registry_reset(shared);
	bw_store_relaxed(&shared->appended_at, 0);
	bw_store_relaxed(&shared->removal_lsn, InvalidXLogRecPtr);
	bw_store_relaxed(&shared->worker_failed_at, 0);
	bwt_registry_reset_counts(shared);

	hash_entry = hash_search(file_hash, key, HASH_ENTER, NULL);
	hash_entry->shared = shared;
	shared->key = *key;
	shared->is_in_hash_table = true;
	return shared;
}

/* Creates a missing entry only if "mode" is LW_EXCLUSIVE. */
static BwtShared *
pin_entry_under_lock(const BwtFileKey *key, LWLockMode mode,
					 uint32 *incarnation)
{
	LWLock *lock = bwt_get_named_lock(BWT_REGISTRY_LOCK);
	const FileHashEntry *hash_entry;
	BwtShared *shared = NULL;

	LWLockAcquire(lock, mode);
	hash_entry = hash_search(file_hash, key, HASH_FIND, NULL);
	if (hash_entry != NULL)
		shared = hash_entry->shared;
	else if (mode == LW_EXCLUSIVE)
		shared = create_entry(key);
	if (shared != NULL)
		*incarnation = (uint32) (bw_add(&shared->pins, 1) >> 32);
	LWLockRelease(lock);
	return shared;
}

BwtShared *
bwt_registry_pin(const BwtFileKey *key, uint32 *incarnation)
{
	BwtShared *shared = pin_entry_under_lock(key, LW_SHARED, incarnation);

	if (shared == NULL)
		shared = pin_entry_under_lock(key, LW_EXCLUSIVE, incarnation);
	return shared;
}

BwtShared *
bwt_registry_pin_existing(const BwtFileKey *key)
{
	uint32 incarnation;

	return pin_entry_under_lock(key, LW_SHARED, &incarnation);
}

bool
bwt_registry_repin(BwtShared *shared, uint32 incarnation)
{
	uint64 pins = bw_load_relaxed(&shared->pins);

	while (pins >> 32 == incarnation)
		if (bw_compare_exchange(&shared->pins, &pins, pins + 1))
			return true;
	return false;
}

void
bwt_registry_unpin(BwtShared *shared)
{
	Assert((uint32) bw_load(&shared->pins) > 0);
	bw_add(&shared->pins, -1);
}

void
bwt_registry_reset_counts(BwtShared *shared)
{
	bwt_counts_reset(&shared->counts);
	LWLockAcquire(&shared->log_lock, LW_EXCLUSIVE);
	bw_store_relaxed(&shared->write_groups, 0);
	bw_store_relaxed(&shared->batches_written, 0);
	bw_store_relaxed(&shared->bytes_written, 0);
	LWLockRelease(&shared->log_lock);
}

void
bwt_registry_reset(BwtShared *shared)
{
	bwt_drop_tree(shared);
	bw_store_relaxed(&shared->worker_requested, false);
	bw_store_relaxed(&shared->flush_requested, false);
	bw_store_relaxed(&shared->merge_requested, false);
	bw_store_relaxed(&shared->next_work_check, 0);
	bw_store_relaxed(&shared->flush_limit, 0);
	bw_store_relaxed(&shared->error_time, 0);

	LWLockAcquire(&shared->log_lock, LW_EXCLUSIVE);
	bw_store_relaxed(&shared->log_end, 0);
	LWLockRelease(&shared->log_lock);
}

void
bwt_registry_reset_file(const BwtFileKey *key)
{
	BwtShared *shared = bwt_registry_pin_existing(key);

	if (shared == NULL)
		return;
	bwt_registry_reset(shared);
	bwt_registry_unpin(shared);
}

void
bwt_registry_reset_database(Oid database)
{
	LWLock *lock = bwt_get_named_lock(BWT_REGISTRY_LOCK);

	LWLockAcquire(lock, LW_SHARED);
	for (uint32 i = 0; i < bwt_get_registry_count(); i++)
		if (bwt_locator_get_database(bwt_registry[i].key.locator) == database)
			bwt_registry_reset(&bwt_registry[i]);
	LWLockRelease(lock);
}
