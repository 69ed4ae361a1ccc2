"""CREATE of tables, views and datasets."""

import re
import time

from msgspec.structs import replace
from sqlglot import exp

from sqlxflow.compiler.manifest import Target
from sqlxflow.googlesql import layout
from sqlxflow.googlesql.analyzer.catalog import Relation
from sqlxflow.googlesql.analyzer.fragments import Fragment
from sqlxflow.googlesql.analyzer.translate import translate_expression
from sqlxflow.googlesql.analyzer.values import Value
from sqlxflow.googlesql.errors import Invalid
from sqlxflow.googlesql.scripts.ddl import CreateSchema, CreateTable
from sqlxflow.googlesql.syntax import parse_expression
from sqlxflow.googlesql.types import Field, quote
from sqlxflow.local.warehouse import storage
from sqlxflow.local.warehouse.columns import (
    check_names,
    column_of,
    columns_of,
    with_column_options,
    with_options,
)
from sqlxflow.local.warehouse.entries import (
    SESSION,
    Dataset,
    EntryKey,
    TableEntry,
    held_as,
    is_temporary,
)
from sqlxflow.local.warehouse.partition_filter import aggregates
from sqlxflow.local.warehouse.scope import StatementCatalog
from sqlxflow.local.warehouse.session import Session
from sqlxflow.metadata import Table, by_ingestion_time


def create_schema(create: CreateSchema, session: Session) -> None:
    key = EntryKey("dataset", session.dataset(create.head.path))
    if create.head.goes_ahead(session.transaction.get(key), f"Dataset {key.target}"):
        session.define(key)
        session.transaction.put(key, Dataset())


def create_table(create: CreateTable, session: Session) -> None:
    target = target_of(create, session)
    old = session.find(target) if create.head.if_absent else session.transaction.table(target)
    # The table that LOAD DATA is to fill must get this statement's types, not its file's.
    if old and old.source and not old.file_format and session.sources.is_stand_in(target):
        old = None
    if not create.head.goes_ahead(old, f"Table {target}"):
        return
    entry, rows = (
        _view(create, session, target) if "view" in create.kind else _table(create, session)
    )
    entry = replace(entry, table=laid_out(create, session, entry.table))
    if create.query and by_ingestion_time(entry.table):
        raise Invalid(
            "A table that is partitioned by ingestion time cannot be made from a query."
            " Create it with a list of columns, then INSERT."
        )
    # A table loaded from a file gives way to any that SQL makes.
    if old and (old.file_format or not old.source):
        check_replaceable(target, old.table, entry.table)
    session.define(EntryKey("table", target))
    if entry.is_view:
        session.transaction.put(EntryKey("table", target), entry)
        return
    if rows and session.dry:
        rows = f"SELECT * FROM ({rows}) LIMIT 0"
    storage.create(session.transaction, target, entry, rows)
    for name, default in entry.defaults.items():
        set_default(session, target, entry, name, default)


def target_of(create: CreateTable, session: Session) -> Target:
    path = create.head.path
    if create.head.temporary and path[:-1] not in ((), (SESSION,)):
        raise Invalid("Temporary tables may not be qualified")
    target = Target("", SESSION, path[-1]) if create.head.temporary else session.qualify(path)
    if is_temporary(target) and not create.head.temporary:
        raise Invalid(f"Only a temporary table can be created in {SESSION}")
    if re.search(r"[*/\\@]", target.name) or not target.name:
        raise Invalid(f'Invalid table ID "{target.name}"')
    return target


def _view(create: CreateTable, session: Session, target: Target) -> tuple[TableEntry, None]:
    assert create.query
    names = tuple(column.name for column in create.columns)
    with create.query.located():
        view = StatementCatalog(session).view(target, create.query.text, names)
    columns = columns_of(view.relation.fields)
    # Only DuckDB tells whether every column is grouped.
    if create.query.tree.find(exp.Group) or aggregates(create.query.tree):
        session.transaction.fetch(f"DESCRIBE FROM {view.relation.sql}")
    if names:
        pairs = zip(columns, create.columns, strict=True)
        columns = tuple(
            with_column_options(session.evaluate, c, given.options) for c, given in pairs
        )
    table = Table(kind=create.kind, columns=columns, query=create.query.text)
    return TableEntry(table, time.time(), view_columns=names), None


def _table(create: CreateTable, session: Session) -> tuple[TableEntry, str | None]:
    """Return the table's definition, and the DuckDB query of its first rows."""
    if create.model:
        original = session.resolve(create.model[1])
        entry = session.require(original)
        if entry.is_view:
            raise Invalid(f"{original} is a view, and {create.model[0]} takes a table")
        table = replace(entry.table, kind=create.kind)
        entry = replace(
            entry, table=table, created=time.time(), source="", notices=(), file_format=None
        )
        if create.model[0] != "LIKE":
            return entry, f"SELECT * FROM {held_as(original)}"
    elif create.columns:
        entry = _defined(create, session)
    elif create.query:
        sql, fields = session.translate(create.query)
        return storage.new_entry(columns_of(fields)), sql
    else:
        raise Invalid("No column definitions in CREATE TABLE")
    if create.query is None:
        return entry, None
    return entry, _coerced(*session.translate(create.query), entry)


def _defined(create: CreateTable, session: Session) -> TableEntry:
    entry = storage.new_entry([column_of(column, session.evaluate) for column in create.columns])
    check_names(entry.table.columns)
    keyed = any(column.primary_key for column in create.columns)
    return replace(
        entry,
        defaults={c.name.lower(): c.default.text for c in create.columns if c.default},
        limits={c.name.lower(): c.limits for c in create.columns if c.limits},
        constraints=create.constraints | ({"pk$": "PRIMARY KEY"} if keyed else {}),
    )


def laid_out(create: CreateTable, session: Session, table: Table) -> Table:
    if create.partition_by:
        tree = create.partition_by.tree
        with create.partition_by.located():
            table = replace(table, partitioning=layout.partitioning(tree, table.columns))
    if create.cluster_by:
        table = replace(table, clustering=layout.clustering(create.cluster_by, table.columns))
    return with_options(session.evaluate, table, create.options)


class _OneRow:
    """A catalog with no tables, whose variables are the columns of a row."""

    def __init__(self, fields: tuple[Field, ...]) -> None:
        self._types = dict(fields)

    def table(self, node: object) -> Relation:
        raise Invalid("A default value cannot read a table")

    def variable(self, name: str) -> Value | None:
        return Value(Fragment(quote(name)), self._types[name]) if name in self._types else None

    def function(self, path: tuple[str, ...]) -> None:
        return None


def _coerced(sql: str, found: tuple[Field, ...], entry: TableEntry) -> str:
    wanted = entry.fields
    if len(found) != len(wanted):
        raise Invalid(f"The table has {len(wanted)} columns, but its query has {len(found)}")
    row = tuple(Field(f"c{number}", type_) for number, (_, type_) in enumerate(found))
    values = (
        translate_expression(parse_expression(name), _OneRow(row), type_).sql.text
        for (name, _), (_, type_) in zip(row, wanted, strict=True)
    )
    items = storage.aliased(values, entry.table.columns)
    return f"SELECT {items} FROM ({sql}) AS q({', '.join(name for name, _ in row)})"


def set_default(session: Session, target: Target, entry: TableEntry, name: str, text: str) -> None:
    type_ = next(field.type for field in entry.fields if field.name.lower() == name)
    value = translate_expression(parse_expression(text), _OneRow(()), type_)
    session.transaction.fetch(
        f"ALTER TABLE {held_as(target)} ALTER COLUMN {quote(name)} SET DEFAULT ({value.sql.text})"
    )


def check_replaceable(target: Target, old: Table, new: Table) -> None:
    if old.kind != new.kind:
        kind = old.kind.replace("_", " ")
        raise Invalid(
            f"{target} is not allowed for this operation because it is currently a {kind}"
        )
    same_layout = (old.partitioning, old.clustering) == (new.partitioning, new.clustering)
    if new.kind == "table" and not same_layout:
        raise Invalid(
            "Cannot replace a table with a different partitioning spec."
            f" Instead, DROP the table {target}, and then recreate it."
        )
