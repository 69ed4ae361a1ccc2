"""What a config's condition on a table's rows reads, such as `updatePartitionFilter`."""

import re
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from sqlxflow.facts.outline.nesting import conjuncts, nest
from sqlxflow.facts.outline.terms import CLOCKS
from sqlxflow.facts.tokens import is_column, is_table, text_of, tokenize
from sqlxflow.googlesql.lexer import find, key_at

_TARGET, _SOURCE = ("t", "dataform_dest"), ("s", "dataform_source")
# `valid_to IS NULL`, `is_current`, `ends = '9999-12-31'` and their like. Only a name that speaks of
# versions counts: under `NOT deleted` or `closed_at IS NULL`, a key that returns is the same row.
_NAME = r"[\w.`]*(CURRENT|LATEST|VALID_?(TO|UNTIL|END)|EFFECTIVE|SCD|VERSION|SUPERSEDED)\w*`?"
_CURRENT = re.compile(
    rf"{_NAME} IS (NULL|TRUE|FALSE)|(NOT )?{_NAME}|{_NAME} ?= ?['\"]?(1|Y|YES|TRUE|FALSE)['\"]?"
    r"|[\w.`]+ ?>?= ?(\w+ ?\(?)?['\"]9999-[^'\"]*['\"]\)?"
)


class Operand(NamedTuple):
    """A column of the stored row or of the query's, or a value that is the same for every row.

    For a column, the stretch of text is its alias, which may be empty.
    """

    kind: Literal["target", "source", "clock", "subquery", "list"]
    start: int
    end: int
    column: str = ""


def operands(sql: str, columns: Collection[str]) -> list[Operand]:
    """`columns` are the table's, in lower case. A `list` is the subquery after an IN."""
    scan = _Scan(sql, columns)
    return list(scan.over(0, len(scan.tokens), bare=True, aliases={*_TARGET, *_SOURCE}))


def joined_by_and(sql: str) -> list[str]:
    """`a AND (b AND c OR d) AND x BETWEEN 1 AND 2` has three."""
    return [sql[each[0].start : each[-1].end] for each in conjuncts(nest(tokenize(sql)))]


def speaks_of_versions(sql: str) -> bool:
    return bool(_CURRENT.fullmatch(text_of(tokenize(sql)).upper()))


class _Scan:
    def __init__(self, sql: str, columns: Collection[str]) -> None:
        self.tokens, self._known = tokenize(sql), columns

    def over(self, index: int, end: int, bare: bool, aliases: set[str]) -> Iterator[Operand]:
        """`bare` says whether a bare name among these tokens can be the target's."""
        tokens = self.tokens
        while index < end:
            token, after = tokens[index], key_at(tokens, index + 1)
            if token.key == "(" and after in ("SELECT", "WITH"):
                start, index = index, min(find(tokens, index + 1, ")"), len(tokens) - 1)
                yield from self._subquery(start, index, bare, aliases)
            elif token.key in CLOCKS:
                last = min(find(tokens, index + 2, ")"), end - 1) if after == "(" else index
                yield Operand("clock", token.start, tokens[last].end)
            elif token.kind == "path" and key_at(tokens, index - 1) != "." and after != "(":
                first, *rest = token.parts
                known = self._known
                if rest and first in aliases and (first not in known or rest[0] in known):
                    dot = token.start + token.text.index(".")
                    side: Literal["target", "source"] = "target" if first in _TARGET else "source"
                    yield Operand(side, token.start, dot + 1, rest[0])
                elif bare and first in known and is_column(tokens, index):
                    yield Operand("target", token.start, token.start, first)
            index += 1

    def _subquery(self, start: int, end: int, bare: bool, aliases: set[str]) -> Iterator[Operand]:
        tokens = self.tokens
        paths = [token.parts for token in tokens[start:end] if token.kind == "path"]
        # An alias that stands alone is one that the subquery defines for itself.
        aliases = aliases - {path[0] for path in paths if len(path) == 1}
        correlated = any(path[0] in aliases for path in paths)
        if bare and not correlated and any(is_table(tokens, at) for at in range(start, end)):
            before = key_at(tokens, start - 1)
            first = tokens[start - (before in ("EXISTS", "ARRAY"))].start
            yield Operand("list" if before == "IN" else "subquery", first, tokens[end].end)
            return
        # Without a FROM, or in the UNNEST that is the first item of one, names are the outer ones.
        source = min(find(tokens, start + 1, "FROM", ")"), end)
        outer = find(tokens, source + 3, ")") if key_at(tokens, source + 1) == "UNNEST" else source
        yield from self.over(start + 1, source, bare and source == end, aliases)
        yield from self.over(source, min(outer, end), bare, aliases)
        yield from self.over(outer, end, False, aliases)
