"""The bounds that lose rows only by moving in from where an earlier load had them.

`signed_up >= CURRENT_DATE() - 90` is no window: it leaves old customers out on purpose. But each
day it also drops some whose rows the last load stored. So does a window's end that goes back.
"""

import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlxflow.compiler.manifest import Target
from sqlxflow.facts.outline.terms import CLOCKS, COMPARISONS, Term
from sqlxflow.facts.overwrites.conditions import KEY, Condition, part_with
from sqlxflow.facts.overwrites.positions import Position
from sqlxflow.facts.overwrites.turned import Once
from sqlxflow.facts.project import named_by
from sqlxflow.facts.time import dates
from sqlxflow.facts.time.bounds import NUMBER_NAME, Bound, Limit, Side
from sqlxflow.facts.time.readings import readings
from sqlxflow.facts.time.rendering import as_text

_DAY, _HOUR = timedelta(days=1), timedelta(hours=1)
# Among what a bound follows: it was found only because a var or a table gives its value.
SETTING = "setting"
_TESTS = (*COMPARISONS, "IS")
_DELIVERY_NAME = re.compile(r"(^|_)(batch|run|load|job|import|delivery|file|seq|sequence)(_|id$|$)")


@dataclass(frozen=True)
class Drift:
    condition: Condition
    bound: Bound
    # The moving bounds on the partition, which make the load's own window.
    window: tuple[Bound, ...] = ()
    # A first build has them too.
    is_always_cut: bool = False
    # It is an end of a window, whose start has a guard of its own.
    is_of_window: bool = False
    # Where the condition is no plain comparison, the dates in it. The bound is then the first's.
    inputs: tuple[Term, ...] = ()
    # The rows that pass the condition are the ones that are left out, as in an anti-join.
    excludes: bool = False
    # The rest of `day BETWEEN first_day AND last_day`.
    other_side: Term | None = None
    # How many other values bound the same column before it.
    place: int = 0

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
    def is_real_time(self) -> bool:
        """A view or a routine reads the real clock, whatever moment the run is for."""
        values = self.limit.values
        rules = dict(readings(values.facts, values.flow.action.name))
        return any(
            each.place and rules.get(each.place) != "pinned" for each in self.limit.value.readings
        )

    @property
    def name(self) -> str:
        """The same in every load and environment, and fit for a label's key."""
        columns = self.limit.dating.base.row
        tables = {source.table.rpartition(".")[2] for each in columns for source in each.sources}
        digest = zlib.crc32(" ".join(sorted(tables | self.bound.drivers.vars)).encode(), self.place)
        column = re.sub("[^a-z0-9]", "_", min((each.text for each in columns), default=""))
        return f"{self.bound.side}_{column[:30]}_{digest:08x}"

    @property
    def is_id(self) -> bool:
        """`id > 5` and `batch = 5` may say how far loads have come. `shop_id = 5` does not."""
        limit = self.limit
        is_newest = any(each.op == "MAX" for each in limit.value.leaves)
        name = NUMBER_NAME if limit.op != "=" or is_newest else _DELIVERY_NAME
        return any(name.search(each.text) for each in limit.dating.base.row)

    def at(self, moment: datetime) -> Position | None:
        """None if it cannot be told, or is neither a time nor an id."""
        with suppress(*dates.UNKNOWN):
            found = Position.of(self.limit.values.at(self.limit.value, moment))
            return found if self.takes(found) else None
        return None

    def takes(self, position: Position) -> bool:
        """The 500 in `amount > 500` is no time, as 20260301 is."""
        is_time = position.is_time or self.is_of_window or SETTING not in self.bound.follows
        parts = (each.op for each in self.limit.dating.base.walk())
        is_part_of_time = any(re.search("EXTRACT|DATE|TIME", each) for each in parts)
        return is_time or is_part_of_time or position.number >= 10**7 or self.is_id

    def is_foreseen(self, moment: datetime) -> bool:
        """Tell whether its value is known before the script runs."""
        with suppress(*dates.UNKNOWN):
            return self.limit.values.at(self.limit.value, moment) is not None
        return False

    def sql(self, moment: datetime | None) -> str:
        """Its value by itself. Empty if that cannot be written."""
        return as_text(self.condition.writer(moment).write(self.limit.value))

    def tables(self, term: Term) -> list[Target]:
        """Those that a part of its condition takes columns from, as its SQL spells them."""
        values = self.limit.values
        read = {source.table for leaf in term.leaves for source in leaf.sources}
        named = named_by(values.flow.action, values.facts.manifest.project)
        return list(dict.fromkeys(target for target, _ in named if str(target).lower() in read))

    def is_tied(self, now: datetime) -> bool:
        """Tell whether it is the same in every load of a partition, as in loads of one day each."""
        drivers = self.bound.drivers
        alike = [b for b in self.window if b.drivers[:2] == drivers[:2] and drivers.moves]
        start, end = (edge_of(alike, side, now) for side in ("start", "end"))
        is_daily = self.at(now) in (self.at(now - _HOUR), self.at(now + _HOUR))
        given = self.limit.values.facts.manifest.vars
        is_daily &= not any(":" in str(given.get(each)) for each in drivers.vars)
        if self.is_real_time and self.at(now) != self.at(datetime.now(UTC)):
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
        whole, needs_match = condition.term, condition.test.beside and not self.is_of_window
        once = Once(keys=keys, excludes=self.excludes, needs_match=needs_match)
        if self.inputs:
            terms = self.inputs if reach and not reach.is_open and self._is_one_sided else ()
            given = {t.place: self._put(t, reach) for t in terms if t.place and reach}
            return whole, once._replace(given=given)
        parts = limit.written.walk() if limit.written and not self.bound.picks_groups else ()
        own = (each for each in parts if each is not limit.written and limit.values.row(each))
        row = next((each for each in own if not condition.moves(each)), None)
        op = limit.op if limit.op != "=" else ">=" if self.is_start else "<="
        once = once._replace(
            row=row, test=reach.passed_by(op) if reach else "", passed=self.other_side
        )
        is_alone = row and (self.other_side or not keys)
        return part_with(condition, self.bound) if is_alone else whole, once

    @property
    def _is_one_sided(self) -> bool:
        """Only then does it let in at its reach all that it let in on the way from there."""

        def has_input(term: Term) -> bool:
            return any(each in self.inputs for each in term.walk(filters=True))

        parts = [each for each in self.condition.term.walk(filters=True) if has_input(each)]
        tests = [each for each in parts if each.op in _TESTS]
        inner = [
            t for t in tests if not any(e in tests for a in t.args for e in a.walk(filters=True))
        ]
        sides = {(each.op[0] == ">") == has_input(each.args[-1]) for each in inner}
        is_periodic = any(each.op in ("MOD", "ABS") for each in parts)
        return len(sides) == 1 and all(each.op[0] in "<>" for each in inner) and not is_periodic

    def _put(self, term: Term, reach: Position) -> str:
        if term.place and term.op in CLOCKS:
            return reach.reading(self.limit.values.flow.text_at(term.place))
        return f"({reach.literal})" if term.op == "subquery" else reach.literal

    @property
    def picks_one_row(self) -> bool:
        """It picks a version of what every row is joined to, so that all stay or none returns."""
        return bool(self.other_side) and self.condition.is_of_joined_table and not self._keys()

    def _keys(self) -> tuple[Term, ...]:
        """A row that is joined by these to a copy, a version or a total needs only one match."""
        condition, join = self.condition, self.condition.query.join
        if self.excludes or not self.condition.is_of_joined_table:
            return ()
        is_copy = self.other_side or (self.limit.op == "=" and not self.inputs)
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
