/*
 * range_set.h
 *	  A set of disjoint key ranges, of bounded size.
 *
 * A set that would exceed its limits grows to include more keys, never fewer.
 * Every function that takes a BwtKeyDesc may call the index's comparators.
 */
#ifndef BWT_RANGE_SET_H
#define BWT_RANGE_SET_H

#include "src/key/key_desc.h"

#define BWT_MAX_RANGE_SET_SIZE 8192
#define BWT_MAX_RANGE_BOUND_LENGTH 1024

/*
 * The position before or after all keys that begin with "fields", which are as
 * for bwt_make_key_bound(), except that the last may be partial if its column
 * is bytewise.  Unlike a BwBound, it can be compared with another bound, and
 * has the same meaning in every process.
 */
typedef struct BwtRangeBound
{
	const uint8 *fields; /* never NULL */
	uint32 len;
	bool is_after;
} BwtRangeBound;

typedef struct BwtStoredBound
{
	uint16 offset; /* of its fields, from the start of the set */
	uint16 len;
	bool is_after;
} BwtStoredBound;

/* Contains no pointer, so its "size" bytes can be copied to shared memory. */
typedef struct BwtRangeSet
{
	uint32 size;
	uint32 bound_count;

	/* Ascending: each range's lower bound, then its upper bound. */
	BwtStoredBound bounds[FLEXIBLE_ARRAY_MEMBER];
} BwtRangeSet;

/*
 * Returns a superset of the union of "set" and the range from "lower" to
 * "upper", allocated in "context".  Returns NULL if "set" already includes the
 * range, or the range is empty.  A NULL "set" is the empty set.  Neither bound
 * may be longer than BWT_MAX_RANGE_BOUND_LENGTH.
 */
extern BwtRangeSet *bwt_range_set_add(BwtKeyDesc *keys, const BwtRangeSet *set,
									  BwtRangeBound lower, BwtRangeBound upper,
									  MemoryContext context);

/* Whether "set" includes the key whose key columns are "fields". */
extern bool bwt_range_set_contains(BwtKeyDesc *keys, const BwtRangeSet *set,
								   const uint8 *fields, uint32 len);

#endif
