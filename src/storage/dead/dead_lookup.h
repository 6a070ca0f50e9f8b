/*
 * dead_lookup.h
 *	  Finds the entries of run pages that the dead-TID map hides.
 *
 * An entry is hidden if its TID was added to the map after its page was written
 * (I18).  These functions may read pages, so the caller must have no buffer
 * locked.  Their results are invalid if the reader becomes stale.
 */
#ifndef BWS_DEAD_LOOKUP_H
#define BWS_DEAD_LOOKUP_H

#include "src/storage/run/run_fetch.h"
#include "src/storage/run/run_format.h"

static_assert(BWS_GROUP_ENTRIES <= 32, "a group's entries need a bit each");

/* Whether a page with page_version can have hidden entries. */
static inline bool
bws_may_hide_entries(const BwsRunReader *reader, uint64 page_version)
{
	const BwsDeadMap *map = reader->dead_map;

	return map->set_count > 0 &&
		   page_version < map->sets[map->set_count - 1].version;
}

/*
 * Returns a bit for each of count TIDs, at most BWS_GROUP_ENTRIES, that is
 * hidden in a page with page_version.
 */
extern uint32 bws_find_hidden_tids(BwsRunReader *reader, uint64 page_version,
								   const uint64 *tids, uint32 count);

/*
 * Sets an element of is_hidden for each entry of a private copy of a data page,
 * and *entry_count to their number.  Returns how many are hidden.
 */
extern uint32 bws_find_hidden_entries(BwsRunReader *reader, const char *page,
									  bool is_hidden[BWS_PAGE_ENTRIES],
									  uint32 *entry_count);

#endif
