"""Plain reads, gates and retries, judged by the rows that they leave."""

import shlex

import pytest

from tests.conftest import SETTINGS

GOOD, BAD, FIXED = "id,days\n1,4\n", "id,days\n1,4\n2,-900\n", "id,days\n1,4\n2,9\n"
CHECKED = 'assertions: { rowConditions: ["days >= 0"] }'
GATE = "d_loans_assertions_rowConditions"


def sqlx(project, **files):
    project.write({f"definitions/{name}.sqlx": text for name, text in files.items()})


def loans(project, rows):
    project.write({"data/raw/loans.csv": rows})


def waits(project, *words):
    done = project.cli("run", "--json", *words)
    return {n: [p.split(".")[-1] for p in a["dependencies"]] for n, a in done.actions.items()}


@pytest.mark.parametrize(
    "name",
    ["d.sales", "`demo-project.d.sales`", '${resolve("sales")}', "d.sales_view", "`d.sale*`"],
)
def test_a_table_that_is_named_without_ref_is_built_first(project, name):
    sqlx(
        project,
        sales='config { type: "table" } SELECT 1 AS n',
        sales_view='config { type: "view", name: "sales_view" } SELECT * FROM d.sales',
    )
    project.cli("run")
    if "*" in name:
        project.cli("query", "DROP VIEW d.sales_view")
        sqlx(project, sales_view=None)
    sqlx(
        project,
        sales='config { type: "table" } SELECT 2 AS n',
        a_total=f'config {{ type: "table" }} SELECT SUM(n) AS n FROM {name}',
    )
    assert waits(project, "--actions", "a_total", "sales")["a_total"] == ["sales"]
    assert project.rows("SELECT n FROM d.a_total") == [[2]]


@pytest.mark.parametrize(
    "body", ["CALL d.copy()", "SET @@dataset_id = 'd'; CREATE OR REPLACE TABLE a AS FROM sales"]
)
def test_a_table_that_a_procedure_or_a_bare_name_reads_is_built_first(project, body):
    copy = "CREATE PROCEDURE d.copy() BEGIN CREATE OR REPLACE TABLE d.a AS FROM d.sales; END"
    sqlx(project, sales='config { type: "table" } SELECT 1 AS n', copy=copy)
    project.cli("run")
    sqlx(project, sales='config { type: "table" } SELECT 2 AS n', a_load=body)
    assert waits(project, "--actions", "a_load", "sales")["a_load"] == ["sales"]
    assert project.rows("SELECT n FROM d.a") == [[2]]


def test_of_two_tables_that_name_each_other_one_goes_first_and_the_rest_keep_their_order(project):
    project.cli("query", "CREATE TABLE d.a AS SELECT 1 AS n; CREATE TABLE d.b AS SELECT 1 AS n")
    sqlx(
        project,
        a='config { type: "table" } SELECT n FROM d.b',
        b='config { type: "table" } SELECT n FROM d.a JOIN d.c USING (n)',
        c='config { type: "table" } SELECT 1 AS n',
    )
    assert waits(project) == {"a": ["b"], "b": ["c"], "c": []}


@pytest.fixture
def gated(project):
    loans(project, GOOD)
    sqlx(
        project,
        loans=f'config {{ type: "table", {CHECKED} }} SELECT * FROM raw.loans',
        total='config { type: "table", dependOnDependencyAssertions: true }'
        ' SELECT SUM(days) AS days FROM ${ref("loans")}',
    )
    project.cli("run")
    return project


def test_a_gate_runs_again_when_its_table_was_built_without_it(gated):
    loans(gated, BAD)
    gated.cli("run", "--actions", "loans")
    done = gated.cli("run", "--actions", "total", "--json", fails=True)
    assert done.statuses == {GATE: "failed", "total": "skipped"}
    assert gated.rows("SELECT days FROM d.total") == [[4]]
    loans(gated, FIXED)
    gated.cli("run", "--actions", "loans")
    gated.cli("run", "--actions", "total")
    assert gated.rows("SELECT days FROM d.total") == [[13]]


def test_excluding_a_gate_does_not_open_it(gated):
    loans(gated, BAD)
    said = gated.cli("run", "--exclude", GATE, fails=True).output
    assert "has not checked the newest rows of demo-project.d.loans" in said
    assert gated.rows("SELECT days FROM d.total") == [[4]]


def test_a_gate_on_a_source_runs_with_its_reader_every_time(gated):
    sqlx(gated, loans=f'config {{ type: "view", {CHECKED} }} SELECT * FROM raw.loans')
    gated.cli("run")
    loans(gated, BAD)
    gated.cli("run", "--actions", "total", fails=True)
    assert gated.rows("SELECT days FROM d.total") == [[4]]


def test_a_gate_whose_code_has_changed_runs_again(gated):
    stricter = CHECKED.replace(">= 0", ">= 5")
    sqlx(gated, loans=f'config {{ type: "table", {stricter} }} SELECT * FROM raw.loans')
    assert gated.cli("run", "--actions", "total", "--json", fails=True).statuses[GATE] == "failed"


@pytest.mark.parametrize("read", ['${ref("loans")}', "d.loans", '${ref("open_loans")}'])
def test_a_retry_builds_again_what_was_built_from_rejected_rows(project, read):
    loans(project, BAD)
    sqlx(
        project,
        loans=f'config {{ type: "table", {CHECKED} }} SELECT * FROM raw.loans',
        open_loans='config { type: "view" } SELECT * FROM ${ref("loans")}',
        total=f'config {{ type: "table" }} SELECT SUM(days) AS days FROM {read}',
        shown='config { type: "view" } SELECT * FROM d.total',
        doubled='config { type: "table" } SELECT 2 * days AS days FROM d.shown',
        apart='config { type: "incremental" } SELECT 1 AS n',
    )
    project.cli("run", fails=True)
    project.cli("query", "UPDATE d.loans SET days = 9 WHERE id = 2")
    project.cli("retry", "last")
    assert project.rows("SELECT days FROM d.doubled") == [[26]]
    assert project.rows("SELECT n FROM d.apart") == [[1]]


@pytest.mark.parametrize("key", ["", ', uniqueKey: ["id"]'])
def test_a_retry_is_refused_while_an_incremental_table_holds_rejected_rows(project, key):
    loans(project, BAD)
    sqlx(
        project,
        loans=f'config {{ type: "table", {CHECKED} }} SELECT * FROM raw.loans',
        kept=f'config {{ type: "incremental"{key} }} SELECT * FROM ${{ref("loans")}}',
    )
    said = project.cli("run", fails=True).output
    run = project.cli("status", "last", "--json", fails="maybe").json["run"]
    loans(project, GOOD)
    for flags in ([], ["--rebuild"]):
        assert (
            "a retry cannot take them out" in project.cli("retry", run, *flags, fails=True).output
        )
    offered = said.split("After fixing the data")[1].splitlines()[:2]
    for line in offered:
        project.cli(*shlex.split(line.split("sqlxflow ")[1]))
    assert project.rows("SELECT id FROM d.kept") == [[1]]
    assert project.cli("status", run, "--json").json["status"] == "succeeded"


@pytest.mark.parametrize(("key", "where"), [("", "kept"), (', uniqueKey: ["id"]', "loans")])
def test_the_way_out_of_rejected_rows_keeps_the_other_days(project, key, where):
    cut = {"loans": "", "kept": "", where: "WHERE day = CURRENT_DATE() - 1"}
    sqlx(
        project,
        loans=f'config {{ type: "table", {CHECKED} }} SELECT * FROM raw.loans {cut["loans"]}',
        kept=f'config {{ type: "incremental"{key} }} SELECT * FROM ${{ref("loans")}} {cut["kept"]}',
    )
    earlier = "id,day,days\n1,2026-03-01,4\n"
    loans(project, earlier)
    project.cli("run", "--as-of", "2026-03-02")
    loans(project, earlier + "2,2026-03-02,-900\n")
    said = project.cli("run", "--as-of", "2026-03-03", fails=True).output
    loans(project, earlier + "2,2026-03-02,9\n")
    for line in said.split("After fixing the data")[1].splitlines()[:2]:
        project.cli(*shlex.split(line.split("sqlxflow ")[1]))
    assert project.rows("SELECT days FROM d.kept ORDER BY id") == [[4], [9]]


def test_no_full_refresh_is_offered_for_the_rows_of_one_var(project):
    project.write({"workflow_settings.yaml": SETTINGS + "vars: { loan: '1' }"})
    loans(project, BAD)
    picked = 'SELECT * FROM ${ref("loans")} WHERE id = ${dataform.projectConfig.vars.loan}'
    sqlx(
        project,
        loans=f'config {{ type: "table", {CHECKED} }} SELECT * FROM raw.loans',
        kept=f'config {{ type: "incremental" }} {picked}',
    )
    said = project.cli("run", "--vars", "loan=2", fails=True).output
    assert "If the assertion is wrong" in said
    assert "--full-refresh" not in said


def test_mending_only_the_assertion_accepts_the_rows(project):
    loans(project, BAD)
    sqlx(
        project,
        loans=f'config {{ type: "table", {CHECKED} }} SELECT * FROM raw.loans',
        kept='config { type: "incremental" } SELECT * FROM ${ref("loans")}',
    )
    project.cli("run", fails=True)
    looser = CHECKED.replace(">= 0", "!= 0")
    sqlx(project, loans=f'config {{ type: "table", {looser} }} SELECT * FROM raw.loans')
    project.cli("retry", "last", "--latest")
    assert project.rows("SELECT COUNT(*) FROM d.kept") == [[2]]


def fail_after_loading(project, config, query, before=""):
    """Run twice. The second run's load commits, and its post-operation fails."""
    sqlx(
        project,
        t=f"config {{ {config} }} {query} post_operations {{ ASSERT (SELECT ok FROM raw.s) }}",
    )
    project.write({"data/raw/s.csv": "ok\ntrue\n"})
    project.cli("run")
    if before:
        project.cli("query", before)
    project.write({"data/raw/s.csv": "ok\nfalse\n"})
    project.cli("run", fails=True)
    project.write({"data/raw/s.csv": "ok\ntrue\n"})
    return project.rows("SELECT * FROM d.t")


MERGE = 'type: "incremental", uniqueKey: ["id"]'


@pytest.mark.parametrize(
    "key",
    [
        "GENERATE_UUID()",
        "CAST(RAND() AS STRING)",
        "CURRENT_TIMESTAMP()",
        "TO_HEX(MD5(CONCAT('a', GENERATE_UUID())))",
        "(SELECT id FROM ${ref('numbered')})",
        "(SELECT MD5(TO_JSON_STRING(x)) FROM ${ref('numbered')} AS x)",
        "(SELECT MD5(TO_JSON_STRING(x)) FROM (SELECT 1 AS n, RAND() AS r) AS x)",
        "1 ${when(incremental(), `+ (SELECT MAX(id) FROM ${self()})`)}",
    ],
)
def test_a_retry_repeats_no_merge_whose_key_would_differ(project, key):
    sqlx(project, numbered='config { type: "view" } SELECT GENERATE_UUID() AS id')
    rows = fail_after_loading(
        project, MERGE, f"WITH new_rows AS (SELECT {key} AS id) SELECT * FROM new_rows"
    )
    assert "may have committed" in project.cli("retry", "last", fails=True).output
    assert project.rows("SELECT * FROM d.t") == rows


@pytest.mark.parametrize(
    ("body", "given", "repeats"),
    [("a + Math.random()", "1", False), ("a", "RAND()", False), ("a + 1", "1", True)],
)
def test_a_retry_follows_a_key_into_javascript(project, body, given, repeats):
    function = f"CREATE TEMP FUNCTION f(a FLOAT64) RETURNS FLOAT64 LANGUAGE js AS 'return {body}'"
    query = f"pre_operations {{ {function} }} SELECT CAST(f({given}) AS STRING) AS id"
    rows = fail_after_loading(project, MERGE, query)
    project.cli("retry", "last", fails=not repeats)
    assert project.rows("SELECT * FROM d.t") == rows


@pytest.mark.parametrize(
    ("read", "created"),
    [
        ("theirs.outer_view", "VIEW theirs.outer_view AS SELECT * FROM theirs.inner_view"),
        ("theirs.f()", "TABLE FUNCTION theirs.f() AS SELECT * FROM theirs.inner_view"),
    ],
)
def test_a_retry_repeats_no_load_that_reads_itself_through_anyones_view(project, read, created):
    views = f"CREATE VIEW theirs.inner_view AS SELECT * FROM d.t; CREATE {created}"
    query = f"SELECT 1 AS id, 10 ${{when(incremental(), '+ (SELECT cents FROM {read})')}} AS cents"
    assert fail_after_loading(project, MERGE, query, before=views) == [[1, 20]]
    project.cli("retry", "last", fails=True)
    assert project.rows("SELECT * FROM d.t") == [[1, 20]]


@pytest.mark.parametrize(
    ("key", "cents", "repeats"),
    [
        ("random_id", "1", False),
        ("theirs.new_id()", "1", False),
        ("TO_JSON_STRING(b)", "1", False),
        ("1 ${when(incremental(), '+ (SELECT MAX(id) FROM theirs.loaded)')}", "1", False),
        ("n", "1 ${when(incremental(), '+ (SELECT MAX(cents) FROM d.t)')}", False),
        ("n", "LENGTH(random_id)", True),
    ],
)
def test_a_retry_follows_keys_and_totals_into_others_views(project, key, cents, repeats):
    theirs = """CREATE FUNCTION theirs.new_id() AS (GENERATE_UUID());
        CREATE VIEW theirs.a AS SELECT 1 AS n, theirs.new_id() AS u;
        CREATE VIEW theirs.b AS SELECT n, UPPER(u) AS random_id FROM theirs.a;
        CREATE VIEW theirs.loaded AS SELECT * FROM d.t"""
    query = f"SELECT {key} AS id, {cents} AS cents FROM theirs.b"
    project.cli("query", theirs.rpartition(";")[0])
    rows = fail_after_loading(project, MERGE, query, before=theirs.rpartition(";")[2])
    project.cli("retry", "last", fails=not repeats)
    assert project.rows("SELECT * FROM d.t") == rows


def test_a_watermark_that_is_read_through_a_view_needs_no_force(project):
    view = "CREATE VIEW theirs.loaded AS SELECT * FROM d.t"
    window = "${when(incremental(), 'WHERE id >= (SELECT MAX(id) FROM theirs.loaded)')}"
    fail_after_loading(project, MERGE, f"SELECT id FROM UNNEST([1, 2]) AS id {window}", before=view)
    project.cli("retry", "last")
    assert project.rows("SELECT id FROM d.t ORDER BY id") == [[1], [2]]


@pytest.mark.parametrize("staged", [False, True])
def test_a_rebuild_repeats_no_merge_under_new_keys(project, staged):
    loans(project, GOOD)
    keyed = "SELECT GENERATE_UUID() AS id, days FROM raw.loans"
    read = 'SELECT * FROM ${ref("stage")}' if staged else keyed
    sqlx(
        project,
        stage=f'config {{ type: "table" }} {keyed}',
        loans=f"config {{ {MERGE}, {CHECKED} }} {read}",
    )
    project.cli("run")
    loans(project, BAD)
    project.cli("run", fails=True)
    project.cli("retry", "last", "--rebuild", fails=True)
    assert project.rows("SELECT COUNT(*) FROM d.loans") == [[3]]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM raw.loans",
        "SELECT l.* EXCEPT (days), CURRENT_TIMESTAMP() AS seen FROM raw.loans AS l",
        "SELECT FARM_FINGERPRINT(CONCAT(id, CURRENT_DATE())) AS id FROM raw.loans",
        "FROM raw.loans |> WHERE days > 0",
        "SELECT MD5(TO_JSON_STRING(l)) AS id FROM raw.loans AS l",
    ],
)
def test_a_merge_whose_key_is_steady_is_retried_with_no_force(project, query):
    loans(project, GOOD)
    fail_after_loading(project, MERGE, query)
    project.cli("retry", "last")
    assert project.rows("SELECT COUNT(*) FROM d.t") == [[1]]


def test_newer_code_does_not_read_a_table_by_its_plain_name_before_the_run_has_built_it(project):
    sqlx(project, z='config { type: "table" } SELECT 1 AS n')
    project.cli("run")
    broken = 'config { type: "table" } SELECT ERROR("no") AS n'
    sqlx(project, a=broken, z=broken)
    project.cli("run", fails=True)
    sqlx(project, a='config { type: "table" } SELECT n FROM d.z')
    said = project.cli("retry", "last", "--latest", fails=True).output
    assert "It now depends on demo-project.d.z" in said
    sqlx(project, z='config { type: "table" } SELECT 2 AS n')
    project.cli("retry", "last", "--replan")
    assert project.rows("SELECT n FROM d.a") == [[2]]


def test_a_retry_rebuilds_a_table_that_read_the_rows_behind_a_checked_view(project):
    loans(project, BAD)
    sqlx(
        project,
        loans=f'config {{ type: "view", {CHECKED} }} SELECT * FROM raw.loans',
        total='config { type: "table" } SELECT SUM(days) AS days FROM raw.loans',
    )
    project.cli("run", fails=True)
    loans(project, FIXED)
    project.cli("retry", "last")
    assert project.rows("SELECT days FROM d.total") == [[13]]


def test_a_gate_checks_the_rows_that_an_operation_has_added(project):
    sqlx(
        project,
        loans=f'config {{ type: "table", {CHECKED} }} SELECT 4 AS days',
        add='INSERT ${ref("loans")} VALUES (-900)',
        total='config { type: "table", dependOnDependencyAssertions: true }'
        ' SELECT SUM(days) AS days FROM ${ref("loans")}',
    )
    project.cli("run", "--exclude", "add")
    project.cli("run", "--actions", "add")
    assert project.cli("run", "--actions", "total", "--json", fails=True).statuses[GATE] == "failed"
    assert project.rows("SELECT days FROM d.total") == [[4]]
