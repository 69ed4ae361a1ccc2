"""The command that takes one run's rows out of incremental tables, and loses no other's."""

from datetime import UTC, date, datetime

from msgspec.structs import replace

from sqlxflow.compiler.manifest import Manifest
from sqlxflow.control.backfill.code import DATE_VARS
from sqlxflow.control.building import flags_of
from sqlxflow.days import TICK, day_at
from sqlxflow.facts.project import Facts, facts_of, through_views
from sqlxflow.facts.texts import texts_of
from sqlxflow.facts.time.snapshots import history_column
from sqlxflow.facts.time.windows import rebuilds_whole, span, window
from sqlxflow.state.records import Run


def recomputing(manifest: Manifest, run: Run, inputs: list[str], tables: list[str]) -> list[str]:
    """Return its words, or none if no command is safe. `inputs` are built again first."""
    facts, actions, overrides = facts_of(manifest), manifest.actions, manifest.overrides
    if any(actions[n].kind == "operations" or history_column(facts, n) for n in tables):
        return []
    picked = ["--actions", *inputs, *tables]
    # With the vars of a backfill's window, a full refresh would leave only that window's days.
    if not run.days and all(_can_refresh(facts, name) for name in (*inputs, *tables)):
        return ["run", *picked, "--full-refresh", *flags_of(overrides)]
    loaded = [_days_loaded(facts, run, n) for n in tables if actions[n].kind == "incremental"]
    if not (known := list(filter(None, loaded))) or None in loaded:
        return []
    firsts, lasts = zip(*known, strict=True)
    until = [] if None in lasts else ["--to", str(max(lasts))]
    given = {name: value for name, value in overrides.vars.items() if name not in DATE_VARS}
    flags = flags_of(replace(overrides, vars=given))
    return ["backfill", "--from", str(min(firsts)), *until, *picked, *flags]


def _can_refresh(facts: Facts, name: str) -> bool:
    actions = facts.manifest.actions
    if actions[name].protected or actions[name].kind != "incremental":
        return not actions[name].protected
    # A var that was given to the run, such as one country, may pick that run's rows too.
    behind = through_views(name, facts.parents, lambda each: actions[each].kind != "incremental")
    texts = [text for each in (name, *behind) for text in texts_of(actions[each], first_build=True)]
    values = filter(None, facts.manifest.overrides.vars.values())
    return rebuilds_whole(facts, name) and not any(v in text for v in values for text in texts)


def _days_loaded(facts: Facts, run: Run, name: str) -> tuple[date, date | None] | None:
    """The first and the last, if its window tells them and a column dates its rows."""
    if days := run.days.get(name):
        return (days.first, days.last) if days.column else None
    found, loaded = window(facts, name), span(facts, name, datetime.fromtimestamp(run.time, UTC))
    if not (found.column and loaded and loaded.start and loaded.start != loaded.end):
        return None
    return day_at(loaded.start, found.zone), loaded.end and day_at(loaded.end - TICK, found.zone)
