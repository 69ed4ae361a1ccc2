"""What the catalog knows of datasets, tables and routines, beyond what DuckDB holds."""

import re
from typing import Literal, NamedTuple

from msgspec import Struct

from sqlxflow.compiler.manifest import Target
from sqlxflow.googlesql.types import Field, from_column, quote
from sqlxflow.metadata import Column, Table

# The dataset of temporary tables.
SESSION = "_SESSION"


class EntryKey(NamedTuple):
    space: Literal["dataset", "table", "routine"]
    target: Target


class Dataset(Struct, frozen=True, tag=True):
    pass


class FileFormat(Struct, frozen=True, omit_defaults=True):
    """What a schema file or a statement says of a table's file."""

    columns: tuple[Column, ...] = ()
    # Whether the file may have others, and whether those come first.
    more_columns: bool = False
    given_last: bool = False
    # Of CSV: the text that stands for NULL, and whether quotes have a meaning.
    null_marker: str = ""
    quoted: bool = True


class TableEntry(Struct, frozen=True, omit_defaults=True, tag=True):
    table: Table
    created: float
    # By column name in lower case: default expressions, and the numbers in NUMERIC(p, s) or
    # STRING(n).
    defaults: dict[str, str] = {}
    limits: dict[str, tuple[int, ...]] = {}
    # PRIMARY KEY or FOREIGN KEY, by the constraint's name.
    constraints: dict[str, str] = {}
    # The names that a view gives to its query's columns.
    view_columns: tuple[str, ...] = ()
    # The state of the files that it was loaded from, and what its readers should know of them.
    source: str = ""
    notices: tuple[str, ...] = ()
    # Of an external table, which reads its file again when that changes.
    file_format: FileFormat | None = None

    @property
    def fields(self) -> tuple[Field, ...]:
        return tuple(map(from_column, self.table.columns))

    @property
    def is_view(self) -> bool:
        return self.table.kind in ("view", "materialized_view")


class RoutineEntry(Struct, frozen=True, tag="Routine"):
    # Its CREATE statement.
    text: str


Entry = Dataset | TableEntry | RoutineEntry


def dataset_key(target: Target) -> EntryKey:
    return EntryKey("dataset", target.dataset)


def is_temporary(target: Target) -> bool:
    return target.schema == SESSION


def held_as(target: Target) -> str:
    """Return the DuckDB table's name. Capitals are marked, since DuckDB ignores case."""
    return quote(re.sub(r"[A-Z^]", r"^\g<0>", str(target)))
