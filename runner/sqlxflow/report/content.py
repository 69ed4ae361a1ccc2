"""All that the page shows, as JSON. Actions name each other by their place in the list."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from sqlxflow.check.results import CheckedProject
from sqlxflow.compiler.errors import Diagnostic
from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.control.remedies import Advice
from sqlxflow.control.wording import billed, counted, duration, moment, savings, size
from sqlxflow.history.status import ActionView, AttemptView, RunView
from sqlxflow.report.columns import Json, columns_of, is_partial
from sqlxflow.report.layout import lay_out
from sqlxflow.report.timing import Timeline, critical_path, last_moment
from sqlxflow.state.proofs import UNCHANGED

# What colours an action: its status in a run, and otherwise what it is. The worst come first.
_STATES = (
    *("failed", "broken", "interrupted", "cancelled", "skipped", "running", "pending"),
    *("succeeded", "unchanged"),
    *("table", "incremental", "view", "operations", "assertion"),
    *("disabled", "source", "unselected"),
)
_TICKS = 4
_UNCHANGED = "unchanged: its code, its inputs and its table were as its last build left them"


def content_of(
    manifest: Manifest,
    run: RunView | None,
    advice: Advice,
    checked: CheckedProject | None,
    manifests: dict[str, Manifest],
    gaps: Sequence[Json],
) -> Json:
    views = {view.name: view for view in run.actions} if run else {}
    numbers = {name: number for number, name in enumerate(manifest.actions)}
    sources, clock = _Sources(manifests), Timeline(run) if run else None
    actions: list[Json] = [
        _action(action, numbers, run is not None)
        | {"partial": is_partial(action, checked), "source": sources.of(manifest, name)}
        | (
            _outcome(views[name], numbers, advice, clock, sources)
            if clock and name in views
            else {}
        )
        for name, action in manifest.actions.items()
    ]
    for view in views.values():
        for cause in view.waits_for if view.status == "skipped" else ():
            actions[numbers[cause]]["blocked"].append(numbers[view.name])
    edges = [(parent, n) for n, action in enumerate(actions) for parent in action["dependencies"]]
    places, bends = lay_out(len(actions), edges)
    counts = Counter(action["state"] for action in actions)
    return {
        "project": manifest.project,
        "run": run and clock and _run(run, numbers, advice, clock),
        "counts": [(state, counts[state]) for state in _STATES if counts[state]],
        "failures": [n for n, action in enumerate(actions) if action["state"] in _STATES[:2]],
        "notices": [
            *(run.notices if run else ()),
            *(str(found) for found in _without_action(manifest)),
        ],
        "gaps": gaps,
        "actions": actions,
        "columns": columns_of(manifest, checked),
        "places": places,
        "edges": [(*edge, bends.get(edge, [])) for edge in edges],
        "sources": list(sources.numbers),
    }


class _Sources:
    """Numbers each version of each file, so that the page holds it once."""

    def __init__(self, manifests: dict[str, Manifest]) -> None:
        self._manifests = manifests
        self.numbers: dict[tuple[str, str], int] = {}

    def of(self, manifest: Manifest, name: str) -> int:
        file = manifest.actions[name].file
        return self.numbers.setdefault((file, manifest.sources.get(file, "")), len(self.numbers))

    def ran(self, attempt: AttemptView, name: str) -> tuple[int, Action] | None:
        manifest = self._manifests.get(attempt.manifest)
        if manifest is None or name not in manifest.actions:
            return None
        return self.of(manifest, name), manifest.actions[name]


def _without_action(manifest: Manifest) -> list[Diagnostic]:
    shown = {error for action in manifest.actions.values() for error in action.errors}
    return [found for found in manifest.diagnostics if found not in shown]


def _run(run: RunView, numbers: dict[str, int], advice: Advice, clock: Timeline) -> Json:
    span = last_moment(run) - run.started_at
    return {
        "id": run.run,
        "status": "interrupted" if advice.interrupted else run.status,
        "trigger": run.trigger,
        # The page travels, so it does not use the zone of the machine that wrote it.
        "started": moment(run.started_at, utc=True),
        "seconds": clock.seconds,
        "took": duration(span),
        "billed": billed(*run.billed),
        "savings": savings(*run.saved),
        "ticks": [_tick(clock.seconds * n / _TICKS, clock.seconds) for n in range(_TICKS + 1)],
        "pauses": [(clock.at(end), duration(length)) for end, length in clock.pauses],
        "criticalPath": [numbers[name] for name in critical_path(run)],
        "remedies": advice.remedies,
        "cautions": advice.cautions,
    }


def _tick(seconds: float, whole: float) -> str:
    return f"{seconds * 1000:.0f} ms" if whole < 1 else duration(seconds)


def _action(action: Action, numbers: dict[str, int], in_a_run: bool) -> Json:
    state: str = "disabled" if action.disabled else action.kind
    if action.kind == "declaration":
        state = "source"
    elif in_a_run or action.errors:
        state = "unselected" if in_a_run else "broken"
    label, within = action.target.name, action.target.schema
    if action.check:
        # The long names of a table's built-in assertions differ only at the end.
        label, within = label.rpartition("_assertions_")[2], action.check.table.name
    facts = {
        "Type": "materialized view" if action.materialized else action.kind,
        "Tags": ", ".join(action.tags),
        "Unique key": ", ".join(action.unique_key),
        "Partitioned by": action.partition_by,
        "Clustered by": ", ".join(action.cluster_by),
        "Protected": "yes" * action.protected,
        "Labels": ", ".join(f"{key}={value}" for key, value in action.labels.items()),
        "Checks as unique": ", ".join(action.check.unique_key if action.check else ()),
        "Checks each row": "\n".join(action.check.row_conditions if action.check else ()),
    }
    return {
        "name": action.name,
        "shortName": f"{action.target.schema}.{action.target.name}",
        "label": label,
        "within": within,
        "state": state,
        "file": action.file,
        "line": action.line,
        "tags": action.tags,
        "description": action.description,
        "facts": [fact for fact in facts.items() if fact[1]],
        "dependencies": [numbers[name] for name in action.dependencies],
        "errors": msgspec.to_builtins(action.errors),
        "sql": "\n---\n".join(sql.text.strip() for sql in action.statements.in_order),
        "attempts": [],
        "waitsFor": [],
        "blocked": [],
    }


def _outcome(
    view: ActionView, numbers: dict[str, int], advice: Advice, clock: Timeline, sources: _Sources
) -> Json:
    error = view.history[-1].error if view.history else None
    errors = [error or Diagnostic(view.error)] if view.error else []
    shown: Json = {}
    attempts, before = list[Json](), None
    for attempt in view.history:
        ran = sources.ran(attempt, view.name)
        changed = ran is not None and before is not None and ran != before
        attempts.append(_attempt(attempt, clock, changed) | {"source": ran and ran[0]})
        if ran:
            shown, before = {"source": ran[0]}, ran
    stopped = advice.interrupted and view.status == "running"
    if stopped and attempts:
        attempts[-1]["status"] = "interrupted"
    if any(attempt.script for attempt in view.history):
        shown["sql"] = ""
    state = "unchanged" if view.is_unchanged else view.status
    seconds = sum((each["end"] or clock.seconds) - each["start"] for each in attempts)
    return shown | {
        "state": "interrupted" if stopped else state,
        # Of all its attempts together.
        "seconds": seconds,
        "took": duration(seconds) if attempts and attempts[-1]["took"] else "",
        "errors": msgspec.to_builtins(errors),
        "failingRows": advice.failing_rows.get(view.name),
        "attempts": attempts,
        "waitsFor": [numbers[name] for name in view.waits_for if name in numbers],
    }


def _attempt(attempt: AttemptView, clock: Timeline, changed: bool) -> Json:
    finished, rows = attempt.finished_at, attempt.rows_changed
    took = "" if finished is None else duration(finished - attempt.started_at)
    facts = {
        "Started": moment(attempt.started_at, utc=True),
        "Took": took,
        "Effect": _UNCHANGED if attempt.effect == UNCHANGED else attempt.effect,
        "Changed": "" if rows is None else counted(rows, "row"),
        "Billed": billed(attempt.bytes_billed, attempt.bytes_withheld),
        "Last build billed": size(attempt.bytes_saved) if attempt.bytes_saved else "",
        "Slot time": duration(attempt.slot_ms / 1000) if attempt.slot_ms else "",
        "Job": attempt.job_id,
        "Code": "changed since the attempt before" * changed,
        "Error": str(attempt.error or ""),
        "Notes": "\n".join(attempt.notices),
    }
    return {
        "number": attempt.number,
        "status": attempt.status,
        "start": clock.at(attempt.started_at),
        "end": finished and clock.at(finished),
        "took": took,
        "error": msgspec.to_builtins(attempt.error),
        "facts": [fact for fact in facts.items() if fact[1]],
        "script": attempt.script,
    }
