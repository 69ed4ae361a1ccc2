"""All that the handlers know of the world: a store, a bus, a warehouse and a clock."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

from sqlxflow.causes import Cause
from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Target
from sqlxflow.compiler.settings import ActionSettings
from sqlxflow.metadata import Access, Column, Hidden, Member, MetadataPatch, Reading, Table


class TransientError(SqlxflowError):
    """The call may have taken effect, and making it again is safe."""


class PermanentError(SqlxflowError):
    """The service will not do this until somebody changes something; the text says what."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        # The line of the SQL that was sent, where the service names one.
        self.line = line


class CredentialsError(PermanentError):
    """No call can succeed until the user logs in."""


class JobMissing(TransientError):
    """No job has this id, or none that shows yet."""


class Stored(NamedTuple):
    data: bytes
    version: str


class Listed(NamedTuple):
    key: str
    written_at: float


class Store(Protocol):
    """Strongly consistent objects. Keys are ASCII paths, and none is a folder of another."""

    def get(self, key: str) -> Stored | None: ...

    def create(self, key: str, data: bytes) -> bool:
        """Write unless the key exists. False may be the caller's own write, its reply lost."""

    def replace(self, key: str, data: bytes, version: str) -> bool:
        """Write if the object is still at `version`. False is as doubtful as for `create`."""

    def list(self, prefix: str) -> Iterator[Listed]:
        """Yield, in key order, what lies under a prefix that ends in `/`. Not a snapshot."""

    def delete(self, key: str) -> None:
        """Remove the object if it is there."""


Topic = Literal["triggers", "actions", "events", "watcher"]


class Envelope(NamedTuple):
    data: bytes
    attributes: Mapping[str, str] = {}


class Delivery(NamedTuple):
    """A message as it arrives. A redelivery has the same id and time; a re-publish has not."""

    data: bytes
    attributes: Mapping[str, str]
    message_id: str
    published_at: float


class Bus(Protocol):
    def publish(self, topic: Topic, envelopes: Sequence[Envelope]) -> list[str]:
        """Return the message ids once the bus has taken every message."""


class JobRef(Struct, frozen=True):
    """Job ids are unique only within a project and a location."""

    id: str
    project: str
    location: str


class JobOptions(Struct, frozen=True, omit_defaults=True):
    # Free text: the warehouse makes legal labels of it.
    labels: dict[str, str] = {}
    timeout_seconds: int | None = None
    priority: Literal["interactive", "batch"] = "interactive"
    max_bytes_billed: int | None = None


def limits_of(settings: ActionSettings, **labels: str) -> JobOptions:
    """For a query about an action's table, which may take no more than the action itself."""
    return JobOptions(labels, settings.timeout_seconds, max_bytes_billed=settings.max_bytes_billed)


# A script tells the user something with `SELECT 'text' AS sqlxflow_notice`.
NOTICE_COLUMN = "sqlxflow_notice"


class JobOutcome(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A job that is done. It succeeded unless it has an error."""

    error: str = ""
    # Set once the job has ended, where the script knows more of its error than the warehouse.
    cause: Cause | None = None
    # The script's line, counted from 1; 0 if unknown.
    error_line: int = 0
    # Whether the same script may well succeed as a new job.
    transient: bool = False
    # Of a failed job: the first line of each statement whose change to anything permanent
    # stayed. None if that cannot be known.
    committed_lines: tuple[int, ...] | None = ()
    notices: tuple[str, ...] = ()
    bytes_billed: int = 0
    # Under row access policies, BigQuery does not say what it billed.
    bytes_withheld: bool = False
    slot_ms: int = 0
    rows_changed: int | None = None
    # By the warehouse's clock; 0 if unknown.
    ended_at: float = 0


# Runs a script to its success, and returns its job.
RunProbe = Callable[[str], JobRef]


class Lookup(NamedTuple):
    target: Target
    # An `input` is a table or view whose rows are read, and a `shard` one under a wildcard. Only
    # for those does it matter who may see which rows.
    role: Literal["output", "input", "shard", "routine"]


class Version(Struct, frozen=True, kw_only=True):
    """The state of a table, a view or a routine."""

    # Moves with each change of its rows or its definition, and never comes back.
    token: str = ""
    # By the warehouse's clock.
    changed_at: float = 0
    # None where the warehouse does not count them.
    rows: int | None = None
    # The SQL of a view or a routine.
    definition: str = ""
    # The CREATE of a procedure or a function in SQL. Its parameters' types may be left out.
    statement: str = ""
    # Of a routine in any language, as it was written. Some of its CREATE may stand before it.
    body: str = ""
    expires: bool = False
    # Rows may be arriving that do not move the token yet.
    is_streamed: bool = False
    # Why it may read differently under the same token, as in "has streamed rows".
    doubt: str = ""


class Warehouse(Protocol):
    """BigQuery, or something that answers as it would. Safe to call from several threads.

    Calls raise `TransientError` or `PermanentError`. Datasets and queries are in the location
    that the warehouse was opened with, unless a call names one.
    """

    def describe(self, target: Target) -> Table | None:
        """Return None only when the table or its dataset is known not to exist."""

    def changed_at(self, target: Target) -> float:
        """Return when a table that exists last changed."""

    def versions(self, lookups: Sequence[Lookup]) -> list[Version | None]:
        """Ask side by side, with no job. None is what does not exist; a refusal is a `doubt`."""

    def shards(self, pattern: Target) -> list[Target]:
        """List in order the tables that a name which ends in `*` takes in."""

    def members(self, dataset: Target) -> list[Member] | None:
        """List the dataset that a target lies in, or return None if there is no such dataset."""

    def access(self, target: Target, *, with_grants: bool) -> Access:
        """Return what protects a table that exists."""

    def hidden_input(self, reading: Reading) -> Callable[[], list[Hidden]]:
        """Start looking for input that the account would read filtered or masked.

        The result waits for the answer, so that other calls can be made meanwhile.
        """

    def describe_query(
        self, sql: str, options: JobOptions | None = None, run: RunProbe | None = None
    ) -> tuple[Column, ...]:
        """Return the columns of the last statement. Those before it change nothing permanent.

        Where that takes a job, `run` runs it if it is given.
        """

    def acting_as(self, service_account: str) -> "Warehouse":
        """The same warehouse, with every call made as that account."""

    def estimate(self, sql: str) -> int | None:
        """Check SQL without running it, and return the bytes that it would read.

        None if they are withheld, as under row access policies.
        """

    def ensure_dataset(self, target: Target, location: str) -> None: ...

    def patch(self, target: Target, patch: MetadataPatch) -> None:
        """Apply a patch in at most one update. A missing table or column is skipped."""

    def submit(self, job: JobRef, sql: str, options: JobOptions) -> None:
        """Start a script, unless a job has this id. An error in the SQL is the job's outcome."""

    def wait(self, job: JobRef, seconds: float) -> JobOutcome | None:
        """Return None if the job still runs after about `seconds`. Raises `JobMissing`."""

    def unfinished_jobs(self, project: str) -> set[str]:
        """The ids of this account's jobs that are pending or running, in every location."""

    def cancel(self, job: JobRef) -> None:
        """Ask a job to stop; it may still succeed. A finished or unknown job is left alone."""

    def query(self, sql: str, options: JobOptions | None = None) -> list[dict[str, Any]]:
        """Run a script for a person, and return its last statement's rows as Python values."""


def described(warehouse: Warehouse, target: Target) -> Table | None:
    """The newest shard stands for a wildcard, as it does in BigQuery."""
    newest = warehouse.shards(target)[-1:] if "*" in target.name else [target]
    return warehouse.describe(newest[0]) if newest else None


# `map`, or a thread pool's where each call crosses a network.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


class Clock(Protocol):
    """`SystemClock`, or a simulation's stand-in."""

    def time(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class SystemClock:
    def time(self) -> float:
        return time.time()

    def sleep(self, seconds: float, /) -> None:
        # `time.sleep` fails with EINVAL where libfaketime shifts the clock.
        threading.Event().wait(seconds)
