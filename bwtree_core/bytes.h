/*
 * bytes.h
 *	  Loads, compares and copies short strings of bytes, a word at a time.
 */
#ifndef BW_BYTES_H
#define BW_BYTES_H

#include <stdint.h>
#include <string.h>

static inline uint32_t
bw_min(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

static inline uint32_t
bw_max(uint32_t a, uint32_t b)
{
	return a > b ? a : b;
}

static inline uint64_t
bw_load_big_endian(const uint8_t *from)
{
	uint64_t value;

	memcpy(&value, from, sizeof(value));
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
	value = __builtin_bswap64(value);
#endif
	return value;
}

/*
 * Returns the abbreviated key: the first four of the "len" bytes of "key" as a
 * big-endian integer, padded with zeros.
 */
static inline uint32_t
bw_load_abbrev_key(const uint8_t *key, uint32_t len)
{
	if (len >= 4)
		return (uint32_t) key[0] << 24 | (uint32_t) key[1] << 16 |
			   (uint32_t) key[2] << 8 | key[3];
	if (len == 0)
		return 0;
	return (uint32_t) key[0] << 24 |
		   (uint32_t) key[len / 2] << (24 - len / 2 * 8) |
		   (uint32_t) key[len - 1] << (32 - len * 8);
}

/*
 * Returns eight bytes of "key", starting at "offset", as a big-endian integer.
 * Bytes from "len" on read as zero.
 */
[[gnu::always_inline]] static inline uint64_t
bw_load_key_word(const uint8_t *key, uint32_t len, uint32_t offset)
{
	uint32_t from = 0;
	uint64_t word;

	if (len >= 8)
	{
		from = bw_min(offset, len - 8);
		word = bw_load_big_endian(key + from);
	}
	else
		word = (uint64_t) bw_load_abbrev_key(key, len) << 32 |
			   (len > 4 ? bw_load_abbrev_key(key + 4, len - 4) : 0);
	return offset < len ? word << 8 * (offset - from) : 0;
}

/* Returns the length of the common prefix of "a" and "b", at most "len". */
static inline uint32_t
bw_count_common_prefix(const uint8_t *a, const uint8_t *b, uint32_t len)
{
	uint32_t common_length = 0;

	if (len < 8)
	{
		while (common_length < len && a[common_length] == b[common_length])
			common_length++;
		return common_length;
	}
	for (;; common_length = bw_min(common_length + 8, len - 8))
	{
		uint64_t difference = bw_load_big_endian(a + common_length) ^
							  bw_load_big_endian(b + common_length);

		if (difference != 0)
			return common_length + (uint32_t) __builtin_clzll(difference) / 8;
		if (common_length == len - 8)
			return len;
	}
}

/* As memcmp, whose call costs more than comparing a typical key. */
static inline int
bw_bytes_compare(const uint8_t *a, const uint8_t *b, uint32_t len)
{
	if (len < 8)
	{
		for (uint32_t i = 0; i < len; i++)
			if (a[i] != b[i])
				return a[i] - b[i];
		return 0;
	}
	for (uint32_t offset = 0;; offset = bw_min(offset + 8, len - 8))
	{
		uint64_t left = bw_load_big_endian(a + offset);
		uint64_t right = bw_load_big_endian(b + offset);

		if (left != right || offset == len - 8)
			return (left > right) - (left < right);
	}
}

/* As memcpy, whose call costs more than copying a typical key. */
static inline void
bw_bytes_copy(uint8_t *to, const uint8_t *from, uint32_t len)
{
	if (len > 32)
		memcpy(to, from, len);
	else if (len > 16)
	{
		memcpy(to, from, 16);
		memcpy(to + len - 16, from + len - 16, 16);
	}
	else if (len >= 8)
	{
		memcpy(to, from, 8);
		memcpy(to + len - 8, from + len - 8, 8);
	}
	else if (len >= 4)
	{
		memcpy(to, from, 4);
		memcpy(to + len - 4, from + len - 4, 4);
	}
	else if (len > 0)
	{
		to[0] = from[0];
		to[len / 2] = from[len / 2];
		to[len - 1] = from[len - 1];
	}
}

#endif
