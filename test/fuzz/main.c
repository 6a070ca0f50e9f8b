/*
 * main.c
 *	  What libFuzzer calls: makes the seeds, mutates inputs, and runs them.
 *
 * BWTREE_FUZZ_TARGET says which pages are corrupted: meta, log or run.  If
 * BWTREE_FUZZ_SEEDS names a directory, each such page is written there, and the
 * target run, which includes the pages of dead-TID sets, begins with the model
 * test.  BWTREE_SEED and BWTREE_ROUNDS control that test.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "port/pg_bitutils.h"

#include "src/storage/checksum.h"
#include "test/fuzz/fuzz.h"

/* Each field is reduced to its range, so that any bytes make an input. */
typedef struct InputHeader
{
	uint8 fixture;
	uint8 block;
	uint8 truncated_blocks; /* removed from the end of the file */
	uint8 operation;
	uint16 entry_number;
	uint8 parameter;
	uint8 flags;
} InputHeader;

/* Do not call update_checksum() on the page. */
#define FLAG_KEEP_CHECKSUM 0x01

/* Attach an empty cache of dead-TID chunks. */
#define FLAG_DEAD_CACHE 0x02

/* They differ, so that an operation gives a fixture's map a new id. */
#define FIXTURE_RANDOM_SEED 1
#define INPUT_RANDOM_SEED 2

/* The size of a fixture's dead-TID map, which ends the metapage. */
#define DEAD_MAP_BYTES offsetof(BwsDeadMap, sets[3])

#define SEEDS_PER_SET_LEAF 4
#define DEFAULT_MODEL_ROUNDS 4

typedef struct Input
{
	InputHeader header;
	char page[BLCKSZ];
} Input;

typedef struct Job
{
	const Operation *operation;
	Request request;
} Job;

extern int LLVMFuzzerInitialize(int *argc, char ***argv);
extern int LLVMFuzzerTestOneInput(const uint8 *data, size_t size);
extern size_t LLVMFuzzerCustomMutator(uint8 *data, size_t size, size_t max_size,
									  unsigned int seed);
extern size_t LLVMFuzzerMutate(uint8 *data, size_t size, size_t max_size);

/* A bit for each BwsPageKind of the target. */
static uint32 page_kinds;

static uint32
get_page_kinds(const char *target)
{
	if (strcmp(target, "meta") == 0)
		return 1 << BWS_PAGE_META | 1 << BWS_PAGE_MAP;
	if (strcmp(target, "log") == 0)
		return 1 << BWS_PAGE_LOG;
	if (strcmp(target, "run") == 0)
		return 1 << BWS_PAGE_RUN | 1 << BWS_PAGE_DEAD_SET;
	report_failure("BWTREE_FUZZ_TARGET must be meta, log or run");
}

static void
run_job(void *arg)
{
	const Job *job = arg;

	job->operation->run(&job->request);
}

/*
 * Recomputes the checksum, and a map page's count, so that the code after those
 * checks is reached.
 */
static void
update_checksum(char *page)
{
	BwsPageHeader *header = bws_page_get_header(page);
	uint32 end = bws_page_get_end(page);

	if (end < BWS_CONTENTS || end > BLCKSZ)
		return;
	if (header->kind == BWS_PAGE_MAP)
		header->count = pg_popcount(page + BWS_CONTENTS, end - BWS_CONTENTS);
	bws_checksum_set(page, 0);
}

/* Returns false if the operation reported corruption. */
static bool
run_input(const Input *input)
{
	const InputHeader *header = &input->header;
	const Fixture *fixture = &fixtures[header->fixture % FIXTURE_COUNT];
	BlockNumber size = fixture->image.size;
	uint32 operation = header->operation;
	PGAlignedBlock page;

	while (!(operations[operation % operation_count].page_kinds & page_kinds))
		operation++;
	memcpy(page.data, input->page, BLCKSZ);
	if (!(header->flags & FLAG_KEEP_CHECKSUM))
		update_checksum(page.data);
	reset_dead_cache(header->flags & FLAG_DEAD_CACHE);
	seed_strong_random(INPUT_RANDOM_SEED);
	file_restore(&fixture->image);
	file_overwrite(header->block % size, page.data);
	file_truncate(size - Min(size, header->truncated_blocks));
	return try_action(
		run_job, &(Job){&operations[operation % operation_count],
						{fixture, header->entry_number % fixture->entry_count,
						 header->parameter}});
}

/* Successive inputs cycle through the operations. */
static Input
make_valid_input(uint8 fixture, BlockNumber block)
{
	static uint32 count;
	Input input = {{fixture, block, 0, count, count * 101, count * 29,
					count % 5 < 3 ? FLAG_DEAD_CACHE : 0}};

	count++;
	memcpy(input.page, fixtures[fixture].image.pages[block].data, BLCKSZ);
	return input;
}

static void
write_seed(const char *directory, const Input *input)
{
	static uint32 seed_count;
	char path[MAXPGPATH];
	FILE *file;

	snprintf(path, sizeof(path), "%s/seed-%u", directory, seed_count++);
	if ((file = fopen(path, "wb")) == NULL ||
		fwrite(input, sizeof(*input), 1, file) != 1 || fclose(file) != 0)
		report_failure("a seed could not be written");
}

static void
make_seed(const char *directory, uint8 fixture, BlockNumber block)
{
	Input input = make_valid_input(fixture, block);

	if (!run_input(&input))
		report_failure("a valid file is reported as corrupt");
	write_seed(directory, &input);
}

/*
 * A short run of random mutations would miss most fields of the dead-TID map.
 * So each of its words gets three wrong values, each with two operations.
 */
static void
make_corrupt_dead_map_seeds(const char *directory, uint8 fixture)
{
	const char *page = fixtures[fixture].image.pages[BWS_META_BLOCK].data;
	uint32 end = bws_page_get_end(page);

	for (uint32 offset = end - DEAD_MAP_BYTES; offset < end;
		 offset += sizeof(uint32))
	{
		uint32 values[] = {0, *(const uint32 *) (page + offset) - 1,
						   BWS_MAX_DEAD_TIDS / 2};

		for (uint32 i = 0; i < lengthof(values); i++)
		{
			Input input = make_valid_input(fixture, BWS_META_BLOCK);

			memcpy(input.page + offset, &values[i], sizeof(uint32));
			write_seed(directory, &input);
			input.header.operation = VERIFY_OPERATION;
			write_seed(directory, &input);
		}
	}
}

/*
 * A file has one metapage, one map page and few directory pages of sets, so
 * those get a seed for every operation.
 */
static uint32
get_seed_count(const BwsPageHeader *header)
{
	if (!(page_kinds & 1 << header->kind))
		return 0;
	if (header->kind == BWS_PAGE_DEAD_SET)
		return header->level > 0 ? operation_count : SEEDS_PER_SET_LEAF;
	return header->block <= bws_map_get_block(0) ? operation_count : 1;
}

static void
make_seeds(const char *directory, uint8 fixture)
{
	const FileImage *image = &fixtures[fixture].image;

	for (BlockNumber block = 0; block < image->size; block++)
	{
		uint32 count =
			get_seed_count(bws_page_get_header(image->pages[block].data));

		while (count-- > 0)
			make_seed(directory, fixture, block);
	}
	if (page_kinds & 1 << BWS_PAGE_META &&
		fixtures[fixture].dead_map_state == PURGE_IN_PROGRESS)
		make_corrupt_dead_map_seeds(directory, fixture);
}

static uint32
get_environment_number(const char *name, uint32 default_value)
{
	const char *text = getenv(name);

	return text != NULL && *text != '\0' ? (uint32) strtoul(text, NULL, 10)
										 : default_value;
}

int
LLVMFuzzerInitialize(int *argc, char ***argv)
{
	const char *target = getenv("BWTREE_FUZZ_TARGET");
	const char *seeds = getenv("BWTREE_FUZZ_SEEDS");

	page_kinds = get_page_kinds(target != NULL ? target : "");
	seed_strong_random(FIXTURE_RANDOM_SEED);
	for (uint8 i = 0; i < FIXTURE_COUNT; i++)
	{
		fixture_build(&fixtures[i]);
		if (fixtures[i].image.size > PG_UINT8_MAX)
			report_failure(
				"a fixture has more blocks than InputHeader.block can address");
	}
	if (seeds != NULL && page_kinds & 1 << BWS_PAGE_DEAD_SET)
		run_model_test(
			&fixtures[0].store, get_environment_number("BWTREE_SEED", 1),
			get_environment_number("BWTREE_ROUNDS", DEFAULT_MODEL_ROUNDS));
	for (uint8 i = 0; i < FIXTURE_COUNT && seeds != NULL; i++)
		make_seeds(seeds, i);
	return 0;
}

int
LLVMFuzzerTestOneInput(const uint8 *data, size_t size)
{
	Input input = {};

	memcpy(&input, data, Min(size, sizeof(input)));
	run_input(&input);
	return 0;
}

static uint32
get_random_below(pg_prng_state *random, uint32 limit)
{
	return (uint32) pg_prng_uint64_range(random, 0, limit - 1);
}

/* Most bytes of a page are keys.  This favours headers, offsets and tables. */
static uint32
choose_offset(pg_prng_state *random, const char *page)
{
	uint32 end = Min(Max(bws_page_get_end(page), 2 * BWS_CONTENTS), BLCKSZ);
	uint32 item_count = Min(Max(bws_page_get_header(page)->count, 1), end / 2);
	uint32 strategy = get_random_below(random, 8);
	uint16 item_offset;

	if (strategy == 0)
		return offsetof(PageHeaderData, pd_lower) +
			   get_random_below(random, 48);
	if (strategy == 1)
		return end - 1 -
			   get_random_below(random, Min(10 * item_count + 8, end));
	if (strategy == 2 && bws_page_get_header(page)->kind == BWS_PAGE_META)
		return end - 1 - get_random_below(random, Min(DEAD_MAP_BYTES, end));
	if (strategy > 4 || bws_page_get_header(page)->kind != BWS_PAGE_RUN)
		return get_random_below(random, end);
	memcpy(&item_offset,
		   page + end -
			   sizeof(item_offset) * (1 + get_random_below(random, item_count)),
		   sizeof(item_offset));
	return item_offset +
		   get_random_below(random, 1 + get_random_below(random, 160));
}

/* Changes bytes in place, since moving them would only ever break offsets. */
size_t
LLVMFuzzerCustomMutator(uint8 *data, size_t size, size_t max_size,
						unsigned int seed)
{
	Input *input = (Input *) data;
	PGAlignedBlock page;
	pg_prng_state random;
	uint32 width;

	if (size != sizeof(Input))
		return LLVMFuzzerMutate(data, size, max_size);
	pg_prng_seed(&random, seed);
	if (get_random_below(&random, 4) == 0)
	{
		input->header.operation = get_random_below(&random, operation_count);
		input->header.entry_number =
			get_random_below(&random, PG_UINT16_MAX + 1);
		input->header.parameter = get_random_below(&random, PG_UINT8_MAX + 1);
		input->header.flags ^= get_random_below(&random, 2) * FLAG_DEAD_CACHE;
	}
	if (get_random_below(&random, 64) == 0)
		LLVMFuzzerMutate(data, sizeof(InputHeader), sizeof(InputHeader));

	memcpy(page.data, input->page, BLCKSZ);
	width = 1 << get_random_below(&random, 5);
	data = (uint8 *) input->page +
		   bw_min(choose_offset(&random, page.data), BLCKSZ - width);
	LLVMFuzzerMutate(data, width, width);
	return size;
}
