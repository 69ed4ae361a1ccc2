"""Finds the drifts among an overwrite's conditions."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from sqlxflow.facts.outline.terms import CLOCKS, Term
from sqlxflow.facts.overwrites.conditions import Condition
from sqlxflow.facts.overwrites.drifts import SETTING, Drift, edge_of
from sqlxflow.facts.overwrites.rules import Rules, has_lifetime, picks_what_holds
from sqlxflow.facts.time import dates
from sqlxflow.facts.time.bounds import Bound, Cuts, Cutter, Limit
from sqlxflow.facts.time.dating import Dating
from sqlxflow.facts.time.values import Drivers

_SET = Drivers(frozenset({SETTING}))


def drifts_of(conditions: list[Condition], moment: datetime | None) -> list[Drift]:
    own, now = [each for each in conditions if not each.query.is_list], moment or datetime.now(UTC)
    dating = [each for each in own if each.dates_rows and each.partition]
    window = tuple(b for each in dating if not each.beside for b in each.bounds if b.drivers.moves)
    is_always_cut = not any(each.is_only_for_loads for each in dating)
    rules, found = Rules(own, moment), list[Drift]()
    candidates = [(each, _bounds(each)) for each in conditions if _may_drift(each)]
    every = [bound for each, bounds in candidates if not each.partition for bound in bounds]
    for condition, own_bounds in candidates:
        excludes = _is_anti_join(condition, conditions)
        if not (excludes or _is_unguarded(condition, rules)):
            continue
        bounds = [] if excludes else own_bounds
        wanted = (b for b in bounds if _is_wanted(condition, b))
        wanted = (b for b in wanted if not (_is_ahead(b, now) or _is_enclosed(b, every)))
        found += (Drift(condition, each, window, is_always_cut) for each in wanted)
        for bound, inputs in () if bounds or condition.partition else _inputs(condition):
            found.append(Drift(condition, bound, window, is_always_cut, inputs, excludes))
    return found


def _may_drift(condition: Condition) -> bool:
    if condition.origin in ("", "fixed") or not condition.columns:
        return False
    if condition.origin == "watermark" and not condition.query.join:
        return False
    # A partition that is named after the run has whatever a rule lets in then.
    return any(each.row for each in condition.in_own_rows.anchors)


def _is_unguarded(condition: Condition, rules: Rules) -> bool:
    """An outer join's rule changes values, and drops no row. Its window loses values."""
    if condition.query.join:
        return not condition.beside or rules.is_window(condition)
    is_other = not (rules.is_window(condition) or condition.picks_whole_days)
    return not condition.beside and (is_other or bool(condition.partition))


def _is_anti_join(condition: Condition, conditions: list[Condition]) -> bool:
    tests = (each for each in conditions if each.query is condition.query and not each.test.beside)
    missing = (each.sources for each in tests if each.term.op == "IS" and len(each.sources) == 1)
    is_missing = any(each <= condition.sources for each in missing)
    return condition.test.beside and not condition.query.beside and is_missing


def _is_wanted(condition: Condition, bound: Bound) -> bool:
    if not condition.partition:
        return not picks_what_holds(bound)
    # No stored total shows how far an end has been, and no var tells of one from a table.
    return bound.side == "end" and "unknown" in bound.follows and bool(condition.test.groupings)


def _is_ahead(bound: Bound, now: datetime) -> bool:
    """As `leaves_at > now` is, whose rows are meant to go when their time is up."""
    start = edge_of([bound], "start", now) if bound.follows == {"clock"} else None
    return bool(start and start >= now.replace(microsecond=0) and bound.limits[0].op != "=")


def _is_enclosed(bound: Bound, others: list[Bound]) -> bool:
    """As in `today BETWEEN first_day AND last_day`, which picks the version that holds then."""
    own = bound.limits[0]
    opposite = (each.limits[0] for each in others if each.side != bound.side)
    return own.op != "=" and any(
        each.value.shape == own.value.shape
        and each.dating.base.row_sources == own.dating.base.row_sources
        and not each.dating.same_base(own.dating)
        for each in opposite
    )


def _bounds(condition: Condition) -> list[Bound]:
    found = Cuts()
    with suppress(*dates.UNKNOWN):
        found = _Cutter(condition).all_of(_comparisons(condition.term))
    return [each for each in found.bounds if len(each.limits) == 1 and each.drivers.moves]


def _comparisons(term: Term) -> list[Term]:
    if term.op not in ("AND", "OR"):
        return [term]
    return [each for arg in term.args for each in _comparisons(arg)]


def _inputs(condition: Condition) -> Iterator[tuple[Bound, tuple[Term, ...]]]:
    """The readings of the clock in a condition, and each value from a var or a table."""
    values, found = condition.query.values, defaultdict[str, list[Term]](list)
    if has_lifetime(condition.columns):
        return
    parts = list(condition.term.walk(filters=True))
    lists = {each.args[-1] for each in parts if each.op in ("IN", "EXISTS", "ARRAY")}
    for term in parts:
        if term.op in CLOCKS or (term.op == "literal" and values.drivers(term).moves):
            found[term.text * (term.op == "literal")].append(term)
        elif term.op == "subquery" and term not in lists and _is_table_value(condition, term):
            found[str(term.shape)].append(term)
    column = Dating(min(condition.columns, key=lambda each: each.text))
    for terms in found.values():
        # Of the clock, its finest reading.
        first = min(terms, key=lambda each: each.op == "CURRENT_DATE")
        drivers = values.drivers(first) | (_SET if first.op == "subquery" else Drivers())
        for bound in Limit(values, "=", column, first).as_bounds(drivers, []):
            yield bound, tuple(terms)


def _is_table_value(condition: Condition, query: Term) -> bool:
    is_alone = not (query.row or condition.query.values.flow.borrowed.get(query))
    has_table = bool(query.relation and query.relation.sources)
    return is_alone and has_table and condition.origin_of(query) == "table"


class _Cutter(Cutter):
    """Also takes for a bound what may turn out to be one: a table's value, or a var's number."""

    def __init__(self, condition: Condition) -> None:
        super().__init__(condition.query.values, lambda _: Cuts(), lambda _: Cuts())
        self._origin_of = condition.origin_of

    def bounds_of(self, limit: Limit, dated: list[Dating]) -> Cuts:
        found = super().bounds_of(limit, dated)
        is_set = (
            self._origin_of(limit.value) in ("var", "table") and limit.dating.base.op == "column"
        )
        # `day = (SELECT MAX(day) ...)` picks the newest copy of a table.
        is_newest = limit.op == "=" and any(each.op == "MAX" for each in limit.value.leaves)
        if any(each.drivers.moves for each in found.bounds) or is_newest or not is_set:
            return found
        drivers = limit.values.drivers(limit.value) | _SET
        return Cuts(limit.as_bounds(drivers, dated))
