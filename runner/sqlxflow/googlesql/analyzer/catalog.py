"""What a statement may name without defining it."""

from typing import NamedTuple, Protocol

from sqlglot import exp

from sqlxflow.googlesql.analyzer.fragments import Trait
from sqlxflow.googlesql.analyzer.traces import Trace
from sqlxflow.googlesql.analyzer.values import Value
from sqlxflow.googlesql.types import Field, Type


class Relation(NamedTuple):
    # A DuckDB table's quoted name, or a DuckDB query in parentheses.
    sql: str
    # Its columns, which have these names and the types `Type.duckdb`.
    fields: tuple[Field, ...]
    # More columns that `*` leaves out, such as _TABLE_SUFFIX. Each name starts with `_`.
    hidden: tuple[Field, ...] = ()
    # Those of a view's query.
    traits: frozenset[Trait] = frozenset()
    # For an inspection, how its rows came about.
    trace: Trace | None = None


class Function(NamedTuple):
    """A user's SQL function, which is written out at each call."""

    # None stands for ANY TYPE.
    parameters: tuple[tuple[str, Type | None], ...]
    # An expression; for a table function, a query.
    body: exp.Expr
    returns: Type | None = None


class Catalog(Protocol):
    def table(self, node: exp.Table) -> Relation:
        """Return the table that the node names, or raise."""

    def variable(self, name: str) -> Value | None:
        """Return a script's variable. The name is in lower case and keeps any `@` or `@@`.

        `@@now` is asked for as the statement's CURRENT_TIMESTAMP.
        """

    def function(self, path: tuple[str, ...]) -> Function | None:
        """Return a user's function: `(name,)`, `(dataset, name)` or `(project, dataset, name)`."""
