"""An action's window: what decides which days of data one run of it loads."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Literal

from sqlxflow.facts.configs import identifies_rows, is_partitioned_by_instant
from sqlxflow.facts.outline.flow import Flow, Write, flow_of
from sqlxflow.facts.outline.terms import COMPARISONS, conjuncts
from sqlxflow.facts.project import Facts, cached
from sqlxflow.facts.texts import has_no_rows
from sqlxflow.facts.time import dates
from sqlxflow.facts.time.bounds import Bound, joined, rank
from sqlxflow.facts.time.columns import dates_rows, placed
from sqlxflow.facts.time.loads import Load, cutter_of, key_moves, label_bounds, loads_of
from sqlxflow.facts.time.values import Drivers, Values, Watermark

Kind = Literal["vars", "clock", "watermark", "none", "unknown"]


@dataclass(frozen=True)
class Span:
    """From `start` up to `end`, which is not included. None leaves a side open."""

    start: datetime | None
    end: datetime | None
    # Of a statement that removes only some of the rows in it, or none.
    partial: bool = field(default=False, compare=False)

    def covers(self, other: "Span") -> bool:
        starts = self.start is None or (other.start is not None and self.start <= other.start)
        ends = self.end is None or (other.end is not None and other.end <= self.end)
        return starts and ends and not self.partial


@dataclass(frozen=True)
class Window:
    kind: Kind = "none"
    # Why it is unknown, as a clause.
    reason: str = ""
    # Everything that cuts its rows, on any column.
    follows: frozenset[str] = frozenset()
    # The windowed tables and views that feed it, upstream first.
    parents: tuple[str, ...] = ()
    inherited: bool = False
    # The output column that dates a row, where its days begin, and what it is cut down to.
    column: str = ""
    zone: str = "UTC"
    grain: str = ""
    # False for a watermark on a plain number.
    dated: bool = True
    has_start: bool = False
    closed: bool = False
    real_time: bool = False
    javascript: bool = False
    vars: frozenset[str] = frozenset()
    watermark: Watermark | None = None
    # `key IN (SELECT key ... WHERE window)`: it takes every row of the keys that it picks.
    whole_groups: bool = False
    # A GROUP BY, a DISTINCT or an OVER brings rows of several days together.
    aggregates: bool = False
    # The table that it loads, which for an operation is not its own.
    table: str = ""
    bounds: tuple[Bound, ...] = field(default=(), repr=False)
    # Those of them that make the window.
    edges: tuple[Bound, ...] = field(default=(), repr=False)


def window(facts: Facts, name: str, first_build: bool = False) -> Window:
    return _window(facts, name, first_build)


def span(facts: Facts, name: str, moment: datetime, first_build: bool = False) -> Span | None:
    """The data that a run at that moment loads. None if that cannot be told."""
    found = window(facts, name, first_build)
    if found.kind == "unknown":
        return None
    return _span(flow_of(facts, name, first_build), found, found.edges, moment)


def rebuilds_whole(facts: Facts, name: str) -> bool:
    """Tell whether a full refresh gives all the days of a table, and not those of one window."""
    first = window(facts, name, first_build=True)
    if first.kind == "unknown" or has_no_rows(facts.manifest.actions[name].statements):
        return False
    return not any(b.side == "start" and b.drivers.moves for b in (*first.bounds, *first.edges))


def lag(facts: Facts, name: str, moment: datetime) -> timedelta:
    """How much later than its data a row is dated: a day, if today's row counts yesterday's."""
    found, stored = window(facts, name), span(facts, name, moment)
    read = _span(flow_of(facts, name), found, _edges(found.bounds), moment)
    if not (stored and read and stored.start and stored.end and read.start and read.end):
        return timedelta()
    is_moved = stored.end - read.end == stored.start - read.start
    return max(timedelta(), stored.end - read.end) if is_moved else timedelta()


def deletes(facts: Facts, name: str, moment: datetime) -> tuple[Span | None, ...]:
    """What each of its other statements changes in the table that it loads."""
    flow, found = flow_of(facts, name), window(facts, name)
    main = _main(flow, loads_of(facts, name).loads)
    others = (w for w in flow.writes if not main or w is not main.write or w.verb == "MERGE")
    table = found.table or flow.own_table
    return tuple(
        _touched(facts, flow, found, write, main, moment)
        for write in others
        if write.table == table and write.verb not in ("QUERY", "CREATE", "VIEW", "PROCEDURE")
    )


@cached
def _window(facts: Facts, name: str, first_build: bool) -> Window:
    flow, loads = flow_of(facts, name, first_build), loads_of(facts, name, first_build)
    main = _main(flow, loads.loads)
    found = _of_load(Values(facts, flow), main) if main else Window()
    found = replace(found, parents=loads.feeders)
    if not flow.understood:
        return _unknown(found, Drivers(), "its SQL could not be followed")
    if loads.hidden.moves and found.kind != "watermark":
        reason = "dates reach SQL that is put together as it runs, or change the SQL's form"
        return _unknown(found, loads.hidden, reason)
    others = [load for load in loads.loads if load is not main and load.write.verb != "CREATE"]
    for load in others if main and main.write.verb != "QUERY" else ():
        other = _of_load(Values(facts, flow), load)
        if other.kind != "none" and _shapes(other.edges) != _shapes(found.edges):
            return _unknown(found, load.cuts.drivers, "its statements load different windows")
    return found


def _main(flow: Flow, loads: Iterable[Load]) -> Load | None:
    def weight(load: Load) -> tuple[bool, ...]:
        verb, moves = load.write.verb, load.cuts.drivers.moves
        adds = verb in ("INSERT", "MERGE")
        return verb == "QUERY", adds and moves, moves, load.write.table == flow.own_table, adds

    return max(loads, key=weight, default=None)


def _of_load(values: Values, load: Load) -> Window:
    cuts = load.cuts
    everything = cuts.drivers
    found = Window(
        table=load.write.table, bounds=cuts.bounds, follows=everything.follows - {"unknown"}
    )
    edges = _edges(cuts.bounds)
    label = _label(values, load, edges or _edges(cuts.beside))
    edges = label_bounds(values, load, label) if label else edges
    if cuts.loose.skips_days and not everything.watermark:
        return _unknown(found, everything, "it loads on some days of the calendar only")
    if not edges:
        if cuts.loose.moves:
            return _unknown(found, cuts.loose, "its filter is not a range of one column")
        if "unknown" in everything.follows:
            return _unknown(found, Drivers(), "its range is read from another table or a parameter")
        if (aside := _aside(values, load)).moves:
            return _unknown(found, aside, "its window cuts only a joined table or what it sums")
        return found
    drivers, first = joined(bound.drivers for bound in edges), edges[0]
    if "unknown" in drivers.follows and "watermark" not in drivers.follows:
        return _unknown(found, drivers, "its range is read from another table or a parameter")
    moving = [bound for bound in edges if bound.drivers.moves]
    by_vars = {bound.side for bound in edges if "vars" in bound.follows}
    # A var that only gives the earliest day does not make the window.
    is_vars = len(by_vars) == 2 or not any(
        b.side == "start" and b.follows == {"clock"} for b in edges
    )
    kind: Kind = "watermark" if drivers.watermark else "vars" if by_vars and is_vars else "clock"
    groupings = () if label else load.write.rows.groupings
    sources = {source for dating in first.datings for source in dating.base.row_sources}
    return replace(
        _driven(found, drivers | everything._replace(watermark=None)),
        kind=kind,
        inherited=all(bound.inherited for bound in moving),
        column=first.column,
        zone=first.column_zone or first.zone,
        grain=dates.family(first.column_unit),
        dated=not first.is_number,
        has_start=any(bound.side == "start" for bound in moving),
        closed=any(bound.side == "end" for bound in moving),
        whole_groups=first.picks_groups,
        aggregates=any(
            (grouping.sources & sources or not sources)
            and not any(dates_rows(first, key) for key in grouping.keys)
            for grouping in groupings
        ),
        edges=edges,
    )


def _aside(values: Values, load: Load) -> Drivers:
    """What makes each run of an append another day's, although no filter cuts its own rows."""
    flow, rows = values.flow, load.write.rows
    appends = load.write.verb == "QUERY" and flow.action.strategy == "append"
    if not appends or load.labels or flow.own_table in flow.tables:
        return Drivers()
    sums = (term for _, term in rows.columns if rows.groupings and term.readings)
    tests = (each for term in sums for each in term.walk() if each.op in COMPARISONS and each.row)
    found = joined([*(b.drivers for b in load.cuts.beside), *map(values.drivers, tests)])
    return found if "clock" in found.follows else Drivers()


def _edges(found: tuple[Bound, ...]) -> tuple[Bound, ...]:
    """The bounds on the one column that makes the window, the leading one first."""
    moving = [bound for bound in found if bound.drivers.moves]

    def beside(bound: Bound) -> list[Bound]:
        return [other for other in found if other is not bound and _same_rows(bound, other)]

    def weight(bound: Bound) -> tuple[bool, ...]:
        sides = {each.side for each in (bound, *beside(bound)) if each.drivers.moves}
        mark, _, *rest = rank(bound)
        return (
            mark,
            "start" in sides,
            len(sides) == 2,
            bool(bound.column),
            bound.side == "start",
            *rest,
        )

    first = max(moving, key=weight, default=None)
    return (first, *beside(first)) if first else ()


def _same_rows(one: Bound, other: Bound) -> bool:
    if one.column or other.column:
        return one.column == other.column
    if not one.datings and not other.datings:
        return one.limits[0].dating.same_base(other.limits[0].dating)
    return any(dating.same_base(each) for dating in one.datings for each in other.datings)


def _label(values: Values, load: Load, edges: tuple[Bound, ...]) -> str:
    """The column that dates the rows of `SELECT CURRENT_DATE() - 1 AS day, COUNT(*) ...`."""
    flow, ends = values.flow, [b for b in edges if b.side == "end" and b.drivers.moves]
    if not ends or any(bound.drivers.watermark or bound.drivers.real_time for bound in edges):
        return ""
    if edges[0].column and identifies_rows(flow.action, edges[0].column):
        return ""
    shapes = {limit.value.shape for bound in edges for limit in bound.limits}
    is_total = any(
        not any(dates_rows(edges[0], key) for key in each.keys)
        for each in load.write.rows.groupings
    )
    for name in sorted(load.labels, key=lambda name: not identifies_rows(flow.action, name)):
        term = load.write.rows.get(name)
        is_merged_over = flow.action.strategy == "merge" and not identifies_rows(flow.action, name)
        is_merged_over = is_merged_over and not key_moves(values, load)
        if not name or not term or load.labels[name].real_time or is_merged_over:
            continue
        stands_in = is_total or not load.write.rows.sources or shapes == {term.shape}
        if identifies_rows(flow.action, name) or (stands_in and not edges[0].column):
            return name
    return ""


def _unknown(found: Window, drivers: Drivers, reason: str) -> Window:
    return replace(_driven(found, drivers), kind="unknown", reason=reason)


def _driven(found: Window, drivers: Drivers) -> Window:
    return replace(
        found,
        follows=found.follows | (drivers.follows - {"unknown"}),
        real_time=found.real_time or drivers.real_time,
        javascript=found.javascript or drivers.javascript,
        vars=found.vars | drivers.vars,
        watermark=found.watermark or drivers.watermark,
    )


def _shapes(edges: Iterable[Bound]) -> set[tuple[str, str, int]]:
    return {(b.side, limit.op, limit.value.shape) for b in edges for limit in b.limits}


def _span(flow: Flow, found: Window, edges: Iterable[Bound], moment: datetime) -> Span | None:
    is_instant = is_partitioned_by_instant(flow.action, found.column)
    with suppress(*dates.UNKNOWN):
        found_at = {
            bound: [limit.at(bound.side, moment, found.zone, is_instant) for limit in bound.limits]
            for bound in edges
            if not bound.drivers.watermark
        }
        if _has_holes(found_at):
            return None
        start = max((min(at) for b, at in found_at.items() if b.side == "start"), default=None)
        end = min((max(at) for b, at in found_at.items() if b.side == "end"), default=None)
        if found.kind == "watermark" and any(b.drivers.watermark for b in edges):
            return Span(None, end)
        return Span(start, max(start, end) if start and end else end)
    return None


def _has_holes(found_at: dict[Bound, list[datetime]]) -> bool:
    """As `day IN (today - 7, today)` has, or a UNION whose arms take different days."""
    if any(bound.of_union and len(set(at)) > 1 for bound, at in found_at.items()):
        return True
    starts, ends = (
        sorted(each for b, at in found_at.items() if b.side == side and len(at) > 1 for each in at)
        for side in ("start", "end")
    )
    return any(end < start for end, start in zip(ends, starts[1:], strict=False))


def _touched(
    facts: Facts, flow: Flow, found: Window, write: Write, main: Load | None, moment: datetime
) -> Span | None:
    rows = write.touched or write.rows
    tests = [test for term in rows.filters for test in conjuncts(term) if test.op != "rows"]
    cutter = cutter_of(facts, flow)
    edges, others = [], []
    for test in (test for test in tests if test.leaves or test.op == "OR"):
        cut = [placed(b, rows, flow.action) for b in cutter.all_of([test]).bounds]
        own = [b for b in cut if b.column == found.column != "" and not b.picks_groups]
        edges += own
        others += [] if own else [test]
    if others and not edges:
        return None
    marks = [bound for bound in edges if bound.drivers.watermark]
    if not _shapes(marks) <= _shapes(found.edges):
        return None
    loaded = (
        {t.shape for term in main.write.rows.filters for t in conjuncts(term)} if main else set()
    )
    partial = write.verb not in ("DELETE", "TRUNCATE") or any(t.shape not in loaded for t in others)
    covered = _span(flow, found, edges, moment)
    return covered and replace(covered, partial=partial)
