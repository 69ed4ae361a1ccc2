"""Backfills of projects as people write them, judged by the rows that they leave."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.conftest import SETTINGS

VARS = "vars: { start_date: '2026-03-01', end_date: '2026-03-31' }"
BY_VARS = "day BETWEEN '${dataform.projectConfig.vars.start_date}' AND '${dataform.projectConfig.vars.end_date}'"  # noqa: E501
AFTER_NEWEST = "${when(incremental(), `WHERE day > (SELECT MAX(day) FROM ${self()})`)}"
KEPT = f'config {{ type: "incremental" }} SELECT * FROM raw.visits {AFTER_NEWEST}'
MARCH = ["backfill", "--from", "2026-03-02", "--to", "2026-03-03"]


def visits(*rows):
    """Each row is an id, a day of March, and a number."""
    lines = "".join(f"{id_},2026-03-{day:02},{n}\n" for id_, day, n in rows)
    return {"data/raw/visits.csv": f"id,day,n\n{lines}"}


def days(*numbers, times=1):
    return visits(*((number, number, number * times) for number in numbers))


def define(project, **files):
    project.write({f"definitions/{name}.sqlx": text for name, text in files.items()})


def numbers(project, table="t"):
    return [n for [n] in project.rows(f"SELECT n FROM d.{table} ORDER BY day, n")]


def loaded(project, **files):
    """Run once on days 1 to 4, and then multiply the source by ten."""
    project.write(days(1, 2, 3, 4))
    define(project, **files)
    project.cli("run")
    project.write(days(1, 2, 3, 4, times=10))


@pytest.mark.parametrize(
    ("where", "settings"),
    [
        ("DATE(TIMESTAMP(day), 'UTC') = CURRENT_DATE('Pacific/Auckland') - 2", ""),
        (
            "day >= DATE_TRUNC(CURRENT_DATE(), MONTH) - INTERVAL 1 MONTH AND day < DATE_TRUNC(CURRENT_DATE(), MONTH)",  # noqa: E501
            "",
        ),
        ("day >= CURRENT_DATE() - 3", ""),
        (
            "day = DATE '${dataform.projectConfig.vars.run_date}' - 1",
            "vars: {run_date: '2026-03-09'}",
        ),
        (
            "day >= '${dataform.projectConfig.vars.since}' AND day < '${dataform.projectConfig.vars.before}'",  # noqa: E501
            "vars: {since: '2026-03-08', before: '2026-03-09'}",
        ),
        (
            "FORMAT_DATE('%Y%m%d', day) BETWEEN '${dataform.projectConfig.vars.start_date}' AND '${dataform.projectConfig.vars.end_date}'",  # noqa: E501
            "vars: {start_date: '20260308', end_date: '20260309'}",
        ),
    ],
)
def test_each_kind_of_window_is_moved_to_the_days(project, where, settings):
    config = 'config { type: "incremental", uniqueKey: ["id"] }'
    project.write({"workflow_settings.yaml": SETTINGS + settings})
    loaded(project, t=f"{config} SELECT * FROM raw.visits")
    define(project, t=f"{config} SELECT * FROM raw.visits WHERE {where}")
    project.cli(*MARCH)
    assert numbers(project) == [1, 20, 30, 4]


def test_hourly_windows_make_up_their_days(project):
    query = "SELECT TIMESTAMP(day) AS day, n FROM raw.visits"
    loaded(project, t=f'config {{ type: "incremental" }} {query}')
    hours = "day >= CURRENT_TIMESTAMP() - INTERVAL 12 HOUR AND day < CURRENT_TIMESTAMP()"
    define(project, t=f'config {{ type: "incremental" }} SELECT * FROM ({query}) WHERE {hours}')
    assert "4 windows" in project.cli(*MARCH).stdout
    assert numbers(project) == [1, 20, 30, 4]


def test_a_year_of_a_watermark_is_one_job_and_needs_no_end(project):
    loaded(project, t=KEPT)
    shown = project.cli("backfill", "--from", "2026-03-02", "--dry-run").stdout
    assert shown.splitlines()[2].split() == [
        "demo-project.d.t",
        "watermark",
        "day",
        "2026-03-02",
        "and",
        "later",
        "1",
    ]
    project.cli("backfill", "--from", "2026-03-02")
    assert numbers(project) == [1, 20, 30, 40]


@pytest.mark.parametrize(("compared", "expected"), [(">", 4), (">=", 40)])
def test_no_hole_is_left_behind_a_watermark(project, compared, expected):
    loaded(project, t=KEPT.replace('l" }', 'l", uniqueKey: ["id"] }').replace(">", compared))
    project.write(days(4, 5, 6, 7, 8, times=10))
    project.cli("backfill", "--from", "2026-03-07", "--to", "2026-03-07")
    assert numbers(project) == [1, 2, 3, expected, 50, 60, 70]


def test_a_watermark_on_an_id_skips_no_row_afterwards(project):
    after = "${when(incremental(), `WHERE id > (SELECT MAX(id) FROM ${self()})`)}"
    loaded(project, t=f'config {{ type: "incremental" }} SELECT * FROM raw.visits {after}')
    project.write(visits((2, 2, 20), (3, 3, 30), (5, 5, 50), (6, 2, 21)))
    project.cli(*MARCH)
    project.cli("run")
    assert numbers(project) == [1, 20, 21, 30, 4, 50]


def test_a_key_that_moves_into_the_days_or_out_of_them_is_kept_once(project):
    loaded(project, t=KEPT.replace('l" }', 'l", uniqueKey: ["id"] }'))
    project.write(visits((1, 1, 10), (2, 1, 20), (3, 4, 30), (4, 2, 40)))
    project.cli(*MARCH)
    assert numbers(project) == [1, 20, 40, 30]


def test_an_old_window_of_a_change_log_brings_back_no_old_version(project):
    config = 'config { type: "incremental", uniqueKey: ["id"] } SELECT * FROM raw.visits'
    loaded(project, t=config)
    define(project, t=f"{config} WHERE day = CURRENT_DATE() - 1")
    project.write(visits((2, 2, 20), (4, 2, 39), (3, 3, 30), (4, 4, 4)))
    project.cli(*MARCH)
    assert numbers(project) == [1, 20, 30, 4]


def test_a_delete_from_the_watermark_spares_the_later_days(project):
    before = """pre_operations {
      DECLARE since DEFAULT (${when(incremental(), `SELECT MAX(day) - 1 FROM ${self()}`, "DATE '2000-01-01'")});
      ${when(incremental(), `DELETE FROM ${self()} WHERE day >= since`)}
    }"""  # noqa: E501
    config = 'config { type: "incremental", partitionBy: "day" }'
    loaded(project, t=f"{config} {before} SELECT * FROM raw.visits WHERE day >= since")
    project.cli(*MARCH)
    assert numbers(project) == [1, 20, 30, 4]


def test_a_view_that_leaves_out_today_does_not_stand_in_the_way(project):
    view = 'config { type: "view" } SELECT * FROM raw.visits WHERE day < CURRENT_DATE()'
    loaded(project, past=view, t=KEPT.replace("raw.visits", '${ref("past")}'))
    project.cli(*MARCH, "--actions", "t")
    assert numbers(project) == [1, 20, 30, 4]


def test_a_table_that_demands_a_partition_filter_gets_one(project):
    config = 'config { type: "incremental", uniqueKey: ["id"], partitionBy: "day", requirePartitionFilter: true }'  # noqa: E501
    mark = "`WHERE day > (SELECT MAX(day) FROM ${self()} WHERE day > '2000-01-01')`"
    loaded(project, t=f"{config} SELECT * FROM raw.visits ${{when(incremental(), {mark})}}")
    project.cli(*MARCH)
    assert project.rows("SELECT SUM(n) AS n FROM d.t WHERE day > '2000-01-01'") == [[55]]


@pytest.mark.parametrize(
    "spelt", ["FORMAT_DATE('%Y%m%d', day)", "CAST(FORMAT_DATE('%Y%m%d', day) AS INT64)"]
)
def test_days_may_be_stored_as_text_or_numbers(project, spelt):
    rows = f"(SELECT {spelt} AS day, n FROM raw.visits)"
    loaded(project, t=KEPT.replace("raw.visits", rows))
    project.cli(*MARCH)
    assert numbers(project) == [1, 20, 30, 4]


def test_a_protected_table_is_never_emptied(project):
    loaded(project, t=KEPT.replace('l" }', 'l", protected: true }'))
    project.write(days(3))
    assert "protected" in project.cli(*MARCH, "--force", fails=True).stdout
    assert numbers(project) == [1, 2, 3, 4]


def test_a_reader_of_load_stamps_does_not_get_the_rows_twice(project):
    stamped = KEPT.replace("SELECT *", "SELECT *, CURRENT_TIMESTAMP() AS loaded_at")
    after = AFTER_NEWEST.replace("day", "loaded_at")
    reader = f'config {{ type: "incremental" }} SELECT * FROM ${{ref("t")}} {after}'
    loaded(project, t=stamped, reader=reader)
    assert "--include-dependents" in project.cli(*MARCH, "--actions", "t", fails=True).stderr
    project.cli(*MARCH)
    project.cli("run")
    assert numbers(project, "reader") == [1, 20, 30, 4]


def test_a_day_whose_scheduled_run_is_to_come_is_not_appended_early(project):
    today = datetime.now(UTC).date()
    rows = "SELECT day, 1 AS n FROM UNNEST(GENERATE_DATE_ARRAY('2020-01-01', '2099-01-01')) AS day"
    define(project, t=f'config {{ type: "incremental" }} {rows} WHERE day = CURRENT_DATE() - 1')
    project.cli("backfill", "--from", today - timedelta(2), "--to", today + timedelta(5))
    assert numbers(project) == [1, 1]
    assert "still to come" in project.cli("backfill", "--from", today, fails=True).stderr


def test_an_operation_runs_for_each_window_only_if_it_clears_it(project):
    project.write({"workflow_settings.yaml": SETTINGS + VARS})
    insert = f"INSERT INTO d.t SELECT * FROM raw.visits WHERE {BY_VARS}"
    loaded(project, t='config { type: "table" } SELECT * FROM raw.visits')
    log = "CREATE TABLE IF NOT EXISTS d.log (n INT64); INSERT INTO d.log VALUES (1)"
    define(project, fill=f'config {{ type: "operations" }} {insert}')
    define(project, log=f'config {{ type: "operations" }} {log}')
    assert "d.fill inserts into d.t" in project.cli(*MARCH, "--exclude", "t", fails=True).stderr
    define(
        project, fill=f'config {{ type: "operations" }} DELETE FROM d.t WHERE {BY_VARS}; {insert}'
    )
    assert "d.log is left out" in project.cli(*MARCH, "--exclude", "t").stdout
    assert numbers(project) == [1, 20, 30, 4]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("SELECT CURRENT_DATE() AS taken_on, n FROM raw.visits", "present state"),
        ("SELECT * FROM raw.visits WHERE day >= CURRENT_DATE() - 1", "has no end"),
        ("SELECT * FROM raw.visits", "double"),
        *(
            (
                "SELECT * FROM raw.visits WHERE day = CURRENT_DATE() - 1\n"
                f"post_operations {{ DELETE FROM ${{self()}} WHERE day > CURRENT_DATE() {more} }}",
                "erase the later",
            )
            for more in ("", "AND n < 99", "OR day < CURRENT_DATE() - 900")
        ),
        ("SELECT id FROM raw.visits " + AFTER_NEWEST.replace("day", "id"), "--full-refresh"),
    ],
)
def test_what_cannot_be_had_is_refused_before_any_table_changes(project, text, why):
    loaded(project, t=KEPT, other=f'config {{ type: "incremental" }} {text}')
    refusal = project.cli(*MARCH, fails=True).stderr
    assert "d.other" in refusal and why in refusal
    assert numbers(project) == [1, 2, 3, 4]


def test_it_is_finished_only_while_the_table_and_its_input_stay(project):
    loaded(project, t=KEPT)
    project.cli(*MARCH)
    assert "finished earlier" in project.cli(*MARCH).stdout
    project.cli("query", "UPDATE d.t SET n = 0 WHERE id = 2")
    project.cli(*MARCH)
    assert numbers(project) == [1, 20, 30, 4]
    project.write(days(2, 3, times=100))
    project.cli(*MARCH)
    assert numbers(project) == [1, 200, 300, 4]


def test_the_help_has_no_flag_that_it_refuses(project):
    shown = project.cli("backfill", "--help").stdout
    assert not [flag for flag in ("--full-refresh", "--changed", "--defer") if flag in shown]


def test_a_key_that_moves_from_another_day_leaves_that_day_downstream_too(project):
    daily = f'SELECT day, SUM(n) AS n FROM ${{ref("t")}} {AFTER_NEWEST} GROUP BY day'
    keyed = KEPT.replace('l" }', 'l", uniqueKey: ["id"] }')
    loaded(project, t=keyed, daily=f'config {{ type: "incremental" }} {daily}')
    project.write(visits((1, 1, 1), (2, 1, 20), (5, 2, 50), (3, 3, 30), (4, 4, 4)))
    project.cli(*MARCH)
    assert numbers(project, "daily") == [21, 50, 30, 4]


def test_a_lookup_table_that_is_merged_whole_brings_no_other_day_with_it(project):
    rate = 'config { type: "incremental", uniqueKey: ["one"] } SELECT 1 AS one, DATE "2026-01-01" AS since'  # noqa: E501
    joined = KEPT.replace("* FROM raw.visits", 'v.* FROM raw.visits AS v, ${ref("rate")}')
    loaded(project, rate=rate, t=joined)
    project.cli(*MARCH)
    assert numbers(project) == [1, 20, 30, 4]
