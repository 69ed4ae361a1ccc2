"""The project as a window would compile it, and which actions that changes."""

import re
from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime
from functools import cached_property, lru_cache

from msgspec.structs import replace

from sqlxflow.compiler.manifest import Manifest
from sqlxflow.compiler.project import recompile
from sqlxflow.facts.digests import code_of
from sqlxflow.facts.project import Facts, facts_of, through_views
from sqlxflow.facts.time.outputs import Output
from sqlxflow.facts.time.snapshots import run_dated
from sqlxflow.facts.time.stamps import stamps
from sqlxflow.facts.time.values import is_refilled
from sqlxflow.facts.time.windows import Window, window
from sqlxflow.ports import Warehouse
from sqlxflow.script.stored_code import with_procedures

DATE_VARS = ("start_date", "end_date")
# Days that no project is likely to name by itself.
PROBE = (date(2021, 5, 11), date(2021, 5, 19))
_OTHER_PROBE = (date(2022, 8, 3), date(2022, 8, 23))
_OTHER_MOMENT = datetime(2022, 8, 24, 17, tzinfo=UTC)


class Variants:
    def __init__(self, manifest: Manifest, now: datetime, warehouse: Warehouse) -> None:
        self.manifest, self.now, self.facts = manifest, now, facts_of(manifest)
        self._warehouse = warehouse
        self.date_vars = tuple(name for name in DATE_VARS if name in manifest.vars)
        self._compiled = lru_cache(8)(self._compile)

    def compiled(self, values: Mapping[str, str], moment: datetime | None = None) -> Manifest:
        moment = moment if self.manifest.reads_clock else None
        return self._compiled(tuple(values.items()), moment) if values or moment else self.manifest

    def _compile(self, values: tuple[tuple[str, str], ...], moment: datetime | None) -> Manifest:
        given = self.manifest.overrides
        overrides = replace(given, vars=given.vars | dict(values))
        return recompile(self.manifest, overrides, (moment or self.now).timestamp())

    def with_procedures(self, name: str) -> Facts:
        return with_procedures(self.facts, [name], lambda: self._warehouse)

    def values(self, names: tuple[str, ...], first: date, last: date) -> dict[str, str]:
        """Each day is written as the var's default is: 2026-03-01 or 20260301."""
        days = (last,) if names == DATE_VARS[1:] else (first, last)
        return {
            name: str(day).replace(
                "-", "", 2 * bool(re.fullmatch(r"\d{8}", self.manifest.vars[name]))
            )
            for name, day in zip(names, days, strict=False)
        }

    def probed(self, names: tuple[str, ...]) -> Manifest:
        return self.compiled(self.values(names, *PROBE))

    def other_probe(self, names: tuple[str, ...]) -> Manifest:
        return self.compiled(self.values(names, *_OTHER_PROBE))

    @cached_property
    def at_another_time(self) -> Manifest:
        return self.compiled({}, _OTHER_MOMENT)

    def reads_vars(self, name: str, names: tuple[str, ...] | None = None) -> bool:
        """Tell whether an action's own SQL changes with the vars: by default, the date vars."""
        names = self.date_vars if names is None else names
        return bool(names) and _differs(name, self.probed(names), self.other_probe(names))

    def first_build_reads_vars(self, name: str, names: tuple[str, ...]) -> bool:
        found = (each.actions.get(name) for each in (self.probed(names), self.other_probe(names)))
        one, other = (a and (a.statements.query, a.statements.pre_operations) for a in found)
        return one != other

    def moves(self, name: str, columns: Collection[str], names: tuple[str, ...]) -> bool:
        """Tell whether columns are computed from the window's dates, or from the clock."""
        others = self.other_probe(names) if names else self.at_another_time
        one, other = (Output(facts_of(each), name) for each in (self.probed(names), others))
        clocks = one.clocks(columns) & {"CURRENT_DATE", "CURRENT_DATETIME"}
        return bool(clocks) or one.code(columns) != other.code(columns)

    def output(self, name: str, names: tuple[str, ...] = (), first_build: bool = False) -> Output:
        return Output(facts_of(self.probed(names)), name, first_build)

    def window(self, name: str, names: tuple[str, ...] = (), first_build: bool = False) -> Window:
        return window(facts_of(self.probed(names)), name, first_build)

    def behind(self, name: str) -> list[str]:
        """What it reads, also through plain tables and views, up to the incremental tables."""
        return through_views(name, self.reads, self.is_plain)

    def reads(self, name: str) -> list[str]:
        return self.facts.tables_among(self.facts.parents(name))

    def is_plain(self, name: str) -> bool:
        return self.manifest.actions[name].kind in ("table", "view")

    def is_refilled(self, name: str) -> bool:
        """Tell whether it is an operation that empties its table and loads it, as a build would."""
        action = self.manifest.actions[name]
        table = self.window(name).table if action.kind == "operations" else ""
        changed = {c.path[-2:] for c in self.facts.changes(name) if c.touches_rows}
        return bool(table) and len(changed) == 1 and is_refilled(self.facts, name, table)

    def staging(self, name: str, names: tuple[str, ...], by_clock: bool) -> list[str]:
        """The plain tables and views that must be built for each window before an action is."""
        plain = [each for each in self.behind(name) if self.is_plain(each)]
        found = self.window(name, names)
        clocked = found.parents if by_clock else ()
        plain += (each for each in self.behind(name) if each in clocked and self.is_refilled(each))
        # A calendar's `is_yesterday` holds the window, as a table of parameters holds its dates.
        cutting = {each for bound in found.edges for each in bound.drivers.through}
        windowed = {
            each
            for each in plain
            if self.reads_vars(each, names)
            or (each in clocked and _starts_by_clock(self.window(each, names)))
            or (each in clocked and each in cutting and not found.real_time)
            or (
                each in clocked and self.window(each).kind == "none" and run_dated(self.facts, each)
            )
        }
        return [p for p in plain if p in windowed or not windowed.isdisjoint(self.behind(p))]

    def stores_time(self, name: str, names: tuple[str, ...] = ()) -> bool:
        """Tell whether a row's values depend on the run's moment, or on the window's dates."""
        output = self.output(name, names)
        columns = output.named_except(stamps(self.facts, name))
        others = [self.other_probe(names)] * bool(names)
        if self.manifest.reads_clock:
            others.append(self.compiled(self.values(names, *PROBE), _OTHER_MOMENT))
        return bool(output.clocks(columns)) or any(
            name not in other.actions
            or Output(facts_of(other), name).code(columns) != output.code(columns)
            for other in others
        )


def _differs(name: str, one: Manifest, other: Manifest) -> bool:
    if name not in one.actions or name not in other.actions:
        return True
    return code_of(one, one.actions[name]) != code_of(other, other.actions[name])


def _starts_by_clock(found: Window) -> bool:
    """`day < CURRENT_DATE()` alone keeps every past day, and a view's clock cannot be set."""
    moves = "clock" in found.follows and (found.has_start or found.kind == "unknown")
    return moves and not found.real_time
