/*
 * verify.c
 *	  Verifies every page that is in use, without blocking writers.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "bwtree_core/bytes.h"
#include "bwtree_core/entry.h"
#include "src/sort/stream.h"
#include "src/storage/dead/dead_set.h"
#include "src/storage/format.h"
#include "src/storage/log.h"
#include "src/storage/meta.h"
#include "src/storage/page.h"
#include "src/storage/run/run_fetch.h"
#include "src/storage/run/run_filter.h"
#include "src/storage/run/run_format.h"
#include "src/storage/run/run_group.h"
#include "src/storage/run/run_page.h"
#include "src/storage/run/run_walk.h"
#include "src/storage/space.h"
#include "src/storage/verify.h"

typedef struct Verifier
{
	BwsRunReader reader;
	uint32 format_version;
	uint32 pages_verified;
	BwEntry last_entry;
	uint8 last_key[BW_MAX_KEY];
} Verifier;

/* A duplicate entry (I2) is allowed at the boundary between two groups. */
static bool
is_in_order(const BwsStore *store, const BwEntry *previous,
			const BwEntry *entry, bool is_group_start)
{
	int order = bw_entry_compare(&store->order, previous, entry);

	return order < 0 || (order == 0 && is_group_start);
}

/* A release that accepts format_version might not read a compressed group. */
static void
verify_group_encoding(const Verifier *verifier, const char *page, uint32 index)
{
	const BwsStore *store = verifier->reader.store;
	BwsParsedGroup parsed;

	if (!bws_group_open(store, page, index, &parsed) &&
		verifier->format_version < BWS_FORMAT_COMPRESSED_KEYS)
		bws_report_corruption(
			store, bws_page_get_header(page)->block,
			BWS_MALFORMED_ITEM "  Expected group %u to be uncompressed in "
							   "format version %u, found key encoding %u.",
			index, verifier->format_version, parsed.header.encoding);
}

static void
verify_data_page(Verifier *verifier, const BwsChild *child, const char *page)
{
	const BwsStore *store = verifier->reader.store;
	uint64 entry_count = 0;
	BwsGroup group;

	for (uint32 index = 0; index < bws_page_get_count(page); index++)
	{
		const BwEntry *previous = &verifier->last_entry;

		verify_group_encoding(verifier, page, index);
		bws_group_decode(store, page, index, &group);
		for (uint32 i = 0; i < group.count; previous = &group.entries[i++])
		{
			const BwEntry *entry = &group.entries[i];

			if (previous->len > 0 &&
				!is_in_order(store, previous, entry, i == 0))
				bws_report_corruption(
					store, child->ref.block,
					BWS_OUT_OF_ORDER
					"  Expected entry %u of group %u, with TID " BWS_TID_FORMAT
					", to sort after the previous entry, with "
					"TID " BWS_TID_FORMAT ", but it does not.",
					i, index, BWS_TID_ARGS(entry->tid),
					BWS_TID_ARGS(previous->tid));
			if (store->filter_len != NULL &&
				!bws_filter_may_contain(child,
										bws_filter_hash_entry(store, entry)))
				bws_report_corruption(
					store, child->ref.block,
					"An entry is missing from the page's filter.  Expected the "
					"filter of %u words to match entry %u of group %u, with "
					"TID " BWS_TID_FORMAT ", found no match.",
					child->summary_words, i, index, BWS_TID_ARGS(entry->tid));
		}
		memcpy(verifier->last_key, previous->key, previous->len);
		verifier->last_entry =
			(BwEntry){verifier->last_key, previous->len, previous->tid};
		entry_count += group.count;
	}
	if (entry_count != child->ref.entry_count)
		bws_report_corruption(store, child->ref.block,
							  "The directory has another count of the page's "
							  "entries.  Expected " UINT64_FORMAT
							  " entries, found " UINT64_FORMAT ".",
							  child->ref.entry_count, entry_count);
	verifier->pages_verified++;
}

static bool
verify_page(void *arg, const BwsChild *child, uint32 level,
			bool is_fully_in_range)
{
	Verifier *verifier = arg;
	const BwsStore *store = verifier->reader.store;
	PGAlignedBlock page;
	uint8 key_buffer[BW_MAX_KEY];
	BwEntry first;

	CHECK_FOR_INTERRUPTS();
	if (!bws_run_page_copy(&verifier->reader, &child->ref, level, page.data))
		return false;
	first = bws_item_get_first_entry(store, page.data, 0, key_buffer);
	if (child->first.key != NULL &&
		!bws_entries_are_identical(&first, &child->first))
		bws_report_corruption(
			store, child->ref.block,
			"The page does not begin as the directory says.  Expected "
			"TID " BWS_TID_FORMAT
			" and a key of %u bytes, found TID " BWS_TID_FORMAT
			" and a key of %u bytes, of which the first %u match.",
			BWS_TID_ARGS(child->first.tid), child->first.len,
			BWS_TID_ARGS(first.tid), first.len,
			bw_count_common_prefix(first.key, child->first.key,
								   Min(first.len, child->first.len)));
	if (level == 0)
		verify_data_page(verifier, child, page.data);
	else
		bws_directory_verify(store, child, page.data);
	return true;
}

static const BwsRun *
find_next_run(const BwsManifest *manifest, uint64 min_id)
{
	const BwsRun *found = NULL;

	for (uint32 i = 0; i < manifest->run_count; i++)
		if (manifest->runs[i].id >= min_id &&
			(found == NULL || manifest->runs[i].id < found->id))
			found = &manifest->runs[i];
	return found;
}

/*
 * If a run is modified concurrently, verification resumes in its new version at
 * the same page number.  That may skip pages that are being merged, but always
 * terminates.
 */
static void
verify_runs(const BwsStore *store)
{
	Verifier verifier = {.reader.store = store};
	uint64 id = 0;
	uint64 end_id = 0;

	for (;;)
	{
		BwsMeta meta;
		const BwsRun *run;

		bws_meta_read(store, &meta);
		if (end_id == 0)
			end_id = meta.manifest.next_run_id;
		run = find_next_run(&meta.manifest, id);
		if (run == NULL || run->id >= end_id)
			return;
		if (run->id != id || !verifier.reader.is_stale)
			verifier.pages_verified = 0;

		verifier.reader = bws_make_reader(store, &meta.manifest);
		verifier.format_version = meta.format_version;
		verifier.last_entry.len = 0;
		bws_run_walk(&verifier.reader, run, verifier.pages_verified,
					 run->root.page_count, verify_page, &verifier);
		id = verifier.reader.is_stale ? run->id : run->id + 1;
	}
}

/* A set that is freed meanwhile is skipped, as are the later ones. */
static void
verify_dead_sets(const BwsStore *store)
{
	BwsMeta meta;
	BwsRunReader reader;

	bws_meta_read(store, &meta);
	reader = bws_make_reader(store, &meta.manifest);
	for (uint64 i = 0; i < reader.dead_map->set_count && !reader.is_stale; i++)
		bws_verify_dead_set(&reader, &reader.dead_map->sets[i]);
}

static bool
accept_entry(void *arg, const BwEntry *entry)
{
	return true;
}

static void
verify_log(const BwsStore *store)
{
	BwsLogPos end = bws_log_find_end(store);
	BwsMeta meta;

	do
		bws_meta_read(store, &meta);
	while (bws_log_read(store, &meta.manifest.log_retained,
						bws_get_log_number(&end), accept_entry,
						NULL) == BWS_LOG_FREED);
}

void
bws_verify_pages(const BwsStore *store)
{
	BwsStore verifying_store = *store;

	verifying_store.always_verify_checksums = true;
	verify_log(&verifying_store);
	verify_runs(&verifying_store);
	verify_dead_sets(&verifying_store);

	/* This reads each page of the map. */
	(void) bws_space_count_used(&verifying_store);
}
