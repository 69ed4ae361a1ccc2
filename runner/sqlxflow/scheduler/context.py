"""What every handler works with: the state, the other ports and the time limits."""

import logging
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from sqlxflow import messages
from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.messages import Message, Rejected, RunAction
from sqlxflow.ports import Bus, Clock, Envelope, SystemClock, Warehouse
from sqlxflow.state.graph import Attempt, RunGraph
from sqlxflow.state.records import DAY, RETRY_WINDOW, Waiter
from sqlxflow.state.repository import State

logger = logging.getLogger("sqlxflow")


def log(level: int, text: str, **fields: object) -> None:
    logger.log(level, text, extra={"fields": fields})


@dataclass(frozen=True)
class Context:
    state: State
    bus: Bus
    warehouse: Warehouse
    clock: Clock = field(default_factory=SystemClock)
    # The longest that one delivery waits for a job before a continuation takes over.
    wait_seconds: float = 420.0
    # Whether a fourth function watches the long jobs, so that no handler waits for one.
    has_watcher: bool = False
    # The service accounts, with commas between, whose writes are the runner's own.
    own_account: str = ""
    # Whether the sweep comes only when no handler is at work, so that nothing needs waiting for.
    swept_when_idle: bool = False
    # Told of each job that may have changed its table, of whether it succeeded, and of its run.
    # What it returns is done once it has finished with the table.
    after_job: Callable[[Manifest, Action, bool, str], Future[Any] | None] | None = None

    @property
    def grace_period(self) -> float:
        """How long a step may be overdue before somebody else takes it."""
        return min(60.0, self.wait_seconds)

    def live_graph(self, run_id: str) -> RunGraph:
        graph = self.state.graph(run_id)
        if graph.run.expired(self.clock.time()):
            raise Rejected(
                f"Run {run_id} is over {RETRY_WINDOW // DAY} days old and takes no more "
                "messages. Start a new run."
            )
        return graph

    def aged(self, since: float, seconds: float) -> bool:
        return self.swept_when_idle or self.clock.time() >= since + seconds

    def overdue(self, since: float, allowed: float = 0) -> bool:
        return self.aged(since, allowed + self.grace_period)

    def publish(self, message: Message, **attributes: str) -> None:
        # Subscription filters see attributes only.
        labelled = {"type": messages.type_of(message), **attributes}
        self.bus.publish(messages.topic_of(message), [Envelope(messages.encode(message), labelled)])

    def continue_wait(self, attempt: Attempt, continuation: int) -> None:
        """Ask for the wait for a submitted job to go on in a new delivery."""
        self.continue_waits([(attempt.waiter, continuation)])

    def continue_waits(self, waits: Iterable[tuple[Waiter, int]]) -> None:
        self._send([_run_action(waiter, hop=str(number)) for waiter, number in waits])

    def dispatch(self, attempts: Iterable[Attempt]) -> None:
        """Ask for attempts to be taken up. The number tells this from a person's retry."""
        self.wake(attempt.waiter for attempt in attempts)

    def wake(self, waiters: Iterable[Waiter]) -> None:
        self._send([_run_action(waiter) for waiter in waiters])

    def _send(self, envelopes: list[Envelope]) -> None:
        if envelopes:
            self.bus.publish("actions", envelopes)


def _run_action(waiter: Waiter, **attributes: str) -> Envelope:
    body = messages.encode(RunAction(waiter.run, waiter.action))
    return Envelope(body, {"attempt": str(waiter.attempt), **attributes})
