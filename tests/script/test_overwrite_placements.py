"""Wherever a query has a moving condition, and in whatever form, it drops no stored row."""

import random

import pytest

from tests.script.test_overwrite_drifts import TODAYS, Days

# The FROM clause with the condition's place, and the column that it tests.
PLACES = {
    "array": ("d.x WHERE EXISTS(SELECT 1 FROM UNNEST([signed]) AS s WHERE {})", "s"),
    "no table's name": ("d.x WHERE EXISTS(SELECT 1 FROM d.v WHERE code = id AND {})", "placed"),
    "no table's name, nested": (
        "d.x WHERE EXISTS(SELECT 1 FROM (SELECT code, placed FROM d.v) WHERE code = id AND {})",
        "placed",
    ),
    "not exists": (
        "d.x WHERE NOT EXISTS(SELECT 1 FROM d.orders AS o WHERE o.id = x.id AND NOT {})",
        "placed",
    ),
    "in": ("d.x WHERE id IN (SELECT id FROM d.orders WHERE {})", "placed"),
    "intersect": (
        "(SELECT id, day FROM d.x INTERSECT DISTINCT SELECT id, day FROM d.x WHERE {}) AS x "
        "WHERE TRUE",
        "signed",
    ),
    "except": (
        "(SELECT id, day FROM d.x EXCEPT DISTINCT SELECT id, day FROM d.x WHERE NOT {}) AS x "
        "WHERE TRUE",
        "signed",
    ),
    "flag that is set": (
        "d.x LEFT JOIN (SELECT id, 1 AS k FROM d.orders WHERE {}) USING (id) "
        "WHERE IFNULL(k, 0) = 1",
        "placed",
    ),
    "flag that is missing": (
        "d.x LEFT JOIN (SELECT id, TRUE AS k FROM d.orders WHERE NOT {}) USING (id) "
        "WHERE k IS NULL",
        "placed",
    ),
    "match that fails": (
        "d.x LEFT JOIN d.orders AS o ON o.id = x.id AND NOT {} WHERE IFNULL(o.id, -1) < 0",
        "o.placed",
    ),
}
# Each lets in a row of the first day, and leaves it out on the second.
TESTS = [
    "{} > TODAY - 1",
    "{} IN (TODAY, TODAY + 7)",
    "{} != TODAY - 1",
    "EXTRACT(DAY FROM {}) = EXTRACT(DAY FROM TODAY)",
]


def placed(bench, place, test, today):
    days, rows = Days(bench, "RULE", today), PLACES[place][0].format(test)
    days.body = days.body.replace("d.x RULE", rows.replace("TODAY", TODAYS[today][0]))
    bench.sql("CREATE VIEW d.v AS SELECT id AS code, placed FROM d.orders")
    return days


@pytest.mark.parametrize("only_in_loads", [True, False])
@pytest.mark.parametrize("place", PLACES)
def test_new_rows_do_not_hide_the_one_that_it_drops(bench, place, only_in_loads):
    chance = random.Random(f"{place}{only_in_loads}")
    test = f"({chance.choice(TESTS).format(PLACES[place][1])})"
    test = f"${{when(incremental(), `{test}`, 'TRUE')}}" if only_in_loads else test
    days = placed(bench, place, test, chance.choice(["clock", "var", "table"])).add(0)
    assert not days.load(0)
    assert days.add(1, 1).load(1)
    assert days.stored() == {0}


@pytest.mark.parametrize("place", [each for each in PLACES if each != "except"])
def test_a_row_that_it_never_let_in_stops_no_load(bench, place):
    days = placed(bench, place, f"({PLACES[place][1]} > TODAY - 1)", "clock").add(-9, 5)
    assert not days.load(0)
    assert not days.add(5).load(1)
    assert days.stored() == {1, 2}


@pytest.mark.parametrize(
    "rows",
    [
        "d.x LEFT JOIN d.orders AS o ON o.id = x.id AND placed = TODAY WHERE IFNULL(o.id, 0) >= 0",
        "(SELECT * FROM d.x WHERE day >= TODAY - 2 EXCEPT DISTINCT "
        "SELECT * FROM d.x WHERE day >= TODAY - 2 AND id > 9) AS x WHERE TRUE",
    ],
)
def test_a_match_that_drops_no_row_stops_no_load(bench, rows):
    days = Days(bench, "RULE").add(0, 1)
    days.body = days.body.replace("d.x RULE", rows.replace("TODAY", "CURRENT_DATE()"))
    assert not days.load(0)
    assert not days.add(1).load(1)
    assert days.stored() == {0, 1, 2}


@pytest.mark.parametrize("test", ["NOT IFNULL(is_banned, FALSE)", "b.id IS NULL OR b.id < 0"])
def test_a_row_may_come_in_when_what_kept_it_out_has_passed(bench, test):
    bans = "(SELECT id, TRUE AS is_banned FROM d.orders WHERE placed > TODAY - 1) AS b"
    days = Days(bench, f"LEFT JOIN {bans} ON b.id = x.id WHERE ({test})").add(-9, 0)
    assert not days.load(0)
    assert not days.load(1)
    assert days.stored() == {0, 1}


@pytest.mark.parametrize("today", ["clock", "table"])
@pytest.mark.parametrize(
    "rule", ["signed IN (TODAY, TODAY + 9)", "ABS(DATE_DIFF(signed, TODAY, DAY)) < 1"]
)
def test_a_row_that_was_let_in_on_one_day_between_is_not_missed(bench, rule, today):
    days = Days(bench, f"WHERE {rule}", today).add(1, day=1)
    assert not days.add(0, day=-1).load(0)
    assert not days.load(1, may_drop=True)
    assert 0 in days.stored()
    assert days.add(2, 2, day=1).load(2)
