/*
 * dead_cache.h
 *	  Caches the dead-TID maps of all indexes in shared memory.
 *
 * The unit is a chunk: the items of all of a map's sets for a fixed range of
 * heap blocks.  No function here waits or fails.
 */
#ifndef BWS_DEAD_CACHE_H
#define BWS_DEAD_CACHE_H

#include "src/storage/dead/dead_set.h"

/* The items of a chunk differ only in their lower 32 bits. */
#define BWS_CHUNK_SHIFT 32
#define BWS_MAX_CHUNK_ITEMS (1U << (BWS_CHUNK_SHIFT - BWS_STAMP_BITS))

/* The size of the largest map whose chunks all stay cached. */
typedef struct BwsDeadCapacity
{
	uint64 tid_count;
	uint64 heap_block_count; /* from its first heap block to its last */
} BwsDeadCapacity;

/* Returns the shared memory needed for at most max_bytes of chunks. */
extern Size bws_dead_cache_get_memory_size(Size max_bytes);

/* Until this is called, nothing is cached and the capacity has no limit. */
extern void bws_dead_cache_attach(void *memory, Size max_bytes,
								  bool is_initialized);

extern BwsDeadCapacity bws_dead_cache_get_capacity(void);

/*
 * Looks up the TIDs of count items with a stamp of 0, at most 32.  Sets a bit
 * of *hidden for each that the map has with a stamp above page_stamp.  Returns
 * a bit for each item whose chunk is not cached.
 */
extern uint32 bws_dead_cache_look_up(uint64 map_id, const uint64 *items,
									 uint32 count, uint32 page_stamp,
									 uint32 *hidden);

/* Caches all items of a chunk, unless another backend is storing one. */
extern void bws_dead_cache_store(uint64 map_id, uint32 chunk_number,
								 const BwsDeadItems *array);

#endif
