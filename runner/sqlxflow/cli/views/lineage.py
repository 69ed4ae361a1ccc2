"""The tree of where a column comes from, or of what it feeds."""

from collections.abc import Iterator

from sqlxflow.check.lineage import Lineage, Reader
from sqlxflow.check.results import CheckedProject
from sqlxflow.cli.views.terminal import Reporter, Screen, print_json
from sqlxflow.control.options import Project
from sqlxflow.control.wording import counted
from sqlxflow.googlesql.analyzer.traces import ColumnRef
from sqlxflow.googlesql.types import UNKNOWN

_VERBS = {
    "filter": "filters",
    "join": "joins",
    "group": "groups",
    "sort": "sorts",
    "assert": "asserts",
}
# The tree's indent stops growing here, as a chain of views may be thousands long.
_DEEPEST_INDENT = 40


def show_lineage(
    checked: CheckedProject, project: Project, words: str, downstream: bool, in_json: bool
) -> None:
    graph = Lineage(checked)
    column = graph.find(words)
    if errors := checked.errors:
        hint = f"`{project.command('check')}` shows them."
        Reporter().warn(f"{counted(len(errors), 'error')} may hide paths. {hint}")
    if in_json:
        print_json(as_json(graph, column, downstream))
    else:
        Screen().say("\n".join(_tree(graph, column, downstream)))


def _tree(graph: Lineage, root: ColumnRef, downstream: bool) -> Iterator[str]:
    shown: set[ColumnRef] = set()
    waiting: list[tuple[ColumnRef | Reader, str, str]] = [(root, "", "")]
    while waiting:
        item, branch, indent = waiting.pop()
        if isinstance(item, Reader):
            verbs = " and ".join(_VERBS[role] for role in item.roles)
            yield f"{branch}{item.action} ({verbs} on it)"
            continue
        below: list[ColumnRef | Reader] = [*graph.upstream(item)]
        if downstream:
            below = [*graph.downstream(item), *graph.readers(item)]
        type_ = graph.type_of(item)
        again = item in shown and bool(below)
        yield f"{branch}{item}{'' if type_ == UNKNOWN else f'  {type_}'}{' (as above)' * again}"
        shown.add(item)
        indent = indent[: 3 * _DEEPEST_INDENT]
        for number, each in enumerate(() if again else reversed(below)):
            waiting.append(
                (each, indent + ("├─ " if number else "└─ "), indent + ("│  " if number else "   "))
            )


def as_json(graph: Lineage, root: ColumnRef, downstream: bool) -> dict[str, object]:
    """List each column once, with its neighbours: as a tree, a wide DAG would have no end."""
    columns, seen, listed = [root], {root}, []
    for column in columns:
        beside = graph.downstream(column) if downstream else graph.upstream(column)
        entry: dict[str, object] = {
            "name": str(column),
            "table": column.table,
            "column": ".".join(column.path) or "*",
            "type": str(graph.type_of(column)),
            "feeds" if downstream else "from": list(map(str, beside)),
        }
        if downstream:
            entry["used_by"] = [reader._asdict() for reader in graph.readers(column)]
        listed.append(entry)
        columns += (each for each in beside if each not in seen)
        seen.update(beside)
    return {
        "column": str(root),
        "direction": "downstream" if downstream else "upstream",
        "columns": listed,
    }
