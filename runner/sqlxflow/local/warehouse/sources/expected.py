"""What is known of a file before it is read, and what reading it gives."""

from typing import NamedTuple

from msgspec.structs import replace

from sqlxflow.googlesql.errors import Invalid
from sqlxflow.local.warehouse.entries import FileFormat
from sqlxflow.metadata import PARTITION_DATE, PARTITION_TIME, Column
from sqlxflow.script.columns import named

Schema = tuple[Column, ...]
# One such column must not keep a query from all the others.
_HELD_AS = {"BIGNUMERIC": "NUMERIC", "GEOGRAPHY": "STRING", "RANGE": "STRING"}


class Loaded(NamedTuple):
    # A DuckDB query of a file's rows.
    query: str
    columns: Schema
    notices: tuple[str, ...] = ()


class Expected(NamedTuple):
    format: FileFormat
    # What gave the columns, for messages.
    origin: str = "schema file"

    @property
    def is_complete(self) -> bool:
        return bool(self.format.columns) and not self.format.more_columns

    def given(self, name: str) -> Column | None:
        return named((*self.format.columns, PARTITION_TIME, PARTITION_DATE), name)

    def check(self, names: list[str]) -> None:
        unknown = [name for name in names if not self.given(name)]
        if unknown and self.is_complete:
            raise Invalid(f"its {self.origin} lacks {', '.join(unknown)}")

    def arranged(self, found: Schema) -> Schema:
        """Return the table's columns: those that were given, then the file's others."""
        given = self.format.columns
        others = tuple(c for c in found if not named(given, c.name))
        return (*others, *given) if self.format.given_last else (*given, *others)


def holdable(columns: Schema, notices: list[str], parent: str = "") -> Schema:
    """Give each column a type that the local warehouse has, with a notice where that differs."""
    changed = []
    for column in columns:
        path, held = parent + column.name, _HELD_AS.get(column.type.partition("<")[0])
        if held:
            rounded = ", to 9 decimal places" * (held == "NUMERIC")
            notices.append(f"the {column.type} column {path} is read as a {held}{rounded}")
        fields = holdable(column.fields, notices, f"{path}.")
        changed.append(replace(column, type=held or column.type, fields=fields))
    return tuple(changed)
