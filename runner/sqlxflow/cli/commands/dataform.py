"""`help`, and what to use for the commands of Dataform that sqlxflow does not have."""

from typing import Annotated

from typer import Argument

from sqlxflow.cli.app import command, program

_ELSEWHERE = {
    "format": "Dataform's own formatter works on this project: npx @dataform/cli format",
    "install": "A project needs no @dataform/core here. For its other packages, run: npm install",
    "init-creds": (
        "Log in with `gcloud auth application-default login`, and add --on bigquery. "
        "A .df-credentials.json from `dataform init-creds` works too."
    ),
}


@command("help", "", "run")
def _help(name: Annotated[str, Argument(metavar="COMMAND", help="A command.")] = "") -> None:
    """Show the commands, or the flags of one."""
    program(name)([*filter(None, [name]), "--help"], prog_name="sqlxflow")


def _point_elsewhere(name: str, advice: str) -> None:
    anything = {"allow_extra_args": True, "ignore_unknown_options": True}

    @command(name, hidden=True, help=advice, context_settings=anything)
    def refuse() -> None:
        from sqlxflow.compiler.errors import SqlxflowError

        raise SqlxflowError(f"sqlxflow has no {name}. {advice}")


for _name, _advice in _ELSEWHERE.items():
    _point_elsewhere(_name, _advice)
