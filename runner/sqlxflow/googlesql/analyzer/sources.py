"""The FROM clause."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial

from sqlglot import exp

from sqlxflow.googlesql.analyzer import calls, expressions, pivots, queries, recovery
from sqlxflow.googlesql.analyzer.coercion import convert, unify
from sqlxflow.googlesql.analyzer.comparisons import compare, connect
from sqlxflow.googlesql.analyzer.fragments import EMPTY, Fragment, compose
from sqlxflow.googlesql.analyzer.inspection import unknown
from sqlxflow.googlesql.analyzer.scope import (
    FromItem,
    Named,
    Query,
    Scope,
    column_name,
    field_of_each,
    nearest,
    pick,
    rest_of,
    value_table,
)
from sqlxflow.googlesql.analyzer.traces import Trace, either, field_trace, read_trace
from sqlxflow.googlesql.analyzer.values import Value
from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.googlesql.syntax import line_of, only, path_of
from sqlxflow.googlesql.types import INT64, UNKNOWN, Field, Type, array_of, concrete, quote
from sqlxflow.ports import PermanentError


def from_clause(first: exp.Expr, joins: Sequence[exp.Join], scope: Scope) -> Fragment:
    """Return the SQL after FROM, and add what it names to the scope."""
    start = len(scope.columns)
    sql, joined = _item(first, scope), Fragment()
    starts_with_table = len(scope.sources) == 1 and not scope.positions
    alias = f"_t{scope.depth}_{scope.tables}"
    for join in (*(first.args.get("joins") or ()), *joins):
        joined += _join(join, start, scope)
    if starts_with_table and scope.positions:
        # DuckDB's join scatters the elements of each row's array.
        sql = compose("(SELECT *, row_number() OVER () AS _sqlxflow_n FROM {}) AS {}", sql, alias)
        scope.positions.insert(0, f"{alias}._sqlxflow_n")
    return sql + joined


def add_table(node: exp.Table, scope: Scope) -> Fragment:
    relation = scope.catalog.table(node)
    alias = scope.new_alias()

    def columns(fields: Sequence[Field]) -> list[Named]:
        return [
            Named(
                name,
                _column(
                    alias, quote(name), type_, read_trace(field_trace(relation.trace, name), name)
                ),
            )
            for name, type_ in fields
        ]

    written = node.alias
    path = () if written else tuple(path_of(node) or (node.name,))
    shown, hidden = columns(relation.fields), partial(columns, relation.hidden)
    is_quoted = bool(node.meta_get("quoted_table"))
    scope.add(FromItem(written or node.name, shown, hidden, None, path, is_quoted))
    return Fragment(f"{relation.sql} AS {alias}", relation.traits)


def add_query(query: Query, name: str, scope: Scope) -> Fragment:
    alias = scope.new_alias()
    columns = []
    for index, (column, value) in enumerate(query.columns):
        trace = read_trace(value.trace, name if query.value_table else column)
        read = _column(alias, column_name(index, column), value.type, trace)
        columns.append(Named(column, convert(read, concrete(read.type))))
    scope.add(value_table(name, columns[0].value) if query.value_table else FromItem(name, columns))
    return compose("({}) AS {}", query.sql, alias)


def _column(alias: str, name: str, type_: Type, trace: Trace | None) -> Value:
    return Value(Fragment(f"{alias}.{name}"), type_, is_column=True, trace=trace)


def _item(node: exp.Expr, scope: Scope) -> Fragment:
    try:
        if not node.args.get("pivots"):
            return _plain_item(node, scope)
        *_, last = node.args["pivots"]
        inner = scope.beside()
        sql = _plain_item(node, inner)
        for pivot in node.args["pivots"][:-1]:
            query, inner = _turn(pivot, sql, inner), scope.beside()
            sql = add_query(query, "", inner)
        return add_query(_turn(last, sql, inner), last.alias, scope)
    except PermanentError as error:
        error.line = error.line or line_of(node)
        scope.reject(error)
    name = _name_of(node)
    scope.add(FromItem("" if scope.source(name) else name, [rest_of()]))
    # It may have been an array, which can be joined with no condition.
    scope.positions.append("")
    return EMPTY


def _name_of(node: exp.Expr) -> str:
    if pivots := node.args.get("pivots"):
        return str(pivots[-1].alias)
    if isinstance(node, exp.Unnest):
        return next(iter(node.alias_column_names), node.alias)
    return node.alias or (node.name if path_of(node) else "")


def _turn(pivot: exp.Pivot, sql: Fragment, scope: Scope) -> Query:
    if not scope.inspection:
        return pivots.turn(pivot, sql, scope)
    outer, scope.inspection.operands = scope.inspection.operands, {}
    try:
        query = pivots.turn(pivot, sql, scope)
        return query._replace(columns=recovery.pivoted(pivot, query.columns, scope.inspection))
    finally:
        scope.inspection.operands = outer


def _plain_item(node: exp.Expr, scope: Scope) -> Fragment:
    if isinstance(node, exp.Unnest):
        offset = node.args.get("offset")
        name = next(iter(node.alias_column_names), node.alias)
        items = expressions.value_of(node.expressions[0], scope)
        return _add_array(items, name, offset.name if offset else "", scope)
    if isinstance(node, exp.Subquery):
        inside = node.this
        joined = isinstance(inside, exp.Subquery) and inside.args.get("joins")
        if joined or isinstance(inside, exp.Table | exp.Unnest):
            sql = from_clause(inside, (), scope)
            return compose("({})", sql) if inside.args.get("joins") else sql
        only(node, "this", "alias", "pivots", "joins")
        return add_query(queries.query_of(inside, scope.beside()), node.alias, scope)
    if not isinstance(node, exp.Table):
        raise Unsupported(f"{node.key.upper()} in FROM")
    if node.args.get("version") and not scope.inspection:
        raise Unsupported("FOR SYSTEM_TIME AS OF")
    # These two choose rows, and leave the columns as they are.
    harmless = ("version", "sample") if scope.inspection else ()
    only(node, "this", "db", "catalog", "alias", "pivots", "joins", *harmless)
    path = path_of(node)
    if path is None:
        return add_query(_table_function(node, scope), node.alias, scope)
    if len(path) == 1 and (cte := scope.cte(path[0])):
        return add_query(cte, node.alias or path[0], scope)
    if len(path) > 1 and not node.meta_get("quoted_table"):
        with suppress(Invalid):
            found = scope.find(path, field_of_each)
            if found and (found.type.name == "ARRAY" or _may_be_array(found, path, scope)):
                return _add_array(found, node.alias or path[-1], "", scope)
    return add_table(node, scope)


def _may_be_array(found: Value, path: list[str], scope: Scope) -> bool:
    """Tell `FROM t, t.items` from `FROM t, dataset.table`, though an open t may have any column."""
    return found.type == UNKNOWN and scope.names_source(path[0])


def _add_array(items: Value, name: str, offset: str, scope: Scope) -> Fragment:
    if items.type == UNKNOWN:
        items = Value(items.sql, array_of(UNKNOWN), trace=items.trace)
    if items.type.name != "ARRAY":
        raise Invalid(f"Values referenced in UNNEST must be arrays, not {items.type}")
    items = convert(items, concrete(items.type))
    alias = scope.new_alias()
    column = column_name(0, name)
    scope.add(
        value_table(name, _column(alias, column, items.type.element, read_trace(items.trace, name)))
    )
    if offset:
        trace = read_trace(items.trace, offset)
        position = Value(Fragment(f"({alias}._position - 1)"), INT64, trace=trace)
        scope.add(value_table(offset, position))
    scope.positions.append(f"{alias}._position")
    # DuckDB would take a bare subquery here for a table.
    argument = compose("list_slice({}, 1, -1)", items.sql) if items.has_subquery else items.sql
    return compose("unnest({}) WITH ORDINALITY AS {}({}, _position)", argument, alias, column)


def _table_function(node: exp.Table, scope: Scope) -> Query:
    call = node.this
    if not isinstance(call, exp.Anonymous):
        raise Unsupported(f"{node.sql('bigquery')[:60]} in FROM")
    name = ".".join(filter(None, (node.catalog, node.db, call.name)))
    defined = calls.user_function(name.split("."), scope)
    arguments = calls.arguments_of(name, defined, call.expressions, scope.beside())
    if scope.inspection and scope.inspection.calls > calls.DEEPEST_INSPECTED:
        raise Unsupported("calls that are nested this deeply")
    with scope.inspection.in_function() if scope.inspection else nullcontext():
        return queries.query_of(defined.body, scope.apart(arguments))


def _join(join: exp.Join, start: int, scope: Scope) -> Fragment:
    only(join, "this", "on", "using", "side", "kind")
    if join.kind not in ("", "INNER", "OUTER", "CROSS"):
        raise Invalid(f"Syntax error: unexpected {join.kind} JOIN", line_of(join))
    using = join.args.get("using") or []
    _give_up_aliases(using, start, scope)
    middle, arrays = len(scope.columns), len(scope.positions)
    right = from_clause(join.this, (), scope) if join.this.args.get("joins") else None
    right = right or _item(join.this, scope)
    _give_up_aliases(using, middle, scope)
    if on := join.args.get("on"):
        test = expressions.condition_of(on, scope, "JOIN's ON clause", "join").sql
    elif using:
        test = _using(using, join.side, start, middle, scope).sql
    elif join.kind == "CROSS":
        return compose(" CROSS JOIN {}", right)
    elif len(scope.positions) > arrays:
        test = Fragment("TRUE")
    else:
        raise Invalid("A JOIN must have an ON or USING clause", line_of(join))
    return compose(" {} JOIN {} ON {}", join.side or "INNER", right, test)


def _give_up_aliases(using: list[exp.Expr], start: int, scope: Scope) -> None:
    """In `UNNEST(days) AS day FULL JOIN t USING (day)`, `day` comes to mean the joined column."""
    names = {node.name.lower() for node in using}
    for index, source in enumerate(scope.sources):
        if (name := source.name.lower()) not in names:
            continue
        side = scope.columns[start:]
        if any(column.value is source.value for column in side):
            scope.sources[index] = source._replace(name="")
            # An alias wins over a column of its name.
            kept = (c for c in side if c.name.lower() != name or c.value is source.value)
            scope.columns[start:] = kept


def _using(names: list[exp.Expr], side: str, start: int, middle: int, scope: Scope) -> Value:
    """Return the join's condition, and put one column first for each pair that it joins."""
    left, right = scope.columns[start:middle], scope.columns[middle:]
    tests, merged = [], []
    for node in names:
        try:
            test, value = _pair(node.name, left, right, side, scope)
        except Invalid as error:
            error.line = line_of(node)
            scope.reject(error)
            test, value = unknown(), unknown()
        tests.append(test)
        merged.append(Named(node.name, value))
    joined = {node.name.lower() for node in names}
    scope.columns[start:] = merged + [c for c in left + right if c.name.lower() not in joined]
    return connect("AND", tests)


def _pair(
    name: str, left: list[Named], right: list[Named], side: str, scope: Scope
) -> tuple[Value, Value]:
    """Return the test of one column of USING, and the column that stands for both sides."""
    ours, theirs = pick(left, name), pick(right, name)
    if ours is None or theirs is None:
        where, columns = ("left", left) if ours is None else ("right", right)
        message = f"Column {name} in USING clause not found on {where} side of join"
        raise Invalid(message + nearest(name, columns))
    if scope.inspection:
        scope.inspection.use("join", ours)
        scope.inspection.use("join", theirs)
    test = compare("=", ours, theirs)
    if side != "FULL":
        return test, theirs if side == "RIGHT" else ours
    ours, theirs = unify([ours, theirs], "USING")
    trace = read_trace(either([ours.trace, theirs.trace]), name)
    return test, Value(compose("coalesce({}, {})", ours.sql, theirs.sql), ours.type, trace=trace)
