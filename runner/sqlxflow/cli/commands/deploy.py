"""Commands that set up a deployed runner, and give it code."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, confirm

from sqlxflow.cli.app import command, fail_if, opened
from sqlxflow.cli.options import Json
from sqlxflow.control.options import Compiling, Place, Project, Workplace

AllowErrors = Annotated[bool, Option("--allow-errors", help="Publish despite errors in the code.")]
Wait = Annotated[int, Option(min=1, metavar="SECONDS", help="Time for each function to answer.")]


@command("deploy", "--env prod", "--env prod --yes", "--env prod --write terraform/prod")
def _deploy(
    project: Project,
    yes: Annotated[bool, Option("--yes", help="Agree to the plan, and to a state bucket.")] = False,
    write: Annotated[
        Path | None, Option(metavar="DIR", help="Only write a Terraform root, to apply yourself.")
    ] = None,
    state_bucket: Annotated[
        str, Option(metavar="NAME", help="The bucket of Terraform's state.", show_default=False)
    ] = "",
    var_file: Annotated[
        Path | None, Option(metavar="FILE", help="Terraform's variables; by default ENV.tfvars.")
    ] = None,
    allow_errors: AllowErrors = False,
    wait: Wait = 180,
) -> None:
    """Put the runner on Google Cloud, publish to it, and check it."""
    from sqlxflow.cli.views.terminal import Reporter
    from sqlxflow.control.deploy import steps
    from sqlxflow.doctor.deployment import CHECKS

    request = steps.Deployment(project, state_bucket, var_file, allow_errors)
    if not write:
        place = steps.deploy(request, Reporter(), None if yes else _ask)
        _doctor(place, Compiling(), CHECKS, wait)
        return
    state, terraform = steps.write(request, write), shlex.join(["terraform", f"-chdir={write}"])
    Reporter().say(
        f"Wrote {write}, whose state goes in {state}. To deploy:\n"
        f"  {terraform} init\n  {terraform} apply\n"
        f"  {project.command('publish', '--on', 'cloud')}"
    )


def _ask(question: str) -> None:
    from sqlxflow.compiler.errors import SqlxflowError

    if not sys.stdin.isatty():
        raise SqlxflowError(f"{question} There is no terminal to ask at, so add --yes to agree.")
    confirm(question, abort=True)


@command(
    "publish", "--on cloud --env prod", "--on cloud --env prod --manifest 3f2a9c0d41b7e6a85c10"
)
def _publish(
    place: Place,
    compiling: Compiling,
    manifest: Annotated[
        str, Option(metavar="HASH", help="Release this earlier manifest.", show_default=False)
    ] = "",
    allow_errors: AllowErrors = False,
    _: Annotated[bool, Option("--check", hidden=True)] = False,
    as_json: Json = False,
) -> None:
    """Upload the compiled project, and make it the release."""
    from sqlxflow.cli.views.older_rows import older_rows
    from sqlxflow.cli.views.terminal import print_json
    from sqlxflow.control.checking import publish
    from sqlxflow.control.wording import counted

    with opened(place, as_json) as backend:
        name, code, previous, older = publish(backend, compiling, manifest, allow_errors)
    where = "" if place.on == "cloud" else " on this machine (--on cloud reaches the runner)"
    lines = [f"Published {name}{where}, with {counted(len(code.actions), 'action')}."]
    lines += older_rows(older)
    if previous and previous != name:
        lines.append(f"To go back:  {backend.command('publish', '--manifest', previous)}")
    backend.listener.say("\n".join(lines))
    if as_json:
        print_json({"manifest": name, "previous": previous, "older_code": older})


@command("doctor", "--on bigquery", "--on cloud --env prod --json", "--only 'merge*'")
def _doctor(
    place: Workplace,
    compiling: Compiling,
    only: Annotated[
        list[str] | None,
        Option("--only", metavar="CHECK", help="Names of checks; * matches any text."),
    ] = None,
    wait: Wait = 120,
    as_json: Json = False,
) -> None:
    """Check permissions, every form of script, and a deployment."""
    from sqlxflow.cli.views.doctor import Tally
    from sqlxflow.cli.views.terminal import print_json
    from sqlxflow.control.examining import as_record, examine
    from sqlxflow.doctor.findings import any_failed

    tally = Tally(aside=as_json)
    project, cloud = examine(place, compiling, only or [], wait, tally.tell)
    tally.sum_up(was_local=bool(project) and place.on == "local")
    if as_json:
        print_json(as_record(place, tally.findings, project, cloud))
    fail_if(any_failed(tally.findings))


@command("import", "releases.json workflows.json > sqlxflow.yaml")
def _import(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="What Dataform's API lists, as JSON.")
    ],
) -> None:
    """Print managed Dataform's configurations as sqlxflow.yaml."""
    from sqlxflow.cli.views.terminal import Reporter
    from sqlxflow.managed.listings import read_listings
    from sqlxflow.managed.translation import translate

    translation, screen = translate(read_listings(files)), Reporter()
    print(translation.text, end="", flush=True)
    # The notes are comments in that text, which nobody sees if it goes to a file.
    for note in () if screen.is_terminal else translation.notes:
        screen.warn(note)
