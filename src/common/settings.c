/*
 * settings.c
 *	  Configuration parameters and index options.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "src/common/fault_injection.h"
#include "src/common/injection_point.h"
#include "src/common/settings.h"

#define MEGABYTE 1024 /* in kilobytes */
#define MIN_LOG_SIZE 64
#define MAX_LOG_SIZE (1024 * MEGABYTE)

/* The trees must hold all of the logs, in about twice the logs' bytes. */
#define MIN_CACHE_TO_LOG_RATIO 4

/* The cost of comparisons does not reduce a log's limit below this size. */
#define MIN_REDUCED_LOG_SIZE 512

typedef struct Options
{
	int32 vl_len_;
	int max_log_size; /* zero to use bwtree.max_log_size */
	bool no_slowdown;

	/*
	 * Accepted, so that a btree's definition needs only its USING clause
	 * changed.
	 */
	int fillfactor;
	bool deduplicate_items;
	double vacuum_cleanup_index_scale_factor;
} Options;

int bwt_cache_size = 256 * MEGABYTE;
int bwt_idle_flush_delay = 10000;
int bwt_min_log_size = 128;

static int max_log_size = 16 * MEGABYTE;
static bool no_slowdown = false;
static relopt_kind options_kind;

static void
define_parameters(void)
{
	DefineCustomIntVariable(
		"bwtree.cache_size", "Sets the shared memory for bwtree indexes.", NULL,
		&bwt_cache_size, bwt_cache_size, 16 * MEGABYTE, MAX_KILOBYTES,
		PGC_POSTMASTER, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"bwtree.max_log_size",
		"Sets the size at which an index's log is sorted into a run.", NULL,
		&max_log_size, max_log_size, MIN_LOG_SIZE, MAX_LOG_SIZE, PGC_SUSET,
		GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("bwtree.min_log_size",
							"Sets the size below which a small index's log is "
							"not sorted into a run.",
							NULL, &bwt_min_log_size, bwt_min_log_size,
							MIN_LOG_SIZE, MAX_LOG_SIZE, PGC_SUSET, GUC_UNIT_KB,
							NULL, NULL, NULL);
	DefineCustomIntVariable(
		"bwtree.idle_flush_delay",
		"Sets the time without inserts after which an index's log is flushed.",
		"Zero leaves idle logs unflushed.", &bwt_idle_flush_delay,
		bwt_idle_flush_delay, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL,
		NULL);
	DefineCustomBoolVariable(
		"bwtree.no_slowdown",
		"Makes inserts fail instead of waiting for compaction.", NULL,
		&no_slowdown, no_slowdown, PGC_USERSET, 0, NULL, NULL, NULL);
	bwt_test_points_init();
	bwt_fault_injection_init();
	MarkGUCPrefixReserved("bwtree");
}

void
bwt_settings_init(void)
{
	if (process_shared_preload_libraries_in_progress)
		define_parameters();

	options_kind = add_reloption_kind();
	add_int_reloption(options_kind, "max_log_size",
					  "Kilobytes of log at which it is sorted into a run", 0,
					  MIN_LOG_SIZE, MAX_LOG_SIZE, ShareUpdateExclusiveLock);
	add_bool_reloption(options_kind, "no_slowdown",
					   "Fail inserts instead of waiting for compaction", false,
					   ShareUpdateExclusiveLock);
	add_int_reloption(options_kind, "fillfactor", "Has no effect", 100, 10, 100,
					  ShareUpdateExclusiveLock);
	add_bool_reloption(options_kind, "deduplicate_items", "Has no effect", true,
					   ShareUpdateExclusiveLock);
	add_real_reloption(options_kind, "vacuum_cleanup_index_scale_factor",
					   "Has no effect", -1, 0, 1e10, ShareUpdateExclusiveLock);
}

bytea *
bwt_parse_options(Datum options, bool validate)
{
	static const relopt_parse_elt fields[] = {
		{"max_log_size", RELOPT_TYPE_INT, offsetof(Options, max_log_size)},
		{"no_slowdown", RELOPT_TYPE_BOOL, offsetof(Options, no_slowdown)},
		{"fillfactor", RELOPT_TYPE_INT, offsetof(Options, fillfactor)},
		{"deduplicate_items", RELOPT_TYPE_BOOL,
		 offsetof(Options, deduplicate_items)},
		{"vacuum_cleanup_index_scale_factor", RELOPT_TYPE_REAL,
		 offsetof(Options, vacuum_cleanup_index_scale_factor)}};

	return build_reloptions(options, validate, options_kind, sizeof(Options),
							fields, lengthof(fields));
}

uint64
bwt_get_log_budget(void)
{
	return (uint64) (bwt_cache_size / MIN_CACHE_TO_LOG_RATIO) * 1024;
}

uint64
bwt_get_max_log_bytes(Relation rel, int comparison_cost_log2)
{
	const Options *options = (const Options *) rel->rd_options;
	int kilobytes = options != NULL && options->max_log_size != 0
						? options->max_log_size
						: Max(max_log_size >> comparison_cost_log2,
							  Min(max_log_size, MIN_REDUCED_LOG_SIZE));

	return Min((uint64) kilobytes * 1024, bwt_get_log_budget());
}

bool
bwt_is_no_slowdown_set(Relation rel)
{
	const Options *options = (const Options *) rel->rd_options;

	return no_slowdown || (options != NULL && options->no_slowdown);
}
