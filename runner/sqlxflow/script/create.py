"""Building a table or a view by one statement, and leaving alone a view that has not changed."""

from sqlxflow.compiler.checks import identifier
from sqlxflow.compiler.manifest import Sql, Target
from sqlxflow.facts.repeats import redefined
from sqlxflow.facts.tokens import configured, is_same_query, quoted
from sqlxflow.metadata import Table
from sqlxflow.script import config_changes, options
from sqlxflow.script.assertions import assert_first
from sqlxflow.script.columns import Columns, named
from sqlxflow.script.draft import STAGED, Draft
from sqlxflow.script.layout import Piece, at_line, listed
from sqlxflow.script.load import is_repeatable
from sqlxflow.script.partitions import clustering_of, same_clustering, same_partitioning

KEYWORDS = {"table": "TABLE", "view": "VIEW", "materialized_view": "MATERIALIZED VIEW"}


def create(draft: Draft, old: Table | None, next_try: Draft | None) -> None:
    """`next_try` is the incremental update that a retry would run once the table is there."""
    if old and old.kind == "table" and not same_clustering(draft.action, old):
        draft.patch_first(clustering=clustering_of(draft.action))
    with draft.between_operations():
        rows = stage(draft, old) if draft.assertions else draft.rows
        statement = definition(draft, draft.action.target, rows)
        draft.write(*statement, line=draft.query.line, repeatable=may_repeat(draft, next_try))
        finish(draft, next_try, staged=bool(draft.assertions))


def stage(draft: Draft, old: Table | None, expected: Columns | None = None) -> Sql:
    """Keep the query's rows in a temporary table, judge them, and return a query for them."""
    line = draft.query.line
    draft.stage(draft.rows, line)
    if expected and redefined(draft.before):
        draft.write(
            f"SELECT * FROM {STAGED} WHERE FALSE UNION ALL",
            listed("SELECT ", (quoted(column.name) for column in expected)),
            f"FROM {STAGED} WHERE FALSE",
            why="Fail if the pre-operations gave the query other columns. A retry will see them.",
            line=line,
        )
    assert_first(draft, old)
    return at_line(f"SELECT * FROM {STAGED}", line)


def may_repeat(draft: Draft, next_try: Draft | None) -> bool:
    return not draft.history.has_read(draft.table) and (not next_try or is_repeatable(next_try))


def finish(draft: Draft, next_try: Draft | None, staged: bool) -> None:
    if staged:
        draft.unstage()
    if kind_of(draft) == "table" and not next_try:
        draft.history.empties(draft.table)


def is_unchanged(draft: Draft, old: Table) -> bool:
    """Tell whether a view, plain or materialized, is as its action would make it."""
    if old.kind == "table" or not fits(draft, old):
        return False
    if old.kind == "view":
        same = config_changes.is_same_view(draft.action, old) and not redefined(draft.before)
    else:
        same = config_changes.can_alter_view(draft.action, old)
    return same and is_same_query(draft.query.tokens, old.query)


def keep(draft: Draft, old: Table) -> None:
    """A materialized view would be computed again, and an authorized one takes further rights."""
    draft.effect = "keep"
    draft.patch_after = options.patch_for_kept(draft.action, old)
    with draft.between_operations():
        config_changes.alter_view(draft, old)


def definition(draft: Draft, target: Target, rows: Sql) -> list[Piece]:
    head, middle = f"CREATE OR REPLACE {KEYWORDS[kind_of(draft)]} {target.sql}", clauses(draft)
    return [*([head, *middle, "AS"] if middle else [f"{head} AS"]), rows]


def clauses(draft: Draft) -> list[Sql]:
    """Return what stands between a CREATE's name and its query."""
    action, found = draft.action, {}
    if kind_of(draft) != "view":
        partitioning = configured(action.partition_by)
        clustering = ", ".join(map(configured, action.cluster_by))
        found["partitionBy"] = partitioning and f"PARTITION BY {partitioning}"
        found["clusterBy"] = clustering and f"CLUSTER BY {clustering}"
    if action.iceberg:
        name = action.iceberg.connection
        found["iceberg"] = f"WITH CONNECTION {name if name == 'DEFAULT' else identifier(name)}"
    found["additionalOptions"] = options.options_clause(options.stated_options(action))
    return [at_line(text, draft.line_of(key)) for key, text in found.items() if text]


def kind_of(draft: Draft) -> str:
    if draft.action.kind in ("table", "incremental"):
        return "table"
    return "materialized_view" if draft.action.materialized else "view"


def fits(draft: Draft, old: Table) -> bool:
    """OR REPLACE changes neither kind nor layout, but a patch changes a table's clustering."""
    action = draft.action
    if old.kind != kind_of(draft) or old.kind == "view":
        return old.kind == kind_of(draft)
    patchable = old.kind == "table" and all(named(old.columns, n) for n in clustering_of(action))
    return same_partitioning(action, old) and (patchable or same_clustering(action, old))
