"""A backfill from its request to its last run."""

import secrets
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from sqlxflow import selection
from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.control import interrupts, older_code
from sqlxflow.control.backends import Backend
from sqlxflow.control.backfill.code import DATE_VARS, Variants
from sqlxflow.control.backfill.passes import Pass, Plan
from sqlxflow.control.backfill.progress import Checkpoints, Standing
from sqlxflow.control.backfill.request import BackfillRequest
from sqlxflow.control.backfill.tables import Planned
from sqlxflow.control.backfill.windows import Slice
from sqlxflow.control.building import overrides_of
from sqlxflow.control.choosing import Choice, choose, warn
from sqlxflow.control.clearance import approve_build
from sqlxflow.control.options import Compiling, Picks
from sqlxflow.control.sending import carry_out, release_folder
from sqlxflow.days import Days
from sqlxflow.history.status import RunView
from sqlxflow.messages import Message, Retry, Start
from sqlxflow.scheduler.triggers.requests import BACKFILL


class BackfillRun(NamedTuple):
    """One run of a backfill."""

    part: Pass
    # Its place among the windows of its pass.
    number: int
    # How many windows the whole backfill has had, with this one.
    windows: int
    title: str
    standing: Standing

    @property
    def step(self) -> Slice:
        return self.part.steps[self.number]

    @property
    def is_finished(self) -> bool:
        return self.number < self.standing.finished


class Backfill:
    def __init__(
        self, backend: Backend, picks: Picks, compiling: Compiling, request: BackfillRequest
    ) -> None:
        """Plan it, and raise if it cannot be done. Nothing is changed."""
        self._backend = backend
        choice = _checked(backend, picks, compiling)
        warn(backend, choice)
        manifest = choice.manifest
        excluded = selection.excluded(manifest, choice.selection.exclude)
        code = Variants(manifest, datetime.now(UTC), backend.warehouse)
        self.plan = plan = Plan(code, request, backend.warehouse, choice.reasons, excluded)
        plan.check()
        self._progress: list[tuple[Pass, Checkpoints, Standing]] = []
        has_work = False
        for part in plan.passes():
            progress = Checkpoints(backend.state, plan, part)
            standing = progress.standing(has_work)
            has_work = has_work or standing.finished < len(part.steps)
            self._progress.append((part, progress, standing))
            for member in part.members if not request.force else ():
                self._refuse_held_days(member, standing)
        plan.check()

    @property
    def is_outdated(self) -> bool:
        return any(standing.is_outdated for _, _, standing in self._progress)

    def turns(self) -> Iterator[BackfillRun]:
        dated = [step for part, _, _ in self._progress for step in part.steps if step.days]
        count = 0
        for part, _, standing in self._progress:
            for number, step in enumerate(part.steps):
                count += bool(step.days)
                title = f"Window {count} of {len(dated)}, {_named(step.days)}"
                once = f"Once, {selection.some_of(part.actions, 3)}"
                yield BackfillRun(part, number, count, title if step.days else once, standing)

    def run(self, show: Callable[[RunView], None]) -> BackfillRun | None:
        """Return the window at which it stopped, if it did."""
        backend = self._backend
        approve_build(backend, self.plan.code.manifest, self.plan.planned)
        backend.take_over()
        older_code.observe_locally(backend, self.plan.code.manifest)
        progress_of = {id(part): progress for part, progress, _ in self._progress}
        for turn in self.turns():
            interrupts.check()
            backend.listener.say(turn.title + ": finished earlier" * turn.is_finished)
            if not turn.is_finished and not self._take(turn, progress_of[id(turn.part)], show):
                return turn
        return None

    def _take(
        self, turn: BackfillRun, progress: Checkpoints, show: Callable[[RunView], None]
    ) -> bool:
        backend, number, days = self._backend, turn.number, turn.step.days
        is_first = number == turn.standing.finished
        if is_first:
            progress.read_inputs()
        message: Message
        if run := turn.standing.to_retry * is_first:
            release_folder(backend)
            message = Retry(run, force=self.plan.request.force, latest=True)
        else:
            first = max(days.first, self.plan.request.first) if days else self.plan.request.first
            run = f"{BACKFILL}{first}-{secrets.token_hex(4)}"
            message = self._start(turn, run)
        progress.save(number, run)
        interrupts.check()
        view, *_ = carry_out(backend, message)
        succeeded = view.status == "succeeded"
        progress.save(number + succeeded, run * (not succeeded))
        for member in turn.part.members if succeeded else ():
            first_days, these = member.steps[0].days, member.steps[number].days
            if first_days and these:
                covered = replace(first_days, end=these.end)
                older_code.recomputed(backend.state, member.action.name, covered)
        show(view)
        return succeeded

    def _start(self, turn: BackfillRun, run: str) -> Start:
        """It names its manifest, so that a release in the meantime changes no later window."""
        code, step = self.plan.code, turn.step
        # The runner compiles again, with the run's moment, only if the run has vars.
        manifest = code.manifest if step.vars else code.compiled({}, step.moment)
        return Start(
            id=run,
            actions=tuple(turn.part.actions),
            manifest=self._backend.state.manifests.upload(manifest),
            vars={**dict(step.vars)},
            as_of=step.moment.isoformat() if step.moment else "",
            days=turn.part.days(turn.number),
            reason=f"backfill of {step.days}" if step.days else "part of a backfill",
        )

    def _refuse_held_days(self, planned: Planned, standing: Standing) -> None:
        name, todo = planned.action.name, planned.steps[max(standing.finished, standing.begun) :]
        stored = self.plan.stored(planned.action) if planned.must_be_new and todo else None
        first, last = (todo[0].days, todo[-1].days) if todo else (None, None)
        if not (stored and first and last):
            return
        if planned.extent:
            held = stored.days_within(planned.extent.dates, replace(first, end=last.end))
            way_on = "replace them" if first.column else "append all the same"
            if held:
                self.plan.refused[name] = (
                    f"only appends, and already has rows for {selection.some_of([*map(str, held)])}"
                    f". Leave those days out, give it a uniqueKey, or {way_on} with --force."
                )
        elif not standing.begun and stored.has_rows():
            self.plan.refused[name] = (
                "only appends, and does not store the date that its window cuts, so it may have "
                "these days already. Store that date, or append all the same with --force."
            )


def _checked(backend: Backend, picks: Picks, compiling: Compiling) -> Choice:
    if overrides_of(backend.place, compiling).vars.keys() & set(DATE_VARS):
        raise SqlxflowError("backfill sets start_date and end_date from --from and --to.")
    choice = choose(backend, picks, compiling)
    if choice.selection.full_refresh:
        raise SqlxflowError(
            "The workflow has full_refresh, which would leave only the last window."
        )
    return choice


def _named(days: Days | None) -> str:
    return f"{days.first} to {days.last}" if days and days.first == days.last else str(days)
