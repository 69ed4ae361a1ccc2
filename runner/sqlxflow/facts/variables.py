"""A query without its script's variables, so that a free dry run can guess its columns."""

from collections.abc import Iterable, Sequence

from sqlxflow.compiler.manifest import Sql
from sqlxflow.facts.statements import Statement, split, steps_in, variables_set
from sqlxflow.facts.tokens import opening
from sqlxflow.googlesql.lexer import Token, find, key_at


def without_variables(query: Statement, setup: Iterable[Statement]) -> Statement | None:
    """Put a value of each variable's type in its place; None if the query names none.

    A column of the same name would hide the variable, so the result is only a guess.
    """
    values: dict[str, str] = {}
    for step in (step for step in steps_in(setup) if step.verb == "DECLARE"):
        names, default = variables_set(step)
        kind = step.tokens[2 * len(names) : find(step.tokens, 0, "DEFAULT")]
        value = f"CAST(NULL AS {_text(kind, {})})" if kind else f"({_text(default, values)})"
        # Each default can double the text of the one before it.
        if len(value) < 10_000:
            values |= dict.fromkeys(names, value)
    if not any(token.kind == "path" and token.parts[0] in values for token in query.tokens):
        return None
    text = _text(query.tokens, values)
    return split([Sql(text, (query.line,) * (text.count("\n") + 1))], "")[0]


def _text(tokens: Sequence[Token], values: dict[str, str]) -> str:
    pieces = []
    for index, token in enumerate(tokens):
        text, name = token.text, token.parts[0] if token.kind == "path" else ""
        before, after = key_at(tokens, index - 1), key_at(tokens, index + 1)
        if name in values and before not in ("AS", ".") and after != "(":
            text = ".".join([values[name], *token.parts[1:]])
            if before in ("SELECT", ",") and after in (",", "FROM", "") and _listed(tokens, index):
                text += f" AS `{token.parts[-1]}`"
        pieces += [" " if index and tokens[index - 1].end < token.start else "", text]
    return "".join(pieces)


def _listed(tokens: Sequence[Token], index: int) -> bool:
    """Tell an item of a SELECT from an argument."""
    start = opening(tokens, index)
    return start < 0 or key_at(tokens, start + 1) in ("SELECT", "WITH")
