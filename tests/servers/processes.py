"""Servers as child processes on 127.0.0.1."""

import os
import signal
import socket
import subprocess
import time
from contextlib import suppress


def wait_until(condition, seconds=60.0, what=""):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds:g} s for {what or condition}")
        time.sleep(0.05)
    return value


class Server:
    """A command that listens on a port; `{port}` in an argument stands for a free one."""

    def __init__(self, command, log, env=None):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.address}"
        self.log, self.errors = log, log.with_suffix(".errors")
        self._command = [str(part).replace("{port}", str(self.port)) for part in command]
        self._env = os.environ | (env or {})

    def __enter__(self):
        self.start()
        try:
            wait_until(self.listens, what=f"{self._command[0]} to listen")
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self.log.open("a") as log, self.errors.open("a") as errors:
            self.process = subprocess.Popen(
                self._command,
                env=self._env,
                cwd=self.log.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=errors,
                start_new_session=True,
            )

    def kill(self):
        """End the process and its children, as a crash would."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        wait_until(lambda: not self._port_is_open(), what="its children to end")

    def listens(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"{self._command} ended:\n{self.errors.read_text()}")
        return self._port_is_open()

    def _port_is_open(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
