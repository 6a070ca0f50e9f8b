# Whole databases are copied, moved, dropped and restored, and thousands of
# files come and go.  A cached tree must serve only its own file (I13).
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(create_verifier assert_table_valid crash_and_restart);
use BwtreeTest qw(start_node start_session wait_for_sql get_errors);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node(
	'databases',
	wal_level => 'replica',
	autovacuum => 'off',
	'bwtree.autoprewarm' => 'off',
	allow_in_place_tablespaces => 'on',
	max_locks_per_transaction => 10);
my $create = 'CREATE TABLE t (k int); CREATE INDEX t_k ON t USING bwtree (k);';
my $cache_use = 'used_bytes - garbage_bytes';

sub add_rows
{
	my ($database, $first, $rows) = @_;

	return $node->safe_psql($database,
		"INSERT INTO t SELECT $first + i FROM generate_series(1, $rows) i");
}

# One test: some SQL frees a tree of 50,000 entries.
sub assert_frees_tree
{
	my ($sql, $name) = @_;
	my $query = "SELECT $cache_use FROM bwtree_stat_cache";
	my $before = $node->safe_psql('postgres', $query);

	return cmp_ok($before - $node->safe_psql('postgres', "$sql; $query"),
		'>', 250_000, $name);
}

create_verifier($node);
$node->safe_psql('postgres', q{CREATE TABLESPACE other LOCATION ''; CREATE DATABASE origin});
$node->safe_psql('origin', "CREATE EXTENSION bwtree; $create");
create_verifier($node, 'origin');
add_rows('origin', 0, 100);

# Each copy has the file name and build id of the one that was dropped before.
for my $strategy (qw(wal_log file_copy wal_log))
{
	$node->safe_psql('postgres', "DROP DATABASE IF EXISTS repeated;
		CREATE DATABASE repeated TEMPLATE origin STRATEGY $strategy OID 100000");
	assert_table_valid($node, 'repeated.t', 100, "a $strategy copy begins as its template");
	add_rows('repeated', 1000 * length $strategy, 50);
	assert_table_valid($node, 'repeated.t', 150, "a $strategy copy accepts inserts");
}
assert_table_valid($node, 'origin.t', 100, 'inserts into its copies leave a template unchanged');

add_rows('repeated', 0, 50_000);
assert_frees_tree('DROP DATABASE repeated', 'DROP DATABASE frees its trees');

# Moving back brings a file that has grown to a name that was cached before.
$node->safe_psql('postgres', 'CREATE DATABASE moved TEMPLATE origin');
add_rows('moved', 1000, 50_000);
assert_frees_tree('ALTER DATABASE moved SET TABLESPACE other',
	'ALTER DATABASE SET TABLESPACE frees its trees');
add_rows('moved', 0, 100);
$node->safe_psql('postgres', 'ALTER DATABASE moved SET TABLESPACE pg_default');
add_rows('moved', 0, 100);
assert_table_valid($node, 'moved.t', 50_300,
	'an index is valid after its database moves to a tablespace and back');

for my $strategy (qw(wal_log file_copy))
{
	$node->safe_psql('postgres', "CREATE DATABASE $strategy TEMPLATE origin STRATEGY $strategy");
	add_rows($strategy, 1000, 50);
}
crash_and_restart($node);
assert_table_valid($node, "$_.t", 150, "the index of the $_ copy is valid after a crash")
  for qw(wal_log file_copy);
assert_table_valid($node, 'moved.t', 50_300,
	'the index of a moved database is valid after a crash');

# The extension lives in a schema that is not on the restoring session's path.
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
my $definitions = q{SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1};
$node->safe_psql('origin', <<~'SQL');
	CREATE SCHEMA "Odd one";
	ALTER EXTENSION bwtree SET SCHEMA "Odd one";
	ALTER FUNCTION verify_table SET search_path = public, "Odd one";
	CREATE UNIQUE INDEX ON t USING bwtree (k DESC) WITH (max_log_size = 128, no_slowdown);
	CREATE INDEX ON t USING bwtree ((k::text) "Odd one".text_pattern_ops) INCLUDE (k) WHERE k > 5;
	CREATE DATABASE restored;
	SQL
command_ok([ 'pg_dump', '-Fc', '-f', $dump, $node->connstr('origin') ],
	'pg_dump dumps a relocated extension');
command_ok([ 'pg_restore', '--exit-on-error', '-d', $node->connstr('restored'), $dump ],
	'pg_restore restores a relocated extension');
is($node->safe_psql('restored', $definitions),
	$node->safe_psql('origin', $definitions), 'the indexes are restored as they were');
add_rows('restored', 1000, 50);
assert_table_valid($node, 'restored.t', 150, 'the restored indexes accept inserts');

# More files than the registry has entries pass by, while a session is idle.
# VACUUM leaves its index without a tree, so that its entry is given away.
my $idle = start_session($node);
$idle->query_safe("$create INSERT INTO t VALUES (1), (2); DELETE FROM t WHERE k = 1");
$idle->query_safe('VACUUM (INDEX_CLEANUP ON, TRUNCATE OFF) t');
$idle->query_safe('SELECT count(*) FROM bwtree_stat_indexes');
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE truncated (k int);
	SELECT 'CREATE INDEX ON truncated USING bwtree (k)' FROM generate_series(1, 10) \gexec
	DO $$ BEGIN
		FOR i IN 1 .. 100 LOOP
			TRUNCATE truncated;
			INSERT INTO truncated VALUES (i);
			COMMIT;
		END LOOP;
	END $$;
	SQL
is($idle->query_safe(q{INSERT INTO t VALUES (3); SELECT verify_table('t')}),
	2, 'a handle outlives its registry entry');
$idle->quit;
assert_table_valid($node, 'truncated', 1, 'a reused registry entry serves its new file');

# Temporary trees end with their session.
my $baseline = $node->safe_psql('postgres', "SELECT $cache_use FROM bwtree_stat_cache");
is( $node->safe_psql('postgres', ($create =~ s/TABLE/TEMP TABLE/r) . "
		INSERT INTO t SELECT generate_series(1, 50000);
		SELECT $cache_use > $baseline + 250000 FROM bwtree_stat_cache"),
	't', 'a temporary index has a tree');
wait_for_sql($node, "SELECT $cache_use < $baseline + 100000 FROM bwtree_stat_cache");

$node->append_conf('postgresql.conf', 'max_locks_per_transaction = 512');
$node->restart;
is( $node->safe_psql('postgres',
	<<~'SQL'), 2000, 'one transaction creates and fills 2,000 indexes');
	DO $$ BEGIN
		FOR i IN 1 .. 2000 LOOP
			EXECUTE format('CREATE TABLE many_%s (k int);
				CREATE INDEX ON many_%1$s USING bwtree (k);
				INSERT INTO many_%1$s VALUES (%1$s)', i);
		END LOOP;
	END $$;
	SELECT count(*) FROM bwtree_stat_indexes WHERE relname LIKE 'many%' AND log_bytes > 0;
	SQL

$node->append_conf('postgresql.conf', 'max_locks_per_transaction = 10');
$node->restart;
is($node->safe_psql('postgres', 'SELECT count(runs) > 2000 FROM bwtree_stat_indexes'),
	't', 'the view lists more indexes than the registry holds');

$node->append_conf('postgresql.conf', 'max_locks_per_transaction = 512');
$node->restart;
assert_table_valid($node, "many_$_", 1, "many_$_ has its row") for 1, 1000, 2000;
is(get_errors($node, 'SET client_min_messages = warning; DROP EXTENSION bwtree CASCADE'),
	q{}, 'DROP EXTENSION CASCADE drops 2,000 indexes');
$node->safe_psql('postgres', 'CREATE EXTENSION bwtree');
cmp_ok($node->safe_psql('postgres', "SELECT $cache_use FROM bwtree_stat_cache"),
	'<', 500_000, 'DROP EXTENSION CASCADE frees the trees of its indexes');

done_testing();
