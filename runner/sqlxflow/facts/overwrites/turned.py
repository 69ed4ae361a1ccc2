"""A whole query, written again so that it gives the rows which one of its conditions leaves out.

That works for any FROM clause, and reads more than is needed.
"""

from collections.abc import Mapping
from datetime import datetime
from types import MappingProxyType
from typing import NamedTuple

from sqlxflow.facts.outline.terms import Locus, Source, Term
from sqlxflow.facts.overwrites.conditions import Condition
from sqlxflow.facts.texts import branch_of
from sqlxflow.facts.tokens import quoted
from sqlxflow.googlesql.lexer import RESERVED


class Once(NamedTuple):
    """Narrows the rows to those that an earlier load let in."""

    # As in `{} >= '2026-03-01'`, with the row's value in the braces.
    row: Term | None = None
    test: str = ""
    keys: tuple[Term, ...] = ()
    # Or they passed the condition with these texts in it, which for an anti-join is to fail it.
    given: Mapping[Locus, str] = MappingProxyType({})
    excludes: bool = False
    # They are an outer join's, and count only if the row that they match cannot do without them.
    needs_match: bool = False
    # What they must pass now, though it moves too.
    passed: Term | None = None


ANY_ROW = Once()


def turned_round(condition: Condition, moment: datetime | None, once: Once) -> str:
    """Empty if it cannot be written."""
    if not (place := condition.term.place):
        return ""
    writer = condition.writer(moment)
    turned = f"({writer.as_written(place)}) IS NOT TRUE"
    writer.given = once.given
    if once.given and all(map(place.holds, once.given)):
        turned = f"({turned} AND ({writer.as_written(place)}))"
    elif once.test and once.row and once.row.place and place.holds(once.row.place):
        turned = f"({turned} AND {once.test.format(writer.as_written(once.row.place))})"
    return _with(condition, place, turned, moment)


def own_query(condition: Condition, moment: datetime | None, once: Once) -> str:
    """The overwrite's own, which reads an upstream query that is turned round for its table."""
    sql = turned_round(condition, moment, once)
    while reader := condition.query.reader:
        condition, table = reader
        sql = _reading(condition, table, sql, moment)
    return sql


def _reading(condition: Condition, table: Source, rows: str, moment: datetime | None) -> str:
    flow = condition.query.values.flow
    place = flow.named_at.get(table)
    if not (rows and place and place.text < len(flow.tokens)):
        return ""
    after = next((each for each in flow.tokens[place.text] if each.start >= place.end), None)
    has_alias = after and (
        after.key == "AS" or (after.kind != "mark" and after.key not in RESERVED)
    )
    alias = "" if has_alias else f" AS {quoted(table.table.rpartition('.')[2])}"
    return _with(condition, place, rows + alias, moment)


def _with(condition: Condition, place: Locus, sql: str, moment: datetime | None) -> str:
    flow, test = condition.query.values.flow, condition.test
    branch = branch_of(flow.action, first_build=False)
    if not (branch.query and flow.texts[place.text] == branch.query.text):
        return ""
    # Another action's variables are not declared here.
    if condition.query.upstream and branch.pre_operations:
        return ""
    # Rows would come from the other arm or side too, and BigQuery nests no recursion.
    if test.arms or test.beside or any(t.key == "RECURSIVE" for t in flow.tokens[place.text]):
        return ""
    writer, spans = (
        condition.writer(moment),
        ((0, place.start), (place.end, len(branch.query.text))),
    )
    before, after = (writer.as_written(Locus(place.text, *span)) for span in spans)
    return f"({before} {sql} {after.rstrip(';')})"
