/*
 * server.c
 *	  A mock of the server's errors, memory contexts, locks and WAL.
 *
 * Each palloc() is a malloc() of its own, so that ASan knows its bounds.
 */
#include "postgres.h"

#include <setjmp.h>

#include "access/xloginsert.h"
#include "common/pg_prng.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"

#include "src/common/lock_yield.h"
#include "test/fuzz/fuzz.h"

/* Each is many times what any operation needs on a valid file. */
#define MAX_WORK 500000
#define MAX_ALLOCATION (64 * 1024 * 1024)

typedef struct Chunk
{
	dlist_node link;
	Size size;
	max_align_t data[FLEXIBLE_ARRAY_MEMBER];
} Chunk;

MemoryContext CurrentMemoryContext;
ErrorContextCallback *error_context_stack;
volatile uint32 CritSectionCount;
int wal_level = WAL_LEVEL_REPLICA;

/* Always set, so that each check for interrupts counts as work. */
volatile sig_atomic_t InterruptPending = true;
volatile sig_atomic_t bwt_is_yield_check_due = false;

static dlist_head chunks = DLIST_STATIC_INIT(chunks);
static jmp_buf on_error;
static int error_code;
static const char *error_message;
static bool log_locked;
static uint32 work;
static uint32 work_limit = MAX_WORK;
static pg_prng_state strong_random;

void
report_failure(const char *message)
{
	fprintf(stderr, "failure: %s\n", message);
	fflush(stderr);
	abort();
}

void
count_work(void)
{
	if (++work > work_limit)
		report_failure("the operation exceeds MAX_WORK");
}

void
set_work_limit_factor(uint32 factor)
{
	work_limit = factor * MAX_WORK;
}

bool
try_action(void (*action)(void *arg), void *arg)
{
	volatile bool succeeded = false;
	dlist_mutable_iter chunk;

	work = 0;
	if (setjmp(on_error) == 0)
	{
		action(arg);
		succeeded = true;
	}
	if ((file_release_buffers() || log_locked) && succeeded)
		report_failure("a pin or a lock was leaked");
	log_locked = false;
	dlist_foreach_modify (chunk, &chunks)
		free(chunk.cur);
	dlist_init(&chunks);
	return succeeded;
}

/*
 * Errors
 */

void
ExceptionalCondition(const char *condition, const char *type, const char *file,
					 int line)
{
	report_failure(condition);
}

void
ProcessInterrupts(void)
{
	count_work();
}

bool
errstart(int level, const char *domain)
{
	error_code = ERRCODE_INTERNAL_ERROR;
	return true;
}

bool
errstart_cold(int level, const char *domain)
{
	return errstart(level, domain);
}

int
errcode(int code)
{
	return error_code = code;
}

int
geterrcode(void)
{
	return error_code;
}

int
errmsg(const char *format, ...)
{
	error_message = format;
	return 0;
}

int
errmsg_internal(const char *format, ...)
{
	error_message = format;
	return 0;
}

#define IGNORE_TEXT(function)                                                  \
	int function(const char *text, ...)                                        \
	{                                                                          \
		return 0;                                                              \
	}

IGNORE_TEXT(errdetail)
IGNORE_TEXT(errdetail_internal)
IGNORE_TEXT(errhint)
IGNORE_TEXT(errcontext_msg)

int
set_errcontext_domain(const char *domain)
{
	return 0;
}

/* A corrupt format_version is indistinguishable from a later release's. */
void
errfinish(const char *file, int line, const char *function)
{
	if (CritSectionCount > 0 || (error_code != ERRCODE_INDEX_CORRUPTED &&
								 error_code != ERRCODE_FEATURE_NOT_SUPPORTED))
		report_failure(error_message);
	longjmp(on_error, 1);
}

/*
 * Memory.  There is one context, which try_action() empties.
 */

void *
palloc(Size size)
{
	Chunk *chunk;

	count_work();
	if (size > MAX_ALLOCATION ||
		(chunk = malloc(offsetof(Chunk, data) + size)) == NULL)
		report_failure("an allocation exceeds MAX_ALLOCATION");
	chunk->size = size;
	dlist_push_head(&chunks, &chunk->link);
	return chunk->data;
}

static Chunk *
get_chunk(void *pointer)
{
	return (Chunk *) ((char *) pointer - offsetof(Chunk, data));
}

void
pfree(void *pointer)
{
	dlist_delete(&get_chunk(pointer)->link);
	free(get_chunk(pointer));
}

void *
palloc0(Size size)
{
	return memset(palloc(size), 0, size);
}

void *
palloc_extended(Size size, int flags)
{
	return flags & MCXT_ALLOC_ZERO ? palloc0(size) : palloc(size);
}

void *
repalloc_huge(void *pointer, Size size)
{
	void *copy =
		memcpy(palloc(size), pointer, Min(size, get_chunk(pointer)->size));

	pfree(pointer);
	return copy;
}

void *
MemoryContextAllocExtended(MemoryContext context, Size size, int flags)
{
	return palloc_extended(size, flags);
}

void *
MemoryContextAllocHuge(MemoryContext context, Size size)
{
	return palloc(size);
}

void *
MemoryContextAllocZero(MemoryContext context, Size size)
{
	return palloc0(size);
}

MemoryContext
AllocSetContextCreateInternal(MemoryContext parent, const char *name,
							  Size min_size, Size initial_block_size,
							  Size max_block_size)
{
	return parent;
}

void
MemoryContextDelete(MemoryContext context)
{
}

/*
 * Locks.  The log lock is the only LWLock that the store acquires.
 */

bool
LWLockAcquire(LWLock *lock, LWLockMode mode)
{
	if (log_locked)
		report_failure("the log lock is acquired twice");
	return log_locked = true;
}

void
LWLockRelease(LWLock *lock)
{
	log_locked = false;
}

bool
LWLockHeldByMeInMode(LWLock *lock, LWLockMode mode)
{
	return log_locked;
}

bool
LWLockHeldByMe(LWLock *lock)
{
	return log_locked;
}

bool
CheckRelationLockedByMe(Relation rel, LOCKMODE mode, bool or_stronger)
{
	return true;
}

void
LockRelationForExtension(Relation rel, LOCKMODE mode)
{
}

void
UnlockRelationForExtension(Relation rel, LOCKMODE mode)
{
}

/*
 * WAL records are discarded.
 */

void
XLogBeginInsert(void)
{
}

void
XLogRegisterBuffer(uint8 id, Buffer buffer, uint8 flags)
{
}

void
XLogRegisterBufData(uint8 id, char *data, int len)
{
}

XLogRecPtr
XLogInsert(RmgrId manager, uint8 info)
{
	return 1;
}

void
seed_strong_random(uint64 seed)
{
	pg_prng_seed(&strong_random, seed);
}

/* Deterministic, so that a saved input matches its fixture in any process. */
bool
pg_strong_random(void *to, size_t len)
{
	for (size_t i = 0; i < len; i++)
		((uint8 *) to)[i] = (uint8) pg_prng_uint32(&strong_random);
	return true;
}

void
bwt_yield_to_lock_waiters(void)
{
	abort();
}
