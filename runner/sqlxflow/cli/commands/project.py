"""Commands that start, read and check the project's code."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from sqlxflow.cli.app import command, fail_if
from sqlxflow.cli.options import Folder, Json
from sqlxflow.control.options import Compiling, Picks, Project, Shown

STARTER = Path(__file__).parents[1] / "starter"
Watch = Annotated[bool, Option("--watch", help="Do it again after each edit.")]


@command("init", "shop", "shop acme-dev europe-west2")
def _init(
    folder: Folder = None,
    project: Annotated[str, Argument(metavar="PROJECT", help="Its Google Cloud project.")] = "",
    location: Annotated[str, Argument(metavar="LOCATION", help="Such as US or asia-east1.")] = "",
    default_database: Annotated[str, Option(hidden=True)] = "",
    default_location: Annotated[str, Option(hidden=True)] = "",
    iceberg: Annotated[bool, Option("--iceberg", hidden=True)] = False,
) -> None:
    """Write a small project that runs as it is."""
    from sqlxflow.cli.views.terminal import Screen
    from sqlxflow.control.new_project import write_project

    if iceberg:
        raise BadParameter(
            "init asks no questions, so it has no --iceberg. Leave it out, and write "
            "defaultIcebergConfig in workflow_settings.yaml, as `dataform init --iceberg` does."
        )
    folder = folder or Path()
    write_project(STARTER, folder, project or default_database, location or default_location)
    where = "" if folder == Path() else f" {shlex.quote(str(folder))}"
    Screen().say(f"Wrote a project in {folder.resolve()}. To run it:  sqlxflow run{where}")


@command("compile", "", "--json --vars region=north", "--dot --output-tags daily", "--watch")
def _compile(
    project: Project,
    compiling: Compiling,
    shown: Shown,
    folder: Folder = None,
    watching: Watch = False,
    quiet: Annotated[bool, Option("--quiet", help="Leave out the warnings.")] = False,
    verbose: Annotated[bool, Option("--verbose", help="List each action.")] = False,
    dot: Annotated[bool, Option("--dot", help="Print the graph for Graphviz.")] = False,
    as_json: Json = False,
) -> None:
    """Compile the project, and exit non-zero on any error."""
    from sqlxflow.cli.views.graph import show_graph
    from sqlxflow.control.building import build

    if (dot and as_json) or (quiet and verbose):
        raise BadParameter("Give one of --json and --dot, and one of --quiet and --verbose.")
    form = "json" if as_json else "dot" if dot else "list" if verbose else "counts"
    if not watching:
        show_graph(manifest := build(project, compiling), shown, form, quiet)
        fail_if(manifest.errors)
        return
    seen: object = None

    def look() -> bool:
        nonlocal seen
        before, seen = seen, None
        manifest = build(project, compiling)
        # Its own output may be going to a file in the folder.
        if (seen := (manifest.sources, manifest.diagnostics)) != before:
            show_graph(manifest, shown, form, quiet)
        return seen != before

    _watch(project, look, aside=dot or as_json)


@command("check", "", "--changed --include-dependents", "--format github", "--watch")
def _check(
    project: Project,
    picks: Picks,
    compiling: Compiling,
    folder: Folder = None,
    form: Annotated[
        Literal["text", "github"], Option("--format", help="github annotates a pull request.")
    ] = "text",
    watching: Watch = False,
    as_json: Json = False,
) -> None:
    """Find errors in the SQL, with no data and no warehouse."""
    from sqlxflow.cli.views.check import show_check
    from sqlxflow.control.checking import check, checker_for, to_check

    style = "json" if as_json else form
    if not watching:
        checked = check(project, picks, compiling, never_raises=style != "text")
        show_check(checked, project, style)
        fail_if(checked.errors)
        return
    checker, is_edit = checker_for(project, with_lineage=False), False

    def look() -> bool:
        nonlocal is_edit
        show_check(checker.check(*to_check(project, picks, compiling)), project, style, is_edit)
        is_edit = True
        return True

    _watch(project, look, aside=style != "text")


def _watch(project: Project, look: Callable[[], bool], aside: bool) -> None:
    """`look` tells whether it has shown anything."""
    from sqlxflow.cli.views.terminal import Screen, complain
    from sqlxflow.compiler.errors import SqlxflowError
    from sqlxflow.control.watching import edits

    for _ in edits(project.project_dir):
        try:
            if not look():
                continue
        except SqlxflowError as error:
            complain(str(error))
        Screen(aside).say("Watching for edits. Ctrl-C stops.\n")


@command("lineage", "daily_sales.revenue", "orders.amount --downstream")
def _lineage(
    project: Project,
    compiling: Compiling,
    column: Annotated[str, Argument(metavar="TABLE.COLUMN", help="A column, or a field in one.")],
    downstream: Annotated[bool, Option("--downstream", help="Show what it feeds.")] = False,
    as_json: Json = False,
) -> None:
    """Show where a column comes from, or what it feeds."""
    from sqlxflow.cli.views.lineage import show_lineage
    from sqlxflow.control.building import build
    from sqlxflow.control.checking import checker_for

    checked = checker_for(project).check(build(project, compiling))
    show_lineage(checked, project, column, downstream, as_json)
