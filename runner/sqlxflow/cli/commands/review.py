"""Commands that try a change before it runs in production."""

import os
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from sqlxflow.cli.app import command, fail_if, opened
from sqlxflow.cli.options import Folder, Json, Words, words_of
from sqlxflow.control.options import Compiling, Matching, Picks, Place, RunPicks


@command("plan", "--actions orders --include-dependents", "--changed --defer --schema-suffix pr42")
def _plan(
    place: Place,
    picks: RunPicks,
    compiling: Compiling,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Print the scripts that run would send now, and why."""
    from sqlxflow.cli.views.plan import show_plan
    from sqlxflow.control.choosing import choose

    with opened(place) as backend:
        choice = choose(backend, picks, compiling)
        fail_if(any(step.error for step in show_plan(backend, choice, as_json)))


@command("test", "", "orders_test", "--actions orders --on bigquery")
def _test(
    place: Place,
    compiling: Compiling,
    words: Annotated[
        Words, Argument(metavar="[DIR] [TESTS]", help="The project's folder, then as --actions.")
    ] = None,
    actions: Annotated[
        Words, Option("--actions", metavar="NAME", help="Tests, or the tables that they test.")
    ] = None,
    tags: Annotated[
        Words, Option("--tags", metavar="NAME", help="Tags of tests, or of their tables.")
    ] = None,
    exclude: Annotated[
        Words, Option(metavar="NAME", help="Leave out names, patterns or tag:NAME.")
    ] = None,
    as_json: Json = False,
    as_of: Annotated[
        str | None, Option(metavar="MOMENT", help="The time that the clock gives, in UTC.")
    ] = None,
) -> None:
    """Run the unit tests, and show the rows that differ."""
    from sqlxflow.cli.views.unit_tests import show_tests
    from sqlxflow.control.testing import run_tests

    words = words or []
    if words and (Path(words[0]).is_dir() or os.sep in words[0]):
        place.project_dir = Path(words.pop(0))
    picks = RunPicks(
        actions=words_of("--actions", words + (actions or [])),
        tags=words_of("--tags", tags),
        exclude=words_of("--exclude", exclude),
        as_of=as_of,
    )
    with opened(place) as backend:
        fail_if(not show_tests(run_tests(backend, picks, compiling), as_json, aside=as_json))


@command(
    "diff",
    "--schema-suffix pr42",
    """orders --schema-suffix pr42 --key id --where "day >= '2026-03-01'\"""",
    "--schema-suffix pr42 --ignore batch_id --tolerance 0.01%",
    "--env dev --defer-to prod --format markdown",
)
def _diff(
    place: Place,
    picks: Picks,
    compiling: Compiling,
    how: Matching,
    names: Annotated[
        Words, Argument(metavar="[ACTIONS]", help="By default, every table that is built.")
    ] = None,
    form: Annotated[
        Literal["text", "markdown", "json"],
        Option("--format", help="markdown suits a pull request's comment."),
    ] = "text",
    values: Annotated[
        bool | None,
        Option("--values/--no-values", help="Show example values. Markdown has none by default."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare the tables built under a suffix or prefix with production's."""
    from sqlxflow.cli.views.diff import show_diff
    from sqlxflow.control.diffing import diff, without_values

    picks.actions += words_of("--actions", names)
    form = "json" if as_json else form
    with opened(place, aside=True) as backend:
        found = diff(backend, picks, compiling, how)
    has_values = form != "markdown" if values is None else values
    show_diff(found if has_values else without_values(found, backend.listener), form)
    fail_if(any(each.error for each in found.tables))


@command("clean", "--schema-suffix pr42", "--orphans --yes", "--runs 30 --yes")
def _clean(
    place: Place,
    compiling: Compiling,
    folder: Folder = None,
    orphans: Annotated[
        bool, Option("--orphans", help="What sqlxflow built and the project no longer defines.")
    ] = False,
    runs: Annotated[
        int | None,
        Option(min=0, max=36500, metavar="DAYS", help="No tables, but this machine's older runs."),
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Drop them. Without it they are listed.")] = False,
) -> None:
    """Drop the tables built under a suffix or prefix, those no longer defined, or old runs."""
    from sqlxflow.cli.views.cleanup import show_cleanup, show_old_runs
    from sqlxflow.control import dropping

    if runs is not None and (orphans or compiling != Compiling()):
        raise BadParameter("--runs drops no table, so it takes no flag that names any.")
    with opened(place) as backend:
        if runs is not None:
            show_old_runs(backend, dropping.old_runs(backend, runs, remove=yes), runs, yes)
            return
        found = dropping.droppable(backend, compiling, orphans)
        show_cleanup(backend, found, orphans, yes)
        if yes:
            dropping.drop(backend, found)
