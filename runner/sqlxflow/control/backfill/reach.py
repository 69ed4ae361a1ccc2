"""Which days of a table downstream a backfill reaches."""

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

from sqlxflow.control.backfill.code import Variants
from sqlxflow.days import TICK, Days, day_at


class Changed(NamedTuple):
    """What a backfill rewrites in one table."""

    # None, or days with no column, for rows that cannot be dated.
    days: Days | None
    # Whether the column holds instants, whose date depends on the zone of whoever reads them.
    is_timestamp: bool = False
    # Whether a row of another day may change too, as when a key's date has been corrected.
    spills: bool = False


class DaysReached:
    def __init__(self, code: Variants, changed: Mapping[str, Changed]) -> None:
        self._code, self._changed = code, changed

    def sources(self, name: str) -> list[str]:
        return [each for each in self._code.behind(name) if each in self._changed]

    def spills(self, name: str) -> bool:
        return any(self._changed[each].spills for each in self.sources(name))

    def columns(self, name: str) -> list[str]:
        """Those that date the rows of its sources."""
        return [days.column for each in self.sources(name) if (days := self._changed[each].days)]

    def days(self, name: str, column: str, zone: str) -> list[tuple[date, date | None]] | None:
        """The first and last day that each source brings, or None if any day may change."""
        found, queue = [], [(name, frozenset([column]))]
        for reader, columns in queue:
            query = self._code.output(reader, first_build=True)
            parents = [
                each
                for each in self._code.reads(reader)
                if each in self._changed or (self._code.is_plain(each) and self.sources(each))
            ]
            if query.mixes_days(columns):
                return None
            names = query.inputs(columns)
            for parent in parents:
                target = self._code.manifest.actions[parent].target
                if query.looks_up(target.key, columns):
                    return None
                if parent not in self._changed:
                    queue += [(parent, names)] * ((parent, names) not in queue)
                    continue
                days, is_timestamp, _ = self._changed[parent]
                if not days or days.column not in names:
                    return None
                seen_in = zone if is_timestamp else days.zone
                last = days.end and day_at(days.end - TICK, seen_in)
                found.append((day_at(days.start, seen_in), last))
        return found

    def period(self, name: str, column: str) -> tuple[str, str]:
        """What a column is cut to, and in which zone, here or in the plain tables behind."""
        names, period, zone = frozenset([column]), "", ""
        for each in (name, *filter(self._code.is_plain, self._code.behind(name))):
            query = self._code.output(each)
            period, zone = period or query.period(names), zone or query.zone(names)
            names = query.inputs(names)
        return period, zone
