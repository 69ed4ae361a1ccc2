"""Runs one unit test, and compares its rows with the expected ones."""

import re
import time
from collections import Counter
from collections.abc import Hashable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import replace

from sqlxflow.compiler.errors import Diagnostic
from sqlxflow.compiler.manifest import Manifest, Sql, UnitTest
from sqlxflow.facts.statements import Statement, split
from sqlxflow.metadata import Column
from sqlxflow.ports import JobOutcome, Warehouse
from sqlxflow.script.clock import all_at_moment
from sqlxflow.script.draft import after_setup
from sqlxflow.script.layout import at_line
from sqlxflow.script.outcomes import with_cause
from sqlxflow.script.prepare import Unrunnable, located
from sqlxflow.unit_tests.inputs import gives_stored_rows, substituted, tested_query
from sqlxflow.unit_tests.loading import load_script
from sqlxflow.unit_tests.metadata import refuse_metadata, with_metadata

Row = dict[str, Any]
_UNNAMED = re.compile(r"f\d+_")


class UnitTestResult(NamedTuple):
    name: str
    passed: bool
    # Why the rows could not be compared.
    error: Diagnostic | None = None
    missing: Sequence[Row] = ()
    unexpected: Sequence[Row] = ()


def run_unit_test(
    test: UnitTest, manifest: Manifest, warehouse: Warehouse, moment: float | None = None
) -> UnitTestResult:
    """The query, its inputs and the expected rows all read one moment, which by default is now."""
    if test.errors or test.query is None or test.expected is None:
        error = test.errors[0] if test.errors else _error(test, "The test has no query.")
        return UnitTestResult(test.name, False, error)
    moment = time.time() if moment is None else moment
    if manifest.settings_for(manifest.actions[test.action]).clock == "warehouse":
        moment = None
    try:
        actual = _tested(test, manifest, warehouse, moment)
        expected = _Result(warehouse, _query([], test.expected, test.file), test.file, moment)
        # A query that is to give no rows need not spell out every column.
        fits = set(expected.columns) <= set(actual.columns)
        if expected.rows:
            fits = not actual.rows or expected.columns == actual.columns
        if not fits:
            wanted, found = ", ".join(expected.columns), ", ".join(actual.columns)
            text = f"It expects the columns {wanted}; the query has {found}."
            return UnitTestResult(test.name, False, _error(test, text))
    except Unrunnable as rejection:
        return UnitTestResult(test.name, False, _with_source_line(rejection.diagnostic, manifest))
    missing, unexpected = _surplus(expected.rows, actual.rows), _surplus(actual.rows, expected.rows)
    return UnitTestResult(test.name, not (missing or unexpected), None, missing, unexpected)


class _Result:
    def __init__(self, warehouse: Warehouse, sql: Sql, file: str, moment: float | None) -> None:
        sql = sql if moment is None else all_at_moment(sql, moment)
        self._warehouse, self._sql, self._file = warehouse, sql, file
        with located(sql, file):
            self.rows = warehouse.query(sql.text)

    @cached_property
    def columns(self) -> list[str]:
        if self.rows:
            return sorted(name.lower() for name in self.rows[0])
        with located(self._sql, self._file):
            names = (each.name.lower() for each in self._warehouse.describe_query(self._sql.text))
        return sorted(name for name in names if not _UNNAMED.fullmatch(name))


def _tested(
    test: UnitTest, manifest: Manifest, warehouse: Warehouse, moment: float | None
) -> _Result:

    def describe(given: str) -> tuple[Column, ...]:
        with located(sql := at_line(f"SELECT * FROM {given}", test.line), test.file):
            return warehouse.describe_query(sql.text)

    test, manifest = with_metadata(test, manifest, describe)
    action = manifest.actions[test.action]
    setup, query = tested_query(test, manifest)
    assert query
    try:
        refuse_metadata(query, action.file)
        if gives_stored_rows(test):
            return _loaded(test, manifest, warehouse, moment)
        sql = _query(setup.statements, substituted(query, test.inputs), action.file)
        return _Result(warehouse, sql, action.file, moment)
    except Unrunnable as rejection:
        if not setup.lacking:
            raise
        error, names = rejection.diagnostic, ", ".join(setup.lacking)
        hint = f"What pre_operations read from {names} was not set up, for lack of an input."
        raise Unrunnable(replace(error, message=f"{error.message}\n{hint}")) from rejection


def _loaded(
    test: UnitTest, manifest: Manifest, warehouse: Warehouse, moment: float | None
) -> _Result:
    sql, load = load_script(test, manifest, warehouse)
    try:
        return _Result(warehouse, sql, manifest.actions[test.action].file, moment)
    except Unrunnable as rejection:
        error = rejection.diagnostic
        said = with_cause(load, JobOutcome(error=error.message)).error
        raise Unrunnable(replace(error, message=said)) from rejection


def _error(test: UnitTest, message: str) -> Diagnostic:
    return Diagnostic(message, test.file, test.line)


def _with_source_line(error: Diagnostic, manifest: Manifest) -> Diagnostic:
    return replace(error, source_line=manifest.source_line(error.file, error.line))


def _query(setup: list[Statement], query: Sql, file: str) -> Sql:
    statements = split([query], file)
    if len(statements) != 1 or not statements[0].is_query:
        line = statements[-1].line if statements else 0
        raise Unrunnable(Diagnostic("A unit test runs one query and nothing else.", file, line))
    return after_setup(setup, statements[0].sql)


def _surplus(rows: list[Row], others: list[Row]) -> list[Row]:
    """Return the rows that are left when each of the others has cancelled one."""
    left, surplus = Counter(map(_comparable, others)), []
    for row in rows:
        left[key := _comparable(row)] -= 1
        if left[key] < 0:
            surplus.append(row)
    return surplus


def _comparable(value: Any) -> Hashable:
    """Numbers compare by value whatever their type, NaN equals itself, and TRUE is not 1."""
    if isinstance(value, dict):
        return frozenset((name.lower(), _comparable(field)) for name, field in value.items())
    if isinstance(value, list | tuple):
        return "array", *map(_comparable, value)
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        number = Decimal(str(value))
        return "number", None if number.is_nan() else number
    return "value", value
