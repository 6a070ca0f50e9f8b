/*
 * key.c
 *	  Forms, deforms and compares keys.
 *
 * Keys are ordered by their key columns, then by the bytes of their full
 * encodings, and last by their stored bytes, which can still differ because a
 * long row does not always compress the same way.
 */
#include "postgres.h"

#include "utils/rel.h"

#include "src/key/codec/codec.h"
#include "src/key/codec/codec_datum.h"
#include "src/key/codec/field.h"
#include "src/key/codec/field_io.h"
#include "src/key/column.h"
#include "src/key/key.h"
#include "src/key/key_compression.h"
#include "src/key/key_fields.h"
#include "src/key/key_overflow.h"

static uint8 *
put_trailers(const BwtKeyDesc *desc, const Datum *values, const bool *isnull,
			 uint8 *dest)
{
	for (int i = 0; i < desc->nkeyatts; i++)
	{
		const BwtColumn *column = &desc->columns[i];

		if (!isnull[i] && column->codec->put_trailer != NULL)
			dest = column->codec->put_trailer(column, values[i], dest);
	}
	return dest;
}

/* The fast path: encodes a short, untoasted row directly into "key". */
static inline uint32
form_key(BwtKeyDesc *desc, Relation index, const Datum *values,
		 const bool *isnull, uint8 *key)
{
	uint8 *dest = key;
	Size max_size = desc->natts; /* one byte for each possible NULL */

	for (int i = 0; i < desc->natts; i++)
	{
		const BwtColumn *column = &desc->columns[i];

		if (isnull[i])
		{
			*dest++ = bwt_get_null_marker(column);
			continue;
		}
		max_size += bwt_get_max_field_size(column, values[i]);
		if (unlikely(max_size > BW_MAX_KEY ||
					 bwt_is_toasted(column, values[i])))
			return bwt_form_key_slow_path(desc, index, values, isnull, key);
		dest = bwt_put_field(column, values[i], dest);
	}
	if (desc->has_payload)
		dest = put_trailers(desc, values, isnull, dest);
	if (unlikely(bwt_is_long_key(dest - key)))
		return bwt_form_key_slow_path(desc, index, values, isnull, key);
	return (uint32) (dest - key);
}

/*
 * Compares each fallible field with itself, to raise any comparator error now.
 * An insert may perform no comparison, so a value that cannot be compared, such
 * as an array of json, would otherwise be stored and fail every later flush.
 */
static pg_noinline void
check_comparability(BwtKeyDesc *desc, const uint8 *key, uint32 len)
{
	BwtFields fields;

	bwt_fields_split(&fields, desc, key, len, desc->nkeyatts);
	for (int i = 0; i < desc->nkeyatts; i++)
	{
		BwtColumn *column = &desc->columns[i];
		const uint8 *field = bwt_get_field_start(&fields, i);
		uint32 field_len = bwt_get_field_length(&fields, i);

		if (column->fallible && !bwt_field_is_null(field))
			bwt_datum_compare(column, field, field_len, field, field_len);
	}
	bwt_fields_free(&fields);
}

uint32
bwt_key_form(BwtKeyDesc *desc, Relation index, const Datum *values,
			 const bool *isnull, uint8 key[BW_MAX_KEY])
{
	uint32 len = form_key(desc, index, values, isnull, key);

	if (desc->has_fallible)
		check_comparability(desc, key, len);
	return len;
}

/*
 * Returns the end of the first "count" fields, or NULL if it is past "end".
 * Unlike bwt_fields_split(), accepts a bound or the prefix of a long key, in
 * which a field may be incomplete.
 */
static inline const uint8 *
skip_fields(const BwtKeyDesc *desc, int count, const uint8 *position,
			const uint8 *end)
{
	for (int i = 0; i < count && position != NULL; i++)
		position = bwt_skip_field(&desc->columns[i], position, end);
	return position;
}

void
bwt_key_deform(BwtKeyDesc *desc, const uint8 *key, uint32 len, Datum *values,
			   bool *isnull)
{
	BwtFieldReader field = {.column = desc->columns};
	BwtFieldReader trailer = {.column = &desc->columns[desc->natts - 1]};

	if (unlikely(bwt_is_long_key(len)))
	{
		bwt_deform_long_key(desc, key, len, values, isnull);
		return;
	}
	field.position = bwt_copy_with_padding(key, len);
	field.end = trailer.end = field.position + len;
	for (int i = 0; i < desc->natts; i++, field.column++)
	{
		field.xor_mask = field.column->xor_mask;
		isnull[i] = bwt_read_null_marker(&field);
		values[i] =
			isnull[i] ? (Datum) 0 : field.column->codec->get(&field, &trailer);
	}
}

bool
bwt_key_has_null(BwtKeyDesc *desc, const uint8 *key, uint32 len)
{
	BwtFields fields;
	int field_count = desc->nkeyatts;
	bool found = false;

	if (field_count == 1 && len > 0)
		return bwt_field_is_null(key);
	bwt_fields_split(&fields, desc, key, len, field_count);
	for (int i = 0; i < field_count && !found; i++)
		found = bwt_field_is_null(bwt_get_field_start(&fields, i));
	bwt_fields_free(&fields);
	return found;
}

/* Whether the rest of a bound is BWT_VALUES_FIRST or BWT_VALUES_LAST. */
static inline bool
is_range_marker(const uint8 *rest, uint32 len)
{
	return len == 1 && bwt_is_escape_prefix(*rest);
}

/* Compares the key fields of two encodings; "a" may have fewer than "b". */
static int
compare_fields(BwtKeyDesc *desc, const uint8 *a, uint32 a_len, const uint8 *b,
			   uint32 b_len)
{
	for (int i = 0; i < desc->nkeyatts && a_len > 0; i++)
	{
		BwtColumn *column = &desc->columns[i];
		uint32 b_field_len = bwt_measure_field(column, b, b_len);
		uint32 a_field_len;
		int result;

		if (is_range_marker(a, a_len))
			return *a - *b;
		a_field_len = bwt_measure_field(column, a, a_len);
		result = bwt_column_compare(column, a, a_field_len, b, b_field_len);
		if (result != 0)
			return result;
		a += a_field_len;
		a_len -= a_field_len;
		b += b_field_len;
		b_len -= b_field_len;
	}
	return 0;
}

static inline void
free_expanded_key(const uint8 *expanded, const uint8 *key)
{
	if (expanded != key)
		pfree(unconstify(uint8 *, expanded));
}

/* A BwCompareFn whose "probe" is the fields of a bound. */
static int
compare_bound(void *arg, const uint8 *probe, uint32 probe_len, const uint8 *key,
			  uint32 key_len)
{
	const uint8 *fields;
	int result;

	if (!bwt_is_long_key(key_len))
		return compare_fields(arg, probe, probe_len, key, key_len);
	fields = bwt_key_expand(arg, key, &key_len);
	result = compare_fields(arg, probe, probe_len, fields, key_len);
	free_expanded_key(fields, key);
	return result;
}

/* A BwCompareFn whose "probe" is a stored key.  Ignores the payload. */
static int
compare_key_columns(void *arg, const uint8 *probe, uint32 probe_len,
					const uint8 *key, uint32 key_len)
{
	const uint8 *fields = bwt_key_expand(arg, probe, &probe_len);
	int result = compare_bound(arg, fields, probe_len, key, key_len);

	free_expanded_key(fields, probe);
	return result;
}

static inline int
compare_encodings(BwtKeyDesc *desc, const uint8 *a, uint32 a_len,
				  const uint8 *b, uint32 b_len)
{
	int result = compare_fields(desc, a, a_len, b, b_len);

	return result != 0 ? result : memcmp(a, b, Min(a_len, b_len));
}

static pg_noinline int
compare_long_keys(BwtKeyDesc *desc, const uint8 *a, uint32 a_len,
				  const uint8 *b, uint32 b_len)
{
	int stored_order = memcmp(a, b, Min(a_len, b_len));
	const uint8 *a_fields;
	const uint8 *b_fields;
	int result;

	if (stored_order == 0)
		return 0;
	a_fields = bwt_key_expand(desc, a, &a_len);
	b_fields = bwt_key_expand(desc, b, &b_len);
	result = compare_encodings(desc, a_fields, a_len, b_fields, b_len);
	free_expanded_key(a_fields, a);
	free_expanded_key(b_fields, b);
	return result != 0 ? result : stored_order;
}

/* The BwCompareFn of desc->order; "a" and "b" are stored keys. */
static int
compare_keys(void *arg, const uint8 *a, uint32 a_len, const uint8 *b,
			 uint32 b_len)
{
	if (bwt_is_long_key(a_len) || bwt_is_long_key(b_len))
		return compare_long_keys(arg, a, a_len, b, b_len);
	return compare_encodings(arg, a, a_len, b, b_len);
}

/*
 * memcmp orders the fields of the leading bytewise columns and a range marker
 * after them, but no more than the BWT_MAX_SHORT_KEY bytes that a long key
 * stores uncompressed.  compare_bound() decides the rest.
 */
BwBound
bwt_make_key_bound(BwtKeyDesc *desc, const uint8 *fields, uint32 len,
				   uint64 side)
{
	uint32 memcmp_prefix_length = len;

	Assert(side == BW_TID_BEFORE_ALL || side == BW_TID_AFTER_ALL);
	if (desc->nbytewise < desc->nkeyatts)
	{
		const uint8 *end =
			skip_fields(desc, desc->nbytewise, fields, fields + len);

		if (end != NULL && !is_range_marker(end, fields + len - end))
			memcmp_prefix_length = (uint32) (end - fields);
	}
	if (bwt_is_long_key(memcmp_prefix_length))
		memcmp_prefix_length = BWT_MAX_SHORT_KEY;
	else if (memcmp_prefix_length == len)
		memcmp_prefix_length = BW_MEMCMP_ALL_BYTES;
	return (BwBound){
		fields, len, side, {compare_bound, desc, memcmp_prefix_length}};
}

/*
 * Returns the length of the key fields, or 0 if they may extend past the first
 * BWT_MAX_SHORT_KEY bytes.
 */
static inline uint32
measure_key_fields(const BwtKeyDesc *desc, const uint8 *key, uint32 len)
{
	const uint8 *end;

	if (!desc->has_payload)
		return bwt_is_long_key(len) ? 0 : len;
	end = skip_fields(desc, desc->nkeyatts, key,
					  key + Min(len, BWT_MAX_SHORT_KEY));
	return end != NULL ? (uint32) (end - key) : 0;
}

void
bwt_get_equal_key_bounds(BwtKeyDesc *desc, const uint8 *key, uint32 len,
						 BwBound *lower, BwBound *upper)
{
	uint32 fields_len = measure_key_fields(desc, key, len);

	if (fields_len > 0)
		*lower = bwt_make_key_bound(desc, key, fields_len, BW_TID_BEFORE_ALL);
	else
		*lower = (BwBound){
			key,
			len,
			BW_TID_BEFORE_ALL,
			{compare_key_columns, desc, desc->order.memcmp_prefix_length}};
	*upper = *lower;
	upper->tid = BW_TID_AFTER_ALL;
}

/* The BwsFilterLenFn of an index whose key columns are all canonical. */
static uint32
get_filter_length(void *arg, const uint8 *key, uint32 len)
{
	uint32 fields_len = measure_key_fields(arg, key, len);

	return fields_len > 0 ? fields_len : Min(len, BWT_MAX_SHORT_KEY);
}

static bool
can_have_long_keys(const BwtKeyDesc *desc)
{
	Size max_size = 0;

	for (int i = 0; i < desc->natts; i++)
	{
		if (desc->columns[i].typlen <= 0)
			return true;
		max_size += bwt_get_max_field_size(&desc->columns[i], (Datum) 0);
	}
	return max_size > BWT_MAX_SHORT_KEY;
}

static uint32
compute_memcmp_prefix_length(const BwtKeyDesc *desc)
{
	/* A field can be as short as one byte. */
	if (desc->nbytewise < desc->nkeyatts)
		return desc->nbytewise;
	return can_have_long_keys(desc) ? BWT_MAX_SHORT_KEY : BW_MEMCMP_ALL_BYTES;
}

BwtKeyDesc *
bwt_key_desc_create(Relation index)
{
	BwtKeyDesc *desc = palloc0(sizeof(BwtKeyDesc));
	const char *name = pstrdup(RelationGetRelationName(index));

	desc->natts = IndexRelationGetNumberOfAttributes(index);
	desc->nkeyatts = IndexRelationGetNumberOfKeyAttributes(index);
	desc->columns = palloc(desc->natts * sizeof(BwtColumn));
	desc->filter_len = get_filter_length;
	for (int i = 0; i < desc->natts; i++)
	{
		BwtColumn *column = &desc->columns[i];

		bwt_column_init(column, index, i, name);
		desc->encodings[i] = column->codec->encoding;
		if (column->bytewise && desc->nbytewise == i)
			desc->nbytewise++;
		if (i < desc->nkeyatts && !column->canonical)
			desc->filter_len = NULL;
		desc->has_payload |= column->codec->put_trailer != NULL;
		desc->has_fallible |= column->fallible;
	}
	desc->has_payload |= desc->natts > desc->nkeyatts;
	desc->columns[desc->natts - 1].ends_key = !desc->has_payload;
	desc->order =
		(BwOrder){compare_keys, desc, compute_memcmp_prefix_length(desc)};
	bwt_init_key_compression(desc, index);
	return desc;
}
