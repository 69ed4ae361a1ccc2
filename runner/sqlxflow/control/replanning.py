"""`retry --replan`: a run's graph is fixed, so code with another graph needs a new run."""

from collections.abc import Iterator
from contextlib import suppress

from sqlxflow import selection
from sqlxflow.causes.runs import NoLongerBuilt
from sqlxflow.compiler.cycles import reachable
from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.control.backends import Backend
from sqlxflow.control.building import build, compiled_as
from sqlxflow.control.options import Compiling
from sqlxflow.history.status import RunView
from sqlxflow.messages import Rejected, Retry, Start
from sqlxflow.scheduler.actions import locks
from sqlxflow.scheduler.retry_scope import RetryScope
from sqlxflow.scheduler.triggers.requests import successor_id
from sqlxflow.state.graph import RunGraph
from sqlxflow.state.progress import Progress, read_progress
from sqlxflow.state.repository import State


def successor(state: State, graph: RunGraph) -> RunGraph:
    """Return the newest run that took over what this one left, or else this one."""
    while following := state.find_graph(successor_id(graph.run)):
        graph = following
    return graph


def scope_of(state: State, progress: Progress, manifest: str, rebuild: bool) -> RetryScope | None:
    """What a retry of all that has failed would take on, if anything has."""
    due = [found.attempt.following for found in progress.at("failed", "cancelled")]
    scope = RetryScope(state, progress, due, manifest) if due else None
    if scope and rebuild:
        scope.add_rebuilds()
    return scope


def replan(state: State, graph: RunGraph, retry: Retry) -> Retry | Start | None:
    """Return the message that finishes the run with the released code. None if nothing is left."""
    run, manifests, progress = graph.run, state.manifests, read_progress(state, graph)
    unfinished = {name for name, found in progress.actions.items() if found.stage != "succeeded"}
    if not unfinished or (first := manifests.load(run.manifest, run.id)).deferred:
        return retry
    name = manifests.compiled_for(run.id, manifests.released(), first.overrides, run.time)
    latest = manifests.load(name, run.id)
    rest = _rest(graph, first, latest, unfinished)
    if rest == unfinished and _keeps_order(graph, latest, rest):
        return retry
    if progress.log.outcome is None:
        raise Rejected(f"Run {run.id} has not ended. Cancel it or let it end, then try again.")
    scope = scope_of(state, progress, name, retry.rebuild)
    if not retry.force:
        known = map(str, scope.risks() if scope else ())
        risks = [*known, *_risks(state, progress, graph, latest, rest)]
        if risks:
            raise Rejected("\n".join(risks))
    if not rest:
        return None
    return Start(
        finishes=run.id,
        actions=tuple(sorted(rest.union(scope.rebuilt if scope else ()))),
        full_refresh=run.full_refresh,
        named=run.named if run.full_refresh else None,
        manifest=manifests.upload(latest),
        skip_unchanged=run.skip_unchanged,
        # Without them, a backfill's window would be appended to the days that it was to replace.
        days=run.days,
    )


def left_for_todays_code(backend: Backend, graph: RunGraph, view: RunView) -> set[str] | None:
    """Where a failed action may have been deleted: what `--replan` would run. Otherwise None."""
    place, manifests = backend.place, backend.state.manifests
    unfinished = {each.name for each in view.actions if each.status != "succeeded"}
    failed = [each for each in view.actions if each.status == "failed"]
    with suppress(SqlxflowError):
        first = manifests.load(graph.run.manifest, view.run)
        release = manifests.release() if place.on == "cloud" else None
        files = {first.actions[each.name].file for each in failed}
        kept = (
            f in release.sources if release else (place.project_dir / f).exists() for f in files
        )
        if all(kept) and not any(isinstance(each.cause, NoLongerBuilt) for each in failed):
            return None
        if release:
            latest = compiled_as(release, first.overrides, graph.run.time)
        else:
            latest = build(place, Compiling(), first.overrides, moment=graph.run.time)
        return _rest(graph, first, latest, unfinished & graph.actions.keys())
    return None


def _builds(action: Action) -> bool:
    return selection.is_runnable(action) and not action.disabled


def _rest(graph: RunGraph, first: Manifest, latest: Manifest, unfinished: set[str]) -> set[str]:
    """The unfinished actions that still exist, and the new ones that the run would have taken."""
    built = {name for name, action in latest.actions.items() if _builds(action)}
    known = {name for name, action in first.actions.items() if _builds(action)}
    rest, new = unfinished & built, built - known
    if known <= graph.actions.keys():
        return rest | new
    files = {first.actions[name].file for name in unfinished}
    found = [*rest, *(name for name in new if latest.actions[name].file in files)]
    return set(reachable(found, lambda name: new.intersection(latest.actions[name].dependencies)))


def _keeps_order(graph: RunGraph, latest: Manifest, rest: set[str]) -> bool:
    for name, parents in selection.edges(latest, rest).items():
        new = set(parents).difference(graph.run.edges[name])
        if new and not new <= graph.upstream(name):
            return False
    return True


def _risks(
    state: State, progress: Progress, graph: RunGraph, latest: Manifest, rest: set[str]
) -> Iterator[str]:
    """The scheduler's checks know only the run's own actions. These are for the new ones."""
    run, new = graph.run, sorted(rest - graph.actions.keys())
    rank, first = progress.log.first_rank(run), state.manifests.load(run.manifest, run.id)
    if taken := [name for name in new if locks.newer_run(state.lock(name).record, run.id, rank)]:
        yield (
            f"A newer run has since taken {selection.some_of(taken)}, so running it again could "
            "load rows twice or bring back old ones. To do it all the same, add --force."
        )
    operations = [name for name in new if latest.actions[name].kind == "operations"]
    gone = (found.attempt.action for found in progress.at("succeeded"))
    done = [n for n in gone if n not in latest.actions and first.actions[n].kind == "operations"]
    if operations and done:
        yield (
            f"If {selection.some_of(operations)} is a new name for {selection.some_of(done)}, "
            "which has run, it would run twice. To run it all the same, add --force."
        )
