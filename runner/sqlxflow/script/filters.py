"""A config's condition on the target's rows, such as `updatePartitionFilter`, fit for a MERGE.

It stays the user's text, with an alias put before each bare column.
"""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from sqlxflow.compiler.checks import parenthesized
from sqlxflow.facts.outline.terms import CLOCKS
from sqlxflow.facts.selects import conjuncts, is_column, text_of
from sqlxflow.facts.tokens import is_table, tokenize
from sqlxflow.googlesql.lexer import find, key_at
from sqlxflow.script.partitions import INGESTION_COLUMNS

_SIDES = {"t": "target", "dataform_dest": "target", "s": "source", "dataform_source": "source"}
FILTER, PREDICATES = "updatePartitionFilter", "incrementalPredicates"
# `valid_to IS NULL`, `is_current`, `ends = '9999-12-31'` and their like. Only a name that speaks of
# versions counts: under `NOT deleted` or `closed_at IS NULL`, a key that returns is the same row.
_NAME = r"[\w.`]*(CURRENT|LATEST|VALID_?(TO|UNTIL|END)|EFFECTIVE|SCD|VERSION|SUPERSEDED)\w*`?"
_CURRENT = re.compile(
    rf"{_NAME} IS (NULL|TRUE|FALSE)|(NOT )?{_NAME}|{_NAME} ?= ?['\"]?(1|Y|YES|TRUE|FALSE)['\"]?"
    r"|[\w.`]+ ?>?= ?(\w+ ?\(?)?['\"]9999-[^'\"]*['\"]\)?"
)


class _Edit(NamedTuple):
    start: int
    end: int
    # With {target} or {source} where an alias goes.
    text: str


class Variables:
    """What conditions evaluate once, before the statements that use them.

    BigQuery neither takes a subquery on a table in a MERGE's conditions nor prunes by one. And
    each statement reads the clock anew, so several that must agree keep the `clock` here.
    """

    def __init__(self, clock: bool = False) -> None:
        self.clock = clock
        # The name and the origin of each, by its value.
        self.found: dict[str, tuple[str, str]] = {}

    def holding(self, value: str, origin: str) -> str:
        return self.found.setdefault(value, (f"sqlxflow_value{len(self.found) + 1}", origin))[0]


class Condition:
    """`origin` is the key of the config that gives it."""

    def __init__(
        self, sql: str, columns: Iterable[str], variables: Variables, origin: str = FILTER
    ) -> None:
        self._sql, self._tokens, self.origin = sql, tokenize(sql), origin
        self._known = {*(name.lower() for name in columns), *INGESTION_COLUMNS}
        self._variables = variables
        self._edits: list[_Edit] = []
        # The target's columns that it reads.
        self.columns: set[str] = set()
        self.reads_source = False
        self._scan(0, len(self._tokens), bare=True, aliases=set(_SIDES))

    @cached_property
    def terms(self) -> list["Condition"]:
        """What it joins with AND."""
        texts = (self._sql[each[0].start : each[-1].end] for each in conjuncts(self._tokens))
        return [Condition(text, self._known, self._variables, self.origin) for text in texts]

    @property
    def is_plain(self) -> bool:
        """Tell whether it is about the target's row alone."""
        return not self.reads_source

    @property
    def picks_current_rows(self) -> bool:
        """Tell whether it is how a history table tells its current rows from older versions."""
        one_column = self.is_plain and len(self.columns - set(INGESTION_COLUMNS)) == 1
        return one_column and bool(_CURRENT.fullmatch(text_of(self._tokens).upper()))

    def on(self, target: str, source: str) -> str:
        """Write the condition, in parentheses, with these aliases for the two sides."""
        pieces, done = [], 0
        for edit in self._edits:
            pieces += [self._sql[done : edit.start], edit.text.format(target=target, source=source)]
            done = edit.end
        return parenthesized("".join(pieces) + self._sql[done:])

    def _scan(self, index: int, end: int, bare: bool, aliases: set[str]) -> None:
        """Go over some tokens; `bare` says whether a bare name there can be the target's."""
        while index < end:
            token = self._tokens[index]
            if token.key == "(" and key_at(self._tokens, index + 1) in ("SELECT", "WITH"):
                index = self._subquery(index, bare, aliases)
            elif self._variables.clock and token.key in CLOCKS:
                called = key_at(self._tokens, index + 1) == "("
                last = min(find(self._tokens, index + 2, ")"), end - 1) if called else index
                self._evaluate_first(index, last)
                index = last
            elif token.kind == "path" and key_at(self._tokens, index - 1) != ".":
                self._name(index, bare, aliases)
            index += 1

    def _name(self, index: int, bare: bool, aliases: set[str]) -> None:
        token = self._tokens[index]
        first, *rest = token.parts
        if key_at(self._tokens, index + 1) == "(":
            return
        if rest and first in aliases and (first not in self._known or rest[0] in self._known):
            side = _SIDES[first]
            self._edits.append(
                _Edit(token.start, token.start + token.text.index("."), f"{{{side}}}")
            )
            if side == "target":
                self.columns.add(rest[0])
            else:
                self.reads_source = True
        elif bare and first in self._known and is_column(self._tokens, index):
            self._edits.append(_Edit(token.start, token.start, "{target}."))
            self.columns.add(first)

    def _subquery(self, start: int, bare: bool, aliases: set[str]) -> int:
        """Take in the subquery that opens at `start`, and return where it closes."""
        tokens = self._tokens
        end = min(find(tokens, start + 1, ")"), len(tokens) - 1)
        paths = [token.parts for token in tokens[start:end] if token.kind == "path"]
        # An alias that stands alone is one that the subquery defines for itself.
        aliases = aliases - {path[0] for path in paths if len(path) == 1}
        correlated = any(path[0] in aliases for path in paths)
        if bare and not correlated and any(is_table(tokens, at) for at in range(start, end)):
            self._evaluate_first(start, end)
            return end
        # Without a FROM, or in the UNNEST that is the first item of one, names are the outer ones.
        source = find(tokens, start + 1, "FROM", ")")
        if source >= end:
            self._scan(start + 1, end, bare, aliases)
            return end
        outer = find(tokens, source + 3, ")") if key_at(tokens, source + 1) == "UNNEST" else source
        self._scan(start + 1, source, False, aliases)
        self._scan(source, min(outer, end), bare, aliases)
        self._scan(outer, end, False, aliases)
        return end

    def _evaluate_first(self, start: int, end: int) -> None:
        before = key_at(self._tokens, start - 1)
        first = self._tokens[start - (before in ("EXISTS", "ARRAY"))].start
        value, last = self._sql[first : self._tokens[end].end], self._tokens[end].end
        use = self._variables.holding(f"ARRAY{value}" if before == "IN" else value, self.origin)
        use = f"UNNEST({use})" if before == "IN" else use
        # The text may have no space around the brackets that the name replaces.
        left = " " if self._sql[first - 1 : first].isalnum() else ""
        right = " " if self._sql[last : last + 1].isalnum() else ""
        self._edits.append(_Edit(first, last, f"{left}{use}{right}"))
