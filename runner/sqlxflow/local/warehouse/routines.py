"""CREATE of functions and procedures, which are kept as text."""

from contextlib import suppress

from sqlxflow.compiler.manifest import Target
from sqlxflow.googlesql.analyzer.catalog import Function
from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.googlesql.scripts.ddl import CreateRoutine
from sqlxflow.googlesql.scripts.javascript import spelled
from sqlxflow.local.warehouse.entries import EntryKey, RoutineEntry
from sqlxflow.local.warehouse.scope import StatementCatalog
from sqlxflow.local.warehouse.session import Session


def create_routine(create: CreateRoutine, session: Session) -> None:
    if create.head.temporary and create.function:
        _define_temporary(create, session, create.function)
        return
    key = EntryKey("routine", session.qualify(create.head.path, "Routine"))
    if create.head.goes_ahead(session.transaction.get(key), f"Routine {key.target}"):
        session.define(key)
        session.transaction.put(key, RoutineEntry(create.text))
        if isinstance(create.function, Unsupported):
            session.notice(f"Defined, but cannot be called locally: {create.function.construct}.")
        elif create.function and all(type_ for _, type_ in create.function.parameters):
            _check(create, session, key.target, create.function)


def _check(create: CreateRoutine, session: Session, target: Target, function: Function) -> None:
    """Translate a call, as a view would make it, to find the errors of the body."""
    arguments = ", ".join(f"CAST(NULL AS {spelled(t)})" for _, t in function.parameters if t)
    place = "* FROM" if create.head.kind == "TABLE FUNCTION" else ""
    try:
        # What is rejected for NULL may yet run with a constant.
        with suppress(Unsupported):
            StatementCatalog(session).view(
                Target("", "", ""), f"SELECT {place} {target.sql}({arguments})", ()
            )
    except Invalid as error:
        raise Invalid(f"{error}; in the body of {target}") from None


def _define_temporary(
    create: CreateRoutine, session: Session, function: Function | Unsupported
) -> None:
    if len(create.head.path) > 1:
        raise Invalid("Temporary functions may not be qualified")
    name = create.head.path[0]
    if create.head.goes_ahead(session.functions.get(name.lower()), f"Function {name}"):
        session.functions[name.lower()] = function
