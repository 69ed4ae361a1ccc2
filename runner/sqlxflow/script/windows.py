"""What an overwrite does about a window that cuts through a stored partition.

Where the stored rows outside the window can be told from the others, they stay. Otherwise a guard
stops the load.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from datetime import timedelta
from textwrap import shorten
from typing import NamedTuple

from sqlxflow.causes.loads import PartitionCut
from sqlxflow.compiler.checks import literal
from sqlxflow.compiler.manifest import Sql
from sqlxflow.facts.outline.terms import EPOCHS
from sqlxflow.facts.overwrites.cuts import Edge, Window, cuts_of
from sqlxflow.facts.overwrites.doubts import Doubt, LeftOut, Totals
from sqlxflow.facts.overwrites.stored_rows import Keys
from sqlxflow.facts.project import facts_of
from sqlxflow.facts.time.dates import is_multiple
from sqlxflow.facts.time.periods import Period
from sqlxflow.facts.time.rendering import Piece
from sqlxflow.facts.tokens import quoted
from sqlxflow.metadata import Partitioning
from sqlxflow.ports import Lookup, Warehouse
from sqlxflow.script import ends
from sqlxflow.script.clock import moment_of
from sqlxflow.script.draft import STAGED
from sqlxflow.script.layout import indented, joined
from sqlxflow.script.load import FilteredLoad
from sqlxflow.script.stored_code import with_views

ORIGIN = "the query's window"
SMALLER = "sqlxflow_smaller"
_FALLS = {
    "COUNT": "stored.{0} > loaded.{0}",
    "MAX": "stored.{0} > loaded.{0}",
    "MIN": "stored.{0} < loaded.{0}",
    # Floats that are added in another order differ in their last digits.
    "SUM": "stored.{0} - ABS(stored.{0}) / 1e9 > IFNULL(loaded.{0}, 0)",
}


class Loss(NamedTuple):
    """The stored rows that a condition of the query would make the load lose."""

    window: str
    rows: list[str]
    # Unless this is None, they are lost only in a partition that comes out smaller.
    totals: Totals | None = None
    # What the source must show too. That is read only where the totals have left a doubt.
    left_out: tuple[str, ...] = ()


class Windows:
    def __init__(
        self, load: FilteredLoad, partitioning: Partitioning, warehouse: Warehouse
    ) -> None:
        self._load, self._by, draft = load, partitioning, load.draft
        self._warehouse = warehouse
        self._types = {each.name.lower(): each.type for each in load.columns}
        self._now = moment_of(draft.manifest)
        self._stored = self._partition_of(quoted(load.target, partitioning.column))
        self.by_range = bool(partitioning.bounds)
        # What the rows to delete must meet.
        self.inside: list[str] = []
        self._losses: list[Loss] = []
        name = draft.action.name
        facts = with_views(facts_of(draft.manifest), name, warehouse)
        cuts = cuts_of(facts, name, self._types, partitioning, self._now)
        returned = self._sql(cuts.brought_back)
        self._unreturned = [f"({returned}) IS NOT TRUE"] if returned else []
        for cut in cuts.found:
            if isinstance(cut, Edge):
                self._losses += self._at_edge(cut)
            elif isinstance(cut, Doubt):
                self._losses.append(self._doubted(cut, []))
            elif isinstance(cut, Keys):
                self._losses.append(Loss(cut.text, [self._not_returned(cut.columns)]))
            elif cut.separates:
                self.inside.append(f"({self._sql(cut.pieces)})")
            else:
                self._losses.append(Loss(cut.text, self._outside(cut)))

    def write_guards(self, deleted: list[Sql], shown: str) -> None:
        """`deleted` picks the rows that the load deletes, and `shown` names a row's partition."""
        draft, line = self._load.draft, self._load.draft.query.line
        for number, loss in enumerate(self._losses, 1):
            name = "partition is cut" + f" by bound {number}" * (len(self._losses) > 1)
            message = draft.guard(name, PartitionCut(window=shorten(loss.window, 200)), shown)
            rows = [*loss.rows, *self._unreturned, *loss.left_out]
            with ExitStack() as blocks:
                if loss.totals is not None:
                    smaller = joined(self._smaller(loss.rows, loss.totals, deleted), line)
                    blocks.enter_context(draft.declaring(smaller))
                    blocks.enter_context(
                        draft.block(f"IF ARRAY_LENGTH({SMALLER}) > 0 THEN", "END IF")
                    )
                    rows.append(f"{self._stored} IN UNNEST({SMALLER})")
                draft.write(
                    f"SELECT ERROR({message})",
                    f"FROM {draft.action.target.sql} AS {self._load.target}",
                    _where(rows),
                    *deleted,
                    why="Stop if the query's window cuts through a stored partition.",
                    line=line,
                )

    def _smaller(self, rows: list[str], totals: Totals, deleted: list[Sql]) -> Iterator[Sql | str]:
        target, items, tests = self._load.target, [f"{self._stored} AS p"], []
        for number, (function, column) in enumerate([("COUNT", ""), *totals]):
            items.append(f"{function}({quoted(target, column) if column else '*'}) AS n{number}")
            tests.append(_FALLS[function].format(f"n{number}"))
        yield "-- Find the partitions that the query's window would make smaller."
        yield f"DECLARE {SMALLER} DEFAULT ARRAY(\n  SELECT p\n  FROM ("
        for table, more, end in (
            (self._load.action.target.sql, deleted, "  ) AS stored\n  JOIN ("),
            (STAGED, [], "  ) AS loaded USING (p)"),
        ):
            select = [f"SELECT {', '.join(items)}", f"FROM {table} AS {target}", _where(rows)]
            yield indented(joined([*select, *more, "GROUP BY 1"], self._load.draft.query.line), 2)
            yield end
        yield "  WHERE " + "\n    OR ".join(tests) + "\n)"

    def _doubted(self, doubt: Doubt, rows: list[str]) -> Loss:
        left_out = (self._left_out(doubt.left_out),) if doubt.left_out else ()
        return Loss(doubt.text, rows, doubt.totals, left_out)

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

    def _left_out(self, source: LeftOut) -> str:
        alias = self._load.source
        partition = self._partition_of(self._sql(source.partition, alias))
        return (
            f"{self._stored} IN (\n    SELECT {partition}\n    FROM {source.table} AS {alias}\n"
            f"    WHERE ({self._sql(source.condition, alias)}) IS NOT TRUE\n  )"
        )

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
        if edge.beyond:
            sign = {"<": ">=", "<=": ">"}.get(operator, "<")
            yield self._doubted(edge.beyond, [f"{stored} {sign} {start}"])

        def is_same(step: str) -> str:
            other = self._partition_at(f"TIMESTAMP_ADD({moment}, INTERVAL {step})", edge.stored)
            return f"{other} = {start}"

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
        if edge.moved_back:
            yield self._moved_back(edge, edge.moved_back, [*cut], start)
        # Up to now is all that the newest partition has, and the oldest may always have begun late.
        if is_end or edge.fixed:
            end, sign = ("MAX", ">") if is_end else ("MIN", "<")
            rows = f"{load.action.target.sql} AS {load.target}"
            where = "".join(f" WHERE {text}" for text in load.required_filter([]))
            cut.append(
                f"{self._once(f'(SELECT {end}({stored}) FROM {rows}{where})')} {sign} {start}"
            )
        yield Loss(edge.text, cut)

    def _moved_back(self, edge: Edge, doubt: Doubt, cut: list[str], start: str) -> Loss:
        """An end inside a stored partition loses rows only if an earlier load had a later one."""
        last, end = ends.recorded(self._load.table), ends.of_load(self._load.draft)
        is_behind = bool(last and end and end < last)
        if end and not (last or doubt.is_counted):
            # Another program has loaded it, with any rows that there were by then.
            [version] = self._warehouse.versions([Lookup(self._load.action.target, "output")])
            is_behind = bool(version and end.timestamp() < version.changed_at)
        if last and end and not is_behind:
            # The last load tells only of the partition in which it ended.
            just_before = f"TIMESTAMP '{last - timedelta(microseconds=1)}'"
            cut.append(f"{self._partition_at(just_before, edge.stored)} != {start}")
        if edge.by_clock and self._now and not is_behind:
            # By the clock, an end goes back only in a run for a moment that is past.
            now = f"TIMESTAMP '{self._now:%Y-%m-%d %H:%M:%S}+00'"
            cut.append(f"{now} < TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 1 HOUR)")
        is_sure = doubt.is_blind or (is_behind and not doubt.is_counted)
        return self._doubted(doubt._replace(totals=None) if is_sure else doubt, cut)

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
            return self._partition_of(
                f"CAST(FORMAT_TIMESTAMP({literal(stored.gives)}, {moment}) AS INT64)"
            )
        return f"TIMESTAMP_TRUNC({moment}, {self._by.unit})"

    def _partition_of(self, value: str) -> str:
        """The partition that holds a value of the partition column."""
        if bounds := self._by.bounds:
            return f"RANGE_BUCKET({value}, GENERATE_ARRAY({', '.join(map(str, bounds))}))"
        return f"TIMESTAMP_TRUNC(CAST({value} AS TIMESTAMP), {self._by.unit})"

    def _sql(self, pieces: list[Piece], alias: str = "", whole: bool = False) -> str:
        """`alias` is the columns' table. `whole` says that all of it is going into a variable."""
        written = ""
        for kind, sql in pieces:
            # A column of the table would hide a variable of the same name.
            hidden = kind == "variable" and sql.lower().partition(".")[0] in self._types
            if kind == "column":
                written += quoted(alias or self._load.target, sql)
            elif kind == "subquery" and written.upper().rstrip().endswith(" IN"):
                written = f"{written.rstrip()} UNNEST({self._once(f'ARRAY{sql}')})"
            elif (kind == "subquery" or hidden) and not whole:
                written += " " * written[-1:].isalnum() + self._once(sql)
            else:
                written += sql
        return written

    def _once(self, value: str) -> str:
        return self._load.variables.holding(value, ORIGIN)


def _where(conditions: list[str]) -> str:
    return "WHERE " + ("\n  AND ".join(conditions) or "TRUE")
