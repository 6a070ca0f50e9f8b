/*
 * The tree as a cache, on a primary: the steps of cache.inc, and sliced flushes,
 * merges, VACUUM and the scans that it waits for.
 *
 * VACUUM here is the full pass, which filters the runs and drops the tree.
 * dead_tids.pml has the one that publishes a dead-TID set and sweeps the tree.
 *
 * DEAD starts out wherever an earlier transaction could have left it.  Once
 * ambulkdelete has returned, no_dead_entry requires that it is in no batch,
 * log, run or tree, and in no copy that an index-only scan or a unique check
 * still uses.
 */
#include "cache.inc"

#define EVICTION 1           /* quick scenario */
#define SLICED_FLUSH 2       /* quick scenario */
#define REOPENING 3          /* quick scenario */
#define REPLAY_AND_FLUSH 4   /* quick scenario */
#define REPLAY_AND_DROP 5    /* quick scenario */
#define UNIQUE_CHECKS 6      /* quick scenario */
#define VACUUM_AND_SCAN 7    /* quick scenario */
#define VACUUM_AND_CHECK 8   /* quick scenario */
#define VACUUM_AND_REPLAY 9  /* quick scenario */
#define TID_REUSED 10        /* quick scenario */
#define ALL_BUT_VACUUM 11    /* full scenario */
#define VACUUM_AND_BOTH 12   /* full scenario */
#define TWO_WRITERS 13       /* full scenario */
#define RESUMED_FLUSH 14     /* full scenario */
#define REPLAY_AND_EVICT 15  /* full scenario */

/* More of BwtShared. */
byte vacuum_run_limit;
bit reader_phase;
byte reader_counts[2];

/* ---- compaction.c ---- */

/* bwt_try_compaction_slice(), for a flush */
proctype slice_flusher(byte slice_count)
{
	byte slot, observed_state, generation;

	do
	:: d_step { slice_count > 0 && !compaction_lock -> compaction_lock = 1; slice_count-- }
		if
		:: flush_limit == 0 -> begin_flush()
		:: else
		fi;
		d_step { set = log_start + (log_start < flush_limit); write_run(set) }
		if
		:: finish_flush()
		:: skip /* an error after the run is published */
		fi;
		compaction_lock = 0
	:: slice_count == 0 -> break
	od
}

/* bws_merge_step() */
proctype merger()
{
	d_step {
		!compaction_lock;
		for (e : 0 .. ENTRIES - 1) {
			if
			:: run_of[e] != 0 && (run_of[e] >= vacuum_run_limit || variant == MERGE_IGNORES_RUN_LIMIT) ->
				run_of[e] = next_run_id
			:: else
			fi
		}
		next_run_id++
	}
}

/* ---- reader.c ---- */

/* unblock_vacuum() */
inline unblock_vacuum()
{
	reader_counts[phase] = reader_counts[phase] - is_counted;
	phase = 0; is_counted = 0
}

/* block_vacuum() */
inline block_vacuum()
{
	if
	:: d_step {
			is_index_only && !(is_counted && phase == reader_phase);
			unblock_vacuum();
			phase = reader_phase
		}
		d_step { reader_counts[phase]++; is_counted = 1 }
	:: else
	fi
}

/* bwt_kill_entry(), for an entry that was copied from the tree "found" */
inline kill_dead_entry()
{
	log_serial = found;
	found = tree;
	d_step {
		if
		:: found == log_serial || (found != 0 && variant == KILL_IN_ANY_TREE) ->
			trees[found].keys = trees[found].keys & ~BIT(DEAD);
			trees[found].generation_tag[DEAD] = 0;
			trees[found].mapping_word++
		:: else
		fi
	}
}

/* bwt_reader_read_next().  An index-only scan blocks VACUUM; a plain one kills. */
proctype reader(byte scan_count; bit is_index_only)
{
	BACKEND_VARIABLES;
	bit phase, is_counted;

	do
	:: d_step { scan_count > 0 -> expected = inserted }
		do
		:: if
			:: variant != COUNTED_AFTER_LOOKUP -> block_vacuum(); found = tree
			:: else -> found = tree; block_vacuum()
			fi;
			if
			:: d_step { found == 0 -> unblock_vacuum() }
				open_tree(false)
			:: else -> read_shared_tree()
			fi
		od;
		if
		:: d_step { is_index_only -> use_copied_entries(); unblock_vacuum() }
		/* The row is seen to be dead only before its TID is reused. */
		:: !is_index_only && (entry_buffer & BIT(DEAD)) && insert_slots[1] == 0 && !vacuumed ->
			kill_dead_entry()
		:: !is_index_only
		fi;
		d_step { found = 0; entry_buffer = 0; overlay = 0; log_serial = 0; scan_count-- }
	:: else -> break
	od
}

/* ---- vacuum.c ---- */

/* An abort clears vacuum_run_limit, and a later VACUUM starts again. */
inline maybe_cancel()
{
	if
	:: d_step { cancels > 0 -> cancels--; vacuum_run_limit = 0; pass = 0; removed = 0 }
		goto again
	:: true
	fi
}

/* bwt_bulk_delete() */
proctype vacuum(byte cancels)
{
	byte slot, observed_state, generation, pass;
	bit removed;

again:
	/* bwt_reserve_runs_for_vacuum() */
	acquire_lock(compaction_lock);
	flush_log();
	d_step { vacuum_run_limit = next_run_id; compaction_lock = 0 }

	/* filter_runs() */
	d_step {
		!compaction_lock;
		removed = (run_of[DEAD] != 0 && run_of[DEAD] < vacuum_run_limit);
		run_of[DEAD] = (removed -> 0 : run_of[DEAD])
	}
	maybe_cancel();

	/* invalidate_cached_entries() */
	d_step { !compaction_lock -> compaction_lock = 1; vacuum_run_limit = 0 }
	flush_log();
	compaction_lock = 0;
	d_step {
		!tree_open_lock || variant == DROP_WITHOUT_LOCK;
		tree = (variant == CLEAN_FILE_KEEPS_TREE && !removed -> tree : 0);
		removed = 0
	}
	wait_for_inserts(VACUUM_SKIPS_INSERT_WAIT);

	/* bwt_wait_for_readers() */
	do
	:: pass < (variant == READERS_NOT_AWAITED -> 0 : (variant == ONE_PHASE_AWAITED -> 1 : 2)) ->
		reader_phase = !reader_phase;
		maybe_cancel();
		d_step { reader_counts[!reader_phase] == 0 -> pass++ }
	:: else -> break
	od;

	atomic {
		vacuumed = 1;
		set = batches | IN_RUNS | trees[tree].keys;
		check(no_dead_entry, !(set & BIT(DEAD)) && !IS_IN_LOG(DEAD, log_start, log_end))
	}
}

/* A tree that lacks nothing. */
inline init_tree(is_complete)
{
	create_tree(log_end, log_end, is_complete)
}

/* A tree that has just been opened on a log of two entries. */
inline init_unapplied_log()
{
	append_to_log(1);
	append_to_log(2);
	create_tree(log_start, log_end, false)
}

inline init_dead_entry()
{
	if
	:: batches = BIT(DEAD)                       /* a subtransaction aborted */
	:: append_to_log(DEAD)                       /* its row was deleted */
	:: run_of[DEAD] = next_run_id; next_run_id++ /* deleted, and since flushed */
	:: skip                                      /* its batch was discarded */
	fi;
	if
	:: init_tree(false);
		if
		:: run_of[DEAD] == 0 -> publish_entry(1, DEAD, current_generation)
		:: else
		fi
	:: skip
	fi
}

init
{
	atomic {
		read_choices();
		if
		:: scenario == EVICTION ->
			if
			:: init_tree(true)
			:: init_tree(false)
			fi;
			run writer(0, 1, false); run flusher(); run evictor(); run reader(2, false)
		:: scenario == SLICED_FLUSH || scenario == RESUMED_FLUSH ->
			append_to_log(1);
			init_tree(false);
			publish_entry(1, 1, current_generation);
			run writer(0, 2, false); run slice_flusher(2 + (scenario == RESUMED_FLUSH));
			run evictor(); run reader(1, false)
		:: scenario == REOPENING ->
			init_tree(true);
			run writer(0, 1, false); run dropper();
			run reader(1, false); run reader(1, false)
		:: scenario == REPLAY_AND_FLUSH ->
			append_to_log(1);
			append_to_log(2);
			run replayer(2); run slice_flusher(1); run reader(2, false)
		:: scenario == REPLAY_AND_DROP ->
			init_unapplied_log();
			run replayer(2); run dropper(); run reader(1, false)
		:: scenario == UNIQUE_CHECKS ->
			init_tree(true);
			run writer(0, 1, true); run writer(1, 2, true); run dropper(); run replayer(1)
		:: scenario == VACUUM_AND_SCAN ->
			init_dead_entry();
			run vacuum(1); run reader(1, true)
		:: scenario == VACUUM_AND_CHECK ->
			init_dead_entry();
			run vacuum(0); run merger(); run writer(0, 1, true)
		:: scenario == VACUUM_AND_REPLAY ->
			append_to_log(DEAD);
			run vacuum(0); run replayer(1); run reader(1, true)
		:: scenario == TID_REUSED ->
			init_dead_entry();
			run vacuum(0); run writer(1, DEAD, false); run reader(2, false)
		:: scenario == ALL_BUT_VACUUM ->
			init_tree(true);
			run writer(0, 1, false); run flusher(); run evictor(); run dropper();
			run replayer(1); run reader(1, false)
		:: scenario == TWO_WRITERS ->
			init_tree(true);
			run writer(0, 1, true); run writer(1, 2, true); run flusher(); run dropper()
		:: scenario == VACUUM_AND_BOTH ->
			init_dead_entry();
			run vacuum(0); run writer(0, 1, false); run reader(1, true)
		:: scenario == REPLAY_AND_EVICT ->
			init_unapplied_log();
			run replayer(2); run slice_flusher(2); run evictor(); run reader(1, false)
		fi
	}
}
