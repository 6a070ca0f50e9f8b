# An index serves reads, inserts and unique checks before its log is replayed, and
# replay proceeds in slices that survive a cancel (I13).  There is no worker until
# the last subtests, so only statements make progress.
use strict;
use warnings FATAL => 'all';

use BwtreeLifecycle qw(start_paused_statement finish_statement disable_pause_point);
use BwtreeReplicas qw(start_primary start_standby catch_up);
use BwtreeTest qw(start_session run_sql get_errors get_index_stat substitute_table wait_until
  assert_matches_heap);
use Test::More;

my $primary = start_primary(
	'primary',
	'bwtree.max_log_size' => '16MB',
	'bwtree.idle_flush_delay' => 0,
	'bwtree.autoprewarm' => 'off',
	max_worker_processes => 0,
	wal_consistency_checking => q{});
my %types = (binary => 'uuid', collated => 'text COLLATE "en_US"', caseless => 'citext');
my @tables = map { "${_}_keys" } sort keys %types;
my $row_count = 9000;

# Rows 1 to 3000 are in a run, and the others in the log.
run_sql($primary, q{CREATE EXTENSION citext; SELECT bwtree_adopt_opclass('citext_ops')});
run_sql($primary, substitute_table("${_}_keys", <<~"SQL")) for sort keys %types;
	CREATE TABLE TAB (id int, k $types{$_});
	CREATE FUNCTION TAB_key(int) RETURNS @{[ $types{$_} =~ s/ .*//r ]} IMMUTABLE
		RETURN md5(\$1::text)::@{[ $types{$_} =~ s/ .*//r ]};
	INSERT INTO TAB SELECT i, TAB_key(i) FROM generate_series(1, 3000) i;
	CREATE UNIQUE INDEX TAB_k ON TAB USING bwtree (k);
	INSERT INTO TAB SELECT i, TAB_key(i) FROM generate_series(3001, $row_count) i;
	SQL
my $standby = start_standby($primary, 'standby');

sub build_lookup
{
	my ($table, $id) = @_;

	return substitute_table($table,
		"SET enable_seqscan = off; SELECT id FROM TAB WHERE k = TAB_key($id)");
}

sub get_backlog
{
	my ($node, $table) = @_;

	return get_index_stat($node, "${table}_k", 'replay_backlog_bytes');
}

# The paused statement has the tree-open lock, so nobody else can replay.
sub pause_replay
{
	my ($node, $table) = @_;

	return start_paused_statement($node, 'apply-slice', build_lookup($table, 1));
}

sub resume_replay
{
	my ($statement) = @_;

	disable_pause_point($statement->{pause_file});
	return finish_statement($statement);
}

sub assert_reads_match_heap
{
	my ($node, $table, $name) = @_;
	my $scanner = substitute_table($table, <<~'SQL');
		SET lock_timeout = 1;
		SELECT compare_with_heap(scan, 'TAB_k', query, scan <> 'Bitmap Index Scan') FROM (VALUES
			('Index Scan', 'SELECT id FROM TAB WHERE k = TAB_key(5)'),
			('Index Scan', 'SELECT id FROM TAB WHERE k = TAB_key(8999)'),
			('Index Scan', 'SELECT id FROM TAB ORDER BY k LIMIT 3'),
			('Index Scan', 'SELECT id FROM TAB ORDER BY k'),
			('Index Only Scan', 'SELECT k FROM TAB WHERE k < TAB_key(2) ORDER BY k DESC'),
			('Bitmap Index Scan', 'SELECT id FROM TAB WHERE k BETWEEN TAB_key(1) AND TAB_key(2)'),
			('Index Scan', 'SELECT id FROM TAB WHERE k IN (TAB_key(7), TAB_key(8000)) ORDER BY k')
		) queries (scan, query)
		SQL
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(get_errors($node, $scanner), q{}, "scans of $table match the heap $name");
}

$primary->restart;
for my $table (@tables)
{
	subtest "$table before its log is replayed" => sub {
		my $log_bytes = get_index_stat($primary, "${table}_k", 'log_bytes');
		my $insert = substitute_table($table,
			'SET lock_timeout = 1; INSERT INTO TAB SELECT i, TAB_key(i) FROM generate_series');
		my $replay = pause_replay($primary, $table);

		assert_reads_match_heap($primary, $table, 'while replay is paused');
		like(get_errors($primary, "$insert($_, $_) i"), qr/23505/, "key $_ is found to be a duplicate")
		  for 5, 8999;
		is(get_errors($primary, "$insert(8999, 9002) i ON CONFLICT DO NOTHING"),
			q{}, 'new keys are accepted');
		is(run_sql($primary, build_lookup($table, 9002)), 9002, 'a new key is found');
		is(resume_replay($replay), q{}, 'the paused lookup succeeds');

		my $backlog = get_backlog($primary, $table);
		cmp_ok($backlog, '>', $log_bytes * 0.7, 'one lookup replays little of the log');
		for my $point (qw(apply-slice log-scan))
		{
			my $previous_backlog = $backlog;

			like(
				get_errors($primary,
					"SET bwtree.test_cancel_at = '$point';" . build_lookup($table, 8999)),
				qr/canceling statement/, "a lookup is cancelled at $point");
			$backlog = get_backlog($primary, $table);
			cmp_ok($backlog, '<', $previous_backlog, "a cancel at $point keeps the progress");
		}

		is(run_sql($primary, substitute_table($table, <<~'SQL')), 9002, 'many lookups succeed');
			SET enable_seqscan = off;
			SELECT count((SELECT id FROM TAB WHERE k = TAB_key(i))) FROM generate_series(1, 9002) i
			SQL
		is(get_index_stat($primary, "${table}_k", 'replay_backlog_bytes, tree_opens, log_scans < 200'),
			'0|1|t', 'the lookups finish the replay of one tree, and then stop scanning the log');
	};

	subtest "$table on a standby" => sub {
		catch_up($primary, $standby);
		my $replay = pause_replay($standby, $table);

		assert_reads_match_heap($standby, $table, 'while replay is paused');
		my $scan_count = get_index_stat($standby, "${table}_k", 'log_scans');
		is(run_sql($standby, substitute_table($table, <<~'SQL')), 1000, 'a nested loop succeeds');
			SET enable_seqscan = off;
			SELECT count((SELECT id FROM TAB WHERE k = TAB_key(i))) FROM generate_series(8001, 9000) i
			SQL
		cmp_ok(get_index_stat($standby, "${table}_k", 'log_scans') - $scan_count,
			'<', 200, 'a nested loop scans the log a bounded number of times');
		resume_replay($replay);
	};
}

subtest 'a statement with many keys' => sub {
	my $keys = 'SELECT collated_keys_key(i) FROM generate_series(30, 9030, 150) i';

	$primary->restart;
	my $replay = pause_replay($primary, 'collated_keys');

	assert_matches_heap($primary, 'collated_keys_k',
		"SELECT id FROM collated_keys WHERE k = ANY (ARRAY($keys)) ORDER BY k",
		row_count => 60);
	is(run_sql($primary, <<~"SQL"), 1, 'a multi-row insert finds all duplicates');
		BEGIN;
		WITH inserted AS (INSERT INTO collated_keys (k) $keys ON CONFLICT DO NOTHING RETURNING k)
		SELECT count(*) FROM inserted;
		ROLLBACK;
		SQL
	cmp_ok(get_index_stat($primary, 'collated_keys_k', 'log_scans'),
		'<', 12, 'neither statement scans the log for each key');
	resume_replay($replay);
};

subtest 'a flush frees the log during a scan of it' => sub {
	$primary->restart;
	for my $case ([ 'binary_keys', 'log-scan' ], [ 'collated_keys', 'log-scanned' ])
	{
		my ($table, $point) = @{$case};
		my $lookup = start_paused_statement($primary, $point, build_lookup($table, 8999) . " \\gset\n");

		# The second flush reuses the log's pages.
		run_sql($primary, substitute_table($table, <<~'SQL'));
			SELECT bwtree_compact('TAB_k');
			INSERT INTO TAB SELECT i, TAB_key(i) FROM generate_series(10001, 16000) i;
			SELECT bwtree_compact('TAB_k');
			SQL
		is(resume_replay($lookup), q{}, "a lookup that paused at $point finds its row");
		is(get_index_stat($primary, "${table}_k", 'replay_backlog_bytes, tree_opens'),
			'0|1', 'the flush ends the replay, and the tree stays');
		catch_up($primary, $standby);
		assert_reads_match_heap($_, $table, 'after the flush') for $primary, $standby;
	}
};

subtest 'bwtree_prewarm applies the log first' => sub {
	$standby->restart;
	run_sql($standby, q{SELECT bwtree_prewarm('caseless_keys_k')});
	is(run_sql($standby, q{SELECT count(*) FROM bwtree_nodes('caseless_keys_k') WHERE state = 'partial'}),
		0, 'every leaf is complete');
};

subtest 'the worker replays on a standby, and flushes on a primary' => sub {
	for my $node ($standby, $primary)
	{
		$node->append_conf('postgresql.conf', 'max_worker_processes = 8');
		$node->restart;
		run_sql($node, build_lookup('caseless_keys', 1));
		wait_until('the log is replayed', sub { get_backlog($node, 'caseless_keys') == 0 });
		assert_reads_match_heap($node, 'caseless_keys', 'after replay by the worker');
		is(get_index_stat($node, 'caseless_keys_k', 'log_scans, runs'),
			$node == $standby ? '1|1' : '1|2',
			'only the first lookup scans the log on node ' . $node->name);
	}
};

subtest 'promotion keeps the tree' => sub {
	my $insert = 'INSERT INTO caseless_keys SELECT i, caseless_keys_key(i) FROM generate_series';

	run_sql($standby, q{SELECT bwtree_prewarm('caseless_keys_k')});
	catch_up($primary, $standby, "$insert(20001, 22000) i");

	# This lookup reads the metapage before a VACUUM, and continues after the promotion.
	run_sql($standby, q{SELECT bwtree_prewarm('binary_keys_k')});
	catch_up($primary, $standby, <<~'SQL');
		DELETE FROM binary_keys WHERE id = 5;
		INSERT INTO binary_keys VALUES (0, binary_keys_key(0));
		SELECT bwtree_compact('binary_keys_k');
		SQL
	my $lookup = start_paused_statement($standby, 'open-meta-read', build_lookup('binary_keys', 1));
	catch_up($primary, $standby, 'VACUUM (INDEX_CLEANUP ON) binary_keys');
	$standby->promote;
	resume_replay($lookup);
	is(get_index_stat($standby, 'binary_keys_k', 'tree_opens'), 2,
		'a tree from before the last VACUUM does not survive the promotion');

	like(get_errors($standby, "$insert(22000, 22000) i"),
		qr/23505/, 'a key that the complete leaves lack is found to be a duplicate');
	assert_reads_match_heap($standby, 'caseless_keys', 'after promotion');
	is(get_index_stat($standby, 'caseless_keys_k', 'tree_opens'), 1, 'no new tree is opened');
};

done_testing();
