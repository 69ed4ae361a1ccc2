"""From a published message to the end of the runs that it starts."""

import threading
import time
from collections.abc import Iterable
from itertools import takewhile

from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.control import interrupts
from sqlxflow.control.backends import POLL_SECONDS, Backend, CloudBackend
from sqlxflow.messages import Cancel, Rejected
from sqlxflow.scheduler.triggers import workflow_queue
from sqlxflow.scheduler.triggers.drops import BECAUSE
from sqlxflow.state.graph import RunGraph
from sqlxflow.state.progress import read_progress
from sqlxflow.state.queues import queue_name, queue_of
from sqlxflow.state.records import Reply

# Covers a cold start, a compile and a few redeliveries.
REPLY_SECONDS = 300


def follow(backend: Backend, message_id: str, since: float) -> list[RunGraph]:
    """Return the runs, once they have ended. Ctrl-C cancels them, and those still to start."""
    graphs: list[RunGraph] = []
    with interrupts.heeded():
        if (reply := _answer(backend, message_id)).rejection:
            interrupts.check()
            raise Rejected(reply.rejection)
        try:
            if reply.note:
                backend.listener.say(reply.note)
            for trigger in reply.triggers:
                _see_out_fills(backend, trigger, graphs, since)
            runs = [reply.run, *(_run_of_trigger(backend, trigger) for trigger in reply.triggers)]
            _see_out(backend, graphs, map(backend.state.graph, filter(None, runs)), since)
            # Away from the cloud, only we can run what was queued behind these, or follows them.
            is_at_work = not isinstance(backend, CloudBackend)
            while is_at_work:
                interrupts.check()
                is_at_work = backend.work(POLL_SECONDS)
                _see_out(backend, graphs, _recent(backend, since), since)
        except KeyboardInterrupt:
            _stop(backend, reply, graphs, since)
            if not graphs:
                raise
    return graphs


def drain(backend: Backend) -> None:
    since = time.time()
    try:
        while not isinstance(backend, CloudBackend) and backend.work(POLL_SECONDS):
            interrupts.check()
    except KeyboardInterrupt:
        _stop(backend, Reply(), [], since)
        raise


def _stop(backend: Backend, reply: Reply, graphs: list[RunGraph], since: float) -> None:
    """Cancel what is queued before what runs, since the end of one run starts the next."""
    backend.listener.say("Cancelling. Another Ctrl-C leaves at once.")
    state, in_cloud = backend.state, isinstance(backend, CloudBackend)
    cancelled: set[str] = set()
    is_at_work = True
    while is_at_work:
        # A deployed runner's other triggers and runs are somebody else's.
        waiting = reply.triggers if in_cloud else _all_waiting(backend)
        for trigger in filter(None, map(state.queues.trigger, waiting[::-1])):
            if state.queues.is_waiting(trigger.id) and trigger.id not in cancelled:
                cancelled.add(trigger.id)
                _answer(backend, backend.send(Cancel(trigger.request.run)))
        served = (state.queues.served_by(trigger)[1] for trigger in reply.triggers)
        ours = [reply.run, *(each.run for each in served if each and not each.skipped)]
        found = [*map(state.find_graph, ours), *(() if in_cloud else _recent(backend, since))]
        _add_new(graphs, filter(None, found))
        still_open = [graph for graph in graphs if not state.log(graph).outcome]
        for graph in still_open:
            backend.cancel(graph.run.id)
        for graph in still_open:
            watch(backend, graph, time.time(), driving=True, stopping=True)
        is_at_work = bool(still_open) or (not in_cloud and backend.work(POLL_SECONDS))


def _all_waiting(backend: Backend) -> tuple[str, ...]:
    """Those that would start a run. One that waits for a resume or its `when_all` may stay."""
    state, queues = backend.state, backend.state.queues
    running = (queue for queue in queues.names() if queues.paused_since(queue) is None)
    waiting = (trigger for queue in running for trigger in queues.waiting(queue))
    return tuple(trigger for trigger in waiting if workflow_queue.is_due(state, trigger))


def _recent(backend: Backend, since: float) -> list[RunGraph]:
    return [*takewhile(lambda graph: graph.run.started_at >= since, backend.state.history())][::-1]


def _answer(backend: Backend, message_id: str) -> Reply:
    """Ctrl-C does not end this wait, since only the answer names what there is to cancel."""
    deadline, pause = time.monotonic() + REPLY_SECONDS, 0.01
    while (reply := backend.state.reply(message_id)) is None:
        if time.monotonic() > deadline:
            raise SqlxflowError(
                f"The runner has not answered message {message_id} in {REPLY_SECONDS} s, and may "
                "still act on it. Look at its logs and at the dead-letter subscription."
            )
        backend.work(pause)
        pause = min(1, 2 * pause)
    return reply


def _run_of_trigger(backend: Backend, trigger: str) -> str:
    state, say, told, since = backend.state, backend.listener.say, False, time.monotonic()
    while True:
        # In this order, because a trigger is acknowledged before it leaves the queue.
        due, waiting = workflow_queue.is_due(state, trigger), state.queues.is_waiting(trigger)
        standing_in, served = state.queues.served_by(trigger)
        if standing_in != trigger:
            trigger = standing_in
            continue
        if (known := served or state.queues.trigger(trigger)) and known.dropped:
            say(f"Dropped and recorded, because {BECAUSE[known.dropped]}.")
            return ""
        if served and served.skipped:
            say(f"Skipped, because run {served.run} of the workflow was still going.")
            return ""
        if served and state.find_graph(served.run):
            return served.run
        # Its run has been removed.
        if served and not waiting:
            return ""
        if not served and state.queues.paused_since(queue_of(trigger)) is not None:
            say("Recorded. The workflow is paused, so this waits until it is resumed.")
            return ""
        if not (served or due):
            say("Recorded. The workflow waits for the rest of its `when_all`.")
            return ""
        if not (served or told):
            say("Queued behind the workflow's current run.")
            told = True
        interrupts.check()
        backend.work(backend.poll_seconds(time.monotonic() - since))


def _add_new(graphs: list[RunGraph], found: Iterable[RunGraph]) -> list[RunGraph]:
    known = {graph.run.id for graph in graphs}
    graphs += (new := [*{g.run.id: g for g in found if g.run.id not in known}.values()])
    return new


def _see_out(
    backend: Backend, graphs: list[RunGraph], found: Iterable[RunGraph], since: float
) -> None:
    """Add the runs that are new, and drive each to its end."""
    for graph in _add_new(graphs, found):
        watch(backend, graph, since, driving=True)


def _see_out_fills(backend: Backend, trigger: str, graphs: list[RunGraph], since: float) -> None:
    """Add the runs that fill a workflow's gaps while its trigger waits."""
    queues, queue = backend.state.queues, queue_of(trigger)
    while True:
        slot = queues.slot(queue).record
        is_filling = slot and slot.request.fills and queues.is_waiting(trigger)
        is_filling = is_filling and queues.paused_since(queue) is None
        fills = (g for g in _recent(backend, since) if g.run.fills)
        _see_out(backend, graphs, (g for g in fills if queue_name(g.run.workflow) == queue), since)
        if not is_filling:
            return
        interrupts.check()
        backend.work(backend.poll_seconds(0))


def watch(
    backend: Backend, graph: RunGraph, since: float, driving: bool = False, stopping: bool = False
) -> None:
    """Show a run until it ends, or until nothing is left to move it on."""
    stopped_at = 0
    watched_since = time.monotonic()
    with backend.listener.watching(backend.state, graph, since) as show:
        while True:
            began = time.thread_time()
            progress = read_progress(backend.state, graph)
            show(progress)
            if progress.log.outcome or not backend.is_attended():
                return
            if not stopping:
                interrupts.check()
            # Looking at a large run must not take the time that running it needs.
            pause = backend.poll_seconds(time.monotonic() - watched_since)
            spent = time.thread_time() - began
            pause = max(pause, (30 if backend.listener.is_live else 100) * spent)
            if not driving:
                threading.Event().wait(pause)
                continue
            # A `cancel` in another process only writes to the run's log, so we stop the jobs.
            if progress.log.cancelled and stopped_at != progress.log.next_position:
                stopped_at = progress.log.next_position
                backend.cancel(graph.run.id)
            backend.work(pause)
