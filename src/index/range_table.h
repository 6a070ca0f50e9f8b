/*
 * range_table.h
 *	  Shared tables that map predicate lock tags to the key ranges they cover.
 *
 * The caller is in a serializable transaction, and holds no LWLock.
 */
#ifndef BWT_RANGE_TABLE_H
#define BWT_RANGE_TABLE_H

#include "utils/snapshot.h"

#include "src/index/handle.h"
#include "src/index/range_set.h"

/* For the shared memory request and startup hooks. */
extern Size bwt_get_range_tables_size(void);
extern void bwt_attach_range_tables(void);

/*
 * Acquires a predicate lock that covers "set".  If *set_id is zero, assigns it.
 * Otherwise "set" replaces, and must include, the set that this transaction
 * last locked in this index with that id.  "snapshot" must be an MVCC snapshot.
 *
 * Returns false if the transaction needs no further predicate lock on the
 * index: it has a relation lock, which it acquires if the index's table is
 * full, or the server exempts it.  Raises an error if the server's lock table
 * is full.
 */
extern bool bwt_range_table_lock(BwtIndex *index, const BwtRangeSet *set,
								 uint64 *set_id, Snapshot snapshot);

/*
 * Reports a conflict with each transaction whose set includes the key whose key
 * columns are "fields".  Locks may be promoted meanwhile, so the caller must
 * check the relation afterwards.  May call comparators, and may raise a
 * serialization failure.
 */
extern void bwt_range_table_check_insert(BwtIndex *index, const uint8 *fields,
										 uint32 len);

#endif
