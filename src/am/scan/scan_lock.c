/*
 * scan_lock.c
 *	  Reads batches for a serializable scan, and locks the ranges that they
 *	  cover.
 *
 * A scan under a LIMIT reads little of its range, and a skip scan only parts.
 * So the lock follows the reads, one batch at a time, as nbtree's follows the
 * leaves.  But a batch's end is known only after it has been read, and an
 * insert between that read and the lock would be noticed by neither side.  So a
 * batch is read, locked and read again, until one ends within the locked range
 * (I17).  Each repetition extends the lock, so it seldom takes more than two
 * reads.
 */
#include "postgres.h"

#include "bwtree_core/cursor.h"
#include "src/am/scan/scan_lock.h"
#include "src/am/scan/scan_seek_key.h"
#include "src/common/injection_point.h"
#include "src/key/key_fields.h"

/*
 * After this number of entries, a scan locks its whole range and reads each
 * batch once.  By default the server would by then have promoted nbtree's page
 * locks to the relation, unless the keys are mostly duplicates.
 */
#define MAX_INCREMENTALLY_LOCKED_ENTRIES 16384

/* A bound, and storage for its fields in case they are an entry's. */
typedef struct LockBound
{
	BwtRangeBound bound;
	uint8 buffer[BWT_MAX_RANGE_BOUND_LENGTH];
} LockBound;

struct BwtLockingReader
{
	BwtIndex *index;
	BwtPredicateLocks *locks;
	Snapshot snapshot;
	const BwBound *scan_lower;
	const BwBound *scan_upper;
	uint32 entry_count;	  /* entries read so far */
	bool is_fully_locked; /* from scan_lower to scan_upper */

	/* The arguments of the last seek. */
	BwBound lower;
	BwBound upper;
	BwDirection direction;
	uint32 lookup_key_len;

	/* Bounds at or outside "lower" and "upper", set by the first read. */
	bool has_lock_bounds;
	LockBound lock_lower;
	LockBound lock_upper;

	/*
	 * The bound past the last entry read, if has_position.  The cursor's own
	 * may be further on, beyond keys that were absent but are not yet locked.
	 */
	bool has_position;
	BwBound position;
	uint8 position_key[BW_MAX_KEY];
};

BwtLockingReader *
bwt_locking_reader_create(BwtIndex *index, BwtPredicateLocks *locks,
						  Snapshot snapshot, const BwBound *scan_lower,
						  const BwBound *scan_upper)
{
	BwtLockingReader *locking_reader = palloc(sizeof(BwtLockingReader));

	locking_reader->index = index;
	locking_reader->locks = locks;
	locking_reader->snapshot = snapshot;
	locking_reader->scan_lower = scan_lower;
	locking_reader->scan_upper = scan_upper;
	locking_reader->entry_count = 0;
	locking_reader->is_fully_locked = false;
	return locking_reader;
}

void
bwt_locking_reader_seek(BwtLockingReader *locking_reader, const BwBound *lower,
						const BwBound *upper, BwDirection direction,
						uint32 lookup_key_len)
{
	locking_reader->lower = *lower;
	locking_reader->upper = *upper;
	locking_reader->direction = direction;
	locking_reader->lookup_key_len = lookup_key_len;
	locking_reader->has_lock_bounds = false;
	locking_reader->has_position = false;
}

void
bwt_locking_reader_move(BwtLockingReader *locking_reader,
						const BwBound *start_bound)
{
	Assert(start_bound->len <= BW_MAX_KEY);
	memcpy(locking_reader->position_key, start_bound->key, start_bound->len);
	locking_reader->position = *start_bound;
	locking_reader->position.key = locking_reader->position_key;
	locking_reader->has_position = true;
}

/*
 * Sets "dest" past a stored key in "direction".  Omits what does not fit, which
 * only moves it further.  A comparator needs all of its field.
 */
static void
set_bound_past_key(LockBound *dest, BwtKeyDesc *keys, const uint8 *key,
				   uint32 len, BwDirection direction)
{
	int field_count = keys->nkeyatts;
	BwtFields fields;
	uint32 bound_len;

	bwt_fields_split(&fields, keys, key, len, field_count);
	while (fields.start[field_count] > sizeof(dest->buffer))
		field_count--;
	bound_len =
		field_count < keys->nkeyatts && keys->columns[field_count].bytewise
			? sizeof(dest->buffer)
			: fields.start[field_count];
	memcpy(dest->buffer, fields.bytes, bound_len);
	dest->bound =
		(BwtRangeBound){dest->buffer, bound_len, direction == BW_FORWARD};
	bwt_fields_free(&fields);
}

/*
 * Whether other transactions can compare their keys with a scan's "bound".  A
 * comparator that may reject values could reject a constant, and fail their
 * inserts; an anonymous record's type is not even known to other processes.
 */
static bool
is_shareable_bound(const BwtKeyDesc *keys, const BwBound *bound)
{
	return bound->len == 0 ||
		   (bound->len <= BWT_MAX_RANGE_BOUND_LENGTH && !keys->has_fallible &&
			!bwt_bound_is_cross_type(bound));
}

/*
 * Sets "dest" to "bound" if that is shareable, and otherwise past the nearest
 * entry beyond it in "direction".  May reposition "reader".
 */
static void
set_lock_bound(LockBound *dest, BwtKeyDesc *keys, BwtReader *reader,
			   const BwBound *bound, BwDirection direction)
{
	bool forward = direction == BW_FORWARD;
	BwBound index_end =
		bw_make_infinite_bound(forward ? BW_TID_AFTER_ALL : BW_TID_BEFORE_ALL);

	Assert(bound->tid == BW_TID_BEFORE_ALL || bound->tid == BW_TID_AFTER_ALL);
	if (!is_shareable_bound(keys, bound))
	{
		BwCursor *cursor = bwt_reader_get_cursor(reader);

		bwt_reader_seek(reader, forward ? bound : &index_end,
						forward ? &index_end : bound, direction, 0);
		cursor->requested_count = 1;
		if (bwt_reader_read_next(reader))
		{
			set_bound_past_key(dest, keys, cursor->entries[0].key,
							   cursor->entries[0].len, direction);
			return;
		}
		bound = &index_end;
	}
	dest->bound =
		(BwtRangeBound){bound->key, bound->len, bound->tid == BW_TID_AFTER_ALL};
}

static void
set_lock_bounds(BwtLockingReader *locking_reader, BwtReader *reader,
				const BwBound *lower, const BwBound *upper)
{
	BwtKeyDesc *keys = locking_reader->index->keys;

	set_lock_bound(&locking_reader->lock_lower, keys, reader, lower,
				   BW_BACKWARD);
	set_lock_bound(&locking_reader->lock_upper, keys, reader, upper,
				   BW_FORWARD);
	locking_reader->has_lock_bounds = true;
}

/* Locks the batch in "cursor".  Returns true if it was locked already. */
static bool
lock_batch(BwtLockingReader *locking_reader, const BwCursor *cursor)
{
	BwtKeyDesc *keys = locking_reader->index->keys;
	BwDirection direction = locking_reader->direction;
	BwtRangeBound lower = locking_reader->lock_lower.bound;
	BwtRangeBound upper = locking_reader->lock_upper.bound;
	LockBound start;
	LockBound end;

	if (locking_reader->has_position)
	{
		set_bound_past_key(&start, keys, locking_reader->position.key,
						   locking_reader->position.len,
						   bwt_reverse_direction(direction));
		*(direction == BW_FORWARD ? &lower : &upper) = start.bound;
	}
	if (cursor->has_more)
	{
		const BwEntry *last = &cursor->entries[cursor->count - 1];

		set_bound_past_key(&end, keys, last->key, last->len, direction);
		*(direction == BW_FORWARD ? &upper : &lower) = end.bound;
	}
	return bwt_predicate_lock_range(locking_reader->locks,
									locking_reader->index, lower, upper,
									locking_reader->snapshot);
}

static bool
read_from_position(BwtLockingReader *locking_reader, BwtReader *reader,
				   uint32 requested_count)
{
	BwCursor *cursor = bwt_reader_get_cursor(reader);

	bwt_reader_seek(reader, &locking_reader->lower, &locking_reader->upper,
					locking_reader->direction, locking_reader->lookup_key_len);
	if (locking_reader->has_position)
		bw_cursor_move(cursor, &locking_reader->position);
	cursor->requested_count = requested_count;
	return bwt_reader_read_next(reader);
}

static void
lock_scan_range(BwtLockingReader *locking_reader, BwtReader *reader)
{
	set_lock_bounds(locking_reader, reader, locking_reader->scan_lower,
					locking_reader->scan_upper);
	bwt_predicate_lock_range(locking_reader->locks, locking_reader->index,
							 locking_reader->lock_lower.bound,
							 locking_reader->lock_upper.bound,
							 locking_reader->snapshot);
	locking_reader->is_fully_locked = true;
}

bool
bwt_locking_reader_read_next(BwtLockingReader *locking_reader,
							 BwtReader *reader)
{
	const BwCursor *cursor = bwt_reader_get_cursor(reader);
	uint32 requested_count = cursor->requested_count;
	BwBound past_last;
	bool found;

	Assert(cursor->has_more);
	if (locking_reader->is_fully_locked)
		return bwt_reader_read_next(reader);
	if (locking_reader->entry_count >= MAX_INCREMENTALLY_LOCKED_ENTRIES)
	{
		lock_scan_range(locking_reader, reader);
		return read_from_position(locking_reader, reader, requested_count);
	}

	if (!locking_reader->has_lock_bounds)
		set_lock_bounds(locking_reader, reader, &locking_reader->lower,
						&locking_reader->upper);
	do
	{
		found = read_from_position(locking_reader, reader, requested_count);
		bwt_run_test_point("scan-before-lock");
	} while (!lock_batch(locking_reader, cursor));
	if (!found)
		return false;

	past_last = bwt_make_bound_past_entry(locking_reader->index->keys,
										  &cursor->entries[cursor->count - 1],
										  locking_reader->direction);
	bwt_locking_reader_move(locking_reader, &past_last);
	locking_reader->entry_count += cursor->count;
	return true;
}
