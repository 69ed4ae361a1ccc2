"""The queries of `diff`. Each value becomes text that is equal only where the values are.

Text can be grouped and joined whatever the type, NULL included, and is its own example.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sqlxflow.compiler.checks import identifier, literal
from sqlxflow.metadata import Column
from sqlxflow.script.columns import Columns, Path, named, type_of

ROW = "sqlxflow_row"
# No value's text holds a line break, since JSON escapes it.
BETWEEN = "\n"
_LONGEST_EXAMPLE = 2000
_NUMBERS = ("INT64", "NUMERIC", "BIGNUMERIC", "FLOAT64")
# An aggregate's MIN and MAX in each of 16 buckets give examples with no sort and no second scan.
_BUCKET = "SUBSTR(TO_HEX(MD5({})), 1, 1)"


class Pair(NamedTuple):
    """A column, or a field of a struct, that both tables have."""

    path: Path
    old: Column
    new: Column
    # Of a struct, whose fields are pairs of their own: all that is compared is whether it is NULL.
    presence: bool = False

    def __str__(self) -> str:
        return ".".join(self.path)

    @property
    def is_fractional(self) -> bool:
        """A number that is not a whole one on both sides, which is what a tolerance is for."""
        types = {type_of(self.old), type_of(self.new)}
        return types <= set(_NUMBERS) and types != {"INT64"}

    @property
    def protected(self) -> bool:
        return self.old.is_protected or self.new.is_protected


class Tolerance(NamedTuple):
    amount: float
    # Whether it is a share of the smaller of the two numbers.
    relative: bool = False

    def holds(self, old: str, new: str) -> str:
        """Numbers whose texts differ and whose difference is 0 were rounded by the subtraction."""
        gap = f"ABS(SAFE_SUBTRACT({old}, {new}))"
        scale = f" * LEAST(ABS({old}), ABS({new}))" if self.relative else ""
        return f"IFNULL({gap} > 0 AND {gap} <= {self.amount!r}{scale}, FALSE)"


class Side(NamedTuple):
    # A table and any WHERE.
    source: str
    is_new: bool

    def text(self, pair: Pair) -> str:
        value = _value(pair)
        if pair.presence:
            return f"IF({value} IS NULL, 'NULL', '{{...}}')"
        own, other = (pair.new, pair.old) if self.is_new else (pair.old, pair.new)
        return _text(value, own, other, 0)

    def texts(self, pairs: Sequence[Pair]) -> str:
        return _concat([*map(self.text, pairs)], BETWEEN)


def _value(pair: Pair) -> str:
    return ".".join((ROW, *map(identifier, pair.path)))


def pairs(old: Columns, new: Columns, parent: Path = ()) -> Iterator[Pair]:
    for column in new:
        if was := named(old, column.name):
            path, opens = (*parent, column.name), _is_struct(was) and _is_struct(column)
            if opens:
                yield Pair(path, replace(was, fields=()), replace(column, fields=()), presence=True)
                yield from pairs(was.fields, column.fields, path)
            else:
                yield Pair(path, was, column)


def reading(side: Side, values: Sequence[Pair]) -> str:
    return f"SELECT {', '.join(map(_value, values)) or 1} FROM {side.source}"


def counts(sides: Sequence[Side], key: Sequence[Pair]) -> str:
    """Each side's rows and distinct keys."""
    return "\nUNION ALL\n".join(
        f"SELECT {number} AS side, COUNT(*) AS total, "
        f"{f'COUNT(DISTINCT {side.texts(key)})' if key else '0'} AS distinct_keys\n"
        f"FROM {side.source}"
        for number, side in enumerate(sides)
    )


def by_key(
    old: Side,
    new: Side,
    key: Sequence[Pair],
    values: Sequence[Pair],
    tolerance: Tolerance | None = None,
) -> str:
    loose = [n for n, pair in enumerate(values) if tolerance and pair.is_fractional]

    def rows(side: Side) -> str:
        items = [f"{side.text(pair)} AS c{n}" for n, pair in enumerate(values)]
        items += (f"{_value(values[n])} AS v{n}" for n in loose)
        return f"(SELECT {', '.join([f'{side.texts(key)} AS k', *items])} FROM {side.source})"

    differs = [f"o.c{n} != n.c{n}" for n in range(len(values))]
    for n in loose:
        assert tolerance
        differs[n] = f"({differs[n]} AND NOT {tolerance.holds(f'o.v{n}', f'n.v{n}')})"
    changed = f"({_any(differs)})"
    items = [
        *_tally("added", "o.k IS NULL", "n.k"),
        *_tally("removed", "n.k IS NULL", "o.k"),
        f"COUNTIF({changed}) AS changed",
    ]
    for n, condition in enumerate(differs):
        parts = (f"SUBSTR({side}.c{n}, 1, {_LONGEST_EXAMPLE})" for side in "on")
        items += _tally(f"c{n}", condition, _concat(["n.k", *parts], BETWEEN))
    return (
        f"SELECT {_BUCKET.format('COALESCE(o.k, n.k)')} AS bucket,\n  {_listed(items)}\n"
        f"FROM {rows(old)} AS o\nFULL JOIN {rows(new)} AS n ON o.k = n.k\n"
        f"WHERE o.k IS NULL OR n.k IS NULL OR {changed}\nGROUP BY 1"
    )


def as_multisets(old: Side, new: Side, values: Sequence[Pair]) -> str:
    rows = "\n  UNION ALL\n  ".join(
        f"SELECT {side.texts(values)} AS k, {sign} AS weight FROM {side.source}"
        for side, sign in ((old, -1), (new, 1))
    )
    items = [
        *_tally("added", "net > 0", "k", "SUM(GREATEST(net, 0))"),
        *_tally("removed", "net < 0", "k", "SUM(GREATEST(-net, 0))"),
    ]
    return (
        f"SELECT {_BUCKET.format('k')} AS bucket,\n  {_listed(items)}\n"
        f"FROM (SELECT k, SUM(weight) AS net FROM (\n  {rows}\n) AS sides GROUP BY k) AS nets\n"
        "WHERE net != 0\nGROUP BY 1"
    )


def _tally(name: str, condition: str, example: str, count: str = "") -> list[str]:
    found = f"IF({condition}, {example}, NULL)"
    total = count or f"COUNTIF({condition})"
    return [f"{total} AS {name}", f"MIN({found}) AS {name}_min", f"MAX({found}) AS {name}_max"]


def _listed(items: list[str]) -> str:
    return ",\n  ".join(items)


def _any(conditions: list[str]) -> str:
    """Join by halves, so that a thousand columns do not nest a thousand deep."""
    if len(conditions) <= 8:
        return " OR ".join(conditions) or "FALSE"
    half = len(conditions) // 2
    return f"({_any(conditions[:half])}) OR ({_any(conditions[half:])})"


def _concat(parts: list[str], between: str) -> str:
    if len(parts) < 2:
        return parts[0] if parts else "''"
    return f"CONCAT({f', {literal(between)}, '.join(parts)})"


def _text(value: str, own: Column, other: Column, depth: int) -> str:
    """Write a value that is never NULL. Of a struct it has the fields that `other` has too."""
    if own.mode == "REPEATED" and type_of(own) == type_of(other) and _is_plain(own):
        # Several times as fast as a subquery for each row.
        return f"IF(ARRAY_LENGTH({value}) > 0, TO_JSON_STRING({value}), '[]')"
    if own.mode == "REPEATED":
        item, offset = f"sqlxflow_item{depth}", f"sqlxflow_offset{depth}"
        inner = _text(item, replace(own, mode="NULLABLE"), other, depth + 1)
        items = f"UNNEST({value}) AS {item} WITH OFFSET AS {offset} ORDER BY {offset}"
        # A table stores a NULL array as an empty one.
        joined = f"IFNULL(ARRAY_TO_STRING(ARRAY(SELECT {inner} FROM {items}), ','), '')"
        return f"CONCAT('[', {joined}, ']')"
    if own.type == "STRUCT":
        theirs = other.fields if other.type == "STRUCT" else own.fields
        fields = [
            f"CONCAT({literal(f'{field.name.lower()}:')}, "
            f"{_text(f'{value}.{identifier(field.name)}', field, match, depth)})"
            for field in sorted(own.fields, key=lambda field: field.name.lower())
            if (match := named(theirs, field.name))
        ]
        return f"IF({value} IS NULL, 'NULL', CONCAT('{{', {_concat(fields, ',')}, '}}'))"
    return f"IF({value} IS NULL, 'NULL', {_scalar(value, own.type, other.type)})"


def _scalar(value: str, own: str, other: str) -> str:
    if own != other and own in _NUMBERS and other == "FLOAT64":
        # 1 equals 1.0, but a number that no float can hold keeps its own digits.
        as_float = f"CAST({value} AS FLOAT64)"
        texts = f"{_scalar(as_float, other, other)}, {_scalar(value, own, own)}"
        return f"IF(SAFE_CAST({as_float} AS {own}) = {value}, {texts})"
    if own in (*_NUMBERS, "BOOL"):
        # Adding 0 turns -0.0 into 0.0.
        text = f"CAST({value}{' + 0' * (own == 'FLOAT64')} AS STRING)"
        return f"TO_JSON_STRING({text})" if other == "STRING" else text
    return f"TO_JSON_STRING({value})"


def _is_plain(column: Column) -> bool:
    """As JSON, 0.0 would differ from -0.0, no array from an empty one, and NULL not from null."""
    fields = (_is_plain(field) and field.mode != "REPEATED" for field in column.fields)
    return column.type not in ("FLOAT64", "JSON") and all(fields)


def _is_struct(column: Column) -> bool:
    return column.type == "STRUCT" and column.mode != "REPEATED"


def column_changes(
    old: Columns, new: Columns, parent: Path = ()
) -> Iterator[tuple[str, str | None, str | None]]:
    """Yield each column or field that differs, with its old and its new type."""
    for column in new:
        path, was = (*parent, column.name), named(old, column.name)
        is_array = column.mode == "REPEATED"
        if was and (was.type, was.mode == "REPEATED") == (column.type, is_array):
            yield from column_changes(was.fields, column.fields, path)
        else:
            yield ".".join(path), type_of(was) if was else None, type_of(column)
    for column in old:
        if not named(new, column.name):
            yield ".".join((*parent, column.name)), type_of(column), None
