"""What keeps a query's result from being a table or a view on BigQuery."""

from collections.abc import Collection, Iterator, Sequence

from sqlglot import exp

from sqlxflow.googlesql import layout
from sqlxflow.googlesql.analyzer.scope import Named, fields_of
from sqlxflow.googlesql.errors import Invalid
from sqlxflow.googlesql.types import ILLEGAL_IN_NAME, Field, is_open, is_rest, to_column

SORTED = "A table that is partitioned or clustered cannot end its query in ORDER BY; Remove that"
_RESERVED_PREFIXES = (
    *("_TABLE_", "_FILE_", "_PARTITION", "_ROW_TIMESTAMP", "__ROOT__", "_COLIDENTIFIER"),
    *("_CHANGE_SEQUENCE_NUMBER", "_CHANGE_TYPE", "_CHANGE_TIMESTAMP"),
)
_LONGEST_NAME, _MOST_COLUMNS, _DEEPEST_STRUCT = 300, 10_000, 15


def column_errors(columns: Sequence[Named], is_load: bool = False) -> Iterator[str]:
    """A load into a table that is there may give its _PARTITIONTIME."""
    for number, column in enumerate(columns, 1):
        if not column.name:
            which = "A column" if is_open(columns[:number]) else f"Column {number}"
            yield f"{which} has no name, which each column of a table or view needs"
        elif column.name.upper().startswith(_RESERVED_PREFIXES) and not is_load:
            yield f"BigQuery reserves the column name {column.name}; Give the column an alias"
    if len(columns) > _MOST_COLUMNS:
        yield f"The result has {len(columns):,} columns, and BigQuery takes {_MOST_COLUMNS:,}"
    yield from _field_errors(fields_of(columns), ())


def _field_errors(fields: Sequence[Field], above: tuple[str, ...]) -> Iterator[str]:
    if len(above) > _DEEPEST_STRUCT:
        yield f"{above[0]} has more than {_DEEPEST_STRUCT} levels of STRUCT"
        return
    seen: set[str] = set()
    for name, type_ in (field for field in fields if not is_rest(field.name)):
        path = (*above, name)
        if name and name.lower() in seen:
            yield f"Duplicate column name {'.'.join(path)} in the result"
        elif len(name) > _LONGEST_NAME:
            yield f"The column name {name[:40]}... is longer than {_LONGEST_NAME} characters"
        elif mark := ILLEGAL_IN_NAME.search(name):
            yield f'The column name `{name}` holds "{mark[0]}", which BigQuery does not allow'
        seen.add(name.lower())
        if type_.fields:
            yield from _field_errors(type_.item.fields, path)


def partition_errors(tree: exp.Expr, fields: Sequence[Field], from_query: bool) -> Iterator[str]:
    try:
        found = layout.partitioning(tree, tuple(map(to_column, fields)))
    except Invalid as error:
        yield str(error)
        return
    if from_query and not found.column:
        yield "A table that is made from a query cannot be partitioned by ingestion time"


def cluster_errors(names: Sequence[str], fields: Sequence[Field]) -> Iterator[str]:
    try:
        layout.clustering(list(names), tuple(map(to_column, fields if names else ())))
    except Invalid as error:
        yield str(error)


def final_order(query: exp.Expr) -> exp.Expr | None:
    """Return the ORDER BY of a whole result, which is then neither partitioned nor clustered."""
    while isinstance(query, exp.Subquery) and not query.args.get("order"):
        query = query.this
    return query.args.get("order")


def temporaries(
    query: exp.Expr, tables: Collection[str], functions: Collection[str]
) -> Iterator[exp.Expr]:
    """Yield each use of one of these, which end with their script while a view lives on."""
    ctes = {cte.alias.lower() for cte in query.find_all(exp.CTE)}
    for table in query.find_all(exp.Table):
        if not table.db and table.name.lower() in tables and table.name.lower() not in ctes:
            yield table
    for call in query.find_all(exp.Anonymous):
        if call.name.lower() in functions and not isinstance(call.parent, exp.Dot | exp.Table):
            yield call
