"""Checks one action, or one unit test."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace
from sqlglot import exp

from sqlxflow.check import config, definitions, stored
from sqlxflow.check.names import Names
from sqlxflow.check.results import OPEN, Fields, Outcome
from sqlxflow.check.scripts import Script
from sqlxflow.compiler.errors import Diagnostic
from sqlxflow.compiler.manifest import Action, Manifest, Sql, Statements, UnitTest
from sqlxflow.facts.statements import Statement, Unrunnable, split
from sqlxflow.facts.tokens import tokenize
from sqlxflow.googlesql.analyzer.scope import Named, rest_of
from sqlxflow.googlesql.errors import Invalid
from sqlxflow.googlesql.syntax import line_of, parse
from sqlxflow.googlesql.types import is_open
from sqlxflow.ports import PermanentError

if TYPE_CHECKING:
    from sqlxflow.check.walk import Walk

# BigQuery's limit. It bounds memory too: dense SQL takes some hundred bytes for each character.
_LONGEST_SQL = 1024 * 1024
_ADDS_COLUMNS = re.compile(r"\b(?:ADD|RENAME)\s+COLUMN\b", re.IGNORECASE)
_NOT_A_QUERY = (
    "The body must be one query. Move other statements to pre_operations or post_operations, "
    'or use type: "operations".'
)


def check_action(action: Action, manifest: Manifest, project: "Walk") -> Outcome:
    outcome = Outcome()
    if action.errors:
        return Outcome(gaps=[action.errors[0]], tables={action.name: OPEN})
    for branch in action.branches:
        if refusal := _too_long(action, branch.in_order):
            return refusal
    source = manifest.sources.get(action.file, "")
    first = _Branch(action, Names(project, manifest.project, outcome))
    # Until its first build, nothing is known of what stands under the action's own name.
    if action.kind != "operations":
        first.names.tables[action.name] = OPEN
        first.script.unbuilt = action.name
    first.check(action.statements)
    outcome.tables = first.names.tables
    fields = outcome.tables.get(action.name, OPEN)
    if action.incremental and (
        action.incremental != action.statements or action.name in outcome.reads
    ):
        later = _Branch(action, Names(project, manifest.project, outcome))
        later.names.tables[action.name] = fields
        later.check(action.incremental, keeps_table=True)
        if later.columns is not None:
            found = config.load_errors(action, fields, definitions.usable(later.columns))
            outcome.diagnostics += (Diagnostic(text, action.file, later.line) for text in found)
    if action.check:
        outcome.diagnostics = [
            replace(found, message=f"In the config's assertions: {found.message}")
            for found in outcome.diagnostics
        ]
    outcome.diagnostics += config.check(action, source, first.fields or fields, fields)
    return outcome


def unchecked(subject: Action | UnitTest, reason: str) -> Outcome:
    """Return an error for what was not read at all. Its readers may name any column."""
    tables = {subject.name: OPEN} if isinstance(subject, Action) else {}
    return Outcome([Diagnostic(reason, subject.file, subject.line)], tables=tables, is_partial=True)


def _too_long(subject: Action | UnitTest, script: Sequence[Sql]) -> Outcome | None:
    length = sum(len(sql.text) for sql in script)
    text = f"This has SQL of {length:,} characters, and BigQuery takes {_LONGEST_SQL:,}."
    return unchecked(subject, text) if length > _LONGEST_SQL else None


def check_test(test: UnitTest, manifest: Manifest, project: "Walk") -> Outcome:
    # It loads all of script/, which a project with no tests can do without.
    from sqlxflow.unit_tests.inputs import gives_stored_rows, tested_statements

    outcome = Outcome()
    if test.errors or test.query is None or test.expected is None:
        return outcome
    if refusal := _too_long(test, (test.query, test.expected)):
        return refusal
    action = manifest.actions[test.action]
    names = Names(project, manifest.project, outcome)
    tested = _Branch(action, names, is_table=False)
    tested.check(tested_statements(test, manifest))
    # The action is sound, or its test would not be checked. So the inputs are at fault.
    outcome.diagnostics = [
        Diagnostic(
            f"With this test's inputs, {found.file}:{found.line} fails: {found.message}",
            test.file,
            test.line,
        )
        for found in outcome.errors
    ]
    if test.beyond_dataform:
        text = f"Dataform could not compile a project with this test: {test.beyond_dataform}."
        outcome.diagnostics.append(Diagnostic(text, test.file, test.line, severity="warning"))
    expected = _Branch(
        replace(action, file=test.file), Names(project, manifest.project, outcome), is_table=False
    )
    expected.check(Statements(test.expected))
    sides = [
        side.columns for side in (expected, tested) if side.columns and not is_open(side.columns)
    ]
    spelled = [", ".join(sorted(name.lower() for name, _ in side)) for side in sides]
    # A load gives the stored table's columns, and an empty expectation need not name them all.
    is_empty = [token.key for token in tokenize(test.expected.text)[-2:]] == ["LIMIT", "0"]
    if len(set(spelled)) > 1 and not (is_empty or gives_stored_rows(test)):
        text = f"The test expects the columns {spelled[0]}; the query has {spelled[1]}."
        outcome.diagnostics.append(Diagnostic(text, test.file, expected.line))
    return outcome


class _Branch:
    """One evaluation of a file: its first build, or what `incremental()` makes of it."""

    def __init__(self, action: Action, names: Names, is_table: bool = True) -> None:
        self.action, self.names, self._is_table = action, names, is_table
        self.script = Script(names, action.file, action.name)
        # Of the query, before any post-operation changes the table.
        self.columns: Sequence[Named] | None = None
        self.fields: Fields | None = None
        self.line = action.line
        self._tree: exp.Expr | None = None

    def check(self, statements: Statements, keeps_table: bool = False) -> None:
        script, file = self.script, self.action.file
        pieces = (*statements.pre_operations, *statements.operations)
        try:
            before, after = split(pieces, file), split(statements.post_operations, file)
            if not all(statement.closed for statement in before):
                self._check_as_one(statements, keeps_table)
                return
            script.check(before)
            if statements.query:
                after[:0] = self._query(statements.query)
                self._build(keeps_table)
            script.check(after)
            self.names.outcome.diagnostics += filter(None, [script.uncommitted])
        except Unrunnable as error:
            self.names.outcome.diagnostics.append(error.diagnostic)
            self.names.outcome.is_partial = True
            return
        texts = (sql.text for sql in (*pieces, *statements.post_operations))
        if script.is_dynamic and any(map(_ADDS_COLUMNS.search, texts)):
            for name, fields in self.names.tables.items():
                self.names.tables[name] = definitions.opened(fields)

    def _query(self, sql: Sql) -> list[Statement]:
        """Check the body's query, and return any statements that follow it there."""
        blank = len(sql.text) - len(sql.text.lstrip())
        self.line = sql.lines[sql.text.count("\n", 0, blank)] if sql.lines else self.line
        # Nearly every body is one valid query, which need not be read as a script first.
        with suppress(PermanentError):
            if isinstance(tree := parse(sql.text), exp.Query):
                self.columns = self.script.query(tree, sql)
                self._tree = tree
                return []
        statements = split([sql], self.action.file)
        self.script.results.clear()
        errors = len(self.names.outcome.errors)
        self.script.check(statements[:1])
        self.columns = next(iter(self.script.results.values()), None)
        if self.columns is None and len(self.names.outcome.errors) == errors:
            text = _NOT_A_QUERY if statements else "The query is empty."
            self.names.outcome.diagnostics.append(Diagnostic(text, self.action.file, self.line))
        return statements[1:]

    def _check_as_one(self, statements: Statements, keeps_table: bool) -> None:
        """Check a script with a block that one operation opens and a later one ends."""
        query = [statements.query] if statements.query else []
        pieces = (
            *statements.pre_operations,
            *statements.operations,
            *query,
            *statements.post_operations,
        )
        text = "\n;\n".join(sql.text for sql in pieces)
        lines = tuple(line for sql in pieces for line in (*sql.lines, sql.lines[-1]))
        self.script.check(split([Sql(text, lines)], self.action.file))
        for sql in query:
            results = self.script.results.items()
            self.columns = next((columns for text, columns in results if text in sql.text), None)
            self._build(keeps_table)

    def _build(self, keeps_table: bool) -> None:
        if not self._is_table:
            return
        columns, action = self.columns or [rest_of()], self.action
        # A built-in assertion is ours, and so are the names of its columns.
        for text in () if action.check else stored.column_errors(columns, keeps_table):
            self.names.outcome.diagnostics.append(Diagnostic(text, action.file, self.line))
        self.fields = definitions.usable(columns)
        self.script.unbuilt = ""
        if not keeps_table:
            self._check_storing()
            self.names.tables[action.name] = self.fields
        writes = self.names.outcome.writes.setdefault(action.name, [])
        writes += definitions.writes_of(columns)

    def _check_storing(self) -> None:
        """Hold the query to the CREATE statement that it becomes a part of."""
        action, names, tree = self.action, self.names, self._tree
        if tree is None or action.statements.query is None:
            return
        self.script.lines = action.statements.query.lines
        if (action.partition_by or action.cluster_by) and (order := stored.final_order(tree)):
            self.script.report(Invalid(stored.SORTED), line_of(order) or 1)
        if action.kind == "view" and (names.temporary_tables or names.temporary_functions):
            for node in stored.temporaries(tree, names.temporary_tables, names.temporary_functions):
                what = "table" if isinstance(node, exp.Table) else "function"
                text = f"A view cannot use the temporary {what} {node.name}"
                self.script.report(Invalid(text), line_of(node) or 1)
