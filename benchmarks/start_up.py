"""Time short commands beside a Python that does nothing.

Usage: python -m benchmarks.start_up
"""

import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.processes import SQLXFLOW, timed

ROUNDS = 9
EXAMPLE = Path(__file__).parent.parent / "examples/shop"


def main(shop: Path) -> None:
    commands: dict[str, list[object]] = {
        "python -c pass": [sys.executable, "-c", "pass"],
        "sqlxflow --help": [SQLXFLOW, "--help"],
        "sqlxflow compile examples/shop": [SQLXFLOW, "compile", shop],
        "sqlxflow run examples/shop": [SQLXFLOW, "run", shop],
        "sqlxflow status last": [SQLXFLOW, "status", "last", "--project-dir", shop],
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(ROUNDS):
        shutil.rmtree(shop / ".sqlxflow", ignore_errors=True)
        for name, command in commands.items():
            seconds[name].append(timed(command).seconds)
    bare = median(seconds["python -c pass"])
    print("| command | seconds | times bare Python |\n| --- | --- | --- |")
    for name, taken in seconds.items():
        print(f"| `{name}` | {median(taken):.3f} | {median(taken) / bare:.1f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(shutil.copytree(EXAMPLE, Path(folder) / "shop"))
