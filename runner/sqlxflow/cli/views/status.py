"""`status`: the workflows and the runs, or one run."""

import time
from typing import Any

import msgspec

from sqlxflow.cli.views import summary
from sqlxflow.cli.views.live import ending
from sqlxflow.cli.views.older_rows import older_rows
from sqlxflow.cli.views.terminal import Screen, print_json
from sqlxflow.control import older_code
from sqlxflow.control.backends import Backend
from sqlxflow.control.wording import counted, duration, moment
from sqlxflow.history.gaps import GapView
from sqlxflow.history.overview import WorkflowView
from sqlxflow.history.status import ActionView, RunView
from sqlxflow.selection import some_of

MOST_QUEUED_SHOWN = 3
MOST_FILLS_SHOWN = 5


def show_overview(
    backend: Backend,
    workflows: list[WorkflowView],
    runs: list[RunView] | None,
    is_filtered: bool,
    as_json: bool,
) -> None:
    """With `runs` None, only the workflows are asked for."""
    if as_json:
        print_json(list(map(_listed, workflows if runs is None else runs)))
        return
    screen = Screen()
    if workflows:
        _show_workflows(backend, screen, workflows)
    elif runs is None:
        screen.say("There is no such workflow." if is_filtered else "There is no workflow.")
    if runs is not None:
        if workflows:
            screen.say()
        _show_runs(backend, screen, runs, is_filtered)
    for line in older_rows(older_code.listed(backend, backend.state.backfills.codes())):
        screen.say(line)


def _listed(view: RunView | WorkflowView) -> dict[str, Any]:
    found: dict[str, Any] = msgspec.to_builtins(view)
    (found.get("last_run") or found).pop("actions", None)
    return found


def _show_workflows(backend: Backend, screen: Screen, workflows: list[WorkflowView]) -> None:
    screen.rows(
        [
            {
                "workflow": found.workflow,
                "state": "paused" if found.paused else "active",
                "last result": backend.status_of(found.last_run) if found.last_run else "",
                "last started": moment(found.last_run.started_at) if found.last_run else "",
                "next": moment(found.next_at) if found.next_at else "",
                "queued": len(found.queued),
            }
            for found in workflows
        ]
    )
    for found in workflows:
        name = found.workflow
        if found.missed:
            screen.say(f"{name} is late: it had not succeeded by {moment(found.missed)}.")
        if found.lacks:
            screen.say(f"{name} still waits for {some_of(found.lacks, 20)}.")
        if found.paused_since:
            dropped = f"{counted(found.dropped_ticks, 'tick')} dropped"
            screen.say(f"{name} was paused at {moment(found.paused_since)}, with {dropped} since.")
            screen.say(f"  To resume it:  {backend.command('resume', name)}")
        if found.queued:
            screen.say(f"{name} has {counted(len(found.queued), 'trigger')} queued, oldest first:")
            for queued in found.queued[:MOST_QUEUED_SHOWN]:
                screen.say(f"  {queued.run} ({queued.trigger})")
            screen.say(f"  To cancel them all:  {backend.command('cancel', '--workflow', name)}")
        if found.runs_owed:
            screen.say(found.owed_in_words)
        for gap in found.gaps:
            _show_gap(backend, screen, gap)


def _show_gap(backend: Backend, screen: Screen, gap: GapView) -> None:
    screen.say(f"{gap.table} has a gap of {gap.days}. {gap.explanation}", "warning")
    for place, words in enumerate(gap.fill[:MOST_FILLS_SHOWN]):
        screen.say(f"  {'and then:' if place else 'To fill it:':<14}  {backend.command(*words)}")
    if more := len(gap.fill[MOST_FILLS_SHOWN:]):
        screen.say(f"  And {more} more, which `{backend.command('status')}` then shows.")
    screen.say(f"  To dismiss it:  {backend.command(*gap.dismiss)}")


def _show_runs(backend: Backend, screen: Screen, views: list[RunView], filtered: bool) -> None:
    if not views:
        none_yet = f"There is no run yet. `{backend.command('run')}` starts one."
        screen.say("There is no such run." if filtered else none_yet)
        return
    screen.rows(
        [
            {
                "run": view.run,
                "status": (state := backend.status_of(view)),
                "started": moment(view.started_at),
                "took": "" if state == "interrupted" else summary.elapsed(view),
                "trigger": view.trigger,
            }
            for view in views
        ]
    )


def show_run(backend: Backend, view: RunView, was_watched: bool, as_json: bool) -> None:
    if as_json:
        print_json(summary.run_as_json(view))
        return
    screen = Screen()
    if not was_watched:
        screen.say(f"Run {view.run} ({view.trigger}), started {moment(view.started_at)}")
        dead = backend.status_of(view) == "interrupted"
        for action in view.actions:
            stopped = dead and action.status == "running"
            state, detail = ("interrupted", "") if stopped else (action.status, _detail(action))
            screen.say(f"  {state:<9}  {action.name} {detail}".rstrip(), state)
    summary.summarize(backend, screen, view)


def _detail(action: ActionView) -> str:
    if action.waits_for:
        verb = "waits for" if action.status == "pending" else "blocked by"
        return f"({verb} {some_of(action.waits_for, 3)})"
    if not action.history:
        return ""
    last = action.history[-1]
    tries = f" at attempt {action.attempts}" if action.attempts > 1 else ""
    if last.finished_at is None:
        return f"(for {duration(time.time() - last.started_at)}, job {last.job_id}){tries}"
    return ending(last) + tries
