"""How far each moving bound of an overwrite's rules has reached since the table was built.

The table keeps that in labels, so that it holds on any backend and needs no run state.
"""

from contextlib import suppress
from datetime import UTC, datetime

from msgspec.structs import replace

from sqlxflow.facts.outline.flow import UNREADABLE
from sqlxflow.facts.outline.opened import opened_flow
from sqlxflow.facts.overwrites.doubts import Doubt, Doubter
from sqlxflow.facts.overwrites.drifts import Drift
from sqlxflow.facts.overwrites.moving_rules import drifts_of
from sqlxflow.facts.overwrites.positions import Position
from sqlxflow.facts.overwrites.tracing import conditions_of
from sqlxflow.facts.project import facts_of
from sqlxflow.metadata import Table
from sqlxflow.ports import Lookup, PermanentError, Warehouse
from sqlxflow.script.clock import moment_of
from sqlxflow.script.draft import Draft
from sqlxflow.script.partitions import read_partitioning
from sqlxflow.script.stored_code import with_views

_LABELS = ("sqlxflow_start_", "sqlxflow_end_")
# A table of settings is far smaller. What a larger one gives follows its data.
_MOST_BYTES = 100 * 2**20


class Reaches:
    def __init__(self, draft: Draft, table: Table | None, warehouse: Warehouse) -> None:
        self._draft, self._warehouse = draft, warehouse
        self._labels = table.labels if table else {}
        self._moment = moment_of(draft.manifest)
        self._now = self._moment or datetime.now(UTC)

    def record(self, first_build: bool) -> None:
        """Have the table labelled once it is loaded. A reach only grows, so a failure is safe."""
        draft, found = self._draft, dict[str, int]()
        for drift in self._drifts() if draft.settings.check_merges else ():
            label, last = _label(drift), None if first_build else self._recorded(drift)
            # Loads before ours had earlier starts, and so may have had a table upstream.
            is_first = first_build and not (drift.by_clock and drift.condition.query.upstream)
            is_known = is_first or last is not None or drift.is_setting or not drift.is_start
            present = self._present(drift) if is_known and not drift.is_tied(self._now) else None
            numbers = [n for n in (present and present.number, last, found.get(label)) if n]
            if numbers or present:
                found[label] = (min if drift.is_start else max)(numbers, default=0)
        stale = {key: "" for key in self._labels if key.startswith(_LABELS)}
        labels = stale | {key: str(number) for key, number in found.items()}
        draft.action = replace(draft.action, labels=draft.action.labels | labels)

    def doubt(self, drift: Drift, doubter: Doubter) -> Doubt | None:
        """None unless it may leave out rows that it let into a stored partition."""
        present, last = self._present(drift), self._recorded(drift)
        if present is None:
            is_moving = drift.is_start and not drift.is_setting
            is_time = drift.bound.is_dated and not drift.condition.partition
            return _asked(drift, doubter, None, not is_moving) if is_moving or is_time else None
        if drift.is_tied(self._now):
            return None
        if drift.is_start and drift.is_setting and last is None:
            # A var that a run gives may differ in each. What the project keeps mostly stays put.
            is_given = bool(drift.bound.drivers.vars & self._draft.manifest.overrides.vars.keys())
            return _asked(drift, doubter, None, is_guess=not is_given)
        if drift.is_start:
            reach = self._earliest(drift, present, last)
            if reach is not None and reach >= present.number:
                return None
            return _asked(drift, doubter, None if reach is None else Position(reach, present.like))
        # With no label, another program has loaded it, with any rows that there were by then.
        is_guess = last is None and present.is_time and not drift.condition.partition
        reach = Position.of(self._last_change()).number if is_guess else last
        if reach is None or reach <= present.number:
            return None
        return _asked(drift, doubter, Position(reach, present.like), is_guess)

    def _earliest(self, drift: Drift, present: Position, last: int | None) -> int | None:
        """None if the start may have been anywhere."""
        if drift.bound.follows != {"clock"} or (last is not None and last >= present.number):
            return last
        then = drift.first_load(self._now, self._last_change(), exactly=last is not None)
        earlier = drift.at(then) if then else None
        return max(earlier.number, last or 0) if earlier else last

    def _last_change(self) -> datetime:
        [version] = self._warehouse.versions([Lookup(self._draft.action.target, "output")])
        return datetime.fromtimestamp(version.changed_at, UTC) if version else self._now

    def _recorded(self, drift: Drift) -> int | None:
        text = self._labels.get(_label(drift), "")
        return int(text) if text.isdecimal() else None

    def _present(self, drift: Drift) -> Position | None:
        return drift.at(self._now, self._look_up)

    def _look_up(self, value: str) -> object:
        known, sql = self._draft.looked_up, f"SELECT {value} AS bound"
        if sql not in known:
            known[sql] = None
            # The pre-operations may have yet to make the table.
            with suppress(PermanentError):
                if (self._warehouse.estimate(sql) or 0) <= _MOST_BYTES:
                    known[sql] = self._warehouse.query(sql)[0]["bound"]
        return known[sql]

    def _drifts(self) -> list[Drift]:
        name, by = self._draft.action.name, read_partitioning(self._draft.action.partition_by)
        if not (by and by.column):
            return []
        facts = with_views(facts_of(self._draft.manifest), name, self._warehouse)
        with suppress(*UNREADABLE):
            columns = {
                by.column,
                *(column for column, _ in opened_flow(facts, name).output.columns),
            }
            conditions = conditions_of(facts, name, sorted(columns), by.column)
            return drifts_of(conditions, self._moment)
        return []


def _label(drift: Drift) -> str:
    return f"sqlxflow_{drift.name}"


def _asked(drift: Drift, doubter: Doubter, reach: Position | None, is_guess: bool = False) -> Doubt:
    return doubter.of_drift(drift.condition, *drift.asked(reach), is_guess)
