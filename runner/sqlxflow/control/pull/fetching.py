"""Reads what one source's files should hold. It writes nothing, so many can run at once."""

import re
from dataclasses import dataclass, field

from msgspec.structs import replace

from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Target
from sqlxflow.control.pull import samples
from sqlxflow.control.pull.samples import MOST_PARTS, Sample, Sampling
from sqlxflow.gcp.sampling import Original, Originals
from sqlxflow.metadata import Table
from sqlxflow.ports import PermanentError
from sqlxflow.sources.data_folder import shard_prefix

_FILE_NAME = re.compile(r"[^./\\:*?\"<>|\x00-\x1f]+")


@dataclass
class Fetched:
    # By the name of the table, or the prefix that shards share.
    schemas: dict[str, Table] = field(default_factory=dict)
    # None if no rows were taken, so that those of an earlier pull stay.
    sample: Sample | None = None
    notes: list[str] = field(default_factory=list)
    error: SqlxflowError | None = None


def fetch(origin: Originals, target: Target, sampling: Sampling) -> Fetched:
    """An error is returned, with the schemas if only the rows could not be read."""
    fetched = Fetched()
    try:
        if not re.fullmatch(r"\w+", target.schema):
            raise PermanentError(f'"{target.schema}" is not the name of a dataset.')
        series = _series(origin, target)
        newest = {stem: origin.original(shards[0]) for stem, shards in series.items()}
        fetched.schemas = {stem: _schema(original) for stem, original in newest.items()}
        if sampling.rows:
            _Sampler(origin, sampling, fetched).take(target, series, newest)
        for name in (*fetched.schemas, *(fetched.sample.rows if fetched.sample else ())):
            if not _FILE_NAME.fullmatch(name):
                return Fetched(error=PermanentError(f'"{name}" cannot be the name of a file.'))
    except SqlxflowError as error:
        fetched.error = error
        fetched.schemas = {n: t for n, t in fetched.schemas.items() if _FILE_NAME.fullmatch(n)}
    return fetched


def _series(origin: Originals, target: Target) -> dict[str, list[Target]]:
    """Group a wildcard's shards, newest first: `events_*` takes in `events_intraday_` too."""
    if not target.name.endswith("*"):
        return {target.name: [target]}
    series: dict[str, list[Target]] = {}
    for shard in reversed(origin.warehouse.shards(target)):
        series.setdefault(shard_prefix(shard.name) or shard.name, []).append(shard)
    if not series:
        raise PermanentError(f"No table matches {target}.")
    return dict(list(series.items())[:MOST_PARTS])


def _schema(original: Original) -> Table:
    """A sample has no value for a protected column, so that cannot be REQUIRED."""
    columns = tuple(
        replace(c, mode="NULLABLE") if c.name in original.protected and c.mode == "REQUIRED" else c
        for c in original.table.columns
    )
    return replace(original.table, columns=columns)


class _Sampler:
    def __init__(self, origin: Originals, sampling: Sampling, fetched: Fetched) -> None:
        self._origin, self._sampling, self._fetched = origin, sampling, fetched
        self._sample = Sample(notes=fetched.notes)
        self._protected: set[str] = set()

    def take(
        self, target: Target, series: dict[str, list[Target]], newest: dict[str, Original]
    ) -> None:
        sampling, first = self._sampling, next(iter(newest.values()))
        if not first.open_columns:
            self._fetched.notes.append("No rows were taken: every column is policy-tagged.")
            return
        if sampling.where or (sampling.billed and not first.listable):
            self._query(target, first, newest)
        elif first.listable:
            for stem, shards in series.items():
                self._list(shards, newest[stem])
        else:
            kind = first.table.kind.replace("_", " ")
            what = "table" if kind == "table" else "external table" if kind == "external" else kind
            self._fetched.notes.append(f"Only a query can sample this {what}: add --billed.")
            return
        if self._protected:
            names = ", ".join(sorted(self._protected))
            self._fetched.notes.append(f"Policy-tagged, and so left empty: {names}.")
        self._fetched.sample = self._sample

    def _list(self, shards: list[Target], newest: Original) -> None:
        left = self._sampling.rows
        for shard in shards[:MOST_PARTS]:
            original = newest if shard is shards[0] else self._origin.original(shard)
            original = self._guarded(original, newest.protected)
            if original.listable and original.open_columns:
                left -= samples.listed(self._origin, shard, original, left, self._sample)
                if _schema(original).columns != _schema(newest).columns:
                    self._fetched.schemas[shard.name] = _schema(original)
            if left <= 0:
                break

    def _query(self, target: Target, first: Original, newest: dict[str, Original]) -> None:
        original = self._guarded(first, frozenset().union(*(o.protected for o in newest.values())))
        samples.queried(self._origin, target, original, self._sampling, self._sample)
        if not target.name.endswith("*"):
            return
        for name, rows in self._sample.rows.items():
            # An older shard may protect a column that the newest does not.
            protected = self._origin.original(replace(target, name=name)).protected
            hidden = self._guarded(original, protected)
            rows[:] = [{k: v for k, v in row.items() if k not in protected} for row in rows]
            shared = self._fetched.schemas.get(shard_prefix(name) or name)
            if not shared or shared.columns != _schema(hidden).columns:
                self._fetched.schemas[name] = _schema(hidden)

    def _guarded(self, original: Original, also: frozenset[str]) -> Original:
        self._protected |= original.protected | also
        return original._replace(protected=original.protected | also)
