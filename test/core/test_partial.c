/*
 * test_partial.c
 *	  The tree as a cache: partial leaves, admission and eviction (I1, I12).
 */
#include "test/core/model.h"

#define WRITERS 3

/*
 * Creates a partial tree whose backing store has one in "stored_one_in" members
 * or, if that is zero, a complete tree with an empty backing store.
 */
static Model *
cache_create(TestConfig config, uint32_t stored_one_in)
{
	Model *model;

	config.cache = true;
	config.partial = stored_one_in > 0;
	model = model_create(config);
	for (uint32_t i = 0; config.partial && i < config.member_count; i++)
		if (is_one_in(stored_one_in))
		{
			model->records[i].logged_generation = 1;
			model_set_presence(model, i, PRESENT);
		}
	return model;
}

static BwNodeLimits
choose_any_limits(void)
{
	return is_one_in(3) ? BW_DEFAULT_NODE_LIMITS : choose_small_limits();
}

/* Often advances by about a power of two, where a short tag would wrap. */
static void
flush_at_random(Model *model)
{
	uint32_t advance =
		is_one_in(3) ? (4U << get_random_below(16)) - get_random_below(3) : 1;

	model_flush(model, advance,
				is_one_in(2) ? get_random_below(advance + 2) : 0);
}

static void
change_at_random(Client *client, uint32_t member_index)
{
	Presence presence = model_get_presence(client->model, member_index);

	if (presence != PRESENT || is_one_in(4))
		client_change(client, member_index,
					  !is_one_in(presence == PRESENT ? 2 : 8));
}

static void
partial_random_operations(void **state)
{
	for (uint32_t round = 0; round < choose_count(4, 1) * KEY_KINDS; round++)
	{
		TestConfig config = {round % KEY_KINDS, is_one_in(4) ? 1200 : 250,
							 choose_any_limits()};
		Model *model = cache_create(config, get_random_below(4));
		Client *client = model->main;

		client->admit_one_in = get_random_below(4);
		client->request_load_one_in = 4 * get_random_below(2);
		client->reject_load_one_in = 4 * get_random_below(2);
		for (uint32_t step = 0; step < 500; step++)
		{
			change_at_random(client, get_random_below(config.member_count));
			if (is_one_in(4))
				client_scan_random(client);
			if (is_one_in(30))
				flush_at_random(model);
			if (is_one_in(10))
				client_evict(client,
							 is_one_in(2) ? EVICT_FORCED : EVICT_UNREFERENCED);
			if (is_one_in(100))
				client_check(client);
		}
		model_finish(model);
	}
}

static void
partial_reads_without_admission_store_nothing(void **state)
{
	for (KeyKind keys = 0; keys < KEY_KINDS; keys++)
	{
		Model *model =
			cache_create((TestConfig){keys, 1000, BW_DEFAULT_NODE_LIMITS}, 1);
		uint64_t bytes = bw_tree_get_bytes(model->tree);

		require(client_scan_all(model->main) == model->config.member_count);
		require(client_check(model->main).entries == 0);
		require(bw_tree_get_bytes(model->tree) == bytes);
		model_finish(model);
	}
}

/* Looks up every member, and returns the number of backing store reads. */
static uint32_t
count_misses(Client *client, MemberOrder member_order)
{
	uint32_t member_count = client->model->config.member_count;

	client->backing_store_reads = 0;
	for (uint32_t step = 0; step < member_count; step++)
		client_lookup(client,
					  get_member_index(member_order, step, member_count));
	return client->backing_store_reads;
}

static void
partial_admission_ends_the_misses(void **state)
{
	static const KeyKind kinds[] = {KEYS_INTEGER, KEYS_PREFIXED, KEYS_HUGE,
									KEYS_MIXED};

	for (uint32_t round = 0; round < choose_count(3, 1) * lengthof(kinds);
		 round++)
	{
		TestConfig config = {kinds[round % lengthof(kinds)], 400,
							 choose_any_limits()};
		Model *model = cache_create(config, 2);
		uint32_t passes = 0;

		model->main->admit_one_in = 1;
		while (count_misses(model->main, get_random_below(MEMBER_ORDERS)) > 0)
			require(++passes < 10);
		require(passes > 0);
		model_finish(model);
	}
}

/* The first lookup has one batch, which loads only if it is read again. */
static void
partial_requested_load_is_made_by_the_same_read(void **state)
{
	for (uint32_t round = 0; round < 4; round++)
	{
		Model *model = cache_create(
			(TestConfig){KEYS_INTEGER, 400, BW_DEFAULT_NODE_LIMITS}, 2);
		Client *client = model->main;

		client->request_load_one_in = 1;
		client_lookup(client, get_random_below(model->config.member_count));
		require(client_check(client).entries > 0);
		client_scan_all(client);
		model_finish(model);
	}
}

static void
partial_refused_load_request_repeats_the_read_once(void **state)
{
	Model *model = cache_create(
		(TestConfig){KEYS_INTEGER, 400, BW_DEFAULT_NODE_LIMITS}, 2);
	Client *client = model->main;
	uint32_t read_count = count_misses(client, ASCENDING);

	client->request_load_one_in = 1;
	client->ignores_load_requests = true;
	require(count_misses(client, ASCENDING) == 2 * read_count);
	require(client_check(client).entries == 0);
	model_finish(model);
}

static void
partial_rejected_load_stores_nothing(void **state)
{
	for (uint32_t round = 0; round < KEY_KINDS; round++)
	{
		Model *model =
			cache_create((TestConfig){round, 300, choose_any_limits()}, 1);
		Client *client = model->main;

		client->admit_one_in = client->reject_load_one_in = 1;
		client->request_load_one_in = round % 2;
		require(client_scan_all(client) == model->config.member_count);
		require(client_check(client).entries == 0);

		/* A rejection applies to one load only. */
		client->reject_load_one_in = 0;
		client_scan_all(client);
		require(client_check(client).entries > 0);
		model_finish(model);
	}
}

static void
partial_reads_work_without_memory(void **state)
{
	for (uint32_t round = 0; round < KEY_KINDS; round++)
	{
		Model *model =
			cache_create((TestConfig){round, 400, choose_any_limits()}, 2);

		for (uint32_t step = 0; step < 100; step++)
			client_insert(model->main,
						  get_random_below(model->config.member_count));
		model_flush(model, 1, 0);
		model->main->admit_one_in = 1;
		for (uint32_t odds = 1; odds < 4; odds++)
		{
			self->hooks.fail_one_in = odds;
			client_scan_all(model->main);
			client_evict_all(model->main, EVICT_FORCED);
			client_scan_all(model->main);
		}
		self->hooks.fail_one_in = 0;
		model_finish(model);
	}
}

static void
require_full_eviction(Model *model)
{
	BwTreeSummary summary;

	model_flush(model, 1, 0);
	for (uint32_t pass = 0; pass < 12; pass++)
		client_evict_all(model->main, EVICT_FORCED);
	summary = client_check(model->main);
	require_that(summary.entries == 0 && summary.leaves == 1,
				 "%d entries are left in %d leaves", (int) summary.entries,
				 (int) summary.leaves);
}

static void
partial_eviction_removes_only_flushed_entries(void **state)
{
	for (KeyKind keys = 0; keys < KEY_KINDS; keys++)
	{
		Model *model =
			cache_create((TestConfig){keys, 600, choose_any_limits()}, 0);
		Client *client = model->main;

		for (uint32_t member_index = 0; member_index < 600; member_index += 2)
			client_insert(client, member_index);
		model_flush(model, 1, 0);
		for (uint32_t member_index = 1; member_index < 600; member_index += 2)
			client_insert(client, member_index);
		client_evict_all(client, EVICT_FORCED);
		client_evict_all(client, EVICT_FORCED);
		require(client_check(client).entries == 300);
		require(client_scan_all(client) == 600);

		require_full_eviction(model);
		model_finish(model);
	}
}

/* No writer completes the splits, and eviction cannot compare keys. */
static void
partial_eviction_completes_splits(void **state)
{
	for (uint32_t round = 0; round < choose_count(12, 3); round++)
	{
		Model *model =
			cache_create((TestConfig){KEYS_COMPARED, 200, TINY_NODE_LIMITS}, 0);

		self->hooks.step = fail_separator_allocation;
		model->main->allow_no_memory = true;
		client_insert_all(model->main, round % MEMBER_ORDERS);
		self->hooks = (Hooks){};
		require_full_eviction(model);
		model_finish(model);
	}
}

static void
partial_eviction_keeps_referenced_leaves(void **state)
{
	Model *model = cache_create(
		(TestConfig){KEYS_INTEGER, 3000, BW_DEFAULT_NODE_LIMITS}, 0);
	Client *client = model->main;

	client_insert_all(client, SCATTERED);
	model_flush(model, 1, 0);
	for (uint32_t pass = 0; pass < 4; pass++)
	{
		client_lookup(client, 1500);
		client_evict_all(client, EVICT_UNREFERENCED);
	}
	require(client->backing_store_reads == 0);
	require(client_check(client).entries < 500);
	model_finish(model);
}

/* However far the current generation advances, an unflushed entry stays. */
static void
partial_generation_tags_wrap_towards_unflushed(void **state)
{
	Model *model = cache_create(
		(TestConfig){KEYS_INTEGER, 700, BW_DEFAULT_NODE_LIMITS}, 0);
	Client *client = model->main;

	for (uint32_t member_index = 0; member_index < 700; member_index++)
	{
		client_insert(client, member_index);
		model_flush(model, 1,
					member_index < 300	 ? member_index + 1
					: member_index < 600 ? 200
										 : 1);
		client_evict_all(client, EVICT_FORCED);
		if (member_index % 8 == 0)
			client_scan_all(client);
	}
	require(client_check(client).entries < 10);
	model_finish(model);
}

static void
write_own_members(Client *client)
{
	uint32_t members_per_worker = client->model->config.member_count / WRITERS;

	for (uint32_t step = 0; step < 200; step++)
	{
		uint32_t member_index =
			get_random_below(members_per_worker) * WRITERS + client->slot;

		change_at_random(client, member_index);
		if (is_one_in(4))
			client_lookup(client, member_index);
	}
	atomic_fetch_add(&client->model->writers_done, 1);
}

/* The workers after the writers are a flusher, two evictors and two readers. */
static void
run_cache_worker(uint32_t worker_index, void *arg)
{
	Model *model = arg;
	Client *client = client_open(model, worker_index);

	client->admit_one_in = 1 + worker_index % 3;
	client->request_load_one_in = client->reject_load_one_in =
		worker_index % 2 * 4;
	if (worker_index < WRITERS)
		write_own_members(client);
	while (worker_index >= WRITERS &&
		   atomic_load(&model->writers_done) < WRITERS)
	{
		if (worker_index == WRITERS)
			flush_at_random(model);
		else if (worker_index <= WRITERS + 2)
			client_evict(client,
						 is_one_in(2) ? EVICT_FORCED : EVICT_UNREFERENCED);
		else if (is_one_in(16))
			client_check(client);
		else
			client_scan_random(client);
		bw_collect_garbage(&client->thread);
		if (is_one_in(4))
			yield_to_workers();
	}
	client_close(client);
}

static void
partial_concurrent_operations(void **state)
{
	for (uint32_t round = 0; round < choose_count(12, 1) * KEY_KINDS; round++)
	{
		TestConfig config = {round % KEY_KINDS, is_one_in(2) ? 60 : 400,
							 choose_any_limits()};
		Model *model = cache_create(config, get_random_below(4));

		run_workers(choose_schedule(round / KEY_KINDS), WRITERS + 5,
					run_cache_worker, model);
		model_finish(model);
	}
}

int
run_partial_tests(void)
{
	const struct CMUnitTest tests[] = {
		test_case(partial_random_operations),
		test_case(partial_reads_without_admission_store_nothing),
		test_case(partial_admission_ends_the_misses),
		test_case(partial_requested_load_is_made_by_the_same_read),
		test_case(partial_refused_load_request_repeats_the_read_once),
		test_case(partial_rejected_load_stores_nothing),
		test_case(partial_reads_work_without_memory),
		test_case(partial_eviction_removes_only_flushed_entries),
		test_case(partial_eviction_completes_splits),
		test_case(partial_eviction_keeps_referenced_leaves),
		test_case(partial_generation_tags_wrap_towards_unflushed),
		test_case(partial_concurrent_operations),
	};

	return cmocka_run_group_tests_name("partial", tests, NULL, NULL);
}
