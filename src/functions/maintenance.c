/*
 * maintenance.c
 *	  The SQL functions that check, compact and prewarm one index.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "bwtree_core/entry.h"
#include "src/am/opclass_default.h"
#include "src/common/compat.h"
#include "src/functions/open_index.h"
#include "src/functions/verify_index.h"
#include "src/index/compaction.h"
#include "src/index/log_replay.h"
#include "src/index/reader.h"
#include "src/shmem/epoch.h"
#include "src/shmem/eviction.h"

PG_FUNCTION_INFO_V1(bwtree_check);
PG_FUNCTION_INFO_V1(bwtree_compact);
PG_FUNCTION_INFO_V1(bwtree_prewarm);

Datum
bwtree_check(PG_FUNCTION_ARGS)
{
	BwtNamedIndex target =
		bwt_named_index_open(PG_GETARG_OID(0), AccessShareLock);

	bwt_check_structure(target.index);
	if (PG_GETARG_BOOL(1))
		bwt_check_against_heap(target.index, target.heap);
	bwt_verify_opclasses(target.rel);
	bwt_named_index_close(&target);
	PG_RETURN_VOID();
}

Datum
bwtree_compact(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	BwtNamedIndex target;

	PreventCommandDuringRecovery("bwtree_compact()");
	if (!bwt_owns_relation(bwt_get_index_table(relid)))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_INDEX, get_rel_name(relid));
	target = bwt_named_index_open(relid, RowExclusiveLock);
	bwt_prevent_nested_write(target.rel);
	bwt_compact_index(target.index);
	bwt_named_index_close(&target);
	PG_RETURN_VOID();
}

Datum
bwtree_prewarm(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	AclResult acl_result =
		pg_class_aclcheck(bwt_get_index_table(relid), GetUserId(), ACL_SELECT);
	BwBound lower = bw_make_infinite_bound(BW_TID_BEFORE_ALL);
	BwBound upper = bw_make_infinite_bound(BW_TID_AFTER_ALL);
	BwtNamedIndex target;
	BwtReader *reader;
	int64 entry_count = 0;

	if (acl_result != ACLCHECK_OK)
		aclcheck_error(acl_result, OBJECT_INDEX, get_rel_name(relid));
	target = bwt_named_index_open(relid, AccessShareLock);

	while (!bwt_is_in_epoch() && !bwt_prepare_tree_for_loading(target.index))
		CHECK_FOR_INTERRUPTS();

	reader = bwt_reader_begin(target.index, BWT_ALLOW_VACUUM);
	bwt_reader_restart(reader);
	bwt_reader_load_all(reader);
	bwt_reader_seek(reader, &lower, &upper, BW_FORWARD, 0);
	while (bwt_cache_has_capacity(0) && bwt_reader_read_next(reader))
	{
		entry_count += bwt_reader_get_cursor(reader)->count;
		CHECK_FOR_INTERRUPTS();
	}
	bwt_reader_end(reader);
	bwt_named_index_close(&target);
	PG_RETURN_INT64(entry_count);
}
