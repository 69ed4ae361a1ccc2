"""The Warehouse port on DuckDB."""

import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import duckdb

from sqlxflow.compiler.manifest import Action, Target
from sqlxflow.local.warehouse import copies, patches, versions
from sqlxflow.local.warehouse.database import Database, Stop, Transaction
from sqlxflow.local.warehouse.entries import Dataset, EntryKey, TableEntry, dataset_key
from sqlxflow.local.warehouse.scripts import Scripts
from sqlxflow.local.warehouse.sources.folder import SourceTables
from sqlxflow.metadata import Access, Column, Hidden, Member, MetadataPatch, Reading, Table
from sqlxflow.ports import (
    JobMissing,
    JobOptions,
    JobOutcome,
    JobRef,
    Lookup,
    PermanentError,
    RunProbe,
    Version,
)

T = TypeVar("T")


class _Running(NamedTuple):
    ended: Future[None]
    stop: Stop


class DuckWarehouse:
    """`database` is a file, or None for memory. `data` is the folder of source files.

    `project` completes names that lack one. A `declared` table is read from its file even if
    SQL has made a table of that name. The project's `actions` explain why a table is missing.
    """

    def __init__(
        self,
        database: Path | None,
        data: Path | None,
        project: str,
        declared: Iterable[Target] = (),
        actions: Mapping[str, Action] | None = None,
    ) -> None:
        self._database = Database(database)
        self._sources = SourceTables(data, frozenset(declared), actions or {}, project)
        self._scripts = Scripts(self._database, self._sources, project)
        # The caller limits the jobs; the pool only spares each one a new thread.
        self._pool = ThreadPoolExecutor(sys.maxsize)
        self._lock = threading.Lock()
        self._running: dict[str, _Running] = {}
        # Outcomes that could not be written to the database.
        self._unrecorded: dict[str, JobOutcome] = {}

    def close(self) -> None:
        for job in list(self._running):
            self._stop(job)
        self._pool.shutdown()
        self._database.close()

    def describe(self, target: Target) -> Table | None:
        entry = self._database.table(target)
        if target in self._sources.declared or (entry and entry.source):
            entry = self._change(lambda transaction: self._sources.refresh(transaction, target))
        return entry.table if entry else None

    def changed_at(self, target: Target) -> float:
        if (entry := self._database.table(target)) and entry.source:
            return self._sources.changed_at(target)
        commit = self._database.commits.get(EntryKey("table", target))
        return commit.at if commit else 0

    def versions(self, lookups: Sequence[Lookup]) -> list[Version | None]:
        return [versions.version(self._database, self._sources, each) for each in lookups]

    def shards(self, pattern: Target) -> list[Target]:
        prefix = pattern.name.removesuffix("*")
        return list(self._change(lambda change: self._sources.tables(change, pattern, prefix)))

    def members(self, dataset: Target) -> list[Member] | None:
        entries, wanted = self._database.entries, dataset_key(dataset)
        found = [
            Member(key.target.name, entry.table.kind, entry.table.labels, entry.created)
            if isinstance(entry, TableEntry)
            else Member(key.target.name, "routine")
            for key, entry in entries.items()
            if key.target.schema == dataset.schema and key != wanted == dataset_key(key.target)
        ]
        return found if wanted in entries else None

    def access(self, target: Target, *, with_grants: bool) -> Access:
        return Access()

    def hidden_input(self, reading: Reading) -> Callable[[], list[Hidden]]:
        return list

    def describe_query(
        self, sql: str, options: JobOptions | None = None, run: RunProbe | None = None
    ) -> tuple[Column, ...]:
        return self._scripts.describe(sql)

    def acting_as(self, service_account: str) -> "DuckWarehouse":
        return self

    def estimate(self, sql: str) -> int:
        self._scripts.check(sql)
        return 0

    def query(self, sql: str, options: JobOptions | None = None) -> list[dict[str, Any]]:
        return self._scripts.query(sql)[0]

    def query_with_notices(self, sql: str) -> tuple[list[dict[str, Any]], list[str]]:
        return self._scripts.query(sql)

    def copy_from(self, database: Path, targets: Iterable[Target]) -> None:
        """Bring in another local database's tables, as far as it has them."""
        try:
            copies.copy_tables(self._database, database, targets)
        except duckdb.Error as error:
            raise PermanentError(f"{database} could not be read: {error}") from None

    def limit_memory(self, mebibytes: int) -> None:
        """Have large joins and groupings go through temporary files."""
        self._change(lambda transaction: transaction.fetch(f"SET memory_limit = '{mebibytes}MiB'"))

    def ensure_dataset(self, target: Target, location: str) -> None:
        key = dataset_key(target)
        if key not in self._database.entries:
            self._change(lambda transaction: transaction.put(key, Dataset()))

    def patch(self, target: Target, patch: MetadataPatch) -> None:
        if (old := self._database.table(target)) and patches.only_annotates(patch):
            new = patches.patched(old, patch)
            if new == old or self._database.annotate(EntryKey("table", target), old, new):
                return
        self._change(lambda transaction: patches.apply(transaction, target, patch))

    def submit(self, job: JobRef, sql: str, options: JobOptions) -> None:
        name, stop, action = _name(job), Stop(), options.labels.get("sqlxflow_action", "")
        with self._lock:
            if name not in self._running and not self._outcome(name):
                ended = self._pool.submit(self._work, name, action, sql, stop)
                self._running[name] = _Running(ended, stop)

    def wait(self, job: JobRef, seconds: float) -> JobOutcome | None:
        with self._lock:
            running = self._running.get(_name(job))
        if running and wait([running.ended], seconds).not_done:
            return None
        if outcome := self._outcome(_name(job)):
            return outcome
        raise JobMissing(f"There is no job {job.id}.")

    def unfinished_jobs(self, project: str) -> set[str]:
        with self._lock:
            return {
                name.partition(" ")[0]
                for name, job in self._running.items()
                if not job.ended.done()
            }

    def cancel(self, job: JobRef) -> None:
        self._stop(_name(job))

    def _stop(self, name: str) -> None:
        with self._lock:
            running = self._running.get(name)
        while running and not running.ended.done():
            running.stop.request()
            wait([running.ended], 0.02)

    def _outcome(self, name: str) -> JobOutcome | None:
        return self._unrecorded.get(name) or self._database.outcome(name)

    def _change(self, work: Callable[[Transaction], T]) -> T:
        try:
            return self._database.change(work)
        except duckdb.Error as error:
            cause = self._database.explain(error)
            raise PermanentError(f"The local warehouse failed: {cause}") from None

    def _work(self, name: str, action: str, sql: str, stop: Stop) -> None:
        try:
            self._scripts.run_job(name, action, sql, stop)
        except Exception as error:
            # A job must end, or its run would wait for ever.
            text = f"The local warehouse failed: {error!r}"
            self._unrecorded[name] = JobOutcome(error=text, committed_lines=None)
        finally:
            with self._lock:
                del self._running[name]


def _name(job: JobRef) -> str:
    return f"{job.id} {job.project} {job.location}"
