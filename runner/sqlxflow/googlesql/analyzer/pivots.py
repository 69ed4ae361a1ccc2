"""PIVOT and UNPIVOT, written out as the aggregates and the array that they stand for."""

from collections.abc import Sequence

from msgspec import field
from msgspec.structs import asdict
from sqlglot import exp

from sqlxflow.googlesql.analyzer import expressions
from sqlxflow.googlesql.analyzer.coercion import unify
from sqlxflow.googlesql.analyzer.fragments import Fragment, compose, join
from sqlxflow.googlesql.analyzer.literals import literal
from sqlxflow.googlesql.analyzer.scope import (
    Named,
    Query,
    Scope,
    members,
    pick,
    record,
    select_list,
)
from sqlxflow.googlesql.analyzer.traces import either
from sqlxflow.googlesql.analyzer.values import Value, array
from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.googlesql.types import STRING


def turn(node: exp.Pivot, source: Fragment, scope: Scope) -> Query:
    """Return the query over the SQL `source`, whose columns are in the scope."""
    if len(node.fields) != 1:
        raise Invalid("Syntax error: PIVOT and UNPIVOT take one FOR clause")
    return (_unpivot if node.unpivot else _pivot)(node, source, _Input(**asdict(scope)))


class _Input(Scope):
    """Notes which columns the clause reads. The others are kept, and PIVOT groups by them."""

    used: set[str] = field(default_factory=set)

    def _head(self, path: Sequence[str]) -> tuple[Value | None, int]:
        source = self.source(path[0])
        if source and len(path) > 1:
            self.used.add(path[1].lower())
        elif source and not (source.path and pick(source.columns, path[0])):
            self.used |= {name.lower() for name, _ in source.columns}
        else:
            self.used.add(path[0].lower())
        return super()._head(path)

    def kept(self) -> list[Named]:
        return [column for column in self.columns if column.name.lower() not in self.used]


def _pivot(node: exp.Pivot, source: Fragment, scope: _Input) -> Query:
    turned = []
    subject = expressions.value_of(node.fields[0].this, scope)
    for option in node.fields[0].expressions:
        wanted = expressions.value_of(option.unalias(), scope)
        label = option.alias or _label(wanted)
        left, right = unify([subject, wanted], "PIVOT")
        scope.filter = compose("{} IS NOT DISTINCT FROM {}", left.sql, right.sql)
        for call in node.expressions:
            # The underscore before a number serves as the separator too.
            suffix = label if option.alias or wanted.type == STRING else label.removeprefix("_")
            name = f"{call.alias}_{suffix}" if call.alias else label
            turned.append(Named(name, expressions.value_of(call.unalias(), scope)))
    columns = [*scope.kept(), *turned]
    keys = join(", ", (value.sql for _, value in scope.kept())) or "()"
    return Query(
        compose("SELECT {} FROM {} GROUP BY {}", select_list(columns), source, keys), columns
    )


def _label(value: Value) -> str:
    if value.type.name == "NULL":
        return "NULL"
    if value.type.name == "INT64" and value.literal:
        return f"minus_{-value.known}" if value.known < 0 else f"_{value.known}"
    if value.type.name == "BOOL" and value.literal:
        return str(value.known).upper()
    if value.type == STRING and value.literal:
        return str(value.known)
    raise Unsupported(f"a PIVOT value of type {value.type} with no alias")


def _unpivot(node: exp.Pivot, source: Fragment, scope: _Input) -> Query:
    names = [name.name for name in _listed(node.expressions[0])]
    rows = []
    for option in node.fields[0].expressions:
        inputs = _listed(option.unalias())
        if len(inputs) != len(names):
            raise Invalid("Each group of UNPIVOT must have one column for each value column")
        alias = option.args.get("alias")
        label = literal(alias.name if alias else "_".join(n.name for n in inputs), STRING)
        if isinstance(alias, exp.Literal):
            label = expressions.value_of(alias, scope)
        values = [expressions.value_of(column, scope) for column in inputs]
        fields = [*map(Named, names, values), Named(node.fields[0].this.name, label)]
        rows.append(record(fields))
    rows = unify(rows, "UNPIVOT")
    alias = scope.new_alias()
    trace = either(row.trace for row in rows)
    turned = members(Value(Fragment(f"{alias}._row"), rows[0].type, trace=trace))
    if scope.inspection and not node.args.get("include_nulls"):
        for _, value in turned[:-1]:
            scope.inspection.use("filter", value)
    columns = [*scope.kept(), *turned]
    sql = compose(
        "SELECT {} FROM {} CROSS JOIN unnest({}) AS {}(_row)",
        select_list(columns),
        source,
        array(rows[0].type, rows).sql,
        alias,
    )
    if not node.args.get("include_nulls"):
        sql += " WHERE " + join(
            " OR ", (compose("{} IS NOT NULL", value.sql) for _, value in turned[:-1])
        )
    return Query(sql, columns)


def _listed(node: exp.Expr) -> list[exp.Expr]:
    return node.expressions if isinstance(node, exp.Tuple) else [node.unnest()]
