"""Running a claimed job: submit it, wait for it, stop it, and read its outcome."""

from sqlxflow.causes import Cause
from sqlxflow.causes.runs import TimedOut, WarehouseError
from sqlxflow.compiler.manifest import Action, Manifest, Target
from sqlxflow.messages import Rejected
from sqlxflow.ports import JobMissing, JobOptions, JobOutcome, PermanentError
from sqlxflow.scheduler.actions.probe import STOPPED, TOMBSTONE
from sqlxflow.scheduler.actions.turn import error_at
from sqlxflow.scheduler.context import Context
from sqlxflow.scheduler.ordering import rechecks
from sqlxflow.script import prepare
from sqlxflow.state.graph import Attempt
from sqlxflow.state.records import Claim, Outcome, Result


def _manifest(context: Context, attempt: Attempt, claim: Claim) -> Manifest:
    try:
        return context.state.manifests.load(claim.manifest, attempt.run.id)
    except Rejected:
        # The claim holds the script, so a job outlives the loss of its manifest.
        target = Target(*["", *attempt.action.rsplit(".", 2)][-3:])
        action = Action(target=target, kind="operations", file="")
        job = claim.job
        return Manifest(project=job.project, location=job.location, actions={action.name: action})


class ClaimedJob:
    def __init__(self, context: Context, attempt: Attempt, claim: Claim) -> None:
        self.context, self.attempt, self.claim = context, attempt, claim
        self.warehouse, self.clock = context.warehouse, context.clock
        self.manifest = _manifest(context, attempt, claim)
        self.action = self.manifest.actions[attempt.action]

    def run(self, until: float, submitted: bool, cancelled: bool) -> Result | None:
        """Return the attempt's result, or None if the job is still running at `until`."""
        outcome = None
        # A later cancel dispatches the attempt again, and that delivery stops the job.
        if not cancelled and not self._timed_out():
            # After a probe, a continuation may have been waiting for that job and not this one.
            outcome = None if submitted and not self.claim.probed else self._submit(until)
            outcome = outcome or self._wait(min(until, self.claim.deadline))
            if outcome is None and not self._timed_out():
                return None
        outcome = outcome or self._stop(until)
        if outcome is None:
            return None
        witness = None
        if self.claim.proof:
            from sqlxflow.scheduler.skipping.attempts import Witness

            witness = Witness(self.warehouse, self.manifest, self.action, self.claim, outcome)
        result = self._result(
            prepare.finalize(self.action, self.claim.script, outcome, self.warehouse)
        )
        labelling = None
        if (after_job := self.context.after_job) and not result.left_unchanged:
            succeeded = result.status == "succeeded"
            labelling = after_job(self.manifest, self.action, succeeded, self.attempt.run.id)
        # A label moves the table's version, which would pass for an edit if its gate went first.
        if labelling and rechecks.is_under_a_gate(self.manifest, self.action.name):
            labelling.result()
        return witness.with_proof(result, labelling) if witness else result

    def _cancelled(self) -> bool:
        return self.context.state.log(self.attempt.graph).cancelled

    def _timed_out(self) -> bool:
        return self.clock.time() >= self.claim.deadline

    def _wait(self, until: float) -> JobOutcome | None:
        return self.warehouse.wait(self.claim.job, max(0, until - self.clock.time()))

    def _submit(self, until: float) -> JobOutcome | None:
        claim, target = self.claim, self.action.target
        try:
            if self.action.kind != "operations" or self.action.has_output:
                self.warehouse.ensure_dataset(target, claim.job.location)
            prepare.before_job(self.action, claim.script, self.warehouse)
            self.warehouse.submit(claim.job, claim.script.text, claim.options)
        except PermanentError as rejection:
            # A quota can refuse this delivery and admit a duplicate, so the id must be taken.
            outcome = self._take_id() or self._wait(min(until, claim.deadline))
            if outcome and STOPPED in outcome.error:
                return JobOutcome(error=str(rejection), error_line=rejection.line)
            return outcome
        return None

    def _stop(self, until: float) -> JobOutcome | None:
        if outcome := self._take_id():
            return outcome
        self.warehouse.cancel(self.claim.job)
        return self._wait(until)

    def _take_id(self) -> JobOutcome | None:
        """Make a stop idempotent: a failing job takes the id, so that a duplicate delivery
        cannot start the real one.

        Where even that is rejected, the rejection is the outcome, unless a job got in earlier.
        """
        try:
            self.warehouse.submit(self.claim.job, TOMBSTONE, JobOptions())
        except PermanentError as rejection:
            try:
                return self.warehouse.wait(self.claim.job, 0)
            except JobMissing:
                return JobOutcome(error=str(rejection))
            except PermanentError:
                return JobOutcome(error=str(rejection), committed_lines=None)
        return None

    def _result(self, outcome: JobOutcome) -> Result:
        claim, now = self.claim, self.clock.time()
        committed = outcome.committed_lines if outcome.error else None
        unsafe = claim.already_unsafe or claim.script.commits_unrepeatable(committed)
        unsafe = unsafe or (bool(outcome.error) and self._would_load_twice(committed))
        status, cause = self._verdict(outcome)
        line = claim.script.source_line(outcome.error_line)
        again = status == "failed" and outcome.transient and not unsafe and not self._timed_out()
        judges = self.action.kind == "assertion"
        return Result(
            status=status,
            started_at=claim.at,
            finished_at=now,
            manifest=claim.manifest,
            job_id=claim.job.id,
            effect=claim.script.effect,
            error=error_at(self.manifest, self.action, cause, line) if cause else None,
            cause=cause,
            notices=claim.script.notices + outcome.notices,
            unsafe_to_retry=unsafe,
            left_unchanged=status == "cancelled" if judges else committed == (),
            retry_at=now + claim.backoff if again and claim.backoff is not None else 0,
            bytes_billed=outcome.bytes_billed,
            bytes_withheld=outcome.bytes_withheld,
            slot_ms=outcome.slot_ms,
            rows_changed=outcome.rows_changed,
            versions_seen=claim.versions_seen,
        )

    def _would_load_twice(self, committed: tuple[int, ...] | None) -> bool:
        """Of a job that failed: its load may have committed, and a second would not match it."""
        action, branch = self.action, self.action.branches[-1]
        before = {line for sql in branch.pre_operations for line in sql.lines} - {action.line}
        before -= set(branch.query.lines if branch.query else ())
        if committed is not None and set(map(self.claim.script.source_line, committed)) <= before:
            return False
        # It reads whole queries, which a function that meets no failure need not load.
        from sqlxflow.scheduler.actions.second_loads import loads_twice

        return loads_twice(self.context, self.attempt.run, self.manifest, action)

    def _verdict(self, outcome: JobOutcome) -> tuple[Outcome, Cause | None]:
        if not outcome.error:
            return "succeeded", None
        if self._cancelled():
            return "cancelled", None
        if self._timed_out() and not outcome.cause:
            return "failed", TimedOut(self.claim.options.timeout_seconds, outcome.error)
        return "failed", outcome.cause or WarehouseError(outcome.error)
