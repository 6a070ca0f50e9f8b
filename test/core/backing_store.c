/*
 * backing_store.c
 *	  A mock of the index file, for a tree that is a cache (I12).
 */
#include "test/core/model.h"

/* Zero "odds" means never. */
static bool
is_chosen(uint32_t odds)
{
	return odds > 0 && is_one_in(odds);
}

static bool
read_backing_store(BwBackingStore *backing_store, const BwBound *lower,
				   const BwBound *upper, BwDirection direction, bool widened,
				   BwEntryBuffer *buffer)
{
	Client *client = (Client *) backing_store;
	Model *model = client->model;
	const KeySet *key_set = model->key_set;
	uint64_t horizon = atomic_load(&model->horizon);
	uint32_t low =
		bw_count_entries_before(key_set->entries, key_set->count, lower);
	uint32_t high =
		bw_count_entries_before(key_set->entries, key_set->count, upper);

	require(buffer->count == 0 && buffer->bytes == 0);
	client->backing_store_reads++;
	backing_store->requests_load =
		!widened && is_chosen(client->request_load_one_in);
	backing_store->rejects_load |=
		widened && is_chosen(client->reject_load_one_in);

	/* Other workers may flush and evict during the read. */
	bw_test_atomic();
	while (low < high)
	{
		uint32_t member_index = direction == BW_FORWARD ? low++ : --high;
		uint64_t logged_generation =
			atomic_load(&model->records[member_index].logged_generation);

		if (logged_generation != 0 && logged_generation < horizon &&
			!bw_entry_buffer_append(buffer, &key_set->entries[member_index]))
			return false;
	}
	return true;
}

static bool
should_admit_range(BwBackingStore *backing_store)
{
	Client *client = (Client *) backing_store;

	return (backing_store->requests_load && !client->ignores_load_requests) ||
		   is_chosen(client->admit_one_in);
}

BwBackingStore
make_backing_store(void)
{
	return (BwBackingStore){read_backing_store, should_admit_range};
}

/* The insert slot holds a generation no later than the one returned. */
uint64_t
begin_insert_section(Client *client)
{
	Model *model = client->model;

	atomic_store(&model->insert_slots[client->slot],
				 atomic_load(&model->generations.current));
	return atomic_load(&model->generations.current);
}

void
end_insert_section(Client *client)
{
	atomic_store(&client->model->insert_slots[client->slot], 0);
}

/*
 * Instead of waiting for an insert in progress, flushes only the generations
 * before that insert's.  One caller at a time.
 */
void
model_flush(Model *model, uint32_t advance, uint32_t lag)
{
	uint64_t horizon =
		atomic_fetch_add(&model->generations.current, advance) + advance;

	horizon = horizon > lag ? horizon - lag : 0;
	for (uint32_t slot = 0; slot < lengthof(model->insert_slots); slot++)
	{
		uint64_t insert_generation = atomic_load(&model->insert_slots[slot]);

		if (insert_generation != 0 && insert_generation < horizon)
			horizon = insert_generation;
	}
	if (horizon > atomic_load(&model->horizon))
	{
		atomic_store(&model->horizon, horizon);
		bw_test_atomic();
		atomic_store(&model->generations.flushed_generation, horizon);
	}
}

/* Without an order, as a backend of another database would. */
bool
client_evict(Client *client, EvictionMode mode)
{
	BwTreeContext context = {.thread = &client->thread,
							 .tree = client->model->tree};
	bool wrapped;

	bw_epoch_enter(&client->thread);
	wrapped = bw_evict_leaves(&context, &client->model->generations,
							  mode == EVICT_FORCED);
	bw_epoch_leave(&client->thread);
	return wrapped;
}

void
client_evict_all(Client *client, EvictionMode mode)
{
	for (uint32_t call_count = 0; !client_evict(client, mode); call_count++)
		require_that(call_count < 10 * client->model->config.member_count,
					 "the eviction sweep does not terminate");
}
