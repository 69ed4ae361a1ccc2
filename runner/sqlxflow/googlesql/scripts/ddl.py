"""CREATE and DROP of tables, views, routines and datasets."""

from typing import Literal

from msgspec import Struct

from sqlxflow.googlesql.analyzer.catalog import Function
from sqlxflow.googlesql.errors import Unsupported
from sqlxflow.googlesql.scripts.columns import (
    ColumnDefinition,
    Options,
    read_column,
    read_constraint,
    read_options,
    with_constraint,
)
from sqlxflow.googlesql.scripts.functions import Head, read_object
from sqlxflow.googlesql.scripts.reader import Code, NamePath, Reader

Kind = Literal["table", "view", "materialized_view", "snapshot", "external"]
KINDS: dict[str, Kind] = {
    "TABLE": "table",
    "VIEW": "view",
    "MATERIALIZED VIEW": "materialized_view",
    "SNAPSHOT TABLE": "snapshot",
    "EXTERNAL TABLE": "external",
}


class CreateSchema(Struct):
    head: Head


class CreateTable(Struct):
    head: Head
    columns: list[ColumnDefinition] = []
    constraints: dict[str, str] = {}
    # LIKE, COPY or CLONE, and of which table.
    model: tuple[str, NamePath] | None = None
    partition_by: Code | None = None
    cluster_by: list[str] = []
    options: Options = {}
    query: Code | None = None
    # WITH PARTITION COLUMNS of files. An empty list leaves them to the files' paths.
    hive_columns: list[ColumnDefinition] | None = None

    @property
    def more_columns(self) -> bool:
        """Whether the table's files may bring columns that the statement does not list."""
        return not self.columns or self.hive_columns == []

    @property
    def kind(self) -> Kind:
        return KINDS[self.head.kind]


class Load(Struct):
    """LOAD DATA. `table` is what it makes, if it overwrites or finds no table."""

    table: CreateTable
    overwrite: bool
    # Those of FROM FILES.
    options: Options


class CreateRoutine(Struct):
    head: Head
    text: str
    # None for a procedure.
    function: Function | Unsupported | None = None


class Drop(Struct):
    kind: str
    if_exists: bool
    path: NamePath
    cascade: bool


def read_create_table(reader: Reader, head: Head) -> CreateTable:
    create = CreateTable(head)

    def read_element() -> None:
        if "view" in create.kind:
            create.columns.append(ColumnDefinition(reader.name(), "", options=read_options(reader)))
        elif constraint := read_constraint(reader):
            create.constraints = with_constraint(create.constraints, *constraint)
        else:
            create.columns.append(read_column(reader))

    if how := reader.take("LIKE", "COPY", "CLONE"):
        create.model = how, reader.path()
    elif reader.at("("):
        reader.bracketed(read_element)
    if clause := reader.at("DEFAULT COLLATE", "FOR SYSTEM_TIME"):
        raise Unsupported(clause, reader.next.line)
    if reader.take("PARTITION BY"):
        create.partition_by = reader.expression(
            "CLUSTER BY", "WITH CONNECTION", "OPTIONS", "AS", "FROM FILES"
        )
    if reader.take("CLUSTER BY"):
        create.cluster_by = reader.several(reader.name)
    if clause := reader.at("PARTITIONS", "OVERWRITE PARTITIONS"):
        raise Unsupported(f"{clause} in LOAD DATA", reader.next.line)
    _read_file_clauses(reader, create)
    create.options = read_options(reader)
    if "view" in create.kind or reader.at("AS"):
        reader.expect("AS")
        if reader.at("REPLICA OF"):
            raise Unsupported("replicas of materialized views", reader.next.line)
        create.query = reader.query()
    return create


def read_load(reader: Reader) -> Load:
    overwrite = reader.expect("OVERWRITE", "INTO") == "OVERWRITE"
    temporary = bool(reader.take("TEMP TABLE", "TEMPORARY TABLE"))
    create = read_create_table(reader, Head("TABLE", reader.path(), overwrite, temporary, False))
    reader.expect("FROM")
    if not reader.at("FILES"):
        raise reader.expected('"FILES"')
    options = read_options(reader, "FILES")
    _read_file_clauses(reader, create)
    return Load(create, overwrite, options)


def _read_file_clauses(reader: Reader, create: CreateTable) -> None:
    while clause := reader.take("WITH CONNECTION", "WITH PARTITION COLUMNS"):
        if clause == "WITH CONNECTION":
            reader.path()
        else:
            listed = reader.at("(")
            create.hive_columns = reader.bracketed(lambda: read_column(reader)) if listed else []


def read_drop(reader: Reader) -> Drop:
    reader.expect("DROP")
    kind, if_exists = read_object(reader, "DROP"), bool(reader.take("IF EXISTS"))
    return Drop(kind, if_exists, reader.path(), reader.take("CASCADE", "RESTRICT") == "CASCADE")
