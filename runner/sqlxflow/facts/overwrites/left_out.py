"""The source's rows that one condition keeps from an overwrite, as a query of their own."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from sqlxflow.facts.outline.filters import Test, tests_of
from sqlxflow.facts.outline.terms import Source, Term
from sqlxflow.facts.overwrites.conditions import Condition
from sqlxflow.facts.overwrites.stored_rows import is_lookup
from sqlxflow.facts.time.periods import periods
from sqlxflow.facts.time.rendering import Piece


class LeftOut(NamedTuple):
    """In each piece, a column has the number of its table and a dot before it, if that is known."""

    tables: list[str]
    condition: list[Piece]
    # What these rows have passed all the same, such as the conditions that join the tables.
    passed: list[list[Piece]]
    # The partition column's value for such a row.
    partition: list[Piece]
    # The table is a set of shards, whose rows spell their day as its name does. Such a day may lie
    # long before its shard's, and in another time zone one day after it.
    is_dated_as_shards: bool = False


def left_out(
    condition: Condition, test: Term, partition: Term, moment: datetime | None
) -> LeftOut | None:
    """None if the rows that fail `test`, a part of the condition, cannot be read by themselves."""
    return _Reader(condition, test, partition, moment).read()


class _Reader:
    def __init__(
        self, condition: Condition, test: Term, partition: Term, moment: datetime | None
    ) -> None:
        self._condition, self._test, self._partition = condition, test, partition
        self._flow, self._writer = condition.query.values.flow, condition.writer(moment, self._name)
        arms = set(condition.test.arms)
        self._others = [
            each
            for each in tests_of(condition.query.rows)
            if arms.issuperset(each.arms) and each.term is not condition.term
        ]
        self._tables = self._choose_tables()

    def read(self) -> LeftOut | None:
        flow, tables, write = self._flow, self._tables, self._writer.write
        if not (tables and self._partition.row and flow.named_at.keys() >= set(tables)):
            return None
        test, partition, passed = write(self._test), write(self._partition), self._passed()
        joined = _joined(passed)
        if not (test and partition and (len(tables) == 1 or joined.issuperset(tables))):
            return None
        names = [flow.text_at(flow.named_at[each]) for each in tables]
        is_spelt = self._condition.by_shard and periods(self._partition)[0].reads == "%Y%m%d"
        has_whole_suffix = len(tables) == 1 and not tables[0].table[-2].isdigit()
        return LeftOut(names, test, [*passed.values()], partition, is_spelt and has_whole_suffix)

    def _choose_tables(self) -> list[Source]:
        """One, if it has all the columns, and else those that the query joins."""
        condition = self._condition
        rows = [each for each in self._others if each.term.op == "rows"]
        here = [source for each in rows for source in each.term.sources]
        inner = {source for each in rows if not each.beside for source in each.term.sources}
        shards = {source for source in here if condition.by_shard and source.table.endswith("*")}
        # A column with no table's name before it is taken for the shards', or an inner table's.
        owners = [
            column.sources & shards or column.sources & inner or column.sources.intersection(here)
            for column in (*condition.columns, *self._partition.row)
        ]
        needed = set[Source]().union(*owners) if all(owners) else set()
        if len(needed) > 1:
            needed |= inner & _joined(each.term for each in self._others)
        return [source for source in here if source in needed]

    def _passed(self) -> dict[Term, list[Piece]]:
        """Another window is left aside, or neither would count a row that both leave out."""
        found = {}
        for test in self._others:
            sources = test.term.row_sources
            pieces = self._writer.write(test.term) if sources.issubset(self._tables) else []
            is_steady = replace(self._condition, test=test).origin in ("", "fixed")
            if sources and pieces and (is_steady or self._is_window(test)):
                found[test.term] = pieces
        return found

    def _is_window(self, test: Test) -> bool:
        """A bound on the partition has a guard of its own, and spares reading the other days."""
        is_dating = all(any(map(c.is_same, self._partition.row)) for c in test.term.row)
        is_other = self._condition.by_shard or not self._condition.partition
        return is_dating and is_other and not is_lookup(test.term)

    def _name(self, term: Term) -> str:
        numbers = [str(n) for n, each in enumerate(self._tables) if each in term.sources]
        if term.op != "column" or not numbers:
            return ""
        return f"{numbers[0] * (len(numbers) == 1)}.{term.text}"


def _joined(tests: Iterable[Term]) -> set[Source]:
    joins = (each for each in tests if len(each.row) > 1 and len(each.row_sources) > 1)
    return {source for each in joins for source in each.row_sources}
