# The prewarm worker blocks no DDL, and copes with locks, errors, changed indexes
# and a lack of worker slots.
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(disable_pause_point);
use BwtreePrewarm qw(start_prewarm_node read_saved_file read_log wait_for_message start_server
  wait_until_warm restart_and_pause set_parameter build_table probe_range);
use BwtreeTest qw(wait_for_sql run_sql get_errors);
use Test::More;

my $node = start_prewarm_node('worker', max_prepared_transactions => 1);
my $worker = q{pg_stat_activity WHERE backend_type = 'bwtree prewarm worker'};

sub probe_table
{
	my ($table, $database) = @_;

	return probe_range($node, $table, 1000, 2000, $database);
}

run_sql($node, build_table('item', 3000) . 'CREATE ROLE tenant');
run_sql($node, 'CREATE DATABASE other TEMPLATE postgres OWNER tenant STRATEGY file_copy');

# Databases are warmed in the order in which their indexes were first used.
$node->restart;
probe_table('item', $_) for qw(other postgres);
my $pause_file = restart_and_pause($node);
is(run_sql($node, "SELECT datname FROM $worker"), 'other', 'one worker runs at a time');
is(get_errors($node, 'SET ROLE tenant; DROP DATABASE other (FORCE)'),
	q{}, 'the worker does not block DROP DATABASE by an owner who may not signal it');
wait_for_sql($node, "SELECT datname = 'postgres' FROM $worker");
is(get_errors($node, 'CREATE DATABASE copied TEMPLATE postgres STRATEGY file_copy', 'template1'),
	q{}, 'the worker does not block CREATE DATABASE');
disable_pause_point($pause_file);
wait_until_warm($node);
is(probe_table('item'), 'cached', 'a new worker finishes for one that was terminated');
unlike(read_log($node), qr/does not exist/, 'no worker is started for a dropped database');

# The comparator raises an error in a process without a client.
run_sql($node, join(q{}, map { build_table($_, 3000) } qw(locked rebuilt dropped)) . <<~'SQL');
	CREATE FUNCTION compare_keys(a text, b text) RETURNS int LANGUAGE plpgsql AS $$
	BEGIN
		IF current_setting('application_name') = '' THEN
			RAISE 'comparator called as %', current_user;
		END IF;
		RETURN pg_catalog.bttextcmp(a, b);
	END $$;
	CREATE OPERATOR CLASS failing_ops FOR TYPE text USING bwtree AS
		OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
		FUNCTION 1 compare_keys(text, text);
	CREATE TABLE failing AS SELECT 'failing' || substr(key, 5) AS key FROM item;
	CREATE INDEX failing_key ON failing USING bwtree (key failing_ops);
	ALTER TABLE failing OWNER TO tenant;
	SQL
probe_table($_) for qw(failing locked rebuilt dropped);
run_sql($node, q{BEGIN; LOCK TABLE locked; PREPARE TRANSACTION 'lock'});

# The file is now older than the DDL, as after a crash.
$pause_file = restart_and_pause($node);
run_sql($node, 'REINDEX INDEX rebuilt_key; DROP TABLE dropped');
disable_pause_point($pause_file);
wait_for_sql($node, "SELECT state = 'idle' FROM $worker");
is(run_sql($node, 'SELECT count(*) FROM pg_locks WHERE NOT granted'), 0,
	'the worker does not queue for a lock');
run_sql($node, q{ROLLBACK PREPARED 'lock'});
wait_until_warm($node);
is_deeply(
	[ read_log($node) =~ /ERROR: +(.*)/g ],
	['comparator called as tenant'],
	'the only error is from the comparator, which runs as the owner of its index');
is(probe_table('locked'), 'cached', 'an index is warmed once its lock is released');
is(probe_table('item'), 'cached', 'an error in one index does not affect another');
is(probe_table('rebuilt'), 'cold', 'the ranges of a rebuilt index are ignored');
run_sql($node, 'DROP TABLE failing');

# The shutdown during the first attempt is clean, so it does not count.
$pause_file = restart_and_pause($node, $_) for qw(fast fast immediate immediate);
unlike(read_saved_file($node), qr/dropped_|failing_/, 'a save omits dropped indexes');
$node->stop('immediate');
disable_pause_point($pause_file);
start_server($node);
wait_for_message($node, qr/skipping bwtree autoprewarm/);
is(probe_table('item'), 'cold', 'warming is skipped after three attempts that ended in a crash');

# The two launchers take both slots.
set_parameter($node, 'max_worker_processes', 2);
$node->stop;
my $contents = read_saved_file($node);
start_server($node);
wait_for_message($node, qr/waiting for a background worker slot/);
is(probe_table('item'), 'cold', 'without a worker slot, queries load the cache');
$node->stop;
ok(read_saved_file($node) eq $contents, 'a shutdown while waiting for a slot keeps the file');

done_testing();
