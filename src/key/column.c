/*
 * column.c
 *	  Chooses a column's encoding, and encodes and compares its fields.
 */
#include "postgres.h"

#include <math.h>

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "bwtree_core/bytes.h"
#include "src/common/compat.h"
#include "src/key/codec/codec.h"
#include "src/key/codec/codec_datum.h"
#include "src/key/codec/codec_numeric.h"
#include "src/key/codec/codec_scalar.h"
#include "src/key/codec/codec_string.h"
#include "src/key/codec/field_io.h"
#include "src/key/column.h"

/*
 * Above this worst-case field size, counting a value's escapes is cheaper than
 * reserving space to escape every byte.
 */
#define LARGE_VALUE_SIZE 8192

/* From this length on, memcmp()'s vector loop outweighs the cost of its call.
 */
#define MIN_MEMCMP_SIZE 256

typedef enum CollationRule
{
	ANY_COLLATION,
	C_ORDER_ONLY,
	DETERMINISTIC_ONLY /* the comparator ignores collation, but "=" does not */
} CollationRule;

/* A comparator whose order an encoding reproduces. */
typedef struct KnownComparator
{
	Oid proc;
	int16 typlen;
	const BwtCodec *codec;
	CollationRule rule;
} KnownComparator;

static const KnownComparator known_comparators[] = {
	{F_BTINT2CMP, 2, &bwt_signed_codec, ANY_COLLATION},
	{F_BTINT4CMP, 4, &bwt_signed_codec, ANY_COLLATION},
	{F_BTINT8CMP, 8, &bwt_signed_codec, ANY_COLLATION},
	{F_CASH_CMP, 8, &bwt_signed_codec, ANY_COLLATION},
	{F_DATE_CMP, 4, &bwt_signed_codec, ANY_COLLATION},
	{F_TIME_CMP, 8, &bwt_signed_codec, ANY_COLLATION},
	{F_TIMESTAMP_CMP, 8, &bwt_signed_codec, ANY_COLLATION},
	{F_TIMESTAMPTZ_CMP, 8, &bwt_signed_codec, ANY_COLLATION},
	{F_BTBOOLCMP, 1, &bwt_unsigned_codec, ANY_COLLATION},
	{F_BTCHARCMP, 1, &bwt_unsigned_codec, ANY_COLLATION},
	{F_BTOIDCMP, 4, &bwt_unsigned_codec, ANY_COLLATION},
	{F_XID8CMP, 8, &bwt_unsigned_codec, ANY_COLLATION},
	{F_PG_LSN_CMP, 8, &bwt_unsigned_codec, ANY_COLLATION},
	{F_UUID_CMP, 16, &bwt_raw_codec, ANY_COLLATION},
	{F_MACADDR_CMP, 6, &bwt_raw_codec, ANY_COLLATION},
	{F_MACADDR8_CMP, 8, &bwt_raw_codec, ANY_COLLATION},
	{F_BTTIDCMP, 6, &bwt_tid_codec, ANY_COLLATION},
	{F_BTFLOAT4CMP, 4, &bwt_float_codec, ANY_COLLATION},
	{F_BTFLOAT8CMP, 8, &bwt_float_codec, ANY_COLLATION},
	{F_INTERVAL_CMP, 16, &bwt_interval_codec, ANY_COLLATION},
	{F_TIMETZ_CMP, 12, &bwt_timetz_codec, ANY_COLLATION},
	{F_NUMERIC_CMP, -1, &bwt_numeric_codec, ANY_COLLATION},
	{F_BYTEACMP, -1, &bwt_string_codec, ANY_COLLATION},
	{F_BTTEXTCMP, -1, &bwt_string_codec, C_ORDER_ONLY},
	{F_BTNAMECMP, NAMEDATALEN, &bwt_name_codec, C_ORDER_ONLY},
	{F_BPCHARCMP, -1, &bwt_bpchar_codec, C_ORDER_ONLY},
	{F_BTTEXT_PATTERN_CMP, -1, &bwt_string_codec, DETERMINISTIC_ONLY},
	{F_BTBPCHAR_PATTERN_CMP, -1, &bwt_bpchar_codec, DETERMINISTIC_ONLY},
};

static void
require_deterministic_collation(const BwtColumn *column)
{
	if (OidIsValid(column->collation) &&
		!get_collation_isdeterministic(column->collation))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("nondeterministic collations are not supported for the "
					   "pattern operator class of index \"%s\"",
					   column->index_name),
				errhint("Use the default operator class, or a deterministic "
						"collation."));
}

static const BwtCodec *
choose_codec(const BwtColumn *column)
{
	for (Size i = 0; i < lengthof(known_comparators); i++)
	{
		const KnownComparator *known = &known_comparators[i];

		if (known->proc != column->compare_proc ||
			known->typlen != column->typlen)
			continue;
		if (known->rule == DETERMINISTIC_ONLY)
			require_deterministic_collation(column);
		if (known->rule != C_ORDER_ONLY ||
			(OidIsValid(column->collation) &&
			 bwt_collation_is_c(column->collation)))
			return known->codec;
	}
	return &bwt_datum_codec;
}

static Oid
get_support_proc(const BwtColumn *column, Oid right_type, int16 number)
{
	return get_opfamily_proc(column->opfamily, column->opcintype, right_type,
							 number);
}

/* Whether values that the comparator finds equal have the same bytes. */
static bool
has_equal_images(const BwtColumn *column)
{
	Oid proc = get_support_proc(column, column->opcintype, BTEQUALIMAGE_PROC);

	/* Both report equal images, yet ignore trailing spaces or array bounds. */
	if (column->compare_proc == F_BPCHARCMP ||
		column->compare_proc == F_BTOIDVECTORCMP)
		return false;
	return OidIsValid(proc) &&
		   DatumGetBool(OidFunctionCall1Coll(
			   proc, column->collation, ObjectIdGetDatum(column->opcintype)));
}

static void
init_key_column(BwtColumn *column, Relation index, int attno)
{
	column->descending = (index->rd_indoption[attno] & INDOPTION_DESC) != 0;
	column->nulls_first =
		(index->rd_indoption[attno] & INDOPTION_NULLS_FIRST) != 0;
	column->opfamily = index->rd_opfamily[attno];
	column->opcintype = index->rd_opcintype[attno];
	column->collation = index->rd_indcollation[attno];
	column->compare_proc =
		get_support_proc(column, column->opcintype, BTORDER_PROC);
	if (!OidIsValid(column->compare_proc))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("operator class of column %d of index \"%s\" has no "
					   "comparison function",
					   attno + 1, column->index_name),
				errhint("Add support function %d to it.", BTORDER_PROC));
	column->sortsupport_proc =
		get_support_proc(column, column->opcintype, BTSORTSUPPORT_PROC);
	column->codec = choose_codec(column);
	column->bytewise = column->codec != &bwt_datum_codec;
	column->canonical = column->bytewise || has_equal_images(column);
	column->is_string = column->compare_proc == F_BTTEXTCMP ||
						column->compare_proc == F_BPCHARCMP;
	column->fallible = !column->bytewise && !column->is_string;
	column->xor_mask = column->bytewise && column->descending ? 0xFF : 0;
}

void
bwt_column_init(BwtColumn *column, Relation index, int attno,
				const char *index_name)
{
	Form_pg_attribute att = TupleDescAttr(RelationGetDescr(index), attno);

	Assert(attno >= 0 && attno < IndexRelationGetNumberOfAttributes(index));
	*column = (BwtColumn){
		.attno = (int16) attno,
		.typlen = att->attlen,
		.typbyval = att->attbyval,
		.typalign = att->attalign,
		.packable = get_typstorage(att->atttypid) != TYPSTORAGE_PLAIN,
		.codec = &bwt_datum_codec,
		.context = CurrentMemoryContext,
		.index_name = index_name,
	};
	if (attno < IndexRelationGetNumberOfKeyAttributes(index))
		init_key_column(column, index, attno);
	column->is_integer =
		column->codec == &bwt_signed_codec ||
		column->codec == &bwt_unsigned_codec ||
		(column->codec == &bwt_datum_codec && column->typbyval);
}

static uint8 *
reserve_bytes(StringInfo buf, Size max_size)
{
	if (max_size >= (Size) (buf->maxlen - buf->len))
		enlargeStringInfo(buf, (int) Min(max_size, MaxAllocSize));
	return (uint8 *) buf->data + buf->len;
}

static void
set_buffer_end(StringInfo buf, const uint8 *end)
{
	buf->len = (int) (end - (uint8 *) buf->data);
}

static void
append_value(const BwtColumn *column, StringInfo buf, Datum value)
{
	Pointer bytes = DatumGetPointer(value);
	Size max_size = bwt_get_max_field_size(column, value);

	if (column->typlen == -1 && max_size > LARGE_VALUE_SIZE)
		max_size = BWT_FIELD_OVERHEAD + VARSIZE(bytes) +
				   bwt_count_string_escapes(bytes, VARSIZE(bytes));
	set_buffer_end(buf,
				   bwt_put_field(column, value, reserve_bytes(buf, max_size)));
}

static void
append_toastable_value(const BwtColumn *column, StringInfo buf, Datum value)
{
	if (bwt_is_toasted(column, value))
	{
		struct varlena *detoasted = PG_DETOAST_DATUM_PACKED(value);

		append_value(column, buf, PointerGetDatum(detoasted));
		pfree(detoasted);
	}
	else
		append_value(column, buf, value);
}

void
bwt_column_append(const BwtColumn *column, StringInfo buf, Datum value,
				  bool isnull)
{
	if (isnull)
		appendStringInfoCharMacro(buf, (char) bwt_get_null_marker(column));
	else
		append_toastable_value(column, buf, value);
}

void
bwt_column_append_trailer(const BwtColumn *column, StringInfo buf, Datum value)
{
	Assert(!bwt_is_toasted(column, value));
	if (column->codec->put_trailer != NULL)
		set_buffer_end(
			buf, column->codec->put_trailer(
					 column, value, reserve_bytes(buf, BWT_FIELD_OVERHEAD)));
}

/* Appends a value of another type, whose encoding has the same order. */
static bool
append_with_codec(const BwtColumn *column, StringInfo buf, Datum value,
				  const BwtCodec *codec, int16 typlen)
{
	BwtColumn constant_column = {
		.typlen = typlen, .xor_mask = column->xor_mask, .codec = codec};

	append_toastable_value(&constant_column, buf, value);
	return true;
}

/* Returns false if the column's type cannot represent "value" exactly. */
static bool
append_float(const BwtColumn *column, StringInfo buf, float8 value)
{
	if (column->typlen == sizeof(float8))
		append_value(column, buf, Float8GetDatum(value));
	else if (isnan(value) || (float4) value == value)
		append_value(column, buf, Float4GetDatum((float4) value));
	else
		return false;
	return true;
}

bool
bwt_column_append_constant(BwtColumn *column, StringInfo buf, Datum value,
						   Oid type)
{
	if (!OidIsValid(type) || type == column->opcintype)
	{
		append_toastable_value(column, buf, value);
		return true;
	}
	if (!column->bytewise)
		return false;
	if (type != column->constant_type)
	{
		column->constant_proc = get_support_proc(column, type, BTORDER_PROC);
		column->constant_type = type;
	}
	switch (column->constant_proc)
	{
		case F_BTINT42CMP:
		case F_BTINT82CMP:
			return append_with_codec(column, buf, value, &bwt_signed_codec, 2);
		case F_BTINT24CMP:
		case F_BTINT84CMP:
			return append_with_codec(column, buf, value, &bwt_signed_codec, 4);
		case F_BTINT28CMP:
		case F_BTINT48CMP:
			return append_with_codec(column, buf, value, &bwt_signed_codec, 8);
		case F_BTFLOAT84CMP:
			return append_float(column, buf, DatumGetFloat4(value));
		case F_BTFLOAT48CMP:
			return append_float(column, buf, DatumGetFloat8(value));
		case F_BTNAMETEXTCMP:
			return append_with_codec(column, buf, value, &bwt_string_codec, -1);
		case F_BTTEXTNAMECMP:
			return append_with_codec(column, buf, value, &bwt_name_codec,
									 NAMEDATALEN);
		default:
			return false;
	}
}

Datum
bwt_column_decode(const BwtColumn *column, const uint8 *field, uint32 len)
{
	Assert(len > 0 && !bwt_field_is_null(field));
	if (column->bytewise && !column->typbyval)
		field = bwt_copy_with_padding(field, len);
	return column->codec->get(
		&(BwtFieldReader){field, field + len, column->xor_mask, column}, NULL);
}

static inline int
compare_bytes(const uint8 *a, const uint8 *b, uint32 len)
{
	return unlikely(len >= MIN_MEMCMP_SIZE) ? memcmp(a, b, len)
											: bw_bytes_compare(a, b, len);
}

int
bwt_column_compare(BwtColumn *column, const uint8 *a, uint32 a_len,
				   const uint8 *b, uint32 b_len)
{
	int result;

	if (column->bytewise)
		return compare_bytes(a, b, Min(a_len, b_len));
	if (bwt_field_is_null(a) || bwt_field_is_null(b))
		return a[0] - b[0];
	if (a_len == b_len && bw_bytes_compare(a, b, a_len) == 0)
		return 0;
	result = bwt_datum_compare(column, a, a_len, b, b_len);
	if (column->descending)
		INVERT_COMPARE_RESULT(result);
	return result;
}
