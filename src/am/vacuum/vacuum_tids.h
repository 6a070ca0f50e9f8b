/*
 * vacuum_tids.h
 *	  Lists the TIDs that VACUUM is about to free, without reading the index.
 */
#ifndef BWT_VACUUM_TIDS_H
#define BWT_VACUUM_TIDS_H

#include "access/genam.h"

#include "src/storage/dead/dead_map.h"

/* Whether a call of ambulkdelete on "index" comes from a heap's lazy VACUUM. */
extern bool bwt_is_lazy_heap_vacuum(Relation index);

/*
 * Sets *list, in the current memory context, to the TIDs for which "callback"
 * returns true.  Returns false, with nothing allocated, if there are none or
 * more than "max_count".  Requires bwt_is_lazy_heap_vacuum().
 */
extern bool bwt_list_dead_tids(IndexBulkDeleteCallback callback,
							   void *callback_state, uint32 max_count,
							   BwsTidList *list);

#endif
