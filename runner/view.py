"""A run as people see it: what `status`, `--json` and the report show. Never stored."""

from typing import Literal

from msgspec import Struct

from compiler.errors import Diagnostic

ActionStatus = Literal[
    "pending", "running", "succeeded", "failed", "skipped", "disabled", "cancelled"
]
RunStatus = Literal["running", "succeeded", "failed", "cancelled"]


class AttemptView(Struct, kw_only=True):
    number: int
    status: Literal["running", "succeeded", "failed", "cancelled"]
    # Seconds since 1970.
    started_at: float
    finished_at: float | None = None
    manifest: str = ""
    job_id: str = ""
    effect: str = ""
    # Filled only where the caller asks for scripts.
    script: str = ""
    fault: Diagnostic | None = None
    notices: tuple[str, ...] = ()
    # Something unrepeatable may have committed, so a retry needs force.
    spent: bool = False
    bytes_billed: int = 0
    slot_ms: int = 0
    rows_changed: int | None = None


class ActionView(Struct, kw_only=True):
    name: str
    status: ActionStatus
    attempts: int = 0
    error: str | None = None
    # Its edges within this run.
    dependencies: tuple[str, ...] = ()
    # Of a pending action, what it waits for; of a skipped one, the failures that held it back.
    waits_for: tuple[str, ...] = ()
    history: tuple[AttemptView, ...] = ()


class RunView(Struct, kw_only=True):
    run: str
    status: RunStatus
    # In words, such as "tick of nightly".
    trigger: str
    manifest: str
    started_at: float
    finished_at: float | None = None
    # Why the run could not start at all.
    error: str | None = None
    notices: tuple[str, ...] = ()
    # Dependencies come before their dependents.
    actions: tuple[ActionView, ...] = ()
