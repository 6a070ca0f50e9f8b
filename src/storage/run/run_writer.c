/*
 * run_writer.c
 *	  Makes a run from entries, pages and subtrees given in order.
 *
 * Builds, flushes, merges and VACUUM all write through here.  There is one
 * open page on each level; when it is full it is written, and becomes a child
 * of the open page above.
 */
#include "postgres.h"

#include "utils/rel.h"

#include "src/storage/dead/dead_lookup.h"
#include "src/storage/meta.h"
#include "src/storage/run/run_fetch.h"
#include "src/storage/run/run_filter.h"
#include "src/storage/run/run_group.h"
#include "src/storage/run/run_group_write.h"
#include "src/storage/run/run_page.h"
#include "src/storage/run/run_walk.h"
#include "src/storage/run/run_writer.h"
#include "src/storage/store.h"

typedef struct DirectoryBuilder
{
	BwsPageBuilder page;
	BwsChild last_child; /* only ref stays valid */
	BwsPageRef totals;
} DirectoryBuilder;

struct BwsRunWriter
{
	BwsManifestUpdate *update;
	uint32 data_page_count;
	BwsDataBuilder data;
	uint32 hash_count;
	uint32 hashes[BWS_PAGE_ENTRIES];
	uint8 first_key[BW_MAX_KEY]; /* of the last data page, if decompressed */

	/* Indexed by the level of the children; allocated on first use. */
	DirectoryBuilder *directories[BWS_MAX_HEIGHT];
	uint32 level_count;
};

static void add_child(BwsRunWriter *writer, uint32 level,
					  const BwsChild *child);

BwsRunWriter *
bws_writer_create(BwsManifestUpdate *update)
{
	BwsRunWriter *writer = palloc0(sizeof(BwsRunWriter));
	BwsMeta meta;

	bws_meta_read(update->store, &meta);
	writer->update = update;
	bws_data_init_builder(&writer->data, update->store, meta.format_version);
	return writer;
}

/* Writes a page.  The child is valid until the page's builder is reset. */
static BwsChild
write_page(BwsRunWriter *writer, BwsPageBuilder *page, BwsPageRef totals)
{
	BwsChild child = {.ref = totals};

	bws_builder_finish(writer->update->store, page);
	bws_update_write_page(writer->update, page->image.data, &child.ref);
	child.first = bws_item_get_first_entry(
		writer->update->store, page->image.data, 0, writer->first_key);
	return child;
}

static uint32
get_child_count(const BwsRunWriter *writer, uint32 level)
{
	return level < writer->level_count ? writer->directories[level]->page.count
									   : 0;
}

static void
end_directory(BwsRunWriter *writer, uint32 level)
{
	uint64 summary[BWS_MAX_SUMMARY_WORDS];
	DirectoryBuilder *directory;
	BwsChild child;

	if (get_child_count(writer, level) == 0)
		return;
	directory = writer->directories[level];
	child = write_page(writer, &directory->page, directory->totals);
	if (level == 0)
		bws_build_child_summary(writer->update->store, &child,
								directory->page.image.data, summary);
	add_child(writer, level + 1, &child);
	bws_builder_reset(&directory->page, level + 1);
	directory->totals = (BwsPageRef){};
}

static void
add_child(BwsRunWriter *writer, uint32 level, const BwsChild *child)
{
	DirectoryBuilder *directory;

	if (level == BWS_MAX_HEIGHT)
		elog(ERROR, "a run of bwtree index \"%s\" is too deep",
			 RelationGetRelationName(writer->update->store->rel));
	for (; writer->level_count <= level; writer->level_count++)
	{
		directory = palloc0(sizeof(DirectoryBuilder));
		bws_builder_reset(&directory->page, writer->level_count + 1);
		writer->directories[writer->level_count] = directory;
	}

	directory = writer->directories[level];
	while (!bws_builder_add_child(&directory->page, child))
		end_directory(writer, level);
	directory->last_child = *child;
	directory->totals.page_count += child->ref.page_count;
	directory->totals.entry_count += child->ref.entry_count;
}

/* filter_source is a page whose filter includes this page's keys, or NULL. */
static void
write_data_page(BwsRunWriter *writer, const BwsChild *filter_source)
{
	BwsDataBuilder *data = &writer->data;
	uint64 filter[BWS_MAX_SUMMARY_WORDS];
	BwsChild child;

	if (data->entry_count == 0)
		return;
	bws_data_end_group(data);
	child = write_page(
		writer, &data->page,
		(BwsPageRef){.entry_count = data->entry_count, .page_count = 1});
	if (filter_source == NULL)
		bws_filter_build(&child, writer->hashes, writer->hash_count, filter);
	else if (filter_source->summary_words <= bws_get_summary_capacity(&child))
	{
		child.summary = filter_source->summary;
		child.summary_words = filter_source->summary_words;
	}
	add_child(writer, 0, &child);

	bws_builder_reset(&data->page, 0);
	data->entry_count = writer->hash_count = 0;
	writer->data_page_count++;
}

uint32
bws_writer_end_page(BwsRunWriter *writer)
{
	write_data_page(writer, NULL);
	return writer->data_page_count;
}

bool
bws_writer_is_underfull(const BwsRunWriter *writer)
{
	return writer->data.entry_count > 0 && writer->data.page.end < BLCKSZ / 2;
}

void
bws_writer_add_entry(BwsRunWriter *writer, const BwEntry *entry)
{
	const BwsStore *store = writer->update->store;
	BwsAddResult result;
	uint32 hash;

	while ((result = bws_data_add_entry(&writer->data, entry)) == BWS_PAGE_FULL)
		bws_writer_end_page(writer);
	if (result == BWS_ADDED_SAME_KEY || store->filter_len == NULL)
		return;
	hash = bws_filter_hash_entry(store, entry);
	if (writer->hash_count == 0 ||
		writer->hashes[writer->hash_count - 1] != hash)
		writer->hashes[writer->hash_count++] = hash;
}

void
bws_writer_rewrite_page(BwsRunWriter *writer, const char *page,
						const bool *dead)
{
	BwsGroup group;

	for (uint32 index = 0; index < bws_page_get_count(page); index++)
	{
		bws_group_decode(writer->update->store, page, index, &group);
		for (uint32 i = 0; i < group.count; i++)
			if (!*dead++)
				bws_writer_add_entry(writer, &group.entries[i]);

		/*
		 * Preserve group boundaries, so that removing entries cannot add bytes.
		 * A compressed group stays open, since the next may repeat its key.
		 */
		if (writer->data.group.count > BWS_GROUP_ENTRIES / 2 &&
			!writer->data.is_compressed)
			bws_data_end_group(&writer->data);
	}
	bws_update_free_block(writer->update, bws_page_get_header(page)->block);
}

void
bws_writer_splice_page(BwsRunWriter *writer, const BwsChild *child,
					   const char *page, const bool *dead)
{
	bws_writer_end_page(writer);
	bws_data_splice_page(&writer->data, page, dead);
	write_data_page(writer, child);
	bws_update_free_block(writer->update, child->ref.block);
}

static bool
reopen_page(void *arg, const BwsChild *child, uint32 level,
			bool is_fully_in_range)
{
	BwsRunWriter *writer = arg;
	BwsRunReader reader = bws_update_make_reader(writer->update);
	PGAlignedBlock page;

	if (level > 0)
		bws_update_free_block(writer->update, child->ref.block);
	else if (bws_run_page_copy(&reader, &child->ref, 0, page.data))
	{
		bool is_hidden[BWS_PAGE_ENTRIES];
		uint32 entry_count;

		bws_update_count_purged(
			writer->update, bws_find_hidden_entries(&reader, page.data,
													is_hidden, &entry_count));
		bws_writer_rewrite_page(writer, page.data, is_hidden);
	}
	return true;
}

void
bws_writer_reopen_page(BwsRunWriter *writer, const BwsRun *run,
					   uint32 page_number)
{
	BwsRunReader reader = bws_update_make_reader(writer->update);

	bws_run_walk(&reader, run, page_number, page_number + 1, reopen_page,
				 writer);
}

static void
share_subtree(BwsRunWriter *writer, uint32 level, const BwsChild *child)
{
	bws_writer_end_page(writer);
	for (uint32 lower_level = 0; lower_level < level; lower_level++)
		end_directory(writer, lower_level);
	add_child(writer, level, child);
	writer->data_page_count += child->ref.page_count;
}

void
bws_writer_share_page(BwsRunWriter *writer, const BwsChild *page)
{
	share_subtree(writer, 0, page);
}

static bool
share_or_free_page(void *arg, const BwsChild *child, uint32 level,
				   bool is_fully_in_range)
{
	BwsRunWriter *writer = arg;

	if (is_fully_in_range)
		share_subtree(writer, level, child);
	else
		bws_update_free_block(writer->update, child->ref.block);
	return !is_fully_in_range;
}

void
bws_writer_share_range(BwsRunWriter *writer, const BwsRun *run,
					   uint32 first_page, uint32 end_page)
{
	BwsRunReader reader = bws_update_make_reader(writer->update);

	bws_run_walk(&reader, run, first_page, end_page, share_or_free_page,
				 writer);
}

static bool
free_if_directory(void *arg, const BwsChild *child, uint32 level,
				  bool is_fully_in_range)
{
	if (level > 0)
		bws_update_free_block(arg, child->ref.block);
	return level > 1;
}

void
bws_update_free_directory(BwsManifestUpdate *update, const BwsRun *run,
						  uint32 first_page, uint32 end_page)
{
	BwsRunReader reader = bws_update_make_reader(update);

	bws_run_walk(&reader, run, first_page, end_page, free_if_directory, update);
}

void
bws_writer_finish(BwsRunWriter *writer, BwsRun *run)
{
	run->root = (BwsPageRef){};
	if (bws_writer_end_page(writer) > 0)
	{
		uint32 level = 0;

		/* The root is the lowest directory page that is alone on its level. */
		do
			end_directory(writer, level++);
		while (level + 1 < writer->level_count ||
			   get_child_count(writer, level) > 1);
		run->root = writer->directories[level]->last_child.ref;
		run->height = level;
	}
	bws_update_put_run(writer->update, run);
}
