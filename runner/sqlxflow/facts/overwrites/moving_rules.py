"""Finds the drifts among an overwrite's conditions."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from sqlxflow.facts.outline.terms import CLOCKS, Relation, Term
from sqlxflow.facts.overwrites import lifetimes
from sqlxflow.facts.overwrites.conditions import Condition
from sqlxflow.facts.overwrites.drifts import SETTING, Drift
from sqlxflow.facts.overwrites.rules import Rules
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
    every = [(each, bound) for each, bounds in candidates if not each.partition for bound in bounds]
    for condition, bounds in candidates:
        ways = _ways_to_lose(condition, conditions)
        is_of_window = not (ways or _is_rule(condition, rules))
        for each in (d for way in ways or [False] for d in _of(condition, bounds, moment, way)):
            other_side = None if each.inputs else lifetimes.other_side(each.bound, every)
            drift = replace(
                each,
                window=window,
                is_always_cut=is_always_cut,
                is_of_window=is_of_window,
                other_side=other_side,
            )
            found += [drift] * (not _is_meant(drift, now))
    return list(_numbered(found))


def _numbered(drifts: list[Drift]) -> Iterator[Drift]:
    """Two bounds on one column each have their own reach."""
    values = defaultdict[str, list[int]](list)
    for drift in drifts:
        same, shape = values[drift.name], drift.limit.value.shape
        same += [shape] * (shape not in same)
        yield replace(drift, place=same.index(shape))


def read_bounds(condition: Condition, moment: datetime | None) -> list[Drift]:
    """Those of its bounds that come from a table, a routine or a variable."""
    if condition.origin not in ("table", "date") or not condition.columns:
        return []
    found = _of(condition, _bounds(condition), moment, excludes=False)
    return [each for each in found if not each.is_foreseen(moment or datetime.now(UTC))]


def _of(
    condition: Condition, bounds: list[Bound], moment: datetime | None, excludes: bool
) -> list[Drift]:
    plain, now = [Drift(condition, each) for each in bounds], moment or datetime.now(UTC)
    are_known = all(each.is_foreseen(now) or each.sql(moment) for each in plain)
    if are_known and _are_all(bounds, condition) and not (excludes or condition.inner_columns):
        return plain
    others = [
        Drift(condition, b, inputs=terms, excludes=excludes) for b, terms in _inputs(condition)
    ]
    return others or plain * (not excludes)


def _may_drift(condition: Condition) -> bool:
    if condition.origin in ("", "fixed") or not (condition.columns or condition.inner_columns):
        return False
    # A partition that is named after the run has whatever a rule lets in then.
    return any(each.row for each in condition.in_own_rows.anchors)


def _is_rule(condition: Condition, rules: Rules) -> bool:
    """An outer join's rule changes values, and drops no row. Its window loses values."""
    if condition.query.join:
        return not condition.beside or rules.is_window(condition)
    if condition.beside or condition.partition or condition.origin == "watermark":
        return False
    return not (rules.is_window(condition) or condition.picks_whole_days)


def _ways_to_lose(condition: Condition, conditions: list[Condition]) -> list[bool]:
    """Of an outer join's condition: whether rows go by passing it, or by failing it, or both."""
    if not condition.test.beside or condition.query.beside or condition.origin == "watermark":
        return []
    own = [each for each in conditions if each.query is condition.query]
    tables = {
        s for each in own if each.test.beside and each.term.op == "rows" for s in each.term.sources
    }
    tests = [
        each.term.op
        for each in own
        if not each.test.beside
        and any(c.sources <= tables & condition.sources for c in each.columns)
    ]
    return [True] if "IS" in tests else [True, False] * bool(tests)


def _is_meant(drift: Drift, now: datetime) -> bool:
    """Tell whether the rows that it drops are meant to go, or have another guard."""
    condition, bound = drift.condition, drift.bound
    if drift.is_of_window:
        return drift.is_start
    is_present = lifetimes.is_present(bound, drift.window, now)
    if drift.inputs:
        is_ending = lifetimes.is_ending(condition.columns)
        return is_ending and is_present and not lifetimes.goes_back(condition.term)
    if is_present and (drift.other_side or lifetimes.is_ending(drift.limit.dating.base.row)):
        return True
    is_copy = drift.picks_one_row or lifetimes.picks_a_copy(condition, bound)
    return is_copy or lifetimes.is_ahead(bound, now)


def _bounds(condition: Condition) -> list[Bound]:
    found = Cuts()
    with suppress(*dates.UNKNOWN):
        found = _Cutter(condition).all_of(_comparisons(condition.term))
    plain = [each for each in found.bounds if len(each.limits) == 1]
    # An end that is written out for loads alone may be written otherwise tomorrow.
    ends = [b for b in plain if b.side == "end" and condition.moves(b.limits[0].value)]
    return [each for each in plain if each.drivers.moves or each in ends]


def _are_all(bounds: list[Bound], condition: Condition) -> bool:
    """Tell whether nothing else moves in a condition, such as the other side of an OR."""
    moving = [each for each in _comparisons(condition.term) if each.row and condition.moves(each)]
    is_plain = bool(bounds) and not any(each.picks_groups for each in bounds)
    return is_plain and len({each.limits[0].written for each in bounds}) >= len(moving)


def _comparisons(term: Term) -> list[Term]:
    if term.op not in ("AND", "OR"):
        return [term]
    return [each for arg in term.args for each in _comparisons(arg)]


def _inputs(condition: Condition) -> Iterator[tuple[Bound, tuple[Term, ...]]]:
    """The readings of the clock in a condition, and each value from a var, a table or a routine."""
    values, found = condition.query.values, defaultdict[str, list[Term]](list)
    parts, inside = list(condition.term.walk(filters=True)), set[Term]()
    lists = {each.args[-1] for each in parts if each.op in ("IN", "EXISTS", "ARRAY")}
    for term in (each for each in parts if each not in inside):
        if term.op in CLOCKS or (term.op == "literal" and values.drivers(term).moves):
            found[term.text * (term.op == "literal")].append(term)
        elif _is_value(condition, term, is_list=term in lists):
            found[str(term.shape)].append(term)
            inside.update(term.walk(filters=True))
    column = Dating(min(condition.columns or condition.inner_columns, key=lambda each: each.text))
    for terms in found.values():
        # Of the clock, its finest reading.
        first = min(terms, key=lambda each: each.op == "CURRENT_DATE")
        drivers = values.drivers(first) | (Drivers() if first.op in (*CLOCKS, "literal") else _SET)
        for bound in Limit(values, "=", column, first).as_bounds(drivers, []):
            yield bound, tuple(terms)


def _is_value(condition: Condition, term: Term, is_list: bool) -> bool:
    if term.op == "routine" and condition.query.values.drivers(term).real_time:
        return not term.relation
    if term.row or condition.query.values.flow.borrowed.get(term):
        return False
    if term.op == "subquery":
        rows = term.relation
        is_one = not is_list or bool(rows and term.args[0].op == "MAX" and _is_total(rows))
        return bool(rows and rows.sources and is_one) and condition.origin_of(term) == "table"
    return term.op in ("alias", "routine") and condition.origin_of(term) == "table"


def _is_total(rows: Relation) -> bool:
    return not any(each.keys for each in rows.groupings)


class _Cutter(Cutter):
    """Also takes for a bound what may turn out to be one: a table's value, or a var's number."""

    def __init__(self, condition: Condition) -> None:
        super().__init__(condition.query.values, lambda _: Cuts(), lambda _: Cuts())
        self._origin_of = condition.origin_of

    def bounds_of(self, limit: Limit, dated: list[Dating]) -> Cuts:
        found = super().bounds_of(limit, dated)
        is_set = self._origin_of(limit.value) in ("var", "table")
        if any(each.drivers.moves for each in found.bounds) or not is_set:
            return found
        drivers = limit.values.drivers(limit.value) | _SET
        return Cuts(limit.as_bounds(drivers, dated))
