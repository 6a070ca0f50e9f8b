/*
 * inspect.h
 *	  Walks over a tree's nodes, to verify or describe them.
 *
 * A BwWalk goes level by level from the root, each level left to right.  Each
 * step requires an epoch, context->order, and that the walk is not done.  The
 * walk holds nothing between steps, so it may outlive epochs and even move to
 * another tree of the region.  It is not a snapshot of the tree: a node that is
 * merged meanwhile may appear again as part of its neighbour.
 */
#ifndef BW_INSPECT_H
#define BW_INSPECT_H

#include "bwtree_core/tree.h"

#define BW_MAX_CHILDREN (BW_MAX_NODE_ENTRIES + BW_MAX_DELTAS + 1)
#define BW_CHECK_MESSAGE_BYTES 320

/* Zero it, then visit nodes until "done" is set. */
typedef struct BwWalk
{
	bool done;

	/* The next node's id, valid while "tree_version" is current. */
	BwId next;
	BwTreeVersion tree_version;

	/* The next node's level and low fence, to find it by key otherwise. */
	uint32_t level;
	BwEntryCopy low;

	/* Storage for the result of bw_walk_check(). */
	char message[BW_CHECK_MESSAGE_BYTES];
} BwWalk;

typedef struct BwDeltaReport
{
	bool is_delete;
	BwId child; /* of a separator */
	BwEntryCopy entry;
} BwDeltaReport;

/* One node as it was at one instant. */
typedef struct BwNodeReport
{
	BwId id;
	BwId right; /* zero for none */
	uint32_t level;
	uint32_t bytes;
	uint32_t entries; /* or separators; with the deltas applied */
	uint32_t base_entries;
	bool complete;
	bool frozen;
	bool merging;
	BwEntryCopy low;
	BwEntryCopy high;

	uint32_t child_count;
	BwId children[BW_MAX_CHILDREN];
	uint32_t delta_count;
	BwDeltaReport deltas[BW_MAX_DELTAS]; /* oldest first */
} BwNodeReport;

/* Visits the next node, and describes it in "report". */
extern void bw_walk_report(BwWalk *walk, const BwTreeContext *context,
						   BwNodeReport *report);

/*
 * Visits the next node, verifies it, and adds it to "summary", which the caller
 * zeroes before the walk.  Returns NULL, or walk->message: a sentence that
 * states the corruption, then the node's id and level, and the expected and
 * actual values.  The message contains no key bytes.
 */
extern const char *bw_walk_check(BwWalk *walk, const BwTreeContext *context,
								 BwTreeSummary *summary);

/* Visits the next node.  Internal to the core. */
struct BwNodeSnapshot;
extern void bw_walk_visit_node(BwWalk *walk, const BwTreeContext *context,
							   struct BwNodeSnapshot *snapshot);

/* Limit on the ranges that one call of bw_walk_complete_ranges() reports. */
#define BW_MAX_RANGES_PER_STEP (4 * BW_MAX_CHILDREN)
#define BW_RANGE_WALK_LEVELS 64

/*
 * A range walk's position on one level.  It is not an id, which can be retired
 * between steps, nor a key, which would need the comparator.
 */
typedef struct BwWalkPosition
{
	uint32_t right_links; /* from the parent's child to the current node */
	uint32_t child_index; /* in the current node */
} BwWalkPosition;

/* Zero it, then call bw_walk_complete_ranges() until "done" is set. */
typedef struct BwRangeWalk
{
	bool done;
	BwWalkPosition path[BW_RANGE_WALK_LEVELS];

	/* A range that is not yet reported, since the next leaf may extend it. */
	bool has_range;
	BwEntryCopy low;
	BwEntryCopy high;
} BwRangeWalk;

/* Receives the range ["low", "high").  A zero "tid" means no bound. */
typedef void (*BwRangeCallback)(void *arg, const BwEntry *low,
								const BwEntry *high);

/*
 * Visits the leaves under the next parent, and reports the key ranges of
 * complete leaves, adjacent ones coalesced.  Requires an epoch and the same
 * tree in each step, but no context->order.  Concurrent splits and merges can
 * make the walk skip or repeat leaves; every key of a reported range was in a
 * complete leaf at some time during the walk.
 */
extern void bw_walk_complete_ranges(BwRangeWalk *walk,
									const BwTreeContext *context,
									BwRangeCallback callback, void *arg);

/*
 * Finds the slot of the thread that is in the oldest epoch.  Returns false if
 * none is in any.  Needs no epoch.
 */
extern bool bw_find_oldest_epoch_slot(BwRegion *region, uint32_t *slot);

#endif
