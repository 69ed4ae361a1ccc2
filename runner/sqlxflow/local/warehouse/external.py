"""External tables and LOAD DATA. The table's file in data/ stands in for those in the cloud."""

from msgspec.structs import replace

from sqlxflow.compiler.manifest import Target
from sqlxflow.googlesql.errors import Invalid
from sqlxflow.googlesql.scripts.columns import Options
from sqlxflow.googlesql.scripts.ddl import CreateTable, Load
from sqlxflow.googlesql.types import STRING, quote
from sqlxflow.local.warehouse import creating, storage
from sqlxflow.local.warehouse.columns import check_names, column_of
from sqlxflow.local.warehouse.entries import EntryKey, FileFormat, TableEntry, held_as
from sqlxflow.local.warehouse.session import Session
from sqlxflow.local.warehouse.sources.folder import NO_FILE
from sqlxflow.metadata import Column
from sqlxflow.script.columns import named


def create_external(create: CreateTable, session: Session) -> None:
    target = creating.target_of(create, session)
    old = _made_by_sql(session, target)
    if not create.head.goes_ahead(old, f"Table {target}"):
        return
    format_ = _format(create, create.options, session)
    entry, rows = _stand_in(session, target, format_, may_lack=True)
    table = creating.laid_out(create, session, replace(entry.table, kind="external"))
    if old:
        creating.check_replaceable(target, old.table, table)
    session.define(EntryKey("table", target))
    storage.create(
        session.transaction, target, replace(entry, table=table, file_format=format_), rows
    )


def load(statement: Load, session: Session) -> None:
    create = statement.table
    target = creating.target_of(create, session)
    old = _made_by_sql(session, target)
    if old and old.table.kind != "table":
        raise Invalid(f"LOAD DATA cannot change {target}, which is not a table")
    format_ = _format(create, statement.options, session)
    if old and not statement.overwrite and not create.columns:
        format_ = replace(format_, columns=old.table.columns, more_columns=False, given_last=False)
    entry, rows = _stand_in(session, target, format_)
    session.define(EntryKey("table", target))
    if old and not statement.overwrite:
        _append(session, target, old, entry.table.columns, rows)
        return
    # Overwriting keeps the table's partitioning and description, unless the statement has its own.
    table = replace(old.table if old else entry.table, columns=entry.table.columns)
    entry = replace(entry, table=creating.laid_out(create, session, table), source="", notices=())
    storage.create(session.transaction, target, entry, None)
    _append(session, target, entry, entry.table.columns, rows)


def _append(
    session: Session, target: Target, entry: TableEntry, columns: tuple[Column, ...], rows: str
) -> None:
    for column in columns:
        own = named(entry.table.columns, column.name)
        if not own or own.type != column.type:
            raise Invalid(f"Provided Schema does not match Table {target}, in field {column.name}")
    names = ", ".join(quote(column.name) for column in columns)
    session.transaction.fetch(
        f"INSERT INTO {held_as(target)} ({names}) SELECT {names} FROM ({rows})"
    )
    storage.conform(session.transaction, target, entry)


def _made_by_sql(session: Session, target: Target) -> TableEntry | None:
    """A table that a read loaded from the file does not count: its rows would come twice."""
    entry = session.transaction.table(target)
    return entry if entry and (entry.file_format or not entry.source) else None


def _stand_in(
    session: Session, target: Target, format_: FileFormat, may_lack: bool = False
) -> tuple[TableEntry, str]:
    entry, rows = session.sources.stand_in(session.transaction, target, format_, may_lack)
    session.steps.notices |= dict.fromkeys(entry.notices)
    if entry.source != NO_FILE:
        session.notice("Its file in data/ stood in for the files that the statement names.")
    return entry, rows


def _format(create: CreateTable, options: Options, session: Session) -> FileFormat:
    def option(name: str) -> str | None:
        value: str | None = session.evaluate(options[name], STRING)[0] if name in options else None
        return value

    definitions = (*create.columns, *(create.hive_columns or ()))
    columns = tuple(column_of(definition, session.evaluate) for definition in definitions)
    check_names(columns)
    return FileFormat(
        columns=columns,
        more_columns=create.more_columns,
        given_last=bool(columns and not create.columns),
        null_marker=option("null_marker") or "",
        quoted=option("quote") != "",
    )
