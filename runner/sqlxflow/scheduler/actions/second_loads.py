"""Loads that look idempotent and are not, since a second try would compute other keys or values.

The script marks what its own text shows, such as an append. These take more than the text: where a
key comes from, and what lies behind a view. They are asked about only when an attempt has failed
after a commit, or is to be rebuilt, so a first attempt pays no call.
"""

from collections.abc import Collection

from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.facts.project import facts_of
from sqlxflow.facts.second_loads import (
    drawn_on,
    has_unsteady_input,
    has_unsteady_key,
    stored_from,
    written_by,
)
from sqlxflow.facts.texts import table_of
from sqlxflow.ports import Lookup, PermanentError
from sqlxflow.scheduler.context import Context
from sqlxflow.state.records import Run


def loads_twice(
    context: Context, run: Run, manifest: Manifest, action: Action, rebuilt: Collection[str] = ()
) -> bool:
    if action.kind in ("assertion", "view"):
        return False
    facts, starts_afresh = facts_of(manifest), run.full_refresh and not action.protected
    stored = None if starts_afresh else stored_from(facts, action)
    # As a running total does, which starts from the table's highest.
    builds_on_itself = table_of(facts, action) in (stored or ())
    if builds_on_itself or (not starts_afresh and has_unsteady_key(facts, action, rebuilt)):
        return True
    branch = action.statements if starts_afresh else action.branches[-1]
    feeding = (*branch.pre_operations, *branch.operations, *filter(None, [branch.query]))
    read = [found for sql in feeding for found in _lookups(sql.text, manifest.project, stored)]
    written, seen = written_by(facts, action), set[Lookup]()
    foreign: list[tuple[str, str]] = []
    # The script has judged the reads that it can see.
    unvisited = [found for found in read if found.target not in written]
    while unvisited:
        found = unvisited.pop()
        if found.target in written:
            return True
        if found not in seen:
            seen.add(found)
            try:
                sql = _definition(context, manifest, found)
            except PermanentError:
                return True
            unvisited += _lookups(sql, found.target.database)
            if sql and not facts.builders(found.target):
                foreign.append((found.target.name, sql))
    return bool(foreign) and not starts_afresh and has_unsteady_input(facts, action, foreign)


def _definition(context: Context, manifest: Manifest, found: Lookup) -> str:
    """The SQL of a view or a function. A table has none."""
    target = found.target
    if action := manifest.actions.get(str(target)):
        if action.kind in ("table", "incremental"):
            return ""
        if action.kind == "view" and action.statements.query:
            return action.statements.query.text
    if found.role == "routine":
        [version] = context.warehouse.versions([found])
        return version.definition if version else ""
    table = None if target.name.endswith("*") else context.warehouse.describe(target)
    return table.query if table else ""


def _lookups(sql: str, project: str, stored: set[str] | None = None) -> list[Lookup]:
    return [
        Lookup(target, "routine" if use == "call" else "input")
        for target, use in drawn_on(sql, project, stored)
    ]
