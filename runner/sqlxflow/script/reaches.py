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
from sqlxflow.facts.overwrites.doubts import TIMES, Doubt, Doubter
from sqlxflow.facts.overwrites.drifts import Drift
from sqlxflow.facts.overwrites.first_build import is_lifted
from sqlxflow.facts.overwrites.positions import Position, further
from sqlxflow.facts.overwrites.rules import is_kept_up
from sqlxflow.facts.project import facts_of, named_by
from sqlxflow.facts.texts import texts_of
from sqlxflow.facts.tokens import names_in, tokenize
from sqlxflow.metadata import Partitioning, Table
from sqlxflow.ports import Lookup, PermanentError, Warehouse, described
from sqlxflow.script import reports
from sqlxflow.script.clock import moment_of
from sqlxflow.script.columns import named
from sqlxflow.script.draft import Draft
from sqlxflow.script.empty_tables import is_empty
from sqlxflow.script.partitions import read_partitioning
from sqlxflow.script.stored_code import with_views


class Reaches:
    def __init__(self, draft: Draft, table: Table | None, warehouse: Warehouse) -> None:
        self._draft, self._table, self._warehouse = draft, table, warehouse
        self._labels = table.labels if table else {}
        self._moment = moment_of(draft.manifest)
        self._now = self._moment or datetime.now(UTC)
        own, name = facts_of(draft.manifest), draft.action.name
        self.facts = draft.upstream = draft.upstream or with_views(own, name, warehouse)

    def cuts(self, types: dict[str, str], by: Partitioning) -> Cuts:
        return cuts_of(self.facts, self._draft.action.name, types, by, self._moment)

    def record(self, first_build: bool) -> None:
        """Have the table labelled once it is loaded. A load only widens a reach, so it may fail."""
        draft, found = self._draft, dict[str, Position]()
        for drift in filter(self._counts, self._drifts(first_build)):
            is_first = first_build or self._is_empty
            # With the checks off, the user vouches for where the bound stands.
            is_new = is_first or not draft.settings.check_merges
            label, last = self._label(drift), None if is_new else self.recorded(drift)
            # A table upstream may have been built when the clock had an earlier start.
            is_new &= not (drift.is_start and drift.by_clock and drift.condition.query.upstream)
            if first_build and not drift.is_start and is_lifted(drift.condition):
                found[label] = Position.open_at(datetime.now(UTC))
            elif (is_new or last) and (sql := self._reported(drift, is_first)):
                draft.reports.append(reports.statement(label, last, sql))
            elif (is_new or last) and (present := self._present(drift)):
                found[label] = further(drift.is_start, present, last, found.get(label))
        stale = {key: "" for key in self._labels if key.startswith(reports.LABELS)}
        draft.label(stale | {key: reach.label for key, reach in found.items()})

    def doubt(self, drift: Drift, doubter: Doubter) -> Doubt | None:
        """None unless it may leave out rows that it let into a stored partition."""
        if not self._counts(drift):
            return None
        present, reach = self._present(drift), self.recorded(drift)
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
        return doubt._replace(moves="" if self._labels.get(self._label(drift)) else "unknown")

    def has_moved(self, drift: Drift, once: Callable[[str], str]) -> str:
        """A test for the script, where only that can tell. `once` holds a value in a variable."""
        sql, reach = self._reported(drift, first_build=False), self.recorded(drift)
        if not (sql and reach) or reach.is_open:
            return ""
        return reach.is_left_by(once(sql), drift.is_start)

    def recorded(self, drift: Drift) -> Position | None:
        found = Position.of_label(self._labels.get(self._label(drift), ""))
        # With no label, another program has loaded it, with any rows that there were by then.
        return found or (None if drift.is_start else Position.open_at(self._last_change))

    def _counts(self, drift: Drift) -> bool:
        """Tell whether it bounds a time or an id, and may differ between loads of a partition."""
        if drift.is_foreseen(self._now):
            is_bound = drift.is_of_window or self._present(drift)
            return bool(is_bound) and not drift.is_tied(self._now)
        is_told = drift.is_of_window or drift.bound.is_dated or drift.is_id
        return is_told or self._has_time_type(drift)

    def _has_time_type(self, drift: Drift) -> bool:
        action, project = drift.limit.values.flow.action, self._draft.manifest.project
        targets = {str(target).lower(): target for target, _ in named_by(action, project)}
        compared = drift.condition.term if drift.inputs else drift.limit.dating.base
        for column in compared.leaves:
            for target in filter(None, (targets.get(each.table) for each in column.sources)):
                with suppress(PermanentError):
                    table = described(self._warehouse, target)
                    if table and (own := named(table.columns, column.text)) and own.type in TIMES:
                        return True
        return False

    def _earliest(self, drift: Drift, present: Position, last: Position | None) -> Position | None:
        """Of a start that follows the clock. None if it may have been anywhere."""
        if last and last.number >= present.number:
            return last
        then = drift.first_load(self._now, self._last_change, exactly=bool(last))
        earlier = drift.at(then) if then else None
        return further(False, earlier, last) if earlier else last

    def _present(self, drift: Drift) -> Position | None:
        return drift.at(datetime.now(UTC) if drift.is_real_time else self._now)

    def _reported(self, drift: Drift, first_build: bool) -> str:
        """The SQL of a bound that only the script can work out. Empty if it cannot either."""
        condition, sql = drift.condition, drift.sql(self._moment)
        if not sql or drift.is_foreseen(self._now):
            return ""
        is_watermark = condition.origin == "watermark"
        if condition.query.upstream:
            # Such a value may have moved on since that table was built.
            is_known = not (is_watermark or is_kept_up(condition, drift.limit.value))
            return sql if is_known and self._is_valid(f"SELECT {sql}") else ""
        lacks = (self._names(False) - self._names(True)) & names_in(tokenize(sql))
        is_shared = condition.is_in_first_build and not (is_watermark or lacks)
        return sql if is_shared or not first_build else ""

    def _is_valid(self, sql: str) -> bool:
        with suppress(PermanentError):
            self._warehouse.estimate(sql)
            return True
        return False

    def _names(self, first_build: bool) -> set[str]:
        return names_in(tokenize(" ".join(texts_of(self._draft.action, first_build))))

    def _label(self, drift: Drift) -> str:
        return f"sqlxflow_{drift.name}" + "_read" * (not drift.is_foreseen(self._now))

    @cached_property
    def _last_change(self) -> datetime:
        [version] = self._warehouse.versions([Lookup(self._draft.action.target, "output")])
        return datetime.fromtimestamp(version.changed_at, UTC) if version else self._now

    @cached_property
    def _is_empty(self) -> bool:
        return bool(self._table and is_empty(self._draft, self._table, self._warehouse))

    def _drifts(self, first_build: bool) -> list[Drift]:
        action = self._draft.action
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
