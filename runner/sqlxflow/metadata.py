"""A table as the warehouse describes it, in BigQuery's terms."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from sqlxflow.compiler.manifest import ColumnDoc, Target


class Column(Struct, frozen=True, omit_defaults=True):
    name: str
    # The GoogleSQL name: INT64, FLOAT64, BOOL, STRUCT, ... An array has its element's type.
    type: str
    mode: Literal["NULLABLE", "REQUIRED", "REPEATED"] = "NULLABLE"
    fields: tuple["Column", ...] = ()
    description: str = ""
    policy_tags: tuple[str, ...] = ()
    # Whether it has a data policy or a data governance tag, which no patch carries over.
    governed: bool = False

    @property
    def is_protected(self) -> bool:
        """Tell whether a policy guards it, or a field inside it."""
        return bool(self.policy_tags or self.governed) or any(f.is_protected for f in self.fields)


PARTITION_TIME = Column("_PARTITIONTIME", "TIMESTAMP")
PARTITION_DATE = Column("_PARTITIONDATE", "DATE")
# How a partition's id is written, by its unit.
PARTITION_IDS = {"HOUR": "%Y%m%d%H", "DAY": "%Y%m%d", "MONTH": "%Y%m", "YEAR": "%Y"}


def column_paths(
    columns: Iterable[Column], parent: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Column]]:
    """Yield each column, and after it the fields inside it."""
    for column in columns:
        yield (*parent, column.name), column
        yield from column_paths(column.fields, (*parent, column.name))


def lowered(path: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.lower() for name in path)


class Partitioning(Struct, frozen=True, omit_defaults=True):
    # Empty for partitions by ingestion time.
    column: str
    unit: Literal["HOUR", "DAY", "MONTH", "YEAR", "RANGE"]
    # Start, end and interval of a RANGE.
    bounds: tuple[int, int, int] | None = None


class Table(Struct, frozen=True, omit_defaults=True, kw_only=True):
    kind: Literal["table", "view", "materialized_view", "external", "snapshot"]
    columns: tuple[Column, ...]
    partitioning: Partitioning | None = None
    clustering: tuple[str, ...] = ()
    require_partition_filter: bool = False
    partition_expiration_days: float = 0
    description: str = ""
    labels: dict[str, str] = {}
    # The SQL of a view or materialized view.
    query: str = ""
    # Its other options, as far as they are known, each as SQL.
    options: dict[str, str] = {}
    has_primary_key: bool = False
    foreign_keys: tuple[str, ...] = ()


def by_ingestion_time(table: Table) -> bool:
    return table.partitioning is not None and not table.partitioning.column


def pseudocolumns(table: Table) -> tuple[Column, ...]:
    """Return the columns that a query may name, and that `*` leaves out."""
    if not by_ingestion_time(table):
        return ()
    daily = table.partitioning == Partitioning("", "DAY")
    return (PARTITION_TIME, PARTITION_DATE) if daily else (PARTITION_TIME,)


class Member(Struct, frozen=True):
    """A table, a view, a routine or a model, as a listing of its dataset shows it."""

    name: str
    kind: Literal["table", "view", "materialized_view", "external", "snapshot", "routine", "model"]
    labels: dict[str, str] = {}
    created_at: float = 0

    @property
    def has_rows(self) -> bool:
        return self.kind not in ("routine", "model")


class Grant(Struct, frozen=True):
    """A role that is given on one table, and not on its dataset."""

    role: str
    members: tuple[str, ...]
    conditional: bool = False


class RowPolicy(Struct, frozen=True):
    name: str
    filter: str
    # None if they were not asked for, or the account may not read them.
    grantees: tuple[str, ...] | None = None


class Access(Struct, frozen=True):
    """What decides who reads a table, and is no part of its definition."""

    has_row_policies: bool = False
    grants: tuple[Grant, ...] = ()
    # Empty also where the account may not list them.
    row_policies: tuple[RowPolicy, ...] = ()
    # False under row access policies of which none gives the account the filter TRUE.
    sees_all_rows: bool = True


class Reading(Struct, frozen=True, kw_only=True):
    """What a script reads, for asking whether the account sees all of it."""

    # A query that a dry run may be able to check, and the tables and routines that it names.
    query: str = ""
    tables: tuple[Target, ...] = ()
    # The tables that the script's other statements read.
    others: tuple[Target, ...] = ()
    # Those of both that are known to store their rows, so that no other table lies behind them.
    stored: frozenset[Target] = frozenset()
    # The names in the script, in lower case. None if it may read any column, as with `*`.
    names: frozenset[str] | None = None
    # All that its rows come from, where the script would show some of their values.
    upstream: Iterable[Target] = ()
    # Whether to report it, as `untagged`, if none of those has a protected column.
    needs_tag: bool = False


class Hidden(Struct, frozen=True, omit_defaults=True):
    """Input that a query would get filtered or masked with no error, or must not show."""

    table: str
    # `tagged` is an upstream table with protected columns, which the account may well read.
    what: Literal["rows", "values", "tagged", "untagged"]
    # The masked ones, as far as they are known.
    columns: tuple[str, ...] = ()
    # False where a policy applies, and the account may not find out what it lets through.
    sure: bool = True


class MetadataPatch(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Metadata that overrides a table's own. What is None or empty here stays as it is."""

    description: str | None = None
    labels: dict[str, str] = {}
    columns: tuple[ColumnDoc, ...] = ()
    # 0 removes the expiry.
    partition_expiration_days: float | None = None
    require_partition_filter: bool | None = None
    # Fields to append, each with its parent's path. No DDL adds one inside a struct, or with a tag.
    new_fields: tuple[tuple[tuple[str, ...], Column], ...] = ()
    # Empty removes the clustering.
    clustering: tuple[str, ...] | None = None
    # Text to take out of the description.
    without_note: str = ""

    def described(self, table: Table) -> str:
        """Return the table's description once the patch is applied."""
        text = table.description if self.description is None else self.description
        return text.replace(self.without_note, "")


class Swap(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A script that builds a table under another name, and then gives it the action's."""

    new: Target
    # Where the old table waits until the new one has its name.
    aside: Target | None = None
    # Whether a table or a view had the name before.
    replaces: bool = False
    # No DDL attaches a policy tag. So before the job, this statement creates the new table with no
    # rows, and its columns get their tags by a patch.
    create: str = ""
    tags: tuple[ColumnDoc, ...] = ()
