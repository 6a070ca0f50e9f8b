# An index's file cannot grow during a build, a commit, a merge and a VACUUM.
# The statement fails, nothing is lost, no page leaks, and the work succeeds once
# the file can grow (I10).
#
# A limit on one backend's file size stands in for a full disk.  It fails the
# same system calls, also part way through a page, and needs no privileges.
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(create_verifier assert_table_valid crash_and_restart);
use BwtreeTest qw(seed_random start_node start_session);
use PostgreSQL::Test::Utils qw(system_or_bail);
use Test::More;

seed_random();

# WAL files and the table stay below the limit; only the index has wide rows.
my $node = start_node(
	'disk',
	init => { extra => [qw(-E UTF8 --locale=C --data-checksums --wal-segsize=1)] },
	autovacuum => 'off',
	max_worker_processes => 0,
	wal_level => 'replica');
create_verifier($node);
$node->safe_psql('postgres', <<~'SQL');
	CREATE FUNCTION build_long_key(k int) RETURNS text IMMUTABLE LANGUAGE sql AS
		$$ SELECT string_agg(md5(k || '.' || i), '') FROM generate_series(1, 30) i $$;
	CREATE TABLE t (k int);
	SQL

sub build_insert
{
	my ($low, $high) = @_;

	return "INSERT INTO t SELECT generate_series($low, $high, 2);";
}

# Runs the SQL with a file size limit up to 16kB above SIZE, in whole sectors.
# SIZE defaults to the size of the index.
sub run_on_full_disk
{
	my ($sql, $size) = @_;
	my $session = start_session($node);
	my $pid = $session->query_safe('SELECT pg_backend_pid()');

	$size //= $session->query_safe(q{SELECT pg_relation_size('t_k')});
	system_or_bail('prlimit', "--pid=$pid", '--fsize=' . ($size + 512 * int rand 32));
	$session->query($sql);
	$session->quit;
	return $session->{stderr};
}

my $create = 'CREATE INDEX t_k ON t USING bwtree (k, build_long_key(k));';
my $compact = q{SELECT bwtree_compact('t_k');};
my $vacuum = 'VACUUM (INDEX_CLEANUP ON) t;';
my $full = qr/could not (?:extend|write).* file/;

for my $ending ('in the same run', 'after a crash')
{
	my $survives = sub {
		my ($what, $sql, $rows) = @_;

		like(run_on_full_disk($sql), $full, "$what fails on a full disk");
		crash_and_restart($node) if $ending =~ /crash/;
		assert_table_valid($node, 't', $rows, "$what loses nothing, $ending");
	};

	$node->safe_psql('postgres', 'DROP INDEX IF EXISTS t_k; TRUNCATE t;' . build_insert(1, 3000));
	like(run_on_full_disk($create, 1024 * 1024), $full, 'a build fails on a full disk');
	$node->safe_psql('postgres', $create);

	# Each of these is too small to fill a batch, so is logged at its commit.
	like(
		run_on_full_disk(join q{}, map { build_insert(6 * $_ + 2, 6 * $_ + 6) } 0 .. 29),
		$full, 'a commit fails on a full disk');
	crash_and_restart($node) if $ending =~ /crash/;
	my $rows = $node->safe_psql('postgres', 'SELECT count(k + 0) FROM t');
	cmp_ok($rows, '<', 1590, 'a commit that fails on a full disk is rolled back');
	assert_table_valid($node, 't', $rows, "a commit loses nothing, $ending");

	$node->safe_psql('postgres', 'DELETE FROM t WHERE k % 2 = 0;' . build_insert(2, 3000));
	$survives->('a flush', $compact, 3000);

	# A short log leaves the merge few free blocks.
	$node->safe_psql('postgres', 'DELETE FROM t WHERE k % 300 = 0; REINDEX TABLE t;'
		  . 'INSERT INTO t SELECT generate_series(300, 3000, 300)');
	$node->psql('postgres', "SET bwtree.test_error_at = 'merge-step'; $compact");
	$survives->('a merge', $compact, 3000);

	# So many dead rows that VACUUM rewrites the runs.
	$node->safe_psql('postgres', 'REINDEX TABLE t; DELETE FROM t WHERE k % 3 = 0');
	$survives->('VACUUM', $vacuum, 2000);

	# The next step has to free the failed step's pages.
	like(run_on_full_disk($vacuum), $full, 'a second VACUUM fails on a full disk');
	$node->safe_psql('postgres', $vacuum . build_insert(3001, 3200) . $compact);
	assert_table_valid($node, 't', 2100,
		'VACUUM, inserts and compaction succeed once the file can grow');
}

done_testing();
