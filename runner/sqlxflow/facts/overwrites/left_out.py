"""The source's rows that one condition keeps from an overwrite, as a query of their own."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from sqlxflow.facts.outline.filters import Test, arms_of, effective_tests
from sqlxflow.facts.outline.terms import EPOCHS, Source, Term
from sqlxflow.facts.overwrites.conditions import KEY, Condition
from sqlxflow.facts.overwrites.stored_rows import is_lookup
from sqlxflow.facts.overwrites.turned import ANY_ROW, Once, own_query, turned_round
from sqlxflow.facts.time.rendering import Piece, Writer

# The shards of Google Analytics' exports, each with the column that has the shard's day.
_ANALYTICS_DAYS = {
    *((f"events_{kind}*", "event_date") for kind in ("", "intraday_", "fresh_")),
    ("ga_sessions_*", "date"),
}
_DATE_CALLS = {
    name
    for kind in ("DATE", "DATETIME", "TIMESTAMP")
    for name in (kind, f"{kind}_TRUNC", f"PARSE_{kind}")
} | {f"TIMESTAMP_{unit}" for unit in EPOCHS}


class LeftOut(NamedTuple):
    """In each piece, a column has the number of its table and a dot before it, if that is known."""

    tables: list[str]
    condition: list[Piece]
    # What these rows have passed all the same, such as the conditions that join the tables.
    passed: list[list[Piece]]
    # The partition column's value for such a row.
    partition: list[Piece]
    # Its rows have their shard's day, so a shard long before a partition has none of its rows.
    is_dated_as_shards: bool = False
    # With these, rows count only if all that have the same keys are left out.
    keys: tuple[list[Piece], ...] = ()
    # What they must have passed in an earlier load.
    earlier: tuple[Piece, ...] = ()
    # They are the rows whose key is among those that an upstream query leaves out.
    joined: "tuple[list[Piece], LeftOut] | None" = None


def left_out(
    condition: Condition, test: Term, moment: datetime | None, once: Once = ANY_ROW
) -> LeftOut | None:
    """None if the rows that fail `test`, a part of the condition, cannot be read by themselves."""
    return next(filter(None, _ways(condition, test, moment, once)), None)


def _ways(
    condition: Condition, test: Term, moment: datetime | None, once: Once
) -> Iterator[LeftOut | None]:
    """First those that are sure to be right, and of these the ones that read least."""
    anchors = [] if condition.inner_columns else condition.anchors
    readers = [_Reader(condition, test, each, moment) for each in anchors]
    join, alone = condition.query.join, [(each.read(once), each.guesses) for each in readers]
    if not condition.query.is_unsure and (not join or join.is_by_key_alone):
        yield from (_through(rows, condition, moment) for rows, guesses in alone if not guesses)
        if join:
            yield _through(_keys_by_query(condition, moment, once), condition, moment)
    if sql := own_query(condition, moment, once):
        yield LeftOut([sql], [], [], [Piece("column", f"0.{condition.partition_column}")])
    yield from (_through(rows, condition, moment) for rows, _ in alone)


def _through(rows: LeftOut | None, condition: Condition, moment: datetime | None) -> LeftOut | None:
    """From the keys that a joined table lacks, to the rows that are joined by them."""
    while rows and (join := condition.query.join):
        condition, inner = join.outer, rows
        readers = (_Reader(condition, join.key, each, moment) for each in condition.anchors)
        found = (each.read(ANY_ROW) for each in readers if not each.guesses)
        outer = next(filter(None, found), None)
        rows = outer and outer._replace(condition=[], joined=(outer.condition, inner))
    return rows


def _keys_by_query(condition: Condition, moment: datetime | None, once: Once) -> LeftOut | None:
    names = {value: name for name, value in condition.query.rows.columns if name}
    keys = (key.args for key in condition.anchors if names.keys() >= {*key.args})
    columns = [[Piece("column", f"0.{names[each]}")] for each in next(keys, ())]
    sql = turned_round(condition, moment, once)
    return LeftOut([sql], [], [], _as_one(columns)) if sql and columns else None


def _as_one(parts: list[list[Piece]]) -> list[Piece]:
    """A key of several columns is compared as text, since their types may differ between tables."""
    if len(parts) == 1 or not all(parts):
        return min(parts, key=len)
    cast = ([Piece("text", "CAST("), *part, Piece("text", " AS STRING)")] for part in parts)
    return [piece for part in cast for piece in (Piece("text", " || '|' || "), *part)][1:]


class _Reader:
    def __init__(
        self, condition: Condition, test: Term, partition: Term, moment: datetime | None
    ) -> None:
        self._condition, self._test, self._moment = condition, test, moment
        self._flow, self._writer = condition.query.values.flow, condition.writer(moment, self._name)
        arms = set(condition.test.arms)
        self._others = [
            each
            for each in effective_tests(condition.query.rows)
            if arms.issuperset(each.arms) and each.term is not condition.term
        ]
        self._rows = [each for each in self._others if each.term.op == "rows"]
        self._here = [source for each in self._rows for source in each.term.sources]
        self._partition = partition.replaced(self._of_one_row)
        self._tables = self._choose_tables()
        # A column with no table's name before it may be that of a table which is not read.
        columns = (*condition.columns, *self._partition.row)
        unread = {*self._here} - {*self._tables}
        self.guesses = not condition.by_shard and any(each.sources & unread for each in columns)

    def read(self, once: Once) -> LeftOut | None:
        flow, tables = self._flow, self._tables
        if not (tables and self._partition.row and flow.named_at.keys() >= set(tables)):
            return None
        test = (self._written if self._test.op == KEY else self._writer.write)(self._test)
        partition, passed = self._written(self._partition), self._passed()
        if once.excludes:
            passed = self._failing_after_match(passed)
        elif once.needs_match:
            passed |= self._failing_with_no_match(passed)
        if once.passed and (pieces := self._writer.write(once.passed)):
            passed[once.passed] = pieces
        joined = _joined(passed)
        if not (test and partition and (len(tables) == 1 or joined.issuperset(tables))):
            return None
        names = [flow.text_at(flow.named_at[each]) for each in tables]
        dating = {
            (each.table.rpartition(".")[2], c.text) for each in tables for c in self._partition.row
        }
        by_shards = self._condition.by_shard and dating <= _ANALYTICS_DAYS
        earlier, keys = self._earlier(once), tuple(filter(None, map(self._written, once.keys)))
        if once.excludes:
            test, earlier = earlier or [Piece("text", "FALSE")], test
        return LeftOut(names, test, [*passed.values()], partition, by_shards, keys, (*earlier,))

    def _failing_after_match(self, passed: dict[Term, list[Piece]]) -> dict[Term, list[Piece]]:
        """A row goes when an outer join finds it a match that WHERE does not let through."""
        tests = self._tests_of_match
        found = {term: pieces for term, pieces in passed.items() if term not in tests}
        if len(tests) == 1 and tests[0].op != "IS" and (pieces := passed.get(tests[0])):
            found[tests[0]] = [Piece("text", "("), *pieces, Piece("text", ") IS NOT TRUE")]
        return {term: pieces for term, pieces in found.items() if term.op != "IS"}

    def _failing_with_no_match(self, passed: dict[Term, list[Piece]]) -> dict[Term, list[Piece]]:
        """It also goes when it loses its match, unless WHERE lets the NULLs through."""
        tests = self._tests_of_match
        if len(tests) != 1 or not (pieces := passed.get(tests[0])):
            return {}
        outer = tuple(f"{n}." for n, table in enumerate(self._tables) if table in self._outer)
        found = [Piece("text", "(")]
        for piece in pieces:
            if piece.kind == "flag" or (piece.kind == "column" and piece.sql.startswith(outer)):
                # A NULL of its own type.
                found += [Piece("text", "IF(FALSE, "), piece, Piece("text", ", NULL)")]
            else:
                found.append(piece)
        return {Term("NOT", tests): [*found, Piece("text", ") IS NOT TRUE")]}

    @property
    def _outer(self) -> set[Source]:
        return {source for each in self._rows if each.beside for source in each.term.sources}

    @property
    def _tests_of_match(self) -> list[Term]:
        own = (each.term for each in self._others if not each.beside)
        return [term for term in own if any(column.sources <= self._outer for column in term.row)]

    def _earlier(self, once: Once) -> list[Piece]:
        if once.given:
            # The dates may be in variables, which this writes out.
            writer = Writer(self._condition.query.values, self._moment, self._name, True)
            writer.given = once.given
            return writer.write(self._test)
        row = self._writer.write(once.row) if once.row and once.test else []
        before, _, after = once.test.partition("{}")
        return row and [Piece("text", before), *row, Piece("text", after)]

    def _of_one_row(self, term: Term) -> Term | None:
        """A group's first day is that of one of its rows, and a UNION's that of our arm."""
        ours = (arm for arm in arms_of(term)[1:] if arm.row and arm.row_sources <= {*self._here})
        inner = term.args[0] if term.op == "MIN" else next(ours, None)
        return inner and inner.replaced(self._of_one_row)

    def _written(self, term: Term) -> list[Piece]:
        """A call that is put together from several queries has no text of its own."""
        if term.op == KEY:
            return _as_one(list(map(self._written, term.args)))
        if term.op in ("literal", "word"):
            return [Piece("text", term.text)]
        if term.row and (term.place or term.op not in _DATE_CALLS):
            return self._writer.write(term)
        args = list(map(self._written, term.args))
        if term.op not in _DATE_CALLS or not all(args):
            return []
        listed = [piece for arg in args for piece in (Piece("text", ", "), *arg)][1:]
        return [Piece("text", f"{term.op}("), *listed, Piece("text", ")")]

    def _choose_tables(self) -> list[Source]:
        """One, if it has all the columns, and else those that the query joins."""
        condition, rows, here = self._condition, self._rows, self._here
        inner = {source for each in rows if not each.beside for source in each.term.sources}
        shards = {source for source in here if condition.by_shard and source.table.endswith("*")}
        # A column with no table's name before it is taken for the shards', or an inner table's.
        owners = [
            column.sources & shards or column.sources & inner or column.sources.intersection(here)
            for column in (*(condition.columns or self._test.row), *self._partition.row)
        ]
        if condition.test.beside:
            owners += (column.sources.intersection(here) for column in condition.columns)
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
