"""Asking the warehouse for the columns of an action's query, before its script is written."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlxflow.compiler.errors import Diagnostic
from sqlxflow.compiler.manifest import Sql
from sqlxflow.facts.repeats import redefined
from sqlxflow.facts.statements import Statement, Unrunnable
from sqlxflow.facts.variables import without_variables
from sqlxflow.ports import JobOptions, PermanentError, Warehouse, limits_of
from sqlxflow.script import recursion
from sqlxflow.script.columns import Columns
from sqlxflow.script.draft import Draft, after_setup


@contextmanager
def located(sql: Sql, file: str) -> Iterator[None]:
    """Report the warehouse's rejection of some SQL at the line of the file that it came from."""
    try:
        yield
    except PermanentError as error:
        line = sql.lines[error.line - 1] if 0 < error.line <= len(sql.lines) else 0
        raise Unrunnable(Diagnostic(str(error), file, line)) from error


def free_columns(draft: Draft, warehouse: Warehouse) -> tuple[Columns | None, bool]:
    """Return the query's columns as far as dry runs tell them, and whether that is a guess."""
    if columns := _plain_columns(draft, draft.query, warehouse):
        return columns, bool(redefined(draft.before))
    query = without_variables(draft.query, draft.before)
    return query and _plain_columns(draft, query, warehouse), True


def query_columns(draft: Draft, warehouse: Warehouse, doubtful: bool) -> Columns:
    setup = draft.setup
    # Describing one statement is free, while a script has to be run.
    if setup and (columns := _plain_columns(draft, draft.query, warehouse)):
        return columns
    probe = after_setup(setup, _no_rows(draft.query))
    try:
        with located(probe, draft.action.file):
            return warehouse.describe_query(probe.text, _limits(draft))
    except Unrunnable as error:
        if not doubtful:
            raise
        hint = (
            "onSchemaChange reads the query's columns before pre_operations create anything "
            "permanent. If the query needs such a thing, make it TEMP or an action of its own."
        )
        raise draft.rejection(
            f"{error.diagnostic.message}\n{hint}", error.diagnostic.line
        ) from error


def _plain_columns(draft: Draft, query: Statement, warehouse: Warehouse) -> Columns | None:
    """Return the query's columns if it is valid without its pre-operations."""
    try:
        return warehouse.describe_query(_no_rows(query).text, _limits(draft))
    except PermanentError:
        return None


def _limits(draft: Draft) -> JobOptions:
    return limits_of(draft.settings, sqlxflow_action=draft.action.target.name)


def _no_rows(query: Statement) -> Sql:
    return recursion.selecting("SELECT *", query, [") LIMIT 0"])
