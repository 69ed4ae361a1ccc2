"""Gates across runs: an action waits for an assertion that its own run does not select.

The assertion's lock names its latest result, and each table's lock the last write. So a run can
tell whether the assertion has judged the rows that are there now.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlxflow.causes.runs import Gate
from sqlxflow.compiler.manifest import Manifest
from sqlxflow.facts.project import Facts, facts_of
from sqlxflow.messages import Rejected
from sqlxflow.scheduler.actions import locks
from sqlxflow.scheduler.ordering import admission
from sqlxflow.state.graph import RunGraph
from sqlxflow.state.records import Result, Write
from sqlxflow.state.repository import State


class Verdict(NamedTuple):
    """An assertion's result, with the code that gave it."""

    result: Result
    code: Manifest


def due(
    state: State, manifest: Manifest, chosen: Collection[str], excluded: Collection[str]
) -> dict[str, str]:
    """Return the assertions that a new run must take too, each with the reason in words."""
    if manifest.deferred or len(chosen) == len(manifest.actions):
        return {}
    facts, found, seen = facts_of(manifest), {}, {*chosen, *excluded}
    readers = [name for name in chosen if not manifest.actions[name].disabled]
    for reader in readers:
        for gate in facts.gates(reader):
            if gate not in seen and (
                any(name in chosen for name in _changers(facts, gate))
                or not _verdict_stands(state, facts, gate)
            ):
                found[gate] = f"{reader} waits for it, and it has not checked today's rows"
                readers.append(gate)
            seen.add(gate)
    return found


def shut(state: State, graph: RunGraph, manifest: Manifest, action: str) -> Iterator[Gate]:
    """Yield each unselected gate that failed when it last ran, or has not seen the newest rows."""
    facts = facts_of(manifest)
    for gate in facts.gates(action):
        if gate in graph.actions:
            continue
        write = locks.last_write_of(state, gate)
        result = write and state.result_at(write.result_key)
        if write and result and result.status == "failed":
            yield Gate(gate, write.run)
        elif table := _changed_since(state, facts, gate, write):
            yield Gate(gate, unchecked=table)


def has_passed(state: State, manifest: Manifest, gate: str) -> bool:
    """Tell whether an assertion found nothing in the rows that are there now."""
    passed = last_status(state, gate) == "succeeded"
    return passed and _verdict_stands(state, facts_of(manifest), gate)


def last_status(state: State, gate: str) -> str:
    write = locks.last_write_of(state, gate)
    result = write and state.result_at(write.result_key)
    return result.status if result else ""


def last_verdict(state: State, gate: str) -> Verdict | None:
    return _verdict(state, gate, locks.last_write_of(state, gate))


def _verdict(state: State, gate: str, write: Write | None) -> Verdict | None:
    if not (write and (result := state.result_at(write.result_key))):
        return None
    try:
        code = state.manifests.load(result.manifest, write.run)
    except Rejected:
        return None
    return Verdict(result, code) if gate in code.actions else None


def _verdict_stands(state: State, facts: Facts, gate: str) -> bool:
    write = locks.last_write_of(state, gate)
    verdict = _verdict(state, gate, write)
    if not verdict or _changed_since(state, facts, gate, write):
        return False
    if verdict.code.actions[gate].texts != facts.manifest.actions[gate].texts:
        return False
    tables = set(checked(facts, gate))
    for other in filter(None, (state.find_graph(each.run) for each in admission.current(state))):
        builds_unchecked = gate not in other.actions and not tables.isdisjoint(other.actions)
        if builds_unchecked and state.log(other).outcome is None:
            return False
    return not _can_change_unseen(facts, gate)


def _can_change_unseen(facts: Facts, gate: str) -> bool:
    """No lock tells of a change in a source, or of the time that has passed."""
    from sqlxflow.facts.time.volatility import volatility

    queries = _with_its_views(facts, gate)
    return reads_source(facts, gate) or any(volatility(facts, name) for name in queries)


def reads_source(facts: Facts, gate: str) -> bool:
    actions = facts.manifest.actions
    return any(
        all(actions[other].kind == "declaration" for other in facts.builders(target))
        for name in _with_its_views(facts, gate)
        for target in facts.of(actions[name]).reads
    )


def _with_its_views(facts: Facts, gate: str) -> list[str]:
    return [gate, *filter(facts.is_view, facts.inputs(gate))]


def _changed_since(state: State, facts: Facts, gate: str, verdict: Write | None) -> str:
    """Name a table or an operation that wrote rows after the assertion last ran."""
    for table in (*checked(facts, gate), *_changers(facts, gate)):
        write = locks.last_write_of(state, table)
        if write and not (verdict and verdict.rank >= write.rank):
            return table
    return ""


def _changers(facts: Facts, gate: str) -> list[str]:
    """The operations that change what an assertion checks. Each has only its own lock."""
    seen = set(checked(facts, gate))
    return [name for name, tables in facts.kept(_changed_by).items() if tables & seen]


def _changed_by(facts: Facts, _: str) -> dict[str, set[str]]:
    operations = (n for n, a in facts.manifest.actions.items() if a.kind == "operations")
    return {name: set(facts.writes(name)) - {name} for name in operations}


def checked(facts: Facts, gate: str) -> list[str]:
    actions = facts.manifest.actions
    return [n for n in facts.inputs(gate) if actions[n].kind not in ("assertion", "declaration")]
