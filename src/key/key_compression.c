/*
 * key_compression.c
 *	  Decides which keys the runs try to compress.
 *
 * btree compresses a value of more than TOAST_INDEX_TARGET bytes.  The runs try
 * every key that could hold such a value, and spend no time on the others.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/key/codec/codec_string.h"
#include "src/key/key_compression.h"
#include "src/key/key_overflow.h"

/* A field may lack the value's header. */
#define MIN_COMPRESSED_KEY (TOAST_INDEX_TARGET - VARHDRSZ)

/*
 * The limit where a long char(n) value has a short field, without its trailing
 * spaces.  A shorter key is no larger than btree's compressed tuple.
 */
#define MIN_COMPRESSED_UNPADDED_KEY 48

/* Returns the maximum size of a value, or MaxAllocSize if there is none. */
static Size
get_max_value_size(Relation index, int attno)
{
	Form_pg_attribute att = TupleDescAttr(RelationGetDescr(index), attno);
	int32 size = att->attlen > 0
					 ? att->attlen
					 : type_maximum_size(att->atttypid, att->atttypmod);

	return size >= 0 ? (Size) size : MaxAllocSize;
}

void
bwt_init_key_compression(BwtKeyDesc *desc, Relation index)
{
	desc->compression =
		(BwsKeyCompression){.min_key_len = MIN_COMPRESSED_KEY,
							.redundant_prefix_len = BWT_MAX_SHORT_KEY,
							.restore_prefix = bwt_restore_long_key_prefix};
	for (int i = 0; i < desc->nkeyatts; i++)
	{
		/* The typmod of char(n) is the size of n single-byte characters. */
		if (desc->columns[i].codec == &bwt_bpchar_codec &&
			TupleDescAttr(RelationGetDescr(index), i)->atttypmod >
				(int32) TOAST_INDEX_TARGET)
			desc->compression.min_key_len = MIN_COMPRESSED_UNPADDED_KEY;
	}
}

bool
bwt_can_have_compressed_keys(const BwtKeyDesc *desc, Relation index)
{
	uint64 max_size = 0;

	for (int i = 0; i < desc->natts; i++)
		max_size += get_max_value_size(index, i);
	return max_size >= desc->compression.min_key_len;
}
