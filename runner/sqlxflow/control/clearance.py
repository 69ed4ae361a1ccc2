"""The last look before a command builds tables: is this the right place for them?"""

from collections.abc import Callable, Collection

from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Manifest, Overrides
from sqlxflow.control.backends import Backend, InProcessBackend
from sqlxflow.control.building import compiled_as
from sqlxflow.control.options import Workplace
from sqlxflow.control.places import environment_of, login_of, require_backend
from sqlxflow.facts.project import Facts, facts_of, target_of
from sqlxflow.ports import Warehouse
from sqlxflow.review.guard import listed
from sqlxflow.script import plain_names
from sqlxflow.selection import some_of


def approve_build(backend: Backend, manifest: Manifest, names: Collection[str]) -> None:
    """Refuse to build these actions here, or else say where they are built."""
    place = backend.place
    require_backend(place)
    if not manifest.deferred:
        refuse_plain_writes(manifest, names, "nothing was run", lambda: backend.warehouse)
    if place.on == "bigquery" and not (isinstance(place, Workplace) and place.bypass_runner):
        _refuse_runners_tables(backend, manifest, names)
    # A runner's release was tested when it was published, and a review builds only copies.
    if place.on != "cloud" and not manifest.deferred:
        require_passing_tests(backend, manifest, names, "nothing was run.")
    # For an environment with a runner, `open_backend` has already said where this acts.
    if not (backend.has_announced or environment_of(place).cloud):
        backend.listener.note(f"Building {_where(backend, manifest)}.")
    backend.has_announced = True


def refuse_plain_writes(
    manifest: Manifest,
    names: Collection[str],
    outcome: str,
    warehouse: Callable[[], Warehouse] | None = None,
) -> None:
    found = plain_names.objections(facts_of(manifest), names, warehouse)
    lines = (f"{action.name} ({action.file}:{line}) {text}" for action, line, text in found)
    if told := listed(list(dict.fromkeys(lines))):
        raise SqlxflowError(
            f"A run under a suffix or a prefix must not change production's tables, so {outcome}.\n"
            f"{told}{plain_names.way_on(manifest)}"
        )


def require_passing_tests(
    backend: Backend, manifest: Manifest, names: Collection[str], outcome: str
) -> None:
    """With includeTestsInCompiledGraph, an action waits for its unit tests."""
    if not manifest.project_config.get("includeTestsInCompiledGraph"):
        return
    from sqlxflow.unit_tests import run_unit_test

    built = {name for name in names if not manifest.actions[name].disabled}
    # A test that is too broken to name its action may be for any.
    due = (test for test in manifest.tests if test.action in built or not test.action)
    if failed := [t.name for t in due if not run_unit_test(t, manifest, backend.warehouse).passed]:
        raise SqlxflowError(
            "includeTestsInCompiledGraph makes tables wait for their unit tests. "
            f"{some_of(failed)} failed, so {outcome} `{backend.place.command('test')}` shows why."
        )


def _where(backend: Backend, manifest: Manifest) -> str:
    if isinstance(backend, InProcessBackend) and backend.place.on == "local":
        return f"in the local DuckDB warehouse, {backend.database} (--on local)"
    login = login_of(backend.place)
    source = f", as {login.file} says" if login else ""
    return f"on BigQuery, with jobs in the project {manifest.project}{source} (--on bigquery)"


def _refuse_runners_tables(backend: Backend, manifest: Manifest, names: Collection[str]) -> None:
    """The runner keeps its locks in its bucket, so nothing orders its jobs with ours."""
    given, facts = manifest.overrides, facts_of(manifest)
    # A retry's code is older than the folder, which says what is deployed today.
    for name, environment in backend.folder_settings().environments.items():
        if not environment.cloud:
            continue
        known = name if name in manifest.settings.environments else ""
        own = Overrides(environment=known, vars=given.vars if name == given.environment else {})
        theirs = compiled_as(manifest, own)
        shared = [
            each
            for each in names
            if not manifest.actions[each].disabled and _writes_to(facts, each, theirs)
        ]
        if shared:
            raise SqlxflowError(
                f'The deployed runner of "{name}" builds {some_of(shared)}. A job from this '
                f"machine is not ordered with the runner's, and could load rows twice, so nothing "
                f"was run. Use --on cloud --env {name}, or build beside those tables with "
                "--schema-suffix. If the runner is paused or not deployed yet, add --bypass-runner."
            )


def _writes_to(ours: Facts, name: str, theirs: Manifest) -> bool:
    written = [
        target_of(change.path, ours.manifest.project)
        for change in ours.changes(name)
        if change.touches_rows and len(change.path) > 1 and "NOT" not in change.head
    ]
    actions = (theirs.actions.get(each) for each in (name, *map(str, written)))
    return any(action and action.kind != "declaration" for action in actions)
