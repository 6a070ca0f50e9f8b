/*
 * run_compress.c
 *	  Compresses and decompresses the key of a compressed group.
 *
 * Each key is compressed separately, so that a binary search decompresses only
 * the keys that it compares.
 *
 * A key with a redundant prefix ends with its whole row, already compressed.
 * Omitting the prefix is faster than pglz, which would also store the prefix's
 * information a second time.
 */
#include "postgres.h"

#include "src/storage/page.h"
#include "src/storage/run/run_compress.h"
#include "src/storage/run/run_item.h"

/*
 * A failed attempt costs several times the rest of a key's build or merge.  So
 * after each failure, one key is skipped for every FAILURES_PER_SKIP
 * consecutive failures.  The compressible keys that this misses are a small
 * fraction of the incompressible ones before them.
 */
#define FAILURES_PER_SKIP 8
#define MAX_SKIP_COUNT 31

/* Returns the number of bytes written to compressor->buffer, or 0 on failure.
 */
static uint32
try_pglz(BwsCompressor *compressor, const BwEntry *entry)
{
	int32 len;

	if (compressor->skip_count > 0)
	{
		compressor->skip_count--;
		return 0;
	}
	len = pglz_compress((const char *) entry->key, (int32) entry->len,
						(char *) compressor->buffer, PGLZ_strategy_default);
	compressor->failure_count = len > 0
									? 0
									: Min(compressor->failure_count + 1,
										  MAX_SKIP_COUNT * FAILURES_PER_SKIP);
	compressor->skip_count = compressor->failure_count / FAILURES_PER_SKIP;
	return Max(len, 0);
}

bool
bws_compress_key(const BwsStore *store, BwsCompressor *compressor,
				 const BwEntry *entry, BwsCompressedKey *compressed)
{
	uint32 prefix_len = store->compression.redundant_prefix_len;

	Assert(prefix_len > 0 && entry->len <= BW_MAX_KEY);
	compressed->key_len = entry->len;
	compressed->bytes = compressor->buffer;
	if (entry->len > prefix_len)
	{
		compressed->encoding = BWS_ENCODING_NO_PREFIX;
		compressed->len = entry->len - prefix_len;
		memcpy(compressor->buffer, entry->key + prefix_len, compressed->len);
	}
	else
	{
		compressed->encoding = BWS_ENCODING_PGLZ;
		compressed->len = try_pglz(compressor, entry);
	}
	return compressed->len > 0;
}

void
bws_decompress_key(const BwsStore *store, const char *page,
				   const BwsCompressedKey *compressed, uint8 key[BW_MAX_KEY])
{
	const bool check_complete = true;

	Assert(compressed->len > 0 && compressed->len < compressed->key_len);
	Assert(compressed->key_len <= BW_MAX_KEY);
	if (compressed->encoding == BWS_ENCODING_NO_PREFIX)
	{
		uint32 prefix_len = store->compression.redundant_prefix_len;

		bws_check_item_field(store, page, "an omitted prefix length",
							 compressed->key_len - compressed->len, prefix_len,
							 prefix_len);
		memcpy(key + prefix_len, compressed->bytes, compressed->len);
		store->compression.restore_prefix(store->order.arg, key,
										  compressed->key_len);
	}
	else if (pglz_decompress((const char *) compressed->bytes,
							 (int32) compressed->len, (char *) key,
							 (int32) compressed->key_len, check_complete) < 0)
		bws_report_corruption(
			store, bws_page_get_header(page)->block,
			BWS_MALFORMED_ITEM
			"  Expected %u bytes of pglz data at page offset %d to decompress "
			"to a key of %u bytes, but they do not.",
			compressed->len, (int) (compressed->bytes - (const uint8 *) page),
			compressed->key_len);
}
