"""The command that recomputes a range of dates."""

from datetime import datetime
from typing import Annotated

from typer import BadParameter, Option

from sqlxflow.cli.app import command, fail_if, opened
from sqlxflow.control.options import Compiling, Picks, Selecting, Workplace

_DAY = ["%Y-%m-%d"]


@command(
    "backfill",
    "--from 2026-03-01 --to 2026-03-31 --actions visits --include-dependents",
    "--from 2026-01-01 --months 1 --tags daily --dry-run",
)
def _backfill(
    place: Workplace,
    tables: Selecting,
    compiling: Compiling,
    first: Annotated[
        datetime | None,
        Option("--from", formats=_DAY, metavar="DAY", help="The first day of data."),
    ] = None,
    last: Annotated[
        datetime | None,
        Option("--to", formats=_DAY, metavar="DAY", help="The last day; by default the newest."),
    ] = None,
    days: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Days in a window; by default as many as a table allows."),
    ] = None,
    months: Annotated[
        int | None, Option(min=1, metavar="N", help="Calendar months in a window.")
    ] = None,
    again: Annotated[bool, Option("--again", help="Repeat finished windows too.")] = False,
    force: Annotated[
        bool, Option("--force", help="Empty days that have no source, and load days again.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show each table's windows and jobs; run nothing.")
    ] = False,
    accept: Annotated[
        bool, Option("--accept", help="Keep the rows of older code as they are; run nothing.")
    ] = False,
) -> None:
    """Recompute days of incremental tables, whether they follow vars, the clock or a watermark."""
    from sqlxflow.cli.views.backfill import show_accepted, show_backfill, show_windows
    from sqlxflow.control import choosing, interrupts, older_code
    from sqlxflow.control.backfill.request import BackfillRequest
    from sqlxflow.control.backfill.running import Backfill

    picks, since, until = Picks(**vars(tables)), first and first.date(), last and last.date()
    if accept and (dry_run or again or force or days or months):
        raise BadParameter("it takes only a selection, --from and --to.", param_hint="--accept")
    if accept:
        with opened(place) as backend:
            choice = choosing.choose(backend, picks, compiling)
            accepted = older_code.accept(backend, choice.manifest, choice.reasons, since, until)
        show_accepted(accepted)
        return
    if not since:
        raise BadParameter("give the first day, such as 2026-03-01.", param_hint="--from")
    request = BackfillRequest(since, until, days, months, again, force)
    # Until the first run there is nothing to cancel, so Ctrl-C need not wait.
    with interrupts.heeded(at_once=True), opened(place) as backend:
        work = Backfill(backend, picks, compiling, request)
        show_windows(work, dry_run, with_bytes=dry_run and place.on != "local")
        if not dry_run:
            with interrupts.heeded():
                fail_if(not show_backfill(backend, work))
