"""A backfill's load: some days of a table are replaced by the query's, in one statement."""

from sqlxflow.causes.loads import DaysWouldEmpty, KeyRecomputedTwice
from sqlxflow.compiler.errors import Diagnostic
from sqlxflow.compiler.manifest import Action, Manifest, Sql
from sqlxflow.days import Days
from sqlxflow.facts.project import facts_of
from sqlxflow.facts.statements import Unrunnable
from sqlxflow.facts.tokens import quoted
from sqlxflow.metadata import Table
from sqlxflow.ports import Warehouse
from sqlxflow.script import partitions
from sqlxflow.script.columns import Columns, named
from sqlxflow.script.day_column import DayColumn
from sqlxflow.script.draft import STAGED, Draft
from sqlxflow.script.earlier_rows import on_earlier_rows
from sqlxflow.script.layout import Piece, at_line, listed
from sqlxflow.script.load import Load, inserting
from sqlxflow.script.stored_code import with_procedures

_START = "sqlxflow_start"
_DAYS_NAMED = 5


class Recomputing(Draft):
    """The draft of an incremental table that exists, and whose `days` are to be replaced."""

    def __init__(
        self, action: Action, manifest: Manifest, table: Table, days: Days, warehouse: Warehouse
    ) -> None:
        for name in filter(None, (days.column, days.watermark)):
            if named(table.columns, name) is None:
                text = f'The backfill goes by the column "{name}", which the table does not have.'
                raise Unrunnable(Diagnostic(text, action.file, action.line))
        column = named(table.columns, days.column)
        assert column
        self.days, self.dates = days, DayColumn(column, days.zone)
        # A review's table is a clone, whatever its config says.
        self.is_protected = action.protected and not manifest.deferred
        earlier = f"{self.dates.value()} < {self.dates.bound(days.start)}"
        facts = with_procedures(facts_of(manifest), [action.name], lambda: warehouse)
        why = "The table as it stood before the days."
        statements = on_earlier_rows(facts, action, days.first_build, earlier, why)
        super().__init__(action, manifest, statements)


class Replace(Load):
    """It is idempotent, whatever the table's strategy."""

    def __init__(
        self, draft: Recomputing, table: Table, columns: Columns, given: Columns | None
    ) -> None:
        super().__init__(draft, table, columns, given)
        self.days, self.dates, self._is_protected = draft.days, draft.dates, draft.is_protected
        self._staged = f"{STAGED} AS {self.source}"
        self._stored = f"{self.action.target.sql} AS {self.target}"

    def needs_staging(self) -> bool:
        return True

    def rows(self) -> Sql:
        # A row may have moved into the days or out of them, so each key's newest is needed.
        return self.select(tail=[] if self.days.by_key else [f"WHERE {self._wanted()}"])

    def write(self, staged: bool) -> Sql | None:
        draft, days = self.draft, self.days
        draft.effect = "backfill"
        if self.action.strategy == "merge" and draft.settings.check_merges:
            self._check_keys()
        if self._is_protected or not days.may_empty:
            self._check_days()
        replaced = self._replaced()
        with draft.declaring(*self._declarations()):
            draft.write(
                f"MERGE {self._stored}",
                *(self._by_key() if days.by_key else [f"USING {self._staged}", "ON FALSE"]),
                f"WHEN NOT MATCHED BY SOURCE AND {replaced} THEN",
                "  DELETE",
                "WHEN NOT MATCHED THEN",
                *inserting(self.names, self.source),
                why=f"Replace {days}, all or none.",
                line=draft.query.line,
            )
        return None

    def _within(self, row: str) -> str:
        return self.dates.within(self.days, row)

    def _wanted(self) -> str:
        """New rows could raise a watermark on another column, so all that it lacks are loaded."""
        if self.days.watermark.lower() in ("", self.days.column.lower()):
            return self._within(self.source)
        return f"({self._within(self.source)}\n  OR {self._past_watermark()})"

    def _past_watermark(self) -> str:
        column = quoted(self.days.watermark)
        where = "".join(f" WHERE {text}" for text in self.required_filter([]))
        newest = f"SELECT MAX({self.target}.{column}) FROM {self._stored}{where}"
        return f"{self.source}.{column} > ({newest})"

    def _in_days(self) -> str:
        """The stored rows of the days, in a form that a table which demands a filter takes."""
        is_filtered = partitions.demanded_column(self.table).lower() == self.dates.value().lower()
        more = [] if is_filtered else self.required_filter([])
        return " AND ".join([self._within(self.target), *more])

    def _replaced(self) -> str:
        later = f" AND {self.dates.value(self.target)} >= {_START}" * bool(self.days.asked_from)
        return self._in_days() + later

    def _start(self) -> str:
        assert self.days.asked_from
        value, asked = self.dates.value(self.source), self.dates.bound(self.days.asked_from)
        earlier = f"{self._within(self.source)} AND {value} < {asked}"
        return f"(SELECT IFNULL(MIN({value}), {asked}) FROM {self._staged} WHERE {earlier})"

    def _declarations(self) -> list[Sql]:
        if not self.days.asked_from:
            return []
        return [at_line(f"DECLARE {_START} DEFAULT {self._start()}", self.draft.query.line)]

    def _by_key(self) -> list[Piece]:
        days, key, source, target = self.days, self.key, self.source, self.target
        nulls_match = self.draft.settings.null_keys == "match"
        stored = f"SELECT {key.as_text(target)} FROM {self._stored} WHERE {self._in_days()}"
        left = f"{key.as_text(source)} IN ({stored})"
        if days.watermark:
            left += f"\n    AND ({self._past_watermark()}) IS NOT TRUE"
        order = f"PARTITION BY {key.as_text(source)} ORDER BY {self.dates.value(source)} DESC"
        newest = f"ROW_NUMBER() OVER ({order}) = 1"
        if key.nullable and not nulls_match:
            newest += f" OR {key.has_null(source)}"
            left += f" AND NOT {key.has_null(source)}"
        unseen = days.unseen_from and self.dates.bound(days.unseen_from)
        older = f" AND ({self.dates.value(target)} >= {unseen}) IS NOT TRUE" if unseen else ""
        return [
            "USING (",
            "  -- Each key's newest row, if it lies in the days or has moved out of them.",
            "  SELECT * FROM (",
            f"    SELECT * FROM {self._staged} WHERE TRUE",
            f"    QUALIFY {newest}",
            f"  ) AS {source}",
            f"  WHERE ({self._wanted()})",
            f"    OR ({left})",
            f") AS {source}",
            "ON " + "\n  AND ".join([*key.equal(target, nulls_match), *self.required_filter([])]),
            f"WHEN MATCHED{older} THEN",
            listed("  UPDATE SET ", [f"{name} = {source}.{name}" for name in self.updated()]),
        ]

    def _check_days(self) -> None:
        lost = self._in_days()
        if self.days.asked_from:
            lost += f"\n    AND {self.dates.value(self.target)} >= {self._start()}"
        if self.days.by_key:
            keys = f"SELECT {self.key.as_text(self.source)} FROM {self._staged}"
            lost += f"\n    AND {self.key.as_text(self.target)} NOT IN ({keys})"
        self._stop_at(
            [
                f"  SELECT {self.dates.day(self.target)} AS day FROM {self._stored}",
                f"  WHERE {lost}",
                "  EXCEPT DISTINCT",
                f"  SELECT {self.dates.day(self.source)} FROM {self._staged}",
            ],
            self.draft.guard("no rows for", DaysWouldEmpty(protected=self._is_protected), "days"),
            "Stop if a day that has rows would be left with none.",
        )

    def _check_keys(self) -> None:
        key, source, where = self.key, self.source, self._within(self.source)
        if key.nullable and self.draft.settings.null_keys == "distinct":
            where += f" AND NOT {key.has_null(source)}"
        same = f"{key.as_text(source)}, {self.dates.value(source)}"
        self._stop_at(
            [
                f"  SELECT DISTINCT {self.dates.day(source)} AS day FROM {self._staged}",
                f"  WHERE {where}",
                f"  QUALIFY COUNT(*) OVER (PARTITION BY {same}) > 1",
            ],
            self.draft.guard("a key twice on", KeyRecomputedTwice(key=key.text), "days"),
            "Stop if two rows have one key, and neither is the newer.",
        )

    def _stop_at(self, days: list[str], error: str, why: str) -> None:
        named_days = f"STRING_AGG(CAST(day AS STRING), ', ' ORDER BY day LIMIT {_DAYS_NAMED})"
        self.draft.write(
            f"SELECT ERROR({error})",
            f"FROM (SELECT {named_days} AS days FROM (",
            *days,
            "))",
            "WHERE days IS NOT NULL",
            why=why,
            line=self.draft.query.line,
        )
