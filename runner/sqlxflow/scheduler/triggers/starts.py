"""A start by hand: a run at once, or a place in its workflow's queue."""

import re

from msgspec.structs import replace

from sqlxflow.compiler.errors import SqlxflowError, suggestion
from sqlxflow.compiler.manifest import Manifest
from sqlxflow.messages import Rejected, Start, digest
from sqlxflow.moments import read_moment
from sqlxflow.ports import Delivery
from sqlxflow.scheduler import runs
from sqlxflow.scheduler.context import Context
from sqlxflow.scheduler.triggers import workflow_queue
from sqlxflow.scheduler.triggers.requests import as_id, as_trigger, repeat_note, stamp, successor_id
from sqlxflow.selection import find_workflow, selection_of, workflow_selection
from sqlxflow.state.queues import queue_name
from sqlxflow.state.records import Reply, Request

LONGEST_REASON = 200
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_ENDS_SQL_TEXT = re.compile("['\"`\\\\;\n\r\v\f\0\x85\u2028\u2029]")


def start(context: Context, message: Start, delivery: Delivery) -> Reply:
    manifests = context.state.manifests
    manifest = manifests.load(message.manifest or manifests.released())
    if len(message.reason) > LONGEST_REASON:
        raise Rejected(f'A "reason" has at most {LONGEST_REASON} characters.')
    request = Request(
        run=_run_id(message.id, delivery),
        trigger=", ".join(filter(None, (message.reason, "started by hand"))),
        time=_moment(manifest, message, delivery.published_at),
        selection=selection_of(message),
        vars=_checked_vars(manifest, message),
        manifest=message.manifest,
        skip_unchanged=message.skip_unchanged,
        days=message.days,
    )
    if message.finishes:
        request = _finishing(context, request, message)
    if not message.workflow:
        known = context.state.find_graph(request.run)
        note = f"This start is a duplicate: its run, {request.run}, had already happened."
        if not known and context.state.removal.was_removed(request.run):
            return Reply(note=note)
        runs.start(context, request, message.named)
        return Reply(run=request.run, note=note if known else "")
    name, workflow = message.workflow, find_workflow(manifest, message.workflow)
    request = replace(
        request,
        run=f"{as_id(name, 60)}-{request.run}",
        trigger=f"{name}, {request.trigger}",
        workflow=name,
        selection=workflow_selection(workflow, message),
        # Whoever names a manifest has compiled it with the vars that they want.
        vars=request.vars if message.manifest else workflow.vars | request.vars,
    )
    trigger = as_trigger(workflow, request, ("start", request.run), at=delivery.published_at)
    queues = context.state.queues
    is_new = not queues.is_waiting(trigger.id)
    note = repeat_note(context.state, trigger.id, "This start")
    # Kept for later, it would surprise whoever resumes the workflow.
    if is_new and not note and queues.paused_since(queue_name(name)) is not None:
        raise Rejected(f"The workflow {name} is paused. Resume it first, or select its actions.")
    return Reply(triggers=(workflow_queue.enqueue(context, workflow, trigger),), note=note)


def _finishing(context: Context, request: Request, message: Start) -> Request:
    """Like a retry, it takes no place in the workflow's queue."""
    # With no manifest of its own, it could run any action under the workflow's account.
    if message.workflow or message.id or not message.manifest:
        raise Rejected('"finishes" needs a "manifest", and takes no "workflow" and no "id".')
    earlier = context.state.graph(message.finishes).run
    trigger = f"the rest of run {earlier.id}, {request.trigger}"
    request = replace(request, run=successor_id(earlier), trigger=trigger)
    if message.as_of:
        return replace(request, workflow=earlier.workflow)
    same = ("workflow", "time", "scheduled", "fills")
    return replace(request, **{field: getattr(earlier, field) for field in same})


def _moment(manifest: Manifest, message: Start, published_at: float) -> float:
    if not message.as_of:
        return published_at
    zone = find_workflow(manifest, message.workflow).time_zone if message.workflow else "UTC"
    try:
        return read_moment(message.as_of, zone, published_at).timestamp()
    except SqlxflowError as error:
        raise Rejected(str(error)) from None


def _run_id(given: str, delivery: Delivery) -> str:
    if not given:
        return f"{stamp(delivery.published_at)}-{digest(delivery.message_id, length=8)}"
    return as_id(given, 80)


def _checked_vars(manifest: Manifest, message: Start) -> dict[str, str]:
    """Vars are pasted into SQL, and whoever can publish a message may not write SQL."""
    values = {name: str(value) for name, value in message.vars.items()}
    for name, value in values.items():
        if name not in manifest.vars:
            hint = suggestion(name, manifest.vars)
            raise Rejected(f'The project declares no var "{name}".{hint}')
        if _ENDS_SQL_TEXT.search(value):
            raise Rejected(
                f'The var "{name}" may not hold a quote, backtick, backslash, semicolon or '
                "line break."
            )
        if _NUMBER.fullmatch(manifest.vars[name]) and not _NUMBER.fullmatch(value):
            raise Rejected(f'The var "{name}" must be a number, as its default is.')
    return values
