"""Reads one file with DuckDB's readers, and gives its columns BigQuery's types."""

import glob
import re
from pathlib import Path

import duckdb
from duckdb.sqltypes import DuckDBPyType

from runner.local.warehouse import dialect
from runner.local.warehouse.columns import check_names, columns_of, legal_name
from runner.local.warehouse.database import Transaction
from runner.local.warehouse.dialect import Field, Invalid, Type, from_column, quote, text
from runner.local.warehouse.dialect.types import DATETIME, JSON, STRING, TIMESTAMP
from runner.local.warehouse.entries import column_named
from runner.local.warehouse.sources import spellings
from runner.local.warehouse.storage import reshaped
from runner.metadata import Column

Schema = tuple[Column, ...]
_JSON = (
    "sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0,"
    " dateformat = '%Y-%m-%d', timestampformat = 'iso', records = true"
)


def read(transaction: Transaction, file: Path, schema: Schema | None) -> tuple[str, Schema]:
    """Return a DuckDB query of the file's rows, and its columns."""
    source = f"{text(glob.escape(str(file.absolute())))}, hive_partitioning = false"
    if file.stat().st_size == 0:
        if schema is None:
            raise Invalid("the file is empty, and no schema file gives its columns")
        return f"SELECT {', '.join(_converted(c, None) for c in schema)} WHERE FALSE", schema
    kind = file.suffixes[0].lower()
    if kind in (".csv", ".tsv"):
        return _csv(transaction, source, schema)
    if kind == ".parquet":
        return _parquet(transaction, source, schema)
    return _json(transaction, source, schema)


def explain(error: Exception) -> str:
    if not isinstance(error, duckdb.Error):
        return str(error)
    message = re.sub(r"^[\w ]+ Error: ", "", str(error))
    if "unicode" in message.lower() or "utf-8" in message.lower():
        return "it is not UTF-8. Save it as UTF-8 (in Excel, as CSV UTF-8)."
    # The rest is advice on options of DuckDB's readers, which users cannot set.
    message = re.split(r"\n\s*(?:Possible |The search space|LINE \d|Try |file = )", message)[0]
    return " ".join(message.split())


def _csv(transaction: Transaction, source: str, schema: Schema | None) -> tuple[str, Schema]:
    # The header is read as a row, since DuckDB would rename a blank or repeated name unseen.
    transaction.fetch(
        f"""CREATE OR REPLACE TEMP TABLE sqlxflow_text AS SELECT * FROM read_csv({source},
        header = false, all_varchar = true, sample_size = -1, comment = '', quote = '"',
        escape = '"', null_padding = true, parallel = false)"""
    )
    cells = [quote(name) for name, _ in transaction.columns("FROM sqlxflow_text")]
    header, names = _header(transaction, cells)
    table = "sqlxflow_text"
    blank = " AND ".join(f"coalesce(trim({cell}), '') = ''" for cell in cells)
    transaction.fetch(f"DELETE FROM {table} WHERE rowid <= {header} OR ({blank})")
    named = {}
    for cell, name in zip(cells, names, strict=True):
        if name:
            named[cell] = legal_name(name)
        elif stray := transaction.fetch(f"FROM {table} SELECT {cell} WHERE {cell} <> '' LIMIT 1"):
            raise Invalid(f'"{stray[0][0]}" is in a column that the header does not name')
    check_names(Column(name, "") for name in named.values())
    _check_known(list(named.values()), schema)
    values, fields = {}, []
    for cell, name in named.items():
        given = column_named(schema or (), name)
        if given and from_column(given).type.fields:
            raise Invalid(f"CSV cannot hold the nested column {name}. Use JSONL or Parquet")
        wanted = Type(given.type) if given else None
        sql, type_ = spellings.detect(transaction, table, cell, name, wanted)
        if name[0].isdigit() and spellings.looks_typed(
            transaction, names[cells.index(cell)], type_
        ):
            raise Invalid(f'its first row holds "{name}", and must name the columns')
        values[name.lower()] = sql
        fields.append(Field(name, type_))
    schema = schema or columns_of(fields)
    if absent := [column.name for column in schema if column.name.lower() not in values]:
        raise Invalid(f"its header lacks {', '.join(absent)}, which the schema file has")
    return f"SELECT {', '.join(values[c.name.lower()] for c in schema)} FROM {table}", schema


def _header(transaction: Transaction, cells: list[str]) -> tuple[int, list[str]]:
    """Return the header's row number and names. A title above it fills only one cell."""
    top = transaction.fetch("SELECT rowid, * FROM sqlxflow_text ORDER BY rowid LIMIT 20")
    rows = [(row[0], [(cell or "").strip() for cell in row[1:]]) for row in top]
    filled = [row for row in rows if any(row[1])]
    if not filled:
        raise Invalid("it has no header")
    return next((row for row in filled if sum(map(bool, row[1])) > 1), filled[0])


def _json(transaction: Transaction, source: str, schema: Schema | None) -> tuple[str, Schema]:
    found = transaction.columns(f"FROM read_json({source}, {_JSON})")
    _check_known([name for name, _ in found], schema)
    schema = schema or columns_of([Field(name, _loaded(held, JSON)) for name, held in found])
    # Keys keep the file's case, and values are read as text, so that none is rounded.
    keys = {name.lower(): name for name, _ in found}
    raw = {c.name: _as_text(from_column(c).type) for c in schema}
    types = ", ".join(f"{text(keys.get(n.lower(), n))}: {text(t.duckdb)}" for n, t in raw.items())
    items = ", ".join(_converted(column, raw[column.name]) for column in schema)
    return f"SELECT {items} FROM read_json({source}, records = true, columns = {{{types}}})", schema


def _parquet(transaction: Transaction, source: str, schema: Schema | None) -> tuple[str, Schema]:
    table = f"read_parquet({source})"
    found = transaction.columns(f"FROM {table}")
    _check_known([name for name, _ in found], schema)
    for name, held in found:
        if schema is None and re.search(r"DECIMAL\(\d+,\d\d", str(held)):
            raise Invalid(
                f"column {name} has more decimal places than NUMERIC."
                " Give it the type NUMERIC or FLOAT64 in a schema file"
            )
    schema = schema or columns_of([Field(name, _loaded(held)) for name, held in found])
    types = {name.lower(): dialect.from_duckdb(held) for name, held in found}
    items = ", ".join(
        f"CAST({_converted(c, types.get(c.name.lower()))} AS {from_column(c).type.duckdb})"
        for c in schema
    )
    return f"SELECT {items} FROM {table}", schema


def _check_known(names: list[str], schema: Schema | None) -> None:
    if schema and (unknown := [name for name in names if not column_named(schema, name)]):
        raise Invalid(f"its schema file lacks {', '.join(unknown)}")


def _loaded(held: DuckDBPyType, *as_text: Type) -> Type:
    """As in a BigQuery load, a time without a zone is a TIMESTAMP in UTC."""

    def convert(type_: Type) -> Type:
        fields = tuple(Field(name, convert(inner)) for name, inner in type_.fields)
        scalar = TIMESTAMP if type_ == DATETIME else STRING if type_ in as_text else type_
        return scalar._replace(fields=fields)

    return convert(dialect.from_duckdb(held))


def _as_text(type_: Type) -> Type:
    if not type_.fields:
        return JSON if type_ == JSON else STRING
    return type_._replace(fields=tuple(Field(n, _as_text(inner)) for n, inner in type_.fields))


def _converted(column: Column, found: Type | None) -> str:
    def convert(sql: str, found: Type, wanted: Type) -> str:
        if found.fields or wanted.fields:
            raise Invalid(f"column {column.name} holds {found} where its schema has {wanted}")
        return spellings.declared(f"CAST({sql} AS VARCHAR)", wanted, column.name)

    return reshaped(quote(column.name), found, from_column(column).type, convert)
