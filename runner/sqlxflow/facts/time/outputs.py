"""How a query dates its rows: where a date column comes from, and whether days are kept apart."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from sqlxflow.facts.outline.filters import arms_of, links_of, tests_of, through_links
from sqlxflow.facts.outline.flow import flow_of
from sqlxflow.facts.outline.terms import AGGREGATES, Grouping, Locus, Relation, Term
from sqlxflow.facts.project import Facts
from sqlxflow.facts.texts import branch_of
from sqlxflow.facts.time import dates
from sqlxflow.facts.time.dating import constant
from sqlxflow.facts.time.periods import periods

_MOVING = re.compile(r"[-+]|.*_(ADD|SUB)|COALESCE|IFNULL|GREATEST|LEAST|test")


class Output:
    """The result of an action's query. `columns` are those that date its rows, in lower case."""

    def __init__(self, facts: Facts, name: str, first_build: bool = False) -> None:
        self._flow = flow_of(facts, name, first_build)
        self._rows = self._flow.output
        # The texts from this one on do not go into the rows.
        self._end = len(branch_of(self._flow.action, first_build).pre_operations) + 1

    def inputs(self, columns: Collection[str]) -> frozenset[str]:
        """These names, and those of the columns that they are computed from or joined to."""
        leaves = (leaf for value in self._dates(columns) for leaf in value.leaves)
        return frozenset({*columns, *(leaf.text for leaf in leaves if leaf.op == "column")})

    def period(self, columns: Collection[str]) -> str:
        """A unit that is longer than a day, such as MONTH or `WEEK MONDAY`; else empty."""
        unit = "DAY"
        for part in _parts(self._values(columns)):
            unit = dates.coarser(unit, periods(part)[0].unit)
        return "YEAR" if unit == "ISOYEAR" else unit * (unit != "DAY")

    def zone(self, columns: Collection[str]) -> str:
        """Empty for UTC."""
        for part in _parts(self._values(columns)):
            with suppress(*dates.UNKNOWN):
                if part.op in ("CURRENT_DATE", "CURRENT_DATETIME") and part.args:
                    return dates.zone_name(str(constant(part.args[0])))
            if zone := periods(part)[0].zone:
                return zone
        return ""

    def clocks(self, columns: Collection[str]) -> set[str]:
        """The clock's functions that go into these columns."""
        return {part.op for part in self._behind(columns) if part in part.readings}

    def code(self, columns: Collection[str]) -> list[int]:
        """Equal for two compilations in which these columns are computed alike."""
        return [part.shape for part in self._behind(columns)]

    def named_except(self, columns: Collection[str]) -> list[str]:
        return [name for name, _ in self._rows.columns if name not in columns]

    def watermark(self) -> str:
        """The column of its own table whose greatest value it asks for, to whatever end."""
        marks = (mark for mark in self._flow.searches if not mark.place or self._counts(mark.place))
        columns = (part for mark in marks for part in mark.walk() if part.op == "column")
        own = (c for c in columns if {s.table for s in c.sources} == {self._flow.own_table})
        return next((column.text for column in own), "")

    def calendar(self, ends: tuple[str, ...]) -> str:
        """The column, if one is output as it stands, that has each day between two dates."""
        for name, value in self._rows.columns:
            array = self._flow.calendars.get(value)
            with suppress(*dates.UNKNOWN):
                if array and tuple(str(constant(each)) for each in array.args) == ends:
                    return name
        return ""

    def mixes_days(self, columns: Collection[str]) -> bool:
        """Tell whether a day's rows may depend on the input of other days."""
        flow, values = self._flow, self._dates(columns)
        for part in _parts(values):
            if _MOVING.fullmatch(part.op) or part.op in AGGREGATES or part in flow.calendars:
                return True
        relations = [rows for rows in self._relations() if not self._is_watermark(rows)]
        groupings = (each for rows in relations for each in rows.groupings if each.sources)
        return (
            not flow.understood
            or self._reads_twice(relations)
            or any(_joins_on_range(test.term) for rows in relations for test in tests_of(rows))
            or not all(_keeps_apart(grouping, values) for grouping in groupings)
        )

    def looks_up(self, table: str, columns: Collection[str]) -> bool:
        """Tell whether a table's rows reach the result otherwise than under their own day."""
        dated = {source for value in self._dates(columns) for source in value.row_sources}
        read = (source for source, place in self._flow.named_at.items() if self._counts(place))
        return any(source.table.endswith(f".{table}") and source not in dated for source in read)

    def _counts(self, place: Locus) -> bool:
        return place.text < self._end

    def _values(self, columns: Collection[str]) -> list[Term]:
        named = [value for name, value in self._rows.columns if name in columns]
        starred = (self._rows.get(name) for name in sorted(columns) if not self._rows.named(name))
        return [*named, *filter(None, starred)]

    def _dates(self, columns: Collection[str]) -> list[Term]:
        """Their values in each arm of a UNION, and in each table that is joined on them."""
        links = links_of(tests_of(self._rows))
        values = [arm for value in self._values(columns) for arm in arms_of(value)]
        return [*values, *(each for value in values for each in through_links(value, links))]

    def _behind(self, columns: Collection[str]) -> Iterator[Term]:
        for part in Term("list", self._values(columns)).walk(filters=True):
            yield from self._flow.calendars.get(part, part).walk() if not part.args else [part]

    def _relations(self) -> list[Relation]:
        """The query and its subqueries."""
        whole = Term("list", [*(value for _, value in self._rows.columns), *self._rows.filters])
        inner = (part for part in whole.walk(filters=True) if part.op == "subquery")
        return [self._rows, *(part.relation for part in inner if part.relation)]

    def _is_watermark(self, rows: Relation) -> bool:
        is_own = {source.table for source in rows.sources} == {self._flow.own_table}
        return is_own and not rows.rest and not any(value.row for _, value in rows.columns)

    def _reads_twice(self, relations: list[Relation]) -> bool:
        """Its own table counts as read once already."""
        flow = self._flow
        sources = {source for rows in relations for source in rows.sources}
        reads = Counter[str | Locus](source.table for source in sources if source.table)
        reads.update(query for query in flow.cte_uses.values() if query and self._counts(query))
        return flow.own_table in reads or max(reads.values(), default=0) > 1


def _parts(values: Iterable[Term]) -> Iterator[Term]:
    return Term("list", values).walk()


def _joins_on_range(test: Term) -> bool:
    orders = (part for part in test.walk() if part.op in ("<", "<=", ">", ">="))
    sides = ([arg.row_sources for arg in each.args] for each in orders)
    return any(one and other and one != other for one, other in sides)


def _keeps_apart(grouping: Grouping, values: list[Term]) -> bool:
    keys = [period for key in grouping.keys for period in periods(key)]
    return any(
        key.dating.same_base(date.dating) and dates.is_multiple(date.unit or "DAY", key.unit)
        for value in values
        for date in periods(value)
        for key in keys
    )
