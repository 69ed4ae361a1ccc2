"""A rule whose bound moves drops no stored row, and one that costs no row stops no load."""

import json
import random
from datetime import UTC, date, datetime, time, timedelta

import pytest

from sqlxflow.causes.loads import PartitionCut
from sqlxflow.compiler.manifest import Overrides
from sqlxflow.compiler.project import compile_project
from sqlxflow.script.clock import at_moment
from tests.conftest import SETTINGS
from tests.script.test_overwrite_windows import OVERWRITE

FIRST = date(2026, 3, 31)
VAR = "DATE '${{dataform.projectConfig.vars.{}}}'".format
# What gives the rule its day, and what gives the load's own window its day.
TODAYS = {
    "clock": ("CURRENT_DATE()", "CURRENT_DATE()"),
    "variable": ("today", "today"),
    "var": (VAR("day"), VAR("day")),
    "own var": (VAR("other"), "CURRENT_DATE()"),
    "table": ("(SELECT d FROM d.settings)", "CURRENT_DATE()"),
}
ORDERS = "JOIN d.orders AS o USING (id) WHERE"
# On the second day, each drops the row that `signed` dates as given, in days from the first.
RULES = {
    "column": ("WHERE signed >= TODAY - 4", -4),
    "turned": ("WHERE TODAY - 4 < signed", -3),
    "negated": ("WHERE NOT signed < TODAY - 4", -4),
    "today": ("WHERE signed >= TODAY", 0),
    "month": ("WHERE signed >= DATE_TRUNC(TODAY, MONTH)", -20),
    "age": ("WHERE DATE_DIFF(TODAY, signed, DAY) <= 4", -4),
    "range": ("WHERE signed BETWEEN TODAY - 4 AND TODAY + 9", -4),
    "timestamp": ("WHERE TIMESTAMP(signed) >= TIMESTAMP(TODAY - 4)", -4),
    "spelt": ("WHERE FORMAT_DATE('%Y%m%d', signed) >= FORMAT_DATE('%Y%m%d', TODAY - 4)", -4),
    "epoch": ("WHERE micros >= UNIX_MICROS(TIMESTAMP(TODAY - 4))", -4),
    "either": ("WHERE (x.id > 2 OR signed >= TODAY - 4)", -4),
    "half plain": ("WHERE (signed > TODAY + 9 OR IF(x.id > 9, TRUE, signed >= TODAY - 4))", -4),
    "month number": ("WHERE EXTRACT(MONTH FROM signed) >= EXTRACT(MONTH FROM TODAY)", -4),
    "choice": ("WHERE IF(x.id > 9, TRUE, signed >= TODAY - 4)", -4),
    "not in": ("WHERE id NOT IN (SELECT id FROM d.orders WHERE placed < TODAY - 4)", -4),
    "subquery": ("WHERE (SELECT MAX(placed) FROM d.orders o WHERE o.id = x.id) >= TODAY - 4", -4),
    "anti-join": (
        "LEFT JOIN d.orders AS o ON o.id = x.id AND placed < TODAY - 4 WHERE o.id IS NULL",
        -4,
    ),
    "outer join": (
        "LEFT JOIN d.orders o ON o.id = x.id AND placed > TODAY - 4 WHERE o.id >= 0",
        -3,
    ),
    "join": (f"{ORDERS} placed >= TODAY - 4", -4),
    "list": ("JOIN (SELECT DISTINCT id FROM d.orders WHERE placed >= TODAY - 4) USING (id)", -4),
    "totals": (
        "JOIN (SELECT id, COUNT(*) AS k FROM d.orders WHERE placed >= TODAY - 4 GROUP BY id) "
        "USING (id)",
        -4,
    ),
}
LOOKUPS = {
    "in": ("WHERE id IN (SELECT id FROM d.orders WHERE placed >= TODAY - 4)", -4),
    "exists": ("WHERE EXISTS(SELECT 1 FROM d.orders o WHERE o.id = x.id AND placed >= TODAY)", 0),
    "one day": (f"{ORDERS} placed = TODAY - 4", -4),
}
WINDOWS = {
    "days": "AND x.day >= DAY - 2",
    "watermark": "${when(incremental(), 'AND x.day >= (SELECT MAX(day) - 2 FROM d.t)')}",
    "one day": "AND x.day = DAY",
    "from today": "AND x.day >= DAY",
    "none": "",
}


class Days:
    """Totals that show which rows are in them: each row adds one bit."""

    def __init__(self, bench, rule, today="clock", window="days"):
        self.bench, self._rows = bench, 0
        bench.sql(
            "CREATE TABLE d.x (id INT64, day DATE, signed DATE, micros INT64);"
            "CREATE VIEW d.orders AS SELECT id, signed AS placed FROM d.x"
        )
        ruling, loading = TODAYS[today]
        rule += " WHERE TRUE" * rule.endswith("USING (id)")
        cut = WINDOWS[window].replace("DAY", loading)
        before = "pre_operations { DECLARE today DEFAULT CURRENT_DATE() }" * (today == "variable")
        rows = f"d.x {rule.replace('TODAY', ruling)} {cut}"
        self.body = f"{before} SELECT x.day, SUM(1 << x.id) AS n FROM {rows} GROUP BY 1"

    def add(self, *signed, day=0):
        for days in signed:
            on = FIRST + timedelta(days)
            row = f"{self._rows}, '{FIRST + timedelta(day)}', '{on}', UNIX_MICROS('{on}')"
            self.bench.sql(f"INSERT d.x VALUES ({row})")
            self._rows += 1
        return self

    def load(self, days, full_refresh=False, may_drop=False, staged=(), **settings):
        """Return the cause if it is stopped. Otherwise every stored row must stay."""
        bench, day, before = self.bench, FIRST + timedelta(days), self.stored()
        code = "".join(path.read_text() for path in bench.project.root.glob("definitions/*"))
        # Each var that holds a date costs a compilation.
        used = (name for name in ("day", "other") if f"vars.{name}" in self.body + code)
        given = json.dumps(dict.fromkeys(used, str(day)))
        bench.project.write({"workflow_settings.yaml": f"{SETTINGS}vars: {given}"})
        bench.sql(f"CREATE OR REPLACE TABLE d.settings AS SELECT DATE '{day}' AS d")
        bench.define(OVERWRITE, self.body, **settings)
        moment = datetime.combine(day, time(6), UTC).timestamp()
        code = bench.manifest
        for name in (f"demo-project.d.{each}" for each in (*staged, "t")):
            bench.manifest = at_moment(code, name, moment)
            bench.action = bench.manifest.actions[name]
            script, outcome = bench.attempt(full_refresh)
            assert not outcome.error or isinstance(outcome.cause, PartitionCut), outcome.error
        assert may_drop or before <= self.stored(), script.text
        return outcome.cause

    def stored(self):
        bits = sum(n for (n,) in self.bench.rows("n")) if self.bench.table else 0
        return {row for row in range(self._rows) if bits >> row & 1}


@pytest.mark.parametrize("rule", RULES | LOOKUPS)
def test_new_rows_do_not_hide_one_that_a_moving_start_drops(bench, rule):
    chance, (sql, edge) = random.Random(rule), (RULES | LOOKUPS)[rule]
    today, window = chance.choice(list(TODAYS)), chance.choice(["days", "watermark", "none"])
    days = Days(bench, sql, today, window).add(edge)
    assert not days.load(0)
    assert days.add(edge + 1, 2, 2).load(1)
    assert days.stored() == {0}


@pytest.mark.parametrize("rule", [*RULES, "in"])
def test_rows_that_a_rule_never_let_in_stop_no_load(bench, rule):
    chance, (sql, edge) = random.Random(rule), (RULES | LOOKUPS)[rule]
    # A start that is the window's own would be part of the window.
    today = chance.choice(["clock", "variable", "var", "table"])
    days = Days(bench, sql, today, chance.choice(["days", "watermark"])).add(edge - 40, 5)
    assert not days.load(0)
    assert not days.add(5).load(1)
    assert days.stored() == {1, 2}


@pytest.mark.parametrize("today", TODAYS)
def test_each_way_on_works(bench, today):
    days = Days(bench, RULES["join"][0], today).add(-4, 5)
    days.load(0)
    cause = days.load(1)
    assert "has moved since an earlier load" in str(cause)
    assert days.load(1), "A refused load must not move the label."
    assert not days.add(5).load(0)
    assert not days.load(1, full_refresh=True, may_drop=True)
    assert not days.add(5).load(1)
    assert days.stored() == {1, 2, 3}


@pytest.mark.parametrize(
    ("today", "window"),
    [
        ("clock", "days"),
        ("clock", "watermark"),
        ("var", "days"),
        ("var", "watermark"),
        ("own var", "days"),
        ("table", "days"),
    ],
)
@pytest.mark.parametrize("more", [0, 2])
def test_a_table_that_another_program_loaded_is_guarded_too(bench, today, window, more):
    days = Days(bench, RULES["column"][0], today, window).add(-4, 5)
    bench.sql(f"CREATE TABLE d.t PARTITION BY day AS SELECT DATE '{FIRST}' AS day, 3 AS n")
    assert days.add(*[5] * more).load(1)


def test_a_var_that_the_run_gives_is_not_taken_on_trust(bench):
    days = Days(bench, RULES["column"][0], "own var", "watermark").add(-4, 5, 5)
    bench.sql(f"CREATE TABLE d.t PARTITION BY day AS SELECT DATE '{FIRST}' AS day, 3 AS n")
    bench.project.write({"workflow_settings.yaml": f"{SETTINGS}vars: {{ other: '{FIRST}' }}"})
    name = bench.define(OVERWRITE, days.body).action.name
    given = Overrides(vars={"other": str(FIRST + timedelta(1))})
    bench.manifest = compile_project(bench.project.root, given)
    bench.action = bench.manifest.actions[name]
    assert "nothing records where earlier loads had the bound" in bench.failure()


@pytest.mark.parametrize("today", ["own var", "table"])
def test_a_setting_with_no_label_is_guarded_from_where_the_user_says_it_stands(bench, today):
    days = Days(bench, RULES["column"][0], today).add(-5, -4)
    bench.sql(f"CREATE TABLE d.t PARTITION BY day AS SELECT DATE '{FIRST}' AS day, 2 AS n")
    assert not days.load(0), "Every stored row comes back."
    assert "once with check_merges: false" in str(days.add(5).load(0))
    assert not days.load(0, check_merges=False)
    assert not days.add(5).load(0)
    assert days.stored() == {1, 2, 3}
    assert "has moved" in str(days.load(1))
    assert not days.load(1, may_drop=True, check_merges=False)
    assert not days.add(5).load(1)


@pytest.mark.parametrize("today", ["own var", "table"])
def test_a_setting_that_leaves_no_stored_day_short_needs_no_label(bench, today):
    days = Days(bench, RULES["column"][0], today).add(-9, day=-9).add(5)
    bench.sql(f"CREATE TABLE d.t PARTITION BY day AS SELECT DATE '{FIRST}' AS day, 2 AS n")
    assert not days.add(5).load(0)
    assert days.stored() == {1, 2}


@pytest.mark.parametrize("today", ["own var", "table"])
def test_an_empty_table_that_was_made_beforehand_needs_nobodys_word(bench, today):
    days = Days(bench, RULES["column"][0], today).add(-5, -4)
    bench.sql("CREATE TABLE d.t (day DATE, n INT64) PARTITION BY day")
    assert not days.load(0)
    assert not days.add(5).load(0)
    assert days.add(5, 5).load(1)


@pytest.mark.parametrize("today", TODAYS)
def test_an_end_that_another_program_had_later_is_not_hidden_by_new_rows(bench, today):
    days = Days(bench, "WHERE signed < TODAY", today).add(0, -1, -1)
    bench.sql(f"CREATE TABLE d.t PARTITION BY day AS SELECT DATE '{FIRST}' AS day, 1 AS n")
    assert days.load(0)


def test_a_var_that_stays_put_costs_nothing(bench):
    days = Days(bench, RULES["column"][0], "own var").add(-5, -4)
    days.load(0)
    assert "ERROR" not in bench.script().text


@pytest.mark.parametrize("today", ["clock", "var"])
def test_a_day_that_is_loaded_by_itself_may_be_loaded_again(bench, today):
    days = Days(bench, RULES["column"][0], today, "one day").add(0).add(-4, 0, day=1)
    assert not any(map(days.load, (0, 1, 2)))
    assert not days.add(0, day=1).load(1)
    assert days.stored() == {0, 2, 3}


def test_a_rule_that_has_long_been_moving_is_asked_about_the_loaded_days_alone(bench):
    days = Days(bench, RULES["column"][0]).add(0)
    days.load(0)
    days.add(2, 30, day=30).load(30)
    assert not days.add(30, day=30).load(31)


def test_rows_ahead_of_their_day_are_kept_too(bench):
    days = Days(bench, RULES["column"][0]).add(-4, 5, day=9)
    days.load(0)
    assert days.load(1)


@pytest.mark.parametrize("today", TODAYS)
def test_an_end_on_another_column_does_not_go_back_over_stored_rows(bench, today):
    days = Days(bench, "WHERE signed < TODAY", today).add(-1, 0, 1)
    assert not any(map(days.load, (0, 1)))
    assert days.add(-1, -1).load(0)
    assert not days.load(2)
    assert days.stored() == set(range(5))


VISITS = (
    "CREATE TABLE d.visits AS SELECT 0 AS shop, seen, seen AS snapshot_day, seen AS valid_from, "
    "seen AS valid_to FROM UNNEST(GENERATE_DATE_ARRAY('2026-03-01', '2026-04-09')) AS seen"
)


@pytest.mark.parametrize("today", ["clock", "var"])
@pytest.mark.parametrize(
    "rule",
    [
        "JOIN (SELECT shop, COUNT(*) AS k FROM d.visits WHERE seen >= TODAY - 4 GROUP BY 1) AS v "
        "ON v.shop = x.id * 0 WHERE TRUE",
        "WHERE x.id * 0 IN (SELECT shop FROM d.visits WHERE seen >= TODAY - 4)",
        "JOIN d.visits AS v ON v.shop = x.id * 0 AND v.seen = TODAY - 1 WHERE TRUE",
        ", d.visits AS v WHERE TODAY BETWEEN v.seen AND v.snapshot_day",
        ", d.visits AS v WHERE v.snapshot_day = TODAY - 1",
        ", d.visits AS v WHERE v.valid_from <= TODAY AND v.valid_to >= TODAY",
    ],
)
@pytest.mark.parametrize("window", ["days", "one day"])
def test_rows_that_find_another_match_are_not_lost(bench, rule, today, window):
    bench.sql(VISITS)
    days = Days(bench, rule, today, window).add(0)
    for day in (0, 1, 0):
        assert not days.add(0).load(day)
    assert days.stored() == set(range(4))


RECENT = "SELECT id, placed FROM d.orders WHERE placed >= TODAY - 4"
BY_SHOP = RECENT.replace("id,", "id * 0 AS shop, id,")
# What reads the table d.recent, and that table's query.
UPSTREAM = {
    "join": ("JOIN d.recent USING (id)", RECENT),
    "outer join": ("LEFT JOIN d.recent AS r USING (id) WHERE r.placed IS NOT NULL", RECENT),
    "in": ("WHERE id IN (SELECT id FROM d.recent)", RECENT),
    "list": ("JOIN (SELECT DISTINCT id FROM d.recent) USING (id)", RECENT),
    "exists": ("WHERE EXISTS(SELECT 1 FROM d.recent AS r WHERE r.id = x.id)", RECENT),
    "totals": (
        "JOIN d.recent USING (id)",
        "SELECT id, MAX(placed) AS last FROM d.orders GROUP BY 1 HAVING last >= TODAY - 4",
    ),
    "two keys": ("JOIN d.recent AS r ON r.shop = x.id * 0 AND r.id = x.id WHERE TRUE", BY_SHOP),
    "two keys of totals": (
        "JOIN d.recent AS r ON r.shop = x.id * 0 AND r.id = x.id WHERE TRUE",
        f"SELECT shop, id, COUNT(*) AS k FROM ({BY_SHOP}) GROUP BY 1, 2",
    ),
    "range": (
        ", d.recent, UNNEST([0]) WHERE recent.shop = x.id * 0 AND x.id - recent.id IN (0)",
        BY_SHOP,
    ),
    "all columns": ("JOIN d.recent USING (id)", RECENT.replace("id, placed", "*")),
    "two deep": ("JOIN d.wide USING (id)", RECENT),
}


@pytest.mark.parametrize("loses", [True, False])
@pytest.mark.parametrize("upstream", UPSTREAM)
def test_a_rule_in_a_joined_table_drops_no_stored_row(bench, upstream, loses):
    today, (rows, query) = "var" if len(upstream) % 2 else "clock", UPSTREAM[upstream]
    wide = "SELECT o.id FROM d.orders AS o JOIN d.recent AS r ON r.id = o.id"
    sql = query.replace("TODAY", TODAYS[today][0])
    bench.project.write({"definitions/recent.sqlx": f"config {{ type: 'table' }} {sql}"})
    bench.project.write({"definitions/wide.sqlx": f"config {{ type: 'view' }} {wide}"})
    days, causes = Days(bench, rows, today).add(-4, day=0 if loses else -3), []
    if upstream == "all columns":
        days.body = days.body.replace("x.day", "day")
    for day in (0, 1):
        causes.append(days.add(5, 5).load(day, staged=("recent", "wide")))
    assert list(map(bool, causes)) == [False, loses]


def test_a_view_reads_the_real_clock_when_an_earlier_day_is_loaded_again(bench):
    days = Days(bench, "JOIN d.recent USING (id)", window="one day").add(-1, 9999)
    bench.sql(f"CREATE VIEW d.recent AS {RECENT.replace('TODAY', 'CURRENT_DATE()')}")
    bench.sql(f"CREATE TABLE d.t PARTITION BY day AS SELECT DATE '{FIRST}' AS day, 3 AS n")
    assert days.add(9999).load(0)


@pytest.mark.parametrize("day", ["x.day", "day"])
@pytest.mark.parametrize("columns", ["shop, COUNT(*) AS k", "*"])
def test_a_joined_table_of_recent_keys_lets_totals_grow(bench, day, columns):
    bench.sql(f"{VISITS}; INSERT d.visits (shop, seen) VALUES (0, CURRENT_DATE())")
    view = f"SELECT {columns} FROM d.visits WHERE seen >= CURRENT_DATE() - 4"
    bench.sql(f"CREATE VIEW d.active AS {view}" + " GROUP BY 1" * (columns != "*"))
    bench.sql("CREATE TABLE d.x AS SELECT 0 AS id, CURRENT_DATE() AS day")
    rows = f"d.x JOIN d.active AS a ON a.shop = x.id WHERE {day} >= CURRENT_DATE() - 2"
    bench.define(OVERWRITE, f"SELECT {day}, COUNT(*) AS n FROM {rows} GROUP BY 1").run()
    bench.sql("INSERT d.x FROM d.x")
    bench.run()
    assert bench.rows("n") == [(2,)]


@pytest.mark.parametrize("column", ["session_start", "start_date", "valid_from"])
@pytest.mark.parametrize("start", ["TODAY", "TODAY + 1"])
def test_a_start_on_a_beginning_picks_no_lifetime(bench, column, start):
    rule = f"JOIN d.sessions AS s USING (id) WHERE s.{column} >= {start}"
    days = Days(bench, rule, "var").add(int("+" in start), 5)
    bench.sql(f"CREATE TABLE d.sessions AS SELECT id, signed AS {column} FROM d.x")
    assert not days.load(0)
    assert days.load(1)


def test_rows_whose_time_is_up_are_meant_to_go(bench):
    days = Days(bench, "WHERE signed > TODAY").add(1, 5)
    days.load(0)
    assert not days.load(1, may_drop=True)
    assert days.stored() == {1}


@pytest.mark.parametrize("source", ["${dataform.projectConfig.vars.n}", "(SELECT n FROM d.limits)"])
@pytest.mark.parametrize(("column", "stops"), [("batch_id", True), ("amount", False)])
def test_an_id_says_how_far_loads_have_come_and_an_amount_does_not(bench, source, column, stops):
    rows = f"SELECT DATE '{FIRST}' AS day, {column} FROM UNNEST([1, 2, 3]) AS {column}"
    bench.sql(f"CREATE TABLE d.x AS {rows}")
    query = f"SELECT day, COUNT(*) AS n FROM d.x WHERE {column} >= {source} GROUP BY 1"
    for least in (1, 2):
        bench.project.write({"workflow_settings.yaml": f"{SETTINGS}vars: {{ n: '{least}' }}"})
        bench.sql(f"CREATE OR REPLACE TABLE d.limits AS SELECT {least} AS n")
        cause = bench.define(OVERWRITE, query).attempt()[1].cause
    assert bool(cause) == stops
    assert bench.rows("n") == [(2 + stops,)]


@pytest.mark.parametrize(
    ("test", "first", "stops"),
    [("<=", "'9999-12-31'", True), (">=", "'0001-01-01'", True), (">=", "NULL", False)],
)
def test_a_setting_may_stand_for_no_bound_at_all(bench, test, first, stops):
    rows = "UNNEST(GENERATE_DATE_ARRAY('2026-03-01', '2026-03-03')) AS signed"
    bench.sql(f"CREATE TABLE d.x AS SELECT DATE '{FIRST}' AS day, signed FROM {rows}")
    rule = f"signed {test} (SELECT d FROM d.settings)"
    bench.define(OVERWRITE, f"SELECT day, COUNT(*) AS n FROM d.x WHERE {rule} GROUP BY 1")
    for day in (first, "'2026-03-02'"):
        bench.sql(f"CREATE OR REPLACE TABLE d.settings AS SELECT CAST({day} AS DATE) AS d")
        cause = bench.attempt()[1].cause
    assert bool(cause) == stops
    assert bench.rows("n") == [(2 + stops,)]


@pytest.mark.parametrize("total", ["COUNT(*)", "SUM(n)"])
def test_late_rows_do_not_hide_that_an_end_from_a_table_went_back(bench, total):
    row = "INSERT d.x VALUES (1, '2026-03-02 0{}:00:00');".format
    end = "CREATE OR REPLACE TABLE d.e AS SELECT TIMESTAMP '2026-03-02 0{}:30:00' AS upto".format
    bench.sql(f"CREATE TABLE d.x (n INT64, seen TIMESTAMP); {row(1)} {row(2)} {row(3)}")
    rows = "d.x WHERE seen < (SELECT upto FROM d.e)"
    bench.define(OVERWRITE, f"SELECT DATE(seen) AS day, {total} AS n FROM {rows} GROUP BY 1")
    for hour in (1, 2):
        bench.sql(end(hour))
        bench.run()
    bench.sql(f"{row(0)} {row(0)} {end(1)}")
    assert "only part of the partition" in bench.failure()
    bench.sql(end(3))
    bench.run()
    assert bench.rows("n") == [(5,)]


@pytest.mark.parametrize("seed", range(6))
def test_whatever_the_order_of_loads_none_drops_a_row(bench, seed):
    chance = random.Random(seed)
    rule = chance.choice([sql for sql, _ in (RULES | LOOKUPS).values()])
    days = Days(bench, rule, chance.choice(list(TODAYS)), chance.choice(list(WINDOWS)))
    ran = 0
    for day in [0, *chance.choices(range(4), k=5)]:
        days.add(*chance.choices(range(-5, 3), k=2), day=day - chance.randint(0, 2))
        ran += not days.load(day)
    assert ran
