"""The views of INFORMATION_SCHEMA that projects read, with the columns that we can fill."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from sqlxflow.compiler.manifest import Target
from sqlxflow.googlesql.analyzer.catalog import Relation
from sqlxflow.googlesql.analyzer.literals import constant
from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.googlesql.scripts.reader import NamePath
from sqlxflow.googlesql.types import INT64, STRING, TIMESTAMP, Field, from_column, quote
from sqlxflow.local.warehouse.entries import TableEntry, held_as
from sqlxflow.local.warehouse.namespace import Namespace
from sqlxflow.metadata import PARTITION_IDS, PARTITION_TIME, Column, pseudocolumns

Rows = Iterator[tuple[Any, ...]]
_TABLE = "table_catalog table_schema table_name"
_TYPES = {
    **dict.fromkeys(("ordinal_position", "clustering_ordinal_position", "total_rows"), INT64),
    **dict.fromkeys(("row_count", "type"), INT64),
    "creation_time": TIMESTAMP,
}


def names_a_view(path: NamePath) -> bool:
    return path[-1] == "__TABLES__" or "INFORMATION_SCHEMA" in (part.upper() for part in path[:-1])


def relation(namespace: Namespace, path: NamePath) -> Relation:
    view = path[-1].upper()
    place = path[:-1] if view == "__TABLES__" else path[:-2]
    if view == "SCHEMATA":
        return _relation("catalog_name schema_name", _datasets(namespace, place))
    if view not in _VIEWS:
        raise Unsupported(f"INFORMATION_SCHEMA.{view}")
    if place and place[-1].lower().startswith("region-"):
        datasets = [Target(*names, "") for names in _datasets(namespace, place)]
    elif place or namespace.system["@@dataset_id"][0]:
        datasets = [namespace.dataset(place or (namespace.system["@@dataset_id"][0],))]
    else:
        raise Invalid(f"INFORMATION_SCHEMA.{view} must be qualified with a dataset or a region")
    names, rows_of = _VIEWS[view]
    rows = (
        (target.database, target.schema, target.name, *row)
        for dataset in datasets
        for target, entry in namespace.sources.tables(namespace.transaction, dataset, "").items()
        for row in rows_of(namespace, target, entry)
    )
    return _relation(names, rows)


def _relation(names: str, rows: Rows) -> Relation:
    fields = tuple(Field(name, _TYPES.get(name, STRING)) for name in names.split())

    def written(row: tuple[Any, ...]) -> str:
        pairs = zip(row, fields, strict=True)
        return f"({', '.join(constant(value, field.type).sql.text for value, field in pairs)})"

    values = ", ".join(map(written, rows))
    columns = ", ".join(f"CAST({quote(n)} AS {t.duckdb}) AS {quote(n)}" for n, t in fields)
    return Relation(
        f"(SELECT {columns} FROM (VALUES {values or written((None,) * len(fields))})"
        f" AS v({', '.join(quote(name) for name, _ in fields)}) WHERE {bool(values)})",
        fields,
    )


def _datasets(namespace: Namespace, place: NamePath) -> Iterator[tuple[str, str]]:
    project = ".".join(p for p in place if not p.lower().startswith("region-")) or namespace.project
    made = {
        k.target.schema for k in namespace.transaction.permanent() if k.target.database == project
    }
    return ((project, name) for name in sorted(made | namespace.sources.folder.datasets(project)))


def _yes(fact: object) -> str:
    return "YES" if fact else "NO"


def _tables(namespace: Namespace, target: Target, entry: TableEntry) -> Rows:
    kind = entry.table.kind
    label = "BASE TABLE" if kind == "table" else kind.replace("_", " ").upper()
    yield label, _yes(kind == "table"), "NO", datetime.fromtimestamp(entry.created, UTC)


def _views(namespace: Namespace, target: Target, entry: TableEntry) -> Rows:
    if entry.table.kind == "view":
        yield entry.table.query, None, "YES"


def _data_type(column: Column, entry: TableEntry) -> str:
    limits = entry.limits.get(column.name.lower()) if column in entry.table.columns else None
    return f"{from_column(column).type}" + (f"({', '.join(map(str, limits))})" if limits else "")


def _columns(namespace: Namespace, target: Target, entry: TableEntry) -> Rows:
    table = entry.table
    for position, column in enumerate(table.columns, 1):
        yield (
            *(column.name, position, _yes(column.mode == "NULLABLE"), _data_type(column, entry)),
            *("NO", "NO", _yes(table.partitioning and table.partitioning.column == column.name)),
            table.clustering.index(column.name) + 1 if column.name in table.clustering else None,
            entry.defaults.get(column.name.lower(), "NULL"),
        )
    for column in pseudocolumns(table)[:1]:
        yield column.name, None, "YES", column.type, "YES", "YES", "YES", None, "NULL"


def _field_paths(namespace: Namespace, target: Target, entry: TableEntry) -> Rows:
    def walk(path: NamePath, column: Column) -> Rows:
        yield path[0], ".".join(path), _data_type(column, entry), column.description or None
        for field in column.fields:
            yield from walk((*path, field.name), field)

    for column in entry.table.columns:
        yield from walk((column.name,), column)


def _constraints(namespace: Namespace, target: Target, entry: TableEntry) -> Rows:
    for name, kind in entry.constraints.items():
        yield target.database, target.schema, f"{target.name}.{name}", kind, "NO", "NO", "NO"


def _partitions(namespace: Namespace, target: Target, entry: TableEntry) -> Rows:
    if entry.is_view:
        return
    if not (partitioning := entry.table.partitioning):
        yield from namespace.transaction.fetch(f"SELECT NULL, count(*) FROM {held_as(target)}")
        return
    column = quote(partitioning.column or PARTITION_TIME.name)
    if partitioning.bounds:
        start, end, step = partitioning.bounds
        inside = f"{column} >= {start} AND {column} < {end}"
        name = f"CAST({column} - ({column} - {start}) % {step} AS VARCHAR)"
    else:
        inside = f"year({column}) BETWEEN 1960 AND 2159"
        name = f"strftime({column}, '{PARTITION_IDS[partitioning.unit]}')"
    yield from namespace.transaction.fetch(
        f"""SELECT CASE WHEN {column} IS NULL THEN '__NULL__' WHEN {inside} THEN {name}
        ELSE '__UNPARTITIONED__' END, count(*) FROM {held_as(target)} GROUP BY 1 ORDER BY 1"""
    )


def _summary(namespace: Namespace, target: Target, entry: TableEntry) -> Rows:
    if entry.is_view:
        yield 0, 2
    else:
        yield from namespace.transaction.fetch(f"SELECT count(*), 1 FROM {held_as(target)}")


_VIEWS = {
    "TABLES": (f"{_TABLE} table_type is_insertable_into is_typed creation_time", _tables),
    "VIEWS": (f"{_TABLE} view_definition check_option use_standard_sql", _views),
    "COLUMNS": (
        f"{_TABLE} column_name ordinal_position is_nullable data_type is_hidden is_system_defined"
        " is_partitioning_column clustering_ordinal_position column_default",
        _columns,
    ),
    "COLUMN_FIELD_PATHS": (f"{_TABLE} column_name field_path data_type description", _field_paths),
    "TABLE_CONSTRAINTS": (
        f"{_TABLE} constraint_catalog constraint_schema constraint_name constraint_type"
        " is_deferrable initially_deferred enforced",
        _constraints,
    ),
    "PARTITIONS": (f"{_TABLE} partition_id total_rows", _partitions),
    "__TABLES__": ("project_id dataset_id table_id row_count type", _summary),
}
