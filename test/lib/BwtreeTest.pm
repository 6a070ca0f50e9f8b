# What the TAP tests share.  Works with the test modules of versions 15 to 18.
# Loading it makes done_testing() run the check in BwtreeFinalCheck.pm.
package BwtreeTest;

use strict;
use warnings FATAL => 'all';

use BwtreeFinalCheck ();
use Carp qw(croak);
use Exporter qw(import);
use File::Basename qw(dirname);
use IPC::Run ();
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use Test::More;
use Time::HiRes qw(sleep time);

our @EXPORT_OK = qw(
  seed_random start_node start_session wait_until wait_for_sql
  run_sql try_sql get_errors substitute_table get_index_stat get_cache_stat
  load_heap_comparison assert_matches_heap assert_index_valid
  start_pgbench wait_under_load wait_for_increase finish_pgbench kill_and_restart
);

my $heap_comparison_sql = slurp_file(dirname(__FILE__) . '/compare_with_heap.sql');

# Seeds rand() from $BWTREE_SEED, prints the seed and returns it.
sub seed_random
{
	my $seed = $ENV{BWTREE_SEED} || 1;

	diag("BWTREE_SEED=$seed");
	srand $seed;
	return $seed;
}

# start_node(NAME, SETTING => VALUE, ...) returns a running UTF8 node with the
# extension and the functions of compare_with_heap.sql.  The setting "init" holds
# arguments for $node->init.  Small indexes are not flushed early, unless a test asks
# for it, since the worker's timing would then decide what the log and the cache hold.
sub start_node
{
	my ($name, %given) = @_;
	my $init = delete $given{init} // {};
	my %settings = (
		shared_preload_libraries => 'bwtree',
		wal_consistency_checking => 'generic',
		log_statement => 'none',
		'bwtree.min_log_size' => '1GB',
		%given);
	my $node = PostgreSQL::Test::Cluster->new($name);

	$node->init(extra => [qw(-E UTF8 --locale=C --data-checksums)], %{$init});
	$node->append_conf('postgresql.conf', "$_ = '$settings{$_}'")
	  for sort keys %settings;
	$node->start;
	$node->safe_psql('postgres', 'CREATE EXTENSION bwtree');
	load_heap_comparison($node);
	return $node;
}

# Returns the output of SQL in DATABASE (default postgres).  Dies on an error.
sub run_sql
{
	my ($node, $sql, $database) = @_;

	return $node->safe_psql($database // 'postgres', $sql,
		timeout => $PostgreSQL::Test::Utils::timeout_default);
}

# Like run_sql(), but stops at an error instead of dying.  Returns the output, and
# the errors and other messages with their SQLSTATEs.
sub try_sql
{
	my ($node, $sql, $database) = @_;
	my (undef, $output, $errors) = $node->psql(
		$database // 'postgres',
		"\\set VERBOSITY verbose\n$sql",
		timeout => $PostgreSQL::Test::Utils::timeout_default);

	return ($output, $errors);
}

# Returns only the errors and other messages of try_sql().
sub get_errors
{
	my ($node, $sql, $database) = @_;

	return (try_sql($node, $sql, $database))[1];
}

# Returns SQL with TABLE in place of each TAB, as in "TAB" and "TAB_k".
sub substitute_table
{
	my ($table, $sql) = @_;

	return $sql =~ s/\bTAB(?![A-Z])/$table/gr;
}

# Returns the select list COLUMNS for the row of INDEX in bwtree_stat_indexes.
sub get_index_stat
{
	my ($node, $index, $columns, $database) = @_;

	return run_sql($node, "SELECT $columns FROM bwtree_stat_indexes WHERE indexrelname = '$index'",
		$database);
}

# Returns the select list COLUMNS of bwtree_stat_cache.
sub get_cache_stat
{
	my ($node, $columns) = @_;

	return run_sql($node, "SELECT $columns FROM bwtree_stat_cache");
}

# A background psql that outlives errors, with a deadline for each query.
sub start_session
{
	my ($node) = @_;
	my $session = $node->background_psql('postgres', on_error_stop => 0);

	$session->set_query_timer_restart;
	return $session;
}

# Polls the condition, and dies if it is still false at the deadline.
sub wait_until
{
	my ($what, $condition) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	while (!$condition->())
	{
		croak "timed out waiting until $what" if time > $deadline;
		sleep 0.02;
	}
	return;
}

# Waits until the query returns true.
sub wait_for_sql
{
	my ($node, $query) = @_;

	return wait_until($query,
		sub { run_sql($node, $query) eq 't' });
}

# Creates the functions of compare_with_heap.sql in DATABASE (default postgres).
sub load_heap_comparison
{
	my ($node, $database) = @_;

	return run_sql($node, $heap_comparison_sql, $database);
}

# assert_matches_heap(NODE, INDEX, QUERY, OPTION => VALUE, ...) is one test: QUERY
# scans INDEX and returns the rows that a sequential scan does.
#   scan       'Index Scan' (the default), 'Index Only Scan' or 'Bitmap Index Scan'
#   ordered    true if the order of the rows must match too
#   row_count  the expected number of rows, if it is known
#   name       the test's name
sub assert_matches_heap
{
	my ($node, $index, $query, %options) = @_;
	my $scan = $options{scan} // 'Index Scan';
	my $ordered = $options{ordered} ? 'true' : 'false';
	my $expected = $options{row_count} // '\d+';
	my ($row_count, $errors) = try_sql($node,
		"SELECT compare_with_heap('$scan', '$index', \$query\$$query\$query\$, $ordered)");
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return like("$row_count$errors", qr/\A$expected\z/,
		$options{name} // "$scan on $index matches the heap on node " . $node->name);
}

# One test: bwtree_check finds the structure valid and every heap row indexed.
sub assert_index_valid
{
	my ($node, $index, $name) = @_;
	my ($status, undef, $error) = $node->psql(
		'postgres',
		"SELECT bwtree_check('$index', true)",
		timeout => $PostgreSQL::Test::Utils::timeout_default);
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is("$status $error", '0 ', $name // "$index passes bwtree_check on node " . $node->name);
}

# start_pgbench(NODE, SCRIPT, ARGUMENT...) runs pgbench in the background, on
# the text of a script or, if that is undefined, on a built-in one.
sub start_pgbench
{
	my ($node, $script, @arguments) = @_;
	my $directory = PostgreSQL::Test::Utils::tempdir();
	my $output = "$directory/output";

	# PostgreSQL::Test::Utils sets PGAPPNAME to the name of the test file.
	my $connection = $node->connstr('postgres') . ' application_name=pgbench';

	if (defined $script)
	{
		append_to_file("$directory/script", $script);
		push @arguments, '--file', "$directory/script";
	}
	my $process = IPC::Run::start(
		[ 'pgbench', '--no-vacuum', @arguments, $connection ],
		'<', \undef, '>', $output, '2>&1',
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	return { process => $process, output => $output };
}

# Waits until the query returns true.  Dies at once if one of the pgbench runs
# reports an error, since its clients then give up.
sub wait_under_load
{
	my ($node, $query, @pgbenches) = @_;

	return wait_until(
		$query,
		sub {
			/ERROR|PANIC/ and croak "pgbench failed:\n$_"
			  for map { slurp_file($_->{output}) } @pgbenches;
			return run_sql($node, $query) eq 't';
		});
}

# Calls wait_under_load() until the number that QUERY returns has grown by AMOUNT.
sub wait_for_increase
{
	my ($node, $query, $amount, @pgbenches) = @_;
	my $target = run_sql($node, $query) + $amount;

	return wait_under_load($node, "SELECT ($query) >= $target", @pgbenches);
}

# Waits for PGBENCH to end and returns all it printed.
sub finish_pgbench
{
	my ($pgbench) = @_;

	$pgbench->{process}->finish;
	return slurp_file($pgbench->{output});
}

# Returns the state and the parent of a process, or nothing if it is gone.
sub _read_process_status
{
	my ($pid) = @_;
	my $stat = eval { slurp_file("/proc/$pid/stat") } // return;

	return $stat =~ /.*[)] (\S) (\d+)/s;
}

sub _read_process_state
{
	my ($pid) = @_;

	return (_read_process_status($pid))[0] // 'Z';
}

# Sends SIGKILL to all of the node's processes, and starts it again.
sub kill_and_restart
{
	my ($node) = @_;
	my $pid_file = $node->data_dir . '/postmaster.pid';
	my ($postmaster) = slurp_file($pid_file) =~ /\A(\d+)/;

	# A stopped postmaster neither forks nor reaps, so its children stay put.
	kill 'STOP', $postmaster or croak "the server is not running: $!";
	wait_until('the postmaster stops', sub { _read_process_state($postmaster) eq 'T' });
	my @children = grep { ((_read_process_status($_))[1] // 0) == $postmaster }
	  map { m{(\d+)\z} } glob '/proc/[0-9]*';
	kill 'KILL', @children;
	$node->kill9;
	for my $pid ($postmaster, @children)
	{
		wait_until("process $pid ends", sub { _read_process_state($pid) eq 'Z' });
	}

	# Until init reaps the postmaster, its lock files would pass for live.
	unlink $pid_file, $node->host . '/.s.PGSQL.' . $node->port . '.lock';
	$node->start;
	return;
}

1;
