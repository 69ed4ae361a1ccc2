"""The commands, their flags and their help. Each imports its work only when it is called."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from runner.cli.options import (
    Compiling,
    Folder,
    Force,
    Json,
    Picks,
    Place,
    Project,
    RunId,
    Workplace,
    join_word_lists,
    with_groups,
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def command(name: str, *examples: str) -> Callable[[Callable[..., None]], Any]:
    epilog = "\b\nExamples:\n" + "\n".join(
        f"  sqlxflow {name} {text}".rstrip() for text in examples
    )
    return lambda function: app.command(name, epilog=epilog)(with_groups(function))


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"sqlxflow {version('sqlxflow')}")
        raise typer.Exit


@app.callback(epilog="\b\nExample:\n  sqlxflow init shop && sqlxflow run shop")
def _program(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Run Dataform projects on BigQuery, or on this machine against DuckDB."""


@command("init", "shop")
def _init(folder: Folder = None) -> None:
    """Write a small project that runs as it is."""
    from runner.cli.commands.init import init

    init(folder or Path())


@command("compile", "", "--json --vars region=north")
def _compile(
    project: Project, compiling: Compiling, folder: Folder = None, as_json: Json = False
) -> None:
    """Check the project, and exit non-zero on any error."""
    from runner.cli.commands.compile import check

    project.project_dir = folder or project.project_dir
    check(project, compiling, as_json)


@command("plan", "--actions orders --include-dependents", "--changed")
def _plan(place: Place, picks: Picks, compiling: Compiling, folder: Folder = None) -> None:
    """Print the scripts that run would send now, and why."""
    from runner.cli.commands.plan import plan

    place.project_dir = folder or place.project_dir
    plan(place, picks, compiling)


@command("run", "", "--tags daily --include-deps", "--workflow nightly --on cloud --env prod")
def _run(
    place: Workplace,
    picks: Picks,
    compiling: Compiling,
    folder: Folder = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Validate the scripts, and report the bytes to be read.")
    ] = False,
    run_tests: Annotated[
        bool, Option("--run-tests", help="Run only if the unit tests pass.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run the project, or a selection of it."""
    place.project_dir = folder or place.project_dir
    if run_tests:
        from runner.cli.commands.test import test

        test(place, compiling, as_json)
    if dry_run:
        from runner.cli.commands.plan import validate

        validate(place, picks, compiling, as_json)
    else:
        from runner.cli.commands.run import run

        run(place, picks, compiling, as_json)


@command("status", "", "last --watch")
def _status(
    place: Place,
    run: Annotated[str, Argument(metavar="RUN", help="A run's id, or last.")] = "",
    watch: Annotated[bool, Option("--watch", help="Follow the run until it ends.")] = False,
    limit: Annotated[int, Option(min=1, metavar="N", help="How many runs to list.")] = 20,
    as_json: Json = False,
) -> None:
    """List the runs, or show one."""
    from runner.cli.commands.status import list_runs, show_run

    if run or watch:
        show_run(place, run or "last", watch, as_json)
    else:
        list_runs(place, limit, as_json)


@command("retry", "last", "last orders --latest")
def _retry(
    place: Workplace,
    run: RunId,
    action: Annotated[str, Argument(metavar="ACTION", help="Only this action.")] = "",
    latest: Annotated[bool, Option("--latest", help="Use today's code.")] = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Retry what failed or was interrupted, and go on with the run."""
    from runner.cli.commands.run import deliver
    from runner.messages import Retry

    deliver(place, Retry(run, action, force, latest), as_json)


@command("cancel", "last")
def _cancel(place: Workplace, run: RunId, as_json: Json = False) -> None:
    """Cancel a run's jobs, and start no more."""
    from runner.cli.commands.run import cancel

    cancel(place, run, as_json)


@command(
    "send",
    """'{"type": "tick", "workflow": "nightly"}'""",
    """'{"type": "arrived", "table": "raw.orders", "id": "load-7"}'""",
)
def _send(
    place: Workplace,
    message: Annotated[str, Argument(metavar="JSON", help="The message, or - to read it.")],
    as_json: Json = False,
) -> None:
    """Publish one message, and follow its run."""
    from runner.cli.commands.run import send

    send(place, sys.stdin.buffer.read() if message == "-" else os.fsencode(message), as_json)


@command("backfill", "--from 2026-03-01 --to 2026-03-31 --days 7 --tags daily")
def _backfill(
    place: Workplace,
    picks: Picks,
    compiling: Compiling,
    first: Annotated[datetime, Option("--from", formats=["%Y-%m-%d"], help="The first day.")],
    last: Annotated[datetime, Option("--to", formats=["%Y-%m-%d"], help="The last day.")],
    days: Annotated[int, Option(min=1, metavar="N", help="Days in a window.")] = 1,
    again: Annotated[bool, Option("--again", help="Repeat finished windows too.")] = False,
    force: Force = False,
) -> None:
    """Run once per window of days. Each gets the vars start_date and end_date."""
    from runner.cli.commands.backfill import backfill, windows

    backfill(place, picks, compiling, windows(first.date(), last.date(), days), again, force)


@command("query", '"SELECT * FROM shop.orders LIMIT 5"', "--json - < check.sql")
def _query(
    place: Place,
    sql: Annotated[str, Argument(metavar="SQL", help="A query or a script, or - to read it.")],
    as_json: Json = False,
) -> None:
    """Run a query or a script, and print its rows."""
    from runner.cli.commands.query import query

    query(place, sys.stdin.buffer.read().decode("utf-8-sig") if sql == "-" else sql, as_json)


@command("test", "", "--on bigquery")
def _test(place: Place, compiling: Compiling, folder: Folder = None) -> None:
    """Run the unit tests, and show the rows that differ."""
    from runner.cli.commands.test import test

    place.project_dir = folder or place.project_dir
    test(place, compiling)


@command(
    "publish", "--on cloud --env prod", "--on cloud --env prod --manifest 3f2a9c0d41b7e6a85c10"
)
def _publish(
    place: Place,
    compiling: Compiling,
    manifest: Annotated[
        str, Option(metavar="HASH", help="Release this earlier manifest.", show_default=False)
    ] = "",
    allow_errors: Annotated[
        bool, Option("--allow-errors", help="Publish even with broken files.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Upload the compiled project, and make it the release."""
    from runner.cli.commands.publish import publish

    publish(place, compiling, manifest, allow_errors, as_json)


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
    from runner.cli.commands.report import report

    report(place, run, output)


def invoke(arguments: list[str]) -> None:
    """Run one command line. It always ends in `SystemExit`."""
    try:
        app(join_word_lists(arguments), prog_name="sqlxflow")
    except Exception as error:
        from compiler.errors import SqlxflowError
        from runner.cli.terminal import complain

        if not isinstance(error, SqlxflowError | OSError | UnicodeError):
            raise
        complain(str(error))
        sys.exit(1)


def main() -> None:
    # A CI system that stops a build should stop its jobs too, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A run keeps its graph to the end, so looking often for garbage in it, or at exit, is waste.
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)
    invoke(sys.argv[1:])
