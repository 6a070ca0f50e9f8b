/*
 * read.h
 *	  Reads a range from all the runs at once.
 */
#ifndef BWS_READ_H
#define BWS_READ_H

#include "bwtree_core/entry.h"
#include "src/storage/store.h"

/*
 * Copies the entries between lower and upper to the empty entry_buffer, in the
 * given direction and without duplicates.  Returns false if the buffer filled
 * up before the range was exhausted.  Implements the read callback of the
 * tree's backing store.  Skips hidden entries, and sets *hidden_count to their
 * number.
 *
 * If point_len is not 0, every entry in the range begins with the first
 * point_len bytes of point_key, which must be the bytes that the Bloom filters
 * hash.
 *
 * Needs no lock: it restarts if a manifest update frees a page that it needs.
 * Calls the comparator, with no buffer locked.
 */
extern bool bws_read_runs(const BwsStore *store, const BwBound *lower,
						  const BwBound *upper, BwDirection direction,
						  const uint8 *point_key, uint32 point_len,
						  BwEntryBuffer *entry_buffer, uint64 *hidden_count);

#endif
