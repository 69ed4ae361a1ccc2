"""The period that an expression makes of a time, and how the result is written."""

from contextlib import suppress
from datetime import UTC, date, datetime
from typing import NamedTuple

from sqlxflow.facts.outline.terms import EPOCHS, Term
from sqlxflow.facts.time import dates
from sqlxflow.facts.time.dating import Dating, constant, datings

# An expression's result for this moment shows how it spells one. No zone is on another day then.
_PROBE = datetime(2031, 7, 19, 11, tzinfo=UTC)
_PATTERNS = ("%Y", "%Y%m", "%Y%m01", "%Y%m%d", "%Y%m%d%H", "%Y-%m", "%Y-%m-01", "%Y-%m-%d")


class Period(NamedTuple):
    """`CAST(FORMAT_DATE('%Y%m', DATE(seen, 'Asia/Tokyo')) AS INT64)` is a MONTH of `seen`."""

    dating: Dating
    # It gives the period's last day, and not its first.
    last: bool = False
    # It gives what a clock in its zone shows, as a DATE does, and no longer an instant.
    local: bool = True
    # How the column and the result spell a time: a format, or a key of EPOCHS. Empty for a
    # DATE, a DATETIME or a TIMESTAMP, and None if that cannot be told.
    reads: str = ""
    gives: str | None = ""

    @property
    def unit(self) -> str:
        return self.dating.unit

    @property
    def zone(self) -> str:
        """Empty for UTC."""
        return self.dating.zone * (self.dating.zone not in ("UTC", "Etc/UTC"))


def periods(term: Term) -> list[Period]:
    """One for each arm of a UNION."""
    parts = [each for each in term.walk() if each.row]
    in_zone = (each for each in parts if each.op in ("TIMESTAMP", "TIMESTAMP_TRUNC"))
    local = not any(len(each.args) == 2 + (each.op != "TIMESTAMP") for each in in_zone)
    last = any(each.op == "LAST_DAY" for each in parts)
    decoder = next(filter(_decodes, parts), None)
    reads = ""
    with suppress(*dates.UNKNOWN):
        if decoder:
            verb = decoder.op.partition("_")[2]
            reads = verb if verb in EPOCHS else str(constant(decoder.args[0]))
    gives = _spelling(term.replaced(lambda each: Term("column") if each is decoder else None))
    return [Period(each, last, local, reads, gives) for each in datings(_as_truncation(term))]


def _decodes(term: Term) -> bool:
    kind, _, verb = term.op.partition("_")
    if kind == "PARSE":
        return len(term.args) > 1 and not datings(term.args[1])[0].is_time
    return kind == "TIMESTAMP" and verb in EPOCHS


def _spelling(term: Term) -> str | None:
    def leaf(each: Term) -> object:
        return _PROBE if each.op == "column" else dates.literal(each.text)

    if (epoch := term.op.removeprefix("UNIX_")) in EPOCHS:
        return epoch
    with suppress(*dates.UNKNOWN):
        value = dates.evaluate(term, _PROBE, leaf)
        if isinstance(value, date):
            return ""
        spellings = {_PROBE.strftime(pattern): pattern for pattern in _PATTERNS}
        return spellings[str(value)]
    return None


def _as_truncation(term: Term) -> Term:
    """Write LAST_DAY, and a date or a number that is put together from EXTRACTs, as DATE_TRUNC."""

    def truncation(part: Term) -> Term | None:
        if part.op == "LAST_DAY":
            unit = part.word(1) or "MONTH"
            return Term("DATE_TRUNC", [_as_truncation(part.args[0]), Term("word", (), unit)])
        extracts = [each for each in part.walk() if each.op == "EXTRACT"]
        units = {each.word(0) for each in extracts}
        if part.op not in ("+", "DATE") or len({each.args[1].shape for each in extracts}) != 1:
            return None
        for unit, needed in (("MONTH", {"YEAR", "MONTH"}), ("DAY", {"YEAR", "MONTH", "DAY"})):
            if units == needed:
                time, *zone = extracts[0].args[1:]
                return Term("DATE_TRUNC", [Term("DATE", [time, *zone]), Term("word", (), unit)])
        return None

    with suppress(*dates.UNKNOWN):
        return term.replaced(truncation)
    return term
