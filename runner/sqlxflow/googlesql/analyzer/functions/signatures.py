"""How a function is declared, and how a call finds its signature.

A signature reads `STRING, INT64?, BOOL... -> STRING`: `?` is optional and `...` repeats. Besides
the types there are ANY, ARRAY (of anything), T (all of one supertype) and PART (DAY, WEEK, ...).
As a result, T is the type of the first T, or else of the first argument.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from sqlxflow.googlesql.analyzer.coercion import coerce, distance, supertype
from sqlxflow.googlesql.analyzer.fragments import Trait
from sqlxflow.googlesql.analyzer.inspection import unknown
from sqlxflow.googlesql.analyzer.values import Value, fill
from sqlxflow.googlesql.errors import Invalid, InvalidForAnyType, Unsupported
from sqlxflow.googlesql.types import (
    BYTES,
    FLOAT64,
    INT64,
    NULL,
    UNKNOWN,
    Type,
    array_of,
    concrete,
)

PART = Type("PART")
Build = Callable[..., Value]
_B = TypeVar("_B", bound=Build)
# BigQuery has more signatures of these than are declared here, with other result types.
_INCOMPLETE = frozenset(
    {"<<", ">>", "&", "|", "^", "~", "BIT_AND", "BIT_OR", "BIT_XOR"}
    | {"DATE_BUCKET", "DATETIME_BUCKET", "TIMESTAMP_BUCKET"}
)


class Signature(NamedTuple):
    parameters: tuple[str, ...]
    required: int
    repeats: bool
    build: Build


class _Fit(NamedTuple):
    distance: int
    build: Build
    types: list[Type]


Table = dict[str, list[Signature]]
SCALARS: Table = {}
# By the id of a list in a Table, which lives as long as the process, and by the arguments.
_KNOWN_FITS: dict[tuple[object, ...], list[_Fit]] = {}


def function(names: str, *signatures: str, table: Table = SCALARS) -> Callable[[_B], _B]:
    """Declare a function that Python builds. Of two equally near signatures the first wins."""

    def register(build: _B) -> _B:
        for signature in signatures:
            written = signature.replace(",", " ").split()
            parameters = tuple(word.rstrip("?.") for word in written)
            required = sum("?" not in word for word in written)
            for name in names.split():
                entry = Signature(parameters, required, signature.endswith("..."), build)
                table.setdefault(name, []).append(entry)
        return build

    return register


def template(names: str, signature: str, sql: str, volatile: bool = False) -> None:
    """Declare a function that is one piece of SQL. `A|B` declares it for each, as the result T."""
    parameters, result = (half.strip() for half in signature.split("->"))
    choices = next((word for word in parameters.replace(",", " ").split() if "|" in word), "")

    def build(*values: Value) -> Value:
        value = fill(values[0].type if result == "T" else type_named(result), sql, *values)
        return value.marked(Trait.VOLATILE) if volatile else value

    variants = [parameters.replace(choices, one) for one in choices.split("|")]
    function(names, *variants)(build)


def type_named(word: str) -> Type:
    return array_of(Type(word[6:-1])) if word.startswith("ARRAY<") else Type(word)


def apply(name: str, values: Sequence[Value], named: dict[str, Value] | None = None) -> Value:
    """The named arguments that a function takes are its builder's keyword-only parameters."""
    build, values = choose(name, SCALARS[name], values)
    for argument in named or ():
        if argument not in (getattr(build, "__kwdefaults__", None) or ()):
            raise Unsupported(f"the argument {argument} of {name}")
    return build(*values, **(named or {}))


def choose(
    name: str, signatures: Sequence[Signature], values: Sequence[Value]
) -> tuple[Build, list[Value]]:
    """Return the nearest signature's builder, and the values coerced for it."""
    fitting = _fitting(signatures, values)
    if not fitting:
        found = ", ".join(str(value.type) for value in values) or "none"
        if any(value.type.holds(BYTES.name, "INTERVAL") for value in values):
            raise Unsupported(f"{name} with arguments of the types {found}")
        kind = "function" if name[0].isalpha() else "operator"
        raise InvalidForAnyType(
            f"No matching signature for {kind} {name} for argument types: {found}"
        )
    if any(value.type.is_unknown for value in values):
        return _undecided(name, fitting), list(values)
    best = min(fitting, key=lambda fit: fit.distance)
    return best.build, list(map(coerce, values, best.types))


def _fitting(signatures: Sequence[Signature], values: Sequence[Value]) -> list[_Fit]:
    key = (id(signatures), len(signatures), *[(v.type, v.literal) for v in values])
    if key in _KNOWN_FITS:
        return _KNOWN_FITS[key]
    fitting: list[_Fit] = []
    for signature in signatures:
        types = _types(signature, values)
        if types is None:
            continue
        distances = [distance(value, type_) for value, type_ in zip(values, types, strict=True)]
        if None not in distances:
            fitting.append(_Fit(sum(filter(None, distances)), signature.build, types))
    # Beyond its type, what a value fits depends on its parts, or on the size of a float literal.
    if not any(v.type.fields or (v.literal and v.type == FLOAT64) for v in values):
        _KNOWN_FITS[key] = fitting
    return fitting


def _undecided(name: str, fitting: list[_Fit]) -> Build:
    """A call on a value of unknown type has a type only if all the signatures agree on it."""

    def build(*arguments: Any) -> Value:
        # An aggregate's clauses come before its values.
        count = len(arguments) - len(fitting[0].types)
        values, results = arguments[count:], set()
        if name in _INCOMPLETE:
            return unknown()
        for fit in fitting:
            try:
                results.add(fit.build(*arguments[:count], *map(coerce, values, fit.types)).type)
            except InvalidForAnyType:
                if len(fitting) == 1:
                    raise
            except Invalid:
                continue
            except Unsupported:
                return unknown()
        return unknown(type_=results.pop()) if len(results) == 1 else unknown()

    return build


def _types(signature: Signature, values: Sequence[Value]) -> list[Type] | None:
    words = signature.parameters
    if len(values) < signature.required or (len(values) > len(words) and not signature.repeats):
        return None
    words += words[-1:] * (len(values) - len(words))
    pairs = list(zip(words, values, strict=False))
    common = supertype([value for word, value in pairs if word == "T"])
    if common is None:
        return None
    types = []
    for word, value in pairs:
        if word == "ARRAY" and value.type.name not in ("ARRAY", "NULL", "UNKNOWN"):
            return None
        if word == "ARRAY" and value.type == UNKNOWN:
            types.append(array_of(UNKNOWN))
        elif word == "ARRAY":
            types.append(array_of(INT64) if value.type == NULL else concrete(value.type))
        elif word == "ANY":
            types.append(concrete(value.type))
        else:
            types.append(common if word == "T" else type_named(word))
    return types
