/*
 * fuzz.h
 *	  Fuzzes src/storage/, linked with a mock of the server.
 *
 * An input corrupts one page of a file that the real writers made, and selects
 * an operation.  The operation may succeed or report corruption.  Anything else
 * is a failure: a sanitizer's report, a failed assertion, another error, a
 * misused buffer, or more than MAX_WORK units of work.
 */
#ifndef FUZZ_H
#define FUZZ_H

#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "src/storage/dead/dead_map.h"
#include "src/storage/format.h"
#include "src/storage/store.h"

#define MAX_BLOCKS 1024

/* server.c: errors, memory contexts, locks and WAL */

[[noreturn]] extern void report_failure(const char *message);

/* Returns false if action reported corruption.  Frees what it allocated. */
extern bool try_action(void (*action)(void *arg), void *arg);

/* Counts one unit of work; more than MAX_WORK in one try_action() fails. */
extern void count_work(void);

/* Sets the limit of later actions to factor times MAX_WORK. */
extern void set_work_limit_factor(uint32 factor);

/* Restarts the sequence that pg_strong_random() returns. */
extern void seed_strong_random(uint64 seed);

/* buffers.c: one file, in memory */

typedef struct FileImage
{
	BlockNumber size;
	PGAlignedBlock *pages;
} FileImage;

extern Relation file_get_relation(void);
extern FileImage file_save(void);
extern void file_restore(const FileImage *image);
extern void file_overwrite(BlockNumber block, const char *page);
extern void file_truncate(BlockNumber size);
extern bool file_is_locked(void);

/* Releases all pins and locks, and returns whether there were any. */
extern bool file_release_buffers(void);

/* dead_cache.c */

/* Empties the shared cache of dead-TID chunks, or detaches it. */
extern void reset_dead_cache(bool is_enabled);

/* Returns how often the cache's ring has wrapped around since the reset. */
extern uint64 count_ring_wraps(void);

/* fixture.c: valid files, each with its own kind of keys */

#define FIXTURE_COUNT 7

typedef enum DeadMapState
{
	NO_DEAD_SETS,
	IDLE_DEAD_SETS,
	PURGE_IN_PROGRESS
} DeadMapState;

typedef struct Fixture
{
	uint32 (*make_key)(uint32 entry_number, uint8 key[BW_MAX_KEY]);
	uint32 entry_count; /* numbered from 0, in key order */
	uint32 memcmp_prefix_length;
	bool has_filters;
	BwsFormatVersion format_version; /* before any set is added */
	DeadMapState dead_map_state;

	BwsStore store;
	FileImage image;
} Fixture;

extern Fixture fixtures[FIXTURE_COUNT];

/*
 * Writes a key of a common prefix, the rank and padding, and returns its
 * length. The rank makes keys prefix-free.
 */
extern uint32 build_key(uint8 *key, uint32 prefix_len, uint32 rank,
						uint32 padding_len);

extern void fixture_build(Fixture *fixture);
extern BwEntry fixture_make_entry(const Fixture *fixture, uint32 entry_number,
								  uint8 key[BW_MAX_KEY]);

/*
 * Logs at most count entries: first_number, first_number + stride, and so on.
 */
extern void fixture_append_log(const Fixture *fixture, uint32 first_number,
							   uint32 stride, uint32 count);

/*
 * Adds a set with the TIDs of the entries first_number, first_number + stride,
 * and so on, and with the next tids_per_entry - 1 offsets after each.  Returns
 * the result of bws_add_dead_set().
 */
extern bool fixture_add_dead_set(const Fixture *fixture, uint32 first_number,
								 uint32 stride, uint32 tids_per_entry,
								 BwsDeadSource source);

/* model.c */

/* Replaces the file.  Each round starts from an empty one. */
extern void run_model_test(const BwsStore *store, uint32 seed,
						   uint32 round_count);

/* operations.c */

typedef struct Request
{
	const Fixture *fixture;
	uint32 entry_number;
	uint32 parameter; /* interpreted by each operation */
} Request;

typedef struct Operation
{
	void (*run)(const Request *request);
	uint32 page_kinds; /* a bit for each BwsPageKind that it reads */
} Operation;

/* The index in operations[] of bws_verify_pages(). */
#define VERIFY_OPERATION 0

extern const Operation operations[];
extern const uint32 operation_count;

/* Scans the whole file, and returns the number of entries in its runs. */
extern uint32 count_entries(const Fixture *fixture, BwDirection direction);

#endif
