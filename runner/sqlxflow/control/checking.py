"""Checking the project's SQL with no data, and publishing what passes."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from sqlxflow.compiler.errors import Diagnostic, ProjectError, SqlxflowError
from sqlxflow.compiler.manifest import Manifest
from sqlxflow.control.building import build, compiled_as, loading
from sqlxflow.control.options import Compiling, Picks, Place, Project
from sqlxflow.control.wording import counted

if TYPE_CHECKING:
    from sqlxflow.check.checker import Checker
    from sqlxflow.check.results import CheckedProject
    from sqlxflow.control.backends import Backend
    from sqlxflow.control.listener import Listener
    from sqlxflow.control.older_code import OlderRows


class Published(NamedTuple):
    name: str
    manifest: Manifest
    # The release that it replaced.
    previous: str | None
    older: list["OlderRows"]


def checker_for(project: Project, with_lineage: bool = True) -> "Checker":
    from sqlxflow.check.checker import Checker
    from sqlxflow.sources.data_folder import DataFolder

    return Checker(DataFolder(project.data_dir).schema_of, with_lineage)


def to_check(
    project: Project, picks: Picks, compiling: Compiling
) -> tuple[Manifest, Collection[str] | None]:
    """Return the code, and the selected actions unless that is all of it."""
    if picks == Picks():
        with loading("sqlxflow.check.checker", "sqlxflow.sources.data_folder"):
            return build(project, compiling), None
    from sqlxflow.control.backends import open_backend
    from sqlxflow.control.choosing import choose

    # `--changed` must select what `run --changed` would. No other selection asks a backend.
    place = Place(project.project_dir, project.env, None if picks.changed else "local")
    with open_backend(place) as backend:
        choice = choose(backend, picks, compiling)
    return choice.as_compiled, choice.reasons


def check(
    project: Project, picks: Picks, compiling: Compiling, never_raises: bool
) -> "CheckedProject":
    """With `never_raises`, what keeps the whole project from compiling is among the diagnostics."""
    try:
        manifest, selected = to_check(project, picks, compiling)
    except ProjectError as error:
        if not never_raises:
            raise
        manifest, selected = _broken(error), None
    return checker_for(project, with_lineage=False).check(manifest, selected)


def releasable(
    project: Project, compiling: Compiling, allow_errors: bool, listener: "Listener"
) -> Manifest:
    """The folder's code, if all that can be checked with no warehouse is right."""
    from sqlxflow.control.clearance import refuse_plain_writes

    manifest, checker = build(project, compiling), checker_for(project, with_lineage=False)
    told = set[Diagnostic]()
    for whose, code, names in [("", manifest, manifest.actions), *_unattended(manifest)]:
        found = [each for each in checker.check(code, names).diagnostics if each not in told]
        errors = [each for each in found if each.severity == "error"]
        listener.diagnose(errors if whose else found)
        told.update(found)
        if errors and not allow_errors:
            raise SqlxflowError(
                f"Nothing was published: the project has {counted(len(errors), 'error')}{whose}. "
                "With --allow-errors, the broken actions fail and the rest runs."
            )
        when = f". This is the SQL{whose}" if whose else ""
        refuse_plain_writes(code, names, f"nothing was published{when}")
    return manifest


def _unattended(manifest: Manifest) -> Iterator[tuple[str, Manifest, Collection[str]]]:
    """Other vars give other SQL. A workflow that only people start may get more from them."""
    from sqlxflow.messages import Rejected
    from sqlxflow.selection import select

    @cache
    def compiled(given: frozenset[tuple[str, str]]) -> Manifest:
        overrides = replace(manifest.overrides, vars=manifest.overrides.vars | dict(given))
        try:
            return compiled_as(manifest, overrides)
        except ProjectError as error:
            return _broken(error)

    for name, workflow in manifest.settings.workflows.items():
        is_started = workflow.schedule or workflow.when or workflow.when_all or workflow.after
        if is_started and not workflow.vars.items() <= manifest.vars.items():
            code = compiled(frozenset(workflow.vars.items()))
            # A selection that matches nothing here has no SQL to check, and its run says so.
            with suppress(Rejected):
                names = select(code, workflow) if code.actions else ()
                yield f' with the vars of the workflow "{name}"', code, names


def _broken(error: ProjectError) -> Manifest:
    return Manifest(project="", location="", diagnostics=error.diagnostics)


def release(
    backend: "Backend", manifest: Manifest, allow_errors: bool, stored_as: str = ""
) -> Published:
    """Compare the code with the tables as they stand, and make it the release."""
    from sqlxflow.control import older_code
    from sqlxflow.control.clearance import require_passing_tests
    from sqlxflow.control.columns import check_before_publishing

    backend.manifest, manifests = manifest, backend.state.manifests
    check_before_publishing(backend, manifest, insist=not allow_errors)
    if not allow_errors:
        outcome = "nothing was published. --allow-errors passes over them."
        require_passing_tests(backend, manifest, manifest.actions, outcome)
    backend.take_over()
    name = stored_as or manifests.upload(manifest)
    previous = manifests.point_to(name)
    older = older_code.listed(backend, older_code.observe(backend, manifest), manifest)
    return Published(name, manifest, previous, older)


def publish(
    backend: "Backend", compiling: Compiling, earlier: str, allow_errors: bool
) -> Published:
    """Make the folder's code, or the `earlier` manifest, the release."""
    from sqlxflow.scheduler.triggers.applied import unapplied

    place, listener = backend.place, backend.listener
    if earlier:
        # Going back is urgent, and the folder's schema files may not be those of that release.
        manifest = backend.state.manifests.load(earlier)
        listener.diagnose(manifest.diagnostics)
    else:
        manifest = releasable(place, compiling, allow_errors, listener)
    published = release(backend, manifest, allow_errors or bool(earlier), earlier)
    for text in unapplied(backend.state, manifest) if place.on == "cloud" else ():
        listener.say(f"warning: {text} Run `sqlxflow deploy` or `terraform apply`.")
    return published
