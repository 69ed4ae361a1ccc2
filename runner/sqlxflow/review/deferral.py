"""A deferred run: the selected actions under the review's names, reading the rest in production.

It is an ordinary run of a manifest whose refs have been pointed elsewhere, so the scheduler knows
nothing of it.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple, cast

from msgspec import Struct
from msgspec.structs import replace

from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Action, Manifest, Target
from sqlxflow.facts.edits import edited_text, in_place_of
from sqlxflow.facts.mentions import Mention, mentions
from sqlxflow.facts.project import named_by, target_of
from sqlxflow.messages import digest
from sqlxflow.metadata import MetadataPatch, Table
from sqlxflow.ports import PermanentError, Warehouse
from sqlxflow.review.cleaning import drop_statement
from sqlxflow.review.guard import Guard, listed
from sqlxflow.review.marks import Identity
from sqlxflow.review.sides import Sides
from sqlxflow.selection import downstream
from sqlxflow.unit_tests.stand_ins import StandIns

_CLONE = "sqlxflow_clone"
_NAME = re.compile(r"[\w:-]+(?:\.[\w:-]+)+")
_HOLDING_SQL = (
    *("statements", "incremental", "incremental_where", "check"),
    *("update_partition_filter", "incremental_predicates"),
)


class TableStart(NamedTuple):
    """How an incremental table is made ready for the run."""

    action: Action
    # None if it starts from nothing, or stays as it is.
    original: tuple[Target, Table] | None
    statements: list[str]
    words: str


class Deferral:
    def __init__(self, sides: Sides, chosen: Collection[str], full_refresh: bool) -> None:
        """Raises if an action could change production."""
        self.sides, self._full_refresh = sides, full_refresh
        actions = sides.review.actions
        running = [name for name in chosen if not actions[name].disabled]
        left = sides.counterparts.keys() - running
        self._elsewhere = {name: sides.counterparts[name].target for name in left}
        self._odd = [name for name in left if not _NAME.fullmatch(name)]
        # Production's tables that the run reads or clones.
        self.read: set[Target] = set()
        self._running = {name: self._pointed(actions[name]) for name in running}
        self.read.update(target for _, target in self._incremental())
        self._refuse_writes()
        self._rebuilt = {
            str(other.target): action.target
            for name, action in self._running.items()
            if (other := sides.counterparts.get(name)) and action.leaves_table
        }
        self._running = {name: self._reading_ours(each) for name, each in self._running.items()}
        self.manifest: Manifest = replace(
            sides.review, actions=actions | self._running, deferred=True
        )

    def with_actions(self, actions: Iterable[Action]) -> Manifest:
        """The run's code, with other versions of some of its actions."""
        others = {action.name: self._pointed(action) for action in actions}
        self._running |= others
        self._refuse_writes()
        others = {name: self._reading_ours(action) for name, action in others.items()}
        return replace(self.manifest, actions=self.manifest.actions | others)

    def starts(self, warehouse: Warehouse) -> Iterator[TableStart]:
        """Each run starts afresh, or a pull request's second push would load its rows twice."""
        for action, source in self._incremental():
            target = action.target
            old, original = warehouse.describe(target), warehouse.describe(source)
            drop = [drop_statement(target, old.kind)] if old else []
            if old and action.protected and old.labels.get(_CLONE) != digest(action.name):
                yield TableStart(action, None, [], "is protected, so it keeps its rows")
            elif original and original.kind == "table" and not self._full_refresh:
                statements = [*drop, f"CREATE TABLE {target.sql} CLONE {source.sql}"]
                yield TableStart(
                    action, (source, original), statements, f"starts as a clone of {source}"
                )
            elif old and (action.protected or not self._full_refresh):
                yield TableStart(action, None, drop, "is built again from nothing")

    def prepare(self, warehouse: Warehouse, start: TableStart) -> None:
        action = start.action
        try:
            warehouse.ensure_dataset(action.target, self.manifest.location)
            for statement in start.statements:
                warehouse.query(statement)
            if start.original:
                # The run may never reach it, and `clean` must still know it for ours.
                labels = Identity(self.manifest).labels(action, None)
                patch = MetadataPatch(labels=labels | {_CLONE: digest(action.name)})
                warehouse.patch(action.target, patch)
        except PermanentError as error:
            raise SqlxflowError(
                f"{action.name} could not be made ready: {error}\n"
                "With --full-refresh it is built from nothing, and needs no clone."
            ) from error

    def _incremental(self) -> Iterator[tuple[Action, Target]]:
        for name, action in self._running.items():
            other = self.sides.counterparts.get(name)
            if action.kind == "incremental" and other and not action.errors:
                yield action, other.target

    def _refuse_writes(self) -> None:
        guard = Guard(self.sides)
        found = {
            name: objections
            for name, action in self._running.items()
            if (objections := list(dict.fromkeys(guard.objections(action))))
        }
        if found:
            lines = [text for objections in found.values() for text in objections]
            raise SqlxflowError(
                f"A deferred run never writes to production, so nothing was run.\n{listed(lines)}"
                "Leave such actions out with --exclude, or select the tables that they change."
            )

    def _pointed(self, action: Action) -> Action:
        return _rewritten(action, self._to_production, lambda t: self._place(str(t)) or t)

    def _to_production(self, sql: str) -> str:
        for name in self._odd:
            if f"`{name}`" in sql:
                sql = sql.replace(f"`{name}`", f"`{self._place(name)}`")
        # Project code may have taken the backticks off a ref, or put it into a string.
        return _NAME.sub(lambda found: str(self._place(found[0]) or found[0]), sql)

    def _reading_ours(self, action: Action) -> Action:
        """In production a table's plain name is its ref, so here too it means the rebuilt one."""
        project = self.sides.review.project
        read = {str(target) for target, use in named_by(action, project) if use == "read"}
        if read.isdisjoint(self._rebuilt):
            return action
        # A table that is built later is read for its old rows, which are production's.
        later = set(downstream(self.sides.review, [action.name]))

        def ours(table: Mention) -> str | None:
            target = self._rebuilt.get(str(target_of(table.path, project)))
            return target.sql if target and str(target) not in later else None

        def reading(sql: str) -> str:
            return edited_text(sql, in_place_of(mentions(sql), ours))

        return _rewritten(action, reading, lambda target: target)

    def _place(self, name: str) -> Target | None:
        if target := self._elsewhere.get(name):
            self.read.add(target)
        return target


def _rewritten(
    action: Action, sql: Callable[[str], str], table: Callable[[Target], Target]
) -> Action:
    def within(value: Any) -> Any:
        if isinstance(value, Target):
            return table(value)
        if isinstance(value, Struct):
            fields = value.__struct_fields__
            return replace(value, **{key: within(getattr(value, key)) for key in fields})
        if isinstance(value, tuple):
            return tuple(map(within, value))
        return sql(value) if isinstance(value, str) else value

    return replace(action, **{key: within(getattr(action, key)) for key in _HOLDING_SQL})


def as_started(warehouse: Warehouse, starts: Collection[TableStart]) -> Warehouse:
    """Answer as the warehouse will once the clones are made, so that a plan changes nothing."""
    tables: dict[Target, Table | None] = {}
    sql: dict[Target, str] = {}
    for action, original, statements, _ in starts:
        if original:
            sql[action.target], tables[action.target] = original[0].sql, original[1]
        elif statements:
            tables[action.target] = None

    def rewrite(text: str) -> str:
        for target, other in sql.items():
            text = text.replace(target.sql, other)
        return text

    return cast(Warehouse, StandIns(warehouse, tables, rewrite))
