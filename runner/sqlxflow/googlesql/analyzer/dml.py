"""INSERT, UPDATE, DELETE and MERGE."""

from collections.abc import Sequence

from sqlglot import exp

from sqlxflow.googlesql.analyzer import expressions, queries, sources
from sqlxflow.googlesql.analyzer.coercion import coerce, distance
from sqlxflow.googlesql.analyzer.fragments import EMPTY, Fragment, compose, join
from sqlxflow.googlesql.analyzer.inspection import Write
from sqlxflow.googlesql.analyzer.scope import FromItem, Named, Scope, fields_of, members, nearest
from sqlxflow.googlesql.analyzer.values import Value, fail, fill, struct
from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.googlesql.syntax import line_of, only, path_of
from sqlxflow.googlesql.types import NULL, UNKNOWN, Field, is_open, quote

_WRITABLE_HIDDEN = "_PARTITIONTIME"
_DEFAULT = Value(Fragment("DEFAULT"), NULL)


def insert(node: exp.Insert, scope: Scope) -> Fragment:
    only(node, "this", "expression")
    listed = node.this.expressions if isinstance(node.this, exp.Schema) else []
    relation = scope.catalog.table(node.this.this if listed else node.this)
    fields = _listed(listed, relation.fields, relation.hidden)
    head = f"INSERT INTO {relation.sql} ({', '.join(quote(name) for name, _ in fields)})"
    if isinstance(node.expression, exp.Values):
        rows = (
            _row(_values(row.expressions, scope), fields, scope)
            for row in node.expression.expressions
        )
        return f"{head} VALUES " + join(", ", (compose("({})", row) for row in rows))
    if node.expression is None:
        raise Invalid("Syntax error: INSERT needs VALUES or a query", line_of(node))
    query = queries.flattened(queries.query_of(node.expression, scope))
    _row(query.columns, fields, scope)
    if scope.inspection:
        return EMPTY
    return compose("{} {}", head, queries.conform(query, [field.type for field in fields]).sql)


def delete(node: exp.Delete, scope: Scope) -> Fragment:
    only(node, "this", "tables", "where")
    target = sources.add_table(node.this or node.args["tables"][0], scope)
    return compose("DELETE FROM {} WHERE {}", target, _where(node, scope))


def update(node: exp.Update, scope: Scope) -> Fragment:
    only(node, "this", "expressions", "from_", "where")
    target = sources.add_table(node.this, scope)
    source = node.args.get("from_")
    joined = compose(" FROM {}", sources.from_clause(source.this, (), scope)) if source else ""
    changes = _assignments(node.expressions, scope)
    return compose("UPDATE {} SET {}{} WHERE {}", target, changes, joined, _where(node, scope))


def merge(node: exp.Merge, scope: Scope) -> Fragment:
    only(node, "this", "using", "on", "whens")
    target = sources.add_table(node.this, scope)
    width = len(scope.columns)
    source = sources.from_clause(node.args["using"], (), scope)
    on = expressions.condition_of(node.args["on"], scope, "MERGE's ON clause", "join")
    # A clause for rows that one side lacks sees only the other side.
    target_only, source_only = scope.beside(), scope.beside()
    target_only.add(scope.sources[0])
    source_only.sources, source_only.columns = scope.sources[1:], scope.columns[width:]
    table = scope.sources[0]
    sql = compose("MERGE INTO {} USING {} ON {}", target, source, on.sql)
    for when in node.args["whens"].expressions:
        if when.args.get("matched"):
            sql += " WHEN MATCHED" + _clause(when, table, scope)
        elif when.args.get("source"):
            sql += " WHEN NOT MATCHED BY SOURCE" + _clause(when, table, target_only)
        else:
            sql += " WHEN NOT MATCHED" + _clause(when, table, source_only)
    return sql


def _clause(when: exp.When, table: FromItem, scope: Scope) -> Fragment:
    condition, action = when.args.get("condition"), when.args["then"]
    sql = (
        " AND " + expressions.condition_of(condition, scope, "WHEN", "filter").sql
        if condition
        else EMPTY
    )
    if isinstance(action, exp.Update):
        only(action, "expressions")
        return compose("{} THEN UPDATE SET {}", sql, _assignments(action.expressions, scope))
    if not isinstance(action, exp.Insert):
        if action.name.upper() != "DELETE":
            raise Invalid("Syntax error: expected INSERT, UPDATE or DELETE", line_of(when))
        return compose("{} THEN DELETE", sql)
    listed, row = action.this.expressions if action.this else [], action.expression
    if not row and listed and isinstance(listed[0], exp.Anonymous):
        # With no list of columns, sqlglot takes VALUES (...) for a call.
        listed, row = [], listed[0]
    fields = _listed(listed, fields_of(table.columns), fields_of(table.hidden()))
    values = _values(row.expressions, scope) if row else scope.columns
    names = ", ".join(quote(name) for name, _ in fields)
    return compose("{} THEN INSERT ({}) VALUES ({})", sql, names, _row(values, fields, scope))


def _where(node: exp.Expr, scope: Scope) -> Fragment:
    if not node.args.get("where"):
        raise Invalid(f"{node.key.upper()} must have a WHERE clause", line_of(node))
    return expressions.condition_of(node.args["where"].this, scope, "WHERE clause", "filter").sql


def _listed(
    names: Sequence[exp.Expr], fields: Sequence[Field], hidden: Sequence[Field]
) -> Sequence[Field]:
    writable = [*fields, *(field for field in hidden if field.name == _WRITABLE_HIDDEN)]
    known = {field.name.lower(): field for field in writable}
    for name in names:
        if name.name.lower() in known:
            continue
        if not is_open(fields):
            message = f"Column {name.name} is not present in the table"
            raise Invalid(message + nearest(name.name, fields), line_of(name))
        known[name.name.lower()] = Field(name.name, UNKNOWN)
    return [known[name.name.lower()] for name in names] or fields


def _values(nodes: Sequence[exp.Expr], scope: Scope) -> list[Named]:
    return [Named("", _value(node, scope)) for node in nodes]


def _value(node: exp.Expr, scope: Scope) -> Value:
    if isinstance(node, exp.Var | exp.Column) and node.sql().upper() == "DEFAULT":
        return _DEFAULT
    return expressions.value_of(node, scope)


def _row(columns: Sequence[Named], fields: Sequence[Field], scope: Scope) -> Fragment:
    if is_open([*columns, *fields]):
        # Positions are unknown, but such a row is seldom meant to change its columns' names.
        for name, value in columns:
            _record(name, value, scope)
        return EMPTY
    values = [value for _, value in columns]
    for field, value in zip(fields, values, strict=False):
        _record(field.name, value, scope)
    if len(values) != len(fields):
        raise Invalid(
            f"Inserted row has wrong column count; Has {len(values)}, expected {len(fields)}"
        )
    return join(
        ", ", (_stored(v, f, "inserted into").sql for v, f in zip(values, fields, strict=True))
    )


def _record(column: str, value: Value, scope: Scope) -> None:
    if scope.inspection and column and value.trace:
        scope.inspection.writes.append(Write(column, value.trace))


def _stored(value: Value, field: Field, verb: str) -> Value:
    if value is _DEFAULT:
        return value
    if distance(value, field.type) is None:
        raise Invalid(
            f"Value has type {value.type} which cannot be {verb} column {field.name},"
            f" which has type {field.type}"
        )
    return coerce(value, field.type)


def _assignments(nodes: Sequence[exp.Expr], scope: Scope) -> Fragment:
    target = scope.sources[0]
    changes = []
    for node in nodes:
        path = path_of(node.this) if isinstance(node, exp.EQ) else None
        if path is None:
            raise Unsupported("an assignment to anything but a column or field", line_of(node))
        if len(path) > 1 and path[0].lower() == target.name.lower():
            path = path[1:]
        changes.append((path, _value(node.expression, scope)))
        _record(path[0], changes[-1][1], scope)
    if is_open(target.columns):
        return EMPTY
    columns = [*target.columns, *(c for c in target.hidden() if c.name == _WRITABLE_HIDDEN)]
    changed = _changed(columns, changes)
    return join(
        ", ",
        (compose("{} = {}", quote(columns[n].name), new.sql) for n, new in changed.items()),
    )


def _changed(columns: Sequence[Named], changes: list[tuple[list[str], Value]]) -> dict[int, Value]:
    """Return the new value of each column that the assignments touch, by its index."""
    names = [name.lower() for name, _ in columns]
    grouped: dict[int, list[tuple[list[str], Value]]] = {}
    for (name, *rest), value in changes:
        if name.lower() not in names:
            raise Invalid(f"Unrecognized name: {name}{nearest(name, columns)}")
        grouped.setdefault(names.index(name.lower()), []).append((rest, value))
    return {index: _assigned(columns[index], inner) for index, inner in grouped.items()}


def _assigned(column: Named, changes: list[tuple[list[str], Value]]) -> Value:
    name, old = column
    if not all(path for path, _ in changes):
        if len(changes) > 1:
            raise Invalid(f"Update item {name} assigned more than once")
        return _stored(changes[0][1], Field(name, old.type), "assigned to")
    if old.type.is_unknown or is_open(old.type.fields):
        return old
    if old.type.name != "STRUCT":
        raise Invalid(f"Cannot access field {changes[0][0][0]} on a value with type {old.type}")
    fields = members(old)
    changed = _changed(fields, changes)
    new = struct(old.type, [changed.get(n, field.value) for n, field in enumerate(fields)])
    unset = fail("Cannot set field of NULL STRUCT")
    return fill(old.type, f"CASE WHEN $0 IS NULL THEN {unset} ELSE $1 END", old, new)
