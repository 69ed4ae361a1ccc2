"""The comparisons that cut a query's rows by time."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import reduce
from typing import Any, Literal, NamedTuple

from sqlxflow.facts.outline.terms import DIFFERENCES, Source, Term, conjuncts
from sqlxflow.facts.time import dates
from sqlxflow.facts.time.dates import Interval
from sqlxflow.facts.time.dating import Dating, constant, datings
from sqlxflow.facts.time.rendering import Writer, as_text
from sqlxflow.facts.time.values import ANY_MOMENT, SHARD, Drivers, Values

Side = Literal["start", "end"]
_SIDES: dict[str, tuple[Side, ...]] = {
    ">": ("start",),
    ">=": ("start",),
    "<": ("end",),
    "<=": ("end",),
    "=": ("start", "end"),
}
_MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">=", "=": "="}
_NEGATED = {">": "<=", ">=": "<", "<": ">=", "<=": ">", "!=": "="}
_TIME_NAME = re.compile(
    r"date|day|time|stamp|week|month|hour|modified|updated|created|suffix|valid_"
    r"|(^|_)(at|ts|dt|ds|on|seen|ymd)$"
)
NUMBER_NAME = re.compile(
    r"(id|key|num|number|seq|sequence|version|offset|index|block|height|lsn|batch|(^|_)no?)$"
)


class Limit(NamedTuple):
    """One comparison, turned so that the row stands first: `dating op value`."""

    values: Values
    op: str
    dating: Dating
    value: Term
    # As it is written. None if it is in no WHERE, as the day in a shard's name.
    written: Term | None = None

    def at(
        self, side: Side, moment: datetime, day_zone: str, is_instant: bool, newest: Any = None
    ) -> datetime:
        """The first instant in the window, or the first after it. `newest` is a watermark's."""
        value = self.values.at(self.value, moment, newest)
        zone = self.dating.zone or (day_zone if type(value) is date else "UTC")
        shown, unit = _as_time(value, self.dating, zone)
        if is_instant and isinstance(value, str) and unit == "DAY":
            unit = ""
        ends_minute = side == "end" and self.op == "<=" and shown.second == 59
        unit = self.dating.unit or unit or ("SECOND" if ends_minute else "MICROSECOND")
        start = dates.floor(shown, unit)
        # The unit that starts at the value lies after the edge in `>= value` and in `< value`.
        takes_it = self.op == "<" if side == "end" else self.op != ">"
        edge = start if takes_it and start == shown else dates.shifted(start, Interval(1, unit))
        for by in reversed(self.dating.shifts):
            edge = dates.shifted(edge, by.backwards)
        return dates.instant(edge, zone)

    def as_bounds(self, drivers: Drivers, dated: list[Dating]) -> tuple["Bound", ...]:
        return tuple(Bound(side, drivers, (self,), tuple(dated)) for side in _SIDES[self.op])

    @property
    def zone(self) -> str:
        """Where its days begin: `seen >= TIMESTAMP(day, 'Asia/Tokyo')` has them begin in Tokyo."""
        for term in self.value.walk() if not self.dating.zone else ():
            if len(term.args) == {"TIMESTAMP": 2, "TIMESTAMP_TRUNC": 3}.get(term.op):
                with suppress(*dates.UNKNOWN):
                    return dates.zone_name(str(constant(term.args[-1])))
        return self.dating.zone or "UTC"


@dataclass(frozen=True, eq=False)
class Bound:
    """One side of a window."""

    side: Side
    drivers: Drivers
    # A row is inside if it passes any of them, as with OR and UNION.
    limits: tuple[Limit, ...] = field(repr=False)
    # The rows that it cuts, in the terms of the action that is asked about.
    datings: tuple[Dating, ...] = field(repr=False)
    # It picks keys or periods, and all their rows are taken.
    picks_groups: bool = False
    inherited: bool = False
    # Its limits are those of arms that hold different rows, as a UNION's do.
    of_union: bool = False
    # The output column that it cuts, what that is cut down to, and in which zone.
    column: str = ""
    column_unit: str = ""
    column_zone: str = ""
    # The value, in the query of its limits, that the column stores unchanged.
    stored: Term | None = field(default=None, repr=False)

    @property
    def follows(self) -> frozenset[str]:
        return self.drivers.follows

    @property
    def grain(self) -> str:
        return dates.family(self.limits[0].dating.unit)

    @property
    def zone(self) -> str:
        return self.limits[0].zone

    @property
    def inclusive(self) -> bool:
        return self.limits[0].op in (">=", "<=", "=")

    @property
    def is_dated(self) -> bool:
        """Tell whether anything shows that it compares times."""
        mark, limit = self.drivers.watermark, self.limits[0]
        names = [*(column.text for column in limit.dating.base.row), mark.column if mark else ""]
        by_value = any(re.search("DATE|TIME", term.op) for term in limit.value.walk())
        by_value |= any(dates.is_written(term.text.strip("'\"")) for term in limit.value.leaves)
        return limit.dating.is_time or by_value or any(map(_TIME_NAME.search, names))

    @property
    def is_number(self) -> bool:
        """Tokens tell no types, so this goes by the name of the watermark's column."""
        mark = self.drivers.watermark
        return bool(mark and NUMBER_NAME.search(mark.column)) and not self.is_dated

    def condition(self, moment: datetime) -> str:
        """As SQL on the table's own columns, or "" if it cannot be written so."""

        def column(term: Term) -> str:
            return self.column if self.stored and term.shape == self.stored.shape else ""

        found = [
            as_text(Writer(each.values, moment, column, self.inherited).write(each.written))
            if each.written
            else ""
            for each in self.limits
        ]
        if self.picks_groups or not all(found):
            return ""
        return found[0] if len(set(found)) == 1 else f"({' OR '.join(dict.fromkeys(found))})"


class Cuts(NamedTuple):
    bounds: tuple[Bound, ...] = ()
    # What cuts the rows in a way that is no bound, such as `EXTRACT(DAY FROM x) = ...`.
    loose: Drivers = Drivers()
    # The bounds of what is only joined to the rows.
    beside: tuple[Bound, ...] = ()

    @property
    def drivers(self) -> Drivers:
        return joined([self.loose, *(bound.drivers for bound in self.bounds)])


def joined(drivers: Iterable[Drivers]) -> Drivers:
    return reduce(Drivers.__or__, drivers, Drivers())


def rank(bound: Bound) -> tuple[bool, ...]:
    follows = bound.follows
    return "watermark" in follows, bound.drivers.moves, not bound.inherited, "clock" in follows


class Cutter:
    """Finds the bounds in a query's filters.

    `inherited` gives those of a parent's table, and `derived` those of a test of a parent's column.
    """

    def __init__(
        self, values: Values, inherited: Callable[[Source], Cuts], derived: Callable[[Term], Cuts]
    ) -> None:
        self._values, self._inherited, self._derived = values, inherited, derived
        self._known: dict[Term, Cuts] = {}

    def all_of(self, filters: Iterable[Term]) -> Cuts:
        found = [self._cuts(term) for term in filters]
        return Cuts(
            tuple(dict.fromkeys(bound for each in found for bound in each.bounds)),
            joined(each.loose for each in found),
            tuple(dict.fromkeys(bound for each in found for bound in each.beside)),
        )

    def _cuts(self, term: Term) -> Cuts:
        if term not in self._known:
            self._known[term] = self._new_cuts(term)
        return self._known[term]

    def _new_cuts(self, term: Term) -> Cuts:
        op = term.op
        if op != "AND" and self._is_calendar_test(term):
            return Cuts(loose=self._values.drivers(term)._replace(skips_days=True))
        if op == "rows":
            [source] = term.sources
            return self._of_table(source)
        if op in ("AND", "alias"):
            return self.all_of(term.args)
        if op == "beside":
            inner = self.all_of(term.args)
            return Cuts(beside=(*inner.bounds, *inner.beside))
        if op in ("OR", "union", "either", "COALESCE", "IFNULL"):
            return self._any_of(term)
        if op == "NOT" and term.args[0].op in _NEGATED:
            return self._compared(term, _NEGATED[term.args[0].op], *term.args[0].args)
        if op == "=" and (condition := _flagged(*term.args)):
            return self._cuts(condition)
        if op in (*_SIDES, "column") and (derived := self._derived(term)).bounds:
            return derived
        if op in _SIDES:
            return self._compared(term, op, *term.args)
        if op in ("IN", "EXISTS"):
            return self._picked(term)
        is_missing = op == "NOT" and term.args[0].op in ("IN", "EXISTS")
        return Cuts() if is_missing or op in ("IS", "!=") else self._loose(term)

    def _is_calendar_test(self, term: Term) -> bool:
        """`EXTRACT(DAYOFWEEK FROM CURRENT_DATE()) = 2` lets all rows through, or none."""
        if not term.readings or term.row or term.op in ("beside", "union", "routine", "EXISTS"):
            return False
        parts = ("EXTRACT", "FORMAT_DATE", "LAST_DAY", "DATE_TRUNC")
        is_alone = not any(leaf.op == "column" for leaf in term.leaves)
        return is_alone and any(each.op in parts and each.readings for each in term.walk())

    def _loose(self, term: Term) -> Cuts:
        drivers = self._values.drivers(term)
        if not drivers.moves or (term.op != "routine" and not self._values.row(term)):
            return Cuts()
        return Cuts(loose=drivers._replace(follows=drivers.follows - {"unknown"}))

    def _of_table(self, source: Source) -> Cuts:
        place = self._values.flow.named_at.get(source)
        if place and self._values.variation.within(place) and SHARD.search(source.table):
            day = Term("literal", (), source.table)
            day.place = place
            suffix = Dating(Term("column", (), "_table_suffix", sources=frozenset({source})))
            return self.bounds_of(Limit(self._values, "=", suffix, day), [suffix])
        return self._inherited(source)

    def _any_of(self, term: Term) -> Cuts:
        arms = [arg for arg in term.args if arg.op != "test"]
        if term.args and term.args[-1].op == "test" and self._values.row(term.args[-1]):
            return self._loose(term)
        # In `since IS NULL OR seen > since` the first arm is for the table with no rows.
        cutting = [arm for arm in arms if term.op == "union" or self._values.row(arm)]
        if term.op == "OR" and any(map(_is_true, set(arms).difference(cutting))):
            return Cuts()
        cutting_by_time = [arm for arm in cutting if not self._is_null_test(arm, cutting)]
        found = [self._cuts(arm) for arm in cutting_by_time]
        # `(day = a AND shop = 1) OR (day = b AND shop = 2)` takes other rows on each day.
        differ = any(not self._cuts(t).bounds for arm in cutting_by_time for t in conjuncts(arm))
        bounds = list(found[0].bounds) if len(found) == 1 else []
        for side in ("start", "end") if len(found) > 1 else ():
            sides = ([bound for bound in cuts.bounds if bound.side == side] for cuts in found)
            best = [max(each, key=rank) for each in sides if each]
            bounds += [_hull(best, term.op == "union", differ)] if len(best) == len(found) else []
        if len(cutting) < len(arms):
            bounds = [_with_default(bound) for bound in bounds]
        moving = any(bound.drivers.moves for bound in bounds)
        loose = joined(cuts.loose if moving else cuts.drivers for cuts in found)
        return Cuts(tuple(bounds), loose, tuple(b for cuts in found for b in cuts.beside))

    def _is_null_test(self, arm: Term, arms: list[Term]) -> bool:
        """`seen > x OR seen IS NULL` lets through only rows that have no date."""
        others = (arg for other in arms if other is not arm for arg in other.args)
        return arm.op == "IS" and any(arg.shape == arm.args[0].shape for arg in others)

    def _picked(self, term: Term) -> Cuts:
        relation = next((t.relation for t in term.args[-1].walk() if t.relation), None)
        if relation is None:
            return self._loose(term)
        if term.op == "IN" and not any(self._values.row(value) for _, value in relation.columns):
            # One date, from a table of parameters.
            found = self._compared(term, "=", *term.args)
            if found.drivers.moves:
                return found
        inner, wanted = self.all_of(relation.filters), datings(term.args[0]) * (term.op == "IN")
        picked = [d for _, value in relation.columns[:1] for d in datings(value)]
        bounds = []
        for bound in inner.bounds:
            by_time = any(d.same_base(other) for d in picked for other in bound.datings)
            same = tuple(wanted) if by_time else ()
            bounds += [replace(bound, picks_groups=True, datings=same)] * bound.drivers.moves
        return Cuts(tuple(bounds), inner.loose)

    def _compared(self, written: Term, op: str, row: Term, value: Term) -> Cuts:
        values = self._values
        if values.row(value):
            row, value, op = value, row, _MIRRORED[op]
        if not values.row(row):
            return Cuts()
        if values.row(value):
            return self._loose(written)
        if row.plain.op in DIFFERENCES:
            with suppress(*dates.UNKNOWN):
                return self._of_limits(written, _undone(values, row.plain, op, value))
            return self._loose(written)
        if values.drivers(row).moves:
            return self._loose(written)
        return self._of_limits(written, [(op, row, value)])

    def _of_limits(self, written: Term, compared: list[tuple[str, Term, Term]]) -> Cuts:
        bounds: list[Bound] = []
        for op, row, value in compared:
            dated = datings(row)
            found = self.bounds_of(Limit(self._values, op, dated[0], value, written), dated)
            if not found.bounds:
                return found
            bounds += found.bounds
        return Cuts(tuple(bounds))

    def bounds_of(self, limit: Limit, dated: list[Dating]) -> Cuts:
        drivers = self._values.drivers(limit.value)
        if drivers.watermark:
            mark = self._values.measured(limit.value, drivers.watermark)
            drivers = drivers._replace(watermark=mark)
        bounds = limit.as_bounds(drivers, dated)
        try:
            value = self._values.at(limit.value, ANY_MOMENT, compiles=False)
        except dates.UNKNOWN:
            takes_newest = any(leaf.op == "MAX" for leaf in limit.value.leaves)
            is_time = drivers.moves or (bounds[0].is_dated and (takes_newest or limit.op != "="))
            return Cuts(bounds) if is_time else Cuts()
        try:
            _as_time(value, limit.dating, "UTC")
        except dates.UNKNOWN:
            return Cuts(loose=drivers)
        return Cuts(bounds) if drivers.moves or not isinstance(value, int) else Cuts()


def _flagged(flag: Term, value: Term) -> Term | None:
    """The condition that `IF(condition, 1, 0) = 1` tests."""
    if flag.op != "either" or flag.args[-1].op != "test" or not flag.args[-1].readings:
        return None
    first, *others = arms = flag.args[:-1]
    is_plain = all(arm.op in ("literal", "word", "NULL") for arm in arms)
    is_first = first.shape == value.shape and all(arm.shape != value.shape for arm in others)
    return flag.args[-1].args[0] if is_plain and is_first else None


def _is_true(term: Term) -> bool:
    """As the first arm of `'${full}' = 'yes' OR ...` may be."""
    with suppress(*dates.UNKNOWN):
        return all(leaf.op == "literal" for leaf in term.leaves) and constant(term) in (
            True,
            "TRUE",
        )
    return False


def _hull(bounds: list[Bound], is_union: bool, arms_differ: bool) -> Bound:
    """The arms of an OR cut one column only if each cuts the same."""
    dated = tuple(dating for bound in bounds for dating in bound.datings)
    agree = is_union or all(d.base.shape == dated[0].base.shape for d in dated)
    return Bound(
        bounds[0].side,
        joined(bound.drivers for bound in bounds),
        tuple(limit for bound in bounds for limit in bound.limits),
        dated if agree and all(bound.datings for bound in bounds) else (),
        picks_groups=any(bound.picks_groups for bound in bounds) or not agree,
        of_union=is_union or arms_differ or any(bound.of_union for bound in bounds),
        inherited=all(bound.inherited for bound in bounds),
    )


def _with_default(bound: Bound) -> Bound:
    mark = bound.drivers.watermark
    drivers = bound.drivers._replace(watermark=mark and mark._replace(has_default=True))
    return replace(bound, drivers=drivers)


def _undone(values: Values, difference: Term, op: str, count: Term) -> list[tuple[str, Term, Term]]:
    """Turn `DATE_DIFF(today, day, DAY) <= 3` into `day > today - 4`."""
    value, row, unit = difference.args
    amount = int(str(constant(count)))
    if values.row(value):
        value, row, op, amount = row, value, _MIRRORED[op], -amount
    if values.row(value):
        raise ValueError("Both differ from row to row.")
    if difference.op != "TIMESTAMP_DIFF":
        # These count the boundaries between the two.
        value, row = (Term("DATETIME_TRUNC", [each, unit]) for each in (value, row))

    def before(units: int) -> Term:
        length = Term("literal", (), f"'{units}'")
        return Term("DATETIME_SUB", [value, Term("INTERVAL", [length, unit])])

    start = [(">", row, before(amount + (op != "<")))] * (op in ("<", "<=", "="))
    return start + [("<=", row, before(amount + (op == ">")))] * (op in (">", ">=", "="))


def _as_time(value: Any, dating: Dating, zone: str) -> tuple[datetime, str]:
    """A value as a local time, and the unit that it counts in."""
    if isinstance(value, int) and (dating.epoch or value > 10**9):
        step = dating.epoch or next(s for s in (1, 10**3, 10**6) if value * s > 10**15)
        value = dates.from_epoch(value * step)
    if isinstance(value, int | str):
        found, unit = dates.written(str(value))
        return dates.local(found, zone), unit
    return dates.local(value, zone), "" if isinstance(value, datetime) else "DAY"
