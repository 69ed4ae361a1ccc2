"""Lays a patch over a table's metadata."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from sqlxflow.compiler.manifest import ColumnDoc, Target
from sqlxflow.googlesql.types import quote
from sqlxflow.local.warehouse import storage
from sqlxflow.local.warehouse.database import Transaction
from sqlxflow.local.warehouse.entries import EntryKey, TableEntry, held_as
from sqlxflow.metadata import Column, MetadataPatch
from sqlxflow.script.columns import named


def only_annotates(patch: MetadataPatch) -> bool:
    return not patch.new_fields and patch.require_partition_filter is None


def patched(old: TableEntry, patch: MetadataPatch) -> TableEntry:
    columns = old.table.columns
    for path, field in patch.new_fields:
        if not path:
            columns = _with_field(field, Column("", "STRUCT", fields=columns)).fields
        columns = _changed(columns, path, partial(_with_field, field))
    for doc in patch.columns:
        columns = _changed(columns, doc.path, partial(_documented, doc))
    options = ("partition_expiration_days", "require_partition_filter", "clustering")
    given = {name: value for name in options if (value := getattr(patch, name)) is not None}
    given["description"] = patch.described(old.table)
    table = replace(old.table, columns=columns, labels=old.table.labels | patch.labels, **given)
    return replace(old, table=table)


def apply(transaction: Transaction, target: Target, patch: MetadataPatch) -> None:
    if not (old := transaction.table(target)) or (new := patched(old, patch)) == old:
        return
    transaction.put(EntryKey("table", target), new)
    types = dict(old.fields)
    for name, type_ in new.fields:
        if types.get(name) == type_ or new.is_view:
            continue
        alter, column = f"ALTER TABLE {held_as(target)}", quote(name)
        if name not in types:
            transaction.fetch(f"{alter} ADD COLUMN {column} {type_.duckdb}")
        value = storage.reshaped(column, types.get(name), type_, lambda sql, *_: sql)
        transaction.fetch(f"{alter} ALTER COLUMN {column} TYPE {type_.duckdb} USING {value}")


def _changed(
    columns: tuple[Column, ...], path: tuple[str, ...], change: Callable[[Column], Column]
) -> tuple[Column, ...]:
    if not path or not (old := named(columns, path[0])):
        return columns
    new = replace(old, fields=_changed(old.fields, path[1:], change)) if path[1:] else change(old)
    return tuple(new if column is old else column for column in columns)


def _with_field(field: Column, parent: Column) -> Column:
    if parent.type != "STRUCT" or named(parent.fields, field.name):
        return parent
    return replace(parent, fields=(*parent.fields, field))


def _documented(doc: ColumnDoc, column: Column) -> Column:
    return replace(
        column,
        description=doc.description or column.description,
        policy_tags=doc.policy_tags or column.policy_tags,
    )
