"""Where a bound stands, as a whole number that a label can hold and SQL can be written from."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from sqlxflow.facts.outline.terms import Locus
from sqlxflow.facts.time import dates
from sqlxflow.facts.time.readings import pinned

_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_LAST = datetime(9999, 12, 30, tzinfo=UTC)
_AS_TIME = "SAFE_CAST(CAST({} AS STRING) AS TIMESTAMP)"
# A value of each type. A label has a text's length in place of these names.
_KINDS: dict[str, object] = {
    "date": date.min,
    "datetime": datetime.min,
    "timestamp": _EPOCH,
    "int64": 0,
    "digits": "0",
    "open": "",
}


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

    @classmethod
    def open_at(cls, moment: datetime) -> "Position":
        """The end of a load that had none, or may have had any, and took place by then."""
        return cls(cls.of(moment).number, "")

    @classmethod
    def of_literal(cls, sql: str) -> "Position | None":
        """From what `FORMAT('%T', ...)` gives."""
        kind, has_quotes, text = sql.removesuffix('"').partition('"')
        with suppress(*dates.UNKNOWN):
            if like := _KINDS.get(kind.strip().lower()):
                return cls(cls.of(text).number, like)
            return cls.of(text if has_quotes and not kind else int(text or kind))
        return None

    @classmethod
    def of_label(cls, text: str) -> "Position | None":
        number, _, kind = text.partition("-")
        like = "-" * int(kind[:2]) if kind.isdecimal() else _KINDS.get(kind)
        return cls(int(number), like) if number.isdecimal() and like is not None else None

    @property
    def label(self) -> str:
        return f"{self.number}-{self._kind}"

    @property
    def _kind(self) -> str:
        like = self.like
        if self.is_open:
            return "open"
        if not self.is_time:
            return "digits" if isinstance(like, str) else "int64"
        if isinstance(like, datetime):
            return "timestamp" if like.tzinfo else "datetime"
        return "date" if isinstance(like, date) else str(len(str(like)))

    @property
    def is_open(self) -> bool:
        return self.like == ""

    @property
    def is_time(self) -> bool:
        return not str(self.like).isdecimal()

    @property
    def moment(self) -> datetime:
        """An end that stands for never, such as 9999-12-31, has no day after it."""
        return dates.from_epoch(min(self.number, (_LAST - _EPOCH) // _TICK))

    @property
    def _spelt(self) -> str:
        return f"'{self.number}'" if isinstance(self.like, str) else str(self.number)

    def passed_by(self, op: str) -> str:
        """A test of the column `{}` that all rows pass which `column op bound` lets in.

        A date in quotes fits a DATE, a DATETIME and a TIMESTAMP, and prunes their partitions.
        """
        if not self.is_time:
            return f"{{}} {op} {self._spelt}"
        if self.is_open:
            # Only a row of the time since then is sure to be new. One may lie ahead of its time.
            since = f"BETWEEN TIMESTAMP '{self.moment}' AND CURRENT_TIMESTAMP()"
            return f"({_AS_TIME} {since}) IS NOT TRUE"
        if not isinstance(self.like, date) and len(str(self.like)) < len("2026-03-01"):
            return "{} IS NOT NULL"
        moment = self.moment
        if op[0] == ">":
            return f"{{}} {op if moment.time() == time() else '>='} '{moment.date()}'"
        is_midnight = op == "<" and moment.time() == time()
        return f"{{}} < '{moment.date() + timedelta(days=not is_midnight)}'"

    def is_left_by(self, sql: str, is_start: bool) -> str:
        """Test whether a bound now lets fewer rows through. Its type may have changed since."""
        text, reach = f"CAST({sql} AS STRING)", self.literal
        if not self.is_time:
            text, reach = f"SAFE_CAST({text} AS INT64)", str(self.number)
        elif not isinstance(self.like, str):
            text, reach = _AS_TIME.format(sql), f"TIMESTAMP '{self.moment}'"
        return f"({text} {'<=' if is_start else '>='} {reach}) IS NOT TRUE"

    @property
    def literal(self) -> str:
        if not self.is_time:
            return self._spelt
        if isinstance(self.like, str):
            return repr(f"{self.moment:%Y-%m-%d %H:%M:%S.%f}"[: len(self.like)])
        return f"{self._kind.upper()}(TIMESTAMP '{self.moment}')"

    def reading(self, sql: str) -> str:
        """Write it in place of a reading of the clock."""
        # Noon is on that day in nearly every zone.
        moment = self.moment + timedelta(hours=0 if isinstance(self.like, datetime) else 12)
        return pinned(sql, [Locus(0, 0, len(sql))], moment)


def further(is_start: bool, first: Position, *others: Position | None) -> Position:
    """The one that lets most rows through, or else the first."""
    return (min if is_start else max)([first, *filter(None, others)], key=lambda each: each.number)
