/*
 * settings.h
 *	  Configuration parameters and index options.
 */
#ifndef BWT_SETTINGS_H
#define BWT_SETTINGS_H

#include "utils/rel.h"

extern int bwt_cache_size;		 /* kilobytes */
extern int bwt_min_log_size;	 /* kilobytes */
extern int bwt_idle_flush_delay; /* milliseconds; zero for never */

/*
 * Defines the index options and, if the library is being preloaded, the
 * configuration parameters.  Call once, from _PG_init().
 */
extern void bwt_settings_init(void);

/* amoptions.  With "validate", raises an error for an invalid option. */
extern bytea *bwt_parse_options(Datum options, bool validate);

/* Returns the bytes of live log that all indexes together may have. */
extern uint64 bwt_get_log_budget(void);

/*
 * Returns the log size at which the index is due for a flush: its max_log_size
 * option, or else bwtree.max_log_size divided by the relative cost of comparing
 * its keys.  That is at most bwt_get_log_budget().  Cannot fail.
 */
extern uint64 bwt_get_max_log_bytes(Relation rel, int comparison_cost_log2);

/* Whether bwtree.no_slowdown or the index's no_slowdown option is on. */
extern bool bwt_is_no_slowdown_set(Relation rel);

#endif
