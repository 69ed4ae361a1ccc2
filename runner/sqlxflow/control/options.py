"""What a request says: which project, where it acts, which actions, and how to compile them."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

On = Literal["local", "bigquery", "cloud"]


@dataclass
class Project:
    project_dir: Path = Path()
    env: str = ""

    @property
    def data_dir(self) -> Path:
        return self.project_dir / "data"

    def command(self, *words: str) -> str:
        """Write a command that acts on this same project."""
        flags = ["--env", self.env] * bool(self.env)
        if self.project_dir.resolve() != Path.cwd():
            # Absolute, because whoever fixes a file has often gone to its folder.
            flags += ["--project-dir", str(self.project_dir.resolve())]
        return shlex.join(["sqlxflow", *words, *flags])


@dataclass
class Place(Project):
    # None where nobody gave it, until `places.settle` has worked it out.
    on: On | None = None
    # Dataform's credentials file, from the project's folder.
    credentials: Path | None = None
    # Nobody gave it, and a credentials file suggests that BigQuery may be meant.
    is_in_doubt = False


@dataclass
class Workplace(Place):
    jobs: int = 8
    bypass_runner: bool = False


@dataclass
class Selecting:
    """What every command that takes a selection has, and all that `backfill` has."""

    actions: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    workflow: str = ""
    include_deps: bool = False
    include_dependents: bool = False
    with_assertions: bool = False


@dataclass
class Picks(Selecting):
    changed: bool = False
    full_refresh: bool = False
    defer: bool = False
    defer_to: str | None = None

    @property
    def defers(self) -> bool:
        return self.defer or self.defer_to is not None


@dataclass
class RunPicks(Picks):
    """With what only `run` and `plan` take."""

    # None leaves it to sqlxflow.yaml.
    skip_unchanged: bool | None = None
    # As it is typed.
    as_of: str | None = None


@dataclass
class Compiling:
    vars: dict[str, str] = field(default_factory=dict)
    default_database: str = ""
    default_schema: str = ""
    default_location: str = ""
    assertion_schema: str = ""
    database_suffix: str = ""
    schema_suffix: str = ""
    table_prefix: str = ""
    disable_assertions: bool = False
    default_reservation: str = ""
    # The time allowed for compiling, as it is typed: "10m".
    timeout: str = ""


@dataclass
class Running(Compiling):
    """With what only `run` takes."""

    job_labels: dict[str, str] = field(default_factory=dict)
    action_retry_limit: int | None = None
    # The time allowed for the whole command, as it is typed.
    execution_timeout: str = ""


@dataclass
class Matching:
    """How `diff` pairs rows, and what it takes for a difference."""

    key: tuple[str, ...] = ()
    where: str | None = None
    ignore: tuple[str, ...] = ()
    # As it is typed: "0.01" or "0.1%".
    tolerance: str | None = None


@dataclass
class Shown:
    """The part of the graph that `compile` prints."""

    output_actions: tuple[str, ...] = ()
    output_tags: tuple[str, ...] = ()
    output_include_deps: bool = False
    output_include_dependents: bool = False
