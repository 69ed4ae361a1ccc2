"""What a finished BigQuery job tells us, and what the jobs of its statements add."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from google.cloud.bigquery import QueryJob

from sqlxflow.compiler.manifest import Target
from sqlxflow.gcp.access import BUSY, TRANSIENT_REASONS
from sqlxflow.ports import NOTICE_COLUMN, JobOutcome

# What the client raises as it reads a reply that lacks a field.
ODD_REPLY = (LookupError, TypeError, ValueError, AttributeError)

_BILLED = "statistics.query.totalBytesBilled"
_ROWS = "statistics.query.numDmlAffectedRows"
_POSITION = re.compile(r" at \[(\d+):\d+\]")
# These have no reason of their own.
_CONFLICT = re.compile(
    "Could not serialize access to table"
    "|Transaction is aborted due to concurrent update"
    "|Too many DML statements outstanding"
)
_MAY_CHANGE_ROWS = re.compile(r"\b(INSERT|UPDATE|DELETE|MERGE|TRUNCATE)\b", re.IGNORECASE)
_CREATES_TEMPORARY = re.compile(r"CREATE\s+(OR\s+REPLACE\s+)?TEMP(ORARY)?\s", re.IGNORECASE)
# Where BigQuery keeps a script's temporary tables. Users' hidden datasets start with _ too.
_TEMPORARY_DATASET = re.compile(r"_SESSION|_script[0-9a-f]{40}")
_NOTICE = re.compile(rf"SELECT '([^'\\]*)' AS {NOTICE_COLUMN};?")
_NOT_ATOMIC = frozenset({"EXPORT_DATA", "EXPORT_MODEL"})
_CHANGES_NOTHING = frozenset(
    {"SELECT", "ASSERT", "BEGIN_TRANSACTION", "COMMIT_TRANSACTION", "ROLLBACK_TRANSACTION"}
)


def legal_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """Make labels of free text. A long value keeps its end, where a table's own name is."""

    def legal(text: str) -> str:
        return re.sub(r"[^a-z0-9_-]", "_", text.lower())

    def key(text: str) -> str:
        return re.sub(r"^(?![a-z])", "x", legal(text))[:63]

    return {key(name): legal(value)[-63:] for name, value in labels.items()}


def split_position(message: str) -> tuple[str, int]:
    """Take the script's line out of an error, since it means nothing to the user."""
    # Earlier positions lie within a view or an EXECUTE IMMEDIATE string.
    *_, last = None, *_POSITION.finditer(message)
    if last:
        message = message[: last.start()] + message[last.end() :]
    return message.removeprefix("Query error: "), int(last[1]) if last else 0


def field(job: QueryJob, path: str) -> Any:
    """Read the reply itself, since the client's properties raise where a field is missing."""
    value: Any = job._properties
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def failed(job: QueryJob) -> bool:
    return field(job, "status.errorResult") is not None


def under_row_policies(job: QueryJob) -> bool:
    return bool(field(job, "statistics.rowLevelSecurityStatistics.rowLevelSecurityApplied"))


def tables_read(job: QueryJob) -> tuple[Target, ...]:
    named = (
        [each.get(key) for key in ("projectId", "datasetId", "tableId")]
        for each in field(job, "statistics.query.referencedTables") or ()
    )
    return tuple(Target(*parts) for parts in named if all(parts))


def needs_statements(job: QueryJob) -> bool:
    """Tell whether the jobs of a script's statements are worth a call to list them."""
    if failed(job):
        # A job that failed early has no statement type.
        return _kind(job) in ("SCRIPT", "") or _children(job) > 0
    # Only its statements may tell why a script shows no bytes.
    unbilled = field(job, _BILLED) is None
    tells = NOTICE_COLUMN in _sql(job) or bool(_MAY_CHANGE_ROWS.search(_sql(job)))
    return _children(job) > 0 and (unbilled or tells)


def outcome(job: QueryJob, statements: Sequence[QueryJob] | None) -> JobOutcome:
    """Sum a job up. `statements` is None if they are needed and could not be listed."""
    permanent = None if statements is None else _permanent(job, statements)
    steps = statements or ()
    counts = [
        rows for step in (job, *(permanent or ())) if (rows := _number(step, _ROWS)) is not None
    ]
    reason = _text(job, "status.errorResult.reason")
    message, line = split_position(_text(job, "status.errorResult.message") or reason)
    if failed(job):
        message = message or "The job failed, and BigQuery gave no reason."
        line = line or next((_line(step) for step in steps if failed(step)), 0)
    return JobOutcome(
        error=message,
        error_line=line,
        transient=reason in TRANSIENT_REASONS
        or bool(_CONFLICT.search(message))
        or (reason == "quotaExceeded" and bool(BUSY.search(message))),
        committed_lines=_lines(permanent) if failed(job) else (),
        notices=tuple(found[1] for step in steps if (found := _NOTICE.fullmatch(_sql(step)))),
        bytes_billed=_number(job, _BILLED) or 0,
        bytes_withheld=any(
            under_row_policies(step) and not _number(step, _BILLED) for step in (job, *steps)
        ),
        slot_ms=_number(job, "statistics.query.totalSlotMs") or 0,
        rows_changed=sum(counts) if counts else None,
        ended_at=(_number(job, "statistics.endTime") or 0) / 1000,
    )


def _permanent(job: QueryJob, statements: Sequence[QueryJob]) -> list[QueryJob] | None:
    """Return the statements whose changes stayed, or None if that cannot be known."""
    # A listing may lag, and a cancelled script's last statement may still be about to commit.
    running = any(field(step, "status.state") != "DONE" for step in statements)
    if len(statements) < _children(job) or running:
        return None
    broke_down = _text(job, "status.errorResult.reason") in TRANSIENT_REASONS
    if _kind(job) == "SCRIPT" and broke_down and not any(map(failed, statements)):
        # The error was in what runs the script, so its record of statements may be short.
        return None
    # A statement that does not say what it is may be the COMMIT.
    commits = [s for s in statements if _kind(s) in ("COMMIT_TRANSACTION", "") and not failed(s)]
    if not all(map(_transaction, commits)):
        return [step for step in statements if _changed(step)]
    committed = {"", *map(_transaction, commits)}
    return [step for step in statements if _changed(step) and _transaction(step) in committed]


def _changed(step: QueryJob) -> bool:
    """Tell whether a statement changed anything permanent. In doubt, it did."""
    if failed(step):
        return _kind(step) in _NOT_ATOMIC
    skipped = field(step, "statistics.query.ddlOperationPerformed") == "SKIP"
    is_expression = field(step, "statistics.scriptStatistics.evaluationKind") == "EXPRESSION"
    if skipped or is_expression or _kind(step) in _CHANGES_NOTHING:
        return False
    is_ddl = _number(step, _ROWS) is None
    table = "statistics.query.ddlTargetTable" if is_ddl else "configuration.query.destinationTable"
    if _TEMPORARY_DATASET.fullmatch(_text(step, f"{table}.datasetId")):
        return False
    return not _CREATES_TEMPORARY.match(_sql(step))


def _text(job: QueryJob, path: str) -> str:
    return value if isinstance(value := field(job, path), str) else ""


def _number(job: QueryJob, path: str) -> int | None:
    return _whole(field(job, path))


def _whole(value: Any) -> int | None:
    with suppress(TypeError, ValueError):
        return int(float(value))
    return None


def _sql(job: QueryJob) -> str:
    return _text(job, "configuration.query.query")


def _kind(job: QueryJob) -> str:
    return _text(job, "statistics.query.statementType")


def _children(job: QueryJob) -> int:
    return _number(job, "statistics.numChildJobs") or 0


def _transaction(step: QueryJob) -> str:
    return _text(step, "statistics.transactionInfo.transactionId")


def _line(step: QueryJob) -> int:
    """Return a statement's first line, or that of the CALL that led to it; 0 if unknown."""
    match field(step, "statistics.scriptStatistics.stackFrames"):
        case [*_, {"startLine": line}]:
            return _whole(line) or 0
    return 0


def _lines(statements: Sequence[QueryJob] | None) -> tuple[int, ...] | None:
    lines = {_line(step) for step in statements or ()}
    return None if statements is None or 0 in lines else tuple(sorted(lines))
