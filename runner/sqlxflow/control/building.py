"""From a request's options to the compiled project."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module

from msgspec.structs import asdict

from sqlxflow.compiler.errors import Diagnostic, SqlxflowError
from sqlxflow.compiler.manifest import Manifest, Overrides
from sqlxflow.compiler.settings import Selection
from sqlxflow.control.options import Compiling, Project, Shown
from sqlxflow.control.places import login_of


def overrides_of(project: Project, compiling: Compiling) -> Overrides:
    shared = Overrides.__struct_fields__
    given = {key: value for key, value in vars(compiling).items() if key in shared}
    login = login_of(project)
    return Overrides(environment=project.env, job_project=login.project if login else "", **given)


def flags_of(overrides: Overrides) -> list[str]:
    """The flags that give the same code again, but for the environment."""
    flags: list[str] = []
    for key, value in asdict(overrides).items():
        if value and key != "vars" and key in vars(Compiling()):
            flag = f"--{key.replace('_', '-')}"
            flags += [flag] if value is True else [flag, value]
    return flags + [
        w for name, value in overrides.vars.items() for w in ("--var", f"{name}={value}")
    ]


def build(
    project: Project,
    compiling: Compiling,
    overrides: Overrides | None = None,
    unsaved: Mapping[str, str] | None = None,
    moment: float | None = None,
) -> Manifest:
    from sqlxflow.compiler import engine

    # Before the imports, so that V8 starts up while they load.
    engine.start_early()
    from sqlxflow.compiler.project import compile_project

    limit = seconds_of("--timeout", compiling.timeout) if compiling.timeout else None
    overrides = overrides or overrides_of(project, compiling)
    return compile_project(
        project.project_dir,
        overrides,
        moment,
        timeout_seconds=limit,
        unsaved=unsaved,
        typed_vars=compiling.vars,
    )


def compiled_as(
    manifest: Manifest,
    overrides: Overrides,
    moment: float | None = None,
    typed: Collection[str] = (),
) -> Manifest:
    """A manifest's sources under other overrides. `typed` are the vars that a person has typed."""
    if overrides == manifest.overrides and not (manifest.reads_clock or manifest.deferred):
        return manifest
    from sqlxflow.compiler.project import recompile

    return recompile(manifest, overrides, moment, typed_vars=typed)


def warnings_of(manifest: Manifest) -> list[Diagnostic]:
    return [found for found in manifest.diagnostics if found.severity == "warning"]


def seconds_of(flag: str, typed: str) -> int:
    from sqlxflow.compiler.settings_file import seconds

    try:
        return seconds(typed)
    except ValueError:
        raise SqlxflowError(f'{flag} takes a time such as 10m, not "{typed}".') from None


def shown_actions(manifest: Manifest, shown: Shown) -> list[str]:
    """As in Dataform, declarations always stay, and a graph with errors is shown whole."""
    if shown == Shown():
        return list(manifest.actions)
    if not (shown.output_actions or shown.output_tags):
        raise SqlxflowError("--output-include-... needs --output-actions or --output-tags.")
    from sqlxflow.selection import select

    picked = Selection(**{key.removeprefix("output_"): v for key, v in vars(shown).items()})
    chosen = manifest.actions if manifest.errors else select(manifest, picked)
    return [n for n, a in manifest.actions.items() if n in chosen or a.kind == "declaration"]


@contextmanager
def loading(*modules: str) -> Iterator[None]:
    """V8 compiles in another process, which leaves this one time to import what comes next."""
    from concurrent.futures import ThreadPoolExecutor

    from sqlxflow.compiler import engine

    with ThreadPoolExecutor(1) as thread:
        # Any sooner, the imports would slow the reading of the files that V8 is waiting for.
        engine.once_busy.append(lambda: thread.map(import_module, modules))
        try:
            yield
        finally:
            engine.once_busy.clear()
