"""The other side of a bound: what its value follows, and what it is at a given moment."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from sqlxflow.compiler.cycles import reachable
from sqlxflow.facts.configs import partition_column
from sqlxflow.facts.outline.flow import Flow, flow_of
from sqlxflow.facts.outline.terms import CLOCKS, Source, Term
from sqlxflow.facts.project import Facts, cached
from sqlxflow.facts.texts import READS_CLOCK
from sqlxflow.facts.time import dates
from sqlxflow.facts.time.dating import datings
from sqlxflow.facts.time.readings import rules_of
from sqlxflow.facts.time.stamps import is_stamp, routine_reads_clock, writers
from sqlxflow.facts.time.variation import DATE, tokens_at, variation

# For what is the same at any moment, such as a value's type.
ANY_MOMENT = datetime(2025, 6, 18, 12, 34, 56, tzinfo=UTC)
SHARD = re.compile(r"(?<=\D)((?:19|20)\d{6})`?$")
BUILDING = ("table", "view", "incremental", "operations")
# How many tables deep a value is followed, as from a table of parameters.
_DEPTH = 8


class Watermark(NamedTuple):
    """`(SELECT MAX(column) FROM table)`."""

    # The action that builds the table.
    table: str
    column: str
    # It has a value while the table has no row.
    has_default: bool = False
    # How far before the newest value the window starts. None if that cannot be told.
    margin: timedelta | None = timedelta()
    on_stamp: bool = False
    # It is the newest partition in INFORMATION_SCHEMA, so the SQL does not name the table itself.
    from_metadata: bool = False


class Drivers(NamedTuple):
    """What makes a value differ from one run to the next."""

    # Of `clock`, `vars`, `watermark`, `metadata`, and `unknown` for another table or a parameter.
    follows: frozenset[str] = frozenset()
    vars: frozenset[str] = frozenset()
    javascript: bool = False
    real_time: bool = False
    watermark: Watermark | None = None
    # The actions whose tables hand it on.
    through: frozenset[str] = frozenset()
    # It lets no row through on some days of the calendar.
    skips_days: bool = False

    def __or__(self, other: "Drivers") -> "Drivers":
        return Drivers(
            self.follows | other.follows,
            self.vars | other.vars,
            self.javascript or other.javascript,
            self.real_time or other.real_time,
            self.watermark or other.watermark,
            self.through | other.through,
            self.skips_days or other.skips_days,
        )

    @property
    def moves(self) -> bool:
        return bool(self.follows - {"unknown"})


def following(*causes: str) -> Drivers:
    """Of names of vars, and DATE."""
    names = frozenset(causes) - {DATE}
    follows = {"vars"} if names else set()
    return Drivers(
        frozenset(follows | ({"clock"} if DATE in causes else set())), names, DATE in causes
    )


CLOCK, UNKNOWN = Drivers(frozenset({"clock"})), Drivers(frozenset({"unknown"}))


def is_refilled(facts: Facts, name: str, table: str) -> bool:
    """Tell whether an action empties a table, and then loads it with one statement."""
    if not any(
        c.verb in ("TRUNCATE", "DELETE") or "REPLACE" in c.head for c in facts.changes(name)
    ):
        return False
    writes = [write for write in flow_of(facts, name).writes if write.table == table]
    if len(writes) < 2 or writes[-1].verb not in ("INSERT", "QUERY"):
        return False
    before = writes[-2]
    if before.verb == "CREATE":
        replaces = any(c.verb == "CREATE" and "REPLACE" in c.head for c in facts.changes(name))
        return replaces and not before.rows.sources
    return before.empties


def rebuilder(facts: Facts, table: str) -> str:
    """The action that makes a table or a view anew in each run, if that is its only writer."""
    names = writers(facts, table)
    action = facts.manifest.actions[names[0]] if len(names) == 1 else None
    if action is None or action.disabled or action.kind not in BUILDING:
        return ""
    if action.kind in ("table", "view") or is_refilled(facts, action.name, table):
        return action.name
    if action.kind == "incremental":
        return ""
    verbs = {write.verb for write in flow_of(facts, action.name).writes if write.table == table}
    return action.name if verbs & {"CREATE", "VIEW"} and not verbs & {"INSERT", "MERGE"} else ""


class Values:
    """The values of one branch of one action."""

    def __init__(
        self, facts: Facts, flow: Flow, depth: int = 0, parameters: frozenset[Source] = frozenset()
    ) -> None:
        """`parameters` are tables that are known to hold only values such as a window's start."""
        self.facts, self.flow, self._depth, self._parameters = facts, flow, depth, parameters
        self.variation = variation(facts, flow)

    def row(self, term: Term) -> frozenset[Term]:
        """The columns by which it differs from row to row. A watermark for each key is none."""
        marks = [leaf for leaf in term.leaves if self._watermark(leaf)]
        own = term.row.difference(*(mark.row for mark in marks))
        return frozenset(column for column in own if not self.parameter_table(column))

    def parameter_table(self, column: Term) -> Source | None:
        """The table in which a column has one value for all rows."""
        if column.sources <= self._parameters:
            return next(iter(column.sources), None)
        behind = self._behind(column)
        written = [write.table for write in behind[0].flow.writes] if behind else []
        return next((source for source in column.sources if source.table in written), None)

    def drivers(self, term: Term) -> Drivers:
        found, marked = Drivers(), set[Term]()
        for leaf in sorted(term.leaves, key=lambda leaf: leaf.place or ()):
            if mark := self._watermark(leaf):
                marked |= leaf.leaves
                follows = {"watermark", *["metadata"] * mark.from_metadata}
                found |= Drivers(frozenset(follows), watermark=mark)
        for leaf in term.leaves - marked:
            found |= self._of_leaf(leaf)
        return found

    def at(self, term: Term, moment: datetime, newest: Any = None, compiles: bool = True) -> Any:
        """Raise one of `dates.UNKNOWN` if it cannot be told. `newest` is any watermark's value."""

        def leaf(each: Term) -> Any:
            if each.op == "literal":
                return self._literal(each, moment if compiles else None)
            if behind := self._behind(each):
                return behind[0].at(behind[1], moment, newest, compiles)
            if newest is None:
                raise ValueError("It is read from a table.")
            return newest

        return dates.evaluate(term, moment, leaf)

    def measured(self, term: Term, mark: Watermark) -> Watermark:
        """Find a watermark's default and its margin, in the value that is made of it."""
        has_default = any(
            each.op in ("COALESCE", "IFNULL", "either") and any(map(self._watermark, each.leaves))
            for each in term.walk()
        )
        newest = ANY_MOMENT.replace(hour=0, minute=0, second=0)
        for value in (newest.date(), newest):
            with suppress(*dates.UNKNOWN):
                start = self.at(_with_rows(term), ANY_MOMENT, value, compiles=False)
                margin = newest - dates.instant(start)
                return mark._replace(has_default=has_default or mark.has_default, margin=margin)
        is_bare = not any(each.op in ("+", "-") or "_SUB" in each.op for each in term.walk())
        return mark._replace(has_default=has_default, margin=timedelta() if is_bare else None)

    def _literal(self, term: Term, moment: datetime | None) -> str | int:
        text, place = term.text, term.place
        if place and moment and DATE in self.variation.within(place):
            tokens = tokens_at(self.facts, self.flow, moment)
            starts = range(place.start, place.end)
            text = "".join(tokens.get((place.text, start), "") for start in starts)
        shard = SHARD.search(text) if text[-1] not in "'\"" else None
        return shard[1] if shard else dates.literal(text)

    def _of_leaf(self, leaf: Term) -> Drivers:
        if leaf.op in CLOCKS:
            rule = rules_of(self.facts, self.flow.action.name).get(leaf)
            return CLOCK._replace(real_time=rule != "pinned")
        if leaf.op == "literal":
            return following(*self.variation.within(leaf.place))
        if leaf.op == "routine":
            reads = routine_reads_clock(self.facts, leaf.text)
            # EXTERNAL_QUERY hands its text to another database, which has its own clock.
            reads |= leaf.text == "external_query" and any(
                READS_CLOCK.search(each.text) for each in leaf.walk()
            )
            return CLOCK._replace(real_time=True) if reads else Drivers()
        if leaf.op == "column" and (behind := self._behind(leaf)):
            parent, value = behind
            return parent.drivers(value) | Drivers(through=frozenset({parent.flow.action.name}))
        return Drivers() if leaf.op == "MAX" else UNKNOWN

    def _behind(self, column: Term) -> tuple["Values", Term] | None:
        """The one value that a column of a parent has in every row."""
        for source in column.sources if self._depth < _DEPTH else ():
            name = rebuilder(self.facts, source.table)
            if not name or name == self.flow.action.name:
                continue
            flow = flow_of(self.facts, name)
            for rows in (write.rows for write in flow.writes if write.table == source.table):
                value = (
                    rows.get(column.text) if len(column.sources) == 1 else rows.named(column.text)
                )
                if value and len(value.row) < 2 and value.op != "either":
                    parent = Values(self.facts, flow, self._depth + 1)
                    if not parent.row(value) and parent.drivers(value) != UNKNOWN:
                        return parent, value
        return None

    def _watermark(self, leaf: Term) -> Watermark | None:
        if leaf.op != "MAX" or not leaf.args:
            return None
        base, own = datings(leaf.args[0])[0].base, self.flow.action.name
        for column in sorted(base.row, key=lambda each: each.text):
            for table in sorted(source.table for source in column.sources):
                fed = (n for n in writers(self.facts, table) if own in _upstream(self.facts, n))
                if owner := next(fed, ""):
                    stamp = is_stamp(self.facts, table, column.text)
                    return Watermark(owner, column.text, on_stamp=stamp)
                if table.endswith("information_schema.partitions") and self._names_itself:
                    partition = partition_column(self.flow.action)
                    if column.text == "partition_id" and partition:
                        return Watermark(own, partition, from_metadata=True)
        return None

    @property
    def _names_itself(self) -> bool:
        name = self.flow.action.target.name
        texts = (arg.text for term in self.flow.comparisons for arg in term.args)
        return any(text.strip("'\"") == name != text for text in texts)


@cached
def _upstream(facts: Facts, name: str) -> set[str]:
    """The action itself, and all that it depends on."""
    return set(reachable([name], lambda each: facts.manifest.actions[each].dependencies))


def _with_rows(term: Term) -> Term:
    """The value once the table has rows: of alternatives, the one that reads it."""
    if not any(leaf.op == "MAX" for leaf in term.leaves) or not term.args:
        return term
    if term.op == "either":
        reading = [a for a in term.args if a.op != "test" and any(x.op == "MAX" for x in a.leaves)]
        return _with_rows(reading[0]) if reading else term
    return Term(term.op, map(_with_rows, term.args), term.text)
