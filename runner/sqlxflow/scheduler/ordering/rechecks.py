"""No lock tells of an edit by hand, or of another program's write.

So a gate's result keeps the versions of the tables that it saw. Where these have moved since, the
action that waits for it asks the gate's query again, at the start of its own script.
"""

from collections.abc import Mapping

from sqlxflow.compiler.manifest import Manifest
from sqlxflow.facts.project import Facts, cached, facts_of
from sqlxflow.messages import digest
from sqlxflow.ports import Lookup, Warehouse
from sqlxflow.scheduler.ordering import gates
from sqlxflow.state.repository import State


def versions_seen(warehouse: Warehouse, manifest: Manifest, name: str) -> str:
    """A digest of the versions that a gate would read now. Empty if they would not tell."""
    facts = facts_of(manifest)
    if name not in _gates(facts) or manifest.deferred or gates.reads_source(facts, name):
        return ""
    actions = (manifest.actions[each] for each in gates.checked(facts, name))
    targets = (each.target.in_project(manifest.project) for each in actions if each.leaves_table)
    found = warehouse.versions([Lookup(target, "output") for target in targets])
    if any(each and (each.is_streamed or not each.token) for each in found):
        return ""
    return digest([each and each.token for each in found])


def due(
    state: State, warehouse: Warehouse, manifest: Manifest, earlier: Mapping[str, bool]
) -> dict[str, Manifest]:
    """The gates that an action must ask again, each with the code to ask.

    `earlier` has those that passed before it was asked for, and whether its run selects each. One
    that the run leaves out may have been corrected since, and then its newer code counts.
    """
    found = {}
    for gate, is_selected in earlier.items():
        verdict = gates.last_verdict(state, gate)
        code = verdict.code if verdict and not is_selected else manifest
        blocks = code.settings_for(code.actions[gate]).severity != "warn"
        if blocks and not has_seen_the_rows(verdict, warehouse, code, gate):
            found[gate] = code
    return found


def has_seen_the_rows(
    verdict: gates.Verdict | None, warehouse: Warehouse, manifest: Manifest, gate: str
) -> bool:
    """Tell whether it is a pass by this code, on tables that are still as they were."""
    if not (verdict and verdict.result.status == "succeeded" and verdict.result.versions_seen):
        return False
    is_same = verdict.code.actions[gate].texts == manifest.actions[gate].texts
    return is_same and verdict.result.versions_seen == versions_seen(warehouse, manifest, gate)


def is_under_a_gate(manifest: Manifest, name: str) -> bool:
    return name in _gated_tables(facts_of(manifest))


@cached
def _gates(facts: Facts) -> set[str]:
    actions = facts.manifest.actions
    awaited = {name for action in actions.values() for name in action.dependencies}
    return {name for name, each in actions.items() if each.kind == "assertion"} & awaited


@cached
def _gated_tables(facts: Facts) -> set[str]:
    return {name for gate in _gates(facts) for name in gates.checked(facts, gate)}
