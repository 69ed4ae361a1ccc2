"""A backfill's plan, and its runs."""

from msgspec.structs import replace

from sqlxflow.cli.views.summary import summarize
from sqlxflow.cli.views.terminal import Screen
from sqlxflow.control.backends import Backend
from sqlxflow.control.backfill.estimates import estimates
from sqlxflow.control.backfill.running import Backfill
from sqlxflow.control.wording import counted, size
from sqlxflow.history.status import RunView

MOST_WINDOWS_SHOWN = 40
_RESUMES = "The same command resumes from there."


def show_windows(work: Backfill, dry_run: bool, with_bytes: bool) -> None:
    screen, found = Screen(), list(estimates(work, with_bytes))
    has_bytes = any(each.bytes is not None for each in found)
    shown = [each for each in found if dry_run or each.days]
    rows = [
        {"action": e.name, "window": e.window, "by": e.column}
        | {"days": e.days or "built once", "jobs": e.jobs}
        | ({"reads": "unknown" if e.bytes is None else size(e.bytes)} if has_bytes else {})
        for e in shown
    ]
    if rows:
        screen.rows(rows)
    for name, why in work.plan.left_out.items():
        screen.say(f"{name} is left out: {why}.")
    if work.is_outdated:
        screen.say("The code, a table or an input has changed since, so earlier windows run again.")
    if not dry_run:
        screen.say()
        return
    turns = list(work.turns())
    for turn in turns[:MOST_WINDOWS_SHOWN]:
        is_retried = turn.standing.to_retry and turn.number == turn.standing.finished
        words = "would be retried" if is_retried else "would run"
        screen.say(f"{turn.title}: {'finished earlier' if turn.is_finished else words}")
    if len(turns) > MOST_WINDOWS_SHOWN:
        screen.say(f"And {len(turns) - MOST_WINDOWS_SHOWN:,} more.")
    read = f", which would read {size(sum(each.bytes or 0 for each in found))}" * has_bytes
    jobs = counted(sum(each.jobs for each in found), "job")
    screen.say(f"Dry run: {jobs}{read}. Nothing was changed.")


def show_backfill(backend: Backend, work: Backfill) -> bool:
    """Run it, with a summary of each window. Tell whether it got to its end."""
    screen, told, turns = Screen(), set[str](), list(work.turns())

    def show(view: RunView) -> None:
        # A retry would finish only this window, so the way on is the same command.
        notices = [text for text in view.notices if text not in told]
        told.update(notices)
        summarize(backend, screen, replace(view, notices=notices), with_remedies=False)
        screen.say()

    try:
        stopped = work.run(show)
    except KeyboardInterrupt:
        screen.say(f"Stopped. {_RESUMES}")
        raise
    if stopped:
        where = f"window {stopped.windows}" if stopped.step.days else "this run"
        screen.say(f"Stopped at {where}. {_RESUMES}")
        return False
    hint = " --again runs them all once more." * all(turn.is_finished for turn in turns)
    screen.say(f"The backfill is complete: {counted(turns[-1].windows or 1, 'window')}.{hint}")
    return True


def show_accepted(tables: list[str]) -> None:
    for name in tables:
        Screen().say(f"Accepted the rows of {name} as they are.")
    if not tables:
        Screen().say("No selected table has such rows of older code.")
