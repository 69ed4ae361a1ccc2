"""Pipe syntax, rewritten in the tokens as the nested SELECTs that it stands for.

`FROM t |> WHERE a |> SELECT b` becomes `SELECT b FROM t WHERE a`, and an operator that does not
fit the SELECT so far starts a new one around it. The user's tokens keep their lines.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from msgspec import Struct
from sqlglot import TokenType
from sqlglot.dialects.bigquery import BigQuery
from sqlglot.tokenizer_core import Token

from sqlxflow.googlesql.errors import Invalid, Unsupported

Tokens = list[Token]
_TYPES = BigQuery.Tokenizer.SINGLE_TOKENS | BigQuery.Tokenizer.KEYWORDS
_TEXTS = (TokenType.STRING, TokenType.BYTE_STRING, TokenType.IDENTIFIER)
_SET_OPERATORS = ("UNION", "INTERSECT", "EXCEPT")
_MODES = ("INNER", "LEFT", "RIGHT", "FULL", "OUTER", "CROSS")
_GROUPINGS = ("ROLLUP", "CUBE", "GROUPING SETS")
_PSEUDO_COLUMNS = {"_table_suffix", "_partitiontime", "_partitiondate"}
# The operators after which the tables' aliases are still in scope, besides joins.
_KEEPING = ("WHERE", "EXTEND", "SET", "DROP", "RENAME", "ORDER BY", "LIMIT", "DISTINCT", "WITH")


def without_pipes(tokens: Tokens) -> Tokens:
    """Rewrite every query that has a `|>` or starts with FROM."""
    kinds, start = [token.token_type for token in tokens], _query_start(tokens)
    if (
        TokenType.PIPE_GT not in kinds
        and kinds[start : start + 1] != [TokenType.FROM]
        and (TokenType.L_PAREN, TokenType.FROM) not in pairwise(kinds)
    ):
        return tokens
    levels: list[Tokens] = [[]]
    for token, key in zip(tokens, _keys(tokens), strict=True):
        if key == ")" and len(levels) > 1:
            inside = levels.pop()
            levels[-1] += _rewritten(inside)
        levels[-1].append(token)
        if key == "(":
            levels.append([])
    return _rewritten([token for level in levels for token in level])


def _rewritten(tokens: Tokens) -> Tokens:
    """Rewrite what one pair of brackets holds. All inside its own brackets has been."""
    ending = tokens[-1:] if _keys(tokens[-1:]) == [";"] else []
    first, *operators = _split(tokens[: len(tokens) - len(ending)], "|>")
    start = _query_start(first)
    from_first = _keys(first[start : start + 1]) == ["FROM"]
    if not (operators or from_first):
        return tokens
    if not all(operators) or start == len(first):
        raise Invalid("Syntax error: |> must stand between a query and an operator", tokens[0].line)
    query = first[start:]
    chain = _Chain(query[1:] if from_first else _input(query), operators)
    return first[:start] + chain.run() + ending


def _query_start(tokens: Tokens) -> int:
    """Return the index past any INSERT's target and any WITH clause, which all operators see."""
    if _keys(tokens[:1]) not in (["INSERT"], ["WITH"]):
        return 0
    keys = _keys(tokens)
    for index in _outermost(tokens):
        opens_query = keys[index] == "(" and keys[index + 1 : index + 2] in (["SELECT"], ["WITH"])
        if keys[index] in ("SELECT", "FROM") or (opens_query and keys[index - 1] != "AS"):
            return index
    return len(tokens)


def _input(query: Tokens) -> Tokens:
    """Return a query as an item of FROM. `(SELECT ...) AS t` is one already."""
    rest = [query[index] for index in _outermost(query)]
    is_item = _keys(rest[:2]) == ["(", ")"] and (len(rest) <= 3 or _keys(rest[2:-1]) == ["AS"])
    return query if is_item else _sql("(", query, ")")


class _Chain(Struct):
    """The SELECT that gives the rows so far, while clauses can still be added to it."""

    source: Tokens
    remaining: list[Tokens]
    conditions: list[Tokens] = []
    # The pseudo-columns and tables' aliases that a later operator names, as more columns.
    carried: list[Token] = []
    # Whether a carried alias holds values that no column has any more.
    hides_values: bool = False
    # The query that `source` reads and adds nothing to, if any.
    whole: Tokens = []

    def run(self) -> Tokens:
        while self.remaining:
            operator = self.remaining.pop(0)
            if _keys(operator[:1]) == ["WITH"]:
                definitions = operator[:-1] if _keys(operator[-1:]) == [","] else operator
                return _sql("SELECT * FROM (", definitions, self.run(), ")")
            self._apply(operator)
        return self._query()

    def _apply(self, operator: Tokens) -> None:
        verb, rest = _verb(operator), operator[1:]
        if verb == "WHERE" and not _has_window(rest):
            self.conditions.append(rest)
            self.whole = []
        elif verb == "WHERE":
            self._pass_on(clause=_sql("QUALIFY", rest))
        elif verb == "JOIN":
            if self.conditions:
                self.remaining.insert(0, operator)
                self._pass_on()
                self.remaining.pop(0)
            self.source, self.whole = self.source + operator, []
        elif verb in ("ORDER BY", "LIMIT"):
            has_limit = verb != "LIMIT" and self.remaining and _verb(self.remaining[0]) == "LIMIT"
            self._pass_on(clause=operator + (self.remaining.pop(0) if has_limit else []))
        elif verb == "EXTEND":
            items, windows = _before(rest, "WINDOW")
            self._pass_on(added=_split(items, ","), clause=windows)
        elif verb == "SET":
            changes = (_sql("(", item[2:], ") AS", item[:1]) for item in _items(rest, "="))
            self._pass_on(modifier=_sql("REPLACE (", _listed(changes), ")"))
        elif verb == "DROP":
            self._pass_on(dropped=_split(rest, ","))
        elif verb == "RENAME":
            changes = (_sql(item[:1], "AS", item[-1:]) for item in _items(rest))
            self._pass_on(modifier=_sql("RENAME (", _listed(changes), ")"))
        elif verb == "DISTINCT" and not rest:
            if self.hides_values:
                # The alias would bring back the values that are gone, and keep the rows apart.
                what = "|> DISTINCT after DROP or SET, where a table's alias is used later"
                raise Unsupported(what, operator[0].line)
            self._pass_on(head="SELECT DISTINCT")
        else:
            self._replace(verb, operator)

    def _replace(self, verb: str, operator: Tokens) -> None:
        """Apply an operator whose result is a new table."""
        rest = operator[1:]
        if verb == "SELECT":
            items, windows = _before(rest, "WINDOW")
            self._read(_sql("SELECT", self._hiding(items), self._from(), windows))
        elif verb == "AGGREGATE":
            self._read(_aggregated(rest, self._from()))
        elif verb in _SET_OPERATORS:
            word, queries = _before(operator, "(")
            others = (_sql(word, query) for query in _split(queries, ",") if query)
            self._read(_sql("(", self._query(), ")", *others))
        elif verb in ("AS", "PIVOT", "UNPIVOT"):
            self._read(self._query())
            self.source, self.whole = self.source + operator, []
        else:
            raise Unsupported(f"the pipe operator {verb}", operator[0].line)

    def _pass_on(
        self,
        head: str = "SELECT",
        dropped: Sequence[Tokens] = (),
        modifier: Sequence[Token] = (),
        added: Sequence[Tokens] = (),
        clause: Sequence[Token] = (),
    ) -> None:
        """Apply an operator that keeps the columns, and the aliases that are named later."""
        wanted = self._named_later()
        names = [*self.carried, *_aliases(self.source)]
        if _keys(self.source[:1]) != ["("]:
            names += (Token(TokenType.VAR, name, start=-2, end=-2) for name in _PSEUDO_COLUMNS)
        aliases = [name for name in names if name.text.lower() in wanted]
        items = [_sql(self._star(dropped), modifier), *added, *([alias] for alias in aliases)]
        hides_values = self.hides_values or bool(dropped) or _keys(modifier[:1]) == ["REPLACE"]
        self._read(_sql(head, _listed(items), self._from(), clause))
        if aliases:
            self.carried, self.whole, self.hides_values = aliases, [], hides_values

    def _named_later(self) -> set[str]:
        names = set()
        for operator in self.remaining:
            pairs = pairwise(operator)
            names |= {a.text.lower() for a, b in pairs if b.token_type == TokenType.DOT}
            names |= _PSEUDO_COLUMNS & {token.text.lower() for token in operator}
            if _verb(operator) not in (*_KEEPING, "JOIN"):
                break
        return names

    def _read(self, query: Tokens) -> None:
        self.source, self.whole = _sql("(", query, ")"), query
        self.conditions, self.carried, self.hides_values = [], [], False

    def _query(self) -> Tokens:
        return self.whole or _sql("SELECT", self._star(), self._from())

    def _from(self) -> Tokens:
        tests = _listed((_sql("(", test, ")") for test in self.conditions), "AND")
        return _sql("FROM", self.source, tests and _sql("WHERE", tests))

    def _star(self, dropped: Sequence[Tokens] = ()) -> Tokens:
        hidden = _listed([*dropped, *([alias] for alias in self.carried)])
        return _sql("*", hidden and _sql("EXCEPT (", hidden, ")"))

    def _hiding(self, items: Tokens) -> Tokens:
        """Return a SELECT list whose `*` leaves out the carried aliases."""
        keys = _keys(items)
        for index in reversed(list(_outermost(items)) if self.carried else []):
            before = keys[index - 1] if index else ","
            if keys[index] == "*" and before in (",", "DISTINCT", "ALL", "STRUCT"):
                has_list = keys[index + 1 : index + 3] == ["EXCEPT", "("]
                star = _sql(self._star()[:-1], ",") if has_list else self._star()
                items = items[:index] + star + items[index + (3 if has_list else 1) :]
        return items


def _aggregated(tokens: Tokens, source: Tokens) -> Tokens:
    calls, grouping = _before(tokens, "GROUP BY", "GROUP")
    orders_all = _keys(grouping[:3]) == ["GROUP", "AND", "ORDER BY"]
    columns: list[tuple[Tokens, Tokens]] = []

    def key(item: Tokens, outermost: bool = False) -> Tokens:
        """Return an item of GROUP BY with the number of a column for each expression."""
        first, size = _keys(item[:1]), len(list(_outermost(item)))
        if first[0] in _GROUPINGS or (first == ["("] and size == 2 and not outermost):
            word, inside = _before(item, "(")
            return _sql(word, "(", _listed(map(key, _items(inside[1:-1]))), ")")
        if _keys(item) == ["(", ")"]:
            return item
        item, order = _before(item, "ASC", "DESC", "NULLS")
        known = [_keys(column) for column, _ in columns]
        if outermost or _keys(item) not in known or any(t.token_type in _TEXTS for t in item):
            columns.append((item, order or (_sql("ASC") if orders_all else [])))
            return _sql(str(len(columns)))
        return _sql(str(known.index(_keys(item)) + 1))

    keys = [key(item, outermost=True) for item in _items(grouping[3 if orders_all else 1 :])]
    columns += [_before(item, "ASC", "DESC") for item in _items(calls)]
    order = _listed(_sql(str(n), way) for n, (_, way) in enumerate(columns, 1) if way)
    return _sql(
        "SELECT",
        _listed(column for column, _ in columns),
        source,
        _sql("GROUP_BY", _listed(keys)) if keys else [],
        order and _sql("ORDER_BY", order),
    )


def _aliases(source: Tokens) -> Iterator[Token]:
    """Yield the name of each table of a FROM clause. An array's alias may be a column already."""
    keys, indexes = _keys(source), list(_outermost(source))
    item: list[int] = []
    in_condition = False
    for index in (*indexes, None):
        key = "," if index is None else keys[index]
        if key in (",", "JOIN", "ON", "USING", *_MODES):
            if item and not in_condition and keys[item[-1]] != ")":
                offset = [n for n, at in enumerate(item) if keys[at] == "WITH"]
                last = item[offset[0] - 1] if offset else item[-1]
                name = source[last].text.rpartition(".")[2]
                if keys[last] != ")":
                    yield Token(TokenType.IDENTIFIER, name, source[last].line, start=-2, end=-2)
            item = []
            in_condition = key in ("ON", "USING") or (in_condition and key in _MODES)
        elif index is not None:
            item.append(index)


def _verb(operator: Tokens) -> str:
    return next((key for key in _keys(operator[:4]) if key not in (*_MODES, "HASH")), "")


def _has_window(condition: Tokens) -> bool:
    """Whether it has an OVER outside its subqueries."""
    keys, in_query = _keys(condition), [False]
    for key, following in pairwise([*keys, ""]):
        if key == "(":
            in_query.append(in_query[-1] or following in ("SELECT", "WITH"))
        elif key == ")":
            in_query.pop()
        elif key == "OVER" and not in_query[-1]:
            return True
    return False


def _keys(tokens: Iterable[Token]) -> list[str]:
    """Return the tokens in upper case, with nothing for a string or a word after a dot."""
    keys = [""]
    for token in tokens:
        is_name = token.token_type in _TEXTS or (keys[-1] == "." and token.text != "*")
        keys.append("" if is_name else token.text.upper())
    return keys[1:]


def _outermost(tokens: Tokens) -> Iterator[int]:
    """Yield the index of each token that no brackets hold, those of a type included."""
    depth = angles = 0
    keys = _keys(tokens)
    for index, (previous, key) in enumerate(pairwise(["", *keys])):
        depth -= key in (")", "]")
        angles += key == "<" and previous in ("ARRAY", "STRUCT")
        if depth <= 0 and not angles:
            yield index
        depth += key in ("(", "[")
        angles -= key == ">" and angles > 0


def _split(tokens: Tokens, separator: str) -> list[Tokens]:
    keys = _keys(tokens)
    cuts = [index for index in _outermost(tokens) if keys[index] == separator]
    return [tokens[start + 1 : end] for start, end in pairwise([-1, *cuts, len(tokens)])]


def _items(tokens: Tokens, second: str = "") -> list[Tokens]:
    """Return the items of a list, each of which must have `second` after its first word."""
    items = [item for item in _split(tokens, ",") if item]
    for item in items:
        if second and _keys(item[1:2]) != [second]:
            raise Invalid(f'Syntax error: Expected "{second}" after {item[0].text}', item[0].line)
    return items


def _before(tokens: Tokens, *words: str) -> tuple[Tokens, Tokens]:
    keys = _keys(tokens)
    cut = next((index for index in _outermost(tokens) if keys[index] in words), len(tokens))
    return tokens[:cut], tokens[cut:]


def _listed(items: Iterable[Tokens], separator: str = ",") -> Tokens:
    return [token for item in items if item for token in _sql(separator, item)][1:]


def _sql(*parts: str | Sequence[Token]) -> Tokens:
    """Join the user's tokens and our words. These take the line of the first of those."""
    line = next((part[0].line for part in parts if part and not isinstance(part, str)), 1)
    tokens: Tokens = []
    for part in parts:
        if not isinstance(part, str):
            tokens += part
            continue
        for word in (word.replace("_", " ") for word in part.split()):
            kind = TokenType.NUMBER if word.isdigit() else _TYPES.get(word, TokenType.VAR)
            tokens.append(Token(kind, word, line, start=-2, end=-2))
    return tokens
