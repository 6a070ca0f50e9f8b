/*
 * run_fetch.c
 *	  Fetches the pages of runs and sets, and distinguishes a stale reference
 * from corruption (I9).
 */
#include "postgres.h"

#include "src/storage/meta.h"
#include "src/storage/page.h"
#include "src/storage/run/run_fetch.h"

/*
 * Handles a page that does not match ref and level.  buffer is the share-locked
 * page, which is unlocked, or InvalidBuffer if the block is beyond the end of
 * the file.  Marks reader as stale if the manifest has changed; otherwise
 * reports corruption.
 */
[[gnu::cold, gnu::noinline]] static void
handle_page_mismatch(BwsRunReader *reader, BwsPageKind kind,
					 const BwsPageRef *ref, uint32 level, Buffer buffer)
{
	char description[BWS_PAGE_DESCRIPTION_SIZE] = "";
	BwsMeta meta;

	if (BufferIsValid(buffer))
	{
		bws_page_describe(BufferGetPage(buffer), description);
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	}
	bws_meta_read(reader->store, &meta);
	if (meta.manifest.version != reader->manifest_version)
	{
		reader->is_stale = true;
		return;
	}
	if (!BufferIsValid(buffer))
		bws_report_missing_block(reader->store, ref->block);
	bws_report_corruption(reader->store, ref->block,
						  "The page does not belong to the %s that refers to "
						  "it.  Expected kind %d, version " UINT64_FORMAT
						  ", block %u, level %u, count above 0 and pd_lower "
						  "from %zu to %u, found %s.",
						  kind == BWS_PAGE_RUN ? "run" : "dead-TID set", kind,
						  ref->page_version, ref->block, level, BWS_CONTENTS,
						  bws_get_max_page_end(kind), description);
}

const char *
bws_immutable_page_lock(BwsRunReader *reader, BwsPageKind kind,
						const BwsPageRef *ref, uint32 level, Buffer *buffer)
{
	if (BufferIsValid(*buffer) && BufferGetBlockNumber(*buffer) != ref->block)
	{
		ReleaseBuffer(*buffer);
		*buffer = InvalidBuffer;
	}
	if (!BufferIsValid(*buffer))
		*buffer = bws_page_try_pin(reader->store, ref->block);

	if (BufferIsValid(*buffer))
	{
		const char *page = BufferGetPage(*buffer);

		/* A pin does not prevent reuse, so check the version at each lock. */
		LockBuffer(*buffer, BUFFER_LOCK_SHARE);
		if (bws_page_matches(reader->store, *buffer, kind, ref->page_version) &&
			bws_page_get_header(page)->level == level &&
			bws_page_get_count(page) > 0)
			return page;
	}
	handle_page_mismatch(reader, kind, ref, level, *buffer);
	return NULL;
}

bool
bws_run_page_copy(BwsRunReader *reader, const BwsPageRef *ref, uint32 level,
				  char *copy)
{
	Buffer buffer = InvalidBuffer;
	const char *page = bws_run_page_lock(reader, ref, level, &buffer);

	if (page != NULL)
	{
		memcpy(copy, page, BLCKSZ);
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	}
	if (BufferIsValid(buffer))
		ReleaseBuffer(buffer);
	return page != NULL;
}
