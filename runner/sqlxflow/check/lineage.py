"""Where a column comes from, and what it feeds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from sqlxflow.check.results import OPEN, CheckedProject
from sqlxflow.compiler.errors import SqlxflowError, suggestion
from sqlxflow.googlesql.analyzer.inspection import Write
from sqlxflow.googlesql.analyzer.traces import ColumnRef, Path, Trace, origins, struct_trace
from sqlxflow.googlesql.types import UNKNOWN, Type, first_missing, is_rest, struct_of
from sqlxflow.selection import some_of

# BigQuery's limit on nesting. Without it, a table that reads its own fields could have no end.
_DEEPEST_PATH = 16


class Reader(NamedTuple):
    """An action that reads a column without passing it on."""

    action: str
    # Of filter, join, group, sort and assert.
    roles: tuple[str, ...]


class Lineage:
    def __init__(self, checked: CheckedProject) -> None:
        self._checked = checked
        self._writes: dict[str, list[Write]] = defaultdict(list)
        self._writers: dict[str, list[str]] = defaultdict(list)
        for name, outcome in checked.actions.items():
            for table, writes in outcome.writes.items():
                if not self._is_assertion(table):
                    self._writes[table] += writes
                    self._writers[table].append(name)
        self._rows = {table: struct_trace(writes) for table, writes in self._writes.items()}

    def find(self, words: str) -> ColumnRef:
        """Find the column that a person means by TABLE.COLUMN, where TABLE may be a name's end."""
        checked, parts = self._checked, words.replace("`", "").split(".")
        tables = [
            *dict.fromkeys(
                [*checked.tables, *checked.manifest.actions, *checked.sources_without_schema]
            )
        ]
        for cut in range(len(parts) - 1, 0, -1):
            ending = ".".join(parts[:cut])
            found = [name for name in tables if f".{name}".endswith(f".{ending}")]
            if len(found) > 1:
                raise SqlxflowError(f'"{ending}" could be {some_of(found)}. Give its dataset too.')
            if found:
                return self._existing(found[0], tuple(parts[cut:]))
        if len(parts) < 2:
            raise SqlxflowError(f'Give a table and a column, as in "{words}.id".')
        hint = suggestion(parts[-2], (name.rpartition(".")[2] for name in tables))
        raise SqlxflowError(f'No table is named "{".".join(parts[:-1])}".{hint}')

    def type_of(self, column: ColumnRef) -> Type:
        return self._resolved(column)[1]

    def upstream(self, column: ColumnRef) -> list[ColumnRef]:
        """Return the columns that one is computed from directly."""
        row = self._rows.get(column.table)
        found = (self._spelled(*origin) for origin in (origins(row, column.path) if row else ()))
        return [each for each in dict.fromkeys(found) if each != column]

    def downstream(self, column: ColumnRef) -> list[ColumnRef]:
        """Return the columns that are computed directly from one."""
        head = column.path[0].lower() if column.path else ""
        found = (
            self._spelled(table, path)
            for table, write, heads in self._writes_from[column.table]
            if not head or head in heads or "" in heads
            for path in self._fed(column, table, write)
        )
        return [each for each in dict.fromkeys(found) if each != column]

    def readers(self, column: ColumnRef) -> list[Reader]:
        roles: dict[str, dict[str, None]] = defaultdict(dict)
        for action, role, origin in self._uses_of[column.table]:
            if _overlap(origin, column):
                roles[action][role] = None
        return [Reader(action, tuple(found)) for action, found in roles.items()]

    def actions_reached(self, table: str, columns: Iterable[str]) -> list[str]:
        """Return, upstream first, the actions that read the columns or any computed from them.

        An action that filters or joins on one counts. Those after it count only if they read such
        a column too, though their rows may change in any case.
        """
        waiting = [ColumnRef(table, tuple(name.split("."))) for name in columns]
        seen, reached = set(waiting), set[str]()
        for column in waiting:
            reached.update(reader.action for reader in self.readers(column))
            for fed in self.downstream(column):
                reached.update(self._writers[fed.table])
                if fed not in seen:
                    seen.add(fed)
                    waiting.append(fed)
        return [name for name in self._checked.actions if name in reached and name != table]

    @cached_property
    def _writes_from(self) -> dict[str, list[tuple[str, Write, set[str]]]]:
        """Each write comes with the columns that it reads there, and "" for a whole row."""
        found = defaultdict(list)
        for table, writes in self._writes.items():
            for write in writes:
                heads = defaultdict(set)
                for source, path in origins(write.trace):
                    heads[source].add(path[0].lower() if path else "")
                for source, read in heads.items():
                    found[source].append((table, write, read))
        return found

    @cached_property
    def _uses_of(self) -> dict[str, list[tuple[str, str, ColumnRef]]]:
        found = defaultdict(list)
        for name, outcome in self._checked.actions.items():
            uses: list[tuple[str, Trace]] = list(outcome.uses)
            if self._is_assertion(name):
                # A built-in one shows whole rows, and tests only what it filters or groups on.
                shown = (
                    ()
                    if self._checked.manifest.actions[name].check
                    else outcome.writes.get(name, ())
                )
                uses = [("assert", trace) for _, trace in (*uses, *shown)]
            for role, trace in uses:
                for origin in origins(trace):
                    found[origin.table].append((name, role, origin))
        return found

    def _is_assertion(self, name: str) -> bool:
        action = self._checked.manifest.actions.get(name)
        return action is not None and action.kind == "assertion"

    def _fed(self, column: ColumnRef, table: str, write: Write) -> Iterator[Path]:
        """Yield the narrowest paths in a table at which a write puts the column."""
        hits = [origin for origin in origins(write.trace) if _overlap(origin, column)]
        own = () if is_rest(write.column) else (write.column,)
        row = self._rows[table]
        assert row
        for origin in hits:
            # The write may copy a whole row or struct, with the column inside it.
            inside = column.path[len(origin.path) :]
            if inside and any(_same(each, column) for each in origins(row, own + inside)):
                yield own + inside
            elif own:
                yield from self._narrowed(column, ColumnRef(table, own), row)
            elif origin.path or not column.path:
                yield ()

    def _narrowed(self, column: ColumnRef, place: ColumnRef, row: Trace) -> Iterator[Path]:
        fields = self.type_of(place).item.fields
        inner = [ColumnRef(place.table, (*place.path, name)) for name, _ in fields]
        fed = [each for each in inner if any(_overlap(o, column) for o in origins(row, each.path))]
        if (
            not fed
            or len(fed) == len(inner)
            or any(is_rest(name) or not name for name, _ in fields)
        ):
            yield place.path
        else:
            for each in fed:
                yield from self._narrowed(column, each, row)

    def _spelled(self, table: str, path: Path) -> ColumnRef:
        return ColumnRef(table, self._resolved(ColumnRef(table, path[:_DEEPEST_PATH]))[0])

    def _resolved(self, column: ColumnRef) -> tuple[Path, Type]:
        """Return the path as the table spells it, and the type there."""
        type_, path = struct_of(self._checked.tables.get(column.table, OPEN)), []
        for name in column.path:
            same = (field for field in type_.item.fields if field.name.lower() == name.lower())
            spelled, type_ = next(same, (name.lower(), UNKNOWN))
            path.append(spelled)
        return tuple(path), type_ if path else UNKNOWN

    def _existing(self, table: str, path: Path) -> ColumnRef:
        if missing := first_missing(struct_of(self._checked.tables.get(table, OPEN)), path):
            hint = suggestion(missing[0], (field.name for field in missing[1].fields))
            raise SqlxflowError(f'{table} has no column "{".".join(path)}".{hint}')
        return self._spelled(table, path)


def _overlap(origin: ColumnRef, column: ColumnRef) -> bool:
    """Whether one is the other, or lies inside it."""
    pairs = zip(origin.path, column.path, strict=False)
    return origin.table == column.table and all(a.lower() == b.lower() for a, b in pairs)


def _same(origin: ColumnRef, column: ColumnRef) -> bool:
    return len(origin.path) == len(column.path) and _overlap(origin, column)
