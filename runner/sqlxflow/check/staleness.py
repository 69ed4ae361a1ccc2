"""Which actions a warehouse cannot validate yet, since the run would first change their parents."""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from sqlxflow.check.checker import Checker
from sqlxflow.check.results import OPEN, Fields
from sqlxflow.compiler.cycles import reachable
from sqlxflow.compiler.errors import Diagnostic
from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.facts.statements import Unrunnable, split
from sqlxflow.googlesql.types import from_column, struct_of
from sqlxflow.metadata import Column
from sqlxflow.ports import JobOptions, PermanentError, Warehouse
from sqlxflow.selection import some_of


class Stale(NamedTuple):
    reason: str
    # What the checker finds, given the columns that the parents will have.
    error: Diagnostic | None


class Staleness:
    """Ask about the selected actions in order, upstream first."""

    def __init__(
        self,
        manifest: Manifest,
        selected: Collection[str],
        warehouse: Warehouse,
        full_refresh: bool,
    ) -> None:
        self._manifest, self._selected, self._warehouse = manifest, selected, warehouse
        self._describe = cache(warehouse.describe)
        actions = [manifest.actions[name] for name in selected]
        self._kept = {
            action.name
            for action in actions
            if action.disabled or (self._keeps_columns(action, full_refresh))
        }
        described = (manifest.actions.keys() - selected) | self._kept
        self._checked = Checker(self._describe).check(manifest, selected, described)
        self._stale: set[str] = set()
        self._change = cache(self._change_of)
        # The tables that an action so far creates or alters, other than its own.
        self._reshaped: dict[str, str] = {}

    def of(self, action: Action) -> Stale | None:
        outcome = self._checked.actions.get(action.name)
        if outcome is None:
            return None
        parents = [name for name in outcome.reads if name != action.name]
        if outcome.gaps or outcome.errors:
            # It may read more than was seen.
            parents += (
                p for p in action.dependencies if self._manifest.actions[p].kind != "assertion"
            )
        changes: dict[str, list[str]] = {}
        tables = reachable(parents, self._behind_view)
        for name in tables:
            if change := self._reshaped.get(name) or self._change(name):
                changes.setdefault(change, []).append(name)
        for name in outcome.tables.keys() - {action.name}:
            self._reshaped[name] = f"is made or altered by {action.name}, which must run first"
        if not changes:
            return None
        self._stale.add(action.name)
        reason = "; ".join(f"{some_of(names, 3)} {change}" for change, names in changes.items())
        # The checker saw an unselected view as it is now, which is stale too.
        direct = all(name in parents for names in changes.values() for name in names)
        errors = (found for found in self._checked.errors if found.file == action.file)
        wanted = {(found.line, found.message) for found in outcome.errors if direct}
        return Stale(reason, next((e for e in errors if (e.line, e.message) in wanted), None))

    def excuse(self, action: Action) -> str:
        """Say why the warehouse may be wrong to reject an action: its routines are yet to come."""
        outcomes = self._checked.actions
        makers = [
            name for name in action.dependencies if name in outcomes and outcomes[name].routines
        ]
        is_sound = action.name in outcomes and not outcomes[action.name].errors
        return f"{some_of(makers, 3)} must run first" if makers and is_sound else ""

    def _keeps_columns(self, action: Action, full_refresh: bool) -> bool:
        if action.kind != "incremental" or action.on_schema_change not in ("IGNORE", "FAIL"):
            return False
        table = self._describe(action.target) if action.protected or not full_refresh else None
        return table is not None and table.kind == "table"

    def _behind_view(self, name: str) -> tuple[str, ...]:
        """What an unselected view reads: its columns follow those of its parents."""
        view = self._manifest.actions.get(name) if name not in self._selected else None
        return view.dependencies if view and view.kind == "view" else ()

    def _change_of(self, name: str) -> str:
        """Say what the run does to a table's columns; nothing if they stay."""
        if name not in self._checked.actions or name in self._kept:
            return ""
        action = self._manifest.actions[name]
        is_table = action.kind != "operations" or action.has_output
        if not is_table or name in self._checked.actions[name].routines:
            return ""
        if (table := self._describe(action.target)) is None:
            return "must be built first"
        future = self._checked.tables.get(action.name, OPEN)
        if struct_of(future).holds_unknown:
            future = self._described_query(action)
        if future == OPEN:
            return "may get other columns, and must be built first"
        same = _spelled(future) == _spelled(_fields(table.columns))
        return "" if same else "gets other columns, and must be built first"

    def _described_query(self, action: Action) -> Fields:
        """Ask the warehouse where the analyzer cannot tell. For a single query, that is free."""
        query = action.statements.query
        if query is None or action.name in self._stale:
            return OPEN
        try:
            statements = split([query], action.file)
            if [len(each.steps) for each in statements] != [1]:
                return OPEN
            text = f"SELECT * FROM (\n{statements[0].sql.text}\n) LIMIT 0"
            return _fields(self._warehouse.describe_query(text, JobOptions()))
        except (PermanentError, Unrunnable):
            return OPEN


def _fields(columns: tuple[Column, ...]) -> Fields:
    return tuple(map(from_column, columns))


def _spelled(fields: Fields) -> str:
    return str(struct_of(fields)).lower()
