"""Tries the forms. Each step is a run through the scheduler, as a user's action would be."""

import threading
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Manifest
from sqlxflow.doctor.findings import Finding
from sqlxflow.doctor.forms.steps import Costly, Form, NotTried, Ran, Rows, Step
from sqlxflow.doctor.scratch import Scratch
from sqlxflow.history import status
from sqlxflow.history.status import RunView
from sqlxflow.local.bus import QueueBus
from sqlxflow.local.pump import Pump
from sqlxflow.local.store import FolderStore
from sqlxflow.messages import Cancel, Start, Sweep
from sqlxflow.ports import PermanentError, TransientError
from sqlxflow.scheduler.context import Context
from sqlxflow.script.partitions import unfiltered
from sqlxflow.state.records import DAY
from sqlxflow.state.repository import State

_REPORT = "report it with the output of --json"


def try_forms(scratch: Scratch, forms: list[Form], jobs: int) -> Generator[Finding, None, None]:
    """Closing this early cancels the jobs, and waits for them to end."""
    shared = scratch.compile([f for f in forms if scratch.can_try(f) and not f.has_prefix])
    own = {form.name: scratch.compile([form]) for form in forms if form.has_prefix}
    stopping = threading.Event()
    with TemporaryDirectory(prefix="sqlxflow-") as folder, ThreadPoolExecutor(jobs) as pool:
        trials = (_Trial(scratch, form, Path(folder, form.name), stopping) for form in forms)
        try:
            yield from pool.map(
                lambda trial: trial.finding(own.get(trial.form.name, shared)), trials
            )
        finally:
            stopping.set()


class _Trial:
    def __init__(self, scratch: Scratch, form: Form, folder: Path, stop: threading.Event) -> None:
        self.scratch, self.form, self.stop = scratch, form, stop
        self.warehouse, self.target = scratch.warehouse, scratch.table(form.name)
        self.state = State(FolderStore(folder, may_lose=lambda _: True))

    def finding(self, manifests: list[Manifest]) -> Finding:
        name, used_by = self.form.name, self.form.used_by
        if not self.scratch.can_try(self.form):
            if self.form.needs == "BigQuery":
                return Finding(name, "skipped", "Only BigQuery can run it.")
            return Finding(name, "skipped", f"The project has no {self.form.needs} to borrow from.")
        for number, (step, manifest) in enumerate(zip(self.form.steps, manifests, strict=False), 1):
            try:
                wrong = self._take(step, manifest, f"doctor-{name}-{number}")
            except NotTried as reason:
                return Finding(name, "skipped", str(reason))
            except Costly as cost:
                fix = f"Watch the bytes of actions with {used_by}, and {_REPORT}."
                return Finding(name, "warning", str(cost), fix)
            except TransientError as error:
                return Finding(name, "failed", str(error), f"Try again with --only {name}.")
            except SqlxflowError as error:
                wrong = str(error)
            if wrong:
                fix = f"Do not rely on {used_by} here, and {_REPORT}."
                if "Access Denied" in wrong or "illing has not been enabled" in wrong:
                    fix = "Give the account or the project what that names."
                return Finding(name, "failed", f"Run {number}: {wrong}", fix)
        return Finding(name, "passed")

    def _take(self, step: Step, manifest: Manifest, run_id: str) -> str:
        """Return what is wrong, or nothing."""
        if self.stop.is_set():
            raise NotTried("It was interrupted.")
        try:
            for statement in step.before:
                self.warehouse.query(self.scratch.filled(self.form, statement))
        except PermanentError as cause:
            raise NotTried(f"It could not be set up: {cause}") from cause
        run = self._run(manifest, run_id, step)
        attempts = {action.name: action.history[-1] for action in run.actions if action.history}
        error = " ".join(each.error.message for each in attempts.values() if each.error)
        if step.error not in error or (error and not step.error):
            expected = f'It should have failed with "{step.error}". ' if step.error else ""
            return expected + (error or "It succeeded.")
        attempt = attempts[str(self.target)]
        if attempt.error and attempt.unsafe_to_retry != step.unsafe_to_retry:
            return f"A retry should {'' if step.unsafe_to_retry else 'not '}need --force."
        if step.effect not in ("", attempt.effect):
            return f"The script's effect was {attempt.effect}, and should be {step.effect}."
        if step.notice not in " ".join(attempt.notices):
            return f'The run should have had a note with "{step.notice}".'
        if step.leaves is not None and (rows := self._rows(step)) != sorted(step.leaves, key=repr):
            return f"The rows ({step.columns}) are {rows}, and should be {step.leaves}."
        ran = Ran(self.warehouse, manifest, manifest.actions[str(self.target)], attempt)
        return step.then(ran) if step.then else ""

    def _run(self, manifest: Manifest, run_id: str, step: Step) -> RunView:
        bus = QueueBus()
        context = Context(self.state, bus, self.warehouse, wait_seconds=DAY, swept_when_idle=True)
        context.publish(
            Start(
                id=run_id,
                manifest=self.state.manifests.upload(manifest),
                actions=(str(self.target),),
                with_assertions=True,
                exclude=(self.scratch.gate(self.form),) * step.excludes_gate,
                full_refresh=step.full_refresh,
            )
        )
        with closing(Pump(context, bus, 1)) as pump:
            cancelled = False
            while pump.work(0.5, Sweep()):
                if self.stop.is_set() and not cancelled:
                    cancelled = True
                    pump.make_room_to_cancel()
                    context.publish(Cancel(run_id))
        if cancelled:
            raise NotTried("It was interrupted.")
        return status.view_run(self.state, self.state.graph(run_id))

    def _rows(self, step: Step) -> Rows:
        table = self.warehouse.describe(self.target)
        where = unfiltered(table) if table else ""
        rows = self.warehouse.query(f"SELECT {step.columns} FROM {self.target.sql}{where}")
        return sorted(((key, n) for key, n in map(dict.values, rows)), key=repr)
