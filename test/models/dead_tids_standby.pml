/*
 * Dead-TID sets on a standby: the steps of dead_tids.inc, and recovery and the
 * catch-up of a tree with a replayed VACUUM.
 *
 * Recovery changes the file and the heap, runs none of our code, and waits for
 * no scan.  It replays any sequence that a primary could write, within the
 * limits that the scenario sets.
 */
#define STANDBY
#include "dead_tids.inc"

#define CATCH_UP 1             /* quick scenario */
#define CATCH_UP_AND_OVERLAY 2 /* quick scenario */
#define CATCH_UP_AND_REPLAY 3  /* quick scenario */
#define CATCH_UP_AND_OPEN 4    /* quick scenario */
#define CATCH_UP_AND_KILL 5    /* quick scenario */
#define TWO_VACUUMS 6          /* quick scenario */
#define SETS_FREED 7           /* quick scenario */
#define ALL_REDO_STEPS 8       /* full scenario */
#define SCAN_AND_EVICT 9       /* full scenario */
#define REDO_AND_SCAN 10       /* full scenario */

/* How many more times each step may happen. */
byte remaining_inserts, remaining_deletes, remaining_flushes, remaining_vacuums;
byte remaining_kill_sets, remaining_purges, remaining_full_passes, remaining_cancels;

/* The TIDs that the heap may free, since ambulkdelete has returned. */
byte vacuumed_tids;

/* The row commits at once.  A later commit would only hide it from more scans. */
inline redo_insert(entry)
{
	remaining_inserts--;
	free_tids = free_tids & ~TIDS_OF(entry);
	append_to_log(entry);
	live_entries = live_entries | entry
}

/* A recovery conflict cancels any scan that still sees the row. */
inline redo_delete(tids)
{
	remaining_deletes--;
	live_entries = live_entries & ~tids;
	snapshot_entries[0] = snapshot_entries[0] & ~tids;
	snapshot_entries[1] = snapshot_entries[1] & ~tids;
	dead_tids = dead_tids | tids
}

/* Rewrites the pages that have a hidden entry or one of "tids", and frees all sets. */
inline redo_purge(tids)
{
	manifest_version++;
	for (idx : 0 .. RUNS - 1) {
		entry_set = VISIBLE_ENTRIES(idx) & ~tids;
		if
		:: entry_set != run_page[idx] -> write_page(idx, entry_set)
		:: else
		fi
	}
	free_sets(manifest_version);
	freed_version = manifest_version
}

inline advance_vacuum_count(version)
{
	vacuum_count++;
	vacuum_set_version = version;
	vacuum_log_start = log_start;
	vacuumed_tids = tids;
	tids = 0; is_vacuuming = 0
}

/* The startup process. */
proctype recovery()
{
	byte tids, killed_tids;
	bit is_vacuuming;

end:
	do
	:: d_step { remaining_inserts > 0 && (free_tids & TID(0)) -> redo_insert(ENTRY(0, 0)) }
	:: d_step { remaining_inserts > 0 && (free_tids & TID(0)) -> redo_insert(ENTRY(0, 1)) }
	:: d_step { remaining_inserts > 0 && (free_tids & TID(1)) -> redo_insert(ENTRY(1, 0)) }
	:: d_step { remaining_deletes > 0 && (live_entries & TID(0)) -> redo_delete(TID(0)) }
	:: d_step { remaining_deletes > 0 && (live_entries & TID(1)) -> redo_delete(TID(1)) }
	:: d_step {
			remaining_flushes > 0 && log_start < log_end && killed_tids == 0;
			remaining_flushes--;
			flush_log()
		}

	/* VACUUM.  One that finds no LP_DEAD item stands for one of other TIDs. */
	:: d_step {
			remaining_vacuums > 0 && !is_vacuuming && vacuumed_tids == 0 && killed_tids == 0;
			remaining_vacuums--;
			is_vacuuming = 1;
			tids = dead_tids;
			flush_log()
		}
	:: d_step {
			is_vacuuming && killed_tids == 0;
			publish_set(tids);
			advance_vacuum_count(manifest_version)
		}
	:: d_step {
			is_vacuuming && killed_tids == 0 && remaining_full_passes > 0;
			remaining_full_passes--;
			redo_purge(tids);
			advance_vacuum_count(0)
		}
	:: d_step {
			vacuumed_tids != 0;
			dead_tids = dead_tids & ~vacuumed_tids;
			free_tids = free_tids | vacuumed_tids;
			vacuumed_tids = 0
		}

	/* A kill set.  The primary holds the compaction lock while killed_tids is set. */
	:: d_step { remaining_kill_sets > 0 && dead_tids != 0 -> remaining_kill_sets--; killed_tids = dead_tids }
	:: d_step { killed_tids != 0 -> publish_set(killed_tids); killed_tids = 0 }
	:: d_step {
			remaining_purges > 0 && TIDS_SINCE(1) != 0 && killed_tids == 0;
			remaining_purges--;
			redo_purge(0)
		}
	od
}

/* An abort releases the tree-open lock, and a later catch-up starts again. */
inline maybe_cancel()
{
	if
	:: d_step { remaining_cancels > 0 -> remaining_cancels--; attempt_count++; awaited_epochs = 0 }
		goto unlock
	:: true
	fi
}

/* Brings the tree's vacuum count up to the file's, or drops the tree. */
proctype catch_up(byte attempt_count)
{
	byte found, from, to, tids, file_count, min_version;

end:
	do
	:: d_step {
			attempt_count > 0 && !tree_open_lock && tree != 0 &&
			trees[tree].tree_vacuum_count < vacuum_count;
			attempt_count--;
			tree_open_lock = 1;
			found = tree
		}

		/* All of these come from one manifest version. */
		d_step {
			file_count = vacuum_count;
			from = trees[found].applied_position;
			to = (variant == CATCH_UP_SKIPS_REPLAY -> 0 : vacuum_log_start);
			min_version = (variant == SWEEP_OF_EARLIER_SETS -> 1 : MAX(vacuum_set_version, 1));
			tids = TIDS_SINCE(min_version);
			min_version = (variant == TIDS_OF_LATER_MANIFEST -> min_version : 0);
			if
			:: (file_count > trees[found].tree_vacuum_count + 1 && variant != CATCH_UP_OVER_TWO) ||
			   (vacuum_set_version == 0 && variant != CATCH_UP_WITHOUT_SET) ||
			   (vacuum_set_version != 0 && vacuum_set_version <= freed_version &&
				variant != CATCH_UP_WITH_FREED_SET) -> file_count = 0
			:: else
			fi
		}
		if
		:: file_count == 0 -> tree = 0; goto unlock
		:: d_step { min_version != 0 && file_count != 0 -> tids = TIDS_SINCE(min_version) }
		:: else
		fi;
		do
		:: d_step { from < to -> replay_page() }
		:: d_step { from < to -> tree = 0 } /* the flushed page has been freed */
			goto unlock
		:: d_step {
				from >= to;
				from = 0; to = 0;
				trees[found].tree_vacuum_count =
					(variant == COUNT_BEFORE_SWEEP -> file_count : trees[found].tree_vacuum_count)
			}
			break
		od;
		sweep_tree(tids);
		trees[found].tree_vacuum_count = (variant == COUNT_READ_AGAIN -> vacuum_count : file_count);
unlock:
		atomic { tree_open_lock = 0; found = 0; from = 0; to = 0; tids = 0; file_count = 0; min_version = 0 }
	od
}

/* bwt_tree_open() in a backend whose scan does not matter. */
proctype opener()
{
	byte from, saved_count;
	bit complete;

	open_tree()
}

init
{
	atomic {
		choose_protocol();
		run instant_scan();
		remaining_vacuums = 1;
		remaining_inserts = 1;
		if
		:: scenario == CATCH_UP ->
			if
			:: init_applied_entry()
			:: init_unapplied_entry()
			:: init_flushed_entry()
			fi;
			remaining_cancels = 1;
			run catch_up(1); run scan(0, INDEX_ONLY_SCAN)
		:: scenario == CATCH_UP_AND_OVERLAY ->
			init_unapplied_entry();
			free_tids = TID(1);
			run catch_up(1); run scan(0, INDEX_ONLY_SCAN)
		:: scenario == CATCH_UP_AND_REPLAY ->
			init_applied_entry();
			run catch_up(1); run replayer(2)
		:: scenario == CATCH_UP_AND_OPEN ->
			append_to_log(DEAD);
			run opener(); run catch_up(1); run replayer(1)
		:: scenario == CATCH_UP_AND_KILL ->
			init_applied_entry();
			run catch_up(1); run replayer(1); run scan(0, PLAIN_SCAN)
		:: scenario == TWO_VACUUMS ->
			init_applied_entry();
			if
			:: true
			:: dead_tids = 0; live_entries = DEAD /* the row dies later */
			fi;
			remaining_vacuums = 2; remaining_deletes = 1;
			run catch_up(2); run replayer(1)
		:: scenario == SETS_FREED ->
			init_applied_entry();
			remaining_kill_sets = 1; remaining_purges = 1; remaining_full_passes = 1;
			run catch_up(1)
		:: scenario == ALL_REDO_STEPS ->
			init_applied_entry();
			free_tids = TID(1);
			remaining_vacuums = 2; remaining_inserts = 2; remaining_deletes = 1;
			remaining_kill_sets = 1;
			run catch_up(2); run replayer(1)
		:: scenario == REDO_AND_SCAN ->
			init_flushed_entry();
			remaining_vacuums = 2; remaining_deletes = 1;
			run catch_up(1);
			if
			:: run scan(0, PLAIN_SCAN)
			:: run scan(0, INDEX_ONLY_SCAN)
			fi
		:: scenario == SCAN_AND_EVICT ->
			init_flushed_entry();
			remaining_flushes = 1;
			run catch_up(1); run replayer(1); run evictor();
			if
			:: run scan(0, PLAIN_SCAN)
			:: run scan(0, INDEX_ONLY_SCAN)
			fi
		fi;
		run recovery()
	}
}
