"""A watermark's floor: a start by the clock, before which no load looks however late it comes.

`GREATEST(MAX(day), CURRENT_DATE() - 2)` has one. So has a watermark beside a filter that prunes
partitions, over a staging table of the last days, or looked for in the last days only.
"""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from sqlxflow.facts.outline.flow import Flow, flow_of
from sqlxflow.facts.outline.terms import Source
from sqlxflow.facts.project import Facts, cached
from sqlxflow.facts.time import dates
from sqlxflow.facts.time.bounds import Bound, Limit, Side
from sqlxflow.facts.time.loads import cutter_of
from sqlxflow.facts.time.values import ANY_MOMENT
from sqlxflow.facts.time.windows import Span, window

_LONG_AGO = datetime(1980, 1, 1, tzinfo=UTC)
# Tokens tell no types, so a watermark that has fallen far behind is tried as each.
_STALE_MARKS = (_LONG_AGO.date(), _LONG_AGO, f"{_LONG_AGO:%Y%m%d}")


@cached
def floors(facts: Facts, name: str) -> tuple[Bound, ...]:
    found = window(facts, name)
    if found.kind != "watermark":
        return ()
    flow, marks = flow_of(facts, name), [b for b in found.edges if b.drivers.watermark]
    # A lookup table's `valid_to >= CURRENT_DATE()` holds back no day.
    loaded = frozenset().union(*map(_sources, marks))
    beside = (b for b in found.bounds if not (loaded and _sources(b)) or loaded & _sources(b))
    newest = (leaf for b in marks for limit in b.limits for leaf in limit.value.leaves)
    tests = (test for leaf in newest for test in flow.searches.get(leaf, ()))
    bounds = (*(_raised(flow, b) for b in beside), *cutter_of(facts, flow).all_of(tests).bounds)
    starts = (bound for bound in bounds if bound.side == "start" and "clock" in bound.follows)
    return tuple(bound for bound in starts if all(map(_holds_up, bound.limits)))


def floored_span(facts: Facts, name: str, moment: datetime) -> Span | None:
    """The most that a run at that moment can load. None if that cannot be told."""
    found = window(facts, name)
    ends = [b for b in found.bounds if b.side == "end" and b.follows == {"clock"}]
    with suppress(*dates.UNKNOWN):
        start = max(min(_edges(bound, moment, found.zone)) for bound in floors(facts, name))
        end = min((max(_edges(bound, moment, found.zone)) for bound in ends), default=None)
        return Span(start, end and max(start, end))
    return None


def _sources(bound: Bound) -> frozenset[Source]:
    return frozenset().union(*(dating.base.row_sources for dating in bound.datings))


def _raised(flow: Flow, bound: Bound) -> Bound:
    """Take `IF since < today - 2 THEN SET since = today - 2` for the floor that it sets."""
    limit, value = bound.limits[0], bound.limits[0].value.plain
    if value.op != "either" or value.args[-1].op == "test":
        return bound
    orders = (each for each in flow.comparisons if each.op[0] in "<>")
    for low, high in (each.args if each.op[0] == "<" else each.args[::-1] for each in orders):
        is_set = any(arm.shape == high.shape for arm in value.args)
        if is_set and limit.values.drivers(low).watermark:
            return replace(bound, limits=(limit._replace(value=high),))
    return bound


def _holds_up(limit: Limit) -> bool:
    """A default or a LEAST gives way to a watermark that has fallen behind, and is no floor."""
    drivers = limit.values.drivers(limit.value)
    if not drivers.watermark:
        return "clock" in drivers.follows
    with suppress(*dates.UNKNOWN):
        later = ANY_MOMENT + timedelta(days=800)
        return _edge(limit, "start", ANY_MOMENT, "UTC") != _edge(limit, "start", later, "UTC")
    return any(term.op == "GREATEST" and term.readings for term in limit.value.walk())


def _edges(bound: Bound, moment: datetime, zone: str) -> list[datetime]:
    return [_edge(limit, bound.side, moment, zone) for limit in bound.limits]


def _edge(limit: Limit, side: Side, moment: datetime, zone: str) -> datetime:
    for mark in _STALE_MARKS if limit.values.drivers(limit.value).watermark else (None,):
        with suppress(*dates.UNKNOWN):
            return limit.at(side, moment, zone, is_instant=False, newest=mark)
    raise ValueError("Its value cannot be worked out.")
