"""`clean`: finding and dropping a review's tables, and those that the project no longer defines."""

import time

from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Manifest, Target
from sqlxflow.control.backends import Backend, InProcessBackend
from sqlxflow.control.building import build
from sqlxflow.control.options import Compiling
from sqlxflow.control.production import Production, beside
from sqlxflow.control.wording import counted
from sqlxflow.history import retention
from sqlxflow.ports import PermanentError
from sqlxflow.review import cleaning
from sqlxflow.review.cleaning import Cleanup
from sqlxflow.review.sides import NAMING_FLAGS
from sqlxflow.state.records import DAY


def droppable(backend: Backend, compiling: Compiling, orphans: bool) -> Cleanup:
    manifest = backend.manifest = build(backend.place, compiling)
    if not (orphans or manifest.overrides.renames):
        raise SqlxflowError(
            f"Say what to clean: --orphans, --runs DAYS, or a review's {NAMING_FLAGS}."
        )
    _require_whole(backend, manifest)
    # No run on this machine builds while its tables are listed and dropped.
    backend.take_over()
    if orphans:
        production = Production(backend, backend.place.env, manifest)
        spared = production.release or manifest
        return cleaning.orphans(backend.warehouse, production.states(), manifest, spared)
    sides, production = beside(backend, manifest, compiling, "", "clean")
    _require_whole(backend, sides.production)
    states = production.states()
    return cleaning.review_tables(backend.warehouse, states, manifest, sides.production)


def drop(backend: Backend, found: Cleanup) -> None:
    """Go on past what cannot be dropped, and raise at the end."""
    failures = []
    for target in (*found.tables, *found.datasets):
        # Without CASCADE, a dataset that has gained anything meanwhile stays.
        statement = found.tables.get(target) or f"DROP SCHEMA IF EXISTS {target.sql}"
        try:
            if target.name or not backend.warehouse.members(target):
                backend.warehouse.query(statement)
                backend.listener.say(f"dropped {shown(target)}")
        except PermanentError as error:
            failures.append(f"  {shown(target)} was not dropped: {error}")
    if failures:
        raise SqlxflowError("\n".join([f"{counted(len(failures), 'drop')} failed.", *failures]))


def old_runs(backend: Backend, days: int, remove: bool) -> retention.OldRuns:
    if not isinstance(backend, InProcessBackend):
        raise SqlxflowError("A deployed runner's runs expire after Terraform's keep_runs_days.")
    backend.take_over()
    now = time.time()
    old = retention.old_runs(backend.state, before=now - days * DAY)
    if remove:
        retention.remove(backend.state, old, now)
        backend.store.remove_empty_folders()
    return old


def shown(target: Target) -> str:
    return str(target) if target.name else f"the empty dataset {target}"


def _require_whole(backend: Backend, manifest: Manifest) -> None:
    """A file that does not compile may be the one that defines, declares or protects a table."""
    if manifest.errors:
        backend.listener.diagnose(manifest.errors)
        raise SqlxflowError("The project does not compile, so nothing is dropped.")
