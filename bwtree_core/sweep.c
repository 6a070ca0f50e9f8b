/*
 * sweep.c
 *	  Removes entries from all leaves of a tree, by TID.
 *
 * Unlike eviction, a sweep must miss no entry.  A node merge moves entries to
 * the left, into a leaf that may already be swept.  So the position is a key,
 * and a frozen leaf is never taken for swept: its merge is completed first.
 */
#include "bwtree_core/smo.h"
#include "bwtree_core/sweep.h"

/* "bound" is within the leaf's range. */
static BwStatus
sweep_leaf(const BwSweep *sweep, BwTreeContext *context,
		   const BwNodeSnapshot *snapshot, const BwBound *bound)
{
	BwItem items[BW_NODE_ITEMS];
	uint32_t count = bw_snapshot_get_all_items(snapshot, items);
	uint32_t kept_count = 0;
	BwRebuild rebuild;
	BwStatus status;

	for (uint32_t i = 0; i < count; i++)
		if (!sweep->is_dead(sweep->arg, items[i].tid))
			items[kept_count++] = items[i];
	if (kept_count == count)
		return BW_OK;

	rebuild = bw_make_rebuild(snapshot, items, kept_count);
	status = bw_replace_node(context, snapshot, &rebuild);
	if (status == BW_OK && kept_count <= context->tree->limits.max_entries / 4)
		bw_merge_underfull_nodes(context, bound);
	return status;
}

BwStatus
bw_sweep_leaves(BwSweep *sweep, BwTreeContext *context, uint32_t max_leaves)
{
	BwBound bound = bw_make_resume_bound(&sweep->low, context->order);
	BwSearchResult result;

	bw_assert(!sweep->done);
	bw_descend_to_level(context, &bound, 0, &result);
	for (uint32_t i = 0; i < max_leaves; i++)
	{
		const BwNode *node;
		BwStatus status;

		while ((status = bw_complete_pending_smo(context, &bound, &result)) ==
				   BW_OK &&
			   (status = sweep_leaf(sweep, context, &result.snapshot,
									&bound)) == BW_CHANGED)
			bw_descend_from_node(context, result.snapshot.id, &bound, 0,
								 &result);
		if (status != BW_OK)
			return status;

		node = result.snapshot.node;
		sweep->done = node->right == 0;
		if (sweep->done)
			break;
		bw_copy_item(&sweep->low, bw_read_fence(node, node->high));
		bound = bw_make_resume_bound(&sweep->low, context->order);
		result.snapshot = bw_load_snapshot(context, node->right);
	}
	return BW_OK;
}
