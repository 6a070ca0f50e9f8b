/*
 * tree.c
 *	  Creates and frees trees.
 */
#include "bwtree_core/smo.h"

static uint64_t
allocate_serial(BwThread *thread)
{
	return bw_add_relaxed(&thread->region->last_serial, 1) + 1;
}

BwTree *
bw_tree_create(BwThread *thread, BwNodeLimits limits, BwLeafKind leaf_kind)
{
	BwBlock *block = bw_block_allocate(thread, sizeof(BwTree));
	BwTree *tree = (BwTree *) block;
	BwTreeContext context = {.thread = thread, .tree = tree};
	BwRebuild rebuild = {
		.ranges = {{.complete = leaf_kind == BW_COMPLETE_LEAF}},
		.range_count = 1};
	BwNodeSnapshot leaf;

	bw_assert(thread->depth > 0);
	bw_assert(limits.max_entries >= 3 &&
			  limits.max_entries <= BW_MAX_NODE_ENTRIES);
	bw_assert(limits.max_bytes > 0 && limits.max_bytes <= BW_MAX_NODE_BYTES);
	bw_assert(limits.max_deltas >= 1 && limits.max_deltas <= BW_MAX_DELTAS);

	if (block == NULL)
		return NULL;
	*tree = (BwTree){.block = *block,
					 .limits = limits,
					 .serial = allocate_serial(thread),
					 .units = block->units};
	if (!bw_node_create(&context, &rebuild, &leaf))
	{
		bw_block_free(thread, block);
		return NULL;
	}
	atomic_init(&tree->root, leaf.id);
	tree->block.is_tree = true;
	return tree;
}

void
bw_tree_retire(BwThread *thread, BwTree *tree)
{
	bw_block_retire(thread, &tree->block);
}

/*
 * Pushes a node on "list" once.  A nonzero block id shows that it is already
 * listed.
 */
static void
add_to_free_list(const BwTreeContext *context, const BwNodeSnapshot *snapshot,
				 uint32_t *list)
{
	BwBlock *block = &snapshot->node->block;

	if (block->id != 0)
		return;
	block->id = snapshot->id;
	block->next = *list;
	*list = bw_block_get_unit(context->thread->region, block);
}

/*
 * Right links reach every node except a right child that has been merged into
 * its left sibling while its parent still has BW_WORD_MERGING.  All nodes are
 * listed before any is freed, because another thread may reuse an id at once.
 */
void
bw_tree_free_nodes(BwThread *thread, BwTree *tree)
{
	BwTreeContext context = {.thread = thread, .tree = tree};
	BwId leftmost_id = bw_root_get_id(bw_load(&tree->root));
	uint32_t list = 0;

	while (leftmost_id != 0)
	{
		BwId id = leftmost_id;

		leftmost_id = bw_load_snapshot(&context, leftmost_id).node->first_child;
		while (id != 0)
		{
			BwNodeSnapshot snapshot = bw_load_snapshot(&context, id);

			add_to_free_list(&context, &snapshot, &list);
			id = snapshot.node->right;
			if (snapshot.word & BW_WORD_MERGING)
			{
				snapshot =
					bw_load_snapshot(&context, snapshot.node->merge_right);
				add_to_free_list(&context, &snapshot, &list);
			}
		}
	}

	while (list != 0)
	{
		BwBlock *block = bw_get_block(thread->region, list);

		list = block->next;
		bw_block_free(thread, block);
	}
}

uint64_t
bw_tree_get_serial(const BwTree *tree)
{
	return bw_load(&tree->serial);
}

void
bw_tree_renew_serial(BwThread *thread, BwTree *tree)
{
	(void) bw_exchange(&tree->serial, allocate_serial(thread));
}

uint64_t
bw_tree_get_bytes(BwTree *tree)
{
	return bw_load_relaxed(&tree->units) * BW_UNIT;
}

void *
bw_tree_get_metadata(BwTree *tree)
{
	return tree->metadata;
}
