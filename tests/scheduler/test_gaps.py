"""Missed moments, judged by the rows that the handlers leave in a real local warehouse."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from sqlxflow.history.gaps import listed_gaps
from sqlxflow.local.warehouse.port import DuckWarehouse
from sqlxflow.scheduler.gaps import accounts
from sqlxflow.scheduler.gaps.forecast import runs_owed
from tests.scheduler.conftest import Bench

NIGHTLY = {"schedule": "0 3 * * *"}
YESTERDAY = "day = CURRENT_DATE() - 1"
VISITS = "SELECT day, IF(broken, ERROR('down'), n) AS n FROM raw.visits"


def incremental(query, **config):
    return f"config {json.dumps({'type': 'incremental'} | config)} {query}"


def table(query, **config):
    return incremental(query, type="table", **config)


DAILY = incremental(f"{VISITS} WHERE {YESTERDAY}")
UNDATED = incremental(f"SELECT n FROM ({VISITS} WHERE {YESTERDAY})")
SNAPSHOT = incremental("SELECT CURRENT_DATE() AS day, MAX(n) AS n FROM raw.visits")
LATEST = incremental(f"SELECT 1 AS id, n FROM ({VISITS} WHERE {YESTERDAY})", uniqueKey=["id"])
FOLLOWS_WATERMARK = incremental(
    'SELECT day, n FROM ${ref("t")} '
    "${when(incremental(), `WHERE day > (SELECT MAX(day) FROM ${self()})`)}"
)


class March(Bench):
    """The source gains a row for each day of March 2026 as that day ends, with the day as `n`."""

    def __init__(self, project):
        self.duck = DuckWarehouse(None, None, "demo-project")
        super().__init__(project)
        self.sql("CREATE SCHEMA raw; CREATE TABLE raw.visits (day DATE, n INT64, broken BOOL)")
        self._days = 0

    def restart(self):
        super().restart()
        self.context = replace(self.context, warehouse=self.duck)

    def build(self, workflows=None, **tables):
        files = {f"definitions/{name}.sqlx": text for name, text in tables.items()}
        settings = {"workflows": workflows or {"w": NIGHTLY}}
        self.release(files | {"sqlxflow.yaml": json.dumps(settings)})

    def sql(self, text):
        return self.duck.query(text)

    def go_to(self, day, hour=3):
        self.now = datetime(2026, 3, day, hour, 0, 10, tzinfo=UTC).timestamp()
        if new := [f"(DATE '2026-03-{n:02}', {n}, FALSE)" for n in range(self._days + 1, day)]:
            self.sql(f"INSERT INTO raw.visits VALUES {', '.join(new)}")
            self._days = day - 1

    def tick(self, *days, hour=3, workflow="w"):
        for day in days:
            self.go_to(day, hour)
            reply = self.send({"type": "tick", "workflow": workflow})
        return reply

    def break_day(self, day, broken=True):
        self.go_to(max(day, self._days) + 1, 1) if self._days < day else None
        self.sql(f"UPDATE raw.visits SET broken = {broken} WHERE n = {day}")

    def start(self, **keys):
        assert not self.send({"type": "start"} | keys).rejection

    def numbers(self, name="t"):
        return [row["n"] for row in self.sql(f"SELECT n FROM d.{name} ORDER BY n")]

    @property
    def fills(self):
        """The day of each run that filled a gap, with its actions."""
        runs = [graph.run for graph in self.state.history() if graph.run.fills][::-1]
        days = (datetime.fromtimestamp(run.time, UTC).day for run in runs)
        names = ([name.split(".")[-1] for name in run.edges] for run in runs)
        return list(zip(days, names, strict=True))

    @property
    def gaps(self):
        views = listed_gaps(self.state, self.state.manifests.release().settings.workflows)
        return [(v.table.split(".")[-1], v.days.replace("2026-03-", ""), v.reason) for v in views]

    @property
    def told(self):
        bodies = (json.loads(message.data) for message in self.published)
        return [body["days"] for body in bodies if body["type"] == "gap_found"]


@pytest.fixture
def march(project):
    made = March(project)
    yield made
    made.duck.close()


def test_an_outage_is_filled_oldest_first_by_only_the_actions_that_need_it(march):
    march.build(
        staged=table(f"{VISITS} WHERE {YESTERDAY}"),
        t=incremental('SELECT day, n FROM ${ref("staged")}'),
        total=table('SELECT SUM(n) AS n FROM ${ref("t")}'),
        log=incremental("SELECT 1 AS n"),
    )
    march.tick(2)
    march.go_to(5, 2)
    assert (
        runs_owed(march.state, march.state.manifests.release().settings.workflows, "w", march.now)
        == 2
    )
    assert "in 2 runs" in march.tick(5).note
    assert march.fills == [(3, ["staged", "t"]), (4, ["staged", "t"])]
    found = [march.numbers(name) for name in ("t", "staged", "total", "log")]
    assert found == [[1, 2, 3, 4], [4], [10], [1, 1]]
    assert not march.gaps + march.told


def test_a_stale_input_is_built_once_before_the_fills(march):
    march.build(
        copy=table(VISITS),
        t=incremental('SELECT day, n FROM ${ref("copy")} WHERE ' + YESTERDAY),
    )
    march.tick(2, 5)
    assert march.fills == [(3, ["copy", "t"]), (4, ["t"])]
    assert march.numbers() == [1, 2, 3, 4]


def test_a_fill_waits_a_run_for_an_input_that_must_not_be_repeated(march):
    march.build(
        log=incremental(VISITS),
        t=incremental('SELECT DISTINCT day, n FROM ${ref("log")} WHERE ' + YESTERDAY),
    )
    march.tick(2, 4)
    assert march.numbers() == [1, 3]
    march.tick(5)
    assert (march.numbers(), march.fills) == ([1, 2, 3, 4], [(3, ["t"])])


def test_a_fill_passes_its_gates(march):
    march.build(
        staged=table(f"{VISITS} WHERE {YESTERDAY}"),
        sound='config { type: "assertion" } SELECT n FROM ${ref("staged")} WHERE n = 2',
        t=incremental('SELECT day, n FROM ${ref("staged")}', dependencies=["sound"]),
    )
    march.tick(2, 5)
    assert march.numbers() == [1, 3, 4]


@pytest.mark.parametrize(
    ("window", "days"),
    [
        ("day BETWEEN CURRENT_DATE() - 3 AND CURRENT_DATE() - 1", [3, 6]),
        ("day >= CURRENT_DATE() - 2", [3]),
        ("day BETWEEN DATE_TRUNC(CURRENT_DATE(), MONTH) AND CURRENT_DATE()", []),
    ],
)
def test_a_moment_that_other_loads_cover_gets_no_run(march, window, days):
    march.build(t=incremental(f"{VISITS} WHERE {window}", uniqueKey=["day"]))
    march.tick(2, 9, 10)
    assert [day for day, _ in march.fills] == days
    assert (march.numbers(), march.gaps) == (list(range(1, 10)), [])


def test_a_late_row_that_only_the_missed_moment_looks_back_to_is_loaded(march):
    window = "day BETWEEN CURRENT_DATE() - 2 AND CURRENT_DATE() - 1"
    march.build(t=incremental(f"{VISITS} WHERE {window}", uniqueKey=["day"]))
    march.tick(2)
    march.sql("UPDATE raw.visits SET n = 100 WHERE TRUE")
    march.tick(4)
    assert march.numbers() == [2, 3, 100]


def test_a_total_under_the_runs_date_is_not_covered_by_a_wider_window(march):
    query = "SELECT CURRENT_DATE() AS as_of, SUM(n) AS n FROM raw.visits WHERE day"
    march.build(t=incremental(f"{query} BETWEEN CURRENT_DATE() - 7 AND CURRENT_DATE() - 1"))
    march.tick(2, 5)
    assert march.numbers() == [1, 3, 6, 10]


def test_an_hourly_workflow_that_loads_by_date_owes_days(march):
    merged = incremental(f"{VISITS} WHERE {YESTERDAY}", uniqueKey=["day"])
    march.build({"w": {"schedule": "0 * * * *"}}, t=merged)
    march.tick(2, 5)
    assert (march.numbers(), march.fills) == ([1, 2, 3, 4], [(3, ["t"]), (4, ["t"])])


def test_dates_of_javascript_and_the_workflows_vars_are_followed(march):
    day = "${new Date(Date.now() - 864e5).toISOString().slice(0, 10)}"
    query = "SELECT day, n * ${dataform.projectConfig.vars.scale} AS n FROM raw.visits"
    settings = (march.project.root / "workflow_settings.yaml").read_text()
    march.project.write({"workflow_settings.yaml": settings + 'vars: { scale: "1" }'})
    march.build(
        {"w": NIGHTLY | {"vars": {"scale": "10"}}}, t=incremental(f"{query} WHERE day = '{day}'")
    )
    march.tick(2, 4)
    assert march.numbers() == [10, 20, 30]


def test_an_operation_that_inserts_by_the_clock_is_filled(march):
    march.sql("CREATE SCHEMA d; CREATE TABLE d.kept (day DATE, n INT64)")
    march.build(load=f"INSERT INTO d.kept (day, n) {VISITS} WHERE {YESTERDAY}")
    march.tick(2)
    march.sql("INSERT INTO d.kept VALUES ('2026-03-03', 3)")
    march.tick(5)
    assert march.numbers("kept") == [1, 2, 3, 4]


@pytest.mark.parametrize("by_hand", [{}, {"as_of": "2026-03-03"}])
def test_what_somebody_else_has_loaded_is_not_loaded_again(march, by_hand):
    march.build(t=UNDATED)
    march.tick(2)
    march.go_to(4 if by_hand else 3, 12)
    march.start(**by_hand)
    march.tick(5)
    assert (march.numbers(), march.fills) == ([1, 2, 3, 4], [(4, ["t"])])


def test_a_night_that_was_retried_is_not_filled(march):
    march.build(t=UNDATED)
    march.tick(2)
    march.break_day(2)
    march.tick(3)
    march.break_day(2, False)
    march.send({"type": "retry", "run": "w-20260303-030000"})
    march.tick(4)
    assert (march.numbers(), march.fills) == ([1, 2, 3], [])


def test_an_append_is_not_filled_where_it_has_rows(march):
    march.build(t=DAILY)
    march.tick(2)
    march.sql("INSERT INTO d.t VALUES ('2026-03-02', 2)")
    march.tick(5)
    assert (march.numbers(), march.gaps) == ([1, 2, 3, 4], [("t", "02", "holds_rows")])


def test_a_tick_that_comes_after_its_moment_was_filled_is_dropped(march):
    march.build(t=UNDATED)
    march.tick(2)
    march.lose = lambda delivery: b"tick" in delivery.data
    march.tick(3)
    delayed, march.lose = march.published[-1], None
    march.tick(4)
    march.handle("triggers", delayed)
    march.deliver()
    assert march.numbers() == [1, 2, 3]


def test_a_load_that_gets_in_before_a_fill_stops_it(march):
    march.build(t=UNDATED)
    march.tick(2)
    march.go_to(4, 2)
    march.lose = lambda delivery: b"run_action" in delivery.data
    march.start(as_of="2026-03-03")
    march.tick(4)
    march.lose = None
    for _ in range(2):
        march.now += 120
        march.sweep()
    assert (march.numbers(), march.gaps) == ([1, 2, 3], [])


@pytest.mark.parametrize(
    ("text", "days", "reason"),
    [
        (SNAPSHOT, "03 to 04", "snapshot"),
        (incremental(f"{VISITS} WHERE day >= CURRENT_DATE() - 1"), "02 to 03", "no_end"),
    ],
)
def test_what_cannot_be_filled_is_listed_and_told_once(march, text, days, reason):
    march.build(t=text)
    march.tick(2, 5, 6)
    march.now += 100
    march.sweep()
    assert (march.numbers(), march.gaps, len(march.told)) == ([1, 4, 5], [("t", days, reason)], 1)


@pytest.mark.parametrize("catch_up", [{}, {"catch_up": True}])
def test_a_run_that_starts_a_day_late_makes_up_no_snapshot(march, catch_up):
    open_ended = incremental(f"{VISITS} WHERE day >= CURRENT_DATE() - 1")
    march.build({"w": NIGHTLY | catch_up}, t=DAILY, snapshot=SNAPSHOT, open_ended=open_ended)
    march.tick(2)
    march.lose = lambda delivery: b"tick" in delivery.data
    march.tick(3, 4)
    backlog, march.lose = march.published[-2:], None
    march.queue += [("triggers", delivery) for delivery in backlog]
    march.deliver()
    found = [march.numbers(name) for name in ("t", "snapshot", "open_ended")]
    assert found == [[1, 2, 3], [1, 3], [1, 3]]
    assert march.gaps == [("open_ended", "02", "no_end"), ("snapshot", "03", "snapshot")]


def test_a_person_fills_or_dismisses_a_listed_gap(march):
    march.build(t=SNAPSHOT)
    march.tick(2, 7)
    march.start(as_of="2026-03-03")
    dismiss = {"type": "dismiss", "table": "t"}
    reply = march.send(dismiss | {"first_day": "2026-03-05", "last_day": "2026-03-05"})
    assert "Dismissed the gap of 2026-03-05" in reply.note
    assert march.gaps == [("t", "04", "snapshot"), ("t", "06", "snapshot")]
    assert "not a day" in march.send(dismiss | {"first_day": "March"}).rejection
    assert "No table" in march.send(dismiss | {"table": "u"}).rejection
    march.send(dismiss)
    march.tick(8)
    assert not march.gaps


def test_dismissing_during_a_pause_spares_the_fills(march):
    march.build(t=DAILY)
    march.tick(2)
    march.go_to(4, 12)
    march.send({"type": "dismiss", "table": "d.t"})
    march.tick(6)
    assert march.numbers() == [1, 4, 5]


def test_a_load_that_may_have_committed_is_listed_at_once(march):
    check = "post_operations { ASSERT NOT EXISTS (SELECT 1 FROM ${self()} WHERE n = 2 AND EXISTS "
    march.build(t=UNDATED + check + "(SELECT 1 FROM raw.switch)) }")
    march.sql("CREATE TABLE raw.switch AS SELECT 1 AS n")
    march.tick(2, 3)
    assert march.gaps == [("t", "02", "may_have_committed")]
    march.sql("TRUNCATE TABLE raw.switch")
    march.tick(4)
    assert (march.numbers(), len(march.told)) == ([1, 2, 3], 1)


@pytest.mark.parametrize(
    "text",
    [
        LATEST,
        DAILY + " pre_operations { ${when(incremental(), "
        "`DELETE FROM ${self()} WHERE day >= CURRENT_DATE() - 1`)} }",
    ],
)
def test_an_earlier_moment_never_undoes_a_later_one(march, text):
    march.build(t=text)
    march.tick(2)
    march.break_day(2)
    march.tick(4)
    march.break_day(2, False)
    march.tick(5)
    assert march.gaps == [("t", "02", "would_revert")]
    assert march.numbers() == ([4] if text == LATEST else [1, 3, 4])


@pytest.mark.parametrize(("first", "offered"), [("TRUE", True), ("FALSE", False)])
def test_a_full_refresh_is_offered_only_if_it_brings_the_rows_back(march, first, offered):
    window = f"${{when(incremental(), `{YESTERDAY}`, `{first}`)}}"
    query = f"SELECT MAX(n) AS n, 1 AS id FROM ({VISITS} WHERE {window})"
    query = query if offered else f"{query} ${{when(!incremental(), `LIMIT 0`)}}"
    march.build(t=incremental(query, uniqueKey=["id"]))
    march.tick(2)
    march.break_day(2)
    march.tick(4)
    march.break_day(2, False)
    march.tick(5)
    [gap] = listed_gaps(march.state, march.state.manifests.release().settings.workflows)
    assert any("--full-refresh" in words for words in gap.fill) == offered


def test_a_gap_that_keeps_failing_holds_nothing_up_and_is_listed(march):
    march.build(t=DAILY)
    march.tick(2)
    march.break_day(2)
    march.tick(5, 6, 7, 8, 9)
    assert march.numbers() == [1, 3, 4, 5, 6, 7, 8]
    assert [day for day, _ in march.fills] == [3, 4, 3, 3]
    assert (march.gaps, len(march.told)) == ([("t", "02", "failing")], 1)


def test_a_table_that_was_broken_for_a_week_is_filled_once_it_works(march):
    march.build(t=DAILY)
    march.tick(2)
    march.build(t=incremental(f"SELECT day, no_such AS n FROM raw.visits WHERE {YESTERDAY}"))
    march.tick(3, 4, 5, 6)
    march.build(t="config { type: 'incremental' } ${no_such}")
    march.tick(7, 8)
    march.build(t=DAILY)
    march.tick(9)
    assert (march.numbers(), march.gaps) == (list(range(1, 9)), [])


def test_a_watermark_that_has_passed_a_filled_day_inherits_the_gap(march):
    march.build(t=DAILY, mart=FOLLOWS_WATERMARK)
    march.tick(2, 4)
    march.break_day(4)
    march.tick(6)
    march.break_day(4, False)
    assert not march.gaps
    march.tick(7)
    assert (march.numbers(), march.numbers("mart")) == ([1, 2, 3, 4, 5, 6], [1, 2, 3, 5, 6])
    assert (march.gaps, len(march.told)) == ([("mart", "04", "inherited")], 1)
    march.start(actions=["mart"], full_refresh=True)
    assert not march.gaps


def test_a_follower_is_filled_after_its_leader(march):
    workflows = {"w": NIGHTLY | {"actions": ["t"]}, "f": {"after": ["w"], "actions": ["mart"]}}
    mart = incremental('SELECT day, n FROM ${ref("t")} WHERE ' + YESTERDAY)
    march.build(workflows, t=DAILY, mart=mart)
    march.tick(2)
    march.break_day(3)
    march.tick(6)
    assert march.numbers("mart") == [1, 2, 4, 5]
    march.break_day(3, False)
    march.tick(7)
    assert (march.numbers("mart"), march.gaps) == ([1, 2, 3, 4, 5, 6], [])


def test_a_reader_in_another_workflow_gets_the_day_that_its_input_got_late(march):
    later = {"schedule": "0 4 * * *", "actions": ["mart"]}
    mart = incremental('SELECT day, n FROM ${ref("t")} WHERE ' + YESTERDAY)
    march.build({"w": NIGHTLY | {"actions": ["t"]}, "m": later}, t=DAILY, mart=mart)
    for day in (2, 3, 4):
        if day != 3:
            march.tick(day)
        march.tick(day, hour=4, workflow="m")
    assert (march.numbers("mart"), march.gaps) == ([1, 2, 3], [])


def test_a_fill_waits_for_an_input_that_is_being_built_again(march, monkeypatch):
    later = {"schedule": "0 4 * * *", "actions": ["mart"]}
    mart = incremental('SELECT day, n FROM ${ref("t")} WHERE ' + YESTERDAY)
    march.build({"w": NIGHTLY | {"actions": ["t"]}, "m": later}, t=table(VISITS), mart=mart)
    march.tick(2)
    march.tick(2, hour=4, workflow="m")
    march.tick(3, 4)
    with monkeypatch.context() as patch:
        patch.setattr(march.duck, "wait", lambda job, seconds: None)
        march.start(actions=["t"])
        march.tick(4, hour=4, workflow="m")
    march.resume()
    assert (march.numbers("mart"), march.gaps) == ([1, 2, 3], [])


def test_a_missing_table_whose_first_build_is_whole_owes_nothing(march):
    march.build(t=incremental(VISITS + " ${when(incremental(), 'WHERE " + YESTERDAY + "')}"))
    march.break_day(1)
    march.tick(2)
    march.break_day(1, False)
    march.tick(5)
    assert (march.numbers(), march.gaps, march.runs[-2].status) == ([1, 2, 3, 4], [], "succeeded")


def test_a_table_that_was_dropped_is_left_to_its_first_build_with_its_readers(march):
    whole = incremental(VISITS + " ${when(incremental(), 'WHERE " + YESTERDAY + "')}")
    march.build(t=whole, mart=incremental('SELECT day, n FROM ${ref("t")} WHERE ' + YESTERDAY))
    march.tick(2)
    march.sql("DROP TABLE d.t")
    march.tick(5, 6)
    assert march.numbers() == march.numbers("mart") == [1, 2, 3, 4, 5]
    assert {run.status for run in march.runs} == {"succeeded"}


def test_a_backfill_settles_the_days_that_it_replaced(march):
    march.build(t=DAILY)
    march.tick(2)
    march.go_to(4, 12)
    days = {"start": "2026-03-02T00:00:00Z", "end": "2026-03-03T00:00:00Z", "column": "day"}
    march.start(as_of="2026-03-03", days={"demo-project.d.t": days})
    march.tick(5)
    assert (march.numbers(), march.fills, march.gaps) == ([1, 2, 3, 4], [(4, ["t"])], [])


def test_a_new_table_a_changed_schedule_and_a_schedule_that_was_off_owe_nothing(march):
    march.build(t=DAILY)
    march.tick(2)
    march.build(t=DAILY, new=DAILY)
    march.tick(4)
    march.build({"w": {"schedule": "0 4 * * *"}})
    march.tick(7, hour=4)
    march.build({"w": {}})
    march.sweep()
    march.build({"w": {"schedule": "0 4 * * *"}})
    march.tick(10, hour=4)
    assert (march.numbers(), march.numbers("new"), march.gaps) == ([1, 2, 3, 6, 9], [3, 6, 9], [])


def test_filling_can_be_turned_off(march):
    march.build({"w": NIGHTLY | {"catch_up": False}}, t=DAILY, snapshot=SNAPSHOT)
    march.tick(2, 5)
    assert (march.numbers(), march.gaps) == ([1, 4], [])


@pytest.mark.parametrize("overlap", ["skip", "latest"])
def test_a_tick_does_not_give_way_while_its_gaps_are_filled(march, overlap):
    march.build({"w": NIGHTLY | {"overlap": overlap}}, t=UNDATED)
    march.tick(2)
    march.lose = lambda delivery: b"run_action" in delivery.data
    march.tick(4, 5)
    march.lose = None
    march.sweep()
    assert "w-20260304-030000" in [run.run for run in march.runs]
    march.tick(6)
    assert march.numbers() == [1, 2, 3, 4, 5]


def test_cancelling_a_fill_goes_on_to_the_run_that_is_due(march):
    march.build(t=DAILY)
    march.tick(2)
    march.lose = lambda delivery: b"run_action" in delivery.data
    march.tick(5)
    march.lose = None
    march.send({"type": "cancel", "run": march.runs[-1].run})
    assert march.numbers() == [1, 4]
    march.tick(6)
    assert march.numbers() == [1, 2, 3, 4, 5]


def test_filling_is_bounded(march, monkeypatch):
    monkeypatch.setattr(accounts, "MOST_FILLS", 2)
    march.build(t=DAILY)
    march.tick(2, 9)
    assert (march.numbers(), march.gaps) == ([1, 6, 7, 8], [("t", "02 to 05", "too_many")])


NEWEST = "(SELECT MAX(day) FROM ${self()})"


def after(condition, source="raw.visits"):
    return incremental(f"SELECT day, n FROM {source} ${{when(incremental(), `WHERE {condition}`)}}")


@pytest.mark.parametrize(
    "condition",
    [
        f"day > GREATEST({NEWEST}, CURRENT_DATE() - 2)",
        f"day > {NEWEST} AND day BETWEEN CURRENT_DATE() - 2 AND CURRENT_DATE() - 1",
        "day > (SELECT MAX(day) FROM ${self()} WHERE day >= CURRENT_DATE() - 2)",
    ],
)
def test_an_outage_longer_than_a_watermarks_floor_is_filled(march, condition):
    march.build(t=after(condition))
    march.tick(2, 9)
    assert (march.numbers(), march.gaps) == ([1, 2, 3, 4, 5, 6, 7, 8], [])


def test_a_default_or_a_distant_floor_needs_no_fill(march):
    march.build(
        t=after(f"day > COALESCE({NEWEST}, CURRENT_DATE() - 1)"),
        far=after(f"day > GREATEST({NEWEST}, CURRENT_DATE() - 30)"),
    )
    march.tick(2, 3, 7)
    assert march.numbers() == march.numbers("far") == [1, 2, 3, 4, 5, 6]
    assert not march.fills + march.gaps


def test_days_that_a_floored_watermark_has_passed_are_listed(march):
    march.build(t=after(f"day > GREATEST({NEWEST}, CURRENT_DATE() - 2)"))
    march.tick(2)
    march.go_to(5, 1)
    march.start()
    march.start(as_of="2026-03-03 03:00")
    march.tick(5)
    assert (march.numbers(), march.gaps) == ([1, 4], [("t", "02 to 03", "would_revert")])


def test_a_window_with_no_end_gets_each_day_that_its_input_is_filled_with(march):
    recent = 'SELECT day, n FROM ${ref("t")} WHERE day >= CURRENT_DATE() - 1'
    march.build(t=DAILY, merged=incremental(recent, uniqueKey=["day"]))
    march.tick(2, 7)
    assert (march.numbers("merged"), march.gaps) == ([1, 2, 3, 4, 5, 6], [])


def test_a_load_in_dynamic_sql_is_filled_with_its_own_day_or_listed(march):
    march.build(
        t=f"{MADE} EXECUTE IMMEDIATE '{INSERT} {YESTERDAY}'",
        pieced=f"{MADE} EXECUTE IMMEDIATE '{INSERT} ' || '{YESTERDAY}'",
    )
    march.tick(2, 5)
    assert (march.numbers(), march.gaps) == ([1, 2, 3, 4], [("pieced", "03 to 04", "real_time")])


MADE = "config { hasOutput: true } CREATE TABLE IF NOT EXISTS ${self()} (day DATE, n INT64);"
INSERT = "INSERT ${self()} SELECT day, n FROM raw.visits WHERE"
ROUNDABOUT = {
    "a loop": {
        "t": f"""{MADE} FOR r IN (SELECT DISTINCT day FROM raw.visits WHERE {YESTERDAY}) DO
        {INSERT} day = r.day; END FOR"""
    },
    "a parameter": {
        "t": f"{MADE} EXECUTE IMMEDIATE '{INSERT} day = @d' USING CURRENT_DATE() - 1 AS d"
    },
    "a parent's flag": {
        "s": table(f"SELECT *, IF({YESTERDAY}, 1, 0) AS is_new FROM raw.visits"),
        "t": incremental('SELECT day, n FROM ${ref("s")} WHERE is_new = 1'),
    },
    "a staging table that is emptied": {
        "s": f"{MADE} DELETE ${{self()}} WHERE TRUE; {INSERT} {YESTERDAY}",
        "t": incremental('SELECT day, n FROM ${ref("s")}'),
    },
    "a post-operation": {
        "t": MADE,
        "s": table(f"{VISITS} WHERE {YESTERDAY}")
        + '\npost_operations { INSERT ${ref("t")} SELECT * FROM ${self()} }',
    },
}


@pytest.mark.parametrize("way", ROUNDABOUT)
def test_a_window_that_reaches_a_table_in_a_roundabout_way_is_filled(march, way):
    march.build(**ROUNDABOUT[way])
    march.tick(2, 5)
    assert (march.numbers(), march.gaps) == ([1, 2, 3, 4], [])


def test_an_append_whose_window_cuts_only_what_it_joins_or_sums_is_listed(march):
    march.build(
        t=incremental(f"SELECT k, n FROM UNNEST([1]) k LEFT JOIN raw.visits ON {YESTERDAY}"),
        u=incremental(f"SELECT SUM(IF({YESTERDAY}, n, 0)) AS n FROM raw.visits"),
    )
    march.tick(2, 4)
    assert march.gaps == [("t", "03", "unknown"), ("u", "03", "unknown")]


def test_a_floored_append_that_repeats_its_newest_day_is_listed_and_not_filled(march):
    march.build(t=after(f"day >= GREATEST({NEWEST}, CURRENT_DATE() - 1)"))
    march.tick(2, 5)
    assert (march.numbers(), march.gaps) == ([1, 4], [("t", "02 to 03", "overlaps")])


def test_dynamic_sql_that_only_logs_the_run_owes_nothing(march):
    march.build(t=f"{MADE} EXECUTE IMMEDIATE '{INSERT} ' || 'CURRENT_TIMESTAMP() IS NULL'")
    march.tick(2, 5)
    assert not march.gaps + march.fills


def test_a_full_refresh_that_returns_no_rows_closes_no_gap(march):
    march.build(
        t=incremental(VISITS + " WHERE ${when(incremental(), '" + YESTERDAY + "', 'FALSE')}")
    )
    march.tick(2, 3)
    march.go_to(6, 1)
    march.start(full_refresh=True)
    march.tick(6)
    assert (march.numbers(), march.gaps) == ([3, 4, 5], [])
