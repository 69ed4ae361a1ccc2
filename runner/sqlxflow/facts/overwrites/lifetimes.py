"""The conditions that pick what holds at one time, as `valid_from <= day AND valid_to >= day` does.

Where that time is the present, rows whose time is up are meant to go. Any other time, such as the
start of the load's window, drops rows that an earlier load stored.
"""

import re
from collections.abc import Iterable
from datetime import datetime

from sqlxflow.facts.outline.terms import DIFFERENCES, Term
from sqlxflow.facts.overwrites.conditions import Condition, part_with
from sqlxflow.facts.overwrites.drifts import edge_of
from sqlxflow.facts.time.bounds import Bound

_ENDING = re.compile(
    r"valid_?to|effective_?(to|end)|expir|deadline|until|(^|_)due(_|$)"
    r"|(^|_)ends?(_?(date|day|on))?$"
)
_WHOLE_COPY = re.compile(r"snapshot|as_?of")
# Each of these may also hold only what is new.
_DELIVERY = re.compile(r"export|extract|version|dump")


def is_ending(columns: Iterable[Term]) -> bool:
    return any(_ENDING.search(each.text) for each in columns)


def other_side(bound: Bound, others: Iterable[tuple[Condition, Bound]]) -> Term | None:
    """Of `day BETWEEN first_day AND last_day`, the comparison that is not this bound."""
    own = bound.limits[0]
    for condition, other in others if own.op != "=" else ():
        limit = other.limits[0]
        if (
            other.side != bound.side
            and limit.value.shape == own.value.shape
            and limit.dating.base.row_sources == own.dating.base.row_sources
            and not limit.dating.same_base(own.dating)
        ):
            return part_with(condition, other)
    return None


def picks_a_copy(condition: Condition, bound: Bound) -> bool:
    """As `snapshot_day = day - 1` does, of a table that is stored anew each day."""
    limit = bound.limits[0]
    names = (_WHOLE_COPY, _DELIVERY) if condition.is_of_joined_table else (_WHOLE_COPY,)
    return limit.op == "=" and any(n.search(c.text) for n in names for c in limit.dating.base.row)


def is_present(bound: Bound, window: tuple[Bound, ...], now: datetime) -> bool:
    """Tell whether a start is the day that the load is for, and not where its window begins."""
    value, start = bound.limits[0].value, edge_of(window, "start", now)
    if bound.side != "start" or (start and (edge_of([bound], "start", now) or start) <= start):
        return False
    if any(each.side == "end" and each.limits[0].value.shape == value.shape for each in window):
        return True
    is_shared = any(bound.drivers.vars & each.drivers.vars for each in window)
    return (is_shared or bound.follows == {"clock"}) and not goes_back(value)


def is_ahead(bound: Bound, now: datetime) -> bool:
    """As `leaves_at > now` is, which lets in nothing that has happened."""
    start = edge_of([bound], "start", now) if bound.follows == {"clock"} else None
    return bool(start and start >= now.replace(microsecond=0) and bound.limits[0].op != "=")


def goes_back(value: Term) -> bool:
    return any(
        each.op in ("-", *DIFFERENCES)
        or each.op.endswith("_SUB")
        or (each.op.endswith("_TRUNC") and each.word(1) not in ("DAY", "HOUR"))
        for each in value.walk()
    )
