/*
 * purge_plan.h
 *	  Estimates the hidden entries, and decides when to purge them.
 */
#ifndef BWS_PURGE_PLAN_H
#define BWS_PURGE_PLAN_H

#include "src/storage/format.h"
#include "src/storage/store.h"

/* Returns the entries of all runs, including the hidden ones. */
extern uint64 bws_count_run_entries(const BwsManifest *manifest);

/* Returns the data pages of all runs. */
extern uint64 bws_count_run_pages(const BwsManifest *manifest);

/* Estimates the pages that a purge would free, including those of the sets. */
extern uint64 bws_estimate_purge_debt(const BwsManifest *manifest);

/* Whether a purge should start.  That is false while one is in progress. */
extern bool bws_is_purge_due(const BwsManifest *manifest);

/*
 * Whether VACUUM should filter the runs, rather than add a set of tid_count
 * TIDs that would hide about entry_count entries.
 */
extern bool bws_should_filter_runs(const BwsManifest *manifest,
								   uint64 tid_count, uint64 entry_count);

/*
 * Recomputes the manifest's hidden_count from a sample of the runs, which has a
 * fixed size.  Requires the compaction lock.
 */
extern void bws_sample_hidden_entries(const BwsStore *store);

#endif
