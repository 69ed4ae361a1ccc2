"""What a review recomputes on its clone of an incremental table: the newest days."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from sqlxflow import selection
from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.control.backfill.code import Variants
from sqlxflow.control.backfill.reach import DaysReached
from sqlxflow.control.backfill.request import DAY, BackfillRequest, Refused
from sqlxflow.control.backfill.stored import StoredRows
from sqlxflow.control.backfill.tables import TablePlanner
from sqlxflow.days import Days
from sqlxflow.facts.time.windows import span
from sqlxflow.ports import PermanentError, Warehouse
from sqlxflow.review.clones import TableStart
from sqlxflow.script.clock import at_moment

DAYS_TRIED = 3


class Trial(NamedTuple):
    # None where only an ordinary load can be tried.
    days: Days | None = None
    # The action with the vars and the moment of those days, where it needs others than the run's.
    action: Action | None = None


def _trial(code: Variants, action: Action, stored: StoredRows) -> Trial:
    """`stored` is production's table. A review is one run, so it gets one window."""
    with suppress(Refused, PermanentError):
        extent, window = stored.dated(), code.window(action.name)
        if not extent or not extent.days:
            return Trial()
        oldest, newest = extent.days
        first = max(oldest, newest - DAY * (DAYS_TRIED - 1))
        # What is new since production's last load is loaded too, as its next run would.
        last = None if window.kind == "watermark" else newest
        request = BackfillRequest(first, last, force=True)
        planned = TablePlanner(code, request, DaysReached(code, {}), action, stored).plan()
        step = planned.steps[-1]
        if not (step.days and step.days.column):
            return Trial()
        if not (step.vars or step.moment):
            return Trial(step.days)
        if not planned.staging:
            manifest, moment = code.compiled(dict(step.vars), step.moment), step.moment or code.now
            pinned = at_moment(manifest, action.name, moment.timestamp())
            return Trial(step.days, pinned.actions[action.name])
        # Its staging tables hold the run's own window.
        if (own := span(code.facts, action.name, code.now)) and own.start and own.start != own.end:
            return Trial(replace(step.days, start=own.start, end=own.end, asked_from=None))
    return Trial()


def trials(
    manifest: Manifest, warehouse: Warehouse, starts: Iterable[TableStart], changed: Iterable[str]
) -> dict[str, Trial]:
    """For each clone whose code, or whose parents' code, is among the `changed`."""
    code = Variants(manifest, datetime.now(UTC), warehouse)
    reached = set(selection.downstream(manifest, changed))
    found = {}
    for start in (start for start in starts if start.action.name in reached):
        if start.original:
            action, (target, table) = manifest.actions[start.action.name], start.original
            stored = StoredRows(warehouse, manifest, action, table, target)
            found[action.name] = _trial(code, action, stored)
    return found
