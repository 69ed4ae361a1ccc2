"""How a value was computed from the columns of tables. Only an inspection records it."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from sqlxflow.googlesql.types import is_rest, may_hold

Path = tuple[str, ...]


class Derivation(Enum):
    # A row of the table `label`.
    TABLE = auto()
    # The field or column `label` of its one carried value.
    FIELD = auto()
    # The column `label` of an item of FROM, or that item's whole row.
    READ = auto()
    # A name in an expression, as `label` spells it.
    MENTION = auto()
    # It carries its fields, each a MEMBER with the field's name.
    STRUCT = auto()
    MEMBER = auto()
    # A function of one row.
    SCALAR = auto()
    # An aggregate, a subquery, or an unknown function, which may be an aggregate.
    OPAQUE = auto()


class Trace(Struct, eq=False):
    """An array has the trace of its elements."""

    step: Derivation
    label: str = ""
    # In IF(a, b, c) the result is b or c, fields and all: they are carried, and a is an input.
    carried: tuple["Trace", ...] = ()
    inputs: tuple["Trace", ...] = ()
    line: int = 0


class ColumnRef(NamedTuple):
    table: str
    # A column and fields inside it. It is empty for a whole row, or all columns of an open table.
    path: Path

    def __str__(self) -> str:
        return f"{self.table}.{'.'.join(self.path) or '*'}"


def known(traces: Iterable[Trace | None]) -> tuple[Trace, ...]:
    """Leave out those of values that have none."""
    return tuple(filter(None, traces))


def opaque(inputs: Iterable[Trace | None]) -> Trace:
    """Return the trace of a value of which only the inputs are known."""
    return Trace(Derivation.OPAQUE, "", (), known(inputs))


def field_trace(row: Trace | None, name: str) -> Trace | None:
    return row and Trace(Derivation.FIELD, name, (row,))


def read_trace(column: Trace | None, name: str) -> Trace | None:
    return column and Trace(Derivation.READ, name, (column,))


def either(traces: Iterable[Trace | None]) -> Trace | None:
    """Return the trace of a value that is one of several."""
    found = known(traces)
    return Trace(Derivation.SCALAR, "", found) if len(found) > 1 else next(iter(found), None)


def struct_trace(fields: Iterable[tuple[str, Trace | None]]) -> Trace | None:
    members = tuple(Trace(Derivation.MEMBER, name, (trace,)) for name, trace in fields if trace)
    return Trace(Derivation.STRUCT, "", members) if members else None


def origins(trace: Trace, path: Path = ()) -> list[ColumnRef]:
    """Return the tables' columns that a value, or the field at `path` in it, comes from."""
    found: dict[ColumnRef, None] = {}
    seen: set[tuple[Trace, Path]] = set()
    waiting = [(trace, path)]
    while waiting:
        item = waiting.pop()
        if item not in seen:
            seen.add(item)
            if item[0].step is Derivation.TABLE:
                found[ColumnRef(item[0].label, item[1])] = None
            waiting += reversed(list(_below(*item)))
    return list(found)


def _below(trace: Trace, path: Path) -> Iterator[tuple[Trace, Path]]:
    carried = trace.carried
    if trace.step is Derivation.FIELD and not is_rest(trace.label):
        path = (trace.label, *path)
    elif trace.step is Derivation.STRUCT and path:
        if named := tuple(each for each in carried if each.label.lower() == path[0].lower()):
            carried, path = named, path[1:]
        else:
            carried = tuple(each for each in carried if may_hold(each.label, path[0]))
    yield from ((each, path) for each in carried)
    yield from ((each, ()) for each in trace.inputs)
