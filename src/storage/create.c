/*
 * create.c
 *	  Writes a new, empty index file.
 */
#include "postgres.h"

#include "utils/rel.h"

#include "src/storage/create.h"
#include "src/storage/format.h"
#include "src/storage/log.h"
#include "src/storage/meta.h"
#include "src/storage/page.h"
#include "src/storage/space.h"
#include "src/storage/store.h"
#include "src/storage/wal.h"

#define EMPTY_FILE_BLOCKS 3

void
bws_create_file(Relation rel, ForkNumber fork, BwsFormatVersion format_version,
				const uint8 encodings[INDEX_MAX_KEYS])
{
	BwsStore store = {.rel = rel};
	BwsMeta meta = {
		.magic = BWS_MAGIC, .format_version = format_version, .map_count = 1};
	PGAlignedBlock pages[EMPTY_FILE_BLOCKS];
	char *map = pages[bws_map_get_block(0)].data;
	BwsWalRecord record;

	Assert(format_version >= BWS_FORMAT_INITIAL &&
		   format_version <= BWS_FORMAT_LATEST);
	if (RelationGetNumberOfBlocksInFork(rel, fork) != 0)
		elog(ERROR, "cannot create bwtree index \"%s\" in a file with contents",
			 RelationGetRelationName(rel));
	if (!pg_strong_random(&meta.build_id, sizeof(meta.build_id)))
		ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR),
				errmsg("could not generate a build id for index \"%s\"",
					   RelationGetRelationName(rel)));
	memcpy(meta.encodings, encodings, sizeof(meta.encodings));

	/*
	 * Page versions and sequence numbers start at a random value, so that a
	 * page of another index does not match a reference.
	 */
	meta.manifest.version = meta.manifest.log_vacuumed = meta.build_id >> 24;
	meta.manifest.next_run_id = 1;
	meta.log_tail = meta.manifest.log_start = meta.manifest.log_retained =
		(BwsLogPos){meta.manifest.version, BWS_FIRST_LOG_BLOCK,
					BWS_LOG_CONTENTS};

	bws_meta_build_page(pages[BWS_META_BLOCK].data, &meta);
	bws_log_page_init(pages[BWS_FIRST_LOG_BLOCK].data, &meta.log_tail);
	bws_page_init(map, BWS_PAGE_MAP, bws_map_get_block(0), meta.build_id);
	for (BlockNumber block = 0; block < EMPTY_FILE_BLOCKS; block++)
		bws_map_mark_used(map, block);

	bws_wal_begin(&record, rel, fork);
	for (BlockNumber block = 0; block < EMPTY_FILE_BLOCKS; block++)
		bws_wal_add_image(
			&record, bws_lock_new_page(&store, fork, block, EMPTY_FILE_BLOCKS),
			pages[block].data);
	bws_wal_commit(&record);
}
