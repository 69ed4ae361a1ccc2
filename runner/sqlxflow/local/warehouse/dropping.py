"""DROP of tables, views, routines and datasets."""

from sqlxflow.googlesql.errors import Invalid
from sqlxflow.googlesql.scripts.ddl import KINDS, Drop
from sqlxflow.local.warehouse import storage
from sqlxflow.local.warehouse.entries import SESSION, EntryKey, dataset_key
from sqlxflow.local.warehouse.session import Session


def drop(statement: Drop, session: Session) -> None:
    if (
        statement.kind == "FUNCTION"
        and (name := ".".join(statement.path).lower()) in session.functions
    ):
        del session.functions[name]
        return
    key = _key(statement, session)
    if not session.transaction.get(key):
        if statement.if_exists:
            return
        raise Invalid(f"Not found: {statement.kind.capitalize()} {'.'.join(statement.path)}")
    if key.space == "table":
        check_kind(session, key, statement.kind)
    inside = []
    if key.space == "dataset":
        inside = [k for k in session.transaction.permanent() if k != key == dataset_key(k.target)]
    if inside and not statement.cascade:
        raise Invalid(f"Dataset {key.target} is still in use")
    for doomed in (*inside, key):
        session.define(doomed)
        if doomed.space == "table":
            storage.drop(session.transaction, doomed.target)
        else:
            session.transaction.put(doomed, None)


def _key(statement: Drop, session: Session) -> EntryKey:
    if statement.kind == "SCHEMA":
        return EntryKey("dataset", session.dataset(statement.path))
    if statement.kind not in KINDS:
        return EntryKey("routine", session.qualify(statement.path, "Routine"))
    if len(statement.path) == 1 and not session.system["@@dataset_id"][0]:
        return EntryKey("table", session.resolve((SESSION, *statement.path)))
    return EntryKey("table", session.resolve(statement.path))


def check_kind(session: Session, key: EntryKey, kind: str) -> None:
    entry = session.transaction.table(key.target)
    # BigQuery takes TABLE for an external table too.
    if entry and entry.table.kind not in (KINDS[kind], "external" if kind == "TABLE" else ""):
        found = entry.table.kind.replace("_", " ")
        raise Invalid(f"{key.target} is a {found}, but a {kind.lower()} was expected")
