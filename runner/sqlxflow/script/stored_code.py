"""The procedures, table functions and views that actions use, and the project does not define.

Their SQL is fetched from the warehouse, with no job, so that it can be read like the project's own.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from sqlxflow.compiler.manifest import Action, Statements, Target
from sqlxflow.facts.computed import UNKNOWN
from sqlxflow.facts.project import Facts, facts_of, named_by, target_of
from sqlxflow.ports import Lookup, Version, Warehouse
from sqlxflow.script.layout import at_line

# It is searched for in the text, since dynamic SQL may hold it too. BQ has BigQuery's own.
_CALL = re.compile(r"\bCALL\s+(?!`?BQ\.)([\w`:-]+(?:\.[\w`-]+)+)\s*\(", re.IGNORECASE)


def with_procedures(
    facts: Facts, names: Iterable[str], warehouse: Callable[[], Warehouse]
) -> Facts:
    """Return the facts of a project that also defines the procedures which these actions call."""

    def called(action: Action) -> Iterator[Lookup]:
        for name in (name for text in action.texts for name in _CALL.findall(text)):
            yield Lookup(target_of(name.replace("`", "").split("."), project), "routine")

    def procedure(target: Target, version: Version) -> Action:
        unread = f"CREATE PROCEDURE {target.sql}() BEGIN EXECUTE IMMEDIATE {UNKNOWN}; END"
        return _operation(target, version.statement or unread)

    project = facts.manifest.project
    return _extended(facts, names, warehouse, called, procedure)


def with_views(facts: Facts, name: str, warehouse: Warehouse) -> Facts:
    """The same for the views and the table functions through which an action's rows come."""

    def read(action: Action) -> Iterator[Lookup]:
        for target, use in named_by(action, facts.manifest.project):
            if use in ("read", "call") and "*" not in target.name:
                # For an `output`, the warehouse does not ask who may see its rows.
                yield Lookup(target, "routine" if use == "call" else "output")

    def defining(target: Target, version: Version) -> Action | None:
        if re.match(r"CREATE\s+(OR\s+REPLACE\s+)?TABLE\s", version.statement, re.IGNORECASE):
            return _operation(target, version.statement)
        if version.statement or not re.search(r"\bFROM\b", version.definition, re.IGNORECASE):
            return None
        query = Statements(query=at_line(version.definition, 1))
        return Action(target=target, kind="view", file="", statements=query)

    return _extended(facts, [name], lambda: warehouse, read, defining)


def _extended(
    facts: Facts,
    names: Iterable[str],
    warehouse: Callable[[], Warehouse],
    used_by: Callable[[Action], Iterable[Lookup]],
    defining: Callable[[Target, Version], Action | None],
) -> Facts:
    manifest, added = facts.manifest, dict[str, Action]()
    level, seen = [manifest.actions[name] for name in names], set[Lookup]()
    while lookups := list(dict.fromkeys(u for a in level for u in used_by(a) if u not in seen)):
        seen.update(lookups)
        builders = {u: [manifest.actions[n] for n in facts.builders(u.target)] for u in lookups}
        foreign = [u for u in lookups if all(a.kind == "declaration" for a in builders[u])]
        versions = warehouse().versions(foreign) if foreign else []
        found = (defining(u.target, v) for u, v in zip(foreign, versions, strict=True) if v)
        added |= (new := {action.name: action for action in found if action})
        # The rows of an incremental table are its own, wherever they once came from.
        own = (a for each in builders.values() for a in each if a.kind != "incremental")
        level = [*new.values(), *own]
    if not added:
        return facts
    # What the sources spell out is fixed, and has come from no var.
    texts = {f"(stored) {name}": "\n".join(action.texts) for name, action in added.items()}
    actions, sources = manifest.actions | added, manifest.sources | texts
    return facts_of(replace(manifest, actions=actions, sources=sources))


def _operation(target: Target, sql: str) -> Action:
    statements = Statements(operations=(at_line(sql, 1),))
    return Action(target=target, kind="operations", file="", statements=statements)
