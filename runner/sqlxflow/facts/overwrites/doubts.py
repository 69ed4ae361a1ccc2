"""What shows in the rows that a partition is cut, where a condition's text does not tell."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import reduce
from typing import Literal, NamedTuple

from sqlxflow.facts.outline.terms import AGGREGATES, CHANCE, DIFFERENCES, Term
from sqlxflow.facts.overwrites.conditions import Condition
from sqlxflow.facts.overwrites.left_out import LeftOut, left_out
from sqlxflow.facts.overwrites.turned import Once

TIMES = ("DATE", "DATETIME", "TIMESTAMP")
_NUMBERS = ("INT64", "FLOAT64", "NUMERIC", "BIGNUMERIC")
_SUMS = ("COUNT", "COUNTIF", "SUM", "APPROX_COUNT_DISTINCT")
_WRAPPERS = ("COALESCE", "IFNULL", "CAST", "ROUND", "alias", "subquery")
# Functions over a partition's rows, each with its column, such as ("SUM", "amount").
Totals = list[tuple[str, str]]


class Doubt(NamedTuple):
    """A condition whose text does not tell, so that the rows must."""

    text: str
    # A cut partition comes out smaller: in rows, or in one of these.
    # None if the rows that are left out are proof enough.
    totals: Totals | None
    left_out: LeftOut | None = None
    # The rows are counted for each value of these columns, so new ones make up for no lost one.
    columns: tuple[str, ...] = ()
    # It is about this condition's end, which loses rows only if an earlier load went further.
    end_of: Condition | None = None
    # Its bound stood elsewhere in an earlier load, or may have.
    moves: Literal["", "moved", "unknown"] = ""


class Doubter:
    """`types` has the table's columns."""

    def __init__(self, types: Mapping[str, str], moment: datetime | None) -> None:
        self._types, self._moment = types, moment

    def both_sides(
        self, condition: Condition, test: Term | None = None, is_likely: bool = False
    ) -> Iterator[Doubt]:
        """Where a cut `is_likely`, the source is read even if every stored row comes back."""
        test = test or condition.term
        if (start := without_ends(test)) is not test:
            yield self.of_end(condition, test)
        if start:
            found = self.of_start(condition, start)
            yield found._replace(totals=None) if is_likely and found.left_out else found

    def if_changed(self, condition: Condition) -> Doubt:
        """A start may cost a partition rows while it grows, so each stored row must come back."""
        stamps = {name for name, value in condition.stored if _is_stamp(condition, value)}
        columns = tuple(name for name in self._types if name not in stamps)
        return Doubt(condition.text, [], columns=columns)

    def of_start(self, condition: Condition, test: Term) -> Doubt:
        return self.if_changed(condition)._replace(left_out=self._left_out(condition, test))

    def of_end(self, condition: Condition, test: Term) -> Doubt:
        return self.of_start(condition, test)._replace(end_of=condition)

    def if_smaller(self, condition: Condition, test: Term) -> Doubt:
        """Another arm may bring the same rows in another form, but makes no total smaller."""
        totals = _totals(condition, self._types)
        return Doubt(condition.text, totals, self._left_out(condition, test))

    def of_drift(self, condition: Condition, test: Term, once: Once) -> Doubt:
        source = left_out(condition, test, self._moment, once)
        return self.if_changed(condition.in_own_rows)._replace(text=condition.text, left_out=source)

    def _left_out(self, condition: Condition, test: Term) -> LeftOut | None:
        return None if condition.query.join else left_out(condition, test, self._moment)


def without_ends(test: Term) -> Term | None:
    """None if it has nothing else. A list of days has no end that could be the present."""
    if test.op not in ("AND", "OR"):
        return None if _is_end(test) else test
    parts = [without_ends(arg) for arg in test.args]
    if parts == list(test.args):
        return test
    kept = [each for each in parts if each]
    if not kept or (test.op == "OR" and len(kept) < len(parts)):
        return None
    return reduce(lambda left, right: Term(test.op, [left, right]), kept)


def _is_end(test: Term) -> bool:
    if test.op[0] not in "<>":
        return False
    lower, upper = test.args[:: 1 if test.op[0] == "<" else -1]
    # A row's age, as in `DATE_DIFF(CURRENT_DATE(), day, DAY) < 3`, falls as its time rises.
    ages = (part for part in test.walk() if part.op in (*DIFFERENCES, "-") and part.row)
    return not (lower if any(not age.args[0].row for age in ages) else upper).row


def _is_stamp(condition: Condition, value: Term) -> bool:
    """It differs from run to run for the same row, as `CURRENT_TIMESTAMP() AS loaded_at` does."""
    ops = {part.op for part in value.walk()}
    moves = bool(ops & CHANCE) or condition.origin_of(value) in ("date", "watermark")
    return moves and ops.isdisjoint(AGGREGATES)


def _totals(condition: Condition, types: Mapping[str, str]) -> Totals:
    """Pick what cannot fall while rows are only added. A sum can, so a count is preferred."""
    found = {}
    for name, value in condition.stored:
        while value.args and (value.op in _WRAPPERS or _is_scaled(value)):
            value = value.args[0]
        kind = types[name]
        if value.op == "COUNT" and kind in _NUMBERS and not value.row:
            return [("SUM", name)]
        if value.op in _SUMS and kind in _NUMBERS:
            found[name] = "SUM"
        elif value.op in ("MAX", "MIN") and kind in TIMES:
            found[name] = value.op
        elif value.op in AGGREGATES and kind in _NUMBERS:
            found[name] = "COUNT"
    totals = [(total, name) for name, total in found.items()]
    # Rows that are stored as they come, or made DISTINCT, count themselves.
    values, groupings = [value for _, value in condition.stored], condition.test.groupings
    is_counted = not totals and all(any(map(v.is_same, g.keys)) for g in groupings for v in values)
    # New rows may make up for the lost ones in number, but they are of another time.
    telling = (*condition.partitions, *condition.columns)
    dating = {name for name, value in condition.stored if any(map(value.is_same, telling))}
    times = [name for name in sorted(dating) if is_counted and types[name] in TIMES]
    totals += ((end, name) for name in times for end in ("MIN", "MAX"))
    return totals


def _is_scaled(term: Term) -> bool:
    return term.op in ("*", "/") and term.args[1].op == "literal"
