"""How each of a workflow's tables loads, as far as that bears on its gaps."""

import json
import re
from datetime import UTC, datetime, time, timedelta
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from sqlxflow import selection
from sqlxflow.compiler.manifest import Manifest, Target
from sqlxflow.compiler.settings import Workflow
from sqlxflow.days import Days
from sqlxflow.facts.project import Facts, facts_of, loads_rows, target_of
from sqlxflow.facts.texts import has_no_rows
from sqlxflow.facts.time import windows
from sqlxflow.facts.time.floors import floored_span, floors
from sqlxflow.facts.time.indirect import adds_indirectly, hands_rows_on
from sqlxflow.facts.time.snapshots import run_dated, snapshot
from sqlxflow.facts.time.values import is_refilled
from sqlxflow.facts.time.volatility import volatility
from sqlxflow.facts.time.windows import Span
from sqlxflow.state.cache import Recent
from sqlxflow.state.gaps import Check, Reach, Reason

_COARSE = re.compile(r"\b(WEEK|ISOWEEK|MONTH|QUARTER|YEAR|ISOYEAR)\b", re.IGNORECASE)
_MOMENTS_KEPT = 256


def instant(moment: float) -> datetime:
    return datetime.fromtimestamp(moment, UTC)


class Shape:
    def __init__(self, facts: Facts, name: str) -> None:
        self.facts, self.name, self.action = facts, name, facts.manifest.actions[name]
        self.window = windows.window(facts, name)
        self.is_snapshot = bool(snapshot(facts, name))
        # A watermark makes up for an outage, but only back to its floor.
        self.floors = floors(facts, name)
        self._key = {column.strip("`").lower() for column in self.action.unique_key}
        self._run_dated = run_dated(facts, name)
        self._volatility = [volatility(facts, n) for n in (name, *self.window.parents)]
        zones = sorted(zone for found in self._volatility for zone in found.zones)
        self.zone = zones[0] if zones and not self.window.bounds else self.window.zone
        # The same moments are asked about again before each fill.
        self._span = lru_cache(_MOMENTS_KEPT)(self._find_span)
        self._deletes = lru_cache(_MOMENTS_KEPT)(
            lambda at: windows.deletes(facts, name, instant(at))
        )

    @cached_property
    def owes(self) -> bool:
        """Tell whether a moment that it misses is lost to it."""
        window = self.window
        if not accumulates(self.facts, self.name):
            return False
        if window.kind == "watermark":
            return bool(self.floors)
        reads_clock = window.javascript or any(v.zones or v.time for v in self._volatility)
        unreadable = window.kind == "unknown" and reads_clock
        # What an operation or a query of no table stores under a load stamp is a log of its runs.
        has_rows = bool(self._run_dated) or (self.reads_rows and self.action.kind == "incremental")
        return "clock" in window.follows or unreadable or (self.is_snapshot and has_rows)

    @cached_property
    def reads_rows(self) -> bool:
        return any(table != self.target for table in self.facts.of(self.action).reads)

    @cached_property
    def waits_for_input(self) -> bool:
        """A table upstream gets its days one run at a time, so a fill finds no later day there."""
        facts, seen = self.facts, {self.name}
        for name in (queue := [self.name]):
            queue += (fresh := [parent for parent in facts.parents(name) if parent not in seen])
            seen.update(fresh)
        shapes = (shape_of(facts, name) for name in queue[1:] if accumulates(facts, name))
        return any(s.owes and (s.window.closed or s.floors or s.is_per_moment) for s in shapes)

    @cached_property
    def target(self) -> Target:
        """The table that it loads, which for an operation is not its own."""
        project = self.facts.manifest.project
        paths = (change.path for change in self.facts.changes(self.name) if len(change.path) > 1)
        written = (target_of(path, project) for path in paths)
        return next((t for t in written if str(t).lower() == self.window.table), self.action.target)

    @cached_property
    def is_per_moment(self) -> bool:
        """It stores rows under the run's date, so no other moment's load stands in for one."""
        if self.is_snapshot or self.floors:
            return self.is_snapshot
        # Beside a key, the date only says when a row was last written.
        return bool(self._run_dated & self._key if self._key else self._run_dated)

    @cached_property
    def first_build_is_whole(self) -> bool:
        if self.action.kind != "incremental" or self.is_snapshot:
            return False
        kind = windows.window(self.facts, self.name, first_build=True).kind
        return kind in ("none", "watermark") and not self.builds_empty

    @cached_property
    def builds_empty(self) -> bool:
        return self.action.kind == "incremental" and has_no_rows(self.action.statements)

    def reach(self, moment: float, first_build: bool = False) -> Reach:
        if first_build and self.first_build_is_whole:
            return Reach(known=True)
        if not self.owes or (first_build and self.builds_empty):
            return Reach()
        span = self._span(moment, True) if first_build else self._span(moment)
        if span is None:
            return Reach(key=self._reading(moment))
        start, end = (side.timestamp() if side else None for side in (span.start, span.end))
        key = f"{start} {end} {self._reading(moment) if self.is_per_moment else ''}"
        return Reach(key=key.strip(), known=True, start=start, end=end)

    def _find_span(self, moment: float, first_build: bool = False) -> Span | None:
        if self.is_snapshot or self.window.kind == "unknown":
            return None
        if self.floors and not first_build:
            return floored_span(self.facts, self.name, instant(moment))
        return windows.span(self.facts, self.name, instant(moment), first_build)

    def _reading(self, moment: float) -> str:
        """What its SQL learns from the clock at a moment."""
        dates = [date for found in self._volatility for date in found.dates(instant(moment))]
        # The time that a daily snapshot reads as well is a load stamp.
        by_time = any(found.time for found in self._volatility) and not self.is_snapshot
        return " ".join(dates) if dates and not by_time else str(moment)

    def is_repeatable(self, moment: float) -> bool:
        """Tell whether loading a window twice leaves the rows of loading it once."""
        if self.floors or (self.action.kind == "incremental" and self.action.strategy != "append"):
            return True
        verbs = {change.verb for change in self.facts.changes(self.name) if change.touches_rows}
        if self.action.kind != "incremental" and verbs <= {"MERGE", "CREATE", "ALTER"}:
            return True
        span = self._span(moment)
        deletes = self._deletes(moment)
        return bool(span and any(cleared and cleared.covers(span) for cleared in deletes))

    def obstacle(self, moment: float) -> Reason:
        """Why no later run can load this moment truthfully, whatever has happened since."""
        if self.is_snapshot:
            return "snapshot"
        mark = self.window.watermark if self.floors else None
        is_real = any(floor.drivers.real_time for floor in self.floors) or (mark and mark.on_stamp)
        if self.window.real_time or is_real:
            return "real_time"
        if self.window.kind == "unknown":
            return "unknown"
        if self.floors and self._appends_stored_rows(moment):
            return "overlaps"
        if self.is_repeatable(moment):
            return "snapshot" if self.is_per_moment and not self.window.closed else ""
        if not self.window.closed:
            return "no_end"
        return "" if self._span(moment) else "unknown"

    def _appends_stored_rows(self, moment: float) -> bool:
        """With `>= MAX(day)` and no DELETE, each further run adds the newest rows once more."""
        mark = self.window.watermark
        if not mark or self.action.strategy != "append" or self._deletes(moment):
            return False
        inclusive = any(edge.inclusive for edge in self.window.edges if edge.drivers.watermark)
        margin = mark.margin
        return margin is None or margin > timedelta() or (inclusive and not margin)

    def stays_inside(self, moment: float) -> bool:
        """Tell whether loading a moment leaves alone the rows that later moments have loaded."""
        action, window, span = self.action, self.window, self._span(moment)
        # Behind its watermark, a load finds nothing.
        if self.floors:
            return False
        deletes = self._deletes(moment)
        if span is None or not all(cleared and span.covers(cleared) for cleared in deletes):
            return False
        changed = {
            change.path[-2:] for change in self.facts.changes(self.name) if change.touches_rows
        }
        if changed - {(self.target.schema, self.target.name)} or self._builds_on_itself:
            return False
        if action.kind == "operations":
            verbs = {change.verb for change in self.facts.changes(self.name)}
            return verbs <= {"INSERT", "CREATE", "ALTER", *(("DELETE", "MERGE") if deletes else ())}
        if action.strategy == "append" or self._run_dated & self._key:
            return True
        if window.aggregates or not self._is_aligned(moment):
            return False
        # With no end, it reads all that the later moments read, as it is now.
        if span.end is None:
            return True
        if action.strategy == "merge":
            return window.column in self._key and not window.whole_groups
        words = set(re.findall(r"\w+", action.partition_by.lower()))
        whole_days = self._is_on(span, "HOUR" if "hour" in words else "DAY")
        return window.column in words and whole_days and not _COARSE.search(action.partition_by)

    @cached_property
    def _builds_on_itself(self) -> bool:
        """A running total or a history table must get its days in order."""
        query = (self.action.incremental or self.action.statements).query
        return bool(query and self.action.target.sql in query.text)

    def check(self, moment: float) -> Check | None:
        """What a fill must make sure of in the warehouse."""
        # A first build with no end takes in rows that the next load would append again.
        first = self.reach(moment, first_build=True)
        must_exist = self.action.kind == "incremental" and first.known and first.end is None
        span, empty = self._span(moment), None
        appends = not self.is_repeatable(moment) and self.shows_its_window(moment)
        if appends and span and span.start and span.end and span.start < span.end:
            empty = Days(start=span.start, end=span.end, zone=self.zone, column=self.window.column)
        return Check(self.target, must_exist, empty) if must_exist or empty else None

    def shows_its_window(self, moment: float) -> bool:
        """Tell whether the table's own rows show which window they came from."""
        if self.action.kind == "table":
            return False
        return bool(self.window.column) and self.window.has_start and self._is_aligned(moment)

    def _is_aligned(self, moment: float) -> bool:
        """Tell whether each value of the column that dates a row lies wholly in or outside."""
        span = self._span(moment)
        return span is not None and self._is_on(span, self.window.grain)

    def _is_on(self, span: Span, grain: str) -> bool:
        sides = [side.astimezone(ZoneInfo(self.zone)) for side in (span.start, span.end) if side]
        if grain in ("", "HOUR"):
            return not grain or all(side.minute == side.second == 0 for side in sides)
        firsts = grain == "MONTH" and all(side.day == 1 for side in sides)
        return (grain == "DAY" or firsts) and all(side.time() == time() for side in sides)


def accumulates(facts: Facts, name: str) -> bool:
    """Tell whether an action keeps the rows of earlier runs, and adds to them."""
    action = facts.manifest.actions[name]
    if (
        action.disabled
        or action.errors
        or action.kind not in ("incremental", "operations", "table")
    ):
        return False
    changes = facts.changes(name)
    emptied = {c.path for c in changes if c.verb in ("DROP", "TRUNCATE") or "REPLACE" in c.head}
    emptied |= {
        c.path
        for c in changes
        if c.verb == "DELETE" and len(c.path) > 1
        if is_refilled(facts, name, str(target_of(c.path, facts.manifest.project)).lower())
    }
    if action.kind == "incremental":
        return not any(path[-2:] == (action.target.schema, action.target.name) for path in emptied)
    adds = any(c.verb in ("INSERT", "MERGE") and c.path not in emptied for c in changes)
    if action.kind == "table":
        return adds and hands_rows_on(facts, name)
    return adds or adds_indirectly(facts, name)


def shape_of(facts: Facts, name: str) -> Shape:
    return facts.kept(Shape, name)


class Scope:
    """A workflow of the release, compiled with its own vars."""

    def __init__(self, facts: Facts, name: str) -> None:
        manifest = facts.manifest
        self.facts, self.name = facts, name
        self.workflow = manifest.settings.workflows.get(name, Workflow())
        known = name in manifest.settings.workflows
        self.selected = selection.select(manifest, self.workflow) if known else {}
        kept = (n for n in self.selected if accumulates(facts, n) and not self._refreshes(n))
        self.owing = [name for name in kept if shape_of(facts, name).owes]

    def _refreshes(self, name: str) -> bool:
        action = self.facts.manifest.actions[name]
        return self.workflow.full_refresh and action.kind == "incremental" and not action.protected


def scope_of(release: Manifest, name: str) -> Scope:
    given = getattr(release.settings.workflows.get(name), "vars", {})
    changed = {key: value for key, value in given.items() if release.vars.get(key) != value}
    facts = facts_of(release)
    if changed and any(loads_rows(release.actions[n]) for n in facts.kept(Scope, name).selected):
        # V8 is heavy, and most workflows do without it.
        from sqlxflow.compiler.project import recompile

        overrides = replace(release.overrides, vars=release.overrides.vars | changed)
        key = json.dumps(changed, sort_keys=True)
        facts = facts_of(
            facts.kept(_variants).get(key, lambda: recompile(release, overrides, None)) or release
        )
    return facts.kept(Scope, name)


def _variants(facts: Facts, _: str) -> Recent[Manifest]:
    return Recent(4)
