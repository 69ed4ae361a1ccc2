"""Skipping's two parts in an attempt: before its claim, and after its job."""

from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from msgspec.structs import replace

from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.ports import (
    JobMissing,
    JobOutcome,
    Lookup,
    PermanentError,
    TransientError,
    Version,
    Warehouse,
)
from sqlxflow.scheduler.actions.turn import Turn
from sqlxflow.scheduler.skipping.answers import Answers
from sqlxflow.scheduler.skipping.code import has_one_query, loads_to_settle
from sqlxflow.scheduler.skipping.inputs import look_up
from sqlxflow.scheduler.skipping.last_results import last_result
from sqlxflow.scheduler.skipping.verdicts import (
    SKEW_SECONDS,
    Occasion,
    Verdict,
    dates_in,
    judge,
)
from sqlxflow.state.proofs import UNCHANGED, Proof
from sqlxflow.state.records import Claim, Result


def examine(turn: Turn) -> Verdict:
    """Asked under the table's lock, once earlier runs are done with what the action reads."""
    run, name, context = turn.run, turn.attempt.action, turn.context
    if name in run.days or name in run.fills:
        return Verdict("it loads days of the past")
    occasion = Occasion(run.time, context.clock.time(), run.service_account, run.full_refresh)
    last = last_result(context.state, name, turn.attempt)
    found = judge(turn.manifest, turn.action, occasion, last, Answers(turn).ask)
    return found._replace(proof=None) if found.reason and found.proof and _has_job(turn) else found


def _has_job(turn: Turn) -> bool:
    """A job whose claim was lost may have read its inputs before their versions were."""
    try:
        turn.context.warehouse.wait(turn.job(), 0)
    except (TransientError, PermanentError) as error:
        return not isinstance(error, JobMissing)
    return True


def skipped(turn: Turn, proof: Proof, warnings: Iterable[str]) -> Result:
    """To retries and to other runs it is a write, since the table is as the job would leave it."""
    return turn.ended(
        "succeeded",
        effect=UNCHANGED,
        notices=tuple(warnings),
        proof=proof,
        bytes_saved=proof.bytes_billed,
    )


class Witness:
    """Sees a table as its job left it. Made before the table's metadata is set."""

    def __init__(
        self,
        warehouse: Warehouse,
        manifest: Manifest,
        action: Action,
        claim: Claim,
        outcome: JobOutcome,
    ) -> None:
        self._warehouse, self._manifest, self._action = warehouse, manifest, action
        self._claim, self._outcome = claim, outcome
        # An assertion that only warns has an error here, and must warn again.
        left = None if outcome.error else self._version()
        # A change after the job's end is somebody else's, and must not pass for the job's work.
        self._left = left if left and left.changed_at <= outcome.ended_at else None

    def with_proof(self, result: Result, labelling: Future[Any] | None) -> Result:
        """Descriptions and labels move the version too, so it is read again once they are set."""
        if not (self._claim.proof and self._left and result.status == "succeeded"):
            return result
        if labelling:
            labelling.result()
        patched = bool(labelling or self._claim.script.patch_after)
        return replace(result, proof=self._proof(self._claim.proof, self._left, patched))

    def _proof(self, before: Proof, left: Version, patched: bool) -> Proof | None:
        outcome = self._outcome
        if dates_in(before.zones, outcome.ended_at + SKEW_SECONDS) != before.today:
            return None
        table = self._version() if patched else left
        if table is None or table.rows != left.rows:
            return None
        # A view that is left alone is right only if nobody has changed it since it was compared.
        if self._claim.script.effect == "keep" and left.token != before.table:
            return None
        built = replace(before, rows=None, table=table.token, bytes_billed=outcome.bytes_billed)
        loads = self._loads_so_far(before, left)
        return replace(built, unsettled=loads is not None, loads=loads or 0)

    def _loads_so_far(self, before: Proof, left: Version) -> int | None:
        """None if running the action again would change nothing."""
        action = self._action
        is_load = self._claim.script.effect == action.strategy
        wrote_nothing = self._outcome.rows_changed == 0 and left.rows == before.rows
        if not action.strategy or (is_load and wrote_nothing):
            return None
        if before.unsettled or not (is_load or has_one_query(action)):
            return 0
        loads = before.loads + 1
        return None if loads >= loads_to_settle(self._manifest, action) else loads

    def _version(self) -> Version | None:
        lookup = Lookup(self._action.target.in_project(self._manifest.project), "output")
        [found] = look_up(self._warehouse, [lookup])
        return found if found and not found.doubt else None
