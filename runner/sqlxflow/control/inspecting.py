"""How things stand: each workflow, the newest runs, and an action's attempts."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import islice

from sqlxflow.compiler.errors import ProjectError, SqlxflowError, suggestion
from sqlxflow.compiler.manifest import Manifest
from sqlxflow.compiler.names import Names, NoSuchAction
from sqlxflow.compiler.settings import Workflow
from sqlxflow.control.backends import Backend
from sqlxflow.history import costs
from sqlxflow.history.overview import WorkflowView, overview
from sqlxflow.history.status import RunView, outline
from sqlxflow.messages import Rejected
from sqlxflow.scheduler.triggers.requests import runs_of
from sqlxflow.selection import matching


def newest_runs(backend: Backend, workflow: str, only_failed: bool) -> Iterator[RunView]:
    state = backend.state
    graphs = runs_of(state, workflow) if workflow else state.history()
    views = (outline(state, graph) for graph in graphs)
    return (view for view in views if view.status == "failed" or not only_failed)


def workflow_views(backend: Backend, only: str, only_failed: bool) -> list[WorkflowView]:
    is_deployed = backend.place.on == "cloud"
    release = backend.state.manifests.find_release() if is_deployed else None
    workflows = _workflows(backend, release)
    found = overview(backend.state, workflows, release, time.time(), only)
    if only and not found and next(runs_of(backend.state, only), None) is None:
        raise SqlxflowError(f'There is no workflow "{only}".{suggestion(only, workflows)}')
    failed = (w for w in found if w.gaps or (w.last_run and w.last_run.status == "failed"))
    return list(failed) if only_failed else found


def _workflows(backend: Backend, release: Manifest | None) -> Mapping[str, Workflow]:
    if backend.place.on == "cloud":
        return release.settings.workflows if release else {}
    try:
        return backend.folder_settings().workflows
    except ProjectError as error:
        backend.listener.warn(str(error))
        return {}


def attempts_of(backend: Backend, word: str, limit: int) -> list[costs.RunAttempt]:
    """Of the actions that a word names. One that has been deleted still has its history."""
    manifest = None
    with suppress(ProjectError, Rejected):
        manifest = backend.release()

    def newest(wanted: Callable[[str], bool]) -> list[costs.RunAttempt]:
        return list(islice(costs.attempts(backend.state, wanted), limit))

    unknown = None
    try:
        if manifest:
            return newest(set(matching(manifest, Names(manifest), word)).__contains__)
    except NoSuchAction as error:
        unknown = SqlxflowError(str(error))
    if not (found := newest(cache(lambda name: f".{name}".endswith(f".{word}")))) and unknown:
        raise unknown
    return found
