"""Finding names in a user's SQL, so that it can be edited and not rewritten, and writing ours."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from sqlxflow.compiler.checks import column_path, identifier
from sqlxflow.googlesql import lexer
from sqlxflow.googlesql.lexer import RESERVED, Token, find, key_at

# BigQuery takes these bare too, but the local warehouse's parser does not.
_NEEDS_QUOTES = RESERVED | frozenset(
    """
    ALTER CONSTRAINT CURRENT_DATE CURRENT_DATETIME CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER DROP
    GLOB ILIKE INSERT NOTNULL PARTITIONED_BY REGEXP RETURNING REVOKE RLIKE ROLLBACK UNCACHE UNIQUE
    XOR
    """.split()  # noqa: SIM905
)
_PSEUDOCOLUMNS = ("_TABLE_SUFFIX", "_PARTITIONTIME", "_PARTITIONDATE", "_FILE_NAME")
_BEFORE_STAR = ("SELECT", ",", ".", "DISTINCT", "ALL", "STRUCT")
_COMPARISONS = ("=", "<", ">", "!", "IS", "BETWEEN", "IN", "LIKE")
# Functions that take a bare word such as DAY, and how many arguments come before it.
_WORD_ARGUMENTS = (
    (r"EXTRACT|WEEK", 0),
    (r"(DATE|DATETIME|TIME|TIMESTAMP)_TRUNC|LAST_DAY|NORMALIZE\w*", 1),
    (r"(DATE|DATETIME|TIME|TIMESTAMP)_DIFF", 2),
)


def tokenize(sql: str) -> list[Token]:
    """Return the tokens, with a name such as `a.b.c` as one token of the kind `path`."""
    return lexer.join_paths(sql, lexer.tokenize(sql))


def path_of(tokens: Iterable[Token]) -> tuple[str, ...]:
    """The parts of a name such as `my-project.raw.events`, which may be several tokens."""
    name = "".join(token.text for token in tokens).replace("`", "")
    return tuple(part.strip() for part in name.split("."))


def opening(tokens: Sequence[Token], index: int) -> int:
    """Return the index of the innermost open parenthesis around a token, or -1."""
    depth = 0
    for before in range(index - 1, -1, -1):
        depth += (tokens[before].key == ")") - (tokens[before].key == "(")
        if depth < 0:
            return before
    return -1


def is_table(tokens: Sequence[Token], index: int) -> bool:
    """Tell whether a token names the table of a FROM or a JOIN."""
    if key_at(tokens, index - 1) not in ("FROM", "JOIN") or key_at(tokens, index - 2) == "DISTINCT":
        return False
    named = tokens[index].kind == "path" and tokens[index].key != "UNNEST"
    return named and key_at(tokens, opening(tokens, index) - 1) != "EXTRACT"


def text_of(tokens: Sequence[Token]) -> str:
    """Write tokens on one line, without the comments between them."""
    gaps = ["", *(" " * (left.end != right.start) for left, right in pairwise(tokens))]
    return "".join(gap + token.text for gap, token in zip(gaps, tokens, strict=False))


def is_column(tokens: Sequence[Token], index: int) -> bool:
    """Tell a column from a date part, a type or a keyword that is spelt the same."""
    following = tokens[index + 1] if index + 1 < len(tokens) else None
    if following and (following.kind == "string" or following.key == "=>"):
        return False
    if key_at(tokens, index - 1) in ("AS", "AT", "TO", "IS") or _ends_value(tokens, index - 1):
        return False
    if tokens[index].key in RESERVED:
        # Dataform puts the alias before the first word, so a reserved one needs no quotes there.
        return key_at(tokens, index + 1) in _COMPARISONS
    return not _is_word_argument(tokens, index)


def _ends_value(tokens: Sequence[Token], index: int) -> bool:
    if index < 0:
        return False
    token = tokens[index]
    if token.key in ("ZONE", "FORMAT"):
        # Keywords after TIME and after a type, and otherwise columns.
        return not _ends_value(tokens, index - 1)
    if token.kind == "mark":
        return token.key in (")", "]") or token.key.startswith("@")
    return token.key not in RESERVED or token.key in ("NULL", "TRUE", "FALSE", "END")


def _is_word_argument(tokens: Sequence[Token], index: int) -> bool:
    start = at = opening(tokens, index)
    function, position = key_at(tokens, start - 1).removeprefix("SAFE."), 0
    while start >= 0 and (comma := find(tokens, at + 1, ",")) < index:
        at, position = comma, position + 1
    return at == index - 1 and any(
        position == before and re.fullmatch(names, function) for names, before in _WORD_ARGUMENTS
    )


def names_in(tokens: Iterable[Token]) -> set[str]:
    """Every part of every name, in lower case."""
    return {name for token in tokens if token.kind == "path" for name in token.parts}


def columns_read(tokens: Sequence[Token]) -> frozenset[str] | None:
    """The names among which they are. None if any may be read, as by `*`."""
    whole = (_is_star(tokens, n) or each.key.startswith("TO_JSON") for n, each in enumerate(tokens))
    return None if any(whole) else frozenset(names_in(tokens))


def _is_star(tokens: Sequence[Token], index: int) -> bool:
    """Tell the `*` that selects all columns from that of `COUNT(*)` or of a product."""
    return tokens[index].key == "*" and key_at(tokens, index - 1) in _BEFORE_STAR


def stars_over(tokens: Sequence[Token], position: int, alias: str) -> Iterator[int]:
    """Yield the index of each `*` that takes the columns of the table at this place in the text."""
    depth = 0
    table = select = sum(token.start < position for token in tokens)
    while select >= 0 and (depth > 0 or tokens[select].key not in ("SELECT", ";")):
        depth = max(0, depth + (tokens[select].key == ")") - (tokens[select].key == "("))
        select -= 1
    star = select
    while key_at(tokens, select) == "SELECT" and (star := find(tokens, star + 1, "*")) < table:
        is_anothers = tokens[star - 1].key == "." and tokens[star - 2].parts[-1] != alias.lower()
        if _is_star(tokens, star) and not is_anothers:
            yield star


def pseudocolumns_given(query: str) -> list[str]:
    """`_TABLE_SUFFIX` and its like, where a query has them as plain columns of its own."""
    tokens = tokenize(query)
    # One that it only filters on, as it reads a real table, is followed by an operator.
    ends = (",", ")", "FROM", "UNION", "LIMIT", "STRING", "TIMESTAMP", "DATE")
    named = names_in(token for at, token in enumerate(tokens) if key_at(tokens, at + 1) in ends)
    return [name for name in _PSEUDOCOLUMNS if name.lower() in named]


def is_same_query(tokens: Sequence[Token], stored: str) -> bool:
    """BigQuery may keep a view's query without the parentheses around it."""
    has = [token.text for token in tokenize(stored)]
    return [token.text for token in tokens] in (has, ["(", *has, ")"])


def is_one_expression(sql: str) -> bool:
    """Tell that text stays inside brackets that are put around it, and so can be no statement."""
    depth, tokens = 0, tokenize(sql)
    for token in tokens:
        depth += (token.key == "(") - (token.key == ")")
        if depth < 0 or token.key == ";" or token.kind == "unclosed":
            return False
    return bool(tokens) and not depth


def quoted(*path: str) -> str:
    """Write a column or a field, in backticks only where it needs them."""
    return ".".join(
        name
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name.upper() not in _NEEDS_QUOTES
        else identifier(name)
        for name in path
    )


def configured(sql: str) -> str:
    """Write what a config gives as a column or an expression."""
    path = column_path(sql)
    return quoted(*path) if path else sql.strip()
