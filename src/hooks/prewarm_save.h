/*
 * prewarm_save.h
 *	  Saves a description of the cache's contents, in bounded steps.
 */
#ifndef BWT_PREWARM_SAVE_H
#define BWT_PREWARM_SAVE_H

#include "src/common/compat.h"

typedef enum BwtSaveKind
{
	BWT_SAVE_PERIODIC, /* omits the keys of unlogged indexes */
	BWT_SAVE_SHUTDOWN
} BwtSaveKind;

/*
 * Cancels any save in progress.  Then begins one, unless the cache's contents
 * are those that this process last saved.  Needs no database connection.
 */
extern void bwt_prewarm_save_begin(BwtSaveKind kind);

/*
 * Continues the save in progress, if any, for about 100 ms, and writes the file
 * at its end.  Returns true if work remains.  I/O errors are only logged.
 */
extern bool bwt_prewarm_save_continue(void);

/* Cancels any save in progress, and removes the file. */
extern void bwt_prewarm_save_discard(void);

/* Whether a fork of a relation that is not temporary exists with contents. */
extern bool bwt_fork_has_contents(BwtLocator locator, ForkNumber fork);

#endif
