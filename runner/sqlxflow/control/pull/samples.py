"""Chooses a source's rows: for free from its newest partitions or shards, or by a billed query."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from sqlxflow.compiler.checks import identifier
from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Target
from sqlxflow.facts.project import read_by
from sqlxflow.facts.tokens import is_one_expression
from sqlxflow.gcp.sampling import Original, Originals, Row
from sqlxflow.metadata import PARTITION_TIME, Column, by_ingestion_time
from sqlxflow.ports import CredentialsError, PermanentError

# A sparse table must not cost a call for each of its thousands of partitions.
MOST_PARTS = 100
SUFFIX = Column("_TABLE_SUFFIX", "STRING")
DEFAULT_MAX_BYTES_BILLED = 10 * 2**30


@dataclass(frozen=True)
class Sampling:
    """What the user asked for. With no rows, only schemas are read."""

    rows: int = 0
    where: str = ""
    # Whether what cannot be listed, such as a view, may be queried.
    billed: bool = False
    max_bytes_billed: int = DEFAULT_MAX_BYTES_BILLED

    def __post_init__(self) -> None:
        if (self.where or self.billed) and not self.rows:
            raise SqlxflowError("--where and --billed choose rows, so they need --rows.")
        if self.where and not is_one_expression(self.where):
            raise SqlxflowError(f"--where takes one condition, and this is not one: {self.where}")


@dataclass
class Sample:
    # By the name of the table or shard.
    rows: dict[str, list[Row]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # None where row access policies withhold them.
    bytes_billed: int | None = 0


def listed(origin: Originals, target: Target, original: Original, most: int, sample: Sample) -> int:
    """Add a table's rows to the sample, newest partitions first, and return their count."""
    rows: list[Row] = []
    for partition in _newest_partitions(origin, target, original, sample):
        found = origin.list_rows(target, original, partition, most - len(rows))
        if by_ingestion_time(original.table) and partition.isdigit():
            found = [row | {PARTITION_TIME.name: _start_of(partition)} for row in found]
        rows += found
        if len(rows) >= most:
            break
    sample.rows[target.name] = rows
    return len(rows)


def queried(
    origin: Originals, target: Target, original: Original, sampling: Sampling, sample: Sample
) -> None:
    """Add the rows of one billed query to the sample. The target may be a wildcard."""
    hidden = [PARTITION_TIME] * by_ingestion_time(original.table)
    hidden += [SUFFIX] * target.name.endswith("*")
    # A result's column cannot keep the name of a pseudocolumn.
    items = [identifier(column.name) for column in original.open_columns]
    items += [f"{column.name} AS sqlxflow{column.name}" for column in hidden]
    where = f" WHERE (\n{sampling.where}\n)" if sampling.where else ""
    sql = f"SELECT {', '.join(items)} FROM {target.sql}{where} LIMIT {sampling.rows}"
    columns: Sequence[Column] = (*original.open_columns, *hidden)
    if original.table.kind in ("view", "materialized_view"):
        _check_view(origin, [target, *origin.tables_read(sql, original.location)])
    rows, billed = origin.select(sql, columns, original.location, sampling.max_bytes_billed)
    sample.bytes_billed = billed
    if SUFFIX not in hidden:
        sample.rows[target.name] = rows
        return
    for row in rows:
        sample.rows.setdefault(target.name[:-1] + row.pop(SUFFIX.name), []).append(row)


def _check_view(origin: Originals, tables: list[Target]) -> None:
    """A view's schema does not show the policy tags of the columns that it passes on.

    A dry run names at most 50 of the tables behind it, so the views' text is followed too.
    """
    for table in tables:
        try:
            if table.name.endswith("*"):
                behind = origin.warehouse.shards(table)[-MOST_PARTS:]
                tables += [each for each in behind if each not in tables]
                continue
            original = origin.original(table)
        except CredentialsError:
            raise
        except PermanentError as error:
            raise PermanentError(
                f"The view reads {table}, which may have policy-tagged columns. Looking takes "
                f"roles/bigquery.metadataViewer on it. {error}"
            ) from error
        if original.protected:
            raise PermanentError(f"The view reads {table}, which has policy-tagged columns.")
        tables += [each for each in read_by(table, original.table.query) if each not in tables]


def _newest_partitions(
    origin: Originals, target: Target, original: Original, sample: Sample
) -> list[str]:
    if not (partitioning := original.table.partitioning) or partitioning.bounds:
        return [""]
    try:
        ids = origin.partitions(target)
    except PermanentError:
        lost = ", and lack _PARTITIONTIME" * by_ingestion_time(original.table)
        sample.notes.append(f"Its partitions could not be listed: the rows are its first{lost}.")
        return [""]
    # A few mistyped dates in the next century are not the newest data.
    tomorrow = f"{datetime.now(UTC) + timedelta(days=1):%Y%m%d%H}"
    dated = sorted(filter(str.isdigit, ids), key=lambda id_: (id_ <= tomorrow, id_), reverse=True)
    # With no partition of a date, any rows are in __NULL__ or the streaming buffer.
    return dated[:MOST_PARTS] or [""]


def _start_of(partition: str) -> str:
    digits = partition + "0000010100"[len(partition) :]
    return f"{digits[:4]}-{digits[4:6]}-{digits[6:8]} {digits[8:]}:00:00 UTC"
