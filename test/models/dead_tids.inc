/*
 * The steps that dead_tids.pml and dead_tids_standby.pml share: the file with
 * its dead-TID sets, the sweep of a tree, replay, scans and kills.
 * dead_tids_standby.pml defines STANDBY.
 *
 * A dead-TID set hides the entries of its TIDs in older run pages, and never in
 * the log.  A sweep removes them from a tree, which stays in use.
 *
 * There are two TIDs and two keys, so a TID can be reused for an identical entry
 * or for another key.  A tree is one leaf, a run is one page, and a log page
 * holds one entry.  A dropped tree is never freed.  An insert publishes its
 * entry and appends it to a batch in one step, and a flush is one step;
 * cache.pml shows that they may be.
 *
 * A trace gives this file's line numbers under the name of the model's file.
 *
 * Left out: splits and node merges during a sweep; generation tags; promotion.
 */
#include "common.inc"

/* Each variant is searched by the model that defines its scenario. */
#define MERGE_KEEPS_HIDDEN 1         /* breaks no_dead_entry in MERGES */
#define MOVE_KEEPS_HIDDEN 2          /* breaks no_dead_entry in MERGES */
#define REPEATS_BEFORE_FILTER 3      /* breaks no_missing_entry in MERGES */
#define SHARED_PAGE_RESTAMPED 4      /* breaks no_dead_entry in MERGES */
#define SETS_FREED_BEFORE_PURGE 5    /* breaks no_dead_entry in PURGE */
#define PURGE_SHARES_HIDDEN 6        /* breaks no_dead_entry in PURGE */
#define PURGE_FREES_LATER_SETS 7     /* breaks no_dead_entry in PURGE */
#define MAP_OF_LATER_MANIFEST 8      /* breaks no_dead_entry in PURGE */
#define FREED_PAGE_IGNORED 9         /* breaks no_missing_entry in MERGES */
#define VACUUM_SKIPS_DRAIN 10        /* breaks no_dead_entry in MERGES */
#define VACUUM_SKIPS_FLUSH 11        /* breaks no_dead_entry in MERGES */
#define SET_IN_FLUSH_UPDATE 12       /* breaks no_dead_entry in MERGES */
#define KNOWN_TIDS_OMITTED 13        /* breaks no_dead_entry in KILL_SET */
#define HEAP_READ_BEFORE_LOCK 14     /* breaks no_missing_entry in KILL_SET */
#define SET_HIDES_LOG 15             /* breaks no_missing_entry in KILL_SET */
#define UNAPPLIED_LOG_KEPT 16        /* breaks no_dead_entry in SWEEP_AND_REPLAY */
#define REPLAY_IGNORES_SERIAL 17     /* breaks no_dead_entry in SWEEP_AND_REPLAY */
#define LOADS_NOT_AWAITED 18         /* breaks no_dead_entry in SWEEP_AND_READERS */
#define SWEEP_SKIPPED 19             /* breaks no_dead_entry in SWEEP_AND_READERS */
#define READERS_NOT_AWAITED 20       /* breaks no_dead_entry in SWEEP_AND_READERS */
#define INSERTS_NOT_AWAITED 21       /* breaks no_dead_entry in SWEEP_AND_READERS */
#define KILL_IGNORES_SERIAL 22       /* breaks no_missing_entry in SWEEP_AND_KILL */
#define SERIAL_AFTER_EPOCH 23        /* breaks no_missing_entry in SWEEP_AND_KILL */
#define NO_RENEWAL_AFTER_SWEEP 24    /* breaks no_missing_entry in SWEEP_AND_KILL */
#define KILLS_NOT_AWAITED 25         /* breaks no_missing_entry in SWEEP_AND_KILL */
#define OLD_TREE_USED 26             /* breaks no_dead_entry in CATCH_UP */
#define COUNT_AFTER_EPOCH 27         /* breaks no_dead_entry in CATCH_UP */
#define COUNT_BEFORE_MAP 28          /* breaks no_dead_entry in CATCH_UP */
#define CATCH_UP_SKIPS_REPLAY 29     /* breaks no_dead_entry in CATCH_UP */
#define COUNT_BEFORE_SWEEP 30        /* breaks no_dead_entry in CATCH_UP */
#define OVERLAY_IGNORES_SERIAL 31    /* breaks no_dead_entry in CATCH_UP_AND_OVERLAY */
#define REPLAY_NOT_LIMITED 32        /* breaks no_missing_entry in CATCH_UP_AND_REPLAY */
#define MANIFEST_BEFORE_LOG_END 33   /* breaks no_missing_entry in CATCH_UP_AND_REPLAY */
#define MANIFEST_BEFORE_TREE_END 34  /* breaks no_missing_entry in CATCH_UP_AND_OPEN */
#define STANDBY_KILL_ANY_SERIAL 35   /* breaks no_missing_entry in CATCH_UP_AND_KILL */
#define CATCH_UP_OVER_TWO 36         /* breaks no_dead_entry in TWO_VACUUMS */
#define COUNT_READ_AGAIN 37          /* breaks no_dead_entry in TWO_VACUUMS */
#define SWEEP_OF_EARLIER_SETS 38     /* breaks no_missing_entry in TWO_VACUUMS */
#define CATCH_UP_WITH_FREED_SET 39   /* breaks no_dead_entry in SETS_FREED */
#define CATCH_UP_WITHOUT_SET 40      /* breaks no_dead_entry in SETS_FREED */
#define TIDS_OF_LATER_MANIFEST 41    /* breaks no_dead_entry in SETS_FREED */

/* I1: a read finds the entry of every row that its snapshot sees. */
bit no_missing_entry = 1;

/*
 * I11, I16: no reader relies on an entry whose TID is free, which makes the
 * page all-visible, or belongs to a visible row with another key.
 */
bit no_dead_entry = 1;

#define TIDS 2
#define RUNS 4
#define LOG_PAGES 4
#define TREES 8
#define SERIALS_PER_TREE 16
#define MAX(a, b) ((a) > (b) -> (a) : (b))
#define MIN(a, b) ((a) < (b) -> (a) : (b))

/* A set of entries has two bits for each TID.  A set of TIDs has both or neither. */
#define ENTRY(tid, key) BIT(2 * (tid) + (key))
#define TID(tid) (3 << 2 * (tid))
#define WITH_OTHER_KEY(entries) (((entries) & 5) << 1 | ((entries) & 10) >> 1)
#define TIDS_OF(entries) ((entries) | WITH_OTHER_KEY(entries))
#define DEAD ENTRY(0, 0)

/* The heap.  The first TID starts as LP_DEAD, and its entry is DEAD. */
byte live_entries;
byte dead_tids = TID(0);
byte free_tids;

/* The file. */
byte log_page[LOG_PAGES], log_start, log_end;
byte run_page[RUNS], page_version[RUNS];
byte manifest_version;
byte set_version[TIDS]; /* the map */

#define TIDS_SINCE(version)                                                    \
	((set_version[0] >= (version) -> TID(0) : 0) | (set_version[1] >= (version) -> TID(1) : 0))
#define HIDDEN_ENTRIES(r) (run_page[r] & TIDS_SINCE(page_version[r] + 1))
#define VISIBLE_ENTRIES(r) (run_page[r] & ~TIDS_SINCE(page_version[r] + 1))

typedef Tree
{
	byte mapping_word; /* changes with each compare-and-swap */
	byte entries;
	byte serial;
	byte applied_position;
	byte replay_end;
	byte tree_vacuum_count;
	bit complete
}

/* Shared memory.  A set of scans has the bit of each one's "me". */
Tree trees[TREES];
byte tree, tree_count;
bit tree_open_lock;
byte batches;
byte scans_in_epoch, awaited_epochs;
byte registered_scans, awaited_scans; /* reader counts and insert slots */

/* The entries of the rows that each scan's snapshot sees. */
byte snapshot_entries[2];

/*
 * Each scenario is also searched without the steps on which no invariant
 * depends: the new serial before a sweep's first wait; and on a standby,
 * abandoning a load, stopping replay when the tree is two VACUUMs behind, and
 * reading the tree's vacuum count at the start rather than the end of the epoch.
 */
bit is_minimal;

hidden byte idx, position, entry_set;

#ifdef STANDBY
byte vacuum_count, vacuum_set_version, vacuum_log_start, freed_version;
#endif

/* ---- The file ---- */

inline append_to_log(entry)
{
	log_page[log_end] = entry;
	log_end++
}

/* Adds the entries of the log from "first" up to "limit" to "result". */
inline read_log(result, first, limit)
{
	for (idx : first .. limit - 1) {
		result = result | log_page[idx]
	}
}

/* Adds the entries of the runs to "result".  file_reader shows that this may be one step. */
inline read_runs(result)
{
	for (idx : 0 .. RUNS - 1) {
		result = result | VISIBLE_ENTRIES(idx)
	}
}

/* Writes a page in the current manifest update. */
inline write_page(r, contents)
{
	run_page[r] = contents;
	page_version[r] = (run_page[r] != 0 -> manifest_version : 0)
}

inline flush_log()
{
	if
	:: log_start < log_end ->
		entry_set = 0;
		read_log(entry_set, log_start, log_end);
		idx = 0;
		do
		:: run_page[idx] != 0 -> idx++
		:: else -> break
		od;
		manifest_version++;
		write_page(idx, entry_set);
		log_start = log_end
	:: else
	fi
}

inline publish_set(tids)
{
	manifest_version = manifest_version + (variant != SET_IN_FLUSH_UPDATE);
	for (idx : 0 .. TIDS - 1) {
		set_version[idx] = ((tids & TID(idx)) != 0 -> manifest_version : set_version[idx])
	}
}

inline free_sets(max_version)
{
	for (idx : 0 .. TIDS - 1) {
		set_version[idx] = (set_version[idx] <= max_version -> 0 : set_version[idx])
	}
}

/* ---- The tree ---- */

inline store_leaf(contents)
{
	trees[found].mapping_word = trees[found].mapping_word + (trees[found].entries != (contents));
	trees[found].entries = contents
}

/* Each tree has a range of SERIALS_PER_TREE serials. */
inline renew_serial_unless(is_omitted)
{
	trees[found].serial = trees[found].serial + !(is_omitted)
}

inline create_tree(start, end, is_complete)
{
	tree_count++;
	tree = tree_count;
	trees[tree].serial = tree * SERIALS_PER_TREE;
	trees[tree].applied_position = start;
	trees[tree].replay_end = end;
	trees[tree].complete = is_complete
}

inline drain_batches()
{
	for (idx : 0 .. 2 * TIDS - 1) {
		if
		:: batches & BIT(idx) -> append_to_log(BIT(idx))
		:: else
		fi
	}
	batches = 0
}

/* bwt_tree_open(), when there was no tree.  The caller then looks it up again. */
inline open_tree()
{
	if
	:: tree != 0
	:: d_step {
			tree == 0 && !tree_open_lock;
			tree_open_lock = 1;
			from = log_start;
			complete = ((run_page[0] | run_page[1] | run_page[2] | run_page[3]) == 0);
#ifdef STANDBY
			saved_count = vacuum_count
#endif
		}
		d_step {
			drain_batches();
			create_tree(from, log_end, (complete && from == log_end));
			trees[tree].tree_vacuum_count = saved_count;
			tree_open_lock = 0; from = 0; complete = 0; saved_count = 0
		}
	fi
}

inline enter_epoch()
{
	scans_in_epoch = scans_in_epoch | BIT(me)
}

inline leave_epoch()
{
	scans_in_epoch = scans_in_epoch & ~BIT(me);
	awaited_epochs = awaited_epochs & ~BIT(me)
}

/*
 * Removes the entries of "tids" from the tree "found", under the tree-open
 * lock.  The caller defines maybe_cancel().
 */
inline sweep_tree(tids)
{
	renew_serial_unless(is_minimal);
	atomic { awaited_epochs = (variant == LOADS_NOT_AWAITED -> 0 : scans_in_epoch); maybe_cancel() }
	atomic {
		d_step {
			awaited_epochs == 0;
			entry_set = trees[found].entries & ~(variant == SWEEP_SKIPPED -> 0 : tids);
			store_leaf(entry_set)
		}
		maybe_cancel()
	}
	renew_serial_unless(variant == NO_RENEWAL_AFTER_SWEEP);
	atomic { awaited_epochs = (variant == KILLS_NOT_AWAITED -> 0 : scans_in_epoch); maybe_cancel() }
	awaited_epochs == 0
}

/* Drops the tree, or evicts its flushed entries. */
proctype evictor()
{
	byte found;

	if
	:: tree = 0
	:: d_step {
			tree != 0;
			found = tree;
			entry_set = batches;
			read_log(entry_set, log_start, log_end);
			trees[found].entries = trees[found].entries & entry_set;
			trees[found].complete = 0;
			trees[found].mapping_word++;
			found = 0
		}
	fi
}

/* ---- Replay ---- */

#define REQUIRED_LOG_END MAX(trees[found].replay_end, snapshot_end)

/* bwt_find_unapplied_log().  Only a primary skips the flushed log. */
inline find_unapplied_log()
{
#ifndef STANDBY
	from = log_start;
#endif
	d_step {
		found = tree;
		from = (found != 0 -> MAX(trees[found].applied_position, from) : 0);
		trees[found].applied_position = from;
		to = (found != 0 -> REQUIRED_LOG_END : 0);
		log_serial = trees[found].serial;
		saved_count = trees[found].tree_vacuum_count;
		found = 0
	}
}

/* bwt_discard_unapplied_log(), after a read of a flushed page has failed. */
inline discard_unapplied_log()
{
#ifdef STANDBY
	tree = (trees[tree].serial == log_serial -> 0 : tree)
#else
	skip
#endif
}

inline replay_page()
{
	entry_set = trees[found].entries | log_page[from];
	store_leaf(entry_set);
	from++;
	trees[found].applied_position = MAX(trees[found].applied_position, from)
}

#define READS_MANIFEST_EARLY (variant == MANIFEST_BEFORE_LOG_END || variant == MANIFEST_BEFORE_TREE_END)

inline read_replay_limit()
{
	file_count = vacuum_count;
	limit = vacuum_log_start
}

/* bwt_replay_log_slice().  A slice may end before any page. */
proctype replayer(byte slice_count)
{
	byte found, from, to, snapshot_end, log_serial, saved_count, file_count, limit;

	do
#ifdef STANDBY
	:: atomic {
			slice_count > 0;
			if
			:: variant == MANIFEST_BEFORE_LOG_END -> read_replay_limit()
			:: else -> snapshot_end = log_end
			fi
		}
		if
		:: d_step { variant == MANIFEST_BEFORE_LOG_END -> snapshot_end = log_end }
			find_unapplied_log()
		:: d_step { variant == MANIFEST_BEFORE_TREE_END -> read_replay_limit() }
			find_unapplied_log()
		:: atomic { !READS_MANIFEST_EARLY -> find_unapplied_log() }
		fi;

		/* "to" may be the tree's replay_end, so the metapage is read after that too. */
		d_step {
			if
			:: !READS_MANIFEST_EARLY -> read_replay_limit()
			:: else
			fi;
			if
			:: file_count > saved_count && variant != REPLAY_NOT_LIMITED ->
				to = (file_count == saved_count + 1 || is_minimal -> MIN(to, limit) : 0)
			:: else
			fi;
			file_count = 0; limit = 0; saved_count = 0; snapshot_end = 0
		}
#else
	:: slice_count > 0 -> find_unapplied_log();
#endif
		if
		:: d_step { from < to && !tree_open_lock -> tree_open_lock = 1 }
			do
			:: d_step {
					from < to && tree != 0 &&
					(trees[tree].serial == log_serial || variant == REPLAY_IGNORES_SERIAL);
					found = tree;
					replay_page();
					found = 0
				}
			:: d_step { tree_open_lock = 0; from = 0; to = 0; log_serial = 0; slice_count-- }
				break
			od
		:: d_step { from >= to -> from = 0; to = 0; log_serial = 0; slice_count-- }
		fi
	:: else -> break
	od
}

/* ---- Scans ---- */

#define PLAIN_SCAN 0 /* an MVCC scan that fetches from the heap, and kills */
#define INDEX_ONLY_SCAN 1
#define UNIQUE_CHECK 2

#ifdef STANDBY
#define IS_CURRENT(t) (trees[t].tree_vacuum_count == vacuum_count)
#define FIRST_UNAPPLIED(t) trees[t].applied_position
#define END_OF_UNAPPLIED(t) log_end
#define IS_AWAITED false
#else
#define IS_CURRENT(t) true
#define FIRST_UNAPPLIED(t) MAX(trees[t].applied_position, log_start)
#define END_OF_UNAPPLIED(t) trees[t].replay_end
#define IS_AWAITED                                                             \
	((kind == INDEX_ONLY_SCAN && variant != READERS_NOT_AWAITED) ||            \
	 (kind == UNIQUE_CHECK && variant != INSERTS_NOT_AWAITED))
#endif

inline unblock_vacuum()
{
	registered_scans = registered_scans & ~BIT(me);
	awaited_scans = awaited_scans & ~BIT(me)
}

/* Compares the entries that a read has copied with its snapshot. */
inline check_entries(copied, visible)
{
	check(no_missing_entry, (visible & ~copied) == 0);
	check(no_dead_entry, (copied & WITH_OTHER_KEY(visible)) == 0)
}

/* bw_cursor_read(), in an epoch.  Adds the leaf's entries to entry_buffer. */
inline read_leaf()
{
	d_step {
		mapping_word = trees[found].mapping_word;
		entry_buffer = entry_buffer | trees[found].entries;
		complete = trees[found].complete
	}
	if
	:: d_step { complete && !needs_overlay -> complete = 0; mapping_word = 0 }
	:: d_step {
			!complete || needs_overlay;
			read_runs(entry_buffer);
			complete = 0; mapping_word = 0; needs_overlay = 0
		}

	/* load_window() */
	:: d_step { !complete && !needs_overlay -> read_runs(entry_buffer) }
#ifdef STANDBY
		is_abandoned = (vacuum_count != trees[found].tree_vacuum_count && !is_minimal);
#endif
		d_step {
			if
			:: !is_abandoned && trees[found].mapping_word == mapping_word ->
				trees[found].entries = entry_buffer;
				trees[found].complete = 1;
				trees[found].mapping_word++
			:: else
			fi;
			is_abandoned = 0; mapping_word = 0
		}
	fi
}

inline finish_read()
{
	check_entries(entry_buffer, snapshot_entries[me]);
	snapshot_entries[me] = 0
#ifdef STANDBY
	file_count = (variant == COUNT_BEFORE_MAP -> vacuum_count : 0)
#endif
}

/* A standby kills only the entries of LP_DEAD items. */
inline find_dead_entries()
{
#ifdef STANDBY
	entry_buffer = entry_buffer & dead_tids
#else
	entry_buffer = entry_buffer & (dead_tids | free_tids)
#endif
}

/* bwt_kill_entry(), for the entries in entry_buffer. */
inline kill_entries()
{
	if
	:: d_step {
			entry_buffer != 0 && tree != 0 &&
			(trees[tree].serial == saved_serial ||
			 variant == KILL_IGNORES_SERIAL || variant == STANDBY_KILL_ANY_SERIAL);
			enter_epoch();
			found = tree; saved_serial = 0
		}
		d_step {
			entry_set = trees[found].entries & ~entry_buffer;
			store_leaf(entry_set);
			leave_epoch();
			found = 0; entry_buffer = 0
		}
	:: d_step { entry_buffer = 0; saved_serial = 0 }
	fi
}

/* bwt_reader_read_next(), and the use of its entries. */
proctype scan(byte me; byte kind)
{
	byte found, from, to, snapshot_end, log_serial, overlay;
	byte mapping_word, entry_buffer, saved_serial, saved_count, file_count;
	bit complete, needs_overlay, is_abandoned;

#ifdef STANDBY
	/* The latest snapshot that can precede this read of the metapage. */
	d_step { snapshot_entries[me] = live_entries; file_count = vacuum_count }
	snapshot_end = log_end;
	do
	:: tree == 0 -> open_tree()
	:: d_step {
			tree != 0 && (trees[tree].tree_vacuum_count >= file_count || variant == OLD_TREE_USED);
			file_count = 0
		}
		break
	:: d_step { tree != 0 && trees[tree].tree_vacuum_count < file_count -> tree = 0 }

	/* bwt_reader_bypass_cache() */
	:: d_step {
			tree != 0 && trees[tree].tree_vacuum_count < file_count;
			read_log(entry_buffer, log_start, log_end);
			read_runs(entry_buffer);
			saved_count = vacuum_count; snapshot_end = 0;
			finish_read()
		}
		goto use_entries
	od;
#else
	snapshot_entries[me] = live_entries;
#endif

	/* read_shared_tree() */
	do
	:: tree == 0 -> open_tree()
	:: d_step {
			tree != 0;
			registered_scans = registered_scans | IS_AWAITED << me;
			enter_epoch();
			found = tree;
			saved_count = trees[found].tree_vacuum_count
		}
		needs_overlay = (trees[found].applied_position < REQUIRED_LOG_END);
		if
		:: d_step {
				!needs_overlay || log_serial == trees[found].serial ||
				(log_serial != 0 && variant == OVERLAY_IGNORES_SERIAL);
				entry_buffer = (needs_overlay -> overlay : 0);
				overlay = 0; log_serial = 0; snapshot_end = 0
			}
			break
		:: d_step {
				needs_overlay && log_serial != trees[found].serial;
				leave_epoch();
				unblock_vacuum();
				found = 0; needs_overlay = 0; overlay = 0; log_serial = 0; saved_count = 0
			}

			/* bwt_overlay_scan_log().  A flushed page may be intact or freed. */
			find_unapplied_log();
			if
			:: d_step { read_log(overlay, from, to); from = 0; to = 0; saved_count = 0 }
			:: d_step {
					from < to && from < log_start;
					discard_unapplied_log();
					log_serial = 0; from = 0; to = 0; saved_count = 0
				}
			fi
		fi
	od;
	saved_serial = (kind == PLAIN_SCAN -> trees[found].serial : 0);
	read_leaf();
	d_step {
		saved_count = (is_minimal -> trees[found].tree_vacuum_count : saved_count);
		leave_epoch();
		finish_read();
		found = (variant == SERIAL_AFTER_EPOCH || variant == COUNT_AFTER_EPOCH -> found : 0)
	}

use_entries:
	if
	:: d_step {
			found != 0;
			saved_serial = trees[found].serial;
			saved_count = trees[found].tree_vacuum_count;
			found = 0
		}
		goto use_entries
	:: atomic { found == 0 && kind == PLAIN_SCAN -> saved_count = 0; find_dead_entries() }
		kill_entries()
	
	/* The visibility map is tested. */
	:: d_step { found == 0 && kind == INDEX_ONLY_SCAN -> entry_buffer = entry_buffer & free_tids }
		d_step {
#ifdef STANDBY
			/* bwt_reader_predates_vacuum() */
			file_count = (variant == COUNT_BEFORE_MAP -> file_count : vacuum_count);
#endif
			check(no_dead_entry, entry_buffer == 0 || file_count != saved_count);
			unblock_vacuum();
			entry_buffer = 0; file_count = 0; saved_count = 0
		}

	/* A dirty snapshot sees the rows that exist now. */
	:: d_step {
			found == 0 && kind == UNIQUE_CHECK;
			check(no_dead_entry, (entry_buffer & WITH_OTHER_KEY(live_entries)) == 0);
			unblock_vacuum();
			entry_buffer = 0
		}
	fi
}

/*
 * Checks in every state what a scan would find if it ran without interruption,
 * in the file alone and through the tree.  It adds no states.
 */
proctype instant_scan()
{
end:
	do
	:: d_step {
			tree_count > 0;
			entry_set = 0;
			read_log(entry_set, log_start, log_end);
			read_runs(entry_set);
			check_entries(entry_set, live_entries);
			if
			:: tree != 0 && IS_CURRENT(tree) ->
				entry_set = trees[tree].entries;
				position = FIRST_UNAPPLIED(tree);
				read_log(entry_set, position, END_OF_UNAPPLIED(tree));
				if
				:: !trees[tree].complete -> read_runs(entry_set)
				:: else
				fi;
				check_entries(entry_set, live_entries)
			:: else
			fi;
			skip
		}
	od
}

/* ---- Initial states ---- */

inline choose_protocol()
{
	read_choices();
	if
	:: is_minimal = 0
	:: variant == 0 -> is_minimal = 1
	fi
}

/* DEAD is in a complete leaf, and not in the file. */
inline init_cached_entry()
{
	create_tree(0, 0, true);
	trees[tree].entries = DEAD
}

inline init_applied_entry()
{
	init_cached_entry();
	append_to_log(DEAD);
	trees[tree].applied_position = log_end
}

inline init_unapplied_entry()
{
	append_to_log(DEAD);
	create_tree(log_start, log_end, false)
}

/* DEAD is in a run, and the leaf is partial. */
inline init_flushed_entry()
{
	d_step {
		append_to_log(DEAD);
		flush_log();
		create_tree(log_start, log_end, false)
	}
}
