"""The time and peak memory of a whole process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

SQLXFLOW = Path(sys.executable).with_name("sqlxflow")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float


def timed(command: Sequence[object], env: Mapping[str, str] | None = None) -> Cost:
    """Run a command that must succeed. Its memory is that of its largest process."""
    with tempfile.TemporaryFile() as output:
        began = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), env={**os.environ, **(env or {})}, stdout=output, stderr=output
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if process.returncode:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read()[-4000:].decode(errors='replace')}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
