/*
 * kill_hints.c
 *	  Remembers the heap blocks in which an index's readers found dead rows.
 *
 * All indexes share one direct-mapped table, in which a new hint replaces any
 * other.  Consecutive blocks of one index have consecutive slots.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/timestamp.h"

#include "bwtree_core/atomics.h"
#include "src/shmem/kill_hints.h"
#include "src/shmem/shmem.h"

#define MIN_DUE_HINTS 4

/*
 * This many kills in the same heap block as the kill before suggest a queue or
 * a hot row, whose dead entries slow every read on a standby.
 */
#define REPEATS_PER_URGENT_REQUEST 64

/* Zero, or an index's tag in the upper half and a heap block in the lower. */
static _Atomic uint64 *hints;

Size
bwt_get_kill_hints_size(void)
{
	return BWT_MAX_KILL_HINTS * sizeof(*hints);
}

void
bwt_attach_kill_hints(void)
{
	hints =
		bwt_init_shmem_struct("bwtree kill hints", bwt_get_kill_hints_size());
}

static uint32
get_index_tag(const BwtShared *shared)
{
	return (uint32) (shared - bwt_registry) + 1;
}

void
bwt_add_kill_hint(BwtShared *shared, BlockNumber heap_block)
{
	static uint64 last_hint;
	static uint32 repeat_count;
	uint32 tag = get_index_tag(shared);
	uint64 hint = (uint64) tag << 32 | heap_block;
	_Atomic uint64 *slot =
		&hints[(murmurhash32(tag) + heap_block) % BWT_MAX_KILL_HINTS];

	/* Any time in the past will do. */
	if (hint == last_hint && ++repeat_count % REPEATS_PER_URGENT_REQUEST == 0)
		bw_store_relaxed(&shared->kill_hints_found_at, 1);
	last_hint = hint;

	if (bw_load_relaxed(slot) == hint)
		return;
	bw_store_relaxed(slot, hint);
	bw_add_relaxed(&shared->kill_hint_count, 1);
}

uint32
bwt_take_kill_hints(BwtShared *shared,
					BlockNumber heap_blocks[BWT_MAX_KILL_HINTS])
{
	uint32 tag = get_index_tag(shared);
	uint32 count = 0;

	bw_store_relaxed(&shared->kill_hint_count, 0);
	bw_store_relaxed(&shared->kill_hints_found_at, 0);
	for (uint32 i = 0; i < BWT_MAX_KILL_HINTS; i++)
	{
		uint64 hint = bw_load_relaxed(&hints[i]);

		if (hint >> 32 != tag)
			continue;
		bw_store_relaxed(&hints[i], 0);
		heap_blocks[count++] = (BlockNumber) hint;
	}
	return count;
}

bool
bwt_are_kill_hints_due(BwtShared *shared, TimestampTz now, int delay_ms)
{
	TimestampTz found_at = bw_load_relaxed(&shared->kill_hints_found_at);

	if (bw_load_relaxed(&shared->kill_hint_count) < MIN_DUE_HINTS)
		return false;
	if (found_at == 0)
	{
		found_at = now;
		bw_store_relaxed(&shared->kill_hints_found_at, now);
	}
	return TimestampDifferenceExceeds(found_at, now, delay_ms);
}
