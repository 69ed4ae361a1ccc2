"""The conditions that a load adds to a first build's, though nothing in them moves.

`NOT is_processed` and a join with a table of pending ids are windows too: the rows that they let
through are others in each load.
"""

from sqlxflow.facts.outline.filters import tests_of
from sqlxflow.facts.outline.flow import flow_of
from sqlxflow.facts.outline.terms import Term
from sqlxflow.facts.overwrites.conditions import Condition
from sqlxflow.facts.texts import has_no_rows
from sqlxflow.facts.time.periods import periods


def is_added(condition: Condition, others: list[Condition]) -> bool:
    """Tell whether a first build takes rows of the same table without it."""
    flow, term = condition.query.values.flow, condition.term
    is_own = not (condition.query.upstream or (term.place and term.place.text >= len(flow.tokens)))
    if not (is_own and flow.action.incremental) or has_no_rows(flow.action.statements):
        return False
    tests, read = _of_first_build(condition)
    if not _reads_its_rows(condition, read) or _picks_days(condition):
        return False
    new = {source for source in condition.sources if source.table not in read}
    if is_of_a_join(condition, others):
        # A table that has a window of its own is guarded by that.
        is_cut = any(each.moves(each.term) and each.sources & new for each in others)
        return not is_cut and any(side.row and side.row_sources <= new for side in term.args)
    is_there = _outline(term) in map(_outline, tests)
    return bool(term.place) and not (new or is_there or condition.is_in_first_build)


def is_lifted(condition: Condition) -> bool:
    """Tell whether a first build may take the same table's rows with no such bound."""
    read = _of_first_build(condition)[1]
    is_read = bool({source.table for source in condition.sources} & read)
    return not condition.is_in_first_build and (is_read or _reads_its_rows(condition, read))


def _of_first_build(condition: Condition) -> tuple[list[Term], set[str]]:
    """Its conditions, and the tables that it reads."""
    values = condition.query.values
    first = flow_of(values.facts, values.flow.action.name, first_build=True)
    tests = [test.term for write in first.writes for test in tests_of(write.rows)]
    return tests, first.tables


def _reads_its_rows(condition: Condition, read: set[str]) -> bool:
    return any(s.table in read for each in condition.partitions for s in each.row_sources)


def is_of_a_join(condition: Condition, others: list[Condition]) -> bool:
    """It links two tables, or asks that an outer join has found no match."""
    beside = {
        s
        for each in others
        if each.test.beside and each.term.op == "rows"
        for s in each.term.sources
    }
    is_unmatched = condition.term.op == "IS" and condition.sources <= beside
    return _is_link(condition) or (is_unmatched and not condition.picks_whole_days)


def _is_link(condition: Condition) -> bool:
    term = condition.term
    is_equality = term.op == "=" and all(side.row for side in term.args)
    return is_equality and term.args[0].row_sources != term.args[1].row_sources


def _picks_days(condition: Condition) -> bool:
    picks, term = condition.test.picks, condition.term
    keys = [picks.columns[0][1]] if picks else term.args * _is_link(condition)
    return any(any(map(key.is_same, condition.partitions)) or periods(key)[0].unit for key in keys)


def _outline(term: Term) -> set[int | str]:
    """It is the same under another alias."""
    parts = list(term.walk(filters=True))
    return {*(each.shape for each in parts), *(s.table for each in parts for s in each.sources)}
