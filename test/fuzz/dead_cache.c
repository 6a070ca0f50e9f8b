/*
 * dead_cache.c
 *	  Attaches and detaches the smallest possible chunk cache.
 *
 * A server never detaches it, so that needs the store's private variables.
 */
#include "postgres.h"

/* NOLINTNEXTLINE(bugprone-suspicious-include) */
#include "src/storage/dead/dead_cache.c"
#include "test/fuzz/fuzz.h"

#define RING_BYTES ((Size) 1024 * 1024)

void
reset_dead_cache(bool is_enabled)
{
	static void *memory;
	Size size = bws_dead_cache_get_memory_size(RING_BYTES);

	/* The ring's initial contents are arbitrary. */
	if (memory == NULL)
		memory = memset(malloc(size), 0xFF, size);
	if (is_enabled)
		bws_dead_cache_attach(memory, RING_BYTES, /* is_initialized = */ false);
	else
		cache = NULL;
}

uint64
count_ring_wraps(void)
{
	/* reserved_end starts at twice the ring's size. */
	return cache != NULL
			   ? pg_atomic_read_u64(&cache->reserved_end) / ring_bytes - 2
			   : 0;
}
