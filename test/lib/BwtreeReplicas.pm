# What the tests of standbys, backups and replication share: one table, a
# workload for it, and a comparison of its indexes with its heap.
package BwtreeReplicas;

use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(wait_for_worker_snapshots);
use BwtreeTest qw(start_node start_session wait_for_sql try_sql start_pgbench wait_for_increase
  finish_pgbench);
use Exporter qw(import);
use PostgreSQL::Test::Cluster;
use Test::More;

our @EXPORT_OK = qw(
  start_primary copy_node start_standby catch_up build_item_insert assert_items_valid
  start_write_workload wait_for_workload_rows stop_write_workload build_cursor_setup
  open_cursors reuse_tids finish_cursors
);

# item_key is ordered by its bytes and item_tag by a comparator.  Every write
# takes a new version, so an entry that outlives its row matches no later one.
my $schema = <<~'SQL';
	CREATE SEQUENCE versions;
	CREATE TABLE item (
		key int NOT NULL,
		version bigint DEFAULT nextval('versions'),
		tag text COLLATE "en_US" DEFAULT md5(currval('versions')::text)
	) WITH (vacuum_truncate = off);
	CREATE UNIQUE INDEX item_key ON item USING bwtree (key) INCLUDE (version);
	CREATE INDEX item_tag ON item USING bwtree (tag);
	CREATE TABLE workload_control (running bool);

	-- Returns how many rows are in the range, if every kind of scan finds them.
	CREATE FUNCTION verify_items(low int = 0, high int = 2147483647) RETURNS bigint
	LANGUAGE plpgsql AS $$
	DECLARE
		keys text := format('FROM item WHERE key BETWEEN %s AND %s ORDER BY key', low, high);
		tags text := $q$FROM item WHERE tag >= 'e' ORDER BY tag$q$;
	BEGIN
		PERFORM compare_with_heap('Index Only Scan', 'item_key', 'SELECT key, version ' || keys),
			compare_with_heap('Index Only Scan', 'item_key', 'SELECT key, version ' || keys || ' DESC'),
			compare_with_heap('Bitmap Index Scan', 'item_key', 'SELECT * ' || keys),
			compare_with_heap('Index Scan', 'item_tag', 'SELECT * ' || tags || ' DESC'),
			compare_with_heap('Index Only Scan', 'item_tag', 'SELECT tag ' || tags);
		RETURN compare_with_heap('Index Scan', 'item_key', 'SELECT ctid, * ' || keys);
	END $$;
	SQL

# start_primary(NAME, SETTING => VALUE, ...) returns a node with the table.
sub start_primary
{
	my ($name, %settings) = @_;
	my $node = start_node(
		$name,
		init => { allows_streaming => 1 },
		'bwtree.max_log_size' => '64kB',
		autovacuum => 'off',
		jit => 'off',
		max_connections => 20,
		shared_buffers => '32MB',
		wal_keep_size => '1GB',
		wal_receiver_status_interval => '1s',
		wal_retrieve_retry_interval => '50ms',
		%settings);

	$node->safe_psql('postgres', $schema);
	return $node;
}

# copy_node(SOURCE, NAME, SETTING => VALUE, ...) returns a stopped node made by
# pg_basebackup.  The setting "init" holds arguments for init_from_backup.
sub copy_node
{
	my ($source, $name, %settings) = @_;
	my $init = delete $settings{init} // {};
	my $node = PostgreSQL::Test::Cluster->new($name);

	$source->backup($name);
	$node->init_from_backup($source, $name, %{$init});
	$node->append_conf('postgresql.conf', "$_ = '$settings{$_}'")
	  for sort keys %settings;
	return $node;
}

# On a standby each transaction has one snapshot, which verify_items() relies on.
sub start_standby
{
	my ($primary, $name, %settings) = @_;
	my $node = copy_node(
		$primary, $name,
		init => { has_streaming => 1 },
		default_transaction_isolation => 'repeatable read',
		%settings);

	$node->start;
	return $node;
}

# Runs any statements on the primary, then waits for all its WAL to be replayed.
# The message's commit flushes what came before, such as the WAL of a VACUUM.
sub catch_up
{
	my ($primary, $standby, $statements) = @_;
	my ($lsn) = $primary->safe_psql('postgres',
		($statements // q{}) . q{; SELECT pg_logical_emit_message(true, '', '')})
	  =~ /(\S+)\z/;

	return wait_for_sql($standby, "SELECT pg_last_wal_replay_lsn() > '$lsn'");
}

# The statement that inserts a range of keys.
sub build_item_insert
{
	my ($low, $high) = @_;

	return "INSERT INTO item (key) SELECT generate_series($low, $high);";
}

# One test: both indexes pass bwtree_check and lead to exactly ROW_COUNT rows.
sub assert_items_valid
{
	my ($node, $row_count, $name, $database) = @_;
	my ($count, $error) = try_sql($node,
		q{SELECT verify_items() FROM bwtree_check('item_key', true) k, bwtree_check('item_tag', true) t},
		$database);
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is("$count$error", $row_count, $name);
}

# Rewrites and deletes keys up to 3000, with flushes, merges and VACUUMs, until
# stop_write_workload() makes the clients fail.
sub start_write_workload
{
	my ($node, $seed) = @_;
	my $script = <<~'PGBENCH';
		SELECT running FROM workload_control \gset
		\set low random(1, 2900)
		\set action random(1, 60)
		\if :action = 1
		VACUUM (INDEX_CLEANUP ON, SKIP_LOCKED) item;
		\elif :action <= 12
		DELETE FROM item WHERE key BETWEEN :low AND :low + 100;
		\else
		BEGIN;
		INSERT INTO item (key) SELECT generate_series(:low, :low + 100)
			ON CONFLICT (key) DO UPDATE SET version = excluded.version, tag = excluded.tag;
		\if :action <= 18
		ROLLBACK;
		\else
		COMMIT;
		\endif
		\endif
		PGBENCH

	$node->safe_psql('postgres', 'INSERT INTO workload_control VALUES (true)');
	return {
		node => $node,
		pgbench => start_pgbench(
			$node, $script,
			qw(--client=2 --time=600 --rate=300 --max-tries=100),
			"--random-seed=$seed")
	};
}

# Waits until the workload has written ROWS more rows.
sub wait_for_workload_rows
{
	my ($workload, $rows) = @_;

	return wait_for_increase($workload->{node}, 'SELECT last_value FROM versions', $rows);
}

# One test: the workload met no error.  Returns the number of rows that it left.
sub stop_write_workload
{
	my ($workload) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$workload->{node}->safe_psql('postgres', 'DELETE FROM workload_control');
	unlike(finish_pgbench($workload->{pgbench}),
		qr/ERROR|FATAL|PANIC|died/, 'no statement of the write workload fails');
	return $workload->{node}->safe_psql('postgres', 'SELECT count(key + 0) FROM item');
}

# The statements that leave every tenth key up to 6000 alive among dead ones.
# Negative keys keep the two kinds on separate heap pages, because a cursor pins
# its page, and replay could not prune or freeze that.  Their last page also gets
# dead rows, so their tags sort last, where no paused cursor stands.
sub build_cursor_setup
{
	return <<~'SQL';
		TRUNCATE item;
		INSERT INTO item (key) SELECT generate_series(10, 6000, 10);
		INSERT INTO item (key, tag) SELECT k, 'z' || left(md5(k::text), 31)
			FROM generate_series(-200, -1) k;
		VACUUM (FREEZE) item;
		INSERT INTO item (key) SELECT k FROM generate_series(1, 6000) k WHERE k % 10 <> 0;
		DELETE FROM item WHERE key > 0 AND key % 10 <> 0;
		SQL
}

# Opens cursors of several kinds in one transaction, and moves all but one.
sub open_cursors
{
	my ($node) = @_;
	my $session = start_session($node);
	my $keys = 'FROM item WHERE key > 0 ORDER BY key';
	my @cursors = (
		[ 'Index Scan', 'item_key', "SELECT * $keys", 1 ],
		[ 'Index Scan', 'item_key', "SELECT * $keys DESC", 300 ],
		[ 'Index Only Scan', 'item_key', "SELECT key, version $keys", 1 ],
		[ 'Index Only Scan', 'item_key', "SELECT key, version $keys DESC", 300 ],
		[ 'Index Only Scan', 'item_tag', 'SELECT tag FROM item ORDER BY tag', 5 ],
		[ 'Index Only Scan', 'item_key', "SELECT version $keys", 0 ]);
	my @states;

	$session->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ');
	for my $number (0 .. $#cursors)
	{
		my ($plan, $index, $query, $fetch) = @{ $cursors[$number] };
		my $expected =
		  $session->query_safe("SELECT force_plan('Seq Scan', NULL, '$query') \\gexec\n");

		$session->query_safe("SELECT force_plan('$plan', '$index', '$query');"
			  . "DECLARE c$number SCROLL CURSOR FOR $query");
		push @states,
		  {
			name => "a paused cursor's $plan matches the heap: $query",
			expected => [ split /\n/, $expected ],
			got => [ $fetch ? split /\n/, $session->query_safe("FETCH $fetch c$number") : () ]
		  };
	}
	return { session => $session, states => \@states };
}

# One test: VACUUM frees the dead rows' TIDs and other keys take them.  Merges
# then replace every page of the indexes.
sub reuse_tids
{
	my ($node) = @_;
	my $size = q{SELECT pg_relation_size('item')};
	my $before = $node->safe_psql('postgres', $size);
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	wait_for_worker_snapshots($node);
	$node->safe_psql('postgres', <<~'SQL');
		VACUUM (INDEX_CLEANUP ON) item;
		INSERT INTO item (key) SELECT k FROM generate_series(5000, 1, -1) k WHERE k % 10 <> 0;
		SELECT bwtree_compact('item_key'), bwtree_compact('item_tag');
		SQL
	return is($node->safe_psql('postgres', $size), $before,
		'inserts after VACUUM reuse the TIDs of dead rows');
}

# One test for each cursor, which is read to its end and back.
sub finish_cursors
{
	my ($cursors) = @_;
	my $session = $cursors->{session};
	my $number = 0;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	for my $state (@{ $cursors->{states} })
	{
		my $cursor = 'c' . $number++;
		my $rest = $session->query_safe("FETCH ALL $cursor; FETCH BACKWARD ALL $cursor");

		is_deeply(
			[ @{ $state->{got} }, split /\n/, $rest ],
			[ @{ $state->{expected} }, reverse @{ $state->{expected} } ],
			$state->{name});
	}
	$session->quit;
	return;
}

1;
