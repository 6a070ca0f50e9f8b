
CREATE FUNCTION bwtree_check(index regclass, heapallindexed boolean DEFAULT false)
	RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION bwtree_check IS 'raise an error if a bwtree index is damaged';

-- As with amcheck, an administrator decides who may run it.
REVOKE ALL ON FUNCTION bwtree_check FROM PUBLIC;

CREATE FUNCTION bwtree_compact(index regclass)
	RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION bwtree_compact IS 'merge a bwtree index into one run';

CREATE FUNCTION bwtree_prewarm(index regclass)
	RETURNS bigint AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION bwtree_prewarm IS 'load a bwtree index into the cache';
