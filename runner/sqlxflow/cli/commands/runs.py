"""Commands that start, follow and change runs."""

import os
import sys
from itertools import islice
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from sqlxflow.cli.app import command, fail_if, opened
from sqlxflow.cli.options import Folder, Json
from sqlxflow.control.options import Place, Running, RunPicks, Workplace

if TYPE_CHECKING:
    from sqlxflow.messages import Message

# Dataform's flags for what sqlxflow does not do. None of them changes a row.
_WITHOUT_EFFECT = (
    "--emit-lineage has no effect: sqlxflow sends no lineage events. BigQuery records its jobs' "
    "lineage once the Data Lineage API is on, and `sqlxflow lineage` traces a column.",
    "--jit-timeout has no effect: only Dataform runs just-in-time code. Use --timeout.",
    "--job-prefix has no effect: a job's id is what keeps it from running twice. Use --job-labels.",
)


@command("run", "", "--tags daily --include-deps", "--workflow nightly --on cloud --env prod")
def _run(
    place: Workplace,
    picks: RunPicks,
    compiling: Running,
    folder: Folder = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Validate the scripts, and report the bytes to be read.")
    ] = False,
    run_tests: Annotated[
        bool, Option("--run-tests", help="Run only if the unit tests pass.")
    ] = False,
    force: Annotated[bool, Option("--force", help="The same as --bypass-runner.")] = False,
    lineage: Annotated[bool, Option("--emit-lineage", hidden=True)] = False,
    jit_timeout: Annotated[str, Option(hidden=True)] = "",
    job_prefix: Annotated[str, Option(hidden=True)] = "",
    as_json: Json = False,
) -> None:
    """Run the project, or a selection of it."""
    from sqlxflow.cli.views.summary import show_outcome
    from sqlxflow.cli.views.terminal import Reporter
    from sqlxflow.control import sending

    place.bypass_runner |= force
    for is_given, text in zip((lineage, jit_timeout, job_prefix), _WITHOUT_EFFECT, strict=True):
        if is_given:
            Reporter().warn(text)
    if run_tests:
        from sqlxflow.cli.views.unit_tests import show_tests
        from sqlxflow.control import testing

        with opened(place, as_json) as backend:
            every = RunPicks(workflow=picks.workflow, as_of=picks.as_of)
            tested = testing.run_tests(backend, every, compiling)
            fail_if(not show_tests(tested, as_json=False, aside=as_json))
    with opened(place, as_json) as backend:
        if not dry_run:
            show_outcome(backend, sending.run(backend, picks, compiling), as_json)
            return
        from sqlxflow.cli.views.plan import show_dry_run
        from sqlxflow.control import choosing, planning

        choice = choosing.choose(backend, picks, compiling)
        fail_if(show_dry_run(planning.dry_run(backend, choice), as_json))


@command("status", "", "--failed --workflow nightly", "last --watch")
def _status(
    place: Place,
    run: Annotated[str, Argument(metavar="RUN", help="A run's id, or last.")] = "",
    watch: Annotated[bool, Option("--watch", help="Follow the run until it ends.")] = False,
    limit: Annotated[int, Option(min=1, metavar="N", help="How many runs to list.")] = 20,
    failed: Annotated[bool, Option("--failed", help="Only what failed.")] = False,
    workflow: Annotated[str, Option(metavar="NAME", help="Only this workflow.")] = "",
    overview: Annotated[bool, Option("--overview", help="The workflows, and no runs.")] = False,
    as_json: Json = False,
) -> None:
    """Show each workflow and the newest runs, or one run."""
    from sqlxflow.cli.views.status import show_overview, show_run
    from sqlxflow.control import following, inspecting

    if (run or watch) and (failed or workflow or overview):
        raise BadParameter("--failed, --workflow and --overview are for the list, not for one run.")
    with opened(place, as_json) as backend:
        if run or watch:
            graph = backend.graph(run or "last")
            if watch:
                following.watch(backend, graph, since=0)
            show_run(backend, backend.view(graph), watch, as_json)
            return
        is_shown = overview or workflow or not as_json
        workflows = inspecting.workflow_views(backend, workflow, failed) if is_shown else []
        newest = inspecting.newest_runs(backend, workflow, failed)
        runs = None if overview else list(islice(newest, limit))
        show_overview(backend, workflows, runs, bool(failed or workflow), as_json)


@command("retry", "last", "last orders --latest", "last --rebuild")
def _retry(
    place: Workplace,
    run: Annotated[str, Argument(metavar="RUN", help="A run's id, or last.")],
    action: Annotated[str, Argument(metavar="ACTION", help="Only this action.")] = "",
    latest: Annotated[bool, Option("--latest", help="Use today's code.")] = False,
    replan: Annotated[
        bool,
        Option("--replan", help="As --latest, but in a new run if today's graph differs."),
    ] = False,
    rebuild: Annotated[
        bool,
        Option("--rebuild", help="First rebuild rewritten inputs, and tables that failed a check."),
    ] = False,
    force: Annotated[bool, Option("--force", help="Retry even if rows may be doubled.")] = False,
    as_json: Json = False,
) -> None:
    """Retry what failed or was interrupted, and go on with the run."""
    from sqlxflow.cli.views.summary import show_earlier_failure, show_outcome
    from sqlxflow.control import sending
    from sqlxflow.messages import Retry

    with opened(place, as_json) as backend:
        message = Retry(run, action, force, latest, rebuild)
        is_needless = sending.has_last_succeeded(backend, message)
        show_outcome(backend, sending.retry(backend, message, replan), as_json)
        if is_needless:
            show_earlier_failure(backend)


@command("cancel", "last", "--workflow hourly")
def _cancel(
    place: Workplace,
    run: Annotated[
        str, Argument(metavar="RUN", help="A run's id, or last. It may be queued.")
    ] = "",
    workflow: Annotated[
        str, Option(metavar="NAME", help="In place of RUN: all that this workflow has queued.")
    ] = "",
    as_json: Json = False,
) -> None:
    """Cancel a run's jobs and start no more, or cancel what is queued."""
    from sqlxflow.cli.views.summary import show_runs
    from sqlxflow.control.sending import cancel
    from sqlxflow.messages import Cancel

    if bool(run) == bool(workflow):
        raise BadParameter("Give either RUN or --workflow.")
    if workflow:
        deliver(place, Cancel(workflow=workflow), as_json)
        return
    with opened(place, as_json) as backend:
        show_runs(backend, cancel(backend, run), as_json)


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
    from sqlxflow.control.sending import read_message

    data = sys.stdin.buffer.read() if message == "-" else os.fsencode(message)
    deliver(place, read_message(data), as_json)


def deliver(place: Workplace, message: "Message | bytes", as_json: bool) -> None:
    from sqlxflow.cli.views.summary import show_outcome
    from sqlxflow.control import sending

    with opened(place, as_json) as backend:
        show_outcome(backend, sending.deliver(backend, message), as_json)
