"""The compiled project: all that a run needs, and a stored format."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from sqlxflow.compiler.errors import Diagnostic
from sqlxflow.compiler.settings import ActionSettings, Settings

FORMAT = 3

# What stands before an incremental query, and between it and its `incremental_where` block.
FILTERED = ("SELECT * FROM (\n", "\n) AS subquery WHERE\n")

Kind = Literal["table", "view", "incremental", "operations", "assertion", "declaration"]


class Target(Struct, frozen=True, order=True):
    database: str
    schema: str
    name: str

    def __str__(self) -> str:
        return ".".join(filter(None, (self.database, self.schema, self.name)))

    @property
    def sql(self) -> str:
        """The quoted name. The compiler refuses names that could end the quotes."""
        return f"`{self}`"

    @property
    def dataset(self) -> "Target":
        return Target(self.database, self.schema, "")

    @property
    def key(self) -> str:
        """`dataset.table` in lower case, which is how a script's statements know a table."""
        return f"{self.schema}.{self.name}".lower()

    def in_project(self, default: str) -> "Target":
        return Target(self.database or default, self.schema, self.name)


class Sql(Struct, frozen=True):
    """The user's SQL. `lines[i]` is the line of the action's file that gave line i of `text`."""

    text: str
    lines: tuple[int, ...]


class Statements(Struct, frozen=True, omit_defaults=True):
    """One evaluation of a file. Operations are split at `---`; each may hold `;` too."""

    query: Sql | None = None
    pre_operations: tuple[Sql, ...] = ()
    post_operations: tuple[Sql, ...] = ()
    operations: tuple[Sql, ...] = ()

    @property
    def in_order(self) -> tuple[Sql, ...]:
        body = (self.query,) if self.query else ()
        return (*self.pre_operations, *self.operations, *body, *self.post_operations)


class ColumnDoc(Struct, frozen=True, omit_defaults=True):
    path: tuple[str, ...]
    description: str = ""
    policy_tags: tuple[str, ...] = ()


class Check(Struct, frozen=True, omit_defaults=True):
    """What a built-in assertion tests: one unique key, or row conditions (nonNull included)."""

    table: Target
    unique_key: tuple[str, ...] = ()
    row_conditions: tuple[str, ...] = ()


class Iceberg(Struct, frozen=True):
    """Where a BigQuery table for Apache Iceberg keeps its Parquet files."""

    # DEFAULT, or the name of a connection.
    connection: str
    storage_uri: str


class Action(Struct, frozen=True, omit_defaults=True, kw_only=True):
    target: Target
    kind: Kind
    # A notebook or a data preparation is an operation with an error.
    unsupported_type: Literal["", "notebook", "dataPreparation"] = ""
    file: str
    # Where its config block or its JavaScript call starts.
    line: int = 1
    # Names of other actions, with the assertions that gate this one.
    dependencies: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    disabled: bool = False
    # An action with errors stays in the graph, so that it fails and blocks its dependents.
    # What Dataform compiles and we cannot run is here too, though its severity is a warning.
    errors: tuple[Diagnostic, ...] = ()

    statements: Statements = Statements()
    # The evaluation with `incremental()` true.
    incremental: Statements | None = None
    # An `incremental_where` block. `incremental.query` already applies it.
    incremental_where: str = ""
    check: Check | None = None
    # The built-in assertions that judge its rows before they are written.
    asserted_first: tuple[str, ...] = ()

    protected: bool = False
    materialized: bool = False
    has_output: bool = False
    hermetic: bool = False
    unique_key: tuple[str, ...] = ()
    on_schema_change: Literal["IGNORE", "FAIL", "EXTEND", "SYNCHRONIZE"] = "IGNORE"
    # Its config has no onSchemaChange, so a new column that its query names is added.
    schema_change_unstated: bool = False
    incremental_strategy: Literal["", "MERGE", "INSERT_OVERWRITE"] = ""
    partition_by: str = ""
    cluster_by: tuple[str, ...] = ()
    update_partition_filter: str = ""
    incremental_predicates: tuple[str, ...] = ()
    # None leaves a table that stays as it is, while false and 0 take the option away.
    require_partition_filter: bool | None = None
    partition_expiration_days: float | None = None
    # Each value is SQL, written into OPTIONS as it stands.
    additional_options: dict[str, str] = {}
    iceberg: Iceberg | None = None
    preserve_governance_controls: bool = False
    # The slots that its job runs on: a reservation's path, or "none" for on-demand pricing.
    reservation: str = ""

    description: str = ""
    labels: dict[str, str] = {}
    columns: tuple[ColumnDoc, ...] = ()

    @property
    def name(self) -> str:
        return str(self.target)

    @property
    def branches(self) -> tuple[Statements, ...]:
        return (self.statements, self.incremental) if self.incremental else (self.statements,)

    @property
    def texts(self) -> tuple[str, ...]:
        """All its SQL, without the lines that it stands on."""
        return tuple(sql.text for branch in self.branches for sql in branch.in_order)

    @property
    def leaves_table(self) -> bool:
        """Tell whether it leaves a table or a view under its name."""
        return self.kind != "declaration" and (self.kind != "operations" or self.has_output)

    @property
    def strategy(self) -> Literal["", "append", "merge", "overwrite"]:
        """How an incremental table takes in its rows."""
        if self.kind != "incremental":
            return ""
        if self.incremental_strategy == "INSERT_OVERWRITE":
            return "overwrite"
        return "merge" if self.unique_key or self.incremental_strategy else "append"


class UnitTest(Struct, frozen=True, omit_defaults=True, kw_only=True):
    name: str
    file: str
    line: int = 1
    # Dataform's graph lists a test under a target, though nothing is written there.
    target: Target | None = None
    tags: tuple[str, ...] = ()
    # The name of the action under test, whose file `query.lines` points into.
    action: str = ""
    # That action's query with each ref replaced by its `input` block.
    query: Sql | None = None
    # The same with each ref as a name, and the `input` for each of those names. The action's own
    # name is among them if the test gives its stored rows.
    named_query: Sql | None = None
    inputs: dict[str, str] = {}
    expected: Sql | None = None
    # Why Dataform itself could not compile it, as a clause.
    beyond_dataform: str = ""
    errors: tuple[Diagnostic, ...] = ()


class Overrides(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What the command line or a message overrides in the project's settings and environment."""

    environment: str = ""
    default_database: str = ""
    default_schema: str = ""
    default_location: str = ""
    assertion_schema: str = ""
    database_suffix: str = ""
    schema_suffix: str = ""
    table_prefix: str = ""
    disable_assertions: bool = False
    default_reservation: str = ""
    vars: dict[str, str] = {}
    # The rest change how jobs run, and nothing that the project's code sees.
    job_labels: dict[str, str] = {}
    action_retry_limit: int | None = None
    # Where jobs run and are billed, if not in the default project.
    job_project: str = ""

    @property
    def renames(self) -> bool:
        return bool(self.schema_suffix or self.table_prefix or self.database_suffix)

    def without_renaming(self) -> "Overrides":
        return replace(self, schema_suffix="", table_prefix="", database_suffix="")


# `dict` gives it room to keep what is derived from it, which is never stored.
class Manifest(Struct, frozen=True, kw_only=True, dict=True):
    format: int = FORMAT
    # The project that pays for jobs, their location, and the vars, with overrides applied.
    project: str
    location: str
    vars: dict[str, str] = {}
    # All of `dataform.projectConfig` that is set, under its names there.
    project_config: dict[str, Any] = {}
    overrides: Overrides = Overrides()
    settings: Settings = Settings()
    # For the actions that `actions:` reaches, by name.
    action_settings: dict[str, ActionSettings] = {}
    # By name. Every dependency is a key, and only actions with errors can lie on a cycle.
    actions: dict[str, Action] = {}
    tests: tuple[UnitTest, ...] = ()
    # Every error and warning, those of actions and tests too.
    diagnostics: tuple[Diagnostic, ...] = ()
    # The files that compiling read, by relative path: enough to compile again.
    sources: dict[str, str] = {}
    # For the same end: why a file could not be read, and where a symbolic link led.
    unreadable: dict[str, str] = {}
    links: dict[str, str] = {}
    reads_clock: bool = False
    # The time limit that it was compiled under, if that is not the usual one.
    compile_seconds: float | None = None
    # Its refs were pointed at production after compiling, which compiling again would undo.
    deferred: bool = False

    @property
    def errors(self) -> list[Diagnostic]:
        return [found for found in self.diagnostics if found.severity == "error"]

    def source_line(self, file: str, line: int) -> str:
        return "".join(self.sources.get(file, "").split("\n")[line - 1 : line]).rstrip()

    def settings_for(self, action: Action) -> ActionSettings:
        return self.action_settings.get(action.name, self.settings)
