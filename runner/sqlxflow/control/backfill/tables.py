"""How one incremental table gets its days: by which query and windows, or why it cannot."""

from datetime import datetime
from functools import cached_property, partial
from typing import NamedTuple

from msgspec.structs import replace

from sqlxflow.compiler.manifest import Action
from sqlxflow.control.backfill import operations, windows
from sqlxflow.control.backfill.code import PROBE, Variants
from sqlxflow.control.backfill.ranges import Ranges
from sqlxflow.control.backfill.reach import Changed, DaysReached
from sqlxflow.control.backfill.request import (
    DAY,
    BackfillRequest,
    Refused,
    period_end,
    period_start,
)
from sqlxflow.control.backfill.stored import Extent, StoredRows
from sqlxflow.control.backfill.windows import ByClock, ByVars, Slice
from sqlxflow.days import BEGINNING, TICK, Days, day_at, midnight
from sqlxflow.facts.configs import keys_of, replaced_by
from sqlxflow.facts.texts import has_no_rows
from sqlxflow.facts.time.snapshots import snapshot
from sqlxflow.facts.time.windows import deletes, rebuilds_whole, span
from sqlxflow.script.draft import Draft
from sqlxflow.script.load import is_repeatable
from sqlxflow.script.partitions import read_partitioning


class Planned(NamedTuple):
    action: Action
    # vars, clock, watermark or none.
    kind: str = "none"
    steps: tuple[Slice, ...] = (Slice(),)
    # The plain tables and views that each step builds first.
    staging: tuple[str, ...] = ()
    # What it rewrites, if it is an incremental table.
    changed: Changed | None = None
    # Whether a window reads only its own days, so that it can share a run with its parent's.
    keeps_days_apart: bool = True
    # Whether a step that has committed may be run again.
    is_idempotent: bool = True
    # Of an append by vars: it may load only days that it does not have.
    must_be_new: bool = False
    extent: Extent | None = None


class TablePlanner:
    def __init__(
        self,
        code: Variants,
        request: BackfillRequest,
        reach: DaysReached,
        action: Action,
        stored: StoredRows | None,
    ) -> None:
        self.code, self.request, self.reach = code, request, reach
        self.action, self.name, self.stored = action, action.name, stored
        plain = filter(code.is_plain, code.behind(self.name))
        by_dates = any(map(code.reads_vars, (self.name, *plain)))
        self.vars = code.date_vars if by_dates else ()
        self.window = window = code.window(self.name, self.vars)
        self.kind = "vars" if by_dates else window.kind
        if self.kind == "vars" and not by_dates:
            # A var may be a fixed first day, beside a window by the clock.
            if "clock" in window.follows and any(
                bound.side == "start" and "clock" in bound.follows for bound in window.bounds
            ):
                self.kind = "clock"
            else:
                self.vars = windows.in_order(code, frozenset(window.vars))
                self.window = code.window(self.name, self.vars)
        self.period = ""
        self._can_set_back = partial(operations.can_set_back, code, action, self.vars)

    def plan(self) -> Planned:
        self._refuse_early()
        if self.kind == "none" and self._is_repeatable and not self.reach.sources(self.name):
            return Planned(self.action)
        if self.stored is None and self._first_build_is_whole:
            return Planned(self.action, self.kind, changed=Changed(None))
        extent = self._extent()
        column = extent.column if extent else "" if self.stored else self._window_column
        self.period, zone = self.reach.period(self.name, column) if column else ("", "")
        zone = extent.dates.zone if extent else self.window.zone
        ranges = Ranges(self.code, self.request, self.reach, self.action, self.window, extent)
        days = ranges.days(self.kind, column, zone, self.period, self._first_build_is_whole)
        if self._first_build_is_whole and not self.vars and (limit := self._first_build_from):
            days = self._not_before(days, limit)
        self._refuse_cut_partitions(days)
        if column or self.kind != "none" or self._appends:
            operations.refuse_own_rows(self.code.with_procedures(self.name), self.action)
        if not self.request.force:
            operations.refuse_unseen(self.code.with_procedures(self.name), self.action)
        if not column:
            return self._undated(days)
        operations.refuse_post_operations(self.code.facts, self.action, self.request.force)
        return self._replacing(days, extent)

    def _not_before(self, days: Days, limit: datetime) -> Days:
        """Days that were added to the range go no further back than the query's first whole one."""
        day = period_end(day_at(limit - TICK, days.zone), self.period) + DAY
        start = min(midnight(day, days.zone), days.asked_from or days.start)
        return windows.within(days, max(start, days.start), days.end)

    def _refuse_early(self) -> None:
        code, window = self.code, self.window
        if column := snapshot(code.facts, self.name):
            raise Refused(
                f"stores the present state under the run's date ({column}), and a past day's "
                "state is gone. Leave it out with --exclude."
            )
        if window.real_time and not (self.kind == "vars" or self._first_build_is_whole):
            raise Refused(
                "cuts its window by the real time, in a view or under `clock: warehouse`, so no "
                "run can load a past day. Move the condition into the table's own query."
            )
        repeats = self.kind == "none" and self._appends
        if self.stored and repeats and not operations.skips_stored_rows(code.facts, self.action):
            raise Refused(
                "appends the same rows whatever the dates, so a backfill would double them. "
                "Leave it out with --exclude."
            )
        marks = window.watermark
        if marks and marks.on_stamp and code.output(self.name).clocks([marks.column]):
            raise Refused(
                f"starts each load from the time of the last one ({marks.column}), and new stamps "
                f"on old days would make it skip rows. {self._way_on}"
            )
        if self.kind == "clock" and not window.closed and self._appends and not self._clears_all:
            raise Refused(
                "appends a window that has no end, so what a past run saw cannot be had again. "
                "Give its filter an upper bound, or the table a uniqueKey."
            )

    @property
    def _way_on(self) -> str:
        if not rebuilds_whole(self.code.facts, self.name):
            return "Leave it out with --exclude."
        return "Rebuild it with `run --full-refresh`, or leave it out with --exclude."

    @property
    def _is_repeatable(self) -> bool:
        action = self.action
        return is_repeatable(
            Draft(action, self.code.manifest, action.incremental or action.statements)
        )

    @property
    def _appends(self) -> bool:
        return self.action.strategy == "append"

    @property
    def _clears_all(self) -> bool:
        return any(
            each and not (each.end or each.partial)
            for each in deletes(self.code.facts, self.name, self.code.now)
        )

    @cached_property
    def _window_column(self) -> str:
        """With `UNNEST(GENERATE_DATE_ARRAY(start, end)) AS day`, that column is the window."""
        if self.window.column or self.window.kind != "none" or not self.vars:
            return self.window.column if self.window.dated else ""
        values = self.code.values(self.vars, *PROBE).values()
        return self.code.output(self.name, self.vars).calendar(tuple(values))

    def _extent(self) -> Extent | None:
        if not self.stored:
            return None
        if self._window_column and not self.window.column:
            return self.stored.extent([self._window_column], "UTC")
        found = self.stored.by_window(self.window)
        # The query of a first build gives every row, so any date of the rows can pick some.
        if found or not self._first_build_is_whole:
            return found
        return self.stored.extent(self.reach.columns(self.name), "") or self.stored.by_config()

    @cached_property
    def _first_build_is_whole(self) -> bool:
        """Tell whether a first build's query, as it is now, has no window that moves."""
        code = self.code
        if has_no_rows(self.action.statements) or self._staging:
            return False
        if self.vars and code.first_build_reads_vars(self.name, self.vars):
            return False
        first = code.window(self.name, first_build=True)
        if first.kind == "unknown" or not self._can_set_back(first_build=True):
            return False
        starts = (bound for bound in (*first.bounds, *first.edges) if bound.side == "start")
        if not any("clock" in bound.follows for bound in starts):
            return True
        # A first build of the last 90 days gives any of those.
        asked = midnight(self.request.first, first.zone)
        is_limit = self.kind == "watermark" or self.window.real_time
        return is_limit and self._first_build_from is not None and self._first_build_from <= asked

    @cached_property
    def _first_build_from(self) -> datetime | None:
        found = span(self.code.facts, self.name, self.code.now, first_build=True)
        return found.start if found else None

    @cached_property
    def _staging(self) -> tuple[str, ...]:
        return tuple(self.code.staging(self.name, self.vars, by_clock=True))

    def _replacing(self, days: Days, extent: Extent | None) -> Planned:
        code, window, whole = self.code, self.window, self._first_build_is_whole
        involved = (self.name, *self._staging)
        names, mixes = frozenset([days.column]), False
        for query in (code.output(each, self.vars) for each in involved):
            names, mixes = query.inputs(names), mixes or query.mixes_days(names)
        mixes = mixes and not (self._window_column and not window.column)
        stores_time = any(code.stores_time(each, self.vars) for each in involved)
        days = replace(days, by_key=self._goes_by_key(days, extent))
        # Only the first build's query sees a row's other days, as a full refresh would.
        is_exact = not (mixes or days.by_key) and days.column == self._window_column
        is_exact = is_exact and self._in_one_zone(extent)
        if not (whole or self._in_one_zone(extent)):
            raise Refused(
                f"filters by days in {window.edges[0].zone} and stores {days.column} in another "
                f"zone, so no window gives a whole day. Use one zone for both. {self._way_on}"
            )
        has_earlier = bool(extent and extent.oldest and extent.oldest < days.start)
        has_earlier = has_earlier and self._can_set_back(first_build=False)
        follows_itself = "watermark" in window.follows
        if whole and days.start == BEGINNING:
            steps = [Slice(replace(days, first_build=True))]
        elif self.kind == "vars":
            first_build = (whole and not is_exact) or (follows_itself and not has_earlier)
            steps = self._by_vars(
                days, first_build, several=(whole or not mixes) and not stores_time
            )
        elif whole and not (self.kind == "clock" and stores_time):
            steps = self._at_once(days, cheap=is_exact and has_earlier)
        elif self.kind == "clock" or "clock" in window.follows or self._staging:
            first_build = (whole and not is_exact) or (follows_itself and not whole)
            steps = self._by_clock(days, first_build, several=not (mixes or stores_time))
        elif self.kind == "watermark" and has_earlier and not window.closed:
            steps = [Slice(each) for each in self._sized(days)]
        else:
            why = window.reason or "its first build does not give them"
            raise Refused(f"has no query that returns {days}: {why}. Leave it out with --exclude.")
        by_first_build = bool(steps[0].days and steps[0].days.first_build)
        if not self._can_set_back(by_first_build):
            raise Refused(
                "starts from a watermark that a backfill cannot set back, so it would get only a "
                "part of each day. Read the watermark from ${self()} in the table's own query."
            )
        if not (whole and by_first_build) and self.kind != "watermark":
            steps = [
                s._replace(days=s.days and replace(s.days, unseen_from=days.end)) for s in steps
            ]
        moves_keys = days.by_key and days.column not in keys_of(self.action)
        spills = moves_keys or days.watermark not in ("", days.column)
        is_timestamp = bool(extent and extent.dates.column.type == "TIMESTAMP")
        return Planned(
            self.action,
            self.kind if self.kind != "unknown" else "none",
            tuple(steps),
            self._staging,
            Changed(days, is_timestamp, spills),
            keeps_days_apart=not mixes,
            must_be_new=self.kind == "vars" and self._appends and not self._clears_window,
            extent=extent,
        )

    def _in_one_zone(self, extent: Extent | None) -> bool:
        """`DATE(seen_at) AS day` is of UTC, whatever zone the filter on `seen_at` names."""
        if not extent or extent.dates.column.type != "DATE":
            return True
        cuts = (bound for bound in self.window.edges if bound.drivers.moves)
        return all(
            bound.zone == (bound.column_zone or "UTC") for bound in cuts if bound.column_unit
        )

    def _goes_by_key(self, days: Days, extent: Extent | None) -> bool:
        action = self.action
        if action.strategy != "merge":
            return False
        if days.column in keys_of(action):
            return bool(self.code.manifest.settings_for(action).keep_on_update)
        # Under such a filter a key may be unique only within a day, which one day cannot show.
        is_filtered = action.update_partition_filter or action.incremental_predicates
        if not (self.stored and extent and extent.oldest != extent.newest):
            return not is_filtered
        return not self.stored.repeats_keys(extent.dates)

    def _sized(self, days: Days) -> list[Days]:
        if not self.request.is_sized:
            return [days]
        return windows.split(days, self.request, self.code.now.date(), self.period)

    def _at_once(self, days: Days, cheap: bool) -> list[Slice]:
        """The incremental query reads less, where it is known to give the same rows."""
        window = self.window
        if cheap and set(window.follows) == {"watermark"} and not window.closed:
            return [Slice(each) for each in self._sized(days)]
        is_one_day = cheap and self.kind == "clock" and days.first == days.last
        steps = self._by_clock(days, False, several=True) if is_one_day and window.closed else []
        if len(steps) == 1 and not window.real_time:
            return steps
        return [Slice(each) for each in self._sized(replace(days, first_build=True))]

    def _by_vars(self, days: Days, first_build: bool, several: bool) -> list[Slice]:
        code, request = self.code, self.request
        days = replace(days, first_build=first_build)
        by_vars = ByVars(code, self.name, self.vars, first_build)
        if several and not request.is_sized and by_vars.is_understood and by_vars.returns(days):
            return [by_vars.step(days)]
        if first_build and self._first_build_is_whole and several:
            return [by_vars.step(each) for each in self._sized(days)]
        pieces = windows.split(days, request, code.now.date(), self.period)
        if by_vars.is_understood and not by_vars.returns(pieces[0]):
            way_on = "Leave out --days and --months." if request.is_sized else self._way_on
            raise Refused(f"does not return all of {pieces[0]} for any dates in its vars. {way_on}")
        return [by_vars.step(each) for each in pieces]

    def _by_clock(self, days: Days, first_build: bool, several: bool) -> list[Slice]:
        by_first = first_build and not self._first_build_is_whole
        by_clock = ByClock(self.code, self.name, by_first, days.zone)
        steps = list(by_clock.steps(replace(days, first_build=first_build), several))
        if not steps:
            raise Refused(f"has no run that loads {days}. Give days that it loads.")
        parts = [step.days for step in steps if step.days and step.days.last]
        unit = self.period or ("DAY" if days.column and self._holds_days(days) else "")
        if unit and (cut := next((part for part in parts if _cuts(part, unit)), None)):
            raise Refused(
                f"has one row for a longer time than a run's window, so {cut} would replace it "
                f"with a part. {self._way_on}"
            )
        return steps

    def _holds_days(self, days: Days) -> bool:
        columns = self.stored.table.columns if self.stored else ()
        return any(c.name.lower() == days.column and c.type == "DATE" for c in columns)

    @cached_property
    def _clears_window(self) -> bool:
        own = self.action.target.key
        return operations.clears_window(self.code, self.name, self.vars, own)

    def _undated(self, days: Days) -> Planned:
        """No column dates its rows, so each window is an ordinary load."""
        code, action, window = self.code, self.action, self.window
        if self.kind in ("none", "unknown", "watermark"):
            if self.kind == "none" and self._is_repeatable:
                return Planned(action, changed=Changed(None))
            raise Refused(f"has no date column by which its days could be replaced. {self._way_on}")
        key_moves = code.moves(self.name, replaced_by(action), self.vars)
        if not self._appends and window.kind != "none" and not (key_moves or window.whole_groups):
            if window.aggregates or action.strategy == "overwrite":
                raise Refused(
                    "does not store the date that its window cuts, so each window would replace "
                    f"rows of other days with a part of them. {self._way_on}"
                )
            if self.request.last and self.request.last < code.now.date() - DAY:
                raise Refused(
                    "does not store the date that its window cuts, so an old window could bring "
                    "back old versions of its rows. Leave out --to, which replays the later days."
                )
        blind = self._appends and not self._clears_window
        if self.kind == "vars":
            steps = self._by_vars(days, first_build=False, several=False)
        else:
            steps = self._by_clock(days, first_build=False, several=False)
        return Planned(
            action,
            self.kind,
            tuple(steps),
            self._staging,
            Changed(days),
            keeps_days_apart=False,
            is_idempotent=not blind,
            must_be_new=blind,
        )

    def _refuse_cut_partitions(self, days: Days) -> None:
        """An overwrite by vars takes its windows for whole partitions."""
        partitioning = read_partitioning(self.action.partition_by)
        unit = partitioning.unit if partitioning else ""
        if (
            self.kind != "vars"
            or self.action.strategy != "overwrite"
            or unit not in ("MONTH", "YEAR")
        ):
            return
        request = self.request
        if days.last and not self.period and (request.days or _cuts(days, unit)):
            first, last = period_start(days.first, unit), period_end(days.last, unit)
            raise Refused(
                f"is overwritten by {unit.lower()}, so a window must hold whole {unit.lower()}s. "
                f"Use --from {first} --to {last} --months {12 if unit == 'YEAR' else 1}, or leave "
                "the table out."
            )
        self.period = self.period or unit


def _cuts(days: Days, period: str) -> bool:
    assert days.last
    whole = period_start(days.first, period), period_end(days.last, period)
    return (days.start, days.end) != (
        midnight(whole[0], days.zone),
        midnight(whole[1] + DAY, days.zone),
    )
