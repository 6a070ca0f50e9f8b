/*
 * store.h
 *	  The handle of an index file, which holds a short log and a few sorted
 *	  runs.
 *
 * The caller provides two locks: the log lock, held to append, and the
 * compaction lock, held for one call of any function that changes the manifest.
 * Readers need neither.  The store asserts that the log lock is held where it
 * is required, but has no access to the compaction lock.  Outside the file the
 * store keeps only hints: verified checksums, buffer hints and hit rates.
 * docs/file-format.md describes the format.
 *
 * Every function of this layer that reads a page can raise an I/O error or
 * report corruption, and every function that writes one can fail on a full
 * disk.  The headers mention only other failures.
 */
#ifndef BWS_STORE_H
#define BWS_STORE_H

#include "storage/bufmgr.h"
#include "storage/lwlock.h"

#include "bwtree_core/entry.h"

/* Returns the number of leading bytes of key that the Bloom filters hash. */
typedef uint32 (*BwsFilterLenFn)(void *arg, const uint8 *key, uint32 len);

/* Which keys the runs compress, from BWS_FORMAT_COMPRESSED_KEYS on. */
typedef struct BwsKeyCompression
{
	uint32 min_key_len; /* shorter keys are never compressed */

	/*
	 * If a key is longer than redundant_prefix_len, restore_prefix() computes
	 * that many leading bytes from the rest, or raises an error if the rest is
	 * corrupt.  It takes order.arg, and may be called under a buffer lock.
	 */
	uint32 redundant_prefix_len;
	void (*restore_prefix)(void *arg, uint8 *key, uint32 len);
} BwsKeyCompression;

typedef struct BwsStore
{
	Relation rel;
	BwOrder order;
	BwsFilterLenFn filter_len;	   /* takes order.arg; NULL for no filters */
	LWLock *log_lock;			   /* NULL while the file is being built */
	BufferAccessStrategy strategy; /* NULL for the default */
	bool always_verify_checksums;  /* verify at every page access */
	BwsKeyCompression compression; /* required to read or write data pages */
} BwsStore;

#endif
