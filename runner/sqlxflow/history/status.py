"""A run as people see it: what `status`, `--json` and the report show. Never stored."""

from typing import Literal

from msgspec import Struct

from sqlxflow.causes import Cause
from sqlxflow.compiler.errors import Diagnostic
from sqlxflow.scheduler.actions import locks, seats
from sqlxflow.scheduler.ordering import admission
from sqlxflow.scheduler.ordering.blockers import Blockers
from sqlxflow.state.graph import Attempt, RunGraph
from sqlxflow.state.progress import ActionProgress, Progress, read_progress
from sqlxflow.state.proofs import UNCHANGED
from sqlxflow.state.records import Claim, Result
from sqlxflow.state.repository import State
from sqlxflow.state.run_log import RunLog

ActionStatus = Literal[
    "pending", "running", "succeeded", "failed", "skipped", "disabled", "cancelled"
]
RunStatus = Literal["running", "succeeded", "failed", "cancelled"]


class AttemptView(Struct, kw_only=True):
    number: int
    status: Literal["running", "succeeded", "failed", "cancelled"]
    # Seconds since 1970.
    started_at: float
    finished_at: float | None = None
    manifest: str = ""
    job_id: str = ""
    effect: str = ""
    # Filled only where the caller asks for scripts.
    script: str = ""
    error: Diagnostic | None = None
    cause: Cause | None = None
    notices: tuple[str, ...] = ()
    # Something unrepeatable may have committed, so a retry needs force.
    unsafe_to_retry: bool = False
    bytes_billed: int = 0
    bytes_withheld: bool = False
    bytes_saved: int = 0
    slot_ms: int = 0
    rows_changed: int | None = None


class ActionView(Struct, kw_only=True):
    name: str
    status: ActionStatus
    attempts: int = 0
    error: str | None = None
    # Its edges within this run.
    dependencies: tuple[str, ...] = ()
    # Of a pending action, what it waits for; of a skipped one, the failures that blocked it.
    waits_for: tuple[str, ...] = ()
    history: tuple[AttemptView, ...] = ()

    @property
    def cause(self) -> Cause | None:
        """None unless it has failed, and for a failure that format 1 or 2 stored."""
        return self.history[-1].cause if self.status == "failed" else None

    @property
    def is_unchanged(self) -> bool:
        return self.status == "succeeded" and any(a.effect == UNCHANGED for a in self.history[-1:])


class RunView(Struct, kw_only=True):
    run: str
    status: RunStatus
    # In words, such as "tick of nightly".
    trigger: str
    workflow: str = ""
    manifest: str
    started_at: float
    finished_at: float | None = None
    # Why the run could not start at all.
    error: str | None = None
    notices: tuple[str, ...] = ()
    # Dependencies come before their dependents.
    actions: tuple[ActionView, ...] = ()

    @property
    def billed(self) -> tuple[int, int]:
        """The bytes, and the number of attempts whose bytes BigQuery withheld."""
        attempts = [attempt for action in self.actions for attempt in action.history]
        return sum(a.bytes_billed for a in attempts), sum(a.bytes_withheld for a in attempts)

    @property
    def saved(self) -> tuple[int, int]:
        """The number of unchanged actions, and the bytes that their last builds were billed."""
        saved = [action.history[-1].bytes_saved for action in self.actions if action.is_unchanged]
        return len(saved), sum(saved)


def outline(state: State, graph: RunGraph) -> RunView:
    """The run without its actions, which costs no listing."""
    run, log = graph.run, state.log(graph)
    return RunView(
        run=run.id,
        status=log.outcome.status if log.outcome else "running",
        trigger=run.trigger,
        workflow=run.workflow,
        manifest=log.manifest(run),
        started_at=run.started_at,
        finished_at=log.outcome.at if log.outcome else None,
        error=run.error or None,
        notices=run.notices,
    )


def view_run(state: State, graph: RunGraph, *, scripts: bool = False) -> RunView:
    view, progress = outline(state, graph), read_progress(state, graph)
    histories = state.each(lambda found: _history(state, found, scripts), progress.actions.values())
    actions: dict[str, ActionView] = {}
    blockers = Blockers(state, admission.current(state) if progress.at("ready") else ())
    for (name, found), history in zip(progress.actions.items(), histories, strict=True):
        parents = [actions[parent] for parent in graph.run.edges[name]]
        status, waits_for = _status(state, blockers, progress, found, parents)
        error = history[-1].error if status == "failed" else None
        actions[name] = ActionView(
            name=name,
            status=status,
            attempts=len(history),
            error=str(error) if error else None,
            dependencies=graph.run.edges[name],
            waits_for=waits_for,
            history=history,
        )
    disabled = (ActionView(name=name, status="disabled") for name in graph.run.disabled)
    view.actions = (*actions.values(), *disabled)
    return view


def _status(
    state: State,
    blockers: Blockers,
    progress: Progress,
    found: ActionProgress,
    parents: list[ActionView],
) -> tuple[ActionStatus, tuple[str, ...]]:
    match found.stage:
        case "skipped":
            failures = {parent.name for parent in parents if parent.status == "failed"}
            failures.update(*(p.waits_for for p in parents if p.status == "skipped"))
            return ("skipped", tuple(sorted(failures))) if failures else ("cancelled", ())
        case "ready" | "blocked" if progress.log.cancelled or progress.log.outcome:
            return "cancelled", ()
        case "blocked":
            return "pending", tuple(p.name for p in parents if p.status != "succeeded")
        case "ready":
            return "pending", (_obstacle(state, blockers, progress.log, found),)
        case stage:
            return stage, ()


def _obstacle(state: State, blockers: Blockers, log: RunLog, found: ActionProgress) -> str:
    attempt = found.attempt
    blocker = blockers.in_earlier_runs(attempt, log)
    blocker = blocker or locks.blocker(
        state, state.lock(attempt.action).record, attempt, found.since
    )
    if blocker:
        return f"run {blocker.graph.run.id} to finish with {blocker.table}"
    for pool in attempt.run.pools:
        if not (taken := seats.look(state, pool)).free and not taken.held_by(attempt):
            return f"one of the {pool.seats} max_jobs of {pool.workflow or 'the environment'}"
    return f"attempt {attempt.number} to start" if attempt.number > 1 else "its turn to start"


def _history(state: State, found: ActionProgress, scripts: bool) -> tuple[AttemptView, ...]:
    begun = found.attempt.number - (found.stage in ("ready", "blocked", "skipped"))
    attempts = (found.attempt._replace(number=number) for number in range(1, begun + 1))
    return tuple(filter(None, (_attempt(state, attempt, scripts) for attempt in attempts)))


def _attempt(state: State, attempt: Attempt, scripts: bool) -> AttemptView | None:
    result = state.result(attempt)
    claim = state.claim(attempt) if scripts or not result else None
    script = claim.script.text if scripts and isinstance(claim, Claim) else ""
    match result or claim:
        case Result() as found if not found.never_started:
            told = set(Result.__struct_fields__) & set(AttemptView.__struct_fields__)
            fields = {name: getattr(found, name) for name in told}
            return AttemptView(number=attempt.number, script=script, **fields)
        case Claim() as found:
            return AttemptView(
                number=attempt.number,
                status="running",
                started_at=found.at,
                manifest=found.manifest,
                job_id=found.job.id,
                effect=found.script.effect,
                script=script,
            )
    return None
