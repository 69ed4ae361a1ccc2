"""Which columns hold values that come from a protected column, through any number of steps."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any

from msgspec.structs import replace

from sqlxflow.check.checker import Checker
from sqlxflow.check.lineage import Lineage
from sqlxflow.check.results import CheckedProject
from sqlxflow.compiler.cycles import reachable
from sqlxflow.compiler.manifest import Action, Manifest, Statements, Target
from sqlxflow.facts.project import facts_of, named_by
from sqlxflow.googlesql.analyzer.traces import ColumnRef
from sqlxflow.metadata import Table, column_paths
from sqlxflow.ports import Mapper, PermanentError, Warehouse, described
from sqlxflow.review.comparison import HIDDEN
from sqlxflow.script.columns import Path
from sqlxflow.script.layout import at_line

Describe = Callable[[Target], Table | None]


class TaggedValues:
    """Of the tables upstream of `start`, by one version of the code.

    `describe` raises `PermanentError` for a table that the account may not see. In doubt, a value
    counts as tagged.
    """

    def __init__(
        self, manifest: Manifest, start: Iterable[Target], describe: Describe, each: Mapper = map
    ) -> None:
        self._manifest, self._describe = manifest, describe
        # Of each table: its protected paths, where () stands for all, and the tables that feed it.
        self._tagged: dict[str, list[Path]] = {}
        self._inputs: dict[str, list[Target]] = {}
        self._tables: dict[str, Table | None] = {}
        self._foreign_views: dict[str, Action] = {}
        level = list(dict.fromkeys(start))
        while level:
            for target, (table, is_seen) in zip(level, each(self._look, level), strict=True):
                self._take(target, table, is_seen)
            fed_by = (other for target in level for other in self._inputs[str(target)])
            level = [other for other in dict.fromkeys(fed_by) if str(other) not in self._inputs]

    def __bool__(self) -> bool:
        return any(self._tagged.values())

    def holds(self, table: Target, path: Path) -> bool:
        if not self._reaches_tag(str(table)):
            return False
        for column in reachable([ColumnRef(str(table), path)], lambda c: self._lineage.upstream(c)):
            own = self._tagged.get(column.table, ())
            if any(_overlap(column.path, each) for each in own) or column.table in self._doubtful:
                return True
        return False

    def _look(self, target: Target) -> tuple[Table | None, bool]:
        try:
            return self._describe(target), True
        except PermanentError:
            return None, False

    def _take(self, target: Target, table: Table | None, is_seen: bool) -> None:
        name, facts, actions = str(target), facts_of(self._manifest), self._manifest.actions
        builders = [actions[each] for each in self._writers.get(name, ())]
        stated = actions[name].columns if name in actions else ()
        self._tables[name] = table
        self._tagged[name] = [doc.path for doc in stated if doc.policy_tags]
        fields = column_paths(table.columns) if table else ()
        self._tagged[name] += (path for path, c in fields if c.policy_tags or c.governed)
        self._tagged[name] += [()] * (not is_seen)
        reads = [read for action in builders for read in facts.of(action).reads]
        # A routine of the project may read a table too.
        parents = (actions[p] for action in builders for p in facts.parents(action.name))
        reads += (parent.target for parent in parents if parent.kind != "assertion")
        if table and table.query and not builders:
            query = at_line(table.query, 1)
            view = Action(target=target, kind="view", file="", statements=Statements(query=query))
            self._foreign_views[name] = view
            reads = [read for read, use in named_by(view, target.database) if use == "read"]
        self._inputs[name] = reads

    @cached_property
    def _writers(self) -> dict[str, list[str]]:
        facts, found = facts_of(self._manifest), dict[str, list[str]]()
        for name, action in self._manifest.actions.items():
            for table in facts.writes(name) if action.kind != "declaration" else ():
                found.setdefault(table, []).append(name)
            for target, use in facts.of(action).named if action.kind == "operations" else ():
                if use == "create" and name not in found.setdefault(str(target), []):
                    found[str(target)].append(name)
        return found

    def _reaches_tag(self, name: str) -> bool:
        upstream = reachable([name], lambda each: map(str, self._inputs.get(each, ())))
        return any(map(self._tagged.get, upstream))

    @cached_property
    def _checked(self) -> CheckedProject:
        actions = self._manifest.actions | self._foreign_views
        writers = {writer for name in self._inputs for writer in self._writers.get(name, ())}
        manifest = replace(self._manifest, actions=actions, tests=())
        checker = Checker(lambda target: self._tables.get(str(target)))
        return checker.check(manifest, writers | self._foreign_views.keys())

    @cached_property
    def _lineage(self) -> Lineage:
        return Lineage(self._checked)

    @cached_property
    def _doubtful(self) -> set[str]:
        """The tables below a tag, of which the analyzer cannot follow some writer's columns."""
        facts, outcomes = facts_of(self._manifest), self._checked.actions

        def is_followed(name: str, writer: str) -> bool:
            outcome, action = outcomes.get(writer), self._manifest.actions.get(writer)
            if not outcome or not outcome.is_complete or outcome.errors:
                return False
            # Lineage ends at a routine, and at dynamic SQL.
            own = action and writer not in self._foreign_views and facts.of(action)
            dynamic = own and (own.calls or any(not change.path for change in own.changes))
            return name in outcome.writes and not dynamic

        return {
            name
            for name, inputs in self._inputs.items()
            for writer in ([name] if name in self._foreign_views else self._writers.get(name, ()))
            if not is_followed(name, writer)
            and any(self._reaches_tag(str(other)) for other in inputs if str(other) != name)
        }


def without_tagged(
    rows: list[dict[str, Any]], manifest: Manifest, assertion: str, warehouse: Warehouse
) -> list[dict[str, Any]]:
    """Hide what comes from a tagged column in the rows that an assertion found."""
    # Lineage follows no column into an assertion.
    view = replace(manifest.actions[assertion], kind="view", check=None)
    manifest = replace(manifest, actions=manifest.actions | {assertion: view})
    tagged = TaggedValues(manifest, [view.target], partial(described, warehouse))
    hidden = {name: HIDDEN for name in rows[0] if tagged.holds(view.target, (name,))}
    return [row | hidden for row in rows]


def _overlap(one: Path, other: Path) -> bool:
    return all(a.lower() == b.lower() for a, b in zip(one, other, strict=False))
