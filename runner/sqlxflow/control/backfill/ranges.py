"""Which days of a table are recomputed: those asked for, and those that must go with them."""

from datetime import date, datetime, timedelta

from sqlxflow import selection
from sqlxflow.compiler.manifest import Action
from sqlxflow.control.backfill.code import Variants
from sqlxflow.control.backfill.reach import DaysReached
from sqlxflow.control.backfill.request import (
    DAY,
    BackfillRequest,
    Refused,
    period_end,
    period_start,
)
from sqlxflow.control.backfill.stored import Extent
from sqlxflow.days import BEGINNING, TICK, Days, day_at, midnight
from sqlxflow.facts.time.windows import Window, deletes, lag, span
from sqlxflow.history.overview import next_moment


class Ranges:
    def __init__(
        self,
        code: Variants,
        request: BackfillRequest,
        reach: DaysReached,
        action: Action,
        window: Window,
        extent: Extent | None,
    ) -> None:
        self._code, self._request, self._reach = code, request, reach
        self._action, self._window, self._extent = action, window, extent

    def days(self, kind: str, column: str, zone: str, period: str, whole: bool) -> Days:
        """`whole` says that one query can give every day."""
        request, name = self._request, self._action.name
        stored = self._extent and self._extent.days
        first, last = request.first, request.last
        if last and kind == "clock":
            # Where today's row counts yesterday's data, the last day's lands a day later.
            last += lag(self._code.facts, name, self._code.now)
        asked = midnight(period_start(first, period), zone)
        reached = self._reach.days(name, column, zone) if self._reach.sources(name) else []
        if column and (reached is None or (whole and self._reach.spills(name))):
            # A row may depend on any day upstream, or at least on the earlier ones.
            reached = [(date.min if whole else first, None)]
        for start, end in reached or ():
            first, last = min(first, start), last and end and max(last, end)
        if kind != "watermark" and not whole:
            first = (
                first if first.year > 1 else min(request.first, stored[0] if stored else date.max)
            )
        if last is None and (kind == "vars" or (kind == "clock" and request.last)):
            yesterday = day_at(self._code.now, zone) - DAY
            last = max(request.last or yesterday, stored[1] if stored else first, request.first)
        start = midnight(period_start(first, period), zone) if first.year > 1 else BEGINNING
        if first.year > 1:
            asked = start if not self._is_lead_in(first) else asked
        end = midnight(period_end(last, period) + DAY, zone) if last else None
        if "clock" in self._window.follows and kind != "vars" and (due := self._due()):
            end = min(end or due, due)
            if end <= start:
                raise Refused(
                    f"loads {day_at(start, zone)} in a run that is still to come. Its last day "
                    f"that is due is {day_at(due - TICK, zone)}."
                )
        watermark = self._window.watermark
        follows = watermark.column if watermark and watermark.table == name else ""
        follows = follows or self._code.output(name).watermark() * (kind == "unknown")
        if watermark and watermark.from_metadata:
            follows = column
        if follows and follows == column:
            start = self._without_hole(start)
        return Days(
            start=start,
            end=end,
            zone=zone,
            column=column,
            watermark=follows * bool(column),
            asked_from=asked if start < asked and column else None,
            may_empty=request.force,
        )

    def _is_lead_in(self, first: date) -> bool:
        """Tell whether earlier days were added. One day may be only another zone's date."""
        return first < self._request.first - DAY

    def _without_hole(self, start: datetime) -> datetime:
        """The next load starts from the newest row, so it would never load the days before that."""
        extent, watermark = self._extent, self._window.watermark
        if not extent:
            return start
        if extent.newest is None:
            return BEGINNING
        starts = (bound for bound in self._window.edges if bound.drivers.watermark)
        if (
            not watermark
            or watermark.margin != timedelta()
            or any(bound.inclusive for bound in starts)
        ):
            return min(start, extent.newest)
        if extent.dates.column.type in ("DATETIME", "TIMESTAMP"):
            return min(start, extent.newest + TICK)
        zone = extent.dates.zone
        return min(start, midnight(day_at(extent.newest, zone) + DAY, zone))

    def _due(self) -> datetime | None:
        """Where the days end that are complete, and that no scheduled run is about to append."""
        code, name = self._code, self._action.name
        now = span(code.facts, name, code.now)
        ends = [now.end] if now and now.end else []
        if self._action.strategy != "append" or "watermark" in self._window.follows or not ends:
            return min(ends, default=None)
        for workflow in code.manifest.settings.workflows.values():
            tick = next_moment(workflow, code.now.timestamp()) if workflow.schedule else None
            if tick and name in selection.select(code.manifest, selection.selection_of(workflow)):
                coming = span(code.facts, name, datetime.fromtimestamp(tick, code.now.tzinfo))
                ends += [coming.start] if coming and coming.start and not self._clears() else []
        return min(ends)

    def _clears(self) -> bool:
        return any(deletes(self._code.facts, self._action.name, self._code.now))
