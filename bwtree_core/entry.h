/*
 * entry.h
 *	  Entries, their order, and bounds between them.
 *
 * The tree and the file both treat a key as opaque bytes and share these
 * definitions.  Keys must be prefix-free: no key is a prefix of another.
 */
#ifndef BW_ENTRY_H
#define BW_ENTRY_H

#include "bwtree_core/bytes.h"

/* Two keys of this length must fit one directory page of the file. */
#define BW_MAX_KEY 3968

/* An entry's TID has 48 bits and is never zero. */
#define BW_TID_BYTES 6
#define BW_TID_BEFORE_ALL UINT64_C(0)
#define BW_TID_AFTER_ALL UINT64_MAX

/* Ordered and identified by (key, tid). */
typedef struct BwEntry
{
	const uint8_t *key;
	uint32_t len;
	uint64_t tid;
} BwEntry;

/*
 * Three-way comparison of "probe" with a stored key.  It may exit by longjmp
 * and may itself use a tree (I5).
 */
typedef int (*BwCompareFn)(void *arg, const uint8_t *probe, uint32_t probe_len,
						   const uint8_t *key, uint32_t key_len);

#define BW_MEMCMP_ALL_BYTES UINT32_MAX

/*
 * A difference within the first memcmp_prefix_length bytes orders two keys as
 * memcmp does.  If there is none, a probe of at most memcmp_prefix_length bytes
 * matches the key, and a longer probe is passed to "compare".
 */
typedef struct BwOrder
{
	BwCompareFn compare; /* unused with BW_MEMCMP_ALL_BYTES */
	void *arg;
	uint32_t memcmp_prefix_length;
} BwOrder;

/*
 * A position between entries.  An entry whose key matches "key" lies before the
 * bound if its TID is less than "tid".  With BW_TID_BEFORE_ALL or
 * BW_TID_AFTER_ALL, "key" may be a key prefix of any length; an empty prefix
 * matches every key.
 */
typedef struct BwBound
{
	const uint8_t *key; /* never NULL */
	uint32_t len;
	uint64_t tid;
	BwOrder order;
} BwBound;

typedef enum BwDirection
{
	BW_BACKWARD = -1,
	BW_FORWARD = 1
} BwDirection;

/* Output buffer: entries and their keys, in two arrays that the caller owns. */
typedef struct BwEntryBuffer
{
	BwEntry *entries;
	uint32_t count;
	uint32_t max_count;
	uint8_t *keys;
	uint32_t bytes;
	uint32_t max_bytes;
} BwEntryBuffer;

/* TIDs are stored low half first, in the machine's byte order. */
static inline void
bw_tid_store(uint8_t *to, uint64_t tid)
{
	uint32_t low = (uint32_t) tid;
	uint16_t high = (uint16_t) (tid >> 32);

	memcpy(to, &low, sizeof(low));
	memcpy(to + sizeof(low), &high, sizeof(high));
}

static inline uint64_t
bw_tid_load(const uint8_t *from)
{
	uint32_t low;
	uint16_t high;

	memcpy(&low, from, sizeof(low));
	memcpy(&high, from + sizeof(low), sizeof(high));
	return (uint64_t) high << 32 | low;
}

/*
 * Three-way comparison of "probe" with "key".  May call order->compare, as may
 * every function below that compares entries.
 */
static inline int
bw_key_compare(const BwOrder *order, const uint8_t *probe, uint32_t probe_len,
			   const uint8_t *key, uint32_t key_len)
{
	uint32_t memcmp_length =
		bw_min(order->memcmp_prefix_length, bw_min(probe_len, key_len));
	int result = bw_bytes_compare(probe, key, memcmp_length);

	if (result != 0 || probe_len <= order->memcmp_prefix_length)
		return result;
	return order->compare(order->arg, probe, probe_len, key, key_len);
}

static inline int
bw_entry_compare(const BwOrder *order, const BwEntry *a, const BwEntry *b)
{
	int result = bw_key_compare(order, a->key, a->len, b->key, b->len);

	return result != 0 ? result : (a->tid > b->tid) - (a->tid < b->tid);
}

static inline bool
bw_entry_is_before(const BwEntry *entry, const BwBound *bound)
{
	int result = bw_key_compare(&bound->order, bound->key, bound->len,
								entry->key, entry->len);

	return result > 0 || (result == 0 && entry->tid < bound->tid);
}

/* Returns true only if "a" and "b" differ in nothing but their TIDs. */
static inline bool
bw_bounds_share_key(const BwBound *a, const BwBound *b)
{
	if (a->key != b->key || a->len != b->len)
		return false;
	if (a->len <= a->order.memcmp_prefix_length &&
		b->len <= b->order.memcmp_prefix_length)
		return true;
	return a->order.memcmp_prefix_length == b->order.memcmp_prefix_length &&
		   a->order.compare == b->order.compare && a->order.arg == b->order.arg;
}

/* These two bounds point to the key of "entry", and do not copy it. */
static inline BwBound
bw_make_bound_before(const BwOrder *order, const BwEntry *entry)
{
	return (BwBound) {entry->key, entry->len, entry->tid, *order};
}

static inline BwBound
bw_make_bound_after(const BwOrder *order, const BwEntry *entry)
{
	return (BwBound) {entry->key, entry->len, entry->tid + 1, *order};
}

/*
 * Returns the bound before or after every entry, for a "side" of
 * BW_TID_BEFORE_ALL or BW_TID_AFTER_ALL.
 */
static inline BwBound
bw_make_infinite_bound(uint64_t side)
{
	return (BwBound) {
		(const uint8_t *) "", 0, side, {NULL, NULL, BW_MEMCMP_ALL_BYTES}};
}

/* Returns the number of the sorted "entries" that lie before "bound". */
static inline uint32_t
bw_count_entries_before(const BwEntry *entries, uint32_t count,
						const BwBound *bound)
{
	uint32_t low = 0;

	while (low < count)
	{
		uint32_t middle = low + (count - low) / 2;

		if (bw_entry_is_before(&entries[middle], bound))
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

/*
 * Returns how many leading "entries", which are sorted in "direction", a scan
 * in that direction passes before it reaches "bound".  A galloping search: the
 * cost is logarithmic in the result, not in "count".
 */
static inline uint32_t
bw_gallop_to_bound(const BwEntry *entries, uint32_t count, const BwBound *bound,
				   BwDirection direction)
{
	bool forward = direction == BW_FORWARD;
	uint32_t low = 0;
	uint32_t high = count;

	for (uint32_t step = 1; low + step <= high; step *= 2)
	{
		if (bw_entry_is_before(&entries[low + step - 1], bound) != forward)
		{
			high = low + step - 1;
			break;
		}
		low += step;
	}
	while (low < high)
	{
		uint32_t middle = low + (high - low) / 2;

		if (bw_entry_is_before(&entries[middle], bound) == forward)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/*
 * Appends a copy of "entry".  Returns false if that would exceed max_count or
 * max_bytes.
 */
static inline bool
bw_entry_buffer_append(BwEntryBuffer *buffer, const BwEntry *entry)
{
	uint8_t *key = buffer->keys + buffer->bytes;

	if (buffer->count == buffer->max_count ||
		entry->len > buffer->max_bytes - buffer->bytes)
		return false;
	memcpy(key, entry->key, entry->len);
	buffer->bytes += entry->len;
	buffer->entries[buffer->count++] = (BwEntry) {key, entry->len, entry->tid};
	return true;
}

#endif
