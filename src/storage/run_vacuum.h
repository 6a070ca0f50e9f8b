/*
 * run_vacuum.h
 *	  Removes entries from the runs, by TID (I2).
 */
#ifndef BWS_RUN_VACUUM_H
#define BWS_RUN_VACUUM_H

#include "src/storage/run/run_pass.h"
#include "src/storage/store.h"

/* The state and statistics of a pass that removes dead entries. */
typedef struct BwsVacuum
{
	BwsPass pass;
	bool (*is_dead)(void *arg, uint64 tid); /* NULL for a purge alone */
	void *arg;

	bool previous_is_underfull; /* the last page processed */
	uint64 entries_kept;
	uint64 entries_removed;
	uint32 pages_freed;
} BwsVacuum;

/*
 * Removes the dead and the hidden entries from the next max_pages data pages of
 * the pass. Returns false if the pass was already complete.  Calls is_dead with
 * no buffer locked, and no comparator.  Requires the compaction lock.
 */
extern bool bws_vacuum_step(const BwsStore *store, BwsVacuum *vacuum,
							uint32 max_pages);

/*
 * Frees all dead-TID sets, after a complete pass.  Unless is_dead is NULL, also
 * increments vacuum_count, which tells standbys that TIDs may be reused.
 * Requires the compaction lock, and the runs must still be reserved.
 */
extern void bws_finish_vacuum_pass(const BwsStore *store,
								   const BwsVacuum *vacuum);

#endif
