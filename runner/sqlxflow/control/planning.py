"""What a run would do, with nothing changed: its scripts, and whether the warehouse takes them."""

import re
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from msgspec import Struct

from sqlxflow import selection
from sqlxflow.compiler.action_settings import described
from sqlxflow.compiler.manifest import Action
from sqlxflow.control import older_code, wording
from sqlxflow.control.backends import Backend
from sqlxflow.control.choosing import Choice, warn
from sqlxflow.control.clearance import refuse_plain_writes
from sqlxflow.control.places import require_backend
from sqlxflow.facts.project import facts_of
from sqlxflow.ports import PermanentError
from sqlxflow.scheduler.actions.turn import error_of
from sqlxflow.scheduler.ordering import gates, rechecks
from sqlxflow.scheduler.skipping import is_on
from sqlxflow.scheduler.skipping.forecast import Forecast
from sqlxflow.scheduler.skipping.verdicts import Occasion, shown
from sqlxflow.script import prepare
from sqlxflow.script.clock import at_moment
from sqlxflow.state.proofs import UNCHANGED

_AS_IT_WAS = "its code, its inputs and its table are as its last build left them"
_ABOUT_ROUTINES = re.compile("function|procedure|not found", re.IGNORECASE)


class PlannedAction(Struct):
    """One action of a plan, as `--json` prints it."""

    name: str
    file: str
    reason: str
    settings: str
    effect: str = "fail"
    # Where skipping is on: why it has to run, or why it does not.
    because: str = ""
    error: str | None = None
    notices: list[str] = []
    # What is done to its table before the run starts.
    before: list[str] = []
    script: str = ""


class Validation(Struct):
    """One action of a dry run."""

    name: str
    status: Literal["succeeded", "skipped", "failed"]
    # Its error, or why it cannot be checked yet.
    detail: str = ""
    # None where BigQuery withholds them, as under row access policies.
    bytes: int | None = 0


def with_due_gates(backend: Backend, choice: Choice) -> Choice:
    """Add the assertions that a run would take on as it opens."""
    manifest = choice.manifest
    left_out = selection.excluded(manifest, choice.selection.exclude)
    due = gates.due(backend.state, manifest, choice.reasons, left_out)
    return replace(choice, reasons=choice.reasons | due)


def plan(backend: Backend, choice: Choice) -> Iterator[PlannedAction]:
    manifest, full_refresh = choice.manifest, choice.selection.full_refresh
    if not (actions := _in_order(backend, choice)):
        return
    warehouse, starts = choice.preview(backend)
    moment, workflow = choice.moment, manifest.settings.workflows.get(choice.workflow)
    account = workflow.service_account if workflow else ""
    occasion = Occasion(moment, time.time(), account, full_refresh)
    forecast = Forecast(backend.state, warehouse, manifest, occasion)
    for action in actions:
        name = action.name
        step = PlannedAction(name, action.file, choice.reasons[name], described(manifest, action))
        days = choice.review.days.get(name) if choice.review else None
        if start := starts.get(name):
            step.before, step.notices = start.statements, [f"It {start.words}."]
        if is_on(manifest, name, choice.workflow, choice.skip_unchanged) and not action.errors:
            verdict = forecast.verdict(action)
            when = f" at {wording.moment(verdict.at)}" if verdict.at else ""
            step.because = verdict.reason + when
            if not verdict.reason:
                step.effect, step.because = UNCHANGED, _AS_IT_WAS
                if opaque := forecast.opaque:
                    step.because += f", unless {shown(manifest, opaque.target)} changes them"
                yield step
                continue
        forecast.will_run(action)
        try:
            if action.errors:
                raise prepare.Unrunnable(action.errors[0])
            pinned = at_moment(manifest, name, moment)
            script = prepare.prepare(
                pinned.actions[name],
                pinned,
                warehouse,
                full_refresh=full_refresh,
                named=name in choice.named,
                label="plan",
                days=days,
                gates=rechecks.due(backend.state, warehouse, manifest, _left_out(choice, name)),
            )
        except (prepare.Unrunnable, PermanentError) as error:
            step.error = str(
                action.errors[0] if action.errors else error_of(manifest, action, error)
            )
        else:
            step.effect, step.script = script.effect, script.text
            step.notices += script.notices
        yield step


def _left_out(choice: Choice, name: str) -> dict[str, bool]:
    stated = [] if choice.manifest.deferred else facts_of(choice.manifest).gates(name)
    return {gate: False for gate in stated if gate not in choice.reasons}


def older_rows(backend: Backend, choice: Choice) -> list[older_code.OlderRows]:
    """The selected tables that would still have rows of older code after the run."""
    if choice.manifest.deferred or choice.selection.full_refresh:
        return []
    is_released = backend.place.on == "cloud" and not choice.review
    codes = backend.state.backfills.codes()
    codes = codes if is_released else older_code.foresee(backend, choice.manifest, codes)
    return older_code.listed(backend, codes, choice.manifest, choice.reasons)


def dry_run(backend: Backend, choice: Choice) -> Iterator[Validation]:
    from sqlxflow.check.staleness import Staleness
    from sqlxflow.control.columns import failing_loads

    require_backend(backend.place)
    manifest, full_refresh = choice.manifest, choice.selection.full_refresh
    warehouse, _ = choice.preview(backend)
    staleness = Staleness(manifest, choice.reasons, warehouse, full_refresh)
    failing = {} if full_refresh else failing_loads(manifest, warehouse, choice.reasons)
    for action in _in_order(backend, choice):
        name = action.name
        if action.errors or name in failing:
            yield Validation(name, "failed", str(failing.get(name) or action.errors[0]))
        elif stale := staleness.of(action):
            yield Validation(
                name, "failed" if stale.error else "skipped", str(stale.error or stale.reason)
            )
        else:
            try:
                pinned = at_moment(manifest, name, choice.moment)
                read = prepare.dry_run(
                    pinned.actions[name],
                    pinned,
                    warehouse,
                    full_refresh=full_refresh,
                    named=name in choice.named,
                )
            except (prepare.Unrunnable, PermanentError) as error:
                if _ABOUT_ROUTINES.search(str(error)) and (excuse := staleness.excuse(action)):
                    yield Validation(name, "skipped", excuse)
                else:
                    yield Validation(name, "failed", str(error_of(manifest, action, error)))
            else:
                yield Validation(name, "succeeded", bytes=read)


def _in_order(backend: Backend, choice: Choice) -> list[Action]:
    warn(backend, choice)
    manifest = choice.manifest
    if not manifest.deferred:
        outcome = "a run would be refused"
        refuse_plain_writes(manifest, choice.reasons, outcome, lambda: backend.warehouse)
    return [manifest.actions[name] for name in selection.edges(manifest, choice.reasons)]
