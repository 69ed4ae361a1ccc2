"""Forked processes that each answer questions with a copy of one function."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import Any


def usable_cores() -> int:
    """A fork takes along one thread only, so a lock that another holds would never be freed."""
    if not hasattr(os, "fork") or threading.active_count() > 1:
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Worker:
    """It starts with all that this process has in memory, and ends when this one does."""

    def __init__(self, answer: Callable[[Any], object], others: Sequence["Worker"]) -> None:
        forking = get_context("fork")
        self._pipe, far_end = forking.Pipe()
        inherited = [worker._pipe for worker in (self, *others)]
        self._process = forking.Process(target=_serve, args=(answer, far_end, inherited))
        with far_end:
            self._process.start()

    def ask(self, question: object) -> None:
        # If it has died, `answer` says so.
        with suppress(OSError):
            self._pipe.send(question)

    def answer(self) -> Any:
        """Return None if it has died, as it does on any error."""
        try:
            return self._pipe.recv()
        except (EOFError, OSError):
            return None

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _serve(answer: Callable[[Any], object], pipe: Connection, inherited: list[Connection]) -> None:
    # While it held the asking end of a pipe, it would never see that pipe close.
    for end in inherited:
        end.close()
    # The parent does the work again, and reports what goes wrong.
    with suppress(BaseException):
        while True:
            pipe.send(answer(pipe.recv()))
