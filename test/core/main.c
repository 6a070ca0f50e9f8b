/*
 * main.c
 *	  Runs the core's tests whose names match the optional argument.
 */
#include "test/core/harness.h"

int
main(int argc, char **argv)
{
	int failures = 0;

	harness_init();
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);

	failures += run_pool_tests();
	failures += run_epoch_tests();
	failures += run_model_tests();
	failures += run_comparator_tests();
	failures += run_memory_tests();
	failures += run_pause_tests();
	failures += run_concurrent_tests();
	failures += run_partial_tests();
	failures += run_sweep_tests();
	failures += run_unique_tests();
	failures += run_walk_tests();
	failures += run_check_tests();
	return failures != 0;
}
