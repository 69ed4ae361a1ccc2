"""Backfills of tables that reach their own rows otherwise than by a plain statement."""

import pytest

from tests.backfill.test_backfill_windows import KEPT, MARCH, VARS, days, define, loaded, numbers
from tests.conftest import SETTINGS

NEWEST = "(SELECT MAX(day) FROM ${self()})"
CLEAR = "CREATE OR REPLACE PROCEDURE ${self()}(since DATE) BEGIN DELETE d.t WHERE day >= since; END"


def table(before, where="day >= since"):
    return (
        f'config {{ type: "incremental", bigquery: {{ partitionBy: "day" }} }}\n'
        f"pre_operations {{ ${{when(incremental(), `{before}`)}} }}\n"
        f"SELECT * FROM raw.visits ${{when(incremental(), `WHERE {where}`)}}"
    )


@pytest.mark.parametrize(
    "clearing",
    [
        'EXECUTE IMMEDIATE "DELETE ${self()} WHERE day >= @since" USING since AS since',
        'EXECUTE IMMEDIATE FORMAT("DELETE %s WHERE day >= %T", "d.t", since)',
        "CALL d.clear(since)",
    ],
)
def test_a_roundabout_delete_takes_no_later_day(project, clearing):
    before = f"DECLARE since DEFAULT {NEWEST}; {clearing}"
    loaded(project, clear="config { hasOutput: true } " + CLEAR, t=table(before))
    project.cli(*MARCH, "--actions", "t")
    assert numbers(project) == [1, 20, 30, 4]


def test_a_roundabout_insert_is_refused(project):
    adds = "EXECUTE IMMEDIATE \"INSERT d.t VALUES (9, DATE '2026-03-01', 9)\""
    loaded(project, t=table(f"DECLARE since DEFAULT {NEWEST}; {adds}"))
    assert "writes rows of its own" in project.cli(*MARCH, fails=True).output
    assert 9 not in numbers(project)


@pytest.mark.parametrize(
    ("before", "others"),
    [
        (
            "DECLARE since TIMESTAMP; "
            'EXECUTE IMMEDIATE "SELECT MAX(seen) FROM ${self()}" INTO since',
            {},
        ),
        (
            "DECLARE since DEFAULT (SELECT MAX(seen) FROM d.later)",
            {"later": 'config { type: "table" } SELECT * FROM ${ref("t")}'},
        ),
        (
            "DECLARE since DEFAULT (SELECT seen FROM d.mark)",
            {"mark": 'config { type: "view" } SELECT MAX(seen) AS seen FROM ${ref("t")}'},
        ),
    ],
)
def test_a_watermark_that_cannot_be_set_back_cuts_no_day(project, before, others):
    def source(*hours):
        rows = "".join(f"2026-03-0{d},2026-03-0{d} 0{h}:00:00 UTC,{d}{h}\n" for d, h in hours)
        project.write({"data/raw/visits.csv": f"day,seen,n\n{rows}"})

    source((1, 1), (2, 1))
    define(project, t=table(before, "seen > since"), **others)
    project.cli("run")
    source((1, 1), (2, 1), (2, 2))
    project.cli("backfill", "--from", "2026-03-02", "--to", "2026-03-02", "--actions", "t")
    assert numbers(project) == [11, 21, 22]


def test_a_description_does_not_make_an_append_safe_to_backfill(project):
    described = "post_operations { ALTER TABLE ${self()} SET OPTIONS (description = 'Visits') }"
    loaded(project, t=f'config {{ type: "incremental" }} SELECT * FROM raw.visits {described}')
    project.cli("run")
    assert "appends the same rows" in project.cli(*MARCH, fails=True).output
    assert numbers(project) == [1, 10, 2, 20, 3, 30, 4, 40]


def test_no_full_refresh_is_advised_that_would_leave_one_window(project):
    config = 'config { type: "incremental", uniqueKey: ["n"] }'
    project.write(days(1, 2))
    today = "EXTRACT(DAY FROM day) = EXTRACT(DAY FROM CURRENT_DATE())"
    define(project, t=f"{config} SELECT n FROM raw.visits WHERE {today}")
    project.cli("run", "--as-of", "2026-03-01")
    assert "full-refresh" not in project.cli(*MARCH, fails=True).output


SINCE = "DECLARE since DEFAULT ${when(incremental(), `" + NEWEST + "`, `DATE '2020-01-01'`)};"


@pytest.mark.parametrize(
    ("after", "refusal"),
    [
        ("DELETE ${self()} WHERE day > since AND loaded_at < began", "earlier loads"),
        ("INSERT d.copy SELECT day, n FROM ${self()} WHERE day > since", "to d.copy"),
        ("INSERT d.copy SELECT MAX(day), COUNT(*) FROM ${self()}", ""),
        ("DELETE ${self()} WHERE loaded_at < began - INTERVAL 90 DAY", ""),
    ],
)
def test_post_operations_neither_erase_nor_double_other_days(project, after, refusal):
    made = "CREATE TABLE IF NOT EXISTS d.copy (day DATE, n INT64);"
    before = f"{SINCE} DECLARE began DEFAULT CURRENT_TIMESTAMP(); {made}"
    loaded(
        project,
        t=f'config {{ type: "incremental" }} pre_operations {{ {before} }}\n'
        "SELECT *, CURRENT_TIMESTAMP() AS loaded_at FROM raw.visits WHERE day > since\n"
        f"post_operations {{ {after} }}",
    )
    copied = numbers(project, "copy")
    said = project.cli(*MARCH, fails="maybe").output
    assert numbers(project) == ([1, 2, 3, 4] if refusal else [1, 20, 30, 4])
    assert not refusal or (refusal in said and numbers(project, "copy") == copied)


@pytest.mark.parametrize("floor", ["", "AND seen >= CURRENT_TIMESTAMP() - INTERVAL 9000 DAY"])
def test_a_staging_table_s_newest_rows_do_not_replace_a_day(project, floor):
    newest = "(SELECT IFNULL(MAX(seen), TIMESTAMP '2020-01-01') FROM d.t)"
    source = "seen,n\n2026-03-01 01:00:00 UTC,1\n2026-03-02 01:00:00 UTC,2\n"
    project.write({"data/raw/visits.csv": source})
    project.cli("query", "CREATE SCHEMA d; CREATE TABLE d.t (seen TIMESTAMP, n INT64)")
    define(
        project,
        s=f'config {{ type: "table" }} SELECT * FROM raw.visits WHERE seen > {newest} {floor}',
        t='config { type: "incremental" } SELECT * FROM ${ref("s")}',
    )
    project.cli("run")
    project.write({"data/raw/visits.csv": source + "2026-03-02 02:00:00 UTC,3\n"})
    project.cli("backfill", "--from", "2026-03-02", "--to", "2026-03-02", fails="maybe")
    assert project.rows("SELECT n FROM d.t ORDER BY n LIMIT 2") == [[1], [2]]


def test_a_procedure_from_outside_the_project_takes_no_later_day(project):
    loaded(project, t=table(f"DECLARE since DEFAULT {NEWEST}; CALL ops.clear(since)"))
    project.cli("query", "CREATE SCHEMA ops; " + CLEAR.replace("${self()}", "ops.clear"))
    project.cli(*MARCH)
    assert numbers(project) == [1, 20, 30, 4]


@pytest.mark.parametrize(
    ("before", "after", "refusal"),
    [
        (
            "EXECUTE IMMEDIATE (SELECT text FROM ops.jobs) USING since AS since",
            "",
            "cannot be read",
        ),
        (
            "",
            "post_operations { ${when(incremental(), 'CALL ops.clear(since + 1)')} }",
            "procedure",
        ),
    ],
)
def test_what_may_erase_other_days_unseen_is_refused(project, before, after, refusal):
    loaded(project, t=table(f"DECLARE since DEFAULT {NEWEST}; {before}") + after)
    jobs = "CREATE TABLE ops.jobs AS SELECT 'DELETE d.t WHERE day >= @since' AS text"
    project.cli("query", f"CREATE SCHEMA ops; {jobs}; " + CLEAR.replace("${self()}", "ops.clear"))
    assert refusal in project.cli(*MARCH, fails=True).output
    assert numbers(project) == [1, 2, 3, 4]


@pytest.mark.parametrize("first", ["", "DELETE d.t WHERE day BETWEEN since AND until;"])
def test_a_procedure_that_only_inserts_is_not_run_for_each_window(project, first):
    project.write(days(1, 2, 3, 4) | {"workflow_settings.yaml": SETTINGS + VARS})
    project.cli(
        "query",
        "CREATE SCHEMA d; CREATE TABLE d.t AS SELECT * FROM raw.visits; "
        f"CREATE PROCEDURE d.load(since DATE, until DATE) BEGIN {first} "
        "INSERT d.t SELECT * FROM raw.visits WHERE day BETWEEN since AND until; END",
    )
    dates = ", ".join(f"'${{dataform.projectConfig.vars.{n}_date}}'" for n in ("start", "end"))
    define(project, daily=f"CALL d.load({dates})")
    project.write(days(1, 2, 3, 4, times=10))
    project.cli(*MARCH, fails=not first)
    assert numbers(project) == ([1, 20, 30, 4] if first else [1, 2, 3, 4])


def test_a_log_of_the_run_does_not_hide_that_the_first_build_is_whole(project):
    log = "CREATE OR REPLACE PROCEDURE ${self()}(moment TIMESTAMP) BEGIN SELECT moment; END"
    after = "post_operations { CALL ${ref('log')}(CURRENT_TIMESTAMP()) }"
    loaded(project, log="config { hasOutput: true } " + log, t=f"{KEPT} {after}")
    project.cli("backfill", "--from", "2026-03-01", "--to", "2026-03-02", "--actions", "t")
    assert numbers(project) == [10, 20, 3, 4]
