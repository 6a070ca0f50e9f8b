# Ways of measuring cold starts and standbys.  Bench::Define describes what each
# returns.
package Bench::Method::Recovery;

use strict;
use warnings FATAL => 'all';

use Bench::Check qw(query_all time_query expect_equal check_plan check_indexes);
use Bench::Data qw(list_rounds get_key_sql);
use Bench::Define qw(define_index);
use Bench::Method::Read qw(fill_cache list_join_settings);
use Bench::Method::Write qw(insert_extra_rows);
use Bench::Util qw(read_clock wait_until);
use Exporter qw(import);
use List::Util qw(min);

our @EXPORT_OK = qw(
  measure_probes_after_vacuum measure_probes_after_restart measure_query_after_crash
  measure_query_on_standby measure_replay);

# A base backup copies every data set of its cluster, so these get a small one.
my @replicated_settings = ('wal_keep_size=2GB');
my @replicated = (cluster => 'replicated', set => \@replicated_settings);

# A busy index's log is never idle, but here one side waits while the other runs.
# Warming would start the replay before the first query.
my @keep_log = qw(bwtree.idle_flush_delay=0 bwtree.min_log_size=1GB);
my @keep_full_log = (@keep_log, 'bwtree.autoprewarm=off');

# Probes, a few pages of keys at a time, until a second has passed.
sub _time_first_second
{
	my ($server, $round, $pages) = @_;
	my $pages_a_query = 20;
	my @tables = (0, list_rounds());
	my (@done, $query);
	my $start_time = read_clock();

	while (read_clock() - $start_time < 1)
	{
		my $page = @done * $pages_a_query;
		my $table = $tables[ ($round + int($page / $pages)) % @tables ];
		my $keys = sprintf q{(SELECT k FROM probes_%d WHERE ctid >= '(%d,0)' AND ctid < '(%d,0)') p},
		  $table, $page % $pages, $page % $pages + $pages_a_query;

		$query = "SELECT count(*) FROM $keys JOIN t USING (k)";
		push @done, [ $keys, $server->run_query($query) ];
	}
	my $seconds = read_clock() - $start_time;
	my $probes = 0;

	check_plan($server, $query, qr/Nested Loop.*Tid Range Scan.*Index Only Scan using t_k /s);
	for (@done)
	{
		my ($keys, $found) = @{$_};

		expect_equal($server, "probing $keys", $found,
			$server->run_query("SELECT count(*) FROM $keys"));
		$probes += $found;
	}
	return { cost => $seconds * 1e6 / $probes };
}

sub _measure_probes_after
{
	my ($warm_up, $event) = @_;

	return (
		unit => 'us',
		writes => 1,
		disable => list_join_settings(),
		warm_up => $warm_up,
		round => sub {
			my ($server, $round, $rows) = @_;
			my $pages = $server->run_query(q{SELECT relpages FROM pg_class WHERE relname = 'probes_0'});

			$event->($server, $round, $rows);
			return _time_first_second($server, $round, $pages);
		});
}

# The rows that VACUUM removes are new ones, so that every probe finds its key.
sub measure_probes_after_vacuum
{
	return _measure_probes_after(
		sub { fill_cache($_[0]) },
		sub {
			my ($server, $round, $rows) = @_;

			$server->run_query(<<~"SQL");
				CREATE TEMPORARY TABLE deleted_rows AS TABLE extra_$round LIMIT $rows / 1000;
				INSERT INTO t TABLE deleted_rows;
				DELETE FROM t USING deleted_rows WHERE t.k = deleted_rows.k;
				DROP TABLE deleted_rows;
				SELECT pg_current_xact_id();
				CHECKPOINT;
				VACUUM (INDEX_CLEANUP ON) t
				SQL
		});
}

# At 5 M rows the inserts fill half of bwtree's log, as a restart would find it.
# The last restart's log has been flushed, so each round inserts again.
sub measure_probes_after_restart
{
	return set => [@keep_log], _measure_probes_after(
		sub { },
		sub {
			my ($server, $round, $rows) = @_;

			$server->run_query(
				"INSERT INTO t TABLE extra_$round LIMIT " . min(350_000, $rows * 7 / 100));
			$server->restart_server('fast');
		});
}

# The rows that nearly fill a log: of 16MB, 4MB and 512kB, by the cost of comparisons.
my %log_rows = (scattered => 975_000, collated => 96_000, caseless => 12_000);

# The new rows are numbered from LAST_ROW + 1.
sub _fill_log
{
	my ($data, $servers, $rows, $last_row) = @_;
	my $count = min($log_rows{$data}, $rows / 5);

	query_all($servers, <<~"SQL");
		SET synchronous_commit = local;
		INSERT INTO t SELECT @{[ get_key_sql($data) ]}, i
		FROM generate_series($last_row + 1::bigint, $last_row + $count) i
		SQL
	return;
}

sub _time_first_query
{
	my ($data, $server, $last_row) = @_;
	my $key = get_key_sql($data);
	my $query = "SELECT v FROM t WHERE k = (SELECT $key FROM (SELECT $last_row + 1::bigint AS i) n)";
	my ($seconds, $answer) = time_query($server, $query);
	my %figures = (cost => $seconds * 1000);

	expect_equal($server, $query, $answer, $last_row + 1);
	check_plan($server, $query, qr/Index Scan using t_k /);
	$figures{note} = $server->run_query(q{SELECT 'log: ' || log_bytes || ' B' FROM bwtree_stat_indexes})
	  if $server->side eq 'bwtree';
	return \%figures;
}

# Each round fills the log anew, since a first query gets it flushed.
sub measure_query_after_crash
{
	my ($data) = @_;

	return (
		data => $data,
		set => \@keep_full_log,
		unit => 'ms',
		writes => 1,
		round => sub {
			my ($server, $round, $rows) = @_;

			_fill_log($data, [$server], $rows, $round * $rows);
			$server->quiesce_and_checkpoint;
			$server->restart_server('immediate');
			my $figures = _time_first_query($data, $server, $round * $rows);

			$server->run_query(q{SELECT bwtree_compact('t_k')}) if $server->side eq 'bwtree';
			return $figures;
		});
}

sub _wait_for_lsn
{
	my ($standby, $function, $position) = @_;

	wait_until('the standby', 0.002,
		sub { $standby->run_query("SELECT $function() >= '$position'") eq 't' });
	return;
}

sub _get_flush_lsn
{
	my ($server) = @_;

	return $server->run_query('SELECT pg_current_wal_flush_lsn()');
}

# Each round restarts the standby, so that it has never been queried.
sub measure_query_on_standby
{
	my ($data) = @_;
	my %standby;

	return (
		@replicated,
		data => $data,
		set => [ @replicated_settings, @keep_full_log ],
		unit => 'ms',
		writes => 1,
		warm_up => sub {
			my ($servers, $rows) = @_;

			$standby{ $_->side } = $_->create_standby for @{$servers};
			_fill_log($data, $servers, $rows, $rows);
		},
		round => sub {
			my ($server, undef, $rows) = @_;
			my $standby = $standby{ $server->side };

			$standby->restart_server('fast');
			_wait_for_lsn($standby, 'pg_last_wal_replay_lsn', _get_flush_lsn($server));
			return _time_first_query($data, $standby, $rows);
		});
}

# The standby receives a round's WAL with replay paused, and is then timed.
sub measure_replay
{
	my %standby;
	my $standbys = sub { [ map { $standby{ $_->side } } @{ $_[0] } ] };

	return (
		@replicated,
		unit => 'us',
		writes => 1,
		warm_up => sub {
			$standby{ $_->side } = $_->create_standby for @{ $_[0] };
			query_all($standbys->($_[0]), q{SELECT pg_prewarm('t'), pg_prewarm('t_k')});
		},
		joint_round => sub {
			my ($servers, $round, $rows) = @_;
			my @figures;

			query_all($standbys->($servers), 'SELECT pg_wal_replay_pause()');
			insert_extra_rows($servers, $round, $rows);
			my %end = map { $_->side => _get_flush_lsn($_) } @{$servers};
			_wait_for_lsn($standby{$_}, 'pg_last_wal_receive_lsn', $end{$_}) for keys %end;

			for my $standby (@{ $standbys->($servers) })
			{
				my $start_time = read_clock();

				$standby->run_query('SELECT pg_wal_replay_resume()');
				_wait_for_lsn($standby, 'pg_last_wal_replay_lsn', $end{ $standby->side });
				push @figures, { cost => (read_clock() - $start_time) * 1e6 / ($rows / 5) };
			}
			return @figures;
		},
		check => sub {
			my ($servers, $rows) = @_;

			expect_equal($_, 'the standby', $_->run_query('SELECT count(*) FROM t'), $rows * 8 / 5)
			  for @{ $standbys->($servers) };
			check_indexes($standbys->($servers), [ define_index('k') ], 0);
		});
}

1;
