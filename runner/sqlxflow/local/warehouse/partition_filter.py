"""Rejects a read of a table that requires a partition filter, when no filter can reach it.

BigQuery pushes filters down through subqueries, CTEs and views, so this follows the column
outwards. In doubt it lets the statement run: the rows are the same either way.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from sqlxflow.compiler.manifest import Target
from sqlxflow.googlesql.analyzer.functions import AGGREGATES
from sqlxflow.googlesql.errors import Invalid
from sqlxflow.metadata import Table, pseudocolumns


class Need(NamedTuple):
    target: Target
    column: str
    # What the column is called at this point of the query, and the table's other columns.
    names: set[str]
    others: set[str]

    def rejection(self) -> Invalid:
        return Invalid(
            f"Cannot query over table '{self.target}' without a filter over column(s)"
            f" '{self.column}' that can be used for partition elimination"
        )


def needs(target: Target, table: Table) -> list[Need]:
    if not (table.require_partition_filter and table.partitioning):
        return []
    columns = [pseudo.name for pseudo in pseudocolumns(table)] or [table.partitioning.column]
    names = {column.lower() for column in columns}
    others = {other.name.lower() for other in table.columns} - names
    return [Need(target, "', '".join(columns), names, others)]


def unmet(need: Need, source: exp.Expr) -> Need | None:
    """Return the need as it stands for a reader of the whole query, unless a filter meets it."""
    owner = source.find_ancestor(exp.Select, exp.Update, exp.Delete, exp.Merge, exp.Insert)
    if owner is None or isinstance(owner, exp.Insert) or _is_filtered(need, source, owner):
        return None
    if not isinstance(owner, exp.Select):
        return need
    selected = {i.alias_or_name.lower() for i in owner.selects if _carries(i.unalias(), need.names)}
    stars = need.names if any(item.is_star for item in owner.selects) else set()
    return _outwards(need._replace(names=selected | stars, others=set()), owner)


def _outwards(need: Need, query: exp.Query) -> Need | None:
    parent = query.parent
    if isinstance(parent, exp.SetOperation):
        pairs = zip(query.selects, parent.selects, strict=False)
        names = {b.alias_or_name.lower() for a, b in pairs if a.alias_or_name.lower() in need.names}
        return _outwards(need._replace(names=need.names | names), parent)
    if isinstance(parent, exp.Subquery):
        return _outwards(need, parent)
    if isinstance(parent, exp.From | exp.Join | exp.Merge):
        return unmet(need, query)
    if isinstance(parent, exp.CTE):
        own = {id(table) for table in parent.find_all(exp.Table)}
        readers = (
            table
            for table in parent.root().find_all(exp.Table)
            if not table.db and table.name.lower() == parent.alias.lower() and id(table) not in own
        )
        return next(filter(None, (unmet(need, reader) for reader in readers)), None)
    return need if parent is None else need._replace(names=set())


def _is_filtered(need: Need, source: exp.Expr, owner: exp.Expr) -> bool:
    if (limit := owner.args.get("limit")) and limit.text("expression") == "0":
        return True
    conditions = [part for whole in _conditions(owner) for part in _terms(whole, exp.And)]
    alias = source.alias_or_name.lower()
    # A filter on one side of an equality holds for the other side too.
    joins = [c for c in conditions if _equates_columns(c) and _mentions(c, need.names)]
    equal = {column.name.lower() for join in joins for column in join.find_all(exp.Column)}
    using = (
        name for join in owner.args.get("joins") or () for name in join.args.get("using") or ()
    )
    if equal or any(name.name.lower() in need.names for name in using):
        need, alias = need._replace(names=need.names | equal, others=need.others - equal), ""
    return any(_prunes(condition, need, alias) for condition in conditions)


def _conditions(owner: exp.Expr) -> Iterator[exp.Expr]:
    clauses = (owner.args.get(key) for key in ("where", "having"))
    yield from (clause.this for clause in clauses if clause)
    for holder in (owner, *(owner.args.get("joins") or ())):
        if on := holder.args.get("on"):
            yield on
    if whens := owner.args.get("whens"):
        yield from filter(None, (when.args.get("condition") for when in whens.expressions))


def _terms(condition: exp.Expr, connector: type[exp.Connector]) -> list[exp.Expr]:
    condition = condition.unnest()
    if not isinstance(condition, connector):
        return [condition]
    return [term for part in condition.flatten() for term in _terms(part, connector)]


def _prunes(condition: exp.Expr, need: Need, alias: str) -> bool:
    if isinstance(condition, exp.And):
        return any(_prunes(term, need, alias) for term in _terms(condition, exp.And))
    if isinstance(condition, exp.Or):
        return all(_prunes(term, need, alias) for term in _terms(condition, exp.Or))
    if isinstance(condition, exp.Boolean):
        return not condition.this
    if condition.find(exp.Table) or _equates_columns(condition):
        return False
    columns = list(condition.find_all(exp.Column))
    ours = [c for c in columns if not alias or c.table.lower() in ("", alias)]
    # A date part such as DAY is parsed as a column, and may share a column's name.
    others = (c for c in ours if c.name.lower() in need.others and not _may_be_date_part(c))
    return any(column.name.lower() in need.names for column in ours) and not any(others)


def _may_be_date_part(column: exp.Column) -> bool:
    return isinstance(column.parent, exp.Anonymous) and bool(column.index)


def _equates_columns(condition: exp.Expr) -> bool:
    return isinstance(condition, exp.EQ | exp.NullSafeEQ) and all(
        isinstance(side, exp.Column) and side.table for side in (condition.left, condition.right)
    )


def _carries(item: exp.Expr, names: set[str]) -> bool:
    """No filter can be pushed through an aggregate or a window."""
    return _mentions(item, names) and not item.find(exp.Window) and not aggregates(item)


def aggregates(node: exp.Expr) -> bool:
    return any(call.name.upper() in AGGREGATES for call in node.find_all(exp.Anonymous))


def _mentions(node: exp.Expr, names: set[str]) -> bool:
    return any(column.name.lower() in names for column in node.find_all(exp.Column))
