/*
 * key_overflow.h
 *	  Forms and decodes long keys, which end with a compressed row.
 */
#ifndef BWT_KEY_OVERFLOW_H
#define BWT_KEY_OVERFLOW_H

#include "bwtree_core/entry.h"
#include "src/key/key_desc.h"

static inline bool
bwt_is_long_key(uint32 len)
{
	return len > BWT_MAX_SHORT_KEY;
}

/*
 * Writes the key of any row, short or long, toasted or not, and returns its
 * length.  Leaks no memory.  Raises an error if the compressed row does not fit
 * in BW_MAX_KEY bytes.
 */
extern uint32 bwt_form_key_slow_path(BwtKeyDesc *desc, Relation index,
									 const Datum *values, const bool *isnull,
									 uint8 *key);

/*
 * As bwt_key_deform(), for a long key.  Allocates the values, which may be
 * compressed, in the current context.
 */
extern void bwt_deform_long_key(const BwtKeyDesc *desc, const uint8 *key,
								uint32 len, Datum *values, bool *isnull);

/*
 * Returns a stored key's full encoding and updates *len.  That is "key" itself
 * unless it is long, in which case the caller frees the result.  Raises an
 * error if a long key is corrupt.
 */
extern const uint8 *bwt_key_expand(BwtKeyDesc *desc, const uint8 *key,
								   uint32 *len);

/*
 * Computes the first BWT_MAX_SHORT_KEY bytes of a long key from the row that
 * follows them.  "arg" is the BwtKeyDesc.  Reads no catalog and leaks no
 * memory. Raises an error if the row is corrupt.
 */
extern void bwt_restore_long_key_prefix(void *arg, uint8 *key, uint32 len);

#endif
