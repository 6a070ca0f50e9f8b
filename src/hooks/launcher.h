/*
 * launcher.h
 *	  The background worker that starts the cluster's periodic work.
 */
#ifndef BWT_LAUNCHER_H
#define BWT_LAUNCHER_H

/*
 * Registers the launcher, unless max_worker_processes is zero or pg_upgrade
 * started the server.  For _PG_init(), while the library is being preloaded.
 */
extern void bwt_register_launcher(void);

/*
 * The launcher's entry point; the server looks it up by name.  Returns after
 * SIGTERM.
 */
extern PGDLLEXPORT void bwt_launcher_main(Datum arg);

#endif
