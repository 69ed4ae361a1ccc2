"""Checking each table that has a `freshness` setting."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Literal

from msgspec import Struct

from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.compiler.names import Names
from sqlxflow.compiler.settings import Freshness
from sqlxflow.control.backends import Backend
from sqlxflow.control.choosing import code_for
from sqlxflow.control.options import Compiling, Picks
from sqlxflow.freshness import age_of
from sqlxflow.ports import JobOptions, PermanentError, Warehouse
from sqlxflow.scheduler.skipping.last_results import confirmed_at
from sqlxflow.state.repository import State


class TableAge(Struct):
    name: str
    status: Literal["fresh", "stale", "unknown"]
    column: str
    within_seconds: int
    newest: float | None = None
    # Whether `newest` is when a run found the table up to date, and skipped it.
    confirmed: bool = False
    # Of a stale table: the latest row that is dated in the future.
    future: float | None = None
    error: str | None = None


def findings(
    backend: Backend, compiling: Compiling, words: Iterable[str], now: float
) -> list[TableAge]:
    """With no `words`, check them all."""
    manifest = backend.manifest = code_for(backend, Picks(), compiling)
    names = Names(manifest)
    chosen = {name for word in words for name in names.matching(word)}
    rules = {
        name: settings.freshness
        for name, settings in manifest.action_settings.items()
        if settings.freshness and (name in chosen or not chosen)
        if _is_table(manifest.actions[name])
    }
    # The local warehouse takes a lock as it opens, which belongs to the thread that opens it.
    check = partial(_check, backend.state, backend.warehouse, manifest, now)
    with ThreadPoolExecutor(1 if backend.place.on == "local" else 8) as pool:
        return list(pool.map(check, rules, rules.values()))


def _is_table(action: Action) -> bool:
    is_table = action.kind not in ("assertion", "operations") or action.has_output
    return is_table and not action.disabled


def _check(
    state: State, warehouse: Warehouse, manifest: Manifest, now: float, name: str, rule: Freshness
) -> TableAge:
    action = manifest.actions[name]
    found = TableAge(name, "unknown", rule.column, rule.within_seconds)
    options = JobOptions(max_bytes_billed=manifest.settings_for(action).max_bytes_billed)
    try:
        age = age_of(warehouse, action.target, rule, now, options)
    except PermanentError as error:
        found.error = str(error)
        return found
    fresh, found.newest, found.future = age
    is_built = not rule.column and action.kind != "declaration"
    if is_built and (confirmed := confirmed_at(state, name)) > (age.newest or 0):
        found.newest, found.confirmed = confirmed, True
        fresh = confirmed >= now - rule.within_seconds
    found.status = "fresh" if fresh else "stale"
    return found
