/*
 * scan_seek_key.c
 *	  Computes the position of the next entry that could match.
 *
 * The answer depends only on the conditions and on one entry.  If a column
 * accepts values past the entry's, the seek key consists of the entry's earlier
 * columns and the next accepted value.  Otherwise the increment carries into
 * the previous column.  This one rule drives arrays, skipping over columns
 * without an equality, and row comparisons, and it leaves them no state to be
 * saved.
 */
#include "postgres.h"

#include "src/am/scan/scan_seek_key.h"
#include "src/key/codec/field.h"
#include "src/key/column.h"
#include "src/key/key.h"
#include "src/key/key_desc.h"

#define INITIAL_BUFFER_SIZE 64

void
bwt_seek_key_init(BwtSeekKey *seek_key, const BwtConditions *conditions)
{
	seek_key->conditions = conditions;
	seek_key->buffer = (StringInfoData){.data = palloc(INITIAL_BUFFER_SIZE),
										.maxlen = INITIAL_BUFFER_SIZE};
	seek_key->fields.is_expanded = false;
	seek_key->fields.start[0] = 0;
}

static void
append_bytes(BwtSeekKey *seek_key, const uint8 *bytes, uint32 len)
{
	appendBinaryStringInfoNT(&seek_key->buffer, (const char *) bytes,
							 (int) len);
}

/* Begins "seek_key" with the first "count" of "fields". */
static void
begin_seek_key(BwtSeekKey *seek_key, const BwtFields *fields, int count)
{
	Assert(count >= 0 && count <= seek_key->conditions->keys->nkeyatts);
	Assert(count == 0 || (fields != NULL && fields != &seek_key->fields));
	seek_key->buffer.len = 0;
	seek_key->nfields = count;
	seek_key->cross_type_value = NULL;
	seek_key->passed_direction = 0;
	if (count > 0)
	{
		append_bytes(seek_key, fields->bytes, fields->start[count]);
		memcpy(seek_key->fields.start, fields->start,
			   (count + 1) * sizeof(uint32));
	}
}

static void
append_constant(BwtSeekKey *seek_key, const BwtConstant *constant)
{
	if (constant->kind == BWT_CONSTANT_CROSS_TYPE)
		seek_key->cross_type_value = constant;
	else
	{
		append_bytes(seek_key, constant->field, constant->len);
		seek_key->fields.start[++seek_key->nfields] = seek_key->buffer.len;
	}
}

/*
 * Whether "field" is at or before the value that the scan has already passed.
 * Cross-type comparators can disagree with the index order, as timestamp with
 * timestamptz does at the start of daylight saving time.  Without this test a
 * seek could move the scan backward, and return rows twice or loop forever.
 */
static bool
is_already_passed(const BwtSeekKey *seek_key, BwtColumn *column,
				  const uint8 *field, uint32 len)
{
	uint32 start = seek_key->fields_bound.len;
	int order;

	if (seek_key->passed_direction == 0)
		return false;
	order = bwt_column_compare(column, seek_key->fields.bytes + start,
							   seek_key->buffer.len - start, field, len);
	return order == 0 ||
		   (order > 0) == (seek_key->passed_direction == BW_FORWARD);
}

/*
 * The BwCompareFn of a seek key that ends with a cross-type value.  "arg" is
 * the BwtSeekKey, which replaces "probe".
 */
static int
compare_cross_type_seek_key(void *arg, const uint8 *probe, uint32 probe_len,
							const uint8 *key, uint32 key_len)
{
	const BwtSeekKey *seek_key = arg;
	const BwBound *leading = &seek_key->fields_bound;
	BwtKeyDesc *keys = seek_key->conditions->keys;
	BwtColumn *column = &keys->columns[seek_key->nfields];
	BwtFields fields;
	const uint8 *field;
	uint32 len;
	int result = bw_key_compare(&leading->order, leading->key, leading->len,
								key, key_len);

	if (result != 0)
		return result;

	bwt_fields_split(&fields, keys, key, key_len, seek_key->nfields + 1);
	field = bwt_get_field_start(&fields, seek_key->nfields);
	len = bwt_get_field_length(&fields, seek_key->nfields);
	if (is_already_passed(seek_key, column, field, len))
		result = seek_key->passed_direction;
	else
		result = bwt_compare_cross_type(column, seek_key->cross_type_value,
										field, len);
	bwt_fields_free(&fields);
	return result;
}

bool
bwt_bound_is_cross_type(const BwBound *bound)
{
	return bound->order.compare == compare_cross_type_seek_key;
}

/* Sets the bound just before, in "direction", the entries with these values. */
static void
finish_seek_key(BwtSeekKey *seek_key, BwDirection direction)
{
	uint64 side =
		direction == BW_FORWARD ? BW_TID_BEFORE_ALL : BW_TID_AFTER_ALL;
	uint32 len = seek_key->fields.start[seek_key->nfields];
	BwBound *bound = &seek_key->bound;

	/*
	 * The comparator is called only for a bound longer than its memcmp prefix.
	 */
	if (seek_key->cross_type_value != NULL && seek_key->passed_direction == 0)
		appendStringInfoChar(&seek_key->buffer, 0);

	seek_key->fields.bytes = (const uint8 *) seek_key->buffer.data;
	*bound = len == 0 ? bw_make_infinite_bound(side)
					  : bwt_make_key_bound(seek_key->conditions->keys,
										   seek_key->fields.bytes, len, side);
	if (seek_key->cross_type_value == NULL)
		return;

	seek_key->fields_bound = *bound;
	bound->key = seek_key->fields.bytes;
	bound->len = len + 1;
	bound->order = (BwOrder){compare_cross_type_seek_key, seek_key,
							 Min(bound->order.memcmp_prefix_length, len)};
}

/*
 * Appends "value" for the next column, then the start bounds of as many more
 * columns as can restrict the search, and finishes "seek_key".
 */
static void
finish_with_start_bounds(BwtSeekKey *seek_key, const BwtConstant *value,
						 bool inclusive, BwDirection direction)
{
	append_constant(seek_key, value);
	while (inclusive && value->kind == BWT_CONSTANT_FIELD)
	{
		const BwtCondition *cond;
		const BwtValueBound *value_bound;

		seek_key->fields.bytes = (const uint8 *) seek_key->buffer.data;
		cond = bwt_find_implied_condition(seek_key->conditions,
										  &seek_key->fields, seek_key->nfields);
		if (cond == NULL)
			break;
		value_bound = bwt_get_condition_start_bound(cond, direction);
		value = &value_bound->value;
		inclusive = value_bound->inclusive;
		append_constant(seek_key, value);
	}
	finish_seek_key(seek_key,
					inclusive ? direction : bwt_reverse_direction(direction));
}

void
bwt_set_seek_key_to_start(BwtSeekKey *seek_key, const BwtFields *fields,
						  int count, BwDirection direction)
{
	const BwtCondition *cond =
		bwt_get_main_condition(seek_key->conditions, count);
	const BwtValueBound *value_bound;

	begin_seek_key(seek_key, fields, count);
	if (cond == NULL)
	{
		finish_seek_key(seek_key, direction);
		return;
	}
	value_bound = bwt_get_condition_start_bound(cond, direction);
	finish_with_start_bounds(seek_key, &value_bound->value,
							 value_bound->inclusive, direction);
}

/*
 * Sets "seek_key" to the next value that "cond" accepts past the entry's.
 * Returns false if there is none, or if the entry is not before the range of an
 * inequality.
 */
static bool
set_to_next_accepted_value(BwtSeekKey *seek_key, const BwtFields *fields,
						   const BwtCondition *cond, BwDirection direction)
{
	const uint8 *field = bwt_get_field_start(fields, cond->attno);
	uint32 len = bwt_get_field_length(fields, cond->attno);
	const BwtConstant *value = NULL;
	bool inclusive = true;

	if (cond->equality_count > 0)
		value = bwt_find_next_equality_value(cond, field, len, direction);
	else if (!cond->is_unsatisfiable &&
			 bwt_is_before_condition_start(cond, field, len, direction))
	{
		const BwtValueBound *value_bound =
			bwt_get_condition_start_bound(cond, direction);

		value = &value_bound->value;
		inclusive = value_bound->inclusive;
	}
	if (value == NULL)
		return false;

	begin_seek_key(seek_key, fields, cond->attno);
	if (value->kind == BWT_CONSTANT_CROSS_TYPE)
	{
		append_bytes(seek_key, field, len);
		seek_key->passed_direction = direction;
	}
	finish_with_start_bounds(seek_key, value, inclusive, direction);
	return true;
}

/* Whether the entry has the last value that "cond" accepts. */
static bool
is_at_end_bound(const BwtCondition *cond, const BwtFields *fields,
				BwDirection direction)
{
	const BwtConstant *last =
		&bwt_get_condition_start_bound(cond, bwt_reverse_direction(direction))
			 ->value;

	return last->kind == BWT_CONSTANT_FIELD &&
		   bwt_constant_compare(cond->column, last,
								bwt_get_field_start(fields, cond->attno),
								bwt_get_field_length(fields, cond->attno)) == 0;
}

BwtNextAction
bwt_set_seek_key_past_prefix(BwtSeekKey *seek_key, const BwtFields *fields,
							 int count, BwDirection direction)
{
	for (; count > 0; count--)
	{
		const BwtCondition *cond =
			bwt_get_main_condition(seek_key->conditions, count - 1);

		if (cond != NULL && cond->equality_count > 0)
		{
			if (set_to_next_accepted_value(seek_key, fields, cond, direction))
				return BWT_ACTION_SEEK;
		}
		else if (cond == NULL || !is_at_end_bound(cond, fields, direction))
		{
			/* Only the index can tell which value comes next. */
			begin_seek_key(seek_key, fields, count);
			finish_seek_key(seek_key, bwt_reverse_direction(direction));
			return BWT_ACTION_SEEK;
		}
	}
	return BWT_ACTION_STOP;
}

BwtNextAction
bwt_set_seek_key_after_mismatch(BwtSeekKey *seek_key, const BwtFields *fields,
								const BwtCondition *failed,
								BwDirection direction)
{
	/* In a row such as (b, a), the equality may not hold for the next entry. */
	for (const BwtCondition *member = failed->previous_member; member != NULL;
		 member = member->previous_member)
	{
		if (member->attno >= failed->attno)
			return BWT_ACTION_CONTINUE;
	}

	if (set_to_next_accepted_value(seek_key, fields, failed, direction))
		return BWT_ACTION_SEEK;
	return bwt_set_seek_key_past_prefix(seek_key, fields, failed->attno,
										direction);
}
