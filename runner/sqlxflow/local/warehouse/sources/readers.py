"""Reads one file with DuckDB's readers, and gives its columns BigQuery's types."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from msgspec.structs import replace

from sqlxflow.googlesql.analyzer.values import text
from sqlxflow.googlesql.errors import Invalid
from sqlxflow.googlesql.types import (
    JSON,
    STRING,
    Field,
    Type,
    as_loaded,
    from_column,
    from_duckdb,
    quote,
)
from sqlxflow.local.warehouse import engine
from sqlxflow.local.warehouse.columns import check_names, columns_of
from sqlxflow.local.warehouse.database import Transaction
from sqlxflow.local.warehouse.sources import delimited, spellings
from sqlxflow.local.warehouse.sources.delimited import CELLS
from sqlxflow.local.warehouse.sources.expected import Expected, Loaded
from sqlxflow.local.warehouse.storage import aliased, reshaped
from sqlxflow.metadata import Column

_LONG_FRACTION = r"[:,\[]\s*-?[\d.]{17}"
_STRING_OR_FRACTION = r'("(?:[^"\\]|\\.)*")|(-?[\d.]{17,}(?:[eE][-+]?\d+)?)'
_JSON = (
    "sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0,"
    " dateformat = '%Y-%m-%d', records = true"
)


def read(transaction: Transaction, file: Path | None, expected: Expected) -> Loaded:
    if file is None or file.stat().st_size == 0:
        if not (schema := expected.format.columns):
            raise Invalid("the file is empty, and no schema file gives its columns")
        items = aliased((_converted(column, None) for column in schema), schema)
        return Loaded(f"SELECT {items} WHERE FALSE", schema)
    kind = file.suffixes[0].lower()
    if kind in (".csv", ".tsv"):
        return delimited.read(transaction, file, expected)
    if kind == ".parquet":
        return _parquet(transaction, delimited.reader_arguments(file), expected)
    return _json(transaction, delimited.reader_arguments(file), expected)


def explain(error: Exception) -> str:
    message = engine.explain(error) if isinstance(error, duckdb.Error) else str(error)
    if isinstance(error, UnicodeError) or "Invalid unicode" in message:
        return "it is not UTF-8. Save it as UTF-8 (in Excel, as CSV UTF-8)."
    if not isinstance(error, duckdb.Error):
        return message
    # The rest is advice on options of DuckDB's readers, which users cannot set.
    message = re.split(r"\s(?:Possible |Try |file = )", message)[0]
    return " ".join(re.sub(r' in file ".*?"', "", message).split())


def _json(transaction: Transaction, source: str, expected: Expected) -> Loaded:
    if expected.is_complete:
        # Guessing types could only fail, on what a JSON column holds.
        listing = f"SELECT DISTINCT unnest(json_keys(json)) FROM read_json_objects({source})"
        names, found = sorted(name for (name,) in transaction.fetch(listing)), []
        check_names(Column(name, "") for name in names)
    else:
        found = transaction.columns(f"FROM read_json({source}, {_JSON})")
        names = [name for name, _ in found]
    expected.check(names)
    guessed = [Field(name, as_loaded(held)) for name, held in found if not expected.given(name)]
    given = filter(None, map(expected.given, names))
    columns = expected.arranged((*columns_of(guessed), *given))
    # Keys keep the file's case, and values are read as text, so that none is rounded.
    keys = {name.lower(): name for name in names}
    raw = {c.name: _as_text(from_column(c).type, bool(expected.given(c.name))) for c in columns}
    types = {keys.get(name.lower(), name): type_ for name, type_ in raw.items()}
    # A FLOAT64 that was asked for may be rounded.
    exact = any(f.type.holds("FLOAT64") for f in guessed) or any(
        from_column(column).type.holds("NUMERIC") for column in columns
    )
    _fill_cells(transaction, source, types, exact)
    notices: list[str] = []

    def settled(column: Column, table: str, sql: str, path: str) -> Column:
        """Correct DuckDB's guess of a type by the values' own text."""
        if column.mode == "REPEATED":
            table, sql = f"(SELECT unnest({sql}) AS element FROM {table})", "element"
        if column.fields:
            inner = (
                settled(field, table, f"({sql}).{quote(field.name)}", f"{path}.{field.name}")
                for field in column.fields
            )
            return replace(column, fields=tuple(inner))
        values = spellings.TextColumn(transaction, table, sql, path, notices)
        if column.type == "JSON":
            values.point_out_word()
            return replace(column, type="STRING")
        if column.type in ("INT64", "FLOAT64"):
            return replace(column, type=values.number_type(Type(column.type)).name)
        # DuckDB misses BigQuery's own spelling of a time.
        if table == CELLS and path == column.name and column.type != "BOOL":
            return replace(column, type=values.time_type().name)
        return column

    columns = tuple(
        c if expected.given(c.name) else settled(c, CELLS, quote(c.name), c.name) for c in columns
    )
    items = aliased((_converted(column, raw[column.name]) for column in columns), columns)
    return Loaded(f"SELECT {items} FROM {CELLS}", columns, tuple(notices))


def _fill_cells(transaction: Transaction, source: str, types: dict[str, Type], exact: bool) -> None:
    """DuckDB rounds a long fraction even when asked for its text, so `exact` puts it in quotes."""
    listed = ", ".join(f"{text(name)}: {text(type_.duckdb)}" for name, type_ in types.items())
    reading = f"records = true, columns = {{{listed}}}"
    create, objects = f"CREATE OR REPLACE TEMP TABLE {CELLS} AS", f"read_json_objects({source})"
    if not exact or not transaction.fetch(
        f"SELECT 1 FROM {objects} WHERE regexp_matches(json, {text(_LONG_FRACTION)}) LIMIT 1"
    ):
        transaction.fetch(f"{create} FROM read_json({source}, {reading})")
        return
    # Strings are matched only to be skipped. Valid JSON has no control character of its own.
    marks = r"'\1' || chr(1) || '\2' || chr(2)"
    marked = f"regexp_replace(json, {text(_STRING_OR_FRACTION)}, {marks}, 'g')"
    quoted = f"translate(replace({marked}, chr(1) || chr(2), ''), chr(1) || chr(2), '\"\"')"
    items = (f"{'plain' if t.holds('JSON') else 'exact'}.{quote(n)}" for n, t in types.items())
    with TemporaryDirectory() as folder:
        copy = Path(folder, "exact.json")
        transaction.fetch(
            f"""COPY (SELECT {quoted} FROM {objects}) TO {text(str(copy))}
            (FORMAT csv, HEADER false, QUOTE '', ESCAPE '')"""
        )
        transaction.fetch(
            f"""{create} SELECT {", ".join(items)} FROM read_json({source}, {reading}) AS plain
            POSITIONAL JOIN read_json({delimited.reader_arguments(copy)}, {reading}) AS exact"""
        )


def _parquet(transaction: Transaction, source: str, expected: Expected) -> Loaded:
    table = f"read_parquet({source})"
    found = transaction.columns(f"FROM {table}")
    expected.check([name for name, _ in found])
    for name, held in found:
        if not expected.given(name) and re.search(r"DECIMAL\(\d+,\d\d", str(held)):
            raise Invalid(
                f"column {name} has more decimal places than NUMERIC."
                " Give it the type NUMERIC or FLOAT64 in a schema file"
            )
    own = columns_of([Field(name, as_loaded(held)) for name, held in found])
    schema = expected.arranged(tuple(expected.given(column.name) or column for column in own))
    types = {name.lower(): from_duckdb(held) for name, held in found}
    casts = (
        f"CAST({_converted(c, types.get(c.name.lower()))} AS {from_column(c).type.duckdb})"
        for c in schema
    )
    items = aliased(casts, schema)
    return Loaded(f"SELECT {items} FROM {table}", schema)


def _as_text(type_: Type, keeps_json: bool) -> Type:
    if not type_.fields:
        return JSON if type_ == JSON and keeps_json else STRING
    return type_._replace(
        fields=tuple(Field(n, _as_text(inner, keeps_json)) for n, inner in type_.fields)
    )


def _converted(column: Column, found: Type | None) -> str:
    def convert(sql: str, found: Type, wanted: Type) -> str:
        if found.fields or wanted.fields:
            raise Invalid(f"column {column.name} holds {found} where its schema has {wanted}")
        return spellings.declared(f"CAST({sql} AS VARCHAR)", wanted, column.name)

    return reshaped(quote(column.name), found, from_column(column).type, convert)
