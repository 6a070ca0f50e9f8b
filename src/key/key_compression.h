/*
 * key_compression.h
 *	  Decides which keys the runs try to compress.
 */
#ifndef BWT_KEY_COMPRESSION_H
#define BWT_KEY_COMPRESSION_H

#include "utils/relcache.h"

#include "src/key/key_desc.h"

/* Sets desc->compression.  desc->columns must be initialized. */
extern void bwt_init_key_compression(BwtKeyDesc *desc, Relation index);

/*
 * Returns false if the column types of "index" limit its rows to a size that is
 * not worth compressing.  This is an estimate, on which only the file's size
 * may depend.
 */
extern bool bwt_can_have_compressed_keys(const BwtKeyDesc *desc,
										 Relation index);

#endif
