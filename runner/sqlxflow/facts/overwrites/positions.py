"""Where a bound stands, as a whole number that a label can hold and SQL can be written from."""

from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from sqlxflow.facts.outline.terms import Locus
from sqlxflow.facts.time import dates
from sqlxflow.facts.time.readings import pinned

_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_LAST = datetime(9999, 12, 30, tzinfo=UTC)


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

    @property
    def _moment(self) -> datetime:
        """An end that stands for never, such as 9999-12-31, has no day after it."""
        return dates.from_epoch(min(self.number, (_LAST - _EPOCH) // _TICK))

    @property
    def _spelt(self) -> str:
        return f"'{self.number}'" if isinstance(self.like, str) else str(self.number)

    def passed_by(self, op: str) -> str:
        """What follows a column in a test that all rows pass which `column op bound` lets in.

        A date in quotes fits a DATE, a DATETIME and a TIMESTAMP, and prunes their partitions.
        """
        if not self.is_time:
            return f"{op} {self._spelt}"
        if not isinstance(self.like, date) and len(str(self.like)) < len("2026-03-01"):
            return "IS NOT NULL"
        moment = self._moment
        if op[0] == ">":
            return f"{op if moment.time() == time() else '>='} '{moment.date()}'"
        is_midnight = op == "<" and moment.time() == time()
        return f"< '{moment.date() + timedelta(days=not is_midnight)}'"

    def in_place_of(self, sql: str) -> str:
        """Write it like the value that `sql` gives: a reading of the clock, or any other."""
        if not self.is_time:
            return self._spelt
        moment = self._moment
        if isinstance(self.like, str):
            return repr(f"{moment:%Y-%m-%d %H:%M:%S}"[: len(self.like)])
        if sql.startswith("("):
            is_instant = isinstance(self.like, datetime) and self.like.tzinfo
            kind = "TIMESTAMP" if is_instant else type(self.like).__name__.upper()
            return f"{kind}(TIMESTAMP '{moment}')"
        # Noon is on that day in nearly every zone.
        moment += timedelta(hours=0 if isinstance(self.like, datetime) else 12)
        return pinned(sql, [Locus(0, 0, len(sql))], moment)
