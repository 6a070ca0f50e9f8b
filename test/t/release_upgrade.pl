# The current build opens a crashed data directory that an earlier release wrote,
# works with that release's SQL objects, and updates them to its own.
# $BWTREE_RELEASES, which scripts/test sets, lists VERSION=BINDIR for each release.
use strict;
use warnings FATAL => 'all';

use BwtreeCorruption qw(read_pages);
use BwtreeLifecycle qw(create_verifier assert_table_valid);
use BwtreeTest qw(wait_until run_sql get_errors assert_matches_heap);
use Carp qw(croak);
use File::Basename qw(dirname);
use List::Util qw(pairs);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my @releases = map { split /=/, $_, 2 } split /\n/, $ENV{BWTREE_RELEASES} // q{};
croak 'BWTREE_RELEASES is empty; run this test through scripts/test' if !@releases;

my ($current_bindir) = run_command([qw(pg_config --bindir)]);
my @initdb_options = qw(-E UTF8 --locale=C --data-checksums);
my $settings = <<~'CONF';
	shared_preload_libraries = bwtree
	wal_consistency_checking = generic
	autovacuum = off
	checkpoint_timeout = 1d
	max_wal_size = 1GB
	log_statement = none
	CONF

# For each index of "item": its name, its definition, and a query that uses it.
my @indexes = (
	[ item_k => '(k) INCLUDE (amount)', 'k, amount FROM item WHERE k > 0 ORDER BY k' ],
	[ item_big => '(big DESC NULLS LAST)', 'big FROM item ORDER BY big DESC NULLS LAST' ],
	[ item_code => '(code)', 'code FROM item ORDER BY code' ],
	[ item_c_text => '(c_text)', 'c_text FROM item ORDER BY c_text DESC' ],
	[ item_en_text => '(en_text)', 'en_text FROM item ORDER BY en_text' ],
	[ item_amount => '(amount, small DESC)', 'amount, small FROM item ORDER BY amount, small DESC' ],
	[ item_numbers => '(numbers)', 'numbers FROM item ORDER BY numbers' ],
	[ item_long_text => '(long_text)', 'md5(long_text) FROM item ORDER BY long_text' ],
	[ item_repeated => '(repeated) INCLUDE (k)', 'md5(repeated) FROM item ORDER BY repeated' ],
	[ item_padded => '(padded)', 'md5(padded) FROM item ORDER BY padded' ],
	[ item_partial => '(small) WHERE small < 10', 'small FROM item WHERE small < 10 ORDER BY small' ],
	[ item_expression => '(reverse(c_text))', 'c_text FROM item ORDER BY reverse(c_text)' ],
	[ item_word => '(word)', 'word FROM item ORDER BY word' ]);
my %is_unique = map { $_ => 1 } qw(item_k item_code item_word);

# For each public function and view of any release, a query that returns true.
# The internal functions run as part of the public ones.
my %calls = (
	'bwtree_adopt_opclass(text)' => <<~'SQL',
		BEGIN;
		CREATE EXTENSION ltree;
		SELECT bwtree_adopt_opclass('ltree_ops') \gset
		SELECT count(*) = 1 FROM pg_opclass c JOIN pg_am am ON am.oid = opcmethod
			WHERE (opcname, amname) = ('ltree_ops', 'bwtree');
		ROLLBACK;
		SQL
	'bwtree_check(regclass,boolean)' => q{SELECT bwtree_check('item_k') IS NOT NULL},
	'bwtree_compact(regclass)' => <<~'SQL',
		SELECT bwtree_compact('item_big') \gset
		SELECT count(*) = 1 FROM bwtree_runs('item_big');
		SQL
	'bwtree_graphviz(regclass,integer)' => q{SELECT bwtree_graphviz('item_k') ~ 'digraph'},
	'bwtree_nodes(regclass)' => q{SELECT sum(entries) > 0 FROM bwtree_nodes('item_k')},
	'bwtree_prewarm(regclass)' => q{SELECT bwtree_prewarm('item_k') >= 0},
	'bwtree_runs(regclass)' => q{SELECT bool_and(entries > 0) FROM bwtree_runs('item_k')},
	'bwtree_stat_cache' => 'SELECT used_bytes BETWEEN 1 AND total_bytes FROM bwtree_stat_cache',
	'bwtree_stat_get_cache()' => 'SELECT stats_reset <= now() FROM bwtree_stat_get_cache()',
	'bwtree_stat_get_index(oid)' =>
	  q{SELECT stats_reset <= now() FROM bwtree_stat_get_index('item_k'::regclass)},
	'bwtree_stat_indexes' => <<~'SQL',
		SELECT runs = (SELECT count(*) FROM bwtree_runs('item_k'))
		FROM bwtree_stat_indexes WHERE indexrelname = 'item_k'
		SQL
	'bwtree_stat_reset()' => build_reset_call('bwtree_stat_reset()', 'bwtree_stat_indexes'),
	'bwtree_stat_reset(regclass)' =>
	  build_reset_call(q{bwtree_stat_reset('item_k')}, 'bwtree_stat_indexes'),
	'bwtree_stat_reset_cache()' =>
	  build_reset_call('bwtree_stat_reset_cache()', 'bwtree_stat_cache'),
	'bwtree_switch_candidates(text,boolean)' =>
	  q{SELECT switchable FROM bwtree_switch_candidates('btree') WHERE index = 'item_k'::regclass},
	'bwtree_switch_statements(regclass,text)' => <<~'SQL');
		CREATE TABLE switched AS SELECT generate_series(1, 100) k;
		CREATE UNIQUE INDEX switched_k ON switched (k);
		\o /dev/null
		SELECT bwtree_switch_statements('switched_k') \gexec
		\o
		SELECT array_agg(indexrelname::text) = '{switched_k}' FROM bwtree_stat_indexes
			WHERE relname = 'switched';
		DROP TABLE switched;
		SQL

my $extension_members = <<~'SQL';
	(SELECT classid, objid FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
	 WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e' AND extname = 'bwtree') members
	SQL
my $functions = "pg_proc p JOIN $extension_members ON (classid, objid) = (p.tableoid, p.oid)";
my $relations = "pg_class c JOIN $extension_members ON (classid, objid) = (c.tableoid, c.oid)";
my $bwtree_oid = q{(SELECT oid FROM pg_am WHERE amname = 'bwtree')};
my $object_name = 'pg_describe_object(classid, objid, 0)';

# Queries whose rows must not depend on whether the extension was updated.
my %catalog_queries = (
	'version' => q{SELECT extversion, extrelocatable FROM pg_extension WHERE extname = 'bwtree'},
	'members' => "SELECT $object_name FROM $extension_members",
	'function definitions' => "SELECT pg_get_functiondef(p.oid) FROM $functions",
	'view definitions' => "SELECT relname, reloptions, pg_get_viewdef(c.oid) FROM $relations",
	'comments' => <<~"SQL",
		SELECT $object_name, objsubid, description
		FROM $extension_members JOIN pg_description ON (classoid, objoid) = (classid, objid)
		SQL
	'ACLs' => <<~"SQL",
		SELECT $object_name, proacl FROM $functions
		UNION ALL SELECT $object_name, relacl FROM $relations
		UNION ALL SELECT 'initial ' || $object_name, initprivs
			FROM $extension_members JOIN pg_init_privs ON (classoid, objoid) = (classid, objid)
		SQL
	'operator classes' => <<~"SQL",
		SELECT opcnamespace::regnamespace, opcname, opfname, opcintype::regtype, opcdefault,
			opckeytype::regtype
		FROM pg_opclass JOIN pg_opfamily f ON f.oid = opcfamily WHERE opcmethod = $bwtree_oid
		SQL
	'operator family members' => <<~"SQL");
		SELECT pg_describe_object(tableoid, oid, 0) FROM pg_amop WHERE amopmethod = $bwtree_oid
		UNION ALL SELECT pg_describe_object(p.tableoid, p.oid, 0)
			FROM pg_amproc p JOIN pg_opfamily f ON f.oid = amprocfamily WHERE opfmethod = $bwtree_oid
		SQL

my $create_extensions = <<~'SQL';
	CREATE EXTENSION bwtree;
	CREATE EXTENSION citext;
	SELECT bwtree_adopt_opclass('citext_ops');
	SQL

# The node under test, and the values of k that its table "item" must have.
my ($node, %expected_keys);

sub build_reset_call
{
	my ($call, $view) = @_;

	return "SELECT clock_timestamp() AS start_time \\gset\nSELECT $call \\gset\n"
	  . "SELECT max(stats_reset) >= :'start_time' FROM $view";
}

# The node runs its programs through this link, so changing the link's target
# replaces the library and the SQL scripts, as a package upgrade does.
sub link_installation
{
	my ($bindir) = @_;
	my $link = "$PostgreSQL::Test::Utils::tmp_check/installation";

	unlink $link;
	symlink dirname($bindir), $link or croak "cannot link $link to the parent of $bindir: $!";
	return $link;
}

sub insert_rows
{
	my ($first, $last) = @_;

	run_sql($node, <<~"SQL");
		INSERT INTO item
		SELECT k, k % 200 - 100, nullif(k % 7, 0) * (k - 2000) * 3000000000, md5(k::text)::uuid,
			'path/' || md5(nullif(k % 11, 0) || ':' || k),
			(ARRAY['a', 'B', 'c-', 'Z', NULL])[k % 5 + 1] || k,
			(k - 2000) / 7.0, ARRAY[k % 5, nullif(k % 3, 0), k],
			CASE WHEN k % 4 = 0 THEN
				(SELECT string_agg(md5(k || ':' || n), '') FROM generate_series(1, 40) n) END,
			CASE WHEN k % 2 = 0 THEN 'Word' ELSE 'wORD' END || k,
			CASE WHEN k % 20 < 2 THEN repeat(md5(k::text), 20 + k % 20 * 74) END,
			CASE WHEN k % 20 = 2 THEN md5(k::text) END
		FROM generate_series($first, $last) k
		SQL
	$expected_keys{$_} = 1 for $first .. $last;
	return;
}

# Deletes the rows whose k is a multiple of $divisor, and updates their successors.
sub modify_rows
{
	my ($divisor) = @_;

	run_sql($node, <<~"SQL");
		DELETE FROM item WHERE k % $divisor = 0;
		UPDATE item SET amount = amount + 0.5, c_text = c_text || '+' WHERE k % $divisor = 1;
		SQL
	delete @expected_keys{ grep { $_ % $divisor == 0 } keys %expected_keys };
	return;
}

sub check_data
{
	my ($phase) = @_;

	assert_table_valid($node, 'item', scalar keys %expected_keys,
		"$phase: every index passes bwtree_check, and the row count is the expected one");
	assert_matches_heap(
		$node, $_->[0], "SELECT $_->[2]",
		ordered => 1,
		name => "$phase: $_->[0] agrees with the heap") for @indexes;
	like(get_errors($node, "INSERT INTO item ($_->[0]) VALUES ($_->[1])"),
		qr/23505.*"item_$_->[0]"/, "$phase: item_$_->[0] rejects a duplicate of $_->[1]")
	  for [ k => 1 ], [ k => 4201 ], [ word => q{'WORD1'} ];
	return;
}

# VACUUM flushes the log into a run.  The runs differ too much in size to be merged.
sub write_data_and_crash
{
	my ($version) = @_;

	run_sql($node, $create_extensions . <<~'SQL');
		CREATE TABLE item (k int, small smallint, big bigint, code uuid, c_text text COLLATE "C",
			en_text text COLLATE "en_US", amount numeric, numbers int[], long_text text, word citext,
			repeated text COLLATE "C", padded char(1000) COLLATE "en_US");
		CREATE TABLE released AS SELECT generate_series(1, 30000) k;
		CREATE INDEX released_k ON released USING bwtree (k);
		SQL
	create_verifier($node);
	insert_rows(1, 3500);
	run_sql($node,
		join q{},
		map {
			sprintf "CREATE %s INDEX %s ON item USING bwtree %s;\n",
			  $is_unique{ $_->[0] } ? 'UNIQUE' : q{}, @{$_}[ 0, 1 ]
		} @indexes);
	insert_rows(3501, 4000);
	modify_rows(97);
	run_sql($node, 'VACUUM (INDEX_CLEANUP ON) item; CHECKPOINT');
	insert_rows(4001, 4300);
	modify_rows(13);
	is( run_sql($node, 'SELECT count(*) FROM bwtree_stat_indexes WHERE runs > 1 AND log_bytes > 0'),
		scalar @indexes,
		"$version: each index has several runs and a live log");
	$node->stop('immediate');
	return;
}

sub check_old_sql_objects
{
	my ($version) = @_;
	my @names = split /\n/, run_sql($node, <<~"SQL");
		SELECT p.oid::regprocedure::text FROM $functions
			WHERE prorettype <> 'index_am_handler'::regtype
				AND coalesce(obj_description(p.oid, 'pg_proc'), '') NOT LIKE 'internal;%'
		UNION ALL SELECT relname FROM $relations
		SQL

	is( run_sql($node,
		<<~'SQL'), "$version|t", "$version: the SQL objects are older than the installation");
		SELECT installed_version, installed_version <> default_version
		FROM pg_available_extensions WHERE name = 'bwtree'
		SQL
	for my $name (sort @names)
	{
		my $call = $calls{$name} // croak "\%calls has no query for $name of $version";
		my (undef, $output, $errors) =
		  $node->psql('postgres', $call, timeout => $PostgreSQL::Test::Utils::timeout_default);

		is("$output$errors", 't', "$version: $name works with the current library");
	}
	return;
}

sub compare_with_fresh_extension
{
	my ($version) = @_;

	run_sql($node, 'CREATE DATABASE fresh');
	run_sql($node, $create_extensions, 'fresh');
	for my $aspect (sort keys %catalog_queries)
	{
		my $query = "SELECT to_json(q::text) FROM ($catalog_queries{$aspect}) q";
		my ($updated, $fresh) =
		  map { [ sort split /\n/, run_sql($node, $query, $_) ] } qw(postgres fresh);

		croak "the query for $aspect returns no rows" if !@{$fresh};
		is_deeply($updated, $fresh, "$version: an updated and a fresh extension have the same $aspect");
	}
	return;
}

# Returns the format version in the metapage of each index.
sub get_format_versions
{
	my (@names) = @_;
	my $format_version_offset = 44;
	my @paths = split /\n/,
	  run_sql($node, join q{}, 'CHECKPOINT;', map { "SELECT pg_relation_filepath('$_');" } @names);

	return [ map { unpack "x$format_version_offset L", read_pages($node, $_)->[0] } @paths ];
}

sub restart_with_installation
{
	my ($bindir) = @_;

	$node->stop;
	link_installation($bindir);
	$node->start;
	return;
}

# Aborted rows are dead whatever snapshots exist, and so few get a dead-TID set.
sub vacuum_few_rows
{
	run_sql($node, <<~'SQL');
		BEGIN; INSERT INTO released SELECT generate_series(-20, -1); ROLLBACK;
		VACUUM (INDEX_CLEANUP ON) released;
		SQL
	return;
}

# A standby may still have the library of 0.1.0, which reads only format 1.
sub check_format_before_update
{
	run_sql($node, 'REINDEX INDEX item_padded');
	is_deeply(get_format_versions('item_padded'), [1], '0.1.0: before the update, REINDEX writes format 1');
	vacuum_few_rows();
	is_deeply(get_format_versions('released_k'), [1], '0.1.0: before the update, VACUUM keeps format 1');
	return;
}

sub check_format_after_update
{
	my ($old_bindir) = @_;

	run_sql($node, <<~'SQL');
		REINDEX INDEX item_padded;
		REINDEX INDEX item_code;
		CREATE INDEX item_bounded ON item USING bwtree ((c_text::varchar(50)));
		SQL
	is_deeply(
		get_format_versions(qw(item_padded item_code item_bounded item_repeated)),
		[ 2, 1, 1, 1 ],
		'0.1.0: after the update, only a new file that can have long keys gets format 2');
	vacuum_few_rows();
	is_deeply(get_format_versions('released_k'), [3],
		'0.1.0: after the update, VACUUM raises an old file to format 3');

	restart_with_installation($old_bindir);
	like(
		get_errors($node, q{SELECT bwtree_check('item_padded')}),
		qr/0A000: index "item_padded" has bwtree format version 2/,
		'0.1.0: the release refuses format 2');
	like(get_errors($node, q{SELECT bwtree_check('released_k')}),
		qr/0A000: .* format version 3/, '0.1.0: the release refuses format 3');
	is(get_errors($node, "SELECT bwtree_check('$_', true)"),
		q{}, "0.1.0: the release reads $_ after the current build has written its runs")
	  for qw(item_repeated item_long_text item_bounded);
	restart_with_installation($current_bindir);
	assert_matches_heap(
		$node, 'item_padded', 'SELECT md5(padded) FROM item ORDER BY padded',
		ordered => 1,
		name => '0.1.0: item_padded agrees with the heap in format 2');
	run_sql($node, 'INSERT INTO released SELECT generate_series(-20, -1)');
	assert_table_valid($node, 'released', 30_020, '0.1.0: a file raised to format 3 has every row');
	return;
}

# Without bwtree_adopt_opclass, 0.1.0 indexes citext with text_ops.
sub create_index_with_wrong_opclass
{
	run_sql($node, 'CREATE DATABASE wrong_opclass');
	run_sql($node, <<~'SQL', 'wrong_opclass');
		CREATE EXTENSION bwtree;
		CREATE EXTENSION citext;
		CREATE TABLE account (name citext);
		CREATE UNIQUE INDEX account_name ON account USING bwtree (name);
		INSERT INTO account VALUES ('A'), ('a');
		SQL
	return;
}

# LEVEL is ERROR, or WARNING if the database has adopted citext_ops.
sub check_wrong_opclass_is_reported
{
	my ($target, $database, $level, $phase) = @_;

	return like(
		get_errors($target, q{SELECT bwtree_check('account_name')}, $database),
		qr/$level:  42P17: .*does not use the operator class that btree/,
		"$phase: bwtree_check reports a citext index that uses text_ops");
}

sub check_restore_with_wrong_opclass
{
	my $dump_file = PostgreSQL::Test::Utils::tempdir() . '/dump';

	$node->command_ok([ 'pg_dump', '--format=custom', "--file=$dump_file", 'wrong_opclass' ],
		'0.1.0: pg_dump dumps a citext index that uses text_ops');
	run_sql($node, 'CREATE DATABASE restored');

	# pg_restore prints the server's warnings only with --verbose.
	$node->command_checks_all(
		[ 'pg_restore', '--verbose', '--exit-on-error', '--dbname=restored', $dump_file ],
		0, [qr/\A\z/],
		[qr/WARNING: .*does not use the operator class that btree/],
		'0.1.0: pg_restore restores a citext index that uses text_ops, with a warning');
	is(run_sql($node, 'SELECT count(*) FROM account', 'restored'),
		2, q{0.1.0: the restored table has both 'A' and 'a'});
	check_wrong_opclass_is_reported($node, 'restored', 'WARNING', '0.1.0, after pg_restore');
	run_sql($node, 'DROP DATABASE restored');
	return;
}

sub check_pg_upgrade_with_wrong_opclass
{
	my $new_node = PostgreSQL::Test::Cluster->new('pg_upgraded');

	$new_node->init(extra => \@initdb_options);
	$new_node->append_conf('postgresql.conf', $settings);
	$node->stop;
	chdir $PostgreSQL::Test::Utils::tmp_check or croak "cannot change directory: $!";
	command_ok(
		[
			'pg_upgrade', '--no-sync', '-s', $node->host,
			'-d', $node->data_dir, '-b', $current_bindir, '-p', $node->port,
			'-D', $new_node->data_dir, '-B', $current_bindir, '-P', $new_node->port
		],
		'0.1.0: pg_upgrade accepts a citext index that uses text_ops');
	$_->start for $node, $new_node;
	check_wrong_opclass_is_reported($new_node, 'wrong_opclass', 'ERROR', '0.1.0, after pg_upgrade');
	assert_table_valid($new_node, 'item', scalar keys %expected_keys,
		'0.1.0, after pg_upgrade: the other indexes pass bwtree_check');
	$new_node->safe_psql('postgres', 'DROP DATABASE wrong_opclass');
	$new_node->stop;
	return;
}

# In 0.1.0, VACUUM FULL corrupts the entries of a unique index that a parallel
# worker reads.  It is repeated if the leader has read every row itself.
sub create_corrupt_index
{
	run_sql($node, 'CREATE DATABASE corrupt');
	create_verifier($node, 'corrupt');
	run_sql($node, <<~'SQL', 'corrupt');
		CREATE EXTENSION bwtree;
		CREATE TABLE rewritten AS SELECT g AS k, g AS v FROM generate_series(1, 400000) g;
		CREATE UNIQUE INDEX rewritten_k ON rewritten USING bwtree (k);
		SQL
	return wait_until(
		'VACUUM FULL corrupts rewritten_k',
		sub {
			get_errors($node, q{VACUUM FULL rewritten; SELECT bwtree_check('rewritten_k', true)},
				'corrupt') =~ /XX002/;
		});
}

sub check_corrupt_index_is_repaired
{
	like(
		get_errors($node, q{SELECT bwtree_check('rewritten_k', true)}, 'corrupt'),
		qr/ERROR:  XX002: .*"rewritten_k"/,
		'0.1.0: bwtree_check reports a unique index that VACUUM FULL corrupted');
	run_sql($node, 'REINDEX INDEX rewritten_k', 'corrupt');
	assert_table_valid($node, 'corrupt.rewritten', 400_000,
		'0.1.0: REINDEX repairs a unique index that VACUUM FULL corrupted');
	run_sql($node, 'DROP DATABASE corrupt');
	return;
}

sub check_release
{
	my ($version, $bindir) = @_;
	my $has_known_defects = $version eq '0.1.0';
	my $reads_only_format_1 = $version eq '0.1.0';

	%expected_keys = ();
	$node = PostgreSQL::Test::Cluster->new('release_' . $version =~ tr/./_/r,
		install_path => link_installation($bindir));
	$node->init(extra => \@initdb_options);
	$node->append_conf('postgresql.conf', $settings);
	$node->start;
	if ($has_known_defects)
	{
		create_index_with_wrong_opclass();
		create_corrupt_index();
	}
	write_data_and_crash($version);

	my $log_offset = -s $node->logfile;
	link_installation($current_bindir);
	$node->start;
	like(slurp_file($node->logfile, $log_offset),
		qr/redo done at/, "$version: the current build replays the release's WAL");
	check_data("$version, after recovery");
	check_old_sql_objects($version);
	insert_rows(4301, 4600);
	modify_rows(17);
	check_data("$version, after writes with the old SQL objects");
	check_format_before_update() if $reads_only_format_1;

	run_sql($node, 'ALTER EXTENSION bwtree UPDATE');
	compare_with_fresh_extension($version);
	insert_rows(4601, 4900);
	modify_rows(19);
	run_sql($node, 'VACUUM (INDEX_CLEANUP ON) item');
	insert_rows(4901, 5200);
	$node->restart;
	check_data("$version, after the update, VACUUM and a restart");
	check_format_after_update($bindir) if $reads_only_format_1;

	if ($has_known_defects)
	{
		check_corrupt_index_is_repaired();
		check_wrong_opclass_is_reported($node, 'wrong_opclass', 'ERROR', $version);
		check_restore_with_wrong_opclass();
		check_pg_upgrade_with_wrong_opclass();
		run_sql($node, 'DROP DATABASE wrong_opclass');
	}
	$node->stop;
	return;
}

check_release(@{$_}) for pairs @releases;

done_testing();
