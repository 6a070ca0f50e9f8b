/*
 * backing_store.c
 *	  Supplies the entries that a tree lacks, from the runs and the log.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/pg_prng.h"

#include "src/index/backing_store.h"
#include "src/shmem/eviction.h"
#include "src/storage/meta.h"
#include "src/storage/read.h"

#define ENTRIES_PER_RUN 16
#define MIN_READ_COUNT_CAP (BW_BACKING_STORE_ENTRIES / 3)

#define LATER_LOAD_ODDS 16

/* A read that skips this many hidden entries, and returns few, is loaded. */
#define MIN_HIDDEN_TO_LOAD 256

/*
 * Each read searches every run, so the minimum number of entries grows with the
 * run count.  Caches the result in min_read_count.
 */
static uint32
get_min_read_count(BwtBackingStore *backing_store)
{
	if (backing_store->min_read_count == 0)
	{
		BwsMeta meta;

		bws_meta_read(&backing_store->index->store, &meta);
		backing_store->min_read_count =
			bw_min(ENTRIES_PER_RUN * bw_max(meta.manifest.run_count, 1),
				   MIN_READ_COUNT_CAP);
	}
	return backing_store->min_read_count;
}

static bool
read_runs(BwtBackingStore *backing_store, const BwtReadRange *range,
		  BwEntryBuffer *buffer)
{
	uint64 hidden_count;
	bool is_exhausted =
		bws_read_runs(&backing_store->index->store, range->lower, range->upper,
					  range->direction, backing_store->lookup_key,
					  range->lookup_key_len, buffer, &hidden_count);

	backing_store->base.requests_load =
		hidden_count >= MIN_HIDDEN_TO_LOAD + buffer->count &&
		backing_store->overlay == NULL && bwt_cache_can_admit();
	return is_exhausted;
}

/* The overlay is older than the runs, so a flush hides no entry from both. */
static pg_noinline bool
read_runs_and_overlay(BwtBackingStore *backing_store, const BwtReadRange *range,
					  BwEntryBuffer *buffer)
{
	BwEntry entries[BW_BACKING_STORE_ENTRIES];
	uint8 keys[BW_BACKING_STORE_BYTES];
	BwEntryBuffer stored = {.entries = entries,
							.max_count = buffer->max_count,
							.keys = keys,
							.max_bytes = sizeof(keys)};
	bool is_exhausted = read_runs(backing_store, range, &stored);

	return bwt_overlay_merge(backing_store->overlay,
							 &backing_store->index->keys->order, range, &stored,
							 is_exhausted, buffer);
}

/* The runs may then have entries that reuse the TIDs of a pending sweep. */
static bool
has_unswept_vacuum(const BwtBackingStore *backing_store)
{
	BwsMeta meta;

	bws_meta_read(&backing_store->index->store, &meta);
	return meta.manifest.vacuum_count != backing_store->vacuum_count;
}

static bool
read_backing_store(BwBackingStore *base, const BwBound *lower,
				   const BwBound *upper, BwDirection direction, bool widened,
				   BwEntryBuffer *buffer)
{
	BwtBackingStore *backing_store = (BwtBackingStore *) base;
	BwtReadRange range = {lower, upper, direction,
						  widened ? 0 : backing_store->lookup_key_len};
	bool is_exhausted;

	if (!widened && backing_store->lookup_key_len == 0)
		buffer->max_count =
			bw_max(buffer->max_count, get_min_read_count(backing_store));
	is_exhausted = unlikely(base->is_ahead_of_tree)
					   ? read_runs_and_overlay(backing_store, &range, buffer)
					   : read_runs(backing_store, &range, buffer);
	if (widened)
	{
		base->requests_load = false;
		base->rejects_load |= backing_store->checks_vacuum_count &&
							  has_unswept_vacuum(backing_store);
	}
	return is_exhausted;
}

/*
 * A load costs as much as ten to twenty lookups.  A statement that reads many
 * keys or partitions must not pay that for each.  Ranges that are read often
 * still get loaded soon.
 */
static bool
is_load_affordable(void)
{
	static TimestampTz statement_start;
	static uint32 load_count;

	if (statement_start != GetCurrentStatementStartTimestamp())
	{
		statement_start = GetCurrentStatementStartTimestamp();
		load_count = 0;
	}
	if (load_count == BWT_LOADS_PER_SCAN)
		return pg_prng_uint32(&pg_global_prng_state) % LATER_LOAD_ODDS == 0;
	load_count++;
	return true;
}

static bool
should_admit_range(BwBackingStore *base)
{
	BwtBackingStore *backing_store = (BwtBackingStore *) base;

	/* bwt_find_unapplied_log() relies on this for a tree on a primary. */
	if (backing_store->overlay != NULL)
		return false;

	/* Only a complete leaf can remember that a range has no live entry. */
	if (base->requests_load)
	{
		base->requests_load = false;
		backing_store->needs_trim = true;
		return bwt_cache_can_admit();
	}
	if (backing_store->remaining_loads == 0)
		return false;
	backing_store->remaining_loads--;
	if (bwt_cache_has_capacity(0))
		return backing_store->load_without_eviction || is_load_affordable();
	return !backing_store->load_without_eviction &&
		   bwt_cache_should_admit(&backing_store->needs_trim);
}

void
bwt_init_backing_store(BwtBackingStore *backing_store, BwtIndex *index)
{
	*backing_store =
		(BwtBackingStore){.base = {read_backing_store, should_admit_range},
						  .index = index,
						  .remaining_loads = BWT_LOADS_PER_SCAN};
}

void
bwt_attach_overlay(BwtBackingStore *backing_store, const BwtLogOverlay *overlay,
				   const BwtReadRange *range)
{
	backing_store->overlay = overlay;
	backing_store->base.is_ahead_of_tree =
		bwt_overlay_has_entries(overlay, range);
}
