/*
 * kill_hints.h
 *	  Remembers the heap blocks in which an index's readers found dead rows.
 *
 * These are only hints, and may be lost or belong to an earlier file of the
 * same registry entry.  No function here waits or fails.
 */
#ifndef BWT_KILL_HINTS_H
#define BWT_KILL_HINTS_H

#include "src/shmem/registry.h"

/* The most hints that all indexes together can have. */
#define BWT_MAX_KILL_HINTS 65536

/* For the shared memory request and startup hooks. */
extern Size bwt_get_kill_hints_size(void);
extern void bwt_attach_kill_hints(void);

extern void bwt_add_kill_hint(BwtShared *shared, BlockNumber heap_block);

/*
 * Removes the index's hints, stores them in "heap_blocks" in no particular
 * order, and returns their number.
 */
extern uint32 bwt_take_kill_hints(BwtShared *shared,
								  BlockNumber heap_blocks[BWT_MAX_KILL_HINTS]);

/*
 * Whether the index has had enough hints, for "delay_ms", to be worth a flush.
 * The delay counts from the first call that found them, and is skipped if many
 * kills were in the same heap blocks.
 */
extern bool bwt_are_kill_hints_due(BwtShared *shared, TimestampTz now,
								   int delay_ms);

#endif
