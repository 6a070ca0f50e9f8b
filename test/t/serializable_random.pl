# Random write skews (I17).  Whenever an inserted row would change the result of a
# concurrent scan, as computed from a table without an index, one transaction must fail.
use strict;
use warnings FATAL => 'all';

use BwtreeSerializable qw(
  start_serializable_node make_reader_sql make_probe_sql make_restart_guard_sql run_script);
use BwtreeTest qw(seed_random run_sql get_cache_stat start_pgbench finish_pgbench);
use List::Util qw(pairs shuffle);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $ROUNDS_PER_INDEX = $ENV{BWTREE_ROUNDS} || 24;
my $PROBES_PER_ROUND = 16;
my %VALUE_COUNTS = (a => 400, b => 24);

my $seed = seed_random();
my $node = start_serializable_node(
	'random',
	session_preload_libraries => 'auto_explain',
	'bwtree.cache_size' => '16MB',
	'bwtree.max_log_size' => '64kB');
my $has_icu = run_sql($node, q{SELECT count(*) FROM pg_collation WHERE collname = 'en-x-icu'});

# For each type, its declaration and expressions that ascend with the integer N.  Rows use
# the first expression, and constants use any.
my %TYPES = (
	integer => [ 'integer', 'N * 3 - 300', '(N * 3 - 300)::bigint' ],
	numeric => [ 'numeric', 'N * 0.5', 'N * 0.500' ],
	timestamp => [
		'timestamp', q{timestamp '2020-01-01' + N * interval '1 day'},
		q{date '2020-01-01' + N}, q{(date '2020-01-01' + N)::timestamptz} ],
	collated => [
		$has_icu ? 'text COLLATE "en-x-icu"' : 'text COLLATE "en_US.utf8"',
		q{chr(65 + N / 20 + N / 20 % 2 * 32) || 100 + N % 20} ],
	citext => [ 'citext', q{('key' || 1000 + N)::citext}, q{('KEY' || 1000 + N)::citext} ],
	array => [ 'integer[]', 'ARRAY[N / 7, N % 7]' ],
	long => [ 'text', q{1000 + N || repeat('x', N % 3 * 600)} ]);

# Each index's two columns, as a type and its options.
my @INDEXES = (
	[ integer => q{}, integer => q{} ],
	[ integer => 'DESC', collated => 'NULLS FIRST' ],
	[ collated => q{}, numeric => 'DESC NULLS LAST' ],
	[ citext => 'DESC', integer => q{} ],
	[ timestamp => 'NULLS FIRST', timestamp => 'DESC' ],
	[ long => q{}, array => q{} ]);

run_sql($node, <<~'SQL');
	CREATE EXTENSION citext;
	SELECT bwtree_adopt_opclass('citext_ops');
	CREATE TABLE filler (key text);
	CREATE INDEX ON filler USING bwtree (key);
	SQL

sub choose_element { my @elements = @_; return $elements[ rand @elements ] }

# Returns an expression for the NUMBERth value of COLUMN.
sub make_value
{
	my ($column, $number, $is_constant) = @_;
	my (undef, @expressions) = @{ $TYPES{ $column->{type} } };

	return 'NULL' if !defined $number;
	return '(' . ($is_constant ? choose_element(@expressions) : $expressions[0]) =~
	  s/\bN\b/($number)/gr . ')';
}

# Returns a random condition on COLUMN, and the numbers of the values at its edges.
sub make_condition
{
	my ($column) = @_;
	my $name = $column->{name};
	my $count = $VALUE_COUNTS{$name};
	my $first = int rand $count;
	my $last = $first + int rand $count / 8;
	my ($low, $high) = map { make_value($column, $_, 1) } $first, $last;
	my ($greater, $less) = map { $_ . choose_element(q{}, '=') } qw(> <);
	my @list = @{ choose_element(
			[ $first .. $first + $count / 4 ],
			[ map { int rand $count } 0 .. rand 8 ],
			[ map { int rand $count } 1 .. $count / 3 ]) };
	my $list_sql = join ', ', map { make_value($column, $_) } @list;

	return @{ choose_element(
			[ "$name = $low", $first ],
			[ "$name $greater $low", $first, $last ],
			[ "$name $less $high", $first, $last ],
			[ "$name $greater $low AND $name $less $high", $first, $last ],
			[ "$name IN ($list_sql)", @list ],
			[ "$name IS " . choose_element('NULL', 'NOT NULL'), undef, 0, $count - 1 ]) };
}

# Returns a scan: "sql" reads the first "limit" rows in "order" that satisfy "condition".
sub make_scan
{
	my ($columns) = @_;
	my ($a_condition, @a_edges) = make_condition($columns->[0]);
	my ($b_condition, @b_edges) = make_condition($columns->[1]);
	my $row = join ', ', map { make_value(@{$_}) } [ $columns->[0], $a_edges[0] // 0 ],
	  [ $columns->[1], $b_edges[0] // 0 ];
	my $condition = choose_element(
		$a_condition, $a_condition, $b_condition, ("$a_condition AND $b_condition") x 2,
		'(a, b) ' . choose_element(qw(> >= < <=)) . " ($row)");
	my $order = choose_element(qw(forward backward));
	my %scan = (
		condition => $condition,
		order => join(', ', map { "$_->{name} $_->{$order}" } @{$columns}),
		limit => 1e6,
		edges => [ \@a_edges, \@b_edges ]);
	my $query = "SELECT a, b FROM item WHERE $condition ORDER BY $scan{order}";
	my $kind = choose_element(qw(plain limit limit cursor bitmap parallel nested_loop merge_join));
	my $disabled = 'sort bitmapscan ' . choose_element(q{}, 'indexonlyscan');

	$scan{limit} = 1 + int rand choose_element(10, 400) if $kind =~ /limit|cursor/;
	if ($kind eq 'limit')
	{
		$query .= " LIMIT $scan{limit}";
	}
	elsif ($kind eq 'cursor')
	{
		my $half = int($scan{limit} / 2);

		$query = "DECLARE c SCROLL CURSOR FOR $query; MOVE $half c; MOVE BACKWARD $half c;"
		  . " MOVE ABSOLUTE $scan{limit} c; CLOSE c";
	}
	elsif ($kind eq 'bitmap')
	{
		$disabled = 'indexscan';
	}
	elsif ($kind eq 'parallel')
	{
		$query = join q{}, (map { "SET LOCAL $_ = 0; " }
			  qw(parallel_setup_cost parallel_tuple_cost min_parallel_table_scan_size
			  min_parallel_index_scan_size)),
		  'SET LOCAL parallel_leader_participation = off; ', $query;
	}
	elsif ($kind ne 'plain')
	{
		# Repeats make a merge join restore its mark.
		my @numbers = map { (int rand $VALUE_COUNTS{a}) x 2 } 0 .. rand choose_element(8, 150);
		my @values = map { make_value($columns->[0], $_) } @numbers;
		my $relation = '(VALUES (' . join('), (', @values) . ')) probe (value)';

		$scan{condition} = 'a IN (' . join(', ', @values) . ") AND $b_condition";
		$scan{edges}[0] = \@numbers;
		$disabled = 'bitmapscan hashjoin nestloop material' if $kind eq 'merge_join';
		$query = $kind eq 'merge_join'
		  ? "SELECT a FROM $relation LEFT JOIN item ON a = value AND $b_condition"
		  : "SELECT a FROM $relation,"
		  . " LATERAL (SELECT a FROM item WHERE a = value AND $b_condition OFFSET 0) found";
	}
	$scan{sql} = join(q{}, map { "SET LOCAL enable_$_ = off; " } split q{ }, $disabled) . $query;
	return \%scan;
}

# Returns a row's values, most often at or near the edges of the conditions of SCAN.
sub make_row
{
	my ($columns, $scan) = @_;
	my @values;

	for my $i (0, 1)
	{
		my $count = $VALUE_COUNTS{ $columns->[$i]{name} };
		my $edge = choose_element(@{ $scan->{edges}[$i] });
		my $distance = choose_element(0, 0, 0, -1, 1, int(rand 80) - 40, int rand $count);

		push @values, make_value($columns->[$i], defined $edge ? ($edge + $distance) % $count : undef);
	}
	return join ', ', @values;
}

# Returns a script that prints LABEL and the indexes of the ROWS that would change the result.
sub make_model_sql
{
	my ($label, $scan, @rows) = @_;
	my $values = join ', ', map { "($rows[$_], $_)" } keys @rows;

	return <<~"SQL";
		INSERT INTO model VALUES $values;
		SELECT '$label ' || concat(string_agg(probe::text, ',')) FROM (
			SELECT probe, count(*) FILTER (WHERE probe IS NULL) OVER (ORDER BY $scan->{order}) AS rank
			FROM model WHERE $scan->{condition}) ranked
		WHERE rank < $scan->{limit};
		DELETE FROM model WHERE probe IS NOT NULL;
		SQL
}

sub create_tables
{
	my ($columns) = @_;
	my $declarations = join ', ', map { "$_->{name} $TYPES{$_->{type}}[0]" } @{$columns};
	my $key = join ', ', map { "$_->{name} $_->{forward}" } @{$columns};
	my $values = join ', ', map { make_value($_, "$_->{name}_number") } @{$columns};
	my $table_seed = rand;

	# Only even values are stored, so that there are gaps.  Half of the rows stay in the log.
	return run_sql($node, <<~"SQL");
		SET client_min_messages = warning;
		DROP TABLE IF EXISTS item, model;
		CREATE TABLE item ($declarations) WITH (parallel_workers = 2);
		CREATE TABLE model ($declarations, probe integer);
		SELECT setseed($table_seed);
		INSERT INTO model SELECT $values FROM (
			SELECT nullif(floor(random() * $VALUE_COUNTS{a} / 2)::int * 2, 100) AS a_number,
				nullif(floor(random() * $VALUE_COUNTS{b} / 2)::int * 2, 10) AS b_number
			FROM generate_series(1, 1500)) numbers;
		INSERT INTO item SELECT a, b FROM model LIMIT 750;
		CREATE INDEX item_key ON item USING bwtree ($key);
		INSERT INTO item SELECT a, b FROM model OFFSET 750;
		ANALYZE item;
		SQL
}

my $EVICTION_SQL = <<~'SQL';
	INSERT INTO filler SELECT repeat(md5(n::text), 30) FROM generate_series(1, 20000) n;
	TRUNCATE filler;
	SQL

# Returns the script of one round, in parts between which the server must restart.
sub make_round_scripts
{
	my ($round, $event) = @_;
	my ($label, $scan, $rows) = @{$round}{qw(label scan rows)};
	my $restarts = $event eq 'restart';
	my $first_part = make_model_sql("$label.model", $scan, @{$rows})
	  . make_reader_sql("SET LOCAL auto_explain.log_min_duration = 0; $scan->{sql}") . <<~"SQL";
		SELECT '$label.relation_locks ' || count(*) FROM pg_locks
		WHERE mode = 'SIReadLock' AND locktype = 'relation' AND relation::regclass::text ~ '^item';
		SQL
	my $second_part = $restarts ? make_restart_guard_sql() : $event;

	$second_part .= make_probe_sql("$label.$_", "INSERT INTO item VALUES ($rows->[$_])",
		$restarts ? 'restart_guard' : undef)
	  for keys @{$rows};
	$second_part .= "ROLLBACK PREPARED 'reader';\n";
	return ($first_part, "$second_part ROLLBACK PREPARED 'guard';\n") if $restarts;

	# In the opposite order, the scan itself must find the uncommitted row.
	return $first_part . $second_part
	  . make_reader_sql("SELECT FROM guard; INSERT INTO item VALUES ($rows->[0])") . <<~"SQL";
		BEGIN ISOLATION LEVEL SERIALIZABLE;
		\\o /dev/null
		@{[ $scan->{sql} =~ s/;/ \\;/gr ]} \\; INSERT INTO guard DEFAULT VALUES;
		\\o
		\\echo $label.insert_first :SQLSTATE
		ROLLBACK;
		ROLLBACK PREPARED 'reader';
		SQL
}

# Runs ROUNDS, each with one of EVENTS between the scan and the inserts.
sub run_rounds
{
	my ($rounds, @events) = @_;
	my $script = q{};
	my %results;

	for my $round (@{$rounds})
	{
		my $event = shift(@events)
		  // choose_element((q{}) x 4, "SELECT FROM bwtree_compact('item_key');\n",
			"VACUUM (TRUNCATE false) item;\n");
		my ($first_part, $second_part) = make_round_scripts($round, $event);

		$script .= $first_part;
		next if !defined $second_part;
		%results = (%results, %{ run_script($node, $script) });
		$node->restart;
		$script = $second_part;
	}
	return { %results, %{ run_script($node, $script) } };
}

my @rare_events = ((['restart']) x 2, ([]) x (@INDEXES - 3));

@rare_events = (shuffle(@rare_events), [$EVICTION_SQL]);
for my $index (@INDEXES)
{
	my @names = qw(a b);
	my @columns;

	for my $pair (pairs @{$index})
	{
		my ($type, $options) = @{$pair};
		my $backward = ($options =~ /DESC/ ? 'ASC' : 'DESC')
		  . ($options =~ /FIRST/ ? ' NULLS LAST' : $options =~ /LAST/ ? ' NULLS FIRST' : q{});

		push @columns, { name => shift @names, type => $type, forward => $options, backward => $backward };
	}
	create_tables(\@columns);

	my @rounds = map { { label => $_, scan => make_scan(\@columns) } } 1 .. $ROUNDS_PER_INDEX;

	for my $round (@rounds)
	{
		$round->{rows} = [ map { make_row(\@columns, $round->{scan}) } 1 .. $PROBES_PER_ROUND ];
	}

	my $results = run_rounds(\@rounds, @{ shift @rare_events });
	my $name = join ', ', map { "$_->{type} $_->{forward}" =~ s/ \z//r } @columns;
	my ($conflict_count, $success_count, $relation_lock_count, @missed) = (0, 0, 0);

	for my $round (@rounds)
	{
		my ($label, $scan, $rows) = @{$round}{qw(label scan rows)};

		for my $probe (split /,/, $results->{"$label.model"})
		{
			$conflict_count++;
			push @missed, "($rows->[$probe]) after $scan->{sql}" if $results->{"$label.$probe"} ne '40001';
			push @missed, "($rows->[0]) before $scan->{sql}"
			  if $probe == 0 && ($results->{"$label.insert_first"} // '40001') ne '40001';
		}
		$success_count += grep { $results->{"$label.$_"} eq '00000' } keys @{$rows};
		$relation_lock_count += $results->{"$label.relation_locks"};
	}
	my $independent_count = @rounds * $PROBES_PER_ROUND - $conflict_count;

	note "$conflict_count conflicts; $success_count of $independent_count other inserts succeeded";
	is(scalar @missed, 0, "no conflict is missed on ($name)") or diag "inserted $missed[0]";
	cmp_ok($conflict_count, '>', scalar @rounds, "the scans of ($name) have conflicts to find");
	is($relation_lock_count, 0, "no scan of ($name) locks a relation");
	cmp_ok($success_count, '>', $independent_count / 5, "independent inserts into ($name) can succeed");
}
cmp_ok(get_cache_stat($node, 'leaves_evicted + trees_evicted'), '>', 0, 'the cache evicted entries');

my $plans = slurp_file($node->logfile);

ok($plans =~ /$_/, "some reader's plan has a node like \"$_\"")
  for 'Parallel Index', 'Merge \w+ Join', 'Nested Loop', 'Bitmap Index Scan', 'Index Only Scan',
  'Index Scan Backward';

# Concurrent clients race to book the same intervals, each only if it finds no booking there.
run_sql($node, 'CREATE TABLE booking (slot integer); CREATE INDEX ON booking USING bwtree (slot)');
my $pgbench = start_pgbench($node, <<~'SQL', qw(-c 6 -t 250 -M prepared), "--random-seed=$seed");
	SELECT coalesce(max(slot) / 100 + 1, 0) * 100 AS low FROM booking \gset
	\set slot :low + random(0, 99)
	BEGIN ISOLATION LEVEL SERIALIZABLE;
	INSERT INTO booking SELECT :slot WHERE NOT EXISTS (
		SELECT FROM booking WHERE slot >= :low AND slot < :low + 100);
	COMMIT;
	SQL

like(finish_pgbench($pgbench), qr/number of failed transactions: [1-9]/, 'concurrent bookings conflict');
is(run_sql($node, 'SELECT count(*) - count(DISTINCT slot / 100), count(*) > 100 FROM booking'),
	'0|t', 'no interval is booked twice');

done_testing();
