/*
 * key_overflow.c
 *	  Forms and decodes long keys, which end with a compressed row.
 *
 * Each column of the row is a length, or a NULL marker, and that many bytes.
 * Values are compressed exactly when an index tuple's would be, and
 * fixed-length ones lose their trailing zeros, since btree stores a name
 * without them.  So a packed row exceeds btree's tuple by at most
 * COLUMN_OVERHEAD bytes a column.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heaptoast.h"
#include "access/toast_internals.h"
#include "access/tupmacs.h"
#include "fmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/common/compat.h"
#include "src/key/codec/codec.h"
#include "src/key/codec/field.h"
#include "src/key/codec/field_io.h"
#include "src/key/column.h"
#include "src/key/key_overflow.h"

#define MAX_ROW_SIZE (BW_MAX_KEY - BWT_MAX_SHORT_KEY)

/* The length prefix, and a varlena header that btree would have shortened. */
#define COLUMN_OVERHEAD (3 + VARHDRSZ - VARHDRSZ_SHORT)

/* LZ4's limit, which exceeds pglz's. */
#define MAX_COMPRESSION_RATIO 255

/* btree fits three tuples on a page. */
static_assert(BLCKSZ / 3 + INDEX_MAX_KEYS * COLUMN_OVERHEAD <= MAX_ROW_SIZE,
			  "a row that btree accepts might not fit a key");

static struct varlena *
compress_value(Form_pg_attribute att, Datum value)
{
	struct varlena *stored = (struct varlena *) DatumGetPointer(value);
	Datum compressed;

	if (VARATT_IS_EXTERNAL(stored))
		stored = detoast_external_attr(stored);
	if (VARATT_IS_EXTENDED(stored) || VARSIZE(stored) <= TOAST_INDEX_TARGET ||
		(att->attstorage != TYPSTORAGE_EXTENDED &&
		 att->attstorage != TYPSTORAGE_MAIN))
		return stored;
	compressed =
		toast_compress_datum(PointerGetDatum(stored), att->attcompression);
	if (DatumGetPointer(compressed) == NULL)
		return stored;
	return (struct varlena *) DatumGetPointer(compressed);
}

static const char *
get_value_bytes(Form_pg_attribute att, Datum value, Size *len)
{
	char *bytes;

	if (att->attlen == -1)
	{
		bytes = (char *) compress_value(att, value);
		*len = VARSIZE_ANY(bytes);
		return bytes;
	}
	if (att->attbyval)
	{
		bytes = palloc(sizeof(Datum));
		store_att_byval(bytes, value, att->attlen);
	}
	else
		bytes = DatumGetPointer(value);
	*len = att->attlen;
	while (*len > 0 && bytes[*len - 1] == 0)
		(*len)--;
	return bytes;
}

/*
 * Packs "values" into "row" and returns its length, or raises an error if that
 * would exceed MAX_ROW_SIZE.  Leaks memory in the current context.
 */
static uint32
pack_row(const BwtKeyDesc *desc, Relation index, const Datum *values,
		 const bool *isnull, uint8 row[MAX_ROW_SIZE])
{
	Size size = 0;

	for (int i = 0; i < desc->natts; i++)
	{
		uint8 header[BWT_FIELD_OVERHEAD] = {BWT_NULL_FIRST};
		Size header_len = 1;
		const char *bytes = "";
		Size len = 0;

		if (!isnull[i])
		{
			bytes = get_value_bytes(TupleDescAttr(RelationGetDescr(index), i),
									values[i], &len);
			header_len = bwt_put_uint(header, len) - header;
		}
		if (size + header_len + len <= MAX_ROW_SIZE)
		{
			memcpy(row + size, header, header_len);
			memcpy(row + size + header_len, bytes, len);
		}
		size += header_len + len;
	}
	if (size > MAX_ROW_SIZE)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("index row size %zu exceeds bwtree maximum %d for index "
					   "\"%s\"",
					   size, MAX_ROW_SIZE, RelationGetRelationName(index)),
				errhint("The limit applies after compression. Consider "
						"indexing a hash of the value."));
	return (uint32) size;
}

static Datum
unpack_value(BwtFieldReader *reader)
{
	const BwtColumn *column = reader->column;
	Size len = (Size) bwt_get_int(reader);
	const uint8 *bytes = bwt_read_field_bytes(reader, len);
	char *copy = palloc0(Max(len, (Size) Max(column->typlen, VARHDRSZ)));

	memcpy(copy, bytes, len);
	if (column->typlen > 0)
		return fetch_att(copy, column->typbyval, column->typlen);
	if (len == 0 || VARATT_IS_EXTERNAL(copy) || VARSIZE_ANY(copy) != len ||
		(!VARATT_IS_SHORT(copy) &&
		 len < (VARATT_IS_COMPRESSED(copy) ? VARHDRSZ_COMPRESSED : VARHDRSZ)))
		bwt_report_corrupt_key(column,
							   "expected a varlena of %zu bytes, but found an "
							   "invalid header or another size",
							   len);
	return PointerGetDatum(copy);
}

void
bwt_deform_long_key(const BwtKeyDesc *desc, const uint8 *key, uint32 len,
					Datum *values, bool *isnull)
{
	BwtFieldReader reader = {key + BWT_MAX_SHORT_KEY, key + len, 0, NULL};

	Assert(bwt_is_long_key(len));
	for (int i = 0; i < desc->natts; i++)
	{
		reader.column = &desc->columns[i];
		isnull[i] =
			reader.position < reader.end && bwt_field_is_null(reader.position);
		reader.position += isnull[i];
		values[i] = isnull[i] ? (Datum) 0 : unpack_value(&reader);
	}
}

/* Switches to a new temporary context, and returns the previous context. */
static MemoryContext
enter_temp_context(void)
{
	return MemoryContextSwitchTo(AllocSetContextCreate(
		CurrentMemoryContext, "bwtree long key", ALLOCSET_DEFAULT_SIZES));
}

static void
leave_temp_context(MemoryContext old_context)
{
	MemoryContextDelete(MemoryContextSwitchTo(old_context));
}

/* Encodes a row of any length, leaking memory in the current context. */
static void
encode_row(const BwtKeyDesc *desc, const Datum *values, const bool *isnull,
		   StringInfo buf)
{
	Datum detoasted[INDEX_MAX_KEYS] = {};

	for (int i = 0; i < desc->natts; i++)
	{
		detoasted[i] = values[i];
		if (!isnull[i] && bwt_is_toasted(&desc->columns[i], values[i]))
			detoasted[i] = PointerGetDatum(PG_DETOAST_DATUM_PACKED(values[i]));
		bwt_column_append(&desc->columns[i], buf, detoasted[i], isnull[i]);
	}
	for (int i = 0; i < desc->nkeyatts; i++)
		if (!isnull[i])
			bwt_column_append_trailer(&desc->columns[i], buf, detoasted[i]);
}

pg_noinline uint32
bwt_form_key_slow_path(BwtKeyDesc *desc, Relation index, const Datum *values,
					   const bool *isnull, uint8 *key)
{
	MemoryContext old_context = enter_temp_context();
	StringInfoData buf;
	uint32 len;

	initStringInfo(&buf);
	encode_row(desc, values, isnull, &buf);
	len = Min(buf.len, BWT_MAX_SHORT_KEY);
	memcpy(key, buf.data, len);
	if (bwt_is_long_key(buf.len))
		len += pack_row(desc, index, values, isnull, key + len);
	leave_temp_context(old_context);
	return len;
}

/*
 * Decompresses a value from a stored row.  The server would trust its header,
 * and report corrupt data without naming the index.
 */
static Datum
decompress_value(const BwtColumn *column, struct varlena *compressed)
{
	MemoryContext context = CurrentMemoryContext;
	uint32 method = VARDATA_COMPRESSED_GET_COMPRESS_METHOD(compressed);
	uint32 size = VARDATA_COMPRESSED_GET_EXTSIZE(compressed);
	struct varlena *volatile value = NULL;

	if ((method != TOAST_PGLZ_COMPRESSION_ID &&
		 method != TOAST_LZ4_COMPRESSION_ID) ||
		size > MAX_COMPRESSION_RATIO * VARSIZE(compressed))
		bwt_report_corrupt_key(column,
							   "expected a valid compression header, but found "
							   "method %u and a raw size of %u bytes",
							   method, size);
	PG_TRY();
	{
		value = detoast_attr(compressed);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		if (geterrcode() != ERRCODE_DATA_CORRUPTED)
			PG_RE_THROW();

		/* Safe without a subtransaction, since another error follows. */
		FlushErrorState();
	}
	PG_END_TRY();
	if (value == NULL || VARSIZE(value) != VARHDRSZ + size)
		bwt_report_corrupt_key(
			column,
			"expected data that decompresses to %u bytes, but it does not",
			size);
	return PointerGetDatum(value);
}

const uint8 *
bwt_key_expand(BwtKeyDesc *desc, const uint8 *key, uint32 *len)
{
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS] = {};
	StringInfoData buf;
	MemoryContext old_context;

	if (!bwt_is_long_key(*len))
		return key;
	initStringInfo(&buf);
	old_context = enter_temp_context();
	bwt_deform_long_key(desc, key, *len, values, isnull);
	for (int i = 0; i < desc->natts; i++)
		if (!isnull[i] && bwt_is_toasted(&desc->columns[i], values[i]))
			values[i] =
				decompress_value(&desc->columns[i],
								 (struct varlena *) DatumGetPointer(values[i]));
	encode_row(desc, values, isnull, &buf);
	leave_temp_context(old_context);
	if (!bwt_is_long_key(buf.len))
		bwt_report_corrupt_key(
			&desc->columns[desc->natts - 1],
			"expected a long key's row to end after byte %d, but it ends at %d",
			BWT_MAX_SHORT_KEY, buf.len);
	*len = buf.len;
	return (const uint8 *) buf.data;
}

void
bwt_restore_long_key_prefix(void *arg, uint8 *key, uint32 len)
{
	const uint8 *encoding;

	Assert(bwt_is_long_key(len));
	encoding = bwt_key_expand(arg, key, &len);
	memcpy(key, encoding, BWT_MAX_SHORT_KEY);
	pfree(unconstify(uint8 *, encoding));
}
