"""The DuckDB file, and transactions that change its tables, catalog and job records together.

The catalog and the jobs' outcomes are rows of one append-only journal, read once at opening. A
commit therefore costs one INSERT, and a look-up none, however many tables there are.
"""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import duckdb
from msgspec import DecodeError, json
from msgspec.structs import replace

from sqlxflow.compiler.manifest import Target
from sqlxflow.googlesql.analyzer.values import text
from sqlxflow.local.warehouse.engine import configure, explain, provide_python
from sqlxflow.local.warehouse.entries import (
    Dataset,
    Entry,
    EntryKey,
    TableEntry,
    dataset_key,
    is_temporary,
)
from sqlxflow.ports import JobOutcome, PermanentError

T = TypeVar("T")
FORMAT = 1
# Far longer than a run can be retried.
JOB_RECORD_DAYS = 180

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # Each table takes whole blocks, and most tables here are small.
    "default_block_size": 16384,
    # The snapshot of the tables is taken at BEGIN, together with that of the catalog.
    "immediate_transaction_mode": True,
}
_SET_UP = f"""
    BEGIN;
    CREATE SCHEMA sqlxflow;
    CREATE TABLE sqlxflow.format AS SELECT {FORMAT} AS version;
    CREATE TABLE sqlxflow.journal (
        tick BIGINT, written DOUBLE, kind VARCHAR, key VARCHAR, value VARCHAR);
    COMMIT"""
_LATEST = "SELECT kind, key, max(tick) AS tick FROM sqlxflow.journal GROUP BY ALL"
_NOT_DAMAGE = re.compile(
    "set lock|already open|another process|space left|quota|too large|denied|Read-only|Memory"
    "|open files|newer version|Cannot open file|Could not write",
    re.IGNORECASE,
)
_DAMAGE = re.compile(r"Corrupt database file|Could not read enough bytes from file .*\.duckdb")
_KEY, _ENTRY = json.Decoder(EntryKey), json.Decoder(Entry)


class Commit(NamedTuple):
    """A place in the journal."""

    tick: int
    at: float


class Conflict(Exception):
    """Another transaction is changing the object, or has changed it since this one began."""

    def __init__(self, key: EntryKey) -> None:
        self.key = key


class Stopped(Exception):
    """The job was cancelled. No exception handler of a script catches this."""


class Database:
    def __init__(self, path: Path | None) -> None:
        # Makes DuckDB's snapshot agree with the catalog's. Taken before `turn`, which thus never
        # waits for the disk.
        self.committing = threading.Lock()
        # Guards all below, and is notified when a transaction ends.
        self.turn = threading.Condition()
        self.entries: dict[EntryKey, Entry] = {}
        self.outcomes: dict[str, str] = {}
        self.writers: dict[EntryKey, Transaction] = {}
        self.written_at: dict[EntryKey, int] = {}
        # The last commit of each object's definition or rows.
        self.commits: dict[EntryKey, Commit] = {}
        self.tick = 0
        # Entries whose latest descriptions and labels will go out with the next commit.
        self.unwritten: dict[EntryKey, Entry | None] = {}
        self._idle: list[duckdb.DuckDBPyConnection] = []
        self.path = path
        with ExitStack() as on_error:
            try:
                if path and not (path.exists() and path.stat().st_size):
                    _make_file(path)
                self._root = on_error.enter_context(
                    duckdb.connect(path or ":memory:", config=_SETTINGS)
                )
                self._check_format(path)
                self._read_journal()
            except (duckdb.Error, OSError, DecodeError, UnicodeError) as error:
                remedy = "" if _NOT_DAMAGE.search(str(error)) else f"\n{self._remedy()}"
                text = f"The local warehouse {path} cannot be opened: {error}{remedy}"
                raise PermanentError(text) from None
            on_error.pop_all()

    def _remedy(self) -> str:
        return (
            f"The file is damaged. Delete {self.path}, and `sqlxflow run` builds its tables again"
            " from the project and data/."
        )

    def explain(self, error: duckdb.Error) -> str:
        """Return an error's cause. Damage to a table shows only when that table is read."""
        return (
            f"{explain(error)}\n{self._remedy()}" if _DAMAGE.search(str(error)) else explain(error)
        )

    def _check_format(self, path: Path | None) -> None:
        try:
            [(version,)] = self._root.execute("SELECT version FROM sqlxflow.format").fetchall()
        except duckdb.CatalogException:
            self._root.execute(_SET_UP)
            return
        if version > FORMAT:
            raise PermanentError(
                f"The local warehouse {path} has format {version}, and this sqlxflow reads format"
                f" {FORMAT}. Upgrade sqlxflow, or delete the file to start afresh."
            )

    def _read_journal(self) -> None:
        expired = time.time() - JOB_RECORD_DAYS * 86400
        self._root.execute(
            f"""DELETE FROM sqlxflow.journal
            WHERE (kind, key, tick) NOT IN ({_LATEST}) OR value = 'null'
            OR (kind = 'job' AND written < {expired})"""
        )
        rows = self._root.execute("SELECT * FROM sqlxflow.journal ORDER BY rowid").fetchall()
        for tick, written, kind, key, value in rows:
            self.tick = max(self.tick, tick)
            if kind == "job":
                self.outcomes[json.decode(key)] = value
            else:
                name = _KEY.decode(key)
                self.entries[name], self.commits[name] = _ENTRY.decode(value), Commit(tick, written)

    def table(self, target: Target) -> TableEntry | None:
        entry = self.entries.get(EntryKey("table", target))
        return entry if isinstance(entry, TableEntry) else None

    def advance(self) -> int:
        self.tick += 1
        return self.tick

    def outcome(self, job: str) -> JobOutcome | None:
        found = self.outcomes.get(job)
        return json.decode(found, type=JobOutcome) if found else None

    def take_cursor(self) -> duckdb.DuckDBPyConnection:
        with self.turn:
            if self._idle:
                return self._idle.pop()
            cursor = self._root.cursor()
            configure(cursor)
            return cursor

    def give_back(self, cursor: duckdb.DuckDBPyConnection) -> None:
        with self.turn:
            self._idle.append(cursor)

    def change(self, work: Callable[["Transaction"], T], stop: "Stop | None" = None) -> T:
        """Do some work in a transaction of its own, waiting for any that is in the way."""
        with Connection(self, stop or Stop()) as connection:
            while True:
                transaction = Transaction(connection)
                try:
                    result = work(transaction)
                    transaction.commit()
                    return result
                except Conflict as conflict:
                    transaction.rollback()
                    connection.wait_for(conflict.key)
                finally:
                    transaction.rollback()

    def annotate(self, key: EntryKey, old: Entry, new: Entry) -> bool:
        """Spare a change of descriptions or labels its own commit, if nothing is in the way.

        A kill may lose it, and the action's next run then makes it again.
        """
        with self.turn:
            if key in self.writers or self.entries.get(key) is not old:
                return False
            self.entries, self.unwritten[key] = self.entries | {key: new}, new
            return True

    def close(self) -> None:
        try:
            if self.unwritten:
                self.change(lambda _: None)
        finally:
            self._root.close()


def _make_file(path: Path) -> None:
    """Give the file its name only once it is whole, since DuckDB cannot open half a header."""
    draft = path.with_name(f"{path.name}.new")
    # The log of a deleted database would be replayed into the new one.
    for leftover in (draft, Path(f"{draft}.wal"), Path(f"{path}.wal")):
        leftover.unlink(missing_ok=True)
    try:
        duckdb.connect(draft, config=_SETTINGS).close()
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class Stop:
    """Lets one thread stop the work of another, but never in the middle of a commit."""

    def __init__(self) -> None:
        self._lock, self._requested = threading.Lock(), False
        self._busy: duckdb.DuckDBPyConnection | None = None

    def request(self) -> None:
        """DuckDB misses an interrupt that comes just before a statement, so ask repeatedly."""
        with self._lock:
            self._requested = True
            if self._busy:
                self._busy.interrupt()

    def check(self) -> None:
        if self._requested:
            raise Stopped

    def fetch(self, cursor: duckdb.DuckDBPyConnection, sql: str) -> list[tuple[Any, ...]]:
        self.check()
        self._busy = cursor
        try:
            return cursor.execute(sql).fetchall()
        finally:
            with self._lock:
                self._busy = None
            self.check()


class Connection:
    """A cursor, with the temporary tables that live on it."""

    def __init__(self, database: Database, stop: Stop) -> None:
        self.database, self.stop, self.cursor = database, stop, database.take_cursor()
        self.temporary: dict[EntryKey, Entry] = {}

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        if self.temporary:
            self.cursor.close()
        else:
            self.database.give_back(self.cursor)

    def wait_for(self, key: EntryKey) -> None:
        with self.database.turn:
            while key in self.database.writers:
                self.stop.check()
                self.database.turn.wait(0.05)


class Transaction:
    """Sees the catalog and the tables as they were when it began, and its own changes."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._database = connection, connection.database
        self._changes: dict[EntryKey, Entry | None] = {}
        self._claims: set[EntryKey] = set()
        # How often it has set out to change something.
        self.writes = 0
        self._has_python = False
        with self._database.committing:
            connection.cursor.begin()
            with self._database.turn:
                self._snapshot, self._began = self._database.entries, self._database.tick
        self.open = True

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        self._has_python = self._has_python or provide_python(self._connection.cursor, sql)
        return self._connection.stop.fetch(self._connection.cursor, sql)

    def columns(self, query: str) -> list[tuple[str, "duckdb.sqltypes.DuckDBPyType"]]:
        self.fetch(f"SELECT * FROM ({query}) LIMIT 0")
        return [(column[0], column[1]) for column in self._connection.cursor.description]

    def get(self, key: EntryKey) -> Entry | None:
        if key in self._changes:
            return self._changes[key]
        return self._snapshot.get(key) or self._connection.temporary.get(key)

    def table(self, target: Target) -> TableEntry | None:
        entry = self.get(EntryKey("table", target))
        return entry if isinstance(entry, TableEntry) else None

    def permanent(self) -> Iterator[EntryKey]:
        """Yield the key of everything permanent."""
        everything = self._snapshot | self._changes
        return (k for k, entry in everything.items() if entry and not is_temporary(k.target))

    def claim(self, key: EntryKey, appending: bool = False) -> None:
        """Become the object's only writer. Call this before DuckDB changes it."""
        if not is_temporary(key.target):
            database = self._database
            with database.turn:
                redefined = database.entries.get(key) is not self._snapshot.get(key)
                rewritten = not appending and database.written_at.get(key, 0) > self._began
                if redefined or rewritten or database.writers.setdefault(key, self) is not self:
                    raise Conflict(key)
                self._claims.add(key)
        self.writes += 1

    def put(self, key: EntryKey, entry: Entry | None) -> None:
        self.claim(key)
        self._changes[key] = entry
        dataset = dataset_key(key.target)
        # Datasets made outside the project exist on BigQuery, so here a first use makes them.
        if entry and not is_temporary(key.target) and not self.get(dataset):
            self._changes[dataset] = Dataset()

    def commit(self, job: str = "", outcome: JobOutcome | None = None) -> None:
        """Commit, and in the same stroke record how the job stands."""
        database, cursor = self._database, self._connection.cursor
        permanent = {k: e for k, e in self._changes.items() if not is_temporary(k.target)}
        with database.turn:
            # Written again as they are, so that the journal has the time of a change of rows.
            loaded = {key: database.entries.get(key) for key in self._claims}
            entries, database.unwritten = loaded | database.unwritten | permanent, {}
            now = Commit(database.advance(), time.time())
            # Descriptions and labels that go out late keep their table's place, and so its version.
            places = {key: database.commits.get(key, now) for key in entries.keys() - loaded}
        rows = [_row(places.get(key, now), "entry", key, entry) for key, entry in entries.items()]
        if job and outcome:
            outcome = replace(outcome, ended_at=now.at)
            rows.append(_row(now, "job", job, outcome))
        if rows:
            cursor.execute(f"INSERT INTO sqlxflow.journal VALUES {', '.join(rows)}")
        with database.committing:
            cursor.commit()
            with database.turn:
                if permanent:
                    database.entries = _changed(database.entries, permanent)
                if job:
                    database.outcomes[job] = json.encode(outcome).decode()
                database.commits |= dict.fromkeys(self._claims, now)
                database.written_at |= dict.fromkeys(self._claims, database.advance())
                self._end()
        temporary = {key: entry for key, entry in self._changes.items() if key not in permanent}
        self._connection.temporary = _changed(self._connection.temporary, temporary)

    def rollback(self) -> None:
        if self.open:
            # A commit that failed has rolled back already.
            with suppress(duckdb.Error):
                self._connection.cursor.rollback()
            self._end()

    def _end(self) -> None:
        self.open = False
        with self._database.turn:
            for key in self._claims:
                del self._database.writers[key]
            self._database.turn.notify_all()


def _row(commit: Commit, kind: str, key: object, value: object) -> str:
    encoded = (text(json.encode(each).decode()) for each in (key, value))
    return f"({commit.tick}, '{commit.at!r}', '{kind}', {', '.join(encoded)})"


def _changed(
    entries: dict[EntryKey, Entry], changes: dict[EntryKey, Entry | None]
) -> dict[EntryKey, Entry]:
    """Return a changed copy, since open transactions still read the original."""
    entries = entries.copy()
    for key, entry in changes.items():
        if entry:
            entries[key] = entry
        else:
            entries.pop(key, None)
    return entries
