"""The process that holds V8. compiler/engine.py starts it, and talks to it in pickled tuples.

V8 aborts its process when one allocation is too large, so it cannot share ours.
"""

# ruff: noqa: E402 - Every command waits for these imports, so two settings come before them.
import gc
import sys

gc.set_threshold(100_000)
# asyncio does without it, and this process has no network.
sys.modules["ssl"] = None  # type: ignore[assignment]

import asyncio
import os
import pickle
import time
from pathlib import Path
from typing import Any, NoReturn

from py_mini_racer import (
    DEFAULT_V8_FLAGS,
    JSEvalException,
    JSOOMException,
    MiniRacer,
    init_mini_racer,
    mini_racer,
)

# Questions come in bursts, so the pause between looks for one grows with the time since the last.
SHORTEST_PAUSE, LONGEST_PAUSE = 0.001, 0.008
# Each script is compiled once and nearly all that is made stays alive, so caching and early
# collections only cost time.
V8_FLAGS = ("--no-compilation-cache", "--min-semi-space-size=32", "--initial-old-space-size=192")


def send(kind: str, text: str = "") -> None:
    pickle.dump((kind, text), sys.stdout.buffer)
    sys.stdout.buffer.flush()


def receive() -> Any:
    return pickle.load(sys.stdin.buffer)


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
        self._file = ""
        self.last_used = 0.0

    def relay(self) -> None:
        """Pass on which file JavaScript is working on, and any question that it waits on."""
        file = self._text(self.FILE_AT, self._header[self.FILE_LENGTH])
        if file != self._file:
            self._file = file
            send("file", file)
        state = self._header[self.STATE]
        if state == self.ASKED:
            send("question", self._text(self.TEXT_AT, self._header[self.LENGTH]))
            self._unsent = memoryview(receive().encode("utf-16-le"))
        elif state != self.TAKEN:
            return
        self.last_used = time.monotonic()
        room = len(self._memory) - self.TEXT_AT
        part, self._unsent = self._unsent[:room], self._unsent[room:]
        self._memory[self.TEXT_AT : self.TEXT_AT + len(part)] = part
        self._header[self.LENGTH] = len(part) // 2
        self._header[self.STATE] = self.MORE if self._unsent else self.ANSWERED

    def _text(self, start: int, length: int) -> str:
        return str(self._memory[start : start + 2 * length], "utf-16-le", "replace")


def loader() -> str:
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


async def run(v8: MiniRacer, mailbox: Mailbox, code: str, seconds: float, memory: int) -> None:
    v8.set_hard_memory_limit(memory)
    mailbox.last_used = time.monotonic()
    deadline = mailbox.last_used + seconds
    running = asyncio.create_task(v8.eval_cancelable(code))
    while not running.done():
        if time.monotonic() > deadline:
            give_up("timeout")
        pause = min(SHORTEST_PAUSE + (time.monotonic() - mailbox.last_used) / 20, LONGEST_PAUSE)
        await asyncio.wait([running], timeout=pause)
        mailbox.relay()
    try:
        send("result", str(running.result()))
    except JSOOMException:
        give_up("memory")
    except JSEvalException as error:
        send("thrown", str(error))


def give_up(kind: str, text: str = "") -> NoReturn:
    try:
        send(kind, text)
    finally:
        # V8 cannot always be interrupted, and an orderly exit would wait for it.
        os._exit(1)


async def serve() -> None:
    """Run scripts in one context until None asks for a fresh one."""
    init_mini_racer(flags=(*DEFAULT_V8_FLAGS, *V8_FLAGS))
    script = f'{loader()} __load("./main"); __load("./host").mailbox'
    waiting = None
    while True:
        with mini_racer() as v8:
            try:
                shared = v8.eval(script)
                assert isinstance(shared, memoryview)
                mailbox = Mailbox(shared)
                request = waiting or receive()
                while request:
                    await run(v8, mailbox, *request)
                    request = receive()
            except Exception as error:
                give_up("broken", repr(error))
        # Most commands compile once, so the next context is made only when it is needed.
        while not (waiting := receive()):
            pass


if __name__ == "__main__":
    asyncio.run(serve())
