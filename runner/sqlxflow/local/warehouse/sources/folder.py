"""Loads a table from its files when it is first read, and whenever they have changed."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import duckdb
from msgspec.structs import replace

from sqlxflow.compiler.manifest import Action, Target
from sqlxflow.facts.project import named_by
from sqlxflow.googlesql.errors import Invalid
from sqlxflow.local.warehouse import ingestion, storage
from sqlxflow.local.warehouse.columns import check_names
from sqlxflow.local.warehouse.database import Transaction
from sqlxflow.local.warehouse.entries import (
    EntryKey,
    FileFormat,
    TableEntry,
    dataset_key,
    is_temporary,
)
from sqlxflow.local.warehouse.sources import delimited, missing, readers
from sqlxflow.local.warehouse.sources.expected import Expected, holdable
from sqlxflow.metadata import by_ingestion_time
from sqlxflow.ports import PermanentError
from sqlxflow.sources.data_folder import DataFolder, Files, not_found, shown
from sqlxflow.sources.schema_file import read_schema, table_of

NO_ROWS = "A source that it read has only a schema file, and so no rows."
# The state of the files of a table that has none.
NO_FILE = "no file"
_EMPTY_EXTERNAL = "An external table has no file in data/, and so no rows."


class SourceTables:
    def __init__(
        self,
        folder: Path | None,
        declared: frozenset[Target],
        actions: Mapping[str, Action],
        project: str,
    ) -> None:
        self.folder = DataFolder(folder, project, actions)
        self.declared, self._actions = declared, actions

    def is_stand_in(self, target: Target) -> bool:
        """Tell whether the table's file is what the project loads into it, and so not the table."""
        return any(
            use == "files" and named == target
            for action in self._actions.values()
            if action.kind == "operations"
            for named, use in named_by(action, target.database)
        )

    def changed_at(self, target: Target) -> float:
        files = self.folder.find(target).get(target.name)
        return max((path.stat().st_mtime for path in files.rows), default=0) if files else 0

    def load_all(self, transaction: Transaction, pattern: Target) -> None:
        """Refresh one table, or all that a wildcard takes in."""
        for name, files in self.folder.find(pattern).items():
            self._refresh(transaction, replace(pattern, name=name), files)

    def refresh(self, transaction: Transaction, target: Target) -> TableEntry | None:
        entry = transaction.table(target)
        if is_temporary(target) or not self.follows_file(target, entry):
            return entry
        return self._refresh(transaction, target, self.folder.find(target).get(target.name))

    def tables(
        self, transaction: Transaction, dataset: Target, prefix: str
    ) -> dict[Target, TableEntry]:
        """Return a dataset's tables whose names have the prefix, in order."""
        files, inside = self.folder.find(replace(dataset, name=f"{prefix}*")), dataset_key(dataset)
        made = {
            target.name
            for space, target in transaction.permanent()
            if space == "table" and target.name.startswith(prefix) and dataset_key(target) == inside
        }
        targets = (replace(dataset, name=name) for name in sorted(made | files.keys()))
        found = ((t, self._refresh(transaction, t, files.get(t.name))) for t in targets)
        return {target: entry for target, entry in found if entry}

    def missing(self, target: Target, reader: str) -> Invalid:
        """`reader` is the last part of the name of the action that runs, if one does."""
        if self.folder.path is None or is_temporary(target):
            return Invalid(not_found(target))
        cause = missing.unbuilt(target, self._actions, reader)
        cause = cause or missing.no_file(target, self.folder, target in self.declared)
        return Invalid(f"{not_found(target)} {cause}")

    def stand_in(
        self, transaction: Transaction, target: Target, format_: FileFormat, may_lack: bool
    ) -> tuple[TableEntry, str]:
        """Read the file that takes the place of those which a statement names in the cloud."""
        files = self.folder.find(target).get(target.name)
        if files := files or (_no_file(format_) if may_lack else None):
            return _read(transaction, files, format_)
        raise Invalid(f"{not_found(target)} {missing.no_stand_in(target, self.folder)}")

    def follows_file(self, target: Target, entry: TableEntry | None) -> bool:
        return entry is None or bool(entry.source) or target in self.declared

    def _refresh(
        self, transaction: Transaction, target: Target, files: Files | None
    ) -> TableEntry | None:
        old = transaction.table(target)
        if not self.follows_file(target, old):
            return old
        if not (files := files or _no_file(old.file_format if old else None)):
            return None if old and old.source else old
        if old is None or old.source != _state(files):
            transaction.claim(EntryKey("table", target))
            entry, rows = _read(transaction, files, old.file_format if old else None)
            if old and old.file_format:
                table = replace(old.table, columns=entry.table.columns)
                entry = replace(entry, table=table, file_format=old.file_format)
            try:
                storage.create(transaction, target, entry, rows)
            except duckdb.Error as error:
                raise _unreadable(files, error) from None
            transaction.fetch(f"DROP TABLE IF EXISTS temp.{delimited.CELLS}")
        return transaction.table(target)


def _no_file(format_: FileFormat | None) -> Files | None:
    """An external table that lists all its columns needs no file, and is then empty."""
    return Files((), None) if format_ and not format_.more_columns else None


def _read(
    transaction: Transaction, files: Files, format_: FileFormat | None
) -> tuple[TableEntry, str]:
    """Return the table's definition, and the DuckDB query of its rows."""
    if len(files.rows) > 1:
        raise Invalid(f"{' and '.join(map(shown, files.rows))} are the same table. Keep one.")
    format_, notices = format_ or FileFormat(), list[str]()
    try:
        # A statement's own list of columns comes before a schema file.
        listed = format_.columns and not format_.given_last
        described = read_schema(files.schema) if files.schema and not listed else None
        if described:
            columns = holdable(described.columns, notices)
            check_names(columns)
            format_ = replace(format_, columns=columns, more_columns=False, given_last=False)
        expected = Expected(format_, "schema file" if described else "column list")
        loaded = readers.read(transaction, files.rows[0] if files.rows else None, expected)
        table = table_of(loaded.columns)
    except (
        duckdb.Error,
        PermanentError,
        OSError,
        UnicodeError,
        EOFError,
        zlib.error,
    ) as error:
        raise _unreadable(files, error) from None
    if described and by_ingestion_time(described):
        if files.rows and not table.partitioning:
            notices.append("no column gives _PARTITIONTIME, which is therefore NULL")
        table = replace(table, partitioning=described.partitioning)
    told = [f"In {_named(files)}, {notice}." for notice in (*notices, *loaded.notices)]
    entry = replace(
        storage.new_entry(()),
        table=table,
        source=_state(files),
        notices=(*told, *[NO_ROWS if files.schema else _EMPTY_EXTERNAL] * (not files.rows)),
    )
    return entry, ingestion.from_file(loaded.query, loaded.columns, table)


def _named(files: Files) -> str:
    return next((shown(path) for path in (*files.rows, files.schema) if path), "the table")


def _unreadable(files: Files, error: Exception) -> Invalid:
    return Invalid(f"Cannot load {_named(files)}: {readers.explain(error)}")


def _state(files: Files) -> str:
    try:
        found = [(path.name, path.stat()) for path in (*files.rows, files.schema) if path]
    except OSError as error:
        raise _unreadable(files, error) from None
    states = (f"{name}:{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}" for name, s in found)
    return " ".join(states) or NO_FILE
