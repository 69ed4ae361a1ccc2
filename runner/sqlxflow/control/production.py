"""The side that a change is held against: its code, its run state and its tables."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property, partial

from msgspec import structs

from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Manifest, Target
from sqlxflow.control.backends import Backend, CloudBackend, InProcessBackend
from sqlxflow.control.building import build, compiled_as
from sqlxflow.control.options import Compiling, On
from sqlxflow.control.places import environment_of
from sqlxflow.review import builds, cleaning
from sqlxflow.review.builds import last_writes
from sqlxflow.review.changes import RELEASED, Changes, changes
from sqlxflow.review.sides import (
    NAMING_FLAGS,
    Sides,
    production_overrides,
    refuse_environments_names,
)
from sqlxflow.selection import is_runnable
from sqlxflow.state.repository import State


class Production:
    """`manifest` is the folder's code as `environment` builds it. It closes with the backend."""

    def __init__(self, backend: Backend, environment: str, manifest: Manifest) -> None:
        self._backend, self.manifest = backend, manifest
        self._place = replace(backend.place, env=environment)

    def command(self, *words: str) -> str:
        """Write a command that acts on its tables."""
        is_deployed = self._place.on == "cloud"
        return ((is_deployed and self._cloud) or self._here).command(*words)

    def changes(self, *, with_stale: bool, tables_first: bool) -> Changes:
        manifest, actions = self.manifest, [*filter(is_runnable, self.manifest.actions.values())]
        if self.release:
            return changes(manifest, builds.by_release(self.release), RELEASED)
        by_runs = changes(manifest, builds.by_runs(self._here.state, actions, with_stale))
        if self._place.on == "local" or not (tables_first or by_runs.unknown):
            return by_runs
        by_labels = changes(manifest, builds.by_labels(self._backend.warehouse, actions))
        return by_labels.before(by_runs) if tables_first else by_runs.before(by_labels)

    def deleted(self) -> list[str]:
        """The tables that it has, and that the code no longer defines."""
        defined = self.manifest.actions
        if self.release:
            released = self.release.actions.values()
            return [a.name for a in released if a.leaves_table and a.name not in defined]
        warehouse_of = self._backend
        if self._place.on == "local":
            if not last_writes(self._here.state, self.manifest, lambda name: name not in defined):
                return []
            warehouse_of = self._here
        found = cleaning.orphans(
            warehouse_of.warehouse, self.states(), self.manifest, self.manifest
        )
        return list(map(str, found.tables))

    def codes(self, names: Collection[str]) -> dict[str, Manifest]:
        """The code that built each table, where that is known."""
        if self.release:
            return {name: self.release for name in names if name in self.release.actions}
        writes = last_writes(self._here.state, self.manifest, names.__contains__)
        return {name: write.manifest for name, write in writes.items()}

    def states(self) -> Iterator[State]:
        """The stores that record runs on its tables."""
        if self._place.on != "cloud" or not self._cloud:
            yield self._here.state
        if self._cloud:
            yield self._cloud.state

    def make_readable(self, targets: Collection[Target]) -> None:
        if self._place.on != "local" or self._here is self._backend:
            return
        warehouse = self._backend.local_warehouse
        # Closed first, in case it is open: one process cannot hold a file twice.
        self._here.close()
        with InProcessBackend(self._place, self._backend.listener) as other:
            other.take_over()
            warehouse.copy_from(other.database, targets)

    @cached_property
    def _here(self) -> Backend:
        """The backend whose state is on this machine."""
        return self._opened("local" if self._place.on == "local" else "bigquery")

    @cached_property
    def _cloud(self) -> Backend | None:
        deployed = self._place.on != "local" and environment_of(self._place).cloud
        return self._opened("cloud") if deployed else None

    @cached_property
    def release(self) -> Manifest | None:
        """As it would be with this command's suffixes, so that they change nothing."""
        if not self._cloud:
            return None
        released = self._cloud.release()
        overrides = structs.replace(self.manifest.overrides, vars=released.overrides.vars)
        return compiled_as(released, overrides)

    def _opened(self, on: On) -> Backend:
        place = replace(self._place, on=on)
        if place == self._backend.place:
            return self._backend
        kind = CloudBackend if on == "cloud" else InProcessBackend
        backend = self._backend.enter_context(kind(place, self._backend.listener))
        backend.manifest = self.manifest
        return backend


def beside(
    backend: Backend, review: Manifest, compiling: Compiling, defer_to: str, needs: str
) -> tuple[Sides, Production]:
    """Find the production that a review's tables stand beside. `needs` names who is asking."""
    place, given = backend.place, review.overrides
    name = defer_to or place.env
    environment = environment_of(replace(place, env=name))
    if name == place.env and not given.renames:
        raise SqlxflowError(
            f"{needs} needs names that are not production's. Add {NAMING_FLAGS}, "
            "or name another environment with --defer-to."
        )
    compiled = partial(build, place, compiling)
    refuse_environments_names(review, compiled)
    manifest = compiled(production_overrides(given, name, environment))
    return Sides(review, manifest), Production(backend, name, manifest)
