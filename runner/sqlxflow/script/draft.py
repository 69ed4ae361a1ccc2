"""A script in the making: its lines, where each came from, and what must not commit twice."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from sqlxflow.causes import Cause
from sqlxflow.compiler.checks import literal
from sqlxflow.compiler.errors import Diagnostic
from sqlxflow.compiler.manifest import Action, Manifest, Sql, Statements
from sqlxflow.facts.project import Facts
from sqlxflow.facts.repeats import History, temporary
from sqlxflow.facts.statements import Statement, Unrunnable, open_transaction, split
from sqlxflow.facts.tokens import tokenize
from sqlxflow.metadata import Access, MetadataPatch, Swap
from sqlxflow.script.layout import Piece, at_line, indented, joined, listed, wrapped
from sqlxflow.script.script import Script

if TYPE_CHECKING:
    from sqlxflow.script.computed_sql import ComputedSql

# The temporary table that holds the query's rows, where one statement cannot do.
STAGED = "sqlxflow_rows"
# The comment above the user's query, where it lies within one of ours.
MARK = "Your query:"


def after_setup(setup: Iterable[Statement], statement: Sql) -> Sql:
    """Put a statement after those that define its variables and temporary functions."""
    return joined([*(_terminated(each.sql) for each in setup), statement], 0)


class Draft:
    def __init__(self, action: Action, manifest: Manifest, statements: Statements) -> None:
        self.action, self.settings = action, manifest.settings_for(action)
        self.table = action.target.key
        self.manifest, self.history = manifest, History()
        self.access = Access()
        # What `assert_before_write` tests.
        guards = (manifest.actions[name] for name in action.asserted_first)
        self.assertions = [
            (each.check, manifest.settings_for(each)) for each in guards if each.check
        ]
        # Whether no value from the rows may be shown or copied.
        self.hides_values = False
        # An append leaves out the rows whose values in these columns the table has.
        self.only_new: list[str] = []
        # Of an overwrite: the project with the views and routines of others that it reads, and
        # the statements that report where its bounds stand.
        self.upstream: Facts | None = None
        self.reports: list[str] = []
        self.effect = "run"
        self.notices: list[str] = []
        self.patch_before: MetadataPatch | None = None
        self.patch_after: MetadataPatch | None = None
        self.swap: Swap | None = None
        # The statement that a dry run checks, where that is more than the query.
        self.trial: Sql | None = None
        # The query within our checks of its rows, if a build has any.
        self.checked: Sql | None = None
        self._reservation = action.reservation or manifest.project_config.get("defaultReservation")
        self._source = manifest.sources.get(action.file, "")
        self._written: list[Sql] = []
        self._rows = 0
        self._unrepeatable: list[tuple[int, int]] = []
        self._guards: dict[str, Cause] = {}
        self._may_declare, self._open_blocks, self._depth = True, 0, 0

        self.before = split((*statements.pre_operations, *statements.operations), action.file)
        self._body = split([statements.query] if statements.query else [], action.file)
        self.after = self._body[1:] + split(statements.post_operations, action.file)
        self._check_committed()
        # The query of a built-in assertion is ours.
        own = "" if action.check or not self._body else self._body[0].sql.text
        self._verbatim = {row.strip(" ;") for row in own.split("\n")}

    @property
    def query(self) -> Statement:
        if not self._body:
            raise self.rejection("The query is empty.")
        first = self._body[0]
        # Only in a plain CREATE can further statements follow without being lost in a subquery.
        several = len(self._body) > 1 and self.action.kind == "incremental"
        if several or first.tokens[0].key in ("DECLARE", "SET", "CREATE"):
            raise self.rejection(
                "The body must be one query. Move other statements to pre_operations or "
                'post_operations, or use type: "operations".',
                first.line,
            )
        return first

    @property
    def rows(self) -> Sql:
        """What a table is built from."""
        return self.checked or self.query.sql

    @property
    def setup(self) -> list[Statement]:
        return temporary(self.before)

    def redone(self, action: Action, statements: Statements) -> "Draft":
        """Go on with other statements in place of its own, none of which is written yet."""
        other = Draft(action, self.manifest, statements)
        other.hides_values, other._guards = self.hides_values, self._guards
        other._written, other._rows, other._may_declare = (
            self._written,
            self._rows,
            self._may_declare,
        )
        return other

    def rejection(self, why: str | Cause, line: int = 0) -> Unrunnable:
        found = Diagnostic(str(why), self.action.file, line or self.action.line)
        return Unrunnable(found, None if isinstance(why, str) else why)

    def _check_committed(self) -> None:
        """BigQuery rolls back a transaction that a script leaves open, and reports success."""
        statements = [*self.before, *self.after]
        begun = open_transaction(statements)
        if begun is not None and not any("ROLLBACK" in each.verbs for each in statements[begun:]):
            why = "This transaction is never committed, so its changes would be lost. Add COMMIT."
            raise self.rejection(why, statements[begun].line)

    def line_of(self, key: str) -> int:
        """Return the line where the action's config sets a key, or else its first line."""
        if self.action.file.endswith(".sqlx"):
            for number, text in enumerate(self._source.split("\n"), 1):
                if number >= self.action.line and re.search(rf"\b{key}[\"']?\s*:", text):
                    return number
        return self.action.line

    def write(self, *pieces: Piece, why: str = "", line: int = 0, repeatable: bool = True) -> Sql:
        """Add one statement of ours, below a comment that says `why`."""
        statement = joined(pieces, line or self.action.line)
        first = self._lay_out(_terminated(statement), why)
        if not repeatable:
            self._unrepeatable.append((first + bool(why), self._rows))
        return statement

    def write_first(self, text: str, why: str) -> None:
        """Add one statement before all that is written, but for the variables at the top."""
        statement = joined([f"-- {why}", f"{text};"], self.action.line)
        self._written.insert(len(list(takewhile(_sets_variable, self._written))), statement)
        more = len(statement.lines)
        self._unrepeatable = [(first + more, last + more) for first, last in self._unrepeatable]
        self._rows += more

    def stage(self, rows: Sql, line: int = 0) -> None:
        why = "Run the query once, and keep its rows for the statements below."
        self.write(f"CREATE TEMP TABLE {STAGED} AS", rows, why=why, line=line)

    def unstage(self) -> None:
        self.write(f"DROP TABLE {STAGED}", why="The staged rows are no longer needed.")

    def alter(self, changes: Iterable[str], why: str, line: int = 0) -> None:
        # One statement, as BigQuery allows a table five changes in ten seconds.
        if changes := list(changes):
            head = f"ALTER TABLE {self.action.target.sql} "
            self.write(listed(head, changes), why=why, line=line)

    @contextmanager
    def block(self, head: str, end: str, why: str = "", line: int = 0) -> Iterator[None]:
        """Indent what is written inside, between `IF x THEN` and `END IF` or the like."""
        self._lay_out(at_line(head, line or self.action.line), why)
        self._depth += 1
        yield
        self._depth -= 1
        self.write(end)

    def branch(self, head: str, line: int = 0) -> None:
        """Begin the next part of a block, such as `ELSE`."""
        self._lay_out(at_line(head, line or self.action.line), "", outdent=1)

    def guard(self, text: str, cause: Cause, value: str) -> str:
        """Return the message for an `ERROR()` or a `RAISE`: a few words, and the SQL `value`.

        A job that fails with it gets `cause`, with the value in its field `value`.
        """
        start = f"sqlxflow: {text}: "
        self._guards[start] = cause
        return f"{literal(start)} || {value}"

    def label(self, labels: dict[str, str]) -> None:
        """Give the table these, once it is loaded."""
        self.action = replace(self.action, labels=self.action.labels | labels)

    def patch_first(self, **changes: Any) -> None:
        self.patch_before = replace(self.patch_before or MetadataPatch(), **changes)

    @contextmanager
    def declaring(self, *declarations: Sql) -> Iterator[None]:
        """Hold variables of ours for a while. Only the start of a block can declare any."""
        with self.block("BEGIN", "END") if declarations else nullcontext():
            for declaration in declarations:
                self.write(declaration)
            yield

    @contextmanager
    def between_operations(self, start: int | None = None, stop: int = 0) -> Iterator[None]:
        """Put the user's pre-operations and post-operations around what is written inside.

        Those from `start` and up to `stop` are left for the caller to write.
        """
        if self._reservation:
            self.write(f"SET @@reservation = {literal(self._reservation)}", why="Choose the slots.")
        self.operate(self.before[:start], then_query=start is None)
        yield
        self.operate(self.after[stop:])
        for _ in range(self._open_blocks):
            self.write("END")

    def script(self) -> Script:
        # Every attempt is a job, and a job needs a statement.
        idle = at_line("SELECT 'nothing to do' AS outcome;", self.action.line)
        whole = joined(self._written or [idle], 0)
        return Script(
            text=whole.text,
            lines=whole.lines,
            effect=self.effect,
            unrepeatable=tuple(self._unrepeatable),
            patch_before=self.patch_before,
            patch_after=self.patch_after,
            swap=self.swap,
            notices=tuple(self.notices),
            guards=self._guards,
            warns=self.effect == "check" and self.settings.severity == "warn",
        )

    def operate(self, statements: list[Statement], then_query: bool = False) -> None:
        for statement in (each for given in statements for each in self._guarded(given)):
            declares = statement.tokens[0].key == "DECLARE"
            if declares and not self._may_declare:
                self._append(at_line("BEGIN", statement.line))
                self._open_blocks += 1
            self._may_declare = declares
            first = self._append(_terminated(statement.sql))
            for step in statement.steps:
                if not self.history.repeatable(step):
                    top, bottom = step.tokens[0].start, step.tokens[-1].end
                    rows = first + statement.row_at(top), first + statement.row_at(bottom)
                    self._unrepeatable.append(rows)
        for report in self.reports if then_query else ():
            self.write(report, why="Report where this bound stands, for the next load's guard.")
        if then_query and self._body:
            self.history.reads(self.query.tokens)

    def _guarded(self, statement: Statement) -> list[Statement]:
        return (
            self._computed.guarded(statement, self.action.file) if self._computed else [statement]
        )

    @cached_property
    def _computed(self) -> "ComputedSql | None":
        if not any("EXECUTE" in each.verbs for each in (*self.before, *self.after)):
            return None
        # Few actions have dynamic SQL, so the functions load this only when they need it.
        from sqlxflow.script.computed_sql import ComputedSql

        return ComputedSql(self.manifest, self.guard)

    def _lay_out(self, sql: Sql, why: str, outdent: int = 0) -> int:
        self._may_declare = False
        whole = joined([why and f"-- {why}", sql], sql.lines[0])
        return self._append(wrapped(indented(whole, self._depth - outdent), self._verbatim))

    def _append(self, sql: Sql) -> int:
        """Return the line of the script where the text starts."""
        self._written.append(sql)
        self._rows += len(sql.lines)
        return self._rows - len(sql.lines) + 1


def _sets_variable(sql: Sql) -> bool:
    return any(token.key in ("DECLARE", "SET") for token in tokenize(sql.text)[:1])


def _terminated(sql: Sql) -> Sql:
    return Sql(sql.text + ";", sql.lines)
