"""What a name means at one place in a statement.

In `SELECT price AS p FROM items AS i ORDER BY p`, `i` is one of the scope's `sources`, `price` is
one of its `columns`, and `p` is one of its `aliases`, which only the later clauses see.
"""

from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from sqlxflow.googlesql.analyzer.catalog import Catalog
from sqlxflow.googlesql.analyzer.fragments import EMPTY, Fragment, compose, join
from sqlxflow.googlesql.analyzer.inspection import Inspection, unknown
from sqlxflow.googlesql.analyzer.traces import (
    Derivation,
    Trace,
    either,
    field_trace,
    known,
    opaque,
    struct_trace,
)
from sqlxflow.googlesql.analyzer.values import Value, struct, text
from sqlxflow.googlesql.errors import Invalid, InvalidForAnyType
from sqlxflow.googlesql.types import (
    JSON,
    REST,
    TIMESTAMP,
    UNKNOWN,
    Field,
    array_of,
    is_rest,
    may_hold,
    quote,
    struct_of,
)
from sqlxflow.ports import PermanentError

_MOST_LISTED = 12


class Named(NamedTuple):
    name: str
    value: Value


class Query(NamedTuple):
    sql: Fragment
    # Only a value's type, and a literal, mean anything outside the query.
    columns: Sequence[Named]
    # SELECT AS STRUCT or AS VALUE: the one column is the row.
    value_table: bool = False


def column_name(index: int, name: str) -> str:
    """Return a query's column as DuckDB knows it: unique, and legible in an error."""
    return quote(f"_{index}_{name}")


def select_list(columns: Sequence[Named]) -> Fragment:
    return join(
        ", ",
        (compose("{} AS {}", c.value.sql, column_name(n, c.name)) for n, c in enumerate(columns)),
    )


class FromItem(NamedTuple):
    """One item of a FROM clause."""

    name: str
    columns: Sequence[Named]
    # Makes the columns that `*` leaves out, which few queries name.
    hidden: Callable[[], Sequence[Named]] = tuple
    # The row of a value table.
    value: Value | None = None
    # The full name of a table with no alias, which may stand before its columns.
    path: tuple[str, ...] = ()
    # That name is written in one pair of backticks.
    is_quoted: bool = False

    def row(self) -> Value:
        return self.value or record(self.columns)


# `field_of` or `field_of_each`.
FieldReader = Callable[[Value, str], Value]


def fields_of(columns: Iterable[Named]) -> tuple[Field, ...]:
    return tuple(Field(name, value.type) for name, value in columns)


def record(fields: Sequence[Named]) -> Value:
    row = struct(struct_of(fields_of(fields)), [value for _, value in fields])
    return row.traced(struct_trace((name, value.trace) for name, value in fields))


def rest_of(inputs: Iterable[Trace | None] = ()) -> Named:
    """Return the columns of a query or a table of which an inspection can tell nothing."""
    return Named(REST.name, unknown(opaque(inputs)))


def members(value: Value) -> list[Named]:
    return [Named(f.name, value.member(index)) for index, f in enumerate(value.type.fields)]


def value_table(name: str, row: Value) -> FromItem:
    if row.type == UNKNOWN:
        return FromItem(name, [Named(REST.name, row)], value=row)
    columns = members(row) if row.type.name == "STRUCT" else [Named(name, row)]
    return FromItem(name, columns, value=row)


def field_of(value: Value, name: str) -> Value:
    if value.type == JSON:
        path = '$."' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'
        sql = compose("json_extract({}, {})", value.sql, text(path))
        return Value(sql, JSON, trace=field_trace(value.trace, name))
    if value.type == UNKNOWN:
        return unknown(field_trace(value.trace, name))
    if value.type.name != "STRUCT":
        raise InvalidForAnyType(f"Cannot access field {name} on a value with type {value.type}")
    for index, candidate in enumerate(value.type.fields):
        if candidate.name.lower() == name.lower():
            return value.member(index)
    if any(may_hold(candidate.name, name) for candidate in value.type.fields):
        return unknown(field_trace(value.trace, name))
    message = f"Field name {name} does not exist in {value.type}"
    raise InvalidForAnyType(message + nearest(name, value.type.fields))


def field_of_each(value: Value, name: str) -> Value:
    """Read a field as UNNEST does: `UNNEST(items.tags)` has every tag of every item."""
    if value.type.name != "ARRAY":
        return field_of(value, name)
    each = field_of(Value(Fragment("_each"), value.type.element), name)
    sql = compose("list_transform({}, lambda _each: {})", value.sql, each.sql)
    trace = field_trace(value.trace, name)
    if each.type.name == "ARRAY":
        return Value(compose("flatten({})", sql), each.type, trace=trace)
    return Value(sql, array_of(each.type), trace=trace)


def nearest(name: str, columns: Iterable[tuple[str, object]]) -> str:
    """Return words to append to an error, which offer the most similar column."""
    names = {each.lower(): each for each, _ in columns if not is_rest(each)}
    close = get_close_matches(name.lower(), names, n=1)
    return f"; Did you mean {names[close[0]]}?" if close else ""


def pick(columns: Sequence[Named], name: str) -> Value | None:
    """Return the column of that name, or one that an open table among the columns may have."""
    return _listed(columns, name) or _unlisted(columns, name)


def _unlisted(columns: Sequence[Named], name: str) -> Value | None:
    rests = [v.trace for rest, v in columns if rest.startswith("*") and may_hold(rest, name)]
    return unknown(field_trace(either(rests), name)) if rests else None


def _hidden(sources: Sequence[FromItem], name: str) -> Value | None:
    if not name.startswith("_"):
        return None
    return _listed([column for source in sources for column in source.hidden()], name)


def _listed(columns: Sequence[Named], name: str) -> Value | None:
    lowered = name.lower()
    found = [value for candidate, value in columns if candidate.lower() == lowered]
    if len(found) > 1 and any(value.sql.text != found[0].sql.text for value in found):
        raise InvalidForAnyType(f"Column name {name} is ambiguous")
    return found[0] if found else None


class Scope(Struct):
    catalog: Catalog
    parent: "Scope | None" = None
    # Table aliases are made from it, so the same subquery always gives the same text.
    depth: int = 0
    # If set, errors are recorded there instead of raised, and the SQL is of no use.
    inspection: Inspection | None = None
    sources: list[FromItem] = []
    # What `*` gives, and what a bare name may mean.
    columns: list[Named] = []
    # The SELECT list, in the clauses that see it.
    aliases: Sequence[Named] = ()
    # A function's arguments.
    arguments: Sequence[Named] = ()
    ctes: dict[str, Query] = {}
    windows: dict[str, exp.Window] = {}
    # Where FROM has an array, the keys of the order in which BigQuery gives the rows.
    positions: list[str] = []
    # The rows that PIVOT gives to the aggregate in hand.
    filter: Fragment = EMPTY
    # How many bodies of users' functions it lies in.
    calls: int = 0
    tables: int = 0
    # Running counts, which tell what an expression held.
    reads: int = 0
    aggregates: int = 0
    analytics: int = 0

    def inner(self) -> "Scope":
        return Scope(self.catalog, self, self.depth + 1, self.inspection, calls=self.calls)

    def beside(self) -> "Scope":
        """Return the scope of a subquery in FROM, which does not see the other items there."""
        return Scope(self.catalog, self.parent, self.depth + 1, self.inspection, calls=self.calls)

    def apart(self, arguments: Sequence[Named]) -> "Scope":
        """Return the scope of a function's body."""
        return replace(self.inner(), parent=None, arguments=arguments, calls=self.calls + 1)

    def reject(self, error: PermanentError) -> None:
        """Raise the error, unless an inspection records it. Then the caller goes on."""
        if self.inspection is None:
            raise error
        self.inspection.note(error)

    def now(self) -> Value:
        """DuckDB's own clock stands still for a whole transaction, so the caller's comes first."""
        return self.catalog.variable("@@now") or Value(Fragment("now()"), TIMESTAMP)

    def new_alias(self) -> str:
        self.tables += 1
        return f"_t{self.depth}_{self.tables}"

    def add(self, source: FromItem) -> None:
        other = self.source(source.name) if source.name else None
        if other and not (other.path and source.path and other.path != source.path):
            raise Invalid(f"Duplicate table alias {source.name} in the same FROM clause")
        self.sources.append(source)
        self.columns.extend(source.columns)

    def source(self, name: str) -> FromItem | None:
        lowered = name.lower()
        for source in self.sources:
            if source.name.lower() == lowered:
                return source
        return None

    def cte(self, name: str) -> Query | None:
        return self.ctes.get(name.lower()) or (self.parent.cte(name) if self.parent else None)

    def resolve(self, path: Sequence[str], read: FieldReader = field_of) -> Value:
        value = self.find(path, read)
        if value is None:
            tables = [(source.name, None) for source in self.sources if len(path) > 1]
            hint = nearest(path[0], (*self.columns, *self.aliases, *self.arguments, *tables))
            names = dict.fromkeys(name for name, _ in (*self.columns, *self.arguments) if name)
            if not hint and self.inspection and 0 < len(names) <= _MOST_LISTED and not tables:
                hint = f"; The columns here are {', '.join(names)}"
            raise InvalidForAnyType(f"Unrecognized name: {path[0]}{hint}")
        return value

    def find(self, path: Sequence[str], read: FieldReader = field_of) -> Value | None:
        value, used = self._head(path)
        if value is None:
            return None
        for name in path[used:]:
            value = read(value, name)
        return value

    def _head(self, path: Sequence[str]) -> tuple[Value | None, int]:
        """Return what the path starts with, and how many of its names that took."""
        name = path[0]
        alias = _listed(self.aliases, name) if self.aliases else None
        if alias and (len(path) == 1 or not self.source(name)):
            return self._unless_shadowing(alias, name), 1
        if found := self._in_source(path):
            self.reads += 1
            return found
        if column := _listed(self.columns, name) or _hidden(self.sources, name):
            self.reads += 1
            return column, 1
        if self.inspection and (column := _unlisted(self.columns, name)):
            return self._open_or_outer(column, path)
        return self._outer(path)

    def _outer(self, path: Sequence[str]) -> tuple[Value | None, int]:
        if argument := pick(self.arguments, path[0]):
            return argument, 1
        if self.parent:
            return self.parent._head(path)
        return self.catalog.variable(path[0].lower()), 1

    def _in_source(self, path: Sequence[str]) -> tuple[Value | None, int] | None:
        """Resolve a path that starts with an item of FROM: `t.a`, or `project.dataset.t`.a."""
        source, used = self.source(path[0]), 1
        for each in self.sources if len(path) > 2 else ():
            if len(each.path) > 1 and tuple(path[: len(each.path)]) == each.path:
                source, used = each, len(each.path)
        if source is None:
            return None
        # The bare name of a table with no alias means its column of that name, where it has one.
        if len(path) == 1 and source.path and pick(source.columns, path[0]):
            if self.inspection and not source.is_quoted and _listed(source.columns, path[0]):
                raise InvalidForAnyType(
                    f"On BigQuery {path[0]} is the table's whole row here, and not its column"
                    " of that name; Give the table an alias"
                )
            return pick(self.columns, path[0]), 1
        if len(path) == used or source.value:
            return source.row(), used
        name = path[used]
        column = _hidden([source], name) or pick(source.columns, name)
        if column is None and source.path and used == 1 and pick(source.columns, path[0]):
            return pick(self.columns, path[0]), 1
        if column is None:
            hint = nearest(name, source.columns)
            raise InvalidForAnyType(f"Name {name} not found inside {source.name}{hint}")
        return column, used + 1

    def _unless_shadowing(self, alias: Value, name: str) -> Value:
        """An inspection does not rely on the type of a name that is both an alias and a column."""
        for other, value in self.columns if self.inspection else ():
            if value.type != alias.type and (other.lower() == name.lower() or is_rest(other)):
                return unknown(alias.trace)
        return alias

    def _open_or_outer(self, column: Value, path: Sequence[str]) -> tuple[Value, int]:
        """Resolve a name that an open table may have, unless it means something further out."""
        self.reads += 1
        try:
            outer, used = self._outer(path)
        except Invalid:
            if self.names_source(path[0]) and len(path) > 1:
                raise
            return column, 1
        if outer is None:
            return column, 1
        if self.names_source(path[0]):
            return outer, used
        # Where both are guesses, the nearer table is the likelier.
        guessed = outer.trace and outer.trace.step is Derivation.FIELD and outer.type == UNKNOWN
        return unknown(
            Trace(Derivation.OPAQUE, path[0], known([(column if guessed else outer).trace]))
        ), used

    def names_source(self, name: str) -> bool:
        """Whether this FROM clause, or that of a query around it, has an item of the name."""
        return bool(self.source(name) or (self.parent and self.parent.names_source(name)))
