/*
 * run_compress.h
 *	  Compresses and decompresses the key of a compressed group.
 */
#ifndef BWS_RUN_COMPRESS_H
#define BWS_RUN_COMPRESS_H

#include "common/pg_lzcompress.h"

#include "bwtree_core/entry.h"
#include "src/storage/run/run_format.h"
#include "src/storage/store.h"

typedef struct BwsCompressedKey
{
	BwsGroupEncoding encoding; /* one that bws_encoding_is_compressed() */
	uint32 key_len;			   /* after decompression */
	uint32 len;				   /* from 1 to key_len - 1 */
	const uint8 *bytes;
} BwsCompressedKey;

/* The state for compressing the keys of one run; initially zeroed. */
typedef struct BwsCompressor
{
	uint32 failure_count; /* consecutive keys that pglz could not compress */
	uint32 skip_count;	  /* keys to reject before trying pglz again */
	uint8 buffer[PGLZ_MAX_OUTPUT(BW_MAX_KEY)];
} BwsCompressor;

/*
 * Sets *compressed to the key of entry, valid until the next call.  Returns
 * false if the key is incompressible, or if many preceding keys were.  Cannot
 * fail.
 */
extern bool bws_compress_key(const BwsStore *store, BwsCompressor *compressor,
							 const BwEntry *entry,
							 BwsCompressedKey *compressed);

/*
 * Writes the compressed->key_len bytes of the original key, or reports
 * corruption.  compressed->bytes is in page.  Calls no comparator, so page may
 * be locked.
 */
extern void bws_decompress_key(const BwsStore *store, const char *page,
							   const BwsCompressedKey *compressed,
							   uint8 key[BW_MAX_KEY]);

#endif
