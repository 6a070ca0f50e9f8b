# An entry that is in the file twice is harmless (I2): scans return it once,
# bwtree_check accepts it before and after a merge, and VACUUM removes both.
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(create_verifier assert_table_valid);
use BwtreeTest qw(start_node run_sql);
use Test::More;

my $node = start_node('repeats', autovacuum => 'off', max_worker_processes => 0);
create_verifier($node);

sub build_indisready_update
{
	my ($ready) = @_;

	return "UPDATE pg_index SET indisready = $ready WHERE indexrelid = 't_k'::regclass;";
}

# A merge copies a short page's entries, and takes over a full page as it is.
for my $rows (10, 20000)
{
	# VACUUM passes over an index that is not ready, so the run keeps its one
	# entry.  The next row has the same key and takes the same TID.
	run_sql($node, <<~"SQL");
		DROP TABLE IF EXISTS t;
		CREATE TABLE t AS SELECT 1 k;
		CREATE INDEX t_k ON t USING bwtree (k);
		CREATE INDEX keeps_relhasindex ON t ((-k));
		DELETE FROM t;
		@{[ build_indisready_update('false') ]}
		VACUUM (INDEX_CLEANUP ON) t;
		@{[ build_indisready_update('true') ]}
		INSERT INTO t SELECT generate_series(1, $rows);
		SQL
	assert_table_valid($node, 't', $rows,
		"$rows rows: the index is valid with an entry in both a run and the log");

	$node->psql('postgres', q{SET bwtree.test_error_at = 'merge-step'; SELECT bwtree_compact('t_k')});
	is(run_sql($node, q{SELECT count(*), sum(entries) - 1 FROM bwtree_runs('t_k')}),
		"2|$rows", "$rows rows: one entry is in two runs");
	assert_table_valid($node, 't', $rows,
		"$rows rows: the index is valid with an entry in two runs");

	run_sql($node, q{SELECT bwtree_compact('t_k')});
	assert_table_valid($node, 't', $rows,
		"$rows rows: the index is valid after a merge of a repeated entry");
	is(run_sql($node, 'SET enable_seqscan = off; SELECT k FROM t WHERE k < 3 ORDER BY k DESC'),
		"2\n1", "$rows rows: a backward scan returns a repeated entry once");

	run_sql($node, 'DELETE FROM t WHERE k = 1; VACUUM (INDEX_CLEANUP ON) t');
	run_sql($node, q{SELECT bwtree_compact('t_k')});
	is(run_sql($node, q{SELECT sum(entries) + 1 FROM bwtree_runs('t_k')}), $rows,
		"$rows rows: VACUUM and a purge remove every copy of a repeated entry");
}

done_testing();
