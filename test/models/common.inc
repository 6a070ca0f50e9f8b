/*
 * Definitions that all models share.
 *
 * A model is compiled once, and run.sh picks a scenario and a variant for each
 * search from the comments on lines of these forms:
 *
 *	#define NAME 1	(quick scenario)
 *	#define NAME 2	(full scenario)
 *	#define NAME 1	(breaks INVARIANT in SCENARIO)
 *
 * Two models may share the variants of a file that both include.  Each searches
 * those whose scenario it defines.
 *
 * Variant zero models the C code.  Every other variant omits one safeguard.
 *
 * Spin interleaves steps in one total order, as the code's sequentially
 * consistent operations do.  Where a weaker order would be wrong, a variant
 * takes the steps in the order that it would allow.
 */

hidden byte scenario;
hidden byte variant;

inline read_choices()
{
	c_code {
		scenario = atoi(getenv("SCENARIO"));
		variant = atoi(getenv("VARIANT"));
	}
}

/* An invariant is a variable, so that Spin's report names it. */
inline check(invariant, condition)
{
	invariant = (condition);
	assert(invariant)
}

#define BIT(n) (1 << (n))
