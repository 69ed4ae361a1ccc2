"""Partitions by ingestion time. DuckDB holds the pseudocolumns as columns after the table's own."""

from collections.abc import Sequence

from sqlxflow.googlesql.analyzer.values import text
from sqlxflow.googlesql.types import Field, from_column, quote
from sqlxflow.metadata import PARTITION_DATE, PARTITION_TIME, Column, Table, pseudocolumns

_TIME, _DATE = PARTITION_TIME.name, PARTITION_DATE.name


def hidden_fields(table: Table) -> tuple[Field, ...]:
    return tuple(map(from_column, pseudocolumns(table)))


def defaults(table: Table) -> dict[str, str]:
    """Return the SQL of each pseudocolumn's value in a row that arrives now."""
    return _values(table, _truncated(table, "now()")) if pseudocolumns(table) else {}


def from_file(query: str, columns: Sequence[Column], table: Table) -> str:
    """Return a file's rows as the table holds them. The file may give either pseudocolumn."""
    if not pseudocolumns(table):
        return query
    names = {column.name.upper() for column in columns}
    given = next((name for name in (_TIME, _DATE) if name in names), "NULL")
    values = _values(table, f"CAST({given} AS TIMESTAMPTZ)")
    items = [*(quote(c.name) for c in table.columns), *(f"{v} AS {n}" for n, v in values.items())]
    return f"SELECT {', '.join(items)} FROM ({query})"


def after_dml(table: Table, checks_boundary: bool) -> dict[str, str]:
    """Return what each pseudocolumn must become once a statement may have set _PARTITIONTIME."""
    if not pseudocolumns(table):
        return {}
    values = {name: sql for name, sql in _values(table, _TIME).items() if name != _TIME}
    if checks_boundary:
        message = text("Invalid _PARTITIONTIME: it must be the start of a partition")
        inside = f"{_TIME} <> {_truncated(table, _TIME)}"
        values[_TIME] = f"CASE WHEN {inside} THEN error({message}) ELSE {_TIME} END"
    return values


def _truncated(table: Table, moment: str) -> str:
    assert table.partitioning
    return f"date_trunc('{table.partitioning.unit}', {moment})"


def _values(table: Table, moment: str) -> dict[str, str]:
    values = {_TIME: moment, _DATE: f"CAST({moment} AS DATE)"}
    return {column.name: values[column.name] for column in pseudocolumns(table)}
