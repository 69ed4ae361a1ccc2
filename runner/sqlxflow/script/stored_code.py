"""The procedures, functions and views that actions use, and the project does not define.

Their SQL is fetched from the warehouse, with no job, so that it can be read like the project's own.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from sqlxflow.compiler.manifest import Action, Kind, Statements, Target
from sqlxflow.facts.computed import UNKNOWN
from sqlxflow.facts.project import Facts, cached, facts_of, named_by, target_of
from sqlxflow.ports import Lookup, Version, Warehouse
from sqlxflow.script.layout import at_line

# It is searched for in the text, since dynamic SQL may hold it too. BQ has BigQuery's own.
_CALL = re.compile(r"\bCALL\s+(?!`?BQ\.)([\w`:-]+(?:\.[\w`-]+)+)\s*\(", re.IGNORECASE)


class _Stored(NamedTuple):
    target: Target
    kind: Kind
    sql: str

    @property
    def action(self) -> Action:
        sql = at_line(self.sql, 1)
        statements = Statements(query=sql) if self.kind == "view" else Statements(operations=(sql,))
        return Action(target=self.target, kind=self.kind, file="", statements=statements)


def with_procedures(
    facts: Facts, names: Iterable[str], warehouse: Callable[[], Warehouse]
) -> Facts:
    """Return the facts of a project that also defines the procedures which these actions call."""

    def called(action: Action) -> Iterator[Lookup]:
        for name in (name for text in action.texts for name in _CALL.findall(text)):
            path = name.replace("`", "").split(".")
            yield Lookup(target_of(path, facts.manifest.project), "routine")

    def procedure(target: Target, version: Version) -> _Stored:
        # One in Spark, or one that the account may not read, may do anything.
        unread = f"CREATE PROCEDURE {target.sql}() BEGIN EXECUTE IMMEDIATE {UNKNOWN}; END"
        return _Stored(target, "operations", version.statement or unread)

    return _extended(facts, names, warehouse, called, procedure)


def with_views(facts: Facts, name: str, warehouse: Warehouse) -> Facts:
    """The same for the views and the routines through which an action's rows come."""

    def read(action: Action) -> Iterator[Lookup]:
        for target, use in named_by(action, facts.manifest.project):
            if use in ("read", "call") and "*" not in target.name:
                # For an `output`, the warehouse does not ask who may see its rows.
                yield Lookup(target, "routine" if use == "call" else "output")

    def defining(target: Target, version: Version) -> _Stored | None:
        if version.definition and not version.body:
            return _Stored(target, "view", version.definition)
        return _Stored(target, "operations", version.statement) if version.statement else None

    return _extended(facts, [name], lambda: warehouse, read, defining)


def _extended(
    facts: Facts,
    names: Iterable[str],
    warehouse: Callable[[], Warehouse],
    used_by: Callable[[Action], Iterable[Lookup]],
    defining: Callable[[Target, Version], _Stored | None],
) -> Facts:
    actions, added = facts.manifest.actions, list[_Stored]()
    level, seen = [actions[name] for name in names], set[Lookup]()
    while lookups := list(dict.fromkeys(u for a in level for u in used_by(a) if u not in seen)):
        seen.update(lookups)
        builders = {u: [actions[name] for name in facts.builders(u.target)] for u in lookups}
        foreign = [u for u in lookups if all(a.kind == "declaration" for a in builders[u])]
        versions = warehouse().versions(foreign) if foreign else []
        found = (defining(u.target, v) for u, v in zip(foreign, versions, strict=True) if v)
        added += (new := list(filter(None, found)))
        # The rows of an incremental table are its own, wherever they once came from.
        own = (a for each in builders.values() for a in each if a.kind != "incremental")
        level = [*(each.action for each in new), *own]
    return _with(facts, tuple(added)) if added else facts


@cached
def _with(facts: Facts, added: tuple[_Stored, ...]) -> Facts:
    manifest = facts.manifest
    actions = manifest.actions | {str(each.target): each.action for each in added}
    # A date that the sources spell out is fixed, and has come from no var.
    sources = manifest.sources | {f"(stored) {each.target}": each.sql for each in added}
    return facts_of(replace(manifest, actions=actions, sources=sources))
