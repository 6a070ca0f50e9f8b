/*
 * inspect.c
 *	  Walks over a tree's nodes, and copies out what each holds.
 */
#include "bwtree_core/inspect.h"
#include "bwtree_core/smo.h"

static BwNodeSnapshot
find_node_by_key(BwWalk *walk, const BwTreeContext *context)
{
	BwTree *tree = context->tree;
	bool is_first_step = walk->tree_version.serial == 0;
	BwSearchResult result;

	walk->tree_version = bw_capture_tree_version(tree);
	if (is_first_step)
		walk->level =
			bw_load_snapshot(context, bw_root_get_id(bw_load(&tree->root)))
				.node->level;

	for (;;)
	{
		BwBound bound = bw_make_resume_bound(&walk->low, context->order);

		if (bw_descend_to_level(context, &bound, walk->level, &result))
			return result.snapshot;

		/* The tree no longer has walk->level. */
		walk->level--;
		walk->low.tid = 0;
	}
}

void
bw_walk_visit_node(BwWalk *walk, const BwTreeContext *context,
				   BwNodeSnapshot *snapshot)
{
	bw_assert(!walk->done);
	bw_assert(context->order != NULL);
	if (walk->next != 0 &&
		bw_tree_version_is_current(&walk->tree_version, context->tree))
		*snapshot = bw_load_snapshot(context, walk->next);
	else
		*snapshot = find_node_by_key(walk, context);

	walk->next = snapshot->node->right;
	bw_copy_item(&walk->low,
				 bw_read_fence(snapshot->node, snapshot->node->high));
	if (walk->next == 0)
		walk->done = walk->level-- == 0;
}

/* A delete delta identifies its entry by position in the preceding chain. */
static BwItem
get_delta_item(const BwNodeSnapshot *snapshot, uint32_t slot)
{
	BwDelta delta = snapshot->node->deltas[slot];
	BwNodeSnapshot before = *snapshot;
	BwItem items[BW_NODE_ITEMS];

	if (delta.kind == BW_DELTA_ADD)
		return bw_get_full_key_item(snapshot->node, delta.offset);
	if (delta.kind == BW_DELTA_DELETE_BASE)
		return bw_read_base_item(snapshot->node, delta.rank - 1U);
	before.word &= (UINT64_C(1) << slot) - 1;
	bw_snapshot_get_items(&before, (BwPosition){delta.rank, delta.nth},
						  (BwPosition){delta.rank, delta.nth + 1U}, items);
	return items[0];
}

static void
report_deltas(const BwNodeSnapshot *snapshot, BwNodeReport *report)
{
	report->delta_count = 0;
	for (uint32_t slot = 0; slot < BW_MAX_DELTAS; slot++)
	{
		BwDeltaReport *delta;
		BwItem item;

		if (!(snapshot->word & UINT64_C(1) << slot))
			continue;
		item = get_delta_item(snapshot, slot);
		delta = &report->deltas[report->delta_count++];
		delta->is_delete = snapshot->node->deltas[slot].kind != BW_DELTA_ADD;
		delta->child = snapshot->node->level > 0 ? item.tag : 0;
		bw_copy_item(&delta->entry, item);
	}
}

static void
report_children(const BwNodeSnapshot *snapshot, BwNodeReport *report)
{
	BwItem items[BW_NODE_ITEMS];
	uint32_t count;

	report->child_count = 0;
	if (snapshot->node->level == 0)
		return;
	count = bw_snapshot_get_all_items(snapshot, items);
	report->children[report->child_count++] = snapshot->node->first_child;
	for (uint32_t i = 0; i < count; i++)
		report->children[report->child_count++] = items[i].tag;
}

void
bw_walk_report(BwWalk *walk, const BwTreeContext *context, BwNodeReport *report)
{
	const BwNode *node;
	BwNodeSnapshot snapshot;

	bw_walk_visit_node(walk, context, &snapshot);
	node = snapshot.node;
	report->id = snapshot.id;
	report->right = node->right;
	report->level = node->level;
	report->bytes = bw_snapshot_get_size(&snapshot);
	report->entries = bw_snapshot_count_items(&snapshot);
	report->base_entries = node->count;
	report->complete = node->complete;
	report->frozen = (snapshot.word & BW_WORD_FROZEN) != 0;
	report->merging = (snapshot.word & BW_WORD_MERGING) != 0;
	bw_copy_item(&report->low, bw_read_fence(node, node->low));
	bw_copy_item(&report->high, bw_read_fence(node, node->high));
	report_children(&snapshot, report);
	report_deltas(&snapshot, report);
}

static_assert(BW_RANGE_WALK_LEVELS == BW_MAX_HEIGHT);

/* The arguments of bw_walk_complete_ranges(). */
typedef struct RangeStep
{
	BwRangeWalk *walk;
	const BwTreeContext *context;
	BwRangeCallback callback;
	void *arg;
} RangeStep;

static void
report_pending_range(const RangeStep *step)
{
	const BwEntryCopy *low = &step->walk->low;
	const BwEntryCopy *high = &step->walk->high;

	if (step->walk->has_range)
		step->callback(step->arg, &(BwEntry){low->key, low->len, low->tid},
					   &(BwEntry){high->key, high->len, high->tid});
}

/* Adjacency is tested by fence keys, since the walk may have skipped leaves. */
static void
add_complete_leaf(const RangeStep *step, const BwNode *leaf)
{
	BwRangeWalk *walk = step->walk;
	BwItem low = bw_read_fence(leaf, leaf->low);
	BwItem pending_high = bw_make_item(
		&(BwEntry){walk->high.key, walk->high.len, walk->high.tid}, 0);

	if (!walk->has_range || !bw_items_are_identical(&pending_high, &low))
	{
		report_pending_range(step);
		bw_copy_item(&walk->low, low);
		walk->has_range = true;
	}
	bw_copy_item(&walk->high, bw_read_fence(leaf, leaf->high));
}

/* Whether the node is the last of its level before the fence "end". */
static bool
node_ends_at(const BwNode *node, const BwItem *end)
{
	BwItem high = bw_read_fence(node, node->high);

	return node->right == 0 || bw_items_are_identical(&high, end);
}

/* Visits "leaf" and its right siblings, up to the fence "end". */
static void
visit_leaves(const RangeStep *step, const BwNode *leaf, const BwItem *end)
{
	/* Each leaf reports at most one range, and so does the end of the walk. */
	for (uint32_t count = 1; count < BW_MAX_RANGES_PER_STEP; count++)
	{
		if (leaf->complete)
			add_complete_leaf(step, leaf);
		if (node_ends_at(leaf, end))
			break;
		leaf = bw_load_snapshot(step->context, leaf->right).node;
	}
}

static bool visit_siblings(const RangeStep *step, BwId id, const BwItem *end);

/* Returns true if the walk has passed the last child of the inner node. */
static bool
visit_children(const RangeStep *step, const BwNodeSnapshot *snapshot)
{
	const BwNode *node = snapshot->node;
	uint32_t *child_index = &step->walk->path[node->level].child_index;
	BwItem high = bw_read_fence(node, node->high);
	BwItem items[BW_NODE_ITEMS];
	uint32_t count;
	uint32_t index;

	if (node->level == 1)
		return visit_siblings(step, node->first_child, &high);
	count = bw_snapshot_get_all_items(snapshot, items);
	index = bw_min(*child_index, count);
	if (!visit_siblings(step,
						index > 0 ? items[index - 1].tag : node->first_child,
						index < count ? &items[index] : &high))
		return false;
	*child_index = index < count ? index + 1 : 0;
	return index == count;
}

/*
 * Continues the walk in node "id" and in its right siblings up to the fence
 * "end", which have no separator in the parent.  Returns true if the walk has
 * passed the last of them.
 */
static bool
visit_siblings(const RangeStep *step, BwId id, const BwItem *end)
{
	BwNodeSnapshot snapshot = bw_load_snapshot(step->context, id);
	uint32_t level = snapshot.node->level;
	BwWalkPosition *path = step->walk->path;

	if (level == 0)
	{
		visit_leaves(step, snapshot.node, end);
		return true;
	}
	for (uint32_t i = 0; i < path[level].right_links; i++)
	{
		/* The saved sibling has since gained a separator, or been merged. */
		if (node_ends_at(snapshot.node, end))
		{
			memset(path, 0, (level + 1) * sizeof(BwWalkPosition));
			return true;
		}
		snapshot = bw_load_snapshot(step->context, snapshot.node->right);
	}
	if (!visit_children(step, &snapshot))
		return false;
	path[level].right_links =
		node_ends_at(snapshot.node, end) ? 0 : path[level].right_links + 1;
	return path[level].right_links == 0;
}

void
bw_walk_complete_ranges(BwRangeWalk *walk, const BwTreeContext *context,
						BwRangeCallback callback, void *arg)
{
	RangeStep step = {walk, context, callback, arg};

	bw_assert(!walk->done);
	walk->done = visit_siblings(
		&step, bw_root_get_id(bw_load(&context->tree->root)), &(BwItem){});
	if (walk->done)
		report_pending_range(&step);
}

bool
bw_find_oldest_epoch_slot(BwRegion *region, uint32_t *slot)
{
	uint32_t slots = bw_load_relaxed(&region->slots_used);
	uint64_t oldest = UINT64_MAX;

	for (uint32_t i = 0; i < slots; i++)
	{
		uint64_t entered = bw_load_relaxed(&region->slots[i].epoch);

		if (entered != 0 && entered < oldest)
		{
			oldest = entered;
			*slot = i;
		}
	}
	return oldest != UINT64_MAX;
}
