"""The conversions that BigQuery makes without being asked."""

from collections.abc import Sequence
from decimal import Decimal

from sqlxflow.googlesql.analyzer.casts import cast
from sqlxflow.googlesql.analyzer.fragments import EMPTY
from sqlxflow.googlesql.analyzer.values import Value
from sqlxflow.googlesql.errors import Invalid
from sqlxflow.googlesql.types import (
    DATE,
    DATETIME,
    FLOAT64,
    INT64,
    NULL,
    NUMERIC,
    STRING,
    TIME,
    TIMESTAMP,
    UNKNOWN,
    Field,
    Type,
    array_of,
    is_open,
    struct_of,
)

_WIDENINGS = {(INT64, NUMERIC), (INT64, FLOAT64), (NUMERIC, FLOAT64), (DATE, DATETIME)}
_TIMES = (DATE, DATETIME, TIME, TIMESTAMP)


def distance(value: Value, to: Type) -> int | None:
    """Return how far a coercion goes, to choose among signatures; None where there is none."""
    if value.type == to:
        return 0
    if value.type == NULL or (value.literal and value.type == STRING and to in _TIMES):
        return 1
    if value.type.is_unknown or to.is_unknown:
        return 1
    if value.literal and (value.type, to) == (FLOAT64, NUMERIC):
        return 1 if abs(Decimal(value.known)) < 10**29 else None
    if (value.type, to) in _WIDENINGS:
        return 2
    if value.type.name != to.name:
        return None
    if is_open(value.type.fields) or is_open(to.fields):
        return 1
    if len(value.type.fields) != len(to.fields):
        return None
    inside = _inside(value)
    targets = [to.element] * len(inside) if to.name == "ARRAY" else [f.type for f in to.fields]
    return None if None in map(distance, inside, targets) else 1


def coerce(value: Value, to: Type, place: str = "") -> Value:
    if value.type == to:
        return value
    if distance(value, to) is None:
        raise Invalid(f"{place or 'The value'} has type {value.type}, where {to} is expected")
    return convert(value, to)


def convert(value: Value, to: Type) -> Value:
    """Cast a value that is known to fit, and keep its trace."""
    if value.type == to:
        return value
    if value.type.holds_unknown or to.holds_unknown:
        return Value(value.sql, to, trace=value.trace)
    converted = cast(value, to)
    return converted.traced(value.trace) if value.trace else converted


def supertype(values: Sequence[Value]) -> Type | None:
    if len(values) == 2 and values[0].type == values[1].type:
        return values[0].type
    typed = [value for value in values if value.type != NULL]
    types = list(dict.fromkeys(v.type for v in sorted(typed, key=lambda value: value.literal)))
    if len(types) <= 1:
        return types[0] if types else NULL
    if any(type_.is_unknown or is_open(type_.fields) for type_ in types):
        return UNKNOWN
    if all(type_.name == "ARRAY" for type_ in types):
        element = supertype([item for value in typed for item in _inside(value)])
        return element and array_of(element)
    if all(t.name == "STRUCT" and len(t.fields) == len(types[0].fields) for t in types):
        inner = [supertype(column) for column in zip(*map(_inside, typed), strict=True)]
        fields = [Field(f.name, t) for f, t in zip(types[0].fields, inner, strict=True) if t]
        return struct_of(fields) if len(fields) == len(inner) else None
    return next((t for t in types if all(distance(v, t) is not None for v in typed)), None)


def unify(values: Sequence[Value], place: str) -> list[Value]:
    """Return the values, all of one type."""
    common = supertype(values)
    if common is None:
        types = ", ".join(dict.fromkeys(str(value.type) for value in values))
        raise Invalid(f"No matching signature for {place} for argument types: {types}")
    return [coerce(value, common) for value in values]


def _inside(value: Value) -> Sequence[Value]:
    return value.parts or [Value(EMPTY, field.type) for field in value.type.fields]
