/*
 * build_format.c
 *	  Chooses the format version of a new index file.
 */
#include "postgres.h"

#include "src/am/build/build_format.h"
#include "src/common/extension_version.h"
#include "src/key/key_compression.h"

/* A file reaches BWS_FORMAT_DEAD_SETS only with its first set. */
BwsFormatVersion
bwt_choose_format_version(Relation index, const BwtKeyDesc *keys)
{
	if (bwt_can_have_compressed_keys(keys, index) &&
		bwt_is_extension_at_least(0, 2))
		return BWS_FORMAT_COMPRESSED_KEYS;
	return BWS_FORMAT_INITIAL;
}
