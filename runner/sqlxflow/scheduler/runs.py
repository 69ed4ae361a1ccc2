"""A run from its opening to its outcome."""

import logging
import secrets

from msgspec.structs import replace

from sqlxflow import selection
from sqlxflow.compiler.errors import ProjectError
from sqlxflow.messages import Rejected, RunFinished, digest
from sqlxflow.scheduler.actions import seats
from sqlxflow.scheduler.context import Context, log
from sqlxflow.scheduler.gaps import recording
from sqlxflow.scheduler.ordering import admission, gates, waits
from sqlxflow.scheduler.triggers import followers
from sqlxflow.scheduler.usage import usage_of
from sqlxflow.state.graph import Attempt, RunGraph
from sqlxflow.state.progress import Progress, read_progress
from sqlxflow.state.records import (
    Cancelled,
    Finalized,
    Outcome,
    Reply,
    Request,
    Retried,
    Run,
    Watch,
)
from sqlxflow.state.repository import State
from sqlxflow.state.run_log import RunLog

# Keeps an outcome, and the event that carries it, small.
MOST_FAILURES_NAMED = 100


def start(context: Context, request: Request, named: tuple[str, ...] | None = None) -> None:
    """Open a run, unless it is open. A workflow's run that cannot start is stored as failed."""
    state = context.state
    graph = state.find_graph(request.run)
    if graph is None:
        run = _draft(context, request)
        run = run if named is None else replace(run, named=named)
        state.active.mark(run.id, 0, run)
        graph = state.create_run(run)
        text = f"Run {request.run} started: {request.trigger}"
        log(logging.INFO, text, event="run_started", run=request.run, notices=graph.run.notices)
    if not graph.actions:
        finalize(context, graph, read_progress(state, graph))
    elif (run_log := state.log(graph)).outcome is None:
        admission.admit(context, graph, run_log)
        roots = (name for name, parents in graph.run.edges.items() if not parents)
        context.dispatch(Attempt(graph, name, 1) for name in roots)


def _draft(context: Context, request: Request) -> Run:
    run = Run(
        id=request.run,
        nonce=request.nonce or secrets.token_hex(4),
        trigger=request.trigger,
        workflow=request.workflow,
        time=request.time,
        started_at=context.clock.time(),
        full_refresh=request.selection.full_refresh,
        automatic=request.automatic,
        skip_unchanged=request.skip_unchanged,
        days=request.days,
        scheduled=request.scheduled,
        fills=request.fills,
    )
    try:
        name = _manifest_for(context, request)
        manifest = context.state.manifests.load(name, run.id)
        chosen = selection.select(manifest, request.selection)
        left_out = selection.excluded(manifest, request.selection.exclude)
        chosen |= (due := gates.due(context.state, manifest, chosen, left_out))
    except (Rejected, ProjectError) as error:
        if not request.workflow:
            raise Rejected(str(error)) from None
        return replace(run, error=str(error))
    workflow, notices = (
        manifest.settings.workflows.get(run.workflow),
        (
            # The run that a fill comes before has the assertions.
            *(() if request.fills else selection.notices(manifest, chosen)),
            *(f"Also running {n}: {why}." for n, why in due.items()),
        ),
    )
    account = workflow.service_account if workflow else ""
    # Only the release says which account a workflow has. A message cannot bring one in a manifest.
    if account and request.manifest:
        if context.own_account:
            notices += (f"This is not the release's code, so it does not run as {account}.",)
        account = ""
    return replace(
        run,
        service_account=account,
        # Away from the cloud, `--jobs` is the limit.
        pools=() if context.swept_when_idle else seats.pools_of(manifest.settings, run.workflow),
        manifest=name,
        edges=selection.edges(manifest, chosen),
        disabled=tuple(action for action in chosen if manifest.actions[action].disabled),
        notices=notices,
        named=selection.named_outright(manifest, request.selection),
    )


def _manifest_for(context: Context, request: Request) -> str:
    if request.manifest and not request.vars:
        return request.manifest
    manifests = context.state.manifests
    name = request.manifest or manifests.released()
    base = manifests.load(name)
    changed = {key: value for key, value in request.vars.items() if base.vars.get(key) != value}
    overrides = replace(base.overrides, vars=base.overrides.vars | changed)
    compiled = manifests.compiled_for(request.run, name, overrides, request.time)
    # Compiling takes time, and older code must not be admitted after a run of a newer release.
    if compiled != name and not request.manifest and manifests.released() != name:
        return _manifest_for(context, request)
    return compiled


def finish_openings(state: State) -> None:
    for run_id, positions in state.active.marks().items():
        finish_opening(state, run_id, positions)


def finish_opening(state: State, run_id: str, positions: list[int]) -> RunGraph | None:
    """Store the run or the retry that a mark holds, if its handler died before doing so."""
    graph = state.reload_graph(run_id)
    if graph is None:
        run = state.active.read(run_id, 0)
        if isinstance(run, Run) and run.id == run_id:
            return state.create_run(run)
        # Between those two reads, the run may have opened and its mark gone.
        return state.reload_graph(run_id)
    position = state.log(graph).next_position
    if position in positions and isinstance(retry := state.active.read(run_id, position), Retried):
        state.create_log_entry(graph, position, retry)
    return graph


def succeed(context: Context, graph: RunGraph) -> None:
    """Finalize a run whose sinks have all succeeded."""
    while (run_log := context.state.log(graph)).outcome is None:
        if run_log.rebuilt:
            # The join may have counted a success that a retry has since set aside.
            review(context, graph)
            return
        _log_outcome(context, graph, run_log, "succeeded")
    close(context, graph)


def review(context: Context, graph: RunGraph) -> Progress:
    """Finalize a run that no join will, or else watch one of the actions that are still to end.

    Whatever ends that action, or fails upstream of it, reviews the run again. The action is
    picked in a scrambled order, so a run of n actions is listed about log n times.
    """
    waiters = context.state.waiters
    while True:
        watch, progress = waiters.watch(graph), read_progress(context.state, graph)
        if finalize(context, graph, progress):
            return progress
        live = progress.movable + ([] if progress.log.cancelled else progress.at("blocked"))
        names = [action.attempt.action for action in live]
        if watch.record and watch.record.action in names:
            return progress
        waiters.swap_watch(graph, watch, Watch(max(names, key=digest)))


def finalize(context: Context, graph: RunGraph, progress: Progress) -> bool:
    """Give the run its outcome if nothing in it can move. A retry that gets in first prevails."""
    if progress.log.outcome is None:
        status = "failed" if graph.run.error else progress.outcome
        if status is None and not graph.run.expired(context.clock.time()):
            return False
        failed = tuple(action.attempt.action for action in progress.at("failed"))
        _log_outcome(context, graph, progress.log, status or "failed", failed)
    close(context, graph)
    return True


def _log_outcome(
    context: Context,
    graph: RunGraph,
    run_log: RunLog,
    status: Outcome,
    failed: tuple[str, ...] = (),
) -> None:
    order = admission.current(context.state)
    place = admission.place(order, graph, run_log)
    outcome = Finalized(
        at=context.clock.time(),
        status=status,
        failed=failed[:MOST_FAILURES_NAMED],
        rank=0 if place is None else order[place].rank,
    )
    context.state.create_log_entry(graph, run_log.next_position, outcome)


def close(context: Context, graph: RunGraph) -> None:
    """For each outcome that still has a mark: publish it, start what follows, and unmark."""
    run, state = graph.run, context.state
    positions = state.active.marks(run.id)[run.id]
    for epoch, entry in enumerate(state.log(graph).entries, 1):
        covered = [position for position in positions if position <= epoch]
        if covered and isinstance(entry, Finalized):
            recording.record(context, graph)
            _announce(context, run, epoch, entry)
            if state.waiters.any_for(graph):
                waits.wake(context, graph)
            if entry.status == "succeeded":
                followers.queue_after(context, run, entry.at)
            admission.dismiss(state, graph, ended_before=epoch)
            state.usages.add(run, epoch, usage := usage_of(state, graph))
            state.backfills.note_rebuilds(run, usage)
            for position in covered:
                state.active.unmark(run.id, position)
                positions.remove(position)


def _announce(context: Context, run: Run, epoch: int, outcome: Finalized) -> None:
    event = RunFinished(run.id, epoch, outcome.status, run.workflow, outcome.failed)
    context.publish(event, status=outcome.status)
    log(
        logging.ERROR if outcome.status == "failed" else logging.INFO,
        f"Run {run.id} {outcome.status}. {run.error}".strip(),
        event="run_finished",
        run=run.id,
        status=outcome.status,
        workflow=run.workflow,
        failed=outcome.failed,
    )


def log_cancel(state: State, graph: RunGraph, message_id: str, now: float) -> None:
    """Record a cancel. Whoever runs the run sees it, and stops the jobs."""
    while True:
        run_log = state.log(graph)
        # A cancel that comes again must not undo a retry made since.
        if run_log.outcome or run_log.cancelled or run_log.has_message(message_id):
            return
        entry = Cancelled(at=now, message_id=message_id)
        state.create_log_entry(graph, run_log.next_position, entry)


def cancel(context: Context, run_id: str, message_id: str) -> Reply:
    graph = context.live_graph(run_id)
    log_cancel(context.state, graph, message_id, context.clock.time())
    progress = review(context, graph)
    if not progress.log.cancelled:
        return Reply(run=run_id, note="The run had already finished.")
    if progress.log.outcome is None:
        # Each of these finds the run cancelled, and stops its job or starts none.
        context.dispatch(action.attempt for action in progress.movable)
    return Reply(run=run_id)
