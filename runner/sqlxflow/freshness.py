"""`freshness`: whether a table has had new rows lately."""

from datetime import UTC, datetime
from typing import NamedTuple

from sqlxflow.compiler.checks import column_path, literal
from sqlxflow.compiler.errors import suggestion
from sqlxflow.compiler.manifest import Target
from sqlxflow.compiler.settings import Freshness
from sqlxflow.facts.tokens import quoted
from sqlxflow.metadata import PARTITION_DATE, PARTITION_TIME, Table
from sqlxflow.ports import JobOptions, Lookup, PermanentError, Warehouse
from sqlxflow.script import partitions
from sqlxflow.script.columns import named

# A row may be this far ahead of our clock. One that is further ahead is no sign of a recent load.
SKEW_SECONDS = 15 * 60
# A date begins first in the zone that is 14 hours ahead of UTC.
_FIRST_ZONE_SECONDS = 14 * 3600
_DAY_IN_A_NAME = r"(?:19|20)\d\d[_-]?[01]\d[_-]?[0-3]\d"
_FORMATS = {
    "DATE": "%Y-%m-%d",
    "DATETIME": "%Y-%m-%d %H:%M:%S",
    "TIMESTAMP": "%Y-%m-%d %H:%M:%S+00",
}


class RowSearch(NamedTuple):
    """The SQL that finds a table's newest row."""

    column: str
    # The condition that a row is not dated in the future.
    has_come: str
    # Each is a FROM and a WHERE. The first compares the bare column, so BigQuery can prune by it.
    recent: str
    every: str


class Age(NamedTuple):
    fresh: bool
    # Seconds since 1970. None if there is no row.
    newest: float | None
    # Of a stale table: the latest row that is dated in the future.
    future: float | None = None


def age_of(
    warehouse: Warehouse, target: Target, rule: Freshness, now: float, options: JobOptions
) -> Age:
    """Raise `PermanentError` if it cannot be known."""
    cutoff = now - rule.within_seconds
    if not rule.column:
        changed = changed_at(warehouse, target, cutoff)
        return Age(changed >= cutoff, changed or None)
    rows = rows_of(warehouse, target, rule, now)

    def latest(condition: str) -> str:
        return f"UNIX_SECONDS(CAST(MAX(IF({condition}, {rows.column}, NULL)) AS TIMESTAMP))"

    [found] = warehouse.query(f"SELECT {latest('TRUE')} AS newest {rows.recent}", options)
    if found["newest"] is not None:
        return Age(True, found["newest"])
    both = f"{latest(rows.has_come)} AS newest, {latest(f'NOT {rows.has_come}')} AS future"
    [found] = warehouse.query(f"SELECT {both} {rows.every}", options)
    return Age(False, found["newest"], found["future"])


def changed_at(warehouse: Warehouse, target: Target, cutoff: float) -> float:
    """Of a wildcard, the last shard answers for all if it has changed since `cutoff`."""
    *others, last = _tables(warehouse, target)
    # A materialized view counts as modified when it is defined or refreshed, whatever its rows.
    if _existing(warehouse, last).kind not in ("table", "snapshot"):
        raise PermanentError("Its rows come from elsewhere, so its freshness needs a column.")
    changed = warehouse.changed_at(last)
    if changed >= cutoff or not others:
        return changed
    versions = warehouse.versions([Lookup(shard, "output") for shard in others])
    # A version's time leaves out streamed rows, and is 0 where the look-up failed.
    times = (
        warehouse.changed_at(shard) if version.doubt else version.changed_at
        for shard, version in zip(others, versions, strict=True)
        if version
    )
    return max([changed, *times])


def rows_of(warehouse: Warehouse, target: Target, rule: Freshness, now: float) -> RowSearch:
    table = _existing(warehouse, _tables(warehouse, target)[-1])
    column, kind = _column(target, table, rule.column)
    ahead = _FIRST_ZONE_SECONDS if kind == "DATE" else SKEW_SECONDS
    start, end = (
        f"{kind} '{datetime.fromtimestamp(max(0, seconds), UTC):{_FORMATS[kind]}}'"
        for seconds in (now - rule.within_seconds, now + ahead)
    )
    demanded = partitions.demanded_column(table)
    where = [partitions.every_partition(demanded)] if demanded else []
    has_come = f"{column} <= {end}"
    recent = " AND ".join([f"{column} >= {start}", has_come, *where])
    every = " AND ".join(where) or "TRUE"
    return RowSearch(
        column, has_come, *(f"FROM {target.sql} WHERE {each}" for each in (recent, every))
    )


def _column(target: Target, table: Table, name: str) -> tuple[str, str]:
    """Return the SQL of each row's time, and its type."""
    if name.upper() == "_TABLE_SUFFIX" and target.name.endswith("*"):
        # The wildcard may stand in the middle of the day, as in `events_2026*`.
        shard = f"CONCAT({literal(target.name[:-1])}, _TABLE_SUFFIX)"
        digits = f"REGEXP_REPLACE(REGEXP_EXTRACT({shard}, r'{_DAY_IN_A_NAME}'), '[_-]', '')"
        return f"SAFE.PARSE_DATE('%Y%m%d', {digits})", "DATE"
    path = (name,) if named(table.columns, name) else column_path(name) or (name,)
    column, kind = quoted(*path), _type_of(table, path)
    return (f"CAST({column} AS TIMESTAMP)", "TIMESTAMP") if kind == "STRING" else (column, kind)


def _tables(warehouse: Warehouse, target: Target) -> list[Target]:
    if not (tables := warehouse.shards(target) if target.name.endswith("*") else [target]):
        raise PermanentError("The wildcard matches no table.")
    return tables


def _existing(warehouse: Warehouse, target: Target) -> Table:
    if (table := warehouse.describe(target)) is None:
        raise PermanentError("The table does not exist.")
    return table


def _type_of(table: Table, path: tuple[str, ...]) -> str:
    name, columns, kind = ".".join(path), table.columns, ""
    if pseudocolumn := named((PARTITION_TIME, PARTITION_DATE), name):
        return pseudocolumn.type
    for part in path:
        if (found := named(columns, part)) is None:
            hint = suggestion(part, [column.name for column in columns])
            raise PermanentError(f'It has no column "{name}".{hint}')
        if found.mode == "REPEATED":
            raise PermanentError(
                f'"{part}" is an array, and freshness needs one time for each row.'
            )
        columns, kind = found.fields, found.type
    if kind not in (*_FORMATS, "STRING"):
        raise PermanentError(f'"{name}" is {kind}, and not a TIMESTAMP, a DATETIME or a DATE.')
    return kind
