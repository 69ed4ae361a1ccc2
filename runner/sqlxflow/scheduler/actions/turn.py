"""An attempt that has no claim yet: what it knows of its run, and how it ends with no job."""

from contextlib import suppress
from typing import Any

from sqlxflow.causes import Cause
from sqlxflow.causes.runs import WarehouseError
from sqlxflow.compiler.errors import Diagnostic
from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.facts.statements import Unrunnable
from sqlxflow.messages import Rejected
from sqlxflow.ports import JobRef, PermanentError
from sqlxflow.scheduler.actions import probe
from sqlxflow.scheduler.context import Context
from sqlxflow.scheduler.ordering.inputs import Inputs
from sqlxflow.state.graph import Attempt
from sqlxflow.state.records import Outcome, Result
from sqlxflow.state.run_log import RunLog


def error_at(manifest: Manifest, action: Action, cause: Cause, line: int = 0) -> Diagnostic:
    line = line or action.line
    return Diagnostic(str(cause), action.file, line, manifest.source_line(action.file, line))


def error_of(manifest: Manifest, action: Action, error: Unrunnable | PermanentError) -> Diagnostic:
    return error_at(manifest, action, *cause_of(error))


def cause_of(error: Unrunnable | PermanentError) -> tuple[Cause, int]:
    """Why no script could be written, and the line of the action's file, if one is known."""
    if isinstance(error, Unrunnable):
        return error.cause, error.diagnostic.line
    return WarehouseError(str(error)), 0


class Turn:
    def __init__(
        self, context: Context, attempt: Attempt, previous: Result | None, log: RunLog
    ) -> None:
        self.context, self.attempt, self.run, self.log = context, attempt, attempt.run, log
        self.manifest_name = log.manifest(self.run)
        self.unsafe_to_retry = bool(previous and previous.unsafe_to_retry)
        self.follows_a_write = bool(previous and not previous.left_unchanged)
        # Not `cached_property`, which in Python 3.11 has every handler's reads wait for one lock.
        self._inputs: Inputs | None = None

    @property
    def inputs(self) -> Inputs:
        """Raises Rejected if the manifest is lost, as do `manifest` and `action`."""
        if self._inputs is None:
            state, graph = self.context.state, self.attempt.graph
            self._inputs = Inputs(state, graph, self.log, self.manifest_name)
        return self._inputs

    @property
    def manifest(self) -> Manifest:
        return self.inputs.manifest

    @property
    def action(self) -> Action:
        return self.manifest.actions[self.attempt.action]

    def earlier_gates(self) -> dict[str, bool]:
        """Those of another run (False), or from before the retry that asked for this (True)."""
        name, retry_of, own = self.attempt.action, self.log.retry_of, self.attempt.graph.actions
        # A deferred run has held the gates that it leaves out against production's tables.
        return {
            gate: gate in own
            for gate in self.inputs.facts.gates(name)
            if (retry_of(gate) is not retry_of(name) if gate in own else not self.manifest.deferred)
        }

    def job(self, suffix: str = "") -> JobRef:
        return JobRef(self.attempt.job_id + suffix, self.manifest.project, self.manifest.location)

    def cancelled(self, held_lock: bool) -> Result:
        # A probe starts only under the lock, so without that there is none to stop.
        with suppress(Rejected, KeyError):
            if held_lock and probe.may_need(self.action):
                probe.stop(self.context, self.job(probe.SUFFIX))
        return self.ended("cancelled", left_unchanged=True)

    def failed(self, cause: Cause, error: Diagnostic | None = None) -> Result:
        """`error` places the cause in the project."""
        judges = False
        with suppress(Rejected, KeyError):
            judges = self.action.kind == "assertion"
        # An assertion that could not run has not passed. It counts as its latest result, and so
        # keeps shut the gates that wait for it.
        error = error or Diagnostic(str(cause))
        return self.ended("failed", cause=cause, error=error, left_unchanged=not judges)

    def failed_at(self, cause: Cause, line: int = 0) -> Result:
        return self.failed(cause, error_at(self.manifest, self.action, cause, line))

    def ended(self, status: Outcome, **fields: Any) -> Result:
        now = self.context.clock.time()
        return Result(
            status=status,
            started_at=now,
            finished_at=now,
            manifest=self.manifest_name,
            unsafe_to_retry=self.unsafe_to_retry,
            **fields,
        )
