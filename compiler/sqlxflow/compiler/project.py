"""Compiles a project, from its folder or again from a manifest."""

import sys
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import to_builtins
from msgspec.structs import replace

from sqlxflow.compiler import drafts, engine, queries
from sqlxflow.compiler.action_settings import with_action_settings
from sqlxflow.compiler.collection import collection_paused
from sqlxflow.compiler.errors import Diagnostic, ProjectError
from sqlxflow.compiler.graph import Graph
from sqlxflow.compiler.manifest import Manifest, Overrides, UnitTest
from sqlxflow.compiler.own_triggers import own_triggers
from sqlxflow.compiler.problems import Explainer, Problem
from sqlxflow.compiler.project_config import read_config
from sqlxflow.compiler.settings_file import settings_of
from sqlxflow.compiler.sources import Folder, Snapshot, Sources, Unreadable
from sqlxflow.compiler.var_names import VarNames

NO_OVERRIDES = Overrides()


def compile_project(
    folder: Path,
    overrides: Overrides = NO_OVERRIDES,
    now: float | None = None,
    *,
    timeout_seconds: float | None = None,
    unsaved: Mapping[str, str] | None = None,
    typed_vars: Collection[str] = (),
) -> Manifest:
    """Compile with the clock pinned to `now`, and with `unsaved` files in place of the disk's.

    Errors in single files are in the manifest. Raises ProjectError if there can be none, or if one
    of `typed_vars`, the names that a command gave, is misspelt.
    """
    sources = _opened(folder)
    for path, text in (unsaved or {}).items():
        sources.add(path, text)
    return _compile(sources, overrides, now, timeout_seconds, typed_vars)


def recompile(
    manifest: Manifest,
    overrides: Overrides = NO_OVERRIDES,
    now: float | None = None,
    *,
    quiet: bool = False,
    typed_vars: Collection[str] = (),
) -> Manifest:
    """Compile a manifest's sources again. These overrides replace its own.

    `quiet` leaves out what the project's JavaScript logs.
    """
    return _compile(Snapshot(manifest), overrides, now, manifest.compile_seconds, typed_vars, quiet)


def project_defaults(folder: Path, overrides: Overrides = NO_OVERRIDES) -> tuple[str, str]:
    """Return the Google Cloud project and the location, without running any JavaScript."""
    sources = _opened(folder)
    config, _ = read_config(sources, settings_of(sources), overrides)
    return overrides.job_project or config.default_database, config.default_location


def _opened(folder: Path) -> Folder:
    if not Path(folder).is_dir():
        raise ProjectError(Diagnostic(f'There is no folder "{folder}".'))
    return Folder(Path(folder))


@collection_paused()
def _compile(
    sources: Sources,
    overrides: Overrides,
    now: float | None,
    seconds: float | None,
    typed_vars: Collection[str],
    quiet: bool = False,
) -> Manifest:
    settings = settings_of(sources)
    config, diagnostics = read_config(sources, settings, overrides)
    settings = settings.in_environment(overrides.environment)
    if overrides.action_retry_limit is not None:
        settings = replace(settings, retries=overrides.action_retry_limit)
    with engine.started() as v8:
        found = drafts.evaluate(v8, sources, config, time.time() if now is None else now, seconds)
        if found.log and not quiet:
            sys.stderr.write(found.log)
        prefix = f"{config.table_prefix}_" if config.table_prefix else ""
        names = {draft.action.target.name.removeprefix(prefix): None for draft in found.drafts}
        explainer = Explainer(sources.texts, names, v8.syntax_error_line)
        var_names = VarNames(config.vars, settings, sources.texts, found.vars)
        var_names.refuse_misspelt(typed_vars)
        slips = [Problem(d.message, d.file, d.line) for d in diagnostics if d.severity == "error"]
        slips += var_names.slips()
        diagnostics += explainer.explain_all([*slips, *var_names.slips_elsewhere()])
        checked = drafts.with_errors(var_names.judged(found.drafts), slips)
        completed = (queries.completed(draft, settings, explainer) for draft in checked)
        graph = Graph(completed, explainer, settings.gate_on_assertions)
        diagnostics += explainer.explain_all(found.problems) + graph.diagnostics
        diagnostics += _property_graphs(sources)
        actions = graph.actions()
        diagnostics += explainer.explain_all(own_triggers(settings, actions))
        tests = _tests(found.tests, explainer, diagnostics)
    manifest = Manifest(
        project=overrides.job_project or config.default_database,
        location=config.default_location,
        vars=config.vars,
        project_config={key: value for key, value in to_builtins(config).items() if value},
        overrides=overrides,
        settings=settings,
        actions=actions,
        tests=tests,
        diagnostics=tuple(sorted(dict.fromkeys(diagnostics), key=lambda d: (d.file, d.line))),
        sources=dict(sorted(sources.texts.items())),
        unreadable=sources.unreadable,
        links=sources.links,
        reads_clock=found.reads_clock,
        compile_seconds=seconds,
    )
    return with_action_settings(manifest, explainer)


def _property_graphs(sources: Sources) -> list[Diagnostic]:
    paths = [path for path in sources.under("definitions") if path.endswith("/graph.yaml")]
    for path in paths:
        with suppress(Unreadable):
            sources.read(path)  # Read, so that compiling again warns again.
    message = "Property graphs are unsupported, so this one is not built."
    return [Diagnostic(message, path, severity="warning") for path in paths]


def _tests(
    found: list[drafts.TestDraft], explainer: Explainer, diagnostics: list[Diagnostic]
) -> tuple[UnitTest, ...]:
    """Give each test its errors, and add those and its warnings to `diagnostics`."""
    tests: dict[str, UnitTest] = {}
    for draft in found:
        test, own = draft.test, explainer.explain_all(draft.problems)
        if namesake := tests.get(test.name):
            message = (
                f'Two tests are named "{test.name}": this one, and the one in {namesake.file}.'
            )
            own += [*namesake.errors, explainer.at(test.file, test.line, message)]
        diagnostics += own
        tests[test.name] = replace(test, errors=tuple(d for d in own if d.severity == "error"))
    return tuple(tests.values())
