"""Unit tests as their author runs them: incremental loads, inputs and choosing."""

import pytest

from tests.conftest import Project

SOURCE = 'config { type: "declaration", schema: "raw" }'
NEW_ROWS = "${when(incremental(), `WHERE day >= (SELECT MAX(t.day) FROM ${self()})`)}"


def rows(*triples):
    return " UNION ALL ".join(
        f"SELECT {i} AS id, DATE '2026-01-0{d}' AS day, {n} AS n" for i, d, n in triples
    )


def define(team, config, body, expected, given=None):
    stored, given = rows((1, 1, 10), (2, 2, 20)), given or rows((1, 1, 11), (2, 2, 21), (3, 2, 31))
    test = f'config {{ type: "test", dataset: "t" }}\ninput "t" {{ {stored} }}'
    team.define(
        src=SOURCE,
        t=f'config {{ type: "incremental", {config} }}\n{body}',
        t_test=f'{test}\ninput "src" {{ {given} }}\n{expected}',
    )


QUERY = 'SELECT src.* FROM ${ref("src")} ' + NEW_ROWS
LOADS = {
    "append": ("", QUERY, [(1, 1, 10), (2, 2, 20), (2, 2, 21), (3, 2, 31)]),
    "merge": ('uniqueKey: ["id"]', QUERY, [(1, 1, 10), (2, 2, 21), (3, 2, 31)]),
    "overwrite": (
        'incrementalStrategy: "INSERT_OVERWRITE", bigquery: { partitionBy: "day" }',
        QUERY,
        [(1, 1, 10), (2, 2, 21), (3, 2, 31)],
    ),
    "operations": (
        "",
        """pre_operations {
          DECLARE since DEFAULT (SELECT MAX(day) FROM ${self()});
          DELETE FROM ${self()} WHERE day >= since;
          DELETE FROM d.audit WHERE TRUE
        }
        SELECT * FROM ${ref("src")} WHERE day >= since
        post_operations { UPDATE ${self()} SET n = 0 WHERE id = 1; DROP TABLE d.audit }""",
        [(1, 1, 0), (2, 2, 21), (3, 2, 31)],
    ),
}


@pytest.mark.xdist_group("deployment")
@pytest.mark.parametrize("load", LOADS)
def test_the_real_load_runs_and_touches_no_real_table(team, load):
    config, body, after = LOADS[load]
    define(team, config, body, rows(*after))
    team.cli("query", "CREATE SCHEMA IF NOT EXISTS d")
    for table in ("audit", "t"):
        team.cli("query", f"CREATE TABLE d.{table} AS {rows((9, 9, 9))}")
    assert "1 passed" in team.do("test").stdout
    assert team.rows("SELECT id FROM d.audit UNION ALL SELECT id FROM d.t") == [[9], [9]]


def test_a_wrong_load_fails_the_test(local):
    define(local, "", QUERY, rows((1, 1, 10), (2, 2, 21), (3, 2, 31)))
    assert "1 row returned, not expected" in local.do("test", fails=True).stdout
    define(local, 'uniqueKey: ["id"]', QUERY, rows((1, 1, 1)), rows((2, 2, 1), (2, 2, 2)))
    assert "uniqueKey" in local.do("test", fails=True).stdout


def test_the_projects_settings_and_a_schema_change_apply(local):
    body = 'SELECT *, 5 AS extra FROM ${ref("src")} WHERE id = 2'
    after = f"SELECT *, IF(id = 2, 5, NULL) AS extra FROM ({rows((1, 1, 10), (2, 2, 20))})"
    define(local, 'uniqueKey: ["id"], onSchemaChange: "EXTEND"', body, after)
    local.write({"sqlxflow.yaml": "actions:\n  t: { keep_on_update: [n] }"})
    local.do("test --schema-suffix pr1")
    Project(local.root).cli("check")


def test_a_ref_of_the_incremental_branch_needs_an_input(local):
    local.define(other=SOURCE)
    body = 'SELECT * FROM ${when(incremental(), ref("other"), ref("src"))}'
    define(local, "", body, rows((1, 1, 1)))
    assert 'no input for "other"' in local.do("test", fails=True).stdout


def plain(team, body, test, name="t"):
    team.define(src=SOURCE, other=SOURCE)
    files = {name: f'config {{ type: "table", tags: ["{name}_tag"] }}\n{body}'}
    team.define(
        **files, **{f"{name}_test": f'config {{ type: "test", dataset: "{name}" }}\n{test}'}
    )


def test_an_unused_input_is_reported(local):
    inputs = 'input "src" { SELECT 1 AS n }\ninput "other" { SELECT 2 }\ninput "t" { SELECT 3 }'
    plain(local, 'SELECT n FROM ${ref("src")}', f"{inputs}\nSELECT 1 AS n")
    warnings = local.do("test").stderr
    assert 't_test.sqlx:3: The input "other" is unused' in warnings
    assert '"t" is unused: t is not incremental' in warnings


def test_aliases_and_set_up_work_as_on_real_tables(local):
    body = """pre_operations {
      DECLARE top INT64;
      CREATE TEMP TABLE big AS SELECT other.n FROM ${ref("other")} WHERE other.n > 1;
      SET top = (SELECT MAX(n) FROM big)
    }
    SELECT src.n, twin.n AS m, top FROM ${ref("src")} JOIN ${ref("src")} twin USING (n)"""
    inputs = 'input "src" { SELECT 1 AS n -- one\n}\ninput "other" { SELECT 7 AS n }'
    plain(local, body, f"{inputs}\nSELECT 1 AS n, 1 AS m, 7 AS top")
    assert local.do("test").stderr == ""
    Project(local.root).cli("check")
    plain(local, body, 'input "src" { SELECT 1 AS n }\nSELECT 1 AS n, 1 AS m, NULL AS top')
    assert "raw.other was not set up" in local.do("test", fails=True).stdout


def test_an_empty_expectation_may_name_some_columns_or_none(local):
    for expected in ("SELECT 1 LIMIT 0", "SELECT 1 AS N LIMIT 0"):
        body = 'SELECT n, 2 AS m FROM ${ref("src")} WHERE FALSE'
        plain(local, body, f'input "src" {{ SELECT 1 AS n }}\n{expected}')
        local.do("test")
        Project(local.root).cli("check")


def test_tests_are_chosen_by_name_table_or_tag(local):
    plain(local, "SELECT 1 AS n", "SELECT 1 AS n", "good")
    plain(local, "SELECT 1 AS n", "SELECT 2 AS n", "bad")
    for words in (
        "good_test",
        ". good",
        "--actions go*",
        "--tags good_tag",
        "--exclude tag:bad_tag",
    ):
        assert "1 unit test: 1 passed" in local.do(f"test {words}").stdout
    assert "good_test" in local.do("test good_tset", fails=True).stderr


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_run_tests_builds_nothing_while_a_file_may_be_a_broken_test(project, flags):
    project.write({"definitions/t.sqlx": 'config { type: "table" } SELECT 1 AS n'})
    project.write({"definitions/t_test.js": 'test("t_test").dataset("t").expect('})
    project.cli("run", "--run-tests", "--actions", "t", *flags, fails=True)
    assert project.cli("status", "--json").json == []
