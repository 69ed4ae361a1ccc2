"""A run's summary: what failed, where, what that blocked, and the command that fixes it."""

import time
from collections import Counter
from textwrap import indent
from typing import Any, get_args

import msgspec

from sqlxflow.cli.app import fail_if
from sqlxflow.cli.views.terminal import Screen, print_json
from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.control.backends import Backend
from sqlxflow.control.remedies import Advice, advise, earlier_failure, failing_rows
from sqlxflow.control.sources import missing_sources
from sqlxflow.control.wording import billed, counted, duration, savings
from sqlxflow.history.status import ActionStatus, ActionView, RunView
from sqlxflow.selection import some_of
from sqlxflow.state.records import WARNING

MOST_FAILURES_SHOWN = 20
MOST_NOTICES_SHOWN = 20


def show_outcome(backend: Backend, views: list[RunView], as_json: bool) -> None:
    """Show the runs that a command led to, and fail unless all succeeded."""
    show_runs(backend, views, as_json)
    fail_if(any(view.status != "succeeded" for view in views))


def show_runs(backend: Backend, views: list[RunView], as_json: bool) -> None:
    for view in views:
        summarize(backend, Screen(aside=as_json), view)
    if as_json:
        # One arrival can start several workflows. The one to look at comes first.
        ordered = sorted(views, key=lambda view: view.status == "succeeded")
        nothing: dict[str, object] = {"run": None, "status": "succeeded", "actions": []}
        first, *others = [run_as_json(view) for view in ordered] or [nothing]
        print_json(first | {"other_runs": others} if others else first)


def show_earlier_failure(backend: Backend) -> None:
    if earlier := earlier_failure(backend):
        ended = "failed" if earlier.status == "failed" else "was cancelled"
        say = backend.listener.say
        say(f"\nThe last run had succeeded. An earlier one {ended}: {earlier.run}.")
        say("\n".join(advise(backend, earlier).lines()))


def run_as_json(view: RunView) -> dict[str, Any]:
    found: dict[str, Any] = msgspec.to_builtins(view)
    for action in found["actions"]:
        for attempt in action["history"]:
            del attempt["script"]
    return found


def elapsed(view: RunView) -> str:
    return duration((view.finished_at or time.time()) - view.started_at)


def summarize(backend: Backend, screen: Screen, view: RunView, with_remedies: bool = True) -> None:
    advice = None if view.status == "succeeded" else advise(backend, view)
    _notices(screen, view)
    if advice:
        _failures(backend, screen, view, advice)
    if view.error:
        screen.say(f"\nThe run could not start: {backend.aimed(view.error)}")
    state = backend.status_of(view)
    screen.say(f"\nRun {view.run} {state}: {_totals(view, state)}.", state)
    if saved := savings(*view.saved):
        screen.say(saved)
    if advice:
        for line in advice.lines() if with_remedies else advice.cautions:
            screen.say(line)


def _totals(view: RunView, state: str) -> str:
    counts = Counter(action.status for action in view.actions)
    parts = [f"{counts[status]:,} {status}" for status in get_args(ActionStatus) if counts[status]]
    took = "" if state == "interrupted" else f" in {elapsed(view)}"
    return f"{', '.join(parts) or 'no actions'}{took}, {billed(*view.billed)} billed"


def _notices(screen: Screen, view: RunView) -> None:
    by_text: dict[str, list[str]] = {}
    for action in view.actions:
        for text in action.history[-1].notices if action.history else ():
            by_text.setdefault(text, []).append(action.name)
    if view.notices or by_text:
        screen.say()
    notices = [*view.notices]
    for text, names in by_text.items():
        named = f"{some_of(names, 3)}: {text.removeprefix(WARNING)}"
        if text.startswith(WARNING):
            screen.say(WARNING + named, "warning")
        else:
            notices.append(named)
    for text in notices[:MOST_NOTICES_SHOWN]:
        screen.say(f"note: {text}")
    if len(notices) > MOST_NOTICES_SHOWN:
        screen.say(f"note: --json shows {len(notices) - MOST_NOTICES_SHOWN} more.")


def _failures(backend: Backend, screen: Screen, view: RunView, advice: Advice) -> None:
    failed = [action for action in view.actions if action.status == "failed"]
    missing = missing_sources(backend, view)
    shown = [action for action in failed if action.name not in missing.explained]
    skipped = [action for action in view.actions if action.status == "skipped"]
    for action in shown[:MOST_FAILURES_SHOWN]:
        screen.say(f"\nfailed: {action.name}", "failed")
        screen.say(indent(backend.aimed(action.error or ""), "  "))
        if action.name in advice.failing_rows and not _show_rows(backend, screen, view, action):
            screen.say(f"  To see the rows:  {advice.failing_rows[action.name]}")
        if blocked := [each.name for each in skipped if action.name in each.waits_for]:
            screen.say(f"  It blocked {counted(len(blocked), 'action')}: {some_of(blocked)}")
    if more := len(shown[MOST_FAILURES_SHOWN:]):
        report = backend.command("report", view.run)
        screen.say(f"\n`{report}` shows {counted(more, 'more failure')}.")
    if missing.text:
        screen.say(f"\n{missing.text}")


def _show_rows(backend: Backend, screen: Screen, view: RunView, action: ActionView) -> bool:
    try:
        # A pipe may end in a log, where a table's rows do not belong.
        if screen.is_terminal and (rows := failing_rows(backend, view, action)):
            screen.rows(rows, "    ")
            return True
    except SqlxflowError as error:
        screen.say(f"  Its rows could not be read: {error}")
    return False
