/*
 * tree_stream.h
 *	  Streams the entries of a tree, without reading its backing store.
 */
#ifndef BWT_TREE_STREAM_H
#define BWT_TREE_STREAM_H

#include "bwtree_core/cursor.h"
#include "src/index/handle.h"
#include "src/sort/stream.h"

/*
 * Returns the tree's entries in order, as a reference stream for sorting
 * "log_bytes" of the log; or NULL if reading the tree would cost more than it
 * saves.  The stream ends early if the tree is dropped.  Free it with pfree().
 */
extern BwsStream *bwt_create_reference_stream(BwtIndex *index,
											  uint64 log_bytes);

/* Returns a store with no entries, for a cursor that reads the tree alone. */
extern BwBackingStore bwt_make_empty_store(void);

#endif
