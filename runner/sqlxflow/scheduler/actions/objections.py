"""Why an attempt must fail before it has a job: its code cannot run, or its inputs are unsafe."""

from sqlxflow.causes import Cause
from sqlxflow.causes.runs import (
    CompileError,
    GateShut,
    LoadedMeanwhile,
    ManifestLost,
    NewDependency,
    NoLongerBuilt,
    Overtaken,
    RebuildRepeats,
)
from sqlxflow.compiler.manifest import Manifest
from sqlxflow.facts.project import facts_of
from sqlxflow.messages import Rejected
from sqlxflow.scheduler.actions import locks
from sqlxflow.scheduler.actions.turn import Turn
from sqlxflow.scheduler.ordering import gates
from sqlxflow.state.graph import RunGraph
from sqlxflow.state.records import Lock, Result


def to_the_code(turn: Turn) -> Result | None:
    """Needs no other run's state, so it is asked before the attempt waits for its turn."""
    try:
        action = turn.manifest.actions.get(turn.attempt.action)
        if action and action.errors:
            return turn.failed(CompileError(action.errors[0].message), action.errors[0])
        if turn.manifest_name == turn.run.manifest:
            return None
        if action is None or action.disabled or action.kind == "declaration":
            return turn.failed(NoLongerBuilt(turn.attempt.action))
        cause = _new_dependency(turn)
    except Rejected as lost:
        return turn.failed(ManifestLost(str(lost)))
    return turn.failed_at(cause) if cause else None


def _new_dependency(turn: Turn) -> NewDependency | None:
    """`retry --latest` runs newer code on the run's old edges, which may lack what it now needs.

    A parent that the first code did not have is refused too. It may be an assertion that a broken
    file failed to declare, and to go on without it would pass its gate unchecked.
    """
    state, graph = turn.context.state, turn.attempt.graph
    original = state.manifests.load(turn.run.manifest, turn.run.id)
    for parent in turn.action.dependencies:
        if parent not in original.actions and turn.manifest.actions[parent].kind != "declaration":
            return NewDependency(parent, in_run=False)
        first = turn.log.first_attempt(parent)
        if parent in graph.actions and not state.has_succeeded(graph, parent, first):
            return NewDependency(parent, in_run=True)
    for parent in _new_plain_reads(graph, original, turn.manifest, turn.attempt.action):
        if not state.has_succeeded(graph, parent, turn.log.first_attempt(parent)):
            return NewDependency(parent, in_run=True)
    return None


def _new_plain_reads(graph: RunGraph, first: Manifest, latest: Manifest, name: str) -> list[str]:
    """The run's actions whose tables only the latest code names, and that could go first."""
    known = facts_of(first).inputs(name) if name in first.actions else ()
    read = (parent for parent in facts_of(latest).inputs(name) if parent not in (name, *known))
    return [p for p in read if p in graph.actions and name not in graph.upstream(p)]


def to_the_inputs(turn: Turn, lock: Lock | None, first_rank: float) -> Cause | None:
    """Asked once the earlier runs are done with its tables, and before it takes the lock."""
    name, inputs = turn.attempt.action, turn.inputs
    if shut := tuple(gates.shut(turn.context.state, turn.attempt.graph, turn.manifest, name)):
        return GateShut(shut)
    retry = turn.log.retry_of(name)
    if name in turn.run.fills and not (retry and retry.force):
        write = locks.last_write(turn.context.state, lock)
        if write and write.run != turn.run.id and write.result_key != turn.run.fills[name]:
            return LoadedMeanwhile(name, write.run)
    if retry is None or retry.force:
        return None
    # The retry was checked when it was asked for, but other runs may have got in since.
    newer_run = locks.newer_run(lock, turn.run.id, first_rank)
    if newer_run and name not in turn.log.rebuilt:
        return Overtaken(name, newer_run)
    # It reads whole queries, which a function that meets no retry need not load.
    from sqlxflow.scheduler.actions.second_loads import loads_twice

    rebuilt = turn.log.rebuilt
    has_loaded = name in rebuilt or (rebuilt and turn.follows_a_write)
    if has_loaded and loads_twice(turn.context, turn.run, turn.manifest, turn.action, rebuilt):
        return RebuildRepeats(name)
    for table in inputs.tables(name):
        stale = inputs.stale(table, first_rank)
        if stale and stale.matters(loads=not retry.only_replaces):
            return stale.cause_for(name, turn.attempt.graph)
    return None
