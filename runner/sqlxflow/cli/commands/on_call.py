"""Commands for whoever looks after the workflows."""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sqlxflow.cli.app import command, fail_if, opened
from sqlxflow.cli.commands.runs import deliver
from sqlxflow.cli.options import Folder, Json, Words, words_of
from sqlxflow.control.options import Compiling, Place, Workplace

Workflow = Annotated[str, Argument(metavar="WORKFLOW", help="A workflow of sqlxflow.yaml.")]


@command("pause", "nightly --on cloud --env prod")
def _pause(place: Workplace, workflow: Workflow, as_json: Json = False) -> None:
    """Have a workflow start no run until it is resumed."""
    from sqlxflow.messages import Pause

    deliver(place, Pause(workflow), as_json)


@command("resume", "nightly --on cloud --env prod")
def _resume(place: Workplace, workflow: Workflow, as_json: Json = False) -> None:
    """End a pause, and run what has waited."""
    from sqlxflow.messages import Resume

    deliver(place, Resume(workflow), as_json)


@command("dismiss", "stock_history", "stock_history --from 2026-03-03 --to 2026-03-05")
def _dismiss(
    place: Workplace,
    table: Annotated[str, Argument(metavar="TABLE", help="A table that `status` lists.")],
    first: Annotated[str, Option("--from", metavar="DAY", help="Only from this day on.")] = "",
    last: Annotated[str, Option("--to", metavar="DAY", help="Only up to this day.")] = "",
    as_json: Json = False,
) -> None:
    """Give up a table's gaps, so that they are neither filled nor listed."""
    from sqlxflow.messages import Dismiss

    deliver(place, Dismiss(table, first, last), as_json)


@command("freshness", "", "--actions orders --on cloud --env prod")
def _freshness(
    place: Place,
    compiling: Compiling,
    folder: Folder = None,
    actions: Annotated[
        Words, Option(metavar="NAME", help="Only these; * matches any text.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check each table that has a freshness setting, and fail if one is stale."""
    from sqlxflow.cli.views.freshness import show_freshness
    from sqlxflow.control.stale_tables import findings

    with opened(place) as backend:
        found = findings(backend, compiling, words_of("--actions", actions), now := time.time())
    show_freshness(found, now, as_json)
    fail_if(any(table.status != "fresh" for table in found))


@command("history", "orders", "shop.orders --limit 100 --json")
def _history(
    place: Place,
    action: Annotated[str, Argument(metavar="ACTION", help="Its name.")],
    limit: Annotated[int, Option(min=1, metavar="N", help="How many attempts to list.")] = 20,
    as_json: Json = False,
) -> None:
    """List an action's attempts across runs, with time, rows and bytes."""
    from sqlxflow.cli.views.history import show_attempts
    from sqlxflow.control.inspecting import attempts_of

    with opened(place) as backend:
        show_attempts(attempts_of(backend, action, limit), action, as_json)


@command("cost", "", "--days 7 --on cloud --env prod")
def _cost(
    place: Place,
    days: Annotated[int, Option(min=1, max=36500, metavar="N", help="How far back to look.")] = 30,
    limit: Annotated[
        int, Option(min=1, metavar="N", help="How many actions to list. --json has all.")
    ] = 20,
    as_json: Json = False,
) -> None:
    """Rank actions and workflows by bytes billed and slot time."""
    from sqlxflow.cli.views.history import show_costs
    from sqlxflow.history.costs import costs
    from sqlxflow.state.records import DAY

    with opened(place) as backend:
        found = costs(backend.state, time.time() - days * DAY)
    show_costs(found, days, limit, place.on == "local", as_json)


@command("report", "", "last --output run.html")
def _report(
    place: Place,
    run: Annotated[
        str, Argument(metavar="RUN", help="A run's id, or last. Without it, the project.")
    ] = "",
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The page.")] = Path(
        "report.html"
    ),
) -> None:
    """Write one HTML page about a run, or about the project."""
    from sqlxflow.report.request import page_of

    with opened(place) as backend:
        page = page_of(backend, run)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(page, encoding="utf-8")
    backend.listener.say(f"Wrote {output}")
