"""`--changed` and `--defer`: a selection that is held against production."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sqlxflow import selection
from sqlxflow.compiler.cycles import inverse, reachable
from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Manifest
from sqlxflow.compiler.settings import Selection
from sqlxflow.control.backends import Backend
from sqlxflow.control.building import flags_of
from sqlxflow.control.options import Compiling, Picks
from sqlxflow.control.production import Production, beside
from sqlxflow.control.wording import counted
from sqlxflow.days import Days
from sqlxflow.facts.project import facts_of
from sqlxflow.ports import PermanentError, Warehouse
from sqlxflow.review import trial_days
from sqlxflow.review.clones import Clones, TableStart, as_started
from sqlxflow.review.deferral import Deferral
from sqlxflow.review.sides import Sides
from sqlxflow.scheduler.ordering import gates, rechecks
from sqlxflow.selection import some_of
from sqlxflow.state.repository import State

if TYPE_CHECKING:
    from sqlxflow.control.backfill.trials import Trial

_STALE = "something upstream has changed since it was last built"


class Comparing:
    """Chooses the actions, for a run or for `diff`."""

    def __init__(
        self,
        backend: Backend,
        manifest: Manifest,
        picks: Picks,
        compiling: Compiling,
        picked: Selection,
        asker: str = "--defer",
    ) -> None:
        self.backend, self.manifest, self.picked, self._picks = backend, manifest, picked, picks
        self.sides: Sides | None = None
        if picks.defer_to == "":
            raise SqlxflowError("--defer-to is empty. Give it an environment of sqlxflow.yaml.")
        if picks.defers:
            found = beside(backend, manifest, compiling, picks.defer_to or "", asker)
            self.sides, self.production = found
        else:
            self.production = Production(backend, backend.place.env, manifest)
        # What is out of date even if nothing was selected, and what there is no way to compare.
        self._behind: list[str] = []
        self._incomparable: list[str] = []
        # The gates that run although neither they nor their tables were chosen.
        self._due: set[str] = set()
        self.reasons = self._changed() if picks.changed else selection.select(manifest, picked)

    def _changed(self) -> dict[str, str]:
        manifest, picked = self.manifest, self.picked
        named = selection.select(manifest, Selection(actions=picked.actions, tags=picked.tags))
        if self.sides:
            changed = self._against_production(self.sides)
            # A table is not tried until its assertions have been.
            picked = replace(picked, with_assertions=True)
        else:
            changes = self.production.changes(with_stale=True, tables_first=False)
            changed = changes.reasons
            self._behind = [name for name in named if name in changes.stale]
            if picked.include_dependents:
                changed = dict.fromkeys(self._behind, _STALE) | changed
        seeds = {name: why for name, why in changed.items() if name in named}
        if self.sides:
            # Otherwise the later of two changes would be tried on production's rows.
            seeds |= dict.fromkeys(_between(self.sides, seeds), "lies between two changed actions")
        self.picked = replace(picked, actions=tuple(seeds), tags=())
        if not seeds:
            # Selecting no names would select the whole project. A wrong --exclude still raises.
            selection.excluded(manifest, picked.exclude)
            return {}
        chosen = selection.select(manifest, self.picked)
        return {name: seeds.get(name, why) for name, why in chosen.items()}

    def _against_production(self, sides: Sides) -> dict[str, str]:
        changes = self.production.changes(with_stale=False, tables_first=True)
        changed = {}
        for name, action in self.manifest.actions.items():
            other = sides.counterparts.get(name)
            if other is None:
                changed[name] = "not in production"
            elif other.name in changes.reasons:
                # With no run state, such an operation would be taken for changed every time.
                no_record = other.name in changes.unknown and self.backend.place.on != "local"
                if no_record and not action.leaves_table and not action.errors:
                    self._incomparable.append(name)
                else:
                    changed[name] = changes.reasons[other.name]
        return changed

    def notes(self) -> Iterator[str]:
        if not self._picks.changed:
            return
        if left := self._left_out():
            yield (
                f"--changed leaves out {counted(len(left), 'dependent')} of what has changed: "
                f"{some_of(left)}. --include-dependents builds them, now or in a later run."
            )
        if self._incomparable:
            yield (
                f"Nothing records what production last ran for {some_of(self._incomparable)}, "
                "so --changed leaves such operations out. To try one, select it without --changed."
            )
        try:
            deleted = self.production.deleted()
        except PermanentError:
            # An account that may not list a dataset can still build in it.
            return
        if deleted:
            flags = flags_of(self.production.manifest.overrides)
            later = "Once this change is merged, " * bool(self.sides)
            command = self.production.command("clean", "--orphans", *flags)
            yield (
                f"The project no longer defines {some_of(deleted)}. "
                f"{later}`{command}` lists what is left over."
            )

    def _left_out(self) -> list[str]:
        if self.picked.include_dependents:
            return []
        actions, unwanted = self.manifest.actions, self.picked.exclude
        ignored = self.reasons.keys() | selection.excluded(self.manifest, unwanted)
        changed = [name for name in self.reasons if name not in self._due]
        after = selection.downstream(self.manifest, [*changed, *self._behind])
        return [
            name
            for name in after
            if name not in ignored and not actions[name].disabled and not actions[name].check
        ]


def _between(sides: Sides, names: Collection[str]) -> list[str]:
    """Under production's names, where a table's plain name links two actions as a ref does."""
    if len(names) < 2:
        return []
    facts, review = facts_of(sides.production), sides.review.actions
    ours = {other.name: name for name, other in sides.counterparts.items()}
    parents = {name: set(action.dependencies) for name, action in review.items()}
    for name, found in parents.items():
        if other := sides.counterparts.get(name):
            found.update(ours[each] for each in facts.parents(other.name) if each in ours)
    upstream = set(reachable(names, parents.__getitem__))
    between = upstream.intersection(reachable(names, inverse(parents).__getitem__))
    return [name for name in review if name in between and name not in names]


class Review(Comparing):
    """Chooses the actions of a run, and has the code that it runs."""

    # What each clone recomputes, once `make_clones` or `preview` has been called.
    days: Mapping[str, Days] = {}

    def take_due_gates(self) -> None:
        """A deferred run reads production's rows, so a gate runs unless it has passed on those."""
        if not self.sides:
            return
        facts, picked = facts_of(self.manifest), self.picked
        seen = {*self.reasons, *selection.excluded(self.manifest, picked.exclude)}
        readers = [name for name in self.reasons if not self.manifest.actions[name].disabled]
        for reader in readers:
            for gate in (gate for gate in facts.gates(reader) if gate not in seen):
                seen.add(gate)
                if not self._has_passed(self.sides, gate):
                    self.reasons[gate] = (
                        f"{reader} waits for it, and it has not passed in production"
                    )
                    readers.append(gate)
                    self._due.add(gate)
                    # A flag such as --include-dependents must not go on from a gate.
                    self.picked = Selection(
                        actions=tuple(self.reasons),
                        exclude=picked.exclude,
                        full_refresh=picked.full_refresh,
                    )

    def _has_passed(self, sides: Sides, gate: str) -> bool:
        other = sides.counterparts.get(gate)
        if not other or gates.last_status(self.backend.state, gate) == "failed":
            return False
        code, name, warehouse = sides.production, other.name, self.backend.warehouse
        return any(
            rechecks.has_seen_the_rows(gates.last_verdict(state, name), warehouse, code, name)
            for state in self._states
            if gates.has_passed(state, code, name)
        )

    @cached_property
    def _states(self) -> list[State]:
        return list(self.production.states())

    @cached_property
    def _deferral(self) -> Deferral | None:
        return Deferral(self.sides, self.reasons) if self.sides else None

    @property
    def code(self) -> Manifest:
        return self._deferral.manifest if self._deferral else self.manifest

    def make_clones(self) -> Manifest:
        """Return the code to run, in which a clone may have the vars and the moment of its days."""
        assert self._deferral
        # A job that a dead process left may still be writing one of these tables.
        self.backend.stop_interrupted()
        starts, warehouse = self._starts(self._deferral), self.backend.warehouse
        trials = self._trials(starts)
        for start in starts:
            self._clones(self._deferral).prepare(start)
            days = self.days.get(name := start.action.name)
            if name in trials:
                trial_days.mark(warehouse, start.action, days)
            self.backend.listener.note(
                f"{name} {start.words}{f', and recomputes {days}' * bool(days)}."
            )
        return self._deferral.with_actions(each.action for each in trials.values() if each.action)

    def _trials(self, starts: list[TableStart]) -> dict[str, "Trial"]:
        if not (self.sides and (starts := [each for each in starts if each.has_rows])):
            return {}
        from sqlxflow.control.backfill.trials import trials

        changed = self.reasons if self._picks.changed else self._against_production(self.sides)
        found = trials(self.manifest, self.backend.warehouse, starts, changed)
        self.days = {name: each.days for name, each in found.items() if each.days}
        return found

    def preview(self) -> tuple[Warehouse, dict[str, TableStart]]:
        starts = self._starts(self._deferral) if self._deferral else []
        self._trials(starts)
        by_name = {start.action.name: start for start in starts}
        return as_started(self.backend.warehouse, starts), by_name

    def _starts(self, deferral: Deferral) -> list[TableStart]:
        self.production.make_readable(deferral.read)
        return list(self._clones(deferral).starts())

    def _clones(self, deferral: Deferral) -> Clones:
        return Clones(deferral, self.backend.warehouse, self.picked.full_refresh)
