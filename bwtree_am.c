/*
 * bwtree_am.c
 *	  The library's entry points: the access method's handler, and _PG_init(),
 *	  which installs the hooks.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "commands/vacuum.h"
#include "fmgr.h"
#include "miscadmin.h"

#include "src/am/build/build.h"
#include "src/am/insert/insert.h"
#include "src/am/scan/scan.h"
#include "src/am/scan/scan_parallel.h"
#include "src/am/vacuum/vacuum.h"
#include "src/am/validate.h"
#include "src/common/compat.h"
#include "src/common/settings.h"
#include "src/hooks/autoprewarm.h"
#include "src/hooks/ddl_hooks.h"
#include "src/hooks/executor_hook.h"
#include "src/hooks/launcher.h"
#include "src/hooks/shmem_init.h"
#include "src/hooks/xact_callbacks.h"
#include "src/index/reader.h"
#include "src/planner/cost.h"
#include "src/planner/planner.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(bwtree_handler);

extern PGDLLEXPORT void _PG_init(void);

/* BTNProcs of PostgreSQL 18, on every version. */
#define SUPPORT_FUNCTION_COUNT 6

static const IndexAmRoutine am_routine = {
	.type = T_IndexAmRoutine,
	.amstrategies = BTMaxStrategyNumber,
	.amsupport = SUPPORT_FUNCTION_COUNT,
	.amcanorder = true,
	.amcanbackward = true,
	.amcanunique = true,
	.amcanmulticol = true,
	.amoptionalkey = true,
	.amsearcharray = true,
	.amsearchnulls = true,
	.amclusterable = true,
	.ampredlocks = true,
	.amcanparallel = true,
	.amcaninclude = true,
	.amparallelvacuumoptions = VACUUM_OPTION_PARALLEL_BULKDEL,

	.ambuild = bwt_build_index,
	.ambuildempty = bwt_build_empty_index,
	.aminsert = bwt_insert,
	.ambulkdelete = bwt_bulk_delete,
	.amvacuumcleanup = bwt_vacuum_cleanup,
	.amcanreturn = btcanreturn,
	.amcostestimate = bwt_cost_estimate,
	.amoptions = bwt_parse_options,
	.ambuildphasename = bwt_get_build_phase_name,
	.amvalidate = bwt_validate_opclass,
	.amadjustmembers = bwt_adjust_members,
	.ambeginscan = bwt_begin_scan,
	.amrescan = bwt_rescan,
	.amgettuple = bwt_get_tuple,
	.amgetbitmap = bwt_get_bitmap,
	.amendscan = bwt_end_scan,
	.ammarkpos = bwt_mark_position,
	.amrestrpos = bwt_restore_position,
	.amestimateparallelscan = bwt_estimate_parallel_scan,
	.aminitparallelscan = bwt_init_parallel_scan,
	.amparallelrescan = bwt_parallel_rescan,
	BWT_AM_FIELDS_17 BWT_AM_FIELDS_18(bwt_estimate_tree_height)};

Datum
bwtree_handler(PG_FUNCTION_ARGS)
{
	IndexAmRoutine *result = makeNode(IndexAmRoutine);

	*result = am_routine;
	PG_RETURN_POINTER(result);
}

/*
 * If not preloaded, the library can still create its objects and drop indexes.
 */
void
_PG_init(void)
{
	/* First, because bwt_settings_init() reserves the settings' prefix. */
	if (process_shared_preload_libraries_in_progress)
		bwt_autoprewarm_init();
	bwt_settings_init();
	if (!process_shared_preload_libraries_in_progress)
		return;
	bwt_install_shmem_hooks();
	bwt_register_xact_callbacks();
	bwt_install_ddl_hooks();
	bwt_reader_init();
	bwt_planner_init();
	bwt_install_executor_hook();
	bwt_register_launcher();
}
