"""New rows do not hide what a window costs a partition, and a right reload may change any row."""

import random

import pytest

from sqlxflow.causes.loads import PartitionCut
from tests.script.test_overwrite_windows import OVERWRITE

SINCE = "DATE '2026-03-02'"
# It follows the clock, and is the same on any day.
MOVING = f"CURRENT_DATE() - DATE_DIFF(CURRENT_DATE(), {SINCE}, DAY)"
SHARDS = "${{'`d.s_*`'}}"
SPELT = "PARSE_DATE('%Y%m%d', spelt)"
# The rows' day, their FROM clause, and the window that a first build does without.
SOURCES = {
    "other column": ("day", "d.x {}", f"WHERE arrived >= {SINCE}"),
    "other column, up to an end": ("day", "d.x {}", f"WHERE arrived BETWEEN {SINCE} AND {SINCE}"),
    "other column, beside a join": (
        "day",
        "d.x JOIN d.shops AS a ON shop = a.code LEFT JOIN d.shops AS b ON b.size = x.id {}",
        f"WHERE arrived >= {SINCE}",
    ),
    "either of two ranges": (
        "day",
        "d.x {}",
        f"WHERE arrived BETWEEN {SINCE} AND {SINCE} + 9 OR x.id BETWEEN 100 AND 200",
    ),
    "joined table": (
        "x.day",
        "d.x JOIN d.orders AS o ON o.id = x.id {}",
        f"WHERE x.day >= {SINCE} AND o.placed >= {SINCE}",
    ),
    "joined totals": (
        "x.day",
        "d.x JOIN (SELECT id, COUNT(*) AS k FROM d.orders {} GROUP BY id) AS o ON o.id = x.id "
        f"WHERE x.day >= {MOVING}",
        f"WHERE placed >= {MOVING}",
    ),
    "start from a table": ("day", "d.x {}", "WHERE arrived >= (SELECT MAX(placed) FROM d.orders)"),
    "joined start from a table": (
        "x.day",
        "d.x JOIN d.orders AS o USING (id) {}",
        f"WHERE x.day >= {SINCE} AND o.placed >= (SELECT MAX(placed) FROM d.orders)",
    ),
    "shards": ("DATE(seen)", f"{SHARDS} AS x {{}}", "WHERE _TABLE_SUFFIX >= '20260302'"),
    "shards that spell their day": (
        SPELT,
        f"{SHARDS} AS x {{}}",
        "WHERE _TABLE_SUFFIX BETWEEN '20260302' AND '20260309'",
    ),
    "shards beside a join and an array": (
        SPELT,
        f"{SHARDS} AS x LEFT JOIN d.shops ON shop = code, UNNEST([1]) AS one {{}}",
        "WHERE _TABLE_SUFFIX >= '20260302'",
    ),
}
SELECTS = {
    "rows": "SELECT {day} AS day, x.id, x.n, CURRENT_TIMESTAMP() AS loaded_at FROM {rows}",
    "counts": "SELECT {day} AS day, COUNT(*) AS n FROM {rows} GROUP BY 1",
    "sums": "SELECT {day} AS day, SUM(x.n) AS n FROM {rows} GROUP BY 1",
    "latest": "SELECT {day} AS day, MAX(x.n) AS n, SUM(x.id) / 9 AS m FROM {rows} GROUP BY 1",
}


def deliver(bench, rows):
    """Make the sources from rows of an id, its day in March, and the day on which it arrived."""
    values = ", ".join(f"({key}, {day}, {arrived})" for key, day, arrived in rows)
    bench.sql(
        "CREATE OR REPLACE TABLE d.x AS SELECT id, id AS n, 'a' AS shop, day, TIMESTAMP(day) AS "
        "seen, FORMAT_DATE('%Y%m%d', day) AS spelt, DATE(2026, 3, a) AS arrived FROM UNNEST("
        f"ARRAY<STRUCT<id INT64, d INT64, a INT64>>[{values}]), UNNEST([DATE(2026, 3, d)]) AS day;"
        "CREATE OR REPLACE TABLE d.orders AS SELECT id, arrived AS placed FROM d.x;"
        "CREATE OR REPLACE TABLE d.shops AS SELECT 'a' AS code, 0 AS size;"
        + "".join(
            f"CREATE OR REPLACE TABLE d.s_2026030{n} AS SELECT * FROM d.x "
            f"WHERE arrived = '2026-03-0{n}';"
            for n in (1, 2)
        )
    )


def define(bench, query, window):
    later, first = (query.format(each) for each in (window, ""))
    return bench.define(OVERWRITE, f"${{when(incremental(), `{later}`, `{first}`)}}")


def stored(bench):
    return bench.rows(", ".join(c.name for c in bench.table.columns if c.name != "loaded_at"))


def is_right_or_stopped(bench):
    """Load, and tell whether that ran. If it did, the table is what a first build would make."""
    before, cause = stored(bench), bench.attempt()[1].cause
    after = stored(bench)
    if cause:
        assert isinstance(cause, PartitionCut)
        assert after == before
        return False
    bench.run(full_refresh=True)
    assert after == stored(bench)
    return True


@pytest.mark.parametrize("select", SELECTS)
@pytest.mark.parametrize("source", SOURCES)
def test_a_load_stops_only_if_the_window_has_left_a_row_out(bench, source, select):
    day, rows, window = SOURCES[source]
    chance, old = random.Random(source + select), [(1, 1, 1), (2, 2, 2), (3, 2, 2)]
    deliver(bench, old)
    define(bench, SELECTS[select].format(day=day, rows=rows), window).run()
    for early in ([], [(4, 2, 1)]):
        deliver(bench, old + early)
        bench.run(full_refresh=True)
        # The second day is delivered again, with more rows and with others.
        new = [(key, 2, 2) for key in chance.sample(range(5, 50), chance.randint(4, 7))]
        deliver(bench, old[: chance.randint(1, 3)] + early + new)
        assert is_right_or_stopped(bench) == (not early), bench.script().text


FRESH = "SELECT id, day FROM d.x WHERE id > (SELECT MAX(id) FROM d.t)"
TEMP = "CREATE TEMP TABLE fresh AS "


@pytest.mark.parametrize(
    ("stored_code", "before"),
    [
        (
            f"CREATE TABLE d.q AS SELECT '{TEMP}{FRESH}' AS q",
            "EXECUTE IMMEDIATE (SELECT q FROM d.q)",
        ),
        (f"CREATE PROCEDURE d.stage() BEGIN {TEMP}{FRESH}; END", "CALL d.stage()"),
        ("SELECT 1", f"EXECUTE IMMEDIATE CONCAT('{TEMP}', '{FRESH}')"),
    ],
)
@pytest.mark.parametrize("day", [2, "NULL"])
def test_new_rows_do_not_hide_a_window_in_sql_that_is_not_written_out(
    bench, stored_code, before, day
):
    deliver(bench, [(1, day, 1)])
    query = "${when(incremental(), 'SELECT * FROM fresh', 'SELECT id, day FROM d.x')}"
    operations = f"pre_operations {{ ${{when(incremental(), `{before}`)}} }}"
    bench.define(OVERWRITE, f"{operations} {query}").run()
    bench.sql(stored_code)
    deliver(bench, [(1, day, 1), (2, 3, 3)])
    assert is_right_or_stopped(bench)
    deliver(bench, [(1, day, 1), (2, 3, 3), (3, day, 3), (4, day, 3)])
    assert "may return only part of the partition" in bench.failure()


def test_a_spine_does_not_empty_a_day_behind_a_count_that_has_grown(bench):
    query = (
        "SELECT x.day, COUNT(*) AS n, COUNT(o.id) AS orders FROM d.x LEFT JOIN "
        "(SELECT id, placed FROM d.orders {}) AS o ON o.id = x.id AND o.placed = x.day GROUP BY 1"
    )
    deliver(bench, [(1, 1, 1), (2, 2, 2)])
    define(bench, query, f"WHERE placed >= {SINCE}").run()
    deliver(bench, [(1, 1, 1), (2, 2, 2), (3, 2, 2)])
    assert not is_right_or_stopped(bench)


@pytest.mark.parametrize("early", [True, False])
def test_a_stored_row_keeps_its_values_from_an_outer_join(bench, early):
    query = "SELECT x.id, x.day, o.placed FROM d.x LEFT JOIN d.orders AS o ON o.id = x.id {}"
    rows = [(1, 1, 1), (2, 2, 2 - early)]
    deliver(bench, rows)
    define(bench, query, f"AND o.placed >= {SINCE} WHERE x.day >= {SINCE}").run()
    deliver(bench, [*rows, (3, 2, 2), (4, 2, 2)])
    assert is_right_or_stopped(bench) != early


def arms(first, second):
    return (
        f"SELECT day, SUM(n) AS n FROM (SELECT day, n FROM d.x WHERE {first} "
        f"UNION ALL SELECT day, n FROM d.x WHERE {second}) GROUP BY 1"
    )


UNTIL = f"AND day <= {SINCE} + 9"


@pytest.mark.parametrize(
    ("first", "later", "runs"),
    [
        (
            arms("TRUE", "TRUE"),
            arms(f"day >= {SINCE} - 1 {UNTIL}", f"day >= {SINCE} {UNTIL}"),
            False,
        ),
        (
            arms("TRUE", "FALSE"),
            arms(f"day >= {SINCE} - 1 AND day < {SINCE}", f"day >= {SINCE}"),
            True,
        ),
        (arms("TRUE", "FALSE"), arms(f"day <= {SINCE} - 1", f"day >= {SINCE}"), True),
    ],
)
def test_only_an_arm_that_takes_over_from_another_may_start_later(bench, first, later, runs):
    deliver(bench, [(1, 1, 1), (2, 2, 2)])
    bench.define(OVERWRITE, f"${{when(incremental(), `{later}`, `{first}`)}}").run()
    deliver(bench, [(1, 1, 1), (2, 2, 2), (30, 1, 2)])
    assert is_right_or_stopped(bench) == runs


@pytest.mark.parametrize("late", [True, False])
def test_sessions_are_reloaded_by_shards_until_one_is_late(bench, late):
    query = (
        "SELECT id, PARSE_DATE('%Y%m%d', MIN(spelt)) AS day, SUM(n) AS n "
        "FROM ${{'`d.s_*`'}} {} GROUP BY 1"
    )
    deliver(bench, [(1, 1, 1), (2, 2, 2)])
    define(bench, query, "WHERE _TABLE_SUFFIX >= '20260302'").run()
    deliver(bench, [(1, 1, 1), (2, 2, 2), (2, 2, 2), (3, 2 - late, 2), (4, 2 - late, 2)])
    assert is_right_or_stopped(bench) != late


def test_only_the_shard_before_a_window_is_read_for_days_that_are_spelt_as_shards(bench):
    deliver(bench, [(1, 1, 1)])
    query = SELECTS["counts"].format(day=SPELT, rows="${{'`d.s_*`'}} {}")
    define(bench, query, "WHERE _TABLE_SUFFIX >= '20260302'").run()
    assert "_TABLE_SUFFIX >= sqlxflow_shard" in bench.script().text


@pytest.mark.parametrize(
    ("test", "runs"),
    [
        (f"o.placed >= {MOVING}", False),
        (f"x.arrived >= {MOVING}", False),
        ("o.placed >= CURRENT_DATE() - DATE_DIFF(CURRENT_DATE(), '2026-03-01', DAY) + 1", True),
    ],
)
def test_a_start_that_is_the_partitions_own_is_no_rule_of_the_tables(bench, test, runs):
    rows = f"d.x JOIN d.orders AS o ON o.id = x.id WHERE x.day >= {MOVING} AND "
    query = SELECTS["counts"].format(day="x.day", rows=rows + "{}")
    deliver(bench, [(1, 2, 1), (2, 2, 2)])
    bench.define(OVERWRITE, query.format("TRUE")).run()
    deliver(bench, [(1, 2, 1), (2, 2, 2), (3, 2, 2), (4, 2, 2)])
    bench.define(OVERWRITE, query.format(test))
    assert is_right_or_stopped(bench) == runs
