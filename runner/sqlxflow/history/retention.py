"""`clean --runs`: which old runs can go without changing what any later command does."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from sqlxflow.scheduler.triggers import workflow_queue
from sqlxflow.scheduler.triggers.requests import BACKFILL
from sqlxflow.state.graph import RunGraph
from sqlxflow.state.records import DAY, Run
from sqlxflow.state.repository import State

# A tick or an arrival that comes again is known for as long as a deployed runner knows it.
ACKNOWLEDGED_DAYS = 45
_GENERATED_ID = re.compile(r"[0-9]{8}-[0-9]{6}-[0-9a-f]{6,8}")


@dataclass
class OldRuns:
    before: float
    removable: list[str] = field(default_factory=list)
    # Each with the reason.
    kept: dict[str, str] = field(default_factory=dict)


def old_runs(state: State, before: float) -> OldRuns:
    found, named = OldRuns(before), set(state.removal.named_runs())
    built, backfilled = set[str](), set[str]()
    marked = state.active.marks()
    for run_id, _, _ in state.usages.runs():
        graph = state.find_graph(run_id)
        # An earlier clean was interrupted, unless a mark can restore the run.
        if graph is None:
            found.removable += [run_id] * (run_id not in marked)
            continue
        outcome = state.log(graph).outcome
        succeeded = outcome is not None and outcome.status == "succeeded"
        # --changed may look past a backfill's windows, so they replace only older windows.
        is_window = run_id.startswith(BACKFILL)
        newer = built | backfilled if is_window else built
        is_newest = succeeded and not newer.issuperset(graph.actions)
        (backfilled if is_window else built).update(graph.actions if succeeded else ())
        if (outcome.at if outcome else graph.run.started_at) >= before:
            continue
        reasons = {
            "it has not ended": outcome is None or run_id in marked,
            "it is the last to write a table, or the newest of its workflow": run_id in named,
            "--changed compares with it": is_newest,
            "its backfill resumes from it": is_window and not succeeded,
        }
        if reason := next((text for text, holds in reasons.items() if holds), ""):
            found.kept[run_id] = reason
        else:
            found.removable.append(run_id)
    return found


def remove(state: State, old: OldRuns, now: float) -> None:
    for graph in filter(None, map(state.find_graph, old.removable)):
        if _may_come_again(graph.run):
            state.removal.keep_id(graph.run.id)
    state.removal.remove_runs(set(old.removable))
    state.removal.remove_replies(old.before)
    state.removal.remove_acknowledgements(min(old.before, now - ACKNOWLEDGED_DAYS * DAY))
    state.removal.remove_manifests(old.before, set(_manifests_in_use(state, set(old.removable))))


def _may_come_again(run: Run) -> bool:
    """Starts with one id make one run, so an id that somebody chose must stay taken."""
    return not run.automatic and not _GENERATED_ID.fullmatch(run.id)


def _manifests_in_use(state: State, removed: set[str]) -> Iterator[str]:
    def of_run(graph: RunGraph) -> list[str]:
        return [graph.run.manifest, *(retry.manifest for retry in state.log(graph).retries)]

    yield from (name for g in state.history() if g.run.id not in removed for name in of_run(g))
    for queue in state.queues.names():
        yield from (trigger.request.manifest for trigger in workflow_queue.queued(state, queue))
    if state.manifests.find_release():
        yield state.manifests.released()
