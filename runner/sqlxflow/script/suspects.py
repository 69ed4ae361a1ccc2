"""The partitions in which the rows show a cut that the query's text could not rule out.

The stored rows are held against the staged ones first. The source is read only for what is left.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from sqlxflow.compiler.manifest import Sql
from sqlxflow.facts.overwrites.doubts import Doubt
from sqlxflow.facts.overwrites.left_out import LeftOut
from sqlxflow.facts.time.rendering import Piece
from sqlxflow.facts.tokens import quoted
from sqlxflow.metadata import Partitioning
from sqlxflow.script.draft import STAGED
from sqlxflow.script.layout import indent, indented, joined, listed
from sqlxflow.script.load import FilteredLoad

_SUSPECTS, _FIRST_SHARD = "sqlxflow_suspects", "sqlxflow_shard"
_FALLS = {
    "COUNT": "stored.{0} > IFNULL(loaded.{0}, 0)",
    "MAX": "stored.{0} > loaded.{0}",
    "MIN": "stored.{0} < loaded.{0}",
    # Floats that are added in another order differ in their last digits.
    "SUM": "stored.{0} - ABS(stored.{0}) / 1e9 > IFNULL(loaded.{0}, 0)",
}

# Writes a condition, with each column as the second argument names it.
Writing = Callable[[list[Piece], Callable[[str], str]], str]


def partition_of(by: Partitioning, value: str) -> str:
    """The partition that holds a value of the partition column."""
    if by.bounds:
        return f"RANGE_BUCKET({value}, GENERATE_ARRAY({', '.join(map(str, by.bounds))}))"
    return f"TIMESTAMP_TRUNC(CAST({value} AS TIMESTAMP), {by.unit})"


def where(conditions: list[str]) -> str:
    return "WHERE " + ("\n  AND ".join(conditions) or "TRUE")


class Suspects:
    """Made before the load declares its variables, since the source's conditions may add some."""

    def __init__(self, load: FilteredLoad, by: Partitioning, doubt: Doubt, sql: Writing) -> None:
        self._load, self._by, self._doubt, self._sql = load, by, doubt, sql
        self._stored = self._partition(quoted(load.target, by.column))
        source, compares = doubt.left_out, doubt.totals is not None
        self._by_shards = bool(source and source.is_dated_as_shards and compares and not by.bounds)
        self._in_source = [self._left_out(source)] if source else []
        self.is_unproven, self.moves = not source, doubt.moves

    @contextmanager
    def picking(self, rows: list[str], deleted: list[Sql]) -> Iterator[list[str]]:
        """Give the conditions on a stored row, for a statement that is written inside."""
        if self._doubt.totals is None:
            yield self._in_source
            return
        draft, line = self._load.draft, self._load.draft.query.line
        declarations = [joined(self._differing(rows, deleted), line)]
        if self._by_shards:
            day = "(SELECT CAST(MIN(p) AS DATE) - 1 FROM UNNEST(sqlxflow_partitions) AS p)"
            shard = f"DECLARE {_FIRST_SHARD} DEFAULT FORMAT_DATE('%Y%m%d', {day})"
            declarations.append(
                joined(["-- No earlier shard has rows of these days.", shard], line)
            )
        with (
            draft.declaring(*declarations),
            draft.block(f"IF ARRAY_LENGTH({_SUSPECTS}) > 0 THEN", "END IF"),
        ):
            yield [*self._in_source, f"{self._stored} IN UNNEST({_SUSPECTS})"]

    def _differing(self, rows: list[str], deleted: list[Sql]) -> Iterator[Sql | str]:
        load, doubt = self._load, self._doubt
        keys, tests = {"p": self._stored}, []
        if doubt.columns:
            values = (quoted(load.target, name) for name in doubt.columns)
            keys["r"] = listed("TO_JSON_STRING(STRUCT(", values, "))")
        items = [f"{value} AS {name}" for name, value in keys.items()]
        for number, (function, column) in enumerate([("COUNT", ""), *(doubt.totals or ())]):
            value = quoted(load.target, column) if column else "*"
            items.append(f"{function}({value}) AS n{number}")
            tests.append(_FALLS[function].format(f"n{number}"))
        what = "whose rows do not all come back" if doubt.columns else "that would be smaller"
        yield f"-- Find the partitions {what}."
        yield f"DECLARE {_SUSPECTS} DEFAULT ARRAY(\n  SELECT DISTINCT p\n  FROM ("
        for table, more, end in (
            (load.action.target.sql, deleted, "  ) AS stored\n  LEFT JOIN ("),
            (STAGED, [], f"  ) AS loaded USING ({', '.join(keys)})"),
        ):
            select = ["SELECT", indent(",\n".join(items)), f"FROM {table} AS {load.target}"]
            select += [where(rows)] * bool(rows or more)
            grouping = "GROUP BY 1" + ", 2" * bool(doubt.columns)
            yield indented(joined([*select, *more, grouping], load.draft.query.line), 2)
            yield end
        yield "  WHERE " + "\n    OR ".join(tests) + "\n)"

    def _left_out(self, source: LeftOut) -> str:
        return f"{self._stored} IN (\n{indent(self._query(source, self._partition), 2)}\n  )"

    def _query(self, source: LeftOut, shown: Callable[[str], str]) -> str:
        """It gives each row's partition or key, as `shown` writes that."""
        aliases = [self._load.source + str(n or "") for n in range(len(source.tables))]

        def column(numbered: str) -> str:
            number, _, name = numbered.partition(".")
            return quoted(aliases[int(number)], name) if number else quoted(name)

        def sql(pieces: Iterable[Piece]) -> str:
            return self._sql([*pieces], column)

        tables = (
            f"{table} AS {alias}" for table, alias in zip(source.tables, aliases, strict=True)
        )
        fails = [f"({sql(source.condition)}) IS NOT TRUE"] * bool(source.condition)
        earlier = [f"({sql(source.earlier)})"] * bool(source.earlier)
        if source.keys and earlier:
            # A row that passes now is its key's match, whatever it did earlier.
            earlier = [f"({earlier[0]} OR ({sql(source.condition)}))"]
        tests = [
            *([] if source.keys else fails),
            *earlier,
            *(f"({sql(each)})" for each in source.passed if each),
            *[f"_TABLE_SUFFIX >= {_FIRST_SHARD}"] * self._by_shards,
        ]
        if source.joined:
            key, inner = source.joined
            tests.append(f"{sql(key)} IN (\n{indent(self._query(inner, str), 2)}\n  )")
        query = f"SELECT {shown(sql(source.partition))}\nFROM {', '.join(tables)}\n{where(tests)}"
        if source.keys:
            keys = ", ".join(sql(each) for each in source.keys if each != source.partition)
            query += f"\nGROUP BY 1{keys and f', {keys}'}\nHAVING LOGICAL_AND({fails[0]})"
        return query

    def _partition(self, value: str) -> str:
        """As text, in which the NULL partition equals itself."""
        return f"TO_JSON_STRING({partition_of(self._by, value)})"
