"""The statements of a user's SQL, each with the lines of the file that it came from."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sqlxflow.causes import Cause
from sqlxflow.causes.runs import CannotRun
from sqlxflow.compiler.errors import Diagnostic, SqlxflowError
from sqlxflow.compiler.manifest import Sql
from sqlxflow.facts.tokens import tokenize
from sqlxflow.googlesql.lexer import Token, find, key_at
from sqlxflow.googlesql.splitter import Segment, split_script, table_key

QUERIES = frozenset({"SELECT", "WITH", "FROM", "("})
DML = frozenset({"INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE"})
_READING_NO_ROWS = frozenset({"ALTER", "GRANT", "REVOKE", "DROP", "TRUNCATE"})
_DYNAMIC_QUERY = re.compile(r"""r?["']+\s*(?:SELECT|WITH)\b[^;]*$""", re.IGNORECASE)


class Unrunnable(SqlxflowError):
    """No script can do what the action asks, so nothing is sent."""

    def __init__(self, diagnostic: Diagnostic, cause: Cause | None = None) -> None:
        super().__init__(str(diagnostic))
        self.diagnostic, self.cause = diagnostic, cause or CannotRun(diagnostic.message)


class Statement(NamedTuple):
    """A plain statement or a whole block, with the comments above it and no final semicolon."""

    sql: Sql
    # Where `sql` starts in the text that the tokens' places count from.
    offset: int
    steps: list[Segment]
    # False for a block that a later operation has to end.
    closed: bool = True

    def row_at(self, position: int) -> int:
        return self.sql.text.count("\n", 0, position - self.offset)

    @property
    def tokens(self) -> list[Token]:
        return [token for step in self.steps for token in (*step.control, *step.tokens)]

    @property
    def line(self) -> int:
        return self.sql.lines[self.row_at(self.tokens[0].start)]

    @property
    def verbs(self) -> set[str]:
        return {step.verb for step in self.steps}

    @property
    def table_keys(self) -> set[str]:
        """Each name as `table_key` writes it, since any may be that of a temporary table."""
        return {table_key(token) for token in self.tokens if token.kind == "path"}

    @property
    def is_query(self) -> bool:
        step, *others = self.steps
        return not (others or step.control) and step.verb in QUERIES

    def changes_rows_of(self, table: str) -> bool:
        return any(step.verb in DML and step.target == table for step in self.steps)

    def between(self, start: int, end: int) -> Sql:
        """The text between two places of its tokens."""
        return excerpt(self.sql, start - self.offset, end - self.offset)


def split(operations: Iterable[Sql], file: str) -> list[Statement]:
    """Return the statements in order. Empty ones, which BigQuery rejects, are dropped."""
    return [statement for sql in operations for statement in _split(sql, file)]


def _split(sql: Sql, file: str) -> Iterator[Statement]:
    tokens = tokenize(sql.text)
    for token in tokens:
        if token.kind == "unclosed":
            line = excerpt(sql, token.start, token.end).lines[0]
            raise Unrunnable(Diagnostic(f"Syntax error: {token.text} is not closed.", file, line))
    for span in split_script(tokens):
        last = span.steps[-1]
        end = (last.tokens or last.control)[-1].end
        # The comments after the previous semicolon belong to this statement.
        start = tokens[span.first - 1].end if span.first else 0
        start = end - len(sql.text[start:end].lstrip())
        yield Statement(excerpt(sql, start, end), start, span.steps, span.closed)


def excerpt(sql: Sql, start: int, end: int) -> Sql:
    first, text = sql.text.count("\n", 0, start), sql.text[start:end]
    return Sql(text, sql.lines[first : first + text.count("\n") + 1])


def steps_in(statements: Iterable[Statement]) -> list[Segment]:
    return [step for statement in statements for step in statement.steps]


def makes_temporary(step: Segment) -> bool:
    return step.verb == "CREATE" and bool({"TEMP", "TEMPORARY"} & set(step.head))


def defines_procedure(steps: Iterable[Segment]) -> bool:
    return any(token.key == "CREATE" for step in steps for token in step.control)


def reads_rows(step: Segment) -> bool:
    # A temporary function reads its tables when the script calls it.
    defines = {"VIEW", "FUNCTION", "PROCEDURE"} & set(step.head) and not makes_temporary(step)
    return step.verb not in _READING_NO_ROWS and not defines


def open_transaction(statements: Sequence[Statement]) -> int | None:
    """The index of the statement that begins a transaction which these may leave open."""
    begun = None
    for index, statement in enumerate(statements):
        for step in statement.steps:
            if step.verb == "BEGIN":
                begun = index
            elif step.verb == "COMMIT" or (step.verb == "ROLLBACK" and not step.in_block):
                begun = None
    return begun


def variables_set(step: Segment) -> tuple[list[str], list[Token]]:
    """The variables of a DECLARE, a SET or an EXECUTE's INTO, and the tokens of their value."""
    tokens, end = step.tokens, find(step.tokens, 1, "DEFAULT", "=")
    names, value = tokens[:end], tokens[end + 1 :]
    if step.verb == "EXECUTE":
        into = find(tokens, 0, "INTO")
        names, value = tokens[into : find(tokens, into, "USING")], tokens[2:into]
    elif step.verb not in ("DECLARE", "SET"):
        return [], []
    # What follows the names of a DECLARE is their type.
    last = 1 + (key_at(names, 1) == "(")
    while key_at(names, last + 1) == ",":
        last += 2
    return [token.parts[0] for token in names[1 : last + 1] if token.kind == "path"], value


def only_fills_variables(statement: Statement) -> bool:
    """As `EXECUTE IMMEDIATE 'SELECT ...' INTO x` does, which can run only that one query."""
    step, *others = statement.steps
    names, sql = variables_set(step)
    if others or step.control or step.verb != "EXECUTE" or not (names and sql):
        return False
    return bool(_DYNAMIC_QUERY.match(sql[2 * (sql[0].key in ("FORMAT", "CONCAT"))].text))


def recursive_clause(query: Statement) -> tuple[int, int] | None:
    """Return where the query's leading `WITH RECURSIVE` clause lies in its text."""
    tokens, first = query.tokens, 0
    # An `incremental_where` block puts the query in a subquery of its own.
    while key_at(tokens, first) in ("SELECT", "*", "FROM", "("):
        first += 1
    if (key_at(tokens, first), key_at(tokens, first + 1)) != ("WITH", "RECURSIVE"):
        return None
    last = first
    while last == first or key_at(tokens, last + 1) == ",":
        last = find(tokens, find(tokens, last + 1, "AS") + 2, ")")
    if last >= len(tokens):
        return None
    return tokens[first].start - query.offset, tokens[last].end - query.offset
