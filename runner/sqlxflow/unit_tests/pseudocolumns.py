"""An input gives `_TABLE_SUFFIX` and its like as plain columns, which `*` must still leave out."""

from collections.abc import Sequence

from sqlxflow.facts.edits import Edit
from sqlxflow.facts.tokens import names_in, tokenize
from sqlxflow.googlesql.lexer import Token, find, key_at

_NAMES = ("_TABLE_SUFFIX", "_PARTITIONTIME", "_PARTITIONDATE", "_FILE_NAME")


def pseudocolumns_in(tokens: Sequence[Token]) -> list[str]:
    named = names_in(tokens)
    return [name for name in _NAMES if name.lower() in named]


def given_by(input_sql: str) -> list[str]:
    """Those that an input names as its own columns."""
    tokens = tokenize(input_sql)
    # One that it only filters on, as it reads a real table, is followed by an operator.
    ends = (",", ")", "FROM", "UNION", "LIMIT", "STRING", "TIMESTAMP", "DATE")
    return pseudocolumns_in([t for n, t in enumerate(tokens) if key_at(tokens, n + 1) in ends])


def leaving_out(tokens: Sequence[Token], star: int, names: Sequence[str]) -> Edit:
    if key_at(tokens, star + 1) != "EXCEPT" or key_at(tokens, star + 2) != "(":
        return Edit(tokens[star].end, tokens[star].end, f" EXCEPT ({', '.join(names)})")
    listed = pseudocolumns_in(tokens[star + 3 : find(tokens, star + 3, ")")])
    at = tokens[star + 2].end
    return Edit(at, at, "".join(f"{name}, " for name in names if name not in listed))
