"""What an overwrite's query does with the rows that its table has."""

from datetime import datetime
from typing import NamedTuple

from sqlxflow.facts.outline.filters import tests_of
from sqlxflow.facts.outline.terms import AGGREGATES, Term
from sqlxflow.facts.overwrites.conditions import Condition
from sqlxflow.facts.time.rendering import Piece

_ADDING = ("+", "GREATEST", "LEAST", "ARRAY_CONCAT", "OR")


class Keys(NamedTuple):
    """The query adds its totals to the stored row with these columns, so it must return each."""

    text: str
    columns: list[str]


def brought_back(reading: Condition, moment: datetime | None) -> list[Piece]:
    """The window of the stored rows that the query returns. Empty if it returns them all."""
    found: list[Piece] = []
    for arm in reading.stored_arms:
        tests = (test for test in tests_of(arm) if test.term.op != "rows")
        conditions = (Condition(reading.query, test, [], [], reading.table) for test in tests)
        # To leave out the keys that the new rows have is the query's own business.
        windows = [c for c in conditions if c.moves(c.term) and not is_lookup(c.term)]
        written = [
            c.writer(moment, lambda t: t.text * (t.op == "column")).write(c.term) for c in windows
        ]
        if not (written := list(filter(None, written))):
            return []
        for number, pieces in enumerate(written):
            word = " AND " if number else " OR " * bool(found)
            found += [Piece("text", f"{word}("), *pieces, Piece("text", ")")]
    return found


def added_to(reading: Condition) -> Keys | None:
    """As in `new.n + IFNULL(old.n, 0)`, after an outer join with the table."""

    def is_own(term: Term) -> bool:
        return {source.table for source in term.row_sources} == {reading.table}

    def is_new(term: Term) -> bool:
        return not is_own(term) and any(each.row or each.op in AGGREGATES for each in term.walk())

    parts = (part for _, value in reading.query.stored for part in value.walk())
    sums = (part.args for part in parts if part.op in _ADDING)
    if not any(any(map(is_own, args)) and any(map(is_new, args)) for args in sums):
        return None
    keys = sorted({own.text for own, _ in reading.links if own.op == "column" and is_own(own)})
    return Keys(f"on {', '.join(keys)} in the join with its own rows", keys)


def is_lookup(term: Term) -> bool:
    return any(each.op in ("IN", "EXISTS") for each in term.walk())
