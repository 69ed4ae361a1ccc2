"""BigQuery's types, and how DuckDB holds each."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from sqlglot import exp

from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.metadata import Column

if TYPE_CHECKING:
    from duckdb.sqltypes import DuckDBPyType


def quote(name: str) -> str:
    """Return a name as a DuckDB identifier."""
    return '"' + name.replace('"', '""') + '"'


class Field(NamedTuple):
    name: str
    type: "Type"


class Type(NamedTuple):
    """`str` gives BigQuery's spelling."""

    name: str
    # A struct's fields; an array has one, its element.
    fields: tuple[Field, ...] = ()

    @property
    def element(self) -> "Type":
        return self.fields[0].type

    @property
    def item(self) -> "Type":
        """An array's element, and any other type itself."""
        return self.element if self.name == "ARRAY" else self

    @property
    def keys(self) -> list[str]:
        """The names of a struct's fields in DuckDB, which wants each named, and once."""
        keys: dict[str, str] = {}
        for number, field in enumerate(self.fields, 1):
            key = (
                field.name if field.name and field.name.lower() not in keys else f"_field_{number}"
            )
            keys[key.lower()] = key
        return list(keys.values())

    @property
    def duckdb(self) -> str:
        if self.name == "ARRAY":
            return f"{self.element.duckdb}[]"
        if self.name == "STRUCT":
            pairs = zip(self.keys, self.fields, strict=True)
            inside = ", ".join(f"{quote(key)} {field.type.duckdb}" for key, field in pairs)
            return f"STRUCT({inside})" if inside else "STRUCT"
        if self.name not in _HELD_AS:
            raise Unsupported(f"the type {self.name}")
        return _HELD_AS[self.name]

    def holds(self, *names: str) -> bool:
        """Whether this type, or any type inside it, has one of the names."""
        if self.name in names or not self.fields:
            return self.name in names
        return any(field.type.holds(*names) for field in self.fields)

    @property
    def is_unknown(self) -> bool:
        """Whether the analyzer knows no rules for it. Only an inspection meets such types."""
        return self.name in _WITHOUT_RULES

    @property
    def holds_unknown(self) -> bool:
        return self.holds(*_WITHOUT_RULES)

    def __str__(self) -> str:
        if self.name not in ("ARRAY", "STRUCT"):
            return self.name
        return f"{self.name}<{', '.join(f'{n} {t}'.strip() for n, t in self.fields)}>"


INT64, FLOAT64, NUMERIC = Type("INT64"), Type("FLOAT64"), Type("NUMERIC")
BOOL, STRING, BYTES, JSON = Type("BOOL"), Type("STRING"), Type("BYTES"), Type("JSON")
DATE, DATETIME, TIME = Type("DATE"), Type("DATETIME"), Type("TIME")
TIMESTAMP, INTERVAL = Type("TIMESTAMP"), Type("INTERVAL")
# The type of a bare NULL, which becomes whatever its place asks for.
NULL = Type("NULL")
# What an inspection gives a value whose type it cannot tell. It fits wherever it stands.
UNKNOWN = Type("UNKNOWN")
_WITHOUT_RULES = ("UNKNOWN", "BIGNUMERIC", "GEOGRAPHY", "RANGE")
# An open table or struct has columns that nobody has listed. One field stands for them all:
# its name is `*`, or `* EXCEPT (a, b)`, which no real column's can be.
REST = Field("*", UNKNOWN)
ILLEGAL_IN_NAME = re.compile(r"""[!"$()*,./;?@\[\\\]^`{}~]""")
# From the narrowest to the widest.
NUMBERS = (INT64, NUMERIC, FLOAT64)

_HELD_AS = {
    "NULL": "BIGINT",
    # Only an inspection meets these, and it runs none of its SQL.
    **dict.fromkeys(_WITHOUT_RULES, "BIGINT"),
    "INT64": "BIGINT",
    "FLOAT64": "DOUBLE",
    "NUMERIC": "DECIMAL(38,9)",
    "BOOL": "BOOLEAN",
    "STRING": "VARCHAR",
    "BYTES": "BLOB",
    "JSON": "JSON",
    "DATE": "DATE",
    "DATETIME": "TIMESTAMP",
    "TIME": "TIME",
    "TIMESTAMP": "TIMESTAMPTZ",
    "INTERVAL": "INTERVAL",
}
_BY_SQLGLOT_NAME = {
    **dict.fromkeys(("BIGINT", "INT", "SMALLINT", "TINYINT"), INT64),
    "DOUBLE": FLOAT64,
    "DECIMAL": NUMERIC,
    "BOOLEAN": BOOL,
    "TEXT": STRING,
    "BINARY": BYTES,
    "JSON": JSON,
    "DATE": DATE,
    "TIMESTAMP": DATETIME,
    "TIME": TIME,
    "TIMESTAMPTZ": TIMESTAMP,
    "INTERVAL": INTERVAL,
}
_BY_DUCKDB_ID = {
    **dict.fromkeys(("tinyint", "smallint", "integer", "bigint", "hugeint"), INT64),
    **dict.fromkeys(("utinyint", "usmallint", "uinteger", "ubigint", "uhugeint"), INT64),
    **dict.fromkeys(("float", "double"), FLOAT64),
    **dict.fromkeys(("varchar", "uuid", "enum", "null"), STRING),
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"), DATETIME),
    "decimal": NUMERIC,
    "boolean": BOOL,
    "blob": BYTES,
    "date": DATE,
    "time": TIME,
    "timestamp with time zone": TIMESTAMP,
    "interval": INTERVAL,
}


def is_rest(name: str) -> bool:
    return name.startswith("*")


def is_open(fields: Iterable[tuple[str, object]]) -> bool:
    return any(name.startswith("*") for name, _ in fields)


def may_hold(rest: str, name: str) -> bool:
    """Whether the first name is that of a REST field which may stand for the second."""
    return is_rest(rest) and name.lower() not in _excepted(rest)


def first_missing(type_: Type, path: Iterable[str]) -> tuple[str, Type] | None:
    """Return the first name of a path that is surely absent, and what it is absent from."""
    for name in path:
        type_, wanted = type_.item, name.lower()
        inner = next((f.type for f in type_.fields if f.name.lower() == wanted), None)
        if inner is None:
            is_free = type_ in (UNKNOWN, JSON) or any(may_hold(f.name, name) for f in type_.fields)
            return None if is_free else (name, type_)
        type_ = inner
    return None


def rest_without(rest: str, name: str) -> str:
    return f"* EXCEPT ({', '.join([*_excepted(rest), name.lower()])})"


def _excepted(rest: str) -> list[str]:
    return rest.removeprefix("* EXCEPT (")[:-1].split(", ") if rest != REST.name else []


def array_of(element: Type) -> Type:
    if element.name == "ARRAY":
        raise Invalid(f"Cannot construct array with element type {element}")
    return Type("ARRAY", (Field("", element),))


def struct_of(fields: Iterable[Field]) -> Type:
    return Type("STRUCT", tuple(fields))


def concrete(type_: Type) -> Type:
    """Return the type with INT64 wherever nothing has given a NULL a type."""
    if type_ == NULL:
        return INT64
    if not type_.fields:
        return type_
    return Type(type_.name, tuple(Field(name, concrete(inner)) for name, inner in type_.fields))


def from_syntax(node: exp.Expr, any_type: bool = False) -> Type:
    """Return the type that a parsed type names, without parameters such as a length.

    `any_type` admits those that DuckDB cannot hold.
    """
    name = node.this.name if isinstance(node, exp.DataType) else ""
    if name == "ARRAY" and node.expressions:
        return array_of(from_syntax(node.expressions[0], any_type))
    if name == "STRUCT":
        return struct_of(
            Field(field.name, from_syntax(field.args["kind"], any_type))
            if isinstance(field, exp.ColumnDef)
            else Field("", from_syntax(field, any_type))
            for field in node.expressions
        )
    if name in ("BIGDECIMAL", "GEOGRAPHY", "RANGE"):
        if any_type:
            return Type(name.replace("DECIMAL", "NUMERIC"))
        raise Unsupported(f"the type {node.sql('bigquery')}")
    if name not in _BY_SQLGLOT_NAME:
        raise Invalid(f"Type not found: {node.sql()}")
    return _BY_SQLGLOT_NAME[name]


def from_duckdb(held: "DuckDBPyType") -> Type:
    """Return the nearest type; cast the column to its `duckdb` before a query reads it."""
    if held.id in ("list", "array"):
        return array_of(from_duckdb(held.child))
    if held.id == "struct":
        return struct_of(Field(name, from_duckdb(held[name])) for name, _ in held.children)
    if str(held) == "JSON":
        return JSON
    if held.id not in _BY_DUCKDB_ID:
        raise Unsupported(f"columns of DuckDB's type {held}")
    return _BY_DUCKDB_ID[held.id]


def as_loaded(held: "DuckDBPyType") -> Type:
    """Return the type of a file's column. As in a BigQuery load, a time with no zone is in UTC."""

    def convert(type_: Type) -> Type:
        fields = tuple(Field(name, convert(inner)) for name, inner in type_.fields)
        return (TIMESTAMP if type_ == DATETIME else type_)._replace(fields=fields)

    return convert(from_duckdb(held))


def from_column(column: Column) -> Field:
    type_ = Type(column.type, tuple(map(from_column, column.fields)))
    return Field(column.name, array_of(type_) if column.mode == "REPEATED" else type_)


def to_column(field: Field) -> Column:
    type_ = field.type.item
    pairs = zip(type_.keys, type_.fields, strict=True)
    return Column(
        name=field.name,
        type=type_.name,
        mode="REPEATED" if field.type.name == "ARRAY" else "NULLABLE",
        fields=tuple(to_column(Field(key, inner.type)) for key, inner in pairs),
    )
