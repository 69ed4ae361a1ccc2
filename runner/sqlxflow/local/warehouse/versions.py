"""The versions of local tables, views and routines.

What has no usable version on BigQuery has none here, so that `plan` gives the same reasons.
"""

from functools import partial

import duckdb
from msgspec import json

from sqlxflow.local.warehouse.database import Database
from sqlxflow.local.warehouse.entries import EntryKey, RoutineEntry, TableEntry
from sqlxflow.local.warehouse.sources.folder import SourceTables
from sqlxflow.messages import digest
from sqlxflow.metadata import Table
from sqlxflow.ports import Lookup, PermanentError, Version


def version(database: Database, sources: SourceTables, lookup: Lookup) -> Version | None:
    key = EntryKey("routine" if lookup.role == "routine" else "table", lookup.target)
    is_read = lookup.role in ("input", "shard")
    if is_read and sources.follows_file(key.target, database.table(key.target)):
        # Loading a file moves the version, so it must not be left to the job that reads it.
        try:
            if database.change(partial(sources.refresh, target=lookup.target)) is None:
                return None
        except (PermanentError, duckdb.Error) as error:
            return Version(doubt=f"could not be looked up: {str(error).rstrip('.')}")
    with database.turn:
        entry, commit = database.entries.get(key), database.commits.get(key)
    if entry is None or commit is None:
        return None
    # Descriptions and labels change with no commit of their own.
    token = f"{commit.tick}:{commit.at}:{digest(json.encode(entry).decode())}"
    table = entry.table if isinstance(entry, TableEntry) else None
    is_file = isinstance(entry, TableEntry) and bool(entry.source)
    text = entry.text if isinstance(entry, RoutineEntry) else ""
    return Version(
        token=token,
        changed_at=sources.changed_at(key.target) if is_file else commit.at,
        definition=table.query if table else text,
        statement=text,
        body=text,
        expires=table is not None and _has_option(table, "expiration_timestamp"),
        doubt=_doubt(table) if table else "",
    )


def _doubt(table: Table) -> str:
    if table.kind == "external":
        return "is an external table"
    if _has_option(table, "max_staleness"):
        return "has a max_staleness"
    return "has partitions that expire" if table.partition_expiration_days else ""


def _has_option(table: Table, name: str) -> bool:
    return table.options.get(name, "NULL").upper() != "NULL"
