# A flush, merge or VACUUM is interrupted by an error, a cancel, a shutdown or a
# crash.  No entry is lost or revived, no lock stays held, and no page leaks
# (I8, I10, I11).
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(create_verifier assert_table_valid crash_and_restart start_statement
  finish_statement enable_pause_point wait_until_paused);
use BwtreeTest qw(start_node get_errors substitute_table get_index_stat);
use Test::More;

my $node = start_node(
	'failures',
	autovacuum => 'off',
	max_connections => 20,
	max_worker_processes => 0);
my $compact = q{SELECT bwtree_compact('TAB_k')};
my $vacuum = 'VACUUM (INDEX_CLEANUP ON, TRUNCATE OFF) TAB';

# A case's table, its test point, and the command that gets there.  A "leak"
# leaves pages that nothing refers to, and "flushed" begins with an empty log.
# "full_pass" has too many dead rows for a dead-TID set.
my %cases = (
	flush_begun => [ 'flush-drained', $compact ],
	flush_written => [ 'step-written', $compact, qw(leak) ],
	flush_freeing => [ 'step-published', $compact, qw(leak) ],
	flush_done => [ 'flush-published', $compact ],
	merge_begun => [ 'merge-step', $compact ],
	merge_midway => [ 'merge-compare', $compact, qw(leak) ],
	merge_freeing => [ 'step-published', $compact, qw(leak flushed) ],
	vacuum_begun => [ 'vacuum-step', $vacuum, qw(full_pass) ],
	vacuum_written => [ 'step-written', $vacuum, qw(leak flushed full_pass) ],
	set_written => [ 'step-written', $vacuum, qw(leak flushed) ],
	vacuum_done => [ 'vacuum-counted', $vacuum ],);
my @tables = sort keys %cases;

# Even keys are in a run and odd ones in the log, so only a merge compares the
# two kinds.  By the time it comes to high keys, it has written pages.
create_verifier($node);
$node->safe_psql('postgres', <<~'SQL');
	CREATE FUNCTION compare_with_test_point(a int, b int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
		IF least(a, b) > 900 AND (a + b) % 2 = 1 THEN
			IF current_setting('bwtree.test_pause_at') = 'merge-compare' THEN
				RAISE LOG 'bwtree test point "merge-compare" reached';
				PERFORM pg_sleep(180);
			END IF;
			ASSERT current_setting('bwtree.test_error_at') <> 'merge-compare',
				'bwtree test point "merge-compare" failed';
		END IF;
		RETURN btint4cmp(a, b);
	END $$;
	CREATE OPERATOR CLASS test_point_ops FOR TYPE int USING bwtree AS
		OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
		FUNCTION 1 compare_with_test_point(int, int);
	SQL

sub has_flag
{
	my ($table, $flag) = @_;

	return scalar grep { $_ eq $flag } @{ $cases{$table} };
}

# Leaves 900 live rows, and at least 100 dead.
sub create_table
{
	my ($table) = @_;
	my $class = $table eq 'merge_midway' ? 'test_point_ops' : q{};
	my $extra_dead = has_flag($table, 'full_pass') ? 500 : 0;

	$node->safe_psql('postgres', substitute_table($table, <<~"SQL"));
		SET client_min_messages = warning;
		DROP TABLE IF EXISTS TAB;
		CREATE TABLE TAB (k int, pad text DEFAULT repeat('x', 200));
		INSERT INTO TAB SELECT generate_series(2, 1000, 2);
		CREATE INDEX TAB_k ON TAB USING bwtree (k $class) INCLUDE (pad);
		INSERT INTO TAB SELECT generate_series(1, 1000, 2);
		INSERT INTO TAB SELECT -generate_series(1, $extra_dead);
		DELETE FROM TAB WHERE k % 20 < 2;
		SQL
	get_errors($node, substitute_table($table, "SET bwtree.test_error_at = 'merge-step'; $compact"))
	  if has_flag($table, 'flushed');
	return;
}

sub build_command
{
	my ($table, $action) = @_;
	my ($point, $command) = @{ $cases{$table} };

	return substitute_table($table, "SET bwtree.test_${action}_at = '$point'; $command");
}

# Returns the statements, once each has paused at its point.
sub pause_all_cases
{
	my @statements;

	# First, since a paused session's snapshot keeps later deletes from VACUUM.
	create_table($_) for @tables;
	for my $table (@tables)
	{
		enable_pause_point($node, $cases{$table}[0]);
		push @statements, start_statement($node, build_command($table, 'pause'));
		wait_until_paused($node, $statements[-1]{pid});
	}

	# A commit flushes the WAL that they have written.
	$node->safe_psql('postgres', 'CREATE TABLE flush (); DROP TABLE flush');
	return @statements;
}

# The next step frees what an unfinished one left.  From then on, bwtree_check
# insists that the space map marks just the pages that are reachable.
sub check_all_tables
{
	my ($cause) = @_;

	assert_table_valid($node, $_, 900, "$cause, $_: the index is valid and complete") for @tables;
	is( $node->safe_psql('postgres', substitute_table($_, "$vacuum;
			INSERT INTO TAB SELECT generate_series(1001, 1100); $compact; VACUUM (TRUNCATE false) TAB;
			SELECT verify_table('TAB'), runs FROM bwtree_stat_get_index('TAB_k'::regclass)")),
		"\n1000|1", "$cause, $_: a later VACUUM and compaction leave one run") for @tables;

	# A metapage, a map page and the log's last page, beside the run.
	is(get_index_stat($node, "${_}_k",
		"used_file_bytes - (SELECT bytes FROM bwtree_runs('${_}_k'))"),
		3 * 8192, "$cause, $_: leaked pages are freed")
	  for grep { has_flag($_, 'leak') } @tables;
	return;
}

for my $table (@tables)
{
	create_table($table);
	like(get_errors($node, build_command($table, 'error')),
		qr/test point .* failed/, "$table: the command fails at its test point");
}
check_all_tables('error');

# A session that caught the error, and is still in its transaction, holds no lock.
create_table('flush_begun');
my $failed_statement = start_statement($node,
	'BEGIN; SAVEPOINT s;' . build_command('flush_begun', 'error'));
$failed_statement->{session}->query('ROLLBACK TO s');
is(get_errors($node, substitute_table('flush_begun', $compact)), q{},
	'ROLLBACK TO SAVEPOINT releases the compaction lock');
finish_statement($failed_statement);

for my $statement (pause_all_cases())
{
	$node->safe_psql('postgres', "SELECT pg_cancel_backend($statement->{pid})");
	like(finish_statement($statement), qr/canceling statement/,
		'a paused flush, merge or VACUUM can be cancelled');
}
check_all_tables('cancel');

my @statements = pause_all_cases();
$node->stop('fast');
like(finish_statement($_), qr/administrator command/,
	'a fast shutdown ends a paused flush, merge or VACUUM') for @statements;
$node->start;
check_all_tables('shutdown');

@statements = pause_all_cases();
crash_and_restart($node);
finish_statement($_) for @statements;
check_all_tables('crash');

# The work itself must notice a cancel, and not run to its end first.
for my $case ([ 'flush_begun', 1 ], [ 'merge_begun', 2 ], [ 'vacuum_begun', 2 ])
{
	my ($table, $runs) = @{$case};

	create_table($table);
	like(get_errors($node, build_command($table, 'cancel')), qr/57014/,
		"$table: the command checks for a pending cancel");
	is(get_index_stat($node, "${table}_k", 'runs'), $runs,
		"$table: a cancelled command publishes no run");
}

done_testing();
