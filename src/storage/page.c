/*
 * page.c
 *	  Pins and locks pages, verifies their headers, and reports corruption.
 */
#include "postgres.h"

#include "storage/lmgr.h"

#include "src/common/compat.h"
#include "src/storage/buffer_hint.h"
#include "src/storage/checksum.h"
#include "src/storage/page.h"

#define REINDEX_HINT "Rebuild the index with REINDEX."
#define BEYOND_END_DETAIL "The block lies beyond the end of the file."
#define MAX_DETAIL_SIZE 512

/*
 * Only a manifest update's blocks and the log reserve can be allocated but
 * unwritten, which bounds how far past the end of the file a new page can be.
 */
#define MAX_GAP (4 * BWS_MAX_EXTENT)

typedef struct ReadErrorContext
{
	Relation rel;
	BlockNumber block;
} ReadErrorContext;

void
bws_page_describe(const char *page, char description[BWS_PAGE_DESCRIPTION_SIZE])
{
	const BwsPageHeader *header = bws_page_get_header(page);

	snprintf(description, BWS_PAGE_DESCRIPTION_SIZE,
			 "kind %d, version " UINT64_FORMAT
			 ", block %u, level %d, count %d and pd_lower %u",
			 header->kind, header->version, header->block, header->level,
			 header->count, bws_page_get_end(page));
}

void
bws_report_corruption(const BwsStore *store, BlockNumber block,
					  const char *detail_format, ...)
{
	char detail[MAX_DETAIL_SIZE];
	va_list args;

	va_start(args, detail_format);
	vsnprintf(detail, sizeof(detail), detail_format, args);
	va_end(args);
	ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
			errmsg("index \"%s\" has a damaged page at block %u",
				   RelationGetRelationName(store->rel), block),
			errdetail_internal("%s", detail), errhint(REINDEX_HINT));
}

void
bws_report_missing_block(const BwsStore *store, BlockNumber block)
{
	bws_report_corruption(store, block,
						  BEYOND_END_DETAIL
						  "  Expected a block number below %u, found %u.",
						  RelationGetNumberOfBlocks(store->rel), block);
}

void
bws_report_page_mismatch(const BwsStore *store, Buffer buffer, BwsPageKind kind,
						 uint64 version, const char *summary)
{
	BlockNumber block = BufferGetBlockNumber(buffer);
	char description[BWS_PAGE_DESCRIPTION_SIZE];

	bws_page_describe(BufferGetPage(buffer), description);
	bws_report_corruption(store, block,
						  "%s  Expected kind %d, version " UINT64_FORMAT
						  ", block %u and pd_lower from %zu to %u, found %s.",
						  summary, (int) kind, version, block, BWS_CONTENTS,
						  bws_get_max_page_end(kind), description);
}

void
bws_page_init(char *page, BwsPageKind kind, BlockNumber block, uint64 version)
{
	PageInit(page, BLCKSZ, 0);
	*bws_page_get_header(page) =
		(BwsPageHeader){.version = version, .block = block, .kind = kind};
	bws_page_set_end(page, BWS_CONTENTS);
}

/*
 * The cached file size saves a system call.  It can be too small but not too
 * large: truncation waits until we release our lock on the index, and
 * invalidates the cached size before we can acquire the lock again.  That also
 * holds during replay.
 */
static inline bool
block_exists(Relation rel, ForkNumber fork, BlockNumber block)
{
	SMgrRelation file = RelationGetSmgr(rel);
	BlockNumber cached_size = file->smgr_cached_nblocks[fork];

	return (cached_size != InvalidBlockNumber && block < cached_size) ||
		   block < smgrnblocks(file, fork);
}

/* The server's own report of an invalid page names only the file. */
static void
add_read_error_context(void *arg)
{
	const ReadErrorContext *read_context = arg;

	if (geterrcode() == ERRCODE_DATA_CORRUPTED)
		errhint(REINDEX_HINT);
	errcontext("while reading block %u of index \"%s\"", read_context->block,
			   RelationGetRelationName(read_context->rel));
}

Buffer
bws_page_try_pin(const BwsStore *store, BlockNumber block)
{
	ReadErrorContext read_context = {store->rel, block};
	ErrorContextCallback callback = {error_context_stack,
									 add_read_error_context, &read_context};
	Buffer buffer = bws_hint_pin_buffer(store, block);

	if (BufferIsValid(buffer) || !block_exists(store->rel, MAIN_FORKNUM, block))
		return buffer;
	error_context_stack = &callback;
	buffer = ReadBufferExtended(store->rel, MAIN_FORKNUM, block, RBM_NORMAL,
								store->strategy);
	error_context_stack = callback.previous;
	bws_hint_record_buffer(store, block, buffer);
	return buffer;
}

Buffer
bws_page_pin(const BwsStore *store, BlockNumber block)
{
	Buffer buffer = bws_page_try_pin(store, block);

	if (!BufferIsValid(buffer))
		bws_report_missing_block(store, block);
	return buffer;
}

bool
bws_page_matches(const BwsStore *store, Buffer buffer, BwsPageKind kind,
				 uint64 version)
{
	const char *page = BufferGetPage(buffer);
	const BwsPageHeader *header = bws_page_get_header(page);

	if (header->kind != kind || header->version != version ||
		header->block != BufferGetBlockNumber(buffer) ||
		bws_page_get_end(page) < BWS_CONTENTS ||
		bws_page_get_end(page) > bws_get_max_page_end(kind))
		return false;
	if (unlikely(store->always_verify_checksums ||
				 bws_checksum_needs_verification(buffer)))
	{
		if (bws_checksum_compute(page) != bws_checksum_get_stored(page))
			bws_report_corruption(store, header->block,
								  "The page fails its checksum.  Expected the "
								  "stored checksum 0x%08X, computed 0x%08X.",
								  bws_checksum_get_stored(page),
								  bws_checksum_compute(page));
		bws_checksum_record_verified(buffer);
	}
	return true;
}

Buffer
bws_page_lock(const BwsStore *store, BlockNumber block, BwsPageKind kind,
			  uint64 version, int mode)
{
	Buffer buffer = bws_page_pin(store, block);

	LockBuffer(buffer, mode);
	if (!bws_page_matches(store, buffer, kind, version))
		bws_report_page_mismatch(store, buffer, kind, version,
								 "The page is not the one referred to.");
	return buffer;
}

/*
 * Extension is not logged, so after a crash even an allocated block may lie
 * past the end of the file.
 */
Buffer
bws_lock_new_page(const BwsStore *store, ForkNumber fork, BlockNumber block,
				  BlockNumber extent_end)
{
	Relation rel = store->rel;

	Assert(block < extent_end);
	if (!block_exists(rel, fork, block))
	{
		BlockNumber size;

		LockRelationForExtension(rel, ExclusiveLock);
		size = RelationGetNumberOfBlocksInFork(rel, fork);
		if (size < block && block - size > MAX_GAP)
			bws_report_corruption(store, block,
								  BEYOND_END_DETAIL
								  "  Expected a new page at most %d blocks "
								  "past the file's %u blocks, found block %u.",
								  MAX_GAP, size, block);
		if (size < extent_end)
			bwt_smgr_zero_extend(RelationGetSmgr(rel), fork, size,
								 extent_end - size);
		UnlockRelationForExtension(rel, ExclusiveLock);
	}
	return ReadBufferExtended(rel, fork, block, RBM_ZERO_AND_LOCK,
							  store->strategy);
}
