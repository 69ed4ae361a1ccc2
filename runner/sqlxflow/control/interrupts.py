"""Ctrl-C as a request to stop, which is remembered until the whole command has heeded it.

Python raises `KeyboardInterrupt` wherever the main thread happens to be. In a handler that would
lose the message being handled, and in a finalizer the exception itself is lost.
"""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

EXIT_STATUS = 130
_asked = threading.Event()
_deadlines: list[float] = []


def check() -> None:
    """Stop here if Ctrl-C has been pressed, or the command's time is up."""
    if _asked.is_set() or is_overdue():
        raise KeyboardInterrupt


def is_overdue() -> bool:
    return any(time.monotonic() >= deadline for deadline in _deadlines)


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """After this long, `check` stops the command as Ctrl-C would."""
    _deadlines.append(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadlines.pop()


@contextmanager
def heeded(at_once: bool = False) -> Iterator[None]:
    """Within this, Ctrl-C waits for the next `check`, unless it is also to stop `at_once`."""
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                before = signal.getsignal(number)
                # A signal that is ignored, or that an embedding program handles, stays so.
                if before in (signal.default_int_handler, _remember, _stop):
                    if before is signal.default_int_handler:
                        undo.callback(_asked.clear)
                    undo.callback(signal.signal, number, before)
                    signal.signal(number, _stop if at_once else _remember)
        yield


def _remember(*_: object) -> None:
    if _asked.is_set():
        # Waiting for the threads would be waiting for their jobs. The state is safe as it is.
        os._exit(EXIT_STATUS)
    _asked.set()


def _stop(*_: object) -> None:
    _remember()
    raise KeyboardInterrupt
