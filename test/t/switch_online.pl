# A schema goes to bwtree and back under load, and no transaction notices.
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(start_statement finish_statement wait_until_blocked);
use BwtreeTest qw(seed_random start_node start_session run_sql start_pgbench wait_for_increase
  wait_for_sql finish_pgbench);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', 'bwtree.max_log_size' => '64kB');
my $methods = <<'SQL';
SELECT string_agg(DISTINCT amname, ' ')
FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am am ON am.oid = relam
WHERE relnamespace::regnamespace::text ~ '^(app|"odd)'
SQL

# Newer releases of pg_dump bracket the dump with a random key.
sub dump_schema
{
	my ($dump, $errors) =
	  run_command([ 'pg_dump', '--schema-only', $node->connstr('postgres') ]);

	is($errors, q{}, 'pg_dump succeeds');
	return $dump =~ s/^\\(?:un)?restrict .*//mgr;
}

sub get_access_method
{
	my ($index) = @_;

	return run_sql($node,
		"SELECT amname FROM pg_class c JOIN pg_am am ON am.oid = relam WHERE c.oid = '$index'::regclass"
	);
}

# Somebody has planted better matches for built-in functions before the install.
# They could not be dropped again if the extension had bound itself to them.
run_sql($node, <<'SQL');
DROP EXTENSION bwtree;
CREATE FUNCTION public.unnest(text[]) RETURNS SETOF text RETURN (1 / 0)::text;
CREATE FUNCTION public.format(text, text, text) RETURNS text RETURN (1 / 0)::text;
CREATE EXTENSION bwtree;
DROP FUNCTION public.unnest, public.format;
SQL
run_sql($node, slurp_file('sql/include/switch_schema.sql'));
run_sql($node, 'CREATE SEQUENCE app.keys START 1000');
my $original = dump_schema();

# Upserts race for two keys that keep disappearing.  The transaction locks a
# partition before its parent, in the order that deadlocks with DROP INDEX.
my $pgbench = start_pgbench(
	$node, <<'SQL',
\set k random(1000, 1001)
INSERT INTO app.plain (k, v) VALUES (:k, 0) ON CONFLICT (k) DO UPDATE SET v = 1;
DELETE FROM app.plain WHERE k = :k;
SELECT 1 / count(*) FROM app.plain WHERE lower(word) = md5('7');
BEGIN;
SELECT count(*) FROM app.low_0 WHERE k = 2;
INSERT INTO app.parted VALUES (nextval('app.keys'), 1, 'new') ON CONFLICT DO NOTHING;
SELECT 1 / count(*) FROM app.parted WHERE k = 7;
COMMIT;
SQL
	qw(--protocol=prepared --client=4 --rate=400 --time=3600), '--random-seed=' . seed_random());

sub switch_all_indexes
{
	my ($target) = @_;

	wait_for_increase($node, 'SELECT last_value FROM app.keys', 40, $pgbench);
	run_sql($node, "SELECT unnest(statements) FROM bwtree_switch_candidates('$target') \\gexec");
	wait_for_increase($node, 'SELECT last_value FROM app.keys', 40, $pgbench);
	return is(run_sql($node, $methods), $target, "every index is a $target");
}

switch_all_indexes('bwtree');
cmp_ok(run_sql($node, 'SELECT count(bwtree_check(indexrelid, true)) FROM bwtree_stat_indexes'),
	'>', 15, 'the indexes built under load pass bwtree_check');
switch_all_indexes('btree');

# pgbench takes this signal to mean that its time is up.
$pgbench->{process}->signal('ALRM');
my $report = finish_pgbench($pgbench);
like($report, qr/^number of failed transactions: 0 /m, 'no transaction failed');
unlike($report, qr/error|abort/i, 'no client aborts during the switches');
my ($processed) = $report =~ /actually processed: (\d+)/;
is(run_sql($node, q{SELECT count(*) FROM app.parted WHERE word = 'new'}),
	$processed, 'each transaction left its row');
is(dump_schema(), $original, 'the schema dump is unchanged after switching to bwtree and back');

# A long transaction holds a partition.  The switch waits, but nobody else does.
my $switch = q{SELECT bwtree_switch_statements('app.parted_k') \gexec};
my $holder = start_session($node);
$holder->query_safe('BEGIN; LOCK app.low_0 IN ACCESS SHARE MODE');

my (undef, undef, $errors) = $node->psql(
	'postgres', "SET lock_timeout = '1s';\n$switch",
	timeout => $PostgreSQL::Test::Utils::timeout_default);
like($errors, qr/could not lock the table of index app.parted_k/,
	'lock_timeout ends the lock attempts of a switch');
is(get_access_method('app.parted_k'), 'btree', 'a timed-out switch leaves the original index');

my $waiting = start_statement($node, "$switch\n");
wait_until_blocked($node, $waiting);
is($holder->query_safe('SELECT count(*) FROM app.parted WHERE k = 7'),
	1, 'the lock holder of a partition can read its parent while a switch waits');
is(run_sql($node, 'SELECT count(*) FROM app.parted WHERE k = 7'), 1,
	'other sessions can read while a switch waits');

# During an attempt, the switch holds the lock that ANALYZE needs, and waits for the holder.
wait_for_sql($node, "SELECT wait_event = 'PgSleep' FROM pg_stat_activity WHERE pid = $waiting->{pid}");
$holder->query_safe('ANALYZE app.parted; COMMIT');
like(
	finish_statement($waiting),
	qr/\A(?:.*NOTICE: .* trying again\n)+\z/,
	'the switch only reports that it waits');
is(get_access_method('app.parted_k'), 'bwtree',
	'a waiting switch completes once the lock is released');

# A cancelled build leaves an invalid index that the next run clears away.
$switch = q{SELECT bwtree_switch_statements('app.plain_partial') \gexec};
$holder->query_safe('BEGIN; LOCK app.plain IN ROW EXCLUSIVE MODE');
$waiting = start_statement($node, "$switch\n");
wait_until_blocked($node, $waiting);
run_sql($node, "SELECT pg_cancel_backend($waiting->{pid})");
like(
	finish_statement($waiting),
	qr/canceling statement.*has no valid replacement/s,
	'the switch step after a cancelled build raises an error');
$holder->query_safe('COMMIT');
is(get_access_method('app.plain_partial'), 'btree', 'a cancelled switch leaves the original index');
run_sql($node, $switch);
is(get_access_method('app.plain_partial'), 'bwtree', 'a switch succeeds after a cancelled one');
is(run_sql($node, q{SELECT count(*) FROM pg_class WHERE relname ~ '^bwtree_(new|old)'}),
	0, 'a repeated switch leaves no intermediate index');

$holder->quit;
done_testing();
