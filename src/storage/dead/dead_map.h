/*
 * dead_map.h
 *	  Adds sets to the dead-TID map, and frees them.
 */
#ifndef BWS_DEAD_MAP_H
#define BWS_DEAD_MAP_H

#include "src/storage/format.h"
#include "src/storage/manifest_update.h"

/* Distinct heap TIDs in ascending order, in the form of BwEntry.tid. */
typedef struct BwsTidList
{
	uint64 *tids;
	uint32 count;
} BwsTidList;

typedef enum BwsDeadSource
{
	BWS_DEAD_BY_VACUUM, /* the heap is about to free the TIDs */
	BWS_DEAD_BY_KILL	/* a later VACUUM will report them again */
} BwsDeadSource;

/* Returns the TIDs in all sets.  One that is in several counts for each. */
extern uint64 bws_count_dead_tids(const BwsDeadMap *map);

/*
 * Returns how many more TIDs from source the map can take.  Kills leave half of
 * each limit to VACUUM.
 */
extern uint32 bws_get_dead_map_space(const BwsManifest *manifest,
									 BwsDeadSource source);

/*
 * Hides every entry that is now in a run and has a TID in the non-empty list;
 * entry_count estimates their number.  For VACUUM, also increments
 * vacuum_count. Raises the file's format version to BWS_FORMAT_DEAD_SETS, which
 * the caller must know to be allowed.  Returns false, without effect, if the
 * map cannot take the list.  Requires the compaction lock.
 */
extern bool bws_add_dead_set(const BwsStore *store, const BwsTidList *list,
							 BwsDeadSource source, uint64 entry_count);

/*
 * Frees the sets with versions up to max_version, as part of update.  They must
 * hide no entry of its runs.
 */
extern void bws_free_dead_sets(BwsManifestUpdate *update, uint64 max_version);

/*
 * Sets *list, in the current memory context, to the TIDs of the last VACUUM and
 * of later kills.  Returns false if the manifest's sets do not have them, or
 * have been freed since it was read.  Needs no lock.
 */
extern bool bws_read_vacuumed_tids(const BwsStore *store,
								   const BwsManifest *manifest,
								   BwsTidList *list);

#endif
