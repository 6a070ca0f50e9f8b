/*
 * scan_seek_key.h
 *	  Computes the position of the next entry that could match.
 *
 * A "fields" argument must not belong to the "seek_key" that is being set.
 */
#ifndef BWT_SCAN_SEEK_KEY_H
#define BWT_SCAN_SEEK_KEY_H

#include "bwtree_core/entry.h"
#include "src/am/scan/scan_condition.h"
#include "src/am/scan/scan_constant.h"
#include "src/key/key_fields.h"

/* A bound and the data it points to.  Must not move while "bound" is in use. */
typedef struct BwtSeekKey
{
	BwBound bound;

	/* Values for the leading columns. */
	StringInfoData buffer;
	BwtFields fields;
	int nfields;

	/* A value for one more column, if not NULL. */
	const BwtConstant *cross_type_value;
	BwBound fields_bound;

	/*
	 * If not zero, a BwDirection, and "buffer" has one more field after
	 * "fields": a value that a scan in that direction has already passed.
	 */
	int passed_direction;

	const BwtConditions *conditions;
} BwtSeekKey;

typedef enum BwtNextAction
{
	BWT_ACTION_SEEK,	 /* nothing matches before the seek key */
	BWT_ACTION_CONTINUE, /* the next entry might match */
	BWT_ACTION_STOP		 /* nothing further matches */
} BwtNextAction;

/* Allocates in the current context.  "conditions" must outlive "seek_key". */
extern void bwt_seek_key_init(BwtSeekKey *seek_key,
							  const BwtConditions *conditions);

/*
 * Sets "seek_key" to where a scan in "direction" begins, among the entries that
 * start with the first "count" of "fields".  "fields" is unused if "count" is
 * zero.
 */
extern void bwt_set_seek_key_to_start(BwtSeekKey *seek_key,
									  const BwtFields *fields, int count,
									  BwDirection direction);

/*
 * Sets "seek_key" past all entries that start with the first "count" of
 * "fields", and returns BWT_ACTION_SEEK.  Returns BWT_ACTION_STOP if no later
 * entry can match.
 */
extern BwtNextAction bwt_set_seek_key_past_prefix(BwtSeekKey *seek_key,
												  const BwtFields *fields,
												  int count,
												  BwDirection direction);

/*
 * Returns the action after an entry whose "fields" fail the condition "failed".
 * Sets "seek_key" only if that is BWT_ACTION_SEEK.
 */
extern BwtNextAction bwt_set_seek_key_after_mismatch(BwtSeekKey *seek_key,
													 const BwtFields *fields,
													 const BwtCondition *failed,
													 BwDirection direction);

/*
 * Whether "bound" is that of a seek key with a cross-type value, so that its
 * key does not determine its position.
 */
extern bool bwt_bound_is_cross_type(const BwBound *bound);

/* Returns the bound past "entry" in "direction".  It points to the entry's key.
 */
static inline BwBound
bwt_make_bound_past_entry(const BwtKeyDesc *keys, const BwEntry *entry,
						  BwDirection direction)
{
	return direction == BW_FORWARD ? bw_make_bound_after(&keys->order, entry)
								   : bw_make_bound_before(&keys->order, entry);
}

#endif
