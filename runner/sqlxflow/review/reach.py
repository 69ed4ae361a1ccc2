"""The downstream actions that a table's differences reach, by the column lineage."""

from collections.abc import Callable, Collection, Iterable, Mapping

from msgspec.structs import replace

from sqlxflow.check.checker import Checker
from sqlxflow.check.lineage import Lineage
from sqlxflow.compiler.cycles import reachable
from sqlxflow.compiler.manifest import Manifest, Target
from sqlxflow.googlesql.analyzer.traces import ColumnRef
from sqlxflow.metadata import Table
from sqlxflow.review.comparison import TableDiff
from sqlxflow.selection import dependents, downstream

# Reading a column for one of these decides which rows an action has.
_DECIDE_ROWS = {"filter", "join", "group"}


def not_rebuilt(
    manifest: Manifest,
    diffs: Iterable[TableDiff],
    built: Collection[str],
    columns: Mapping[str, Table],
    schema_of: Callable[[Target], Table | None],
) -> list[str]:
    """`columns` has each compared table with the columns of both sides, so that a removed one can
    be followed too. The search stops at what was rebuilt, whose own comparison speaks for it."""
    differing = [diff for diff in diffs if diff.status != "same"]
    actions = {
        name: replace(action, kind="declaration", dependencies=()) if name in built else action
        for name, action in manifest.actions.items()
    }
    manifest = replace(manifest, actions=actions, tests=())
    after = downstream(manifest, (diff.name for diff in differing))
    by_column = {diff.name: found for diff in differing if (found := _columns(diff))}
    # Where rows come or go, so may those of all that is downstream.
    wholly = [diff.name for diff in differing if diff.name not in by_column]
    reached: set[str] = set()
    if by_column and len(after) > len(differing):
        checker = Checker(lambda target: columns.get(str(target)) or schema_of(target))
        checked = checker.check(manifest, after)
        lineage, children = Lineage(checked), dependents(manifest)
        for table, names in by_column.items():
            reached.update(lineage.actions_reached(table, names))
            wholly += _deciding_rows(lineage, [ColumnRef(table, (*n.split("."),)) for n in names])
        for name in [*by_column, *reached]:
            outcomes = ((child, checked.actions.get(child)) for child in children[name])
            # What the analyzer cannot follow may read any column.
            wholly += (child for child, found in outcomes if found and (found.gaps or found.errors))
    reached.update(downstream(manifest, wholly))
    return [n for n in after if n in reached and n not in built and not actions[n].disabled]


def _columns(diff: TableDiff) -> list[str]:
    """The columns that differ, unless whole rows do."""
    if diff.rows is None or diff.rows.added or diff.rows.removed or diff.status != "different":
        return []
    return [*(each.name for each in diff.columns), *(each.name for each in diff.changed_columns)]


def _deciding_rows(lineage: Lineage, columns: list[ColumnRef]) -> list[str]:
    readers = (
        each for fed in reachable(columns, lineage.downstream) for each in lineage.readers(fed)
    )
    return [each.action for each in readers if _DECIDE_ROWS & {*each.roles}]
