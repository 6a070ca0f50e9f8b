/*
 * dead_tids.h
 *	  Publishes dead-TID sets, where the extension's version allows them.
 */
#ifndef BWT_DEAD_TIDS_H
#define BWT_DEAD_TIDS_H

#include "src/index/handle.h"
#include "src/storage/dead/dead_map.h"

/*
 * Returns how many more TIDs from "source" the index's map can take.  That is
 * zero if its file must keep an earlier format.  May read the system catalogs.
 */
extern uint32 bwt_get_dead_tid_limit(BwtIndex *index, BwsDeadSource source);

/*
 * As bws_add_dead_set(), for a list within bwt_get_dead_tid_limit().  Also
 * corrects the estimate of hidden entries, where it could cause a purge or the
 * index is partial.
 */
extern bool bwt_publish_dead_tids(BwtIndex *index, const BwsTidList *list,
								  BwsDeadSource source);

/* Returns the position of "tid" in "list", or NULL. */
extern uint64 *bwt_find_tid(const BwsTidList *list, uint64 tid);

#endif
