/*
 * predicate_lock.c
 *	  Predicate locks, for SERIALIZABLE transactions.
 *
 * The lock manager never reads the page that it locks, so any number can serve
 * as the block number.  No tag depends on a node id or on the file, so none is
 * affected by splits, eviction, flushes or VACUUM.  There are two kinds:
 *
 * A key lock's tag is a hash of the key.  It needs no shared state of ours, and
 * an insert checks it in constant time.  But the server promotes a
 * transaction's page locks to the relation if there are many, so their number
 * is limited.
 *
 * A range lock's tag stands for all the other keys and ranges that the
 * transaction reads in the index; see range_table.c.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "storage/predicate.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "src/index/predicate_lock.h"
#include "src/index/range_table.h"
#include "src/key/codec/field.h"
#include "src/key/column.h"

struct BwtPredicateLocks
{
	Oid relid;
	int key_lock_count;
	bool needs_no_locks; /* see bwt_range_table_lock() */
	BwtRangeSet *ranges; /* NULL if empty, and while in use */
	uint64 set_id;		 /* valid if "ranges" is not NULL */
	BwtPredicateLocks *next;
};

/* In TopTransactionContext, since a subtransaction's locks outlast it. */
static BwtPredicateLocks *transaction_locks;

/*
 * Returns the hash function of "type", or NULL if it has none that agrees with
 * the column's equality operator.
 */
static FmgrInfo *
find_hash_function(const BwtColumn *column, Oid type)
{
	TypeCacheEntry *entry =
		lookup_type_cache(type, TYPECACHE_EQ_OPR | TYPECACHE_HASH_PROC_FINFO);
	Oid equality =
		get_opfamily_member(column->opfamily, column->opcintype,
							column->opcintype, BTEqualStrategyNumber);

	/* hashname() ignores its collation, also as part of an array's hash. */
	if (OidIsValid(column->collation) &&
		!get_collation_isdeterministic(column->collation) &&
		entry->hash_proc != F_HASHTEXT && entry->hash_proc != F_HASHBPCHAR)
		return NULL;
	return OidIsValid(entry->hash_proc) && entry->eq_opr == equality
			   ? &entry->hash_proc_finfo
			   : NULL;
}

/*
 * Returns 0 for a type that cannot be hashed.  Each call has its own memory
 * context, because a user-defined hash function may re-enter it.
 */
static uint32
hash_value(const BwtColumn *column, Oid type, const uint8 *field, uint32 len)
{
	FmgrInfo *function = find_hash_function(column, type);
	MemoryContext temp_context;
	MemoryContext old_context;
	Datum hash;

	if (function == NULL)
		return 0;

	temp_context = AllocSetContextCreate(
		CurrentMemoryContext, "bwtree key hash", ALLOCSET_SMALL_SIZES);
	old_context = MemoryContextSwitchTo(temp_context);
	hash = FunctionCall1Coll(function, column->collation,
							 bwt_column_decode(column, field, len));
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(temp_context);
	return DatumGetUInt32(hash);
}

/*
 * Returns one block number for all keys that the operator classes find equal.
 */
static BlockNumber
hash_key_to_block(BwtIndex *index, const BwtFields *fields, int field_count)
{
	TupleDesc desc = RelationGetDescr(index->store.rel);
	uint32 hash = 0;

	for (int i = 0; i < field_count; i++)
	{
		const BwtColumn *column = &index->keys->columns[i];
		const uint8 *field = bwt_get_field_start(fields, i);
		uint32 len = bwt_get_field_length(fields, i);

		hash = hash_combine(
			hash, column->canonical || bwt_field_is_null(field)
					  ? hash_bytes(field, (int) len)
					  : hash_value(column, TupleDescAttr(desc, i)->atttypid,
								   field, len));
	}
	return Min(hash, MaxBlockNumber);
}

static void
reset_transaction_locks(void *arg)
{
	transaction_locks = NULL;
}

BwtPredicateLocks *
bwt_predicate_get_locks(BwtIndex *index, Snapshot snapshot)
{
	static MemoryContextCallback callback = {.func = reset_transaction_locks};
	Oid relid = RelationGetRelid(index->store.rel);
	BwtPredicateLocks *locks;

	if (!IsolationIsSerializable() || !IsMVCCSnapshot(snapshot) ||
		RelationUsesLocalBuffers(index->store.rel))
		return NULL;
	for (locks = transaction_locks; locks != NULL; locks = locks->next)
	{
		if (locks->relid == relid)
			return locks->needs_no_locks ? NULL : locks;
	}

	locks = MemoryContextAlloc(TopTransactionContext, sizeof(*locks));
	*locks = (BwtPredicateLocks){.relid = relid, .next = transaction_locks};
	if (transaction_locks == NULL)
		MemoryContextRegisterResetCallback(TopTransactionContext, &callback);
	transaction_locks = locks;
	return locks;
}

int
bwt_predicate_get_key_allowance(const BwtPredicateLocks *locks, BwtIndex *index)
{
	TupleDesc desc = RelationGetDescr(index->store.rel);

	for (int i = 0; i < index->keys->nkeyatts; i++)
	{
		const BwtColumn *column = &index->keys->columns[i];

		if (!column->canonical &&
			find_hash_function(column, TupleDescAttr(desc, i)->atttypid) ==
				NULL)
			return 0;
	}
	return Max(BWT_MAX_KEY_LOCKS - locks->key_lock_count, 0);
}

void
bwt_predicate_lock_key(BwtPredicateLocks *locks, BwtIndex *index,
					   const BwtFields *fields, Snapshot snapshot)
{
	Assert(locks->relid == RelationGetRelid(index->store.rel));
	locks->key_lock_count++;
	PredicateLockPage(index->store.rel,
					  hash_key_to_block(index, fields, index->keys->nkeyatts),
					  snapshot);
}

/*
 * The set is detached from "locks" while it is in use.  If a comparator scans
 * the index, or an error ends a subtransaction, the next call begins another
 * set, and the shared copy of this one remains in force.
 */
bool
bwt_predicate_lock_range(BwtPredicateLocks *locks, BwtIndex *index,
						 BwtRangeBound lower, BwtRangeBound upper,
						 Snapshot snapshot)
{
	BwtRangeSet *ranges = locks->ranges;
	uint64 set_id = ranges != NULL ? locks->set_id : 0;
	BwtRangeSet *extended;

	Assert(locks->relid == RelationGetRelid(index->store.rel));
	if (locks->needs_no_locks)
		return true;

	locks->ranges = NULL;
	extended = bwt_range_set_add(index->keys, ranges, lower, upper,
								 TopTransactionContext);
	if (extended != NULL)
	{
		if (!bwt_range_table_lock(index, extended, &set_id, snapshot))
			locks->needs_no_locks = true;
		if (ranges != NULL)
			pfree(ranges);
		ranges = extended;
	}
	locks->ranges = ranges;
	locks->set_id = set_id;
	return extended == NULL;
}

/* The last check includes the relation, to which any lock may be promoted. */
void
bwt_predicate_check_insert(BwtIndex *index, const uint8 *key, uint32 len)
{
	BwtFields fields;
	BlockNumber block;
	int field_count;

	if (!IsolationIsSerializable())
		return;

	field_count = index->keys->nkeyatts;
	bwt_fields_split(&fields, index->keys, key, len, field_count);
	bwt_range_table_check_insert(index, fields.bytes,
								 fields.start[field_count]);
	block = hash_key_to_block(index, &fields, field_count);
	bwt_fields_free(&fields);
	CheckForSerializableConflictIn(index->store.rel, NULL, block);
}
