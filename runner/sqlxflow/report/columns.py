"""The columns of the page, inferred or described, with what `lineage` says of each."""

from collections.abc import Iterator
from typing import Any

from sqlxflow.check.lineage import Lineage
from sqlxflow.check.results import OPEN, CheckedProject, Fields
from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.googlesql.analyzer.traces import ColumnRef, origins
from sqlxflow.googlesql.types import UNKNOWN, is_rest

Json = dict[str, Any]


def columns_of(manifest: Manifest, checked: CheckedProject | None) -> list[Json]:
    """Columns name each other by their places, and a table by its action's or else in words."""
    numbers = {name: number for number, name in enumerate(manifest.actions)}
    places: dict[tuple[str, str], int] = {}
    columns: list[tuple[ColumnRef, Json]] = []

    def place_of(column: ColumnRef, type_: str = "") -> int:
        name = ".".join(column.path) or "*"
        key = column.table, name.lower()
        if key not in places:
            places[key] = len(columns)
            entry = {"table": numbers.get(column.table, column.table), "name": name}
            columns.append((column, entry | ({"type": type_} if type_ else {})))
        return places[key]

    for name, action in manifest.actions.items():
        fields = checked.tables.get(name, ()) if checked and not action.check else ()
        for path, type_ in _paths(fields):
            place_of(ColumnRef(name, path), type_)
        for doc in action.columns:
            columns[place_of(ColumnRef(name, doc.path))][1]["description"] = doc.description
    if checked:
        lineage = Lineage(checked)
        for column in _used(checked):
            place_of(column)
        # The list grows, as readers reveal the columns of open tables.
        for column, entry in columns:
            links = {
                "from": [place_of(each) for each in lineage.upstream(column)],
                "feeds": [place_of(each) for each in lineage.downstream(column)],
                "readers": [(numbers[name], roles) for name, roles in lineage.readers(column)],
            }
            entry |= {way: found for way, found in links.items() if found}
    return [entry for _, entry in columns]


def is_partial(action: Action, checked: CheckedProject | None) -> bool:
    """Tell whether its table may have columns that the page does not list."""
    if action.kind == "assertion" or (action.kind == "operations" and not action.has_output):
        return False
    fields = checked.tables.get(action.name, OPEN) if checked else OPEN
    return any(is_rest(name) for name, _ in fields)


def _used(checked: CheckedProject) -> Iterator[ColumnRef]:
    """A column of an open table may be named only in a filter, a join or an assertion."""
    for outcome in checked.actions.values():
        written = (write for writes in outcome.writes.values() for write in writes)
        for _, trace in (*outcome.uses, *written):
            for table, path in origins(trace):
                is_open = any(is_rest(name) for name, _ in checked.tables.get(table, OPEN))
                if path and is_open:
                    yield ColumnRef(table, tuple(name.lower() for name in path))


def _paths(fields: Fields, parent: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    for name, type_ in fields:
        inner = type_.element if type_.name == "ARRAY" else type_
        if is_rest(name):
            yield from () if parent else [((), "any other column")]
        elif name:
            # The fields follow, each on a line of its own.
            shown = inner.name if inner == type_ else f"ARRAY<{inner.name}>"
            yield (*parent, name), "" if type_ == UNKNOWN else shown
            yield from _paths(inner.fields, (*parent, name))
