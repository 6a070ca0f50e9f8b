/*
 * run_group_write.c
 *	  Fills data pages with groups.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

#include "bwtree_core/bytes.h"
#include "src/storage/format.h"
#include "src/storage/run/run_group.h"
#include "src/storage/run/run_group_write.h"
#include "src/storage/run/run_item.h"
#include "src/storage/run/run_page.h"

/* A group's header and offset. */
#define GROUP_OVERHEAD (sizeof(BwsGroupHeader) + sizeof(uint16))

/* In multiples of the key's length; see prefers_front_coding(). */
#define MIN_FRONT_CODING_GAIN 3

void
bws_data_init_builder(BwsDataBuilder *builder, const BwsStore *store,
					  BwsFormatVersion format_version)
{
	Assert(store->compression.min_key_len > 0);
	builder->store = store;
	builder->min_compressed_len = format_version >= BWS_FORMAT_COMPRESSED_KEYS
									  ? store->compression.min_key_len
									  : PG_UINT32_MAX;
	bws_builder_reset(&builder->page, 0);
}

static inline uint32
count_bits(uint32 value)
{
	return value == 0 ? 0 : pg_leftmost_one_pos32(value) + 1;
}

/* Returns a header with the narrowest TID layout that fits the entries. */
static BwsGroupHeader
choose_tid_layout(const BwEntry *entries, uint32 count)
{
	uint64 min_tid = entries[0].tid;
	uint64 max_tid = entries[0].tid;
	uint64 tid_union = 0;
	BwsGroupHeader header = {.count = (uint8) count};
	uint32 bits;

	for (uint32 i = 0; i < count; i++)
	{
		min_tid = Min(min_tid, entries[i].tid);
		max_tid = Max(max_tid, entries[i].tid);
		tid_union |= entries[i].tid;
	}
	header.min_block = (uint32) (min_tid >> 16);
	header.offset_bits = (uint8) count_bits((uint16) tid_union);
	bits = header.offset_bits +
		   count_bits((uint32) (max_tid >> 16) - header.min_block);
	header.tid_bytes = (uint8) Max(1, (bits + 7) / 8);
	return header;
}

/*
 * Returns the size of the keys in the fixed-width encoding, or PG_UINT32_MAX if
 * that encoding cannot be used.
 */
static inline uint32
get_fixed_width_len(const BwsGroupSize *size, uint32 count, uint32 len)
{
	uint32 stride = len - size->prefix_len;

	if (!size->is_fixed_width ||
		(stride > 0 && count * len > BWS_GROUP_KEY_BYTES))
		return PG_UINT32_MAX;
	return bws_length_get_size(size->prefix_len) + bws_length_get_size(len) +
		   size->prefix_len + count * stride;
}

static uint8 *
write_tids(uint8 *to, BwsGroupHeader header, const BwEntry *entries)
{
	for (uint32 i = 0; i < header.count; i++, to += header.tid_bytes)
	{
		uint64 tid = entries[i].tid;
		uint64 value = ((tid >> 16) - header.min_block) << header.offset_bits |
					   (uint16) tid;

		value = pg_hton64(value << (64 - 8 * header.tid_bytes));
		memcpy(to, &value, sizeof(value));
	}
	return to;
}

static inline uint8 *
write_bytes(uint8 *to, const uint8 *from, uint32 len)
{
	bws_copy_wide(to, from, len);
	return to + len;
}

static uint8 *
write_fixed_width(uint8 *to, const BwsGroup *group, uint32 prefix_len)
{
	uint32 len = group->entries[0].len;
	uint32 count = group->count;

	to = bws_length_write(bws_length_write(to, prefix_len), len);
	to = write_bytes(to, group->entries[0].key, len);
	for (uint32 i = 1; i < count; i++)
		to = write_bytes(to, group->entries[i].key + prefix_len,
						 len - prefix_len);
	return to;
}

static uint8 *
write_front_coded(uint8 *to, const BwsGroup *group, const uint16 *shared_lens)
{
	for (uint32 i = 0; i < group->count; i++)
	{
		const BwEntry *entry = &group->entries[i];
		uint32 suffix_len = entry->len - shared_lens[i];

		to = bws_length_write(to, suffix_len);
		if (i > 0 && suffix_len > 0)
			to = bws_length_write(to, shared_lens[i]);
		to = write_bytes(to, entry->key + shared_lens[i], suffix_len);
	}
	return to;
}

/* Returns the number of bytes that write_compressed_key() writes. */
static uint32
get_compressed_len(const BwsCompressedKey *key, bool is_repeated)
{
	return is_repeated ? bws_length_get_size(0)
					   : bws_length_get_size(key->key_len) + key->len;
}

/* is_repeated means that the previous group of the page has the same key. */
static uint8 *
write_compressed_key(uint8 *to, const BwsCompressedKey *key, bool is_repeated)
{
	if (is_repeated)
		return bws_length_write(to, 0);
	return write_bytes(bws_length_write(to, key->key_len), key->bytes,
					   key->len);
}

void
bws_data_end_group(BwsDataBuilder *builder)
{
	BwsGroup *group = &builder->group;
	const BwsGroupSize *size = &builder->size;
	uint8 *item = bws_item_begin(&builder->page);
	BwsGroupHeader header;
	uint8 *position;

	if (group->count == 0)
		return;
	header = choose_tid_layout(group->entries, group->count);
	position = write_tids(item + sizeof(header), header, group->entries);
	if (builder->is_compressed)
	{
		header.encoding = builder->compressed_key.encoding;
		position = write_compressed_key(position, &builder->compressed_key,
										builder->is_key_repeated);
	}
	else if (get_fixed_width_len(size, group->count, group->entries[0].len) <=
			 size->front_coded_len)
	{
		header.encoding = BWS_ENCODING_FIXED_WIDTH;
		position = write_fixed_width(position, group, size->prefix_len);
	}
	else
		position = write_front_coded(position, group, builder->shared_lens);
	memcpy(item, &header, sizeof(header));
	bws_item_end(&builder->page, position);
	group->count = builder->key_bytes = 0;
	builder->is_compressed = false;
}

/* Returns whether the group fits the page with entries[group.count] added. */
static inline bool
group_fits(const BwsDataBuilder *builder, const BwsGroupSize *size)
{
	const BwEntry *entries = builder->group.entries;
	uint32 count = builder->group.count + 1;
	uint32 len = sizeof(BwsGroupHeader);

	if (likely(bws_item_fits(&builder->page, len + size->front_coded_len +
												 count * BW_TID_BYTES)))
		return true;
	len += bw_min(size->front_coded_len,
				  get_fixed_width_len(size, count, entries[0].len));
	return bws_item_fits(&builder->page,
						 len + count *
								   choose_tid_layout(entries, count).tid_bytes);
}

/*
 * Returns the group's size with one more key of len bytes, of which shared_len
 * are common with the previous key.
 */
static inline BwsGroupSize
get_size_with_key(const BwsDataBuilder *builder, uint32 len, uint32 shared_len)
{
	const BwsGroupSize *size = &builder->size;
	uint32 suffix_len = len - shared_len;

	if (builder->group.count == 0)
		return (BwsGroupSize){bws_length_get_size(len) + len, len, true};
	return (BwsGroupSize){
		size->front_coded_len + bws_length_get_size(suffix_len) +
			(suffix_len > 0 ? bws_length_get_size(shared_len) : 0) + suffix_len,
		bw_min(size->prefix_len, shared_len),
		size->is_fixed_width && len == builder->last.len};
}

/* Returns the length of the prefix that entry shares with the last entry. */
static inline uint32
count_shared_bytes(const BwsDataBuilder *builder, const BwEntry *entry)
{
	return bw_count_common_prefix(entry->key, builder->last.key,
								  bw_min(entry->len, builder->last.len));
}

static inline bool
is_group_full(const BwsDataBuilder *builder, uint32 len, uint32 shared_len)
{
	return builder->group.count == BWS_GROUP_ENTRIES ||
		   (shared_len < len && builder->key_bytes + len > BWS_GROUP_KEY_BYTES);
}

static inline bool
fits_unfinished_group(const BwsDataBuilder *builder, uint32 len,
					  uint32 shared_len)
{
	return builder->group.count > 0 && !is_group_full(builder, len, shared_len);
}

/* Implements bws_data_add_entry() for the uncompressed encodings. */
[[gnu::always_inline]] static inline BwsAddResult
add_uncompressed_entry(BwsDataBuilder *builder, const BwEntry *entry,
					   uint32 shared_len)
{
	BwsGroup *group = &builder->group;
	uint32 len = entry->len;
	BwsGroupSize size;
	BwEntry *slot;

	Assert(!builder->is_compressed);
	if (is_group_full(builder, len, shared_len))
		bws_data_end_group(builder);
	if (group->count == 0)
		shared_len = 0;

	slot = &group->entries[group->count];
	slot->len = len;
	slot->tid = entry->tid;
	size = get_size_with_key(builder, len, shared_len);
	if (!group_fits(builder, &size))
		return BWS_PAGE_FULL;

	builder->size = size;
	builder->shared_lens[group->count++] = (uint16) shared_len;
	builder->entry_count++;
	builder->last.tid = entry->tid;
	if (shared_len < len)
	{
		uint8 *key = group->keys + builder->key_bytes;

		bw_bytes_copy(key, entry->key, len);
		builder->key_bytes += len;
		builder->last.key = key;
		builder->last.len = len;
	}
	slot->key = builder->last.key;
	return shared_len < len ? BWS_ADDED_NEW_KEY : BWS_ADDED_SAME_KEY;
}

/*
 * Adds entry, whose key is builder->compressed_key, to the unfinished
 * compressed group, or else to a new one.
 */
static BwsAddResult
add_compressed_entry(BwsDataBuilder *builder, const BwEntry *entry,
					 bool is_key_repeated)
{
	BwsGroup *group = &builder->group;
	uint32 count = group->count + 1;
	uint32 len = sizeof(BwsGroupHeader) +
				 get_compressed_len(&builder->compressed_key, is_key_repeated);

	Assert(builder->is_compressed == (count > 1) && count <= BWS_GROUP_ENTRIES);
	group->entries[count - 1] = (BwEntry){group->keys, entry->len, entry->tid};
	len += count * choose_tid_layout(group->entries, count).tid_bytes;
	if (!bws_item_fits(&builder->page, len))
		return BWS_PAGE_FULL;

	builder->is_compressed = true;
	builder->is_key_repeated = is_key_repeated;
	builder->last = group->entries[group->count++];
	builder->entry_count++;
	if (count > 1)
		return BWS_ADDED_SAME_KEY;
	memcpy(group->keys, entry->key, entry->len);
	return BWS_ADDED_NEW_KEY;
}

/*
 * Decides between front coding and builder->compressed_key for a key of len
 * bytes, of which shared_len are common with the previous key.
 *
 * Front coding is shorter for keys with a long common prefix, but each group
 * begins with a whole key, and the following keys are unknown.  So such a group
 * begins only after consecutive keys on which front coding saved, or would have
 * saved, several times that cost.  This limits the loss to a fraction of the
 * compressed size.
 */
static bool
prefers_front_coding(BwsDataBuilder *builder, uint32 len, uint32 shared_len)
{
	uint32 compressed_len = GROUP_OVERHEAD + builder->compressed_key.len;
	uint32 suffix_len = len - shared_len;
	uint32 keys_per_group = Min(BWS_GROUP_KEY_BYTES / len, BWS_GROUP_ENTRIES);
	bool fits_group = fits_unfinished_group(builder, len, shared_len);

	/* Even a full group of such keys would be no shorter. */
	if (suffix_len + shared_len / keys_per_group >= compressed_len)
	{
		builder->front_coding_gain = 0;
		return false;
	}
	if (!fits_group &&
		builder->front_coding_gain >= (uint64) MIN_FRONT_CODING_GAIN * len)
	{
		builder->front_coding_gain = 0;
		return true;
	}
	builder->front_coding_gain += compressed_len - suffix_len;
	return fits_group;
}

/* Implements bws_data_add_entry() if entry or the last entry may be compressed.
 */
static pg_noinline BwsAddResult
add_compressible_entry(BwsDataBuilder *builder, const BwEntry *entry,
					   uint32 shared_len)
{
	uint32 len = entry->len;
	bool is_same_key = shared_len == len;

	if (builder->is_compressed)
	{
		if (is_same_key && builder->group.count < BWS_GROUP_ENTRIES)
			return add_compressed_entry(builder, entry,
										builder->is_key_repeated);
		bws_data_end_group(builder);
		if (is_same_key)
			return add_compressed_entry(builder, entry, true);
	}

	/* A duplicate costs one byte if it fits the group, and otherwise a key. */
	if (len < builder->min_compressed_len ||
		(is_same_key && fits_unfinished_group(builder, len, shared_len)) ||
		!bws_compress_key(builder->store, &builder->compressor, entry,
						  &builder->compressed_key) ||
		(!is_same_key && prefers_front_coding(builder, len, shared_len)))
		return add_uncompressed_entry(builder, entry, shared_len);
	bws_data_end_group(builder);
	return add_compressed_entry(builder, entry, false);
}

BwsAddResult
bws_data_add_entry(BwsDataBuilder *builder, const BwEntry *entry)
{
	uint32 shared_len = count_shared_bytes(builder, entry);

	Assert(entry->len >= 1 && entry->len <= BW_MAX_KEY);
	if (shared_len == entry->len && entry->tid == builder->last.tid)
		return BWS_ADDED_SAME_KEY;
	if (unlikely(entry->len >= builder->min_compressed_len ||
				 builder->is_compressed))
		return add_compressible_entry(builder, entry, shared_len);
	return add_uncompressed_entry(builder, entry, shared_len);
}

/* Copies those of count fields that are not dead, without branching on dead. */
static inline uint8 *
write_live_fields(uint8 *to, const uint8 *from, uint32 width, uint32 count,
				  const bool *dead)
{
	for (uint32 i = 0; i < count; i++, from += width)
	{
		bws_copy_wide(to, from, width);
		to += dead[i] ? 0 : width;
	}
	return to;
}

static void
copy_group(BwsDataBuilder *builder, const BwsParsedGroup *parsed)
{
	const uint8 *item = parsed->tids - sizeof(BwsGroupHeader);

	bws_item_end(&builder->page,
				 write_bytes(bws_item_begin(&builder->page), item,
							 (uint32) (parsed->reader.end - item)));
	builder->entry_count += parsed->header.count;
}

/* Begins a group with the live TIDs of parsed, and returns their end. */
static inline uint8 *
splice_tids(BwsDataBuilder *builder, const BwsParsedGroup *parsed,
			const bool *dead, uint32 live_count)
{
	BwsGroupHeader header = parsed->header;
	uint8 *position = bws_item_begin(&builder->page);

	header.count = (uint8) live_count;
	memcpy(position, &header, sizeof(header));
	builder->entry_count += live_count;
	return write_live_fields(position + sizeof(header), parsed->tids,
							 header.tid_bytes, parsed->header.count, dead);
}

static void
splice_fixed_width_group(BwsDataBuilder *builder, const BwsParsedGroup *parsed,
						 const bool *dead, uint32 live_count)
{
	const uint8 *suffixes = parsed->first.key + parsed->prefix_len;
	uint8 *position = splice_tids(builder, parsed, dead, live_count);

	position =
		write_bytes(position, parsed->keys, (uint32) (suffixes - parsed->keys));
	position = write_live_fields(position, suffixes,
								 parsed->first.len - parsed->prefix_len,
								 parsed->header.count, dead);
	bws_item_end(&builder->page, position);
}

/* Reports corruption unless group index of page, with len bytes, fits builder.
 */
static void
check_group_fits(const BwsDataBuilder *builder, const char *page, uint32 index,
				 uint32 len)
{
	if (!bws_item_fits(&builder->page, len))
		bws_report_corruption(
			builder->store, bws_page_get_header(page)->block,
			BWS_MALFORMED_ITEM
			"  Expected group %u to fit a page with %u bytes used by %u "
			"items, found that it has %u bytes.",
			index, builder->page.end, builder->page.count, len);
}

/*
 * If the group that stored a repeated key is removed, the next group stores it
 * instead.  *stored_key is the address in the source page of the compressed key
 * last stored.
 */
static void
splice_compressed_group(BwsDataBuilder *builder, BwsParsedGroup parsed,
						uint32 index, const bool *dead, uint32 live_count,
						const uint8 **stored_key)
{
	const char *page = parsed.reader.page;
	BwsCompressedKey key =
		bws_group_get_compressed_key(builder->store, page, index);
	bool is_repeated = key.bytes == *stored_key;

	check_group_fits(builder, page, index,
					 sizeof(BwsGroupHeader) + (parsed.keys - parsed.tids) +
						 get_compressed_len(&key, is_repeated));
	parsed.header.encoding = key.encoding;
	bws_item_end(
		&builder->page,
		write_compressed_key(splice_tids(builder, &parsed, dead, live_count),
							 &key, is_repeated));
	*stored_key = key.bytes;
}

/* Does not compress, which could enlarge a front-coded group. */
static void
reencode_group(BwsDataBuilder *builder, const char *page, uint32 index,
			   const bool *dead)
{
	const BwsStore *store = builder->store;
	BwsGroup group;

	bws_group_decode(store, page, index, &group);
	for (uint32 i = 0; i < group.count; i++)
		if (!dead[i] && add_uncompressed_entry(
							builder, &group.entries[i],
							count_shared_bytes(builder, &group.entries[i])) ==
							BWS_PAGE_FULL)
			bws_report_corruption(
				store, bws_page_get_header(page)->block,
				BWS_MALFORMED_ITEM
				"  Expected the live entries of group %u to fit a page with %u "
				"bytes used, found it full at entry %u of %u.",
				index, builder->page.end, i, group.count);
	bws_data_end_group(builder);
}

/* Removing entries cannot enlarge the groups in any encoding, so all fit. */
void
bws_data_splice_page(BwsDataBuilder *builder, const char *page,
					 const bool *dead)
{
	const uint8 *stored_key = NULL;

	Assert(builder->entry_count == 0);
	for (uint32 index = 0; index < bws_page_get_count(page); index++)
	{
		BwsParsedGroup parsed;
		bool is_compressed =
			!bws_group_open(builder->store, page, index, &parsed);
		uint32 live_count = 0;

		check_group_fits(builder, page, index,
						 sizeof(BwsGroupHeader) +
							 (parsed.reader.end - parsed.tids));
		for (uint32 i = 0; i < parsed.header.count; i++)
			live_count += !dead[i];

		if (live_count > 0 && is_compressed)
			splice_compressed_group(builder, parsed, index, dead, live_count,
									&stored_key);
		else if (live_count == parsed.header.count)
			copy_group(builder, &parsed);
		else if (live_count > 0 &&
				 parsed.header.encoding == BWS_ENCODING_FIXED_WIDTH)
			splice_fixed_width_group(builder, &parsed, dead, live_count);
		else if (live_count > 0)
			reencode_group(builder, page, index, dead);
		dead += parsed.header.count;
	}
}
