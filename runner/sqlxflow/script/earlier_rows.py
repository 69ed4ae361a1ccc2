"""An action's statements as they run to recompute rows: they see only the table's earlier ones."""

from collections.abc import Iterator

from sqlxflow.compiler.manifest import Action, Sql, Statements
from sqlxflow.facts.edits import Edit, edited, in_place_of, omitted
from sqlxflow.facts.mentions import mentions
from sqlxflow.facts.own_rows import indirect_steps
from sqlxflow.facts.project import Facts
from sqlxflow.facts.repeats import WRITING
from sqlxflow.facts.statements import split, steps_in
from sqlxflow.facts.tokens import quoted, tokenize


def on_earlier_rows(
    facts: Facts, action: Action, first_build: bool, earlier: str, why: str
) -> Statements:
    """`earlier` picks the rows that the query and its variables may see, and `why` explains it.

    A pre-operation that changes the table's rows is left out. It is there to clear the newest
    days, and from an old watermark it would clear all that came since.
    """
    usual = action.incremental or action.statements
    chosen = action.statements if first_build else usual
    # Those of a first build may be meant to run once, as ADD PRIMARY KEY is.
    only_usual = _declared(usual, action.file) - _declared(chosen, action.file)
    used = {token.text.lower() for sql in usual.post_operations for token in tokenize(sql.text)}
    indirect = list(indirect_steps(facts, action.target, chosen.pre_operations))
    rows = f"(\n  -- {why}\n  SELECT * FROM {action.target.sql}\n  WHERE {earlier}\n)"

    def on_earlier(sql: Sql) -> Sql:
        clearing = (each.step for each in indirect if each.sql is sql and each.effect == "clears")
        return edited(sql, [*map(omitted, clearing), *_edits(sql, action, rows)])

    return Statements(
        query=chosen.query and on_earlier(chosen.query),
        pre_operations=tuple(map(on_earlier, chosen.pre_operations)),
        post_operations=(chosen if only_usual & used else usual).post_operations,
    )


def _declared(statements: Statements, file: str) -> set[str]:
    """What the pre-operations leave for the post-operations: names, and a transaction to commit."""
    steps = steps_in(split(statements.pre_operations, file))
    names = {step.target for step in steps if step.verb in ("DECLARE", "CREATE")}
    return names | {"commit" for step in steps if step.verb == "BEGIN"}


def _edits(sql: Sql, action: Action, rows: str) -> Iterator[Edit]:
    target, whole = action.target, str(action.target).lower().split(".")
    for step in steps_in(split([sql], action.file)):
        if step.verb in WRITING - {"ALTER"} and step.target == target.key:
            yield omitted(step)
    read = (each for each in mentions(sql.text) if each.place and each.place.is_source)
    own = (each for each in read if [part.lower() for part in each.path] in (whole, whole[-2:]))
    yield from in_place_of(own, lambda _: rows)
    for token in tokenize(sql.text):
        # A column that the table's whole name qualifies.
        if token.kind == "path" and token.parts[:-1] == whole:
            yield Edit(token.start, token.start + token.text.rindex("."), quoted(target.name))
