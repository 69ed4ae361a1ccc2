"""BigQuery's rules for stored values, which DuckDB's tables do not have.

A NULL array is stored as an empty one, an array holds no NULL, a REQUIRED field has a value, and
NUMERIC(p, s) and STRING(n) keep to their sizes.
"""

import time
from collections.abc import Callable, Iterable, Sequence

from sqlxflow.compiler.manifest import Target
from sqlxflow.googlesql.analyzer.values import text
from sqlxflow.googlesql.types import Type, from_column, quote
from sqlxflow.local.warehouse import ingestion
from sqlxflow.local.warehouse.database import Transaction
from sqlxflow.local.warehouse.entries import EntryKey, TableEntry, held_as, is_temporary
from sqlxflow.metadata import Column, Table


def new_entry(columns: Sequence[Column]) -> TableEntry:
    return TableEntry(Table(kind="table", columns=tuple(columns)), time.time())


def create(transaction: Transaction, target: Target, entry: TableEntry, query: str | None) -> None:
    """Make or replace a table. The query's columns are the entry's."""
    transaction.put(EntryKey("table", target), entry)
    head = f"CREATE OR REPLACE {'TEMP ' * is_temporary(target)}TABLE {held_as(target)}"
    if query is None:
        fields = (*entry.fields, *ingestion.hidden_fields(entry.table))
        columns = ", ".join(f"{quote(name)} {type_.duckdb}" for name, type_ in fields)
        transaction.fetch(f"{head} ({columns})")
    else:
        transaction.fetch(f"{head} AS {as_stored(query, entry.table.columns, entry.limits)}")
    for name, value in ingestion.defaults(entry.table).items():
        transaction.fetch(f"ALTER TABLE {held_as(target)} ALTER {name} SET DEFAULT ({value})")


def drop(transaction: Transaction, target: Target) -> None:
    transaction.put(EntryKey("table", target), None)
    transaction.fetch(f"DROP TABLE IF EXISTS {held_as(target)}")


def as_stored(query: str, columns: Sequence[Column], limits: dict[str, tuple[int, ...]]) -> str:
    items = ", ".join(f"{sql} AS {name}" for name, sql in _rewritten(columns, limits).items())
    return f"SELECT * REPLACE ({items}) FROM ({query})" if items else query


def aliased(values: Iterable[str], columns: Sequence[Column]) -> str:
    """Return a select list that gives the values the columns' names."""
    return ", ".join(f"{v} AS {quote(c.name)}" for v, c in zip(values, columns, strict=True))


def conform(transaction: Transaction, target: Target, entry: TableEntry) -> None:
    """Apply the rules to a table that DML has just changed."""
    # A file does not tell how long its partitions are.
    pseudo = ingestion.after_dml(entry.table, checks_boundary=not entry.source)
    for name, value in (_rewritten(entry.table.columns, entry.limits) | pseudo).items():
        differs = f"{name} IS DISTINCT FROM {value}"
        transaction.fetch(f"UPDATE {held_as(target)} SET {name} = {value} WHERE {differs}")


def reshaped(
    sql: str, found: Type | None, wanted: Type, convert: Callable[[str, Type, Type], str]
) -> str:
    """Return a value as another type. Fields match by name, and a missing one is NULL or empty."""
    if found == wanted:
        return sql
    if found is None:
        return f"CAST({'[]' if wanted.name == 'ARRAY' else 'NULL'} AS {wanted.duckdb})"
    if found.name == wanted.name == "ARRAY":
        element = reshaped("element", found.element, wanted.element, convert)
        return f"list_transform({sql}, lambda element: {element})"
    if found.name == wanted.name == "STRUCT":
        known = {name.lower(): type_ for name, type_ in found.fields}
        fields = {
            name: reshaped(f"({sql}).{quote(name)}", known.get(name.lower()), type_, convert)
            for name, type_ in wanted.fields
        }
        return _struct(sql, fields)
    return convert(sql, found, wanted)


def _struct(original: str, fields: dict[str, str]) -> str:
    packed = ", ".join(f"{quote(name)} := {value}" for name, value in fields.items())
    return f"CASE WHEN {original} IS NOT NULL THEN struct_pack({packed}) END"


def _rewritten(columns: Sequence[Column], limits: dict[str, tuple[int, ...]]) -> dict[str, str]:
    values = {quote(column.name): _stored_column(column, limits) for column in columns}
    return {name: value for name, value in values.items() if value != name}


def _stored_column(column: Column, limits: dict[str, tuple[int, ...]]) -> str:
    sql = _stored(quote(column.name), column, column.name)
    if not (limit := limits.get(column.name.lower())):
        return sql
    if column.type == "NUMERIC":
        precision, scale = (*limit, 0)[:2]
        sql = f"CAST(round({sql}, {scale}) AS DECIMAL(38,9))"
        too_large = f"abs({sql}) > {'9' * (precision - scale) or 0}.{'9' * scale}0"
    else:
        too_large = f"{'length' if column.type == 'STRING' else 'octet_length'}({sql}) > {limit[0]}"
    size = f"{column.type}({', '.join(map(str, limit))})"
    return _unless(too_large, f"Field {column.name}: a value does not fit {size}", sql)


def _stored(sql: str, column: Column, path: str) -> str:
    if column.mode == "REPEATED":
        element = _stored_fields("element", column, path)
        whole = sql if element == "element" else f"list_transform({sql}, lambda element: {element})"
        empty = f"CAST([] AS {from_column(column).type.duckdb})"
        message = f"Array cannot have a null element; error in writing field {path}"
        return _unless(f"len({sql}) > list_count({sql})", message, f"coalesce({whole}, {empty})")
    value = _stored_fields(sql, column, path)
    if column.mode == "REQUIRED":
        return _unless(f"{sql} IS NULL", f"Required field {path} cannot be null", value)
    return value


def _stored_fields(sql: str, column: Column, path: str) -> str:
    plain = {field.name: f"({sql}).{quote(field.name)}" for field in column.fields}
    stored = {f.name: _stored(plain[f.name], f, f"{path}.{f.name}") for f in column.fields}
    return sql if stored == plain else _struct(sql, stored)


def _unless(condition: str, message: str, value: str) -> str:
    return f"CASE WHEN {condition} THEN error({text(message)}) ELSE {value} END"
