/*
 * The tree as a cache, on a standby and across its promotion: the steps of
 * cache.inc, and recovery and the scans that begin during it.
 *
 * Recovery changes the file and the heap, runs none of our code, and waits for
 * no scan.  Scans infer from the log's start which generations are flushed.
 *
 * The replayed VACUUM is a full pass, after which the tree is dropped.
 * dead_tids_standby.pml has the tree's catch-up with a dead-TID set.
 *
 * The row of DEAD is dead before any snapshot.  no_dead_entry requires that no
 * scan returns DEAD because its page has become all-visible, or because its TID
 * now belongs to a row that the snapshot sees.
 *
 * Left out: a VACUUM after promotion.
 */
#define STANDBY
#include "cache.inc"

#define STANDBY_FLUSHES 1      /* quick scenario */
#define STANDBY_GENERATIONS 2  /* quick scenario */
#define STANDBY_VACUUM 3       /* quick scenario */
#define PROMOTION 4            /* quick scenario */
#define PROMOTION_AND_CHECKS 5 /* quick scenario */
#define PROMOTION_AND_VACUUM 6 /* quick scenario */
#define STANDBY_TWO_SCANS 7    /* full scenario */
#define PROMOTION_AND_INSERT 8 /* full scenario */
#define PROMOTION_AND_REPLAY 9 /* full scenario */

/* The heap. */
bit all_visible, tid_reused;

inline redo_insert(entry)
{
	d_step { append_to_log(entry) }
}

/* A flush of the log's first entry. */
inline redo_flush()
{
	d_step { set = log_start + 1; write_run(set) }
}

/* DEAD is in the log.  The last two steps are the heap's. */
inline redo_vacuum()
{
	redo_flush();
	run_of[DEAD] = 0;
	vacuum_count++;
	all_visible = 1;
	d_step { all_visible = 0; tid_reused = 1 }
}

/* The startup process. */
proctype recovery()
{
	if
	:: scenario == STANDBY_FLUSHES ->
		redo_insert(1); redo_flush(); redo_insert(2)
	:: scenario == STANDBY_TWO_SCANS ->
		redo_insert(1); redo_flush(); redo_insert(2); redo_flush()
	:: scenario == STANDBY_GENERATIONS ->
		redo_flush(); redo_flush()
	:: scenario == STANDBY_VACUUM ->
		redo_vacuum()
	:: scenario == PROMOTION || scenario == PROMOTION_AND_CHECKS ||
	   scenario == PROMOTION_AND_INSERT || scenario == PROMOTION_AND_REPLAY ->
		redo_insert(1); recovery_in_progress = 0
	:: scenario == PROMOTION_AND_VACUUM ->
		redo_vacuum(); recovery_in_progress = 0
	fi
}

/* An index-only scan.  is_trusted means that it does not visit the heap. */
proctype scan(byte scan_count)
{
	BACKEND_VARIABLES;
	bit sees_reuse, is_trusted;

	do
	:: d_step { scan_count > 0 -> expected = inserted; sees_reuse = tid_reused }

		/* bwt_reader_restart() */
		if
		:: recovery_in_progress -> open_tree(true)
		:: else
		fi;

		/* bwt_reader_read_next() */
		do
		:: found = USABLE_TREE;
			if
			:: found == 0 -> open_tree(false)
			:: else -> read_shared_tree()
			fi
		od;
		atomic {
			check(no_dead_entry, !(sees_reuse && (entry_buffer & BIT(DEAD))));
			is_trusted = (vacuum_count == trees[found].opening_vacuum_count)
		}

		/* is_safe_in_recovery() */
		if
		:: (entry_buffer & BIT(DEAD)) && all_visible ->
			d_step {
				if
				:: variant == COUNTER_BEFORE_MAP
				:: variant == COUNTER_NOT_CHECKED -> is_trusted = 1
				:: else -> is_trusted = (vacuum_count == trees[found].opening_vacuum_count)
				fi;
				check(no_dead_entry, !is_trusted)
			}
		:: else
		fi;
		d_step {
			found = 0; entry_buffer = 0; overlay = 0; sees_reuse = 0; is_trusted = 0;
			scan_count--
		}
	:: else -> break
	od
}

/* A tree that was opened in recovery on an empty index. */
inline init_tree()
{
	create_tree(log_start, log_end, true);
	trees[tree].was_opened_in_recovery = 1;
	trees[tree].in_recovery = 1;
	trees[tree].known_log_start = log_start
}

/* Logs "entry", and replays it into the tree. */
inline init_applied_entry(entry)
{
	append_to_log(entry);
	publish_entry(tree, entry, current_generation);
	trees[tree].applied_position = log_end;
	trees[tree].max_log_position = log_end
}

init
{
	atomic {
		read_choices();
		init_tree();
		if
		:: scenario == STANDBY_FLUSHES ->
			run scan(2); run replayer(1)
		:: scenario == STANDBY_GENERATIONS ->
			init_applied_entry(DEAD);
			init_applied_entry(1);
			append_to_log(2);
			run scan(2); run replayer(1); run evictor()
		:: scenario == STANDBY_VACUUM ->
			if
			:: append_to_log(DEAD)
			:: init_applied_entry(DEAD)
			fi;
			run scan(1); run scan(1)
		:: scenario == PROMOTION ->
			run scan(1); run replayer(1); run flusher()
		:: scenario == PROMOTION_AND_CHECKS ->
			run scan(1); run writer(0, 2, true)
		:: scenario == PROMOTION_AND_VACUUM ->
			init_applied_entry(DEAD);
			run scan(2)
		:: scenario == STANDBY_TWO_SCANS ->
			run scan(1); run scan(1)
		:: scenario == PROMOTION_AND_INSERT ->
			run scan(1); run writer(0, 2, false); run flusher(); run evictor()
		:: scenario == PROMOTION_AND_REPLAY ->
			run scan(1); run writer(0, 2, true); run replayer(1)
		fi;
		run recovery()
	}
}
