/*
 * shmem_init.c
 *	  Requests and lays out shared memory.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "bwtree_core/region.h"
#include "src/common/settings.h"
#include "src/common/wait_event.h"
#include "src/hooks/shmem_init.h"
#include "src/index/range_table.h"
#include "src/shmem/epoch.h"
#include "src/shmem/group_commit.h"
#include "src/shmem/kill_hints.h"
#include "src/shmem/prewarm_slot.h"
#include "src/shmem/registry.h"
#include "src/shmem/shmem.h"
#include "src/shmem/worker_slots.h"
#include "src/storage/checksum.h"
#include "src/storage/dead/dead_cache.h"

#define NAMED_TRANCHE "BwtreeRegistry"

/* Allows for rounding each allocation up to a cache line. */
#define ALIGNMENT_PADDING_BYTES 4096

#define REGION_TO_DEAD_CACHE_RATIO 8

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

static Size
get_region_size(void)
{
	return mul_size(bwt_cache_size, 1024);
}

static Size
get_dead_cache_bytes(void)
{
	return get_region_size() / REGION_TO_DEAD_CACHE_RATIO;
}

static void
request_memory(void)
{
	if (next_request_hook != NULL)
		next_request_hook();
	RequestAddinShmemSpace(ALIGNMENT_PADDING_BYTES + sizeof(BwtControl));
	RequestAddinShmemSpace(get_region_size());
	RequestAddinShmemSpace(bwt_get_insert_slots_size());
	RequestAddinShmemSpace(bwt_get_registry_size());
	RequestAddinShmemSpace(bwt_get_batches_size());
	RequestAddinShmemSpace(bwt_get_worker_slots_size());
	RequestAddinShmemSpace(bwt_get_prewarm_slot_size());
	RequestAddinShmemSpace(bwt_get_range_tables_size());
	RequestAddinShmemSpace(bwt_get_kill_hints_size());
	RequestAddinShmemSpace(
		bws_dead_cache_get_memory_size(get_dead_cache_bytes()));
	RequestAddinShmemSpace(bws_checksum_get_memory_size());
	RequestNamedLWLockTranche(NAMED_TRANCHE, BWT_NAMED_LOCK_COUNT);
}

static void
attach_memory(void)
{
	void *memory;
	bool found;

	if (next_startup_hook != NULL)
		next_startup_hook();

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	bwt_control = bwt_init_shmem_struct("bwtree control", sizeof(BwtControl));
	bwt_attach_insert_slots();

	/* Not zeroed, so that a large cache costs nothing until it is used. */
	memory = ShmemInitStruct("bwtree cache", get_region_size(), &found);
	if (!found)
	{
		bwt_control->region =
			bw_region_init(memory, get_region_size(), MaxBackends);
		bwt_control->log_lock_tranche = LWLockNewTrancheId();

		/* Under EXEC_BACKEND, only the postmaster can look this up. */
		bwt_control->named_locks = GetNamedLWLockTranche(NAMED_TRANCHE);
		bw_store_relaxed(&bwt_control->counts_reset_at, GetCurrentTimestamp());
	}
	if (bwt_control->region == NULL)
		ereport(FATAL, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("bwtree.cache_size is too small for max_connections"));

	LWLockRegisterTranche(bwt_control->log_lock_tranche, "BwtreeLog");
	bwt_attach_registry();
	bwt_attach_batches();
	bwt_attach_worker_slots();
	bwt_attach_prewarm_slot();
	bwt_attach_range_tables();
	bwt_attach_kill_hints();
	bwt_attach_wait_events(bwt_control->wait_events);
	memory = ShmemInitStruct(
		"bwtree dead TIDs",
		bws_dead_cache_get_memory_size(get_dead_cache_bytes()), &found);
	bws_dead_cache_attach(memory, get_dead_cache_bytes(), found);

	/* With data checksums, the server tests each page that it reads. */
	if (!DataChecksumsEnabled())
		bws_checksum_attach(bwt_init_shmem_struct(
			"bwtree checksums", bws_checksum_get_memory_size()));
	LWLockRelease(AddinShmemInitLock);
}

void
bwt_install_shmem_hooks(void)
{
	Assert(process_shared_preload_libraries_in_progress);
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
}
