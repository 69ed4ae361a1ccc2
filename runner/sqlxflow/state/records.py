"""Everything that a run stores, and the format version that each object carries.

Stored JSON keys never change, so a field that was renamed gives its stored name.
"""

from typing import Literal

from msgspec import Struct, field

from sqlxflow.causes import Cause
from sqlxflow.compiler.errors import Diagnostic
from sqlxflow.compiler.settings import Selection
from sqlxflow.days import Days
from sqlxflow.ports import JobOptions, JobRef
from sqlxflow.script.script import Script
from sqlxflow.state.proofs import Proof

FORMAT = 3
DAY = 24 * 3600
# A run takes messages for this long. The bucket's lifecycle must keep runs for longer.
RETRY_WINDOW = 30 * DAY
# A notice that starts so is shown as a warning.
WARNING = "warning: "

Outcome = Literal["succeeded", "failed", "cancelled"]


class Record(Struct, frozen=True, omit_defaults=True, kw_only=True):
    pass


class Release(Record, frozen=True):
    manifest: str


class Request(Record, frozen=True):
    """What a trigger asks for: enough for any instance to open the same run."""

    run: str
    trigger: str
    time: float
    selection: Selection
    # A table that no workflow waits for has an implicit one, which goes by the table's name.
    workflow: str = ""
    vars: dict[str, str] = {}
    # Empty for whatever is released when the run opens.
    manifest: str = ""
    # Set with a workflow's slot, so that a run which is opened twice has the same job ids.
    nonce: str = ""
    # A schedule, an arrival or another workflow asks for it, so all its vars are its workflow's.
    automatic: bool = False
    # None leaves it to the settings.
    skip_unchanged: bool | None = None
    # Of a backfill: the days that each of these actions replaces.
    days: dict[str, Days] = {}
    # Its time is a moment of a schedule: its workflow's, or that of the workflow that it follows.
    scheduled: bool = False
    # Of a run that fills a gap: each table that it loads, and the result key of the table's last
    # write when the run was planned.
    fills: dict[str, str] = {}


class Pool(Record, frozen=True):
    """A `max_jobs`: so many seats, each of which holds one attempt until that has its result."""

    # Empty for the environment's.
    workflow: str
    seats: int


class Seat(Record, frozen=True):
    run: str
    result_key: str


class Run(Record, frozen=True, tag="run"):
    id: str
    # Tells this run from an earlier one of the same id, whose jobs BigQuery remembers.
    nonce: str
    trigger: str
    # What `Date` gives in the project's JavaScript.
    time: float
    started_at: float
    workflow: str = ""
    manifest: str = ""
    full_refresh: bool = False
    # The DAG in topological order: each action to run, and those directly upstream of it.
    edges: dict[str, tuple[str, ...]] = {}
    disabled: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    # The service account that its jobs run as, if not the runner's own.
    service_account: str = ""
    # Each of its jobs needs a seat in each of these, taken in this order.
    pools: tuple[Pool, ...] = ()
    # Why a run that was due has no actions.
    error: str = ""
    # The rest are as its request has them.
    automatic: bool = False
    skip_unchanged: bool | None = None
    # Of a full refresh: the actions that its selection names outright.
    named: tuple[str, ...] = ()
    days: dict[str, Days] = {}
    scheduled: bool = False
    fills: dict[str, str] = {}

    def expired(self, now: float) -> bool:
        return now > self.started_at + RETRY_WINDOW


class IndexEntry(Record, frozen=True):
    run: str


class Retried(Record, frozen=True, tag="retried"):
    at: float
    message_id: str
    # Each action that this retry will run, with the number of its next attempt.
    attempts: dict[str, int]
    force: bool = False
    manifest: str = ""
    # Those of the actions that had succeeded.
    rebuilt: tuple[str, ...] = ()
    # Nothing that the run has yet to do appends, merges or operates.
    only_replaces: bool = False


class Cancelled(Record, frozen=True, tag="cancelled"):
    at: float
    message_id: str


class Finalized(Record, frozen=True, tag="settled"):
    at: float
    status: Outcome
    failed: tuple[str, ...] = ()
    # Of the admission that ends here.
    rank: float = 0


Entry = Retried | Cancelled | Finalized


class Result(Record, frozen=True, tag="result"):
    status: Outcome
    started_at: float
    finished_at: float
    manifest: str
    job_id: str = ""
    effect: str = ""
    # The cause's sentence, at its place in the project.
    error: Diagnostic | None = field(default=None, name="fault")
    # Formats 1 and 2 stored none.
    cause: Cause | None = None
    notices: tuple[str, ...] = ()
    # This attempt or an earlier one committed, or may have, something that is not idempotent.
    unsafe_to_retry: bool = field(default=False, name="spent")
    # The attempt is known to have changed nothing and, of an assertion, to have judged nothing.
    left_unchanged: bool = False
    # Set when the runner tries again by itself.
    retry_at: float = 0
    bytes_billed: int = 0
    bytes_withheld: bool = False
    slot_ms: int = 0
    rows_changed: int | None = None
    # Of a success that a later run may skip on.
    proof: Proof | None = None
    # Of a skipped attempt: what the table's last build was billed.
    bytes_saved: int = 0
    # Of a gate: a digest of its tables' versions, from before it read them.
    versions_seen: str = ""

    @property
    def never_started(self) -> bool:
        return self.status == "cancelled" and not self.job_id


class Claim(Record, frozen=True, tag="claim"):
    """The one job of an attempt. Every delivery submits this, whatever it would have built.

    An attempt that ends with no job stores its result in the claim's place, so that no duplicate
    delivery can start one.
    """

    at: float
    manifest: str
    job: JobRef
    script: Script
    options: JobOptions
    deadline: float
    already_unsafe: bool = field(default=False, name="spent_before")
    # Its columns may have been found by a job of their own.
    probed: bool = False
    # How long to wait before trying again by itself; None when no tries are left.
    backoff: float | None = None
    # What was read before the job started, if its result is to have a proof.
    proof: Proof | None = None
    versions_seen: str = ""


class Marker(Record, frozen=True):
    """Names the message whose deliveries, and no others, take the next step."""

    owner: str


class Admission(Record, frozen=True):
    """One opening of a run, in its place among the open runs."""

    run: str
    nonce: str
    # The log position at which it opened.
    opening: int
    manifest: str
    # Rises with each admission, and compares with the start times that format 1 ordered by.
    rank: float


class Admissions(Record, frozen=True):
    runs: tuple[Admission, ...] = ()
    last_rank: float = 0
    written_at: float = 0


class Waiter(Record, frozen=True):
    """An attempt to dispatch again when the action that it waits for ends."""

    run: str
    action: str
    attempt: int
    # Of one that waits for a seat: the booking that is being handed to it.
    offered: str = ""


class WatchedJob(Record, frozen=True):
    """A running job that no handler waits for. The watcher sends its continuation."""

    waiter: Waiter
    continuation: int
    job: JobRef
    deadline: float
    service_account: str = ""


class Shift(Record, frozen=True):
    """Names the one message that watches the jobs. It has no token while there are none."""

    token: str = ""
    until: float = 0
    # A watcher handed it on, which shows that there is one.
    relieved: bool = False


class Watch(Record, frozen=True):
    """Names an action that is still to end. When it does, the run may have ended too."""

    action: str


class Flag(Record, frozen=True):
    """Says what its key says, by being there."""


class Holder(Record, frozen=True):
    started_at: float
    run: str
    rank: float = 0

    @property
    def place(self) -> float:
        return self.rank or self.started_at


class Write(Record, frozen=True):
    """An attempt that changed a table, or may have."""

    run: str
    rank: float
    result_key: str


class Lock(Record, frozen=True):
    holder: Holder
    action: str
    attempt: int
    # The lock is free once this object exists.
    result_key: str
    # Of all the runs that have held the table, the one that was first admitted last.
    newest: Holder
    # The last write before the holder's.
    earlier_write: Write | None = None


class Usage(Struct, frozen=True, array_like=True, gc=False):
    """One attempt that has ended, as `history` and `cost` need it."""

    action: str
    attempt: int
    status: Outcome
    started_at: float
    seconds: float
    effect: str
    rows_changed: int | None
    bytes_billed: int
    slot_ms: int
    bytes_saved: int = 0
    bytes_withheld: bool = False


class RunUsage(Record, frozen=True):
    """Every attempt of a run up to one of its outcomes, which saves reading each result."""

    workflow: str
    attempts: tuple[Usage, ...]


class Reply(Record, frozen=True):
    """What became of a message from outside."""

    run: str = ""
    # The triggers that it queued, whose acknowledgements will name their runs.
    triggers: tuple[str, ...] = field(default=(), name="signals")
    note: str = ""
    rejection: str = field(default="", name="refusal")


class Heartbeat(Record, frozen=True):
    """The last sweep of a deployed runner, and the code that it ran."""

    at: float
    version: str


class AppliedTick(Record, frozen=True):
    schedule: str
    time_zone: str


class Applied(Record, frozen=True):
    """What Terraform has set up for the workflows. It writes this itself."""

    ticks: dict[str, AppliedTick] = {}
    sources: tuple[str, ...] = ()
    service_accounts: tuple[str, ...] = ()
