"""The arithmetic of dates, as far as a window's bounds need it."""

import calendar
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from sqlxflow.facts.outline.terms import CLOCKS, DIFFERENCES, EPOCHS, Term

_LENGTHS = {
    **{"MICROSECOND": timedelta(microseconds=1), "MILLISECOND": timedelta(milliseconds=1)},
    **{"SECOND": timedelta(seconds=1), "MINUTE": timedelta(minutes=1), "HOUR": timedelta(hours=1)},
    **{"DAY": timedelta(days=1), "WEEK": timedelta(weeks=1)},
}
_MONTHS = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
_UNITS = [*_LENGTHS, *_MONTHS]
_WEEKDAYS = ("MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ELEMENTS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%E4Y": "%Y", "%E*S": "%S", "%R": "%H:%M"}
_CAST_ELEMENTS = {"YYYY": "%Y", "MM": "%m", "DD": "%d", "HH24": "%H", "MI": "%M", "SS": "%S"}
_WRITTEN = re.compile(
    r"(\d{4})[-/_]?(\d\d|(?<=\D)\d)(?:[-/_]?(\d\d|(?<=\D)\d)"
    r"(?:[T _]?(\d\d)(?::?(\d\d)(?::?(\d\d)(\.\d+)?)?)?)?)?"
    r"\s*(Z|[-+]\d\d(?::?\d\d)?|[A-Za-z][\w/+-]+)?"
)
# What can go wrong in working out a value. Each means that it is not known.
UNKNOWN = (
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    AttributeError,
    OSError,
    RecursionError,
)


class Interval(NamedTuple):
    amount: int
    unit: str

    @property
    def backwards(self) -> "Interval":
        return Interval(-self.amount, self.unit)


def family(unit: str) -> str:
    """`WEEK MONDAY` and `ISOWEEK` are weeks."""
    return unit.removeprefix("ISO").partition(" ")[0]


def coarser(first: str, second: str) -> str:
    return max(first, second, key=lambda u: _UNITS.index(family(u)) if family(u) in _UNITS else -1)


def is_multiple(coarse: str, fine: str) -> bool:
    """Tell whether every `coarse` period is made of whole `fine` ones."""
    if coarse == fine or not fine:
        return True
    made_of = "DAY" if family(coarse) == "WEEK" or coarse == "ISOYEAR" else coarse
    return made_of in _UNITS and fine != "WEEK" and fine in _UNITS[: _UNITS.index(made_of) + 1]


def zone_of(name: str) -> tzinfo:
    if found := re.fullmatch(r"(?:UTC|GMT)?([-+])(\d\d?)(?::?(\d\d))?", name):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(offset if found[1] == "+" else -offset)
    return UTC if name.upper() in ("UTC", "Z", "GMT") else ZoneInfo(name)


def zone_name(name: str) -> str:
    """Name a fixed offset as the zone database does, whose sign is the other way round."""
    zone = zone_of(name)
    if not isinstance(zone, timezone):
        return name
    hours, rest = divmod(zone.utcoffset(None), timedelta(hours=1))
    if rest:
        return {19800: "Asia/Kolkata", 20700: "Asia/Kathmandu", 34200: "Australia/Darwin"}[
            int(zone.utcoffset(None).total_seconds())
        ]
    return f"Etc/GMT{-hours:+d}" if hours else "UTC"


def written(text: str) -> tuple[datetime, str]:
    """Read a date or a time from text such as `2026-03-01` or `20260301`, and give its unit."""
    found = _WRITTEN.fullmatch(text.strip())
    if not found or not 1000 <= int(found[1]) <= 9999:
        raise ValueError(text)
    year, month, day, hour, minute, second = (int(n or 0) for n in found.groups()[:6])
    micros = round(float(found[7] or 0) * 10**6)
    zone = zone_of(found[8]) if found[8] else None
    unit = "" if found[5] else "HOUR" if found[4] else "DAY" if found[3] else "MONTH"
    return datetime(year, month, day or 1, hour, minute, second, micros, zone), unit


def is_written(text: str) -> bool:
    return bool(_WRITTEN.fullmatch(text)) and not text.isdigit()


def from_epoch(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)


def local(value: Any, zone: str = "UTC") -> datetime:
    """What a clock in the zone shows. A DATE or a DATETIME has no zone, and stays as it is."""
    if isinstance(value, str):
        value = written(value)[0]
    if not isinstance(value, datetime):
        return datetime.combine(value, time())
    return value.astimezone(zone_of(zone)).replace(tzinfo=None) if value.tzinfo else value


def instant(value: Any, zone: str = "UTC") -> datetime:
    value = written(value)[0] if isinstance(value, str) else value
    known = isinstance(value, datetime) and value.tzinfo
    found: datetime = value if known else local(value).replace(tzinfo=zone_of(zone))
    return found.astimezone(UTC)


def shifted(value: Any, by: Interval) -> Any:
    unit = family(by.unit)
    if unit in _LENGTHS:
        sub_day = _LENGTHS[unit] < _LENGTHS["DAY"]
        return (local(value) if sub_day and type(value) is date else value) + by.amount * _LENGTHS[
            unit
        ]
    year, month = divmod(value.year * 12 + value.month - 1 + by.amount * _MONTHS[unit], 12)
    day = min(value.day, calendar.monthrange(year, month + 1)[1])
    return value.replace(year=year, month=month + 1, day=day)


def floor(moment: datetime, unit: str) -> datetime:
    """The start of the unit in which a local time lies."""
    day = datetime.combine(moment, time())
    if family(unit) == "WEEK":
        first = _WEEKDAYS.index("MONDAY" if unit == "ISOWEEK" else unit[5:] or "SUNDAY")
        return day - timedelta(days=(day.weekday() - first) % 7)
    if unit in _LENGTHS:
        return moment - (moment - day) % _LENGTHS[unit]
    return day.replace(month=day.month - (day.month - 1) % _MONTHS[unit], day=1)


def pattern_of(text: str, is_cast: bool = False) -> str:
    """Write a format of BigQuery's as one of Python's."""
    for element, same in (_CAST_ELEMENTS if is_cast else _ELEMENTS).items():
        text = re.sub(re.escape(element), same, text, flags=re.IGNORECASE if is_cast else 0)
    return text


def unit_of(pattern: str) -> str:
    """The finest unit that a format shows."""
    units = {"%S": "SECOND", "%M": "MINUTE", "%H": "HOUR", "%d": "DAY", "%m": "MONTH", "%Y": "YEAR"}
    return next(unit for element, unit in units.items() if element in pattern)


def literal(text: str) -> str | int:
    return int(text) if text[0].isdigit() else text.lstrip("rR").strip("'\"")


def evaluate(term: Term, moment: datetime, leaf: Callable[[Term], Any]) -> Any:
    """Work out a value, or raise one of UNKNOWN. `leaf` gives those of literals and columns.

    A TIMESTAMP is a datetime with a zone, and a DATETIME one without.
    """
    op = term.op
    if op in ("literal", "column"):
        return leaf(term)
    if op in ("word", "NULL"):
        return term.text or None
    if op in ("COALESCE", "IFNULL"):
        values = (evaluate(arg, moment, leaf) for arg in term.args)
        return next((value for value in values if value is not None), None)
    if op == "either":
        return _chosen(term, lambda arg: evaluate(arg, moment, leaf))
    args = [evaluate(arg, moment, leaf) for arg in term.args]
    if op in CLOCKS:
        op, args = op.removeprefix("CURRENT_"), [moment, *args]
    if None in args and op != "IS":
        return None
    kind, _, verb = op.partition("_")
    if op in _PLAIN:
        return _PLAIN[op](*args)
    if op in DIFFERENCES:
        return _difference(*args)
    if verb in ("ADD", "SUB"):
        return _sum(_typed(kind, args[0]), args[1] if verb == "ADD" else args[1].backwards)
    if verb == "TRUNC":
        return _truncated(_typed(kind, args[0]), *args[1:])
    if kind == "FORMAT":
        return local(*args[1:]).strftime(pattern_of(args[0]))
    if kind == "PARSE":
        return _converted(verb, datetime.strptime(args[1], pattern_of(args[0])), *args[2:])
    if kind == "UNIX":
        return (instant(args[0]) - _EPOCH) // timedelta(microseconds=EPOCHS[verb])
    if kind == "TIMESTAMP" and verb:
        return from_epoch(args[0] * EPOCHS[verb])
    return _converted(op, *args)


def _chosen(term: Term, value: Callable[[Term], Any]) -> Any:
    """An IF or a CASE takes its branch. Other alternatives are known only if they are equal."""
    if term.args[-1].op == "test":
        *branches, tests = term.args
        passed = (n for n, test in enumerate(tests.args) if value(test))
        index = next(passed, len(tests.args))
        return value(branches[index]) if index < len(branches) else None
    [only] = set(map(value, term.args))
    return only


def _typed(kind: str, value: Any) -> Any:
    return _converted(kind, value) if isinstance(value, str) else value


def _converted(kind: str, value: Any, *rest: Any) -> Any:
    if isinstance(value, int):
        fields = (value, *rest)
        return {"DATE": date, "DATETIME": datetime}[kind](*fields)
    if kind == "DATETIME" and rest and isinstance(rest[0], time):
        return datetime.combine(value, rest[0])
    if kind == "TIME" and isinstance(value, str):
        return time.fromisoformat(value)
    if kind == "TIMESTAMP":
        return instant(value, *rest)
    shown = local(value, *rest)
    return {"DATE": shown.date(), "DATETIME": shown, "TIME": shown.time()}[kind]


def _cast(value: Any, kind: str, pattern: str = "") -> Any:
    pattern = pattern_of(pattern, is_cast=True)
    if kind == "STRING":
        return local(value).strftime(pattern) if pattern else str(value)
    if kind.startswith("INT"):
        return int(value)
    if isinstance(value, str) and not value:
        return None
    return _converted(kind, datetime.strptime(value, pattern) if pattern else value)


def _sum(value: Any, other: Any) -> Any:
    if isinstance(value, int) and isinstance(other, int):
        return value + other
    if isinstance(value, int | Interval):
        value, other = other, value
    return shifted(
        _typed("DATE", value), Interval(other, "DAY") if isinstance(other, int) else other
    )


def _truncated(value: Any, unit: str, zone: str = "UTC") -> Any:
    start = floor(local(value, zone), unit)
    if not isinstance(value, datetime):
        return start.date()
    return instant(start, zone) if value.tzinfo else start


def _difference(later: Any, earlier: Any, unit: str) -> int:
    return (local(later) - local(earlier)) // _LENGTHS[unit]


def _extract(part: str, value: Any, zone: str = "UTC") -> Any:
    shown = local(value, zone)
    if part in ("DATE", "DATETIME", "TIME"):
        return _converted(part, shown)
    return shown.isoweekday() % 7 + 1 if part == "DAYOFWEEK" else getattr(shown, part.lower())


def _last_day(value: Any, unit: str = "MONTH") -> date:
    after: datetime = shifted(floor(local(value), unit), Interval(1, unit))
    return after.date() - timedelta(days=1)


def _alike(*values: Any) -> list[Any]:
    """Text that is compared with a date is read as one."""
    return [instant(v) for v in values] if any(isinstance(v, date) for v in values) else [*values]


def _compare(first: Any, second: Any) -> int:
    first, second = _alike(first, second)
    return int(first > second) - int(first < second)


_PLAIN: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("alias", "subquery", "MAX", "MIN", "ANY_VALUE"), lambda value: value),
    **dict.fromkeys(("CONCAT", "||"), lambda *parts: "".join(map(str, parts))),
    "INTERVAL": lambda amount, unit: Interval(int(amount), unit),
    "negative": lambda value: -value,
    "+": _sum,
    "-": lambda a, b: _sum(a, b.backwards if isinstance(b, Interval) else -b),
    "*": lambda a, b: int(a) * int(b),
    "CAST": _cast,
    "STRING": str,
    "EXTRACT": _extract,
    "LAST_DAY": _last_day,
    "GREATEST": lambda *values: max(values, key=instant),
    "LEAST": lambda *values: min(values, key=instant),
    "REPLACE": lambda text, old, new: text.replace(old, new),
    "NULLIF": lambda value, other: None if value == other else value,
    "IS": lambda value: value is None,
    "NOT": lambda value: not value,
    "=": lambda a, b: _compare(a, b) == 0,
    "!=": lambda a, b: _compare(a, b) != 0,
    "<": lambda a, b: _compare(a, b) < 0,
    "<=": lambda a, b: _compare(a, b) <= 0,
    ">": lambda a, b: _compare(a, b) > 0,
    ">=": lambda a, b: _compare(a, b) >= 0,
}
