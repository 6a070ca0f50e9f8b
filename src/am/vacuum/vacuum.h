/*
 * vacuum.h
 *	  Removes dead rows' entries, so that none can reappear (I11).
 */
#ifndef BWT_VACUUM_H
#define BWT_VACUUM_H

#include "access/genam.h"

/*
 * The ambulkdelete callback: removes or hides every entry for whose TID
 * "callback" returns true, and adds the counts to "stats", which it allocates
 * if NULL.
 *
 * On return, no such entry can be read from a batch, the log, a run or the
 * tree, nor is in use by a unique check or a reader that blocks VACUUM, so the
 * TIDs may be reused (I11).  That holds even if an earlier call was cancelled.
 * A caller other than a heap's VACUUM gets a call of "callback" for each entry
 * of the file.
 *
 * The caller's lock on the table excludes another VACUUM.  Inserts and scans
 * continue.  Waits for compaction, for inserts in progress and for readers, and
 * can be cancelled in each wait.
 */
extern IndexBulkDeleteResult *bwt_bulk_delete(IndexVacuumInfo *info,
											  IndexBulkDeleteResult *stats,
											  IndexBulkDeleteCallback callback,
											  void *callback_state);

/*
 * The amvacuumcleanup callback.  If much of the file is free, relocates its
 * pages and schedules its truncation.  Returns "stats" with the page counts
 * filled in; that is NULL if bwt_bulk_delete() was not called.
 */
extern IndexBulkDeleteResult *bwt_vacuum_cleanup(IndexVacuumInfo *info,
												 IndexBulkDeleteResult *stats);

#endif
