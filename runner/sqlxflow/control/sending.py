"""Starting, retrying and cancelling runs: each publishes a message and follows what it starts."""

import secrets
import time
from contextlib import suppress

from msgspec.structs import replace

from sqlxflow import messages, selection
from sqlxflow.compiler.errors import ProjectError, SqlxflowError
from sqlxflow.compiler.manifest import Manifest
from sqlxflow.control import interrupts, older_code
from sqlxflow.control.backends import Backend
from sqlxflow.control.building import build, loading, seconds_of, warnings_of
from sqlxflow.control.choosing import choose, warn
from sqlxflow.control.clearance import approve_build
from sqlxflow.control.following import drain, follow, watch
from sqlxflow.control.options import Compiling, Picks, Running
from sqlxflow.control.places import require_backend
from sqlxflow.control.replanning import replan, successor
from sqlxflow.history.status import RunView
from sqlxflow.messages import (
    Arrived,
    Cancel,
    Event,
    Message,
    Pause,
    Rejected,
    Resume,
    Retry,
    RunAction,
    Start,
    Sweep,
    Tick,
)
from sqlxflow.scheduler import runs
from sqlxflow.scheduler.lateness import was_late
from sqlxflow.scheduler.triggers.controls import find_queued
from sqlxflow.scheduler.triggers.notifications import is_notification
from sqlxflow.scheduler.triggers.requests import stamp, successor_id

_ENGINES = {"local": ("duckdb", "sqlglot"), "bigquery": ("google.cloud.bigquery",)}


def run(backend: Backend, picks: Picks, compiling: Compiling) -> list[RunView]:
    """Run a selection, and return the runs that this led to, once they have ended."""
    require_backend(backend.place)
    limit = compiling.execution_timeout if isinstance(compiling, Running) else ""
    if not limit:
        return _run(backend, picks, compiling)
    overdue = f"The run took longer than --execution-timeout {limit}"
    with interrupts.within(seconds_of("--execution-timeout", limit)):
        try:
            views = _run(backend, picks, compiling)
        except KeyboardInterrupt:
            if interrupts.is_overdue():
                raise SqlxflowError(f"{overdue}, and nothing was started.") from None
            raise
        if interrupts.is_overdue() and any(view.status == "cancelled" for view in views):
            backend.listener.say(f"{overdue}, and was cancelled.")
        return views


def _run(backend: Backend, picks: Picks, compiling: Compiling) -> list[RunView]:
    with loading(*_ENGINES.get(str(backend.place.on), ())):
        choice = choose(backend, picks, compiling)
    warn(backend, choice)
    if picks.changed and not choice.reasons:
        backend.listener.say("Nothing has changed.")
        return []
    backend.take_over()
    interrupts.check()
    run_id = f"{stamp(time.time())}-{secrets.token_hex(3)}"
    return carry_out(backend, choice.start(backend, run_id))


def read_message(data: bytes) -> Message | bytes:
    body = messages.json_object(data)
    # Google's own shapes have no "type", and go as they are.
    return data if is_notification(body) else messages.parse(body)


def deliver(backend: Backend, message: Message | bytes) -> list[RunView]:
    if builds := isinstance(message, bytes | Start | Tick | Arrived | Resume | Retry | RunAction):
        require_backend(backend.place)
    backend.note_any_doubt()
    if _needs_release(message):
        release_folder(backend)
    backend.take_over()
    if builds or isinstance(message, Sweep):
        _approve_build(backend, message)
    return carry_out(backend, message)


def _approve_build(backend: Backend, message: Message | bytes) -> None:
    """Approve all that a message may build. In the cloud, `publish` has done so for the release."""
    manifests, code = backend.state.manifests, backend.manifest
    if backend.place.on == "cloud":
        return
    if isinstance(message, Retry | RunAction):
        graph = backend.graph(message.run)
        # The scheduler tells of a manifest that is lost.
        with suppress(Rejected):
            first = manifests.load(graph.run.manifest, graph.run.id)
            if code and not first.deferred and code.overrides != first.overrides:
                code = build(backend.place, Compiling(), first.overrides)
            code = first if first.deferred else code or first
            approve_build(backend, code, code.actions.keys() & graph.actions)
    elif code := code or manifests.find_release():
        if isinstance(message, Start) and message.manifest:
            code = manifests.load(message.manifest)
        approve_build(backend, code, _reach(code, message))


def _reach(manifest: Manifest, message: Message | bytes) -> set[str]:
    """The actions that a message may lead to. The scheduler tells of names that match nothing."""
    workflows, named = manifest.settings.workflows, getattr(message, "workflow", "")
    reached = [each for name, each in workflows.items() if name == named or each.after or not named]
    selections = [message] if isinstance(message, Start) and not named else reached
    found: set[str] = set()
    for each in selections:
        with suppress(Rejected):
            found.update(selection.select(manifest, each))
    return found


def _needs_release(message: Message | bytes) -> bool:
    if isinstance(message, Cancel):
        return not message.run
    names_workflow = isinstance(message, bytes | Tick | Arrived | Start | Pause | Resume)
    return names_workflow or getattr(message, "latest", False)


def has_last_succeeded(backend: Backend, message: Retry) -> bool:
    """Whoever retries `last` then probably means an earlier run."""
    graph = next(backend.state.history(), None) if message.run == "last" else None
    outcome = backend.state.log(graph).outcome if graph else None
    return outcome is not None and outcome.status == "succeeded"


def retry(backend: Backend, message: Retry, replans: bool = False) -> list[RunView]:
    if not replans:
        return deliver(backend, message)
    if message.action:
        raise SqlxflowError("--replan takes all that is left of a run, so name no action.")
    require_backend(backend.place)
    release_folder(backend)
    graph = successor(backend.state, backend.graph(message.run))
    run_id, say = graph.run.id, backend.listener.say
    found = replan(backend.state, graph, replace(message, run=run_id, latest=True))
    if found is None:
        say(f"Today's code builds nothing that run {run_id} left unfinished.")
        return []
    _approve_build(backend, found)
    if isinstance(found, Start):
        backend.manifest = backend.state.manifests.load(found.manifest)
        say(f"Today's graph differs, so a new run takes over what run {run_id} left.")
    return carry_out(backend, found)


def cancel(backend: Backend, run_id: str) -> list[RunView]:
    """Return the run once it has ended, or nothing if it was only queued."""
    backend.note_any_doubt()
    if _is_queued(backend, run_id):
        return deliver(backend, Cancel(run_id))
    graph = backend.graph(run_id)
    if backend.state.log(graph).outcome:
        backend.listener.say("The run had already finished.")
    elif backend.place.on != "cloud" and backend.is_attended():
        # The process that runs it has the only queue, and watches the run's log.
        runs.log_cancel(backend.state, graph, secrets.token_hex(8), time.time())
        watch(backend, graph, time.time())
    else:
        deliver(backend, Cancel(graph.run.id))
    return [backend.view(graph)]


def _is_queued(backend: Backend, run_id: str) -> bool:
    return not backend.state.find_graph(run_id) and bool(find_queued(backend.state, run_id))


def release_folder(backend: Backend) -> None:
    if backend.place.on != "cloud":
        backend.manifest = backend.release()
        backend.listener.diagnose(warnings_of(backend.manifest))
        backend.take_over()
        older_code.observe(backend, backend.manifest)
        backend.state.manifests.publish(backend.manifest)
        backend.has_released = True


def _release_for_queues(backend: Backend, workflow: str, always: bool) -> None:
    """What is queued, or follows this workflow, must not run code that the folder no longer has."""
    if backend.place.on == "cloud" or backend.has_released:
        return
    # A retry must work while the project is broken.
    with suppress(ProjectError):
        if always or backend.state.queues.names() or (workflow and _is_followed(backend, workflow)):
            backend.state.manifests.publish(backend.release())


def _is_followed(backend: Backend, name: str) -> bool:
    known = [backend.folder_settings()]
    if released := backend.state.manifests.find_release():
        known.append(released.settings)
    return any(name in found.after for settings in known for found in settings.workflows.values())


def carry_out(backend: Backend, message: Message | bytes) -> list[RunView]:
    """Publish a message, and return the runs that it led to, once they have ended."""
    since, named, workflow = time.time(), "", getattr(message, "workflow", "")
    if isinstance(message, Start):
        named = message.id
        if earlier := backend.state.find_graph(message.finishes):
            named, workflow = successor_id(earlier.run), earlier.run.workflow
    if isinstance(message, Retry | RunAction) or (
        isinstance(message, Cancel) and message.run and not _is_queued(backend, message.run)
    ):
        graph = backend.graph(message.run)
        named, workflow = graph.run.id, graph.run.workflow
        message = replace(message, run=named)
        if graph.run.manifest:
            backend.manifest = backend.state.manifests.load(graph.run.manifest, named)
    _release_for_queues(backend, workflow, always=message == Sweep())
    if isinstance(message, Sweep | Event):
        backend.send(message)
        drain(backend)
        backend.listener.say("Sent.")
        for name in _late(backend) if message == Sweep() else ():
            backend.listener.say(
                f"warning: {name} is late. `{backend.command('status')}` says more."
            )
        return []
    if isinstance(message, Pause | Cancel):
        # First, since the end of an interrupted run would start what is queued behind it.
        sent = backend.send(message)
        backend.stop_interrupted(spared=named)
    else:
        backend.stop_interrupted(spared=named)
        sent = backend.send(message)
    return [backend.view(graph) for graph in follow(backend, sent, since)]


def _late(backend: Backend) -> list[str]:
    """Away from the cloud, nobody else hears of the event."""
    release = None if backend.place.on == "cloud" else backend.state.manifests.find_release()
    workflows = release.settings.workflows if release else {}
    return [
        name
        for name, workflow in workflows.items()
        if workflow.expect_by and was_late(backend.state, workflows, name, time.time(), release)
    ]
