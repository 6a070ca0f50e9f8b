# Range locks: a write skew fails, and an insert outside what was read does not.
#
# s2 always reads what s1 inserts.  In the first of each pair of permutations it
# then inserts what s1 looked for; in the second, something else.

setup
{
	CREATE TABLE t (customer int, id int);
	INSERT INTO t SELECT i / 4 * 10, i % 4 * 10 FROM generate_series(0, 3999) i;
	CREATE INDEX t_key ON t USING bwtree (customer, id DESC);
	ANALYZE t;
}

teardown { DROP TABLE t; }

session s1
setup
{
	SET enable_seqscan = off;
	SET enable_bitmapscan = off;
	BEGIN ISOLATION LEVEL SERIALIZABLE;
}
step prefix1	{ SELECT count(*) FROM t WHERE customer = 5000; }
step range1		{ SELECT count(*) FROM t WHERE customer = 5000 AND id < 20; }
step forward1	{ SELECT customer FROM t WHERE customer > 4990 ORDER BY customer LIMIT 5; }
step backward1	{ SELECT customer FROM t WHERE customer < 5010 ORDER BY customer DESC LIMIT 5; }
step list1		{ SELECT count(*) FROM t WHERE customer = ANY (ARRAY(SELECT generate_series(4950, 5049))); }
step insert1	{ INSERT INTO t VALUES (-1, 0); }
step commit1	{ COMMIT; }

session s2
setup
{
	SET enable_seqscan = off;
	BEGIN ISOLATION LEVEL SERIALIZABLE;
}
step read2		{ SELECT count(*) FROM t WHERE customer < 0; }
step inside2	{ INSERT INTO t VALUES (5000, 15); }
step adjacent2	{ INSERT INTO t VALUES (5000, 20); }
step distant2	{ INSERT INTO t VALUES (100, 15), (9900, 15); }
step commit2	{ COMMIT; }

session s3
step compact3	{ SELECT FROM bwtree_compact('t_key'); }
step vacuum3	{ VACUUM (TRUNCATE false) t; }

permutation prefix1 read2 insert1 inside2 commit1 commit2
permutation prefix1 read2 insert1 distant2 commit1 commit2

permutation range1 read2 insert1 inside2 commit1 commit2
permutation range1 read2 insert1 adjacent2 commit1 commit2

permutation forward1 read2 insert1 inside2 commit1 commit2
permutation forward1 read2 insert1 distant2 commit1 commit2

permutation backward1 read2 insert1 inside2 commit1 commit2
permutation backward1 read2 insert1 distant2 commit1 commit2

permutation list1 read2 insert1 inside2 commit1 commit2
permutation list1 read2 insert1 distant2 commit1 commit2

# A flush and VACUUM neither lose a lock nor widen it.
permutation range1 read2 insert1 compact3 vacuum3 inside2 commit1 commit2
permutation range1 read2 insert1 compact3 vacuum3 adjacent2 commit1 commit2
