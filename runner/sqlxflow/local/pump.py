"""Stands in for Pub/Sub's push: takes each message off the queue and gives it to the handlers."""

import time
from collections import deque
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.local.bus import QueueBus
from sqlxflow.messages import Sweep
from sqlxflow.ports import Delivery, SystemClock, Topic, TransientError
from sqlxflow.scheduler.context import Context
from sqlxflow.scheduler.router import handle

# The pause before each redelivery after a transient error.
REDELIVERY_SECONDS = (0.1, 0.5, 2, 5, 15, 30)


class Pump:
    def __init__(self, context: Context, bus: QueueBus, jobs: int) -> None:
        self._context, self._bus, self._jobs = context, bus, jobs
        # Half of the threads are kept for the messages that stop the jobs of the other half.
        self._pool = ThreadPoolExecutor(2 * jobs)
        self._room = jobs
        self._backlog: deque[Delivery] = deque()
        self._at_work: set[Future[None]] = set()
        self._since_sweep: dict[tuple[bytes, str], Delivery] = {}
        self._before_sweep: set[tuple[bytes, str]] | None = None

    def work(self, seconds: float, sweep: Sweep) -> bool:
        """Deliver for about so long. Return False once even a sweep finds nothing to do."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            if taken := self._bus.take():
                self._route(*taken)
            elif self._at_work or self._backlog:
                self._start_backlog()
                self._collect(left)
            elif not self._sweep(sweep):
                return False
        return True

    def make_room_to_cancel(self) -> None:
        self._room = 2 * self._jobs

    def close(self) -> None:
        self._pool.shutdown()

    def _route(self, topic: Topic, delivery: Delivery) -> None:
        if topic == "actions":
            self._since_sweep[delivery.data, delivery.attributes.get("attempt", "")] = delivery
            self._backlog.append(delivery)
        else:
            self._deliver(topic, delivery)

    def _start_backlog(self) -> None:
        while self._backlog and len(self._at_work) < self._room:
            self._at_work.add(self._pool.submit(self._deliver, "actions", self._backlog.popleft()))

    def _collect(self, seconds: float) -> None:
        for future in wait(self._at_work, seconds, FIRST_COMPLETED).done:
            self._at_work.remove(future)
            future.result()

    def _deliver(self, topic: Topic, delivery: Delivery) -> None:
        for pause in REDELIVERY_SECONDS:
            try:
                return handle(self._context, topic, delivery)
            except TransientError:
                SystemClock().sleep(pause)
        return handle(self._context, topic, delivery)

    def _sweep(self, sweep: Sweep) -> bool:
        """Publish a sweep, unless the last one led to no attempt.

        Raises if two in a row led to the same rejected attempts, which would go on for ever.
        """
        handled, self._since_sweep, self._room = self._since_sweep, {}, self._jobs
        if not handled and self._before_sweep is not None:
            self._before_sweep = None
            return False
        if handled and handled.keys() == self._before_sweep:
            state = self._context.state
            replies = filter(None, (state.reply(found.message_id) for found in handled.values()))
            if cause := next((reply.rejection for reply in replies), ""):
                raise SqlxflowError(f"The run cannot go on. {cause}")
        self._before_sweep = set(handled)
        self._context.publish(sweep)
        return True
