/*
 * prewarm_file.c
 *	  Writes and reads the file that describes the cache's contents.
 *
 * The file is a FileHeader, records, and a CRC-32C of both, unaligned and in
 * the machine's byte order.  A record is one byte of RecordKind, and then:
 *
 *	  RECORD_INDEX	a BwtLocator and an 8-byte build id
 *	  RECORD_RANGE	two bounds, each a TID, a 2-byte key length and the key
 *
 * The keys reach comparators, which trust their input.  So nothing is used
 * until the whole file has been validated, and the build id ties each key to
 * the index file that it came from.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "common/file_utils.h"
#include "port/pg_crc32c.h"
#include "storage/fd.h"

#include "src/hooks/prewarm_file.h"

/* Base backups and pg_rewind skip a file with this prefix. */
#define TEMPORARY_FILE PG_TEMP_FILE_PREFIX "." BWT_PREWARM_FILE

/* Its size is the count of attempts.  It need not survive a power failure. */
#define ATTEMPTS_FILE TEMPORARY_FILE ".attempts"

#define FILE_MAGIC 0x57505742
#define FILE_VERSION 1

/* Bounds the launcher's memory, and the time for which it does I/O. */
#define MAX_RANGE_BYTES (128 * 1024 * 1024)

/* Index records may follow the last range. */
#define MAX_FILE_BYTES (2 * MAX_RANGE_BYTES)

#define MAX_RANGE_RECORD_BYTES                                                 \
	(1 + 2 * (BW_TID_BYTES + (int) sizeof(uint16) + BW_MAX_KEY))

typedef struct FileHeader
{
	uint32 magic;
	uint32 version;
	uint64 system_identifier; /* a standby has its primary's */
} FileHeader;

typedef enum RecordKind : uint8
{
	RECORD_INDEX = 'I',
	RECORD_RANGE = 'R'
} RecordKind;

/* The bytes that are not yet decoded. */
typedef struct Input
{
	const uint8 *next;
	const uint8 *end;
} Input;

static pg_crc32c
compute_checksum(const void *data, Size size)
{
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, data, size);
	FIN_CRC32C(checksum);
	return checksum;
}

static void
append_bytes(StringInfo contents, const void *data, Size size)
{
	appendBinaryStringInfo(contents, data, (int) size);
}

void
bwt_prewarm_file_begin(StringInfo contents)
{
	FileHeader header = {FILE_MAGIC, FILE_VERSION, GetSystemIdentifier()};

	initStringInfo(contents);
	append_bytes(contents, &header, sizeof(header));
}

void
bwt_prewarm_file_add_index(StringInfo contents, BwtLocator locator,
						   uint64 build_id)
{
	appendStringInfoChar(contents, RECORD_INDEX);
	append_bytes(contents, &locator, sizeof(locator));
	append_bytes(contents, &build_id, sizeof(build_id));
}

bool
bwt_prewarm_file_reserve_ranges(StringInfo contents, int range_count)
{
	int size = range_count * MAX_RANGE_RECORD_BYTES;

	if (contents->len + size >= MAX_RANGE_BYTES)
		return false;
	enlargeStringInfo(contents, size);
	return true;
}

static void
append_bound(StringInfo contents, const BwEntry *bound)
{
	uint8 tid[BW_TID_BYTES];
	uint16 key_length = (uint16) bound->len;

	Assert(bound->len <= BW_MAX_KEY);
	bw_tid_store(tid, bound->tid);
	append_bytes(contents, tid, sizeof(tid));
	append_bytes(contents, &key_length, sizeof(key_length));
	append_bytes(contents, bound->key, key_length);
}

void
bwt_prewarm_file_add_range(StringInfo contents, const BwtSavedRange *range)
{
	Assert(contents->len + MAX_RANGE_RECORD_BYTES < contents->maxlen);
	appendStringInfoChar(contents, RECORD_RANGE);
	append_bound(contents, &range->low);
	append_bound(contents, &range->high);
}

static void
remove_file(const char *path)
{
	if (unlink(path) != 0 && errno != ENOENT)
		ereport(LOG, errcode_for_file_access(),
				errmsg("could not remove file \"%s\": %m", path));
}

/* Returns false, with errno set, on failure. */
static bool
write_temporary_file(const StringInfoData *contents)
{
	FILE *file = AllocateFile(TEMPORARY_FILE, PG_BINARY_W);
	int write_errno;

	if (file == NULL)
		return false;
	if (fwrite(contents->data, contents->len, 1, file) == 1)
		return FreeFile(file) == 0;
	write_errno = errno;
	FreeFile(file);
	errno = write_errno;
	return false;
}

bool
bwt_prewarm_file_write(StringInfo contents)
{
	pg_crc32c checksum = compute_checksum(contents->data, contents->len);

	append_bytes(contents, &checksum, sizeof(checksum));
	if (!write_temporary_file(contents))
		ereport(LOG, errcode_for_file_access(),
				errmsg("could not write file \"%s\": %m", TEMPORARY_FILE));
	else if (durable_rename(TEMPORARY_FILE, BWT_PREWARM_FILE, LOG) == 0)
		return true;
	remove_file(TEMPORARY_FILE);
	return false;
}

void
bwt_prewarm_file_remove(void)
{
	remove_file(BWT_PREWARM_FILE);
	remove_file(TEMPORARY_FILE);
}

int
bwt_prewarm_file_count_attempt(void)
{
	FILE *file = AllocateFile(ATTEMPTS_FILE, PG_BINARY_A);
	long attempt_count = -1;

	if (file != NULL && fputc('\n', file) != EOF && fflush(file) == 0)
		attempt_count = ftell(file);
	if (attempt_count < 0)
		ereport(LOG, errcode_for_file_access(),
				errmsg("could not write file \"%s\": %m", ATTEMPTS_FILE));
	if (file != NULL)
		FreeFile(file);
	return (int) Max(attempt_count, 1);
}

void
bwt_prewarm_file_reset_attempts(void)
{
	remove_file(ATTEMPTS_FILE);
}

/* Each decoding function returns false if "input" is malformed. */
static bool
decode_bytes(Input *input, void *destination, Size size)
{
	if ((Size) (input->end - input->next) < size)
		return false;
	memcpy(destination, input->next, size);
	input->next += size;
	return true;
}

static bool
decode_bound(Input *input, BwEntry *bound)
{
	uint8 tid[BW_TID_BYTES];
	uint16 key_length;

	if (!decode_bytes(input, tid, sizeof(tid)) ||
		!decode_bytes(input, &key_length, sizeof(key_length)) ||
		key_length > Min(BW_MAX_KEY, input->end - input->next))
		return false;
	*bound = (BwEntry){input->next, key_length, bw_tid_load(tid)};
	input->next += key_length;
	return true;
}

/* Consumes one byte if the next record is of "kind". */
static bool
accept_record(Input *input, RecordKind kind)
{
	if (input->next == input->end || *input->next != kind)
		return false;
	input->next++;
	return true;
}

static bool
decode_range(Input *input, BwtSavedRange *range)
{
	return decode_bound(input, &range->low) &&
		   decode_bound(input, &range->high);
}

static bool
decode_index(Input *input, BwtSavedIndex *index)
{
	BwtSavedRange range;

	if (!accept_record(input, RECORD_INDEX) ||
		!decode_bytes(input, &index->locator, sizeof(index->locator)) ||
		!decode_bytes(input, &index->build_id, sizeof(index->build_id)))
		return false;
	index->next_range = input->next;
	while (accept_record(input, RECORD_RANGE))
		if (!decode_range(input, &range))
			return false;
	index->ranges_end = input->next;
	return true;
}

/* Appends to *indexes.  Returns NULL, or the reason to ignore the file. */
static const char *
decode_file(const uint8 *data, Size size, List **indexes)
{
	Input input = {data, data + size};
	FileHeader header;
	pg_crc32c checksum;

	if (size < sizeof(header) + sizeof(checksum))
		return "it is truncated";
	input.end -= sizeof(checksum);
	memcpy(&checksum, input.end, sizeof(checksum));
	if (!decode_bytes(&input, &header, sizeof(header)) ||
		header.magic != FILE_MAGIC || header.version != FILE_VERSION)
		return "its magic number or format version is unknown";
	if (!EQ_CRC32C(checksum, compute_checksum(data, input.end - data)))
		return "its checksum is incorrect";
	if (header.system_identifier != GetSystemIdentifier())
		return "it has the system identifier of another cluster";
	while (input.next < input.end)
	{
		*indexes = lappend(*indexes, palloc(sizeof(BwtSavedIndex)));
		if (!decode_index(&input, llast(*indexes)))
			return "it has a malformed record";
	}
	return NULL;
}

/* As decode_file(), for the contents of "file". */
static const char *
read_and_decode_file(FILE *file, List **indexes)
{
	struct stat file_status;
	uint8 *data;
	Size size;

	if (fstat(fileno(file), &file_status) != 0)
		return psprintf("%m");
	if (file_status.st_size > MAX_FILE_BYTES)
		return "it exceeds the size limit";
	data = palloc(file_status.st_size);
	size = fread(data, 1, file_status.st_size, file);
	return ferror(file) ? psprintf("%m") : decode_file(data, size, indexes);
}

List *
bwt_prewarm_file_read(void)
{
	FILE *file = AllocateFile(BWT_PREWARM_FILE, PG_BINARY_R);
	List *indexes = NIL;
	const char *reason;

	if (file == NULL)
	{
		if (errno != ENOENT)
			ereport(LOG, errcode_for_file_access(),
					errmsg("could not open file \"%s\": %m", BWT_PREWARM_FILE));
		return NIL;
	}
	reason = read_and_decode_file(file, &indexes);
	FreeFile(file);
	if (reason == NULL)
		return indexes;
	ereport(LOG, errmsg("ignoring file \"%s\": %s", BWT_PREWARM_FILE, reason));
	return NIL;
}

bool
bwt_saved_index_read_range(BwtSavedIndex *index, BwtSavedRange *range)
{
	Input input = {index->next_range, index->ranges_end};
	bool found =
		accept_record(&input, RECORD_RANGE) && decode_range(&input, range);

	index->next_range = input.next;
	return found;
}
