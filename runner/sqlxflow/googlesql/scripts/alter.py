"""ALTER, and the changes that it lists."""

from msgspec import Struct

from sqlxflow.googlesql.errors import Unsupported
from sqlxflow.googlesql.scripts.columns import (
    ColumnDefinition,
    Options,
    read_column,
    read_constraint,
    read_options,
    read_type,
)
from sqlxflow.googlesql.scripts.functions import read_object
from sqlxflow.googlesql.scripts.reader import NamePath, Reader


class Rename(Struct):
    name: str


class SetOptions(Struct):
    options: Options


class DropColumn(Struct):
    pass


class DropNotNull(Struct):
    pass


class SetDefault(Struct):
    # None for DROP DEFAULT.
    text: str | None


class SetType(Struct):
    definition: ColumnDefinition


ColumnChange = Rename | SetOptions | DropColumn | DropNotNull | SetDefault | SetType


class OnColumn(Struct):
    name: str
    if_exists: bool
    change: ColumnChange


class AddColumn(Struct):
    definition: ColumnDefinition
    if_absent: bool


class AddConstraint(Struct):
    name: str
    kind: str


class DropConstraint(Struct):
    name: str
    if_exists: bool


TableChange = Rename | SetOptions | OnColumn | AddColumn | AddConstraint | DropConstraint


class Alter(Struct):
    kind: str
    if_exists: bool
    path: NamePath
    changes: list[TableChange]


def read_alter(reader: Reader) -> Alter:
    reader.expect("ALTER")
    kind, if_exists = read_object(reader, "ALTER"), bool(reader.take("IF EXISTS"))
    return Alter(kind, if_exists, reader.path(), reader.several(lambda: _read_change(reader)))


def _read_change(reader: Reader) -> TableChange:
    if clause := reader.at("SET DEFAULT COLLATE", "ADD REPLICA", "DROP REPLICA"):
        raise Unsupported(clause, reader.next.line)
    if reader.take("RENAME TO"):
        return Rename(reader.name())
    if reader.take("ADD COLUMN"):
        if_absent = bool(reader.take("IF NOT EXISTS"))
        return AddColumn(read_column(reader), if_absent)
    if verb := reader.take("DROP COLUMN", "RENAME COLUMN", "ALTER COLUMN"):
        if_exists, name = bool(reader.take("IF EXISTS")), reader.name()
        return OnColumn(name, if_exists, _read_column_change(reader, verb))
    if verb := reader.take("DROP PRIMARY KEY", "DROP CONSTRAINT"):
        if_exists = bool(reader.take("IF EXISTS"))
        return DropConstraint(reader.name() if verb == "DROP CONSTRAINT" else "pk$", if_exists)
    if reader.expect("SET", "ADD") == "SET":
        return SetOptions(read_options(reader))
    if constraint := read_constraint(reader):
        return AddConstraint(*constraint)
    raise reader.expected("COLUMN or a key")


def _read_column_change(reader: Reader, verb: str) -> ColumnChange:
    if verb == "DROP COLUMN":
        return DropColumn()
    if verb == "RENAME COLUMN":
        reader.expect("TO")
        return Rename(reader.name())
    match reader.expect("DROP NOT NULL", "DROP DEFAULT", "SET DEFAULT", "SET DATA TYPE", "SET"):
        case "DROP NOT NULL":
            return DropNotNull()
        case "DROP DEFAULT":
            return SetDefault(None)
        case "SET DEFAULT":
            return SetDefault(reader.expression(",").text)
        case "SET DATA TYPE":
            return SetType(read_type(reader))
    return SetOptions(read_options(reader))
