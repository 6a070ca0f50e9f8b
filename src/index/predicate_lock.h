/*
 * predicate_lock.h
 *	  Predicate locks, for SERIALIZABLE transactions.
 *
 * Readers lock and then read; writers publish and then check.  Whichever comes
 * second therefore notices the other (I17).
 */
#ifndef BWT_PREDICATE_LOCK_H
#define BWT_PREDICATE_LOCK_H

#include "utils/snapshot.h"

#include "src/index/handle.h"
#include "src/index/range_set.h"
#include "src/key/key_fields.h"

/* Bounds the result of bwt_predicate_get_key_allowance(). */
#define BWT_MAX_KEY_LOCKS 16

/* What this process has locked in one index, in the current transaction. */
typedef struct BwtPredicateLocks BwtPredicateLocks;

/*
 * Returns the state for "index", which is valid until the transaction ends.
 * Returns NULL if a read with "snapshot" needs no further lock.  The functions
 * below must be given the same "index" and "snapshot".
 */
extern BwtPredicateLocks *bwt_predicate_get_locks(BwtIndex *index,
												  Snapshot snapshot);

/*
 * Returns how many more times bwt_predicate_lock_key() may be called; zero if
 * the index's keys cannot be hashed.
 */
extern int bwt_predicate_get_key_allowance(const BwtPredicateLocks *locks,
										   BwtIndex *index);

/*
 * Locks one key, given as a field for each key column.  The fields of columns
 * that are not canonical must be decodable.
 */
extern void bwt_predicate_lock_key(BwtPredicateLocks *locks, BwtIndex *index,
								   const BwtFields *fields, Snapshot snapshot);

/*
 * Locks the keys from "lower" to "upper".  Returns true if they were locked
 * already, so that an earlier read of them is valid.  Other transactions will
 * compare their keys with the bounds, which must not make a comparator fail.
 * Neither may be longer than BWT_MAX_RANGE_BOUND_LENGTH.  May call comparators.
 */
extern bool bwt_predicate_lock_range(BwtPredicateLocks *locks, BwtIndex *index,
									 BwtRangeBound lower, BwtRangeBound upper,
									 Snapshot snapshot);

/*
 * Reports a conflict with transactions that read where this stored key belongs.
 * Call after publishing an entry, and before raising a unique violation.  May
 * call comparators, and may raise a serialization failure.
 */
extern void bwt_predicate_check_insert(BwtIndex *index, const uint8 *key,
									   uint32 len);

#endif
