"""The warehouse's errors about our own SQL, in the terms of the user's config."""

import re

from msgspec.structs import replace

from sqlxflow.causes import Cause
from sqlxflow.causes.base import REBUILD
from sqlxflow.causes.loads import AssertionFailed
from sqlxflow.ports import JobOutcome
from sqlxflow.script.script import Script

_LOST = re.compile(r"Name (\S+) not found inside (?:S|DATAFORM_SOURCE)\b")
_RETYPED = re.compile("cannot be (?:inserted into|assigned to)", re.IGNORECASE)
# A script that was stored in format 1 or 2 lists no guards. This is what its assertion raises.
_UNLISTED = re.compile(r"Assertion failed: (\d+) row\(s\) (.*)", re.DOTALL)


def with_cause(script: Script, outcome: JobOutcome) -> JobOutcome:
    """Give a failed job the cause of the guard that stopped it, and that cause's sentence."""
    if cause := _raised(script, outcome.error):
        return replace(outcome, error=str(cause), cause=cause)
    return replace(outcome, error=explained(script, outcome.error))


def _raised(script: Script, error: str) -> Cause | None:
    # The first, since a value from the rows may hold another guard's text.
    if text := min((text for text in script.guards if text in error), key=error.find, default=""):
        return replace(script.guards[text], value=error.partition(text)[2])
    found = script.effect == "check" and not script.guards and _UNLISTED.match(error)
    return AssertionFailed(found[1], found[2]) if found else None


def explained(script: Script, error: str) -> str:
    """Explain a change of columns that no dry run could find before the script ran."""
    if script.effect not in ("append", "merge", "overwrite", "backfill"):
        return error
    if (lost := _LOST.search(error)) and re.search(
        rf"INSERT (?:INTO \S+ )?\([^)]*\b{re.escape(lost[1])}\b", script.text
    ):
        return (
            f"The query no longer has {lost[1]}, which the table has. Select it again, set "
            f'onSchemaChange: "SYNCHRONIZE" to drop it, or {REBUILD}.'
        )
    if _RETYPED.search(error):
        return f"{error.rstrip('.')}. If a column's type has changed, cast it, or {REBUILD}."
    return error
