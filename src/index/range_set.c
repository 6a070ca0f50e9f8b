/*
 * range_set.c
 *	  A set of disjoint key ranges, of bounded size.
 *
 * The bounds alternate between lower and upper, so a position is in the set if
 * an odd number of bounds precede it.
 */
#include "postgres.h"

#include "bwtree_core/bytes.h"
#include "src/index/range_set.h"
#include "src/key/codec/codec.h"
#include "src/key/column.h"

/*
 * Twice the number of btree pages that the server locks by default before it
 * promotes them to the relation, since a leaf of the tree is smaller.
 */
#define MAX_RANGES 64

/* A set of one range must always fit. */
static_assert(offsetof(BwtRangeSet, bounds) +
				  2 * (sizeof(BwtStoredBound) + BWT_MAX_RANGE_BOUND_LENGTH) <=
			  BWT_MAX_RANGE_SET_SIZE);

static inline BwtRangeBound
get_bound(const BwtRangeSet *set, uint32 index)
{
	const BwtStoredBound *stored = &set->bounds[index];

	Assert(index < set->bound_count);
	return (BwtRangeBound){(const uint8 *) set + stored->offset, stored->len,
						   stored->is_after};
}

/* Returns the length of the first field, or 0 for a marker or a partial field.
 */
static inline uint32
measure_first_field(const BwtColumn *column, BwtRangeBound bound)
{
	const uint8 *end;

	if (bound.len == 1 && (bound.fields[0] == BWT_VALUES_FIRST ||
						   bound.fields[0] == BWT_VALUES_LAST))
		return 0;
	end = bwt_skip_field(column, bound.fields, bound.fields + bound.len);
	return end != NULL ? (uint32) (end - bound.fields) : 0;
}

static inline int
compare_bounds(BwtKeyDesc *keys, BwtRangeBound a, BwtRangeBound b)
{
	bool is_bytewise = keys->nbytewise == keys->nkeyatts;

	for (BwtColumn *column = keys->columns; a.len > 0 && b.len > 0; column++)
	{
		uint32 a_len = is_bytewise ? 0 : measure_first_field(column, a);
		uint32 b_len = is_bytewise ? 0 : measure_first_field(column, b);
		int result;

		if (a_len > 0 && b_len > 0)
			result =
				bwt_column_compare(column, a.fields, a_len, b.fields, b_len);
		else
		{
			a_len = b_len = Min(a.len, b.len);
			result = bw_bytes_compare(a.fields, b.fields, a_len);
		}
		if (result != 0)
			return result;
		a.fields += a_len;
		a.len -= a_len;
		b.fields += b_len;
		b.len -= b_len;
	}

	/* The shorter bound lies outside all the keys that the longer matches. */
	if (a.len > 0)
		return b.is_after ? -1 : 1;
	if (b.len > 0)
		return a.is_after ? 1 : -1;
	return a.is_after - b.is_after;
}

/* Returns the number of the bounds of "set" at or before "position". */
static uint32
count_bounds_through(BwtKeyDesc *keys, const BwtRangeSet *set,
					 BwtRangeBound position)
{
	uint32 low = 0;
	uint32 high = set->bound_count;

	while (low < high)
	{
		uint32 middle = low + (high - low) / 2;

		if (compare_bounds(keys, get_bound(set, middle), position) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* If "bounds" do not fit in a set, makes one range from the first to the last.
 */
static BwtRangeSet *
make_set(BwtRangeBound *bounds, uint32 count, MemoryContext context)
{
	uint32 offset =
		offsetof(BwtRangeSet, bounds) + count * sizeof(BwtStoredBound);
	uint32 size = offset;
	BwtRangeSet *set;

	Assert(count > 0 && count % 2 == 0);
	for (uint32 i = 0; i < count; i++)
		size += bounds[i].len;
	if (size > BWT_MAX_RANGE_SET_SIZE)
	{
		bounds[1] = bounds[count - 1];
		return make_set(bounds, 2, context);
	}

	set = MemoryContextAlloc(context, size);
	set->size = size;
	set->bound_count = count;
	for (uint32 i = 0; i < count; i++)
	{
		set->bounds[i] =
			(BwtStoredBound){offset, bounds[i].len, bounds[i].is_after};
		memcpy((uint8 *) set + offset, bounds[i].fields, bounds[i].len);
		offset += bounds[i].len;
	}
	return set;
}

BwtRangeSet *
bwt_range_set_add(BwtKeyDesc *keys, const BwtRangeSet *set, BwtRangeBound lower,
				  BwtRangeBound upper, MemoryContext context)
{
	static const BwtRangeSet empty_set;
	BwtRangeBound bounds[2 * MAX_RANGES];
	uint32 count = 0;
	uint32 start; /* the new range replaces the bounds from "start" */
	uint32 end;	  /* up to, but excluding, "end" */

	Assert(lower.len <= BWT_MAX_RANGE_BOUND_LENGTH &&
		   upper.len <= BWT_MAX_RANGE_BOUND_LENGTH);
	if (set == NULL)
		set = &empty_set;
	if (compare_bounds(keys, lower, upper) >= 0)
		return NULL;
	start = count_bounds_through(keys, set, lower);
	if (start % 2 == 1 &&
		compare_bounds(keys, upper, get_bound(set, start)) <= 0)
		return NULL;
	end = count_bounds_through(keys, set, upper);

	/* Also keeps an inconsistent comparator from overrunning "bounds". */
	if (end <= start)
	{
		end = start;
		if (set->bound_count == lengthof(bounds) && start % 2 == 0)
		{
			/* A full set extends an adjacent range instead. */
			if (start > 0)
				start--;
			else
				end++;
		}
	}

	for (uint32 i = 0; i < start; i++)
		bounds[count++] = get_bound(set, i);
	if (start % 2 == 0)
		bounds[count++] = lower;
	if (end % 2 == 0)
		bounds[count++] = upper;
	for (uint32 i = end; i < set->bound_count; i++)
		bounds[count++] = get_bound(set, i);
	return make_set(bounds, count, context);
}

bool
bwt_range_set_contains(BwtKeyDesc *keys, const BwtRangeSet *set,
					   const uint8 *fields, uint32 len)
{
	BwtRangeBound before_key = {fields, len, false};

	return count_bounds_through(keys, set, before_key) % 2 == 1;
}
