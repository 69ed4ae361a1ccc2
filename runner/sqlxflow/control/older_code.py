"""Which days of each incremental table were written by code that it no longer has.

A change is noted when the code takes over: as it is published or, away from the cloud, first run.
"""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.control.backends import Backend
from sqlxflow.control.building import compiled_as, flags_of
from sqlxflow.days import TICK, Days, day_at, in_words, merged
from sqlxflow.facts.digests import rows_digest
from sqlxflow.facts.project import facts_of
from sqlxflow.messages import digest
from sqlxflow.ports import PermanentError, TransientError
from sqlxflow.review.builds import by_lock
from sqlxflow.state.backfill_records import Codes, Stretch, TableCode
from sqlxflow.state.repository import State

# All code is compiled at this moment before it is compared.
_MOMENT = datetime(2026, 1, 15, 12, tzinfo=UTC).timestamp()
_DAY = timedelta(1)


class OlderRows(Struct):
    """As `--json` prints it."""

    table: str
    # Each is a day or a range of days. There are none if the table's rows cannot be dated.
    days: list[str]
    # The commands that recompute the rows, if any can, and that keep them.
    recompute: str
    accept: str


def observe_locally(backend: Backend, manifest: Manifest) -> None:
    """Call it before a run. A deployed runner's code changes only by `publish`."""
    if backend.place.on != "cloud" and not manifest.deferred:
        observe(backend, manifest)


def observe(backend: Backend, manifest: Manifest) -> Codes:
    """Note that this code loads the tables from now on."""
    known = backend.state.backfills.codes()
    if (found := foresee(backend, manifest, known)) == known:
        return known
    backend.take_over()

    def change(codes: Codes) -> Codes:
        # A backfill may have recomputed some days of another table meanwhile.
        same = (name for name, table in found.tables.items() if table == known.tables.get(name))
        kept = {name: codes.tables[name] for name in same if name in codes.tables}
        return replace(found, tables=found.tables | kept)

    return backend.state.backfills.update_codes(change)


def foresee(backend: Backend, manifest: Manifest, known: Codes | None = None) -> Codes:
    """What `observe` would store."""
    known = backend.state.backfills.codes() if known is None else known
    tables = [a for a in manifest.actions.values() if a.kind == "incremental" and not a.errors]
    sources = digest(manifest.sources, [action.name for action in tables]) if tables else ""
    if sources == known.sources:
        return known
    values = manifest.vars | known.vars
    flags = tuple(flags_of(replace(manifest.overrides, vars={})))
    # A table that the project no longer has is forgotten, but not one that other flags name.
    found = {name: table for name, table in known.tables.items() if table.flags != flags}
    codes, earlier = _codes(manifest, values), dict[str, dict[str, str]]()
    for action in tables:
        name, code = action.name, codes[action.name]
        before = known.tables.get(name) or TableCode(
            _last_run(backend.state, name, values, earlier) or code
        )
        if before.code != code:
            older = [each for each in before.older if each.code != code]
            older += _outside(_held(backend, manifest, action, before.code), before.older)
            before = TableCode(code, time.time(), tuple(older))
        found[name] = replace(before, flags=flags)
    return Codes(sources, values, found)


def _codes(manifest: Manifest, values: dict[str, str]) -> dict[str, str]:
    """Vars and the moment change the SQL of every run, and are no change of code."""
    values = {name: values.get(name, value) for name, value in manifest.vars.items()}
    tables = [action for action in manifest.actions.values() if action.kind == "incremental"]
    same = manifest.actions
    if tables and (manifest.reads_clock or values != manifest.vars):
        same = compiled_as(manifest, replace(manifest.overrides, vars=values), _MOMENT).actions
        # A var may be part of a table's name.
        if not same.keys() >= manifest.actions.keys():
            same = compiled_as(manifest, manifest.overrides, _MOMENT).actions | same
    return {a.name: rows_digest(same.get(a.name, a)) for a in tables}


def _last_run(
    state: State, name: str, values: dict[str, str], known: dict[str, dict[str, str]]
) -> str:
    """The code of a table's last load, for one that was built before any change was noted."""
    for run, result in by_lock(state, name):
        if result.status == "succeeded":
            with suppress(SqlxflowError):
                if (used := result.manifest) not in known:
                    known[used] = _codes(state.manifests.load(used, run), values)
                return known[used].get(name, "")
    return ""


def _held(backend: Backend, manifest: Manifest, action: Action, code: str) -> list[Stretch]:
    from sqlxflow.control.backfill.stored import StoredRows
    from sqlxflow.facts.time.snapshots import snapshot

    # No code can recompute a snapshot's past days, and the command that tried would erase them.
    if snapshot(facts_of(manifest), action.name):
        return []
    try:
        table = backend.warehouse.describe(action.target)
        if table is None or table.kind != "table":
            return []
        stored = StoredRows(backend.warehouse, manifest, action, table)
        extent = stored.dated()
        if extent and extent.days:
            return [Stretch(code, *extent.days)]
        return [Stretch(code)] * stored.has_rows()
    except (PermanentError, TransientError):
        return [Stretch(code)]


def _outside(stretches: Iterable[Stretch], others: Iterable[Stretch]) -> list[Stretch]:
    """What is left of some stretches without the days of others. One with no days is all days."""
    left = list(stretches)
    for other in others:
        left = [rest for each in left for rest in _without(each, other.first, other.last)]
    return left


def _without(stretch: Stretch, first: date | None, last: date | None) -> Iterator[Stretch]:
    if not (stretch.first and stretch.last):
        yield from [stretch] * bool(first or last)
        return
    if first and stretch.first < first:
        yield replace(stretch, last=min(stretch.last, first - _DAY))
    if last and last < stretch.last:
        yield replace(stretch, first=max(stretch.first, last + _DAY))


def _strike(state: State, names: Collection[str], first: date | None, last: date | None) -> None:
    def change(codes: Codes) -> Codes:
        tables = {
            name: replace(table, older=tuple(_outside(table.older, [Stretch("", first, last)])))
            for name, table in codes.tables.items()
            if name in names
        }
        return replace(codes, tables=codes.tables | tables)

    state.backfills.update_codes(change)


def recomputed(state: State, name: str, days: Days) -> None:
    first = day_at(days.start - TICK, days.zone) + _DAY
    last = days.end and day_at(days.end, days.zone) - _DAY
    if not last or first <= last:
        _strike(state, [name], first if first.year > 1 else None, last)


def accept(
    backend: Backend,
    manifest: Manifest,
    names: Collection[str],
    first: date | None,
    last: date | None,
) -> list[str]:
    """Return the tables of which some rows no longer count as older."""
    if first and last and last < first:
        raise SqlxflowError(f"--to {last} is before --from {first}.")
    backend.take_over()
    observe_locally(backend, manifest)
    before = backend.state.backfills.codes().tables
    _strike(backend.state, names, first, last)
    after = backend.state.backfills.codes().tables
    return [name for name in before if before[name] != after[name]]


def listed(
    backend: Backend,
    codes: Codes,
    code: Manifest | None = None,
    names: Collection[str] | None = None,
) -> list[OlderRows]:
    """`code` is what a run would use now, where the caller has that."""
    found = []
    for name, table in sorted(codes.tables.items()):
        if not table.older or (names is not None and name not in names):
            continue
        ranges = merged((s.first, s.last) for s in table.older if s.first and s.last)
        # A deployed runner's release has its flags already.
        picked = ("--actions", name, *(() if backend.place.on == "cloud" else table.flags))
        command = []
        if ranges and all(each.first for each in table.older):
            command = ["backfill", "--from", str(ranges[0][0]), "--to", str(ranges[-1][1]), *picked]
            command.append("--include-dependents")
        elif _refresh_is_whole(backend, name, code):
            command = ["run", "--full-refresh", *picked]
        recompute = backend.command(*command) if command else ""
        accepting = backend.command("backfill", "--accept", *picked)
        found.append(OlderRows(name, [in_words(*each) for each in ranges], recompute, accepting))
    return found


def _refresh_is_whole(backend: Backend, name: str, code: Manifest | None) -> bool:
    """With a windowed first build, a full refresh would leave only one window's rows."""
    from sqlxflow.facts.time.windows import rebuilds_whole

    manifests = backend.state.manifests
    with suppress(SqlxflowError):
        if code is None and backend.place.on == "cloud":
            code = manifests.release()
        last = (manifests.load(each.manifest, run) for run, each in by_lock(backend.state, name))
        if (code := code or next(last, None)) and name in code.actions:
            return rebuilds_whole(facts_of(code), name)
    return False
