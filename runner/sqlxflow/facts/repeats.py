"""Which statements of a script may commit twice and leave the same rows as once."""

from collections.abc import Iterable, Sequence

from sqlxflow.facts.statements import (
    QUERIES,
    Statement,
    defines_procedure,
    makes_temporary,
    steps_in,
)
from sqlxflow.facts.tokens import opening
from sqlxflow.googlesql.lexer import Token, find, key_at
from sqlxflow.googlesql.splitter import Segment, table_key

_READING = QUERIES | {"ASSERT"}
_SCRIPTING = frozenset(
    {"", "DECLARE", "SET", "RAISE", "RETURN", "BREAK", "LEAVE", "CONTINUE", "ITERATE"}
)
TRANSACTIONS = frozenset({"BEGIN", "COMMIT", "ROLLBACK"})
_ADDING = frozenset({"INSERT", "UPDATE", "MERGE", "LOAD"})
_OVERWRITING = frozenset({"CREATE", "DROP", "DELETE", "TRUNCATE"})
WRITING = _ADDING | _OVERWRITING | {"ALTER"}
_OUTSIDE_TRANSACTIONS = frozenset({"CREATE", "DROP", "ALTER", "LOAD", "GRANT", "REVOKE", "EXPORT"})


class History:
    """What a script has done so far. Tables are known by `table_key`.

    Adding to a table or changing its rows can be repeated only if the script first emptied it.
    Overwriting a table can be repeated unless the script has read it, since the second try
    would then read something else. What is not understood cannot be repeated.
    """

    def __init__(self) -> None:
        self._temporary: set[str] = set()
        self._read: set[str] = set()
        # Those read for more than a high-water mark.
        self._drawn_on: set[str] = set()
        self._emptied: set[str] = set()

    def reads(self, tokens: Sequence[Token]) -> None:
        for index, token in enumerate(tokens):
            if token.kind == "path" and "." in token.text:
                table = table_key(token)
                self._read.add(table)
                if table not in self._drawn_on and not _is_high_water_mark(tokens, index):
                    self._drawn_on.add(table)

    def has_read(self, table: str) -> bool:
        return table in self._read

    def has_drawn_on(self, table: str) -> bool:
        return table in self._drawn_on

    def has_emptied(self, table: str) -> bool:
        return table in self._emptied

    def empties(self, table: str) -> None:
        if table not in self._read:
            self._emptied.add(table)

    def changes_nothing(self, step: Segment) -> bool:
        """Tell whether all that a step does ends with the script."""
        if step.verb not in WRITING:
            return step.verb in _READING or step.verb in _SCRIPTING
        if makes_temporary(step):
            self._temporary.add(step.target)
            return True
        # A dataset or an index may have the name of a temporary table.
        on_table = step.verb not in ("CREATE", "DROP", "ALTER") or "TABLE" in step.head
        return on_table and (step.target in self._temporary or step.target.startswith("_session."))

    def ends_transaction(self, step: Segment) -> bool:
        """Tell whether a step cannot stand inside a transaction that is to go on."""
        is_ddl = not self.changes_nothing(step) and step.verb in _OUTSIDE_TRANSACTIONS
        return is_ddl or step.verb in ("BEGIN", "COMMIT", "RETURN")

    def repeatable(self, step: Segment) -> bool:
        """Take in the script's next step, and tell whether it may commit twice."""
        if step.verb in TRANSACTIONS or step.verb in ("GRANT", "REVOKE"):
            return True
        self.reads(step.control)
        self.reads(step.tokens[step.after_target if step.verb in WRITING else 0 :])
        if self.changes_nothing(step):
            return True
        if step.verb not in WRITING:
            return False
        rest = [token.key for token in step.tokens[step.after_target :]]
        if step.verb == "ALTER":
            return "RENAME" not in rest
        if step.verb == "CREATE" and "REPLACE" not in step.head:
            return True
        if step.verb in _ADDING and "OVERWRITE" not in step.head:
            return self.has_emptied(step.target)
        if not step.in_block and (step.verb in ("CREATE", "DROP", "TRUNCATE") or _all_rows(rest)):
            self.empties(step.target)
        return self.has_emptied(step.target) or not self.has_read(step.target)


def temporary(statements: Iterable[Statement]) -> list[Statement]:
    """Pick what sets up variables, temporary functions and temporary tables, and nothing else."""
    history = History()
    return [
        statement
        for statement in statements
        if all([history.changes_nothing(step) for step in statement.steps])  # noqa: C419
        and statement.closed
        and _sets_up(statement)
        and not defines_procedure(statement.steps)
    ]


def redefined(statements: Iterable[Statement]) -> set[str]:
    """Return the permanent things that these define or alter, and the procedures that they call."""
    history = History()
    return {
        step.target
        for step in steps_in(statements)
        if not history.changes_nothing(step)
        and step.verb in ("CREATE", "ALTER", "LOAD", "CALL", "EXECUTE")
    }


def replaces(statements: Iterable[Statement], table: str) -> bool:
    return any(
        (step.verb == "DROP" or "REPLACE" in step.head) and step.target == table
        for step in steps_in(statements)
    )


def _sets_up(statement: Statement) -> bool:
    """A guard that ends the script is left to the real run."""
    return bool(statement.verbs & {"DECLARE", "SET", *WRITING}) and "RETURN" not in statement.verbs


def _all_rows(condition: list[str]) -> bool:
    return condition in (["WHERE", "TRUE"], ["WHERE", "1", "=", "1"])


def _is_high_water_mark(tokens: Sequence[Token], index: int) -> bool:
    """Tell whether a table stands in `(SELECT ... MAX(...) ... FROM table ...)`, one row."""
    if key_at(tokens, index - 1) != "FROM":
        return False
    start = opening(tokens, index) + 1
    if not start or key_at(tokens, start) != "SELECT":
        return False
    words = {token.key for token in tokens[start : find(tokens, start, ")")]}
    return "MAX" in words and not words & {"GROUP", "JOIN", "OVER", "UNION", "SUM", "COUNT"}
