# The jobs of the clients that track no expected rows.  Each check raises an error
# if an index disagrees with the heap or the expected rows.
package Soak::Jobs;

use strict;
use warnings FATAL => 'all';

use Differential::Random qw(pick_integer draw_boolean pick_one pick_weighted);
use Exporter qw(import);
use Soak::Transaction;

our @EXPORT_OK = qw(
  build_scan_job build_ddl_job build_scratch_job build_vacuum_job build_interrupt_job
  build_worker_slot_job build_flush_delay_job build_table_audit build_audit_script
  build_check build_scan_arguments pick_scan_type
);

my @scans = ('Index Scan', 'Index Only Scan', 'Bitmap Index Scan');
my %indexes = (
	item => [qw(item_key item_tag)],
	hot => [qw(hot_key hot_hits)],
	rewritten => [qw(rewritten_key rewritten_value)],
	scratch => [qw(scratch_id scratch_code)],
	churn => [qw(churn_key churn_version)],
	long_log => ['long_log_key'],
	cache_filler => ['cache_filler_pad']);

sub pick_scan_type
{
	return pick_one(@scans);
}

# A transaction that makes the calls under one snapshot.
sub build_check
{
	my ($table, @calls) = @_;

	return "BEGIN ISOLATION LEVEL REPEATABLE READ;\nLOCK $table IN ACCESS SHARE MODE;\n"
	  . join(q{}, map { "CALL run_unless_rebuilt('$table', \$call\$SELECT $_\$call\$);\n" } @calls)
	  . "COMMIT;\n";
}

# The scan type, index pattern and query for compare_with_heap().  The query has
# all columns, unless the index is to supply them.  REINDEX CONCURRENTLY adds a
# suffix to the name of an index, possibly between planning and EXPLAIN's output.
sub build_scan_arguments
{
	my ($scan, $index, $columns, $rest) = @_;

	return sprintf q{'%s', '%s(_cc.*)?', $$SELECT %s %s%s$$}, $scan, $index,
	  $scan eq 'Index Only Scan' ? $columns : 'ctid, *', $rest, pick_one(q{}, ' DESC');
}

sub _build_item_scan_arguments
{
	my ($scan) = @_;
	my $low = pick_integer(0, $Soak::Transaction::keys);
	my $high = $low + pick_weighted(2 => 0, 5 => 100, 2 => 2000);
	my $list = join ', ', map { pick_integer(0, $Soak::Transaction::keys) } 1 .. 30;
	my $tag = sprintf '%02x', pick_integer(0, 255);

	return build_scan_arguments($scan, 'item_tag', 'tag',
		"FROM item WHERE tag BETWEEN '$tag' AND '${tag}g' ORDER BY tag")
	  if draw_boolean(0.3);
	return build_scan_arguments($scan, 'item_key', 'key, version',
		    'FROM item WHERE '
		  . pick_weighted(3 => "key BETWEEN $low AND $high", 1 => "key IN ($list)")
		  . ' ORDER BY key');
}

sub _build_parallel_check
{
	my $settings = join q{},
	  map { "SET LOCAL $_ = 0;\n" }
	  qw(parallel_setup_cost parallel_tuple_cost min_parallel_index_scan_size
	  min_parallel_table_scan_size);

	return build_check('item', "check_expected_rows('Index Only Scan')") =~
	  s/\n/\nSET LOCAL max_parallel_workers_per_gather = 2;\n$settings/r;
}

sub build_scan_job
{
	my $scan = pick_scan_type();
	my $ordered_scan = pick_one(@scans[ 0, 1 ]);
	my $byte = sprintf '%02x', pick_integer(0, 255);
	my $job = pick_weighted(
		20 => [ lc $scan,
			build_check('item', 'compare_with_heap(' . _build_item_scan_arguments($scan) . ')') ],
		2 => [ 'cursor', build_check('item',
			'check_cursor(' . _build_item_scan_arguments($ordered_scan) . ', 0.3)') ],
		2 => [ 'expected rows check', build_check('item', "check_expected_rows('$scan')") ],
		1 => [ 'parallel scan', _build_parallel_check() ],
		3 => [ 'hot key check', build_check('hot', 'check_hot()') ],
		2 => [
			lc $scan,
			build_check('scratch', 'compare_with_heap('
				  . build_scan_arguments($scan, 'scratch_code', 'code',
					"FROM scratch WHERE code < '0${byte}@{[ 0 x 29 ]}' ORDER BY code")
				  . ')')
		],
		2 => [
			lc $scan,
			build_check('cache_filler', 'compare_with_heap('
				  . build_scan_arguments($scan, 'cache_filler_pad', 'pad',
					"FROM cache_filler WHERE pad BETWEEN '\\x$byte' AND '\\x${byte}80' ORDER BY pad")
				  . ')')
		],
		1 => [ 'prewarm', build_check('cache_filler', "bwtree_prewarm('cache_filler_pad')") ]);

	return { kind => $job->[0], sql => $job->[1], pause => 0.02 };
}

# An interrupted concurrent build leaves an invalid index behind.
my $drop_invalid = <<~'SQL';
	SELECT 'DROP INDEX ' || indexrelid::regclass FROM pg_index WHERE NOT indisvalid \gexec
	SQL

sub build_ddl_job
{
	my $table = pick_one(qw(item scratch));
	my $index = pick_one(@{ $indexes{$table} });
	my $job = pick_weighted(
		3 => [ 'CREATE INDEX CONCURRENTLY', <<~"SQL" ],
			DROP INDEX @{[ pick_one(q{}, 'CONCURRENTLY') ]} IF EXISTS item_extra;
			CREATE INDEX CONCURRENTLY item_extra ON item USING bwtree ((version % 100), md5(tag))
				WHERE length(tag) > 100;
			SELECT bwtree_check('item_extra', true);
			SQL

		# The check comes first, or the rebuild could hide a fault.
		2 => [ 'REINDEX', "SELECT bwtree_check('$index', true); REINDEX INDEX $index;" ],
		2 => [ 'REINDEX CONCURRENTLY',
			"SELECT bwtree_check('$index', true); REINDEX INDEX CONCURRENTLY $index;" ],
		2 => [ 'TRUNCATE',
			'BEGIN; TRUNCATE scratch;' . _build_scratch_insert() . _pick_transaction_end() ],
		2 => [ 'DROP TABLE',
			'BEGIN; DROP TABLE scratch; CALL create_scratch();' . _build_scratch_insert()
			  . _pick_transaction_end() ],
		1 => [ 'compaction', "SELECT bwtree_compact('$index');" ],
		1 => [ 'CHECKPOINT', 'CHECKPOINT;' ]);

	return { kind => $job->[0], sql => $drop_invalid . $job->[1], pause => rand 1.5 };
}

sub _pick_transaction_end
{
	return pick_weighted(3 => 'COMMIT;', 1 => 'ROLLBACK;');
}

sub _build_scratch_insert
{
	my $salt = pick_integer(1, 1e9);

	return <<~"SQL";
		INSERT INTO scratch (code, amount)
			SELECT md5('$salt:' || n)::uuid, n / 7.0 FROM generate_series(1, 3000) n
			WHERE pg_relation_size('scratch') < 8e6;
		SQL
}

sub build_scratch_job
{
	my $deleted = pick_one('id % 10 <> ' . pick_integer(0, 9), 'true');

	return { kind => 'bulk insert', sql => _build_scratch_insert(), pause => 0.2 }
	  if draw_boolean(0.8);
	return { kind => 'mass delete', sql => "DELETE FROM scratch WHERE $deleted;" };
}

sub build_vacuum_job
{
	my $table = pick_weighted(3 => 'item', 2 => 'hot', 2 => 'scratch', 1 => 'progress',
		1 => 'rewritten');

	return { kind => 'VACUUM', sql => "VACUUM (INDEX_CLEANUP ON) $table;", pause => rand 0.6 };
}

# Cancels or terminates a busy backend or worker, but no auditor.
sub build_interrupt_job
{
	my $verb = pick_one(qw(cancel terminate));
	my $salt = pick_integer(1, 1e9);

	return {
		kind => "attempt to $verb",
		sql => <<~"SQL",
			SELECT pg_${verb}_backend(pid) FROM (
				SELECT pid FROM pg_stat_activity
				WHERE application_name LIKE 'load %' AND state = 'active'
					OR backend_type ~ 'bwtree|autovacuum worker'
				ORDER BY hashint4(pid # $salt) LIMIT 1) target;
			SQL
		pause => rand 2
	};
}

# Terminates the compaction worker, and occupies every free worker slot for three
# seconds.  Increments $$exhaustion_count if the slots did run out.
sub build_worker_slot_job
{
	my ($exhaustion_count) = @_;

	return {
		kind => 'attempt to occupy all worker slots',
		sql => <<~'SQL',
			SET max_parallel_workers = 64;
			SET max_parallel_workers_per_gather = 64;
			SET parallel_setup_cost = 0;
			SET parallel_tuple_cost = 0;
			SELECT pg_terminate_backend(pid) FROM pg_stat_activity
				WHERE backend_type = 'bwtree compaction worker';
			SELECT pg_sleep(0.2);
			EXPLAIN (ANALYZE, COSTS OFF) SELECT count(*) FROM cache_filler
				WHERE pg_sleep_until(statement_timestamp() + interval '3 s') IS NOT NULL;
			SQL
		inspect => sub {
			my ($planned, $launched) = $_[0] =~ /Workers Planned: (\d+)\s+Workers Launched: (\d+)/
			  or die "expected a parallel plan, but got:\n$_[0]\n";

			${$exhaustion_count}++ if $launched < $planned;
		},
		pause => 5 + rand 10
	};
}

sub build_flush_delay_job
{
	my $delay = pick_weighted(3 => '10s', 1 => '20ms', 1 => '500ms');

	return {
		kind => "period with bwtree.idle_flush_delay = $delay",
		sql => "ALTER SYSTEM SET bwtree.idle_flush_delay = '$delay'; SELECT pg_reload_conf();",
		pause => 2 + rand 6
	};
}

# A transaction that checks all indexes of the table.
sub build_table_audit
{
	my ($table) = @_;

	return build_check(
		$table,
		(map { "bwtree_check('$_', true)" } @{ $indexes{$table} }),
		$table eq 'rewritten' ? 'check_rewritten()' : ());
}

# Checks all indexes of the tables, and "item" against the expected rows.
sub build_audit_script
{
	my @tables = @_;

	return join q{},
	  (map { build_table_audit($_) } @tables),
	  build_check('item', map { "check_expected_rows('$_')" } 'Seq Scan', @scans),
	  build_check('hot', 'check_hot()');
}

1;
