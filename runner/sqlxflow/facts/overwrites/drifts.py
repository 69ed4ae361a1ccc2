"""The bounds of a table's rule that move from one load to the next.

`signed_up >= CURRENT_DATE() - 90` is no window: it leaves old customers out on purpose. But each
day it also drops some whose rows the last load stored.
"""

import re
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlxflow.facts.outline.terms import Term
from sqlxflow.facts.overwrites.conditions import KEY, Condition, one_side
from sqlxflow.facts.overwrites.positions import Position
from sqlxflow.facts.overwrites.turned import Once
from sqlxflow.facts.time import dates
from sqlxflow.facts.time.bounds import NUMBER_NAME, Bound, Limit, Side
from sqlxflow.facts.time.rendering import Writer, as_text

_DAY, _HOUR = timedelta(days=1), timedelta(hours=1)
# Among what a bound follows: it was found only because a var or a table gives its value.
SETTING = "setting"


@dataclass(frozen=True)
class Drift:
    condition: Condition
    bound: Bound
    # The moving bounds on the partition, which make the load's own window.
    window: tuple[Bound, ...]
    # A first build has them too.
    is_always_cut: bool
    # Where the condition is no plain comparison, the dates in it. The bound is then the first's.
    inputs: tuple[Term, ...] = ()
    # The rows that pass the condition are the ones that are left out, as in an anti-join.
    excludes: bool = False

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
        return not (self.by_clock or shared or self.condition.origin == "watermark")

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
        is_time = found.is_time or SETTING not in self.bound.follows or len(str(value)) >= 8
        return found if is_time or is_id else None

    def is_tied(self, now: datetime) -> bool:
        """Tell whether it is the same in every load of a partition, as in loads of one day each."""
        drivers = self.bound.drivers
        alike = [b for b in self.window if b.drivers[:2] == drivers[:2] and drivers.moves]
        start, end = (edge_of(alike, side, now) for side in ("start", "end"))
        is_daily = self.at(now) in (self.at(now - _HOUR), self.at(now + _HOUR))
        if self.condition.query.upstream and self.at(now) != self.at(datetime.now(UTC)):
            # A view reads the real clock, whatever moment the run is for.
            return False
        # An end was later still in a first build that took all days.
        holds = is_daily and (self.is_start or self.is_always_cut)
        return bool(holds and start and end and end - start <= _DAY + _HOUR)

    def first_load(self, now: datetime, last_load: datetime, exactly: bool) -> datetime | None:
        """No stored row of the window was loaded before this. A watermark leaves it unsure."""
        # Rows may be stored ahead of their day, as bookings are.
        latest = min(now - _DAY, last_load)
        if start := edge_of(self.window, "start", now):
            return min(start, latest)
        marks = [b.drivers.watermark for b in self.window if b.drivers.watermark and not exactly]
        margins = [mark.margin for mark in marks if mark.margin is not None]
        return latest - max(margins) if margins else None

    def asked(self, reach: Position | None) -> tuple[Term, Once]:
        """The part of the condition that a lost row fails, and what it passed at `reach`."""
        condition, limit, keys = self.condition, self.limit, self._keys()
        whole = condition.term
        if self.inputs:
            flow = limit.values.flow
            places = (each.place for each in self.inputs if each.place)
            given = {at: reach.in_place_of(flow.text_at(at)) for at in places if reach}
            return whole, Once(keys=keys, given=given, excludes=self.excludes)
        parts = limit.written.walk() if limit.written and not self.bound.picks_groups else ()
        own = (each for each in parts if each is not limit.written and limit.values.row(each))
        row = next((each for each in own if not condition.moves(each)), None)
        op = limit.op if limit.op != "=" else ">=" if self.is_start else "<="
        once = Once(row, reach.passed_by(op) if reach else "", keys)
        is_alone = row and not keys and all(each.op != "OR" for each in whole.walk())
        return one_side(condition, self.bound) if is_alone else whole, once

    def _keys(self) -> tuple[Term, ...]:
        """A row that is joined by these to one day's copy, or to a total, needs only one match."""
        condition, join = self.condition, self.condition.query.join
        if self.excludes or (not join and condition.is_of_loaded_rows(condition.sources)):
            return ()
        is_copy = self.limit.op == "=" and not self.inputs
        if not (is_copy or any(map(_is_folded, filter(None, (condition, join and join.outer))))):
            return ()
        links = (row for row, other in condition.links if other.row_sources <= condition.sources)
        return tuple(condition.query.values_of(KEY) if join else links)


def _is_folded(condition: Condition) -> bool:
    """Tell whether several of its rows become one before they meet the overwrite's."""
    is_apart = (not condition.is_of_loaded_rows(each.sources) for each in condition.test.groupings)
    return any(is_apart) or bool(condition.test.picks) or condition.term.op == "IN"


def edge_of(bounds: Iterable[Bound], side: Side, now: datetime) -> datetime | None:
    """The earliest start or the latest end, if all of them are known."""
    with suppress(*dates.UNKNOWN):
        found = [b.limits[0].at(side, now, "UTC", False) for b in bounds if b.side == side]
        return min(found) if side == "start" else max(found)
    return None
