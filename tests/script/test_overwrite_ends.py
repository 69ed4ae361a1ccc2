"""A window's end may advance. New rows do not hide what it drops by going back."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from tests.conftest import SETTINGS
from tests.script.test_overwrite_drifts import Days
from tests.script.test_overwrite_windows import OVERWRITE

ENDS = {
    "other column": "WHERE {}signed < TODAY",
    "range": "WHERE {}signed BETWEEN TODAY - 9 AND TODAY - 1",
    "joined table": "JOIN d.orders AS o USING (id) WHERE {}o.placed < TODAY",
    "either": "WHERE {}(signed < TODAY OR x.id > 50)",
    "age": "WHERE {}DATE_DIFF(TODAY, signed, DAY) > 0",
    "interval": "WHERE {}signed < DATE_ADD(TODAY, INTERVAL 2 - 2 DAY)",
    "interval of a row": "WHERE {}x.day + INTERVAL DATE_DIFF(signed, x.day, DAY) + 0 DAY < TODAY",
}


@pytest.mark.parametrize("only_in_loads", [True, False])
@pytest.mark.parametrize("end", ENDS)
def test_an_end_that_goes_back_is_stopped_though_the_total_grows(bench, end, only_in_loads):
    today = random.Random(f"{end}{only_in_loads}").choice(["clock", "var", "table"])
    rule = ENDS[end].format("${when(incremental(), `" * only_in_loads)
    days = Days(bench, rule + "`, 'TRUE')}" * only_in_loads, today).add(-1)
    assert not days.load(0)
    assert not days.add(0).load(1)
    assert days.add(-1, -1).load(0)
    assert not days.load(2)
    assert days.stored() == {0, 1, 2, 3}


def up_to(bench, hours):
    """Totals up to so many hours from now, in a table whose first build has no end."""
    end = f"TIMESTAMP '{datetime.now(UTC) + timedelta(hours=hours)}'"
    window = f'${{when(incremental(), "WHERE due < {end}")}}'
    query = f"SELECT day, COUNT(*) AS n FROM d.x {window}"
    return bench.define(OVERWRITE, f"{query} GROUP BY 1")


def add(bench, *hours):
    for each in hours:
        at = f"TIMESTAMP '{datetime.now(UTC) + timedelta(hours=each)}'"
        bench.sql(f"INSERT d.x VALUES ('2026-03-01', {at})")


@pytest.mark.parametrize(("stored", "stops"), [((-9,), False), ((-9, -1), True), ((-9, 9), True)])
def test_a_first_build_with_no_end_has_all_rows_but_those_that_came_since(bench, stored, stops):
    bench.sql("CREATE TABLE d.x (day DATE, due TIMESTAMP)")
    add(bench, *stored)
    up_to(bench, -2).run()
    add(bench, -3, -3, 0)
    assert bool(bench.attempt()[1].cause) == stops
    assert bench.rows("n") == [(2 if stops else 3,)]


def test_an_end_does_not_cut_a_later_partition_that_has_rows_ahead_of_their_time(bench):
    row = "INSERT d.x VALUES ('2999-01-0{} 0{}:00:00');".format
    bench.sql(f"CREATE TABLE d.x (seen TIMESTAMP); {row(1, 1)} {row(2, 1)} {row(2, 5)}")

    def until(end):
        window = f"${{when(incremental(), \"WHERE seen < '2999-01-0{end}:00:00'\")}}"
        query = f"SELECT DATE(seen) AS day, COUNT(*) AS n FROM d.x {window} GROUP BY 1"
        return bench.define(OVERWRITE, query)

    until("2 00").run()
    bench.run()
    bench.sql(row(2, 2) * 2)
    assert "only part of the partition" in until("2 03").failure()
    until("2 06").run()
    assert bench.rows("n") == [(1,), (4,)]


def test_one_day_at_a_time_is_no_excuse_for_an_end_inside_it(bench):
    row = "INSERT d.x VALUES ('2026-03-02', '2026-03-02 0{}:00:00');".format
    bench.sql(f"CREATE TABLE d.x (day DATE, arrived TIMESTAMP); {row(1)} {row(3)}")
    end = "TIMESTAMP '${dataform.projectConfig.vars.end}'"
    rows = f"d.x WHERE day = DATE({end}) AND arrived < {end}"

    def until(hour):
        given = f"{SETTINGS}vars: {{ end: '2026-03-02 0{hour}:00:00' }}"
        bench.project.write({"workflow_settings.yaml": given})
        return bench.define(OVERWRITE, f"SELECT day, COUNT(*) AS n FROM {rows} GROUP BY 1")

    until(4).run()
    bench.sql(row(1) * 2)
    assert "only part of the partition" in until(2).failure()


def test_rows_ahead_of_their_time_stay_when_an_older_day_is_loaded_again(bench):
    bench.sql(
        "CREATE TABLE d.x AS SELECT CURRENT_DATE() - 9 AS day, CURRENT_DATE() + n AS due "
        "FROM UNNEST([-9, 9]) AS n"
    )

    def since(days):
        test = f"WHERE day >= CURRENT_DATE() - {days} AND due < CURRENT_DATE() + 2"
        rows = f"d.x ${{when(incremental(), '{test}')}}"
        return bench.define(OVERWRITE, f"SELECT day, COUNT(*) AS n FROM {rows} GROUP BY 1")

    since(2).run()
    bench.run()
    bench.sql("INSERT d.x SELECT day, day FROM d.x")
    assert "only part of the partition" in since(20).failure()


def test_two_ends_on_one_column_are_not_held_against_each_other(bench):
    listed = "JOIN (SELECT id FROM d.x WHERE signed < TODAY + 5) USING (id)"
    days = Days(bench, f"{listed} WHERE signed < TODAY").add(-1, 3)
    assert not days.load(0)
    assert not days.add(-1).load(1)
    assert days.stored() == {0, 2}
