"""The bounds of a table's rule that move from one load to the next.

`signed_up >= CURRENT_DATE() - 90` is no window: it leaves old customers out on purpose. But each
day it also drops some whose rows the last load stored.
"""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlxflow.facts.outline.terms import Term
from sqlxflow.facts.overwrites.conditions import Condition, one_side
from sqlxflow.facts.overwrites.positions import Position
from sqlxflow.facts.overwrites.rules import Rules, picks_what_holds
from sqlxflow.facts.time import dates
from sqlxflow.facts.time.bounds import NUMBER_NAME, Bound, Cuts, Cutter, Limit, Side
from sqlxflow.facts.time.dating import Dating
from sqlxflow.facts.time.rendering import Writer, as_text
from sqlxflow.facts.time.values import Drivers

_DAY, _HOUR = timedelta(days=1), timedelta(hours=1)
_SETTING = "setting"


@dataclass(frozen=True)
class Drift:
    condition: Condition
    bound: Bound
    # The moving bounds on the partition, which make the load's own window.
    window: tuple[Bound, ...]
    # A first build has them too.
    is_always_cut: bool

    @property
    def limit(self) -> Limit:
        return self.bound.limits[0]

    @property
    def is_start(self) -> bool:
        return self.bound.side == "start"

    @property
    def by_clock(self) -> bool:
        return "clock" in self.bound.follows

    @property
    def is_setting(self) -> bool:
        """It comes from a var or a table of its own, and may well stay where it is."""
        shared = any(self.bound.drivers.vars & each.drivers.vars for each in self.window)
        return not (self.by_clock or shared)

    @property
    def name(self) -> str:
        """The same in every load and environment, and fit for a label's key."""
        columns = self.limit.dating.base.row
        tables = {source.table.rpartition(".")[2] for each in columns for source in each.sources}
        digest = zlib.crc32(" ".join(sorted(tables | self.bound.drivers.vars)).encode())
        column = re.sub("[^a-z0-9]", "_", min((each.text for each in columns), default=""))
        return f"{self.bound.side}_{column[:30]}_{digest:08x}"

    def at(
        self, moment: datetime, look_up: Callable[[str], object] = lambda _: None
    ) -> Position | None:
        """None if it cannot be told, or is neither a time nor an id. `look_up` runs a query."""
        values, value = self.limit.values, self.limit.value
        with suppress(*dates.UNKNOWN):
            return self._position(values.at(value, moment))
        writer = Writer(values, moment, lambda _: "", is_foreign=True)
        parts = (each for each in value.walk() if each is value or each.op == "subquery")
        for part in parts if "unknown" in self.bound.follows else ():
            if sql := as_text(writer.write(part)):
                with suppress(*dates.UNKNOWN):
                    found = look_up(sql)
                    return self._position(
                        found if part is value else values.at(value, moment, found)
                    )
                break
        return None

    def _position(self, value: object) -> Position | None:
        """`id > 500` may say how far loads have come. `amount > 500` never does."""
        found, names = Position.of(value), (each.text for each in self.limit.dating.base.row)
        is_id = self.limit.op != "=" and any(map(NUMBER_NAME.search, names))
        is_time = found.is_time or _SETTING not in self.bound.follows or len(str(value)) >= 8
        return found if is_time or is_id else None

    def is_tied(self, now: datetime) -> bool:
        """Tell whether it is the same in every load of a partition, as in loads of one day each."""
        drivers = self.bound.drivers
        alike = [b for b in self.window if b.drivers[:2] == drivers[:2] and drivers.moves]
        start, end = (_edge(alike, side, now) for side in ("start", "end"))
        is_daily = self.at(now) in (self.at(now - _HOUR), self.at(now + _HOUR))
        # An end was later still in a first build that took all days.
        holds = is_daily and (self.is_start or self.is_always_cut)
        return bool(holds and start and end and end - start <= _DAY + _HOUR)

    def first_load(self, now: datetime, last_load: datetime, exactly: bool) -> datetime | None:
        """No stored row of the window was loaded before this. A watermark leaves it unsure."""
        # Rows may be stored ahead of their day, as bookings are.
        latest = min(now - _DAY, last_load)
        if start := _edge(self.window, "start", now):
            return min(start, latest)
        marks = [b.drivers.watermark for b in self.window if b.drivers.watermark and not exactly]
        margins = [mark.margin for mark in marks if mark.margin is not None]
        return latest - max(margins) if margins else None

    @property
    def row(self) -> Term | None:
        """What the bound is compared with, unless a subquery does that."""
        condition, written = self.condition, self.limit.written
        parts = written.walk() if written and not self.bound.picks_groups else ()
        own = (each for each in parts if each is not written and condition.query.values.row(each))
        return next((each for each in own if not condition.moves(each)), None)

    @property
    def test(self) -> Term:
        """The part of the condition that the rows in question fail."""
        whole = self.condition.term
        is_alone = not self.keys and all(each.op != "OR" for each in whole.walk())
        return one_side(self.condition, self.bound) if is_alone and self.row else whole

    @property
    def keys(self) -> list[Term]:
        """A row that is joined by these to one day's copy, or to a total, needs only one match."""
        condition, test = self.condition, self.condition.test
        is_folded = any(not condition.is_of_loaded_rows(each.sources) for each in test.groupings)
        if condition.is_of_loaded_rows(condition.sources):
            return []
        if not (is_folded or test.picks or self.limit.op == "="):
            return []
        return [row for row, other in condition.links if other.row_sources <= condition.sources]


def drifts_of(conditions: list[Condition], rules: Rules, now: datetime) -> Iterator[Drift]:
    dating = [each for each in conditions if each.dates_rows and each.partition]
    window = tuple(b for each in dating if not each.beside for b in each.bounds if b.drivers.moves)
    is_always_cut = not any(each.is_only_for_loads for each in dating)
    for condition in conditions:
        if condition.origin not in ("var", "table", "date") or condition.beside:
            continue
        # A partition that is named after the run has whatever the rule lets in then.
        if not (condition.columns and any(each.row for each in condition.partitions)):
            continue
        for bound in _candidates(condition, rules):
            if not (picks_what_holds(bound) or _is_ahead(bound, now)):
                yield Drift(condition, bound, window, is_always_cut)


def _candidates(condition: Condition, rules: Rules) -> list[Bound]:
    found = Cuts()
    with suppress(*dates.UNKNOWN):
        found = _Cutter(condition).all_of(_comparisons(condition.term))
    moving = [each for each in found.bounds if len(each.limits) == 1 and each.drivers.moves]
    if not condition.partition:
        return [] if rules.is_window(condition) or condition.picks_whole_days else moving
    # No stored total shows how far an end has been, and no var tells of one from a table.
    ends = [each for each in moving if each.side == "end" and "unknown" in each.follows]
    return ends if condition.test.groupings else []


def _comparisons(term: Term) -> list[Term]:
    if term.op not in ("AND", "OR"):
        return [term]
    return [each for arg in term.args for each in _comparisons(arg)]


class _Cutter(Cutter):
    """Also takes for a bound what may turn out to be one: a table's value, or a var's number."""

    def __init__(self, condition: Condition) -> None:
        super().__init__(condition.query.values, lambda _: Cuts(), lambda _: Cuts())
        self._origin_of = condition.origin_of

    def bounds_of(self, limit: Limit, dated: list[Dating]) -> Cuts:
        found = super().bounds_of(limit, dated)
        is_set = self._origin_of(limit.value) in ("var", "table")
        # `day = (SELECT MAX(day) ...)` picks the newest copy of a table.
        is_newest = limit.op == "=" and any(each.op == "MAX" for each in limit.value.leaves)
        if any(each.drivers.moves for each in found.bounds) or is_newest or not is_set:
            return found
        drivers = limit.values.drivers(limit.value) | Drivers(frozenset({_SETTING}))
        return Cuts(limit.as_bounds(drivers, dated))


def _is_ahead(bound: Bound, now: datetime) -> bool:
    """As `leaves_at > now` is, whose rows are meant to go when their time is up."""
    start = _edge([bound], "start", now) if bound.follows == {"clock"} else None
    return bool(start and start >= now.replace(microsecond=0) and bound.limits[0].op != "=")


def _edge(bounds: Iterable[Bound], side: Side, now: datetime) -> datetime | None:
    """The earliest start or the latest end, if all of them are known."""
    with suppress(*dates.UNKNOWN):
        found = [b.limits[0].at(side, now, "UTC", False) for b in bounds if b.side == side]
        return min(found) if side == "start" else max(found)
    return None
