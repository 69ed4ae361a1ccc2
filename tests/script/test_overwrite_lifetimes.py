"""What holds today may replace what held yesterday. What held at a window's start may not."""

from datetime import timedelta

import pytest

from tests.script.test_overwrite_drifts import FIRST, Days

# With the day on which the trip of the row that it drops on the second day has ended.
RULES = {
    "window's start": ("trip_end >= TODAY - 2", -2),
    "or no end": ("(trip_end IS NULL OR trip_end >= TODAY - 2)", -2),
    "a default for no end": ("IFNULL(trip_end, '9999-12-31') >= TODAY - 2", -2),
    "month": ("trip_end >= DATE_TRUNC(TODAY, MONTH)", -9),
    "choice": ("IF(x.id > 9, TRUE, trip_end >= TODAY - 4)", -4),
    "range": ("TODAY - 2 BETWEEN first_day AND trip_end", -2),
}


def trips(bench, rule, today, window="days"):
    days = Days(bench, f"JOIN d.trips USING (id) WHERE {rule}", today, window)
    columns = "id, signed AS trip_end, DATE '2026-01-01' AS first_day"
    bench.sql(f"CREATE VIEW d.trips AS SELECT {columns} FROM d.x")
    return days


@pytest.mark.parametrize("rule", RULES)
def test_an_ending_that_is_held_against_a_past_day_drops_no_stored_row(bench, rule):
    sql, edge = RULES[rule]
    days = trips(bench, sql, "var" if len(rule) % 2 else "clock").add(-40, edge)
    assert not days.load(0)
    assert not days.add(5).load(0), "The first row had ended before any load."
    assert days.add(5).load(1)


@pytest.mark.parametrize(
    ("today", "window"), [("clock", "from today"), ("var", "from today"), ("own var", "watermark")]
)
def test_nor_does_one_against_the_windows_own_start_or_a_var_of_its_own(bench, today, window):
    days = trips(bench, "trip_end >= TODAY", today, window).add(-9, 0, day=2)
    assert not days.load(0)
    assert not days.add(5, day=2).load(0)
    assert days.add(5, day=2).load(1)


@pytest.mark.parametrize("rule", ["trip_end >= TODAY", "TODAY BETWEEN first_day AND trip_end"])
@pytest.mark.parametrize("today", ["clock", "var"])
def test_a_row_that_has_ended_by_today_is_meant_to_go(bench, rule, today):
    days = trips(bench, rule, today).add(0, 5)
    days.load(0)
    assert not days.load(1, may_drop=True)
    assert days.stored() == {1}


@pytest.mark.parametrize(
    "rule",
    [
        "(SELECT MAX(d) - 2 FROM d.settings) BETWEEN s.valid_from AND "
        "IFNULL(s.valid_to, '2099-01-01')",
        "TODAY - 2 BETWEEN s.valid_from AND IFNULL(s.valid_to, '9999-12-31')",
        "s.valid_from <= TODAY - 2 AND (s.valid_to IS NULL OR s.valid_to >= TODAY - 2)",
    ],
)
@pytest.mark.parametrize(("gap", "stops"), [(0, False), (3, True)])
def test_the_next_version_of_a_key_keeps_its_rows_if_it_has_begun(bench, rule, gap, stops):
    ended, begun = FIRST - timedelta(2), FIRST + timedelta(gap - 1)
    bench.sql(
        "CREATE TABLE d.shops (code INT64, valid_from DATE, valid_to DATE);"
        f"INSERT d.shops VALUES (0, '2026-01-01', '{ended}'), (0, '{begun}', NULL),"
        "(1, '2026-01-01', NULL), (2, '2026-01-01', NULL), (3, '2026-12-01', NULL)"
    )
    days = Days(bench, f"JOIN d.shops AS s ON s.code = x.id WHERE {rule}")
    assert not days.add(0, 0).load(0)
    assert bool(days.add(0, 0).load(1)) == stops
    assert days.stored() == ({0, 1} if stops else {0, 1, 2})


def test_a_beginning_that_is_held_against_an_earlier_day_drops_no_stored_row(bench):
    days = Days(bench, "JOIN d.trips USING (id) WHERE start_date <= TODAY", "var").add(0, 1)
    bench.sql("CREATE VIEW d.trips AS SELECT id, signed AS start_date FROM d.x")
    assert not days.load(1)
    assert days.add(0, 0).load(0)


@pytest.mark.parametrize(
    ("column", "stops"),
    [("export_date", True), ("version_date", True), ("dump_date", True), ("snapshot_day", False)],
)
def test_one_days_export_may_hold_only_what_is_new(bench, column, stops):
    days = Days(bench, f"WHERE {column} = TODAY").add(0)
    bench.sql(f"CREATE VIEW d.v AS SELECT *, signed AS {column} FROM d.x")
    days.body = days.body.replace("d.x", "d.v AS x")
    days.load(0)
    assert bool(days.add(1, 1).load(1, may_drop=not stops)) == stops
