"""Runs JavaScript in a V8 of its own process, within limits of time and memory.

A command starts it before all else, so this module imports little.
"""

import atexit
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

SECONDS = 10
MEMORY_BYTES = 384 * 2**20
# Each is called once, as soon as V8 has a script to run and this process only waits.
once_busy: list[Callable[[], object]] = []


class Thrown(Exception):
    """A script threw, or did not parse. The text starts with V8's `file:line: `."""


class Engine:
    def __init__(self) -> None:
        self._owner = os.getpid()
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__.removesuffix("engine.py") + "v8_worker.py"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # Dates and numbers are formatted alike on a laptop and in the cloud.
            env=os.environ | {"TZ": "UTC", "LC_ALL": "en_US.UTF-8"},
        )

    def run(
        self,
        code: str,
        answer: Callable[[str], str] = str,
        seconds: float = SECONDS,
        memory_bytes: int = MEMORY_BYTES,
    ) -> str:
        """Return a script's value. It has compiler/js through `__load`, and may ask `answer`."""
        from sqlxflow.compiler.errors import Diagnostic, ProjectError

        self._send((code, seconds, memory_bytes))
        while once_busy:
            once_busy.pop()()
        file = ""
        while True:
            match self._receive():
                case "file", text:
                    file = text
                case "question", text:
                    self._send(answer(text))
                case "result", text:
                    return text
                case "thrown", text:
                    raise Thrown(text)
                case "timeout", _:
                    message = (
                        f"The project's JavaScript ran past the limit of {seconds:.0f} s. "
                        "Look for an endless loop, or allow more time with --timeout."
                    )
                    raise ProjectError(Diagnostic(message, file))
                case kind, text if kind == "broken" or not file:
                    raise ProjectError(Diagnostic(f"V8 stopped unexpectedly. {text}".strip()))
                case _:
                    message = (
                        f"The project's JavaScript needs more than {memory_bytes >> 20} MiB of "
                        "memory. Look for an endless loop or a huge array."
                    )
                    raise ProjectError(Diagnostic(message, file))

    def syntax_error_line(self, code: str) -> int:
        """The line at which V8 stops parsing. The code never runs."""
        try:
            self.run(f"throw 0; {code}")
        except Thrown as error:
            if found := re.match(r"[^\n]*?:(\d+): ", str(error)):
                return int(found[1])
        return 1

    def forget(self) -> None:
        """Drop all that scripts have defined."""
        self._send(None)

    @property
    def is_usable(self) -> bool:
        return self._owner == os.getpid() and self._process.poll() is None

    def stop(self) -> None:
        if self._owner == os.getpid():
            with suppress(BrokenPipeError), self._process:
                self._process.kill()

    def _send(self, message: object) -> None:
        assert self._process.stdin
        # If the process has died, the next `_receive` says so.
        with suppress(BrokenPipeError):
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def _receive(self) -> tuple[str, str]:
        assert self._process.stdout and self._process.stderr
        try:
            kind, text = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            self._process.kill()
            return "aborted", self._process.stderr.read().decode(errors="replace")[-500:]
        return kind, text


# Starting V8 takes longer than compiling a small project, so a process keeps its engines.
_idle: list[Engine] = []


def start_early() -> None:
    """Let V8 start up in its own process while this one does something else."""
    _idle.append(_take())


@contextmanager
def started() -> Iterator[Engine]:
    """Lend an engine. It starts up in the background, until its first script."""
    engine = _take()
    try:
        yield engine
        engine.forget()
    except BaseException:
        engine.stop()
        raise
    _idle.append(engine)


def _take() -> Engine:
    with suppress(IndexError):
        while not (engine := _idle.pop()).is_usable:
            engine.stop()
        return engine
    return Engine()


@atexit.register
def _stop_idle() -> None:
    while _idle:
        _idle.pop().stop()
