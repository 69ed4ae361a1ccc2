"""A translated expression, and the ways to build larger ones from it."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sqlxflow.googlesql.analyzer.fragments import Fragment, Trait, compose, join
from sqlxflow.googlesql.analyzer.traces import Trace, field_trace
from sqlxflow.googlesql.errors import Unsupported
from sqlxflow.googlesql.types import Type, array_of, quote

# Brackets the message of a failure that we raise from inside DuckDB.
FAILURE_MARK = "\x1e"
# Longer SQL is not repeated, lest nested calls grow exponentially.
_LONGEST_REPEATED = 120
_LAMBDA = re.compile(r"\blambda [\w, ]+:")
_PLACE = re.compile(r"\$(\d+)")


class Value(Struct, frozen=True):
    # Needs no parentheses as an operand, and has exactly the type `type.duckdb`.
    sql: Fragment
    type: Type
    # The Python value, where it is known before the statement runs and is not NULL.
    known: Any = None
    # A literal coerces more freely than a variable with the same value.
    literal: bool = False
    # The fields or elements of a struct or array that is written out.
    parts: "tuple[Value, ...] | None" = None
    # It reads a column and computes nothing, so it cannot fail.
    is_column: bool = False
    trace: Trace | None = None

    @property
    def is_volatile(self) -> bool:
        return Trait.VOLATILE in self.sql.traits

    @property
    def has_subquery(self) -> bool:
        return Trait.SUBQUERY in self.sql.traits

    @property
    def has_window(self) -> bool:
        return Trait.WINDOW in self.sql.traits

    def marked(self, trait: Trait) -> "Value":
        parts = self.parts and tuple(part.marked(trait) for part in self.parts)
        return replace(self, sql=self.sql.marked(trait), parts=parts)

    def traced(self, trace: Trace | None) -> "Value":
        return replace(self, trace=trace)

    def settled(self) -> "Value":
        """What has been given a type is no longer free to take another."""
        return replace(self, literal=False, parts=None)

    def member(self, index: int) -> "Value":
        """Return a struct's field."""
        key = text(self.type.keys[index])
        name, type_ = self.type.fields[index]
        sql = compose("struct_extract({}, {})", self.sql, key)
        return Value(sql, type_, trace=field_trace(self.trace, name))

    def required(self, what: str) -> Any:
        """Return the Python value of an argument that decides which SQL we write."""
        if self.known is None:
            raise Unsupported(f"{what} that is not a constant")
        return self.known


def text(value: str) -> str:
    """Return a string as a DuckDB literal."""
    quoted = "'" + value.replace("'", "''") + "'"
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in value else quoted


def null(type_: Type) -> Value:
    return Value(Fragment(f"CAST(NULL AS {type_.duckdb})"), type_)


def struct(type_: Type, fields: Sequence[Value]) -> Value:
    if not fields:
        raise Unsupported("a STRUCT with no fields")
    pairs = zip(type_.keys, fields, strict=True)
    inside = join(", ", (compose("{} := {}", quote(key), field.sql) for key, field in pairs))
    return Value(compose("struct_pack({})", inside), type_, parts=tuple(fields))


def array(element: Type, items: Sequence[Value]) -> Value:
    type_ = array_of(element)
    sql = compose("list_value({})", join(", ", (item.sql for item in items)))
    return Value(
        sql if items else Fragment(f"CAST([] AS {type_.duckdb})"), type_, parts=tuple(items)
    )


def fail(message: str, detail: str = "''") -> str:
    """Return SQL of any type that raises the message, followed by the SQL `detail`."""
    # DuckDB's error() cannot stand in TRY or in a window's keys; a cast that fails can.
    marked = f"concat({text(FAILURE_MARK + message)}, {detail}, '{FAILURE_MARK}')"
    return f"CASE WHEN CAST({marked} AS BOOLEAN) THEN NULL END"


class _Template(NamedTuple):
    # For `compose`, with `{0}` where the template has `$0`.
    text: str
    repeated: frozenset[int]
    has_lambda: bool
    traits: tuple[Trait, ...]


@lru_cache(maxsize=1024)
def _parse_template(template: str) -> _Template:
    """A template is a constant of ours, read before any value is put into it."""
    uses = Counter(map(int, _PLACE.findall(template)))
    escaped = template.replace("{", "{{").replace("}", "}}")
    return _Template(
        text="(" + _PLACE.sub(r"{\1}", escaped) + ")",
        repeated=frozenset(place for place, count in uses.items() if count > 1),
        has_lambda=bool(_LAMBDA.search(template)),
        traits=(Trait.RAISES,) if FAILURE_MARK in template else (),
    )


def fill(type_: Type, template: str, *values: Value) -> Value:
    """Put the values at `$0`, `$1`, ... so that each is computed once.

    The template holds no text of the user's.
    """
    parsed = _parse_template(template)

    def place(*operands: Value) -> Value:
        sql = compose(parsed.text, *(operand.sql for operand in operands))
        return Value(sql.marked(*parsed.traits) if parsed.traits else sql, type_)

    for index, value in enumerate(values):
        repeated = index in parsed.repeated
        if (repeated and _is_costly(value)) or (parsed.has_lambda and _is_fragile(value)):
            return bind(values, place)
    return place(*values)


def share(values: Sequence[Value], body: Callable[..., Value]) -> Value:
    """Give the values to a body that may repeat them."""
    return bind(values, body) if any(map(_is_costly, values)) else body(*values)


def bind(values: Sequence[Value], body: Callable[..., Value]) -> Value:
    """Compute the values first, and give the body names for them."""
    bound = {f"v{n}": value for n, value in enumerate(values) if value.known is None}
    if not bound:
        return body(*values)
    row = join(", ", (compose("{} := {}", key, value.sql) for key, value in bound.items()))
    # The same text must get the same name, or GROUP BY would not recognise it.
    name = f"_b{zlib.crc32(row.text.encode()):x}"
    # DuckDB would take `name.v0` for a column in HAVING.
    read = {key: f"struct_extract({name}, '{key}')" for key in bound}
    result = body(
        *(
            Value(Fragment(read[f"v{n}"]), v.type) if v.known is None else v
            for n, v in enumerate(values)
        )
    )
    if not result.has_subquery:
        sql = compose("list_transform([struct_pack({})], lambda {}: {})[1]", row, name, result.sql)
        return Value(sql, result.type)
    # DuckDB allows no subquery in a lambda, so the values move into the subquery instead.
    if row.traits & {Trait.VOLATILE, Trait.WINDOW, Trait.COUNT_STAR}:
        raise Unsupported("a random, window or COUNT(*) argument to a function with a subquery")
    names = rf"struct_extract\({name}, '(v\d+)'\)"
    inlined = re.sub(names, lambda found: bound[found[1]].sql.text, result.sql.text)
    return Value(Fragment(inlined, result.sql.traits | row.traits), result.type)


def transform(items: Value, each: Callable[[Value], Value]) -> Value:
    """Return the array of `each` of an array's elements."""
    result = each(Value(Fragment("_each"), items.type.element))
    return Value(
        compose("list_transform({}, lambda _each: {})", items.sql, result.sql),
        array_of(result.type),
    )


def _is_costly(value: Value) -> bool:
    return value.known is None and (len(value.sql.text) > _LONGEST_REPEATED or _is_fragile(value))


def _is_fragile(value: Value) -> bool:
    return value.is_volatile or value.has_subquery or value.has_window
