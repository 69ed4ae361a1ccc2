"""A schedule's tick: the run of the scheduled moment that it stands for, and of any missed."""

import logging
from itertools import islice, takewhile

from msgspec.structs import replace

from sqlxflow.compiler.settings import Workflow
from sqlxflow.messages import Rejected, Tick
from sqlxflow.ports import Delivery
from sqlxflow.scheduler.context import Context, log
from sqlxflow.scheduler.gaps import forecast
from sqlxflow.scheduler.triggers import workflow_queue
from sqlxflow.scheduler.triggers.notifications import Ignored
from sqlxflow.scheduler.triggers.requests import (
    as_id,
    as_trigger,
    repeat_note,
    stamp,
    workflow_request,
)
from sqlxflow.scheduler.triggers.schedules import OVERDUE, moment_of, moments_before
from sqlxflow.selection import find_workflow
from sqlxflow.state.queue_records import LastTick, QueuedTrigger
from sqlxflow.state.queues import queue_name
from sqlxflow.state.records import Reply

MOST_MISSED = 1000


def tick(context: Context, message: Tick, delivery: Delivery) -> Reply:
    name = message.workflow
    workflow = find_workflow(context.state.manifests.release(), name)
    schedule = message.schedule or workflow.schedule
    if not schedule:
        raise Rejected(f'The workflow "{name}" has no schedule. A "start" message can start it.')
    time_zone = message.time_zone or workflow.time_zone
    due = moment_of(schedule, time_zone, delivery.published_at)
    # Only Cloud Scheduler's ticks carry their schedule.
    if message.schedule and moment_of(_fired_on(schedule), time_zone, delivery.published_at) != due:
        raise Ignored(f'Today is not one of the days of "{schedule}".')
    moment, trigger = LastTick(due, schedule, time_zone), _trigger(name, workflow, due)
    if note := repeat_note(context.state, trigger.id, f"The tick for {stamp(due)} UTC"):
        log(logging.INFO, note, event="ignored", workflow=name, message_id=delivery.message_id)
    # With `catch_up` it waits instead, since a moment that was dropped would have to be run anyway.
    elif not workflow.catch_up and context.state.queues.paused_since(queue_name(name)) is not None:
        trigger = replace(trigger, dropped="paused")
    if missed := _queue(context, workflow, moment, trigger):
        note = f"Catching up on {missed} earlier moment{'s' * (missed != 1)}. {note}".strip()
    note = f"{note} {forecast.in_words(name, forecast.runs_ahead(context.state, name))}".strip()
    return Reply(triggers=(trigger.id,), note=note)


def catch_up(context: Context, name: str, workflow: Workflow, now: float) -> None:
    """Stand in for ticks that are overdue, since the next one may be a month away."""
    last = context.state.queues.last_tick(queue_name(name)).record
    if last is None or (last.schedule, last.time_zone) != (workflow.schedule, workflow.time_zone):
        return
    due = next(moments_before(last.schedule, last.time_zone, now - OVERDUE), 0)
    if due > last.moment:
        _queue(context, workflow, replace(last, moment=due), _trigger(name, workflow, due))


def _trigger(name: str, workflow: Workflow, due: float) -> QueuedTrigger:
    run_id = f"{as_id(name, 60)}-{stamp(due)}"
    request = workflow_request(name, workflow, run_id, f"schedule of {name}", due, scheduled=True)
    return as_trigger(workflow, request, ("tick", due))


def _queue(context: Context, workflow: Workflow, tick: LastTick, trigger: QueuedTrigger) -> int:
    """Queue a moment, after those that were missed before it. Return how many those are."""
    name = trigger.request.workflow
    missed = _queue_missed(context, name, workflow, tick)
    added = context.state.queues.add(trigger)
    _record(context, name, tick)
    if missed or added:
        may_drop = workflow.overlap != "queue" or bool(trigger.dropped)
        workflow_queue.advance(context, queue_name(name), may_drop)
    return missed


def _queue_missed(context: Context, name: str, workflow: Workflow, tick: LastTick) -> int:
    """Queue the moments between the last tick and this one, oldest first, and count them."""
    queues = context.state.queues
    last = queues.last_tick(queue_name(name)).record if workflow.catch_up else None
    # The moments of a new schedule were never due.
    if last is None or replace(last, moment=tick.moment) != tick:
        return 0
    earlier = moments_before(tick.schedule, tick.time_zone, tick.moment)
    missed = list(islice(takewhile(lambda due: due > last.moment, earlier), MOST_MISSED + 1))
    if len(missed) > MOST_MISSED:
        text = f"{name} catches up on {MOST_MISSED} moments, and not on {stamp(missed.pop())} UTC"
        log(
            logging.ERROR, f"{text} or any before. Backfill those.", event="rejected", workflow=name
        )
    return sum(queues.add(_trigger(name, workflow, due)) for due in reversed(missed))


def _record(context: Context, name: str, tick: LastTick) -> None:
    queues = context.state.queues
    while True:
        read = queues.last_tick(queue_name(name))
        if (read.record and read.record.moment >= tick.moment) or queues.swap(read, tick):
            return


def _fired_on(schedule: str) -> str:
    """Cloud Scheduler lacks L, W and #, so infra/schedules.tf has it fire on every day."""
    fields = schedule.upper().split()
    if len(fields) == 5 and ("L" in fields[2] + fields[4] or "#" in fields[4]):
        fields[2] = fields[4] = "*"
    return " ".join(fields)
