"""Cutting a table's days into windows, each with the vars and the moment that load it."""

from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from sqlxflow.control.backfill.code import DATE_VARS, PROBE, Variants
from sqlxflow.control.backfill.request import DAY, MOST_WINDOWS, BackfillRequest, Refused, too_many
from sqlxflow.days import TICK, Days, day_at, midnight
from sqlxflow.facts.project import facts_of
from sqlxflow.facts.time.windows import Span, span

# No search for a moment goes further than this.
_FAR = 4000 * DAY


class Slice(NamedTuple):
    """One window of one action."""

    # None where the action is simply built.
    days: Days | None = None
    vars: tuple[tuple[str, str], ...] = ()
    # What the run's clock reads; None for the real time.
    moment: datetime | None = None


def split(days: Days, request: BackfillRequest, today: date, period: str) -> list[Days]:
    """Into windows of the size that was asked for, or of a day."""
    # Years before the oldest row would be so many empty windows.
    first = max(days.first, day_at(days.asked_from or days.start, days.zone))
    first = first if first.year > 1 else request.first
    later = list(request.starts(first, days.last or max(today, first), period))[1:]
    edges = [days.start, *(midnight(day, days.zone) for day in later), days.end]
    return [within(days, start, end) for start, end in pairwise(edges) if start]


def within(days: Days, start: datetime, end: datetime | None) -> Days:
    asked = days.asked_from if days.asked_from and days.asked_from > start else None
    return replace(days, start=start, end=end, asked_from=asked and min(asked, end or asked))


class ByVars:
    """The values of a table's date vars for which its query returns a window's days."""

    def __init__(
        self, code: Variants, name: str, names: tuple[str, ...], first_build: bool
    ) -> None:
        self._code, self._name, self._names, self._first_build = code, name, names, first_build
        window, day = code.window(name, names, first_build), PROBE[0]
        one_day = Days(
            start=midnight(day, window.zone), end=midnight(day + DAY, window.zone), zone=window.zone
        )
        self._early = self._late = timedelta()
        # `day < end_date` leaves the last day out, and `day = run_date - 1` is a day behind.
        found = self._span(self.step(one_day)) if "vars" in window.follows else None
        if found and found.start:
            self._early = max(timedelta(), day_at(found.start - TICK, window.zone) + DAY - day)
        if found and found.end:
            self._late = max(timedelta(), day + DAY - day_at(found.end, window.zone))
        if len(names) == 1 and self._late:
            self._early = -self._late
        self.is_understood = found is not None

    def step(self, days: Days) -> Slice:
        assert days.end
        last = day_at(days.end - TICK, days.zone)
        values = self._code.values(self._names, days.first - self._early, last + self._late)
        # At noon UTC it is the day after the window nearly everywhere.
        moment = midnight(last + DAY, "UTC") + DAY / 2
        return Slice(days, tuple(values.items()), moment if moment < self._code.now else None)

    def returns(self, days: Days) -> bool:
        found = self._span(self.step(days))
        return found is not None and found.covers(Span(days.start, days.end))

    def _span(self, step: Slice) -> Span | None:
        manifest = self._code.compiled(dict(step.vars), step.moment)
        moment = step.moment or self._code.now
        return span(facts_of(manifest), self._name, moment, self._first_build)


def in_order(code: Variants, names: frozenset[str]) -> tuple[str, ...]:
    """The var for a window's start, and then the one for its end."""
    if len(names) > len(DATE_VARS):
        raise Refused(
            f"cuts its window by the vars {', '.join(sorted(names))}, and which of them are its "
            "start and its end cannot be told. Call those two start_date and end_date."
        )
    ends = ("end", "to", "until", "max", "last", "stop")

    def lateness(name: str) -> tuple[str, bool]:
        return code.manifest.vars[name], any(word in name.lower() for word in ends)

    return tuple(sorted(names, key=lateness))


class ByClock:
    """The moments at which a table's query returns each of some days."""

    def __init__(self, code: Variants, name: str, first_build: bool, zone: str) -> None:
        self._code, self._name, self._first_build, self._zone = code, name, first_build, zone
        now = self._span(code.now)
        # A fixed last day may have left the present window empty.
        self._length = (now.end - now.start or DAY) if now.start and now.end else None
        self.tick = DAY
        # A day is an hour shorter when summer time begins.
        if self._length and self._length < DAY * 0.9:
            self.tick = max(self._length, timedelta(minutes=1))
        self._lag = 0

    def steps(self, days: Days, takes_several: bool) -> Iterator[Slice]:
        """Without `takes_several`, each day is loaded by its own run: the first to see it whole."""
        # A fixed first day leaves the window of every earlier moment empty.
        early = self._span(days.start - _FAR) if self._length and days.start.year > 12 else None
        start, count = max(days.start, (early and early.start) or days.start), 0
        while not days.end or start < days.end:
            if (count := count + 1) > MOST_WINDOWS:
                raise too_many()
            tile = self._closed if self._length else self._open
            moment, first, end = tile(start, days.end, takes_several)
            if days.end and first >= days.end:
                return
            if end is None or first < end:
                yield Slice(within(days, first, end), moment=min(moment, self._code.now))
            if end is None:
                return
            start = end

    def _closed(
        self, start: datetime, end: datetime | None, takes_several: bool
    ) -> tuple[datetime, datetime, datetime | None]:
        assert end
        assert self._length

        def reaching(instant: datetime) -> tuple[datetime, datetime, datetime | None]:
            moment = self._first(start, lambda found: (found.end or instant) >= instant)
            found = self._span(moment)
            return moment, max(start, found.start or start), min(end, found.end or end)

        if takes_several and (tile := reaching(min(end, start + self._length)))[1] == start:
            return tile
        # Days that no moment's window holds, as when a table loads each month's first, are skipped.
        return reaching(start + TICK)

    def _open(
        self, start: datetime, end: datetime | None, takes_several: bool
    ) -> tuple[datetime, datetime, datetime | None]:
        now = self._code.now
        next_day = midnight(day_at(start, self._zone) + DAY, self._zone)
        latest = now
        if (self._span(now).start or start) > start:
            latest = self._moved(self._first(start, lambda s: (s.start or start) > start), -1)
        if takes_several or next_day > now:
            return latest, start, end
        # A later run would see the day too, but not all of the days before it.
        return min(latest, next_day), start, min(end or next_day, next_day)

    def _first(self, near: datetime, holds: Callable[[Span], bool]) -> datetime:
        """The first tick at which a condition on the window holds. It holds from then on."""

        def holds_after(ticks: int) -> bool:
            if abs(ticks * self.tick) > _FAR:
                raise self._not_understood()
            return holds(self._span(self._moved(near, ticks)))

        low, high, stride = self._lag - 1, self._lag, 1
        while not holds_after(high):
            low, high, stride = high, high + stride, 2 * stride
        while holds_after(low):
            low, high, stride = low - stride, low, 2 * stride
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if holds_after(middle) else (middle, high)
        self._lag = high
        return self._moved(near, high)

    def _moved(self, moment: datetime, ticks: int) -> datetime:
        if self.tick < DAY:
            return moment + ticks * self.tick
        return midnight(day_at(moment, self._zone) + ticks * DAY, self._zone)

    def _span(self, moment: datetime) -> Span:
        if (found := span(self._code.facts, self._name, moment, self._first_build)) is None:
            raise self._not_understood()
        return found

    def _not_understood(self) -> Refused:
        return Refused(
            "follows the clock in a way that cannot be worked back from its days. Load each day "
            "with `run --as-of`, or filter on the vars start_date and end_date."
        )
