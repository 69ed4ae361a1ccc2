"""Runs compiler/js in V8, within limits of time and memory."""

import asyncio
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import msgspec
from py_mini_racer import (
    DEFAULT_V8_FLAGS,
    JSEvalException,
    JSOOMException,
    MiniRacer,
    init_mini_racer,
    mini_racer,
)

from compiler.errors import Diagnostic, ProjectError

_POLL_SECONDS = 0.001
# Each script is compiled once and nearly all that is made stays alive, so caching and early
# collections only cost time.
_V8_FLAGS = ("--no-compilation-cache", "--min-semi-space-size=32", "--initial-old-space-size=192")


class Mailbox:
    """Shared memory for the calls of compiler/js/host.js, which has the same layout.

    mini-racer lets JavaScript call Python only through a promise, and `require` cannot wait.
    """

    STATE, LENGTH, FILE_LENGTH = range(3)
    ASKED, ANSWERED, MORE, TAKEN = range(1, 5)
    FILE_AT, TEXT_AT = 16, 8192

    def __init__(self, memory: memoryview) -> None:
        self._memory = memory.cast("B")
        self._header = self._memory[: self.FILE_AT].cast("i")
        self._unsent = memoryview(b"")

    @property
    def file(self) -> str:
        """The file that JavaScript is working on."""
        return self._text(self.FILE_AT, self._header[self.FILE_LENGTH])

    def serve(self, answer: Callable[[str], object]) -> None:
        state = self._header[self.STATE]
        if state == self.ASKED:
            reply = answer(self._text(self.TEXT_AT, self._header[self.LENGTH]))
            self._unsent = memoryview(msgspec.json.encode(reply).decode().encode("utf-16-le"))
        elif state != self.TAKEN:
            return
        room = len(self._memory) - self.TEXT_AT
        part, self._unsent = self._unsent[:room], self._unsent[room:]
        self._memory[self.TEXT_AT : self.TEXT_AT + len(part)] = part
        self._header[self.LENGTH] = len(part) // 2
        self._header[self.STATE] = self.MORE if self._unsent else self.ANSWERED

    def _text(self, start: int, length: int) -> str:
        return str(self._memory[start : start + 2 * length], "utf-16-le", "replace")


class Engine:
    def __init__(self, v8: MiniRacer, loop: asyncio.AbstractEventLoop) -> None:
        self.v8, self._loop = v8, loop
        v8.eval(_loader())

    def call(
        self,
        function: str,
        argument: object,
        answer: Callable[[str], object],
        seconds: float,
        memory_bytes: int,
    ) -> str:
        """Call "module.function" of compiler/js, and `answer` what it asks meanwhile."""
        shared = self.v8.eval('__load("./host").mailbox')
        assert isinstance(shared, memoryview)
        mailbox = Mailbox(shared)
        module, _, name = function.partition(".")
        code = f'__load("./{module}").{name}({msgspec.json.encode(argument).decode()})'
        self.v8.set_hard_memory_limit(memory_bytes)
        deadline = time.monotonic() + seconds
        running = asyncio.run_coroutine_threadsafe(self.v8.eval_cancelable(code), self._loop)
        try:
            while not running.done():
                time.sleep(_POLL_SECONDS)
                mailbox.serve(answer)
                if time.monotonic() > deadline:
                    raise _stopped(
                        f"ran past the limit of {seconds:.0f} s. Look for an endless loop, "
                        "or allow more time with --timeout",
                        mailbox.file,
                    )
            return str(running.result())
        except JSOOMException:
            limit = f"used more than {memory_bytes >> 20} MiB of memory"
            raise _stopped(f"{limit}. Look for a loop that never ends", mailbox.file) from None
        except JSEvalException as error:
            cause = str(error).partition("\n")[0].partition(": ")[2]
            raise _stopped(f"left the compiler unable to go on ({cause})", mailbox.file) from None
        finally:
            running.cancel()

    def syntax_error_line(self, code: str) -> int:
        """The line at which V8 stops parsing. The code never runs."""
        try:
            self.v8.eval(f"throw 0; {code}")
        except JSEvalException as error:
            if found := re.match(r"[^\n]*?:(\d+): ", str(error)):
                return int(found[1])
        return 1


def _stopped(reason: str, file: str) -> ProjectError:
    return ProjectError(Diagnostic(f"The project's JavaScript {reason}.", file))


@contextmanager
def started() -> Iterator[Engine]:
    init_mini_racer(flags=(*DEFAULT_V8_FLAGS, *_V8_FLAGS), ignore_duplicate_init=True)
    # The loop is our own, and outlives V8, which reports to it even while it is being stopped.
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        with mini_racer(loop) as v8:
            try:
                yield Engine(v8, loop)
            finally:
                asyncio.run_coroutine_threadsafe(_settled(), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


async def _settled() -> None:
    """Wait until a cancelled call has told V8 to stop."""
    others = asyncio.all_tasks() - {asyncio.current_task()}
    await asyncio.gather(*others, return_exceptions=True)


@cache
def _loader() -> str:
    """A script that defines `__load`, the `require` of the files in compiler/js."""
    modules = "".join(
        f'"./{path.stem}": (require, module, exports) => {{ "use strict"; '
        f"{path.read_text(encoding='utf-8')}\n}},"
        for path in Path(__file__).with_name("js").glob("*.js")
    )
    return f"""const __load = ((modules, loaded) => function load(name) {{
        if (!loaded[name]) {{
            loaded[name] = {{ exports: {{}} }};
            modules[name](load, loaded[name], loaded[name].exports);
        }}
        return loaded[name].exports;
    }})({{ {modules} }}, {{}});"""
