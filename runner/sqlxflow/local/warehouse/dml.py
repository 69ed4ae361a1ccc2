"""Queries, and the statements that change rows."""

from sqlglot import exp

from sqlxflow.compiler.manifest import Target
from sqlxflow.googlesql.analyzer.translate import translate
from sqlxflow.googlesql.errors import Invalid
from sqlxflow.googlesql.scripts.statements import Change, Query, Truncate
from sqlxflow.googlesql.syntax import table_path
from sqlxflow.googlesql.types import INT64, Field, to_column
from sqlxflow.local.warehouse import storage
from sqlxflow.local.warehouse.engine import printable
from sqlxflow.local.warehouse.entries import EntryKey, TableEntry, held_as
from sqlxflow.local.warehouse.scope import ROW_ID, StatementCatalog
from sqlxflow.local.warehouse.session import Session
from sqlxflow.metadata import Column
from sqlxflow.ports import NOTICE_COLUMN


def run_query(query: Query, session: Session) -> None:
    sql, columns = translate_query(query, session)
    if session.dry:
        session.transaction.columns(sql)
    elif session.keeps_rows:
        names = [column.name for column in columns]
        rows = session.transaction.fetch(printable(storage.as_stored(sql, columns, {}), columns))
        session.rows = [dict(zip(names, row, strict=True)) for row in rows]
    elif [column.name for column in columns] == [NOTICE_COLUMN]:
        for (text,) in session.transaction.fetch(sql):
            session.notice(str(text))
    else:
        # Every value is computed, since any may raise an error, and none is fetched.
        stored = storage.as_stored(sql, columns, {})
        session.transaction.fetch(f"SELECT max(hash(COLUMNS(*))) FROM ({stored})")


def translate_query(query: Query, session: Session) -> tuple[str, tuple[Column, ...]]:
    sql, fields = session.translate(query.code)
    names = [field.name for field in fields]
    if not all(names) or len({name.lower() for name in names}) < len(names):
        names = [name for name, _ in session.transaction.columns(sql)]
    named = (Field(name, field.type) for name, field in zip(names, fields, strict=True))
    return sql, tuple(map(to_column, named))


def change_rows(change: Change, session: Session) -> None:
    tree = change.code.tree
    table = _target_of(tree)
    target = session.resolve(table_path(table))
    entry = _writable(session, target)
    if isinstance(tree, exp.Merge):
        _state_equalities(tree)
    sql, _ = session.translate(change.code)
    if session.dry:
        session.transaction.fetch(f"EXPLAIN {sql}")
        return
    if duplicates := _duplicate_matches(tree, table):
        with change.code.located():
            check, _ = translate(duplicates, StatementCatalog(session, row_ids_of=target))
        if session.transaction.fetch(check):
            raise Invalid("UPDATE/MERGE must match at most one source row for each target row")
    session.transaction.claim(EntryKey("table", target), appending=isinstance(tree, exp.Insert))
    [(count,)] = session.transaction.fetch(sql)
    if count and not isinstance(tree, exp.Delete):
        storage.conform(session.transaction, target, entry)
    _record(session, target, count)


def truncate(statement: Truncate, session: Session) -> None:
    target = session.resolve(statement.path)
    _writable(session, target)
    if not session.dry:
        session.transaction.claim(EntryKey("table", target))
        _record(session, target, session.transaction.fetch(f"TRUNCATE {held_as(target)}")[0][0])


def _target_of(tree: exp.Expr) -> exp.Table:
    target = tree.this or next(iter(tree.args.get("tables") or ()), None)
    target = target.this if isinstance(target, exp.Schema) else target
    if not isinstance(target, exp.Table):
        raise Invalid("Syntax error: Expected the name of a table")
    return target


def _writable(session: Session, target: Target) -> TableEntry:
    entry = session.require(target)
    if entry.table.kind != "table":
        kind = entry.table.kind.replace("_", " ")
        raise Invalid(f"DML cannot change {target}, which is a {kind}")
    return entry


def _record(session: Session, target: Target, count: int) -> None:
    session.system["@@row_count"] = count, INT64
    session.changed(target, count)


def _state_equalities(merge: exp.Merge) -> None:
    """Add `a IS NOT DISTINCT FROM b` beside `a = b OR (a IS NULL AND b IS NULL)`, which implies it.

    With the OR alone, DuckDB compares every row with every other.
    """
    # A loop runs one statement many times.
    if merge.meta.get("stated"):
        return
    on, merge.meta["stated"] = merge.args["on"], True
    terms = [each.unnest() for each in (on.flatten() if isinstance(on, exp.And) else [on])]
    for term in (each for each in terms if isinstance(each, exp.Or)):
        equal, nulls = term.left.unnest(), term.right.unnest()
        if isinstance(equal, exp.EQ) and all(f.key == "cast" for f in equal.find_all(exp.Func)):
            left, right = equal.left.copy(), equal.right.copy()
            both = exp.And(this=left.is_(exp.null()), expression=right.is_(exp.null()))
            implied = exp.NullSafeEQ(this=left, expression=right)
            if nulls.sql() == both.sql():
                merge.set("on", exp.And(this=implied, expression=exp.Paren(this=merge.args["on"])))


def _duplicate_matches(tree: exp.Expr, table: exp.Table) -> exp.Select | None:
    """Return a query for a row that two source rows would change. DuckDB would pick one."""
    if isinstance(tree, exp.Update) and (from_ := tree.args.get("from_")):
        source, conditions = from_.this.copy(), [tree.args["where"].this]
    elif isinstance(tree, exp.Merge):
        matched = [when for when in tree.args["whens"].expressions if when.args["matched"]]
        if not any(isinstance(when.args["then"], exp.Update) for when in matched):
            return None
        applies = exp.or_(*(when.args.get("condition") or exp.true() for when in matched))
        source, conditions = tree.args["using"].copy(), [tree.args["on"], applies]
    else:
        return None
    joins = source.args.pop("joins", None) or []
    row = exp.column(ROW_ID.name, table.alias_or_name)
    count = exp.Anonymous(this="COUNT", expressions=[row.copy()])
    return exp.Select(
        expressions=[row.copy()],
        from_=exp.From(this=source),
        joins=[*joins, exp.Join(this=table.copy(), kind="INNER", on=conditions[0].copy())],
        where=exp.Where(this=conditions[1]) if conditions[1:] else None,
        group=exp.Group(expressions=[row]),
        having=exp.Having(this=count > 1),
        limit=exp.Limit(expression=exp.Literal.number(1)),
    )
