# The soak, as scripts/soak runs it.  One process drives all clients, so the
# expected rows survive whatever happens to the servers.  After each kill both servers
# are audited, and no index is rebuilt and nothing is killed until they pass.
# Soak::Rewriter schedules the rebuilds and audits of its own table.
use strict;
use warnings FATAL => 'all';

use BwtreeReplicas qw(start_primary start_standby catch_up);
use BwtreeTest qw(seed_random wait_until);
use List::Util qw(all max sum0);
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use Soak::Client;
use Soak::DeadSets;
use Soak::Jobs qw(build_scan_job build_ddl_job build_scratch_job build_vacuum_job
  build_interrupt_job build_worker_slot_job build_flush_delay_job build_audit_script);
use Soak::Killer qw(choose_kill try_kill);
use Soak::LongLog qw(build_long_log_write_job build_long_log_scan_job);
use Soak::Rewriter;
use Soak::Watch qw(check_log get_timeout_counts measure_megabytes);
use Soak::Writer;
use Test::More;
use Time::HiRes qw(time);

my ($duration, $requested_kill_count, $writer_count, $max_megabytes, @settings) = @ARGV;

# Writers wait while the standby is further behind, which bounds the WAL kept.
my $max_lag_bytes = 200e6;

# An empty index keeps a metapage, a space map, the log's tail and its reserve.
my $max_empty_pages = 3 + 64;

# A run with this many kills fails unless it has had each of @required_events.
my $min_kills_for_required_events = 15;
my @required_events = (
	'scans of an unapplied log over 1MB on the primary',
	Soak::DeadSets::get_event_names(),
	map { ("statement timeouts on the $_", "periods without a free worker slot on the $_") }
	  qw(primary standby));

my $seed = seed_random();
my $directory = $ENV{TESTDATADIR};
my @writers = map { Soak::Writer->new($_, $writer_count) } 0 .. $writer_count - 1;
my $rewriter = Soak::Rewriter->new;
my ($primary, $standby, @clients, $began);
my (%jobs_done, %kills_done, %killed_pids, %table_oids, %event_counts, @warnings);
my %audits;    # by node: the commits that it must have, and the tables to check
my %peak = (megabytes => 0, sweeps => 0);
my ($lag_bytes, $long_log_bytes, $stopping, $watched_at, $reported_at) = (0) x 5;

sub start_servers
{
	$primary = start_primary(
		'primary',
		'bwtree.cache_size' => '16MB',
		allow_in_place_tablespaces => 'on',
		autovacuum => 'on',
		autovacuum_naptime => '3s',
		client_min_messages => 'error',
		hot_standby_feedback => 'on',
		log_checkpoints => 'off',
		log_line_prefix => $Soak::Watch::log_line_prefix,
		log_min_error_statement => 'panic',
		max_connections => 30 + 2 * $writer_count,
		max_parallel_workers_per_gather => 0,
		max_prepared_transactions => $writer_count,
		max_standby_streaming_delay => '3s',
		restart_after_crash => 'on',
		shared_buffers => '64MB',
		wal_keep_size => 0,
		map { split /=/, $_, 2 } @settings);
	$primary->safe_psql('postgres', slurp_file('soak/schema.sql') . <<~"SQL");
		INSERT INTO progress SELECT generate_series(0, $writer_count - 1);
		VACUUM ANALYZE cache_filler, churn, long_log, rewritten;
		SELECT pg_create_physical_replication_slot('standby', true);
		SQL
	%table_oids = map { $_ => 1 } split /\n/,
	  $primary->safe_psql('postgres', q{SELECT oid FROM pg_class WHERE relkind = 'r'});
	$standby = start_standby($primary, 'standby', primary_slot_name => 'standby');

	# Some versions of pg_basebackup cannot copy an in-place tablespace.
	$primary->safe_psql('postgres', q{CREATE TABLESPACE secondary LOCATION ''});
	return;
}

sub request_audits
{
	my @tables = @_;
	my $numbers = join ', ', map { $_->get_expected_rows->get_commit_number } @writers;

	$audits{ $_->name } = { numbers => $numbers, tables => \@tables } for $primary, $standby;
	return;
}

# Waits until the node has every commit acknowledged by then, and checks it.
sub build_audit_job
{
	my ($node) = @_;
	my $audit = $audits{ $node->name } // return;

	return {
		kind => 'audit of the ' . $node->name,
		sql => build_audit_script(@{ $audit->{tables} }),
		done => sub { delete $audits{ $node->name } }
	  }
	  if $audit->{caught_up};
	return {
		kind => 'poll',
		sql => "SELECT bool_and(number >= (ARRAY[$audit->{numbers}])[writer + 1]) FROM progress;",
		done => sub { $audit->{caught_up} = $_[0] eq 't' },
		pause => 0.1
	};
}

sub build_monitor_job
{
	return {
		kind => 'poll',
		sql => <<~'SQL',
			SELECT pg_current_wal_lsn() - coalesce(replay_lsn, restart_lsn)
				FROM pg_replication_slots LEFT JOIN pg_stat_replication ON pid = active_pid;
			SELECT eviction_sweeps FROM bwtree_stat_cache;
			SELECT coalesce(log_bytes, 0) FROM bwtree_stat_get_index('long_log_key'::regclass);
			SQL
		done => sub {
			($lag_bytes, $peak{sweeps}, $long_log_bytes) = ($_[0], max($_[1], $peak{sweeps}), $_[2]);
		},
		pause => 1
	};
}

sub add_client
{
	my ($name, $node, $role, %options) = @_;

	push @clients,
	  Soak::Client->new(
		name => $name,
		node => $node,
		role => $role,
		seed => ($seed * 101 + @clients + 1) * 10_000_019 % 2**31,
		job_counts => \%jobs_done,
		%options);
	return $clients[-1];
}

# Returns a reference to the counter of $event on $node.
sub get_event_counter
{
	my ($event, $node) = @_;

	return \($event_counts{ "$event on the " . $node->name } //= 0);
}

sub is_load_suspended
{
	return $stopping || $lag_bytes > $max_lag_bytes;
}

# Rewrites outlast the rest of the load until each kind has been tested.
sub are_rewrites_finished
{
	return $stopping && !$rewriter->get_untested_kinds;
}

sub are_rewrites_suspended
{
	return are_rewrites_finished() || $lag_bytes > $max_lag_bytes;
}

# A rewrite needs parallel workers, so it never overlaps a job that occupies
# the primary's worker slots.
sub add_worker_slot_clients
{
	my ($rewrite_client, %slot_clients);

	for my $node ($primary, $standby)
	{
		my $counter = get_event_counter('periods without a free worker slot', $node);

		$slot_clients{ $node->name } = add_client(
			'worker slots', $node,
			sub {
				return if $stopping || $node == $primary && $rewrite_client->is_busy;
				return build_worker_slot_job($counter);
			});
	}
	$rewrite_client = add_client(
		'load rewrite', $primary,
		sub {
			return if are_rewrites_suspended() || $slot_clients{primary}->is_busy;
			return $rewriter->get_rewrite_job;
		},
		has_long_jobs => 1);
	return;
}

sub add_long_log_clients
{
	my $event = 'scans of an unapplied log over 1MB';

	add_client('load long log writer', $primary,
		sub {
			is_load_suspended() ? undef : build_long_log_write_job(get_event_counter($event, $primary));
		});
	for my $node ($primary, $standby)
	{
		add_client('load long log reader', $node,
			sub { $stopping ? undef : build_long_log_scan_job(get_event_counter($event, $node)) });
	}
	return;
}

sub add_dead_set_clients
{
	my $dead_sets = Soak::DeadSets->new(\%event_counts);

	add_client('load churn writer', $primary,
		sub { is_load_suspended() ? undef : $dead_sets->build_write_job });
	add_client('load churn reader', $primary,
		sub { $stopping ? undef : Soak::DeadSets::build_scan_job() });
	add_client('load churn reader', $standby,
		sub { $stopping ? undef : $dead_sets->build_standby_scan_job });
	return;
}

sub add_clients
{
	for my $number (0 .. $#writers)
	{
		add_client(
			"load writer $number", $primary,
			sub { $writers[$number]->get_next_job(is_load_suspended()) },
			has_timeouts => $number % 2 == 1);
	}
	add_client('load scratch', $primary, sub { is_load_suspended() ? undef : build_scratch_job() });
	add_client('load vacuum', $primary, sub { is_load_suspended() ? undef : build_vacuum_job() });
	add_client(
		'load vacuum with timeouts', $primary,
		sub { is_load_suspended() ? undef : build_vacuum_job() },
		has_timeouts => 1);
	add_client('flush delay', $primary, sub { $stopping ? undef : build_flush_delay_job() })
	  if !grep { /^bwtree[.]idle_flush_delay=/ } @settings;
	add_client('load ddl', $primary,
		sub { is_load_suspended() || %audits ? undef : build_ddl_job() });
	add_client('monitor', $primary, sub { are_rewrites_finished() ? undef : build_monitor_job() });
	for my $node ($primary, $standby)
	{
		my $role = sub { $stopping ? undef : build_scan_job() };

		add_client('load reader', $node, $role);
		add_client('load reader with timeouts', $node, $role, has_timeouts => 1);
		add_client('interrupter', $node, sub { $stopping ? undef : build_interrupt_job() });
		add_client('auditor', $node, sub { build_audit_job($node) });
	}
	add_long_log_clients();
	add_dead_set_clients();
	add_worker_slot_clients();
	add_client('load rewritten writer', $primary,
		sub { are_rewrites_suspended() ? undef : Soak::Rewriter::get_write_job() });
	add_client('rewrite auditor', $primary, sub { $rewriter->get_primary_audit_job },
		has_long_jobs => 1);
	add_client('rewrite auditor', $standby, sub { $rewriter->get_standby_audit_job },
		has_long_jobs => 1);
	return;
}

sub watch_servers
{
	my $megabytes = measure_megabytes($directory);

	push @warnings, check_log($_, \%killed_pids, \%table_oids) for $primary, $standby;
	$peak{megabytes} = max($peak{megabytes}, $megabytes);
	die "the servers' files take $megabytes MB, more than --max-disk\n"
	  if $megabytes > $max_megabytes;
	$watched_at = time;
	return if time < $reported_at + max(10, $duration / 60);

	$reported_at = time;
	note sprintf '%4d s: %d of %d kills, %d commits, standby %d MB behind, %d MB on disk',
	  time - $began, sum0(values %kills_done), $requested_kill_count,
	  $jobs_done{commit} // 0, $lag_bytes / 1e6, $megabytes;
	return;
}

# Keeps the clients going until the condition holds, which must not take long.
sub serve_until
{
	my ($what, $condition, $seconds_allowed) = @_;
	my $deadline = time + ($seconds_allowed // 0) + $PostgreSQL::Test::Utils::timeout_default;

	while (!$condition->())
	{
		die "timed out waiting until $what\n" if time > $deadline;
		Soak::Client::serve(@clients);
		watch_servers() if time > $watched_at + 2;
	}
	return;
}

sub serve_for
{
	my ($seconds) = @_;
	my $end = time + $seconds;

	return serve_until('time has passed', sub { time >= $end }, max(0, $seconds));
}

# Gives up after ten seconds, since flushes may keep the log short.
sub serve_until_log_is_long
{
	my $deadline = time + 10;

	$long_log_bytes = 0;
	return serve_until('the log of long_log_key is long',
		sub { $long_log_bytes > $Soak::LongLog::min_long_log_bytes || time > $deadline }, 10);
}

sub kill_and_audit
{
	my ($number) = @_;

	srand $seed * 100_003 + $number;
	my ($node, $pattern) = choose_kill($primary, $standby);
	my $due = $began + $duration * ($number - 1 + rand 0.8) / $requested_kill_count;
	my ($target, $offset);

	# Even when the kills are late, DDL gets its turn between them.
	serve_for(max(1, $due - time));
	serve_until_log_is_long() if $number % 3 == 0;
	for (my $tries = 1;; $tries++)
	{
		$offset = -s $node->logfile;
		last if $target = try_kill($node, $pattern, \%killed_pids);
		$pattern = 'client backend' if $tries == 20;
		die "found no process to kill\n" if $tries == 100;
		serve_for(0.1);
	}

	request_audits(qw(item hot scratch churn long_log));
	serve_until('the server has restarted',
		sub { slurp_file($node->logfile, $offset) =~ /ready to accept/ });
	serve_until("both servers pass their audit after a kill: $target", sub { !%audits });
	$kills_done{$target}++;
	return;
}

# Each kind gets a timeout of its own.
sub serve_until_rewrites_are_tested
{
	while (my @kinds = $rewriter->get_untested_kinds)
	{
		serve_until('one of these rewrites passes its audits: ' . join(', ', @kinds),
			sub { $rewriter->get_untested_kinds < @kinds });
	}
	return;
}

sub stop_and_audit
{
	$stopping = 1;
	serve_until_rewrites_are_tested();
	serve_until(
		'all clients have finished',
		sub { (all { !$_->is_busy } @clients) && all { $_->has_known_outcome } @writers });
	request_audits(qw(item hot scratch churn long_log rewritten cache_filler));
	serve_until('both servers pass their last audit', sub { !%audits });
	$_->disconnect for @clients;
	return;
}

# bwtree_check has compared the space map with what is reachable.  This shows
# that nothing stays reachable for no reason either.
sub check_that_space_returns
{
	my $largest = <<~'SQL';
		SELECT max(used_file_bytes) / current_setting('block_size')::int
		FROM bwtree_stat_indexes WHERE relname <> 'cache_filler'
		SQL

	catch_up($primary, $standby, <<~'SQL');
		SELECT 'DROP INDEX ' || indexrelid::regclass FROM pg_index WHERE NOT indisvalid \gexec
		DROP TABLE IF EXISTS rewritten_copy;
		DELETE FROM item; DELETE FROM hot; DELETE FROM scratch; DELETE FROM rewritten;
		DELETE FROM churn; DELETE FROM long_log
		SQL

	# The standby's feedback holds the dead rows for a moment.
	return wait_until(
		'the indexes of emptied tables have freed their pages',
		sub {
			$primary->safe_psql('postgres',
				"VACUUM (INDEX_CLEANUP ON) item, hot, scratch, churn, long_log, rewritten; $largest")
			  <= $max_empty_pages;
		});
}

sub check_required_events
{
	my %counts = (%event_counts, get_timeout_counts());
	my @missing_events = grep { !$counts{$_} } @required_events;

	die 'the run had no ' . join(', and no ', @missing_events) . "\n"
	  if @missing_events && $requested_kill_count >= $min_kills_for_required_events;
	return;
}

sub run_soak
{
	start_servers();
	add_clients();
	$began = $reported_at = time;
	kill_and_audit($_) for 1 .. $requested_kill_count;
	serve_for($began + $duration - time);

	# On a busy machine, timeouts may cancel all of a writer's first transactions.
	serve_until('each writer has committed',
		sub { all { $_->get_expected_rows->get_commit_number } @writers });
	stop_and_audit();
	check_that_space_returns();
	watch_servers();
	die join("\n", @warnings) . "\n" if @warnings;
	check_required_events();
	return 1;
}

sub save_failure_report
{
	my ($failure) = @_;

	append_to_file("$directory/report.txt",
		join "\n", "seed $seed", $failure, map { $_->describe } @clients);
	append_to_file("$directory/expected_rows.tsv", join q{},
		map { $_->get_expected_rows->list_rows } @writers);
	$_->disconnect for @clients;
	return;
}

sub print_summary
{
	my %counts = (%event_counts, get_timeout_counts());

	delete @jobs_done{qw(poll PREPARE)};
	note sprintf 'Ran for %d s, with at most %d MB on disk and %d eviction sweeps between crashes.',
	  time - $began, @peak{qw(megabytes sweeps)};
	note sprintf '%8d %s', $jobs_done{$_}, $_ for sort { lc $a cmp lc $b } keys %jobs_done;
	note sprintf '%8d %s', $counts{$_}, $_ for sort keys %counts;
	note sprintf '%8d index builds with parallel workers in rewrites',
	  $rewriter->get_parallel_build_count;
	note sprintf '%8d kills:', sum0 values %kills_done;
	note sprintf '%12d %s', $kills_done{$_}, $_ for sort keys %kills_done;
	return;
}

# The test modules would report each caught error as the end of the run.
my $passed = eval { local $SIG{__DIE__} = 'DEFAULT'; run_soak() };
my $failure = $@;

save_failure_report($failure) if !$passed;
print_summary() if $began;
ok($passed, 'the indexes have exactly the committed rows and leak no page') or diag($failure);
done_testing();
