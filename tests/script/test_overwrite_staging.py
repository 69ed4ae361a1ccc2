"""A run that selects an overwrite alone loses no row to a table that was built for other days."""

import pytest

from tests.conftest import SETTINGS
from tests.script.test_overwrite_windows import OVERWRITE

START, END = (f"'${{dataform.projectConfig.vars.{name}}}'" for name in ("start", "end"))
ROWS = (
    "SELECT * FROM UNNEST([STRUCT(1 AS id, DATE '2026-03-02' AS day, DATE '2026-03-02' AS placed), "
    "(2, '2026-03-02', '2026-03-06'), (3, '2026-03-06', '2026-03-06')${MORE}])"
)
JOINED = "${ref('x')} AS x JOIN ${ref('stg')} AS s USING (id)"
BY_VARS = f"placed BETWEEN {START} AND {END}"


def define(project, window, rows, more=""):
    project.write(
        {
            "workflow_settings.yaml": SETTINGS + "vars: { start: '2026-03-01', end: '2026-03-09' }",
            "definitions/x.sqlx": "config { type: 'table' } " + ROWS.replace("${MORE}", more),
            "definitions/stg.sqlx": "config { type: 'table' } "
            f"SELECT id, day FROM ${{ref('x')}} WHERE {window}",
            "definitions/t.sqlx": f"config {{ {OVERWRITE} }} "
            f"SELECT x.day, COUNT(*) AS n FROM {rows} WHERE x.day >= {START} GROUP BY 1",
        }
    )


def counts(project):
    return [n for (n,) in project.rows("SELECT n FROM d.t ORDER BY day")]


@pytest.mark.parametrize("rows", [JOINED, "${ref('stg')} AS x"])
@pytest.mark.parametrize(
    ("window", "built", "loaded"),
    [
        (BY_VARS, ["--vars", "start=2026-03-05"], []),
        (BY_VARS, ["--vars", "end=2026-03-04"], []),
        ("placed >= CURRENT_DATE() - 3", ["--as-of", "2026-03-08"], ["--as-of", "2026-03-04"]),
    ],
)
def test_a_table_that_was_built_for_fewer_days_stops_the_load(project, rows, window, built, loaded):
    define(project, window, rows)
    project.cli("run", *loaded)
    project.cli("run", "--actions", "stg", *built)
    done = project.cli("run", "--actions", "t", *loaded, fails=True)
    assert "d.stg was last built for other days" in done.output
    assert counts(project) == [2, 1]
    project.cli("run", "--actions", "stg", "--actions", "t", *loaded)
    assert counts(project) == [2, 1]


@pytest.mark.parametrize(
    ("window", "built"),
    [
        (BY_VARS, []),
        (BY_VARS, ["--vars", "start=2026-02-01"]),
        (f"day >= {START}", ["--vars", "start=2026-03-05"]),
    ],
)
def test_one_with_enough_days_or_with_whole_partitions_lets_rows_change(project, window, built):
    define(project, window, "${ref('stg')} AS x")
    project.cli("run")
    define(project, window, "${ref('stg')} AS x", more=", (4, '2026-03-06', '2026-03-06')")
    project.cli("run", "--actions", "x", "--actions", "stg", *built)
    project.cli("run", "--actions", "t")
    assert counts(project) == [2, 2]


def test_so_does_a_table_between_the_two_that_was_not_built_again(project):
    project.write({"definitions/mid.sqlx": "config { type: 'table' } FROM ${ref('stg')}"})
    define(project, BY_VARS, "${ref('mid')} AS x")
    project.cli("run")
    project.cli("run", "--actions", "stg", "--actions", "mid", "--vars", "start=2026-03-05")
    done = project.cli("run", "--actions", "stg", "--actions", "t", fails=True)
    assert "d.mid was last built for other days" in done.output
    assert counts(project) == [2, 1]


@pytest.mark.parametrize("window", [BY_VARS, f"IF(id > 9, TRUE, placed >= {START})"])
@pytest.mark.parametrize("is_ours", [True, False])
def test_so_does_one_whose_days_are_not_on_record(project, window, is_ours):
    define(project, window, "${ref('stg')} AS x", more=", (4, '2026-03-06', '2026-03-06')")
    project.cli("run")
    project.cli("run", "--actions", "stg", "--vars", "start=2026-03-05")
    if not is_ours:
        project.rows("CREATE OR REPLACE TABLE d.stg AS FROM d.stg")
    assert "Select that table too" in project.cli("run", "--actions", "t", fails=True).output
    assert counts(project) == [2, 2]
    define(project, window, "${ref('stg')} AS x")
    project.cli("run")
    assert counts(project) == [2, 1]


def by_settings(project, test, kind="table", rows="${ref('stg')} AS x"):
    query = f"SELECT id, day FROM d.x WHERE placed {test} (SELECT d FROM d.settings)"
    made = f"config {{ type: 'table' }} {query}"
    if kind == "operation":
        made = f"config {{ hasOutput: true }} CREATE OR REPLACE TABLE ${{self()}} AS {query}"
    project.write(
        {
            "definitions/stg.sqlx": made,
            "definitions/mid.sqlx": "config { type: 'table' } FROM ${ref('stg')}",
            "definitions/t.sqlx": f"config {{ {OVERWRITE} }} SELECT x.day, COUNT(*) AS n "
            f"FROM {rows} WHERE x.day >= CURRENT_DATE() - 9999 GROUP BY 1",
        }
    )
    project.rows(f"CREATE SCHEMA d; CREATE TABLE d.x AS {ROWS.replace('${MORE}', '')}")


def put(project, day):
    project.rows(f"CREATE OR REPLACE TABLE d.settings AS SELECT DATE '2026-03-0{day}' AS d")


@pytest.mark.parametrize(
    ("test", "wide", "kind", "rows"),
    [
        (">=", 1, "table", "${ref('stg')} AS x"),
        ("<=", 9, "table", "d.x JOIN ${ref('stg')} USING (id)"),
        (">=", 1, "operation", "${ref('stg')} AS x"),
        (">=", 1, "table", "${ref('mid')} AS x"),
    ],
)
def test_a_setting_that_is_put_back_does_not_vouch_for_a_table_that_was_built_by_it(
    project, test, wide, kind, rows
):
    by_settings(project, test, kind, rows)
    put(project, wide)
    project.cli("run")
    put(project, 4)
    project.cli("run", fails=True)
    put(project, wide)
    if "mid" in rows:
        project.cli("run", "--actions", "stg")
    assert "Select that table too" in project.cli("run", "--actions", "t", fails=True).output
    assert counts(project) == [2, 1]
    project.rows("INSERT d.x VALUES (4, '2026-03-06', '2026-03-06')")
    project.cli("run")
    assert counts(project) == [2, 2]


def test_an_end_may_advance_after_the_table_was_built(project):
    by_settings(project, "<=")
    for day, expected in ((2, [1]), (7, [2, 1])):
        put(project, day)
        project.cli("run", "--actions", "stg")
        put(project, day + 1)
        project.cli("run", "--actions", "t")
        assert counts(project) == expected


def test_a_clock_that_is_no_plain_bound_counts_for_the_day_on_which_it_was_built(project):
    define(project, "IF(id > 9, TRUE, placed >= CURRENT_DATE() - 3)", "${ref('stg')} AS x")
    project.cli("run", "--as-of", "2026-03-04")
    project.cli("run", "--actions", "stg", "--as-of", "2026-03-08")
    done = project.cli("run", "--actions", "t", "--as-of", "2026-03-04", fails=True)
    assert "d.stg was last built for other days" in done.output
    assert counts(project) == [2, 1]
    project.cli("run", "--actions", "stg", "--actions", "t", "--as-of", "2026-03-04")
    assert counts(project) == [2, 1]
