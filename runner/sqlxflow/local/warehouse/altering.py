"""ALTER of tables and views."""

from typing import Any, assert_never

from msgspec.structs import replace

from sqlxflow.compiler.manifest import Target
from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.googlesql.scripts import alter as a
from sqlxflow.googlesql.scripts.columns import ColumnDefinition, with_constraint
from sqlxflow.googlesql.scripts.ddl import KINDS
from sqlxflow.googlesql.types import NUMBERS, from_column, quote
from sqlxflow.local.warehouse import storage
from sqlxflow.local.warehouse.columns import (
    check_names,
    column_of,
    with_column_options,
    with_options,
)
from sqlxflow.local.warehouse.creating import set_default
from sqlxflow.local.warehouse.dropping import check_kind
from sqlxflow.local.warehouse.entries import EntryKey, TableEntry, held_as
from sqlxflow.local.warehouse.session import Session
from sqlxflow.metadata import Column
from sqlxflow.script.columns import named


class _AlteredTable:
    """A table in the course of one ALTER statement."""

    def __init__(self, session: Session, target: Target, entry: TableEntry) -> None:
        self.session, self.target, self.entry = session, target, entry

    def apply(self, change: a.TableChange) -> None:
        match change:
            case a.Rename(name):
                self.rename(name)
            case a.SetOptions(options):
                table = with_options(self.session.evaluate, self.entry.table, options)
                self.entry = replace(self.entry, table=table)
            case a.AddColumn(definition, if_absent):
                self.add_column(definition, if_absent)
            case a.AddConstraint(name, kind):
                constraints = with_constraint(self.entry.constraints, name, kind)
                self.entry = replace(self.entry, constraints=constraints)
            case a.DropConstraint(name, if_exists):
                constraints = dict(self.entry.constraints)
                if not constraints.pop(name, None) and not if_exists:
                    raise Invalid(f"Not found: Constraint {name}")
                self.entry = replace(self.entry, constraints=constraints)
            case a.OnColumn(name, if_exists):
                if column := named(self.entry.table.columns, name):
                    self._apply_to(column, change.change)
                elif not if_exists:
                    raise Invalid(f"Column not found: {name}")
            case _:
                assert_never(change)

    def _apply_to(self, column: Column, change: a.ColumnChange) -> None:
        match change:
            case a.Rename(name):
                self.rename_column(column, name)
            case a.SetOptions(options):
                described = with_column_options(self.session.evaluate, column, options)
                self._replace_column(column, described)
            case a.DropColumn():
                self.drop_column(column)
            case a.DropNotNull():
                if column.mode == "REQUIRED":
                    self._replace_column(column, replace(column, mode="NULLABLE"))
            case a.SetDefault(text):
                name = column.name.lower()
                set_default(self.session, self.target, self.entry, name, text or "NULL")
                self._note("defaults", column, text)
            case a.SetType(definition):
                self.set_type(column, definition)
            case _:
                assert_never(change)

    def rename(self, name: str) -> None:
        transaction, new = self.session.transaction, replace(self.target, name=name)
        if transaction.table(new):
            raise Invalid(f"Already Exists: Table {new}")
        transaction.claim(EntryKey("table", new))
        self._alter(f"RENAME TO {held_as(new)}")
        transaction.put(EntryKey("table", self.target), None)
        self.target, self.entry = new, replace(self.entry, source="")

    def add_column(self, definition: ColumnDefinition, if_absent: bool) -> None:
        if named(self.entry.table.columns, definition.name):
            if if_absent:
                return
            raise Invalid(f"Column already exists: {definition.name}")
        if definition.required or definition.default:
            raise Invalid("A column that is added to a table cannot be NOT NULL or have a default")
        column = column_of(definition, self.session.evaluate)
        self._set_columns(*self.entry.table.columns, column)
        self._note("limits", column, definition.limits)
        empty = " DEFAULT []" if column.mode == "REPEATED" else ""
        self._alter(f"ADD COLUMN {quote(column.name)} {definition.type.duckdb}{empty}")

    def drop_column(self, column: Column) -> None:
        self._check_unused(column)
        if len(self.entry.table.columns) == 1:
            raise Invalid("Cannot drop all the columns of a table")
        self._alter(f"DROP COLUMN {quote(column.name)}")
        self._set_columns(*(other for other in self.entry.table.columns if other is not column))
        self._note("limits", column, None)
        self._note("defaults", column, None)

    def rename_column(self, column: Column, name: str) -> None:
        self._check_unused(column)
        renamed = replace(column, name=name)
        self._replace_column(column, renamed)
        self._alter(f"RENAME COLUMN {quote(column.name)} TO {quote(name)}")
        for notes in ("limits", "defaults"):
            note = getattr(self.entry, notes).get(column.name.lower())
            self._note(notes, column, None)
            self._note(notes, renamed, note)

    def set_type(self, column: Column, definition: ColumnDefinition) -> None:
        old, new = from_column(column).type, definition.type
        if old != new:
            if old.fields and old.name == new.name:
                raise Unsupported("SET DATA TYPE on a STRUCT or ARRAY")
            if not (old in NUMBERS and new in NUMBERS[NUMBERS.index(old) :]):
                raise Invalid(f"The type {old} of column {column.name} is not assignable to {new}")
            self._alter(f"ALTER COLUMN {quote(column.name)} SET DATA TYPE {new.duckdb}")
            self._replace_column(column, replace(column, type=new.name))
        self._note("limits", column, definition.limits)
        storage.conform(self.session.transaction, self.target, self.entry)

    def _alter(self, action: str) -> None:
        if self.entry.table.kind != "table":
            raise Invalid(f"Only the options of {self.target} can be altered: it is not a table")
        self.session.transaction.fetch(f"ALTER TABLE {held_as(self.target)} {action}")

    def _check_unused(self, column: Column) -> None:
        table = self.entry.table
        if column.name in (table.partitioning and table.partitioning.column, *table.clustering):
            raise Invalid(f"Column {column.name} partitions or clusters the table, and must stay")

    def _set_columns(self, *columns: Column) -> None:
        check_names(columns)
        self.entry = replace(self.entry, table=replace(self.entry.table, columns=columns))

    def _replace_column(self, old: Column, new: Column) -> None:
        self._set_columns(*(new if c is old else c for c in self.entry.table.columns))

    def _note(self, notes: str, column: Column, value: Any) -> None:
        changed = getattr(self.entry, notes) | {column.name.lower(): value}
        self.entry = replace(self.entry, **{notes: {k: v for k, v in changed.items() if v}})


def alter(statement: a.Alter, session: Session) -> None:
    if statement.kind not in KINDS:
        return
    target = session.resolve(statement.path)
    if statement.if_exists and not session.find(target):
        return
    altered = _AlteredTable(session, target, session.require(target))
    check_kind(session, EntryKey("table", target), statement.kind)
    session.define(EntryKey("table", target))
    for change in statement.changes:
        altered.apply(change)
    session.transaction.put(EntryKey("table", altered.target), altered.entry)
