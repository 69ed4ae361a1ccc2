"""Writes the files of a project's sources from their originals."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sqlxflow.compiler.manifest import Target
from sqlxflow.control.pull.fetching import Fetched, fetch
from sqlxflow.control.pull.pulled_files import PulledFiles
from sqlxflow.control.pull.samples import Sampling
from sqlxflow.gcp.sampling import Originals
from sqlxflow.ports import CredentialsError, PermanentError, TransientError
from sqlxflow.sources.data_folder import SCHEMA_SUFFIX, DataFolder, shown
from sqlxflow.sources.schema_file import encode_schema

THREADS = 8


@dataclass
class Pulled:
    """What became of one source."""

    name: str
    written: list[str] = field(default_factory=list)
    # The user's files, which were left as they are.
    kept: list[str] = field(default_factory=list)
    rows: int | None = None
    # None where row access policies withhold them.
    bytes_billed: int | None = 0
    notes: list[str] = field(default_factory=list)
    error: str | None = None


def pull(
    targets: Sequence[Target], origin: Originals, data: DataFolder, sampling: Sampling
) -> Iterator[Pulled]:
    """Yield each source in turn. One that fails does not stop the others."""
    writer, unanswered = _Writer(data), 0
    for target, fetched in zip(targets, _fetches(targets, origin, sampling), strict=True):
        unanswered = unanswered + 1 if isinstance(fetched.error, TransientError) else 0
        # Every other source would fail in the same way.
        if fetched.error and (unanswered >= THREADS or isinstance(fetched.error, CredentialsError)):
            raise fetched.error
        yield writer.write(target, fetched)


def _fetches(targets: Sequence[Target], origin: Originals, sampling: Sampling) -> Iterator[Fetched]:
    work = partial(fetch, origin, sampling=sampling)
    if sampling.where or sampling.billed:
        # Only in the main thread does Ctrl-C cancel a billed job.
        yield from map(work, targets)
        return
    with ThreadPoolExecutor(THREADS) as threads:
        # In batches, so that only a few samples are in memory at once.
        for start in range(0, len(targets), THREADS):
            yield from threads.map(work, targets[start : start + THREADS])


class _Writer:
    def __init__(self, data: DataFolder) -> None:
        assert data.path
        self._folder = data.path
        self._data, self._files = data, PulledFiles(data.path)
        # `events_*` and `events_20260301` may both be sources, and neither undoes the other.
        self._fresh: set[Path] = set()

    def write(self, target: Target, fetched: Fetched) -> Pulled:
        error = str(fetched.error) if fetched.error else None
        pulled = Pulled(str(target), notes=fetched.notes, error=error)
        if not fetched.schemas:
            return pulled
        found = self._data.find(target).values()
        present = {path for files in found for path in (*files.rows, files.schema) if path}
        users = set(filter(self._files.is_users, present))
        changes = self._changes(target, fetched, present - users, users, pulled)
        before = self._apply(changes)
        if users and before and (problem := self._load_error(target)):
            self._apply(before)
            pulled.rows, changes = None, {}
            pulled.notes.append(f"Nothing was written, since your file would not fit. {problem}")
        self._fresh |= changes.keys()
        pulled.written = [shown(path) for path, content in changes.items() if content is not None]
        pulled.kept = sorted(map(shown, users))
        return pulled

    def _changes(
        self, target: Target, fetched: Fetched, ours: set[Path], users: set[Path], pulled: Pulled
    ) -> dict[Path, bytes | None]:
        """Return what each file should hold. None removes it."""
        folder = self._folder / self._data.place_of(target)
        schemas = {
            path: encode_schema(table)
            for stem, table in fetched.schemas.items()
            if not self._files.is_users(path := folder / f"{stem}{SCHEMA_SUFFIX}")
            and self._is_wanted(replace(target, name=stem), users)
        }
        outdated = any(_held(path) not in (None, content) for path, content in schemas.items())
        old_rows = {path for path in ours - self._fresh if not path.name.endswith(SCHEMA_SUFFIX)}
        changes: dict[Path, bytes | None] = {}
        if fetched.sample or outdated:
            changes |= dict.fromkeys(sorted(old_rows))
            # A shard's own schema file goes with its rows.
            own = (path.with_name(path.stem + SCHEMA_SUFFIX) for path in old_rows)
            changes |= dict.fromkeys(ours.intersection(own))
        if old_rows and outdated and not fetched.sample:
            pulled.notes.append("Its schema changed, so the old sample was removed.")
        changes |= schemas
        if not fetched.sample:
            return changes
        pulled.bytes_billed = fetched.sample.bytes_billed
        if all(path.name.endswith(SCHEMA_SUFFIX) for path in users):
            pulled.rows = sum(map(len, fetched.sample.rows.values()))
            for name, rows in fetched.sample.rows.items():
                if rows:
                    changes[folder / f"{name}.jsonl"] = msgspec.json.Encoder().encode_lines(rows)
        return changes

    def _load_error(self, target: Target) -> str:
        from sqlxflow.local.warehouse import DuckWarehouse

        with closing(DuckWarehouse(None, self._folder, target.database)) as warehouse:
            try:
                warehouse.query(f"SELECT * FROM {target.sql} LIMIT 0")
            except PermanentError as error:
                return str(error)
        return ""

    def _is_wanted(self, table: Target, users: set[Path]) -> bool:
        """A shard's own schema file would override the user's shared one."""
        files = self._data.find(table).get(table.name)
        return not (files and files.schema in users)

    def _apply(self, changes: dict[Path, bytes | None]) -> dict[Path, bytes | None]:
        """Return the changes that would undo these."""
        before = {}
        for path, content in changes.items():
            if (old := _held(path)) == content:
                continue
            before[path] = old
            if content is None:
                self._files.remove(path)
            else:
                self._files.write(path, content)
        return before


def _held(path: Path) -> bytes | None:
    return path.read_bytes().replace(b"\r\n", b"\n") if path.exists() else None
