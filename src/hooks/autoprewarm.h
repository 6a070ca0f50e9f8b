/*
 * autoprewarm.h
 *	  Schedules the warming of the cache at startup, and the saving of its
 *	  contents afterwards.
 */
#ifndef BWT_AUTOPREWARM_H
#define BWT_AUTOPREWARM_H

/*
 * Defines the settings.  For _PG_init(), while the library is being preloaded,
 * and before bwt_settings_init().
 */
extern void bwt_autoprewarm_init(void);

/*
 * In the launcher, at each wakeup: starts a prewarm worker or performs one step
 * of a save, if either is due.  Never waits for a worker.
 */
extern void bwt_autoprewarm_run_step(void);

/* In the launcher, at exit: saves the cache, unless it is still warming. */
extern void bwt_autoprewarm_shut_down(void);

#endif
