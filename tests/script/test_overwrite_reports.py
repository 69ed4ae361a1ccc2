"""A bound that only the script can work out is guarded as exactly as one from a var."""

import pytest

from sqlxflow.metadata import MetadataPatch
from sqlxflow.ports import JobOutcome
from sqlxflow.script import reports
from sqlxflow.script.script import Script
from tests.script.test_overwrite_drifts import Days
from tests.script.test_overwrite_windows import OVERWRITE

SETTING = "(SELECT d FROM d.settings)"
ROUTINES = (
    "CREATE TABLE d.settings (d DATE);"
    f"CREATE PROCEDURE d.find(OUT found DATE) BEGIN SET found = {SETTING}; END;"
    "CREATE FUNCTION d.days_on(n INT64) AS ((SELECT d + n FROM d.settings))"
)
# The pre-operations, and the value that they give.
VALUES = {
    "temporary table": ("CREATE TEMP TABLE p AS FROM d.settings", "(SELECT d FROM p)"),
    "table made anew": ("CREATE OR REPLACE TABLE d.p AS FROM d.settings", "(SELECT d FROM d.p)"),
    "branch": (
        f"DECLARE v DATE; IF {SETTING} IS NULL THEN SET v = '2020-01-01'; "
        f"ELSE SET v = {SETTING}; END IF",
        "v",
    ),
    "dynamic SQL": ("DECLARE v DATE; EXECUTE IMMEDIATE 'SELECT d FROM d.settings' INTO v", "v"),
    "procedure": ("DECLARE v DATE; CALL d.find(v)", "v"),
    "procedure, over a default": ("DECLARE v DEFAULT DATE '2020-01-01'; CALL d.find(v)", "v"),
    "function": ("", "d.days_on(0)"),
}


def ruled(bench, rule, before=""):
    bench.sql(ROUTINES)
    days = Days(bench, rule, "table")
    days.body = f"pre_operations {{ {before} }}" * bool(before) + days.body
    return days


@pytest.mark.parametrize("value", VALUES)
def test_a_start_stops_the_load_only_when_it_has_passed_a_stored_row(bench, value):
    before, sql = VALUES[value]
    days = ruled(bench, f"WHERE signed >= {sql}", before).add(-9, 1)
    assert not days.load(0)
    assert not days.add(5).load(1)
    assert days.add(5, 5).load(2)
    assert days.stored() == {1, 2}


@pytest.mark.parametrize("value", ["temporary table", "procedure"])
def test_an_end_may_advance_and_not_go_back(bench, value):
    before, sql = VALUES[value]
    days = ruled(bench, f"WHERE signed < {sql}", before).add(-1, 0, 5)
    assert not any(map(days.load, (0, 1)))
    assert days.add(-1, -1).load(0)
    assert days.stored() == {0, 1}


def test_a_function_may_hold_the_whole_condition(bench):
    days = ruled(bench, "WHERE d.is_recent(signed)").add(-9, 1)
    bench.sql(f"CREATE FUNCTION d.is_recent(seen DATE) AS (seen >= {SETTING})")
    assert not days.load(0)
    assert not days.add(5).load(1)
    assert days.add(5, 5).load(2)


@pytest.mark.parametrize(
    "test",
    [
        "= (SELECT MAX(batch_id) FROM d.x)",
        "IN (SELECT MAX(batch_id) FROM d.x)",
        "= (SELECT batch_id FROM d.x ORDER BY seen DESC LIMIT 1)",
    ],
)
@pytest.mark.parametrize("batch", ["{}", "'a{}'"])
def test_the_newest_batch_does_not_replace_a_day_of_earlier_ones(bench, test, batch):
    def rows(number, day):
        values = f"{batch.format(number)} AS batch_id, {number} AS seen, DATE '{day}' AS day"
        return f"SELECT {values} FROM UNNEST(GENERATE_ARRAY(1, {number}))"

    bench.sql(f"CREATE TABLE d.x AS {rows(1, '2026-03-01')}")
    query = f"SELECT day, COUNT(*) AS n FROM d.x WHERE batch_id {test} GROUP BY 1"
    bench.define(OVERWRITE, query).run()
    bench.sql(f"INSERT d.x {rows(2, '2026-03-02')}")
    bench.run()
    bench.sql(f"INSERT d.x {rows(3, '2026-03-02')}")
    assert "only part of the partition" in bench.failure()
    assert bench.rows("n") == [(1,), (2,)]


def test_a_mark_that_a_joined_table_moves_on_after_its_build_is_not_taken_for_its_bound(bench):
    rows = "SELECT id FROM d.orders WHERE placed >= (SELECT d FROM d.mark)"
    after = "post_operations { UPDATE d.mark SET d = d + 1 WHERE TRUE }"
    bench.project.write({"definitions/recent.sqlx": f"config {{ type: 'table' }} {rows} {after}"})
    bench.sql("CREATE TABLE d.mark AS SELECT DATE '2026-03-31' AS d")
    days = Days(bench, "JOIN d.recent USING (id)").add(0)
    assert not days.load(0, staged=["recent"])
    assert days.add(5, 5).load(1, staged=["recent"])


def test_a_post_operation_that_fails_does_not_lose_the_report(bench):
    days = ruled(bench, f"WHERE signed < {SETTING}").add(-1, 0)
    days.load(0)
    bench.sql("UPDATE d.settings SET d = d + 1 WHERE TRUE")
    bench.define(OVERWRITE, f"{days.body} post_operations {{ SELECT ERROR('x') }}")
    bench.sql("INSERT d.x (id, day, signed) VALUES (9, CURRENT_DATE(), '2026-03-31')")
    assert bench.attempt()[1].error
    bench.sql("UPDATE d.settings SET d = d - 1 WHERE TRUE")
    bench.sql("INSERT d.x (id, day, signed) VALUES (10, CURRENT_DATE(), '2026-03-30')")
    assert "has moved" in bench.failure()


def test_a_report_is_no_notice_and_a_bound_that_stays_changes_no_label(bench):
    days = ruled(bench, f"WHERE signed >= {SETTING}").add(5)
    days.load(0)
    script, outcome = bench.attempt()
    assert outcome.notices == ()
    [(label, reach)] = (each for each in bench.table.labels.items() if "start" in each[0])
    report = f"{label} {reach} " + b'DATE "2026-03-31"'.hex()
    assert reports.taken(script, JobOutcome(notices=(report,))) == (JobOutcome(), None)


def test_a_report_that_does_not_arrive_leaves_the_bound_unknown():
    patch = MetadataPatch(labels={"sqlxflow_end_seen": ""})
    script = Script(text="", lines=(), effect="overwrite", patch_after=patch)
    assert reports.taken(script, JobOutcome())[1] == patch
    assert reports.taken(script, JobOutcome(error="It failed before the load."))[1] is None


@pytest.mark.parametrize("today", ["own var", "table"])
def test_a_full_refresh_that_fails_does_not_vouch_for_its_bound(bench, today):
    days = Days(bench, "WHERE signed >= TODAY AND IF(x.id < 0, ERROR('no'), TRUE)", today).add(0)
    days.body = "pre_operations { INSERT d.log VALUES (1) }" + days.body
    bench.sql("CREATE TABLE d.log (n INT64)")
    days.load(0)
    bench.sql("INSERT d.x (id, day, signed) VALUES (-1, '2026-03-31', '2026-04-09')")
    with pytest.raises(AssertionError, match="no"):
        days.load(1, full_refresh=True)
    bench.sql("DELETE d.x WHERE id < 0")
    assert days.add(5, 5).load(1)


def test_a_value_from_a_table_stays_text(bench):
    bench.sql(
        "CREATE TABLE d.x AS SELECT DATE '2026-03-01' AS day, 'b' AS batch_id;"
        """CREATE TABLE d.p AS SELECT "a'; DROP TABLE d.x; -- %s\\n売上" AS v"""
    )
    rows = "d.x WHERE batch_id >= (SELECT v FROM d.p)"
    bench.define(OVERWRITE, f"SELECT day, COUNT(*) AS n FROM {rows} GROUP BY 1").run()
    bench.run()
    assert bench.rows("n") == [(1,)]
