/*
 * prewarm_save.c
 *	  Saves a description of the cache's contents, in bounded steps.
 *
 * A save lists the trees, and then walks each, with one epoch for the leaves of
 * one parent.  It pins and locks no index, so a tree may be dropped meanwhile.
 * The result is only a hint (I1), and need not be a snapshot.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "common/hashfn.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "bwtree_core/inspect.h"
#include "src/hooks/prewarm_file.h"
#include "src/hooks/prewarm_save.h"
#include "src/shmem/registry.h"
#include "src/shmem/shmem.h"

#define STEP_MILLISECONDS 100

typedef struct CachedTree
{
	BwtShared *shared;
	uint64 serial;
	BwtLocator locator;
	uint64 build_id;
	bool omit_ranges;
} CachedTree;

typedef struct Save
{
	MemoryContext memory_context; /* contains this struct */
	uint64 fingerprint;
	StringInfoData contents;

	List *trees;	/* of CachedTree */
	int tree_index; /* of the next tree to begin */
	const CachedTree *current_tree;
	BwRangeWalk walk; /* of current_tree, if that is not NULL */
} Save;

static Save *save; /* NULL unless a save is in progress */

/* The fingerprint of the file that this process last wrote, if there is one. */
static bool has_saved;
static uint64 saved_fingerprint;

/* The server truncates a dropped relation's file, and unlinks it later. */
bool
bwt_fork_has_contents(BwtLocator locator, ForkNumber fork)
{
	char *path = bwt_get_fork_path(locator, fork);
	struct stat file_status;
	bool has_contents =
		stat(path, &file_status) == 0 && file_status.st_size > 0;

	pfree(path);
	return has_contents;
}

/* Returns the serial of the entry's tree, or zero if there is none. */
static uint64
get_tree_serial(BwtShared *shared)
{
	BwThread *thread = bwt_get_thread();
	const BwTree *tree;
	uint64 serial;

	bw_epoch_enter(thread);
	tree = bw_load(&shared->tree);
	serial = tree != NULL ? bw_tree_get_serial(tree) : 0;
	bw_epoch_leave(thread);
	return serial;
}

/* Returns false if the entry has no tree, or is of a temporary index. */
static bool
identify_tree(BwtShared *shared, CachedTree *tree)
{
	LWLock *lock = bwt_get_named_lock(BWT_REGISTRY_LOCK);
	BwtFileKey key;

	/*
	 * A tree is dropped before its entry's build id changes.  So the build id
	 * that is read after the serial is right for as long as that tree exists.
	 */
	LWLockAcquire(lock, LW_SHARED);
	key = shared->key;
	*tree = (CachedTree){.shared = shared,
						 .serial = get_tree_serial(shared),
						 .locator = key.locator};
	tree->build_id = bw_load(&shared->build_id);
	LWLockRelease(lock);
	return tree->serial != 0 && key.temp_owner == -1;
}

/*
 * Returns the trees to save.  A standby keeps the tree of a dropped index,
 * whose keys must not stay on disk.  Nor may an unlogged index's keys reach
 * base backups, and after a crash they would be useless.
 */
static List *
list_trees(BwtSaveKind kind)
{
	List *trees = NIL;

	for (uint32 i = 0; i < bwt_get_registry_count(); i++)
	{
		CachedTree tree;

		if (!identify_tree(&bwt_registry[i], &tree) ||
			!bwt_fork_has_contents(tree.locator, MAIN_FORKNUM))
			continue;
		tree.omit_ranges = kind == BWT_SAVE_PERIODIC &&
						   bwt_fork_has_contents(tree.locator, INIT_FORKNUM);
		trees = lappend(trees, palloc(sizeof(CachedTree)));
		*(CachedTree *) llast(trees) = tree;
	}
	return trees;
}

/* Only a load or an eviction changes which keys of a tree are complete. */
static uint64
compute_fingerprint(const List *trees)
{
	uint64 fingerprint = 0;
	const ListCell *cell;

	foreach (cell, trees)
	{
		const CachedTree *tree = lfirst(cell);
		BwtCounts *counts = &tree->shared->counts;
		uint64 values[] = {
			tree->serial, tree->omit_ranges,
			(uint64) bw_load_relaxed(&counts->reset_at),
			bw_load_relaxed(&counts->values[BWT_COUNT_CORE + BW_COUNT_LOADS]),
			bw_load_relaxed(
				&counts->values[BWT_COUNT_CORE + BW_COUNT_EVICTIONS])};

		fingerprint = hash_bytes_extended((const unsigned char *) values,
										  sizeof(values), fingerprint);
	}
	return fingerprint;
}

static void
end_save(void)
{
	if (save != NULL)
		MemoryContextDelete(save->memory_context);
	save = NULL;
}

void
bwt_prewarm_save_begin(BwtSaveKind kind)
{
	MemoryContext memory_context = AllocSetContextCreate(
		TopMemoryContext, "bwtree prewarm save", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(memory_context);

	end_save();
	save = palloc0(sizeof(Save));
	save->memory_context = memory_context;
	save->trees = list_trees(kind);
	save->fingerprint = compute_fingerprint(save->trees);
	bwt_prewarm_file_begin(&save->contents);
	MemoryContextSwitchTo(old_context);
	if (has_saved && save->fingerprint == saved_fingerprint)
		end_save();
}

static void
begin_next_tree(void)
{
	const CachedTree *tree = list_nth(save->trees, save->tree_index++);

	bwt_prewarm_file_add_index(&save->contents, tree->locator, tree->build_id);
	save->current_tree = tree->omit_ranges ? NULL : tree;
	save->walk = (BwRangeWalk){};
}

static void
add_range(void *contents, const BwEntry *low, const BwEntry *high)
{
	bwt_prewarm_file_add_range(contents, &(BwtSavedRange){*low, *high});
}

/* Saves the ranges under one parent.  Returns true if the tree has more. */
static bool
save_next_ranges(const CachedTree *tree)
{
	BwTreeContext tree_context = {.thread = bwt_get_thread()};
	bool is_same_tree;

	/* Allocate first, so that no error can occur inside the epoch. */
	if (!bwt_prewarm_file_reserve_ranges(&save->contents,
										 BW_MAX_RANGES_PER_STEP))
		return false;

	bw_epoch_enter(tree_context.thread);
	tree_context.tree = bw_load(&tree->shared->tree);
	is_same_tree = tree_context.tree != NULL &&
				   bw_tree_get_serial(tree_context.tree) == tree->serial;
	if (is_same_tree)
		bw_walk_complete_ranges(&save->walk, &tree_context, add_range,
								&save->contents);
	bw_epoch_leave(tree_context.thread);
	return is_same_tree && !save->walk.done;
}

static void
finish_save(void)
{
	has_saved = bwt_prewarm_file_write(&save->contents);
	saved_fingerprint = save->fingerprint;
	if (has_saved)
		elog(DEBUG1, "bwtree autoprewarm saved %d indexes in %d bytes",
			 list_length(save->trees), save->contents.len);
	end_save();
}

bool
bwt_prewarm_save_continue(void)
{
	TimestampTz deadline =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), STEP_MILLISECONDS);

	while (save != NULL && GetCurrentTimestamp() < deadline)
	{
		if (save->current_tree != NULL)
		{
			if (!save_next_ranges(save->current_tree))
				save->current_tree = NULL;
		}
		else if (save->tree_index < list_length(save->trees))
			begin_next_tree();
		else
			finish_save();
	}
	return save != NULL;
}

void
bwt_prewarm_save_discard(void)
{
	end_save();
	has_saved = false;
	bwt_prewarm_file_remove();
}
