"""The statements of a script. Those of DDL are in ddl.py and alter.py."""

from typing import NamedTuple

from msgspec import Struct

from sqlxflow.googlesql.errors import Unsupported
from sqlxflow.googlesql.scripts.alter import Alter
from sqlxflow.googlesql.scripts.columns import ColumnDefinition
from sqlxflow.googlesql.scripts.ddl import CreateRoutine, CreateSchema, CreateTable, Drop, Load
from sqlxflow.googlesql.scripts.reader import Code, NamePath


class Statement(NamedTuple):
    line: int
    text: str
    action: "Action"


Body = list[Statement]


class Declare(Struct):
    names: list[str]
    type: ColumnDefinition | None
    default: Code | None


class Assign(Struct):
    names: list[str]
    value: Code
    # Whether the names stand in brackets, and take the fields of a struct.
    unpacks: bool


class Block(Struct):
    label: str
    body: Body
    handler: Body | None


class Branch(Struct):
    """IF and CASE."""

    cases: list[tuple[Code, Body]]
    otherwise: Body


class Loop(Struct):
    """LOOP, WHILE and REPEAT."""

    label: str
    body: Body
    while_: Code | None = None
    until: Code | None = None


class ForEach(Struct):
    label: str
    name: str
    query: Code
    body: Body


class Jump(Struct):
    # BREAK, CONTINUE or RETURN.
    verb: str
    label: str


class Raise(Struct):
    message: Code | None


class Assert(Struct):
    condition: Code
    message: Code | None


class Execute(Struct):
    sql: Code
    into: list[str]
    # Each value with its name; that of a `?` is empty.
    using: list[tuple[Code, str]]


class Call(Struct):
    path: NamePath
    arguments: list[Code]


class Transact(Struct):
    # BEGIN, COMMIT or ROLLBACK.
    verb: str


class Query(Struct):
    code: Code


class Change(Struct):
    """INSERT, UPDATE, DELETE or MERGE."""

    code: Code


class Truncate(Struct):
    path: NamePath


class Export(Struct):
    """EXPORT DATA."""

    query: Code


class Administer(Struct):
    """A statement about access or indexes, which changes no table's rows or columns."""

    what: str


class Unrunnable(Struct):
    """A statement that BigQuery may accept, but that the parser cannot read."""

    error: Unsupported


class Parameter(NamedTuple):
    # IN, OUT or INOUT.
    mode: str
    name: str
    type: ColumnDefinition


class Procedure(NamedTuple):
    parameters: list[Parameter]
    body: Body


Definition = CreateSchema | CreateTable | CreateRoutine | Alter | Drop
# A statement that neither steers the script nor sets a variable.
Command = Query | Change | Truncate | Load | Export | Definition | Administer | Unrunnable
Steering = Block | Branch | Loop | ForEach | Jump | Execute | Call | Transact
Action = Steering | Declare | Assign | Raise | Assert | Command
