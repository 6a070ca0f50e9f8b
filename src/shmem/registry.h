/*
 * registry.h
 *	  Keeps a shared entry for each index file in use.
 */
#ifndef BWT_REGISTRY_H
#define BWT_REGISTRY_H

#include "datatype/timestamp.h"
#include "storage/lwlock.h"

#include "bwtree_core/tree.h"
#include "src/common/compat.h"
#include "src/shmem/counters.h"
#include "src/storage/format.h"

#define BWT_ERROR_MESSAGE_BYTES 200

/* An index's exclusive locks, each with an owner PID (I8). */
typedef enum BwtLockKind
{
	BWT_LOCK_TREE_OPEN,	 /* to open the tree, or apply the log to it */
	BWT_LOCK_COMPACTION, /* to change the runs */
	BWT_LOCK_KIND_COUNT
} BwtLockKind;

/* Identifies a file by location, since an OID can move to another file. */
typedef struct BwtFileKey
{
	BwtLocator locator;
	int32 temp_owner; /* a temporary file's process number, or -1 */
} BwtFileKey;

/*
 * A registry entry.  The comments say who writes each field, and under what
 * lock.  In addition, the backend that assigns an unpinned entry to a file
 * reinitializes it under BWT_REGISTRY_LOCK.
 */
typedef struct BwtShared
{
	/* The first cache line is read by every operation, and seldom written. */

	/* Set under the tree-open lock.  Any backend may clear it by CAS. */
	alignas(BW_CACHE_LINE) BwTree *_Atomic tree;

	/* Advanced under the compaction lock; in recovery, the tree-open lock. */
	BwGenerations generations;

	/*
	 * A log number.  Loaded with log_end under the log lock, and advanced by a
	 * flush under the compaction lock.
	 */
	_Atomic uint64 log_start;

	/* Index into reader_counts.  Toggled by VACUUM, under its table lock. */
	_Atomic uint32 reader_phase;

	/*
	 * Set under BWT_WORKERS_LOCK.  Cleared, possibly without a lock, by the
	 * worker, a stalled writer or bwt_registry_reset().
	 */
	_Atomic bool worker_requested;

	/*
	 * Work for the worker, or else for writers.  Both are hints, which any
	 * process sets or clears without a lock.
	 */
	_Atomic bool flush_requested;
	_Atomic bool merge_requested;

	/* The log number at which a writer next looks for work.  Also a hint. */
	_Atomic uint64 next_work_check;

	/* The next line is written by every transaction, without a lock. */
	alignas(BW_CACHE_LINE) _Atomic uint64 pins; /* incarnation << 32 | count */
	_Atomic TimestampTz pinned_at;	 /* start of the last statement to pin it */
	_Atomic uint32 reader_counts[2]; /* readers that block VACUUM, by phase */
	BwtCounts counts;				 /* its first few share the line */

	alignas(BW_CACHE_LINE) LWLock log_lock;

	/*
	 * The writer list: newly waiting batches, newest first.  Their owners push
	 * by CAS, and a holder of log_lock removes all at once.
	 */
	_Atomic uint32 writers;

	/* Written under log_lock.  The atomic ones may be read without it. */
	uint32 queue_first; /* waiting batches, oldest first */
	uint32 queue_last;
	BwsLogPos log_tail;		/* the end, unless log_end is zero */
	_Atomic uint64 log_end; /* as a log number; zero until it is loaded */
	_Atomic TimestampTz appended_at; /* when a batch was last logged */
	_Atomic uint64 write_groups;
	_Atomic uint64 batches_written;
	_Atomic uint64 bytes_written;

	/*
	 * Each of these is set from zero by bwt_try_set_owner(), and cleared by the
	 * same backend, at the latest when it aborts.  VACUUM sets vacuum_run_limit
	 * under the compaction lock; merges skip the runs with lower ids.
	 */
	_Atomic uint64 owner_pids[BWT_LOCK_KIND_COUNT];
	_Atomic uint64 vacuum_run_limit;

	/*
	 * Unless flush_limit is zero, a flush is in progress, and the generations
	 * before closed_generation are flushed once the log's start reaches that
	 * log number.  Written under the compaction lock; bwt_registry_reset() also
	 * zeroes flush_limit.
	 */
	uint64 closed_generation;
	_Atomic uint64 flush_limit;

	/*
	 * No entry was removed after this LSN; see old_snapshot.h.  Any backend
	 * advances it by CAS.
	 */
	_Atomic XLogRecPtr removal_lsn;

	/* For kill_hints.c, which writes both without a lock. */
	_Atomic uint32 kill_hint_count;
	_Atomic TimestampTz kill_hints_found_at;

	/* When the worker last declined a request.  Set under BWT_WORKERS_LOCK. */
	_Atomic TimestampTz worker_failed_at;

	/*
	 * The worker's last error, set under BWT_WORKERS_LOCK.  A later flush or
	 * merge step zeroes error_time, which makes the message obsolete.
	 */
	_Atomic TimestampTz error_time;
	char error_message[BWT_ERROR_MESSAGE_BYTES];

	/* Written under BWT_REGISTRY_LOCK; constant while the entry is pinned. */
	BwtFileKey key;
	bool is_in_hash_table;

	/* The index that last used the file, for the worker to open and verify. */
	_Atomic Oid relid;

	/*
	 * These distinguish files that have had the same key (I13).  A backend that
	 * pins the entry and finds a mismatch resets it, and then stores its own
	 * values, without a lock.
	 */
	_Atomic uint64 build_id;
	_Atomic TransactionId database_version;
} BwtShared;

static inline bool
bwt_file_key_equal(const BwtFileKey *a, const BwtFileKey *b)
{
	return bwt_locators_are_equal(a->locator, b->locator) &&
		   a->temp_owner == b->temp_owner;
}

/* The array of entries. */
extern BwtShared *bwt_registry;

/* For the shared memory request and startup hooks. */
extern Size bwt_get_registry_size(void);
extern void bwt_attach_registry(void);

/* Returns the number of initialized entries, a prefix of bwt_registry. */
extern uint32 bwt_get_registry_count(void);

extern BwtFileKey bwt_get_file_key(Relation rel);

/*
 * Finds or creates the entry for "key", and pins it, so that it serves no other
 * file until it is unpinned.  Sets *incarnation for bwt_registry_repin().
 * Returns NULL if all entries are pinned.  An abort does not release the pin.
 */
extern BwtShared *bwt_registry_pin(const BwtFileKey *key, uint32 *incarnation);

/* Pins the entry for "key", or returns NULL if there is none. */
extern BwtShared *bwt_registry_pin_existing(const BwtFileKey *key);

/*
 * Pins an entry again.  Returns false if it has been reused for another file
 * since "incarnation" was read.
 */
extern bool bwt_registry_repin(BwtShared *shared, uint32 incarnation);

/* Takes no lock, and cannot fail. */
extern void bwt_registry_unpin(BwtShared *shared);

/* Zeroes what bwtree_stat_indexes counts.  Waits only for the log lock. */
extern void bwt_registry_reset_counts(BwtShared *shared);

/*
 * Invalidates everything that is cached about an entry's file.  That is safe at
 * any time (I1), cannot fail, and waits only for the log lock.
 */
extern void bwt_registry_reset(BwtShared *shared);

/* Applies bwt_registry_reset() to the entry for "key", if there is one. */
extern void bwt_registry_reset_file(const BwtFileKey *key);

/* Applies bwt_registry_reset() to every entry of "database". */
extern void bwt_registry_reset_database(Oid database);

/*
 * Retires the entry's tree, and collects garbage.  The backend that opens the
 * next tree waits for the inserts still in progress in this one (I13).
 */
extern void bwt_drop_tree(BwtShared *shared);

/* Returns the size of the entry's tree, or zero if there is none. */
extern uint64 bwt_get_tree_bytes(BwtShared *shared);

/*
 * Unlinks the entry's tree, and returns its size in bytes, or zero if there is
 * none.  The memory is reusable after a later bw_collect_garbage().  Cannot
 * fail.
 */
extern uint64 bwt_retire_tree(BwtShared *shared);

#endif
