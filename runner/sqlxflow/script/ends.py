"""How far the windows of an overwrite of totals have reached, which no stored total shows.

The table keeps it in a label, so that it holds on any backend and needs no run state.
"""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from sqlxflow.facts.project import facts_of
from sqlxflow.metadata import Table
from sqlxflow.script.clock import moment_of
from sqlxflow.script.draft import Draft

# In microseconds since 1970. It is empty after a load whose end was not known.
LABEL = "sqlxflow_end"
_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def recorded(table: Table) -> datetime | None:
    text = table.labels.get(LABEL, "")
    return _EPOCH + int(text) * _TICK if text.isdecimal() and len(text) < 18 else None


def of_load(draft: Draft, first_build: bool = False) -> datetime | None:
    """None unless its totals come from a window whose end follows vars or the clock."""
    if draft.action.strategy != "overwrite":
        return None
    # It brings in the reading of dates, which the functions load only when they need it.
    from sqlxflow.facts.outline.flow import flow_of
    from sqlxflow.facts.time.windows import span, window

    facts, name = facts_of(draft.manifest), draft.action.name
    usual = window(facts, name)
    if not usual.closed or not (usual.inherited or flow_of(facts, name).output.groupings):
        return None
    now = moment_of(draft.manifest) or datetime.now(UTC)
    found = span(facts, name, now, first_build)
    # A first build with no end has all that there is so far.
    return (found.end or now) if found else None


def after_load(draft: Draft, table: Table) -> datetime | None:
    """Only the newest partition may be cut, so a load that cuts none may be of earlier ones."""
    last, end = recorded(table), of_load(draft)
    if not (last and end and end < last and table.partitioning):
        return end
    from sqlxflow.facts.time import dates
    from sqlxflow.facts.time.windows import window

    found = window(facts_of(draft.manifest), draft.action.name)
    unit, local = dates.coarser(table.partitioning.unit, found.grain), dates.local(end, found.zone)
    with suppress(*dates.UNKNOWN):
        return last if dates.floor(local, unit) == local else end
    return end


def record(draft: Draft, old: Table | None, end: datetime | None) -> None:
    if end or (old and LABEL in old.labels):
        draft.label({LABEL: str(max(0, (end - _EPOCH) // _TICK)) if end else ""})
