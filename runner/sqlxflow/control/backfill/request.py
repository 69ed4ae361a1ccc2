"""What a backfill is asked for, and the calendar that its windows follow."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.facts.time.dates import Interval, floor, shifted

MOST_WINDOWS = 10_000
DAY = timedelta(1)
# Leaves room to widen a range to whole years.
_YEARS = range(3, 9998)


class Refused(Exception):
    """Why one action cannot be backfilled, and what would work. It follows the action's name."""


@dataclass(frozen=True)
class BackfillRequest:
    first: date
    # None for every later day that a table can load.
    last: date | None = None
    days: int | None = None
    months: int | None = None
    again: bool = False
    force: bool = False

    def __post_init__(self) -> None:
        if self.last and self.last < self.first:
            raise SqlxflowError(f"--to {self.last} is before --from {self.first}.")
        if self.days and self.months:
            raise SqlxflowError("A window is of --days or of --months, not both.")
        if self.last and self.is_sized:
            list(self.starts(self.first, self.last))
        if self.first.year not in _YEARS or (self.last or self.first).year not in _YEARS:
            raise SqlxflowError(f"A backfill takes the years {_YEARS[0]} to {_YEARS[-1]}.")

    @property
    def is_sized(self) -> bool:
        return bool(self.days or self.months)

    def starts(self, first: date, last: date, period: str = "") -> Iterator[date]:
        """The first day of each window. No window cuts a `period`."""
        day = first
        for _ in range(MOST_WINDOWS):
            yield day
            if self.months:
                months = min(self.months, 12 * (last.year - day.year) + 13 - day.month)
                later = Interval(months, "MONTH")
                day = shifted(day.replace(day=1), later) if day.year < date.max.year else date.max
            else:
                day += DAY * min(self.days or 1, (last - day).days + (last < date.max))
            if day > last or (day := period_end(day - DAY, period) + DAY) > last:
                return
        raise too_many("--months" if self.months else "--days")


def too_many(flag: str = "") -> SqlxflowError:
    way_on = f"Raise {flag}." if flag else "Give a shorter range."
    return SqlxflowError(f"A backfill takes at most {MOST_WINDOWS:,} windows. {way_on}")


def period_start(day: date, period: str) -> date:
    """`period` is as `Output.period` gives it."""
    return floor(datetime.combine(day, time()), period or "DAY").date()


def period_end(day: date, period: str) -> date:
    following: date = shifted(period_start(day, period), Interval(1, period or "DAY"))
    return following - DAY
