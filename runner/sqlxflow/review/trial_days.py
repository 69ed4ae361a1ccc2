"""The days that a review recomputed on a clone: a label on the table, and what `diff` makes of it.

A clone starts with production's rows, so equal rows prove nothing unless the new code wrote them.
"""

import re
import time

from sqlxflow.compiler.manifest import Action
from sqlxflow.days import Days
from sqlxflow.metadata import MetadataPatch
from sqlxflow.ports import Warehouse
from sqlxflow.review.builds import by_lock
from sqlxflow.review.comparison import TableDiff
from sqlxflow.review.marks import read_mark
from sqlxflow.state.repository import State

_LABEL = "sqlxflow_tried"
_VALUE = re.compile(r"([0-9]+)_(.*)")


def mark(warehouse: Warehouse, action: Action, days: Days | None) -> None:
    """Call it on a new clone whose code, or whose parents' code, is not production's."""
    value = f"{int(time.time())}_{str(days or '').replace(' ', '_')}"
    warehouse.patch(action.target, MetadataPatch(labels={_LABEL: value}))


def tell(diff: TableDiff, action: Action, warehouse: Warehouse, state: State) -> None:
    """Add to a table's difference what it rests on."""
    table = warehouse.describe(action.target) if action.kind == "incremental" else None
    found = _VALUE.fullmatch(table.labels.get(_LABEL, "")) if table else None
    if not (table and found and diff.rows):
        return
    cloned_at, days = int(found[1]), found[2].replace("_", " ")
    result = next((result for _, result in by_lock(state, action.name)), None)
    if result and result.finished_at >= cloned_at:
        loaded, rows = result.status == "succeeded", result.rows_changed
    else:
        # The run's state is on another machine.
        built = read_mark(action.target, table.labels)
        loaded, rows = bool(built and built.build), None if days else 0
    if loaded and (rows != 0 or diff.rows.added or diff.rows.removed or diff.rows.changed):
        diff.tried = days or None
        what = f"recomputed {days}" if days else "made one ordinary load"
        diff.notes.append(f"The new code {what}. The other rows are production's, and untried.")
        return
    why = "its load did not succeed"
    if loaded:
        why = f"it returns none for {days}" if days else "its load found none to add"
    diff.status = "untried" if diff.status == "same" else diff.status
    diff.notes.append(
        f"No row was computed with the new code: {why}. --full-refresh computes them all."
    )
