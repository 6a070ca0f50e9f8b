# Builds psql scripts that show whether an insert conflicts with a serializable read.
#
# The reader also writes the table "guard", and is then prepared.  The writer reads
# "guard", so its insert completes a write skew, and fails, exactly if it conflicts with
# the reader's predicate locks.  It rolls back, so one reader serves many inserts.
package BwtreeSerializable;

use strict;
use warnings FATAL => 'all';

use BwtreeTest qw(start_node run_sql);
use Carp qw(croak);
use Exporter qw(import);
use PostgreSQL::Test::Utils ();

our @EXPORT_OK = qw(
  start_serializable_node make_reader_sql make_probe_sql make_restart_guard_sql run_script
);

# Like start_node().  Locks are not promoted, since one on the table would hide the index's.
sub start_serializable_node
{
	my ($name, %settings) = @_;
	my $node = start_node(
		$name,
		max_prepared_transactions => 4,
		max_pred_locks_per_transaction => 64,
		max_pred_locks_per_relation => 100_000,
		enable_seqscan => 'off',
		jit => 'off',
		autovacuum => 'off',
		log_min_messages => 'log',
		%settings);

	run_sql($node, 'CREATE TABLE guard (); CREATE TABLE restart_guard ()');
	return $node;
}

# Returns a script that runs READ_SQL in the prepared transaction "reader".
sub make_reader_sql
{
	my ($read_sql) = @_;

	return <<~"SQL";
		BEGIN ISOLATION LEVEL SERIALIZABLE;
		\\o /dev/null
		$read_sql;
		\\o
		INSERT INTO guard DEFAULT VALUES;
		PREPARE TRANSACTION 'reader';
		SQL
}

# After a restart, the server fails any read of a prepared transaction's writes.  So
# this prepares the transaction "guard", and probes must read "restart_guard" instead.
sub make_restart_guard_sql
{
	return <<~'SQL';
		BEGIN ISOLATION LEVEL SERIALIZABLE;
		INSERT INTO restart_guard DEFAULT VALUES;
		PREPARE TRANSACTION 'guard';
		SQL
}

# Returns a script that prints LABEL and the SQLSTATE of SQL: 40001 after a conflict.
sub make_probe_sql
{
	my ($label, $sql, $guard_table) = @_;

	$guard_table //= 'guard';
	return <<~"SQL";
		BEGIN ISOLATION LEVEL SERIALIZABLE \\; SELECT FROM $guard_table \\g /dev/null
		$sql \\g /dev/null
		\\echo $label :SQLSTATE
		ROLLBACK;
		SQL
}

# Runs SCRIPT, each of whose output lines is a label, a space and a value.  Returns them
# as a hash reference.  Dies on any error but a serialization failure.
sub run_script
{
	my ($node, $script) = @_;
	my (undef, $output, $errors) = $node->psql(
		'postgres', "\\set VERBOSITY terse\n$script",
		on_error_stop => 0,
		timeout => $PostgreSQL::Test::Utils::timeout_default);
	my @unexpected_errors = grep { !/could not serialize access/ } split /\n/, $errors;

	croak "script failed: $unexpected_errors[0]" if @unexpected_errors;
	return { $output =~ /^(\S+) (.*)$/mg };
}

1;
