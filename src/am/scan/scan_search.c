/*
 * scan_search.c
 *	  Finds the entries that match a scan's keys, one entry batch at a time.
 *
 * Most scans match every entry between two bounds.  They have no BwtSkipState,
 * and only read batches.  The others are skip scans: they check entries, and
 * skip from a mismatch to the next possible match, which scan_seek_key.c
 * computes.  A skip scan adapts to the data, so that it costs little more than
 * the cheaper of one seek per group of matches and one pass with a filter.
 *
 * The results depend only on next_action, next_key and is_point_read.  The four
 * counters below, and the constants that drive them, affect only speed.
 *
 * Next action
 * -----------
 * next_action says what read_skip_scan_batch() does before it reads:
 *
 *   SEEK       restart the reader at next_key, which becomes start_key
 *   CONTINUE   read on from the cursor's position
 *   STOP       report the end of the scan
 *
 *   Event                                New next_action
 *   bwt_search_seek_start()              SEEK
 *   move_past_entry()                    CONTINUE, then see check_entry()
 *   seek_to_next_key()                   CONTINUE
 *   check_entry() finds a mismatch       SEEK, CONTINUE or STOP
 *   skip_within_batch() cancels a seek   CONTINUE
 *   a point read is exhausted            SEEK or STOP
 *
 * Cancelling a seek is always correct, because the entries before next_key are
 * then read and rejected.  The last entry of a batch goes through
 * check_entry() unless it is skipped, so next_action reflects the batch's end.
 *
 * Filtering or skipping: filter_count, filter_count_after_seek
 * ------------------------------------------------------------
 * Within a batch, filter_skip_scan_batch() alternates two steps: it passes
 * filter_count entries to bwt_filter_entries(), which is cheap per entry but
 * computes no seek key, and then one entry to check_entry().  A match grows
 * filter_count (to 2n + 1, at most BWT_MAX_FILTER_ENTRIES).  A mismatch gallops
 * to next_key and resets filter_count to filter_count_after_seek, which records
 * how short the recent skips were:
 *
 *   Entries skipped      next_key in the batch   next_key past the batch
 *   >= MIN_USEFUL_SKIP   set to 0                set to 0
 *   <  MIN_USEFUL_SKIP   grown                   halved
 *
 * The seek is cancelled if next_key is in the batch, if the cursor's range is
 * exhausted, or if filter_count_after_seek is nonzero before it is halved.  So
 * short skips turn the scan into one filtering pass, and a single useful skip
 * turns it back.  Both counters start at 0, except that filter_count starts at
 * its maximum if there is a row comparison.
 *
 * Point or range reads: is_point_read, point_reads_left
 * -----------------------------------------------------
 * This applies only if conditions.has_arrays, and never to a parallel scan or
 * to one that locks ranges.
 * While point_reads_left > 0, each seek decrements it and begins a point read,
 * which ends at end_key, after one combination of equality values.  A point
 * read copies no entry outside that combination, can use the runs' filters, and
 * needs no checking if conditions.contiguous.  When it is exhausted, the next
 * combination follows from start_key.
 *
 * Any other seek, and move_past_entry(), begins a range read, which ends at the
 * scan's end bound.  A range read serves many combinations if they are close
 * together, and passes any number that are absent.  Each of its batches sets
 * point_reads_left: to 0 if it has at least MIN_GAPS_FOR_RANGE_READ gaps
 * between matches, and otherwise to POINT_READS_PER_RANGE_READ, which is also
 * the value after each repositioning.  So a scan of sparse values tries one
 * range read after every POINT_READS_PER_RANGE_READ point reads, and a scan of
 * dense values stays with range reads.
 *
 * Limited reads: limited_reads_left
 * ---------------------------------
 * If a skip passes at least MIN_LONG_SKIP entries and leaves the batch, most of
 * the next batches would be copied only to be skipped.  So limited_reads_left
 * is set to LIMITED_READ_COUNT.  While it is positive, each seek that begins a
 * range read decrements it, and limits the first batch from a complete leaf to
 * LIMITED_READ_ENTRIES entries.  A read without a seek shows that the limit was
 * too low, and resets limited_reads_left to 0.
 *
 * A limited batch is too short for a useful skip, so a next_key within it grows
 * filter_count_after_seek.  That cancels the next seek, which in turn ends the
 * limited reads.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "bwtree_core/entry.h"
#include "src/am/scan/scan_condition.h"
#include "src/am/scan/scan_filter.h"
#include "src/am/scan/scan_lock.h"
#include "src/am/scan/scan_search.h"
#include "src/am/scan/scan_seek_key.h"
#include "src/common/compat.h"
#include "src/index/predicate_lock.h"
#include "src/key/codec/field.h"
#include "src/key/column.h"
#include "src/key/key.h"
#include "src/key/key_desc.h"
#include "src/key/key_fields.h"

#define INITIAL_BUFFER_SIZE 128

/* Further point reads between range reads, once a log has been filtered. */
#define EXTRA_POINT_READS_IN_LOG 1024

/* The shortest skip, in entries, that is cheaper than filtering them. */
#define MIN_USEFUL_SKIP 12

/* See "Point or range reads" above. */
#define POINT_READS_PER_RANGE_READ 32
#define MIN_GAPS_FOR_RANGE_READ 4

/* See "Limited reads" above. */
#define MIN_LONG_SKIP 64
#define LIMITED_READ_COUNT 32
#define LIMITED_READ_ENTRIES 4

struct BwtSkipState
{
	BwtConditions conditions;
	BwtSeekKey lower; /* search->lower points into this */
	BwtSeekKey upper; /* search->upper points into this */

	BwtNextAction next_action; /* what to do before the next read */
	BwtSeekKey *next_key;	   /* valid if next_action is BWT_ACTION_SEEK */
	BwtSeekKey *start_key;	   /* the cursor's start bound points into this */
	BwtSeekKey end_key;		   /* the end bound of a point read */
	BwtSeekKey key_buffers[2]; /* next_key and start_key alternate */

	bool is_point_read;
	int point_reads_left;
	int limited_reads_left;
	uint32 filter_count_after_seek; /* filter_count after a mismatch */
	uint32 filter_count;			/* entries to filter before check_entry() */
};

void
bwt_search_init(BwtSearch *search, IndexScanDesc scan)
{
	search->scan = scan;
	search->index = bwt_index_open(scan->indexRelation);
	search->reader = NULL;
	search->locking_reader = NULL;
	search->equal_fields = (StringInfoData){.data = palloc(INITIAL_BUFFER_SIZE),
											.maxlen = INITIAL_BUFFER_SIZE};
	search->context = CurrentMemoryContext;
	search->key_context = NULL;
}

void
bwt_search_end(BwtSearch *search)
{
	if (search->reader != NULL)
		bwt_reader_end(search->reader);
	if (search->key_context != NULL)
		MemoryContextDelete(search->key_context);
	pfree(search->equal_fields.data);
}

/*
 * Returns the "point_len" for bwt_reader_seek() of a range whose leading
 * columns equal fields of "len" bytes.
 */
static inline uint32
get_point_length(const BwtKeyDesc *keys, int equality_column_count, uint32 len)
{
	return equality_column_count == keys->nkeyatts &&
				   keys->filter_len != NULL && len <= BWT_MAX_SHORT_KEY
			   ? len
			   : 0;
}

/*
 * The fast path, for one scalar equality on each of the leading columns.
 * Returns false if the scan keys are of any other form.
 */
static inline bool
prepare_equalities(BwtSearch *search)
{
	BwtKeyDesc *keys = search->index->keys;
	StringInfo fields = &search->equal_fields;
	int count = search->scan->numberOfKeys;

	if (count == 0 || count > keys->nkeyatts)
		return false;

	fields->len = 0;
	for (int i = 0; i < count; i++)
	{
		ScanKey key = &search->scan->keyData[i];

		if (key->sk_flags != 0 || key->sk_attno != i + 1 ||
			key->sk_strategy != BTEqualStrategyNumber ||
			!bwt_column_append_constant(&keys->columns[i], fields,
										key->sk_argument, key->sk_subtype))
			return false;
	}

	search->lower = bwt_make_key_bound(keys, (const uint8 *) fields->data,
									   fields->len, BW_TID_BEFORE_ALL);
	search->upper = search->lower;
	search->upper.tid = BW_TID_AFTER_ALL;
	search->point_len = get_point_length(keys, count, fields->len);
	search->skip_state = NULL;
	return true;
}

/* Whether the scan specifies full keys, few enough to lock one by one. */
static bool
can_lock_keys(const BwtSearch *search, const BwtConditions *conditions,
			  const BwtPredicateLocks *locks)
{
	IndexScanDesc scan = search->scan;
	int64 key_count = 1;
	int key_allowance;

	if (conditions->nequality_columns < conditions->keys->nkeyatts)
		return false;
	key_allowance = bwt_predicate_get_key_allowance(locks, search->index);
	for (int i = 0; i < conditions->nequality_columns; i++)
	{
		key_count *= conditions->by_column[i]->equality_count;
		if (key_count > key_allowance)
			return false;
	}
	for (int i = 0; i < scan->numberOfKeys; i++)
	{
		ScanKey key = &scan->keyData[i];
		const BwtColumn *column = &conditions->keys->columns[key->sk_attno - 1];
		bool has_column_type = !(key->sk_flags & SK_ROW_HEADER) &&
							   (!OidIsValid(key->sk_subtype) ||
								key->sk_subtype == column->opcintype);

		if (!column->canonical && !has_column_type)
			return false;
	}
	return true;
}

static void
swap_seek_keys(BwtSkipState *skip_state)
{
	BwtSeekKey *start_key = skip_state->start_key;

	skip_state->start_key = skip_state->next_key;
	skip_state->next_key = start_key;
}

/*
 * Locks each combination of equality values if can_lock_keys(), and otherwise
 * makes each read lock its range.  Overwrites next_key and start_key.
 */
static void
prepare_predicate_locks(BwtSearch *search, BwtSkipState *skip_state)
{
	IndexScanDesc scan = search->scan;
	BwtPredicateLocks *locks =
		bwt_predicate_get_locks(search->index, scan->xs_snapshot);

	if (locks == NULL)
		return;
	if (!can_lock_keys(search, &skip_state->conditions, locks))
	{
		search->locking_reader =
			bwt_locking_reader_create(search->index, locks, scan->xs_snapshot,
									  &search->lower, &search->upper);
		return;
	}

	bwt_set_seek_key_to_start(skip_state->next_key, NULL, 0, BW_FORWARD);
	do
	{
		swap_seek_keys(skip_state);
		bwt_predicate_lock_key(locks, search->index,
							   &skip_state->start_key->fields,
							   scan->xs_snapshot);
	} while (bwt_set_seek_key_past_prefix(skip_state->next_key,
										  &skip_state->start_key->fields,
										  skip_state->start_key->nfields,
										  BW_FORWARD) == BWT_ACTION_SEEK);
}

static void
set_bounds(BwtSearch *search, BwtSkipState *skip_state)
{
	const BwtConditions *conditions = &skip_state->conditions;

	bwt_seek_key_init(&skip_state->lower, conditions);
	bwt_seek_key_init(&skip_state->upper, conditions);
	bwt_set_seek_key_to_start(&skip_state->lower, NULL, 0, BW_FORWARD);
	bwt_set_seek_key_to_start(&skip_state->upper, NULL, 0, BW_BACKWARD);
	search->lower = skip_state->lower.bound;
	search->upper = skip_state->upper.bound;
	search->point_len =
		conditions->has_arrays
			? 0
			: get_point_length(conditions->keys, conditions->nequality_columns,
							   search->lower.len);
}

static bool
prepare_conditions(BwtSearch *search)
{
	IndexScanDesc scan = search->scan;
	BwtSkipState *skip_state = palloc(sizeof(BwtSkipState));
	BwtConditions *conditions = &skip_state->conditions;

	if (!bwt_conditions_init(conditions, search->index->keys, scan->keyData,
							 scan->numberOfKeys))
		return false;
	set_bounds(search, skip_state);

	skip_state->next_key = &skip_state->key_buffers[0];
	skip_state->start_key = &skip_state->key_buffers[1];
	bwt_seek_key_init(skip_state->next_key, conditions);
	bwt_seek_key_init(skip_state->start_key, conditions);
	bwt_seek_key_init(&skip_state->end_key, conditions);
	skip_state->limited_reads_left = 0;
	skip_state->filter_count_after_seek = 0;

	/* From the bound that a row comparison sets, nearly everything matches. */
	skip_state->filter_count =
		conditions->rows != NULL ? BWT_MAX_FILTER_ENTRIES : 0;
	search->skip_state =
		conditions->contiguous && !conditions->has_arrays ? NULL : skip_state;

	if (IsolationIsSerializable())
		prepare_predicate_locks(search, skip_state);
	return true;
}

static pg_noinline bool
prepare_in_key_context(BwtSearch *search)
{
	MemoryContext old_context;
	bool is_satisfiable;

	search->locking_reader = NULL;
	if (search->key_context == NULL)
		search->key_context = AllocSetContextCreate(
			search->context, "bwtree scan keys", ALLOCSET_DEFAULT_SIZES);
	else
		MemoryContextReset(search->key_context);

	old_context = MemoryContextSwitchTo(search->key_context);
	is_satisfiable = prepare_conditions(search);
	MemoryContextSwitchTo(old_context);
	return is_satisfiable;
}

bool
bwt_search_prepare(BwtSearch *search, bool holds_vacuum)
{
	if ((IsolationIsSerializable() || !prepare_equalities(search)) &&
		!prepare_in_key_context(search))
		return false;

	if (search->reader == NULL)
	{
		MemoryContext old_context = MemoryContextSwitchTo(search->context);

		search->reader = bwt_reader_begin(
			search->index, holds_vacuum ? BWT_BLOCK_VACUUM : BWT_ALLOW_VACUUM);
		search->cursor = bwt_reader_get_cursor(search->reader);
		MemoryContextSwitchTo(old_context);
	}
	bwt_reader_restart(search->reader);
	return true;
}

static inline void
count_index_search(BwtSearch *search)
{
	pgstat_count_index_scan(search->scan->indexRelation);
	bwt_instrument_search(search->scan);
}

/* Sets the reader's range, in search->direction. */
static inline void
seek_reader(BwtSearch *search, const BwBound *lower, const BwBound *upper,
			uint32 point_len)
{
	bwt_reader_seek(search->reader, lower, upper, search->direction, point_len);
	if (unlikely(search->locking_reader != NULL))
		bwt_locking_reader_seek(search->locking_reader, lower, upper,
								search->direction, point_len);
}

/* Reads the next batch, or returns false at the end of the reader's range. */
static inline bool
read_reader_batch(BwtSearch *search)
{
	if (!search->cursor->has_more)
		return false;
	if (unlikely(search->locking_reader != NULL))
		return bwt_locking_reader_read_next(search->locking_reader,
											search->reader);
	return bwt_reader_read_next(search->reader);
}

static inline void
seek_full_range(BwtSearch *search, BwDirection direction)
{
	Assert(search->reader != NULL);
	search->direction = direction;
	seek_reader(search, &search->lower, &search->upper, search->point_len);
}

/* In an unapplied log, only a point read avoids comparing every entry. */
static inline bool
has_point_reads_left(const BwtSearch *search)
{
	int point_reads_left = search->skip_state->point_reads_left;

	return point_reads_left > 0 ||
		   (point_reads_left > -EXTRA_POINT_READS_IN_LOG &&
			search->index->log_filters != NULL);
}

/* Sets the reader's range to begin at next_key. */
static void
seek_to_next_key(BwtSearch *search)
{
	BwtSkipState *skip_state = search->skip_state;
	const BwtConditions *conditions = &skip_state->conditions;
	bool forward = search->direction == BW_FORWARD;
	const BwBound *start_bound = &skip_state->next_key->bound;
	const BwBound *end_bound = forward ? &search->upper : &search->lower;
	uint32 point_len = search->point_len;

	Assert(skip_state->next_action == BWT_ACTION_SEEK);
	swap_seek_keys(skip_state);
	skip_state->next_action = BWT_ACTION_CONTINUE;

	/* Each seek may load its leaves, as it would in a nested loop. */
	bwt_reader_restart(search->reader);

	/*
	 * The entry that a parallel scan shares cannot end a point read.  Adjacent
	 * keys would each use one of the few ranges that a transaction can lock.
	 */
	skip_state->is_point_read =
		conditions->has_arrays && has_point_reads_left(search) &&
		search->scan->parallel_scan == NULL && search->locking_reader == NULL;
	if (skip_state->is_point_read)
	{
		bwt_set_seek_key_to_start(&skip_state->end_key,
								  &skip_state->start_key->fields,
								  conditions->nequality_columns,
								  bwt_reverse_direction(search->direction));
		end_bound = &skip_state->end_key.bound;
		point_len = get_point_length(
			conditions->keys, conditions->nequality_columns, start_bound->len);
		skip_state->point_reads_left--;
	}
	seek_reader(search, forward ? start_bound : end_bound,
				forward ? end_bound : start_bound, point_len);
	if (!skip_state->is_point_read && skip_state->limited_reads_left > 0)
	{
		search->cursor->requested_count = LIMITED_READ_ENTRIES;
		skip_state->limited_reads_left--;
	}
	count_index_search(search);
}

void
bwt_search_seek_start(BwtSearch *search, BwDirection direction)
{
	BwtSkipState *skip_state = search->skip_state;

	if (skip_state == NULL)
	{
		seek_full_range(search, direction);
		count_index_search(search);
		return;
	}
	search->direction = direction;
	bwt_set_seek_key_to_start(skip_state->next_key, NULL, 0, direction);
	skip_state->next_action = BWT_ACTION_SEEK;
	skip_state->point_reads_left = POINT_READS_PER_RANGE_READ;
}

/* Returns whether "entry" matches.  If not, sets next_action and next_key. */
static bool
check_entry(BwtSearch *search, const BwEntry *entry)
{
	BwtSkipState *skip_state = search->skip_state;
	const BwtConditions *conditions = &skip_state->conditions;
	const BwtCondition *failed;
	BwtFields fields;

	bwt_fields_split(&fields, conditions->keys, entry->key, entry->len,
					 conditions->ncolumns);
	failed = bwt_conditions_check(conditions, &fields);
	if (failed != NULL)
		skip_state->next_action = bwt_set_seek_key_after_mismatch(
			skip_state->next_key, &fields, failed, search->direction);
	bwt_fields_free(&fields);
	return failed == NULL;
}

/*
 * Moves the cursor's start bound past "entry", and derives next_action from
 * "entry" as if this process had just read it.
 */
static void
move_past_entry(BwtSearch *search, const BwEntry *entry)
{
	BwBound past = bwt_make_bound_past_entry(search->index->keys, entry,
											 search->direction);
	BwtSkipState *skip_state = search->skip_state;

	if (skip_state != NULL)
	{
		skip_state->next_action = BWT_ACTION_CONTINUE;
		skip_state->is_point_read = false;
		skip_state->point_reads_left = POINT_READS_PER_RANGE_READ;
		check_entry(search, entry);
	}
	if (unlikely(search->locking_reader != NULL))
		bwt_locking_reader_move(search->locking_reader, &past);
	bw_cursor_move(search->cursor, &past);
}

void
bwt_search_seek_past_entry(BwtSearch *search, BwEntry entry,
						   BwDirection direction)
{
	seek_full_range(search, direction);
	move_past_entry(search, &entry);
}

void
bwt_search_advance_past_entry(BwtSearch *search, BwEntry entry)
{
	move_past_entry(search, &entry);
}

/*
 * Performs next_action and reads, until a batch has entries or the scan ends.
 */
static pg_noinline bool
read_skip_scan_batch(BwtSearch *search)
{
	BwtSkipState *skip_state = search->skip_state;

	while (skip_state->next_action != BWT_ACTION_STOP)
	{
		CHECK_FOR_INTERRUPTS();
		if (skip_state->next_action == BWT_ACTION_SEEK)
			seek_to_next_key(search);
		else
			skip_state->limited_reads_left = 0;
		if (read_reader_batch(search))
			return true;
		if (!skip_state->is_point_read)
			break;
		skip_state->next_action = bwt_set_seek_key_past_prefix(
			skip_state->next_key, &skip_state->start_key->fields,
			skip_state->conditions.nequality_columns, search->direction);
	}
	return false;
}

bool
bwt_search_read_batch(BwtSearch *search)
{
	Assert(search->reader != NULL);
	if (search->skip_state != NULL)
		return read_skip_scan_batch(search);
	CHECK_FOR_INTERRUPTS();
	return read_reader_batch(search);
}

static inline uint32
grow_filter_count(uint32 filter_count)
{
	return Min(2 * filter_count + 1, BWT_MAX_FILTER_ENTRIES);
}

/*
 * Performs next_action as far as the end of the batch, and returns the index of
 * the next entry to check.
 */
static uint32
skip_within_batch(BwtSearch *search, uint32 start_index)
{
	BwtSkipState *skip_state = search->skip_state;
	uint32 count = search->cursor->count;
	uint32 end_index;

	if (skip_state->next_action != BWT_ACTION_SEEK)
		return skip_state->next_action == BWT_ACTION_CONTINUE ? start_index
															  : count;

	end_index =
		start_index + bw_gallop_to_bound(&search->cursor->entries[start_index],
										 count - start_index,
										 &skip_state->next_key->bound,
										 search->direction);
	if (end_index - start_index >= MIN_USEFUL_SKIP)
		skip_state->filter_count_after_seek = 0;
	else if (end_index < count)
		skip_state->filter_count_after_seek =
			grow_filter_count(skip_state->filter_count_after_seek);

	/* Seek only to a key in the unread range that is likely to be distant. */
	if (end_index < count || skip_state->filter_count_after_seek > 0 ||
		!search->cursor->has_more)
		skip_state->next_action = BWT_ACTION_CONTINUE;
	if (end_index == count)
		skip_state->filter_count_after_seek /= 2;
	if (end_index == count && end_index - start_index >= MIN_LONG_SKIP)
		skip_state->limited_reads_left = LIMITED_READ_COUNT;
	return end_index;
}

/*
 * Moves the batch's matches to its front, and returns their number.  gap_count
 * estimates how often matches and mismatches alternate.
 */
static pg_noinline uint32
filter_skip_scan_batch(BwtSearch *search)
{
	BwtSkipState *skip_state = search->skip_state;
	BwEntry *entries = search->cursor->entries;
	uint32 count = search->cursor->count;
	uint32 match_count = 0;
	uint32 gap_count = 0;

	/* Filtering alternates with check_entry(), which gets the last entry. */
	for (uint32 i = 0; i < count;)
	{
		uint32 input_count = Min(skip_state->filter_count, count - 1 - i);

		if (input_count > 0)
		{
			uint32 kept_count =
				bwt_filter_entries(&skip_state->conditions, &entries[i],
								   input_count, &entries[match_count]);

			gap_count += Min(kept_count, input_count - kept_count);
			match_count += kept_count;
			i += input_count;
		}
		if (check_entry(search, &entries[i++]))
		{
			entries[match_count++] = entries[i - 1];
			skip_state->filter_count =
				grow_filter_count(skip_state->filter_count);
			continue;
		}
		gap_count++;
		i = skip_within_batch(search, i);
		skip_state->filter_count = skip_state->filter_count_after_seek;
	}

	if (!skip_state->is_point_read)
		skip_state->point_reads_left = gap_count >= MIN_GAPS_FOR_RANGE_READ
										   ? 0
										   : POINT_READS_PER_RANGE_READ;
	return match_count;
}

uint32
bwt_search_filter_batch(BwtSearch *search)
{
	const BwtSkipState *skip_state = search->skip_state;

	Assert(search->cursor->count > 0);
	if (skip_state == NULL ||
		(skip_state->is_point_read && skip_state->conditions.contiguous))
		return search->cursor->count;
	return filter_skip_scan_batch(search);
}
