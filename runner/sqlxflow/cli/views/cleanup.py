"""What `clean` keeps, and what it would drop or remove."""

from sqlxflow.control.backends import Backend
from sqlxflow.control.building import flags_of
from sqlxflow.control.dropping import shown
from sqlxflow.control.wording import counted
from sqlxflow.history.retention import OldRuns
from sqlxflow.review.cleaning import Cleanup


def show_cleanup(backend: Backend, found: Cleanup, orphans: bool, yes: bool) -> None:
    say = backend.listener.say
    for target, reason in found.kept.items():
        say(f"keeping {target}: {reason}")
    if not (found.tables or found.datasets):
        say("There is nothing to drop.")
    elif not yes and backend.manifest:
        for target in (*found.tables, *found.datasets):
            say(f"would drop {shown(target)}")
        words = ["clean", *["--orphans"] * orphans, *flags_of(backend.manifest.overrides), "--yes"]
        say(f"Nothing was dropped. To drop these:  {backend.command(*words)}")


def show_old_runs(backend: Backend, old: OldRuns, days: int, yes: bool) -> None:
    say = backend.listener.say
    for run, reason in old.kept.items():
        say(f"keeping {run}: {reason}")
    runs = f"{counted(len(old.removable), 'run')} that ended over {counted(days, 'day')} ago"
    if yes:
        say(f"Removed {runs}.")
    elif old.removable:
        again = backend.command("clean", "--runs", str(days), "--yes")
        say(f"Nothing was removed. To remove the {runs}:  {again}")
    else:
        say("There is nothing to remove.")
