"""How a script reports where a bound stood that comes from a table, a routine or a variable.

It does so by a notice, which becomes the table's label once the job has ended.
"""

import re
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sqlxflow.metadata import MetadataPatch
from sqlxflow.ports import NOTICE_COLUMN, JobOutcome
from sqlxflow.script.script import Script

if TYPE_CHECKING:
    from sqlxflow.facts.overwrites.positions import Position

LABELS = ("sqlxflow_start_", "sqlxflow_end_")
WINDOW = "sqlxflow_window"
# The label, its value so far, and the bound as a literal in hex.
_REPORT = re.compile(r"(sqlxflow_(?:start|end)_\w+) ([\w-]*) ((?:[0-9a-f]{2})*)")


def statement(label: str, last: "Position | None", sql: str) -> str:
    """BigQuery's list of a script's jobs has their SQL and not their rows, so this writes SQL."""
    return (
        "EXECUTE IMMEDIATE FORMAT(\n"
        f"  \"SELECT '%s %s %s' AS {NOTICE_COLUMN}\",\n"
        f"  '{label}', '{last.label if last else ''}',\n"
        f"  TO_HEX(CAST(LEFT(FORMAT('%T', {sql}), 64) AS BYTES))\n)"
    )


def taken(script: Script, outcome: JobOutcome) -> tuple[JobOutcome, MetadataPatch | None]:
    """Move the reports from the notices into the patch, which clears a label that has none."""
    patch = script.patch_after
    found = [each for each in map(_REPORT.fullmatch, outcome.notices) if each]
    labels = dict(patch.labels if patch else {})
    if outcome.error:
        # A script that has not come to its report has not come to its load.
        labels = {key: text for key, text in labels.items() if text or not key.startswith(LABELS)}
    for key in {each[1] for each in found}:
        own = [each for each in found if each[1] == key]
        labels[key] = _reach(key, own[0][2], [bytes.fromhex(each[3]).decode() for each in own])
        # A change of a label counts as a change of the table.
        if labels[key] and labels[key] == own[0][2]:
            del labels[key]
    if outcome.error and script.effect not in ("create", "overwrite", "backfill"):
        # The table may have its old rows or its new ones, so neither's bounds can be trusted.
        labels |= {key: "" for key in labels if key.startswith((*LABELS, WINDOW))}
    patch = replace(patch or MetadataPatch(), labels=labels)
    notices = tuple(each for each in outcome.notices if not _REPORT.fullmatch(each))
    return replace(outcome, notices=notices), None if patch == MetadataPatch() else patch


def _reach(label: str, last: str, literals: list[str]) -> str:
    # It brings in the reading of dates, which the functions load only when they need it.
    from sqlxflow.facts.overwrites.positions import Position, further

    first, *others = found = list(map(Position.of_literal, literals))
    if not (first and all(found)):
        return ""
    return further(label.startswith(LABELS[0]), first, *others, Position.of_label(last)).label
