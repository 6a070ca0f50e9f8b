/*
 * dead_cache.c
 *	  Caches the dead-TID maps of all indexes in shared memory.
 *
 * A scan tests every entry that it reads from a run, which must cost much less
 * than a buffer lookup for each set.  Chunks are appended to a ring, where each
 * overwrites the oldest.  A map gets a new id whenever its sets change, so
 * nothing is ever invalidated.
 *
 * Readers take no lock and write nothing.  They may read a chunk while it is
 * being overwritten, so any bytes must lead only to addresses within the cache.
 * They test afterwards that the ring had not advanced that far.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "port/pg_bitutils.h"

#include "src/storage/dead/dead_cache.h"

#define RING_BYTES_PER_SLOT 128
#define BLOCKS_PER_CHUNK (1U << (BWS_CHUNK_SHIFT - BWS_BLOCK_SHIFT))
#define ITEMS_PER_BUCKET 4

#define MAX_FILTER_BITS_PER_ITEM 16
#define OFFSET_MASK ((1U << BWS_OFFSET_BITS) - 1)

/*
 * The filter decides most lookups, in a fraction of the items' memory.  Before
 * filter_shift is applied, it has a bit for each heap block and each offset up
 * to max_offset.
 *
 * It is followed by a uint16 start index for each bucket and one for the end,
 * and then by the lower halves of the items.  A bucket is one or more heap
 * blocks.
 */
typedef struct Chunk
{
	uint64 map_id;
	uint32 chunk_number;
	uint32 min_stamp;
	uint16 max_offset;
	uint16 filter_words;
	uint8 filter_shift;
	uint8 bucket_count;
	uint32 filter[];
} Chunk;

/* After the ring, so that no chunk and no read of one has to wrap around. */
#define OVERFLOW_BYTES (BLCKSZ + 2 * sizeof(uint32) * PG_UINT16_MAX)

typedef struct CacheHeader
{
	/* Counts every byte ever reserved in the ring. */
	pg_atomic_uint64 reserved_end;
	pg_atomic_flag has_writer;

	/* Each has the position of the last chunk that hashed to it. */
	pg_atomic_uint64 slots[];
} CacheHeader;

static CacheHeader *cache;
static char *ring;
static Size ring_bytes; /* a power of two */

static Size
get_header_size(Size bytes)
{
	return CACHELINEALIGN(sizeof(CacheHeader) + bytes / RING_BYTES_PER_SLOT *
													sizeof(pg_atomic_uint64));
}

Size
bws_dead_cache_get_memory_size(Size max_bytes)
{
	Size bytes = pg_prevpower2_64(max_bytes);

	return get_header_size(bytes) + bytes + OVERFLOW_BYTES;
}

/* The ring is not zeroed, so that it costs nothing until it is used. */
void
bws_dead_cache_attach(void *memory, Size max_bytes, bool is_initialized)
{
	cache = memory;
	ring_bytes = pg_prevpower2_64(max_bytes);
	ring = (char *) memory + get_header_size(ring_bytes);
	Assert(ring_bytes > OVERFLOW_BYTES);
	if (is_initialized)
		return;

	/* Position 0 counts as overwritten from the start. */
	pg_atomic_init_u64(&cache->reserved_end, 2 * ring_bytes);
	pg_atomic_init_flag(&cache->has_writer);
	for (Size i = 0; i < ring_bytes / RING_BYTES_PER_SLOT; i++)
		pg_atomic_init_u64(&cache->slots[i], 0);
}

BwsDeadCapacity
bws_dead_cache_get_capacity(void)
{
	if (cache == NULL)
		return (BwsDeadCapacity){PG_UINT64_MAX, PG_UINT64_MAX};
	return (BwsDeadCapacity){ring_bytes / 2 / sizeof(uint32),
							 ring_bytes / RING_BYTES_PER_SLOT *
								 BLOCKS_PER_CHUNK};
}

/* A map's id is random, and its own chunks never share a slot. */
static pg_atomic_uint64 *
get_slot(uint64 map_id, uint32 chunk_number)
{
	return &cache->slots[(map_id + chunk_number) &
						 (ring_bytes / RING_BYTES_PER_SLOT - 1)];
}

static Chunk *
get_chunk(uint64 position)
{
	return (Chunk *) (ring + (position & (ring_bytes - 1)));
}

static uint32
get_offset(uint32 item)
{
	return item >> BWS_STAMP_BITS & OFFSET_MASK;
}

/* No row has offset 0, so that stands for all offsets above max_offset. */
static uint32
get_filter_bit(uint32 item, uint32 max_offset, uint32 filter_shift)
{
	uint32 offset = get_offset(item) <= max_offset ? get_offset(item) : 0;

	return ((item >> BWS_BLOCK_SHIFT) * (max_offset + 1) + offset) >>
		   filter_shift;
}

static uint32
get_starts_offset(uint32 filter_words)
{
	return offsetof(Chunk, filter) + filter_words * sizeof(uint32);
}

static uint32
get_items_offset(uint32 filter_words, uint32 bucket_count)
{
	return get_starts_offset(filter_words) +
		   INTALIGN((bucket_count + 1) * sizeof(uint16));
}

static uint32
get_bucket(uint32 item, uint32 bucket_count)
{
	return (item >> BWS_BLOCK_SHIFT) * bucket_count / BLOCKS_PER_CHUNK;
}

/* Volatile, so that each value is read once, whatever a writer does. */
static inline bool
may_contain_item(const volatile Chunk *chunk, uint32 item)
{
	uint32 bit = get_filter_bit(item, chunk->max_offset & OFFSET_MASK,
								chunk->filter_shift % 32);

	return chunk->filter[bit / 32] >> bit % 32 & 1;
}

/* Returns the stamp of the item's TID, or 0. */
static inline uint32
search_chunk(const volatile Chunk *chunk, uint32 item)
{
	const volatile char *base = (const volatile char *) chunk;
	uint32 filter_words = chunk->filter_words;
	uint32 bucket_count = chunk->bucket_count;
	const volatile uint16 *starts =
		(const volatile uint16 *) (base + get_starts_offset(filter_words));
	const volatile uint32 *items =
		(const volatile uint32 *) (base + get_items_offset(filter_words,
														   bucket_count));
	uint32 first = starts[get_bucket(item, bucket_count)];
	uint32 end = starts[get_bucket(item, bucket_count) + 1];
	uint32 stamp;

	if (first >= end)
		return 0;
	for (uint32 count = end - first; count > 1; count -= count / 2)
		first += items[first + count / 2 - 1] < item ? count / 2 : 0;
	stamp = items[first] ^ item;
	return stamp <= BWS_MAX_STAMP ? stamp : 0;
}

uint32
bws_dead_cache_look_up(uint64 map_id, const uint64 *items, uint32 count,
					   uint32 page_stamp, uint32 *hidden)
{
	uint64 positions[32];
	uint64 reserved_end;
	uint32 candidates = 0;
	uint32 misses = 0;

	Assert(count > 0 && count <= lengthof(positions));
	*hidden = 0;
	if (cache == NULL)
		return PG_UINT32_MAX >> (32 - count);
	for (uint32 i = 0; i < count; i++)
	{
		positions[i] = pg_atomic_read_u64(
			get_slot(map_id, (uint32) (items[i] >> BWS_CHUNK_SHIFT)));
		__builtin_prefetch(get_chunk(positions[i]));
	}

	/* A chunk is complete before its position is stored. */
	pg_read_barrier();
	for (uint32 i = 0; i < count; i++)
	{
		const volatile Chunk *chunk = get_chunk(positions[i]);

		if (unlikely(chunk->map_id != map_id ||
					 chunk->chunk_number != items[i] >> BWS_CHUNK_SHIFT))
			positions[i] = 0;
		else
			candidates |= (uint32) may_contain_item(chunk, (uint32) items[i])
						  << i;
	}
	for (; candidates != 0; candidates &= candidates - 1)
	{
		int i = pg_rightmost_one_pos32(candidates);
		const volatile Chunk *chunk = get_chunk(positions[i]);

		*hidden |=
			(uint32) ((chunk->filter_shift == 0 &&
					   chunk->min_stamp > page_stamp) ||
					  search_chunk(chunk, (uint32) items[i]) > page_stamp)
			<< i;
	}

	/* A writer advances reserved_end before it overwrites anything. */
	pg_read_barrier();
	reserved_end = pg_atomic_read_u64(&cache->reserved_end);
	for (uint32 i = 0; i < count; i++)
		misses |= (uint32) (reserved_end > positions[i] + ring_bytes) << i;
	*hidden &= ~misses;
	return misses;
}

/* Returns the header of a chunk for the items, except for its identity. */
static Chunk
plan_chunk(const BwsDeadItems *array)
{
	Chunk header = {.min_stamp = BWS_MAX_STAMP,
					.bucket_count = (uint8) Min(
						array->count / ITEMS_PER_BUCKET + 1, BLOCKS_PER_CHUNK)};
	uint32 last_bit;

	for (uint32 i = 0; i < array->count; i++)
	{
		uint64 item = array->items[i];

		header.min_stamp = Min(header.min_stamp, bws_dead_item_get_stamp(item));
		header.max_offset =
			(uint16) Max(header.max_offset, get_offset((uint32) item));
	}
	last_bit = BLOCKS_PER_CHUNK * (header.max_offset + 1) - 1;
	while (last_bit >> header.filter_shift >=
		   (array->count + 2) * MAX_FILTER_BITS_PER_ITEM)
		header.filter_shift++;
	header.filter_words = (uint16) ((last_bit >> header.filter_shift) / 32 + 1);
	return header;
}

static void
fill_chunk(Chunk *chunk, const BwsDeadItems *array)
{
	char *base = (char *) chunk;
	uint16 *starts = (uint16 *) (base + get_starts_offset(chunk->filter_words));
	uint32 *items = (uint32 *) (base + get_items_offset(chunk->filter_words,
														chunk->bucket_count));
	uint32 next_bucket = 0;

	memset(chunk->filter, 0, chunk->filter_words * sizeof(uint32));
	for (uint32 i = 0; i < array->count; i++)
	{
		uint32 item = (uint32) array->items[i];
		uint32 bit =
			get_filter_bit(item, chunk->max_offset, chunk->filter_shift);

		chunk->filter[bit / 32] |= 1U << bit % 32;
		items[i] = item;
		while (next_bucket <= get_bucket(item, chunk->bucket_count))
			starts[next_bucket++] = (uint16) i;
	}
	while (next_bucket <= chunk->bucket_count)
		starts[next_bucket++] = (uint16) array->count;
}

void
bws_dead_cache_store(uint64 map_id, uint32 chunk_number,
					 const BwsDeadItems *array)
{
	Chunk header = plan_chunk(array);
	uint64 position;

	Assert(array->count <= BWS_MAX_CHUNK_ITEMS);
	if (cache == NULL || !pg_atomic_test_set_flag(&cache->has_writer))
		return;

	/* This is also a memory barrier. */
	position = pg_atomic_fetch_add_u64(
		&cache->reserved_end,
		MAXALIGN(get_items_offset(header.filter_words, header.bucket_count) +
				 array->count * sizeof(uint32)));
	header.map_id = map_id;
	header.chunk_number = chunk_number;
	memcpy(get_chunk(position), &header, offsetof(Chunk, filter));
	fill_chunk(get_chunk(position), array);

	pg_write_barrier();
	pg_atomic_write_u64(get_slot(map_id, chunk_number), position);
	pg_atomic_clear_flag(&cache->has_writer);
}
