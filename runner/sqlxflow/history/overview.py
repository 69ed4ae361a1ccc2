"""Each workflow as `status` shows it. Never stored."""

from collections.abc import Mapping
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim
from msgspec import Struct

from sqlxflow.compiler.manifest import Manifest
from sqlxflow.compiler.settings import Workflow
from sqlxflow.history.gaps import GapView, listed_gaps
from sqlxflow.history.status import RunView, outline
from sqlxflow.scheduler import lateness
from sqlxflow.scheduler.gaps.forecast import in_words, runs_owed
from sqlxflow.scheduler.triggers import controls, workflow_queue
from sqlxflow.scheduler.triggers.requests import runs_of
from sqlxflow.state.queue_records import QueuedTrigger
from sqlxflow.state.queues import queue_name
from sqlxflow.state.repository import State


class QueuedView(Struct):
    # The id that its run would have, which `cancel` takes.
    run: str
    trigger: str
    at: float


class WorkflowView(Struct, kw_only=True):
    workflow: str
    paused: bool
    paused_since: float | None
    # Since it was paused.
    dropped_ticks: int
    last_run: RunView | None
    next_at: float | None
    # The deadline of `expect_by`, if it missed the last one.
    missed: float | None
    queued: list[QueuedView]
    # The sources of `when_all` that have not arrived.
    lacks: list[str]
    # The most runs that making up for missed moments can take before its next run.
    runs_owed: int
    gaps: list[GapView]

    @property
    def owed_in_words(self) -> str:
        return in_words(self.workflow, self.runs_owed, at_most=True)


def overview(
    state: State, workflows: Mapping[str, Workflow], release: Manifest | None, now: float, only: str
) -> list[WorkflowView]:
    """Also shows a table's implicit workflow, or a removed one, while it has triggers or gaps."""
    queues: dict[str, list[QueuedTrigger]] = {name: [] for name in workflows}
    for queue in state.queues.names():
        if waiting := workflow_queue.queued(state, queue):
            queues[waiting[0].request.workflow] = waiting
    gaps = listed_gaps(state, workflows, only)
    queues |= {gap.workflow: [] for gap in gaps if gap.workflow not in queues}

    def view(name: str, waiting: list[QueuedTrigger]) -> WorkflowView:
        workflow, queue = workflows.get(name, Workflow()), queue_name(name)
        since = state.queues.paused_since(queue)
        # Without a slot it has never run, and the search would go through every run.
        last = next(runs_of(state, name), None) if state.queues.slot(queue).record else None
        arrived = {source for trigger in waiting for source in trigger.sources}
        late = workflow.expect_by and lateness.is_late(state, workflows, name, now, release)
        return WorkflowView(
            workflow=name,
            paused=since is not None,
            paused_since=since,
            dropped_ticks=0 if since is None else controls.dropped_ticks(state, name, since),
            last_run=outline(state, last) if last else None,
            next_at=next_moment(workflow, now) if workflow.schedule else None,
            missed=lateness.last_deadline(workflow, now) if late else None,
            queued=[QueuedView(t.request.run, t.request.trigger, t.at) for t in waiting],
            lacks=[source for source in workflow.when_all if source not in arrived],
            runs_owed=runs_owed(state, workflows, name, now),
            gaps=[gap for gap in gaps if gap.workflow == name],
        )

    return [view(name, waiting) for name, waiting in queues.items() if only in ("", name)]


def next_moment(workflow: Workflow, now: float) -> float | None:
    moments = CronSim(workflow.schedule, datetime.fromtimestamp(now, ZoneInfo(workflow.time_zone)))
    return next((moment.timestamp() for moment in moments), None)
