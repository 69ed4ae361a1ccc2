"""Pausing, cancelling and ordering what a workflow has queued, and noticing that it is late."""

import json

import pytest

from sqlxflow.compiler.errors import ProjectError
from sqlxflow.history.overview import overview
from sqlxflow.ports import JobOutcome
from sqlxflow.scheduler import runs
from sqlxflow.state.records import DAY

HOUR = 3600
TICK, PAUSE, RESUME = ({"type": kind, "workflow": "w"} for kind in ("tick", "pause", "resume"))
HOURLY = {"schedule": "0 * * * *", "actions": ["log"]}
FAILS = JobOutcome(error="Down.")


def release(bench, **workflows):
    bench.release({"sqlxflow.yaml": json.dumps({"workflows": workflows})})


def arrive(bench, number, table="raw.orders"):
    return bench.send({"type": "arrived", "table": table, "id": number})


def ids(bench):
    return [run.run for run in bench.runs]


def hours(bench):
    return [int(run[-6:-4]) for run in ids(bench)]


def stuck(bench, ticks, **settings):
    """The 08:00 run goes on, and so many later ticks wait behind it."""
    release(bench, w=HOURLY | settings)
    bench.fates["log"] = [None]
    bench.send(TICK)
    for _ in range(ticks):
        bench.now += HOUR
        bench.send(TICK)


def late_events(bench):
    bodies = (json.loads(message.data) for message in bench.published)
    return [body["expected_by"] for body in bodies if body["type"] == "workflow_late"]


def test_a_pause_drops_ticks_and_joins_arrivals(bench):
    release(bench, w=HOURLY | {"when": ["raw.orders"]})
    bench.send(PAUSE)
    for number in range(50):
        bench.now += 150
        bench.send(TICK)
        arrive(bench, number)
    bench.send(PAUSE)
    bench.sweep()
    assert not bench.jobs
    assert "Ticks dropped: 3" in bench.send(RESUME).note
    assert [run.trigger for run in bench.runs] == ["demo-project.raw.orders arrived and 49 more"]
    assert "already come" in bench.send(TICK).note
    bench.now += HOUR
    bench.send(TICK)
    assert len(bench.jobs) == 2


def test_a_pause_lets_the_run_end_and_keeps_what_was_queued(bench):
    stuck(bench, 2)
    bench.send(PAUSE)
    bench.finish_jobs()
    assert [run.status for run in bench.runs] == ["succeeded"]
    bench.send(RESUME)
    assert hours(bench) == [8, 9, 10]


def test_a_pause_that_is_delivered_late_does_not_undo_a_resume(bench):
    release(bench, w=HOURLY)
    bench.lose = lambda delivery: b"pause" in delivery.data
    bench.send(PAUSE)
    bench.now += 1
    bench.send(RESUME)
    bench.lose = None
    bench.handle("triggers", bench.published[0])
    bench.send(TICK)
    assert len(bench.jobs) == 1


def test_a_start_by_hand_is_refused_during_a_pause(bench):
    release(bench, w=HOURLY)
    bench.send(PAUSE)
    assert "is paused" in bench.send({"type": "start", "workflow": "w"}).rejection
    bench.send(RESUME)
    assert not bench.jobs


@pytest.mark.parametrize("kind", ["pause", "resume", "cancel"])
def test_a_misspelt_workflow_is_rejected(bench, kind):
    release(bench, nightly=HOURLY)
    assert '"nightly"' in bench.send({"type": kind, "workflow": "nigthly"}).rejection


def test_queued_triggers_die_with_their_workflow(bench):
    stuck(bench, 5)
    release(bench, other=HOURLY)
    bench.finish_jobs()
    release(bench, w=HOURLY)
    bench.sweep()
    assert hours(bench) == [8]
    assert not bench.state.queues.names()


def test_an_arrival_that_no_workflow_names_is_not_taken_for_a_removed_one(bench):
    bench.fates["log"] = [None]
    arrive(bench, 1)
    arrive(bench, 2)
    bench.sweep()
    bench.finish_jobs()
    assert len(bench.runs) == 2


def test_queued_triggers_are_cancelled_singly_or_together(bench):
    stuck(bench, 4)
    assert "still queued" in bench.send({"type": "cancel", "run": "w-20270115-090000"}).note
    assert "Cancelled 3 queued" in bench.send({"type": "cancel", "workflow": "w"}).note
    bench.now += HOUR
    bench.send(TICK)
    bench.finish_jobs()
    assert hours(bench) == [8, 13]
    assert {run.status for run in bench.runs} == {"succeeded"}


def test_a_cancel_names_one_thing(bench):
    assert "either" in bench.send({"type": "cancel"}).rejection
    assert "either" in bench.send({"type": "cancel", "run": "a", "workflow": "w"}).rejection


def test_latest_keeps_only_the_newest(bench):
    stuck(bench, 4, overlap="latest")
    assert len(bench.state.queues.waiting(bench.state.queues.names()[0])) == 1
    bench.finish_jobs()
    assert hours(bench) == [8, 12]


def test_publishing_latest_shortens_a_queue_that_is_there(bench):
    stuck(bench, 4)
    release(bench, w=HOURLY | {"overlap": "latest"})
    bench.finish_jobs()
    assert hours(bench) == [8, 12]


@pytest.mark.parametrize(("catch_up", "expected"), [(True, [8, 9, 10, 11]), (False, [8, 11])])
def test_a_tick_brings_the_moments_missed_before_it(bench, catch_up, expected):
    release(bench, w=HOURLY | {"catch_up": catch_up})
    bench.send(TICK)
    bench.now += 3 * HOUR
    bench.send(TICK)
    bench.send(TICK)
    assert hours(bench) == expected
    assert [graph.run.time % DAY // HOUR for graph in bench.state.history()] == expected[::-1]


def test_the_sweep_catches_up_without_a_tick(bench):
    release(bench, w=HOURLY | {"catch_up": True})
    bench.sweep()
    bench.send(TICK)
    bench.now += 2 * HOUR + 60
    bench.sweep()
    assert hours(bench) == [8, 9]
    bench.now += 300
    bench.sweep()
    bench.send(TICK)
    assert hours(bench) == [8, 9, 10]


def test_a_slow_sweep_takes_no_moment_of_a_schedule_that_has_gone(bench, monkeypatch):
    release(bench, w=HOURLY | {"catch_up": True})
    bench.send(TICK)
    bench.now += HOUR - 10
    read = bench.state.queues.last_tick

    def stalled(queue):
        release(bench, w={})
        bench.now += 400
        return read(queue)

    monkeypatch.setattr(bench.state.queues, "last_tick", stalled)
    bench.sweep()
    assert hours(bench) == [8]


def test_catching_up_covers_a_pause(bench):
    release(bench, w=HOURLY | {"catch_up": True})
    bench.send(PAUSE)
    for _ in range(3):
        bench.send(TICK)
        bench.now += HOUR
    assert not bench.jobs
    bench.send(RESUME)
    assert hours(bench) == [8, 9, 10]


def test_a_new_schedule_has_missed_nothing(bench):
    release(bench, w=HOURLY | {"schedule": "0 8 * * *", "catch_up": True})
    bench.send(TICK)
    bench.now += 5 * HOUR
    release(bench, w=HOURLY | {"catch_up": True})
    bench.sweep()
    bench.send(TICK)
    assert hours(bench) == [8, 13]


def test_each_success_is_followed_once_down_a_chain(bench):
    second = {"after": ["w"], "actions": ["total"]}
    release(bench, w=HOURLY, x=second, y={"after": ["x", "w"], "actions": ["refunded"]})
    bench.fates["log"] = [FAILS]
    bench.send(TICK)
    assert [job.action for job in bench.jobs] == ["log"]
    bench.send({"type": "retry", "run": ids(bench)[0], "force": True})
    for message in list(bench.published):
        if b"_finished" in message.data:
            bench.handle("events", message)
    bench.sweep()
    ran = sorted(job.action for job in bench.jobs)
    assert ran == ["log", "log", "refunded", "refunded", "total"]


def test_the_sweep_starts_a_follower_whose_message_was_lost(bench):
    release(bench, w=HOURLY, x={"after": "w", "actions": ["total"]})
    bench.lose = lambda delivery: b'"sweep"' in delivery.data
    bench.send(TICK)
    bench.lose = None
    bench.sweep()
    assert [job.action for job in bench.jobs] == ["log", "total"]


def test_a_message_cannot_borrow_a_workflow_for_other_actions(bench):
    release(bench, w=HOURLY)
    bench.send(TICK)
    assert "manifest" in bench.send({"type": "start", "finishes": ids(bench)[0]}).rejection


@pytest.mark.parametrize(
    ("workflows", "error"),
    [
        ({"a": {"after": ["a"]}}, "circle: a after a"),
        ({"a": {"after": "b"}, "b": {"after": "c"}, "c": {"after": "a"}}, "a after b after c"),
        ({"load": {}, "a": {"after": ["lod"]}}, 'Did you mean "load"'),
        ({"a": {"expect_by": "25:00"}}, "time of day"),
        ({"a": {"catch_up": True, "overlap": "latest"}}, "drops some"),
    ],
)
def test_settings_that_cannot_work_are_errors(bench, workflows, error):
    with pytest.raises(ProjectError, match=error):
        release(bench, **workflows)


def sweep_every_half_hour(bench, count):
    for _ in range(count):
        bench.now += HOUR / 2
        bench.sweep()


@pytest.mark.parametrize(
    ("fate", "expected"), [(JobOutcome(), []), (FAILS, ["2027-01-15T19:00:00+09:00"])]
)
def test_a_missed_deadline_raises_one_event(bench, fate, expected):
    release(bench, w={"schedule": "0 17 * * *", "time_zone": "Asia/Tokyo", "expect_by": "19:00"})
    bench.fates["log"] = [fate]
    bench.send(TICK)
    sweep_every_half_hour(bench, 3)
    assert not late_events(bench)
    sweep_every_half_hour(bench, 20)
    assert late_events(bench) == expected


@pytest.mark.parametrize("trigger", [{"schedule": "0 8 * * *"}, {"when": ["raw.orders"]}])
def test_yesterdays_late_success_does_not_count_for_today(bench, trigger):
    release(bench, w=trigger | {"expect_by": "9:00"})
    sweep_every_half_hour(bench, 4)
    bench.send({"type": "start", "workflow": "w"})
    sweep_every_half_hour(bench, 48)
    assert late_events(bench) == ["2027-01-15T09:00:00+00:00", "2027-01-16T09:00:00+00:00"]


def test_data_that_came_the_evening_before_is_in_time(bench):
    release(bench, w={"when": ["raw.orders"], "expect_by": "00:30"})
    arrive(bench, 1)
    sweep_every_half_hour(bench, 28)
    arrive(bench, 2)
    sweep_every_half_hour(bench, 20)
    assert not late_events(bench)


def test_a_weekly_workflow_and_its_follower_are_expected_weekly(bench):
    weekly = {"schedule": "0 8 * * FRI", "expect_by": "09:00"}
    release(bench, w=weekly, x={"after": ["w"], "expect_by": "10:00"})
    bench.send(TICK)
    sweep_every_half_hour(bench, 48 * 7)
    assert not late_events(bench)
    sweep_every_half_hour(bench, 48)
    assert late_events(bench) == ["2027-01-22T09:00:00+00:00", "2027-01-22T10:00:00+00:00"]


def test_a_duplicate_start_or_arrival_says_that_its_run_had_happened(bench):
    release(bench, w={"when": ["raw.orders"]})
    for body in ({"id": "x"}, {"id": "x", "workflow": "w"}):
        assert not bench.send({"type": "start"} | body).note
        assert "had already happened" in bench.send({"type": "start"} | body).note
    assert not arrive(bench, 1).note
    assert "had already happened" in arrive(bench, 1).note


def test_a_success_is_followed_although_its_mark_is_damaged_and_its_handler_died(
    bench, monkeypatch
):
    release(bench, w=HOURLY, x={"after": "w", "actions": ["total"]})
    with monkeypatch.context() as patch:
        patch.setattr(runs, "close", lambda *given: None)
        bench.send(TICK)
    key = "active/runs/w-20270115-080000/0"
    bench.store.replace(key, b"", bench.store.get(key).version)
    bench.sweep()
    assert [job.action for job in bench.jobs] == ["log", "total"]


def test_status_says_late_until_the_workflow_has_been_on_time(bench):
    def is_late():
        manifest = bench.state.manifests.release()
        [view] = overview(bench.state, manifest.settings.workflows, manifest, bench.now, "w")
        return view.missed is not None

    release(bench, w={"schedule": "0 8 * * *", "expect_by": "9:00"})
    sweep_every_half_hour(bench, 4)
    bench.send(TICK)
    assert is_late()
    bench.now += 22 * HOUR
    assert is_late()
    bench.send(TICK)
    assert not is_late()
