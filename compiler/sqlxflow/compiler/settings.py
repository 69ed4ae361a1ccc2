"""What `sqlxflow.yaml` says, once it is checked and its units are converted."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

LONGEST_SCHEDULE = 1000
# As many as a deployment watches at a time.
MOST_JOBS = 250
BACKENDS = ("local", "bigquery", "cloud")


class Selection(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Which actions a run takes. With no actions and no tags, it takes them all."""

    actions: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    # Names, patterns and `tag:NAME`, taken out once all else is chosen.
    exclude: tuple[str, ...] = ()
    include_deps: bool = False
    include_dependents: bool = False
    with_assertions: bool = False
    full_refresh: bool = False


class Workflow(Selection, frozen=True, omit_defaults=True, kw_only=True):
    schedule: str = ""
    time_zone: str = "UTC"
    when: tuple[str, ...] = ()
    when_all: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    overlap: Literal["queue", "skip", "latest"] = "queue"
    # None fills the gaps of the tables that need it. True runs every missed moment whole.
    catch_up: bool | None = None
    skip_unchanged: bool | None = None
    # HH:MM in its time zone.
    expect_by: str = ""
    vars: dict[str, str] = {}
    service_account: str = ""
    max_jobs: int | None = None
    # For each of its jobs, in place of the project's.
    priority: Literal["interactive", "batch"] | None = None
    timeout_seconds: int | None = None
    max_bytes_billed: int | None = None


class Cloud(Struct, frozen=True):
    """Where an environment's runner is deployed."""

    project: str
    region: str
    name: str


class Environment(Struct, frozen=True, omit_defaults=True):
    project: str = ""
    location: str = ""
    schema_suffix: str = ""
    table_prefix: str = ""
    vars: dict[str, str] = {}
    cloud: Cloud | None = None
    # By workflow, in place of its own. Empty where it is turned off.
    schedules: dict[str, str] = {}
    default_schema: str = ""
    assertion_schema: str = ""
    database_suffix: str = ""
    max_jobs: int | None = None
    # Under `cloud` in the file: where Terraform keeps its state.
    state_bucket: str = ""
    state_prefix: str = ""
    # One of BACKENDS, in place of the project's.
    backend: str = ""
    # None leaves it to the environment's name.
    production: bool | None = None

    @property
    def renames(self) -> bool:
        return bool(self.schema_suffix or self.table_prefix or self.database_suffix)


class Freshness(Struct, frozen=True, omit_defaults=True):
    within_seconds: int
    # Empty for the table's last change.
    column: str = ""


class ActionSettings(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What can differ from one action to the next. See `Manifest.settings_for`."""

    retries: int = 2
    timeout_seconds: int = 6 * 3600
    priority: Literal["interactive", "batch"] = "interactive"
    max_bytes_billed: int | None = None
    null_row_conditions: Literal["fail", "pass"] = "fail"
    check_merges: bool = True
    null_keys: Literal["match", "distinct"] = "match"
    late_rows: Literal["fail", "merge"] = "fail"
    keep_on_update: tuple[str, ...] = ()
    severity: Literal["error", "warn"] = "error"
    assertion_filter: str = ""
    assert_before_write: bool = False
    freshness: Freshness | None = None
    clock: Literal["run", "warehouse"] = "run"
    # None leaves it to the run's workflow, and then to the project.
    skip_unchanged: bool | None = None
    # The new name of each stored column, by its old one.
    renamed: dict[str, str] = {}
    # The stored columns whose loss is meant.
    dropped: tuple[str, ...] = ()
    # It is meant to read only the rows and values that policies show to its account.
    restricted_input: bool = False


class ActionRule(Struct, frozen=True):
    """One entry of `actions:`."""

    # A name, a pattern or `tag:NAME`.
    key: str
    line: int
    # The fields of `settings` that the entry gives.
    given: tuple[str, ...]
    settings: ActionSettings


class Settings(ActionSettings, frozen=True, omit_defaults=False, kw_only=True):
    workflows: dict[str, Workflow] = {}
    environments: dict[str, Environment] = {}
    actions: tuple[ActionRule, ...] = ()
    gate_on_assertions: bool = False
    # Where a command acts that has no --on: one of BACKENDS.
    backend: str = ""
    # The environment's.
    max_jobs: int | None = None

    def in_environment(self, name: str) -> "Settings":
        environment = self.environments[name] if name else Environment()
        schedules = environment.schedules
        workflows = {
            key: replace(workflow, schedule=schedules.get(key, workflow.schedule))
            for key, workflow in self.workflows.items()
        }
        off = {key for key, schedule in schedules.items() if not schedule}
        for key in _idle(workflows, off):
            workflows[key] = replace(workflows[key], expect_by="")
        return replace(self, workflows=workflows, max_jobs=environment.max_jobs)


def _idle(workflows: dict[str, Workflow], off: set[str]) -> set[str]:
    """The workflows that nothing starts once these schedules are off, and that are never late."""
    idle: set[str] = set()
    while True:
        more = {
            key
            for key, workflow in workflows.items()
            if (key in off or workflow.after)
            and not (workflow.schedule or workflow.when or workflow.when_all)
            and idle.issuperset(workflow.after)
        }
        if more == idle:
            return idle
        idle = more
