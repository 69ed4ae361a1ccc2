"""What shows in the rows that a partition is cut, where a condition's text does not tell."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from sqlxflow.facts.outline.terms import AGGREGATES, Term
from sqlxflow.facts.overwrites.conditions import Condition
from sqlxflow.facts.time.rendering import Piece

TIMES = ("DATE", "DATETIME", "TIMESTAMP")
_NUMBERS = ("INT64", "FLOAT64", "NUMERIC", "BIGNUMERIC")
_SUMS = ("COUNT", "COUNTIF", "SUM", "APPROX_COUNT_DISTINCT")
_WRAPPERS = ("COALESCE", "IFNULL", "CAST", "ROUND", "alias", "subquery")
# Functions over a partition's rows, each with its column, such as ("SUM", "amount").
Totals = list[tuple[str, str]]


class LeftOut(NamedTuple):
    """The source's rows that a condition does not let through."""

    table: str
    condition: list[Piece]
    # The partition column's value for such a row.
    partition: list[Piece]


class Doubt(NamedTuple):
    """A condition whose text does not tell, so that the rows must."""

    text: str
    # A cut partition comes out smaller: in rows, or in one of these.
    # None if the rows that are left out are proof enough.
    totals: Totals | None
    left_out: LeftOut | None = None
    # Every row of the source shows in the totals, so none can go unseen while no others come.
    is_counted: bool = False

    @property
    def is_blind(self) -> bool:
        """An average, or the latest row of each key, shows nothing of the rows that are gone."""
        return not self.is_counted and all(how == "COUNT" for how, _ in self.totals or ())


def left_out(condition: Condition, test: Term, moment: datetime | None) -> LeftOut | None:
    flow, sources = condition.query.values.flow, condition.sources
    for partition in condition.partitions:
        # An unqualified column may be any joined table's. One of a UNION is each arm's own.
        is_arms = condition.test.arms and all(c.sources & sources for c in partition.row)
        both = sources if is_arms else sources | partition.row_sources
        place = flow.named_at.get(next(iter(both))) if len(both) == 1 else None
        writer = condition.writer(moment, lambda term: term.text * (term.op == "column"))
        written = writer.write(test), writer.write(partition)
        if place and all(written) and partition.row:
            return LeftOut(flow.text_at(place), *written)
    return None


def doubt(condition: Condition, types: Mapping[str, str], source: LeftOut | None = None) -> Doubt:
    """Pick what cannot fall while rows are only added. A sum can, so a count is preferred."""
    found = {}
    for name, value in condition.stored:
        while value.args and (value.op in _WRAPPERS or _is_scaled(value)):
            value = value.args[0]
        kind = types[name]
        if value.op == "COUNT" and kind in _NUMBERS and not value.row:
            return Doubt(condition.text, [("SUM", name)], source, is_counted=True)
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
    return Doubt(condition.text, totals, source, is_counted)


def _is_scaled(term: Term) -> bool:
    return term.op in ("*", "/") and term.args[1].op == "literal"
