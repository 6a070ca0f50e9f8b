/*
 * item.h
 *	  Entries and separators as read from nodes, and their comparison with
 *	  bounds.  Internal to the core.
 */
#ifndef BW_ITEM_H
#define BW_ITEM_H

#include "bwtree_core/entry.h"

/* Approximate size of an entry without its key, for BwNodeLimits.max_bytes. */
#define BW_ITEM_OVERHEAD 16

/*
 * An entry or separator whose key is in two parts.  An item with a NULL suffix
 * is the null item, which represents a missing fence.
 */
typedef struct BwItem
{
	const uint8_t *prefix;
	const uint8_t *suffix;
	uint16_t prefix_len;
	uint16_t suffix_len;
	uint32_t tag; /* a generation tag, or a child's id */
	uint64_t tid;
} BwItem;

static inline uint32_t
bw_item_get_length(const BwItem *item)
{
	return item->prefix_len + item->suffix_len;
}

static inline BwItem
bw_make_item(const BwEntry *entry, uint32_t tag)
{
	return (BwItem) {entry->key, entry->key, 0, (uint16_t) entry->len,
					 tag,		 entry->tid};
}

/* Copies the item's key, without its first "skip" bytes, to "to". */
static inline void
bw_item_copy_key(const BwItem *item, uint32_t skip, uint8_t *to)
{
	if (skip < item->prefix_len)
	{
		bw_bytes_copy(to, item->prefix + skip, item->prefix_len - skip);
		to += item->prefix_len - skip;
		skip = item->prefix_len;
	}
	bw_bytes_copy(to, item->suffix + (skip - item->prefix_len),
				  bw_item_get_length(item) - skip);
}

/*
 * Returns "item" as an entry.  A key in two parts is concatenated in "buffer",
 * which needs BW_MAX_KEY bytes.
 */
static inline BwEntry
bw_item_to_entry(const BwItem *item, uint8_t *buffer)
{
	if (item->prefix_len == 0)
		return (BwEntry) {item->suffix, item->suffix_len, item->tid};
	bw_item_copy_key(item, 0, buffer);
	return (BwEntry) {buffer, bw_item_get_length(item), item->tid};
}

/* Returns the size of "items" as counted against BwNodeLimits.max_bytes. */
extern uint32_t bw_sum_item_bytes(const BwItem *items, uint32_t count);

/* As bw_bytes_compare(), but without data-dependent branches if len < 8. */
static inline int
bw_compare_short_bytes(const uint8_t *a, const uint8_t *b, uint32_t len)
{
	uint64_t left;
	uint64_t right;

	if (len >= 8)
		return bw_bytes_compare(a, b, len);
	left = bw_load_abbrev_key(a, len);
	right = bw_load_abbrev_key(b, len);
	if (len > 4)
	{
		left = left << 32 | bw_load_abbrev_key(a + len - 4, 4);
		right = right << 32 | bw_load_abbrev_key(b + len - 4, 4);
	}
	return (left > right) - (left < right);
}

/* Calls bound->order.compare on the concatenation of "prefix" and "suffix". */
extern int bw_call_comparator(const BwBound *bound, const uint8_t *prefix,
							  uint32_t prefix_len, const uint8_t *suffix,
							  uint32_t suffix_len);

/*
 * Compares the keys of "bound" and "item".  The caller has established that the
 * item's prefix does not decide the order.
 */
static inline int
bw_compare_suffix(const BwBound *bound, const BwItem *item)
{
	uint32_t memcmp_length =
		bw_min(bound->order.memcmp_prefix_length,
			   bw_min(bound->len, bw_item_get_length(item)));
	int result = 0;

	if (memcmp_length > item->prefix_len)
		result =
			bw_compare_short_bytes(bound->key + item->prefix_len, item->suffix,
								   memcmp_length - item->prefix_len);
	if (result != 0 || bound->len <= bound->order.memcmp_prefix_length)
		return result;
	return bw_call_comparator(bound, item->prefix, item->prefix_len,
							  item->suffix, item->suffix_len);
}

static inline bool
bw_suffix_is_before(const BwItem *item, const BwBound *bound)
{
	int order = bw_compare_suffix(bound, item);

	return order > 0 || (order == 0 && item->tid < bound->tid);
}

/*
 * As bw_compare_suffix() and bw_suffix_is_before(), but these also compare the
 * item's prefix.
 */
extern int bw_compare_item(const BwBound *bound, const BwItem *item);
extern bool bw_item_is_before(const BwItem *item, const BwBound *bound);

/*
 * Returns true if "a" and "b" have equal TIDs and key bytes, or are both null
 * items.  Calls no comparator.
 */
extern bool bw_items_are_identical(const BwItem *a, const BwItem *b);

#endif
