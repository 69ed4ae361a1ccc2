"""Puts the content, the style and the scripts into one file."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from sqlxflow.check.results import CheckedProject
from sqlxflow.compiler.manifest import Manifest
from sqlxflow.control.remedies import Advice
from sqlxflow.history.status import RunView
from sqlxflow.report.columns import Json
from sqlxflow.report.content import content_of

_PAGE = Path(__file__).with_name("page")
_SCRIPTS = (
    "elements.js",
    "list.js",
    "graph.js",
    "timeline.js",
    "columns.js",
    "details.js",
    "search.js",
    "main.js",
)


def render_report(
    manifest: Manifest,
    run: RunView | None,
    advice: Advice | None = None,
    checked: CheckedProject | None = None,
    manifests: dict[str, Manifest] | None = None,
    gaps: Sequence[Json] = (),
) -> str:
    """`manifests` has, by name, the code that the run's attempts used.

    Without `checked`, the page lists only the columns that configs describe.
    """
    script = "\n".join(['"use strict";', *map(_read, _SCRIPTS)])
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(_read("page.html")).render(
        content=content_of(manifest, run, advice or Advice(), checked, manifests or {}, gaps),
        style=_read("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _read(name: str) -> str:
    return (_PAGE / name).read_text(encoding="utf-8")
