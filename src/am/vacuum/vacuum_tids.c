/*
 * vacuum_tids.c
 *	  Lists the TIDs that VACUUM is about to free, without reading the index.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"

#include "src/am/vacuum/vacuum_tids.h"
#include "src/common/compat.h"
#include "src/common/tid.h"

typedef struct Collector
{
	IndexBulkDeleteCallback callback;
	void *callback_state;
	uint32 max_count;
	uint32 count;
	uint64 *tids; /* NULL while counting */
} Collector;

/* Parallel workers inherit the flag.  VACUUM FULL does not set it. */
bool
bwt_is_lazy_heap_vacuum(Relation index)
{
	Relation table = table_open(index->rd_index->indrelid, NoLock);
	bool is_heap = table->rd_tableam == GetHeapamTableAmRoutine();

	table_close(table, NoLock);
	return is_heap && (MyProc->statusFlags & PROC_IN_VACUUM) != 0;
}

static bool
count_tid(void *arg, ItemPointer tid)
{
	Collector *collector = arg;

	return ++collector->count <= collector->max_count;
}

/* The callback has the last word, since the server's list is no interface. */
static bool
add_tid(void *arg, ItemPointer tid)
{
	Collector *collector = arg;

	CHECK_FOR_INTERRUPTS();
	if (!collector->callback(tid, collector->callback_state))
		return false;
	collector->tids[collector->count++] = bwt_tid_pack(tid);
	return true;
}

bool
bwt_list_dead_tids(IndexBulkDeleteCallback callback, void *callback_state,
				   uint32 max_count, BwsTidList *list)
{
	Collector collector = {callback, callback_state, max_count};

	if (!bwt_visit_vacuum_tids(callback_state, count_tid, &collector) ||
		collector.count == 0)
		return false;
	collector.tids = palloc(collector.count * sizeof(uint64));
	collector.count = 0;
	if (!bwt_visit_vacuum_tids(callback_state, add_tid, &collector))
	{
		pfree(collector.tids);
		return false;
	}
	*list = (BwsTidList){collector.tids, collector.count};
	return true;
}
