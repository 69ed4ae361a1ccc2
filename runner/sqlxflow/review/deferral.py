"""A deferred run: the selected actions under the review's names, reading the rest in production.

It is an ordinary run of a manifest whose refs have been pointed elsewhere, so the scheduler knows
nothing of it.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Action, Manifest, Target
from sqlxflow.facts.edits import edited_text, in_place_of
from sqlxflow.facts.mentions import Mention, mentions
from sqlxflow.facts.project import named_by, target_of
from sqlxflow.review.guard import Guard, listed
from sqlxflow.review.sides import Sides
from sqlxflow.selection import downstream

_NAME = re.compile(r"[\w:-]+(?:\.[\w:-]+)+")
_HOLDING_SQL = (
    *("statements", "incremental", "incremental_where", "check"),
    *("update_partition_filter", "incremental_predicates"),
)


class Deferral:
    def __init__(self, sides: Sides, chosen: Collection[str]) -> None:
        """Raises if an action could change production."""
        self.sides = sides
        actions = sides.review.actions
        running = [name for name in chosen if not actions[name].disabled]
        left = sides.counterparts.keys() - running
        self._elsewhere = {name: sides.counterparts[name].target for name in left}
        self._odd = [name for name in left if not _NAME.fullmatch(name)]
        # Production's tables that the run reads or clones.
        self.read: set[Target] = set()
        self._running = {name: self._pointed(actions[name]) for name in running}
        self.read.update(t for action, t in self.tables() if action.kind == "incremental")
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

    def tables(self) -> Iterator[tuple[Action, Target]]:
        """Each action that leaves a table or a view, with the name that it has in production."""
        for name, action in self._running.items():
            other = self.sides.counterparts.get(name)
            if other and action.leaves_table and action.kind != "assertion" and not action.errors:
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
