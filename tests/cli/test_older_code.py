"""Rows that older code left, and columns that newer code no longer fits."""

import re
import shlex

import pytest

from tests.conftest import SETTINGS

TABLE = """config { type: "incremental", description: "Visits." }
SELECT day, n FROM raw.visits
${when(incremental(), `WHERE day > (SELECT MAX(day) FROM ${self()})`)}"""
TIMES_TEN = TABLE.replace("day, n FROM", "day, n * 10 AS n FROM")


def visits(count):
    rows = "".join(f"2026-03-0{day},{day}\n" for day in range(1, count + 1))
    return {"data/raw/visits.csv": f"day,n\n{rows}"}


def define(project, text):
    project.write({"definitions/t.sqlx": text})


@pytest.fixture
def changed(project):
    """Older code loaded four days, and the newer has loaded a fifth."""
    project.write(visits(4))
    define(project, TABLE)
    project.cli("run")
    project.write(visits(5))
    define(project, TIMES_TEN)
    project.cli("run")
    return project


def older(project):
    return re.findall(r"has rows of older code(.*)\.", project.cli("status").stdout)


def paste(project, label):
    command = re.search(rf"{label}:  sqlxflow (.*)", project.cli("status").stdout)[1]
    project.cli(*shlex.split(command))


def test_the_days_shrink_as_they_are_recomputed_and_the_printed_command_does_the_rest(changed):
    assert older(changed) == [" for 2026-03-01 to 2026-03-04"]
    changed.cli("backfill", "--from", "2026-03-02", "--to", "2026-03-03")
    assert older(changed) == [" for 2026-03-01, 2026-03-04"]
    paste(changed, "To recompute them")
    assert older(changed) == []
    assert changed.rows("SELECT SUM(n) AS n FROM d.t") == [[150]]


def test_accepting_them_changes_no_row(changed):
    paste(changed, "To keep them")
    assert older(changed) == []
    assert changed.rows("SELECT SUM(n) AS n FROM d.t") == [[60]]


@pytest.mark.parametrize("cut", ["", "WHERE day = CURRENT_DATE() - 1"])
def test_a_full_refresh_is_offered_only_if_it_gives_every_day(project, cut):
    project.write(visits(2))
    for day, value in ((2, "n"), (3, "n + 0")):
        config = 'config { type: "incremental", uniqueKey: ["n"] }'
        define(project, f"{config} SELECT {value} AS n FROM raw.visits {cut}")
        project.cli("run", "--as-of", f"2026-03-0{day}")
    assert older(project) == [""]
    if "To recompute them" in project.cli("status").stdout:
        paste(project, "To recompute them")
    assert project.rows("SELECT n FROM d.t ORDER BY n") == [[1], [2]]
    assert older(project) == [""] * bool(cut)


def test_a_full_refresh_ends_it(changed):
    changed.cli("run", "--full-refresh")
    assert older(changed) == []


def test_going_back_leaves_only_the_days_of_the_code_between(changed):
    define(changed, TABLE)
    [found] = changed.cli("publish", "--json").json["older_code"]
    assert found["days"] == ["2026-03-05"]


def test_a_table_that_was_built_before_anything_was_noted_is_judged_by_its_last_run(project):
    project.write(visits(2))
    define(project, TABLE)
    project.cli("run")
    next(project.root.glob(".sqlxflow/**/codes.json")).unlink()
    define(project, TIMES_TEN)
    assert "older code for 2026-03-01 to 2026-03-02" in project.cli("plan").stdout


def test_layout_documentation_vars_and_the_time_are_no_change(project):
    text = TABLE.replace("n FROM", "n, '${dataform.projectConfig.vars.v}${Date.now()}' AS v FROM")
    project.write(visits(2) | {"workflow_settings.yaml": SETTINGS + "vars: {v: a}"})
    define(project, text)
    project.cli("run")
    define(
        project, text.replace("Visits.", "All visits.").replace("SELECT day", "SELECT -- x\n day")
    )
    project.cli("run", "--vars", "v=b")
    assert older(project) == []


def test_a_column_that_a_parent_renames_stops_publish_until_it_is_declared(project):
    parent = 'config { type: "table" } SELECT 1 AS id, 10 AS amt'
    project.write({"definitions/parent.sqlx": parent})
    define(
        project, 'config { type: "incremental", uniqueKey: ["id"] } SELECT * FROM ${ref("parent")}'
    )
    project.cli("run")
    project.write({"definitions/parent.sqlx": parent.replace("amt", "amount")})
    for command in (["publish"], ["run", "--dry-run"]):
        output = project.cli(*command, fails=True).output
        assert "d.t" in output and "renamed: { amt: amount }" in output
    project.write({"sqlxflow.yaml": "actions: { t: { renamed: { amt: amount } } }"})
    project.cli("publish")
    project.cli("run", "--dry-run")
