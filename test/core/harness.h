/*
 * harness.h
 *	  Seeds, failure reports, the core's hooks, and concurrent workers.
 */
#ifndef TEST_HARNESS_H
#define TEST_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "bwtree_core/atomics.h"

#define lengthof(array) ((uint32_t) (sizeof(array) / sizeof((array)[0])))

#define MAX_WORKERS 8

/* Callbacks for the core's test hooks.  Any of the functions may be NULL. */
typedef struct Hooks
{
	void (*step)(BwStep step, void *arg);
	void (*atomic)(void);
	void (*compare)(void *arg);
	void *arg;

	uint32_t fail_after;  /* if nonzero, countdown to a failed allocation */
	uint32_t fail_one_in; /* else the inverse probability of a failure */
} Hooks;

/* The state of the main thread, or of one worker. */
typedef struct ThreadState
{
	uint64_t random;
	Hooks hooks;
	jmp_buf *on_failure; /* NULL in the main thread */
} ThreadState;

extern thread_local ThreadState *self;

/* Seeds the test, and sets a timeout that covers all of its waits. */
extern int test_setup(void **state);
#define test_case(function) cmocka_unit_test_setup(function, test_setup)

extern void harness_init(void);

/* Sets the description of the current case, for its failure message. */
extern void describe_case(const char *format, ...)
	__attribute__((format(printf, 1, 2)));

/* Fails the test.  A worker stops instead, and the main thread reports it. */
[[noreturn]] extern void fail_test(const char *file, int line,
								   const char *format, ...)
	__attribute__((format(printf, 3, 4)));
#define require_that(condition, ...)                                           \
	((condition) ? (void) 0 : fail_test(__FILE__, __LINE__, __VA_ARGS__))
#define require(condition) require_that(condition, "%s", #condition)

extern bool has_worker_failed(void);
extern void report_worker_failure(void);

extern uint64_t get_random_bits(void);
extern uint32_t get_random_below(uint32_t limit);
extern bool is_one_in(uint32_t odds);

/* A step hook: the next allocation after BW_STEP_SPLIT_LINKED fails. */
extern void fail_separator_allocation(BwStep step, void *arg);

/* Zeroed memory that forked workers share. */
extern void *shared_alloc(size_t size);
extern void shared_free(void *memory, size_t size);

/* ASan's record of freed blocks is private to a process. */
extern bool poison_freed_blocks;

typedef enum Schedule
{
	/* One thread, switching at atomic operations as the seed dictates. */
	INTERLEAVED,
	THREADS,
	PROCESSES
} Schedule;

typedef void (*WorkerFn)(uint32_t worker_index, void *arg);

/*
 * Runs workers 0 to count - 1 to completion, and fails if any of them failed.
 */
extern void run_workers(Schedule schedule, uint32_t count, WorkerFn function,
						void *arg);

/*
 * Threads for round 0.  Later rounds are interleaved, except under TSan, which
 * has nothing to find in a single thread.
 */
extern Schedule choose_schedule(uint32_t round);

/* Selects an iteration count by sanitizer, since TSan is slower. */
#ifdef UNDER_ASAN
#define choose_count(under_asan, under_tsan) (under_asan)
#else
#define choose_count(under_asan, under_tsan) (under_tsan)
#endif

/* Lets the other workers run.  A worker calls this instead of blocking. */
extern void yield_to_workers(void);

extern int run_pool_tests(void);
extern int run_epoch_tests(void);
extern int run_model_tests(void);
extern int run_comparator_tests(void);
extern int run_memory_tests(void);
extern int run_pause_tests(void);
extern int run_concurrent_tests(void);
extern int run_partial_tests(void);
extern int run_sweep_tests(void);
extern int run_unique_tests(void);
extern int run_walk_tests(void);
extern int run_check_tests(void);

#endif
