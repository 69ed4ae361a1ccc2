"""The Typer application, and the decorator that adds a command to it."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option
from typer.core import TyperCommand, TyperGroup, TyperOption

from sqlxflow.cli.options import with_groups
from sqlxflow.cli.spellings import respelled
from sqlxflow.control.options import Place

if TYPE_CHECKING:
    from sqlxflow.control.backends import Backend

Function = Callable[..., None]
# The modules of cli/commands/, in the order of `--help`.
TASKS = {
    "project": "Write and check a project",
    "data": "Look at data",
    "review": "Try a change",
    "runs": "Run",
    "backfill": "Run",
    "on_call": "Look after runs",
    "deploy": "Deploy",
    "dataform": "Help",
}
_COMMANDS: dict[str, tuple[Function, dict[str, Any]]] = {}


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        flags: dict[bool, list[str]] = {True: [], False: []}
        for found in self.params:
            if isinstance(found, TyperOption):
                flags[found.is_flag] += (*found.opts, *found.secondary_opts)
        return super().parse_args(ctx, respelled(args, flags[True], flags[False]))


class _Program(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        shown = {name: found for name, found in self.commands.items() if not found.hidden}
        width = max(map(len, shown))
        for title in dict.fromkeys(TASKS.values()):
            with formatter.section(title):
                formatter.write_dl(
                    (name.ljust(width), found.get_short_help_str(100))
                    for name, found in shown.items()
                    if getattr(found, "rich_help_panel", "") == title
                )


def command(name: str, *examples: str, **settings: Any) -> Callable[[Function], Function]:
    """Add a command. `settings` are Typer's."""
    lines = (f"  sqlxflow {name} {text}".rstrip() for text in examples)
    epilog = "\n".join(["\b\nExamples:", *lines]) if examples else None

    def add(function: Function) -> Function:
        task = TASKS[function.__module__.rpartition(".")[2]]
        _COMMANDS[name] = function, {"epilog": epilog, "rich_help_panel": task, **settings}
        return function

    return add


def program(called: str = "") -> typer.Typer:
    """Typer builds every command that it has, so it gets only the `called` one if that is known."""
    for task in TASKS:
        import_module(f"sqlxflow.cli.commands.{task}")
    app = typer.Typer(
        cls=_Program,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(epilog="\b\nExample:\n  sqlxflow init shop && sqlxflow run shop")(_program)
    for name in [called] if called in _COMMANDS else _COMMANDS:
        function, settings = _COMMANDS[name]
        app.command(name, cls=_Command, **settings)(with_groups(function))
    return app


def opened(place: Place, aside: bool = False) -> "Backend":
    """Open a command's backend. With `aside`, its progress goes to standard error."""
    from sqlxflow.cli.views.terminal import Reporter
    from sqlxflow.control.backends import open_backend

    return open_backend(place, Reporter(aside))


def fail_if(condition: object) -> None:
    if condition:
        raise typer.Exit(1)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"sqlxflow {version('sqlxflow')}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Run Dataform projects on BigQuery, or on this machine against DuckDB."""
