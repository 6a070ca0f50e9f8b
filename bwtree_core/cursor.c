/*
 * cursor.c
 *	  Copies batches of entries from leaves, and from the backing store of
 *	  partial leaves.
 *
 * A partial leaf is always read before the backing store.  An entry is evicted
 * from a leaf only after the backing store has it, so that order misses
 * nothing.
 */
#include "bwtree_core/cursor.h"
#include "bwtree_core/smo.h"

#define INITIAL_BACKING_STORE_LIMIT 16

/* Values for the "widened" argument of BwBackingStore.read. */
constexpr bool CURSOR_BOUNDS = false;
constexpr bool WIDENED_BOUNDS = true;

/*
 * SHORT_PREFIX bytes are written before each key's suffix, which is faster than
 * writing the prefix's actual length.
 */
#define SHORT_PREFIX 16
static_assert(SHORT_PREFIX <= BW_ITEM_OVERHEAD, "a leaf's keys might not fit");

/* A leaf, and the part of the cursor's range that lies in it. */
typedef struct EntryBatch
{
	BwNodeSnapshot snapshot;
	BwBound lower;
	BwBound upper;
	bool range_continues;
	uint32_t first; /* the ranks of the cursor's bounds */
	uint32_t last;
	BwId neighbour; /* probably the next leaf, or zero */

	/* Filled by load_batch_items(), if the base alone does not suffice. */
	uint32_t count;
	BwItem items[BW_NODE_ITEMS];
} EntryBatch;

void
bw_cursor_start(BwCursor *cursor, const BwBound *lower, const BwBound *upper,
				BwDirection direction)
{
	bw_assert(direction == BW_FORWARD || direction == BW_BACKWARD);
	cursor->count = 0;
	cursor->has_more = true;
	cursor->direction = direction;
	cursor->lower = *lower;
	cursor->upper = *upper;
	cursor->requested_count = 0;
	cursor->at_fence = false;
	cursor->backing_store_limit = INITIAL_BACKING_STORE_LIMIT;
}

void
bw_cursor_move(BwCursor *cursor, const BwBound *start_bound)
{
	BwBound *bound =
		cursor->direction == BW_FORWARD ? &cursor->lower : &cursor->upper;

	memmove(cursor->start_key, start_bound->key, start_bound->len);
	*bound = *start_bound;
	bound->key = cursor->start_key;
	cursor->has_more = true;
	cursor->at_fence = false;
}

/* Must precede the descent; see bw_capture_tree_version(). */
static void
reset_saved_path(BwSavedPath *saved_path, BwTree *tree)
{
	saved_path->tree = tree;
	saved_path->tree_version = bw_capture_tree_version(tree);
	saved_path->rank = 0;
}

/* The saved ids are useful only if the last read stopped at a fence. */
static bool
saved_path_is_valid(const BwCursor *cursor, BwTree *tree)
{
	const BwSavedPath *saved_path = &cursor->saved_path;

	return cursor->at_fence && saved_path->tree == tree &&
		   bw_tree_version_is_current(&saved_path->tree_version, tree);
}

/* Returns false for a frozen node, which may already have been merged. */
static bool
load_unfrozen_node(const BwTreeContext *context, BwId id,
				   BwNodeSnapshot *snapshot)
{
	*snapshot = bw_load_snapshot(context, id);
	return !(snapshot->word & BW_WORD_FROZEN);
}

/*
 * A low fence is constant, so the saved right sibling still begins at
 * cursor->lower.
 */
static bool
move_to_right_leaf(const BwCursor *cursor, const BwTreeContext *context,
				   BwSearchResult *result)
{
	result->rank = 0;
	result->match = BW_MATCH_UNKNOWN;
	return saved_path_is_valid(cursor, context->tree) &&
		   load_unfrozen_node(context, cursor->saved_path.right,
							  &result->snapshot);
}

static void
descend_to_lower_bound(BwCursor *cursor, const BwTreeContext *context,
					   BwSearchResult *result)
{
	BwBound target = cursor->lower;

	/* A bound exactly at a fence must lead to the leaf on its right. */
	if (target.tid != BW_TID_BEFORE_ALL && target.tid != BW_TID_AFTER_ALL)
		target.tid++;
	reset_saved_path(&cursor->saved_path, context->tree);
	bw_descend_to_level(context, &target, 0, result);
	if (result->match != BW_MATCH_NONE && target.tid != cursor->lower.tid)
		result->rank = bw_node_find_rank(result->snapshot.node, &cursor->lower,
										 &result->match);
}

static void
find_batch_forward(BwCursor *cursor, const BwTreeContext *context,
				   EntryBatch *batch)
{
	const BwNode *node;
	BwSearchResult result;

	if (!move_to_right_leaf(cursor, context, &result))
		descend_to_lower_bound(cursor, context, &result);
	node = result.snapshot.node;
	batch->snapshot = result.snapshot;
	batch->first = result.rank;
	if (result.match != BW_MATCH_UNKNOWN &&
		cursor->upper.tid == BW_TID_AFTER_ALL &&
		bw_bounds_share_key(&cursor->lower, &cursor->upper))
		batch->last = result.rank + (result.match == BW_MATCH_NEXT);
	else
		batch->last = bw_node_find_rank_from(node, &cursor->upper, result.rank);

	batch->neighbour = cursor->saved_path.right = node->right;
	batch->range_continues =
		batch->last == node->count && bw_node_ends_before(node, &cursor->upper);
	if (batch->range_continues)
		batch->upper = bw_make_fence_bound(context->order, node, node->high);
}

/* Returns the left neighbour of child "rank" in the parent's base, or zero. */
static BwId
get_previous_child(const BwNode *parent, uint32_t rank)
{
	if (rank == 0 || rank > parent->count)
		return 0;
	return rank > 1 ? bw_node_get_children(parent)[rank - 2].id
					: parent->first_child;
}

/* The parent gives only a candidate, which its right link must confirm. */
static bool
move_to_left_leaf(BwCursor *cursor, const BwTreeContext *context,
				  EntryBatch *batch)
{
	BwSavedPath *saved_path = &cursor->saved_path;
	BwNodeSnapshot parent;
	BwId left;

	if (!saved_path_is_valid(cursor, context->tree) || saved_path->rank == 0 ||
		!load_unfrozen_node(context, saved_path->parent, &parent))
		return false;
	left = get_previous_child(parent.node, saved_path->rank--);
	if (left == 0 || !load_unfrozen_node(context, left, &batch->snapshot) ||
		batch->snapshot.node->right != saved_path->leaf)
		return false;
	batch->last = batch->snapshot.node->count;
	batch->neighbour = get_previous_child(parent.node, saved_path->rank);
	return true;
}

/* Only a scan that has crossed a fence spends time on saving the parent. */
static void
descend_to_upper_bound(BwCursor *cursor, const BwTreeContext *context,
					   EntryBatch *batch)
{
	const BwBound *upper = &cursor->upper;
	BwSearchResult result;

	reset_saved_path(&cursor->saved_path, context->tree);
	batch->neighbour = 0;
	if (cursor->at_fence && bw_descend_to_level(context, upper, 1, &result))
	{
		cursor->saved_path.parent = result.snapshot.id;
		cursor->saved_path.rank = result.rank;
		batch->neighbour =
			get_previous_child(result.snapshot.node, result.rank);
		bw_descend_from_node(
			context,
			bw_snapshot_find_child(&result.snapshot, result.rank, upper), upper,
			0, &result);
	}
	else
		bw_descend_to_level(context, upper, 0, &result);
	batch->snapshot = result.snapshot;
	batch->last = result.rank;
}

static void
find_batch_backward(BwCursor *cursor, const BwTreeContext *context,
					EntryBatch *batch)
{
	const BwNode *node;
	BwMatch match;

	if (!move_to_left_leaf(cursor, context, batch))
		descend_to_upper_bound(cursor, context, batch);
	cursor->saved_path.leaf = batch->snapshot.id;
	node = batch->snapshot.node;
	batch->first = bw_node_find_rank(node, &cursor->lower, &match);
	batch->range_continues =
		batch->first == 0 && !bw_node_starts_before(node, &cursor->lower);
	if (batch->range_continues)
		batch->lower = bw_make_fence_bound(context->order, node, node->low);
}

/* Sets the leaf, the ranks and the bounds of "batch" for the next read. */
static void
find_batch(BwCursor *cursor, const BwTreeContext *context, EntryBatch *batch)
{
	batch->lower = cursor->lower;
	batch->upper = cursor->upper;
	if (cursor->direction == BW_FORWARD)
		find_batch_forward(cursor, context, batch);
	else
		find_batch_backward(cursor, context, batch);
}

static void
load_batch_items(const BwCursor *cursor, EntryBatch *batch)
{
	batch->count = bw_snapshot_get_items_between(&batch->snapshot, batch->first,
												 &cursor->lower, batch->last,
												 &cursor->upper, batch->items);
}

static void
reverse_entries(BwEntry *entries, uint32_t count)
{
	for (uint32_t i = 0; i < count / 2; i++)
	{
		BwEntry entry = entries[i];

		entries[i] = entries[count - 1 - i];
		entries[count - 1 - i] = entry;
	}
}

static void
copy_items(BwCursor *cursor, const BwItem *items, uint32_t count,
		   BwEntry *entries)
{
	uint8_t *key = cursor->leaf_keys;

	for (uint32_t i = 0; i < count; i++)
	{
		bw_item_copy_key(&items[i], 0, key);
		entries[i] =
			(BwEntry){key, bw_item_get_length(&items[i]), items[i].tid};
		key += entries[i].len;
	}
}

/* Copies base entries in scan order, in one pass. */
static void
copy_base_entries(BwCursor *cursor, const BwNode *restrict node, uint32_t first,
				  uint32_t count)
{
	int step = cursor->direction;
	uint32_t index = step == BW_FORWARD ? first : first + count - 1;
	uint32_t prefix_len = node->prefix_len;
	uint8_t prefix[SHORT_PREFIX] = {};
	uint8_t *key = cursor->leaf_keys;

	bw_bytes_copy(prefix, bw_node_get_prefix(node),
				  bw_min(prefix_len, SHORT_PREFIX));
	for (uint32_t i = 0; i < count; i++, index += step)
	{
		BwItem item = bw_read_base_item(node, index);

		memcpy(key, prefix, SHORT_PREFIX);
		if (prefix_len > SHORT_PREFIX)
			bw_bytes_copy(key, item.prefix, prefix_len);
		bw_bytes_copy(key + prefix_len, item.suffix, item.suffix_len);
		cursor->entries[i] =
			(BwEntry){key, bw_item_get_length(&item), item.tid};
		key += bw_item_get_length(&item);
	}
	cursor->count = count;
}

/* Returns false if cursor->requested_count ended the read early. */
static bool
read_complete_leaf(BwCursor *cursor, EntryBatch *batch)
{
	bool forward = cursor->direction == BW_FORWARD;
	uint32_t max_count = cursor->requested_count != 0 ? cursor->requested_count
													  : BW_LEAF_ENTRIES;
	uint32_t available_count;

	if (!(batch->snapshot.word & BW_WORD_DELTAS))
	{
		available_count = batch->last - bw_min(batch->first, batch->last);
		max_count = bw_min(max_count, available_count);
		copy_base_entries(cursor, batch->snapshot.node,
						  forward ? batch->first : batch->last - max_count,
						  max_count);
		return max_count == available_count;
	}

	load_batch_items(cursor, batch);
	available_count = batch->count;
	cursor->count = bw_min(max_count, available_count);
	copy_items(cursor,
			   batch->items + (forward ? 0 : available_count - cursor->count),
			   cursor->count, cursor->entries);
	if (!forward)
		reverse_entries(cursor->entries, cursor->count);
	return cursor->count == available_count;
}

/*
 * Returns the number of sorted "entries" before "entry", by galloping search.
 */
static uint32_t
gallop_to_entry(const BwOrder *order, const BwEntry *entries, uint32_t count,
				const BwEntry *entry)
{
	BwBound bound = bw_make_bound_before(order, entry);

	return bw_gallop_to_bound(entries, count, &bound, BW_FORWARD);
}

/*
 * Merges "cached", from a leaf, and "stored", from the backing store, into
 * cursor->entries without duplicates.  If "generation_tags" is not NULL, it
 * receives the tag from "items" at the output index of each cached entry.
 */
static void
merge_with_stored(BwCursor *cursor, const BwOrder *order, const BwItem *items,
				  const BwEntry *cached, uint32_t cached_count,
				  const BwEntry *stored, uint32_t stored_count,
				  uint8_t *generation_tags)
{
	const BwEntry *stored_end = stored + stored_count;

	cursor->count = 0;
	for (uint32_t i = 0;; i++)
	{
		uint32_t remaining = (uint32_t) (stored_end - stored);
		uint32_t count_before =
			i < cached_count
				? gallop_to_entry(order, stored, remaining, &cached[i])
				: remaining;

		memcpy(&cursor->entries[cursor->count], stored,
			   count_before * sizeof(BwEntry));
		cursor->count += count_before;
		stored += count_before;
		if (i == cached_count)
			return;

		if (stored < stored_end && stored->tid == cached[i].tid &&
			bw_entry_compare(order, stored, &cached[i]) == 0)
			stored++;
		if (generation_tags != NULL)
			generation_tags[cursor->count] = (uint8_t) items[i].tag;
		cursor->entries[cursor->count++] = cached[i];
	}
}

/*
 * Merges batch->items with the backing store.  Returns false if a full entry
 * buffer ended the read early.
 */
static bool
read_partial_leaf(BwCursor *cursor, const BwOrder *order,
				  BwBackingStore *backing_store, EntryBatch *batch)
{
	BwEntry cached[BW_NODE_ITEMS];
	BwEntry stored[BW_BACKING_STORE_ENTRIES];
	BwEntryBuffer buffer = {stored,
							0,
							cursor->backing_store_limit,
							cursor->backing_store_keys,
							0,
							BW_BACKING_STORE_BYTES};
	bool is_exhausted =
		backing_store->read(backing_store, &batch->lower, &batch->upper,
							cursor->direction, CURSOR_BOUNDS, &buffer);
	uint32_t first = 0;
	uint32_t end = batch->count;

	copy_items(cursor, batch->items, batch->count, cached);
	if (cursor->direction == BW_BACKWARD)
		reverse_entries(stored, buffer.count);
	if (!is_exhausted)
	{
		cursor->backing_store_limit =
			bw_min(4 * buffer.max_count, BW_BACKING_STORE_ENTRIES);
		if (cursor->direction == BW_FORWARD)
		{
			batch->upper =
				bw_make_bound_after(order, &stored[buffer.count - 1]);
			end = bw_count_entries_before(cached, end, &batch->upper);
		}
		else
		{
			batch->lower = bw_make_bound_before(order, &stored[0]);
			first = bw_count_entries_before(cached, end, &batch->lower);
		}
	}
	merge_with_stored(cursor, order, NULL, cached + first, end - first, stored,
					  buffer.count, NULL);
	if (cursor->direction == BW_BACKWARD)
		reverse_entries(cursor->entries, cursor->count);
	return is_exhausted;
}

/* The backing store's entries on both sides of a bound, within one leaf. */
typedef struct Window
{
	BwEntry entries[BW_BACKING_STORE_ENTRIES];
	uint32_t count;
	BwItem low; /* null item if the window extends to the leaf's fence */
	BwItem high;
} Window;

/*
 * The backing store's order differs from "order" if a collation has changed.
 * Any entry can become a fence, and fences out of order would make searches
 * loop.
 */
static bool
entries_fit_leaf(const BwOrder *order, const BwEntry *entries, uint32_t count,
				 const BwBound *low, const BwBound *high)
{
	for (uint32_t i = 1; i < count; i++)
		if (bw_entry_compare(order, &entries[i - 1], &entries[i]) >= 0)
			return false;
	return count == 0 || (!bw_entry_is_before(&entries[0], low) &&
						  bw_entry_is_before(&entries[count - 1], high));
}

/* Returns false if the window must not be loaded. */
static bool
read_window(BwCursor *cursor, const BwTreeContext *context,
			BwBackingStore *backing_store, const BwNode *node, Window *window)
{
	const BwBound *start_bound =
		cursor->direction == BW_FORWARD ? &cursor->lower : &cursor->upper;
	BwBound low = node->low != 0
					  ? bw_make_fence_bound(context->order, node, node->low)
					  : bw_make_infinite_bound(BW_TID_BEFORE_ALL);
	BwBound high = node->high != 0
					   ? bw_make_fence_bound(context->order, node, node->high)
					   : bw_make_infinite_bound(BW_TID_AFTER_ALL);
	bool is_clamped = backing_store->load_only_cursor_range &&
					  cursor->direction == BW_FORWARD;
	BwEntryBuffer left = {window->entries,
						  0,
						  is_clamped ? 1 : BW_BACKING_STORE_ENTRIES / 2,
						  cursor->backing_store_keys,
						  0,
						  BW_BACKING_STORE_BYTES / 2};
	BwEntryBuffer right;
	bool is_exhausted = backing_store->read(backing_store, &low, start_bound,
											BW_BACKWARD, WIDENED_BOUNDS, &left);

	reverse_entries(left.entries, left.count);
	window->low = is_exhausted ? (BwItem){} : bw_make_item(&left.entries[0], 0);

	right = (BwEntryBuffer){
		left.entries + left.count, 0, BW_BACKING_STORE_ENTRIES - left.count,
		left.keys + left.bytes,	   0, BW_BACKING_STORE_BYTES - left.bytes};
	is_exhausted = backing_store->read(backing_store, start_bound, &high,
									   BW_FORWARD, WIDENED_BOUNDS, &right);
	if (backing_store->rejects_load ||
		!entries_fit_leaf(context->order, window->entries,
						  left.count + right.count, &low, &high))
		return false;
	if (is_clamped)
	{
		/* At least one entry, so that the window's fences differ. */
		uint32_t in_range_count = bw_max(
			bw_count_entries_before(right.entries, right.count, &cursor->upper),
			1);

		is_exhausted &= in_range_count >= right.count;
		right.count = bw_min(right.count, in_range_count + 1);
	}

	/* The last entry read becomes the high fence, and so is excluded. */
	window->high = is_exhausted
					   ? (BwItem){}
					   : bw_make_item(&right.entries[--right.count], 0);
	window->count = left.count + right.count;
	return true;
}

static uint32_t
count_entries_before_item(const BwOrder *order, const BwEntry *entries,
						  uint32_t count, const BwItem *item)
{
	BwBound bound = {item->suffix, item->suffix_len, item->tid, *order};

	return bw_count_entries_before(entries, count, &bound);
}

/*
 * Loads the window around the cursor's start bound into complete leaves.  The
 * CAS fails if the leaf changed while the backing store was read, so no entry
 * can be missed.
 */
[[gnu::noinline]] static void
load_window(BwCursor *cursor, BwTreeContext *context,
			BwBackingStore *backing_store, const BwNodeSnapshot *snapshot)
{
	Window window;
	BwItem items[BW_NODE_ITEMS];
	BwEntry cached[BW_NODE_ITEMS];
	BwItem loaded[BW_CURSOR_ENTRIES];
	uint8_t generation_tags[BW_CURSOR_ENTRIES] = {BW_TAG_FLUSHED};
	uint32_t count = bw_snapshot_get_all_items(snapshot, items);
	BwRebuild rebuild = bw_make_rebuild(snapshot, items, 0);
	BwKeyRange *range = &rebuild.ranges[0];
	uint32_t first = 0;
	uint32_t end = count;

	if (!read_window(cursor, context, backing_store, snapshot->node, &window))
		return;
	copy_items(cursor, items, count, cached);
	if (window.low.suffix != NULL &&
		!bw_items_are_identical(&window.low, &range->low))
	{
		first = count_entries_before_item(context->order, cached, count,
										  &window.low);
		(range++)->count = first;
		range->low = window.low;
	}
	if (window.high.suffix != NULL)
		end = count_entries_before_item(context->order, cached, count,
										&window.high);

	merge_with_stored(cursor, context->order, items + first, cached + first,
					  end - first, window.entries, window.count,
					  generation_tags);
	for (uint32_t i = 0; i < cursor->count; i++)
		loaded[i] = bw_make_item(&cursor->entries[i], generation_tags[i]);
	*range = (BwKeyRange){range->low, loaded, cursor->count, true};
	cursor->count = 0;

	if (window.high.suffix != NULL)
		*++range = (BwKeyRange){window.high, items + end, count - end, false};
	rebuild.range_count = (uint32_t) (range - rebuild.ranges) + 1;
	if (bw_replace_node(context, snapshot, &rebuild) == BW_OK)
		bw_add_to_counter(context, BW_COUNT_LOADS, 1);
}

static void
move_past_last_entry(BwCursor *cursor, const BwOrder *order)
{
	const BwEntry *last = &cursor->entries[cursor->count - 1];
	BwBound past = cursor->direction == BW_FORWARD
					   ? bw_make_bound_after(order, last)
					   : bw_make_bound_before(order, last);

	bw_cursor_move(cursor, &past);
}

static void
move_to_fence(BwCursor *cursor, const BwTreeContext *context,
			  const EntryBatch *batch)
{
	bw_cursor_move(cursor, cursor->direction == BW_FORWARD ? &batch->upper
														   : &batch->lower);
	cursor->at_fence = true;
	if (batch->neighbour != 0)
	{
		BwNodeSnapshot next = bw_load_snapshot(context, batch->neighbour);

		cursor->prefetch_address = (const char *) next.node;
		cursor->prefetch_bytes = bw_snapshot_get_size(&next);
	}
}

/*
 * Finds the leaf at the start bound, by the saved path or a descent.  If the
 * leaf is partial and the backing store admits it, loads a window and finds the
 * leaf again.  Copies from the leaf, merged with the backing store if it is
 * still partial.  Returns false if the read ended early.
 */
[[gnu::always_inline]] static inline bool
read_batch(BwCursor *cursor, BwTreeContext *context,
		   BwBackingStore *backing_store, EntryBatch *batch)
{
	BwNode *node;

	cursor->count = 0;
	find_batch(cursor, context, batch);
	bw_assert(batch->snapshot.node->complete || backing_store != NULL);
	bw_add_to_counter(
		context,
		batch->snapshot.node->complete ? BW_COUNT_HITS : BW_COUNT_MISSES, 1);
	if (!batch->snapshot.node->complete &&
		!(batch->snapshot.word & BW_WORD_FROZEN) &&
		backing_store->admit(backing_store))
	{
		backing_store->rejects_load = false;
		load_window(cursor, context, backing_store, &batch->snapshot);
		cursor->at_fence = false;
		find_batch(cursor, context, batch);
	}

	node = batch->snapshot.node;
	if (node->complete &&
		(backing_store == NULL || !backing_store->is_ahead_of_tree))
	{
		if (!bw_load_relaxed(&node->referenced))
			bw_store_relaxed(&node->referenced, true);
		return read_complete_leaf(cursor, batch);
	}
	load_batch_items(cursor, batch);
	return read_partial_leaf(cursor, context->order, backing_store, batch);
}

/*
 * Moves the start bound past the last entry if the read ended early, or else to
 * the leaf's fence.
 */
void
bw_cursor_read(BwCursor *cursor, BwTreeContext *context,
			   BwBackingStore *backing_store)
{
	EntryBatch batch;
	bool is_exhausted;

	bw_assert(cursor->has_more);
	bw_assert(context->order != NULL);
	for (bool is_repeat = false;; is_repeat = true)
	{
		is_exhausted = read_batch(cursor, context, backing_store, &batch);
		if (batch.snapshot.node->complete || !backing_store->requests_load ||
			is_repeat)
			break;
		cursor->at_fence = false;
	}

	cursor->requested_count = cursor->prefetch_bytes = 0;
	if (!is_exhausted)
		move_past_last_entry(cursor, context->order);
	else if (batch.range_continues)
		move_to_fence(cursor, context, &batch);
	else
		cursor->has_more = false;
}

void
bw_cursor_read_backing_store(BwCursor *cursor, const BwOrder *order,
							 BwBackingStore *backing_store)
{
	EntryBatch batch;

	bw_assert(cursor->has_more);
	batch.lower = cursor->lower;
	batch.upper = cursor->upper;
	batch.count = 0;
	cursor->count = cursor->requested_count = cursor->prefetch_bytes = 0;
	if (read_partial_leaf(cursor, order, backing_store, &batch))
		cursor->has_more = false;
	else
		move_past_last_entry(cursor, order);
}
