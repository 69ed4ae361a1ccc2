"""How far each end and each moving rule of an overwrite has reached since the table was built.

The table keeps that in labels, so that it holds on any backend and needs no run state. A bound
with no label may have stood anywhere.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property

from sqlxflow.facts.outline.flow import UNREADABLE
from sqlxflow.facts.outline.opened import opened_flow
from sqlxflow.facts.overwrites.cuts import Cuts, cuts_of
from sqlxflow.facts.overwrites.doubts import Doubt, Doubter
from sqlxflow.facts.overwrites.drifts import Drift
from sqlxflow.facts.overwrites.first_build import is_lifted
from sqlxflow.facts.overwrites.moving_rules import read_bounds
from sqlxflow.facts.overwrites.positions import Position, further
from sqlxflow.facts.overwrites.tracing import own_conditions
from sqlxflow.facts.project import facts_of
from sqlxflow.metadata import Partitioning, Table
from sqlxflow.ports import Lookup, Warehouse
from sqlxflow.script import reports, staging
from sqlxflow.script.bounds import Bounds
from sqlxflow.script.clock import moment_of
from sqlxflow.script.draft import Draft
from sqlxflow.script.empty_tables import is_empty
from sqlxflow.script.partitions import read_partitioning
from sqlxflow.script.stored_code import with_views

# After an end's label: the time up to which the table may have been loaded with no end.
_OPENED = "_open"


class Reaches:
    def __init__(self, draft: Draft, table: Table | None, warehouse: Warehouse) -> None:
        self._draft, self._table, self._warehouse = draft, table, warehouse
        self._labels = table.labels if table else {}
        self._bounds = Bounds(draft, warehouse)
        self._moment = moment_of(draft.manifest)
        self._now = self._moment or datetime.now(UTC)
        own, name = facts_of(draft.manifest), draft.action.name
        self.facts = draft.upstream = draft.upstream or with_views(own, name, warehouse)

    def cuts(self, types: dict[str, str], by: Partitioning) -> Cuts:
        return cuts_of(self.facts, self._draft.action.name, types, by, self._moment)

    def record(self, first_build: bool) -> None:
        """Have the table labelled once it is loaded. A load only widens a reach, so it may fail."""
        draft, found = self._draft, dict[str, Position]()
        for drift in filter(self._bounds.counts, self._drifts(first_build)):
            is_first = first_build or self._is_empty
            # With the checks off, the user vouches for where the bound stands.
            is_new = is_first or not draft.settings.check_merges
            label, last = self._bounds.label(drift), None if is_new else self.recorded(drift)
            # A table upstream may have been built when the clock had an earlier start.
            is_new &= not (drift.is_start and drift.by_clock and drift.condition.query.upstream)
            if first_build and not drift.is_start and is_lifted(drift.condition):
                found[label] = Position.open_at(datetime.now(UTC))
            elif (is_new or last) and (sql := self._bounds.reported(drift, is_first)):
                draft.reports.append(reports.statement(label, last, sql))
            elif (is_new or last) and (present := self._bounds.present(drift)):
                found[label] = further(drift.is_start, present, last, found.get(label))
            if last and (opened := self._opened(drift) or (last if last.is_open else None)):
                found[label + _OPENED] = opened
        stale = {key: "" for key in self._labels if key.startswith(reports.LABELS)}
        draft.label(stale | {key: reach.label for key, reach in found.items()})

    def doubt(self, drift: Drift, reach: Position | None, doubter: Doubter) -> Doubt | None:
        """None unless it may leave out rows that it let into a stored partition."""
        if not self._bounds.counts(drift):
            return None
        present = self._bounds.present(drift)
        if present and drift.is_start and drift.bound.follows == {"clock"}:
            reach = self._earliest(drift, present, reach)
        is_sure = bool(reach and not reach.is_open)
        if is_sure and present and further(drift.is_start, present, reach) == present:
            return None
        if (reach and not drift.takes(reach)) or self._is_empty:
            return None
        doubt = doubter.of_drift(drift.condition, *drift.asked(reach))
        if not drift.is_of_window:
            return doubt._replace(moves="moved" if is_sure else "unknown")
        # A total may hide that it has lost rows, as the greatest value does.
        is_cut = is_sure and drift.condition.partition and not drift.condition.by_shard
        doubt = doubt._replace(totals=None) if is_cut and doubt.left_out else doubt
        has_label = self._labels.get(self._bounds.label(drift))
        return doubt._replace(moves="" if has_label else "unknown")

    def has_moved(self, drift: Drift, reach: Position | None, once: Callable[[str], str]) -> str:
        """A test for the script, where only that can tell. `once` holds a value in a variable."""
        sql = self._bounds.reported(drift, first_build=False)
        if not (sql and reach) or reach.is_open:
            return ""
        return reach.is_left_by(once(sql), drift.is_start)

    def recorded(self, drift: Drift) -> Position | None:
        found = Position.of_label(self._labels.get(self._bounds.label(drift), ""))
        # With no label, another program has loaded it, with any rows that there were by then.
        return found or (None if drift.is_start else Position.open_at(self._last_change))

    def furthest(self, drift: Drift) -> Position | None:
        """It is open again for partitions that a load with no known end may have filled."""
        reach, opened = self.recorded(drift), self._opened(drift)
        if not (reach and reach.is_time and opened):
            return reach
        since = drift.first_load(self._now, self._last_change, exactly=False)
        return reach if since and since > opened.moment else Position.open_at(reach.moment)

    def was_built_for_less(
        self, name: str, drift: Drift, once: Callable[[str], str]
    ) -> tuple[str, ...] | None:
        """When a table upstream lacks rows that its bound now lets in. None if that is no loss."""
        if not self._bounds.counts(drift):
            return None
        owner, table = drift.limit.values.flow.action, self.facts.manifest.actions[name].target
        built, reach = self._bounds.as_built(drift), self.recorded(drift)
        if owner.name != name or not built:
            has_own = owner.name != name and owner.kind != "view"
            inputs = [owner.target] if has_own else drift.tables(drift.limit.value)
            return () if staging.is_older(table, inputs, self._warehouse) else None
        if reach and further(drift.is_start, built, reach) == built:
            return None
        sql = drift.sql(self._moment)
        is_told = sql and self._bounds.is_valid(f"SELECT {sql}")
        return (built.is_left_by(once(sql), not drift.is_start),) if is_told else ()

    def _opened(self, drift: Drift) -> Position | None:
        return Position.of_label(self._labels.get(self._bounds.label(drift) + _OPENED, ""))

    def _earliest(self, drift: Drift, present: Position, last: Position | None) -> Position | None:
        """Of a start that follows the clock. None if it may have been anywhere."""
        if last and last.number >= present.number:
            return last
        then = drift.first_load(self._now, self._last_change, exactly=bool(last))
        earlier = drift.at(then) if then else None
        return further(False, earlier, last) if earlier else last

    @cached_property
    def _last_change(self) -> datetime:
        [version] = self._warehouse.versions([Lookup(self._draft.action.target, "output")])
        return datetime.fromtimestamp(version.changed_at, UTC) if version else self._now

    @cached_property
    def _is_empty(self) -> bool:
        return bool(self._table and is_empty(self._draft, self._table, self._warehouse))

    def _drifts(self, first_build: bool) -> list[Drift]:
        action = self._draft.action
        if action.strategy != "overwrite":
            found = own_conditions(self.facts, action.name)
            return [drift for each in found for drift in read_bounds(each, self._moment)]
        if not ((by := read_partitioning(action.partition_by)) and by.column):
            return []
        if self._table and not first_build:
            types = {each.name.lower(): each.type for each in self._table.columns}
            return self.cuts(types, by).drifts
        # The types are not known yet. A wrong guess costs no more than a label that is not needed.
        with suppress(*UNREADABLE):
            types = {name: "" for name, _ in opened_flow(self.facts, action.name).output.columns}
            is_date = "(" not in action.partition_by or "DATE_TRUNC" in action.partition_by.upper()
            return self.cuts(types | {by.column: "DATE" if is_date else ""}, by).drifts
        return []
