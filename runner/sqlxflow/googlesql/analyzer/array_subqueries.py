"""A subquery over one array, as list functions.

GA4 models have a `(SELECT ... FROM UNNEST(params) WHERE key = ...)` for each column. DuckDB plans
each such subquery as a join on top of all the earlier ones, which takes quadratic time and memory.

Each function returns None for a subquery that is not this simple, which is then a real one.
"""

from contextlib import suppress

from sqlglot import exp

from sqlxflow.googlesql.analyzer import expressions
from sqlxflow.googlesql.analyzer.casts import cast
from sqlxflow.googlesql.analyzer.fragments import Fragment, Trait, compose
from sqlxflow.googlesql.analyzer.functions import AGGREGATES
from sqlxflow.googlesql.analyzer.scope import Scope, field_of_each, value_table
from sqlxflow.googlesql.analyzer.values import Value, fail, fill
from sqlxflow.googlesql.errors import Invalid
from sqlxflow.googlesql.syntax import path_of
from sqlxflow.googlesql.types import BOOL, FLOAT64, Field, Type, concrete

_CLAUSES = {"expressions", "from_", "where", "limit"}
# They ignore NULL, and give NULL for no rows, as DuckDB's `list_aggregate` does.
_PICKS = ("ANY_VALUE", "MAX", "MIN")
_NOT_IN_LAMBDAS = {Trait.SUBQUERY, Trait.WINDOW, Trait.VOLATILE, Trait.COUNT_STAR}
_ONLY_ELEMENT = (
    f"CASE WHEN len($0) > 1 THEN {fail('Scalar subquery produced more than one element')}"
    " ELSE list_extract($0, 1) END"
)


def scalar(node: exp.Expr, scope: Scope) -> Value | None:
    select = _simple_select(node)
    if select is None:
        return None
    item = select.expressions[0].unalias()
    pick = item.name.upper() if isinstance(item, exp.Anonymous) else ""
    picks = pick in _PICKS and len(item.expressions) == 1
    found = _rows(select, item.expressions[0] if picks else item, scope)
    if found is None or (pick == "MIN" and found.type.element == FLOAT64):
        return None
    if picks:
        return fill(found.type.element, f"list_aggregate($0, '{pick.lower()}')", found)
    first_only = select.args.get("limit")
    return fill(found.type.element, "list_extract($0, 1)" if first_only else _ONLY_ELEMENT, found)


def exists(node: exp.Expr, scope: Scope) -> Value | None:
    select = _simple_select(node)
    if select is None or not isinstance(select.expressions[0], exp.Star | exp.Literal):
        return None
    found = _rows(select, exp.true(), scope)
    return found and fill(BOOL, "coalesce(len($0) > 0, FALSE)", found)


def _simple_select(node: exp.Expr) -> exp.Expr | None:
    """Return a `SELECT item FROM UNNEST(array) [WHERE condition] [LIMIT 1]`."""
    while isinstance(node, exp.Subquery) and _clauses(node) == {"this"}:
        node = node.this
    if not isinstance(node, exp.Select) or not {"from_"} < _clauses(node) <= _CLAUSES:
        return None
    source, limit = node.args["from_"].this, node.args.get("limit")
    is_simple = (
        len(node.expressions) == 1
        and isinstance(source, exp.Unnest | exp.Table)
        and _clauses(source) <= {"expressions", "alias", "this", "db", "catalog"}
        and (not limit or limit.sql() == "LIMIT 1")
    )
    return node if is_simple else None


def _clauses(node: exp.Expr) -> set[str]:
    return {key for key, value in node.args.items() if value}


def _rows(select: exp.Expr, item: exp.Expr, outer: Scope) -> Value | None:
    """Return the array of the item, for each element that meets the condition."""
    source, where = select.args["from_"].this, select.args.get("where")
    if outer.inspection or not (_is_plain(item) and (not where or _is_plain(where))):
        return None
    scope = outer.inner()
    items, name = _array_in(source, scope)
    if items is None or items.type.name != "ARRAY":
        return None
    items = cast(items, concrete(items.type))
    variable = f"_e{scope.depth}"
    row = Value(Fragment(variable), items.type.element, is_column=True)
    scope.add(value_table(name, row))
    test = expressions.condition_of(where.this, scope, "WHERE clause").sql if where else Fragment()
    value = expressions.value_of(item, scope)
    value = cast(value, concrete(value.type))
    if (test + value.sql).traits & _NOT_IN_LAMBDAS:
        return None
    sql = items.sql
    if test:
        sql = compose("list_filter({}, lambda {}: {})", sql, variable, test)
    sql = compose("list_transform({}, lambda {}: {})", sql, variable, value.sql)
    # Not `array_of`, since the item may be an array itself.
    return Value(sql, Type("ARRAY", (Field("", value.type),)))


def _array_in(source: exp.Expr, scope: Scope) -> tuple[Value | None, str]:
    """Return what `UNNEST(t.a)` or `t.a` reads, unless that is a table, and its alias."""
    if isinstance(source, exp.Unnest):
        name = next(iter(source.alias_column_names), source.alias)
        return expressions.value_of(source.expressions[0], scope), name
    path = path_of(source) or []
    if len(path) > 1 and not source.meta_get("quoted_table"):
        with suppress(Invalid):
            return scope.find(path, field_of_each), source.alias or path[-1]
    return None, ""


def _is_plain(node: exp.Expr) -> bool:
    """Whether it is computed from one row, with no clause of an aggregate's call."""
    others = (exp.Select, exp.Window, exp.Star, exp.Distinct, exp.Order, exp.Limit, exp.HavingMax)
    return not any(
        isinstance(part, (*others, exp.IgnoreNulls, exp.RespectNulls))
        or (isinstance(part, exp.Anonymous) and part.name.upper() in AGGREGATES)
        for part in node.dfs()
    )
