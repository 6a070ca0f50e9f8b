/*
 * The steps that cache.pml and standby.pml share: opening a tree, replay,
 * overlays, reads, inserts, flushes and eviction.  standby.pml defines STANDBY.
 *
 * A tree is one leaf here; tree.pml shows that more behave as one.  Logging a
 * batch is one step; write_group.pml shows that it may be.  A log page and a
 * slice of a flush each hold one entry.  Trees are never freed, as if every
 * process stayed in its epoch, and a tree's index in "trees" is its serial.
 *
 * The entry DEAD belongs to a dead row.  For a unique check, all entries have
 * the same key.
 *
 * A trace gives this file's line numbers under the name of the model's file.
 *
 * Left out: key ranges, and so truncated overlays; reads that bypass the cache;
 * the unique-key lock; the wraparound of generation tags; and dead-TID sets and
 * sweeps, which renew a tree's serial and are in dead_tids.inc.  Here VACUUM
 * always drops the tree, as it does after a full pass or with unapplied log.
 */
#include "common.inc"

/* Each variant is searched by the model that defines its scenario. */
#define FLUSH_SKIPS_INSERT_WAIT 1    /* breaks no_missing_entry in EVICTION */
#define FLUSH_SKIPS_DRAIN 2          /* breaks no_missing_entry in EVICTION */
#define FLUSHED_BEFORE_RUN 3         /* breaks no_missing_entry in EVICTION */
#define GENERATION_BEFORE_SLOT 4     /* breaks no_missing_entry in EVICTION */
#define RUNS_BEFORE_LEAF 5           /* breaks no_missing_entry in EVICTION */
#define LOAD_WITHOUT_CAS 6           /* breaks no_missing_entry in EVICTION */
#define FLUSHED_AFTER_FIRST_SLICE 7  /* breaks no_missing_entry in SLICED_FLUSH */
#define OPEN_SKIPS_INSERT_WAIT 8     /* breaks no_missing_entry in REOPENING */
#define OPEN_SKIPS_DRAIN 9           /* breaks no_missing_entry in REOPENING */
#define COMPLETE_DESPITE_LOG 10      /* breaks no_missing_entry in REPLAY_AND_FLUSH */
#define POSITION_AFTER_LEAF 11       /* breaks no_missing_entry in REPLAY_AND_FLUSH */
#define POSITION_BEFORE_ENTRY 12     /* breaks no_missing_entry in REPLAY_AND_FLUSH */
#define LOAD_DURING_REPLAY 13        /* breaks no_missing_entry in REPLAY_AND_FLUSH */
#define OVERLAY_FOR_ANY_TREE 14      /* breaks no_missing_entry in REPLAY_AND_DROP */
#define REPLAY_INTO_ANY_TREE 15      /* breaks no_missing_entry in REPLAY_AND_DROP */
#define UNIQUE_IGNORES_LOG 16        /* breaks no_duplicate_key in UNIQUE_CHECKS */
#define UNIQUE_IGNORES_VERSION 17    /* breaks no_duplicate_key in UNIQUE_CHECKS */
#define CLEAN_FILE_KEEPS_TREE 18     /* breaks no_dead_entry in VACUUM_AND_SCAN */
#define DROP_WITHOUT_LOCK 19         /* breaks no_dead_entry in VACUUM_AND_REPLAY */
#define READERS_NOT_AWAITED 20       /* breaks no_dead_entry in VACUUM_AND_SCAN */
#define ONE_PHASE_AWAITED 21         /* breaks no_dead_entry in VACUUM_AND_SCAN */
#define COUNTED_AFTER_LOOKUP 22      /* breaks no_dead_entry in VACUUM_AND_SCAN */
#define VACUUM_SKIPS_INSERT_WAIT 23  /* breaks no_dead_entry in VACUUM_AND_CHECK */
#define MERGE_IGNORES_RUN_LIMIT 24   /* breaks no_dead_entry in VACUUM_AND_CHECK */
#define KILL_IN_ANY_TREE 25          /* breaks no_missing_entry in TID_REUSED */
#define SNAPSHOT_END_IGNORED 26      /* breaks no_missing_entry in STANDBY_FLUSHES */
#define RECOVERY_TREE_SKIPS_LOG 27   /* breaks no_missing_entry in STANDBY_FLUSHES */
#define FLUSHED_WHEN_CLOSED 28       /* breaks no_missing_entry in STANDBY_GENERATIONS */
#define OLD_TREE_KEPT 29             /* breaks no_dead_entry in STANDBY_VACUUM */
#define COUNTER_NOT_CHECKED 30       /* breaks no_dead_entry in STANDBY_VACUUM */
#define COUNTER_BEFORE_MAP 31        /* breaks no_dead_entry in STANDBY_VACUUM */
#define PROMOTED_WITHOUT_END 32      /* breaks no_missing_entry in PROMOTION */
#define PROMOTED_BEFORE_END 33       /* breaks no_missing_entry in PROMOTION_AND_CHECKS */
#define PROMOTED_TREE_SKIPS_LOG 34   /* breaks no_missing_entry in PROMOTION */
#define UNIQUE_TRUSTS_EMPTY_LEAF 35  /* breaks no_duplicate_key in PROMOTION_AND_CHECKS */
#define PROMOTED_BY_OLD_MANIFEST 36  /* breaks no_dead_entry in PROMOTION_AND_VACUUM */

/* I1, I12, I13: a read finds every entry whose insert had returned. */
bit no_missing_entry = 1;

/* I11, I16: each model says when DEAD must no longer be found. */
bit no_dead_entry = 1;

/* I14: a unique insert publishes its entry only if there is no other live one. */
bit no_duplicate_key = 1;

/* I8: Spin's own end-state check, reported as no_deadlock, covers all waits. */

#define ENTRIES 3
#define DEAD 0
#define ALL_ENTRIES (BIT(ENTRIES) - 1)
#define TREES 6
#define INSERT_SLOTS 2
#define MAX(a, b) ((a) > (b) -> (a) : (b))

/* The file.  An entry is logged once, so it has one position, or zero. */
byte log_position[ENTRIES];
byte log_start = 1, log_end = 1;
byte run_of[ENTRIES];
byte next_run_id = 1;

/* A leaf, and its BwtTreeMetadata. */
typedef Tree
{
	byte mapping_word;            /* changes with each compare-and-swap */
	byte keys;                    /* a set of entries */
	byte generation_tag[ENTRIES]; /* a generation, or zero if it came from a run */
	byte applied_position;
	byte replay_end;
#ifdef STANDBY
	byte opening_vacuum_count;
	byte max_log_position;
	byte closed_at;
	byte standby_generation; /* closed_generation */
	byte known_log_start;
	bit was_opened_in_recovery;
	bit in_recovery;
#endif
	bit complete
}

/* BwtShared, and the backends' batches and insert slots. */
Tree trees[TREES];
byte tree;
byte current_generation = 1, flushed_generation = 1;
byte closed_generation, flush_limit;
bit tree_open_lock, compaction_lock;
byte batches;                    /* a set of entries */
byte insert_slots[INSERT_SLOTS]; /* odd in an insert section */

/* Not in the code. */
byte trees_created;
byte published; /* live entries that have been in a tree or the file */
byte inserted;  /* live entries whose insert has returned */
bit vacuumed;   /* ambulkdelete has returned, and the TID is not yet reused */

hidden byte e, set;

#ifdef STANDBY
byte vacuum_count;
bit recovery_in_progress = 1;

#define NEEDS_PROMOTION(serial) (trees[serial].in_recovery && !recovery_in_progress)
#define SKIPS_FLUSHED_LOG(serial)                                              \
	(!trees[serial].was_opened_in_recovery || variant == RECOVERY_TREE_SKIPS_LOG || \
	 (variant == PROMOTED_TREE_SKIPS_LOG && !trees[serial].in_recovery))
#else
#define NEEDS_PROMOTION(serial) false
#define SKIPS_FLUSHED_LOG(serial) true
#endif

#define IN_RUNS ((run_of[0] != 0) | (run_of[1] != 0) << 1 | (run_of[2] != 0) << 2)
#define IS_IN_LOG(entry, from, to) (log_position[entry] >= from && log_position[entry] < to)
#define IN_LOG(from, to)                                                       \
	(IS_IN_LOG(0, from, to) | IS_IN_LOG(1, from, to) << 1 | IS_IN_LOG(2, from, to) << 2)

/* The variables of a backend that opens trees and reads them. */
#define BACKEND_VARIABLES                                                      \
	byte found, slot, observed_state, generation, snapshot_end;                \
	byte manifest_log_start, manifest_vacuum_count, status;                    \
	byte log_serial, from, to, overlay, overlay_serial;                        \
	byte mapping_word, entry_buffer, stored, expected;                         \
	bit has_no_runs, saw_recovery, needs_overlay, complete

/* bwt_acquire_index_lock() */
inline acquire_lock(lock)
{
	atomic { !lock -> lock = 1 }
}

/* bwt_write_batch() or bwt_drain_batches(), for a set of entries. */
inline log_batches(entry_set)
{
	for (e : 0 .. ENTRIES - 1) {
		if
		:: batches & entry_set & BIT(e) ->
			log_position[e] = log_end;
			log_end++
		:: else
		fi
	}
	batches = batches & ~entry_set
}

/* bwt_wait_for_inserts() */
inline wait_for_inserts(skipped_by)
{
	do
	:: d_step { slot < INSERT_SLOTS && variant != skipped_by -> observed_state = insert_slots[slot] }
		d_step { observed_state % 2 == 0 || insert_slots[slot] != observed_state -> observed_state = 0; slot++ }
	:: else -> break
	od;
	slot = 0
}

/* bw_insert_entry() */
inline publish_entry(target_tree, entry, tag)
{
	if
	:: trees[target_tree].keys & BIT(entry)
	:: else ->
		trees[target_tree].keys = trees[target_tree].keys | BIT(entry);
		trees[target_tree].generation_tag[entry] = tag;
		trees[target_tree].mapping_word++
	fi
}

/* ---- tree_state.h ---- */

/* bwt_tree_find(): zero if there is no usable tree. */
#define USABLE_TREE (NEEDS_PROMOTION(tree) -> 0 : tree)

/* bwt_get_required_log_end() */
#define REQUIRED_LOG_END                                                       \
	MAX(trees[found].replay_end, (variant == SNAPSHOT_END_IGNORED -> 0 : snapshot_end))

/* bwt_has_unapplied_log() */
#define HAS_UNAPPLIED_LOG (trees[found].applied_position < REQUIRED_LOG_END)

/* ---- tree_open.c ---- */

/* Publishes a tree that lacks the log from "start" to "end". */
inline create_tree(start, end, is_complete)
{
	trees_created++;
	tree = trees_created;
	trees[tree].complete = is_complete;
	trees[tree].applied_position = start;
	trees[tree].replay_end = end
}

/* open_new_tree().  In recovery there are no inserts and no batches. */
inline open_new_tree()
{
#ifdef STANDBY
	saw_recovery = recovery_in_progress;
#endif
	tree = 0;
	wait_for_inserts(OPEN_SKIPS_INSERT_WAIT);
	d_step {
#ifdef STANDBY
		manifest_vacuum_count = vacuum_count;
#endif
		from = log_start;
		has_no_runs = (IN_RUNS == 0)
	}
	d_step {
		set = (variant == OPEN_SKIPS_DRAIN -> 0 : ALL_ENTRIES);
		log_batches(set);
		to = log_end
	}
	d_step {
		create_tree(from, to, (has_no_runs && (from == to || variant == COMPLETE_DESPITE_LOG)));
#ifdef STANDBY
		trees[tree].opening_vacuum_count = manifest_vacuum_count;
		trees[tree].was_opened_in_recovery = saw_recovery;
		trees[tree].in_recovery = saw_recovery;
		trees[tree].known_log_start = from;
#endif
		from = 0; to = 0; has_no_runs = 0; saw_recovery = 0; manifest_vacuum_count = 0
	}
}

#ifdef STANDBY

#define TREE_UNUSABLE 0
#define TREE_PROMOTED 1
#define TREE_LOG_FLUSHED 2
#define TREE_USABLE 3

/* RecoveryInProgress(), then bws_meta_read() */
inline read_manifest()
{
	saw_recovery = recovery_in_progress;
	d_step { manifest_log_start = log_start; manifest_vacuum_count = vacuum_count }
}

/* get_tree_status() */
inline get_tree_status()
{
	d_step {
		found = tree;
		if
		:: found == 0 -> status = TREE_UNUSABLE
		:: found != 0 && !trees[found].in_recovery -> status = TREE_USABLE
		:: else ->
			status = (trees[found].opening_vacuum_count < manifest_vacuum_count &&
					  variant != OLD_TREE_KEPT -> TREE_UNUSABLE :
					  (!(variant == PROMOTED_BY_OLD_MANIFEST -> recovery_in_progress : saw_recovery) -> TREE_PROMOTED :
					   (trees[found].known_log_start < manifest_log_start -> TREE_LOG_FLUSHED : TREE_USABLE)))
		fi;
		manifest_vacuum_count = 0; saw_recovery = 0
	}
}

/* advance_standby_generations() */
inline advance_standby_generations()
{
	d_step {
		if
		:: trees[found].closed_at != 0 &&
		   (trees[found].closed_at <= manifest_log_start || variant == FLUSHED_WHEN_CLOSED) ->
			flushed_generation = trees[found].standby_generation;
			trees[found].closed_at = 0
		:: else
		fi;
		if
		:: trees[found].closed_at == 0 || trees[found].max_log_position <= manifest_log_start ->
			current_generation++;
			trees[found].standby_generation = current_generation;
			trees[found].closed_at = trees[found].max_log_position
		:: else
		fi;
		if
		:: trees[found].max_log_position <= manifest_log_start ->
			flushed_generation = trees[found].standby_generation
		:: else
		fi;
		trees[found].known_log_start = manifest_log_start
	}
}

/* update_tree(), which then releases the tree-open lock. */
inline update_tree()
{
	read_manifest();
	get_tree_status();
	if
	:: d_step {
			status == TREE_PROMOTED;
			log_batches(ALL_ENTRIES);
			to = (variant == PROMOTED_WITHOUT_END -> trees[found].replay_end : log_end);
			trees[found].in_recovery = (variant != PROMOTED_BEFORE_END)
		}
		trees[found].replay_end = to;
		trees[found].in_recovery = 0
	:: status == TREE_LOG_FLUSHED -> advance_standby_generations()
	:: d_step { status == TREE_UNUSABLE -> found = 0; manifest_log_start = 0 }
		open_new_tree()
	:: status == TREE_USABLE
	fi;
	d_step { tree_open_lock = 0; found = 0; to = 0; status = 0; manifest_log_start = 0 }
}

/* bwt_tree_open().  "sets_snapshot_end" says whether log_end is not NULL. */
inline open_tree(sets_snapshot_end)
{
	read_manifest();
	if
	:: d_step { sets_snapshot_end && recovery_in_progress -> snapshot_end = log_end }
	:: else
	fi;
	get_tree_status();
	if
	:: d_step {
			status == TREE_USABLE || (status == TREE_LOG_FLUSHED && tree_open_lock);
			found = 0; status = 0; manifest_log_start = 0
		}
	:: d_step {
			status != TREE_USABLE && !tree_open_lock;
			tree_open_lock = 1; found = 0; status = 0; manifest_log_start = 0
		}
		update_tree()
	fi
}

#else

/* bwt_tree_open() and update_tree(), for which any tree is usable. */
inline open_tree(sets_snapshot_end)
{
	if
	:: tree != 0
	:: else ->
		acquire_lock(tree_open_lock);
		if
		:: tree != 0
		:: else -> open_new_tree()
		fi;
		tree_open_lock = 0
	fi
}

#endif

/* ---- log_replay.c ---- */

/* advance_applied_position() */
inline advance_applied_position(position)
{
	trees[found].applied_position = MAX(trees[found].applied_position, position)
}

/*
 * bwt_find_unapplied_log(): sets log_serial, "from" and "to", or leaves them
 * zero.  A tree that is over MAX_FLUSHED_BYTES behind is treated as if its log
 * had been freed.
 */
inline find_unapplied_log()
{
	manifest_log_start = log_start;
	found = USABLE_TREE;
	d_step {
		if
		:: found != 0 && SKIPS_FLUSHED_LOG(found) -> advance_applied_position(manifest_log_start)
		:: else
		fi;
		if
		:: found != 0 && HAS_UNAPPLIED_LOG ->
			log_serial = found;
			from = trees[found].applied_position;
			to = REQUIRED_LOG_END
		:: else
		fi;
		found = 0; manifest_log_start = 0
	}
}

/* Whether bws_log_read() may return BWS_LOG_FREED.  The page may also be intact. */
#define MAY_BE_FREED (from < log_start)

/* bwt_discard_unapplied_log(), whose bwt_retire_tree() may drop a later tree. */
inline discard_unapplied_log()
{
#ifdef STANDBY
	if
	:: USABLE_TREE == log_serial && trees[log_serial].was_opened_in_recovery -> tree = 0
	:: else
	fi
#else
	skip
#endif
}

/* replay_page(), after enter_same_tree().  Exits the caller's loop on failure. */
inline replay_page()
{
	d_step {
#ifdef STANDBY
		trees[found].max_log_position = MAX(trees[found].max_log_position, from + 1);
#endif
		generation = current_generation;
		if
		:: variant == POSITION_BEFORE_ENTRY -> advance_applied_position(from + 1)
		:: else
		fi
	}
	if
	:: atomic { MAY_BE_FREED -> is_freed = 1; break }
	:: d_step {
			for (e : 0 .. ENTRIES - 1) {
				if
				:: log_position[e] == from -> publish_entry(found, e, generation)
				:: else
				fi
			}
			generation = 0
		}
	fi;
	if
	:: break /* cancelled before the position advances */
	:: d_step { from++; advance_applied_position(from); found = 0 }
	fi
}

/*
 * bwt_replay_log_slice() in the worker, or bwt_advance_replay() in a statement,
 * which is therefore not a step of the other processes.  A slice may end before
 * any page: by its size, a full cache or a cancel.
 */
proctype replayer(byte slice_count)
{
	byte found, generation, snapshot_end, manifest_log_start, log_serial, from, to;
	bit is_freed;

	do
	:: d_step {
			slice_count > 0;
			slice_count--;
#ifdef STANDBY
			snapshot_end = (recovery_in_progress -> log_end : 0)
#endif
		}
		find_unapplied_log();
		if
		:: d_step { log_serial != 0 && !tree_open_lock -> tree_open_lock = 1; snapshot_end = 0 }
			do
			:: d_step {
					from < to && USABLE_TREE != 0 &&
					(tree == log_serial || variant == REPLAY_INTO_ANY_TREE);
					found = tree
				}
				replay_page()
			:: break
			od;
			atomic { tree_open_lock = 0; found = 0; generation = 0; from = 0; to = 0 }
			if
			:: is_freed -> discard_unapplied_log()
			:: else
			fi
		:: log_serial == 0
		fi;
		d_step { log_serial = 0; snapshot_end = 0; is_freed = 0 }
	:: else -> break
	od
}

/* ---- log_overlay.c ---- */

/* bwt_overlay_covers() */
#define OVERLAY_COVERS                                                         \
	(overlay_serial == found || (overlay_serial != 0 && variant == OVERLAY_FOR_ANY_TREE))

/* bwt_overlay_scan_log() */
inline scan_unapplied_log()
{
	find_unapplied_log();
	if
	:: log_serial == 0
	:: d_step {
			log_serial != 0;
			overlay = IN_LOG(from, to);
			overlay_serial = log_serial;
			log_serial = 0; from = 0; to = 0
		}
	:: d_step { log_serial != 0 && MAY_BE_FREED -> overlay = 0; overlay_serial = 0; from = 0; to = 0 }
		discard_unapplied_log();
		log_serial = 0
	fi
}

/* ---- cursor.c and backing_store.c ---- */

/* find_batch() */
inline take_leaf_snapshot()
{
	mapping_word = trees[found].mapping_word;
	entry_buffer = trees[found].keys;
	complete = trees[found].complete
}

/*
 * bw_cursor_read(), after its first find_batch().  Leaves the entries in
 * entry_buffer.  needs_overlay says whether the overlay is attached.
 */
inline read_leaf()
{
	if
	/* should_admit_range(), then load_window(), which reads beyond the overlay's range */
	:: d_step {
			!complete && (!needs_overlay || variant == LOAD_DURING_REPLAY);
			entry_buffer = entry_buffer | IN_RUNS
		}
		d_step {
			if
			:: trees[found].mapping_word == mapping_word || variant == LOAD_WITHOUT_CAS ->
				trees[found].keys = entry_buffer;
				trees[found].complete = 1;
				trees[found].mapping_word++
			:: else
			fi;
			mapping_word = 0; entry_buffer = 0
		}
		d_step { take_leaf_snapshot(); mapping_word = 0 }
	:: mapping_word = 0
	fi;

	/* read_partial_leaf(), which is_ahead_of_tree forces for a complete leaf too */
	d_step {
		set = (needs_overlay -> overlay : 0);
		if
		:: !complete || set != 0 ->
			entry_buffer = entry_buffer | set | (variant == RUNS_BEFORE_LEAF -> stored : IN_RUNS)
		:: else
		fi;
		check(no_missing_entry, (expected & ~entry_buffer) == 0);
		complete = 0; stored = 0; expected = 0; needs_overlay = 0
	}
}

/* ---- reader.c ---- */

/*
 * read_shared_tree(), once it has found a tree.  Exits the caller's loop with
 * the entries in entry_buffer, unless the log had to be scanned first.
 */
inline read_shared_tree()
{
	if
	:: d_step { variant == POSITION_AFTER_LEAF -> take_leaf_snapshot() }
	:: else
	fi;
	d_step {
		needs_overlay = HAS_UNAPPLIED_LOG;
		stored = (variant == RUNS_BEFORE_LEAF -> IN_RUNS : 0)
	}
	if
	:: d_step { needs_overlay && !OVERLAY_COVERS -> found = 0; needs_overlay = 0 }
		scan_unapplied_log()
	:: d_step {
			!needs_overlay || OVERLAY_COVERS;
			if
			:: variant != POSITION_AFTER_LEAF -> take_leaf_snapshot()
			:: else
			fi;
			overlay = (needs_overlay -> overlay : 0);
			overlay_serial = 0; snapshot_end = 0
		}
		read_leaf();
		break
	fi
}

/* The heap or the visibility map is asked about the copied TIDs. */
inline use_copied_entries()
{
	check(no_dead_entry, !(vacuumed && (entry_buffer & BIT(DEAD))))
}

/* ---- insert_publish.c and unique.c ---- */

/* bwt_begin_insert_attempt() */
inline begin_insert_attempt()
{
	do
	:: generation = (variant == GENERATION_BEFORE_SLOT -> current_generation : 0);
		insert_slots[me]++;
		found = USABLE_TREE;
		if
		:: found != 0 -> break
		:: else -> insert_slots[me]++; open_tree(false)
		fi
	od;
	generation = (variant == GENERATION_BEFORE_SLOT -> generation : current_generation)
}

/* bwt_end_insert_attempt(), if nothing was inserted */
inline abandon_insert_attempt()
{
	d_step { insert_slots[me]++; found = 0; generation = 0; needs_overlay = 0; leaf_version = 0 }
}

/*
 * try_unique_insert().  Exits the caller's loop if it has published the entry,
 * and goes to "done" if it has found a duplicate.
 */
inline try_unique_insert()
{
	needs_overlay = (HAS_UNAPPLIED_LOG && variant != UNIQUE_IGNORES_LOG);
	if
	:: needs_overlay && !OVERLAY_COVERS ->
		abandon_insert_attempt();
		scan_unapplied_log()
	:: else ->
		/* bw_read_leaf_version() */
		d_step {
			leaf_version = trees[found].mapping_word;
			is_range_empty = (trees[found].complete && trees[found].keys == 0 &&
							  (!needs_overlay || variant == UNIQUE_TRUSTS_EMPTY_LEAF))
		}

		/* check_equal_keys() */
		if
		:: d_step { !is_range_empty -> take_leaf_snapshot() }
			read_leaf()
		:: d_step { is_range_empty -> is_range_empty = 0; needs_overlay = 0 }
		fi;
		d_step {
			use_copied_entries();
			has_conflict = ((entry_buffer & ~BIT(DEAD)) != 0);
			entry_buffer = 0
		}

		/* bw_insert_if_unchanged() */
		if
		:: has_conflict -> abandon_insert_attempt(); goto done
		:: d_step {
				!has_conflict &&
				(trees[found].mapping_word == leaf_version || variant == UNIQUE_IGNORES_VERSION);
				check(no_duplicate_key, published == 0);
				publish_own_entry()
			}
			break
		:: else -> abandon_insert_attempt()
		fi
	fi
}

inline publish_own_entry()
{
	publish_entry(found, entry, generation);
	published = published | BIT(entry);
	found = 0; generation = 0; leaf_version = 0; overlay = 0; overlay_serial = 0
}

/* bwt_insert(), then the commit.  A writer of DEAD reuses the freed TID. */
proctype writer(byte me; byte entry; bit is_unique)
{
	BACKEND_VARIABLES;
	byte leaf_version;
	bit is_range_empty, has_conflict;

#ifdef STANDBY
	!recovery_in_progress;
#else
	atomic { entry != DEAD || vacuumed -> vacuumed = (vacuumed && entry != DEAD) }
#endif
	do
	:: begin_insert_attempt();
		if
		:: is_unique -> try_unique_insert()
		:: d_step { !is_unique -> publish_own_entry() }
			break
		fi
	od;

	/* bwt_end_insert_attempt() */
	batches = batches | BIT(entry);
	d_step { insert_slots[me]++; inserted = inserted | BIT(entry) }

	/* bwt_batches_commit() */
	d_step { set = BIT(entry); log_batches(set) }
done:
	atomic { overlay = 0; overlay_serial = 0; has_conflict = 0 }
}

/* ---- compaction.c ---- */

/* bws_flush_log(): one manifest update adds the run and advances log_start. */
inline write_run(limit)
{
	for (e : 0 .. ENTRIES - 1) {
		run_of[e] = (IS_IN_LOG(e, log_start, limit) -> next_run_id : run_of[e])
	}
	next_run_id = next_run_id + (log_start < limit);
	log_start = limit
}

/* begin_flush() */
inline begin_flush()
{
	d_step { current_generation++; generation = current_generation }
	wait_for_inserts(FLUSH_SKIPS_INSERT_WAIT);
	d_step {
		set = (variant == FLUSH_SKIPS_DRAIN -> 0 : ALL_ENTRIES);
		log_batches(set);
		closed_generation = generation;
		flush_limit = log_end;
		flushed_generation = (variant == FLUSHED_BEFORE_RUN -> generation : flushed_generation);
		generation = 0
	}
}

/* The end of continue_flush(). */
inline finish_flush()
{
	d_step {
		if
		:: log_start >= flush_limit || variant == FLUSHED_AFTER_FIRST_SLICE ->
			flushed_generation = closed_generation;
			closed_generation = 0; flush_limit = 0
		:: else
		fi
	}
}

/* bwt_flush_log(), under the compaction lock */
inline flush_log()
{
	begin_flush();
	d_step { write_run(flush_limit) }
	finish_flush()
}

proctype flusher()
{
	byte slot, observed_state, generation;

#ifdef STANDBY
	!recovery_in_progress;
#endif
	acquire_lock(compaction_lock);
	flush_log();
	compaction_lock = 0
}

/* ---- evict.c and eviction.c ---- */

/* evict_leaf() */
proctype evictor()
{
	byte found, mapping_word, threshold;

end:	/* There may never be a tree again. */
	d_step { tree != 0 -> found = tree; mapping_word = trees[found].mapping_word }
	threshold = flushed_generation;
	d_step {
		if
		:: trees[found].mapping_word == mapping_word ->
			for (e : 0 .. ENTRIES - 1) {
				if
				:: trees[found].generation_tag[e] < threshold ->
					trees[found].keys = trees[found].keys & ~BIT(e);
					trees[found].generation_tag[e] = 0
				:: else
				fi
			}
			trees[found].complete = 0;
			trees[found].mapping_word++
		:: else
		fi;
		found = 0; mapping_word = 0; threshold = 0
	}
}

/* bwt_retire_tree(), which takes no lock and never waits. */
proctype dropper()
{
	tree = 0
}

/* Appends the entry of a committed row, or of the dead one, to the log. */
inline append_to_log(entry)
{
	log_position[entry] = log_end;
	log_end++;
	inserted = inserted | (BIT(entry) & ~BIT(DEAD));
	published = published | inserted
}
