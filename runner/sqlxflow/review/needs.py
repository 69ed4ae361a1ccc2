"""Why a table that the project does not seem to define may still be needed."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from sqlxflow.compiler.manifest import Manifest, Target
from sqlxflow.compiler.project import recompile
from sqlxflow.facts.project import facts_of
from sqlxflow.review.builds import Built


class Needs:
    """Vars and the clock can name tables, so the code is compiled as each of its runs would."""

    def __init__(self, manifests: Sequence[Manifest]) -> None:
        self._manifests, self._now = manifests, time.time()
        self._compiled: dict[object, Manifest] = {}

    def reason(self, target: Target, write: Built | None) -> str:
        """Say why a table must stay, or nothing. `write` is the last that a stored run made."""
        for whose, code in self._variants(write):
            if code.errors:
                return f"the project does not compile{whose}, and so may still build it"
            if facts_of(code).builders(target):
                return f"the project still builds it{whose}"
        name = str(target.in_project(self._manifests[0].project)).lower()
        for read, reader in self._reads.items():
            if name.startswith(read[:-1]) if read.endswith("*") else name == read:
                return f"{reader} reads it"
        return ""

    @cached_property
    def _reads(self) -> dict[str, str]:
        """A disabled action counts, since it may be enabled again."""
        return {
            str(target).lower(): action.name
            for code in (*self._manifests, *(code for _, code in self._variants(None)))
            for action in code.actions.values()
            for target, use in facts_of(code).of(action).named
            if use in ("read", "call")
        }

    def _variants(self, write: Built | None) -> Iterator[tuple[str, Manifest]]:
        for manifest in self._manifests:
            for name, workflow in manifest.settings.workflows.items():
                if workflow.vars:
                    given = manifest.overrides.vars | workflow.vars
                    yield f' for the workflow "{name}"', self._with(manifest, given, self._now)
            if write and (write.manifest.overrides.vars or manifest.reads_clock):
                code = self._with(manifest, write.manifest.overrides.vars, write.moment)
                yield " with the vars and the time of its last run", code

    def _with(self, manifest: Manifest, given: Mapping[str, str], moment: float) -> Manifest:
        key = id(manifest), frozenset(given.items()), manifest.reads_clock and moment
        if key not in self._compiled:
            overrides = replace(manifest.overrides, vars=dict(given))
            self._compiled[key] = recompile(manifest, overrides, moment)
        return self._compiled[key]
