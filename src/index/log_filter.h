/*
 * log_filter.h
 *	  Finds a key in an unapplied log without reading all of its pages.
 */
#ifndef BWT_LOG_FILTER_H
#define BWT_LOG_FILTER_H

#include "src/index/handle.h"
#include "src/index/log_replay.h"
#include "src/storage/log.h"

/*
 * Passes the entries of "log" that have the key fields "key" to "handler",
 * which must accept them.  Reads through "store", a copy of index->store.
 * Requires keys->filter_len.  Returns BWS_LOG_DONE or
 * BWS_LOG_FREED.
 */
extern BwsLogResult bwt_look_up_in_log(BwtIndex *index, const BwsStore *store,
									   const BwtUnappliedLog *log,
									   const uint8 *key, uint32 key_len,
									   BwsLogHandler handler, void *arg);

#endif
