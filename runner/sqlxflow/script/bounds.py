"""Where a moving bound stands in this run: worked out, read from a label, or left to the script."""

from contextlib import suppress
from datetime import UTC, datetime

from sqlxflow.compiler.manifest import Target
from sqlxflow.facts.overwrites.doubts import TIMES
from sqlxflow.facts.overwrites.drifts import Drift
from sqlxflow.facts.overwrites.positions import Position
from sqlxflow.facts.overwrites.rules import is_kept_up
from sqlxflow.facts.texts import texts_of
from sqlxflow.facts.tokens import names_in, tokenize
from sqlxflow.metadata import Table
from sqlxflow.ports import PermanentError, Warehouse, described
from sqlxflow.script.clock import moment_of
from sqlxflow.script.columns import named
from sqlxflow.script.draft import Draft


class Bounds:
    def __init__(self, draft: Draft, warehouse: Warehouse) -> None:
        self._draft, self._warehouse = draft, warehouse
        self._moment = moment_of(draft.manifest)
        self._now = self._moment or datetime.now(UTC)
        self._described: dict[Target, Table | None] = {}

    def counts(self, drift: Drift) -> bool:
        """Tell whether it bounds a time or an id, and may differ between loads of a partition."""
        if drift.is_foreseen(self._now):
            is_bound = drift.is_of_window or self.present(drift)
            return bool(is_bound) and not drift.is_tied(self._now)
        is_told = drift.is_of_window or drift.bound.is_dated or drift.is_id
        return is_told or self._has_time_type(drift)

    def present(self, drift: Drift) -> Position | None:
        if not drift.is_foreseen(self._now):
            return self.as_built(drift)
        return drift.at(datetime.now(UTC) if drift.is_real_time else self._now)

    def as_built(self, drift: Drift) -> Position | None:
        """Where the bound stood when the table upstream that has it was built."""
        owner = drift.limit.values.flow.action
        is_staged = drift.condition.query.upstream and owner.kind == "table"
        table = self.describe(owner.target) if is_staged else None
        return Position.of_label(table.labels.get(self.label(drift), "")) if table else None

    def reported(self, drift: Drift, first_build: bool) -> str:
        """The SQL of a bound that only the script can work out. Empty if it cannot either."""
        condition, sql = drift.condition, drift.sql(self._moment)
        if not sql or drift.is_foreseen(self._now) or self.as_built(drift):
            return ""
        is_watermark = condition.origin == "watermark"
        if condition.query.upstream:
            # Such a value may have moved on since that table was built.
            is_known = not (is_watermark or is_kept_up(condition, drift.limit.value))
            return sql if is_known and self.is_valid(f"SELECT {sql}") else ""
        lacks = (self._names(False) - self._names(True)) & names_in(tokenize(sql))
        is_shared = condition.is_in_first_build and not (is_watermark or lacks)
        return sql if is_shared or not first_build else ""

    def label(self, drift: Drift) -> str:
        return f"sqlxflow_{drift.name}" + "_read" * (not drift.is_foreseen(self._now))

    def _has_time_type(self, drift: Drift) -> bool:
        compared = drift.condition.term if drift.inputs else drift.limit.dating.base
        for column in (each for each in compared.walk(filters=True) if each.op == "column"):
            for table in filter(None, map(self.describe, drift.tables(column))):
                if (own := named(table.columns, column.text)) and own.type in TIMES:
                    return True
        return False

    def describe(self, target: Target) -> Table | None:
        if target not in self._described:
            self._described[target] = None
            with suppress(PermanentError):
                self._described[target] = described(self._warehouse, target)
        return self._described[target]

    def is_valid(self, sql: str) -> bool:
        with suppress(PermanentError):
            self._warehouse.estimate(sql)
            return True
        return False

    def _names(self, first_build: bool) -> set[str]:
        return names_in(tokenize(" ".join(texts_of(self._draft.action, first_build))))
