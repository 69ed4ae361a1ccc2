"""BigQuery's JSON schema file, as `bq show --schema` or `bq show --format=json` prints it."""

import glob
import re
from pathlib import Path

import msgspec

from sqlxflow.googlesql.errors import Invalid
from sqlxflow.metadata import (
    PARTITION_DATE,
    PARTITION_TIME,
    Column,
    Partitioning,
    Table,
    pseudocolumns,
)
from sqlxflow.ports import PermanentError

_API_NAMES = {"INT64": "INTEGER", "FLOAT64": "FLOAT", "BOOL": "BOOLEAN", "STRUCT": "RECORD"}
_ALIASES = {
    **dict.fromkeys(("INTEGER", "INT", "BIGINT", "SMALLINT", "TINYINT", "BYTEINT"), "INT64"),
    **dict.fromkeys(("FLOAT", "DOUBLE"), "FLOAT64"),
    **dict.fromkeys(("TEXT", "VARCHAR"), "STRING"),
    "BOOLEAN": "BOOL",
    "DECIMAL": "NUMERIC",
    "BIGDECIMAL": "BIGNUMERIC",
    "RECORD": "STRUCT",
}
_TYPES = {
    *_ALIASES.values(),
    *("BYTES", "JSON", "DATE", "DATETIME", "TIME", "TIMESTAMP", "INTERVAL", "GEOGRAPHY", "RANGE"),
}


class _Element(msgspec.Struct):
    type: str


class _Field(msgspec.Struct, rename="camel", omit_defaults=True):
    name: str
    type: str
    mode: str | None = None
    description: str | None = None
    fields: list["_Field"] | None = None
    range_element_type: _Element | None = None


class _ByTime(msgspec.Struct):
    type: str = "DAY"
    field: str | None = None


class _Holder(msgspec.Struct, rename="camel"):
    fields: list[_Field] = []
    schema: "_Holder | None" = None
    time_partitioning: _ByTime | None = None


def read_schema(path: Path) -> Table:
    """Return the columns, and any partitioning by ingestion time. Raises `Invalid`."""
    try:
        found = msgspec.json.decode(path.read_text("utf-8-sig"), type=list[_Field] | _Holder)
        holder = found if isinstance(found, _Holder) else _Holder(found)
        table = table_of(_columns((holder.schema or holder).fields))
        if (by_time := holder.time_partitioning) and not by_time.field:
            layout = msgspec.convert({"column": "", "unit": by_time.type}, Partitioning)
            return msgspec.structs.replace(table, partitioning=layout)
    except (msgspec.DecodeError, UnicodeError, RecursionError, Invalid) as error:
        raise Invalid(f"{path.name} is not a BigQuery schema in UTF-8: {error}") from None
    except OSError as error:
        raise Invalid(f"{path.name} cannot be read: {error.strerror}") from None
    return table


def parquet_schema(path: Path) -> Table | None:
    """Return the columns that a local run gives a Parquet file, unless it could not load that."""
    import duckdb

    from sqlxflow.googlesql.types import Field, as_loaded, to_column

    try:
        with duckdb.connect(config={"threads": 1}) as connection:
            rows = connection.read_parquet(glob.escape(str(path)), hive_partitioning=False)
            fields = map(Field, rows.columns, map(as_loaded, rows.types))
            return table_of(tuple(map(to_column, fields)))
    except (duckdb.Error, PermanentError):
        return None


def encode_schema(table: Table) -> bytes:
    """Return the text of a table's schema file, which `read_schema` reads."""
    columns = (*table.columns, *pseudocolumns(table)[:1])
    return msgspec.json.format(msgspec.json.encode([_field(column) for column in columns])) + b"\n"


def _field(column: Column) -> _Field:
    name, _, element = column.type.removesuffix(">").partition("<")
    return _Field(
        column.name,
        _API_NAMES.get(name, name),
        column.mode,
        column.description or None,
        [_field(inner) for inner in column.fields] or None,
        _Element(element) if element else None,
    )


def table_of(columns: tuple[Column, ...]) -> Table:
    """Return the table whose file has these columns, of which a pseudocolumn marks it
    as partitioned by ingestion time."""
    pseudo = (PARTITION_TIME.name, PARTITION_DATE.name)
    own = tuple(column for column in columns if column.name.upper() not in pseudo)
    if not own:
        raise Invalid("it has only pseudocolumns")
    layout = Partitioning("", "DAY") if own != columns else None
    return Table(kind="table", columns=own, partitioning=layout)


def _columns(fields: list[_Field] | None) -> tuple[Column, ...]:
    if not fields:
        raise Invalid("a table or RECORD has no fields")
    seen: set[str] = set()
    for field in fields:
        if field.name.lower() in seen or not field.name:
            raise Invalid(f'the field name "{field.name}" is empty or a duplicate')
        seen.add(field.name.lower())
    return tuple(map(_column, fields))


def _column(field: _Field) -> Column:
    written = re.sub(r"\([\d, ]+\)$", "", field.type.strip().upper())
    type_ = _ALIASES.get(written, written)
    if type_ not in _TYPES:
        raise Invalid(f'{field.name} has the unknown type "{field.type}"')
    element = field.range_element_type
    column = {
        "name": field.name.strip(),
        "type": f"RANGE<{element.type}>" if type_ == "RANGE" and element else type_,
        "mode": (field.mode or "NULLABLE").upper(),
        "description": field.description or "",
        "fields": _columns(field.fields) if type_ == "STRUCT" else (),
    }
    return msgspec.convert(column, Column)
