/*
 * Dead-TID sets on a primary: the steps of dead_tids.inc, and VACUUM, kill sets,
 * merges, purges and the reuse of TIDs.
 */
#include "dead_tids.inc"

#define MERGES 1            /* quick scenario */
#define PURGE 2             /* quick scenario */
#define KILL_SET 3          /* quick scenario */
#define SWEEP_AND_READERS 4 /* quick scenario */
#define SWEEP_AND_KILL 5    /* quick scenario */
#define SWEEP_AND_REPLAY 6  /* quick scenario */
#define ALL_FILE_STEPS 7    /* full scenario */
#define TWO_SWEEPS 8        /* full scenario */
#define SWEEP_AND_ALL 9     /* full scenario */

bit compaction_lock;
byte remaining_cancels;

/* ---- The heap ---- */

/* Inserts a row at a free TID, and commits.  If "is_deleted", the row then dies. */
proctype writer(bit is_deleted)
{
	byte found, from, saved_count, entry;
	bit complete;

end:
	if
	:: d_step { free_tids & TID(0) -> free_tids = free_tids & ~TID(0); entry = ENTRY(0, 0) }
	:: d_step { free_tids & TID(0) -> free_tids = free_tids & ~TID(0); entry = ENTRY(0, 1) }
	fi;
	do
	:: tree == 0 -> open_tree()
	:: d_step {
			tree != 0;
			found = tree;
			entry_set = trees[found].entries | entry;
			store_leaf(entry_set);
			batches = batches | entry;
			found = 0
		}
		break
	od;
	skip;
	d_step { drain_batches(); live_entries = live_entries | entry; entry = (is_deleted -> entry : 0) }
	if
	:: d_step {
			is_deleted;
			live_entries = live_entries & ~entry;
			snapshot_entries[0] = snapshot_entries[0] & ~entry;
			snapshot_entries[1] = snapshot_entries[1] & ~entry;
			dead_tids = dead_tids | TIDS_OF(entry)
		}
	:: else
	fi
}

/* ---- The file ---- */

/* A reader of the runs and the live log, which shows that read_runs() may be one step. */
proctype file_reader(byte me)
{
	byte entry_buffer, r, referenced_version[RUNS], hidden_tids[RUNS], copied_page[RUNS];

	snapshot_entries[me] = live_entries;
restart:
	skip;
	d_step {
		entry_buffer = 0; r = 0;
		read_log(entry_buffer, log_start, log_end);
		for (idx : 0 .. RUNS - 1) {
			referenced_version[idx] = page_version[idx];
			hidden_tids[idx] = HIDDEN_ENTRIES(idx);
			copied_page[idx] = 0
		}
	}
	d_step {
		for (idx : 0 .. RUNS - 1) {
			r = r | (referenced_version[idx] != 0 && referenced_version[idx] != page_version[idx]);
			copied_page[idx] = (referenced_version[idx] == page_version[idx] -> run_page[idx] : 0)
		}
		skip
	}
	if
	:: r != 0 && variant != FREED_PAGE_IGNORED -> goto restart
	:: else
	fi;
	d_step {
		for (idx : 0 .. RUNS - 1) {
			entry_set = (variant == MAP_OF_LATER_MANIFEST -> TIDS_SINCE(referenced_version[idx] + 1) : hidden_tids[idx]);
			entry_buffer = entry_buffer | (copied_page[idx] & ~entry_set);
			referenced_version[idx] = 0; hidden_tids[idx] = 0; copied_page[idx] = 0
		}
		check_entries(entry_buffer, snapshot_entries[me]);
		entry_buffer = 0; snapshot_entries[me] = 0
	}
}

proctype flusher()
{
	d_step { !compaction_lock -> flush_log() }
}

/* Rewrites the run "r" alone. */
inline move_page(r)
{
	manifest_version++;
	entry_set = (variant == MOVE_KEEPS_HIDDEN -> run_page[r] : VISIBLE_ENTRIES(r));
	write_page(r, entry_set)
}

/* One step of a merge or of shrinking. */
proctype merger()
{
end:
	if
	:: d_step {
			!compaction_lock && run_page[0] != 0 && run_page[1] != 0;
			manifest_version++;
			if
			:: variant == MERGE_KEEPS_HIDDEN -> entry_set = run_page[0] | run_page[1]
			:: variant == REPEATS_BEFORE_FILTER ->
				entry_set = VISIBLE_ENTRIES(0) | (VISIBLE_ENTRIES(1) & ~run_page[0])
			:: else -> entry_set = VISIBLE_ENTRIES(0) | VISIBLE_ENTRIES(1)
			fi;
			write_page(0, entry_set);
			write_page(1, 0)
		}
	:: d_step { !compaction_lock && run_page[0] != 0 -> move_page(0) }
	:: d_step { !compaction_lock && run_page[1] != 0 -> move_page(1) }

	/* The output shares the page. */
	:: d_step {
			!compaction_lock && run_page[0] != 0;
			manifest_version++;
			page_version[0] = (variant == SHARED_PAGE_RESTAMPED -> manifest_version : page_version[0])
		}
	fi
}

/* Takes one step for each run that existed at purge_version, and then frees sets. */
proctype purger()
{
	byte purge_version, r;

	d_step { !compaction_lock -> purge_version = manifest_version }
	do
	:: d_step {
			!compaction_lock && r < RUNS && variant != SETS_FREED_BEFORE_PURGE;
			if
			:: page_version[r] <= purge_version && HIDDEN_ENTRIES(r) != 0 &&
			   variant != PURGE_SHARES_HIDDEN -> move_page(r)
			:: else
			fi;
			do
			:: r++;
				if
				:: r == RUNS || (r < RUNS && run_page[r] != 0) -> break
				:: else
				fi
			od;
			skip
		}
	:: d_step {
			!compaction_lock && (r == RUNS || variant == SETS_FREED_BEFORE_PURGE);
			manifest_version++;
			purge_version = (variant == PURGE_FREES_LATER_SETS -> manifest_version : purge_version);
			free_sets(purge_version);
			purge_version = 0
		}
		break
	od
}

/* Publishes the TIDs that it sees LP_DEAD.  They may be reused before that. */
proctype kill_set_worker()
{
	byte tids;

	if
	:: d_step { variant == HEAP_READ_BEFORE_LOCK -> tids = dead_tids }
	:: else
	fi;
	d_step {
		!compaction_lock;
		compaction_lock = 1;
		tids = (variant == HEAP_READ_BEFORE_LOCK -> tids : dead_tids)
	}
	d_step {
		publish_set(tids);
		for (idx : 0 .. LOG_PAGES - 1) {
			log_page[idx] = log_page[idx] & ~(variant == SET_HIDES_LOG -> tids : 0)
		}
		compaction_lock = 0; tids = 0
	}
}

/* ---- VACUUM ---- */

/* An abort releases the tree-open lock, and a later VACUUM starts again. */
inline maybe_cancel()
{
	if
	:: d_step {
			remaining_cancels > 0;
			remaining_cancels--;
			tree_open_lock = 0; awaited_epochs = 0; found = 0; tids = 0
		}
		goto again
	:: true
	fi
}

/* bwt_bulk_delete(), and then the heap's pass. */
proctype vacuum(byte vacuum_count)
{
	byte found, tids;

again:
	skip;
end:
	d_step {
		vacuum_count > 0 && dead_tids != 0 && !compaction_lock;
		compaction_lock = 1;
		tids = dead_tids;
		if
		:: variant != VACUUM_SKIPS_DRAIN -> drain_batches()
		:: else
		fi;
		if
		:: variant != VACUUM_SKIPS_FLUSH -> flush_log()
		:: else
		fi;
		skip
	}
	d_step {
		entry_set = tids & ~(variant == KNOWN_TIDS_OMITTED -> TIDS_SINCE(1) : 0);
		publish_set(entry_set);
		compaction_lock = 0
	}
	atomic { !tree_open_lock -> tree_open_lock = 1; found = tree; maybe_cancel() }
	if
	:: found == 0
	:: found != 0 ->
		if
		:: trees[found].applied_position < trees[found].replay_end && variant != UNAPPLIED_LOG_KEPT ->
			tree = 0
		:: else -> sweep_tree(tids)
		fi
	fi;
	d_step { tree_open_lock = 0; found = 0 }

	/* bwt_wait_for_inserts() and bwt_wait_for_readers() */
	awaited_scans = registered_scans;
	d_step {
		awaited_scans == 0;
		dead_tids = dead_tids & ~tids;
		free_tids = free_tids | tids;
		tids = 0; vacuum_count--
	}
	goto again
}

init
{
	atomic {
		choose_protocol();
		run instant_scan();
		if
		:: scenario == MERGES ->
			init_cached_entry();
			batches = DEAD;
			run vacuum(1); run writer(false); run flusher(); run merger(); run file_reader(0)
		:: scenario == PURGE ->
			init_flushed_entry();
			run vacuum(1); run writer(false); run flusher(); run purger(); run file_reader(0)
		:: scenario == KILL_SET ->
			init_applied_entry();
			run vacuum(1); run writer(false); run flusher(); run kill_set_worker()
		:: scenario == SWEEP_AND_READERS ->
			if
			:: init_cached_entry()
			:: init_flushed_entry()
			fi;
			remaining_cancels = 1;
			run vacuum(1); run writer(false);
			if
			:: run scan(0, INDEX_ONLY_SCAN)
			:: run scan(0, UNIQUE_CHECK)
			:: run scan(0, PLAIN_SCAN)
			fi
		:: scenario == SWEEP_AND_KILL ->
			init_applied_entry();
			run vacuum(1); run writer(false); run scan(0, PLAIN_SCAN)
		:: scenario == SWEEP_AND_REPLAY ->
			init_unapplied_entry();
			run vacuum(1); run writer(false); run replayer(1); run replayer(1)
		:: scenario == ALL_FILE_STEPS ->
			init_applied_entry();
			run vacuum(2); run writer(true); run writer(false); run flusher(); run merger();
			run purger(); run kill_set_worker()
		:: scenario == TWO_SWEEPS || scenario == SWEEP_AND_ALL ->
			if
			:: init_cached_entry()
			:: init_unapplied_entry()
			:: init_flushed_entry()
			fi;
			run writer(false);
			if
			:: run scan(0, PLAIN_SCAN)
			:: run scan(0, INDEX_ONLY_SCAN)
			fi;
			if
			:: scenario == SWEEP_AND_ALL ->
				remaining_cancels = 1;
				run vacuum(1); run replayer(1); run evictor()
			:: else -> run vacuum(2); run writer(true); run kill_set_worker()
			fi
		fi
	}
}
