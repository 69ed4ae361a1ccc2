"""From an expression's tree to its Value."""

from decimal import Decimal

from sqlglot import exp

from sqlxflow.googlesql.analyzer import (
    array_subqueries,
    calls,
    conditions,  # noqa: F401 (it adds its rules)
    queries,
    recovery,
)
from sqlxflow.googlesql.analyzer.casts import cast, safely
from sqlxflow.googlesql.analyzer.coercion import coerce, unify
from sqlxflow.googlesql.analyzer.fragments import compose
from sqlxflow.googlesql.analyzer.functions import apply
from sqlxflow.googlesql.analyzer.functions.time_formats import cast_with_format
from sqlxflow.googlesql.analyzer.inspection import Role, unknown
from sqlxflow.googlesql.analyzer.literals import literal
from sqlxflow.googlesql.analyzer.rules import RULES, rule
from sqlxflow.googlesql.analyzer.scope import (
    FieldReader,
    Named,
    Scope,
    field_of,
    field_of_each,
    record,
)
from sqlxflow.googlesql.analyzer.values import (
    Value,
    array,
    fail,
    fill,
    null,
)
from sqlxflow.googlesql.errors import Invalid, InvalidForAnyType, Unsupported
from sqlxflow.googlesql.syntax import line_of, path_of
from sqlxflow.googlesql.types import (
    BOOL,
    BYTES,
    FLOAT64,
    INT64,
    JSON,
    NULL,
    NUMERIC,
    STRING,
    UNKNOWN,
    Type,
    array_of,
    from_syntax,
)
from sqlxflow.ports import PermanentError

_OPERATORS: dict[type, str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.DPipe: "||",
}
# Each with how tightly it binds.
_BITWISE: dict[type, tuple[str, int]] = {
    exp.BitwiseOr: ("|", 0),
    exp.BitwiseXor: ("^", 1),
    exp.BitwiseAnd: ("&", 2),
    exp.BitwiseLeftShift: ("<<", 3),
    exp.BitwiseRightShift: (">>", 3),
}
_CLOCKS: dict[type, str] = {
    exp.CurrentDate: "CURRENT_DATE",
    exp.CurrentDatetime: "CURRENT_DATETIME",
    exp.CurrentTime: "CURRENT_TIME",
    exp.CurrentTimestamp: "CURRENT_TIMESTAMP",
}


def value_of(node: exp.Expr, scope: Scope) -> Value:
    if scope.inspection:
        return recovery.value_of(node, scope, scope.inspection)
    try:
        return by_rule(node, scope)
    except PermanentError as error:
        error.line = error.line or line_of(node)
        raise


def by_rule(node: exp.Expr, scope: Scope) -> Value:
    found = RULES.get(type(node))
    if found is None:
        raise Unsupported(f"the expression {node.sql('bigquery')[:60]}")
    return found(node, scope)


def has_rule(node: exp.Expr) -> bool:
    return type(node) in RULES


def condition_of(node: exp.Expr, scope: Scope, place: str, role: Role | None = None) -> Value:
    value = value_of(node, scope)
    if role and scope.inspection:
        scope.inspection.use(role, value)
    if value.type not in (BOOL, NULL, UNKNOWN):
        message = f"{place} should return type BOOL, but returns {value.type}"
        scope.reject(Invalid(message, line_of(node)))
        return unknown(value.trace, BOOL)
    return coerce(value, BOOL)


def name_of(node: exp.Expr) -> str:
    """Return an expression's alias, written or implied; empty where it has none."""
    if isinstance(node, exp.Alias):
        return node.alias
    if isinstance(node, exp.Paren):
        return name_of(node.this)
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        return node.expression.name
    return node.name if isinstance(node, exp.Column) else ""


def named(node: exp.Expr, scope: Scope) -> Named:
    return Named(name_of(node), value_of(node.this if isinstance(node, exp.Alias) else node, scope))


def operands(node: exp.Expr, scope: Scope) -> tuple[Value, Value]:
    return value_of(node.this, scope), value_of(node.expression, scope)


def _number(digits: str) -> Value:
    if not digits.removeprefix("-").isdecimal():
        return literal(Decimal(digits), FLOAT64)
    if not -(2**63) <= int(digits) < 2**63:
        raise Invalid(f"Invalid integer literal: {digits}")
    return literal(int(digits), INT64)


@rule(exp.Literal)
def _literal(node: exp.Expr, _: Scope) -> Value:
    return literal(node.this, STRING) if node.args["is_string"] else _number(node.this)


@rule(exp.HexString)
def _hexadecimal(node: exp.HexString, _: Scope) -> Value:
    return _number(str(int(node.this, 16)))


@rule(exp.ByteString)
def _bytes(node: exp.ByteString, _: Scope) -> Value:
    return literal(node.this.encode("latin-1"), BYTES)


@rule(exp.Boolean)
def _boolean(node: exp.Boolean, _: Scope) -> Value:
    return literal(node.this, BOOL)


@rule(exp.Null)
def _null(_node: exp.Null, _: Scope) -> Value:
    return null(NULL)


@rule(exp.Star)
def _star(_node: exp.Star, _: Scope) -> Value:
    raise InvalidForAnyType("Syntax error: * cannot stand inside an expression, or have an alias")


@rule(exp.Paren)
def _parenthesis(node: exp.Paren, scope: Scope) -> Value:
    return value_of(node.this, scope)


@rule(exp.Column, exp.Identifier, exp.Dot)
def _path(node: exp.Expr, scope: Scope) -> Value:
    if path := path_of(node):
        return scope.resolve(path, _field_reader(node))
    if isinstance(node.expression, exp.Identifier):
        if isinstance(node.this, exp.Parameter):
            variable = scope.catalog.variable(node.sql("bigquery").lower())
            if variable:
                return variable
        return _field_reader(node)(value_of(node.this, scope), node.expression.name)
    if node.is_star:
        raise Invalid("Syntax error: * cannot stand inside an expression")
    return calls.call(node, scope)


def _field_reader(node: exp.Expr) -> FieldReader:
    """Only a path that UNNEST reads may go through an array."""
    has_subscript = False
    while isinstance(parent := node.parent, exp.Dot | exp.Bracket) and node is parent.this:
        node, has_subscript = parent, has_subscript or isinstance(parent, exp.Bracket)
    # After LIKE ANY, sqlglot takes UNNEST for a function.
    is_call = isinstance(parent, exp.Anonymous) and parent.name.upper() == "UNNEST"
    if not (isinstance(parent, exp.Unnest) or is_call):
        return field_of
    return _field_before_subscript if has_subscript else field_of_each


def _field_before_subscript(value: Value, name: str) -> Value:
    if value.type.name == "ARRAY":
        raise Unsupported("a subscript in a path that goes through an array")
    return field_of(value, name)


@rule(exp.Parameter, exp.SessionParameter)
def _parameter(node: exp.Expr, scope: Scope) -> Value:
    name = node.sql("bigquery")
    value = scope.catalog.variable(name.lower())
    if value is None and name.startswith("@@"):
        raise Unsupported(f"the system variable {name}")
    if value is None and scope.inspection:
        raise Unsupported(f"the query parameter {name}")
    if value is None:
        raise Invalid(f"Query parameter '{name[1:]}' not found")
    return value


@rule(exp.Anonymous, exp.Window)
def _call(node: exp.Expr, scope: Scope) -> Value:
    if isinstance(node, exp.Anonymous) and node.name.upper() == "STRUCT":
        return _struct(node, scope)
    return calls.call(node, scope)


@rule(*_CLOCKS)
def _clock(node: exp.Expr, scope: Scope) -> Value:
    zone = [value_of(node.this, scope)] if node.this else []
    return apply(_CLOCKS[type(node)], [scope.now(), *zone])


@rule(exp.Struct, exp.Tuple)
def _struct(node: exp.Expr, scope: Scope) -> Value:
    if isinstance(node, exp.Tuple) and not node.expressions:
        raise InvalidForAnyType("Syntax error: nothing stands between ( and )")
    fields = [named(field, scope) for field in node.expressions]
    return record([Named("", f.value) for f in fields] if isinstance(node, exp.Tuple) else fields)


@rule(exp.PropertyEQ)
def _typed_field(node: exp.PropertyEQ, scope: Scope) -> Value:
    return value_of(node.expression, scope)


@rule(exp.Array)
def _array(node: exp.Array, scope: Scope) -> Value:
    if node.meta_get("subquery"):
        query = queries.single_column(node.expressions[0], scope, "An ARRAY subquery")
        return Value(compose("ARRAY({})", query.sql), array_of(query.columns[0].value.type))
    items = unify([value_of(item, scope) for item in node.expressions], "an array's elements")
    return array(items[0].type if items else NULL, items)


@rule(exp.Subquery, exp.Select, exp.Union, exp.Except, exp.Intersect)
def _scalar_subquery(node: exp.Expr, scope: Scope) -> Value:
    if value := array_subqueries.scalar(node, scope):
        return value
    query = queries.single_column(node, scope, "A scalar subquery")
    return Value(compose("({})", query.sql), query.columns[0].value.type)


@rule(exp.Exists)
def _exists(node: exp.Exists, scope: Scope) -> Value:
    if value := array_subqueries.exists(node.this, scope):
        return value
    return Value(compose("(EXISTS ({}))", queries.query_of(node.this, scope).sql), BOOL)


@rule(exp.Bracket)
def _subscript(node: exp.Bracket, scope: Scope) -> Value:
    base, index = value_of(node.this, scope), value_of(node.expressions[0], scope)
    first = node.args.get("offset") or 0
    if base.type == JSON:
        return apply("[]", [base, index])
    if base.type.name == "STRUCT" and index.literal and index.type == INT64:
        if not 0 <= index.known - first < len(base.type.fields):
            raise Invalid(f"Field position {index.known} is out of bounds in {base.type}")
        return base.member(index.known - first)
    if base.type.name != "ARRAY":
        raise Invalid(f"Element access using [] is not supported on values of type {base.type}")
    index = coerce(index, INT64, "An array's position")
    if node.args.get("safe") and index.known is not None and index.known >= first:
        return Value(
            compose("list_extract({}, {})", base.sql, str(index.known + 1 - first)),
            base.type.element,
        )
    outside = "NULL" if node.args.get("safe") else fail("Array index is out of bounds: ", "$1")
    return fill(
        base.type.element,
        f"CASE WHEN $1 - {first} NOT BETWEEN 0 AND len($0) - 1 AND $0 IS NOT NULL THEN {outside}"
        f" ELSE list_extract($0, $1 + {1 - first}) END",
        base,
        index,
    )


@rule(exp.Cast, exp.TryCast)
def _cast(node: exp.Cast, scope: Scope) -> Value:
    value, to = value_of(node.this, scope), from_syntax(node.to)
    if node.to.find(exp.DataTypeParam):
        raise Invalid("Parameterized types are not allowed in CAST expressions")
    if node.args.get("format"):
        pattern = value_of(node.args["format"], scope)
        if value.type.is_unknown:
            return unknown(type_=to)
        if isinstance(node, exp.TryCast):
            return safely([value], lambda operand: cast_with_format(operand, to, pattern))
        return cast_with_format(value, to, pattern)
    if to == JSON and value.literal:
        return apply("PARSE_JSON", [value])
    result = _try_cast(value, to) if isinstance(node, exp.TryCast) else cast(value, to)
    return result.settled()


def _try_cast(value: Value, to: Type) -> Value:
    if value.type in (to, NULL) or (value.type, to) in ((INT64, NUMERIC), (INT64, STRING)):
        return cast(value, to)
    return safely([value], lambda operand: cast(operand, to))


@rule(exp.Interval)
def _interval(node: exp.Interval, scope: Scope) -> Value:
    return apply("INTERVAL", calls.step(node, scope))


@rule(exp.Extract)
def _extract(node: exp.Extract, scope: Scope) -> Value:
    source = node.expression
    nodes = [source.this, source.args["zone"]] if isinstance(source, exp.AtTimeZone) else [source]
    return apply("EXTRACT", [calls.part(node.this), *(value_of(n, scope) for n in nodes)])


@rule(exp.Neg)
def _minus(node: exp.Neg, scope: Scope) -> Value:
    if isinstance(node.this, exp.Literal) and node.this.is_number:
        return _number("-" + node.this.this)
    if isinstance(node.this, exp.HexString):
        return _number(str(-int(node.this.this, 16)))
    return apply("-", [value_of(node.this, scope)])


@rule(exp.BitwiseNot)
def _complement(node: exp.BitwiseNot, scope: Scope) -> Value:
    return apply("~", [value_of(node.this, scope)])


@rule(*_OPERATORS)
def _arithmetic(node: exp.Expr, scope: Scope) -> Value:
    return apply(_OPERATORS[type(node)], operands(node, scope))


@rule(*_BITWISE)
def _bitwise(node: exp.Expr, scope: Scope) -> Value:
    operator, tightness = _BITWISE[type(node)]
    # sqlglot reads these from left to right, whatever their precedence.
    if _BITWISE.get(type(node.this), ("", tightness))[1] < tightness:
        raise Unsupported("a mix of bitwise operators without parentheses")
    return apply(operator, operands(node, scope))
