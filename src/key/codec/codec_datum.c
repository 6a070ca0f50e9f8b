/*
 * codec_datum.c
 *	  Fields that hold an unencoded value, which only the comparator orders.
 *
 * A value passed by value is written as an integer.  Any other is a marker and
 * its bytes, under the shortest header if it is a varlena.  None is inverted
 * for DESC.
 */
#include "postgres.h"

#include "access/tupmacs.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"
#include "utils/varlena.h"

#include "src/key/codec/codec_datum.h"
#include "src/key/codec/codec_scalar.h"
#include "src/key/codec/field_io.h"

#define NOT_NULL_MARKER 0x02

/* Resetting a context costs as much as comparing two short values. */
#define BYTES_PER_RESET 1024
#define MIN_BYTES_PER_CALL 64

/* For two fields together; see compare_long_strings(). */
#define LONG_STRINGS_SIZE 2048

/*
 * A comparator may raise an error, or re-enter this code through a query of its
 * own.  So each call detaches this state from the column, and a nested call
 * creates another.  While detached, "context" is a child of the caller's memory
 * context, which frees it after an error.
 */
typedef struct BwtComparator
{
	MemoryContext context;
	MemoryContext temp_context; /* for memory that calls leak */
	Size compared_bytes;		/* since temp_context was reset */
	SortSupportData sort;		/* used if it has a comparator */
	FmgrInfo function;
	bool is_leak_free; /* known to neither leak nor re-enter */
} BwtComparator;

static uint8 *
put_datum(const BwtColumn *column, Datum value, uint8 *dest)
{
	Pointer bytes = DatumGetPointer(value);
	Size len;

	if (column->typbyval)
		return bwt_signed_codec.put(column, value, dest);
	*dest++ = NOT_NULL_MARKER;
	if (column->typlen == -1 && VARATT_CAN_MAKE_SHORT(bytes))
	{
		len = VARATT_CONVERTED_SHORT_SIZE(bytes);
		SET_VARSIZE_SHORT(dest, len);
		memcpy(dest + VARHDRSZ_SHORT, VARDATA(bytes), len - VARHDRSZ_SHORT);
		return dest + len;
	}
	len = column->typlen > 0 ? (Size) column->typlen : VARSIZE_ANY(bytes);
	memcpy(dest, bytes, len);
	return dest + len;
}

static inline const uint8 *
skip_varlena(const uint8 *position, const uint8 *end)
{
	varattrib_4b header;

	if (position >= end || VARATT_IS_EXTERNAL(position))
		return NULL;
	if (VARATT_IS_SHORT(position))
		return bwt_skip_bytes(position, end, VARSIZE_SHORT(position));
	if (end - position < VARHDRSZ)
		return NULL;
	memcpy(&header, position, VARHDRSZ);
	if (VARATT_IS_COMPRESSED(&header) || VARSIZE(&header) < VARHDRSZ)
		return NULL;
	return bwt_skip_bytes(position, end, VARSIZE(&header));
}

static inline const uint8 *
skip_datum(const BwtColumn *column, const uint8 *field, const uint8 *end)
{
	if (column->typbyval)
		return bwt_skip_int(field, end, 0);
	if (column->typlen > 0)
		return bwt_skip_bytes(field + 1, end, column->typlen);
	return skip_varlena(field + 1, end);
}

/* The value is copied only if its type needs that. */
static inline Datum
get_datum(BwtFieldReader *field, BwtFieldReader *trailer)
{
	const BwtColumn *column = field->column;
	const uint8 *bytes = field->position + 1;
	Size len;

	if (column->typbyval)
		return bwt_get_integer(field, NULL);
	field->position = skip_datum(column, field->position, field->end);
	if (field->position == NULL)
		bwt_report_corrupt_key(
			column,
			"expected a complete value, but found a truncated or invalid one");
	len = field->position - bytes;

	if (column->typlen == -1 && VARATT_IS_SHORT(bytes))
	{
		if (column->packable)
			return PointerGetDatum(bytes);
		return PointerGetDatum(PG_DETOAST_DATUM(PointerGetDatum(bytes)));
	}
	if (column->typlen > 0 && column->typalign == TYPALIGN_CHAR)
		return PointerGetDatum(bytes);
	return PointerGetDatum(memcpy(bwt_value_alloc(field, len), bytes, len));
}

const BwtCodec bwt_datum_codec = {BWT_ENCODING_DATUM, put_datum, NULL,
								  skip_datum, get_datum};

static BwtComparator *
create_comparator(const BwtColumn *column)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "bwtree comparator", ALLOCSET_SMALL_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(context);
	BwtComparator *comparator = palloc0(sizeof(BwtComparator));

	comparator->context = context;
	comparator->temp_context = AllocSetContextCreate(
		context, "bwtree comparison", ALLOCSET_DEFAULT_SIZES);
	comparator->sort.ssup_cxt = context;
	comparator->sort.ssup_collation = column->collation;
	if (OidIsValid(column->sortsupport_proc))
		OidFunctionCall1(column->sortsupport_proc,
						 PointerGetDatum(&comparator->sort));
	if (comparator->sort.comparator == NULL)
		fmgr_info(column->compare_proc, &comparator->function);
	else
		comparator->is_leak_free =
			column->sortsupport_proc == F_BTTEXTSORTSUPPORT ||
			column->sortsupport_proc == F_BPCHAR_SORTSUPPORT;
	MemoryContextSwitchTo(old_context);
	return comparator;
}

static BwtComparator *
acquire_comparator(BwtColumn *column)
{
	BwtComparator *comparator = column->comparator;

	if (comparator == NULL)
		return create_comparator(column);
	column->comparator = NULL;
	MemoryContextSetParent(comparator->context, CurrentMemoryContext);
	return comparator;
}

static void
release_comparator(BwtColumn *column, BwtComparator *comparator)
{
	if (column->comparator != NULL)
	{
		MemoryContextDelete(comparator->context);
		return;
	}
	if (comparator->compared_bytes >= BYTES_PER_RESET)
	{
		MemoryContextReset(comparator->temp_context);
		comparator->compared_bytes = 0;
	}
	MemoryContextSetParent(comparator->context, column->context);
	column->comparator = comparator;
}

/* Returns the bytes of a string field that its comparator reads. */
static char *
get_compared_bytes(const BwtColumn *column, const uint8 *field,
				   uint32 field_len, int *len)
{
	uint32 offset =
		VARATT_IS_SHORT(field + 1) ? BWT_SHORT_STRING_OFFSET : 1 + VARHDRSZ;
	char *bytes = (char *) field + offset;

	*len = (int) (field_len - offset);
	if (column->compare_proc == F_BPCHARCMP)
		*len = bpchartruelen(bytes, *len);
	return bytes;
}

/*
 * Compares two string fields in place.  The general path copies each value to
 * align it, and sort support copies it again, which for long strings usually
 * costs more than the comparison.
 */
static pg_noinline int
compare_long_strings(const BwtColumn *column, const uint8 *a, uint32 a_len,
					 const uint8 *b, uint32 b_len)
{
	int left_len;
	int right_len;
	const char *left = get_compared_bytes(column, a, a_len, &left_len);
	const char *right = get_compared_bytes(column, b, b_len, &right_len);

	Assert(column->is_string && column->typlen == -1);
	return varstr_cmp(left, left_len, right, right_len, column->collation);
}

int
bwt_datum_compare(BwtColumn *column, const uint8 *a, uint32 a_len,
				  const uint8 *b, uint32 b_len)
{
	BwtComparator *comparator = column->comparator;
	MemoryContext old_context;
	Datum left;
	Datum right;
	int result;

	Assert(!column->bytewise);
	Assert(!bwt_field_is_null(a) && !bwt_field_is_null(b));

	/* Short strings, the common case, need no copy and no context switch. */
	if (comparator != NULL && comparator->is_leak_free &&
		VARATT_IS_SHORT(a + 1) && VARATT_IS_SHORT(b + 1))
		return comparator->sort.comparator(
			PointerGetDatum(a + 1), PointerGetDatum(b + 1), &comparator->sort);

	if (column->is_string && a_len + b_len > LONG_STRINGS_SIZE)
		return compare_long_strings(column, a, a_len, b, b_len);

	comparator = acquire_comparator(column);
	old_context = MemoryContextSwitchTo(comparator->temp_context);
	left = get_datum(&(BwtFieldReader){a, a + a_len, 0, column}, NULL);
	right = get_datum(&(BwtFieldReader){b, b + b_len, 0, column}, NULL);
	if (comparator->sort.comparator != NULL)
		result = comparator->sort.comparator(left, right, &comparator->sort);
	else
		result = DatumGetInt32(FunctionCall2Coll(
			&comparator->function, column->collation, left, right));
	MemoryContextSwitchTo(old_context);
	comparator->compared_bytes += Max(a_len + b_len, MIN_BYTES_PER_CALL);
	release_comparator(column, comparator);
	return result;
}
