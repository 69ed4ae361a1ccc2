"""The commands that finish a run which did not succeed, for the terminal and the report.

Each must work when pasted, once the cause that its label names is fixed.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from sqlxflow.causes import runs as causes
from sqlxflow.causes.loads import AssertionFailed, GateFails
from sqlxflow.compiler.manifest import Manifest
from sqlxflow.control.backends import Backend
from sqlxflow.control.building import flags_of
from sqlxflow.control.replanning import left_for_todays_code, scope_of, successor
from sqlxflow.history.status import ActionView, RunView
from sqlxflow.messages import Rejected
from sqlxflow.selection import some_of
from sqlxflow.state.graph import RunGraph
from sqlxflow.state.progress import read_progress
from sqlxflow.state.records import DAY, RETRY_WINDOW

FAILING_ROWS = 5
# How far back `retry last` looks for a run that did not succeed.
RECENT_RUNS = 20
# Newer code that does not fit a run's graph, and other runs that have got in its way.
_MISFITS = (causes.NoLongerBuilt, causes.NewDependency)
_OVERTAKEN = (causes.InputRewritten, causes.Overtaken)


class Remedy(NamedTuple):
    when: str
    command: str


@dataclass
class Advice:
    # The run's process has died.
    interrupted: bool = False
    cautions: list[str] = field(default_factory=list)
    remedies: list[Remedy] = field(default_factory=list)
    # For each assertion that found rows, the command that shows them.
    failing_rows: dict[str, str] = field(default_factory=dict)

    def lines(self) -> list[str]:
        return [*self.cautions, *(f"{when}:  {command}" for when, command in self.remedies)]


def failing_rows(backend: Backend, view: RunView, assertion: ActionView) -> list[dict[str, Any]]:
    """A few of them, less their tagged values. None while another process has the warehouse."""
    from sqlxflow.review.tagged_values import without_tagged

    if not backend.can_query():
        return []
    code = backend.state.manifests.load(view.manifest, view.run)
    backend.manifest = backend.manifest or code
    rows = backend.warehouse.query(_rows_query(assertion))
    return rows and without_tagged(rows, code, assertion.name, backend.warehouse)


def _rows_query(action: ActionView) -> str:
    return f"SELECT * FROM `{action.name}` LIMIT {FAILING_ROWS}"


def advise(backend: Backend, view: RunView) -> Advice:
    advice = Advice(interrupted=backend.status_of(view) == "interrupted")
    if view.status == "succeeded":
        return advice
    for action in filter(_found_rows, view.actions):
        advice.failing_rows[action.name] = backend.command("query", _rows_query(action))
    graph = successor(backend.state, backend.state.graph(view.run))
    if graph.run.id != view.run:
        view = backend.view(graph)
        advice.cautions.append(f"Run {view.run} took over what was left ({view.status}).")
    if graph.run.fills:
        # Newer runs have written its tables since, so a retry would need --force.
        advice.cautions.append(
            "It needs no retry. Its gaps are tried again before the next run of "
            f"{graph.run.workflow}, or else listed by `{backend.command('status')}`."
        )
    elif view.error:
        advice.remedies += _restart(backend, graph)
    elif view.status != "succeeded" and graph.run.expired(time.time()):
        advice.cautions.append(f"It is over {RETRY_WINDOW // DAY} days old, and takes no retry.")
    elif view.status != "succeeded":
        advice.remedies += _Retries(backend, graph, view, advice.cautions).remedies()
    return advice


def earlier_failure(backend: Backend) -> RunView | None:
    """Return the newest of the recent runs that is left unfinished."""
    state = backend.state
    for graph in islice(state.history(), RECENT_RUNS):
        outcome = state.log(graph).outcome
        unfinished = outcome and outcome.status != "succeeded" and not graph.run.fills
        if unfinished and successor(state, graph) is graph:
            return backend.view(graph)
    return None


def _restart(backend: Backend, graph: RunGraph) -> Iterator[Remedy]:
    """A run that never started stores no vars, so only a workflow's own can be given again."""
    run = graph.run
    with suppress(Rejected):
        workflows = backend.state.manifests.release().settings.workflows
        if run.workflow in workflows and run.automatic:
            command = backend.command("run", "--workflow", run.workflow)
            yield Remedy(f"After fixing {_the(backend, 'project')}", command)


def _the(backend: Backend, thing: str) -> str:
    return f"the {thing} and publishing it" if backend.place.on == "cloud" else f"the {thing}"


class _Retries:
    def __init__(
        self, backend: Backend, graph: RunGraph, view: RunView, cautions: list[str]
    ) -> None:
        self._backend, self._graph, self._view, self._cautions = backend, graph, view, cautions
        self._failed = [action for action in view.actions if action.status == "failed"]
        ended = (a for a in view.actions if a.status in ("failed", "cancelled") and a.history)
        self._unsafe = [action.name for action in ended if action.history[-1].unsafe_to_retry]
        self._rebuild = False
        # The tables that were loaded from rows which an assertion then rejected.
        self._holding: list[str] = []

    def remedies(self) -> Iterator[Remedy]:
        backend, view = self._backend, self._view
        try:
            manifest = backend.state.manifests.load(view.manifest, view.run)
        except Rejected as lost:
            self._cautions.append(backend.aimed(str(lost)))
            yield self._retry("Once its manifest is back")
            return
        if self._unsafe:
            self._cautions.append(
                f"Part of {some_of(self._unsafe)} may have committed, and a retry repeats it. "
                "Check the table, undo that part, and add --force to the retry."
            )
        if self._is_refused():
            return
        if self._failed:
            yield from self._after_failures(manifest)
        elif backend.status_of(view) != "running":
            yield self._retry("To finish it")

    def _is_refused(self) -> bool:
        """Tell whether another run has got in the way, where `--rebuild` would not help."""
        state, view = self._backend.state, self._view
        newest = next(state.history(), self._graph).run.id == view.run
        plain = newest and not self._failed_by((*_OVERTAKEN, AssertionFailed))
        if view.status == "running" or plain:
            return False
        progress = read_progress(state, self._graph)
        for rebuild in (False, True):
            scope = scope_of(state, progress, view.manifest, rebuild)
            # What the run's own attempts committed has been told already.
            risks = [
                r
                for r in (scope.risks() if scope else ())
                if not isinstance(r, causes.MayHaveCommitted)
            ]
            self._holding = [r.action for r in risks if isinstance(r, causes.HoldsRejectedRows)]
            if len(risks) == len(self._holding):
                self._cautions += map(str, risks[:1])
                self._rebuild = rebuild
                return False
        risk = next(r for r in risks if not isinstance(r, causes.HoldsRejectedRows))
        self._cautions.append(f"A retry would be refused. {risk}")
        return True

    def _after_failures(self, manifest: Manifest) -> Iterator[Remedy]:
        backend, view, failed = self._backend, self._view, self._failed
        if manifest.deferred:
            # Other code needs the deferred run's own command again.
            yield self._retry("To try the same code again")
            return
        if (left := left_for_todays_code(backend, self._graph, view)) is not None:
            if left:
                yield self._retry("To finish it with today's code", "--replan")
            else:
                gone = some_of([action.name for action in failed])
                self._cautions.append(f"Today's code no longer builds {gone}, so nothing is left.")
            return
        assertions = list(filter(_found_rows, failed))
        checked = _safe_to_rebuild(manifest, view, assertions)
        rebuilds = not {action.name for action in view.actions}.isdisjoint(checked)
        shut = [names for action in failed if (names := _gates_of(action))]
        gates = sorted(set().union(*shut))
        # What a file that does not compile defines, and depends on, is only a guess.
        broken = any(a.name in manifest.actions and manifest.actions[a.name].errors for a in failed)
        newer = "--replan" if broken or self._failed_by(_MISFITS) else "--latest"
        if self._holding:
            yield from self._after_rejected_rows(manifest, checked)
            return
        if len(shut) < len(failed):
            # Without a rebuild, a fix to a table's code would not reach the rows that failed.
            code = "assertion's code" if len(assertions) == len(failed) and not rebuilds else "code"
            yield self._retry(f"After fixing {_the(backend, code)}", newer, rebuild=rebuilds)
        if gates:
            again = backend.command("run", "--actions", *gates, *flags_of(manifest.overrides))
            yield Remedy("Once the table is fixed, to check it again", again)
            yield self._retry("Once that has passed")
        elif newer == "--latest" and (ran := [a for a in failed if a.history[-1].effect]):
            # A retry reads the run's own tables as they are, whatever their sources now hold.
            built = any(action.dependencies for action in ran)
            yield self._retry(f"After fixing the data{' that it reads, in place' * built}")
        if rebuilds and newer == "--latest":
            yield self._retry("After fixing a source, to rebuild from it", rebuild=True)
        # A new run would append the days of a backfill's window, which a retry replaces.
        if checked and not (self._graph.run.days or _repeats_downstream(view, checked)):
            selection = ["--actions", *checked, "--include-dependents"]
            again = backend.command("run", *selection, *flags_of(manifest.overrides))
            yield Remedy("In a new run, to build the table again first", again)

    def _after_rejected_rows(self, manifest: Manifest, checked: list[str]) -> Iterator[Remedy]:
        from sqlxflow.control.recomputing import recomputing

        yield self._retry(
            f"If the assertion is wrong, after fixing {_the(self._backend, 'code')}", "--latest"
        )
        inputs = [name for name in checked if manifest.actions[name].kind == "table"]
        if words := recomputing(manifest, self._graph.run, inputs, self._holding):
            when = "After fixing the data"
            if "--full-refresh" in words:
                when += ", if the sources still hold all that was ever loaded"
            yield Remedy(when, self._backend.command(*words))
            yield self._retry("Once that has succeeded")

    def _retry(self, when: str, *flags: str, rebuild: bool = False) -> Remedy:
        words = ["retry", self._view.run, *flags, *["--rebuild"] * (rebuild or self._rebuild)]
        # Never with --force: a command that is pasted unread must not be able to duplicate rows.
        return Remedy(when, self._backend.command(*words))

    def _failed_by(self, kinds: tuple[type, ...]) -> bool:
        return any(isinstance(action.cause, kinds) for action in self._failed)


def _gates_of(action: ActionView) -> list[str]:
    """The assertions that kept it from running."""
    if isinstance(cause := action.cause, causes.GateShut):
        return [gate.assertion for gate in cause.gates]
    return [cause.assertion] if isinstance(cause, GateFails) else []


def _found_rows(action: ActionView) -> bool:
    return isinstance(action.cause, AssertionFailed)


def _safe_to_rebuild(manifest: Manifest, view: RunView, assertions: list[ActionView]) -> list[str]:
    """The tables that the assertions checked, unless building one again would append twice."""
    unsafe = {a.name for a in view.actions if a.history and a.history[-1].unsafe_to_retry}
    in_run = {action.name for action in view.actions}
    parents = {p for a in assertions for p in manifest.actions[a.name].dependencies}
    kinds = {name: manifest.actions[name].kind for name in sorted(parents)}
    checked = [name for name, kind in kinds.items() if kind not in ("declaration", "assertion")]
    unknown = (n for n in checked if n not in in_run and kinds[n] not in ("table", "view"))
    return [] if unsafe.intersection(checked) or any(unknown) else checked


def _repeats_downstream(view: RunView, tables: list[str]) -> bool:
    again = set(tables)
    for action in view.actions:
        if not again.isdisjoint(action.dependencies):
            again.add(action.name)
    return any(a.history and a.history[-1].unsafe_to_retry for a in view.actions if a.name in again)
