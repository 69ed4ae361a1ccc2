"""The conditions that an overwrite's rows have passed, in its own query and upstream."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple

from sqlxflow.facts.outline.filters import Test, arms_of, links_of, tests_of, through_links
from sqlxflow.facts.outline.opened import Opened
from sqlxflow.facts.outline.terms import CLOCKS, Relation, Source, Term
from sqlxflow.facts.project import Facts
from sqlxflow.facts.texts import texts_of
from sqlxflow.facts.time import dates
from sqlxflow.facts.time.bounds import Bound, Cuts, Cutter
from sqlxflow.facts.time.periods import periods
from sqlxflow.facts.time.rendering import Writer, as_text
from sqlxflow.facts.time.values import Values
from sqlxflow.facts.tokens import text_of, tokenize

# What a value follows, from the least to the most certain to move. A `fixed` date is written out,
# and holds for a first build too. Any other `date` comes from a var or the clock.
Origin = Literal["", "fixed", "var", "table", "date", "watermark"]
_ORIGINS: tuple[Origin, ...] = ("", "fixed", "var", "table", "date", "watermark")
_DATE = re.compile(r"\d{4}-\d\d?-\d\d?.*|(19|20)\d{6}")

# Columns of the table, each with its value in some query. A UNION or a join gives one several.
Stored = list[tuple[str, Term]]
# Among those, the values by which an upstream query is joined. It is also that term's `op`.
KEY = "(key)"


class Query(NamedTuple):
    """The overwrite's own query, or one that builds a table or a view which it reads."""

    values: Values
    rows: Relation
    stored: Stored
    upstream: bool = False
    # Its rows are only the other side of an outer join.
    beside: bool = False
    # Its rows date none of the overwrite's, and reach them through this.
    join: "Join | None" = None
    # It is only a list of keys, which a join or an IN picks rows by.
    is_list: bool = False
    # It has all its source's columns, and only those could tell if the partition is made from one.
    is_unsure: bool = False
    # Of an upstream query: what brings its table into the next, and where that names it.
    reader: "tuple[Condition, Source] | None" = None

    def values_of(self, column: str) -> list[Term]:
        return [value for name, value in self.stored if name == column]


class Join(NamedTuple):
    # What brings the table into the query that reads it, and the value that its KEY must equal.
    outer: "Condition"
    table: Source
    key: Term

    @property
    def is_by_key_alone(self) -> bool:
        """Not so with `ON a.user = b.user AND a.seen BETWEEN b.first AND b.last`."""
        tests = (each.term for each in tests_of(self.outer.query.rows) if len(each.term.row) > 1)
        both = (t for t in tests if self.table in t.row_sources and len(t.row_sources) > 1)
        return all(each.op == "=" for each in both)


@dataclass(frozen=True)
class Condition:
    query: Query
    test: Test
    stored: Stored
    # The values of the partition column, and the table that is overwritten.
    partitions: list[Term]
    table: str
    # The values that its query's joins make equal.
    links: tuple[tuple[Term, Term], ...] = ()
    partition_column: str = ""

    @property
    def anchors(self) -> list[Term]:
        """What ties its rows to a partition: the partition's own value, or the key of a join."""
        # The other side of an outer join has no partition of its own, unless it is joined on it.
        name = KEY if self.query.join else self.partition_column
        return self.partitions or self.query.values_of(name)

    @property
    def in_own_rows(self) -> "Condition":
        """Itself, or what joins its query to the rows that make the table's totals."""
        return self.query.join.outer.in_own_rows if self.query.join else self

    @property
    def term(self) -> Term:
        return self.test.term

    @property
    def beside(self) -> bool:
        return self.test.beside or self.query.beside

    @cached_property
    def text(self) -> str:
        """On one line, without its comments."""
        flow = self.query.values.flow
        arrays = (flow.calendars[each].place for each in self.term.row if each in flow.calendars)
        if not (place := self.test.place or next(arrays, None)):
            return ", ".join(sorted(source.table for source in self.term.sources))
        return text_of(tokenize(flow.text_at(place)))

    @cached_property
    def columns(self) -> frozenset[Term]:
        values = self.query.values
        borrowed = (use for each in self.term.walk() for use in values.flow.borrowed.get(each, ()))
        return values.row(self.term).union(*(values.row(use.term) for use in borrowed))

    @cached_property
    def inner_columns(self) -> frozenset[Term]:
        """Those in its subqueries, if it names no other and yet may differ from row to row.

        No schema says whose `hits` is in `UNNEST(hits)`, or whose `id` in `order_id = id`.
        """
        parts = [] if self.columns or not self.term.place else list(self.term.walk(filters=True))
        queries = [each.relation for each in parts if each.op == "subquery" and each.relation]
        links = (link for each in queries for link in links_of(tests_of(each)))
        read = frozenset().union(*(each.sources for each in queries))
        columns = frozenset(each for each in parts if each.op == "column")
        is_outer = any(each.sources & self.query.rows.sources - read for each in columns)
        is_linked = any(a.row_sources == b.row_sources for a, b in links)
        return columns if queries and (is_outer or is_linked) else frozenset()

    @property
    def sources(self) -> frozenset[Source]:
        return frozenset().union(*(column.sources for column in self.columns))

    @cached_property
    def partition(self) -> Term | None:
        """The partition column's value, if the condition is only about what that is made from."""
        if self.by_shard:
            return next(iter(self.partitions), None)
        made_of = (p for p in self.partitions if all(_is_in(c, p) for c in self.columns))
        return next(made_of, None) if self.columns else None

    @property
    def by_shard(self) -> bool:
        return {column.text for column in self.columns} == {"_table_suffix"}

    @property
    def dates_rows(self) -> bool:
        """Tell whether it is a moving bound on something that the partition is made from."""
        touches = any(_is_in(c, partition) for c in self.columns for partition in self.partitions)
        return (touches or self.by_shard) and self.moves(self.term)

    @property
    def stored_arms(self) -> list[Relation]:
        """The arms of the overwrite's own query that take rows back from its table."""
        flow = self.query.values.flow
        arms = flow.stored_arms if isinstance(flow, Opened) and not self.query.upstream else ()
        return [arm for arm in arms if arm.sources <= self.query.rows.sources]

    @property
    def returns_stored_rows(self) -> bool:
        if self.stored_arms:
            return True
        # As one side of a FULL JOIN.
        if self.test.arms and any(source.table == self.table for source in self.term.sources):
            return not self.beside
        # The partition's values that only a join makes equal to the query's do not count.
        given = (arm for _, value in self.query.stored for arm in arms_of(value))
        columns = (column for value in given if value in self.partitions for column in value.row)
        return any({s.table for s in column.sources} == {self.table} for column in columns)

    @property
    def is_only_for_loads(self) -> bool:
        """Tell whether a first build does without it, so that it is no rule of the table's."""
        action = self.query.values.flow.action
        first, later = (" ".join(texts_of(action, each)) for each in (True, False))
        if self.query.upstream or first == later:
            return False
        # A first build gives the same variable another value.
        by_variable = any(each.op == "alias" for each in self.term.walk(filters=True))
        is_set_otherwise = len({branch.pre_operations for branch in action.branches}) > 1
        return (by_variable and is_set_otherwise) or self.text not in text_of(tokenize(first))

    @property
    def is_in_first_build(self) -> bool:
        """By its text, where that is the action's own."""
        flow, place = self.query.values.flow, self.test.place
        if self.query.upstream or (place and place.text >= len(flow.tokens)):
            return True
        return self.text in text_of(tokenize(" ".join(texts_of(flow.action, True))))

    @property
    def starts_each_key(self) -> bool:
        """As `seen > marks.since` does, in a load that joins a mark to each of its rows."""
        if self.term.op[0] not in "<>" or self.beside or not self.is_only_for_loads:
            return False
        later, earlier = self.term.args[:: 1 if self.term.op[0] == ">" else -1]
        marks = earlier.row_sources
        is_joined = any(row.row_sources <= marks for row, _ in self.links)
        is_dating = any(_is_in(column, each) for column in later.row for each in self.partitions)
        return is_joined and is_dating and marks.isdisjoint(later.row_sources)

    @property
    def is_filled_unseen(self) -> bool:
        """Of a table's rows: tell whether a procedure, or computed SQL, makes them."""
        flow, facts = self.query.values.flow, self.query.values.facts
        changed = {str(each).lower() for each in facts.written(flow.action.name)}
        unseen = changed - {self.table, *(write.table for write in flow.writes)}
        tables = [source.table for source in self.term.sources if source.table]
        if isinstance(flow, Opened) and flow.runs_unseen_sql:
            # A table that another action builds from a query is no staging table of this one's.
            unseen.update(name for name in tables if not _is_built(facts, name))
        return bool(flow.opaque) and any("." not in name or name in unseen for name in tables)

    @property
    def picks_whole_days(self) -> bool:
        """Tell whether its table is joined to the rows by their partition, and by nothing else."""
        joins = [row for row, other in self.links if other.row_sources <= self.sources]
        return bool(joins) and all(
            any(map(row.is_same, self.partitions)) or periods(row)[0].unit for row in joins
        )

    def tests_part_of(self, partition: Term) -> bool:
        """As `created >= x` does of `COALESCE(shipped, created)`, unless a join equates the two."""
        if self.by_shard or any(len(arms_of(part)) > 1 for part in partition.walk()):
            return False
        tested = [self.term, *through_links(self.term, list(self.links))]
        return not all(any(_is_in(column, each) for each in tested) for column in partition.row)

    @property
    def is_of_joined_table(self) -> bool:
        return bool(self.query.join) or not self.is_of_loaded_rows(self.sources)

    def is_of_loaded_rows(self, sources: frozenset[Source]) -> bool:
        """Tell the table that dates the rows from one in which they only look something up."""
        dating = frozenset().union(*(each.row_sources for each in self.partitions))
        return bool(dating & sources) or not (dating or self.beside or self.query.upstream)

    @cached_property
    def bounds(self) -> tuple[Bound, ...]:
        """Those that are one plain comparison."""
        with suppress(*dates.UNKNOWN):
            cutter = Cutter(self.query.values, lambda _: Cuts(), lambda _: Cuts())
            found = cutter.all_of([self.term]).bounds
            return tuple(each for each in found if len(each.limits) == 1 and not each.picks_groups)
        return ()

    @cached_property
    def origin(self) -> Origin:
        return self.origin_of(self.term)

    def limits(self, side: str, moment: datetime | None) -> set[str]:
        """Its starts or its ends, in SQL."""
        values = (each.limits[0].value for each in self.bounds if each.side == side)
        return {as_text(self.writer(moment).write(value)) for value in values} - {""}

    def writer(self, moment: datetime | None, name: Callable[[Term], str] = lambda _: "") -> Writer:
        return Writer(self.query.values, moment, name, self.query.upstream)

    def moves(self, term: Term) -> bool:
        return self.origin_of(term) not in ("", "fixed")

    def origin_of(self, term: Term) -> Origin:
        return max(map(self._origin, term.walk(filters=True)), key=_ORIGINS.index)

    def _origin(self, term: Term) -> Origin:
        values = self.query.values
        manifest, read = values.facts.manifest, term.relation.sources if term.relation else ()
        if any(source.table == self.table for source in (*term.sources, *read)):
            return "watermark"
        if term.op in CLOCKS:
            return "date"
        if term.op == "column":
            # A column of a WITH clause with one row, or of a table of parameters.
            return "" if term in values.row(self.term) or term in self.columns else "table"
        if term.op == "routine" and not term.relation:
            # One that could not be read. With no column for an argument, it is a value of its own.
            return "date" if values.drivers(term).real_time else "" if term.row else "table"
        if term.op != "literal":
            # A procedure or dynamic SQL sets a variable that is never assigned.
            is_unset = term.op == "unknown" or (term.op == "alias" and term.plain.op == "NULL")
            return "table" if is_unset or (read and term.op == "subquery") else ""
        if values.drivers(term).moves:
            return "date"
        if not _DATE.fullmatch(text := term.text.strip("'\"")):
            return "var" if text in manifest.vars.values() else ""
        is_given = any(text[:10] in value for value in manifest.vars.values())
        is_written = any(text in source for source in manifest.sources.values())
        is_own = bool(term.place and term.place.text < len(values.flow.tokens))
        holds = not is_own or any(term.text in sql for sql in texts_of(values.flow.action, True))
        return "fixed" if is_written and holds and not is_given else "date"


def one_side(condition: Condition, bound: Bound) -> Term:
    """The comparison that makes a bound. Of `day = x` that is `day >= x` or `day <= x`."""
    written = bound.limits[0].written or condition.term
    if written.op != "=" or bound.limits[0].value not in written.args:
        return written
    [row] = (arg for arg in written.args if arg is not bound.limits[0].value)
    return Term(">=" if bound.side == "start" else "<=", [row, bound.limits[0].value])


def part_with(condition: Condition, bound: Bound) -> Term:
    """The least of a condition that a row must pass, and that has this bound."""
    is_either = any(each.op == "OR" for each in condition.term.walk())
    return condition.term if is_either else one_side(condition, bound)


def _is_built(facts: Facts, table: str) -> bool:
    kinds = (facts.manifest.actions[name].kind for name in facts.builders_of(table.split(".")))
    return any(kind in ("table", "view", "incremental") for kind in kinds)


def _is_in(column: Term, value: Term) -> bool:
    return any(map(column.is_same, value.row))
