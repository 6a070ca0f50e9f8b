/*
 * group_commit.c
 *	  Group commit for an index's log.
 *
 * A backend pushes its batch on the index's writer list, and acquires the log
 * lock or waits for its release.  The holder of the lock is the leader: it
 * moves the list to a FIFO queue and writes as many batches as fit into one WAL
 * record.  Each follower wakes to find its batch logged, or becomes the leader.
 *
 * An error releases the leader's lock like any other LWLock.  The leader has
 * changed no batch that it did not log, so its followers are unaffected.
 *
 * A committing backend has no lock on the index.  A backend that copies or
 * truncates the file takes AccessExclusiveLock, which stops inserts, and then
 * drains all batches.  So the file is still as the backend last saw it if,
 * under the log lock, its own batch has entries to write; otherwise it must not
 * lead (I7).
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "bwtree_core/entry.h"
#include "src/common/compat.h"
#include "src/common/injection_point.h"
#include "src/shmem/group_commit.h"
#include "src/shmem/shmem.h"
#include "src/storage/log.h"
#include "src/storage/meta.h"
#include "src/storage/space.h"

#define MAX_GROUP_BATCHES 256

static_assert(BWS_LOG_ENTRY_HEADER + BW_MAX_KEY <= BWT_BATCH_BYTES,
			  "a batch must hold the longest entry");

typedef struct WriteGroup
{
	int count;
	BwtBatch *batches[MAX_GROUP_BATCHES];
	BwsLogChunk chunks[MAX_GROUP_BATCHES];
} WriteGroup;

static BwtBatch *batches;

static Size
get_batch_count(void)
{
	return mul_size(MaxBackends, BWT_BATCHES_PER_BACKEND);
}

Size
bwt_get_batches_size(void)
{
	return mul_size(get_batch_count(), sizeof(BwtBatch) + BWT_BATCH_BYTES);
}

void
bwt_attach_batches(void)
{
	bool found;
	uint8 *data = ShmemInitStruct("bwtree batch contents",
								  get_batch_count() * BWT_BATCH_BYTES, &found);

	batches = bwt_init_shmem_struct("bwtree batches",
									get_batch_count() * sizeof(BwtBatch));
	for (Size i = 0; i < get_batch_count() && !found; i++)
		batches[i].data = data + i * BWT_BATCH_BYTES;
}

BwtBatch *
bwt_get_my_batches(void)
{
	return &batches[(Size) bwt_get_my_proc_number() * BWT_BATCHES_PER_BACKEND];
}

[[maybe_unused]] static bool
is_my_batch(const BwtBatch *batch)
{
	return (batch - batches) / BWT_BATCHES_PER_BACKEND ==
		   bwt_get_my_proc_number();
}

[[maybe_unused]] static bool
holds_log_lock(BwtShared *shared)
{
	return LWLockHeldByMeInMode(&shared->log_lock, LW_EXCLUSIVE);
}

bool
bwt_has_batch(const BwtShared *shared)
{
	for (int i = 0; i < BWT_BATCHES_PER_BACKEND; i++)
		if (bw_load_relaxed(&bwt_get_my_batches()[i].shared) == shared)
			return true;
	return false;
}

/* A link is a batch's array index plus one; zero ends a list. */
static uint32
get_batch_link(const BwtBatch *batch)
{
	return (uint32) (batch - batches) + 1;
}

static BwtBatch *
get_linked_batch(uint32 link)
{
	Assert(link > 0 && link <= get_batch_count());
	return &batches[link - 1];
}

static void
push_writer(BwtShared *shared, BwtBatch *batch)
{
	uint32 first = bw_load_relaxed(&shared->writers);

	/* The only operations are push and remove-all, so ABA is harmless. */
	bw_store_relaxed(&batch->is_waiting, true);
	do
		batch->next = first;
	while (
		!bw_compare_exchange(&shared->writers, &first, get_batch_link(batch)));
}

/* Moves the writer list to the end of the queue, oldest first. */
static void
enqueue_writers(BwtShared *shared)
{
	uint32 link = bw_exchange(&shared->writers, 0);
	uint32 newest = link;
	uint32 reversed = 0;

	Assert(holds_log_lock(shared));
	if (link == 0)
		return;
	while (link != 0)
	{
		uint32 older = get_linked_batch(link)->next;

		get_linked_batch(link)->next = reversed;
		reversed = link;
		link = older;
	}
	if (shared->queue_first == 0)
		shared->queue_first = reversed;
	else
		get_linked_batch(shared->queue_last)->next = reversed;
	shared->queue_last = newest;
}

static void
detach_batch(BwtBatch *batch)
{
	batch->logged_bytes = 0;
	bw_store_relaxed(&batch->filled_bytes, 0);
	bw_store_relaxed(&batch->shared, NULL);

	/* Release, and last: the owner may reuse the batch at once. */
	bw_store_release(&batch->is_waiting, false);
}

static void
add_to_group(WriteGroup *group, BwtBatch *batch)
{
	Assert(group->count < MAX_GROUP_BATCHES);

	/* The load acquires the entries that the owner's store released. */
	group->chunks[group->count] =
		(BwsLogChunk){batch->data + batch->logged_bytes,
					  bw_load(&batch->filled_bytes) - batch->logged_bytes};
	if (group->chunks[group->count].len > 0)
		group->batches[group->count++] = batch;
}

/*
 * Sets log_tail, log_start and log_end from the file, unless they are cached.
 */
static void
load_log_positions(const BwsStore *store, BwtShared *shared)
{
	BwsMeta meta;

	Assert(holds_log_lock(shared));
	if (bw_load_relaxed(&shared->log_end) != 0)
		return;
	bws_meta_read(store, &meta);
	shared->log_tail = bws_log_find_end(store);
	bw_store_relaxed(&shared->log_start,
					 bws_get_log_number(&meta.manifest.log_start));
	bw_store_relaxed(&shared->log_end, bws_get_log_number(&shared->log_tail));
}

/* The log lock excludes other writers, so no atomic addition is needed. */
static void
add_under_log_lock(_Atomic uint64 *counter, uint64 amount)
{
	bw_store_relaxed(counter, bw_load_relaxed(counter) + amount);
}

/* Writes one WAL record.  Returns true if "group" is now fully logged. */
static bool
write_record(const BwsStore *store, BwtShared *shared, WriteGroup *group)
{
	uint32 batch_count = 0;
	uint32 bytes = 0;

	Assert(holds_log_lock(shared));
	if (group->count == 0)
		return true;
	bwt_run_test_point("group-write");
	bw_store_relaxed(&shared->appended_at, GetCurrentTimestamp());
	bws_log_append(store, &shared->log_tail, group->chunks, group->count);

	/* Nothing can fail after the WAL insertion, so no entry is logged twice. */
	for (int i = 0; i < group->count; i++)
	{
		BwtBatch *batch = group->batches[i];
		uint32 logged_bytes = (uint32) (group->chunks[i].data - batch->data);

		batch_count += logged_bytes != batch->logged_bytes;
		bytes += logged_bytes - batch->logged_bytes;
		batch->logged_bytes = logged_bytes;
	}
	add_under_log_lock(&shared->write_groups, 1);
	add_under_log_lock(&shared->batches_written, batch_count);
	add_under_log_lock(&shared->bytes_written, bytes);
	bw_store_relaxed(&shared->log_end, bws_get_log_number(&shared->log_tail));
	return group->chunks[group->count - 1].len == 0;
}

static void
remove_from_queue(BwtShared *shared, const BwtBatch *batch)
{
	uint32 *link = &shared->queue_first;
	uint32 previous = 0;

	enqueue_writers(shared);
	while (*link != get_batch_link(batch))
	{
		previous = *link;
		link = &get_linked_batch(previous)->next;
	}
	*link = batch->next;
	if (batch->next == 0)
		shared->queue_last = previous;
}

/* Requires the log lock. */
static bool
is_fully_logged(BwtBatch *batch)
{
	return batch->logged_bytes == bw_load(&batch->filled_bytes);
}

/* Writes records until "own_batch" is logged.  Later batches stay queued. */
static void
lead_group_commit(const BwsStore *store, BwtShared *shared, BwtBatch *own_batch)
{
	bwt_run_test_point("group-lead");
	while (bw_load_relaxed(&own_batch->is_waiting))
	{
		WriteGroup group;

		if (is_fully_logged(own_batch))
		{
			remove_from_queue(shared, own_batch);
			detach_batch(own_batch);
			break;
		}
		load_log_positions(store, shared);
		enqueue_writers(shared);
		group.count = 0;
		for (uint32 link = shared->queue_first;
			 link != 0 && group.count < MAX_GROUP_BATCHES;
			 link = get_linked_batch(link)->next)
			add_to_group(&group, get_linked_batch(link));
		write_record(store, shared, &group);

		while (shared->queue_first != 0)
		{
			BwtBatch *batch = get_linked_batch(shared->queue_first);

			if (!is_fully_logged(batch))
				break;
			shared->queue_first = batch->next;
			detach_batch(batch);
		}
	}
}

void
bwt_write_batch(const BwsStore *store, BwtBatch *batch)
{
	BwtShared *shared = bw_load_relaxed(&batch->shared);

	Assert(is_my_batch(batch) && shared != NULL);
	Assert(!bw_load(&batch->is_waiting));
	push_writer(shared, batch);
	while (bw_load(&batch->is_waiting))
	{
		if (LWLockAcquireOrWait(&shared->log_lock, LW_EXCLUSIVE))
		{
			lead_group_commit(store, shared, batch);
			LWLockRelease(&shared->log_lock);
		}
	}
}

/* Returns the entry that "batch" is attached to, or NULL once it is reusable.
 */
static BwtShared *
wait_for_pending_detach(BwtBatch *batch)
{
	BwtShared *shared = bw_load(&batch->shared);

	Assert(is_my_batch(batch));

	/* A leader may be between the last two stores of detach_batch(). */
	while (shared == NULL && bw_load(&batch->is_waiting))
		pg_spin_delay();
	return shared;
}

static void
cancel_batch_wait(BwtShared *shared, BwtBatch *batch)
{
	Assert(holds_log_lock(shared));
	if (bw_load_relaxed(&batch->is_waiting))
		remove_from_queue(shared, batch);
	bw_store_relaxed(&batch->is_waiting, false);
}

void
bwt_dequeue_batch(BwtBatch *batch)
{
	BwtShared *shared = wait_for_pending_detach(batch);

	if (shared == NULL || !bw_load(&batch->is_waiting))
		return;
	LWLockAcquire(&shared->log_lock, LW_EXCLUSIVE);
	cancel_batch_wait(shared, batch);
	LWLockRelease(&shared->log_lock);
}

void
bwt_discard_batch(BwtBatch *batch)
{
	BwtShared *shared = wait_for_pending_detach(batch);

	if (shared == NULL)
		return;
	LWLockAcquire(&shared->log_lock, LW_EXCLUSIVE);
	cancel_batch_wait(shared, batch);
	detach_batch(batch);
	LWLockRelease(&shared->log_lock);
}

bool
bwt_detach_batch_if_logged(BwtBatch *batch)
{
	BwtShared *shared = bw_load_relaxed(&batch->shared);
	bool is_logged;

	Assert(is_my_batch(batch));
	Assert(shared != NULL && !bw_load(&batch->is_waiting));
	LWLockAcquire(&shared->log_lock, LW_EXCLUSIVE);
	if ((is_logged = is_fully_logged(batch)))
		detach_batch(batch);
	LWLockRelease(&shared->log_lock);
	return is_logged;
}

bool
bwt_has_entries_since(BwtShared *shared, TimestampTz since)
{
	bool found;

	LWLockAcquire(&shared->log_lock, LW_SHARED);
	found = bw_load_relaxed(&shared->appended_at) >= since;
	for (BwtBatch *batch = batches; batch < batches + get_batch_count();
		 batch++)
		found |= bw_load(&batch->shared) == shared && !is_fully_logged(batch);
	LWLockRelease(&shared->log_lock);
	return found;
}

BwsLogPos
bwt_copy_batches(const BwsStore *store, BwtShared *shared, StringInfo entries)
{
	BwsLogPos end;

	LWLockAcquire(&shared->log_lock, LW_EXCLUSIVE);
	load_log_positions(store, shared);
	for (BwtBatch *batch = batches; batch < batches + get_batch_count();
		 batch++)
		if (bw_load(&batch->shared) == shared)
			appendBinaryStringInfo(
				entries, (const char *) batch->data + batch->logged_bytes,
				(int) (bw_load(&batch->filled_bytes) - batch->logged_bytes));
	end = shared->log_tail;
	LWLockRelease(&shared->log_lock);
	return end;
}

/*
 * Only advances logged_bytes.  The batches stay attached, because their owners
 * may be appending to them.
 */
BwsLogPos
bwt_drain_batches(const BwsStore *store, BwtShared *shared)
{
	BwsLogPos end;
	WriteGroup group;

	LWLockAcquire(&shared->log_lock, LW_EXCLUSIVE);
	load_log_positions(store, shared);
	group.count = 0;
	for (Size i = 0; i < get_batch_count(); i++)
	{
		/* A batch is detached only under the log lock, which we hold. */
		if (bw_load(&batches[i].shared) == shared)
			add_to_group(&group, &batches[i]);
		if (group.count < MAX_GROUP_BATCHES && i + 1 < get_batch_count())
			continue;
		while (!write_record(store, shared, &group))
			continue;
		group.count = 0;
	}
	end = shared->log_tail;
	LWLockRelease(&shared->log_lock);
	return end;
}

void
bwt_release_log_reserve(const BwsStore *store, BwtShared *shared)
{
	LWLockAcquire(&shared->log_lock, LW_EXCLUSIVE);
	bws_space_release_log(store);
	LWLockRelease(&shared->log_lock);
}

void
bwt_move_log_below(const BwsStore *store, BwtShared *shared, BlockNumber limit)
{
	bwt_drain_batches(store, shared);
	LWLockAcquire(&shared->log_lock, LW_EXCLUSIVE);
	load_log_positions(store, shared);
	bws_log_move_below(store, &shared->log_tail, limit);
	bw_store_relaxed(&shared->log_end, bws_get_log_number(&shared->log_tail));
	LWLockRelease(&shared->log_lock);
}
