/*
 * dead_set.h
 *	  Reads the pages of one dead-TID set.
 *
 * A set is a sorted array of items in an immutable tree of pages.  An item is a
 * heap TID and a stamp, which is the manifest version at which the TID was
 * found dead, less the map's base_version.
 */
#ifndef BWS_DEAD_SET_H
#define BWS_DEAD_SET_H

#include "src/storage/format.h"
#include "src/storage/log.h"
#include "src/storage/run/run_fetch.h"

/* From its lowest bit, an item has a stamp, an offset and a heap block. */
#define BWS_STAMP_BITS 17
#define BWS_OFFSET_BITS 9
#define BWS_BLOCK_SHIFT (BWS_STAMP_BITS + BWS_OFFSET_BITS)
#define BWS_MAX_STAMP ((1U << BWS_STAMP_BITS) - 1)

/* An upper bound on all items. */
#define BWS_ITEM_LIMIT (UINT64CONST(1) << (32 + BWS_BLOCK_SHIFT))

#define BWS_ITEMS_PER_PAGE ((BLCKSZ - BWS_CONTENTS) / sizeof(uint64))

/* Items in ascending order, with at most one for each TID. */
typedef struct BwsDeadItems
{
	uint64 *items;
	uint32 count;
	uint32 capacity;
} BwsDeadItems;

/* Whether an item can hold tid.  That is true of every TID of a heap. */
static inline bool
bws_is_tid_storable(uint64 tid)
{
	return (uint16) tid < 1U << BWS_OFFSET_BITS;
}

static inline uint64
bws_make_dead_item(uint64 tid, uint32 stamp)
{
	Assert(bws_is_tid_storable(tid) && stamp <= BWS_MAX_STAMP);
	return tid >> 16 << BWS_BLOCK_SHIFT |
		   (uint64) (uint16) tid << BWS_STAMP_BITS | stamp;
}

static inline BlockNumber
bws_dead_item_get_block(uint64 item)
{
	return (BlockNumber) (item >> BWS_BLOCK_SHIFT);
}

static inline uint64
bws_dead_item_get_tid(uint64 item)
{
	return (uint64) bws_dead_item_get_block(item) << 16 |
		   (item >> BWS_STAMP_BITS & ((1U << BWS_OFFSET_BITS) - 1));
}

static inline uint32
bws_dead_item_get_stamp(uint64 item)
{
	return (uint32) item & BWS_MAX_STAMP;
}

/* Returns an empty array in the current memory context. */
extern BwsDeadItems bws_allocate_dead_items(uint64 capacity);

/* As bws_allocate_dead_items(), with the capacity for all items of set. */
extern BwsDeadItems bws_allocate_set_items(const BwsStore *store,
										   const BwsDeadSet *set);

/*
 * Stores the union of older and newer in merged, which must have the capacity
 * for it.  For a TID that is in both, keeps the item of newer.
 */
extern void bws_merge_dead_items(const BwsDeadItems *older,
								 const BwsDeadItems *newer,
								 BwsDeadItems *merged);

/*
 * Replaces the contents of array by the items of set in [low, high).  Reports
 * corruption if they are out of order or exceed its capacity.  The result is
 * incomplete if reader becomes stale.
 */
extern void bws_read_dead_set(BwsRunReader *reader, const BwsDeadSet *set,
							  uint64 low, uint64 high, BwsDeadItems *array);

/*
 * Calls visit for each page of set, with no buffer locked.  Reads only
 * directory pages.  Stops early if reader becomes stale.
 */
extern void bws_walk_dead_set(BwsRunReader *reader, const BwsDeadSet *set,
							  BwsBlockFn visit, void *arg);

/*
 * Reports corruption unless the pages of set agree with each other and with
 * reader->dead_map, or reader becomes stale.
 */
extern void bws_verify_dead_set(BwsRunReader *reader, const BwsDeadSet *set);

#endif
