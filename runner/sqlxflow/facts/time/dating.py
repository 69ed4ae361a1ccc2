"""What the row's side of a comparison makes of its column: `DATE(seen, zone)` is its day there."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from sqlxflow.facts.outline.terms import EPOCHS, Term
from sqlxflow.facts.time import dates
from sqlxflow.facts.time.dates import Interval

_PASSING = frozenset(
    {"alias", "subquery", "MAX", "MIN", "ANY_VALUE", "REPLACE", "RIGHT", "REGEXP_EXTRACT"}
)
# Of the start of `2026-03-01 20:00` or of `20260301`.
_UNIT_BY_LENGTH: dict[object, str] = {6: "MONTH", 7: "MONTH", 8: "DAY", 10: "DAY", 13: "HOUR"}


class Dating(NamedTuple):
    # A column, or an expression that is not looked into, such as COALESCE(changed, made).
    base: Term
    # What it is cut down to, and in which zone. Empty if it is not.
    unit: str = ""
    zone: str = ""
    shifts: tuple[Interval, ...] = ()
    # It is known to be a time, and not just any number or text.
    is_time: bool = False
    # Microseconds for each step, if it is a count since 1970.
    epoch: int = 0

    def same_base(self, other: "Dating") -> bool:
        return self.base.is_same(other.base)


def datings(term: Term) -> list[Dating]:
    """One for each arm of a UNION."""
    if term.op == "either" and term.args[-1].op != "test":
        return [dating for arm in term.args for dating in datings(arm)]
    with suppress(*dates.UNKNOWN, StopIteration):
        if inner := _inner(term):
            return [_through(term, dating) for dating in datings(inner)]
    return [Dating(term)]


def constant(term: Term) -> object:
    if term.readings:
        raise ValueError("It reads the clock.")
    return dates.evaluate(term, datetime.now(UTC), lambda leaf: dates.literal(leaf.text))


def _inner(term: Term) -> Term | None:
    kind, _, verb = term.op.partition("_")
    if term.op == "EXTRACT":
        return term.args[1] if term.word(0) in ("DATE", "DATETIME") else None
    if term.op in ("LEFT", "SUBSTR", "SUBSTRING"):
        return term.args[0]
    if kind in ("FORMAT", "PARSE") and verb:
        return term.args[1]
    if term.op in ("DATE", "DATETIME") and len(term.args) > 2:
        return None
    plain = term.op in ("DATE", "DATETIME", "TIMESTAMP", "CAST", "+", "-") or term.op in _PASSING
    wraps = plain or verb in ("TRUNC", "ADD", "SUB") or verb in EPOCHS
    return term.args[0] if wraps else None


def _through(term: Term, dating: Dating) -> Dating:
    op, (kind, _, verb) = term.op, term.op.partition("_")
    if op in _PASSING:
        return dating
    given = [constant(arg) for arg in term.args if arg is not _inner(term)]
    if op in ("+", "-") or verb in ("ADD", "SUB"):
        by = given[0] if isinstance(given[0], Interval) else Interval(int(str(given[0])), "DAY")
        by = by.backwards if op == "-" or verb == "SUB" else by
        if dating.unit and dates.coarser(dating.unit, "DAY") != "DAY":
            raise ValueError("A period that is moved no longer starts where its unit does.")
        return dating._replace(shifts=(*dating.shifts, by))
    unit, zones = "", given
    if op == "CAST":
        if term.word(1) not in ("DATE", "DATETIME", "TIMESTAMP"):
            return dating
        unit, zones = "DAY" if term.word(1) == "DATE" else "", []
    elif op == "EXTRACT":
        unit, zones = "DAY" if given[0] == "DATE" else "", given[1:]
    elif verb == "TRUNC":
        unit, zones = str(given[0]), given[1:]
    elif kind in ("FORMAT", "PARSE"):
        pattern = dates.pattern_of(str(given[0]))
        # A text that does not start with the year does not sort by time.
        if kind == "FORMAT" and not pattern.startswith("%Y"):
            raise ValueError(pattern)
        unit, zones = dates.unit_of(pattern), given[1:]
    elif op in ("LEFT", "SUBSTR", "SUBSTRING"):
        if given[:-1] not in ([], [0], [1]) or (op != "LEFT" and len(given) < 2):
            raise ValueError("It is not the start of a date's text.")
        unit, zones = _UNIT_BY_LENGTH[given[-1]], []
    elif op == "DATE":
        unit = "DAY"
    zone = dates.zone_name(str(zones[0])) if zones else ""
    hours = [by.amount for by in dating.shifts if by.unit == "HOUR"]
    if (
        unit == "DAY"
        and verb != "TRUNC"
        and not (zone or dating.zone)
        and len(dating.shifts) == len(hours) > 0
    ):
        # `DATE(seen + INTERVAL 9 HOUR)` is a zone that is written by hand.
        zone, dating = dates.zone_name(f"{sum(hours):+d}"), dating._replace(shifts=())
    return dating._replace(
        unit=dates.coarser(dating.unit, unit),
        zone=dating.zone or zone or ("UTC" if unit else ""),
        is_time=True,
        epoch=EPOCHS[verb] if kind == "UNIX" else 0,
    )
