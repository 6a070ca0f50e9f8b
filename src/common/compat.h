/*
 * compat.h
 *	  Every difference between PostgreSQL 15, 16, 17 and 18.  No other file
 *	  tests PG_VERSION_NUM.
 */
#ifndef BWT_COMPAT_H
#define BWT_COMPAT_H

#include "access/genam.h"
#include "access/multixact.h"
#include "access/relscan.h"
#include "catalog/pg_tablespace.h"
#include "commands/vacuum.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/smgr.h"
#include "utils/pg_locale.h"
#include "utils/rel.h"
#include "utils/wait_event.h"

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "bwtree supports PostgreSQL 15 to 18"
#endif

#if !defined(__clang__) && __GNUC__ < 16
#error "bwtree needs GCC 16 or later; name it with make CC=..."
#endif

#if PG_VERSION_NUM >= 160000
#include "utils/relfilenumbermap.h"
#include "varatt.h"
#else
#include "utils/relfilenodemap.h"
#endif

/*
 * Files
 */

#if PG_VERSION_NUM >= 160000
typedef RelFileLocator BwtLocator;
#define bwt_get_rel_locator(rel) ((rel)->rd_locator)
#define bwt_locator_get_database(locator) ((locator).dbOid)
#define bwt_locator_get_tablespace(locator) ((locator).spcOid)
#define bwt_locator_get_number(locator) ((locator).relNumber)
#define bwt_locators_are_equal(a, b) RelFileLocatorEquals(a, b)
#define bwt_get_rel_first_file_subid(rel) ((rel)->rd_firstRelfilelocatorSubid)
#define bwt_owns_relation(relid)                                               \
	object_ownercheck(RelationRelationId, relid, GetUserId())
#define bwt_may_use_schema(schema, user)                                       \
	(object_aclcheck(NamespaceRelationId, schema, user, ACL_USAGE) ==          \
	 ACLCHECK_OK)
#define bwt_may_create_in_tablespace(tablespace)                               \
	(object_aclcheck(TableSpaceRelationId, tablespace, GetUserId(),            \
					 ACL_CREATE) == ACLCHECK_OK)
#else
typedef RelFileNode BwtLocator;
#define bwt_get_rel_locator(rel) ((rel)->rd_node)
#define bwt_locator_get_database(locator) ((locator).dbNode)
#define bwt_locator_get_tablespace(locator) ((locator).spcNode)
#define bwt_locator_get_number(locator) ((locator).relNode)
#define bwt_locators_are_equal(a, b) RelFileNodeEquals(a, b)
#define bwt_get_rel_first_file_subid(rel) ((rel)->rd_firstRelfilenodeSubid)
#define bwt_owns_relation(relid) pg_class_ownercheck(relid, GetUserId())
#define bwt_may_use_schema(schema, user)                                       \
	(pg_namespace_aclcheck(schema, user, ACL_USAGE) == ACLCHECK_OK)
#define bwt_may_create_in_tablespace(tablespace)                               \
	(pg_tablespace_aclcheck(tablespace, GetUserId(), ACL_CREATE) == ACLCHECK_OK)
#endif

#if PG_VERSION_NUM >= 160000
#define bwt_get_relid_by_locator(locator)                                      \
	RelidByRelfilenumber((locator).spcOid, (locator).relNumber)
#else
#define bwt_get_relid_by_locator(locator)                                      \
	RelidByRelfilenode((locator).spcNode, (locator).relNode)
#endif

/* Returns the palloc'd path of a fork of a relation that is not temporary. */
static inline char *
bwt_get_fork_path(BwtLocator locator, ForkNumber fork)
{
#if PG_VERSION_NUM >= 180000
	return pstrdup(relpathperm(locator, fork).str);
#else
	return relpathperm(locator, fork);
#endif
}

/* Appends "count" zeroed blocks to a fork that ends before "first_block". */
static inline void
bwt_smgr_zero_extend(SMgrRelation file, ForkNumber fork,
					 BlockNumber first_block, BlockNumber count)
{
#if PG_VERSION_NUM >= 160000
	smgrzeroextend(file, fork, first_block, (int) count, false);
#else
	PGAlignedBlock zeros = {};

	for (BlockNumber i = 0; i < count; i++)
		smgrextend(file, fork, first_block + i, zeros.data, false);
#endif
}

/*
 * Processes
 */

#if PG_VERSION_NUM >= 170000
#define bwt_get_my_proc_number() MyProcNumber
#else
#define bwt_get_my_proc_number() (MyProc->pgprocno)
#endif

#if PG_VERSION_NUM >= 180000
#define bwt_vacuum_delay_point() vacuum_delay_point(false)
#define bwt_conditional_lock_tuple(rel, tid, mode)                             \
	ConditionalLockTuple(rel, tid, mode, false)
#else
#define bwt_vacuum_delay_point() vacuum_delay_point()
#define bwt_conditional_lock_tuple(rel, tid, mode)                             \
	ConditionalLockTuple(rel, tid, mode)
#endif

/*
 * Before 17, the only waits that an extension can name are those of an LWLock
 * tranche.  An idle process must not look like contention, so it uses the
 * generic PG_WAIT_EXTENSION.
 */
static inline uint32
bwt_create_wait_event(const char *name, bool is_idle)
{
#if PG_VERSION_NUM >= 170000
	return WaitEventExtensionNew(name);
#else
	return is_idle ? PG_WAIT_EXTENSION : PG_WAIT_LWLOCK | LWLockNewTrancheId();
#endif
}

/* A tranche's name is local to each process. */
static inline void
bwt_register_wait_event(uint32 event, const char *name)
{
#if PG_VERSION_NUM < 170000
	if (event != PG_WAIT_EXTENSION)
		LWLockRegisterTranche((int) (event & ~PG_WAIT_LWLOCK), name);
#endif
}

/* Restricts search_path as the server's maintenance commands do. */
#if PG_VERSION_NUM >= 170000
#define bwt_restrict_search_path() RestrictSearchPath()
#else
#define bwt_restrict_search_path() ((void) 0)
#endif

/* Whether VACUUM truncates a table when the command does not say. */
static inline bool
bwt_is_vacuum_truncate_enabled(Relation table)
{
	const StdRdOptions *options = (StdRdOptions *) table->rd_options;

#if PG_VERSION_NUM >= 180000
	if (options == NULL || !options->vacuum_truncate_set)
		return vacuum_truncate;
#endif
	return options == NULL || options->vacuum_truncate;
}

/* Sets an index's relpages and reltuples, in place. */
static inline void
bwt_update_relstats(Relation index, BlockNumber pages, double tuples)
{
	vac_update_relstats(index, pages, tuples, 0,
#if PG_VERSION_NUM >= 180000
						0,
#endif
						false, InvalidTransactionId, InvalidMultiXactId, NULL,
						NULL, false);
}

/*
 * The access method interface
 */

#if PG_VERSION_NUM >= 180000
#define BWT_PARALLEL_ESTIMATE_ARGS Relation rel, int nkeys, int norderbys
#elif PG_VERSION_NUM >= 170000
#define BWT_PARALLEL_ESTIMATE_ARGS int nkeys, int norderbys
#else
#define BWT_PARALLEL_ESTIMATE_ARGS void
#endif

#if PG_VERSION_NUM >= 170000
#define BWT_AM_FIELDS_17 .amcanbuildparallel = true,
#else
#define BWT_AM_FIELDS_17
#endif

#if PG_VERSION_NUM >= 180000
#define BWT_AM_FIELDS_18(get_tree_height)                                      \
	.amconsistentequality = true, .amconsistentordering = true,                \
	.amgettreeheight = get_tree_height,                                        \
	.amtranslatestrategy = bttranslatestrategy,                                \
	.amtranslatecmptype = bttranslatecmptype,
#else
#define BWT_AM_FIELDS_18(get_tree_height)
#endif

/* Whether the server plans build workers for access methods besides btree. */
#define BWT_SERVER_PLANS_BUILD_WORKERS (PG_VERSION_NUM >= 170000)

/* The access method's part of a parallel scan's shared memory. */
static inline void *
bwt_get_parallel_scan_area(ParallelIndexScanDesc shared)
{
#if PG_VERSION_NUM >= 180000
	return (char *) shared + shared->ps_offset_am;
#else
	return (char *) shared + shared->ps_offset;
#endif
}

/* Counts towards EXPLAIN's "Index Searches", where there is such a line. */
static inline void
bwt_instrument_search(IndexScanDesc scan)
{
#if PG_VERSION_NUM >= 180000
	if (scan->instrument != NULL)
		scan->instrument->nsearches++;
#endif
}

/*
 * Whether old_snapshot_threshold allows pruning rows that a snapshot still
 * needs.
 */
#if PG_VERSION_NUM < 170000
#define bwt_is_early_pruning_enabled() (old_snapshot_threshold >= 0)
#else
#define bwt_is_early_pruning_enabled() false
#endif

/* Raises "snapshot too old" where btree would, for a leaf with this LSN. */
static inline void
bwt_test_for_old_snapshot(Snapshot snapshot, Relation rel, XLogRecPtr lsn)
{
#if PG_VERSION_NUM < 170000
	PageHeaderData header;

	PageSetLSN((Page) &header, lsn);
	TestForOldSnapshot(snapshot, rel, (Page) &header);
#endif
}

/*
 * Keys
 */

/* Whether a collation orders strings as memcmp does. */
static inline bool
bwt_collation_is_c(Oid collation)
{
#if PG_VERSION_NUM >= 180000
	return pg_newlocale_from_collation(collation)->collate_is_c;
#else
	return lc_collate_is_c(collation);
#endif
}

/*
 * Planning and upserts
 */

/* Whether the executor makes scan keys of row comparisons for any index. */
#define BWT_SERVER_HAS_ROW_KEYS (PG_VERSION_NUM >= 180000)

/* Whether the server assumes that a unique index is a btree. */
#define BWT_SERVER_ASSUMES_UNIQUE_BTREE (PG_VERSION_NUM < 180000)

/* Whether a subscriber can find rows through a bwtree replica identity. */
#define BWT_SERVER_APPLIES_BY_IDENTITY (PG_VERSION_NUM / 10000 != 17)

/* Older headers omit these callbacks' parameters; C23 reads that as none. */
#define bwt_cast_cost_estimator(function)                                      \
	((typeof(((IndexOptInfo *) NULL)->amcostestimate)) (function))
#if PG_VERSION_NUM >= 160000
#define bwt_walk_plan_states(node, visit, arg)                                 \
	planstate_tree_walker(node, visit, arg)
#else
#define bwt_walk_plan_states(node, visit, arg)                                 \
	planstate_tree_walker(node, (bool (*)())(pg_funcptr_t) (visit), arg)
#endif

#if PG_VERSION_NUM >= 170000
#define bwt_estimate_array_length(root, array)                                 \
	estimate_array_length(root, array)
#else
#define bwt_estimate_array_length(root, array) estimate_array_length(array)
#endif

/* Returns false to end bwt_visit_vacuum_tids(). */
typedef bool (*BwtTidVisitor)(void *arg, ItemPointer tid);

/*
 * Visits the dead TIDs of a heap's lazy VACUUM in ascending order, and returns
 * whether it reached their end.  That "callback_state" is their list is not
 * documented; see vac_bulkdel_one_index().
 */
static inline bool
bwt_visit_vacuum_tids(void *callback_state, BwtTidVisitor visit, void *arg)
{
	bool more = true;
#if PG_VERSION_NUM >= 170000
	TidStoreIter *iterator = TidStoreBeginIterate(callback_state);
	TidStoreIterResult *result;

	while (more && (result = TidStoreIterateNext(iterator)) != NULL)
	{
#if PG_VERSION_NUM >= 180000
		OffsetNumber offsets[MaxOffsetNumber];
		int count = TidStoreGetBlockOffsets(result, offsets, lengthof(offsets));
#else
		const OffsetNumber *offsets = result->offsets;
		int count = result->num_offsets;
#endif
		ItemPointerData tid;

		for (int i = 0; more && i < count; i++)
		{
			ItemPointerSet(&tid, result->blkno, offsets[i]);
			more = visit(arg, &tid);
		}
	}
	TidStoreEndIterate(iterator);
#else
	VacDeadItems *dead_items = callback_state;

	for (int i = 0; more && i < dead_items->num_items; i++)
		more = visit(arg, &dead_items->items[i]);
#endif
	return more;
}

#endif
