/*
 * node.h
 *	  The layout of nodes.  Internal to the core.
 *
 * A node is one allocation:
 *
 *	  header, delta table | prefix | abbreviated keys | children | offsets |
 *	  records | fences | delta area
 *
 * The base is sorted.  All its keys share the prefix.  An abbreviated key is
 * the next four bytes of a key as an integer.  A record has the TID, in a leaf
 * a generation tag, and the key without the prefix.  Only an inner node has
 * children, and only records that differ in length have offsets.  A search
 * reads a record only where abbreviated keys are equal.
 *
 * The delta chain is in the same allocation.  A writer reserves a slot of the
 * delta table and part of the delta area, fills both privately, and publishes
 * them by setting the slot's bit in the mapping word (I4).  It reserves after
 * reading the word that its CAS expects, so slot order is the order of
 * publication.  The delta area fills from its end, so the mapping word alone
 * tells a writer what to prefetch.
 *
 * A delta records its position: "rank" base entries and then "nth" live deltas
 * of that rank preceded it when it was published.  Searches skip deltas of
 * other ranks, and folding the chain compares no keys.
 */
#ifndef BW_NODE_H
#define BW_NODE_H

#include "bwtree_core/block.h"
#include "bwtree_core/item.h"

#define BW_NODE_ITEMS (BW_MAX_NODE_ENTRIES + BW_MAX_DELTAS)
#define BW_MAX_HEIGHT 64
#define BW_INNER_DELTAS 4
#define BW_ABBREVS_PER_BLOCK 16
#define BW_ABBREV_BLOCKS (BW_MAX_NODE_ENTRIES / BW_ABBREVS_PER_BLOCK)

/* The mapping word; its upper half is the node's address in units. */
#define BW_WORD_DELTAS ((UINT64_C(1) << BW_MAX_DELTAS) - 1)
#define BW_WORD_FROZEN (UINT64_C(1) << 24)	/* being removed; final */
#define BW_WORD_MERGING (UINT64_C(1) << 25) /* two children are merging */
#define BW_WORD_BUSY (BW_WORD_FROZEN | BW_WORD_MERGING)
#define BW_WORD_SIZE_SHIFT 26 /* six bits: size in units, minus one */
#define BW_WORD_UNIT_SHIFT 32

/*
 * Flag in a record offset: instead of a key, the record holds the index of an
 * earlier record with the same key.
 */
#define BW_OFFSET_SHARED 0x8000

/*
 * Deltas and fences are full-key records: TID, tag, key length, then the key
 * including the node's prefix.
 */
#define BW_FULL_KEY_HEADER (BW_TID_BYTES + sizeof(uint32_t) + sizeof(uint16_t))

/* The generation tag of a leaf entry that came from the backing store. */
#define BW_TAG_FLUSHED 0
#define BW_GENERATION_TAGS 255

typedef enum BwDeltaKind
{
	BW_DELTA_ADD,		  /* an entry, or a separator in an inner node */
	BW_DELTA_DELETE_BASE, /* deletes base entry rank - 1 */
	BW_DELTA_DELETE_ADD	  /* deletes the nth live add of its rank */
} BwDeltaKind;

typedef struct BwDelta
{
	uint8_t rank;
	uint8_t nth : 6;
	uint8_t kind : 2;
	uint16_t offset; /* of an add's record */
} BwDelta;

/*
 * "hint" is the child's last known address in units, so that the child can be
 * fetched in parallel with its mapping word.  Any descent corrects it, and it
 * is used only for prefetching.
 */
typedef struct BwChild
{
	BwId id;
	_Atomic uint32_t hint;
} BwChild;

/* Constant once published, except for the atomics and unpublished deltas. */
typedef struct BwNode
{
	BwBlock block;
	BwId right;
	BwId first_child; /* for keys below the first separator */
	BwId merge_right; /* with BW_WORD_MERGING: the child being removed */

	/* Written by any writer.  A copy of each slot's rank, eight to a word. */
	_Atomic uint64_t delta_ranks[BW_MAX_DELTAS / 8];

	/* High half: reserved slots.  Low half: end of the free delta area. */
	_Atomic uint32_t reserved;

	uint16_t count;
	uint16_t prefix_len;
	uint16_t stride;	 /* of the records, or zero if they have offsets */
	uint16_t low;		 /* offset of the fence, or zero for none */
	uint16_t high;		 /* the right sibling's low fence */
	uint16_t delta_area; /* offset of the delta area */
	uint8_t merge_rank;	 /* with BW_WORD_MERGING: the left child's index */
	uint8_t level;
	bool complete;
	_Atomic bool referenced; /* set by readers, cleared by eviction */

	/*
	 * The last abbreviated key of each full block, except the final block.
	 * Unused elements are UINT32_MAX.
	 */
	uint32_t block_ends[BW_ABBREV_BLOCKS - 1];

	BwDelta deltas[BW_MAX_DELTAS];
} BwNode;

struct BwTree
{
	BwBlock block;
	BwNodeLimits limits;
	_Atomic uint64_t serial;
	_Atomic uint64_t root;	   /* version << 32 | id; an id can be root twice */
	_Atomic uint64_t removals; /* incremented before any id is retired */
	alignas(8) uint8_t metadata[BW_TREE_METADATA_BYTES];

	alignas(BW_CACHE_LINE) _Atomic int64_t units;
	_Atomic uint8_t clock_hand[BW_MAX_HEIGHT]; /* child index at each level */
};

/* A node as of one mapping word. */
typedef struct BwNodeSnapshot
{
	BwId id;
	uint64_t word;
	BwNode *node;
} BwNodeSnapshot;

/*
 * Call this before the descent that finds the node ids to be saved, so that the
 * version accounts for every removal after any of them was read.
 */
static inline BwTreeVersion
bw_capture_tree_version(BwTree *tree)
{
	return (BwTreeVersion) {bw_load(&tree->serial), bw_load(&tree->removals)};
}

/*
 * Returns true if the node ids saved with "version" may be used until the
 * caller leaves its current epoch (I6).  Their nodes may have changed or been
 * frozen.
 *
 * An equal serial identifies the tree among those of one region.  "removals" is
 * incremented before any id is retired, so if it is unchanged, no saved id has
 * been retired yet; and an id that is retired from now on is not reused while
 * the caller stays in its epoch.
 */
static inline bool
bw_tree_version_is_current(const BwTreeVersion *version, BwTree *tree)
{
	return version->serial == bw_load(&tree->serial) &&
		   version->removals == bw_load(&tree->removals);
}

static inline uint32_t
bw_word_get_unit(uint64_t word)
{
	return (uint32_t) (word >> BW_WORD_UNIT_SHIFT);
}

static inline BwNodeSnapshot
bw_make_snapshot(const BwRegion *region, BwId id, uint64_t word)
{
	return (BwNodeSnapshot) {id, word,
							 bw_get_block(region, bw_word_get_unit(word))};
}

/*
 * Requires an epoch.  The snapshot stays readable until the caller leaves it.
 */
static inline BwNodeSnapshot
bw_load_snapshot(const BwTreeContext *context, BwId id)
{
	BwRegion *region = context->thread->region;

	bw_assert(context->thread->depth > 0);
	return bw_make_snapshot(region, id, bw_load(&region->map[id]));
}

static inline void
bw_add_to_counter(const BwTreeContext *context, BwCounter counter,
				  uint32_t amount)
{
	if (context->counts != NULL)
		context->counts[counter] += amount;
}

/*
 * Replaces the node's mapping word by "word" if it still equals that of
 * "snapshot".  This is the only way in which a published node changes (I4).
 */
static inline bool
bw_cas_mapping(const BwTreeContext *context, const BwNodeSnapshot *snapshot,
			   uint64_t word)
{
	uint64_t expected = snapshot->word;

	if (bw_compare_exchange(&context->thread->region->map[snapshot->id],
							&expected, word))
		return true;
	bw_add_to_counter(context, BW_COUNT_CONFLICTS, 1);
	return false;
}

static inline const uint8_t *
bw_node_get_prefix(const BwNode *node)
{
	return (const uint8_t *) (node + 1);
}

static inline uint32_t *
bw_node_get_abbrev_keys(const BwNode *node)
{
	return (uint32_t *) (node + 1) + (node->prefix_len + 3) / 4;
}

/* For an inner node: element i is the child for keys from separator i on. */
static inline BwChild *
bw_node_get_children(const BwNode *node)
{
	return (BwChild *) (bw_node_get_abbrev_keys(node) + node->count);
}

/*
 * Returns an offset for each record, and one for the end of the last record.
 * If the node has a stride, the records begin at this address instead.
 */
static inline uint16_t *
bw_node_get_offsets(const BwNode *node)
{
	return (uint16_t *) (bw_node_get_children(node) +
						 (node->level > 0 ? node->count : 0));
}

static inline uint32_t
bw_get_record_header_size(const BwNode *node)
{
	return BW_TID_BYTES + (node->level == 0);
}

/* Returns base entry "index", ignoring deltas.  The item points into "node". */
static inline BwItem
bw_read_base_item(const BwNode *node, uint32_t index)
{
	const uint16_t *offsets = bw_node_get_offsets(node);
	const uint8_t *record = (const uint8_t *) offsets + index * node->stride;
	uint32_t header = bw_get_record_header_size(node);
	const uint8_t *owner = record;
	uint32_t len = node->stride;

	bw_assert(index < node->count);
	if (len == 0)
	{
		uint32_t owner_index = index;

		record =
			(const uint8_t *) node + (offsets[owner_index] & ~BW_OFFSET_SHARED);
		if (offsets[owner_index] & BW_OFFSET_SHARED)
			owner_index = record[header];
		owner = (const uint8_t *) node + offsets[owner_index];
		len = (offsets[owner_index + 1] & ~BW_OFFSET_SHARED) -
			  offsets[owner_index];
	}
	return (BwItem) {.prefix = bw_node_get_prefix(node),
					 .suffix = owner + header,
					 .prefix_len = node->prefix_len,
					 .suffix_len = (uint16_t) (len - header),
					 .tag = node->level == 0
								? record[BW_TID_BYTES]
								: bw_node_get_children(node)[index].id,
					 .tid = bw_tid_load(record)};
}

/* As bw_read_base_item(), for the indexes in ["from", "to"). */
static inline void
bw_read_base_range(const BwNode *node, uint32_t from, uint32_t to,
				   BwItem *restrict items)
{
	uint32_t stride = node->stride;
	const uint8_t *record =
		(const uint8_t *) bw_node_get_offsets(node) + from * stride;
	BwItem item_template = {.prefix = bw_node_get_prefix(node),
							.prefix_len = node->prefix_len,
							.suffix_len =
								(uint16_t) (stride - BW_TID_BYTES - 1)};

	if (stride == 0 || node->level > 0)
	{
		while (from < to)
			*items++ = bw_read_base_item(node, from++);
		return;
	}
	for (; from < to; from++, items++, record += stride)
	{
		*items = item_template;
		items->suffix = record + BW_TID_BYTES + 1;
		items->tag = record[BW_TID_BYTES];
		items->tid = bw_tid_load(record);
	}
}

/* An inner node is read far more often than it is changed. */
static inline uint32_t
bw_get_delta_limit(const BwNodeLimits *limits, uint32_t level)
{
	return level == 0 ? limits->max_deltas
					  : bw_min(limits->max_deltas, BW_INNER_DELTAS);
}

static inline uint8_t
bw_make_generation_tag(uint64_t generation)
{
	return (uint8_t) (1 + generation % BW_GENERATION_TAGS);
}

/* Reads the full-key record of a delta or a fence at "offset". */
static inline void
bw_read_full_key_record(const BwNode *node, uint32_t offset, BwItem *item)
{
	const uint8_t *record = (const uint8_t *) node + offset;

	item->prefix = item->suffix = record + BW_FULL_KEY_HEADER;
	item->prefix_len = 0;
	item->tid = bw_tid_load(record);
	memcpy(&item->tag, record + BW_TID_BYTES, sizeof(item->tag));
	memcpy(&item->suffix_len, record + BW_TID_BYTES + sizeof(item->tag),
		   sizeof(item->suffix_len));
}

/*
 * As bw_read_full_key_record(), but slower if the caller stores the result:
 * copying a struct that was just written stalls store forwarding.
 */
static inline BwItem
bw_get_full_key_item(const BwNode *node, uint32_t offset)
{
	BwItem item;

	bw_read_full_key_record(node, offset, &item);
	return item;
}

/* Returns the fence at "offset", or the null item if "offset" is zero. */
static inline BwItem
bw_read_fence(const BwNode *node, uint32_t offset)
{
	return offset == 0 ? (BwItem) {} : bw_get_full_key_item(node, offset);
}

/* Returns the bound at the fence at "offset", which must not be zero. */
static inline BwBound
bw_make_fence_bound(const BwOrder *order, const BwNode *node, uint32_t offset)
{
	BwItem fence = bw_get_full_key_item(node, offset);

	bw_assert(offset != 0);
	return (BwBound) {fence.suffix, fence.suffix_len, fence.tid, *order};
}

static inline void
bw_copy_item(BwEntryCopy *copy, BwItem item)
{
	copy->tid = item.tid;
	copy->len = bw_item_get_length(&item);
	if (item.suffix != NULL)
		bw_item_copy_key(&item, 0, copy->key);
}

/* Returns the bound that leads to the node whose low fence is "low". */
static inline BwBound
bw_make_resume_bound(const BwEntryCopy *low, const BwOrder *order)
{
	if (low->tid == 0)
		return bw_make_infinite_bound(BW_TID_BEFORE_ALL);
	return (BwBound) {low->key, low->len, low->tid + 1, *order};
}

/* Returns the record's length. */
static inline uint32_t
bw_write_full_key_record(BwNode *node, uint32_t offset, const BwItem *item)
{
	uint8_t *record = (uint8_t *) node + offset;
	uint16_t len = (uint16_t) bw_item_get_length(item);

	bw_tid_store(record, item->tid);
	memcpy(record + BW_TID_BYTES, &item->tag, sizeof(item->tag));
	memcpy(record + BW_TID_BYTES + sizeof(item->tag), &len, sizeof(len));
	bw_item_copy_key(item, 0, record + BW_FULL_KEY_HEADER);
	return BW_FULL_KEY_HEADER + len;
}

/* Rounds up to four cache lines, which costs less than an exact loop. */
static inline void
bw_prefetch_range(const void *from, uint32_t bytes)
{
	const char *line = from;

	for (uint32_t offset = 0; offset < bytes; offset += 4 * BW_CACHE_LINE)
#pragma GCC unroll 4
		for (uint32_t i = 0; i < 4; i++, line += BW_CACHE_LINE)
			__builtin_prefetch(line);
}

/*
 * Returns the node's allocated size in bytes.  It comes from the mapping word,
 * so it is known before the node is fetched.
 */
static inline uint32_t
bw_snapshot_get_size(const BwNodeSnapshot *snapshot)
{
	return (((uint32_t) snapshot->word >> BW_WORD_SIZE_SHIFT) + 1) * BW_UNIT;
}

#endif
