"""A Terraform root that holds all that one environment's deployment needs."""

import json
import runpy
import shutil
from pathlib import Path
from typing import NamedTuple

from sqlxflow import control
from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.control.options import Project

_SETTINGS = ("sqlxflow.yaml", "workflow_settings.yaml", "dataform.json")
# Terraform loads these in order of name, so our variables override the user's.
_GIVEN, _OURS = "given.auto.tfvars", "sqlxflow.auto.tfvars.json"


class StateLocation(NamedTuple):
    bucket: str
    prefix: str

    def __str__(self) -> str:
        return f"gs://{self.bucket}/{self.prefix}"


def write(folder: Path, project: Project, state: StateLocation, var_file: Path | None) -> None:
    if any(folder.glob("*.tf")) and not (folder / _OURS).exists():
        raise SqlxflowError(f"{folder} holds Terraform files of its own. Name another folder.")
    if var_file is None and (beside := project.project_dir / f"{project.env}.tfvars").is_file():
        var_file = beside
    given = var_file.read_bytes() if var_file else b""
    copies = folder / "project"
    if copies.resolve() == project.project_dir.resolve():
        raise SqlxflowError(f"{copies} is the project itself. Name another folder.")
    copies.mkdir(parents=True, exist_ok=True)
    variables = {"environment": project.env, "project_dir": None, "source_zip": None}
    _write_json(folder / _OURS, variables)
    _write_json(
        folder / "state_override.tf.json", {"terraform": {"backend": {"gcs": state._asdict()}}}
    )
    for stale in (*folder.glob(f"{_GIVEN}*"), *(copies / name for name in _SETTINGS)):
        stale.unlink(missing_ok=True)
    if var_file:
        (folder / (_GIVEN + ".json" * (var_file.suffix == ".json"))).write_bytes(given)
    for name in _SETTINGS:
        if (project.project_dir / name).is_file():
            shutil.copyfile(project.project_dir / name, copies / name)
    module = _module()
    for path in module.glob("*.tf"):
        shutil.copyfile(path, folder / path.name)
    runpy.run_path(str(module / "function/build.py"))["build"](folder / "function.zip")


def _module() -> Path:
    """The wheel has infra/ inside the package, and a checkout at its top."""
    package = Path(control.__file__).parents[1]
    return package / "infra" if (package / "infra").is_dir() else package.parents[1] / "infra"


def _write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
