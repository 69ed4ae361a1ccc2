import re

import pytest

from tests.conftest import SETTINGS

BACKFILL = ["backfill", "--from", "2026-02-26", "--to", "2026-03-04", "--days", "3"]
WINDOWS = [["2026-02-26", "2026-02-28"], ["2026-03-01", "2026-03-03"], ["2026-03-04", "2026-03-04"]]


def log_of_windows(fails_on="never"):
    return f"""config {{ type: "incremental" }}
js {{ const {{ start_date, end_date }} = dataform.projectConfig.vars; }}
SELECT IF('${{start_date}}' = '{fails_on}', ERROR('bad day'), '${{start_date}}') AS first_day,
  '${{end_date}}' AS last_day"""


@pytest.fixture
def dated(project):
    settings = SETTINGS + 'vars: { start_date: "", end_date: "" }'
    project.write({"workflow_settings.yaml": settings, "definitions/log.sqlx": log_of_windows()})
    return project


def logged(project):
    return project.rows("SELECT first_day, last_day FROM d.log ORDER BY first_day")


def test_it_stops_at_a_failure_and_resumes_without_repeating_a_window(dated):
    dated.write({"definitions/log.sqlx": log_of_windows(fails_on="2026-03-01")})
    assert "Stopped at window 2" in dated.cli(*BACKFILL, fails=True).stdout
    assert logged(dated) == WINDOWS[:1]
    dated.write({"definitions/log.sqlx": log_of_windows()})
    assert (
        "Window 1 of 3, 2026-02-26 to 2026-02-28: finished earlier" in dated.cli(*BACKFILL).stdout
    )
    assert "--again" in dated.cli(*BACKFILL).stdout
    assert logged(dated) == WINDOWS


def test_again_repeats_every_window(dated):
    dated.cli(*BACKFILL)
    assert "--force" in dated.cli(*BACKFILL, "--again", fails=True).stderr
    dated.cli(*BACKFILL, "--again", "--force")
    assert logged(dated) == sorted(WINDOWS * 2)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--to 2026-01-01", "is before"),
        ("--to 2026-02-30", "2026-02-30"),
        ("--to 9999-01-01", "at most"),
        ("--months 1", "not both"),
        ("--days 0", "--days"),
        ("--full-refresh", "No such option"),
        ("--vars start_date=2026-01-01", "--from"),
    ],
)
def test_what_it_refuses(dated, flags, cause):
    assert cause in dated.cli(*BACKFILL, *flags.split(), fails=True).stderr
    assert dated.cli("status", "--json").json == []


def test_it_refuses_a_project_without_the_vars(dated):
    dated.write({"workflow_settings.yaml": SETTINGS})
    assert "d.log has an error" in dated.cli(*BACKFILL, fails=True).stderr


def days_table(config, before=""):
    return f"""config {{ type: "incremental", {config} }}
js {{ const {{ start_date, end_date }} = dataform.projectConfig.vars; }}
pre_operations {{ ${{when(incremental(), `{before}`)}} }}
SELECT day, TIMESTAMP(day) + INTERVAL 23 HOUR AS seen
FROM UNNEST(GENERATE_DATE_ARRAY(DATE '${{start_date}}', DATE '${{end_date}}')) AS day"""


def test_windows_of_months_follow_the_calendar(dated):
    dated.cli("backfill", "--from", "2027-11-15", "--to", "2028-03-10", "--months", "2")
    assert logged(dated) == [
        ["2027-11-15", "2027-12-31"],
        ["2028-01-01", "2028-02-29"],
        ["2028-03-01", "2028-03-10"],
    ]


def test_a_dry_run_lists_the_windows_and_starts_none(dated):
    assert "2026-03-04 to 2026-03-04: would run" in dated.cli(*BACKFILL, "--dry-run").stdout
    assert dated.cli("status", "--json").json == []
    dated.cli(*BACKFILL)
    assert dated.cli(*BACKFILL, "--dry-run").stdout.count("finished earlier") == 3
    assert "may have these" in dated.cli(*BACKFILL, "--dry-run", "--again", fails=True).stderr
    assert logged(dated) == WINDOWS


@pytest.mark.parametrize(("unit", "days"), [("MONTH", 59), ("YEAR", 365)])
def test_windows_that_cut_a_partition_are_refused_with_ones_that_do_not(dated, unit, days):
    config = f'incrementalStrategy: "INSERT_OVERWRITE", partitionBy: "DATE_TRUNC(day, {unit})"'
    dated.write({"definitions/log.sqlx": days_table(config)})
    refusal = dated.cli(*BACKFILL, "--force", fails=True).stderr
    dated.cli("backfill", *re.search(r"Use (.*), or", refusal)[1].split())
    assert dated.rows("SELECT COUNT(*) AS n FROM d.log") == [[days]]


@pytest.mark.parametrize("partition", ["day", "TIMESTAMP_TRUNC(seen, MONTH)"])
def test_days_that_an_append_only_table_has_need_force(dated, partition):
    config = f'partitionBy: "{partition}", requirePartitionFilter: true'
    dated.write({"definitions/log.sqlx": days_table(config)})
    dated.cli("run", "--vars", "start_date=2026-03-04,end_date=2026-03-05")
    for flags in ([], ["--dry-run"]):
        assert "has rows for 2026-03-04." in dated.cli(*BACKFILL, *flags, fails=True).stderr
    dated.cli(*BACKFILL, "--force")
    where = "day > '2026-01-01' AND seen > '2026-01-01'"
    assert dated.rows(f"SELECT COUNT(*) AS n FROM d.log WHERE {where}") == [[8]]


def test_a_table_that_deletes_its_window_first_needs_no_force(dated):
    delete = "DELETE FROM ${self()} WHERE day BETWEEN '${start_date}' AND '${end_date}'"
    dated.write({"definitions/log.sqlx": days_table('partitionBy: "day"', delete)})
    dated.cli(*BACKFILL)
    dated.cli(*BACKFILL, "--again")
    assert dated.rows("SELECT COUNT(*) AS n FROM d.log") == [[7]]


def test_the_dates_of_a_window_are_no_change_of_code(dated):
    dated.cli("run")
    dated.cli(*BACKFILL, "--force")
    dated.cli("clean", "--runs", "0", "--yes")
    loaded = logged(dated)
    assert "Nothing has changed" in dated.cli("run", "--changed").stdout
    assert logged(dated) == loaded
    dated.write({"definitions/log.sqlx": log_of_windows(fails_on="some day")})
    assert list(dated.cli("plan", "--changed", "--json").actions) == ["log"]


def test_a_run_that_takes_over_a_window_replaces_its_days(project):
    def table(value):
        return f"""config {{ type: "incremental" }}
        SELECT day, {value} AS n FROM raw.days
        WHERE day = DATE_SUB(CURRENT_DATE(), INTERVAL 1 DAY)"""

    project.write({"data/raw/days.csv": "day\n2026-03-01\n2026-03-02\n"})
    project.write({"definitions/t.sqlx": table(1)})
    for day in ("2026-03-02", "2026-03-03"):
        project.cli("run", "--as-of", day)
    project.write({"definitions/t.sqlx": table("IF(TRUE, ERROR('no'), 1)")})
    failed = project.cli("backfill", "--from", "2026-03-01", "--to", "2026-03-01", fails=True)
    assert "Stopped at window 1" in failed.output
    project.write({"definitions/t.sqlx": table('(SELECT n FROM ${ref("rate")})')})
    project.write({"definitions/rate.sqlx": 'config { type: "table" } SELECT 2 AS n'})
    assert "a new run takes over" in project.cli("retry", "last", "--replan").stdout
    assert project.rows("SELECT n FROM d.t ORDER BY day") == [[2], [1]]


def test_a_window_that_fails_its_assertion_is_offered_no_ordinary_load(project):
    project.write({"data/raw/days.csv": "day,n\n2026-03-01,1\n2026-03-02,1\n"})
    table = """config { type: "incremental", assertions: { rowConditions: ["n > 0"] } }
        SELECT * FROM raw.days
        ${when(incremental(), `WHERE day > (SELECT MAX(day) FROM ${self()})`)}"""
    project.write({"definitions/t.sqlx": table})
    project.cli("run")
    project.write({"data/raw/days.csv": "day,n\n2026-03-01,-1\n2026-03-02,1\n"})
    days = ["--from", "2026-03-01", "--to", "2026-03-01"]
    project.cli("backfill", *days, "--actions", "t", "--with-assertions", fails=True)
    advice = project.cli("status", "last").stdout
    assert "sqlxflow retry" in advice and "sqlxflow run" not in advice


def test_a_window_that_another_run_finished_is_not_loaded_again(dated):
    dated.write({"definitions/log.sqlx": log_of_windows(fails_on="2026-03-01")})
    dated.cli(*BACKFILL, fails=True)
    dated.write({"definitions/log.sqlx": log_of_windows() + ' FROM ${ref("one")}'})
    dated.write({"definitions/one.sqlx": 'config { type: "table" } SELECT 1 AS n'})
    assert "a new run takes over" in dated.cli("retry", "last", "--replan").stdout
    dated.cli(*BACKFILL, "--actions", "log", "--force")
    assert logged(dated) == WINDOWS
