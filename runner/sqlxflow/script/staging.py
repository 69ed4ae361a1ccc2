"""The days for which a table that feeds an overwrite was last built.

A run may select the overwrite alone, with other vars or for another moment. Then the table's code
no longer says what it holds, so the table keeps that in a label.
"""

from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from sqlxflow.compiler.cycles import reachable
from sqlxflow.facts.project import Facts, cached, facts_of
from sqlxflow.metadata import Table
from sqlxflow.ports import Warehouse
from sqlxflow.script.clock import moment_of
from sqlxflow.script.draft import Draft

# Its start and its end in seconds since 1970, with a hyphen between. An open side is empty.
_LABEL = "sqlxflow_window"


def record(draft: Draft, old: Table | None) -> None:
    action, facts = draft.action, facts_of(draft.manifest)
    is_feeder = action.kind in ("table", "operations") and action.name in _feeders(facts)
    sides = _sides(facts, action.name, moment_of(draft.manifest)) if is_feeder else (None, None)
    value = "-".join("" if each is None else str(each) for each in sides).removesuffix("-")
    if action.leaves_table and (value or (old and _LABEL in old.labels)):
        draft.action = replace(action, labels=action.labels | {_LABEL: value})


def lacks_days(facts: Facts, name: str, moment: datetime | None, warehouse: Warehouse) -> bool:
    """Tell whether a table was built for less than this run would build it for."""
    table = warehouse.describe(facts.manifest.actions[name].target)
    first, _, last = (table.labels.get(_LABEL, "") if table else "").partition("-")
    start, end = _sides(facts, name, moment)
    starts_later = first.isdecimal() and (start is None or int(first) > start)
    return starts_later or (last.isdecimal() and (end is None or int(last) < end))


def _sides(facts: Facts, name: str, moment: datetime | None) -> tuple[int | None, int | None]:
    # It brings in the reading of dates, which the functions load only when they need it.
    from sqlxflow.facts.time.windows import span, window

    now = datetime.now(UTC)
    if not (found := span(facts, name, moment or now)):
        return None, None
    # Up to the present is all that there is, however long ago that was.
    is_present = not window(facts, name).vars and now - (moment or now) < timedelta(hours=1)
    start, end = (
        max(0, int(each.timestamp())) if each else None
        for each in (found.start, None if is_present else found.end)
    )
    return start, end


@cached
def _feeders(facts: Facts) -> set[str]:
    actions = facts.manifest.actions
    overwrites = [name for name, each in actions.items() if each.strategy == "overwrite"]

    def parents(name: str) -> tuple[str, ...]:
        # The rows of another incremental table are its own, wherever they once came from.
        return facts.parents(name) * (actions[name].kind != "incremental" or name in overwrites)

    return set(reachable(overwrites, parents))
