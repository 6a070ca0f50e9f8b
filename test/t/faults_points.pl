# An insert, a write group, the opening of a tree, replay and a scan of the log
# each meet an error, a cancel, a terminated backend and a crash.  What was committed
# is there, what was not is not, and others carry on (I7, I12, I13).
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(create_verifier assert_table_valid crash_and_restart finish_statement
  disable_pause_point start_paused_statement);
use BwtreeReplicas qw(start_primary start_standby catch_up);
use BwtreeTest qw(start_session get_errors);
use Test::More;

my $primary = start_primary(
	'primary',
	'bwtree.max_log_size' => '1MB',
	'bwtree.idle_flush_delay' => 0,
	'bwtree.autoprewarm' => 'off',
	max_worker_processes => 0);
create_verifier($primary);
$primary->safe_psql('postgres', <<~'SQL');
	CREATE SEQUENCE keys;
	CREATE TABLE t (k int DEFAULT nextval('keys'), pad text DEFAULT repeat('x', 100));
	CREATE INDEX t_k ON t USING bwtree (k) INCLUDE (pad);
	SQL
my $standby = start_standby($primary, 'standby');

my $rows = 0;
my $insert = 'INSERT INTO t SELECT FROM generate_series';
my $query = 'SET enable_seqscan = off; SELECT count(*) FROM t WHERE k > 0';
my %stopped_by = (
	error => qr/test point .* failed/,
	cancel => qr/canceling statement/,
	terminate => qr/administrator command/,
	crash => qr/connection|terminat/,);

# Returns the errors of a statement that met the fault at the point.
sub interrupt_statement
{
	my ($node, $point, $fault, $sql) = @_;

	return get_errors($node, "SET bwtree.test_error_at = '$point'; $sql") if $fault eq 'error';

	my $statement = start_paused_statement($node, $point, $sql);

	$fault eq 'crash'
	  ? crash_and_restart($node)
	  : $node->safe_psql('postgres', "SELECT pg_${fault}_backend($statement->{pid})");
	disable_pause_point($statement->{pause_file});
	return finish_statement($statement);
}

# Flushes the log, and drops the tree if that has an unapplied log.
sub vacuum_index
{
	$primary->safe_psql('postgres', <<~'SQL');
		BEGIN; INSERT INTO t DEFAULT VALUES; ROLLBACK;
		VACUUM (INDEX_CLEANUP ON, TRUNCATE OFF) t;
		SQL
	return;
}

for my $fault (sort keys %stopped_by)
{
	for my $point (qw(insert-published group-lead group-write open-drained))
	{
		if ($point =~ /open/)
		{
			$primary->safe_psql('postgres', "$insert(1, 1)");
			$rows++;
			$primary->restart;
		}

		# Its entries are in a batch, which the interrupted backend may have to log.
		my $other_session = start_session($primary);

		$other_session->query_safe("BEGIN; $insert(1, 10)");
		vacuum_index() if $point =~ /open/;
		like(interrupt_statement($primary, $point, $fault, "$insert(1, 200)"),
			$stopped_by{$fault}, "$fault at $point stops the insert");
		if ($fault ne 'crash')
		{
			$other_session->query_safe("$insert(1, 10); COMMIT");
			$rows += 20;
		}
		$other_session->quit;
		assert_table_valid($primary, 't', $rows,
			"the index has only the committed rows after $fault at $point");
	}

	# A restart leaves a long log to replay.
	catch_up($primary, $standby, "$insert(1, 2000)");
	$rows += 2000;
	for my $node ($primary, $standby)
	{
		$node->restart;
		for my $point (qw(open-drained apply-slice log-scan))
		{
			like(interrupt_statement($node, $point, $fault, $query),
				$stopped_by{$fault}, "$fault at $point stops the query on node " . $node->name);
		}
		catch_up($primary, $standby);
		assert_table_valid($node, 't', $rows,
			"the index is valid after each $fault in opening it on node " . $node->name);
	}
	vacuum_index();
}

done_testing();
