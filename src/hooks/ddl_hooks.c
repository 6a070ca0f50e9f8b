/*
 * ddl_hooks.c
 *	  The hooks for utility statements and catalog changes.
 *
 * The utility hook runs before the server has checked any privilege.  Whatever
 * it does to other backends must come after a check of its own.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/resowner.h"

#include "src/am/opclass_adopt.h"
#include "src/am/opclass_default.h"
#include "src/common/compat.h"
#include "src/hooks/ddl_checks_pre18.h"
#include "src/hooks/ddl_database.h"
#include "src/hooks/ddl_hooks.h"
#include "src/hooks/ddl_tablespace.h"
#include "src/index/batch.h"
#include "src/index/temp_files.h"
#include "src/shmem/epoch.h"
#include "src/shmem/prewarm_slot.h"
#include "src/shmem/registry.h"
#include "src/shmem/worker_slots.h"

/* A utility statement that is running. */
typedef struct Statement
{
	const Node *parse_tree;
	bool is_restore;
	IndexStmt *fallback;   /* to run after a unique violation; or NULL */
	List *drained_indexes; /* OIDs of the indexes prepared for a move */
} Statement;

/* The arguments of ProcessUtility(). */
typedef struct UtilityCall
{
	PlannedStmt *planned;
	const char *query;
	bool read_only_tree;
	ProcessUtilityContext context;
	ParamListInfo params;
	QueryEnvironment *environment;
	DestReceiver *dest;
	QueryCompletion *completion;
} UtilityCall;

static ProcessUtility_hook_type next_utility_hook;
static object_access_hook_type next_object_access_hook;

/* The innermost statement; zeroed if there is none. */
static Statement current_statement;

/* These statements never touch a file, and may run between any two inserts. */
static bool
is_not_ddl(const Node *parse_tree)
{
	return IsA(parse_tree, TransactionStmt) ||
		   IsA(parse_tree, VariableSetStmt) || IsA(parse_tree, ExecuteStmt) ||
		   IsA(parse_tree, FetchStmt) || IsA(parse_tree, CallStmt) ||
		   IsA(parse_tree, NotifyStmt);
}

/*
 * Does what must precede a DDL statement: writes this backend's batches, adopts
 * operator classes, and drains the indexes that it will move.
 */
static Statement
prepare_statement(Node *parse_tree, const char *query)
{
	Statement statement = {.parse_tree = parse_tree,
						   .is_restore = bwt_is_restoring()};

	if (bwt_is_in_epoch() && (IsA(parse_tree, AlterTableStmt) ||
							  IsA(parse_tree, AlterTableMoveAllStmt)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot alter a relation from within the comparison "
					   "function of a bwtree index"));

	/* The server rejects DDL in a read-only transaction. */
	if (is_not_ddl(parse_tree) || bwt_is_in_epoch() || XactReadOnly)
		return statement;

	/* A batch whose file is replaced would stay allocated until the commit. */
	bwt_batches_write();
	bwt_adopt_default_opclasses(parse_tree, query);
	if (statement.is_restore)
		statement.fallback = bwt_make_fallback_statement(parse_tree, query);
	statement.drained_indexes = bwt_prepare_tablespace_move(parse_tree);
	return statement;
}

static void
call_next_hook(const UtilityCall *call)
{
	next_utility_hook(call->planned, call->query, call->read_only_tree,
					  call->context, call->params, call->environment,
					  call->dest, call->completion);
}

/* Returns false, having undone the statement, after a unique violation. */
static bool
try_in_subtransaction(const UtilityCall *call)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		call_next_hook(call);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;

	if (error != NULL && error->sqlerrcode != ERRCODE_UNIQUE_VIOLATION)
		ReThrowError(error);
	return error == NULL;
}

/* Runs the UtilityCall "arg", and after a unique violation its fallback. */
static void
run_statement(void *arg)
{
	UtilityCall call = *(UtilityCall *) arg;

	if (current_statement.fallback != NULL)
	{
		PlannedStmt *replacement = copyObjectImpl(call.planned);

		if (try_in_subtransaction(&call))
			return;
		replacement->utilityStmt = (Node *) current_statement.fallback;
		call.planned = replacement;
	}
	call_next_hook(&call);
}

/* Makes this library's workers disconnect from "database". */
static void
stop_workers(Oid database)
{
	bwt_worker_suspend(database);
	bwt_terminate_prewarm_worker(database);
}

static void
process_utility(PlannedStmt *planned, const char *query, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params,
				QueryEnvironment *environment, DestReceiver *dest,
				QueryCompletion *completion)
{
	UtilityCall call = {planned, query,		  read_only_tree, context,
						params,	 environment, dest,			  completion};
	Node *parse_tree = planned->utilityStmt;
	Statement outer_statement = current_statement;
	Statement statement = prepare_statement(parse_tree, query);
	Oid database = bwt_get_exclusive_database(parse_tree);

	/* An event trigger may insert between the drain and the copy. */
	bool write_through = statement.drained_indexes != NIL;

	current_statement = statement;
	bwt_write_through_depth += write_through;
	PG_TRY();
	{
		if (OidIsValid(database))
			stop_workers(database);
		if (BWT_SERVER_ASSUMES_UNIQUE_BTREE)
			bwt_run_utility_pre18(parse_tree, run_statement, &call);
		else
			run_statement(&call);
	}
	PG_FINALLY();
	{
		current_statement = outer_statement;
		bwt_write_through_depth -= write_through;
		if (OidIsValid(database) || IsA(parse_tree, DropdbStmt))
			bwt_worker_resume();
	}
	PG_END_TRY();

	/* The database's files have moved, so their trees are now unreachable. */
	if (OidIsValid(database) && IsA(parse_tree, AlterDatabaseStmt))
		bwt_registry_reset_database(database);
}

static void
process_object_access(ObjectAccessType access_type, Oid class_id, Oid object,
					  int column, void *arg)
{
	if (next_object_access_hook != NULL)
		next_object_access_hook(access_type, class_id, object, column, arg);

	if (BWT_SERVER_ASSUMES_UNIQUE_BTREE)
		bwt_check_object_pre18(access_type, class_id, object, column, arg);
	if (class_id == DatabaseRelationId && access_type == OAT_DROP)
	{
		stop_workers(object);
		bwt_registry_reset_database(object);
	}
	if (class_id != RelationRelationId)
		return;
	if (access_type == OAT_DROP)
		bwt_invalidate_temp_files(object);
	else if (access_type == OAT_POST_CREATE && column == 0)
		bwt_check_new_opclasses(object, current_statement.parse_tree,
								current_statement.is_restore);
	else if (access_type == OAT_POST_ALTER && column == 0 &&
			 !list_member_oid(current_statement.drained_indexes, object))
		bwt_check_unprepared_move(object);
}

void
bwt_install_ddl_hooks(void)
{
	Assert(process_shared_preload_libraries_in_progress);
	next_utility_hook = ProcessUtility_hook != NULL ? ProcessUtility_hook
													: standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
	next_object_access_hook = object_access_hook;
	object_access_hook = process_object_access;
}
