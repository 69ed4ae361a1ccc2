"""Which code built each table. Stored runs, tables' labels and a release all answer here."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.facts.digests import Build, build_of, code_of
from sqlxflow.messages import Rejected
from sqlxflow.ports import Warehouse
from sqlxflow.review.marks import is_window, marked_build
from sqlxflow.review.sides import naming
from sqlxflow.state.graph import RunGraph
from sqlxflow.state.progress import read_progress
from sqlxflow.state.records import Result
from sqlxflow.state.repository import State


class Builds(NamedTuple):
    """By action. One that is in none of these is unknown."""

    # The digest of each code that has written the table since it was last known to be good.
    codes: Mapping[str, Collection[str]]
    # Those that only failed runs have built.
    unconfirmed: Collection[str] = ()
    # The last build, whose version covers what was upstream then.
    versions: Mapping[str, Build] = {}


class Built(NamedTuple):
    action: Action
    manifest: Manifest
    result: Result
    run_succeeded: bool
    # What the run's clock read.
    moment: float

    def accounts_for(self, created_at: float) -> bool:
        """A table made since is somebody else's, and so may one be that an attempt failed on."""
        earliest = 0 if self.result.status == "succeeded" else self.result.started_at
        return earliest < created_at <= self.result.finished_at


def builds_in(
    state: State, graph: RunGraph, wanted: Callable[[str], bool], failed_too: bool = False
) -> Iterator[Built]:
    """Yield the wanted actions that succeeded in a run, upstream first."""
    if not any(map(wanted, graph.actions)):
        return
    progress = read_progress(state, graph)
    run_succeeded = progress.outcome == "succeeded"
    for found in progress.at("succeeded", "failed") if failed_too else progress.at("succeeded"):
        name = found.attempt.action
        if wanted(name) and (result := state.result(found.attempt)) and not result.left_unchanged:
            manifest = state.manifests.load(result.manifest, graph.run.id)
            if name in manifest.actions:
                yield Built(manifest.actions[name], manifest, result, run_succeeded, graph.run.time)


def last_writes(
    state: State, manifest: Manifest, wanted: Callable[[str], bool]
) -> dict[str, Built]:
    """Each wanted action's newest write, in the runs that had this manifest's suffix and prefix."""
    found: dict[str, Built] = {}

    def is_open(name: str) -> bool:
        return name not in found and wanted(name)

    for graph in state.history():
        # A lost manifest proves nothing, so its tables stay.
        with suppress(Rejected):
            run = graph.run
            if not any(map(is_open, graph.actions)):
                continue
            if naming(state.manifests.load(run.manifest, run.id)) == naming(manifest):
                found |= {b.action.name: b for b in builds_in(state, graph, is_open, True)}
    return found


def by_release(released: Manifest) -> Builds:
    return Builds({name: [code_of(released, action)] for name, action in released.actions.items()})


def by_labels(warehouse: Warehouse, actions: Collection[Action]) -> Builds:
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda action: marked_build(warehouse, action), actions)
        builds = {a.name: build for a, build in zip(actions, found, strict=True) if build}
    return Builds({name: [build.code] for name, build in builds.items()}, (), builds)


def by_runs(state: State, actions: Collection[Action], with_versions: bool) -> Builds:
    """Go back to each action's last successful run. A failed run since may have built it too."""
    codes, undecided = defaultdict[str, set[str]](set), {action.name for action in actions}
    for graph in state.history():
        for built in _own_builds(state, graph, undecided):
            codes[built.action.name].add(code_of(built.manifest, built.action))
            if built.run_succeeded:
                undecided.remove(built.action.name)
        if not undecided:
            break
    return Builds(dict(codes), undecided, _replayed(state, set(codes)) if with_versions else {})


def _own_builds(state: State, graph: RunGraph, names: Collection[str]) -> list[Built]:
    found = builds_in(state, graph, names.__contains__)
    return [each for each in found if not is_window(graph.run.id, each.manifest, each.action)]


def _replayed(state: State, names: set[str]) -> dict[str, Build]:
    """Work out each action's version, from the last run that built them all onwards."""
    runs: list[list[Built]] = []
    for graph in state.history():
        runs.append(_own_builds(state, graph, names))
        if len(runs[-1]) == len(names):
            break
    builds: dict[str, Build] = {}
    for run in reversed(runs):
        for action, manifest, *_ in run:
            builds[action.name] = build_of(code_of(manifest, action), action, builds.get)
    return builds


def by_lock(state: State, name: str) -> Iterator[tuple[str, Result]]:
    """A table's last two attempts that have ended, newest first, each with its run.

    The lock remembers them, so this needs no search through the runs.
    """
    if lock := state.lock(name).record:
        keys = [(lock.holder.run, lock.result_key)]
        keys += [(write.run, write.result_key)] if (write := lock.earlier_write) else []
        yield from ((run, result) for run, key in keys if (result := state.result_at(key)))
