"""How far an earlier try of the same backfill got, and whether its work still stands."""

import secrets
from collections.abc import Iterator
from typing import NamedTuple

from sqlxflow.compiler.manifest import Target
from sqlxflow.control.backfill.passes import Pass, Plan
from sqlxflow.control.backfill.windows import Slice
from sqlxflow.control.replanning import successor
from sqlxflow.facts.digests import code_of
from sqlxflow.messages import digest
from sqlxflow.ports import Lookup
from sqlxflow.scheduler.skipping.inputs import look_up
from sqlxflow.state.backfill_records import Checkpoint
from sqlxflow.state.repository import State

_ALL = "all"


class Standing(NamedTuple):
    # The number of windows that need no run.
    finished: int = 0
    # The number of windows whose rows, if they have any, an unfinished try of this backfill wrote.
    begun: int = 0
    # The run of the next window, where only a retry of it is safe.
    to_retry: str = ""
    # Earlier work is done again, since something has changed.
    is_outdated: bool = False


class Checkpoints:
    """Saves how many windows of one pass are done, and reads that back to resume."""

    def __init__(self, state: State, plan: Plan, part: Pass) -> None:
        self._state, self._plan, self._part = state, plan, part
        request, self._code = plan.request, plan.code
        asked = (request.first, request.last, request.days, request.months)
        self._name = digest(asked, self._code.manifest.overrides, sorted(part.actions), length=24)
        self._inputs = ""

    def standing(self, upstream_changes: bool) -> Standing:
        """`upstream_changes` says that a pass before this one has windows to run."""
        saved, steps = self._state.backfills.checkpoint(self._name), self._part.steps
        if saved is None or self._plan.request.again:
            return Standing()
        done = sum(_mark(step) <= saved.done for step in steps)
        self.read_inputs()
        holds = saved.proof == self._proof() and not upstream_changes
        if done == len(steps):
            return Standing(done * holds, is_outdated=not holds)
        if all(each.is_idempotent for each in self._part.members):
            return Standing(done * holds, done + 1, is_outdated=bool(done) and not holds)
        # What such a table has appended cannot be taken back, whatever has changed since.
        if graph := self._state.find_graph(saved.run):
            # `retry --replan` may have finished the window in a run of its own.
            graph = successor(self._state, graph)
            outcome = self._state.log(graph).outcome
            if not outcome or outcome.status != "succeeded":
                return Standing(done, done + 1, graph.run.id)
        done += bool(graph or (saved.run and self._state.removal.was_removed(saved.run)))
        return Standing(done, done + 1)

    def read_inputs(self) -> None:
        """Before the first run, so that a change during the runs is seen next time."""
        built = {self._code.manifest.actions[name].target for name in self._part.actions}
        self._inputs = self._versions(set(self._read()) - built - set(self._written()))

    def save(self, finished: int, run: str = "") -> None:
        steps = self._part.steps
        done = _mark(steps[finished - 1]) if finished else ""
        self._state.backfills.set_checkpoint(self._name, Checkpoint(done, self._proof(), run))

    def _proof(self) -> str:
        code = self._code
        manifest = code.at_another_time
        actions = (manifest.actions.get(name) for name in self._part.actions)
        codes = [action and code_of(manifest, action) for action in actions]
        return digest(codes, manifest.vars, self._inputs, self._versions(set(self._written())))

    def _written(self) -> Iterator[Target]:
        for action in (each.action for each in self._part.members):
            if action.leaves_table and action.kind != "assertion":
                yield action.target
            yield from self._code.facts.written(action.name)

    def _read(self) -> Iterator[Target]:
        facts, actions = self._code.facts, self._code.manifest.actions
        for name in self._part.actions:
            views = (each for each in facts.inputs(name) if facts.is_view(each))
            for reader in (name, *views):
                yield from facts.of(actions[reader]).reads

    def _versions(self, targets: set[Target]) -> str:
        """What may change unseen, such as another project's view, gives a new text each time."""
        actions, ordered = self._code.manifest.actions, sorted(targets)
        found = look_up(self._plan.warehouse, [Lookup(target, "input") for target in ordered])
        tokens = []
        for target, version in zip(ordered, found, strict=True):
            is_ours = str(target) in actions and actions[str(target)].kind != "declaration"
            if version and (version.doubt or (version.definition and not is_ours)):
                return secrets.token_hex(8)
            tokens.append(version and (version.definition or version.token))
        return digest(tokens)


def _mark(step: Slice) -> str:
    """Name a window by its end: the start of the first may move once its rows are loaded."""
    return step.days.end.isoformat() if step.days and step.days.end else _ALL
