"""Calls: of a user's function, of a built-in one, with SAFE, and with a window."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from sqlglot import exp

from sqlxflow.googlesql.analyzer import aggregation, expressions
from sqlxflow.googlesql.analyzer.casts import safely
from sqlxflow.googlesql.analyzer.catalog import Function
from sqlxflow.googlesql.analyzer.coercion import coerce
from sqlxflow.googlesql.analyzer.fragments import EMPTY
from sqlxflow.googlesql.analyzer.functions import AGGREGATES, PART, SCALARS, apply
from sqlxflow.googlesql.analyzer.inspection import unknown
from sqlxflow.googlesql.analyzer.literals import literal
from sqlxflow.googlesql.analyzer.scope import Named, Scope
from sqlxflow.googlesql.analyzer.values import Value, bind, share
from sqlxflow.googlesql.errors import Invalid, InvalidForAnyType, Unsupported
from sqlxflow.googlesql.syntax import path_of
from sqlxflow.googlesql.types import INT64, UNKNOWN, concrete

_DEEPEST_CALL = 60
# Each level may multiply the work, and all that is at stake is a type.
DEEPEST_INSPECTED = 4


def call(node: exp.Expr, scope: Scope) -> Value:
    window = node if isinstance(node, exp.Window) else None
    path, function = _callee(window.this if window else node)
    if isinstance(function, exp.Window):
        window, function = function, function.this
    safe = len(path) > 1 and path[0].upper() == "SAFE"
    path = path[safe:]
    name = ".".join(path).upper()
    if name in AGGREGATES:
        if safe:
            raise Unsupported(f"SAFE.{name}")
        return aggregation.aggregate(name, function, window, scope)
    if name not in SCALARS:
        defined = user_function(path, scope)
        if window or safe:
            raise Unsupported(f"SAFE or OVER with the function {'.'.join(path)}")
        return _inline(name, defined, function.expressions, scope)
    if window:
        raise Invalid(f"Function {name} does not support an OVER clause")
    values = _arguments(name, function.expressions, scope)
    named = {
        argument.this.name.lower(): expressions.value_of(argument.expression, scope)
        for argument in function.expressions
        if isinstance(argument, exp.Kwarg)
    }
    if safe:
        return safely(values, lambda *operands: apply(name, operands, named))
    return apply(name, values, named)


def built_in(node: exp.Expr) -> tuple[str, exp.Expr | None]:
    """Return a call's name as built-in functions are listed, and the node with its arguments."""
    last = node.expression if isinstance(node, exp.Dot) else node
    if not isinstance(last, exp.Anonymous | exp.Window):
        return "", None
    try:
        path, function = _callee(node.this if isinstance(node, exp.Window) else node)
    except Unsupported:
        return "", last
    function = function.this if isinstance(function, exp.Window) else function
    return ".".join(path).upper().removeprefix("SAFE."), function


def user_function(path: Sequence[str], scope: Scope) -> Function:
    defined = scope.catalog.function(tuple(path))
    if defined is None:
        name = ".".join(path)
        close = get_close_matches(name.upper(), [*SCALARS, *AGGREGATES], n=1, cutoff=0.85)
        hint = f" (did you mean {close[0]}?)" if close else ""
        raise Unsupported(f"the function {name}, which it does not know{hint}")
    if scope.calls > _DEEPEST_CALL:
        raise Invalid(f"The function {'.'.join(path)} calls itself")
    return defined


def arguments_of(
    name: str, defined: Function, nodes: Sequence[exp.Expr], scope: Scope
) -> list[Named]:
    if len(nodes) != len(defined.parameters):
        raise InvalidForAnyType(
            f"{name} takes {len(defined.parameters)} arguments, but got {len(nodes)}"
        )
    arguments = []
    for node, (parameter, type_) in zip(nodes, defined.parameters, strict=True):
        value = expressions.value_of(node, scope)
        value = coerce(value, type_ or concrete(value.type), f"Argument {parameter} of {name}")
        arguments.append(Named(parameter, value.settled()))
    return arguments


def part(node: exp.Expr) -> Value:
    """Return a date part, such as DAY or WEEK(MONDAY)."""
    name = node.name.upper()
    if isinstance(node, exp.Anonymous) and len(node.expressions) == 1:
        name = f"{name}({node.expressions[0].name.upper()})"
    elif not isinstance(node, exp.Column | exp.Var | exp.Identifier):
        raise Invalid("A valid date part name is required")
    return Value(EMPTY, PART, known=name)


def step(node: exp.Interval, scope: Scope) -> list[Value]:
    """Return the amount and the part of `INTERVAL n DAY`."""
    unit = node.args.get("unit")
    if not isinstance(unit, exp.Var):
        raise Unsupported("an INTERVAL with a range of parts")
    # sqlglot turns a number here into a string.
    if node.this.is_string and re.fullmatch(r"[+-]?\d+", node.this.name):
        return [literal(int(node.this.name), INT64), part(unit)]
    amount = expressions.value_of(node.this, scope)
    return [coerce(amount, INT64, "The amount of an INTERVAL"), part(unit)]


def _callee(node: exp.Expr) -> tuple[list[str], exp.Expr]:
    if isinstance(node, exp.Dot) and (prefix := path_of(node.this)):
        path, function = _callee(node.expression)
        return [*".".join(prefix).split("."), *path], function
    if isinstance(node, exp.Window):
        return _callee(node.this)[0], node
    if not isinstance(node, exp.Anonymous):
        raise Unsupported(f"the call {node.sql('bigquery')[:60]}")
    return node.name.split("."), node


def _arguments(name: str, nodes: Sequence[exp.Expr], scope: Scope) -> list[Value]:
    parts = {
        index
        for signature in SCALARS[name]
        for index, parameter in enumerate(signature.parameters)
        if parameter == "PART"
    }
    values = [scope.now()] if name.startswith("CURRENT_") else []
    for node in nodes:
        if isinstance(node, exp.Kwarg):
            continue
        if len(values) in parts:
            values.append(part(node))
        elif len(values) + 1 in parts and isinstance(interval := node.unnest(), exp.Interval):
            values.extend(step(interval, scope))
        else:
            values.append(expressions.value_of(node, scope))
    return values


def _inline(name: str, defined: Function, nodes: Sequence[exp.Expr], scope: Scope) -> Value:
    before = scope.aggregates
    arguments = arguments_of(name, defined, nodes, scope)
    if scope.inspection:
        if defined.returns or scope.inspection.calls > DEEPEST_INSPECTED:
            return unknown(type_=defined.returns or UNKNOWN)
        with scope.inspection.in_function():
            return unknown(
                type_=concrete(expressions.value_of(defined.body, scope.apart(arguments)).type)
            )

    def body(*values: Value) -> Value:
        inside = scope.apart([Named(a.name, v) for a, v in zip(arguments, values, strict=True)])
        try:
            result = expressions.value_of(defined.body, inside)
        except (Invalid, Unsupported) as error:
            # The body's lines are those of another statement.
            error.line = 0
            raise
        result = coerce(result, defined.returns or concrete(result.type), f"The body of {name}")
        return result.settled()

    return (bind if scope.aggregates > before else share)([a.value for a in arguments], body)
