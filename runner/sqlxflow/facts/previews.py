"""What it takes to look at some rows of a query, without the rest of its script."""

from collections.abc import Iterator
from itertools import pairwise

from sqlxflow.facts.outline.nesting import nest
from sqlxflow.facts.statements import Statement, steps_in, variables_set
from sqlxflow.facts.tokens import tokenize


def limit_clause(query: Statement, rows: int) -> str:
    """Return what to put after a query, which is nothing if it has a LIMIT or can take none.

    Brackets around it would lose its order, and WITH RECURSIVE cannot stand in any.
    """
    keys = [item.key for item in nest(query.tokens)]
    if ("|", ">") in pairwise(keys):
        return f" |> LIMIT {rows}"
    return "" if "LIMIT" in keys or keys[0] == "FROM" else f" LIMIT {rows}"


def variables_needed(
    skipped: list[Statement], run: list[Statement]
) -> Iterator[tuple[Statement, str]]:
    """Yield each skipped statement with each variable that it sets, and that those run read."""
    read = (step.tokens[2 * (step.verb in ("DECLARE", "SET")) :] for step in steps_in(run))
    used = {token.parts[0] for tokens in read for token in tokens}
    for statement in skipped:
        setting = (step for step in statement.steps if step.verb != "DECLARE")
        names = used.intersection(name for step in setting for name in variables_set(step)[0])
        yield from ((statement, name) for name in sorted(names))


def columns_in(condition: str) -> set[str]:
    """The top-level columns that a condition may name, in lower case."""
    return {token.parts[0] for token in tokenize(condition) if token.kind == "path"}
