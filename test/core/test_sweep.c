/*
 * test_sweep.c
 *	  A sweep removes every dead entry and no other, whatever happens to the
 *	  leaves meanwhile (I11).
 */
#include "bwtree_core/sweep.h"
#include "test/core/model.h"

#define WRITERS 3
#define SWEEPER WRITERS
#define EVICTOR (WRITERS + 1)

typedef struct SweepCase
{
	Model *model;
	uint64_t salt;
	uint32_t dead_eighths; /* the share of TIDs that are dead */
	uint32_t fail_one_in;
	atomic_bool is_done;

	/* If set, it changes the tree near the sweep, from within is_tid_dead(). */
	Client *nested_writer;
	uint32_t nested_change_budget;
} SweepCase;

/*
 * Under ASan, most of a short case's time is proportional to the region's size.
 * Huge keys need the default size, and so does the garbage of real threads.
 */
static Model *
create_test_model(TestConfig config)
{
	if (config.keys != KEYS_HUGE && config.keys != KEYS_COMPARED_HUGE)
		config.region_bytes = 16 * MEGABYTE;
	return model_create(config);
}

static bool
is_dead(const SweepCase *sweep_case, uint64_t tid)
{
	return (tid ^ sweep_case->salt) * UINT64_C(0x9e3779b97f4a7c15) >> 61 <
		   sweep_case->dead_eighths;
}

static bool
is_member_dead(const SweepCase *sweep_case, uint32_t member_index)
{
	return is_dead(sweep_case,
				   sweep_case->model->key_set->entries[member_index].tid);
}

/* No dead member is inserted, and few are deleted except by the sweep. */
static void
change_member(const SweepCase *sweep_case, Client *client,
			  uint32_t member_index, bool insert)
{
	if (!is_member_dead(sweep_case, member_index))
		client_change(client, member_index, insert);
	else if (is_one_in(32))
		client_delete(client, member_index);
}

/* A step hook that leaves a merge pending, with its right node frozen. */
static void
fail_merge_allocation(BwStep step, void *arg)
{
	if (step == BW_STEP_MERGE_FROZEN && is_one_in(2))
		self->hooks.fail_after = 1;
}

/* Mostly deletes, on both sides of the TID's member, so that leaves merge. */
static void
change_neighbours(SweepCase *sweep_case, uint64_t tid)
{
	const KeySet *key_set = sweep_case->model->key_set;
	Hooks hooks = self->hooks;
	bool insert = is_one_in(4);
	uint32_t center = 0;

	while (key_set->entries[center].tid != tid)
		center++;
	self->hooks = (Hooks){.step = fail_merge_allocation};
	for (uint32_t count = 1 + get_random_below(12); count > 0; count--)
		change_member(sweep_case, sweep_case->nested_writer,
					  (center + key_set->count - 4 + get_random_below(12)) %
						  key_set->count,
					  insert);
	self->hooks = hooks;
}

static bool
is_tid_dead(void *arg, uint64_t tid)
{
	SweepCase *sweep_case = arg;

	if (sweep_case->nested_change_budget > 0 && is_one_in(4))
	{
		sweep_case->nested_change_budget--;
		change_neighbours(sweep_case, tid);
	}
	return is_dead(sweep_case, tid);
}

/* As in VACUUM, the backing store loses the dead entries before the tree. */
static void
choose_dead_members(SweepCase *sweep_case, uint32_t dead_eighths)
{
	Model *model = sweep_case->model;

	sweep_case->salt = get_random_bits();
	sweep_case->dead_eighths = dead_eighths;
	for (uint32_t i = 0; i < model->config.member_count; i++)
		if (is_member_dead(sweep_case, i))
		{
			model->records[i].logged_generation = 0;
			if (model_get_presence(model, i) == PRESENT)
				model_set_presence(model, i, INDETERMINATE);
		}
}

/* Returns the number of calls that failed with BW_NO_MEMORY. */
static uint32_t
sweep_tree(SweepCase *sweep_case, Client *client)
{
	uint32_t member_count = sweep_case->model->config.member_count;
	BwSweep sweep = {.is_dead = is_tid_dead, .arg = sweep_case};
	uint32_t failure_count = 0;

	for (uint32_t call_count = 0; !sweep.done; call_count++)
	{
		BwStatus status;

		require_that(call_count < 100 * member_count,
					 "the sweep does not terminate");
		bw_epoch_enter(&client->thread);
		status = bw_sweep_leaves(&sweep, &client->context,
								 1 + get_random_below(is_one_in(2) ? 2 : 64));
		bw_epoch_leave(&client->thread);
		require_that(status == BW_OK || (status == BW_NO_MEMORY && !sweep.done),
					 "bw_sweep_leaves returned status %d", status);
		failure_count += status == BW_NO_MEMORY;
		bw_collect_garbage(&client->thread);
	}

	client_scan_all(client);
	for (uint32_t i = 0; i < member_count; i++)
		require_that(!client->seen[i] || !is_member_dead(sweep_case, i),
					 "dead member %u survived the sweep", i);
	return failure_count;
}

static void
mark_dead_members_absent(const SweepCase *sweep_case)
{
	for (uint32_t i = 0; i < sweep_case->model->config.member_count; i++)
		if (is_member_dead(sweep_case, i))
			model_set_presence(sweep_case->model, i, ABSENT);
}

/* Each sweep is followed by inserts that reuse its TIDs. */
static void
sweep_removes_exactly_the_dead_entries(void **state)
{
	for (uint32_t round = 0; round < KEY_KINDS; round++)
	{
		TestConfig config = {round % KEY_KINDS, choose_count(300, 100),
							 is_one_in(3) ? BW_DEFAULT_NODE_LIMITS
										  : choose_small_limits()};
		SweepCase sweep_case = {create_test_model(config)};
		Client *client = sweep_case.model->main;

		require(sweep_tree(&sweep_case, client) == 0);
		for (uint32_t dead_eighths = 0; dead_eighths <= 8; dead_eighths += 2)
		{
			client_insert_all(client, get_random_below(MEMBER_ORDERS));
			choose_dead_members(&sweep_case, dead_eighths);
			require(sweep_tree(&sweep_case, client) == 0);
			mark_dead_members_absent(&sweep_case);
			client_check(client);
		}
		model_finish(sweep_case.model);
	}
}

static void
sweep_merges_emptied_leaves(void **state)
{
	SweepCase sweep_case = {create_test_model(
		(TestConfig){KEYS_INTEGER, 3000, BW_DEFAULT_NODE_LIMITS})};
	Client *client = sweep_case.model->main;
	uint64_t leaf_count;

	client_insert_all(client, SCATTERED);
	leaf_count = client_check(client).leaves;
	choose_dead_members(&sweep_case, 8);
	sweep_tree(&sweep_case, client);
	require(client_check(client).leaves < leaf_count / 4);
	model_finish(sweep_case.model);
}

static void
sweep_resumes_after_failed_allocations(void **state)
{
	uint32_t failure_count = 0;

	for (uint32_t round = 0; round < choose_count(3, 1) * KEY_KINDS; round++)
	{
		SweepCase sweep_case = {create_test_model(
			(TestConfig){round % KEY_KINDS, 100, choose_small_limits()})};
		Client *client = sweep_case.model->main;

		/* This leaves splits without a separator. */
		self->hooks.step = round % 3 == 0 ? fail_separator_allocation : NULL;
		client->allow_no_memory = true;
		client_insert_all(client, get_random_below(MEMBER_ORDERS));
		choose_dead_members(&sweep_case, 1 + get_random_below(8));
		self->hooks = (Hooks){.step = fail_merge_allocation,
							  .fail_one_in = 2 + get_random_below(6)};
		failure_count += sweep_tree(&sweep_case, client);
		self->hooks = (Hooks){};
		mark_dead_members_absent(&sweep_case);
		model_finish(sweep_case.model);
	}
	require(failure_count > 0);
}

/*
 * The sweep has read a leaf, but not yet its right sibling, when that sibling
 * is frozen or merged into the leaf.
 */
static void
sweep_follows_entries_that_merge_leftward(void **state)
{
	for (uint32_t round = 0; round < choose_count(100, 2); round++)
	{
		TestConfig config = {is_one_in(2) ? KEYS_INTEGER : KEYS_COMPARED, 60,
							 choose_small_limits()};
		SweepCase sweep_case = {create_test_model(config),
								.nested_change_budget = config.member_count};

		client_insert_all(sweep_case.model->main, round % MEMBER_ORDERS);
		choose_dead_members(&sweep_case, 1 + get_random_below(3));
		sweep_case.nested_writer = client_open(sweep_case.model, 0);
		sweep_case.nested_writer->allow_no_memory = true;
		sweep_tree(&sweep_case, sweep_case.model->main);
		client_close(sweep_case.nested_writer);
		mark_dead_members_absent(&sweep_case);
		model_finish(sweep_case.model);
	}
}

/* Drains and refills the worker's members, until the sweep is done. */
static void
write_own_members(SweepCase *sweep_case, Client *client)
{
	uint32_t count = sweep_case->model->config.member_count / WRITERS;
	MemberOrder member_order = get_random_below(MEMBER_ORDERS);

	for (uint32_t step = 0;
		 step < 8 * count && !atomic_load(&sweep_case->is_done); step++)
		change_member(sweep_case, client,
					  get_member_index(member_order, step % count, count) *
							  WRITERS +
						  client->slot,
					  step / count % 2 == 1);
}

static void
evict_and_load(SweepCase *sweep_case, Client *client)
{
	client->admit_one_in = 2;
	while (!atomic_load(&sweep_case->is_done))
	{
		if (sweep_case->model->config.cache && is_one_in(2))
		{
			model_flush(sweep_case->model, 1, 0);
			client_evict(client,
						 is_one_in(4) ? EVICT_FORCED : EVICT_UNREFERENCED);
		}
		client_scan_random(client);
		bw_collect_garbage(&client->thread);
		yield_to_workers();
	}
}

static void
run_sweep_worker(uint32_t worker_index, void *arg)
{
	SweepCase *sweep_case = arg;
	Client *client = client_open(sweep_case->model, worker_index);

	self->hooks.fail_one_in = sweep_case->fail_one_in;
	client->allow_no_memory = sweep_case->fail_one_in > 0;
	if (worker_index == SWEEPER)
	{
		uint32_t failure_count = sweep_tree(sweep_case, client);

		require(failure_count == 0 || client->allow_no_memory);
		atomic_store(&sweep_case->is_done, true);
	}
	else if (worker_index == EVICTOR)
		evict_and_load(sweep_case, client);
	else
		write_own_members(sweep_case, client);
	client_close(client);
}

static void
sweep_with_concurrent_changes(void **state)
{
	for (uint32_t round = 0; round < choose_count(80, 6); round++)
	{
		TestConfig config = {
			get_random_below(KEY_KINDS), WRITERS * (4 + get_random_below(30)),
			is_one_in(2) ? TINY_NODE_LIMITS : choose_small_limits(),
			.cache = round % 2 == 1};
		SweepCase sweep_case = {
			choose_schedule(round) == THREADS ? model_create(config)
											  : create_test_model(config),
			.fail_one_in = round % 3 == 2 ? 3 + get_random_below(10) : 0};

		client_insert_all(sweep_case.model->main,
						  get_random_below(MEMBER_ORDERS));
		choose_dead_members(&sweep_case, 1 + get_random_below(7));
		run_workers(choose_schedule(round), EVICTOR + 1, run_sweep_worker,
					&sweep_case);
		mark_dead_members_absent(&sweep_case);
		model_finish(sweep_case.model);
	}
}

int
run_sweep_tests(void)
{
	const struct CMUnitTest tests[] = {
		test_case(sweep_removes_exactly_the_dead_entries),
		test_case(sweep_merges_emptied_leaves),
		test_case(sweep_resumes_after_failed_allocations),
		test_case(sweep_follows_entries_that_merge_leftward),
		test_case(sweep_with_concurrent_changes),
	};

	return cmocka_run_group_tests_name("sweep", tests, NULL, NULL);
}
