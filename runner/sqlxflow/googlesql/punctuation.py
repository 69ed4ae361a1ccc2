"""Syntax errors that sqlglot reads past, such as `a,, b`, `AS` with no name, or a missing `)`."""

from collections.abc import Sequence

from sqlxflow.googlesql.errors import Invalid
from sqlxflow.googlesql.lexer import RESERVED, Token, find, key_at

_CLAUSES = frozenset(
    {"SELECT", "FROM", "WHERE", "GROUP", "HAVING", "QUALIFY", "WINDOW", "ORDER", "LIMIT", "WITH"}
)
# No expression or name starts with one of these.
_STOPS = (_CLAUSES - {"SELECT", "WITH", "QUALIFY"}) | {
    *(",", ")", "]", ";", "UNION", "INTERSECT", "EXCEPT", "JOIN", "INNER", "CROSS", "ON", "USING"),
    *("AS", "BY", "AND", "OR", "WHEN", "THEN", "ELSE", "END"),
}
_TYPES_AND_QUERIES = {"STRUCT", "ARRAY", "RANGE", "INTERVAL", "OF", "SELECT", "WITH"}
# What cannot come next, by the token in hand.
_NEVER_NEXT = {
    **dict.fromkeys(("BY", "WHERE", "ON", "HAVING", "LIMIT", "FROM"), _STOPS),
    **dict.fromkeys(("AND", "OR", "NOT", "WHEN", "THEN", "ELSE"), _STOPS - {"ORDER"}),
    **dict.fromkeys(("(", "["), frozenset({","})),
    "SELECT": _STOPS - {"AS"} | {"SELECT"},
    "JOIN": _STOPS | {"LEFT", "RIGHT", "FULL"},
    "GROUP": _STOPS - {"BY", "AND"},
    "AS": (_STOPS | RESERVED) - _TYPES_AND_QUERIES - {"QUALIFY", "GRAPH_TABLE"},
    ",": _STOPS,
}
_FOREIGN = {"%": "MOD(a, b)", "::": "CAST(a AS type)", "==": "="}
_WATCHED = {*_CLAUSES, *_NEVER_NEXT, ")", "]", "%", ":", "="}


def check_punctuation(tokens: Sequence[Token], has_pipes: bool) -> Token | None:
    """Raise at the first error. Return a bracket that is left open, if there is one."""
    # For each open bracket: itself, and the clause that it stands in.
    brackets: list[tuple[Token, str]] = []
    clause = ""
    for index, token in enumerate(tokens):
        if (key := token.key) not in _WATCHED:
            continue
        if key in _CLAUSES and (key, key_at(tokens, index - 1)) != ("FROM", "DISTINCT"):
            clause = key
        elif key in ("(", "["):
            brackets.append((token, clause))
            clause = ""
        elif key in (")", "]") and brackets:
            clause = brackets.pop()[1]
        elif (
            key == "WHEN"
            and key_at(tokens, find(tokens, index + 1, "THEN", "WHEN", "END")) != "THEN"
        ):
            raise Invalid("Syntax error: WHEN has no THEN", token.line)
        elif key in ("%", ":", "="):
            _check_operator(token, tokens[index + 1 : index + 2])
        if key not in _NEVER_NEXT:
            continue
        following = tokens[index + 1] if index + 1 < len(tokens) else None
        next_key = following.key if following else ";"
        may_trail = (
            key == ","
            and next_key not in (",", "AS")
            and (has_pipes or clause in ("SELECT", "WITH"))
        )
        if next_key in _NEVER_NEXT[key] and not may_trail:
            raise _unexpected(token, following)
    return brackets[-1][0] if brackets else None


def _check_operator(token: Token, after: Sequence[Token]) -> None:
    doubled = after and after[0].start == token.end and after[0].key == token.key
    if instead := _FOREIGN.get(token.key * (2 if doubled else 1)):
        operator = token.key * (2 if doubled else 1)
        raise Invalid(
            f"Syntax error: BigQuery has no operator {operator}; Use {instead}", token.line
        )


def _unexpected(token: Token, following: Token | None) -> Invalid:
    if following is None or following.key == ";":
        return Invalid(f'Syntax error: Unexpected end after "{token.text}"', token.line)
    text = f'Syntax error: Unexpected "{following.text}" after "{token.text}"'
    if token.key == "AS" and following.key in RESERVED:
        text += f"; As a name, a reserved word needs backticks: `{following.text}`"
    return Invalid(text, token.line if token.key == "," else following.line)
