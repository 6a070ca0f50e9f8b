/*
 * run_group.c
 *	  Decodes and searches the groups of data pages.
 */
#include "postgres.h"

#include "bwtree_core/bytes.h"
#include "src/storage/run/run_group.h"

/* In a point lookup the upper bound is usually just after the lower bound. */
#define UPPER_BOUND_LINEAR_STEPS 2

static inline uint64
decode_tid(const BwsParsedGroup *parsed, uint32 index)
{
	const BwsGroupHeader *header = &parsed->header;
	uint64 value =
		bw_load_big_endian(parsed->tids + (size_t) index * header->tid_bytes) >>
		(64 - 8 * header->tid_bytes);
	uint32 block = header->min_block + (uint32) (value >> header->offset_bits);
	uint64 tid =
		(uint64) block << 16 | (value & ((1U << header->offset_bits) - 1));

	if (unlikely((uint16) tid == InvalidOffsetNumber))
		bws_report_item_field(parsed->reader.store, parsed->reader.page,
							  "a TID's offset number", InvalidOffsetNumber,
							  FirstOffsetNumber, PG_UINT16_MAX);
	return tid;
}

/* A key length of 0 stands for the key of the previous group. */
BwsCompressedKey
bws_group_get_compressed_key(const BwsStore *store, const char *page,
							 uint32 index)
{
	BwsParsedGroup parsed;
	BwsCompressedKey key;

	for (;; index--)
	{
		bws_group_open(store, page, index, &parsed);
		bws_check_item_field(store, page, "a repeated key's encoding",
							 parsed.header.encoding, BWS_ENCODING_PGLZ,
							 BWS_ENCODING_NO_PREFIX);
		key.key_len = bws_length_read(&parsed.reader);
		if (key.key_len > 0 || index == 0)
			break;
	}
	key.encoding = parsed.header.encoding;
	key.bytes = parsed.reader.position;
	key.len = (uint32) (parsed.reader.end - key.bytes);
	bws_check_item_field(store, page, "a decompressed key length", key.key_len,
						 2, BW_MAX_KEY);
	bws_check_item_field(store, page, "a compressed key length", key.len, 1,
						 key.key_len - 1);
	return key;
}

/* Writes the key of compressed group index, and returns its length. */
static pg_noinline uint32
decompress_group_key(const BwsStore *store, const char *page, uint32 index,
					 uint8 key[BW_MAX_KEY])
{
	BwsCompressedKey compressed =
		bws_group_get_compressed_key(store, page, index);

	bws_decompress_key(store, page, &compressed, key);
	return compressed.key_len;
}

BwEntry
bws_group_get_first_entry(const BwsStore *store, const char *page, uint32 index,
						  uint8 key_buffer[BW_MAX_KEY])
{
	BwsParsedGroup parsed;

	if (!bws_group_open(store, page, index, &parsed))
		return (BwEntry){key_buffer,
						 decompress_group_key(store, page, index, key_buffer),
						 decode_tid(&parsed, 0)};
	return (BwEntry){parsed.first.key, parsed.first.len,
					 decode_tid(&parsed, 0)};
}

uint32
bws_group_decode_tids(const BwsStore *store, const char *page, uint32 index,
					  uint64 tids[BWS_GROUP_ENTRIES])
{
	BwsParsedGroup parsed;

	bws_group_open(store, page, index, &parsed);
	for (uint32 i = 0; i < parsed.header.count; i++)
		tids[i] = decode_tid(&parsed, i);
	return parsed.header.count;
}

/*
 * Builds key from shared_len bytes of previous, followed by suffix.  The first
 * two words are combined in registers (leading_words), since loading bytes that
 * were just written by several stores would stall.  Pages and groups have spare
 * bytes for the resulting over-reads and over-writes.
 */
static inline void
reconstruct_key(uint8 *key, const uint8 *previous, uint64 leading_words[2],
				uint32 shared_len, const uint8 *suffix, uint32 suffix_len)
{
	static const uint64 masks[4] = {PG_UINT64_MAX, PG_UINT64_MAX, 0, 0};
	const uint32 leading_len = 2 * sizeof(uint64);
	uint64 shared_mask[2];
	uint64 suffix_words[2];

	if (shared_len >= leading_len)
	{
		memcpy(key, previous, shared_len);
		memcpy(key + shared_len, suffix, suffix_len);
		return;
	}
	memcpy(shared_mask, (const uint8 *) masks + leading_len - shared_len,
		   leading_len);
	memcpy(suffix_words, suffix - shared_len, leading_len);
	leading_words[0] = (leading_words[0] & shared_mask[0]) |
					   (suffix_words[0] & ~shared_mask[0]);
	leading_words[1] = (leading_words[1] & shared_mask[1]) |
					   (suffix_words[1] & ~shared_mask[1]);
	memcpy(key, leading_words, leading_len);
	if (shared_len + suffix_len > leading_len)
		memcpy(key + leading_len, suffix - shared_len + leading_len,
			   shared_len + suffix_len - leading_len);
}

static inline void
decode_front_coded(BwsParsedGroup *parsed, BwsGroup *group)
{
	BwsItemReader *item = &parsed->reader;
	uint64 leading_words[2] = {};
	uint8 *key = group->keys;
	uint32 len = parsed->first.len;

	reconstruct_key(key, key, leading_words, 0, parsed->first.key, len);
	group->entries[0] = (BwEntry){key, len, decode_tid(parsed, 0)};
	for (uint32 i = 1; i < parsed->header.count; i++)
	{
		uint32 suffix_len = bws_length_read(item);

		if (suffix_len > 0)
		{
			uint32 shared_len = bws_length_read(item);
			uint8 *next = key + len;

			bws_check_item_field(item->store, item->page,
								 "a key's shared prefix length", shared_len, 0,
								 len);
			bws_check_item_field(item->store, item->page,
								 "a decoded key length",
								 shared_len + suffix_len, 0, BW_MAX_KEY);
			bws_check_item_field(
				item->store, item->page, "a group's decoded key bytes",
				(uint32) (next - group->keys) + shared_len + suffix_len, 0,
				BWS_GROUP_KEY_BYTES);
			reconstruct_key(
				next, key, leading_words, shared_len,
				bws_item_read_bytes(item, suffix_len, "a key suffix"),
				suffix_len);
			key = next;
			len = shared_len + suffix_len;
		}
		group->entries[i] = (BwEntry){key, len, decode_tid(parsed, i)};
	}
}

[[gnu::always_inline]] static inline void
decode_fixed_width(const BwsParsedGroup *parsed, BwsSlice slice,
				   BwsGroup *group)
{
	const uint8 *prefix = parsed->first.key;
	uint32 prefix_len = parsed->prefix_len;
	uint32 len = parsed->first.len;
	uint32 stride = len - prefix_len;
	const uint8 *suffix = prefix + prefix_len + (size_t) slice.first * stride;
	uint8 *key = group->keys;

	if (stride == 0)
	{
		bws_copy_wide(key, prefix, len);
		for (uint32 i = slice.first; i < slice.end; i++)
			group->entries[i] = (BwEntry){key, len, decode_tid(parsed, i)};
		return;
	}
	for (uint32 i = slice.first; i < slice.end; i++)
	{
		bws_copy_wide(key, prefix, prefix_len);
		bws_copy_wide(key + prefix_len, suffix, stride);
		group->entries[i] = (BwEntry){key, len, decode_tid(parsed, i)};
		key += len;
		suffix += stride;
	}
}

static pg_noinline void
decode_compressed(const BwsStore *store, const char *page, uint32 index,
				  BwsGroup *group)
{
	uint64 tids[BWS_GROUP_ENTRIES];
	uint32 len = decompress_group_key(store, page, index, group->keys);

	group->count = bws_group_decode_tids(store, page, index, tids);
	for (uint32 i = 0; i < group->count; i++)
		group->entries[i] = (BwEntry){group->keys, len, tids[i]};
}

void
bws_group_decode(const BwsStore *store, const char *page, uint32 index,
				 BwsGroup *group)
{
	BwsParsedGroup parsed;

	if (!bws_group_open(store, page, index, &parsed))
	{
		decode_compressed(store, page, index, group);
		return;
	}
	group->count = parsed.header.count;
	if (parsed.header.encoding == BWS_ENCODING_FIXED_WIDTH)
		decode_fixed_width(&parsed, (BwsSlice){0, group->count}, group);
	else
		decode_front_coded(&parsed, group);
}

/*
 * Returns the number of entries of a fixed-width group that are before bound,
 * given that at least low are.  The first linear_steps probes are sequential
 * from low, and the rest are a binary search.
 */
static uint32
search_fixed_width(const BwsParsedGroup *parsed, const BwBound *bound,
				   uint32 low, uint32 linear_steps)
{
	uint32 len = bw_min(bound->len, parsed->first.len);
	uint32 compared_len = bw_min(len, parsed->prefix_len);
	uint32 stride = parsed->first.len - parsed->prefix_len;
	const uint8 *suffixes = parsed->first.key + compared_len;
	int order = bw_bytes_compare(bound->key, parsed->first.key, compared_len);
	uint32 high = parsed->header.count;

	if (order != 0)
		return order < 0 ? low : high;
	while (low < high)
	{
		uint32 middle = linear_steps > 0 ? low : low + (high - low) / 2;

		linear_steps -= linear_steps > 0;
		order = bw_bytes_compare(bound->key + compared_len,
								 suffixes + (size_t) middle * stride,
								 len - compared_len);
		if (order > 0 ||
			(order == 0 && decode_tid(parsed, middle) < bound->tid))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

BwsSlice
bws_group_find_slice(const BwsGroup *group, const BwBound *lower,
					 const BwBound *upper)
{
	const BwEntry *entries = group->entries;
	BwsSlice slice = {0, group->count};

	/* Most groups of a range are entirely inside it. */
	if (lower != NULL && bw_entry_is_before(&entries[0], lower))
		slice.first =
			1 + bw_count_entries_before(entries + 1, slice.end - 1, lower);
	if (upper != NULL && !bw_entry_is_before(&entries[slice.end - 1], upper))
		slice.end = bw_count_entries_before(entries, slice.end - 1, upper);
	return slice;
}

BwsSlice
bws_group_decode_slice(const BwsStore *store, const char *page, uint32 index,
					   const BwBound *lower, const BwBound *upper,
					   BwsGroup *group)
{
	BwsParsedGroup parsed;
	BwsSlice slice;

	Assert(lower == NULL || lower->len <= lower->order.memcmp_prefix_length);
	Assert(upper == NULL || upper->len <= upper->order.memcmp_prefix_length);
	if (!bws_group_open(store, page, index, &parsed))
	{
		decode_compressed(store, page, index, group);
		return bws_group_find_slice(group, lower, upper);
	}
	group->count = parsed.header.count;
	if (parsed.header.encoding != BWS_ENCODING_FIXED_WIDTH)
	{
		decode_front_coded(&parsed, group);
		return bws_group_find_slice(group, lower, upper);
	}
	slice = (BwsSlice){0, group->count};
	if (lower != NULL)
		slice.first = search_fixed_width(&parsed, lower, 0, 0);
	if (upper != NULL)
		slice.end = search_fixed_width(&parsed, upper, slice.first,
									   UPPER_BOUND_LINEAR_STEPS);
	decode_fixed_width(&parsed, slice, group);
	return slice;
}
