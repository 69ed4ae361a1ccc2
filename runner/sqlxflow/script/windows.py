"""What an overwrite does about a window that cuts through a stored partition.

Where the stored rows outside the window can be told from the others, they stay. Otherwise a guard
stops the load.
"""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from datetime import timedelta
from textwrap import shorten
from typing import NamedTuple

from sqlxflow.causes.loads import PartitionCut
from sqlxflow.compiler.checks import literal
from sqlxflow.compiler.manifest import Sql
from sqlxflow.facts.outline.terms import EPOCHS
from sqlxflow.facts.overwrites.cuts import Edge, Staged, Window
from sqlxflow.facts.overwrites.doubts import Doubt, Doubter
from sqlxflow.facts.overwrites.drifts import Drift
from sqlxflow.facts.overwrites.stored_rows import Keys
from sqlxflow.facts.time.dates import is_multiple
from sqlxflow.facts.time.periods import Period
from sqlxflow.facts.time.rendering import Piece
from sqlxflow.facts.tokens import quoted
from sqlxflow.metadata import Partitioning
from sqlxflow.ports import Warehouse
from sqlxflow.script import staging
from sqlxflow.script.clock import moment_of
from sqlxflow.script.draft import STAGED
from sqlxflow.script.load import FilteredLoad
from sqlxflow.script.reaches import Reaches
from sqlxflow.script.suspects import Suspects, partition_of, where

ORIGIN = "the query's window"


class Loss(NamedTuple):
    """The stored rows that a condition of the query would make the load lose."""

    window: str
    rows: list[str]
    # With these, they are lost only in a partition whose rows show it.
    suspects: Suspects | None = None
    # The table upstream that was built for other days.
    staged: str = ""
    # None is lost unless these hold, which the script can tell without reading them.
    only_if: tuple[str, ...] = ()


class Windows:
    def __init__(
        self, load: FilteredLoad, partitioning: Partitioning, warehouse: Warehouse
    ) -> None:
        self._load, self._by, draft = load, partitioning, load.draft
        self._types = {each.name.lower(): each.type for each in load.columns}
        self._now = moment_of(draft.manifest)
        self._stored = partition_of(partitioning, quoted(load.target, partitioning.column))
        self.by_range = bool(partitioning.bounds)
        # What the rows to delete must meet.
        self.inside: list[str] = []
        self._losses: list[Loss] = []
        self._warehouse = warehouse
        self._reaches = Reaches(draft, load.table, warehouse)
        cuts = self._reaches.cuts(self._types, partitioning)
        returned = self._sql(cuts.brought_back)
        self._unreturned = [f"({returned}) IS NOT TRUE"] if returned else []
        for cut in cuts.found:
            if isinstance(cut, Edge):
                self._losses += self._at_edge(cut)
            elif isinstance(cut, Doubt):
                self._losses.append(self._doubted(cut, []))
            elif isinstance(cut, Drift):
                self._losses += self._of_drift(cut, [])
            elif isinstance(cut, Staged):
                self._losses += self._of_staged(cut)
            elif isinstance(cut, Keys):
                self._losses.append(Loss(cut.text, [self._not_returned(cut.columns)]))
            elif cut.separates:
                self.inside.append(f"({self._sql(cut.pieces)})")
            else:
                self._losses.append(Loss(cut.text, self._outside(cut)))

    def write_guards(self, deleted: list[Sql], shown: str) -> None:
        """`deleted` picks the rows that the load deletes, and `shown` names a row's partition."""
        draft, line = self._load.draft, self._load.draft.query.line
        for number, (window, rows, suspects, staged, only_if) in enumerate(self._losses, 1):
            name = "partition is cut" + f" by bound {number}" * (len(self._losses) > 1)
            cause = PartitionCut(
                window=shorten(window, 200),
                is_unproven=bool(suspects and suspects.is_unproven),
                has_moved=bool(suspects and suspects.moves == "moved"),
                may_have_moved=bool(suspects and suspects.moves == "unknown"),
                staged=staged,
            )
            picking = suspects.picking([*rows, *self.inside], deleted) if suspects else None
            why = "Look at the rows only if an earlier load may have gone further."
            test = "\n  AND ".join(only_if)
            moved = draft.block(f"IF {test} THEN", "END IF", why, line) if test else None
            with moved or nullcontext(), picking or nullcontext(list[str]()) as more:
                draft.write(
                    f"SELECT ERROR({draft.guard(name, cause, shown)})",
                    f"FROM {draft.action.target.sql} AS {self._load.target}",
                    where([*rows, *self._unreturned, *more]),
                    *deleted,
                    why="Stop if the query's window cuts through a stored partition.",
                    line=line,
                )

    def _of_drift(self, drift: Drift, rows: list[str]) -> Iterator[Loss]:
        # An edge, which alone has `rows`, tells the partitions with rows ahead of their time.
        reach = self._reaches.recorded(drift) if rows else self._reaches.furthest(drift)
        if doubt := self._reaches.doubt(drift, reach, Doubter(self._types, self._now)):
            moved = self._reaches.has_moved(drift, reach, self._once)
            yield self._doubted(doubt, rows)._replace(only_if=(moved,) * bool(moved))

    def _of_staged(self, staged: Staged) -> Iterator[Loss]:
        reaches = self._reaches
        if staged.drift:
            tests = reaches.was_built_for_less(staged.action, staged.drift, self._once)
        else:
            lacks = staging.lacks_days(reaches.facts, staged.action, self._now, self._warehouse)
            tests = () if lacks else None
        if tests is not None:
            yield self._doubted(staged.doubt, [])._replace(staged=staged.action, only_if=tests)

    def _outside(self, window: Window) -> list[str]:
        if not window.pieces:
            return []
        outside = f"({self._sql(window.pieces)}) IS NOT TRUE"
        if not window.is_unsure:
            return [outside]
        name = quoted(next(each.sql for each in window.pieces if each.kind == "column"))
        sides = (self._once(f"(SELECT {end}({name}) FROM {STAGED})") for end in ("MIN", "MAX"))
        return [outside, f"{self._load.target}.{name} NOT BETWEEN {' AND '.join(sides)}"]

    def _not_returned(self, columns: list[str]) -> str:
        load = self._load
        old, new = (load.as_text(alias, columns) for alias in (load.target, load.source))
        return f"{old} NOT IN (SELECT {new} FROM {STAGED} AS {load.source})"

    def _at_edge(self, edge: Edge) -> Iterator[Loss]:
        load, operator, compared, stored = self._load, edge.operator, edge.compared, self._stored
        moment = self._moment(edge)
        if compared.unit == "DAY" and operator in (">", "<="):
            moment = f"TIMESTAMP_ADD({moment}, INTERVAL 1 DAY)"
            operator = ">=" if operator == ">" else "<"
        if compared.zone and compared.local:
            moment = f"TIMESTAMP(DATETIME({moment}), {literal(compared.zone)})"
        moment, is_end = self._once(moment), operator.startswith("<")
        start = self._once(self._partition_at(moment, edge.stored))
        if edge.is_unsure:
            yield Loss(edge.text, [f"{moment} IS NULL"])

        def is_same(step: str) -> str:
            other = self._partition_at(f"TIMESTAMP_ADD({moment}, INTERVAL {step})", edge.stored)
            return f"{other} = {start}"

        if edge.beyond:
            rows = [f"{stored} {'>' if is_end else '<'} {start}"]
            if operator == "<":
                rows = [f"({rows[0]} OR {stored} = {start} AND NOT {is_same('-1 MICROSECOND')})"]
            yield self._doubted(edge.beyond, rows)
        # The conditions that the bound lies inside the stored row's partition.
        cut = [f"{stored} = {start}"]
        step = self._by.bounds[2] if self._by.bounds else 0
        units = (edge.stored.unit, *([] if step else [self._by.unit]))
        of_days = step > 1 or any(unit and not is_multiple("DAY", unit) for unit in units)
        if (
            operator == ">="
            or (operator == ">" and not of_days)
            or (edge.beyond and operator == "<")
        ):
            cut.append(is_same("-1 MICROSECOND"))
        if operator == "<=":
            # The column may be a date, which a bound at midnight takes in whole.
            cut.append(is_same("1 DAY" if of_days else "1 SECOND"))
        for loss in self._moved_back(edge, edge.moved_back, start) if edge.moved_back else ():
            yield loss._replace(only_if=(*loss.only_if, *cut[1:]))
        # Up to now is all that the newest partition has, and the oldest may always have begun late.
        if is_end or edge.fixed:
            end, sign = ("MAX", ">") if is_end else ("MIN", "<")
            table = f"{load.action.target.sql} AS {load.target}"
            demanded = "".join(f" WHERE {text}" for text in load.required_filter([]))
            cut.append(
                f"{self._once(f'(SELECT {end}({stored}) FROM {table}{demanded})')} {sign} {start}"
            )
        yield Loss(edge.text, cut)

    def _doubted(self, doubt: Doubt, rows: list[str]) -> Loss:
        return Loss(doubt.text, rows, Suspects(self._load, self._by, doubt, self._sql))

    def _moved_back(self, edge: Edge, doubt: Doubt, start: str) -> Iterator[Loss]:
        """An end inside a stored partition loses rows only if an earlier load had a later one."""
        rows = [f"{self._stored} = {start}"]
        if not edge.drift:
            yield self._doubted(doubt, rows)
            return
        yield from self._of_drift(edge.drift, rows)
        if (reach := self._reaches.recorded(edge.drift)) and reach.is_time and not reach.is_open:
            # A partition beyond the furthest end has rows that were stored ahead of their time.
            last = reach.moment - timedelta(microseconds=edge.operator == "<")
            furthest = self._partition_at(f"TIMESTAMP '{last}'", edge.stored)
            yield self._doubted(doubt, rows)._replace(only_if=(f"{furthest} < {start}",))

    def _moment(self, edge: Edge) -> str:
        """The bound as a TIMESTAMP. Its own type is not known, and a text can be made of any."""
        bound, spelling = self._sql(edge.bound, whole=True), edge.compared.gives
        if spelling in EPOCHS:
            return f"TIMESTAMP_{spelling}({bound})"
        text = f"CAST({bound} AS STRING)"
        if spelling:
            return f"SAFE.PARSE_TIMESTAMP({literal(spelling)}, {text})"
        return f"SAFE_CAST({text} AS TIMESTAMP)"

    def _partition_at(self, moment: str, stored: Period) -> str:
        """The partition that a source row of this moment is stored in."""
        zone, unit = stored.zone and literal(stored.zone), stored.unit
        part = unit.replace(" ", "(") + ")" * (" " in unit)
        if zone and stored.local:
            moment, zone = f"TIMESTAMP(DATETIME({moment}, {zone}))", ""
        if stored.last:
            moment = f"TIMESTAMP(LAST_DAY(DATE({moment}), {part}))"
        elif unit and (zone or not is_multiple(self._by.unit, unit)):
            moment = f"TIMESTAMP_TRUNC({moment}, {', '.join(filter(None, (part, zone)))})"
        if self._by.bounds and stored.gives:
            return partition_of(
                self._by, f"CAST(FORMAT_TIMESTAMP({literal(stored.gives)}, {moment}) AS INT64)"
            )
        return f"TIMESTAMP_TRUNC({moment}, {self._by.unit})"

    def _sql(
        self, pieces: list[Piece], column: Callable[[str], str] | None = None, whole: bool = False
    ) -> str:
        """`column` names those that are not the table's. A `whole` one goes into a variable."""
        written = ""
        for kind, sql in pieces:
            # A column of the table would hide a variable of the same name.
            hidden = kind == "variable" and sql.lower().partition(".")[0] in self._types
            if kind == "column":
                written += column(sql) if column else quoted(self._load.target, sql)
            elif kind == "subquery" and written.upper().rstrip().endswith(" IN"):
                # A list of ids may be too long for a variable, and only a MERGE needs one.
                listed = sql if column else f"UNNEST({self._once(f'ARRAY{sql}')})"
                written = f"{written.rstrip()} {listed}"
            elif (kind == "subquery" or hidden) and not whole:
                written += " " * written[-1:].isalnum() + self._once(sql)
            else:
                written += sql
        return written

    def _once(self, value: str) -> str:
        return self._load.variables.holding(value, ORIGIN)
