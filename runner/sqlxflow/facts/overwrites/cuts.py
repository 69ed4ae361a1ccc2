"""The conditions of an overwrite's query that may let only part of a partition through.

`WHERE seen_at > (SELECT MAX(seen_at) FROM ${self()})` is one, in a table that is partitioned by
day. `WHERE DATE(seen_at) >= ...` is not, and neither is `WHERE NOT is_bot`, which does not move.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from sqlxflow.facts.outline.flow import UNREADABLE
from sqlxflow.facts.outline.opened import opened_flow
from sqlxflow.facts.outline.terms import CLOCKS, Relation, Term, conjuncts
from sqlxflow.facts.overwrites.arms import uneven_arms
from sqlxflow.facts.overwrites.conditions import Condition, one_side
from sqlxflow.facts.overwrites.doubts import Doubt, Doubter, without_ends
from sqlxflow.facts.overwrites.drifts import Drift
from sqlxflow.facts.overwrites.first_build import is_added, is_of_a_join
from sqlxflow.facts.overwrites.grain import Grain
from sqlxflow.facts.overwrites.moving_rules import drifts_of, read_bounds
from sqlxflow.facts.overwrites.rules import Rules, looks_back
from sqlxflow.facts.overwrites.stored_rows import Keys, added_to, brought_back, is_lookup
from sqlxflow.facts.overwrites.tracing import conditions_of
from sqlxflow.facts.project import Facts
from sqlxflow.facts.time.bounds import Bound
from sqlxflow.facts.time.dates import is_multiple
from sqlxflow.facts.time.dating import Dating
from sqlxflow.facts.time.periods import Period, periods
from sqlxflow.facts.time.rendering import Piece
from sqlxflow.metadata import Partitioning


class Window(NamedTuple):
    """A condition that the stored rows can be put to. With no `pieces`, none of them meets it."""

    text: str
    # Each column is one of the table's.
    pieces: list[Piece]
    # The query gives exactly the rows that meet it, so the others can simply stay.
    separates: bool = False
    # The rows may have been cut otherwise: by a table of several parameters, or by another
    # action, which was built with other bounds than it has now.
    is_unsure: bool = False


class Edge(NamedTuple):
    """A bound on a time that the table does not store, and that its partition is made from."""

    text: str
    # As in `column >= bound`.
    operator: str
    bound: list[Piece]
    # What the condition makes of the column, and what the partition column does.
    compared: Period
    stored: Period
    # It is written out in the code, so it may be where the table has always begun.
    fixed: bool = False
    # An end inside the newest partition is right, unless an earlier run had a later one.
    moved_back: Doubt | None = None
    drift: Drift | None = None
    # Where it cuts only one side of a join, the query also has rows for partitions beyond it.
    beyond: Doubt | None = None
    # It comes from a joined table of parameters, and is NULL if that gives several.
    is_unsure: bool = False


class Staged(NamedTuple):
    """A table upstream whose bounds may cut a partition, if it was built with other dates."""

    action: str
    doubt: Doubt
    # The bound, if only a script can tell where it stands. It may be that of a table before this.
    drift: Drift | None = None


Cut = Window | Edge | Doubt | Keys | Drift | Staged


class Cuts(NamedTuple):
    found: list[Cut]
    # The condition of the stored rows that the query itself returns, and that no cut loses.
    brought_back: list[Piece]

    @property
    def drifts(self) -> list[Drift]:
        found = (each.drift if isinstance(each, Edge) else each for each in self.found)
        return [each for each in found if isinstance(each, Drift)]


def cuts_of(
    facts: Facts, name: str, types: Mapping[str, str], by: Partitioning, moment: datetime | None
) -> Cuts:
    """`types` has the table's columns in lower case, and `moment` is the run's."""
    with suppress(*UNREADABLE):
        if opened_flow(facts, name).understood:
            conditions = conditions_of(facts, name, list(types), by.column)
            drifts = drifts_of(conditions, moment)
            own = [each for each in conditions if not each.query.is_list]
            finder = _Finder(types, by, moment, own, drifts)
            rules = (each for each in drifts if not each.is_of_window)
            return _cuts(own, finder, [*rules, *finder.staged(conditions)], moment)
    return Cuts([Doubt("in SQL that could not be followed", [], columns=tuple(types))], [])


def _cuts(
    conditions: list[Condition], finder: "_Finder", others: list[Cut], moment: datetime | None
) -> Cuts:
    reading, kept = [each for each in conditions if each.term.op == "rows"], []
    returning = next((each for each in reading if each.returns_stored_rows), None)
    if returning and not (kept := brought_back(returning, moment)):
        return Cuts([], [])
    if new_rows := next(filter(_takes_only_new_rows, conditions), None):
        return Cuts([Window(new_rows.text, [])], kept)
    found: list[Cut] = []
    for condition in conditions:
        found += (own := list(finder.cuts(condition)))
        if own:
            others = [each for each in others if not _is_second_guard(each, condition)]
    found = [*finder.with_drifts([*found, *finder.uneven_arms()]), *others]
    if kept:
        return Cuts(
            [c._replace(separates=False) if isinstance(c, Window) else c for c in found], kept
        )
    if found and reading and (keys := added_to(reading[0])):
        return Cuts([keys] if keys.columns else [], [])
    return Cuts(found, [])


def _is_second_guard(cut: Cut, guarded: Condition) -> bool:
    """A window's own guard finds the rows that fail it, and not those that it excludes."""
    return isinstance(cut, Drift) and cut.condition is guarded and not cut.excludes


def _takes_only_new_rows(condition: Condition) -> bool:
    """By `old.id IS NULL` after a join with the table, or by NOT IN, NOT EXISTS or EXCEPT."""
    term = condition.term
    if condition.beside:
        return False
    if term.op == "IS" and term.args[0].op == "column":
        return {source.table for source in term.args[0].sources} == {condition.table}
    if term.op != "NOT" or term.args[0].op not in ("IN", "EXISTS"):
        return False
    partition = condition.partition
    # `day NOT IN (SELECT day FROM self)` takes whole days that the table does not have.
    return condition.origin == "watermark" and not (partition and term.args[0].op == "IN")


class _Finder:
    def __init__(
        self,
        types: Mapping[str, str],
        by: Partitioning,
        moment: datetime | None,
        conditions: list[Condition],
        drifts: list[Drift],
    ) -> None:
        self._ends = [each for each in drifts if not each.is_start]
        self._types, self._by, self._moment, self._conditions = types, by, moment, conditions
        self._grain, self._doubter = Grain(types, by), Doubter(types, moment)
        self._rules = Rules(conditions, moment)
        self._dated = self._rules.is_dated

    def with_drifts(self, cuts: list[Cut]) -> Iterator[Cut]:
        """A label can tell whether an end has gone back, where its value can be had."""
        given = set[int]()
        for cut in cuts:
            condition = cut.end_of if isinstance(cut, Doubt) else None
            ends: list[Cut] = [each for each in self._ends if each.condition is condition]
            yield from (each for each in ends or [cut] if id(each) not in given)
            given.update(map(id, ends))

    def uneven_arms(self) -> Iterator[Doubt]:
        return uneven_arms(self._conditions, self._grain, self._doubter, self._moment)

    def staged(self, conditions: list[Condition]) -> Iterable[Staged]:
        found: dict[tuple[str, str], Staged] = {}
        for each in (c for c in conditions if c.query.upstream and c.origin in ("date", "table")):
            is_whole = each.partition and self._grain.is_whole(each, each.partition)
            if not each.anchors or (is_whole and not each.beside):
                continue
            doubt = self._doubter.if_changed(each.in_own_rows)._replace(text=each.text)
            query, drifts = each.query, read_bounds(each, self._moment)
            # A table between the two has the window of the run that built it.
            while query.reader:
                action, query = query.values.flow.action, query.reader[0].query
                if action.kind == "view":
                    continue
                if each.origin == "date":
                    found[action.name, ""] = Staged(action.name, doubt)
                for drift in drifts:
                    found[action.name, drift.name] = Staged(action.name, doubt, drift)
        return found.values()

    def cuts(self, condition: Condition) -> Iterator[Cut]:
        term, origin = condition.term, condition.origin
        if term.op == "rows":
            # The day in a shard's name, or a temporary table that dynamic SQL has filled.
            if condition.is_filled_unseen or (
                condition.bounds and not is_multiple("DAY", self._by.unit)
            ):
                yield self._doubter.if_changed(condition)
        elif term.op == "routine" and term.relation:
            yield from self._of_function(condition)
        elif condition.starts_each_key and not condition.picks_whole_days:
            yield Window(condition.text, [])
        elif not origin or (origin == "table" and is_lookup(term)):
            yield from self._of_steady(condition)
        elif (picks := condition.test.picks) and not _is_cut_by_key(picks, term):
            # A list of changed days picks whole days, and one of changed ids does not.
            key = picks.columns[0][1]
            is_dated = any(map(key.is_same, condition.partitions)) or periods(key)[0].unit
            if origin == "watermark" and not (is_dated or condition.beside):
                yield Window(condition.text, [])
            elif not (is_dated or condition.beside):
                yield from self._of_loads_alone(condition)
        elif partition := condition.partition:
            yield from self._on_partition(condition, partition)
        elif condition.inner_columns and not condition.beside:
            is_window = origin == "watermark" or self._rules.is_window(condition)
            yield from [self._doubter.of_start(condition, term)] * is_window
        elif condition.columns and not condition.beside:
            yield from list(self._on_other_column(condition)) or self._of_loads_alone(condition)
        elif condition.columns and self._rules.is_window(condition):
            # A stored row would come back without its values from the other side of the join.
            yield from (each for each in self._doubter.both_sides(condition) if each.left_out)

    def _of_steady(self, condition: Condition) -> Iterator[Doubt]:
        partition = condition.partition
        is_whole = partition and self._grain.is_whole(condition, partition)
        is_inner = (condition.columns or condition.inner_columns) and not condition.beside
        if is_inner and not is_whole and is_added(condition, self._conditions):
            found = self._doubter.of_start(condition, condition.term)
            # Each row fails a join's condition with some other row.
            is_join = is_of_a_join(condition, self._conditions)
            yield found._replace(left_out=None) if is_join else found

    def _on_partition(self, condition: Condition, partition: Term) -> Iterator[Cut]:
        is_whole = self._grain.is_whole(condition, partition)
        if is_whole and (not condition.beside or condition.origin == "fixed"):
            # A shard may hold rows of the day before or after, and late ones of any day.
            by_rows = all(column.text != "_table_suffix" for column in partition.row)
            if condition.by_shard and condition.origin != "fixed" and partition.row and by_rows:
                for test in [one_side(condition, b) for b in condition.bounds] or [condition.term]:
                    yield from self._doubter.both_sides(condition, test)
            elif condition.origin != "fixed" and condition.tests_part_of(partition):
                yield from self._doubter.both_sides(condition)
            return
        if not condition.beside and (window := self._window(condition)):
            yield window
            return
        for bound in condition.bounds:
            if edge := self._edge(condition, partition, bound):
                yield edge
            elif not is_whole and condition.origin_of(bound.limits[0].value) != "fixed":
                yield from self._doubter.both_sides(
                    condition, one_side(condition, bound), is_likely=True
                )
        if not (condition.bounds or is_whole or condition.origin == "fixed"):
            yield from self._doubter.both_sides(condition, is_likely=True)

    def _window(self, condition: Condition) -> Window | None:
        """Write a condition in the table's columns, if the table has all that it reads."""
        used: list[Term] = []

        def column(term: Term) -> str:
            name = next((name for name, value in condition.stored if value.is_same(term)), "")
            used.extend([term] * bool(name))
            return name

        writer = condition.writer(self._moment, column)
        pieces, test = writer.write(condition.term), condition.test
        if not any(piece.kind == "column" for piece in pieces):
            return None
        keeps_apart = all(any(map(t.is_same, g.keys)) for g in test.groupings for t in used)
        upstream = condition.query.upstream
        separates = keeps_apart and writer.is_steady and not (test.arms or upstream)
        return Window(condition.text, pieces, separates, upstream or writer.has_parameter)

    def _edge(self, condition: Condition, partition: Term, bound: Bound) -> Edge | None:
        [limit] = bound.limits
        stored, test = self._grain.stored_period(condition, partition), one_side(condition, bound)
        seen = list(self._grain.compared_periods(condition, test, partition))
        writer = condition.writer(self._moment)
        value = writer.write(limit.value)
        if not (value and len(seen) == 1 and self._grain.is_plain(stored)):
            return None
        same_column = condition.by_shard or seen[0].dating.same_base(stored.dating)
        # `MOD(UNIX_DATE(day), 2)` is made from a time, and is none.
        sides = [each for each in test.args if each.row and not condition.by_shard]
        if any(periods(each)[0].gives is None and each.op != "column" for each in sides):
            return None
        if not same_column or seen[0].gives is None or seen[0].dating.shifts:
            return None
        fixed, is_end = condition.origin_of(limit.value) == "fixed", bound.side == "end"
        operator = limit.op if limit.op != "=" else "<=" if is_end else ">="
        moved_back = self._doubter.of_end(condition, test) if is_end and not fixed else None
        ends = (each for each in self._ends if moved_back and each.condition is condition)
        drift = next((each for each in ends if each.limit.value.shape == limit.value.shape), None)
        spreads = condition.beside and not fixed
        beyond = self._doubter.if_changed(condition) if spreads else None
        edge = Edge(condition.text, operator, value, seen[0], stored, fixed, moved_back, drift)
        return edge._replace(beyond=beyond, is_unsure=writer.has_parameter and not is_end)

    def _on_other_column(self, condition: Condition) -> Iterator[Cut]:
        origin, query = condition.origin, condition.query
        picks_rows = origin in ("watermark", "var") and not query.upstream
        if origin == "fixed" or not (picks_rows or condition.is_of_loaded_rows(condition.sources)):
            return
        window = None if query.upstream else self._window(condition)
        types = (
            {self._types[sql] for kind, sql in window.pieces if kind == "column"} if window else ()
        )
        if window and self._rules.is_stored_window(condition, set(types)):
            # A list of changed ids may be too long for a variable.
            pieces = [] if is_lookup(condition.term) else window.pieces
            yield window._replace(pieces=pieces, separates=False)
        elif self._dated or window:
            return
        elif origin == "watermark" and (is_lookup(condition.term) or self._by_mark(condition)):
            yield Window(condition.text, [])
        elif any(map(looks_back, condition.bounds)) and any(p.row for p in condition.partitions):
            # A partition that is named after the run, and not its rows, is the window's own.
            yield from self._doubter.both_sides(condition, is_likely=_starts_midday(condition))

    def _of_loads_alone(self, condition: Condition) -> Iterator[Cut]:
        is_either = condition.term.op == "OR" and condition.dates_rows
        if not (is_either or self._rules.is_window(condition)):
            return
        if not any(each.row for each in condition.partitions):
            return
        is_joined = not condition.is_of_loaded_rows(condition.sources)
        if is_joined and condition.picks_whole_days:
            return
        picks_keys = (is_joined or is_lookup(condition.term)) and not self._dated
        if picks_keys and condition.is_only_for_loads:
            yield Window(condition.text, [])
        else:
            yield from self._doubter.both_sides(condition, is_likely=is_either)

    def _by_mark(self, condition: Condition) -> bool:
        """In `x > (SELECT MAX(y) FROM ${self()})`, y stands for x where the table lacks that."""
        for bound in condition.bounds:
            mark = bound.drivers.watermark
            if bound.side == "start" and mark and mark.column in self._types:
                daily = (self._types[mark.column], self._by.unit) == ("DATE", "DAY")
                ops = (each.op for each in bound.limits[0].value.walk())
                rounded = any(op == "DATE" or op.endswith(("_TRUNC", "_DATE")) for op in ops)
                return not (rounded or (daily and mark.column == self._by.column))
        return False

    def _of_function(self, condition: Condition) -> Iterator[Cut]:
        """A table function that the project does not define may take any argument for a start."""
        call, values = condition.term, condition.query.values
        moving = list(filter(condition.moves, call.args))
        if not (moving and call.relation and condition.is_of_loaded_rows(call.relation.sources)):
            return
        marks = (values.drivers(each).watermark for each in moving)
        numbers = {name for name, kind in self._types.items() if kind == "INT64"}
        if any(mark and mark.column in numbers - {self._by.column} for mark in marks):
            yield Window(condition.text, [])
            return
        yield self._doubter.if_changed(condition)
        # The present moment is an end, if anything.
        start = next((each for each in moving if each.plain.op not in CLOCKS), None)
        pieces = condition.writer(self._moment).write(start) if start and start.op != "AND" else []
        for stored in (periods(each)[0] for each in condition.partitions[:1]):
            if pieces and self._grain.is_plain(stored):
                yield Edge(condition.text, ">=", pieces, Period(Dating(call)), stored)


def _is_cut_by_key(picks: Relation, test: Term) -> bool:
    """A list that is cut by its own days cuts the rows by them."""
    sides = (side for each in conjuncts(test) for side in each.args)
    return any(map(picks.columns[0][1].is_same, sides))


def _starts_midday(condition: Condition) -> bool:
    """As `seen >= CURRENT_TIMESTAMP() - INTERVAL 1 DAY` does."""
    ops = {part.op for part in condition.term.walk()}
    is_rounded = any(op == "DATE" or op.endswith(("_TRUNC", "_DATE")) for op in ops)
    return not is_rounded and not ops.isdisjoint(CLOCKS) and bool(without_ends(condition.term))
