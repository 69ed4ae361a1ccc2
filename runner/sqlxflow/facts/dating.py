"""How a query dates its rows: where a date column comes from, and whether days are kept apart.

Names are followed through aliases with no regard to scope, which errs towards "days are mixed".
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from sqlxflow.compiler.manifest import Action, Statements
from sqlxflow.facts.outline.nesting import is_name
from sqlxflow.facts.tokens import is_table, opening, tokenize
from sqlxflow.googlesql.lexer import Token, find, key_at
from sqlxflow.googlesql.splitter import Segment, split_script, table_key
from sqlxflow.messages import digest

WEEKDAYS = ("MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY")
_PERIODS = ("WEEK", "MONTH", "QUARTER", "YEAR")
_ENDS_SELECT = (")", "UNION", "INTERSECT", ";")
_ENDS_JOIN = (*_ENDS_SELECT, "JOIN", "WHERE", "GROUP", "QUALIFY", "HAVING", "ORDER", "WINDOW")
_AGGREGATE = re.compile(
    "SUM|COUNT|COUNTIF|AVG|MIN|MAX|M(IN|AX)_BY|ANY_VALUE|.*_AGG|(APPROX|LOGICAL|STDDEV|VAR).*"
)
_SHIFT = re.compile(r"[-+]|.*_(ADD|SUB)|COALESCE|IFNULL|IF|CASE|GREATEST|LEAST|GENERATE_.*")
_ZONE = re.compile(r"""['"]((?:[A-Z][A-Za-z]+/[\w/+-]+)|UTC)['"]""")


class Item(NamedTuple):
    """`DATE(seen_at) AS day` in a SELECT, or `UNNEST(days) AS day` in a FROM."""

    name: str
    tokens: Sequence[Token]

    @property
    def aggregates(self) -> bool:
        keys = [token.key for token in self.tokens]
        calls = (name for name, following in pairwise(keys) if following == "(")
        return not {"OVER", "SELECT"} & set(keys) and any(map(_AGGREGATE.fullmatch, calls))


class Dating(NamedTuple):
    """Of one output column."""

    # The column's own name, and those of all that it is computed from.
    names: frozenset[str]
    # The tokens of the expressions that compute it.
    tokens: tuple[Token, ...]
    # Whether it is its input's date as it stands, or that cut to a day or a longer period.
    is_exact: bool

    @property
    def period(self) -> str:
        """MONTH, QUARTER or YEAR; for a week, the day on which it starts; else empty."""
        keys = [token.key for token in self.tokens]
        if any(re.fullmatch("""['"]%Y-?%m(-?01)?['"]""", token.text) for token in self.tokens):
            return "MONTH"
        parts = [a for before, a in pairwise(keys[:-1]) if before == "," and a in _PERIODS]
        if longer := [part for part in parts if part != "WEEK"]:
            return max(longer, key=_PERIODS.index)
        if "LAST_DAY" in keys and not parts:
            return "MONTH"
        first_day = next((key for key in keys if key in WEEKDAYS), "SUNDAY")
        return "MONDAY" if "ISOWEEK" in keys else first_day * bool(parts)

    @property
    def zone(self) -> str:
        found = (_ZONE.fullmatch(token.text) for token in self.tokens)
        return next((match[1] for match in found if match), "")


def steps_of(statements: Statements) -> list[Segment]:
    spans = (span for sql in statements.in_order for span in split_script(tokenize(sql.text)))
    return [step for span in spans for step in span.steps]


def rows_digest(action: Action) -> str:
    """Of all that decides an incremental table's rows: no description, label, grant or comment."""
    words = []
    for branch in action.branches:
        later = steps_of(Statements(operations=branch.post_operations))
        steps = steps_of(Statements(branch.query, branch.pre_operations))
        steps += (step for step in later if step.verb in ("INSERT", "UPDATE", "DELETE", "MERGE"))
        words.append([[token.text for token in (*s.control, *s.tokens)] for s in steps])
    return digest(words[0], words[-1], action.unique_key)


def has_no_rows(statements: Statements) -> bool:
    """A first build may only give the table its columns, by `WHERE FALSE` or `LIMIT 0`."""
    words = " ".join(t.key for t in tokenize(statements.query.text)) if statements.query else ""
    return bool(re.search(r"\bLIMIT 0\b|\b(WHERE|AND) (FALSE|1 = 0|0 = 1|1 = 2)\b", words))


class Query:
    """One branch of an action: its query, with the temporary tables and variables before it."""

    def __init__(self, action: Action, first_build: bool = False) -> None:
        branch = action.statements if first_build else action.incremental or action.statements
        steps = steps_of(Statements(branch.query, branch.pre_operations))
        self._own = action.target.key
        self._variables = [step.tokens for step in steps if step.verb in ("DECLARE", "SET")]
        read = (s for s in steps if s.verb in ("SELECT", "WITH", "(", "FROM") or "TABLE" in s.head)
        self._tokens = [token for step in read for token in step.tokens]
        self._selects = {
            index: list(self._items_at(index))
            for index, token in enumerate(self._tokens)
            if token.key == "SELECT"
        }
        stored = (items for at, items in self._selects.items() if not self._is_watermark(at))
        self._items = [item for items in stored for item in items]

    def outputs(self, but: Collection[str] = ()) -> list[str]:
        """The words of all that it selects, and of the variables that those name."""
        words = [t.key for item in self._items if item.name not in but for t in item.tokens]
        for tokens in reversed(self._variables):
            if key_at(tokens, 1) in words:
                words += (token.key for token in tokens)
        return words

    def dating(self, columns: Collection[str]) -> Dating:
        names, used, items = set(columns), list[Item](), [*self._items, *self._unnested()]
        while more := [item for item in items if item.name in names]:
            items = [item for item in items if item.name not in names]
            used += more
            names.update(name for item in more for name in _columns(item.tokens))
        tokens = tuple(token for item in used for token in item.tokens)
        moved = any(_SHIFT.fullmatch(t.key) for t in tokens) or any(i.aggregates for i in used)
        return Dating(frozenset(names), tokens, not moved)

    def watermark(self) -> str:
        """The column of its own table whose greatest value it asks for, to whatever end."""
        for select, items in self._selects.items():
            source = find(self._tokens, select + 1, "FROM", ")") + 1
            if source < len(self._tokens) and table_key(self._tokens[source]) == self._own:
                greatest = (item for item in items if "MAX" in (t.key for t in item.tokens))
                if column := next((c for item in greatest for c in _columns(item.tokens)), ""):
                    return column
        return ""

    def calendar(self, ends: tuple[str, ...]) -> str:
        """The column, if one is output as it stands, that has each day between two dates."""
        for item in self._unnested():
            words = [t.text.strip("'\"").upper() for t in item.tokens if t.kind != "mark"]
            given = [word for word in words if word != "DATE"]
            tokens = self.dating([item.name]).tokens
            is_plain = all(t in item.tokens or t.parts[-1] == item.name for t in tokens)
            if given == ["GENERATE_DATE_ARRAY", *ends] and is_plain:
                return item.name * any(each.name in (item.name, "*") for each in self._items)
        return ""

    def mixes_days(self, columns: Collection[str]) -> bool:
        """Tell whether a day's rows may depend on the input of other days."""
        dating, tokens = self.dating(columns), self._tokens
        names, tables = dating.names, Counter[str]()
        for index, token in enumerate(tokens):
            if token.key == "OVER" and not names.intersection(self._partitioned_by(index)):
                return True
            if token.key == "JOIN" and {"<", ">", "BETWEEN"} & {t.key for t in self._join(index)}:
                return True
            if is_table(tokens, index) and not self._is_watermark(opening(tokens, index) + 1):
                tables[table_key(token)] += 1
        is_read_twice = self._own in tables or max(tables.values(), default=0) > 1
        groups = any(self._groups_across(index, names) for index in self._selects)
        return is_read_twice or groups or not dating.is_exact

    def looks_up(self, table: str, columns: Collection[str]) -> bool:
        """Tell whether a table's rows reach the result otherwise than under their own day."""
        tokens, names, carriers = self._tokens, self.dating(columns).names, {table}
        for index, token in enumerate(tokens):
            if token.kind != "path" or table_key(token) not in carriers:
                continue
            place = index
            if key_at(tokens, index - 1) not in ("FROM", "JOIN", ","):
                continue
            while place >= 0:
                before = key_at(tokens, place - 1)
                if before == "JOIN" and not names.intersection(_columns(self._join(place - 1))):
                    return True
                if before == "AS":
                    carriers.add(table_key(tokens[place - 2]))
                elif before not in ("FROM", "JOIN", "(", "ALL", "DISTINCT", ""):
                    return True
                place = opening(tokens, place)
        return False

    def _join(self, index: int) -> Sequence[Token]:
        return self._tokens[index + 1 : find(self._tokens, index + 1, *_ENDS_JOIN)]

    def _partitioned_by(self, over: int) -> Iterator[str]:
        if key_at(self._tokens, over + 2) == "PARTITION":
            yield from _columns(self._tokens[over + 2 : find(self._tokens, over + 2, "ORDER", ")")])

    def _groups_across(self, select: int, names: Collection[str]) -> bool:
        tokens, items = self._tokens, self._selects[select]
        end = find(tokens, select + 1, *_ENDS_SELECT)
        source = find(tokens, select + 1, "FROM")
        if source > end or self._is_watermark(select) or key_at(tokens, source + 1) == "UNNEST":
            return False
        if find(tokens, source, "LIMIT") < end:
            return True
        groups = find(tokens, source, "GROUP") < end or any(item.aggregates for item in items)
        is_distinct = key_at(tokens, select + 1) == "DISTINCT"
        by_day = (item.name in (*names, "*") and not item.aggregates for item in items)
        return (groups or is_distinct) and not any(by_day)

    def _is_watermark(self, select: int) -> bool:
        """`(SELECT MAX(day) FROM self)`, with no condition that could tie it to a row."""
        tokens = self._tokens
        source = find(tokens, select + 1, "FROM", ")")
        if key_at(tokens, source) != "FROM" or key_at(tokens, source + 2) != ")":
            return False
        keys = {token.key for token in tokens[select:source]}
        return "MAX" in keys and table_key(tokens[source + 1]) == self._own

    def _items_at(self, select: int) -> Iterator[Item]:
        tokens, start = self._tokens, select + 1
        start += key_at(tokens, start) in ("DISTINCT", "ALL")
        end = find(tokens, start, "FROM", "WHERE", *_ENDS_SELECT)
        while start < end:
            stop = min(end, find(tokens, start, ",", "FROM", "WHERE", *_ENDS_SELECT))
            if piece := tokens[start:stop]:
                yield from _items(piece)
            start = stop + 1

    def _unnested(self) -> Iterator[Item]:
        tokens = self._tokens
        for index in (i for i, token in enumerate(tokens) if token.key == "UNNEST"):
            end = find(tokens, index + 2, ")")
            alias = end + 1 + (key_at(tokens, end + 1) == "AS")
            if alias < len(tokens) and is_name(tokens[alias]):
                yield Item(tokens[alias].parts[-1], tokens[index + 2 : end])


def _items(piece: Sequence[Token]) -> Iterator[Item]:
    last, before = piece[-1], key_at(piece, len(piece) - 2)
    star = find(piece, 0, "*")
    if star < len(piece) and key_at(piece, star - 1) in ("", "."):
        yield Item("*", ())
        start = find(piece, star, "REPLACE") + 2
        while start < len(piece) and (stop := find(piece, start, ",", ")")) > start:
            yield from _items(piece[start:stop])
            start = stop + 1
    elif not is_name(last):
        yield Item("", piece)
    elif before == "AS":
        yield Item(last.parts[-1], piece[:-2])
    elif len(piece) > 1 and (before in (")", "END") or piece[-2].kind != "mark"):
        yield Item(last.parts[-1], piece[:-1])
    else:
        yield Item(last.parts[-1] * (len(piece) == 1), piece)


def _columns(tokens: Sequence[Token]) -> Iterator[str]:
    """Leave out functions, types, and the DAY of `INTERVAL 1 DAY`."""
    for index, token in enumerate(tokens):
        is_word = key_at(tokens, index + 1) == "(" or key_at(tokens, index - 1) == "AS"
        if is_name(token) and not is_word and key_at(tokens, index - 2) != "INTERVAL":
            yield token.parts[-1]
