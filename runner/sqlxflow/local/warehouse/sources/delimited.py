"""CSV and TSV. Python's csv module splits the text, and every cell is read as text first."""

import csv
import glob
import gzip
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from sqlxflow.googlesql.analyzer.values import text
from sqlxflow.googlesql.errors import Invalid
from sqlxflow.googlesql.types import Field, from_column
from sqlxflow.local.warehouse.columns import check_names, columns_of, legal_name
from sqlxflow.local.warehouse.database import Transaction
from sqlxflow.local.warehouse.entries import FileFormat
from sqlxflow.local.warehouse.sources import spellings
from sqlxflow.local.warehouse.sources.expected import Expected, Loaded
from sqlxflow.local.warehouse.storage import aliased
from sqlxflow.metadata import Column

if TYPE_CHECKING:
    from _csv import Reader

CELLS = "sqlxflow_cells"
# One bare word may well head the only column: taking it for a title would cost a row.
_BARE_WORD = re.compile(r"\w+", re.ASCII)
_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# The default would reject a cell of more than 128 kB.
csv.field_size_limit(2**31 - 1)


def read(transaction: Transaction, file: Path, expected: Expected) -> Loaded:
    names, notices = _split(transaction, file, expected.format)
    check_names(Column(legal_name(name), "") for name in names.values())
    expected.check([legal_name(name) for name in names.values()])
    values, fields = {}, []
    for cell, written in names.items():
        name = legal_name(written)
        given = expected.given(name)
        wanted = from_column(given).type if given else None
        if wanted and wanted.fields:
            raise Invalid(f"CSV cannot hold the nested column {name}. Use JSONL or Parquet")
        column = spellings.TextColumn(transaction, CELLS, cell, name, notices)
        values[name.lower()], type_ = column.detect(wanted)
        fields.append(Field(name, type_))
        if written[0].isdigit() and not given and column.would_fit(written, type_):
            raise Invalid(f'its first row holds "{written}", and must name the columns')
    schema = expected.arranged(columns_of(fields))
    if absent := [column.name for column in schema if column.name.lower() not in values]:
        raise Invalid(f"its header lacks {', '.join(absent)}, which the {expected.origin} has")
    items = aliased((values[column.name.lower()] for column in schema), schema)
    return Loaded(f"SELECT {items} FROM {CELLS}", schema, tuple(notices))


def reader_arguments(file: Path) -> str:
    return f"{text(glob.escape(str(file.absolute())))}, hive_partitioning = false"


def _split(
    transaction: Transaction, file: Path, format_: FileFormat
) -> tuple[dict[str, str], list[str]]:
    """Fill CELLS with the rows below the header. Return its columns' names, and any notice."""
    opened = gzip.open if file.suffix.lower() == ".gz" else open
    with (
        TemporaryDirectory() as folder,
        opened(file, "rt", encoding="utf-8-sig", newline="") as source,
    ):
        lines = list(islice(source, 50))
        delimiter = _delimiter(lines)
        above, header = _header(lines, delimiter)
        reader = csv.reader(
            chain(lines[above:], source),
            delimiter=delimiter,
            quoting=csv.QUOTE_MINIMAL if format_.quoted else csv.QUOTE_NONE,
            # Typed as "id, name": the space belongs to the delimiter.
            skipinitialspace=0 < len(header) - 1 <= lines[above].count(f"{delimiter} "),
            strict=True,
        )
        copy = Path(folder, "cells.csv")
        with copy.open("w", encoding="utf-8", newline="") as out:
            csv.writer(out).writerows(_rows(reader, len(header), above))
        cells = {f"c{number}": name for number, name in enumerate(header)}
        transaction.fetch(
            f"""CREATE OR REPLACE TEMP TABLE {CELLS} AS
            FROM read_csv({reader_arguments(copy)}, auto_detect = false, header = true,
            new_line = '\\r\\n', quote = '"', escape = '"',
            nullstr = ['', {text(format_.null_marker)}],
            columns = {dict.fromkeys(cells, "VARCHAR")})"""
        )
    for cell in (cell for cell, name in cells.items() if not name):
        if stray := transaction.fetch(f"SELECT {cell} FROM {CELLS} WHERE {cell} <> '' LIMIT 1"):
            raise Invalid(f'"{stray[0][0]}" is in a column that the header does not name')
    title = next(filter(None, (line.strip(f" \t\r\n{delimiter}") for line in lines[:above])), "")
    notices = [f'"{title[:40]}" above the header was taken for a title'] if title else []
    return {cell: name for cell, name in cells.items() if name}, notices


def _rows(reader: "Reader", width: int, above: int) -> Iterator[list[str]]:
    """Yield the rows that are not blank. `above` lines of the file come before the reader's."""
    line = above + 1
    try:
        for row in reader:
            if "".join(row).strip():
                if len(row) < width or any(row[width:]):
                    raise Invalid(f"its header has {width} cells, and line {line} has {len(row)}")
                yield row[:width]
            line = above + reader.line_num + 1
    except csv.Error:
        raise Invalid(f"a quote on line {line} is not closed at the end of its cell") from None


def _delimiter(lines: list[str]) -> str:
    """Return the one that splits the most lines, and of those the header into the most cells.

    The sniffers of csv and DuckDB take a file with a title or one malformed row for one column.
    """
    fits = {
        mark: (sum(len(row) > 1 for row in csv.reader(lines, delimiter=mark)), width)
        for mark in _DELIMITERS
        if (width := len(_header(lines, mark)[1])) > 1
    }
    best = [mark for mark in fits if fits[mark] == max(fits.values())] or [","]
    if len(best) > 1:
        raise Invalid(
            f"its columns could be split by {' or by '.join(map(_DELIMITERS.__getitem__, best))}."
            " Take the other mark out of the header's names"
        )
    return best[0]


def _header(lines: list[str], delimiter: str) -> tuple[int, list[str]]:
    """Return the count of lines above the header, and its cells. A title fills only one cell."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, above = [], 0
    for row in reader:
        if filled := sum(bool(cell.strip()) for cell in row):
            rows.append((above, [cell.strip() for cell in row]))
            stands_apart = not all(map(str.strip, lines[above : above + 2]))
            if filled > 1 or (_BARE_WORD.fullmatch(row[0]) and not stands_apart):
                return rows[-1]
        above = reader.line_num
    if not rows:
        raise Invalid("it has no header")
    return rows[0]
