/*
 * format.h
 *	  The on-disk structures, which docs/file-format.md describes.
 */
#ifndef BWS_FORMAT_H
#define BWS_FORMAT_H

#include "storage/bufpage.h"

#include "bwtree_core/entry.h"

#define BWS_MAGIC 0x42775472

/*
 * Each version adds an optional feature to the one before.  Writers use only
 * the features of the file's version, which its first dead-TID set raises.
 */
typedef enum BwsFormatVersion
{
	BWS_FORMAT_INITIAL = 1,
	BWS_FORMAT_COMPRESSED_KEYS = 2, /* data pages may have compressed groups */
	BWS_FORMAT_DEAD_SETS = 3,		/* the metapage has a dead-TID map */
	BWS_FORMAT_LATEST = BWS_FORMAT_DEAD_SETS
} BwsFormatVersion;

#define BWS_META_BLOCK 0
#define BWS_FIRST_LOG_BLOCK 2 /* in a new file, after the first map page */

#define BWS_MAX_RUNS 64
#define BWS_MAX_HEIGHT 40 /* of a run */
#define BWS_MAX_EXTENT 64 /* blocks in one allocation */

#define BWS_MAX_DEAD_SETS 16
#define BWS_MAX_DEAD_SET_HEIGHT 2
#define BWS_MAX_DEAD_TIDS (1U << 26) /* in all sets together */

/* Blocks described by one page of the space map. */
#define BWS_MAP_SPAN 64000

static_assert(BLCKSZ == 8192, "bwtree needs the default block size");

typedef enum BwsPageKind
{
	BWS_PAGE_META = 1,
	BWS_PAGE_MAP = 2,
	BWS_PAGE_LOG = 3,
	BWS_PAGE_RUN = 4,
	BWS_PAGE_DEAD_SET = 5
} BwsPageKind;

/*
 * Follows the server's page header.  A page's contents end at pd_lower.  The
 * version of a log page is its sequence number, that of a map page is the build
 * id, and that of the metapage is 0.
 */
typedef struct BwsPageHeader
{
	uint64 version;	   /* every reference must match it (I9) */
	BlockNumber block; /* the page's own block number */
	uint8 kind;
	uint8 level;  /* in a run or set: above 0 for directory pages */
	uint16 count; /* in a run or set: items; in the map: blocks in use */
} BwsPageHeader;

/* A field of the server's header that only heap pages use. */
#define BWS_CHECKSUM_FIELD pd_prune_xid

/* The offset of a page's contents. */
#define BWS_CONTENTS (SizeOfPageHeaderData + sizeof(BwsPageHeader))

/* Run pages end early, so that decoders can load and copy full words. */
#define BWS_RUN_PAGE_END (BLCKSZ - 16)

/* A log page begins with the next page's block number. */
#define BWS_LOG_CONTENTS (BWS_CONTENTS + sizeof(BlockNumber))

/* A log entry is the key's length, the TID and the key. */
#define BWS_LOG_ENTRY_HEADER (sizeof(uint16) + BW_TID_BYTES)

/* A position in the log.  Log pages have consecutive sequence numbers. */
typedef struct BwsLogPos
{
	uint64 sequence_number;
	BlockNumber block;
	uint32 offset;
} BwsLogPos;

/* A reference to a page of a run, with the totals of its subtree. */
typedef struct BwsPageRef
{
	uint64 page_version;
	uint64 entry_count;
	BlockNumber block;
	uint32 page_count; /* data pages */
} BwsPageRef;

/* A run's entry in the manifest. */
typedef struct BwsRun
{
	BwsPageRef root;
	uint64 id;
	uint64 merge_into; /* id of the output run of its merge, or 0 */
	uint64 height;	   /* the root's level; at least one */
} BwsRun;

/* A dead-TID set's entry in the manifest. */
typedef struct BwsDeadSet
{
	uint64 version; /* of its pages, and of its newest TIDs */
	BlockNumber root;
	uint32 height; /* the root's level */
	uint32 page_count;
	uint32 tid_count;
	BlockNumber first_block; /* of the heap */
	BlockNumber last_block;
} BwsDeadSet;

/*
 * Maps each TID in its sets to the last manifest version at which the TID was
 * found dead.  Run pages with lower versions hide its entries (I18).
 */
typedef struct BwsDeadMap
{
	uint64 id;			 /* random; changes whenever the sets do */
	uint64 base_version; /* the sets store versions relative to it */

	/* Estimated entries: all hidden ones, and those killed since VACUUM. */
	uint64 hidden_count;
	uint64 killed_count;

	/*
	 * For standbys.  The version at which the last VACUUM added its TIDs, or 0
	 * if the sets do not have them; and the log number of log_start then.
	 */
	uint64 vacuum_set_version;
	uint64 vacuum_log_start;

	/*
	 * Both are 0 unless a purge is in progress.  Once the merge into
	 * purge_run_id ends, the sets up to purge_version hide nothing.
	 */
	uint64 purge_version;
	uint64 purge_run_id;

	uint64 set_count;
	BwsDeadSet sets[BWS_MAX_DEAD_SETS]; /* oldest first; set_count are stored */
} BwsDeadMap;

/* The blocks [next, end). */
typedef struct BwsExtent
{
	BlockNumber next;
	BlockNumber end;
} BwsExtent;

/*
 * The part of the metapage that the compaction lock protects.  Each manifest
 * update increments version, and gives the new value to the pages that it
 * writes.
 */
typedef struct BwsManifest
{
	uint64 version;
	uint64 next_run_id;
	uint64 vacuum_count;
	BwsLogPos log_retained; /* oldest log page still allocated */
	BwsLogPos log_start;	/* earlier entries are in the runs */
	uint64 log_vacuumed;	/* log tail's sequence number at last VACUUM */
	uint32 may_have_leaks;	/* unreachable blocks may be marked as used */
	uint32 run_count;
	BwsRun runs[BWS_MAX_RUNS]; /* only run_count are stored */
	BwsDeadMap dead_map;	   /* stored only from BWS_FORMAT_DEAD_SETS on */
} BwsManifest;

/* The contents of the metapage. */
typedef struct BwsMeta
{
	uint32 magic;
	uint32 format_version; /* a BwsFormatVersion */
	uint64 build_id;
	uint8 encodings[INDEX_MAX_KEYS];
	BwsLogPos log_tail;	   /* the start of the last log page */
	BwsExtent log_reserve; /* allocated for the next log pages */
	uint64 map_count;
	BwsManifest manifest;
} BwsMeta;

/*
 * Returns the "log number" of pos: an integer that increases with every byte
 * logged and never repeats.
 */
static inline uint64
bws_get_log_number(const BwsLogPos *pos)
{
	return pos->sequence_number * BLCKSZ + pos->offset;
}

static inline BwsPageHeader *
bws_page_get_header(const char *page)
{
	return (BwsPageHeader *) (page + SizeOfPageHeaderData);
}

/* Returns the item count of a run page, or the used blocks of a map page. */
static inline uint32
bws_page_get_count(const char *page)
{
	return bws_page_get_header(page)->count;
}

static inline uint32
bws_get_max_page_end(BwsPageKind kind)
{
	return kind == BWS_PAGE_RUN ? BWS_RUN_PAGE_END : BLCKSZ;
}

/* Returns the offset at which the page's contents end. */
static inline uint32
bws_page_get_end(const char *page)
{
	return ((const PageHeaderData *) page)->pd_lower;
}

static inline void
bws_page_set_end(char *page, uint32 end)
{
	((PageHeader) page)->pd_lower = (LocationIndex) end;
}

/* Returns the block number of a page of the space map. */
static inline BlockNumber
bws_map_get_block(uint64 map_index)
{
	return (BlockNumber) (map_index * BWS_MAP_SPAN + 1);
}

#endif
