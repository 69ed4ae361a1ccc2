"""What a table holds: the column that dates its rows, and its oldest and newest."""

from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from sqlxflow.compiler.checks import column_path
from sqlxflow.compiler.manifest import Action, Manifest, Target
from sqlxflow.days import Days, day_at, midnight
from sqlxflow.facts.project import facts_of
from sqlxflow.facts.time.outputs import Output
from sqlxflow.facts.time.stamps import stamps
from sqlxflow.facts.time.windows import Window, window
from sqlxflow.facts.tokens import quoted
from sqlxflow.metadata import Table
from sqlxflow.ports import Warehouse, limits_of
from sqlxflow.script import partitions
from sqlxflow.script.columns import named
from sqlxflow.script.day_column import SPELT_TYPES, TIME_TYPES, DayColumn


class Extent(NamedTuple):
    dates: DayColumn
    # None if the table is empty.
    oldest: datetime | None
    newest: datetime | None

    @property
    def column(self) -> str:
        return self.dates.column.name.lower()

    @property
    def days(self) -> tuple[date, date] | None:
        if not (self.oldest and self.newest):
            return None
        return day_at(self.oldest, self.dates.zone), day_at(self.newest, self.dates.zone)


class StoredRows:
    """Of a table that exists. Each answer costs a query of a column or two."""

    def __init__(
        self,
        warehouse: Warehouse,
        manifest: Manifest,
        action: Action,
        table: Table,
        target: Target | None = None,
    ) -> None:
        """`target` is the table's name, where that is not the action's."""
        self._target = target or action.target
        self._warehouse, self._manifest, self._action = warehouse, manifest, action
        self.table, self._output = table, Output(facts_of(manifest), action.name)

    def dated(self) -> Extent | None:
        found = window(facts_of(self._manifest), self._action.name)
        return self.by_window(found) or self.by_config()

    def by_window(self, window: Window) -> Extent | None:
        """By the column that the window cuts, if that is stored and holds dates."""
        on_stamp = window.watermark and window.watermark.on_stamp
        return self.extent([window.column] * (window.dated and not on_stamp), window.zone)

    def by_config(self) -> Extent | None:
        """By the watermark's column, the partitions', a date of the key, or the only date."""
        return self.extent(self._stated(), "")

    def _stated(self) -> Iterator[str]:
        ignored = stamps(facts_of(self._manifest), self._action.name)
        times = [each.name.lower() for each in self.table.columns if each.type in TIME_TYPES]
        times = [name for name in times if name not in ignored]
        stated = [self.table.partitioning.column.lower()] if self.table.partitioning else []
        stated += (".".join(column_path(key.lower())) for key in self._action.unique_key)
        if (mark := self._output.watermark()) and mark not in ignored:
            yield mark
        yield from (name for name in stated if name in times)
        yield from times * (len(times) == 1)

    def extent(self, names: Iterable[str], zone: str) -> Extent | None:
        """By the first of these columns that holds dates."""
        for column in filter(None, (named(self.table.columns, name) for name in names)):
            if column.type not in (*TIME_TYPES, *SPELT_TYPES) or column.mode == "REPEATED":
                continue
            own = self._output.zone([column.name.lower()])
            dates = DayColumn(column, zone or own or "UTC")
            value = dates.value()
            [row] = self._ask(
                f"MIN({value}) AS oldest, MAX({value}) AS newest, "
                f"COUNT({quoted(column.name)}) - COUNT({value}) AS undated"
            )
            if not row["undated"]:
                ends = (_instant(row[end], dates.zone) for end in ("oldest", "newest"))
                return Extent(dates, *ends)
        return None

    def has_rows(self) -> bool:
        return bool(self._ask("1 AS found", "LIMIT 1"))

    def days_within(self, dates: DayColumn, days: Days) -> list[date]:
        rows = self._ask(f"DISTINCT {dates.day()} AS held", f"AND {dates.within(days)}")
        return sorted(row["held"] for row in rows)

    def repeats_keys(self, dates: DayColumn) -> bool:
        """Tell whether it keeps a row of one key for each of several days, as a history does."""
        paths = [quoted(*(column_path(key) or (key,))) for key in self._action.unique_key]
        known = "".join(f"AND {path} IS NOT NULL " for path in paths)
        key = ", ".join(f"{path} AS k{number}" for number, path in enumerate(paths))
        twice = f"MIN({dates.value()}) < MAX({dates.value()})"
        tail = f"{known}GROUP BY 1 HAVING {twice} LIMIT 1"
        return bool(self._ask(f"FARM_FINGERPRINT(TO_JSON_STRING(STRUCT({key}))) AS found", tail))

    def _ask(self, items: str, tail: str = "") -> list[dict[str, Any]]:
        action, demanded = self._action, partitions.demanded_column(self.table)
        where = partitions.every_partition(demanded) if demanded else "TRUE"
        options = limits_of(self._manifest.settings_for(action), sqlxflow_action=action.target.name)
        sql = f"SELECT {items} FROM {self._target.sql} WHERE {where} {tail}"
        return self._warehouse.query(sql.rstrip(), options)


def _instant(value: date | None, zone: str) -> datetime | None:
    if value is None:
        return None
    # Such values stand for "since ever" and "for ever", and no zone may push them off the calendar.
    if not 2 < value.year < 9998:
        return midnight(date(3 if value.year < 3 else 9997, 1, 1), zone)
    if not isinstance(value, datetime):
        return midnight(value, zone)
    return (value if value.tzinfo else value.replace(tzinfo=ZoneInfo(zone))).astimezone(UTC)
