"""The days for which a table that feeds an overwrite was last built.

A run may select the overwrite alone, with other vars or for another moment. Then the table's code
no longer says what it holds, so the table keeps that in a label.
"""

import zlib
from datetime import UTC, datetime, timedelta

from sqlxflow.compiler.cycles import reachable
from sqlxflow.compiler.manifest import Target
from sqlxflow.facts.project import Facts, cached, facts_of
from sqlxflow.metadata import Table
from sqlxflow.ports import Lookup, Warehouse
from sqlxflow.script.clock import moment_of
from sqlxflow.script.draft import Draft
from sqlxflow.script.reports import WINDOW


def record(draft: Draft, old: Table | None) -> None:
    action, facts = draft.action, facts_of(draft.manifest)
    value = _label(facts, action.name, moment_of(draft.manifest)) if is_feeder(draft) else ""
    if action.leaves_table and (value or (old and WINDOW in old.labels)):
        draft.label({WINDOW: value})


def is_feeder(draft: Draft) -> bool:
    action = draft.action
    return action.kind in ("table", "operations") and action.name in _feeders(
        facts_of(draft.manifest)
    )


def lacks_days(facts: Facts, name: str, moment: datetime | None, warehouse: Warehouse) -> bool:
    """Tell whether a table may have been built for less than this run would build it for."""
    target, wanted = facts.manifest.actions[name].target, _label(facts, name, moment)
    if not (wanted and (table := warehouse.describe(target))):
        return False
    built = table.labels.get(WINDOW) or _without_label(facts, name, warehouse)
    if "-" not in built or "-" not in wanted:
        return built != wanted
    (first, last), (start, end) = (
        [int(side) if side.isdecimal() else None for side in each.partition("-")[::2]]
        for each in (built, wanted)
    )
    starts_later = first is not None and (start is None or first > start)
    return starts_later or (last is not None and (end is None or last < end))


def is_older(table: Target, inputs: list[Target], warehouse: Warehouse) -> bool:
    """Tell whether its inputs may have changed since a table was built, or are not known."""
    own, *others = warehouse.versions([Lookup(each, "output") for each in (table, *inputs)])
    if own is None:
        return False
    return not others or any(
        not each or each.definition or each.doubt or each.changed_at > own.changed_at
        for each in others
    )


def _without_label(facts: Facts, name: str, warehouse: Warehouse) -> str:
    """Another program has built it. Only a start by the clock can be told from when that was."""
    from sqlxflow.facts.time.windows import window

    found = window(facts, name)
    if found.vars or found.closed or not found.has_start:
        return ""
    changed_at = warehouse.changed_at(facts.manifest.actions[name].target)
    return _label(facts, name, datetime.fromtimestamp(changed_at, UTC))


def _label(facts: Facts, name: str, moment: datetime | None) -> str:
    """Its start and its end in seconds since 1970, with a hyphen between. An open side is empty.

    Where they cannot be worked out, it is `v` and a checksum of the vars and the day that they
    follow. It is empty if the table is built for the same days in every run.
    """
    # It brings in the reading of dates, which the functions load only when they need it.
    from sqlxflow.facts.time.windows import span, window

    now, usual = datetime.now(UTC), window(facts, name)
    found = span(facts, name, moment or now)
    # Up to the present is all that there is, however long ago that was.
    is_present = not usual.vars and now - (moment or now) < timedelta(hours=1)
    if found and (found.start or found.end):
        sides = (found.start, None if is_present else found.end)
        return "-".join(str(max(0, int(each.timestamp()))) if each else "" for each in sides)
    given = [facts.manifest.vars.get(each) for each in sorted(usual.vars)]
    if "clock" in usual.follows:
        given.append(str((moment or now).date()))
    return f"v{zlib.crc32(repr(given).encode()):08x}" if given else ""


@cached
def _feeders(facts: Facts) -> set[str]:
    actions = facts.manifest.actions
    overwrites = [name for name, each in actions.items() if each.strategy == "overwrite"]

    def parents(name: str) -> tuple[str, ...]:
        # The rows of another incremental table are its own, wherever they once came from.
        return facts.parents(name) * (actions[name].kind != "incremental" or name in overwrites)

    return set(reachable(overwrites, parents))
