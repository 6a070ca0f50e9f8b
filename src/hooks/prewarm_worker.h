/*
 * prewarm_worker.h
 *	  The background worker that loads a database's saved ranges.
 */
#ifndef BWT_PREWARM_WORKER_H
#define BWT_PREWARM_WORKER_H

/*
 * The worker's entry point; the server looks it up by name.  "arg" is the
 * database's OID.  Returns when no saved range remains, the cache is full, or a
 * statement needs the database to have no connections.
 */
extern PGDLLEXPORT void bwt_prewarm_worker_main(Datum arg);

#endif
