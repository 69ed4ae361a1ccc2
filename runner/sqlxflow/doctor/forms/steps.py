"""A form of script is tried as a few runs of one action, each with what it must leave."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.history.status import AttemptView
from sqlxflow.ports import Warehouse

# Of (id, n). A row's `day` is `id` days after the start of 2026.
Rows = list[tuple[int | None, int | None]]
Config = dict[str, Any]

TABLE: Config = {"type": "table"}
VIEW: Config = {"type": "view"}
APPEND: Config = {"type": "incremental"}
MERGE = APPEND | {"uniqueKey": ["id"]}
BY_DAY = {"partitionBy": "day"}
DEMANDING = BY_DAY | {"requirePartitionFilter": True}
# Id 1 lies in January, and 40 and 41 in February.
OLD: Rows = [(1, 0), (40, 0)]
NEW: Rows = [(40, 5), (41, 5)]
MERGED: Rows = [(1, 0), *NEW]
RECENT = "day >= '2026-02-01'"
# Id 1, which is stored under January, now in February.
MOVED = "SELECT 1 AS id, 5 AS n, DATE '2026-02-20' AS day"


class Ran(NamedTuple):
    warehouse: Warehouse
    manifest: Manifest
    action: Action
    attempt: AttemptView


class NotTried(Exception):
    """The form cannot be tried here, for the reason given."""


class Costly(Exception):
    """The rows are right, and cost more than they should."""


@dataclass(frozen=True)
class Step:
    """In its texts, `Scratch` fills in <table>, <base>, <view>, <dataset>, <me> and <tag>."""

    config: Config
    # The file's SQL, or the rows that its query returns.
    body: str | Rows
    # The table's rows afterwards, as `columns` gives them; None leaves them unread.
    leaves: Rows | None
    columns: str = "id, n"
    # The action's entry in sqlxflow.yaml.
    settings: dict[str, Any] = field(default_factory=dict)
    # Statements that set the scene. They are not of our making, so their failure skips the form.
    before: tuple[str, ...] = ()
    full_refresh: bool = False
    # The query of an assertion that the action waits for, and whether the run leaves that out.
    gate: str = ""
    excludes_gate: bool = False
    # Text that the run's error must hold. Without it, the run must succeed.
    error: str = ""
    unsafe_to_retry: bool = False
    effect: str = ""
    notice: str = ""
    # Returns what else is wrong, if anything.
    then: Callable[[Ran], str] | None = None


class Form(NamedTuple):
    name: str
    # What a user writes to get it.
    used_by: str
    steps: list[Step]
    # BigQuery itself, or what it borrows from the project since a scratch dataset has none.
    needs: Literal["", "BigQuery", "policy tag", "Iceberg table"] = ""
    # The first word of its name is a table prefix, and <plain> its table's name without that.
    has_prefix: bool = False


def select(rows: Rows, more: str = "") -> str:
    def number(value: int | None) -> str:
        return f"CAST({'NULL' if value is None else value} AS INT64)"

    return "\nUNION ALL ".join(
        f"SELECT {number(key)} AS id, {number(n)} AS n, "
        f"DATE_ADD(DATE '2026-01-01', INTERVAL {number(key)} DAY) AS day{more and f', {more}'}"
        for key, n in rows
    )


def from_temporary(query: str) -> str:
    return f"pre_operations {{ CREATE TEMP TABLE batch AS {query} }}\nSELECT * FROM batch"


def load(config: Config, body: str | Rows, leaves: Rows | None, **more: Any) -> list[Step]:
    """Build the table from OLD, and then load `body`."""
    first = Step(config, OLD, OLD, settings=more.get("settings", {}))
    return [first, Step(config, body, leaves, **more)]
