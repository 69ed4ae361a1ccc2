"""Expressions and queries under inspection: each gets a trace, and an error spoils only itself."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from sqlglot import exp

from sqlxflow.googlesql.analyzer import calls, expressions, queries
from sqlxflow.googlesql.analyzer.fragments import EMPTY
from sqlxflow.googlesql.analyzer.functions import AGGREGATES, SCALARS
from sqlxflow.googlesql.analyzer.inspection import Inspection, Use, unknown
from sqlxflow.googlesql.analyzer.scope import Named, Query, Scope, rest_of
from sqlxflow.googlesql.analyzer.traces import Derivation, Trace, known, opaque
from sqlxflow.googlesql.analyzer.values import Value
from sqlxflow.googlesql.errors import InvalidForAnyType, Unsupported
from sqlxflow.googlesql.syntax import line_of
from sqlxflow.googlesql.types import BOOL, UNKNOWN, Type, from_syntax
from sqlxflow.ports import PermanentError

# Bare words that an unknown function may take as something other than a column.
_WORDS = frozenset(
    """
    NANOSECOND MICROSECOND MILLISECOND SECOND MINUTE HOUR DAY DAYOFWEEK DAYOFYEAR WEEK ISOWEEK
    MONTH QUARTER YEAR ISOYEAR SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY
    NFC NFKC NFD NFKD
    """.split()  # noqa: SIM905
)
# Functions whose result is their first argument, or an element of it, or an array of it.
_CARRY_FIRST = frozenset(
    """
    ANY_VALUE ARRAY_AGG ARRAY_CONCAT_AGG ARRAY_FIRST ARRAY_LAST ARRAY_REVERSE ARRAY_SLICE
    FIRST_VALUE LAST_VALUE NTH_VALUE LAG LEAD MAX_BY MIN_BY NULLIF
    """.split()  # noqa: SIM905
)
_CARRY_ALL = frozenset({"COALESCE", "IFNULL", "IFERROR", "ARRAY_CONCAT"})
_QUERIES = (exp.Select, exp.SetOperation, exp.Subquery)
_MENTIONS = (exp.Column, exp.Identifier, exp.Dot)
_TRANSPARENT = (exp.Paren, exp.Struct, exp.Tuple)
_NO_VALUES = (exp.Identifier, exp.Var, exp.DataType, exp.Lambda, exp.Star)

# The rules of other nodes read through these, which have no value of their own there.
_SEE_THROUGH = (exp.Connector, exp.Interval, exp.Tuple)


def value_of(node: exp.Expr, scope: Scope, inspection: Inspection) -> Value:
    outer, uses = inspection.operands, len(inspection.uses)
    operands = inspection.operands = {}
    understood = False
    try:
        value = expressions.by_rule(node, scope)
        understood = True
    except PermanentError as error:
        certain = isinstance(error, Unsupported | InvalidForAnyType)
        if certain or not any(each.type.holds_unknown for each in operands.values()):
            inspection.note(error, line_of(node))
        _visit_remaining(node, scope, operands)
        value = unknown(type_=_evident_type(node))
    finally:
        inspection.operands = outer
    # What a subquery filters on decides its value.
    filters = inspection.uses[uses:]
    value = value.traced(_trace(node, value, operands, filters, understood))
    outer[id(node)] = value
    return value


def query_of(
    node: exp.Expr, scope: Scope, inspection: Inspection, analyze: Callable[[], Query]
) -> Query:
    outer = inspection.operands
    operands = inspection.operands = {}
    try:
        query = analyze()
    except PermanentError as error:
        inspection.note(error, line_of(node))
        query = Query(EMPTY, [rest_of(each.trace for each in operands.values())])
    finally:
        inspection.operands = outer
    values = [value for _, value in query.columns]
    carried = [] if isinstance(node.parent, exp.Exists) else [value.trace for value in values]
    type_ = values[0].type if len(values) == 1 else UNKNOWN
    outer[id(node)] = unknown(Trace(Derivation.OPAQUE, "query", known(carried)), type_)
    return query


def pivoted(pivot: exp.Pivot, columns: Sequence[Named], inspection: Inspection) -> list[Named]:
    """Give traces to the columns that PIVOT or UNPIVOT has just made."""
    operands = {key: value.trace for key, value in inspection.operands.items()}
    subject = operands.get(id(pivot.fields[0].this))
    traced = []
    for name, value in columns:
        trace = value.trace
        if trace is None:
            trace = opaque(operands.values())
        elif trace.step is Derivation.OPAQUE:
            trace = Trace(Derivation.OPAQUE, "", (trace,), known([subject]))
        traced.append(Named(name, value.traced(trace)))
    return traced


def _visit_remaining(node: exp.Expr, scope: Scope, visited: dict[int, Value]) -> None:
    for operand in () if isinstance(node, exp.Parameter) else _operands(node, visited):
        if isinstance(operand, _QUERIES):
            queries.query_of(operand, scope)
        else:
            expressions.value_of(operand, scope)


def _operands(node: exp.Expr, visited: dict[int, Value]) -> Iterator[exp.Expr]:
    for child in node.iter_expressions():
        if id(child) in visited or isinstance(child, _NO_VALUES):
            continue
        if isinstance(node, exp.Dot):
            # Before the dot is a function's dataset, or a part of a path that was not found.
            if child is node.expression:
                yield from _operands(child, visited)
        elif isinstance(child, exp.Column):
            if not child.is_star and (child.table or child.name.upper() not in _WORDS):
                yield child
        elif _has_value(child, node):
            yield child
        else:
            yield from _operands(child, visited)


def _has_value(child: exp.Expr, parent: exp.Expr) -> bool:
    if isinstance(parent, exp.Window | exp.IgnoreNulls | exp.RespectNulls) and not isinstance(
        parent.parent, exp.Anonymous | exp.Order | exp.Limit | exp.Distinct
    ):
        # The function that a window belongs to is no operand of it.
        return child is not parent.this and expressions.has_rule(child)
    is_branch = child.arg_key == "ifs" or (isinstance(parent, exp.Window) and child is parent.this)
    return expressions.has_rule(child) and not is_branch and not isinstance(child, _SEE_THROUGH)


def _evident_type(node: exp.Expr) -> Type:
    if isinstance(node, exp.Cast):
        with suppress(PermanentError):
            return from_syntax(node.to, any_type=True)
    return BOOL if isinstance(node, exp.Predicate | exp.Connector | exp.Not) else UNKNOWN


def _trace(
    node: exp.Expr, value: Value, operands: dict[int, Value], filters: list[Use], understood: bool
) -> Trace:
    if type(node) is exp.Literal:
        return Trace(Derivation.SCALAR, node.this)
    name, call = ("", None) if type(node) is exp.Column else calls.built_in(node)
    if isinstance(node, _MENTIONS) and call is None:
        return Trace(Derivation.MENTION, node.name, known([value.trace]), line=line_of(node))
    if value.trace and (isinstance(node, _TRANSPARENT) or name == "STRUCT"):
        return value.trace
    windowed = isinstance(node, exp.Window) or isinstance(node.args.get("expression"), exp.Window)
    is_scalar = call is None or name in SCALARS or (windowed and name in AGGREGATES)
    if understood and name not in AGGREGATES:
        is_scalar = True
    given = set(map(id, _carried(node, name, call)))
    carried: list[Trace] = []
    inputs: list[Trace] = []
    for key, operand in operands.items():
        if operand.trace:
            (carried if key in given else inputs).append(operand.trace)
    if filters:
        inputs.append(Trace(Derivation.OPAQUE, "filters", (), tuple(use.trace for use in filters)))
    step = Derivation.SCALAR if is_scalar and not isinstance(node, _QUERIES) else Derivation.OPAQUE
    return Trace(step, name or node.key, tuple(carried), tuple(inputs))


def _carried(node: exp.Expr, name: str, call: exp.Expr | None) -> list[exp.Expr | None]:
    """Return the operands whose value, fields and all, the expression may give."""
    if call and call.expressions and name in _CARRY_FIRST:
        first = call.expressions[0]
        while not expressions.has_rule(first):
            first = first.this or first.expressions[0]
        return [first]
    if call:
        return list(call.expressions) if name in _CARRY_ALL else []
    if isinstance(node, exp.If | exp.Case):
        branches = (node, *node.args.get("ifs", ()))
        return [each.args.get(key) for each in branches for key in ("true", "false", "default")]
    if isinstance(node, exp.Array):
        return list(node.expressions)
    if isinstance(node, exp.Bracket):
        return [node.this]
    if isinstance(node, exp.PropertyEQ | exp.DPipe):
        return [node.this, node.expression]
    return [node] if isinstance(node, _QUERIES) else []
