"""An action's SQL, with a test's inputs where it names tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqlxflow.compiler.manifest import Manifest, Sql, Statements, UnitTest
from sqlxflow.facts.edits import edited, in_place_of, leaving_out
from sqlxflow.facts.mentions import Mention, catalog_views, mentions
from sqlxflow.facts.repeats import WRITING, temporary
from sqlxflow.facts.statements import Statement, split, variables_set
from sqlxflow.facts.tokens import names_in, pseudocolumns_given, stars_over, tokenize
from sqlxflow.unit_tests.metadata import is_described


class Setup(NamedTuple):
    statements: list[Statement]
    # The real tables for whose sake other statements were left out.
    lacking: list[str]


def substituted(sql: Sql, tables: Mapping[str, str]) -> Sql:
    """Replace tables by other SQL, under the alias that their own name gave them."""
    tokens, hidden = tokenize(sql.text), defaultdict[int, list[str]](list)
    named = {name.upper() for name in names_in(tokens)}

    def given_for(table: Mention) -> str | None:
        if not table.place or not (new := tables.get(".".join(table.path))):
            return None
        # An input gives `_TABLE_SUFFIX` as a plain column, which `*` must still leave out.
        given = pseudocolumns_given(new)
        for star in stars_over(tokens, table.place.start, table.place.alias or table.path[-1]):
            hidden[star] += [each for each in given if each in named and each not in hidden[star]]
        unused = ", ".join(each for each in given if each not in named)
        return f"(SELECT * EXCEPT ({unused}) FROM {new})" if unused else new

    edits = list(in_place_of(mentions(sql.text), given_for))
    edits += (leaving_out(tokens, *each) for each in hidden.items() if each[1])
    return edited(sql, edits)


def split_with(tables: Mapping[str, str], operations: Iterable[Sql], file: str) -> list[Statement]:
    return split((substituted(sql, tables) for sql in operations), file)


def gives_stored_rows(test: UnitTest) -> bool:
    return test.action in test.inputs


def setup_of(statements: list[Statement]) -> Setup:
    """Keep the variables, temporary functions and temporary tables that need no real table."""
    setup = temporary(statements)
    plain = [each for each in setup if "FUNCTION" not in each.steps[0].head]
    reading = [each for each in plain if real_tables(each)]
    lacking = [name for each in reading for name in real_tables(each)]
    # A variable whose SET is left out must go too, or the query would run with it NULL.
    dropped = list(reading)
    for statement in dropped:
        names = _written(statement)
        dropped += [
            other
            for other in plain
            if other not in dropped and any(t.parts[0] in names for t in other.tokens)
        ]
    return Setup([each for each in setup if each not in dropped], list(dict.fromkeys(lacking)))


def real_tables(statement: Statement) -> list[str]:
    text = statement.sql.text
    views = (view for view in catalog_views(text) if not is_described(view))
    return [".".join(table.path) for table in (*mentions(text), *views)]


def _written(statement: Statement) -> set[str]:
    """The variables and temporary tables that a statement gives a value."""
    tables = (step.target for step in statement.steps if step.verb in WRITING)
    variables = {name for step in statement.steps for name in variables_set(step)[0]}
    return variables | {table.removeprefix("_session.") for table in tables}


def tested_statements(test: UnitTest, manifest: Manifest) -> Statements:
    """The query and what sets it up. Stored rows stand in as an input like any other."""
    setup, query = tested_query(test, manifest)
    before = tuple(statement.sql for statement in setup.statements)
    return Statements(query and substituted(query, test.inputs), before)


def tested_query(test: UnitTest, manifest: Manifest) -> tuple[Setup, Sql | None]:
    action = manifest.actions[test.action]
    branch, query = action.statements, test.named_query or test.query
    if gives_stored_rows(test) and action.incremental:
        branch, query = action.incremental, action.incremental.query
    return setup_of(split_with(test.inputs, branch.pre_operations, action.file)), query
