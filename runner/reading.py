"""Run state as people see it."""

from runner import locks
from runner.plan import Attempt, Plan
from runner.progress import Progress, Standing, read_progress
from runner.records import Claim, Result
from runner.state import State
from runner.view import ActionStatus, ActionView, AttemptView, RunView


def outline(state: State, plan: Plan) -> RunView:
    """The run without its actions, which costs no listing."""
    run, log = plan.run, state.log(plan)
    return RunView(
        run=run.id,
        status=log.outcome.status if log.outcome else "running",
        trigger=run.trigger,
        manifest=log.manifest(run),
        started_at=run.started_at,
        finished_at=log.outcome.at if log.outcome else None,
        error=run.error or None,
        notices=run.notices,
    )


def view_run(state: State, plan: Plan, *, scripts: bool = False) -> RunView:
    view, progress = outline(state, plan), read_progress(state, plan)
    histories = state.each(lambda found: _history(state, found, scripts), progress.actions.values())
    actions: dict[str, ActionView] = {}
    for (name, standing), history in zip(progress.actions.items(), histories, strict=True):
        parents = [actions[parent] for parent in plan.run.edges[name]]
        status, waits_for = _status(state, progress, standing, parents)
        fault = history[-1].fault if status == "failed" else None
        actions[name] = ActionView(
            name=name,
            status=status,
            attempts=len(history),
            error=str(fault) if fault else None,
            dependencies=plan.run.edges[name],
            waits_for=waits_for,
            history=history,
        )
    disabled = (ActionView(name=name, status="disabled") for name in plan.run.disabled)
    view.actions = (*actions.values(), *disabled)
    return view


def _status(
    state: State, progress: Progress, standing: Standing, parents: list[ActionView]
) -> tuple[ActionStatus, tuple[str, ...]]:
    match standing.stage:
        case "skipped":
            failures = {parent.name for parent in parents if parent.status == "failed"}
            failures.update(*(p.waits_for for p in parents if p.status == "skipped"))
            return ("skipped", tuple(sorted(failures))) if failures else ("cancelled", ())
        case "ready" | "blocked" if progress.log.cancelled or progress.log.outcome:
            return "cancelled", ()
        case "blocked":
            return "pending", tuple(p.name for p in parents if p.status != "succeeded")
        case "ready":
            return "pending", (_obstacle(state, standing),)
        case stage:
            return stage, ()


def _obstacle(state: State, standing: Standing) -> str:
    attempt = standing.attempt
    lock = locks.read(state, attempt.action)
    if lock and not locks.names(lock, attempt) and not locks.is_free(state, lock, standing.since):
        return f"the table's lock, which run {lock.holder.run} holds"
    return f"attempt {attempt.number} to start" if attempt.number > 1 else "its turn to start"


def _history(state: State, standing: Standing, scripts: bool) -> tuple[AttemptView, ...]:
    begun = standing.attempt.number - (standing.stage in ("ready", "blocked", "skipped"))
    attempts = (standing.attempt.renumbered(number) for number in range(1, begun + 1))
    return tuple(filter(None, (_attempt(state, attempt, scripts) for attempt in attempts)))


def _attempt(state: State, attempt: Attempt, scripts: bool) -> AttemptView | None:
    result = state.result(attempt)
    claim = state.read(attempt.key("claim"), Claim | Result) if scripts or not result else None
    script = claim.script.text if scripts and isinstance(claim, Claim) else ""
    match result or claim:
        case Result() as found:
            told = set(Result.__struct_fields__) & set(AttemptView.__struct_fields__)
            fields = {field: getattr(found, field) for field in told}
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
