"""An overwrite loses no row to a window that cuts through a stored partition."""

import random
import statistics
from datetime import UTC, datetime
from unittest import mock

import pytest

from sqlxflow.causes.loads import PartitionCut
from sqlxflow.facts.overwrites import cuts
from sqlxflow.script.clock import at_moment
from sqlxflow.unit_tests import run_unit_test
from tests.conftest import SETTINGS

MARK = "(SELECT MAX(seen) FROM d.t)"
ALL, DAYS = "SELECT * FROM d.x {}", "DATE(seen)"
DAILY = "SELECT DATE(seen) AS day, COUNT(*) AS n, MAX(seen) AS seen FROM d.x {} GROUP BY day"
TOKYO = DAILY.replace("DATE(seen)", "DATE(seen, 'Asia/Tokyo')")
MONTHLY = "SELECT DATE_TRUNC(DATE(seen), MONTH) AS day, COUNT(*) AS n FROM d.x {} GROUP BY 1"
FIRST = "DATE_TRUNC(DATE(seen), MONTH)"
LAST = MONTHLY.replace(FIRST, "LAST_DAY(DATE(seen))")
BUILT = MONTHLY.replace(FIRST, "DATE(EXTRACT(YEAR FROM seen), EXTRACT(MONTH FROM seen), 1)")
PARSED = MONTHLY.replace(FIRST, "PARSE_DATE('%Y-%m', FORMAT_TIMESTAMP('%Y-%m', seen))")
SHIFTED = DAILY.replace("DATE(seen)", "DATE(TIMESTAMP_ADD(seen, INTERVAL 9 HOUR))")
JOINED = "SELECT x.* FROM UNNEST([1]) AS one JOIN (SELECT * FROM d.x {}) AS x ON TRUE"
SPINE = "JOIN UNNEST(GENERATE_DATE_ARRAY('2026-03-02', '2026-03-09')) AS each ON DATE(seen) = each"
LATEST = "SELECT id, MAX(x.seen) AS seen FROM d.x GROUP BY id {}"
WRITTEN_OUT = (
    "SELECT * FROM (SELECT 3 AS id, TIMESTAMP '2026-03-02 09:00:00' AS seen "
    "UNION ALL SELECT 4, '2026-03-02 10:00:00') {}"
)
DECLARED = f"DECLARE mark DEFAULT {MARK}"
MONTHS = "RANGE_BUCKET(day, GENERATE_ARRAY(202001, 203001, 1))"
SPELT = MONTHLY.replace(FIRST, "CAST(FORMAT_DATE('%Y%m', DATE(seen)) AS INT64)")
ADDED = MONTHLY.replace(FIRST, "EXTRACT(YEAR FROM seen) * 100 + EXTRACT(MONTH FROM seen)")
# No function of ours knows how this spells a day.
NUMBERED = MONTHLY.replace(FIRST, "UNIX_DATE(DATE(seen)) + 182000")
FILLED = (
    "SELECT day, IFNULL(n, 0) AS n FROM UNNEST(GENERATE_DATE_ARRAY('2026-03-01', '2026-03-03')) AS "
    "day LEFT JOIN (SELECT DATE(seen) AS day, COUNT(*) AS n FROM d.x {} GROUP BY 1) USING (day)"
)
MORE = "; INSERT d.x SELECT id, TIMESTAMP '2026-03-02 11:00:00' FROM UNNEST([5, 6, 7]) AS id"
OVERWRITE = 'type: "incremental", incrementalStrategy: "INSERT_OVERWRITE", partitionBy: "day"'


def load(bench, partition, query, window, before="", **settings):
    """Build from three rows, then load with a fourth, of the same day as the last two."""
    config = (
        f'type: "incremental", incrementalStrategy: "INSERT_OVERWRITE", partitionBy: "{partition}"'
    )
    bench.sql(
        "CREATE TABLE d.x (id INT64, seen TIMESTAMP); INSERT d.x VALUES "
        "(1, '2026-03-01 08:00:00'), (2, '2026-03-02 08:00:00'), (3, '2026-03-02 09:00:00')"
    )
    first, later = query if isinstance(query, tuple) else (query.format(""), query)
    body = f"${{when(incremental(), `{later.format(window)}`, `{first}`)}}"
    operations = f"pre_operations {{ ${{when(incremental(), `{before}`)}} }}"
    bench.define(config, f"{operations} {body}", **settings).run()
    bench.sql("INSERT d.x VALUES (4, '2026-03-02 10:00:00')")
    return bench


@pytest.mark.parametrize(
    ("query", "window", "before"),
    [
        (ALL, f"WHERE seen > {MARK}", ""),
        (ALL, f"WHERE id > 0 AND ({MARK} <= seen OR {MARK} IS NULL)", ""),
        (ALL, "WHERE seen > mark", DECLARED),
        (ALL, "WHERE seen BETWEEN '2026-03-02 08:30:00' AND '2026-03-03'", ""),
        (ALL, "WHERE DATE(seen, 'America/Anchorage') >= '2026-03-02'", ""),
        (("SELECT * FROM d.x", WRITTEN_OUT), f"WHERE seen > {MARK}", ""),
        (JOINED, f"WHERE seen > {MARK}", ""),
        (ALL, f"|> WHERE seen > {MARK}", ""),
        (
            "WITH a AS (SELECT id, seen AS at_ FROM d.x {}) SELECT id, at_ AS seen FROM a",
            f"WHERE seen > {MARK}",
            "",
        ),
        (
            (
                "SELECT * FROM d.x",
                "WITH m AS (SELECT MAX(seen) AS top FROM d.t) SELECT x.* FROM m, d.x {}",
            ),
            "WHERE x.seen > m.top",
            "",
        ),
        (
            (
                "SELECT * FROM d.x",
                "WITH m AS (SELECT MAX(seen) AS top FROM d.t) SELECT * FROM d.x {}",
            ),
            "WHERE seen > (SELECT top FROM m)",
            "",
        ),
        (
            ("SELECT * FROM d.x", "SELECT * FROM fresh"),
            "",
            f"CREATE TEMP TABLE fresh AS SELECT * FROM d.x WHERE seen > {MARK}",
        ),
    ],
)
def test_the_rows_outside_the_window_stay(bench, query, window, before):
    load(bench, DAYS, query, window, before).run()
    bench.run()
    assert bench.rows("id") == [(1,), (2,), (3,), (4,)]


@pytest.mark.parametrize(
    ("partition", "query", "window"),
    [
        (DAYS, ALL, "WHERE id > (SELECT MAX(id) FROM d.t)"),
        (DAYS, ALL, "WHERE id NOT IN (SELECT id FROM d.t)"),
        (DAYS, ALL, "WHERE NOT EXISTS(SELECT 1 FROM d.t WHERE t.id = x.id)"),
        (DAYS, "SELECT x.* FROM d.x {}", "LEFT JOIN d.t AS old USING (id) WHERE old.id IS NULL"),
        (DAYS, ALL, f"WHERE id IN (SELECT id FROM d.x WHERE seen > {MARK})"),
        (DAYS, ALL, f"WHERE seen > {MARK} QUALIFY ROW_NUMBER() OVER (PARTITION BY id) = 1"),
        (DAYS, ALL + " UNION ALL SELECT 0, NULL", f"WHERE seen > {MARK}"),
        (DAYS, "SELECT seen, id + 0 AS n FROM d.x {}", "WHERE id > (SELECT MAX(n) FROM d.t)"),
        (DAYS, LATEST, f"HAVING seen > {MARK}"),
        (DAYS, LATEST, f"HAVING COUNT(*) > 0 AND MAX(x.seen) > {MARK}"),
        (DAYS, ALL, "WHERE seen >= (SELECT MAX(seen) FROM d.x)"),
        (DAYS, ALL, "EXCEPT DISTINCT SELECT * FROM d.t"),
        ("day", DAILY, f"WHERE seen > {MARK}"),
        ("day", DAILY, "WHERE seen >= '2026-03-02 08:30:00'"),
        ("day", TOKYO, "WHERE DATE(seen) >= '2026-03-02'"),
        ("day", TOKYO, "WHERE seen >= '2026-03-02'"),
        ("day", MONTHLY, "WHERE DATE(seen) = '2026-03-02'"),
        ("day", MONTHLY, "WHERE DATE(seen) > '2026-03-01'"),
        ("day", LAST, "WHERE DATE(seen) = '2026-03-02'"),
        ("day", BUILT, "WHERE DATE(seen) = '2026-03-02'"),
        ("day", PARSED, "WHERE DATE(seen) = '2026-03-02'"),
        ("day", SHIFTED, "WHERE DATE(seen) >= '2026-03-02'"),
        ("day", MONTHLY, "WHERE DATE(seen) IN ('2026-03-02', '2026-03-03')"),
        ("day", FILLED, "WHERE seen >= '2026-03-02 08:30:00'"),
        ("day", MONTHLY, "WHERE MOD(UNIX_DATE(DATE(seen)), 2) = MOD(UNIX_DATE('2026-03-02'), 2)"),
        ("day", FILLED, "WHERE DATE(seen) >= '2026-03-02'"),
        ("day", MONTHLY, "WHERE DATE(seen) BETWEEN '2026-03-01' AND '2026-03-01'"),
        ("day", DAILY, "WHERE seen < '2026-03-02 08:30:00'"),
        (MONTHS, SPELT, "WHERE DATE(seen) >= '2026-03-02'"),
        (MONTHS, ADDED, "WHERE seen >= '2026-03-02'"),
        (MONTHS, NUMBERED, "WHERE seen >= '2026-03-02 08:30:00'"),
    ],
)
def test_where_they_cannot_be_told_apart_the_load_stops(bench, partition, query, window):
    before = load(bench, partition, query, window).rows()
    cause = bench.attempt()[1].cause
    assert isinstance(cause, PartitionCut), bench.script().text
    assert cause.value in ("202603", "202514") if partition == MONTHS else "2026-03-" in cause.value
    assert cause.window[-9:] in window
    assert bench.rows() == before


@pytest.mark.parametrize(
    ("partition", "query", "window", "checked"),
    [
        (DAYS, ALL, f"WHERE DATE(seen) >= DATE({MARK})", False),
        (DAYS, ALL, f"WHERE DATE(seen) IN (SELECT DATE(seen) FROM d.x WHERE seen > {MARK})", False),
        (DAYS, ALL, "WHERE id IN (SELECT id FROM d.x)", True),
        (DAYS, ALL, "WHERE id > 0 AND EXTRACT(HOUR FROM seen) > 1", True),
        (DAYS, ALL, f"WHERE seen >= TIMESTAMP_TRUNC({MARK}, DAY)", True),
        (
            DAYS,
            "SELECT x.* FROM {} d.x",
            f"(SELECT DISTINCT DATE(seen) AS day FROM d.x WHERE seen > {MARK}) AS c,",
            False,
        ),
        ("day", DAILY, "WHERE DATE(seen) >= (SELECT MAX(day) FROM d.t)", False),
        ("day", DAILY, "WHERE seen >= '2026-03-02' AND seen < '2026-03-02 11:00:00'", True),
        ("day", DAILY, "WHERE seen > TIMESTAMP '2026-03-02'", True),
        ("day", TOKYO, "WHERE DATE(seen, 'Asia/Tokyo') >= '2026-03-02'", False),
        ("day", TOKYO, "WHERE seen >= TIMESTAMP('2026-03-02', 'Asia/Tokyo')", True),
        ("day", LAST, "WHERE DATE(seen) >= '2026-03-01'", True),
        ("day", SHIFTED, "WHERE DATE(TIMESTAMP_ADD(seen, INTERVAL 9 HOUR)) >= '2026-03-02'", False),
        ("day", SHIFTED, "WHERE DATE(seen, 'Asia/Tokyo') >= '2026-03-02'", True),
        (DAYS, "SELECT x.* FROM d.x {}", SPINE, False),
        ("day", FILLED, "WHERE seen >= '2026-03-01' AND seen < '2026-03-03'", True),
        (MONTHS, SPELT, "WHERE DATE(seen) >= '2026-03-01'", True),
        (MONTHS, NUMBERED, "WHERE seen >= '2026-03-02'", True),
        ("day", MONTHLY, "WHERE DATE(seen) BETWEEN '2026-03-01' AND '2026-03-02'", True),
    ],
)
def test_whole_partitions_are_replaced_even_by_fewer_rows(bench, partition, query, window, checked):
    load(bench, partition, query, window).sql("DELETE d.x WHERE id IN (2, 3)")
    assert ("window" in bench.run().text) == checked
    loaded = bench.rows()
    bench.run(full_refresh=True)
    assert loaded == bench.rows()


def test_an_earlier_end_does_not_shorten_a_partition_that_the_table_has_passed(bench):
    load(bench, "day", DAILY, "WHERE seen BETWEEN '2026-03-01' AND '2026-03-01 08:30:00'")
    assert "2026-03-01" in bench.failure()


@pytest.mark.parametrize("start", [">= '2026-03-02'", "BETWEEN '2026-03-02' AND CURRENT_TIMESTAMP"])
def test_a_start_that_the_table_has_always_had_cuts_nothing(bench, start):
    query = MONTHLY.format(f"WHERE seen {start}")
    config = 'type: "incremental", incrementalStrategy: "INSERT_OVERWRITE", partitionBy: "day"'
    load(bench, "day", query, "").define(config, query).run()
    assert bench.rows("n") == [(3,)]


def test_the_window_of_a_view_counts(bench):
    view = "config { type: 'view' } SELECT * FROM d.x WHERE seen > '2026-03-02 09:30:00'"
    bench.project.write({"definitions/fresh.sqlx": view})
    load(bench, DAYS, ("SELECT * FROM d.x", "SELECT * FROM d.fresh"), "")
    bench.sql(f"CREATE VIEW d.fresh AS {view.partition('}')[2]}")
    assert "only part of the partition" in bench.failure()


def test_the_window_of_a_staging_table_may_be_a_variable(bench):
    window = "pre_operations { DECLARE since TIMESTAMP DEFAULT '2026-03-02 09:30:00' }"
    stage = f"config {{ type: 'table' }} {window} SELECT * FROM d.x WHERE seen > since"
    bench.project.write({"definitions/fresh.sqlx": stage})
    load(bench, DAYS, ("SELECT * FROM d.x", "SELECT * FROM d.fresh"), "")
    bench.sql("CREATE TABLE d.fresh AS SELECT * FROM d.x WHERE id = 4")
    assert "only part of the partition" in bench.failure()


def test_a_staging_table_may_use_its_own_temporary_function(bench):
    before = "pre_operations { CREATE TEMP FUNCTION now() AS (CURRENT_TIMESTAMP()) }"
    stage = f"config {{ type: 'table' }} {before} SELECT * FROM d.x WHERE seen <= now()"
    bench.project.write({"definitions/fresh.sqlx": stage})
    load(bench, DAYS, ("SELECT * FROM d.x", "SELECT * FROM d.fresh"), "")
    bench.sql("CREATE TABLE d.fresh AS SELECT * FROM d.x")
    bench.run()
    assert bench.rows("id") == [(1,), (2,), (3,), (4,)]


def call(bench, partition, query, window, argument, in_project):
    """The window is in a table function, which is called with an argument."""
    function = f"CREATE TABLE FUNCTION d.f(since TIMESTAMP) AS {query.format(window)}"
    if in_project:
        bench.project.write({"definitions/f.sqlx": f"config {{ type: 'operations' }} {function}"})
    load(bench, partition, (query.format(""), f"SELECT * FROM d.f({argument})"), "").sql(function)
    return bench


@pytest.mark.parametrize("in_project", [True, False])
def test_a_table_function_is_read_like_a_subquery(bench, in_project):
    call(bench, DAYS, ALL, "WHERE seen > since", MARK, in_project).run()
    assert bench.rows("id") == [(1,), (2,), (3,), (4,)]


def test_a_cut_partition_that_has_grown_is_seen_behind_anyones_function(bench):
    function = (
        f"CREATE TABLE FUNCTION d.f(since ANY TYPE) AS {DAILY.format('WHERE seen > since.t')}"
    )
    later = f"SELECT * FROM d.f(STRUCT({MARK} AS t))"
    load(bench, "day", (DAILY.format(""), later), "").sql(function + MORE)
    assert "only part of the partition" in bench.failure()


@pytest.mark.parametrize(
    ("since", "cuts"), [("CURRENT_TIMESTAMP() - AGE", True), ("'2026-03-01'", False)]
)
def test_the_window_of_anyones_view_counts(bench, since, cuts):
    age = datetime.now(UTC) - datetime(2026, 3, 2, 9, 20, tzinfo=UTC)
    since = since.replace("AGE", f"INTERVAL {age.total_seconds():.0f} SECOND")
    load(bench, DAYS, ("SELECT * FROM d.x", "SELECT * FROM d.fresh"), "")
    bench.sql(f"CREATE VIEW d.fresh AS SELECT * FROM d.x WHERE seen > {since}")
    assert isinstance(bench.attempt()[1].cause, PartitionCut) == cuts
    assert len(bench.rows()) == 4 - cuts


@pytest.mark.parametrize("in_project", [True, False])
def test_a_table_function_may_not_cut_totals(bench, in_project):
    call(bench, "day", DAILY, "WHERE seen > since", MARK, in_project)
    assert "only part of the partition" in bench.failure()


def test_anyones_table_function_may_start_where_a_partition_does(bench):
    start = f"TIMESTAMP_TRUNC({MARK}, DAY)"
    call(bench, "day", DAILY, "WHERE seen >= since", start, in_project=False).run()
    assert bench.rows("n") == [(1,), (3,)]


def test_a_start_may_come_from_a_joined_table(bench):
    window = ", (SELECT since FROM d.last_run WHERE job = 't') WHERE seen > since"
    load(bench, "day", DAILY, window)
    bench.sql("CREATE TABLE d.last_run AS SELECT 't' AS job, MAX(seen) AS since FROM d.t")
    assert "only part of the partition" in bench.failure()


def test_a_run_for_a_past_moment_does_not_shorten_the_newest_month(bench):
    load(bench, "day", MONTHLY, "WHERE DATE(seen) < CURRENT_DATE()")
    written = bench.manifest

    def as_of(day):
        moment = datetime(2026, 3, day, tzinfo=UTC).timestamp()
        bench.manifest = at_moment(written, bench.action.name, moment)
        bench.action = bench.manifest.actions[bench.action.name]
        return bench

    as_of(3).run()
    assert bench.rows("n") == [(4,)]
    # Late rows of the first day outnumber those that the earlier end leaves out.
    bench.sql("INSERT d.x SELECT id, TIMESTAMP '2026-03-01' FROM UNNEST([5, 6, 7, 8]) AS id")
    assert "only part of the partition" in as_of(2).failure()


def test_a_value_from_the_stored_rows_does_not_bring_them_back(bench):
    first = "SELECT id, seen, seen AS first FROM d.x"
    later = "SELECT id, x.seen, old.first FROM d.x LEFT JOIN d.t AS old USING (id) {}"
    load(bench, DAYS, (first, later), f"WHERE x.seen > {MARK}").run()
    assert bench.rows("id") == [(1,), (2,), (3,), (4,)]


def test_rows_that_are_deleted_from_a_temporary_table_are_outside_the_window(bench):
    before = f"CREATE TEMP TABLE s AS SELECT * FROM d.x; DELETE s WHERE seen <= {MARK}"
    load(bench, DAYS, ("SELECT * FROM d.x", "SELECT * FROM s"), "", before)
    assert "only part of the partition" in bench.failure()


def test_a_unit_test_keeps_the_rows_that_a_run_would(bench):
    old, new = (f"SELECT {n} AS id, TIMESTAMP '2026-03-02 0{n}:00:00' AS seen" for n in (1, 2))
    inputs = f'input "t" {{ {old} }}\ninput "x" {{ {new} }}'
    test = f"config {{ type: 'test', dataset: 't' }}\n{inputs}\n{old} UNION ALL {new}"
    source = "config { type: 'declaration' }"
    bench.project.write({"definitions/x.sqlx": source, "definitions/t_test.sqlx": test})
    config = f'type: "incremental", incrementalStrategy: "INSERT_OVERWRITE", partitionBy: "{DAYS}"'
    bench.define(config, "SELECT * FROM ${ref('x')} WHERE seen > (SELECT MAX(seen) FROM ${self()})")
    result = run_unit_test(bench.manifest.tests[0], bench.manifest, bench.warehouse)
    assert result.passed, result


def test_a_list_of_days_is_a_window(bench):
    load(bench, "TIMESTAMP_TRUNC(seen, MONTH)", "SELECT x.* FROM d.x {}", SPINE).run()
    assert bench.rows("id") == [(1,), (2,), (3,), (4,)]


def test_a_query_that_brings_the_stored_rows_back_is_left_alone(bench):
    window = f"WHERE seen > {MARK} UNION ALL SELECT * FROM d.t WHERE DATE(seen) = DATE({MARK})"
    load(bench, DAYS, ALL, window).run()
    assert bench.rows("id") == [(1,), (2,), (3,), (4,)]


def test_without_the_checks_a_partition_is_replaced_by_what_the_window_has(bench):
    load(bench, DAYS, ALL, f"WHERE seen > {MARK}", check_merges=False).run()
    assert bench.rows("id") == [(1,), (4,)]


def two_arms(bench, first, second, table="d.y"):
    bench.sql("CREATE TABLE d.y AS SELECT 9 AS id, TIMESTAMP '2026-03-01 09:00:00' AS seen")
    whole = f"SELECT * FROM d.x UNION ALL SELECT * FROM {table}"
    later = f"SELECT * FROM d.x {first} UNION ALL SELECT * FROM {table} {second}"
    return load(bench, DAYS, (whole, later), "")


SINCE = f"WHERE DATE(seen) >= DATE({MARK})"


@pytest.mark.parametrize("table", ["d.y", "d.x"])
@pytest.mark.parametrize("first", [f"{SINCE} - 3", ""])
def test_an_arm_with_a_shorter_window_loses_no_row(bench, first, table):
    before = two_arms(bench, first, SINCE, table).rows("id")
    assert isinstance(bench.attempt()[1].cause, PartitionCut), bench.script().text
    assert bench.rows("id") == before


def test_arms_with_one_window_need_no_guard(bench):
    assert "ERROR" not in two_arms(bench, SINCE, SINCE).run().text
    assert bench.rows("id") == [(1,), (2,), (3,), (4,), (9,)]


def test_an_arm_whose_old_rows_have_left_its_source_may_be_shorter(bench):
    two_arms(bench, f"{SINCE} - 3", SINCE).sql("DELETE d.y WHERE TRUE")
    bench.run()
    assert bench.rows("id") == [(1,), (2,), (3,), (4,)]


RECENT = "changed >= '2026-03-02'"
CHANGES = (
    "CREATE TABLE d.c AS SELECT 4 AS id, DATE '2026-03-02' AS day, DATE '2026-03-02' AS changed"
)


@pytest.mark.parametrize(("partition", "query"), [(DAYS, "SELECT x.* FROM d.x {}"), ("day", DAILY)])
@pytest.mark.parametrize(
    ("window", "before"),
    [
        ("WHERE DATE(seen) >= '2026-03-03' OR id > 3", ""),
        (f"WHERE id IN (SELECT id FROM d.c WHERE {RECENT})", ""),
        (
            "WHERE id IN (SELECT id FROM d.c WHERE changed >= since)",
            "DECLARE since DATE DEFAULT '2026-03-02'",
        ),
        (f"WHERE EXISTS(SELECT 1 FROM d.c WHERE c.id = x.id AND c.{RECENT})", ""),
        (f"JOIN (SELECT id, changed FROM d.c) AS c ON c.id = x.id AND c.{RECENT}", ""),
        (f"JOIN (SELECT DISTINCT id FROM d.c WHERE {RECENT}) USING (id)", ""),
        (f"WHERE DATE(seen) >= '2026-03-01' AND id IN (SELECT id FROM d.c WHERE {RECENT})", ""),
    ],
)
def test_a_window_by_other_columns_or_tables_loses_no_row(bench, partition, query, window, before):
    bench.sql(CHANGES)
    load(bench, partition, query, window, before)
    assert "only part of the partition" in bench.failure()


@pytest.mark.parametrize(
    "window",
    [
        f"JOIN (SELECT day, changed FROM d.c) AS c ON c.day = DATE(x.seen) AND c.{RECENT}",
        f"WHERE EXISTS(SELECT 1 FROM d.c WHERE c.day = DATE(x.seen) AND c.{RECENT})",
        f"WHERE DATE(seen) IN (SELECT day FROM d.c WHERE {RECENT})",
        "WHERE DATE(seen) >= '2026-03-02' OR id > 3",
    ],
)
def test_a_list_of_changed_days_takes_whole_partitions(bench, window):
    bench.sql(CHANGES)
    load(bench, DAYS, "SELECT x.* FROM d.x {}", window).sql("DELETE d.x WHERE id IN (2, 3)")
    bench.run()
    assert bench.rows("id") == [(1,), (4,)]


@pytest.mark.parametrize("spills", [True, False])
def test_a_shard_may_have_rows_of_the_next_day(bench, spills):
    bench.sql(
        f"CREATE TABLE d.s_20260301 AS SELECT 0 AS id, TIMESTAMP '2026-03-0{1 + spills}' AS seen;"
        "CREATE TABLE d.s_20260302 AS SELECT 1 AS id, TIMESTAMP '2026-03-02 09:00:00' AS seen"
    )
    load(bench, DAYS, "SELECT * FROM ${{'`d.s_*`'}} {}", "WHERE _TABLE_SUFFIX >= '20260302'")
    bench.sql("UPDATE d.s_20260302 SET id = 2, seen = '2026-03-02 10:00:00' WHERE TRUE")
    bench.sql("INSERT d.s_20260302 VALUES (3, '2026-03-02 11:00:00')")
    assert isinstance(bench.attempt()[1].cause, PartitionCut) == spills
    assert bench.rows("id") == ([(0,), (1,)] if spills else [(0,), (2,), (3,)])


def test_one_days_shard_does_not_replace_a_month(bench):
    config = OVERWRITE.replace('"day"', '"DATE_TRUNC(day, MONTH)"')
    for day in (1, 2):
        bench.sql(f"CREATE TABLE d.s_2026030{day} AS SELECT DATE '2026-03-0{day}' AS day")
        bench.project.write({"workflow_settings.yaml": SETTINGS + f"vars: {{ day: 2026030{day} }}"})
        bench.define(config, "SELECT * FROM d.s_${dataform.projectConfig.vars.day}").attempt()
    assert min(bench.rows())[0].day == 1


def test_an_arm_with_a_shorter_window_is_seen_beside_one_that_has_grown(bench):
    two_arms(bench, f"{SINCE} - 3", SINCE).sql("INSERT d.x VALUES (5, '2026-03-01 01:00:00')")
    assert "only part of the partition" in bench.failure()


def test_a_start_for_each_key_is_seen_in_a_partition_that_has_grown(bench):
    window = "JOIN d.marks AS m ON MOD(x.id, 2) = m.odd WHERE x.seen > m.since"
    load(bench, "day", DAILY, window)
    marks = f"SELECT odd, {MARK} - INTERVAL odd MINUTE AS since FROM UNNEST([0, 1]) AS odd"
    bench.sql(f"CREATE TABLE d.marks AS {marks}{MORE}")
    assert "only part of the partition" in bench.failure()


def test_the_stored_rows_that_a_query_does_not_bring_back_are_guarded(bench):
    window = f"WHERE seen > {MARK} UNION ALL SELECT * FROM d.t WHERE DATE(seen) = '2026-03-03'"
    assert "only part of the partition" in load(bench, DAYS, ALL, window).failure()


BY_ODD = DAILY.replace("AS day,", "AS day, MOD(id, 2) AS odd,") + ", odd"
ADDING = (
    "SELECT day, odd, IFNULL(a.n, 0) + IFNULL(t.n, 0) AS n, IFNULL(a.seen, t.seen) AS seen "
    f"FROM ({BY_ODD}) AS a KIND JOIN d.t USING (day, odd)"
)


@pytest.mark.parametrize(("kind", "more"), [("LEFT", ""), ("LEFT", MORE), ("FULL", "")])
def test_a_query_that_adds_to_stored_totals_must_return_each(bench, kind, more):
    load(bench, "day", (BY_ODD.format(""), ADDING.replace("KIND", kind)), f"WHERE seen > {MARK}")
    bench.sql(f"SELECT 1{more}")
    loses = (kind, more) == ("LEFT", "")
    assert isinstance(bench.attempt()[1].cause, PartitionCut) == loses
    assert bench.rows("SUM(n)") == [(3 if loses else 7 if more else 4,)]


def test_a_stored_value_beside_totals_does_not_excuse_their_window(bench):
    later = ADDING.replace("KIND", "LEFT").replace("IFNULL(a.n, 0) + IFNULL(t.n, 0)", "a.n")
    load(bench, "day", (BY_ODD.format(""), later), f"WHERE seen > {MARK}").sql(f"SELECT 1{MORE}")
    assert "only part of the partition" in bench.failure()


def until(bench, total, hour):
    """Totals of the day's rows before an hour, which is a var."""
    bench.project.write(
        {"workflow_settings.yaml": SETTINGS + f"vars: {{ end: '2026-03-02 {hour:02}:00:00' }}"}
    )
    where = "WHERE seen < '${dataform.projectConfig.vars.end}'"
    return bench.define(
        OVERWRITE, f"SELECT DATE(seen) AS day, {total} AS n FROM d.x {where} GROUP BY 1"
    )


HOURS = (
    "CREATE TABLE d.x AS SELECT n, TIMESTAMP '2026-03-02' + INTERVAL h HOUR AS seen "
    "FROM UNNEST([9, -1, -2, -3]) AS n WITH OFFSET AS h"
)


@pytest.mark.parametrize(
    ("total", "values"), [("AVG(n)", (4, 2)), ("SUM(n)", (8, 6)), ("MIN(n)", (-1, -2))]
)
def test_an_end_that_moves_back_is_seen_whatever_the_totals_are(bench, total, values):
    bench.sql(HOURS)
    for hour, value in zip((2, 3), values, strict=True):
        until(bench, total, hour).run()
        assert bench.rows("n") == [(value,)]
        for _ in range(2):
            assert "only part of the partition" in until(bench, total, hour - 1).failure()


def test_a_correction_may_lower_the_newest_totals(bench):
    bench.sql(HOURS)
    until(bench, "COUNT(*)", 3).run()
    bench.sql("DELETE d.x WHERE n = 9")
    bench.run()
    assert bench.rows("n") == [(2,)]


@pytest.mark.parametrize(("total", "stored", "whole"), [("AVG(n)", 2.0, 0.75), ("SUM(n)", 6, 3)])
def test_totals_that_another_program_stored_are_not_cut_on_trust(bench, total, stored, whole):
    row = f"SELECT DATE '2026-03-02' AS day, {stored} AS n"
    bench.sql(f"{HOURS}; CREATE TABLE d.t PARTITION BY day AS {row}")
    assert "only part of the partition" in until(bench, total, 2).failure()
    until(bench, total, 4).run()
    assert bench.rows("n") == [(whole,)]


def test_a_load_of_earlier_days_does_not_forget_the_latest_end(bench):
    bench.sql(HOURS)
    until(bench, "SUM(n)", 3).run()
    until(bench, "SUM(n)", 0).run()
    assert "only part of the partition" in until(bench, "SUM(n)", 2).failure()


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize(
    "window",
    [
        "JOIN d.runs AS r ON r.job = 't' WHERE x.seen >= r.since",
        ", d.runs AS r WHERE r.job = 't' AND x.seen >= r.since",
        ", d.runs WHERE job = 't' AND x.seen >= runs.since",
    ],
)
def test_a_start_from_one_of_several_rows_is_seen_in_a_partition_that_has_grown(
    bench, window, whole
):
    since = "TIMESTAMP '2026-03-02'" if whole else MARK
    rows = (
        f"SELECT 't' AS job, {since} AS since UNION ALL SELECT 'u', TIMESTAMP '2026-03-01 01:00:00'"
    )
    load(bench, "day", DAILY, window).sql(f"CREATE TABLE d.runs AS {rows}{MORE}")
    assert isinstance(bench.attempt()[1].cause, PartitionCut) != whole
    assert bench.rows("n") == [(1,), (6 if whole else 2,)]


@pytest.mark.parametrize("total", ["AVG(n)", "SUM(n)", "MAX(n)", "COUNT(*)"])
def test_whatever_the_order_of_ends_no_total_loses_a_row(bench, total):
    chance, values = random.Random(total), [9, -1, -2, -3]
    of = {"AVG": statistics.mean, "SUM": sum, "MAX": max, "COUNT": len}[total.partition("(")[0]]
    bench.sql(HOURS)
    furthest = 0
    for hour in [1, *chance.choices(range(1, 6), k=7)]:
        _, outcome = until(bench, total, hour).attempt()
        assert bool(outcome.error) == (hour < min(furthest, len(values)))
        furthest = max(furthest, hour)
        assert bench.rows("n") == [(of(values[:furthest]),)]


def test_ends_may_advance_through_days_that_a_first_build_with_no_end_had_not_seen(bench):
    bench.sql(HOURS)
    later = until(bench, "SUM(n)", 0).action.statements.query.text
    first = "SELECT DATE '2026-03-01' AS day, 0 AS n"
    end = "${dataform.projectConfig.vars.end}"
    later = later.replace("2026-03-02 00:00:00", end)
    bench.define(OVERWRITE, f"${{when(incremental(), `{later}`, `{first}`)}}").run()
    assert any(label.startswith("sqlxflow_end") for label in bench.table.labels)
    for hour in (1, 2, 3):
        until(bench, "SUM(n)", hour).run()
    assert bench.rows("n") == [(0,), (6,)]


@pytest.mark.parametrize(
    ("query", "window"),
    [
        ("SELECT day, COUNT(*) AS n FROM d.y {} GROUP BY 1", "WHERE seen >= NOW"),
        (
            "SELECT y.* FROM d.y JOIN d.c ON TRUE {}",
            "WHERE y.seen >= NOW OR c.changed >= DATE(NOW) + 9",
        ),
        (
            "SELECT DATE(seen, 'Etc/GMT+9') AS day, AVG(id) AS n FROM d.y AS y {} GROUP BY 1",
            "WHERE y.day >= DATE(NOW)",
        ),
    ],
)
def test_a_window_on_another_time_is_seen_where_no_total_shrinks(bench, query, window):
    age = datetime.now(UTC) - datetime(2026, 3, 2, 9, 20, tzinfo=UTC)
    now = f"CURRENT_TIMESTAMP() - INTERVAL {age.total_seconds():.0f} SECOND"
    rows = "FROM UNNEST([{}]) AS id, UNNEST([TIMESTAMP '2026-03-02' + INTERVAL id HOUR]) AS seen"
    rows = f"SELECT id, seen, DATE(seen) AS day {rows}"
    bench.sql(f"{CHANGES}; CREATE TABLE d.y AS {rows.format('-1, 8')}")
    load(bench, "day", query, window.replace("NOW", f"({now})"))
    bench.sql(f"INSERT d.y {rows.format('10, 11')}")
    assert "only part of the partition" in bench.failure()


def test_a_condition_that_only_prunes_a_joined_table_lets_rows_be_deleted(bench):
    bench.sql(CHANGES)
    window = f"WHERE DATE(x.seen) >= '2026-03-02' AND c.{RECENT}"
    load(bench, DAYS, "SELECT x.*, c.changed FROM d.x JOIN d.c ON c.id >= x.id {}", window)
    bench.sql("DELETE d.x WHERE id IN (2, 3)")
    bench.run()
    assert bench.rows("id") == [(1,), (4,)]


@pytest.mark.parametrize("window", [f"WHERE seen > {MARK}", f"WHERE DATE(seen) >= DATE({MARK})"])
def test_new_rows_do_not_hide_a_loss_in_sql_that_cannot_be_followed(bench, monkeypatch, window):
    load(bench, DAYS, ALL, window).sql(MORE.removeprefix("; "))
    monkeypatch.setattr(cuts, "opened_flow", mock.Mock(side_effect=RecursionError))
    is_whole = "DATE" in window
    assert isinstance(bench.attempt()[1].cause, PartitionCut) != is_whole
    assert bench.rows("id") == [(n,) for n in range(1, 8 if is_whole else 4)]
