"""Where a bound stands, as a whole number that a label can hold and SQL can be written from."""

from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from sqlxflow.facts.time import dates

_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class Position(NamedTuple):
    # Microseconds since 1970 for a time. An id, or a day such as 20260301, is itself.
    number: int
    # The bound's own value, which shows how its column is spelt.
    like: object

    @classmethod
    def of(cls, value: object) -> "Position":
        """Raise one of `dates.UNKNOWN` for what is neither a time nor a whole number."""
        if str(value).isdecimal():
            return cls(int(str(value)), value)
        return cls(max(0, (dates.instant(value) - _EPOCH) // _TICK), value)

    @property
    def is_time(self) -> bool:
        return not str(self.like).isdecimal()

    def passed_by(self, op: str) -> str:
        """What follows a column in a test that all rows pass which `column op bound` lets in.

        A date in quotes fits a DATE, a DATETIME and a TIMESTAMP, and prunes their partitions.
        """
        if not self.is_time:
            return f"{op} {self.number if isinstance(self.like, int) else f'{self.number}'!r}"
        if not isinstance(self.like, date) and len(str(self.like)) < len("2026-03-01"):
            return "IS NOT NULL"
        moment = dates.from_epoch(self.number)
        if op[0] == ">":
            return f"{op if moment.time() == time() else '>='} '{moment.date()}'"
        is_midnight = op == "<" and moment.time() == time()
        return f"< '{moment.date() + timedelta(days=not is_midnight)}'"
