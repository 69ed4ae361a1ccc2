"""Tells a window from a rule of the table's, among conditions that are not on its partition.

A rule such as `amount > (SELECT least FROM limits)` leaves rows out on purpose.
"""

import re
from datetime import datetime

from sqlxflow.facts.outline.terms import Term
from sqlxflow.facts.overwrites.conditions import Condition
from sqlxflow.facts.overwrites.doubts import TIMES, without_ends
from sqlxflow.facts.overwrites.lifetimes import is_ending, other_side
from sqlxflow.facts.overwrites.stored_rows import is_lookup
from sqlxflow.facts.time.bounds import Bound
from sqlxflow.facts.time.stamps import writers

_MARK_NAME = re.compile(
    r"(?:^|[._])(?:last|latest|since|(?:water)?marks?|checkpoints?|cursor)(?:_|$)"
)


class Rules:
    def __init__(self, conditions: list[Condition], moment: datetime | None) -> None:
        dating, self._moment = [each for each in conditions if each.dates_rows], moment
        # The query has a moving bound on its partition.
        self.is_dated = bool(dating)
        self._starts = {limit for each in dating for limit in each.limits("start", moment)}
        self._others = [(each, b) for each in conditions if not each.partition for b in each.bounds]

    def is_window(self, condition: Condition) -> bool:
        """What a first build does without is one, whichever column or table it goes by."""
        if condition.origin == "fixed":
            return False
        return condition.is_only_for_loads or self._moves_on(condition)

    def is_stored_window(self, condition: Condition, types: set[str]) -> bool:
        """Of one on columns that the table stores, which have these types."""
        if condition.origin == "var":
            ops = {each.op[0] if each.op != "NOT" else "!" for each in condition.term.walk()}
            return (ops.isdisjoint("<>!") or condition.term.op == "AND") and types != {"BOOL"}
        return condition.origin == "watermark" or not (self.is_dated or types.isdisjoint(TIMES))

    def _moves_on(self, condition: Condition) -> bool:
        start = without_ends(condition.term)
        # With no bound on its days, an incremental table has nothing else to go by.
        is_only_one = not (self.is_dated or condition.beside)
        if start is None or start.op[0] not in "<>":
            return is_only_one and is_lookup(condition.term) and condition.origin == "date"
        limit = start.args[start.op[0] == ">"]
        # The versions that had ended before any load are no loss, so a drift asks for less.
        starts = (each for each in condition.bounds if each.side == "start")
        is_version = is_ending(start.row) or any(other_side(b, self._others) for b in starts)
        if self._starts & condition.limits("start", self._moment):
            return not is_version
        if (origin := condition.origin_of(limit)) == "date":
            return is_only_one and any(map(looks_back, condition.bounds))
        return origin == "watermark" or (
            origin == "table" and not is_version and _is_mark(condition, limit)
        )


def looks_back(bound: Bound) -> bool:
    """`changed_at > now - 1 day` is a window, and `expires_at > now` a rule."""
    value = bound.limits[0].value
    is_past = _subtracts(value) or not value.readings
    return bound.side == "start" and bound.drivers.moves and is_past


def _subtracts(value: Term) -> bool:
    return any(each.op == "-" or each.op.endswith("_SUB") for each in value.walk())


def is_kept_up(condition: Condition, value: Term) -> bool:
    """Tell whether a value comes from a table that the project's own statements change."""
    facts, tables = condition.query.values.facts, _tables(value)
    changers = (name for table in tables for name in writers(facts, table))
    return any(str(each).lower() in tables for name in changers for each in facts.written(name))


def _is_mark(condition: Condition, limit: Term) -> bool:
    """Of a value from another table: it is kept up by the project, or is the latest of anything."""
    names = (each.text for each in limit.leaves if each.op == "column")
    is_named = any(map(_MARK_NAME.search, (*names, *_tables(limit))))
    is_newest = any(each.op == "MAX" for each in limit.leaves)
    return is_newest or is_named or is_kept_up(condition, limit)


def _tables(value: Term) -> set[str]:
    return {source.table for each in value.leaves for source in each.sources}
