"""The flags that several commands share, and how they fill the records of control/options.py."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Iterator
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

_BEFORE_NAME = re.compile(r",(?=\s*[\w.-]+(?: [\w.-]+)*\s*=)")
_LABEL = re.compile(r"[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}")
# BigQuery takes 64, and some are ours.
_MOST_LABELS = 60

Words = list[str] | None
Json = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
# A parameter `folder` stands for --project-dir.
Folder = Annotated[Path | None, Argument(metavar="DIR", help="The project's folder.")]


def _flag(help_text: str, metavar: str | None = None, **limits: int) -> dict[str, Any]:
    return {"help": help_text, "metavar": metavar, **limits}


# By the name of its field in a record.
_FLAGS = {
    "project_dir": _flag("The project's folder.", "DIR"),
    "env": _flag("An environment of sqlxflow.yaml.", "NAME"),
    "on": _flag("DuckDB here, BigQuery from here, or the deployed runner. Overrides `backend:`."),
    "credentials": _flag("Dataform's credentials file. It means --on bigquery.", "FILE"),
    "bypass_runner": _flag("With --on bigquery: write tables that a deployed runner builds."),
    "jobs": _flag("Jobs at a time; 8 by default.", "N", min=1, max=500),
    "actions": _flag("Names; * matches any text.", "NAME"),
    "tags": _flag("Actions with any of these tags.", "NAME"),
    "exclude": _flag("Leave out names, patterns or tag:NAME.", "NAME"),
    "workflow": _flag("A workflow of sqlxflow.yaml.", "NAME"),
    "changed": _flag("Only what differs from the release or the last good run."),
    "include_deps": _flag("Add what they need."),
    "include_dependents": _flag("Add what needs them."),
    "with_assertions": _flag("Add the assertions of their tables."),
    "full_refresh": _flag("Rebuild incremental tables, unless protected."),
    "defer": _flag("With a suffix or prefix: read the rest from production."),
    "defer_to": _flag("Read the rest from this environment.", "ENV"),
    "skip_unchanged": _flag("Skip the actions whose result cannot have changed, or not."),
    "output_actions": _flag("Print only these; * matches any text.", "NAME"),
    "output_tags": _flag("Print only actions with any of these tags.", "NAME"),
    "output_include_deps": _flag("Also print what they need."),
    "output_include_dependents": _flag("Also print what needs them."),
    "as_of": _flag("The time that the clock gives, in UTC or the workflow's zone.", "MOMENT"),
    "key": _flag("The columns that identify a row.", "A,B"),
    "where": _flag("Compare only such rows.", "SQL"),
    "ignore": _flag("Columns to leave out; * matches any text.", "A,B"),
    "tolerance": _flag("How far numbers may differ, as an amount or as 0.1%.", "N"),
    "vars": _flag("Vars to set.", "A=1,B=2"),
    "var": _flag("One var, whose value may hold commas.", "NAME=VALUE"),
    "default_database": _flag("Default project.", "NAME"),
    "default_schema": _flag("Default dataset.", "NAME"),
    "default_location": _flag("Default location.", "NAME"),
    "assertion_schema": _flag("Assertions' dataset.", "NAME"),
    "database_suffix": _flag("Added to projects.", "TEXT"),
    "schema_suffix": _flag("Added to datasets.", "TEXT"),
    "table_prefix": _flag("Put before tables.", "TEXT"),
    "disable_assertions": _flag("Run no assertion."),
    "default_reservation": _flag("The BigQuery reservation that jobs run on.", "PATH"),
    "timeout": _flag("Time allowed for compiling.", "10m"),
    "job_labels": _flag("Labels for each BigQuery job.", "A=1,B=2"),
    "action_retry_limit": _flag("Retries after a transient error.", "N", min=0),
    "execution_timeout": _flag("Cancel the run after this long.", "2h"),
}


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a record as a flag, and give the command the record whole."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        found.name: found.annotation
        for found in parameters
        if dataclasses.is_dataclass(found.annotation)
    }

    @functools.wraps(command)
    def spread(**flags: Any) -> None:
        if flags.get("folder") and "project_dir" in flags:
            flags["project_dir"] = flags["folder"]
        for name, group in groups.items():
            flags[name] = group(*(_read(field, flags) for field in dataclasses.fields(group)))
        command(**flags)

    flat = [found.replace(kind=found.KEYWORD_ONLY) for found in parameters]
    flat = [found for found in flat if found.name not in groups]
    flat += (found for group in groups.values() for found in _parameters(group))
    spread.__annotations__ = {found.name: found.annotation for found in flat}
    spread.__dict__["__signature__"] = inspect.Signature(flat)
    return spread


def _parameters(group: Any) -> Iterator[Parameter]:
    for field in dataclasses.fields(group):
        repeats = field.name in ("vars", "job_labels") or field.default == ()
        kind, default = (Words, None) if repeats else (field.type, field.default)
        for name in ("vars", "var") if field.name == "vars" else (field.name,):
            flag = name.replace("_", "-")
            off = f"/--no-{flag}" if kind == bool | None else ""
            option = Option(f"--{flag}{off}", show_default=False, **_FLAGS[name])
            annotation: Any = Annotated[kind, option]
            yield Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _read(field: dataclasses.Field[Any], flags: dict[str, Any]) -> Any:
    given = flags.pop(field.name)
    if field.name == "vars":
        return _vars(given or [], flags.pop("var") or [])
    if field.name == "job_labels":
        return _labels(given or [])
    return words_of(f"--{field.name.replace('_', '-')}", given) if field.default == () else given


def words_of(flag: str, values: Words) -> tuple[str, ...]:
    words = tuple(filter(None, map(str.strip, ",".join(values or ()).split(","))))
    # An unset shell variable must not select the whole project, though it may exclude nothing.
    if values and not words and flag not in ("--exclude", "--ignore"):
        raise _error(f"{flag} is empty. Leave it out to take the whole project.")
    return words


def _labels(flags: list[str]) -> dict[str, str]:
    """BigQuery's rules. A label that we made legal would not be found by its owner's reports."""
    pairs = (pair.partition("=") for pair in ",".join(flags).split(",") if pair)
    labels = {key: value for key, _, value in pairs}
    for key, value in labels.items():
        if not _LABEL.fullmatch(f"{key}={value}") or key.startswith("sqlxflow_"):
            raise _error(
                f'--job-labels cannot take "{key}={value}". A key or a value has up to 63 of a-z, '
                "0-9, _ and -. A key starts with a letter, and not with sqlxflow_."
            )
    if len(labels) > _MOST_LABELS:
        raise _error(f"--job-labels takes at most {_MOST_LABELS} labels.")
    return labels


def _vars(lists: list[str], singles: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for flag in lists:
        found |= _split_vars(flag)
    for flag in singles:
        name, equals, value = flag.partition("=")
        if not (equals and name.strip()):
            raise _error(f'--var takes NAME=VALUE, and got "{flag}".')
        found[name.strip()] = value
    return found


def _split_vars(flag: str) -> dict[str, str]:
    """A comma ends a value only where a name and `=` follow it."""
    from sqlxflow.cli.views.terminal import Reporter

    found: dict[str, str] = {}
    for piece in _BEFORE_NAME.split(flag.lstrip(",")) if flag.strip(",") else ():
        name, equals, value = piece.partition("=")
        if not (equals and (name := name.strip())):
            raise _error(f'--vars takes name=value,name=value, and got "{flag}".')
        if name in found or value.endswith(","):
            what = "its last value" if name in found else "no comma at its end"
            Reporter().warn(f'--vars gives "{name}" {what}. --var NAME=VALUE takes a value whole.')
        found[name] = value.rstrip(",")
    return found


def _error(text: str) -> Exception:
    """Imported late, since `--help` needs no msgspec."""
    from sqlxflow.compiler.errors import SqlxflowError

    return SqlxflowError(text)
