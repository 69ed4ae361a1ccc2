"""Running Terraform or OpenTofu on a root, and what its plans say."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sqlxflow.compiler.errors import SqlxflowError

Json = dict[str, Any]
_LOCK = "-lock-timeout=10m"


class TerraformPlan(NamedTuple):
    file: str
    # As `terraform show -json` gives it.
    content: Json

    @property
    def changes(self) -> list[Json]:
        every = self.content.get("resource_changes", ())
        return [c for c in every if not set(c["change"]["actions"]) <= {"no-op", "read"}]

    @property
    def is_empty(self) -> bool:
        outputs = self.content.get("output_changes", {}).values()
        return not self.changes and all(change["actions"] == ["no-op"] for change in outputs)

    def standing(self, address: str = "") -> Iterator[Json]:
        """The resources that the state holds now: all of them, or the instances of one."""
        for resource in self._state.get("root_module", {}).get("resources", ()):
            named = f"{resource['type']}.{resource['name']}"
            if resource["mode"] == "managed" and address in ("", named):
                yield resource

    def output(self, name: str) -> tuple[Any, Any]:
        """Its value now, and after the plan."""
        change = self.content.get("output_changes", {}).get(name, {})
        return change.get("before"), change.get("after")

    @property
    def _state(self) -> Json:
        values: Json = self.content.get("prior_state", {}).get("values", {})
        return values


def find() -> str:
    if program := shutil.which("terraform") or shutil.which("tofu"):
        return program
    raise SqlxflowError(
        "Deploying needs Terraform or OpenTofu, 1.9 or later, and neither `terraform` nor `tofu` "
        "is on PATH. `--write DIR` writes the files for applying elsewhere."
    )


class Terraform:
    def __init__(self, program: str, root: Path, say: Callable[[str], None]) -> None:
        self._program, self._root, self._say = program, root, say

    def init(self) -> None:
        self._read("init", "-input=false", "-reconfigure", "-upgrade")

    def plan(self, name: str, targets: Sequence[str] = ()) -> TerraformPlan:
        file = f"{name}.tfplan"
        only = (f"-target={target}" for target in targets)
        self._read("plan", "-input=false", _LOCK, f"-out={file}", *only)
        return TerraformPlan(file, json.loads(self._read("show", "-json", file)))

    def show(self, plan: TerraformPlan) -> None:
        self._say(self._read("show", plan.file).strip("\n"))

    def apply(self, plan: TerraformPlan) -> None:
        if not plan.is_empty and self._run(["apply", "-input=false", _LOCK, plan.file], self._say):
            raise SqlxflowError(
                "Terraform did not finish; its error is above. What it made stays, so deploy again "
                "once that is fixed. A new role can take a few minutes to hold."
            )

    def _read(self, *words: str) -> str:
        lines: list[str] = []
        if self._run(words, lines.append):
            raise SqlxflowError("\n".join([f"`terraform {words[0]}` failed.", *lines]).strip())
        return "\n".join(lines)

    def _run(self, words: Sequence[str], hear: Callable[[str], None]) -> int:
        """On Ctrl-C Terraform must still save its state and free its lock, so it is waited for."""
        is_json = "-json" in words
        with subprocess.Popen(
            [self._program, words[0], "-no-color", *words[1:]],
            cwd=self._root,
            env=os.environ | {"TF_IN_AUTOMATION": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if is_json else subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            # A second signal would make it abort at once, so keep the terminal's Ctrl-C from it.
            start_new_session=True,
        ) as process:
            try:
                for line in process.stdout or ():
                    hear(line.rstrip("\n"))
            except KeyboardInterrupt:
                process.terminate()
                self._say(process.communicate()[0])
                raise
        return process.returncode
