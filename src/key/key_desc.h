/*
 * key_desc.h
 *	  Describes the keys of one index.
 */
#ifndef BWT_KEY_DESC_H
#define BWT_KEY_DESC_H

#include "bwtree_core/entry.h"
#include "src/key/codec/field.h"
#include "src/storage/store.h"

/* A key of more bytes than this is a long key; see key.h. */
#define BWT_MAX_SHORT_KEY 1024

/* Holds no pointer into the relcache entry, so it survives invalidations. */
typedef struct BwtKeyDesc
{
	int natts;
	int nkeyatts;
	BwOrder order;					 /* of full keys; "arg" is this struct */
	uint8 encodings[INDEX_MAX_KEYS]; /* as the metapage records them */

	/*
	 * Returns the length of a key's key fields, at most BWT_MAX_SHORT_KEY.
	 * NULL unless rows with equal key columns always have identical key fields.
	 */
	BwsFilterLenFn filter_len;
	BwsKeyCompression compression;

	BwtColumn *columns;
	int nbytewise;	   /* number of leading key columns that memcmp orders */
	bool has_fallible; /* some column is "fallible" */
	bool has_payload;  /* whether anything can follow the key fields */
} BwtKeyDesc;

#endif
