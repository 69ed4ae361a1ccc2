"""Copies of another environment's tables. Each environment has a local database of its own."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from sqlxflow.compiler.cycles import reachable
from sqlxflow.compiler.manifest import Target
from sqlxflow.facts.project import read_by
from sqlxflow.googlesql.analyzer.values import text
from sqlxflow.local.warehouse import storage
from sqlxflow.local.warehouse.database import Connection, Database, Stop, Transaction
from sqlxflow.local.warehouse.entries import Entry, EntryKey, RoutineEntry, TableEntry, held_as
from sqlxflow.ports import PermanentError

_COPY = "sqlxflow_copy"


def copy_tables(database: Database, path: Path, targets: Iterable[Target]) -> None:
    """Copy these from the database at `path`, with what its views read, and its routines."""
    if not path.exists():
        return
    with closing(Database(path)) as other:
        theirs = other.entries

    def inputs(target: Target) -> list[Target]:
        entry = theirs.get(EntryKey("table", target))
        return read_by(target, entry.table.query) if isinstance(entry, TableEntry) else []

    def copy(transaction: Transaction) -> None:
        for key, entry in theirs.items():
            if isinstance(entry, RoutineEntry) and transaction.get(key) != entry:
                transaction.put(key, entry)
        for target in reachable(targets, inputs):
            _copy(transaction, target, theirs.get(EntryKey("table", target)))

    with Connection(database, Stop()) as connection:
        connection.cursor.execute(f"ATTACH {text(str(path))} AS {_COPY} (READ_ONLY)")
        try:
            database.change(copy)
        finally:
            connection.cursor.execute(f"DETACH {_COPY}")


def _copy(transaction: Transaction, target: Target, entry: Entry | None) -> None:
    old = transaction.table(target)
    is_own = old is not None and old.table.labels.get(_COPY) != str(target)
    # Both databases read a source from the same file.
    if not isinstance(entry, TableEntry) or entry.source:
        if old and not is_own:
            storage.drop(transaction, target)
        return
    if old and is_own and not old.source:
        raise PermanentError(
            f"Both environments have built a {target} on this machine, and a copy of the other's "
            "would replace this one's. Run in the other environment, with --env and --defer."
        )
    storage.drop(transaction, target)
    table = replace(entry.table, labels=entry.table.labels | {_COPY: str(target)})
    transaction.put(EntryKey("table", target), replace(entry, table=table))
    if not entry.is_view:
        transaction.fetch(f"CREATE TABLE {held_as(target)} AS FROM {_COPY}.{held_as(target)}")
