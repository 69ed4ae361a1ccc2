"""Tokens nested by their brackets, so that a clause or an operator is found in a flat list."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from sqlxflow.compiler.manifest import Sql
from sqlxflow.facts.texts import steps_of
from sqlxflow.googlesql.lexer import RESERVED, Token, key_at
from sqlxflow.googlesql.splitter import Segment

_PLAIN_STRING = re.compile(r"[rR]?(\"{3}|'{3}|['\"])([^\\]*)\1")
_CLOSERS = {"(": ")", "[": "]", "CASE": "END"}


class Group(NamedTuple):
    """`( ... )`, `[ ... ]` or `CASE ... END`. Its key is the token that opens it."""

    key: str
    items: "Items"
    start: int
    end: int
    kind: str = "group"
    text: str = ""


Item = Token | Group
Items = Sequence[Item]


def nest(tokens: Sequence[Token]) -> Items:
    """Leave out the parameters of types, as in `ARRAY<STRUCT<a INT64, b DATE>>`."""
    stack: list[tuple[Token, list[Item]]] = []
    items: list[Item] = []
    angles = 0
    for index, token in enumerate(tokens):
        key = token.key
        if angles or (key == "<" and key_at(tokens, index - 1) in ("ARRAY", "STRUCT", "RANGE")):
            angles += (key == "<") - (key == ">")
        elif key in _CLOSERS:
            stack.append((token, items))
            items = []
        elif stack and key == _CLOSERS[stack[-1][0].key]:
            opener, outer = stack.pop()
            outer.append(Group(opener.key, items, opener.start, token.end))
            items = outer
        else:
            items.append(token)
    while stack:
        opener, outer = stack.pop()
        items = [*outer, opener, *items]
    return items


def key(items: Items, index: int) -> str:
    return items[index].key if 0 <= index < len(items) else ""


def inside(items: Items, index: int) -> Items:
    """What the brackets at this index hold, if there are any."""
    item = items[index] if 0 <= index < len(items) else None
    return item.items if isinstance(item, Group) else ()


def index_of(items: Items, *keys: str) -> int:
    """The index of the first such item, or the length."""
    return next((index for index, item in enumerate(items) if item.key in keys), len(items))


def split(items: Items, *keys: str) -> list[Items]:
    return [part for _, part in clauses(items, keys) if part]


def clauses(items: Items, keys: Collection[str]) -> Iterator[tuple[str, Items]]:
    """Yield each keyword with what follows it. What stands before the first comes under ""."""
    word, start = "", 0
    for index, item in enumerate(items):
        if item.key in keys and not (item.key == "FROM" and _is_distinct(items, index)):
            yield word, items[start:index]
            word, start = item.key, index + 1
    yield word, items[start:]


def _is_distinct(items: Items, index: int) -> bool:
    return key(items, index - 1) == "DISTINCT" and key(items, index - 2) in ("IS", "NOT")


def is_name(item: Item) -> bool:
    return item.kind == "path" and item.key not in RESERVED


def name_of(item: Item) -> str:
    """The last name of a path, in lower case."""
    return item.text.replace("`", "").lower().rpartition(".")[2].strip()


def is_query(items: Items) -> bool:
    first = key(items, 0)
    if first == "(" and is_query(inside(items, 0)):
        return len(items) == 1 or bool({"UNION", "INTERSECT", "EXCEPT"} & {i.key for i in items})
    return first in ("SELECT", "FROM") or (first == "WITH" and key(items, 1) != "(")


def plain_statement(items: Items) -> Segment | None:
    """The dynamic SQL in one string with no escapes, with its tokens where they stand."""
    quoted = _PLAIN_STRING.fullmatch(items[0].text) if len(items) == 1 else None
    text = " " * (items[0].start + quoted.start(2)) + quoted[2] if quoted else ""
    steps = steps_of([Sql(text, ())])
    by_position = any(token.text == "?" for step in steps for token in step.tokens)
    return steps[0] if len(steps) == 1 and not (steps[0].control or by_position) else None


def conjuncts(items: Items) -> list[Items]:
    """`a AND (b AND c OR d) AND (x BETWEEN 1 AND 2 AND y)` has four."""
    if len(items) == 1 and items[0].key == "(" and not is_query(inside(items, 0)):
        return conjuncts(inside(items, 0)) or [items]
    parts, start, in_between = [], 0, False
    for index, item in enumerate(items):
        if item.key == "OR":
            return [items]
        if item.key == "AND" and not in_between:
            parts += conjuncts(items[start:index])
            start = index + 1
        elif item.key in ("AND", "BETWEEN"):
            in_between = item.key == "BETWEEN"
    return [*parts, *conjuncts(items[start:])] if start else [items] * bool(items)
