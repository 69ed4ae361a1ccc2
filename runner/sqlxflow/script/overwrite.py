"""The overwrite strategy: replace each partition for which the query returns a row."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from sqlxflow.causes.loads import (
    KeyOutOfReach,
    KeyStoredTwice,
    RowOutsideOverwrite,
)
from sqlxflow.compiler.manifest import Sql
from sqlxflow.facts.tokens import configured, quoted
from sqlxflow.metadata import Partitioning, Table
from sqlxflow.ports import Warehouse
from sqlxflow.script.columns import Columns, named
from sqlxflow.script.draft import STAGED, Draft
from sqlxflow.script.filters import Condition
from sqlxflow.script.keys import UniqueKey
from sqlxflow.script.layout import Piece, at_line, joined
from sqlxflow.script.load import FilteredLoad
from sqlxflow.script.partitions import INGESTION_COLUMNS, read_partitioning

if TYPE_CHECKING:
    from sqlxflow.script.windows import Windows

_LOWEST = "(SELECT MIN(p) FROM UNNEST(sqlxflow_partitions) AS p)"
_HIGHEST = "(SELECT MAX(p) FROM UNNEST(sqlxflow_partitions) AS p)"


class Overwrite(FilteredLoad):
    purpose = "Delete the rows of those partitions, and insert the query's."

    def __init__(
        self,
        draft: Draft,
        table: Table,
        columns: Columns,
        given: Columns | None,
        warehouse: Warehouse,
    ) -> None:
        super().__init__(draft, table, columns, given)
        self._warehouse = warehouse

    def needs_staging(self) -> bool:
        return True

    def rows(self) -> Sql:
        if not self._key:
            return self.select()
        counted = self._key.is_whole(self.source)
        return self.select(tail=self._key.returned_once(counted))

    def write(self, staged: bool) -> Sql | None:
        """One MERGE deletes and inserts, so a reader sees all of the change or none."""
        draft, source, target = self.draft, self.source, self.target
        partition = self.condition(configured(self.action.partition_by), "partitionBy")
        line = draft.line_of("partitionBy")
        if not partition or len(partition.columns) != 1:
            message = "INSERT_OVERWRITE needs a partitionBy on one of the table's columns."
            raise draft.rejection(message, line)
        column, rows = quoted(*partition.columns), f"{STAGED} AS {source}"
        variables = [
            "-- Find the partitions for which the query returns a row.\n"
            "DECLARE sqlxflow_partitions DEFAULT ARRAY(\n"
            f"  SELECT DISTINCT {partition.on(source, source)} FROM {rows}"
            f" WHERE {source}.{column} IS NOT NULL\n)",
            "DECLARE sqlxflow_null_partition DEFAULT "
            f"EXISTS(SELECT 1 FROM {rows} WHERE {source}.{column} IS NULL)",
        ]
        replaced = f"{partition.on(target, source)} IN UNNEST(sqlxflow_partitions)"
        if bounds := self._bounds():
            why = "-- BigQuery prunes partitions by bounds on the bare column.\n"
            variables.append(f"{why}DECLARE sqlxflow_first DEFAULT {bounds[0]}")
            variables.append(f"DECLARE sqlxflow_last DEFAULT {bounds[1]}")
            replaced = f"{target}.{column} BETWEEN sqlxflow_first AND sqlxflow_last AND {replaced}"
        replaced = f"({replaced}\n    OR {target}.{column} IS NULL AND sqlxflow_null_partition)"
        windows = self._windows()
        within = windows.inside if windows else []
        deleted = [at_line(f"  AND {replaced}", line), *self.restrictions(self.terms)]
        kept = "  -- The query's window may cut through a partition, whose other rows stay."
        inside = [kept, *(f"  AND {each}" for each in within)] if within else []
        checked = [f"SELECT * FROM {rows}", *self._filter_check(partition.on(source, source))]
        with draft.declaring(*self.declarations, *(at_line(text, line) for text in variables)):
            if windows:
                # A range's number would tell nobody which rows are meant.
                shown = f"{target}.{column}" if windows.by_range else partition.on(target, source)
                windows.write_guards(deleted, self._shown(shown))
            self._check_keys(partition, replaced, within)
            self.merge(
                joined(checked, draft.query.line),
                "ON FALSE",
                "WHEN NOT MATCHED BY SOURCE",
                *deleted,
                *inside,
                "  THEN DELETE",
            )
        return None

    @cached_property
    def _key(self) -> UniqueKey | None:
        checked = self.action.unique_key and self.draft.settings.check_merges
        return self.key if checked else None

    def _windows(self) -> "Windows | None":
        # It brings in the reading of dates, which the functions load only when they need it.
        from sqlxflow.script.windows import Windows

        by = read_partitioning(self.action.partition_by)
        if not (by and by.column and self.draft.settings.check_merges):
            return None
        return Windows(self, by, self._warehouse)

    def _check_keys(self, partition: Condition, replaced: str, within: list[str]) -> None:
        """No row that stays may share a key with one of the query's, or with another that stays."""
        target, source, key = self.target, self.source, self._key
        narrowing = [*(term.on(target, source) for term in self.terms), *within]
        if not key or (partition.columns <= key.columns and not narrowing):
            return
        where = [*key.is_whole(target), *self.required_filter([])]
        if partition.columns <= key.columns:
            where = [*key.is_whole(target), replaced]
        where.append(f"({' AND '.join([replaced, *narrowing])}) IS NOT TRUE")
        is_new = (
            f"{key.as_text(target)} IN (SELECT {key.as_text(source)} FROM {STAGED} AS {source})"
        )
        errors = (
            key.error("key out of reach", KeyOutOfReach(), target, grouped=True),
            key.error("key stored twice", KeyStoredTwice(), target, grouped=True),
        )
        self.draft.write(
            f"SELECT IF(COUNT(*) = 1, {errors[0]},\n  {errors[1]})",
            f"FROM {self.action.target.sql} AS {target}",
            "WHERE " + "\n  AND ".join(where),
            f"GROUP BY {key.values(target)}",
            f"HAVING COUNT(*) > 1 OR LOGICAL_OR({is_new})",
            why="Stop if the rows that stay would double a key.",
            line=self.draft.line_of("uniqueKey"),
        )

    def _filter_check(self, partition: str) -> Iterator[Piece]:
        """A stored row outside the conditions stays, so the query must not bring it again."""
        by_ingestion = any(term.columns & set(INGESTION_COLUMNS) for term in self.terms)
        if self.terms and self.draft.settings.check_merges and not by_ingestion:
            inside = " AND ".join(term.on(self.source, self.source) for term in self.terms)
            cause = RowOutsideOverwrite(condition=self.terms[0].origin)
            message = self.draft.guard("outside the filter", cause, self._shown(partition))
            yield "-- Stop if a row lies outside what is deleted."
            text = f"WHERE IF({inside}, TRUE, ERROR({message}))"
            yield at_line(text, self.draft.line_of(cause.condition))

    def _shown(self, partition: str) -> str:
        return "'(protected)'" if self.draft.hides_values else f"TO_JSON_STRING({partition})"

    def _bounds(self) -> tuple[str, str] | None:
        """The column's least and greatest value in the replaced partitions.

        BigQuery prunes by these, and not by a function of the column.
        """
        partitioning = read_partitioning(self.action.partition_by)
        column = partitioning and named(self.columns, partitioning.column)
        if not partitioning or not column or (column.type, partitioning.unit) == ("DATE", "DAY"):
            return None
        if partitioning.bounds:
            return _range_bounds(partitioning.bounds)
        return f"CAST({_LOWEST} AS {column.type})", _last_moment(partitioning, column.type)


def _range_bounds(bounds: tuple[int, int, int]) -> tuple[str, str]:
    """The first and the last bucket hold all that lies outside the range."""
    points = f"GENERATE_ARRAY({', '.join(map(str, bounds))})"
    return (
        f"IFNULL({points}[SAFE_OFFSET({_LOWEST} - 1)], {-(2**63) + 1} - 1)",
        f"IFNULL({points}[SAFE_OFFSET({_HIGHEST})] - 1, {2**63 - 1})",
    )


def _last_moment(partitioning: Partitioning, kind: str) -> str:
    """Not the next partition's start, which after 9999-12-31 does not exist."""
    if partitioning.unit == "HOUR":
        return f"{kind}_ADD({_HIGHEST}, INTERVAL 3599999999 MICROSECOND)"
    day = f"CAST({_HIGHEST} AS DATE)"
    if partitioning.unit != "DAY":
        day = f"LAST_DAY({day}, {partitioning.unit})"
    return day if kind == "DATE" else f"CAST(DATETIME({day}, TIME '23:59:59.999999') AS {kind})"
