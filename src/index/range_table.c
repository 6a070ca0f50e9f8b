/*
 * range_table.c
 *	  Shared tables that map predicate lock tags to the key ranges they cover.
 *
 * A transaction takes one page lock for all the ranges that it reads in an
 * index, and stores them in the index's table as a record.  An insert checks
 * the tag of each record that includes its key.  The server decides how long
 * the lock lasts, and a record is pruned once nobody holds its tag.
 *
 * The server keeps a finished transaction's locks while any older serializable
 * transaction runs, but they matter only to inserts whose snapshot precedes the
 * finish.  So other inserts skip its record, and a full table evicts it.
 *
 * Records are also lost when a table is reassigned to another index, and in a
 * restart, which a prepared transaction's locks survive.  Two more tags turn a
 * lock without a record into one on the whole index:
 *
 *   ALL_READERS_TAG   Held by every transaction that has had a record.  An
 *                     insert checks it if the index has no table, or if it
 *                     could not have skipped every evicted record.
 *   LOST_RANGES_TAG   Receives a copy of the locks on ALL_READERS_TAG when a
 *                     table is assigned.  All other inserts check it.
 *
 * So at any time, an insert into a locked range checks some tag that the reader
 * holds (I17).  Equal tags, here or in predicate_lock.c, only add conflicts.
 *
 * The tables form a set-associative cache, with one LWLock for each bucket.  It
 * is held across calls of the server's predicate lock manager, but never across
 * a comparator, which may itself scan an index (I5).
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/transam.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lwlock.h"
#include "storage/predicate.h"
#include "storage/shmem.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/common/compat.h"
#include "src/common/settings.h"
#include "src/index/range_table.h"

#define ALL_READERS_TAG 0
#define LOST_RANGES_TAG 1
#define FIRST_RECORD_TAG 2

#define TABLES_PER_BUCKET 8

/* The tables' total size, unless max_pred_locks_per_transaction needs more. */
#define CACHE_TO_TABLES_RATIO 8
#define MAX_DEFAULT_KILOBYTES (32 * 1024)

/* A table's limits.  They also bound the cost of checking an insert. */
#define RECORDS_PER_BACKEND 4
#define BYTES_PER_BACKEND 256
#define MIN_TABLE_BYTES (8 * BWT_MAX_RANGE_SET_SIZE)

/* A table is pruned once in this number of accesses. */
#define PRUNE_INTERVAL 32

/* Followed by a BwtRangeSet. */
typedef struct RangeRecord
{
	uint64 set_id;			   /* unique in the bucket; determines the tag */
	int owner;				   /* a process number */
	uint64 transaction_number; /* see ProcessState */

	/* The next XID at some time after the transaction finished, or invalid. */
	FullTransactionId finished_before;
} RangeRecord;

/* Written under the bucket's lock in exclusive mode, except access_count. */
typedef struct RangeTable
{
	Oid database;
	Oid relid; /* InvalidOid if the table is unassigned */

	/* An OID can be reused for an index with other key types. */
	uint64 build_id;

	/* The latest finished_before of any evicted record, or invalid. */
	FullTransactionId eviction_horizon;

	uint64 updated_at; /* the bucket's update_count */
	uint32 record_count;
	uint32 used_bytes;
	_Atomic uint32 access_count;
	char *records; /* packed, the least recently updated first */
} RangeTable;

typedef struct RangeBucket
{
	alignas(BW_CACHE_LINE) LWLock lock;
	uint64 last_set_id;
	uint64 update_count;
	RangeTable tables[TABLES_PER_BUCKET];
} RangeBucket;

/*
 * Each process number's transactions that have records are numbered from 1.
 * Only the process itself writes its state.
 */
typedef struct ProcessState
{
	_Atomic uint64 last_ended;

	/*
	 * The last that may outlast its end in this process, because it was
	 * prepared or belongs to a parallel leader.  Set before last_ended.
	 */
	_Atomic uint64 last_detached;
} ProcessState;

typedef enum RemovalPolicy
{
	REMOVE_UNLOCKED, /* all records whose tag nobody holds */
	REMOVE_FINISHED	 /* the oldest finished ones, until the table is half empty
					  */
} RemovalPolicy;

static RangeBucket *buckets;
static ProcessState *process_states;
static bool transaction_has_records;

static inline uint32
get_max_records(void)
{
	return MaxBackends * RECORDS_PER_BACKEND;
}

static uint32
get_table_bytes(void)
{
	return Max(MIN_TABLE_BYTES, MaxBackends * BYTES_PER_BACKEND);
}

/*
 * One query may read hundreds of partitions, which the default of
 * max_pred_locks_per_transaction allows because it is only an average.
 */
static uint32
get_bucket_count(void)
{
	uint32 kilobytes =
		Min(bwt_cache_size / CACHE_TO_TABLES_RATIO, MAX_DEFAULT_KILOBYTES);
	uint32 table_count = Max((uint32) max_predicate_locks_per_xact,
							 kilobytes * 1024 / get_table_bytes());

	return (table_count - 1) / TABLES_PER_BUCKET + 1;
}

static Size
get_header_bytes(void)
{
	return add_size(mul_size(get_bucket_count(), sizeof(RangeBucket)),
					CACHELINEALIGN(MaxBackends * sizeof(ProcessState)));
}

Size
bwt_get_range_tables_size(void)
{
	return add_size(get_header_bytes(),
					mul_size(get_bucket_count(),
							 mul_size(TABLES_PER_BUCKET, get_table_bytes())));
}

void
bwt_attach_range_tables(void)
{
	bool found;

	buckets = ShmemInitStruct("bwtree range locks", bwt_get_range_tables_size(),
							  &found);
	process_states = (ProcessState *) &buckets[get_bucket_count()];
	if (!found)
	{
		int tranche = LWLockNewTrancheId();
		char *records = (char *) buckets + get_header_bytes();

		/* The records are not zeroed, so an unused table costs nothing. */
		memset(buckets, 0, get_header_bytes());
		for (uint32 i = 0; i < get_bucket_count(); i++)
		{
			LWLockInitialize(&buckets[i].lock, tranche);
			for (int j = 0; j < TABLES_PER_BUCKET; j++)
			{
				buckets[i].tables[j].records = records;
				records += get_table_bytes();
			}
		}
	}
	LWLockRegisterTranche(buckets->lock.tranche, "BwtreeRangeLock");
}

/*
 * The server keeps one lock for each tag of the transactions that it has
 * summarized, so the tags are reused in rotation.
 */
static inline BlockNumber
get_tag(uint64 set_id)
{
	return FIRST_RECORD_TAG + set_id % get_max_records();
}

static inline BwtRangeSet *
get_record_set(RangeRecord *record)
{
	return (BwtRangeSet *) (record + 1);
}

static inline uint32
get_record_size(const BwtRangeSet *set)
{
	return MAXALIGN(sizeof(RangeRecord) + set->size);
}

static RangeBucket *
get_bucket(const BwtIndex *index)
{
	uint32 hash = murmurhash32(
		MyDatabaseId ^ murmurhash32(RelationGetRelid(index->store.rel)));

	return &buckets[hash % get_bucket_count()];
}

/* Returns the table with the index's OID, whatever its build id, or NULL. */
static RangeTable *
find_table(RangeBucket *bucket, const BwtIndex *index)
{
	Assert(LWLockHeldByMe(&bucket->lock));
	for (int i = 0; i < TABLES_PER_BUCKET; i++)
	{
		RangeTable *table = &bucket->tables[i];

		if (table->relid == RelationGetRelid(index->store.rel) &&
			table->database == MyDatabaseId)
			return table;
	}
	return NULL;
}

static inline bool
is_current_table(const RangeTable *table, const BwtIndex *index)
{
	return table != NULL &&
		   table->build_id == bw_load(&index->shared->build_id);
}

/*
 * Returns the index's table, if necessary reassigning the least recently
 * updated one.  A table of another build must not remain beside the new one:
 * after a rollback it would be current again, and lack records.
 */
static RangeTable *
find_or_assign_table(RangeBucket *bucket, const BwtIndex *index)
{
	RangeTable *table = find_table(bucket, index);

	Assert(LWLockHeldByMeInMode(&bucket->lock, LW_EXCLUSIVE));
	if (is_current_table(table, index))
		return table;
	if (table == NULL)
	{
		table = &bucket->tables[0];
		for (int i = 1; i < TABLES_PER_BUCKET; i++)
		{
			if (bucket->tables[i].updated_at < table->updated_at)
				table = &bucket->tables[i];
		}
	}

	PredicateLockPageSplit(index->store.rel, ALL_READERS_TAG, LOST_RANGES_TAG);
	table->database = MyDatabaseId;
	table->relid = RelationGetRelid(index->store.rel);
	table->build_id = bw_load(&index->shared->build_id);
	table->eviction_horizon = InvalidFullTransactionId;
	table->record_count = table->used_bytes = 0;
	return table;
}

static bool
is_half_empty(const RangeTable *table)
{
	return table->record_count <= get_max_records() / 2 &&
		   table->used_bytes <= get_table_bytes() / 2;
}

static bool
has_space(const RangeTable *table, uint32 record_size)
{
	return table->record_count < get_max_records() &&
		   table->used_bytes + record_size <= get_table_bytes();
}

static void
end_transaction(XactEvent event, void *arg)
{
	ProcessState *state;
	uint64 transaction_number;

	if (!transaction_has_records || event == XACT_EVENT_PRE_COMMIT ||
		event == XACT_EVENT_PARALLEL_PRE_COMMIT ||
		event == XACT_EVENT_PRE_PREPARE)
		return;
	state = &process_states[bwt_get_my_proc_number()];
	transaction_number = bw_load(&state->last_ended) + 1;
	if (event == XACT_EVENT_PREPARE || IsParallelWorker())
		bw_store_release(&state->last_detached, transaction_number);
	bw_store_release(&state->last_ended, transaction_number);
	transaction_has_records = false;
}

/* Returns the current transaction's number, and arranges to record its end. */
static uint64
register_transaction(void)
{
	static bool has_callback;

	if (!has_callback)
		RegisterXactCallback(end_transaction, NULL);
	has_callback = true;
	transaction_has_records = true;
	return bw_load(&process_states[bwt_get_my_proc_number()].last_ended) + 1;
}

/* Sets record->finished_before, if its transaction is known to have finished.
 */
static void
update_finished_before(RangeRecord *record)
{
	ProcessState *state = &process_states[record->owner];

	if (!FullTransactionIdIsValid(record->finished_before) &&
		record->transaction_number <= bw_load(&state->last_ended) &&
		record->transaction_number > bw_load(&state->last_detached))
		record->finished_before = ReadNextFullTransactionId();
}

/* Cannot fail, which would leave the table partly compacted. */
static void
remove_records(RangeTable *table, Relation rel, RemovalPolicy policy)
{
	const char *end = table->records + table->used_bytes;
	char *dest = table->records;
	uint32 size;

	for (char *source = dest; source < end; source += size)
	{
		RangeRecord *record = (RangeRecord *) source;
		bool is_removed;

		size = get_record_size(get_record_set(record));
		if (policy == REMOVE_UNLOCKED)
			is_removed = !PageIsPredicateLocked(rel, get_tag(record->set_id));
		else
		{
			is_removed = !is_half_empty(table) &&
						 FullTransactionIdIsValid(record->finished_before);
			if (is_removed && FullTransactionIdFollows(record->finished_before,
													   table->eviction_horizon))
				table->eviction_horizon = record->finished_before;
		}

		if (is_removed)
		{
			table->record_count--;
			table->used_bytes -= size;
			continue;
		}
		update_finished_before(record);
		if (dest != source)
			memmove(dest, source, size);
		dest += size;
	}
}

/* Counts an access to "table", and returns whether to prune it. */
static bool
is_pruning_due(RangeTable *table)
{
	return table->record_count > 0 &&
		   bw_add(&table->access_count, 1) % PRUNE_INTERVAL == 0;
}

/* Removes the record with "set_id", unless it has been lost already. */
static void
remove_record(RangeTable *table, uint64 set_id)
{
	uint32 size;

	for (uint32 offset = 0; offset < table->used_bytes; offset += size)
	{
		char *source = table->records + offset;
		RangeRecord *record = (RangeRecord *) source;

		size = get_record_size(get_record_set(record));
		if (record->set_id == set_id)
		{
			table->record_count--;
			table->used_bytes -= size;
			memmove(source, source + size, table->used_bytes - offset);
			return;
		}
	}
}

/* Returns false if the table is full of unfinished transactions' records. */
static bool
make_space(RangeTable *table, Relation rel, uint32 record_size)
{
	if (is_pruning_due(table) || !has_space(table, record_size))
		remove_records(table, rel, REMOVE_UNLOCKED);
	if (!has_space(table, record_size))
		remove_records(table, rel, REMOVE_FINISHED);
	return has_space(table, record_size);
}

static void
append_record(RangeTable *table, const BwtRangeSet *set, uint64 set_id,
			  uint64 transaction_number)
{
	uint32 size = get_record_size(set);
	RangeRecord *record;

	Assert(has_space(table, size));
	record = (RangeRecord *) (table->records + table->used_bytes);
	*record = (RangeRecord){set_id, bwt_get_my_proc_number(),
							transaction_number, InvalidFullTransactionId};
	memcpy(get_record_set(record), set, set->size);
	table->record_count++;
	table->used_bytes += size;
}

/*
 * The tags are locked after the table is assigned, or that would copy this
 * transaction's lock to LOST_RANGES_TAG.  They are locked before the bucket is
 * released, or the record could be pruned, or lost without a trace.
 */
bool
bwt_range_table_lock(BwtIndex *index, const BwtRangeSet *set, uint64 *set_id,
					 Snapshot snapshot)
{
	Relation rel = index->store.rel;
	RangeBucket *bucket = get_bucket(index);
	uint64 transaction_number = register_transaction();
	bool has_previous_record = *set_id != 0;
	RangeTable *table;
	bool is_locked;

	Assert(IsMVCCSnapshot(snapshot));
	Assert(set->size <= BWT_MAX_RANGE_SET_SIZE);
	LWLockAcquire(&bucket->lock, LW_EXCLUSIVE);
	table = find_or_assign_table(bucket, index);
	table->updated_at = ++bucket->update_count;
	if (!has_previous_record)
	{
		*set_id = ++bucket->last_set_id;
		PredicateLockPage(rel, ALL_READERS_TAG, snapshot);
		PredicateLockPage(rel, get_tag(*set_id), snapshot);
	}

	is_locked = PageIsPredicateLocked(rel, get_tag(*set_id));
	if (is_locked && !make_space(table, rel, get_record_size(set)))
	{
		PredicateLockRelation(rel, snapshot);
		is_locked = false;
	}

	/* The previous record must remain if any of the above fails. */
	if (has_previous_record)
		remove_record(table, *set_id);
	if (is_locked)
		append_record(table, set, *set_id, transaction_number);
	LWLockRelease(&bucket->lock);
	return is_locked;
}

static void
prune_table(RangeBucket *bucket, const BwtIndex *index)
{
	RangeTable *table;

	LWLockAcquire(&bucket->lock, LW_EXCLUSIVE);
	table = find_table(bucket, index);
	if (table != NULL)
		remove_records(table, index->store.rel, REMOVE_UNLOCKED);
	LWLockRelease(&bucket->lock);
}

/* The test is cheaper than the check, which also looks up the relation. */
static void
check_tag(Relation rel, BlockNumber tag)
{
	if (PageIsPredicateLocked(rel, tag))
		CheckForSerializableConflictIn(rel, NULL, tag);
}

/*
 * Returns the xmax of this transaction's snapshot, which certainly was taken
 * after any time when the next XID was lower.  Invalid if the epoch is unknown.
 */
static FullTransactionId
get_snapshot_xmax(void)
{
	FullTransactionId xid = GetTopFullTransactionIdIfAny();
	int32 distance;

	if (!FullTransactionIdIsValid(xid))
		return InvalidFullTransactionId;
	distance = (int32) (GetTransactionSnapshot()->xmax -
						XidFromFullTransactionId(xid));
	return FullTransactionIdFromU64(U64FromFullTransactionId(xid) + distance);
}

/*
 * Returns a copy of the records whose transactions may have overlapped a
 * snapshot with "xmax", and sets *copied_bytes.
 */
static char *
copy_concurrent_records(const RangeTable *table, FullTransactionId xmax,
						uint32 *copied_bytes)
{
	char *records = palloc(table->used_bytes);
	uint32 size;

	*copied_bytes = 0;
	for (uint32 offset = 0; offset < table->used_bytes; offset += size)
	{
		RangeRecord *record = (RangeRecord *) (table->records + offset);

		size = get_record_size(get_record_set(record));
		if (FullTransactionIdIsValid(record->finished_before) &&
			FullTransactionIdFollows(xmax, record->finished_before))
			continue;
		memcpy(records + *copied_bytes, record, size);
		*copied_bytes += size;
	}
	return records;
}

/*
 * A concurrent reader whose record is not in the copy either acquired its lock
 * after the entry was published, and so finds the entry, or holds the first tag
 * checked.
 */
void
bwt_range_table_check_insert(BwtIndex *index, const uint8 *fields, uint32 len)
{
	RangeBucket *bucket = get_bucket(index);
	FullTransactionId xmax = get_snapshot_xmax();
	RangeTable *table;
	char *records = NULL;
	uint32 copied_bytes = 0;
	bool is_usable;
	bool should_prune = false;

	LWLockAcquire(&bucket->lock, LW_SHARED);
	table = find_table(bucket, index);
	is_usable = is_current_table(table, index) &&
				FullTransactionIdFollows(xmax, table->eviction_horizon);
	if (is_usable && table->record_count > 0)
	{
		records = copy_concurrent_records(table, xmax, &copied_bytes);
		should_prune = is_pruning_due(table);
	}

	/*
	 * Under the lock, because a PredicateLockPageSplit() that runs out of
	 * memory deletes the locks on its target before it promotes those on its
	 * source.
	 */
	check_tag(index->store.rel, is_usable ? LOST_RANGES_TAG : ALL_READERS_TAG);
	LWLockRelease(&bucket->lock);

	for (uint32 offset = 0; offset < copied_bytes;)
	{
		RangeRecord *record = (RangeRecord *) (records + offset);
		const BwtRangeSet *set = get_record_set(record);

		if (bwt_range_set_contains(index->keys, set, fields, len))
			check_tag(index->store.rel, get_tag(record->set_id));
		offset += get_record_size(set);
	}
	if (records != NULL)
		pfree(records);
	if (should_prune)
		prune_table(bucket, index);
}
