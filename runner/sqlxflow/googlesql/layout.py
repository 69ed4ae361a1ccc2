"""What PARTITION BY and CLUSTER BY may name. A column of unknown type fits anywhere."""

from typing import Literal

from sqlglot import exp

from sqlxflow.googlesql.errors import Invalid
from sqlxflow.googlesql.types import UNKNOWN, may_hold
from sqlxflow.metadata import PARTITION_DATE, PARTITION_TIME, Column, Partitioning

_PSEUDOCOLUMNS = (PARTITION_TIME, PARTITION_DATE)
_TIMES = ("DATE", "DATETIME", "TIMESTAMP")
_UNITS: tuple[Literal["HOUR", "DAY", "MONTH", "YEAR"], ...] = ("HOUR", "DAY", "MONTH", "YEAR")
_NOT_CLUSTERED = ("FLOAT64", "STRUCT", "JSON", "BYTES", "TIME", "INTERVAL")


def partitioning(tree: exp.Expr, columns: tuple[Column, ...]) -> Partitioning:
    tree = tree.unnest()
    function, arguments = "", [tree]
    if isinstance(tree, exp.Anonymous) and tree.expressions:
        function, arguments = tree.name.upper(), tree.expressions
    if any(arguments[0].name.upper() == column.name for column in _PSEUDOCOLUMNS):
        # A pseudocolumn partitions as a column of its type would.
        return Partitioning("", _by_column(function, arguments, _PSEUDOCOLUMNS).unit)
    return _by_column(function, arguments, columns)


def _by_column(
    function: str, arguments: list[exp.Expr], columns: tuple[Column, ...]
) -> Partitioning:
    first, last = arguments[0], arguments[-1]
    if isinstance(first, exp.Column) and not first.table:
        column = _column(first.name, columns)
        kind = column.type if column.mode != "REPEATED" else "ARRAY"
        if kind == UNKNOWN.name:
            kind = {"": "DATE", "RANGE_BUCKET": "INT64"}.get(function, "TIMESTAMP")
        if (function, kind) == ("", "DATE") or (
            function == "DATE" and kind in _TIMES[1:] and last is first
        ):
            return Partitioning(column.name, "DAY")
        unit = next((unit for unit in _UNITS if unit == last.name.upper()), None)
        truncates = function.removesuffix("_TRUNC") in _TIMES and len(arguments) == 2
        if truncates and unit and kind in _TIMES and (kind, unit) != ("DATE", "HOUR"):
            return Partitioning(column.name, unit)
        if (function, kind, last.name.upper()) == ("RANGE_BUCKET", "INT64", "GENERATE_ARRAY"):
            bounds = [bound.to_py() for bound in last.expressions if bound.is_int]
            if len(bounds) == len(last.expressions) in (2, 3):
                return Partitioning(column.name, "RANGE", (bounds[0], bounds[1], [*bounds, 1][2]))
    raise Invalid(
        "PARTITION BY expression must be a DATE column, DATE(<timestamp_column>),"
        " DATE_TRUNC, DATETIME_TRUNC or TIMESTAMP_TRUNC of a column, or"
        " RANGE_BUCKET(<int64_column>, GENERATE_ARRAY(<start>, <end>[, <interval>]))"
    )


def clustering(names: list[str], columns: tuple[Column, ...]) -> tuple[str, ...]:
    if len(names) > 4:
        raise Invalid(f"{len(names)} clustering fields specified, exceeding the limit of 4")
    found = [_column(name, columns) for name in names]
    for column in found:
        if found.count(column) > 1:
            raise Invalid(f"CLUSTER BY names {column.name} twice")
        if column.mode == "REPEATED" or column.type in _NOT_CLUSTERED:
            raise Invalid(f"CLUSTER BY does not support the type of column {column.name}")
    return tuple(column.name for column in found)


def _column(name: str, columns: tuple[Column, ...]) -> Column:
    for column in columns:
        if column.name.lower() == name.lower():
            return column
    if any(may_hold(column.name, name) for column in columns):
        return Column(name, UNKNOWN.name)
    raise Invalid(f"Unrecognized name: {name}")
