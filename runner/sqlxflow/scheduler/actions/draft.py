"""Writing the claim of an attempt whose turn has come: its script, and its job's id and limits."""

import sys
from typing import cast

from msgspec.structs import replace

from sqlxflow.causes.runs import WarehouseError
from sqlxflow.compiler.settings import ActionSettings
from sqlxflow.messages import Rejected
from sqlxflow.ports import JobMissing, JobOptions, PermanentError, Warehouse
from sqlxflow.scheduler.actions import probe
from sqlxflow.scheduler.actions.stale_reads import stale_reads
from sqlxflow.scheduler.actions.turn import Turn, cause_of
from sqlxflow.scheduler.gaps import guard
from sqlxflow.scheduler.ordering import rechecks
from sqlxflow.scheduler.skipping import is_on
from sqlxflow.script import prepare
from sqlxflow.script.clock import at_moment
from sqlxflow.script.script import Script
from sqlxflow.state.records import WARNING, Claim, Result


def draft(turn: Turn, continuation: int) -> Claim | Result:
    """Return the attempt's job, or its result if it is skipped or no script can be written."""
    settings = _settings(turn)
    try:
        return guard.left_alone(turn) or _claim(turn, settings, continuation)
    except (prepare.Unrunnable, PermanentError) as error:
        return turn.failed_at(*cause_of(error))
    except probe.ProbeBrokeDown as error:
        result, backoff = turn.failed_at(WarehouseError(str(error))), _backoff(turn, settings)
        if backoff is None or result.unsafe_to_retry:
            return result
        return replace(result, retry_at=result.finished_at + backoff)


def for_unclaimed_job(turn: Turn) -> Claim | None:
    """Return a claim for the attempt's job, if it has one although its claim was lost."""
    try:
        turn.context.warehouse.wait(turn.job(), 0)
    except (Rejected, JobMissing, PermanentError):
        return None
    # The script that it runs is not known, so whatever that commits is unsafe to repeat.
    script = Script(
        text=probe.TOMBSTONE,
        lines=(0,),
        effect="run",
        unrepeatable=((0, sys.maxsize),),
        notices=(f"{WARNING}Its claim was lost, so the table's metadata was not set.",),
    )
    return _of_script(
        turn, script, JobOptions(timeout_seconds=turn.manifest.settings.timeout_seconds)
    )


def _claim(turn: Turn, settings: ActionSettings, continuation: int) -> Claim | Result:
    context, manifest, action = turn.context, turn.manifest, turn.action
    options = JobOptions(
        labels=manifest.overrides.job_labels
        | {"sqlxflow_run": turn.run.id, "sqlxflow_action": action.target.name},
        timeout_seconds=settings.timeout_seconds,
        priority=settings.priority,
        max_bytes_billed=settings.max_bytes_billed,
    )
    proof, seen = None, rechecks.versions_seen(context.warehouse, manifest, action.name)
    if is_on(manifest, action.name, turn.run.workflow, turn.run.skip_unchanged):
        from sqlxflow.scheduler.skipping import attempts

        verdict = attempts.examine(turn)
        if (proof := verdict.proof) and not verdict.reason:
            skipped = attempts.skipped(turn, proof, _warnings(turn, options))
            return replace(skipped, versions_seen=seen)
    waited = continuation * context.wait_seconds
    warehouse = probe.Probing(context, turn.job(probe.SUFFIX), options, waited)
    pinned = at_moment(manifest, action.name, turn.run.time)
    script = prepare.prepare(
        pinned.actions[action.name],
        pinned,
        cast(Warehouse, warehouse),
        full_refresh=turn.run.full_refresh,
        label=turn.attempt.label,
        days=turn.run.days.get(action.name),
        named=action.name in turn.run.named,
        gates=rechecks.due(context.state, context.warehouse, manifest, turn.earlier_gates()),
    )
    notices = (*_warnings(turn, options), *script.notices)
    claim = _of_script(turn, replace(script, notices=notices), options)
    probed, backoff = probe.may_need(action), _backoff(turn, settings)
    return replace(claim, probed=probed, backoff=backoff, proof=proof, versions_seen=seen)


def _warnings(turn: Turn, options: JobOptions) -> list[str]:
    if not turn.manifest.action_settings:
        return []
    stale = stale_reads(turn.context, turn.attempt, turn.manifest, turn.inputs.footprint, options)
    return [f"{WARNING}{text}" for text in stale]


def _of_script(turn: Turn, script: Script, options: JobOptions) -> Claim:
    now = turn.context.clock.time()
    return Claim(
        at=now,
        manifest=turn.manifest_name,
        job=turn.job(),
        script=script,
        options=options,
        deadline=now + (options.timeout_seconds or 0),
        already_unsafe=turn.unsafe_to_retry,
    )


def _settings(turn: Turn) -> ActionSettings:
    """A workflow's limits stand in for the project's, but not for an action's own."""
    settings, project = turn.manifest.settings_for(turn.action), turn.manifest.settings
    limits = {
        key: limit
        for key in ("timeout_seconds", "max_bytes_billed", "priority")
        if (limit := getattr(project.workflows.get(turn.run.workflow), key, None))
        and getattr(settings, key) == getattr(project, key)
    }
    return replace(settings, **limits) if limits else settings


def _backoff(turn: Turn, settings: ActionSettings) -> float | None:
    tries = turn.attempt.number - turn.log.first_attempt(turn.attempt.action)
    pause: float = turn.context.grace_period * min(1, 2**tries / 16)
    return pause if tries < settings.retries else None
