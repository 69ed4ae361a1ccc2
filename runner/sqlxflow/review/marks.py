"""Labels that say which project built a table, and with what code.

`--on bigquery` keeps its run state on one machine, and a CI job keeps none. What `--changed` and
`clean` must know is therefore written on the tables themselves.
"""

import heapq
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from sqlxflow.compiler.manifest import Action, Manifest, Target
from sqlxflow.facts.digests import Build, build_of, code_of
from sqlxflow.messages import digest
from sqlxflow.metadata import MetadataPatch
from sqlxflow.ports import PermanentError, TransientError, Warehouse
from sqlxflow.scheduler.triggers.requests import BACKFILL

TABLE, PROJECT, BUILD = "sqlxflow_table", "sqlxflow_project", "sqlxflow_build"
# A label's value holds 63 characters.
_WITNESSES, _WITNESS_LENGTH = 6, 9


class Mark(NamedTuple):
    protected: bool
    witnesses: frozenset[str]
    # None if the last attempt failed.
    build: Build | None


def read_mark(target: Target, labels: Mapping[str, str]) -> Mark | None:
    """A copy or a clone has its original's labels, so a mark counts only on the table it names."""
    name, _, protected = labels.get(TABLE, "").partition("-")
    if name != digest(str(target)):
        return None
    code, _, version = labels.get(BUILD, "").partition("-")
    witnesses = frozenset(labels.get(PROJECT, "").split("-"))
    return Mark(bool(protected), witnesses, Build(code, version) if version else None)


def is_window(run: str, manifest: Manifest, action: Action) -> bool:
    """Tell whether a backfill loaded some days through vars, which is no change of the code."""
    loads = action.kind in ("incremental", "operations")
    return loads and run.startswith(BACKFILL) and bool(manifest.overrides.vars)


class Identity:
    """A project has no name, and two may share a dataset, but no two build the same table.

    So a mark holds digests of a few tables of its project, and is ours if we build any of them.
    The smallest digests are taken, since they seldom change as tables come and go.
    """

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    @cached_property
    def _digests(self) -> frozenset[str]:
        environment = self.manifest.overrides.environment
        return frozenset(
            digest(environment, name, length=_WITNESS_LENGTH)
            for name, action in self.manifest.actions.items()
            if action.leaves_table
        )

    def made(self, mark: Mark) -> bool:
        return not self._digests.isdisjoint(mark.witnesses)

    def labels(self, action: Action, build: Build | None) -> dict[str, str]:
        return {
            TABLE: digest(action.name) + "-protected" * action.protected,
            PROJECT: "-".join(heapq.nsmallest(_WITNESSES, self._digests)),
            BUILD: "-".join(build or ("unfinished",)),
        }


class Labeller:
    """Labels each table after its job, in threads of its own so that no action waits for it."""

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse, self._pool = warehouse, ThreadPoolExecutor(8)
        self._builds: dict[str, Future[Build | None]] = {}
        self._identity: Identity | None = None

    def close(self) -> None:
        self._pool.shutdown()

    def after_job(
        self, manifest: Manifest, action: Action, succeeded: bool, run: str
    ) -> Future[Build | None] | None:
        if not action.leaves_table:
            return None
        identity = self._identity
        if identity is None or identity.manifest is not manifest:
            identity = self._identity = Identity(manifest)
        # These entered the pool earlier, so waiting for them there cannot block it.
        parents = {p: self._builds[p] for p in action.dependencies if p in self._builds}
        self._builds[action.name] = self._pool.submit(
            self._mark, identity, action, succeeded, run, parents
        )
        return self._builds[action.name]

    def _mark(
        self,
        identity: Identity,
        action: Action,
        succeeded: bool,
        run: str,
        parents: Mapping[str, Future[Build | None]],
    ) -> Build | None:
        manifest, build = identity.manifest, None

        def parent(name: str) -> Build | None:
            if name in parents:
                return parents[name].result()
            return marked_build(self._warehouse, manifest.actions[name])

        # A table that misses its mark counts as changed and is never dropped, which loses nothing.
        with suppress(PermanentError, TransientError):
            if succeeded and is_window(run, manifest, action):
                build = marked_build(self._warehouse, action)
            elif succeeded:
                build = build_of(code_of(manifest, action), action, parent)
            patch = MetadataPatch(labels=identity.labels(action, build))
            self._warehouse.patch(action.target, patch)
        return build


def marked_build(warehouse: Warehouse, action: Action) -> Build | None:
    table = warehouse.describe(action.target) if action.leaves_table else None
    mark = read_mark(action.target, table.labels) if table else None
    return mark.build if mark else None
