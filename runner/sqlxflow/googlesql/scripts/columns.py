"""Column definitions and OPTIONS lists, as DDL writes them."""

from msgspec import Struct

from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.googlesql.scripts.reader import NAME_KINDS, Code, Reader
from sqlxflow.googlesql.syntax import parse_type
from sqlxflow.googlesql.types import Field, Type, array_of, struct_of

Options = dict[str, Code]
_CHANGING_RESULTS = {"default_rounding_mode", "rounding_mode", "is_case_insensitive"}


class ColumnDefinition(Struct):
    name: str
    # A scalar type's name, STRUCT or ARRAY. An array's one field is its element.
    type_name: str
    fields: list["ColumnDefinition"] = []
    limits: tuple[int, ...] = ()
    required: bool = False
    primary_key: bool = False
    default: Code | None = None
    options: Options = {}

    @property
    def type(self) -> Type:
        if any(inner.limits for inner in self.fields):
            raise Unsupported("a length or precision inside a STRUCT or ARRAY")
        if self.type_name == "ARRAY":
            return array_of(self.fields[0].type)
        if self.type_name == "STRUCT":
            return struct_of(Field(inner.name, inner.type) for inner in self.fields)
        return parse_type(self.type_name)


def read_options(reader: Reader, word: str = "OPTIONS") -> Options:
    def read_option() -> tuple[str, Code]:
        name = reader.name().lower()
        if reader.at("+", "-"):
            raise Unsupported(f"the option {name}", reader.next.line)
        reader.expect("=")
        if name in _CHANGING_RESULTS:
            raise Unsupported(f"the option {name}", reader.next.line)
        return name, reader.expression(",")

    return dict(reader.bracketed(read_option)) if reader.take(word) else {}


def read_column(reader: Reader) -> ColumnDefinition:
    name = reader.name()
    return _read_attributes(reader, read_type(reader, name))


def read_type(reader: Reader, name: str = "") -> ColumnDefinition:
    line = reader.next.line
    found = ColumnDefinition(name, reader.name().upper())
    if found.type_name == "RANGE":
        raise Unsupported("the type RANGE", line)
    if found.type_name in ("ARRAY", "STRUCT"):
        reader.expect("<")
        found.fields = reader.several(lambda: _read_field(reader, found.type_name))
        reader.expect(">")
    elif reader.at("("):
        found.limits = tuple(reader.bracketed(reader.integer))
    if reader.at("COLLATE"):
        raise Unsupported("COLLATE", line)
    return found


def _read_field(reader: Reader, holder: str) -> ColumnDefinition:
    named = holder == "STRUCT" and reader.ahead(1).kind in NAME_KINDS
    return read_column(reader) if named else _read_attributes(reader, read_type(reader))


def _read_attributes(reader: Reader, column: ColumnDefinition) -> ColumnDefinition:
    while word := reader.at("NOT NULL", "DEFAULT", "OPTIONS", "PRIMARY KEY", "REFERENCES"):
        if word == "OPTIONS":
            column.options = read_options(reader)
            continue
        reader.take(word)
        if word == "NOT NULL":
            column.required = True
        elif word == "DEFAULT":
            column.default = reader.expression(",", "NOT NULL", "OPTIONS")
        else:
            column.primary_key |= word == "PRIMARY KEY"
            _skip_unenforced(reader)
    if reader.at("GENERATED"):
        raise Unsupported("generated columns", reader.next.line)
    return column


def read_constraint(reader: Reader) -> tuple[str, str] | None:
    """Return a key's name, empty if it has none, and its kind."""
    name = ""
    if reader.at("CONSTRAINT") and reader.ahead(2).key in ("FOREIGN", "NOT"):
        reader.advance()
        reader.take("IF NOT EXISTS")
        name = reader.name()
    if not (kind := reader.take("PRIMARY KEY", "FOREIGN KEY")):
        return None
    _skip_unenforced(reader)
    return ("pk$" if kind == "PRIMARY KEY" else name), kind


def _skip_unenforced(reader: Reader) -> None:
    reader.skip("NOT ENFORCED", ",")
    reader.expect("NOT ENFORCED")


def with_constraint(constraints: dict[str, str], name: str, kind: str) -> dict[str, str]:
    if name == "pk$" and name in constraints:
        raise Invalid("Already Exists: Constraint primary key")
    return constraints | {name or f"fk${len(constraints) + 1}": kind}
