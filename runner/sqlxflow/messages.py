"""The JSON bodies on the topics. People type these, so their shapes are public."""

import hashlib
import re
from typing import Any, get_args

import msgspec
from msgspec import Struct

from sqlxflow.compiler.errors import SqlxflowError, suggestion
from sqlxflow.compiler.settings import Selection
from sqlxflow.days import Days
from sqlxflow.ports import Topic

MAX_BYTES = 1_000_000
_OBJECTS = msgspec.json.Decoder(dict[str, Any])


class Rejected(SqlxflowError):
    """A message that can never succeed. It is recorded with this cause and acknowledged."""


class _Message(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    pass


class Start(Selection, frozen=True, omit_defaults=True, tag_field="type", tag="start"):
    workflow: str = ""
    vars: dict[str, str | int | float] = msgspec.field(default_factory=dict)
    id: str = ""
    # A stored manifest to run in place of the release.
    manifest: str = ""
    # Shown with the run, such as "backfill of 2026-03-01".
    reason: str = ""
    # A run that this one takes over from, with other code. Both then count for one workflow.
    finishes: str = ""
    # The moment that the run's clock reads, as people type it. Empty for now.
    as_of: str = ""
    skip_unchanged: bool | None = None
    # Where a command has worked `actions` out: the whole names of those that a person gave. A full
    # refresh erases a snapshot only if it is named.
    named: tuple[str, ...] | None = None
    # Of a backfill: the days that each of these actions replaces.
    days: dict[str, Days] = msgspec.field(default_factory=dict)


class Tick(_Message, frozen=True, tag="tick"):
    workflow: str
    schedule: str = ""
    time_zone: str = ""


class Arrived(_Message, frozen=True, tag="arrived"):
    # A table, or an object as gs://bucket/name.
    table: str
    id: str | int = ""


class Sweep(_Message, frozen=True, tag="sweep"):
    # Either narrows the sweep, to save waiting for the next whole one.
    run: str = ""
    workflow: str = ""
    # The runner's own: which of so many shares of a whole sweep this is.
    share: int = 0
    shares: int = 0


class Cancel(_Message, frozen=True, tag="cancel"):
    # One of these two: a run, which may still be queued, or all that a workflow has queued.
    run: str = ""
    workflow: str = ""


class Pause(_Message, frozen=True, tag="pause"):
    workflow: str


class Resume(_Message, frozen=True, tag="resume"):
    workflow: str


class Retry(_Message, frozen=True, tag="retry"):
    run: str
    action: str = ""
    force: bool = False
    latest: bool = False
    rebuild: bool = False


class Dismiss(_Message, frozen=True, tag="dismiss"):
    """Gives up a table's gaps: all of them, or those of some days (YYYY-MM-DD)."""

    table: str
    first_day: str = ""
    last_day: str = ""


class RunAction(_Message, frozen=True, tag="run_action"):
    run: str
    action: str
    force: bool = False
    rebuild: bool = False


class WatchJobs(_Message, frozen=True, tag="watch_jobs"):
    """The runner's own: asks the watcher to work a shift."""

    token: str


class ActionFinished(_Message, frozen=True, tag="action_finished"):
    run: str
    action: str
    attempt: int
    status: str
    error: str = ""


class RunFinished(_Message, frozen=True, tag="run_finished"):
    run: str
    # Grows each time the run ends; two events with one run and epoch are the same outcome.
    epoch: int
    status: str
    workflow: str = ""
    failed: tuple[str, ...] = ()


class WorkflowLate(_Message, frozen=True, tag="workflow_late"):
    workflow: str
    # RFC 3339, in the workflow's time zone. Two events with one workflow and time are the same.
    expected_by: str


class GapFound(_Message, frozen=True, tag="gap_found"):
    workflow: str
    table: str
    # Days of data, as "2026-03-03" or "2026-03-05 to 2026-03-09". Equal events tell of one gap.
    days: tuple[str, ...]
    reason: str


Trigger = Start | Tick | Arrived | Sweep | Cancel | Retry | Pause | Resume | Dismiss
Event = ActionFinished | RunFinished | WorkflowLate | GapFound
Message = Trigger | RunAction | WatchJobs | Event

_BY_TYPE: dict[str, type[Message]] = {
    kind.__struct_config__.tag: kind for kind in get_args(Message)
}


def type_of(message: Message) -> str:
    return str(message.__struct_config__.tag)


def topic_of(message: Message) -> Topic:
    if isinstance(message, RunAction):
        return "actions"
    if isinstance(message, WatchJobs):
        return "watcher"
    return "events" if isinstance(message, Event) else "triggers"


def encode(message: Message) -> bytes:
    return msgspec.json.encode(message)


def json_object(data: bytes) -> dict[str, Any]:
    if len(data) > MAX_BYTES:
        raise Rejected(f"The message has {len(data):,} bytes; the limit is {MAX_BYTES:,}.")
    try:
        return _OBJECTS.decode(data)
    except (ValueError, RecursionError) as error:
        raise Rejected(f"The message is not a JSON object: {error}.") from None


def parse(body: dict[str, Any]) -> Message:
    name = body.get("type")
    if not isinstance(name, str):
        raise Rejected(f'The message needs a "type": one of {", ".join(_BY_TYPE)}.')
    if name not in _BY_TYPE:
        raise Rejected(f'No message has the type "{name}".{suggestion(name, _BY_TYPE)}')
    kind = _BY_TYPE[name]
    # A misspelt "tags" that was ignored would run the whole project.
    for key in sorted(body.keys() - {"type", *kind.__struct_fields__}):
        hint = suggestion(key, kind.__struct_fields__)
        raise Rejected(f'A "{name}" message has no key "{key}".{hint}')
    try:
        return msgspec.convert(body, kind)
    except msgspec.ValidationError as error:
        raise Rejected(f'The "{name}" message is malformed: {error}.') from None


def digest(*parts: object, length: int = 16) -> str:
    """Name anything, however long or odd, in a way that suits keys and job ids."""
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:length]


def slug(text: str, length: int = 40) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", text.lower())[:length].strip("-") or "x"
