/*
 * log_budget.h
 *	  Requests flushes of logs that are below their own limit.
 *
 * These functions examine the whole registry.  They need no database
 * connection, and find nothing in recovery, when no log's length is recorded.
 */
#ifndef BWT_LOG_BUDGET_H
#define BWT_LOG_BUDGET_H

/*
 * If all live logs together exceed bwt_get_log_budget(), requests a flush of
 * the longer ones.  Returns the ratio of their total to the budget.  Cheap if
 * any process has called it in the last few milliseconds.
 */
extern double bwt_enforce_log_budget(void);

/* Requests a flush of each log that has been idle for idle_flush_delay. */
extern void bwt_flush_idle_logs(void);

#endif
