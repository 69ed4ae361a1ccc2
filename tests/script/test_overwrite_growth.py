"""New rows do not hide what a window costs a partition, and a right reload may change any row."""

import random
from datetime import UTC, date, datetime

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
    "column of an outer join, with no table's name": (
        "x.day",
        "d.x LEFT JOIN d.orders AS o ON o.id = x.id {}",
        f"WHERE x.day >= {SINCE} AND placed >= {SINCE}",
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
    "age": ("day", "d.x {}", f"WHERE DATE_DIFF({MOVING}, arrived, DAY) <= 0"),
    "one of two dates": (
        "COALESCE(x.day, o.placed)",
        "d.x JOIN d.orders AS o USING (id) {}",
        f"WHERE o.placed >= {SINCE}",
    ),
    "union": (
        "day",
        "(SELECT * FROM d.x WHERE id < 20 UNION ALL SELECT * FROM d.x WHERE id >= 20) AS x {}",
        f"WHERE arrived >= {MOVING} -- Of any day.\n",
    ),
    "lookup": (
        "day",
        "d.x {}",
        f"WHERE day >= {SINCE} AND id IN (SELECT id FROM d.orders WHERE placed >= {SINCE})",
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
        (
            f"CREATE TABLE d.q AS SELECT 'INSERT fresh {FRESH}' AS q",
            "CREATE TEMP TABLE fresh (id INT64, day DATE); EXECUTE IMMEDIATE (SELECT q FROM d.q)",
        ),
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


@pytest.mark.parametrize(
    ("shards", "column", "early", "reads_all"),
    [("s", "spelt", 1, True), ("events", "event_date", 4, False)],
)
def test_all_earlier_shards_are_asked_but_for_google_analytics(
    bench, shards, column, early, reads_all
):
    for day in (early, 5):
        bench.sql(f"CREATE TABLE d.{shards}_2026030{day} AS SELECT '20260305' AS {column}")
    rows = f"${{{{'`d.{shards}_*`'}}}} {{}}"
    query = SELECTS["counts"].format(day=SPELT.replace("spelt", column), rows=rows)
    define(bench, query, "WHERE _TABLE_SUFFIX >= '20260305'").run()
    bench.sql(f"INSERT d.{shards}_20260305 VALUES ('20260305'), ('20260305')")
    assert ("_TABLE_SUFFIX >= sqlxflow_shard" in bench.script().text) != reads_all
    assert not is_right_or_stopped(bench)


@pytest.mark.parametrize(
    "test", [f"o.placed >= {MOVING}", f"x.arrived >= {MOVING}", "o.placed >= CURRENT_DATE() - {}"]
)
def test_a_start_on_another_column_drops_no_stored_row(bench, test):
    rows = f"d.x JOIN d.orders AS o ON o.id = x.id WHERE x.day >= {MOVING} AND "
    query = SELECTS["counts"].format(day="x.day", rows=rows + "{}")
    deliver(bench, [(1, 2, 1), (2, 2, 2)])
    bench.define(OVERWRITE, query.format("TRUE")).run()
    deliver(bench, [(1, 2, 1), (2, 2, 2), (3, 2, 2), (4, 2, 2)])
    age = datetime.now(UTC).date() - date(2026, 3, 2)
    bench.define(OVERWRITE, query.format(test.format(age.days)))
    assert not is_right_or_stopped(bench)


SHARDED = "SELECT * FROM `d.s_*` WHERE _TABLE_SUFFIX >= FORMAT_DATE('%Y%m%d', SINCE)"
STAGED = {
    "other column": ("SELECT * FROM d.x WHERE arrived >= SINCE - 0", "DATE(seen)"),
    "shards": (" UNION ALL ".join(f"{SHARDED} AND id {op} 20" for op in ("<", ">=")), SPELT),
    "join": (
        "SELECT x.* FROM d.x JOIN d.orders AS o ON o.id = x.id "
        "WHERE day >= SINCE AND placed >= SINCE",
        "day",
    ),
}
PROCEDURE = "CREATE PROCEDURE d.stage(IN n INT64, since DATE) BEGIN DECLARE first DEFAULT since; "
# What the warehouse has, the pre-operations, and the table that the query reads.
STAGES = {
    "view": ("CREATE VIEW d.v AS {}", "", "d.v"),
    "temporary table": ("", "CREATE TEMP TABLE v AS {}", "v"),
    "replaced table": ("CREATE TABLE d.v AS {}", "CREATE OR REPLACE TABLE d.v AS {}", "d.v"),
    "refilled table": ("CREATE TABLE d.v AS {}", "TRUNCATE TABLE d.v; INSERT d.v {}", "d.v"),
    "procedure": (
        PROCEDURE + "CREATE TEMP TABLE v AS {}; END",
        f"CALL d.stage(1, {MOVING})",
        "v",
    ),
    "procedure that refills": (
        "CREATE TABLE d.v AS SELECT * FROM d.x; "
        f"{PROCEDURE} IF n = 1 THEN DELETE d.v WHERE TRUE; END IF; INSERT d.v {{}}; END",
        f"DECLARE start DEFAULT {MOVING}; CALL d.stage(1, start)",
        "d.v",
    ),
}


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("staged", STAGED)
def test_a_window_is_followed_to_where_the_rows_are_staged(bench, staged, stage):
    (rows, day), (stored_code, before, table) = STAGED[staged], STAGES[stage]
    rows = rows.replace("SINCE", "first" if "procedure" in stage else MOVING)
    old = [(1, 1, 1), (2, 2, 2), (3, 2, 2)]
    deliver(bench, old)
    bench.sql(stored_code.format(rows) or "SELECT 1")
    sessions = "SELECT MIN({}) AS day, id, SUM(n) AS n FROM {} GROUP BY id".format
    before = before.format(rows).replace("`", "\\`")
    later, first = sessions(day, table), sessions("day", "d.x")
    operations = f"pre_operations {{ ${{when(incremental(), `{before}`)}} }}"
    bench.define(OVERWRITE, f"{operations} ${{when(incremental(), `{later}`, `{first}`)}}")
    for early in ([], [(4, 2, 1)]):
        deliver(bench, old + early)
        bench.run(full_refresh=True)
        deliver(bench, [*old[:2], *early, *((key, 2, 2) for key in (9, 19, 29))])
        assert is_right_or_stopped(bench) == (not early), bench.script().text


@pytest.mark.parametrize("how", ["computed", "from data", "operation"])
def test_a_staging_table_may_be_made_elsewhere(bench, how):
    make = f"CREATE OR REPLACE TABLE d.v AS {FRESH}"
    bench.sql(f"CREATE TABLE d.q AS SELECT '{make}' AS q")
    sql = f"CONCAT('{make}', '')" if how == "computed" else "(SELECT q FROM d.q)"
    before = f"pre_operations {{ EXECUTE IMMEDIATE {sql} }}" * (how != "operation")
    if how == "operation":
        bench.project.write({"definitions/v.sqlx": "config { hasOutput: true } CALL d.stage()"})
    deliver(bench, [(1, 2, 1), (2, 2, 2), (3, 2, 2)])
    bench.sql("CREATE TABLE d.t PARTITION BY day AS SELECT id, day FROM d.x WHERE id = 1")
    bench.sql(f"CREATE PROCEDURE d.stage() BEGIN {make}; END; CALL d.stage()")
    assert "only part of the partition" in bench.define(OVERWRITE, f"{before} FROM d.v").failure()


@pytest.mark.parametrize(
    "operations",
    [
        "post_operations { EXECUTE IMMEDIATE (SELECT q FROM d.q) }",
        "pre_operations { DECLARE n INT64; EXECUTE IMMEDIATE (SELECT q FROM d.q) INTO n }",
    ],
)
def test_sql_from_data_that_cannot_fill_the_source_lets_rows_change(bench, operations):
    deliver(bench, [(1, 2, 1)])
    bench.sql("CREATE TABLE d.q AS SELECT 'SELECT 1' AS q")
    bench.define(OVERWRITE, f"{operations} SELECT id, day FROM d.x").run()
    deliver(bench, [(2, 2, 1)])
    assert is_right_or_stopped(bench)


def test_a_procedure_may_call_itself(bench):
    deliver(bench, [(1, 2, 1)])
    again = "IF n > 0 THEN CALL d.again(n - 1); CALL d.again(n - 1); END IF"
    bench.sql(f"CREATE PROCEDURE d.again(n INT64) BEGIN {again}; END")
    bench.define(OVERWRITE, "pre_operations { CALL d.again(1) } SELECT id, day FROM d.x").run()
    deliver(bench, [(2, 2, 1)])
    assert is_right_or_stopped(bench)


@pytest.mark.parametrize("upstream", [False, True])
@pytest.mark.parametrize(
    ("test", "is_window"),
    [
        ("arrived >= (SELECT last_run FROM d.settings)", True),
        ("arrived >= (SELECT MAX(day) FROM d.settings)", True),
        ("arrived >= (SELECT day FROM d.progress)", True),
        (f"id IN (SELECT id FROM d.orders WHERE placed >= {MOVING})", True),
        ("arrived >= (SELECT day FROM d.settings)", False),
        ("id >= (SELECT least FROM d.settings)", False),
    ],
)
def test_a_condition_that_a_first_build_has_too_may_be_a_rule(bench, test, is_window, upstream):
    deliver(bench, [(1, 2, 1), (2, 2, 2)])
    bench.sql(
        f"CREATE TABLE d.settings AS SELECT {SINCE} AS last_run, {SINCE} AS day, 2 AS least;"
        "CREATE TABLE d.progress AS SELECT day FROM d.settings;"
        "CREATE TABLE d.t PARTITION BY day AS SELECT day, COUNT(*) AS n FROM d.x GROUP BY 1"
    )
    deliver(bench, [(1, 2, 1), (2, 2, 2), (3, 2, 2), (4, 2, 2)])
    rows = f"SELECT * FROM d.x WHERE {test}"
    bench.sql(f"CREATE TABLE d.v AS {rows}")
    bench.project.write({"definitions/v.sqlx": f"config {{ type: 'table' }} {rows}"})
    bench.project.write({"definitions/done.sqlx": "UPDATE d.progress SET day = day + 1 WHERE TRUE"})
    bench.define(
        OVERWRITE, SELECTS["counts"].format(day="day", rows="d.v" if upstream else f"({rows})")
    )
    assert not is_right_or_stopped(bench), "Another program has stored a row that it leaves out."
    bench.run(full_refresh=True)
    bench.sql("INSERT d.x (id, day, arrived) VALUES (5, '2026-03-02', '2026-03-02')")
    bench.sql("INSERT d.orders (id, placed) VALUES (5, '2026-03-02')")
    bench.sql(f"CREATE OR REPLACE TABLE d.v AS {rows}")
    assert is_right_or_stopped(bench) != is_window


@pytest.mark.parametrize(
    ("start", "runs"),
    [
        ("CREATE TABLE IF NOT EXISTS d.v (id INT64, day DATE)", True),
        ("IF FALSE THEN TRUNCATE TABLE d.v; END IF", False),
    ],
)
def test_a_staging_table_that_keeps_its_rows_doubles_none(bench, start, runs):
    rows = "SELECT id, day FROM d.x"
    deliver(bench, [(1, 1, 1)])
    bench.sql(f"CREATE TABLE d.v AS {rows}")
    add = f"INSERT d.v {rows} WHERE day > (SELECT MAX(day) FROM d.t)"
    before = f"pre_operations {{ ${{when(incremental(), `{start}; {add}`)}} }}"
    config = OVERWRITE.replace('"day"', '"DATE_TRUNC(day, MONTH)"')
    bench.define(config, f"{before} SELECT * FROM d.v").run()
    deliver(bench, [(1, 1, 1), (2, 2, 2)])
    ran = not bench.attempt()[1].error
    assert bench.rows("id") == [(1,), (2,)][: 1 + ran]
    assert ran == runs
