"""Finds the tables that SQL names. It reads tokens, so it also takes SQL that we cannot parse."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from sqlxflow.facts.tokens import path_of
from sqlxflow.googlesql.lexer import RESERVED, Token, key_at, tokenize

# `files` is an external table, or one that LOAD DATA fills. A routine or a model is called.
Use = Literal["read", "create", "files", "call"]

# These stand before built-in functions, as in NET.HOST(url), and are no datasets.
_BUILT_IN = frozenset(
    """
    AEAD AI DETERMINISTIC_AEAD HLL_COUNT KEYS KLL_QUANTILES ML NET OBJ SAFE
    """.split()  # noqa: SIM905
)
_ENDS_FROM = frozenset({"WHERE", "GROUP", "HAVING", "QUALIFY", "WINDOW", "ORDER", "LIMIT", "SET"})
_BEFORE_TABLE = frozenset(
    {"INSERT", "INTO", "UPDATE", "DELETE", "MERGE", "USING", "TABLE", "CLONE", "COPY", "LIKE"}
)
_BEFORE_SOURCE = frozenset({"FROM", "JOIN", ",", "(", "USING", "UPDATE", "DELETE", "MERGE"})
# These may follow a table, and are not reserved.
_OPERATORS = frozenset({"PIVOT", "UNPIVOT", "MATCH_RECOGNIZE"})
_IN_STRING = re.compile(r"\b(?:FROM|JOIN)\s+`([\w:-]+(?:\.[\w-]+){1,2}\*?)`", re.IGNORECASE)
_DEFAULT_DATASET = re.compile(r"""@@dataset_id\s*=\s*["'](\w+)["']""", re.IGNORECASE)

_STATEMENT = re.compile(r"\bSELECT\b|^\s*(?:INSERT|UPDATE|DELETE|MERGE)\b", re.IGNORECASE)
# A name that FORMAT fills in, or that the next string goes on with.
_UNFINISHED = re.compile(r"(?<![`\w.-])[`\w.-]*+(?:%\w[`\w.%-]*|(?<=[_.])$)")


class NamePosition(NamedTuple):
    """Where a name stands in the text."""

    start: int
    end: int
    # Whether its rows are read there, under an alias. That is in lower case, or empty.
    is_source: bool = False
    alias: str = ""


class Mention(NamedTuple):
    path: tuple[str, ...]
    use: Use
    # None for a routine, and for a name in a string.
    place: NamePosition | None = None
    # False where an alias has the name of its dataset, so that it is taken for an array.
    sure: bool = True


@dataclass
class _Level:
    """One query, or one pair of brackets."""

    # The query whose aliases this one sees.
    outer: "_Level | None" = None
    aliases: set[str] = field(default_factory=set)
    in_from: bool = False
    # In the brackets of EXTRACT, FROM stands before an expression.
    extracts: bool = False

    def sees(self, alias: str) -> bool:
        level: _Level | None = self
        while level and alias not in level.aliases:
            level = level.outer
        return level is not None


def mentions(sql: str) -> list[Mention]:
    """Return each name of a permanent table, in the order of the text."""
    return [found for found in named_in(sql) if found.use != "call"]


def named_in(sql: str, unsure: bool = False) -> list[Mention]:
    """Return the tables, and then the stored routines and the models."""
    return [m for m in _all_named_in(sql) if _is_permanent(m.path) and (m.sure or unsure)]


def bare_reads(texts: Iterable[str]) -> list[tuple[str, ...]]:
    """After `SET @@dataset_id = 'd'`, each name that has no dataset may be one of that one's."""
    texts = list(texts)
    datasets = dict.fromkeys(found for text in texts for found in _DEFAULT_DATASET.findall(text))
    bare = (m.path for text in texts for m in _Scan(tokenize(text)).run(shortest=1))
    return [(dataset, *path) for path in bare if len(path) == 1 for dataset in datasets]


def catalog_views(sql: str) -> list[Mention]:
    """Return each name of `__TABLES__` or of a view of INFORMATION_SCHEMA."""
    return [found for found in _all_named_in(sql) if found.place and _is_catalog(found.path)]


@lru_cache(8192)
def _all_named_in(sql: str) -> list[Mention]:
    tokens = tokenize(sql)
    tables = _Scan(tokens).run()
    # `INSERT d.t (a, b)` looks like a call.
    paths = {mention.path for mention in tables if mention.sure}
    return tables + [call for call in _calls(tokens) if call.path not in paths]


def _calls(tokens: list[Token]) -> Iterator[Mention]:
    end = 0
    for start, token in enumerate(tokens):
        if start < end or token.kind not in ("word", "quoted"):
            continue
        # Outside FROM a hyphen is a minus, so there only backticks can hold one.
        end = start + 1
        while key_at(tokens, end) == "." and end + 1 < len(tokens):
            end += 2
        is_call = key_at(tokens, end) == "(" or key_at(tokens, start - 1) == "MODEL"
        if is_call and (end > start + 1 or token.kind == "quoted"):
            path = path_of(tokens[start + 2 * (token.key == "SAFE") : end])
            if path[0].upper() not in _BUILT_IN:
                yield Mention(path, "call")


def _read_in(string: Token) -> Iterator[Mention]:
    """The tables that a piece of dynamic SQL names in full."""
    paths = [tuple(name.split(".")) for name in _IN_STRING.findall(string.text)]
    sql = re.sub(r"\\[nrt]", " ", string.text.lstrip("rRbB").strip("'\""))
    if _STATEMENT.search(sql):
        # Strings of its own are data, so they are not read in turn.
        tokens = [t for t in tokenize(_UNFINISHED.sub("_", sql)) if t.key != "IMMEDIATE"]
        paths += (m.path for m in _Scan(tokens).run() if m.sure and m.use == "read")
    return (Mention(path, "read") for path in dict.fromkeys(paths))


class _Scan:
    def __init__(self, tokens: list[Token]) -> None:
        self._tokens, self._levels = tokens, [_Level()]
        # Each with the level whose aliases would make it the path of an array instead.
        self._found: list[tuple[Mention, _Level | None]] = []
        # What the latest statement does with its own table, and where that table's name ends.
        self._target: tuple[Use | None, int] = (None, 0)

    def run(self, shortest: int = 2) -> list[Mention]:
        index, expects_item = 0, False
        while index < len(self._tokens):
            if expects_item and (after := self._table(index, "read")) > index:
                index, expects_item = after, False
            else:
                index, expects_item = self._step(index, expects_item)
        found = [
            m._replace(sure=False) if level and level.sees(m.path[0].lower()) else m
            for m, level in self._found
        ]
        if any(token.key == "IMMEDIATE" for token in self._tokens):
            found += (
                m for token in self._tokens if token.kind == "string" for m in _read_in(token)
            )
        return [mention for mention in found if len(mention.path) >= shortest]

    def _step(self, index: int, expects_item: bool) -> tuple[int, bool]:
        """Take one token. Return the next index, and whether an item of FROM may start there."""
        key, before = self._tokens[index].key, key_at(self._tokens, index - 1)
        levels, level = self._levels, self._levels[-1]
        if key in ("(", "["):
            # A WITH query and a subquery in FROM do not see the aliases of the FROM beside them.
            outer = level.outer if expects_item or before == "AS" else level
            levels.append(_Level(outer, in_from=expects_item, extracts=before == "EXTRACT"))
            return index + 1, expects_item
        if key in (")", "]") and len(levels) > 1:
            levels.pop()
            if levels[-1].in_from:
                levels[-1].aliases.add(self._alias(index + 1))
        elif key == ";":
            self._levels = [_Level()]
        elif key in ("SELECT", "WITH") and key_at(self._tokens, index + 1) != "OFFSET":
            # The query of an INSERT, or the next of a UNION, starts afresh.
            levels[-1] = _Level(level.outer)
        elif key == "|" and key_at(self._tokens, index + 1) == ">":
            level.in_from = False
        elif key == "JOIN" or (key == "FROM" and before != "DISTINCT" and not level.extracts):
            level.in_from = key_at(self._tokens, index + 1) != "FILES"
            return index + 1, level.in_from
        elif key == ",":
            return index + 1, level.in_from
        elif key in _ENDS_FROM:
            level.in_from = False
        elif use := self._use(index):
            start = index + 1
            while key_at(self._tokens, start) in ("IF", "NOT", "EXISTS"):
                start += 1
            return self._table(start, use, is_target=True), False
        return index + 1, False

    def _use(self, index: int) -> Use | None:
        """Tell what a statement does with the table that follows this word, if one does."""
        key = self._tokens[index].key
        if key not in _BEFORE_TABLE and key not in ("VIEW", "OVERWRITE"):
            return None
        before = [token.key for token in self._tokens[max(0, index - 5) : index]]
        if before[-2:] == ["LOAD", "DATA"] or before[-1:] == ["EXTERNAL"]:
            return None if "DROP" in before[-2:] else "files"
        if key == "OVERWRITE" or "DROP" in before[-2:] or key_at(self._tokens, index + 1) == "INTO":
            return None
        if key in ("TABLE", "VIEW") and "CREATE" in before[-4:]:
            return "create"
        if key == "VIEW":
            return None
        # Elsewhere these words stand before expressions, or are names of columns.
        if key in ("LIKE", "COPY", "CLONE"):
            return "read" if self._just_found(index, "create") else None
        if key == "USING":
            return "read" if self._just_found(index, "read") else None
        return "read"

    def _just_found(self, index: int, use: Use) -> bool:
        """Tell whether the statement's own table, with at most an alias, stands before here."""
        last, end = self._target
        return last == use and index - end <= (2 if use == "read" else 0)

    def _table(self, start: int, use: Use, is_target: bool = False) -> int:
        """Record the table whose name starts here, if one does. Return the index after it."""
        tokens, level = self._tokens, self._levels[-1]
        end = _end_of_path(tokens, start)
        if end == start or tokens[start].key in ("FUNCTION", "TEMP", "TEMPORARY"):
            return start
        is_call = key_at(tokens, end) == "(" and not is_target
        if not is_call:
            path = path_of(tokens[start:end])
            is_source = key_at(tokens, start - 1) in _BEFORE_SOURCE
            place = NamePosition(
                tokens[start].start, tokens[end - 1].end, is_source, self._alias(end)
            )
            alias = place.alias or path[-1].lower()
            # `raw.raw` gives itself the alias `raw`, and is no array for that.
            in_doubt = "." not in tokens[start].text and alias != path[0].lower() and not is_target
            self._found.append((Mention(path, use, place), level if in_doubt else None))
            level.aliases.add(alias)
            if is_target:
                self._target = use, end
        return end

    def _alias(self, index: int) -> str:
        if key_at(self._tokens, index) in _OPERATORS:
            return ""
        index += key_at(self._tokens, index) == "AS"
        named = index < len(self._tokens) and _is_name(self._tokens[index])
        return self._tokens[index].text.strip("`").lower() if named else ""


def _is_name(token: Token) -> bool:
    return token.kind == "quoted" or (token.kind == "word" and token.key not in RESERVED)


def _end_of_path(tokens: list[Token], start: int) -> int:
    """Take in names such as `my-project-1.raw.events_*`, of which the lexer makes many tokens."""
    if start >= len(tokens) or not _is_name(tokens[start]):
        return start
    end = start + 1
    while end < len(tokens):
        key, touches = tokens[end].key, tokens[end].start == tokens[end - 1].end
        if key == "*" and touches:
            return end + 1
        joins = key == "." or (touches and key in ("-", ":"))
        if not joins or end + 1 == len(tokens) or tokens[end + 1].kind == "mark":
            break
        end += 2
    return end


def _is_permanent(path: tuple[str, ...]) -> bool:
    if len(path) < 2 or not all(path) or (len(path) > 3 and ":" not in path[-3]):
        return False
    return "_SESSION" not in map(str.upper, path) and not _is_catalog(path)


def _is_catalog(path: tuple[str, ...]) -> bool:
    return "INFORMATION_SCHEMA" in map(str.upper, path) or path[-1].upper().startswith("__TABLES")
