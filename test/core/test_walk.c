/*
 * test_walk.c
 *	  Walks that outlive their epochs, while the tree changes between steps.
 */
#include "bwtree_core/inspect.h"
#include "test/core/model.h"

#define MEMBERS 200

static BwNodeReport report;

static void
report_next_node(Client *client, BwWalk *walk)
{
	bw_epoch_enter(&client->thread);
	bw_walk_report(walk, &client->context, &report);
	bw_epoch_leave(&client->thread);
}

/* Changes a range of members, and frees every node that this retires. */
static void
change_random_range(Client *client)
{
	uint32_t first = get_random_below(MEMBERS);
	uint32_t count = get_random_below(is_one_in(20) ? MEMBERS : 10);
	bool insert = is_one_in(2);

	for (uint32_t i = 0; i < count; i++)
		client_change(client, (first + i) % MEMBERS, insert);
	bw_collect_garbage(&client->thread);
}

static int
compare_fences(const Client *client, const BwEntryCopy *a, const BwEntryCopy *b)
{
	return bw_entry_compare(client->context.order,
							&(BwEntry){a->key, a->len, a->tid},
							&(BwEntry){b->key, b->len, b->tid});
}

/*
 * Each leaf must include the previous leaf's high fence, up to the last leaf.
 */
static void
walk_while_changing(Client *client)
{
	BwEntryCopy previous_high = {};
	BwWalk walk = {};

	while (!walk.done)
	{
		report_next_node(client, &walk);
		change_random_range(client);
		if (report.level > 0)
			continue;
		require(report.low.tid == 0 ||
				(previous_high.tid != 0 &&
				 compare_fences(client, &report.low, &previous_high) <= 0));
		require(report.high.tid == 0 || previous_high.tid == 0 ||
				compare_fences(client, &previous_high, &report.high) < 0);
		previous_high = report.high;
	}
	require(report.level == 0 && report.high.tid == 0);
}

static void
walk_leaves_no_gap(void **state)
{
	for (KeyKind keys = 0; keys < KEY_KINDS; keys++)
	{
		Model *model =
			model_create((TestConfig){keys, MEMBERS, TINY_NODE_LIMITS});

		for (uint32_t round = 0; round < choose_count(3, 1); round++)
		{
			client_insert_all(model->main, SCATTERED);
			walk_while_changing(model->main);
		}
		model_finish(model);
	}
}

static void
walk_outlives_its_level(void **state)
{
	Model *model = model_create((TestConfig){0, MEMBERS, TINY_NODE_LIMITS});
	BwWalk walk = {};

	client_insert_all(model->main, ASCENDING);
	report_next_node(model->main, &walk);
	require(report.level > 2);

	client_delete_all(model->main, ASCENDING);
	bw_collect_garbage(&model->main->thread);
	report_next_node(model->main, &walk);
	require(walk.done && report.level == 0 && report.entries == 0);
	model_finish(model);
}

#define MAX_RANGES (2 * MEMBERS + 1)

typedef struct RangeList
{
	uint32_t count;
	struct
	{
		BwEntryCopy low;
		BwEntryCopy high;
	} ranges[MAX_RANGES];
} RangeList;

static RangeList actual_ranges;

static void
copy_entry(BwEntryCopy *copy, const BwEntry *entry)
{
	copy->tid = entry->tid;
	copy->len = entry->len;
	memcpy(copy->key, entry->key, entry->len);
}

static void
append_range(void *arg, const BwEntry *low, const BwEntry *high)
{
	RangeList *list = arg;

	require(list->count < MAX_RANGES);
	copy_entry(&list->ranges[list->count].low, low);
	copy_entry(&list->ranges[list->count++].high, high);
}

static void
run_range_step(Client *client, BwRangeWalk *walk)
{
	BwTreeContext context = {.thread = &client->thread,
							 .tree = client->context.tree};

	bw_epoch_enter(&client->thread);
	bw_walk_complete_ranges(walk, &context, append_range, &actual_ranges);
	bw_epoch_leave(&client->thread);
}

static bool
fences_are_equal(const BwEntryCopy *a, const BwEntryCopy *b)
{
	return a->tid == b->tid && a->len == b->len &&
		   memcmp(a->key, b->key, a->len) == 0;
}

/*
 * Requires that "actual_ranges" has one range for each maximal sequence of
 * complete leaves.
 */
static void
require_ranges_match_leaves(Client *client)
{
	uint32_t range_count = 0;
	bool in_range = false;
	BwWalk walk = {};

	while (!walk.done)
	{
		report_next_node(client, &walk);
		if (report.level > 0 || report.complete == in_range)
			continue;
		require(range_count < actual_ranges.count);
		require(fences_are_equal(
			&report.low, in_range ? &actual_ranges.ranges[range_count++].high
								  : &actual_ranges.ranges[range_count].low));
		in_range = report.complete;
	}
	if (in_range)
		require(actual_ranges.ranges[range_count++].high.tid == 0);
	require(range_count == actual_ranges.count);
}

/* Returns a complete tree, all of whose entries can be evicted. */
static Model *
create_flushed_cache(KeyKind keys)
{
	Model *model = model_create(
		(TestConfig){keys, MEMBERS, TINY_NODE_LIMITS, .cache = true});

	client_insert_all(model->main, SCATTERED);
	model_flush(model, 1, 0);
	return model;
}

static void
range_walk_coalesces_complete_leaves(void **state)
{
	uint32_t max_range_count = 0;

	for (KeyKind keys = 0; keys < KEY_KINDS; keys++)
	{
		Model *model = create_flushed_cache(keys);

		for (uint32_t round = 0; round < 4; round++)
		{
			BwRangeWalk walk = {};

			actual_ranges.count = 0;
			while (!walk.done)
				run_range_step(model->main, &walk);
			require_ranges_match_leaves(model->main);
			max_range_count = bw_max(max_range_count, actual_ranges.count);

			for (uint32_t i = 0; i < MEMBERS / 4; i++)
				client_lookup(model->main, get_random_below(MEMBERS));
			client_evict_all(model->main, EVICT_UNREFERENCED);
		}
		model_finish(model);
	}
	require(max_range_count > 1);
}

static void
range_walk_outlives_eviction(void **state)
{
	for (KeyKind keys = 0; keys < KEY_KINDS; keys++)
	{
		Model *model = create_flushed_cache(keys);
		BwRangeWalk walk = {};

		actual_ranges.count = 0;
		while (!walk.done)
		{
			run_range_step(model->main, &walk);
			if (is_one_in(2))
				client_evict(model->main, EVICT_FORCED);
			bw_collect_garbage(&model->main->thread);
		}
		require(actual_ranges.count > 0);
		for (uint32_t i = 0; i < actual_ranges.count; i++)
		{
			const BwEntryCopy *low = &actual_ranges.ranges[i].low;
			const BwEntryCopy *high = &actual_ranges.ranges[i].high;

			require(low->tid == 0 || high->tid == 0 ||
					compare_fences(model->main, low, high) < 0);
		}
		model_finish(model);
	}
}

int
run_walk_tests(void)
{
	const struct CMUnitTest tests[] = {
		test_case(walk_leaves_no_gap),
		test_case(walk_outlives_its_level),
		test_case(range_walk_coalesces_complete_leaves),
		test_case(range_walk_outlives_eviction),
	};

	return cmocka_run_group_tests_name("walk", tests, NULL, NULL);
}
