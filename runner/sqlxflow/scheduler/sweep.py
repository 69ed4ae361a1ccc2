"""The sweep: resume what has stalled, and repair what was lost, so that every run ends."""

import logging
import math
from collections.abc import Callable, Iterator
from functools import cache, partial

from sqlxflow.messages import Sweep, digest
from sqlxflow.scheduler import lateness, runs, watcher
from sqlxflow.scheduler.actions import locks, seats
from sqlxflow.scheduler.context import Context, log
from sqlxflow.scheduler.ordering import admission
from sqlxflow.scheduler.ordering.blockers import Blockers
from sqlxflow.scheduler.triggers import ticks, workflow_queue
from sqlxflow.state.graph import RunGraph
from sqlxflow.state.progress import ActionProgress, Progress, read_progress
from sqlxflow.state.queues import queue_name
from sqlxflow.state.records import Pool, Retried
from sqlxflow.state.run_log import RunLog

# A run with a backlog looks stalled too, and must not have its backlog sent again every minute.
MOST_RESUMED = 200
# About as many runs, queues and deadlines as one message sees to.
MOST_CHORES = 50

Chore = Callable[[], None]


class _Tending:
    """What one sweep looks at once, however many runs share it."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.watched = cache(partial(watcher.tend, context))
        self.seating = cache(self._repaired)

    def _repaired(self, pool: Pool) -> seats.Seating:
        seats.repair(self.context, pool)
        return seats.look(self.context.state, pool)


def sweep(context: Context, message: Sweep) -> None:
    state, tending, chores = context.state, _Tending(context), list[Chore]()
    if message.run:
        run_id = state.graph(message.run).run.id
        chores.append(partial(_tend_run, tending, run_id, state.active.marks(run_id)[run_id]))
    if message.workflow:
        chores.append(partial(workflow_queue.advance, context, queue_name(message.workflow)))
    # Whatever is wrong with one run must not keep the others from their sweep.
    errors = []
    for chore in chores or _share(tending, message):
        try:
            chore()
        except Exception as error:
            errors.append(error)
    if errors:
        raise errors[0]


def _share(tending: _Tending, message: Sweep) -> list[Chore]:
    """Return the chores of a whole sweep or, where they are many, share them out in messages."""
    context, state = tending.context, tending.context.state
    order = admission.current(state) if message.shares else admission.tidy(context)
    # A run whose mark was lost is still in the order.
    marks: dict[str, list[int]] = {admitted.run: [] for admitted in order} | state.active.marks()
    chores: list[tuple[str, Chore]] = [
        *((run, partial(_tend_run, tending, run, positions)) for run, positions in marks.items()),
        *((queue, partial(_tend_queue, context, queue)) for queue in state.queues.names()),
        *_timed_chores(context),
    ]
    if shares := message.shares:
        return [chore for name, chore in chores if int(digest(name), 16) % shares == message.share]
    if len(chores) <= MOST_CHORES or context.swept_when_idle:
        return [chore for _, chore in chores]
    shares = math.ceil(len(chores) / MOST_CHORES)
    return [partial(context.publish, Sweep(share=n, shares=shares)) for n in range(shares)]


def _timed_chores(context: Context) -> Iterator[tuple[str, Chore]]:
    # Before the release is read, so that a slow sweep takes no moment of a schedule that has gone.
    now = context.clock.time()
    release = context.state.manifests.find_release()
    for name, workflow in release.settings.workflows.items() if release else ():
        # On a laptop nothing fires by itself.
        if workflow.catch_up and not context.swept_when_idle:
            yield name, partial(ticks.catch_up, context, name, workflow, now)
        if release and workflow.expect_by:
            yield name, partial(lateness.watch, context, release, name)


def _tend_queue(context: Context, queue: str) -> None:
    state = context.state
    # The queue waits for the slot's run, which may have been deleted or have lost its mark.
    if slot := state.queues.slot(queue).record:
        graph = state.reload_graph(slot.request.run)
        if graph and (run_log := state.log(graph)).outcome is None:
            _keep_marked(context, graph, run_log, state.active.marks(graph.run.id)[graph.run.id])
    workflow_queue.advance(context, queue)


def _tend_run(tending: _Tending, run_id: str, positions: list[int]) -> None:
    context, state = tending.context, tending.context.state
    graph = runs.finish_opening(state, run_id, positions)
    if graph is None:
        text = f"Run {run_id} was deleted while it was open."
        log(logging.WARNING, text, event="damaged", run=run_id)
        for position in positions:
            state.active.unmark(run_id, position)
        admission.tidy(context)
        return
    progress = read_progress(state, graph)
    # Without a mark, its outcome would not be published.
    if progress.log.outcome is None or admission.is_unclosed(state, run_id):
        _keep_marked(context, graph, progress.log, positions)
    if progress.log.outcome:
        # No retry can fill such a position, so its mark is a stray or its log has lost an entry.
        following = progress.log.next_position
        for position in positions:
            is_empty = position == following and not state.active.read(run_id, position)
            if is_empty or position > following:
                state.active.unmark(run_id, position)
    if not runs.finalize(context, graph, progress):
        _resume(tending, progress)


def _keep_marked(context: Context, graph: RunGraph, run_log: RunLog, positions: list[int]) -> None:
    if not positions:
        entry = run_log.entries[run_log.opening - 1] if run_log.opening else None
        opening = entry if isinstance(entry, Retried) else graph.run
        context.state.active.mark(graph.run.id, run_log.opening, opening)


def _resume(tending: _Tending, progress: Progress) -> None:
    context, stalled = tending.context, progress.movable
    if not progress.log.cancelled:
        overdue = [action for action in stalled if _is_overdue(context, action)]
        overdue = [action for action in overdue if action.attempt.waiter not in tending.watched()]
        stalled = _not_waiting(tending, progress, overdue) if overdue else []
    resumed = sorted(stalled, key=lambda action: action.since)[:MOST_RESUMED]
    context.dispatch(action.attempt for action in resumed if not action.continuations)
    # An earlier continuation could not go on, so each sweep would add one more that waits.
    for action in resumed:
        if action.continuations:
            context.continue_wait(action.attempt, action.continuations)


def _is_overdue(context: Context, action: ActionProgress) -> bool:
    waiting_for_job = context.wait_seconds if action.stage == "running" else 0
    return context.overdue(action.since, waiting_for_job)


def _not_waiting(
    tending: _Tending, progress: Progress, actions: list[ActionProgress]
) -> list[ActionProgress]:
    """Leave out what waits for another run or a seat, lest it starve an action that was lost."""
    context, state, run_log = tending.context, tending.context.state, progress.log
    order = admission.current(state)
    if admission.place(order, actions[0].attempt.graph, run_log) is None:
        order = admission.admit(context, actions[0].attempt.graph, run_log)
    blockers = Blockers(state, order, concurrent=False)
    pools = [tending.seating(pool) for pool in actions[0].attempt.run.pools]

    def waits(action: ActionProgress) -> bool:
        attempt = action.attempt
        if action.stage == "running":
            return False
        if pools and pools[0].held_by(attempt):
            return False
        if (pools and not pools[0].free) or blockers.in_earlier_runs(attempt, run_log):
            return True
        return locks.await_holder(context, state.lock(attempt.action).record, attempt) is not None

    waiting = state.each(waits, actions)
    # Such an action has had its turn, and lost its result with its parent's. Both need its seat.
    seated = [a for a in progress.at("blocked") if any(p.held_by(a.attempt) for p in pools)]
    return [a for a, is_waiting in zip(actions, waiting, strict=True) if not is_waiting] + seated
