
CREATE FUNCTION bwtree_runs(index regclass,
	OUT run bigint, OUT entries bigint, OUT bytes bigint, OUT data_pages bigint,
	OUT height bigint, OUT root_block bigint, OUT merging_into bigint)
	RETURNS SETOF record AS 'MODULE_PATHNAME'
	LANGUAGE C STRICT PARALLEL RESTRICTED ROWS 8;
COMMENT ON FUNCTION bwtree_runs IS 'list the runs in a bwtree index''s file';

CREATE FUNCTION bwtree_nodes(index regclass,
	OUT node bigint, OUT level bigint, OUT state text, OUT bytes bigint,
	OUT entries bigint, OUT base_entries bigint, OUT chain_length bigint,
	OUT low_key text, OUT high_key text, OUT right_node bigint,
	OUT children bigint[], OUT deltas text[])
	RETURNS SETOF record AS 'MODULE_PATHNAME'
	LANGUAGE C STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION bwtree_nodes IS
	'list the cached nodes of a bwtree index, with their delta chains';

CREATE FUNCTION bwtree_graphviz(index regclass, max_nodes integer DEFAULT 100)
	RETURNS text AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION bwtree_graphviz IS
	'draw the cached tree of a bwtree index in the DOT language';

-- They show the keys of deleted and uncommitted rows too, so an administrator
-- decides who may run them.  The last two also check the table's privileges.
REVOKE ALL ON FUNCTION bwtree_runs, bwtree_nodes, bwtree_graphviz FROM PUBLIC;
