"""What an action's SQL has to do with time."""

from datetime import UTC, datetime, timedelta

import pytest

from sqlxflow.facts.time.origins import origins
from sqlxflow.facts.time.readings import readings
from sqlxflow.facts.time.snapshots import history_column, snapshot
from sqlxflow.facts.time.stamps import stamps
from sqlxflow.facts.time.volatility import Volatility, volatility_of
from sqlxflow.facts.time.windows import deletes, lag, span, window
from sqlxflow.script.clock import at_moment
from tests.facts.conftest import cases

T, MOMENT = "demo-project.d.t", datetime(2026, 3, 5, 3, tzinfo=UTC)
FLAGS = ("closed", "inherited", "real_time", "javascript", "whole_groups", "aggregates")


@pytest.mark.parametrize("case", cases("readings.yaml"))
def test_each_reading_of_the_clock_has_its_rule(facts_for, case):
    facts = facts_for(case)
    [name] = (name for name in facts.manifest.actions if name.endswith(".t"))
    assert [rule for _, rule in readings(facts, name)] == case["rules"]
    action = at_moment(facts.manifest, name, MOMENT.timestamp()).actions[name]
    texts = [sql.text for sql in (action.incremental or action.statements).in_order]
    literals = " ".join([*texts, action.update_partition_filter]).count("2026-03-05 03:00:00+00")
    assert literals == case["rules"].count("pinned")
    if "pinned" in case:
        assert texts[0].strip() == case["pinned"]
    if "stamps" in case:
        assert sorted(stamps(facts, name)) == case["stamps"]


def in_words(span):
    edges = (
        f"{at:%m-%d %H:%M}".removesuffix(" 00:00") if at else "" for at in (span.start, span.end)
    )
    return " .. ".join(edges).strip()


@pytest.mark.parametrize("case", cases("windows.yaml"))
def test_the_window_and_its_span(facts_for, case):
    facts = facts_for(case)
    cut, loaded = window(facts, T), span(facts, T, MOMENT)
    mark = cut.watermark if cut.kind == "watermark" else None
    words = [cut.kind, cut.column, *(flag for flag in FLAGS if getattr(cut, flag))]
    words += [flag for flag in ("has_default", "on_stamp") if getattr(mark, flag, False)]
    found = {
        "is": " ".join(filter(None, words + ["undated"] * (not cut.dated))),
        "zone": cut.zone,
        "snapshot": snapshot(facts, T),
        "parents": [name.rpartition(".")[2] for name in cut.parents],
        "span": loaded and in_words(loaded),
        "lag": lag(facts, T, MOMENT).days,
        "history": bool(history_column(facts, T)),
        "grain": cut.grain,
        "margin": mark and mark.margin / timedelta(hours=1),
        "clears": any(each and each.covers(loaded) for each in deletes(facts, T, MOMENT)),
        "condition": cut.edges and cut.edges[0].condition(MOMENT),
    }
    expected = {
        "zone": "UTC",
        "snapshot": "",
        "parents": [],
        "lag": 0,
        "history": "snapshot" in case,
    } | case
    assert {k: v for k, v in found.items() if k in expected} == {
        k: v for k, v in expected.items() if k in found
    }


def test_a_columns_origins_are_followed_through_ctes_variables_and_views(facts_for):
    view = 'config { type: "view" } SELECT GENERATE_UUID() AS drawn, id FROM raw.x'
    table = 'config { type: "table" } SELECT GENERATE_UUID() AS stored'
    sql = """pre_operations { DECLARE top DEFAULT (SELECT MAX(n) FROM ${self()}) }
    WITH w AS (SELECT v.*, stored, CURRENT_TIMESTAMP() AS now FROM ${ref("v")} v, ${ref("s")})
    SELECT *, top + ROW_NUMBER() OVER () AS n, CURRENT_DATE() AS day,
      (SELECT COUNT(*) FROM ${self()}) AS counted, TO_HEX(MD5(drawn || id)) AS hashed FROM w"""
    facts = facts_for({"sql": sql, "with": {"v": view, "s": table}})
    expected = {"drawn": "chance", "hashed": "chance", "now": "time", "n": "itself"}
    for column, origin in (
        expected | {"counted": "itself", "id": "", "stored": "", "day": ""}
    ).items():
        assert " ".join(origins(facts, T, column)) == origin, column


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT 'RAND()' AS current_date, x.rand -- CURRENT_TIME()", {}),
        ("SELECT current_date, DATE(CURRENT_TIMESTAMP(), '+09')", {"zones": {"UTC", "+09"}}),
        ("SELECT CURRENT_DATE(zone) FROM x", {"time": True}),
        ("SELECT DATE(CURRENT_TIMESTAMP() - INTERVAL 1 HOUR)", {"time": True}),
        ("SELECT * FROM x TABLESAMPLE SYSTEM (1 PERCENT)", {"chance": True}),
        ("SELECT SESSION_USER(), SAFE.RAND()", {"caller": True, "chance": True}),
        ("CREATE FUNCTION f() LANGUAGE js AS 'return Date.now()'", {"time": True}),
    ],
)
def test_what_is_volatile_in_a_text(sql, expected):
    assert volatility_of(sql) == Volatility(**expected)


def test_a_long_chain_of_tables_hands_on_its_window_and_its_stamp(project, facts_for):
    first = "SELECT day, CURRENT_TIMESTAMP() AS loaded_at FROM raw.x WHERE day = CURRENT_DATE()"
    chain = "publish(`s${n}`, {type: 'table'}).query(c => `SELECT * FROM ${c.ref(`s${n - 1}`)}`)"
    project.write({"definitions/chain.js": f"for (let n = 1; n <= 1100; n++) {chain}"})
    sql = 'SELECT * FROM ${ref("s1100")} WHERE loaded_at IS NOT NULL'
    facts = facts_for({"sql": sql, "with": {"s0": f'config {{ type: "table" }} {first}'}})
    assert in_words(span(facts, T, MOMENT)) == "03-05 .. 03-06"
    assert stamps(facts, T) == {"loaded_at"}


def test_sql_that_is_too_deep_keeps_the_real_time_and_has_no_known_window(facts_for):
    facts = facts_for({"sql": f"SELECT {'ABS(' * 2000}CURRENT_DATE(){')' * 2000} AS day"})
    assert [rule for _, rule in readings(facts, T)] == ["unread"]
    assert window(facts, T).kind == "unknown"
