"""Deciding, once, what an attempt will do: wait its turn, lock the target, store the claim."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from sqlxflow.messages import Rejected
from sqlxflow.scheduler.actions import draft, locks, objections, seats
from sqlxflow.scheduler.actions.turn import Turn
from sqlxflow.scheduler.context import Context
from sqlxflow.scheduler.ordering import admission, waits
from sqlxflow.scheduler.ordering.admission import Order
from sqlxflow.scheduler.ordering.blockers import Blocker, Blockers
from sqlxflow.state.graph import Attempt
from sqlxflow.state.records import Claim, Lock, Result
from sqlxflow.state.repository import State, Versioned
from sqlxflow.state.run_log import RunLog


class _LookAgain(Exception):
    """What the decision rested on has changed."""


class Seen(NamedTuple):
    """What a delivery reads first, side by side."""

    result: Result | None
    lock: Versioned[Lock]
    log: RunLog
    order: Order


def look(state: State, attempt: Attempt) -> Seen:
    seen = state.together(
        lambda: state.stored_result(attempt),
        lambda: state.lock(attempt.action),
        lambda: state.log(attempt.graph),
        lambda: admission.current(state),
    )
    return Seen(*seen)


def claim(
    context: Context, attempt: Attempt, seen: Seen, continuation: int
) -> Claim | Result | None:
    """Return the attempt's job, or its result if it ends without one, or None if it must wait."""
    state = context.state
    while True:
        if stored := _stored_claim(state, attempt, seen):
            return stored
        try:
            proposal = _propose(context, attempt, seen, continuation)
        except _LookAgain:
            seen = look(state, attempt)
        else:
            return proposal and state.create_claim(attempt, proposal)


def _stored_claim(state: State, attempt: Attempt, seen: Seen) -> Claim | Result | None:
    """Read after the lock, so that a late duplicate cannot take that back from a later run.

    It either finds the claim, or fails its compare-and-swap. The result of the lock's holder is
    needed next, so it is read into the cache alongside.
    """
    lock, run = seen.lock.record, attempt.run
    reads: list[Callable[[], object]] = [
        partial(state.claim, attempt),
        partial(state.active.is_closed, run.id, run.nonce, 0),
    ]
    if lock and not locks.is_held_by(lock, attempt):
        reads.append(partial(state.result_at, lock.result_key))
    answers = state.together(*reads)
    found: Claim | Result | None = answers[0]
    # A run stays in the order for a while after it has closed, and in an instance's memory.
    if answers[1] and not seen.log.entries:
        admission.reject_if_deleted(state, attempt.graph)
    return found


def _propose(
    context: Context, attempt: Attempt, seen: Seen, continuation: int
) -> Claim | Result | None:
    state, log, held = context.state, seen.log, locks.is_held_by(seen.lock.record, attempt)
    previous = state.result(attempt.previous) if attempt.number > 1 else None
    if previous and not log.cancelled and (backoff := previous.retry_at - context.clock.time()) > 0:
        context.clock.sleep(min(backoff, context.grace_period))
        log = state.log(attempt.graph)
    turn = Turn(context, attempt, previous, log)
    if held and (orphan := draft.for_unclaimed_job(turn)):
        return orphan
    first = log.first_attempt(attempt.action)
    if log.outcome or attempt.number < first:
        # The message is late. Only a result frees a lock that an earlier delivery took.
        return turn.cancelled(held) if held else None
    if attempt.number > first and not (previous and previous.retry_at):
        raise Rejected(
            f"Nothing asked for attempt {attempt.number} of {attempt.action}. "
            "To retry an action, publish its message without attributes."
        )
    if _waits_for_parents(context, attempt, log):
        return None
    if log.cancelled:
        # A run ends only when each ready attempt has a result. Otherwise one that was on its way
        # could start after a retry, in the place that the run had before.
        return turn.cancelled(held)
    if failure := objections.to_the_code(turn):
        return failure
    return draft.draft(turn, continuation) if held else _in_turn(context, turn, seen)


def _waits_for_parents(context: Context, attempt: Attempt, log: RunLog) -> bool:
    state = context.state

    def parent() -> Blocker | None:
        blocker = Blockers(state, ()).upstream(attempt, log)
        # The parents' results may be those of a later retry.
        if log.rebuilt and state.log(attempt.graph) != log:
            raise _LookAgain
        return blocker

    return waits.must_wait(context, attempt, parent)


def _in_turn(context: Context, turn: Turn, seen: Seen) -> Claim | Result | None:
    state, attempt, log = context.state, turn.attempt, turn.log
    lock, order = seen.lock, seen.order
    if admission.place(order, attempt.graph, log) is None:
        order = admission.admit(context, attempt.graph, log)
    place = admission.place(order, attempt.graph, log)
    if place is None:
        raise _LookAgain

    def obstacle() -> Blocker | None:
        earlier = Blockers(state, order).in_earlier_runs(attempt, log)
        # An attempt takes a seat only after the earlier runs are done with its tables. If it went
        # back to waiting with the seat, an earlier run that needs that seat could never end.
        if earlier and seats.holds_any(state, attempt):
            earlier = None
        return earlier or locks.await_holder(context, lock.record, attempt)

    if waits.must_wait(context, attempt, obstacle):
        return None
    rank = order[place].rank
    first_rank = log.first_rank(attempt.run) if log.opening else rank
    if cause := objections.to_the_inputs(turn, lock.record, first_rank):
        return turn.failed(cause)
    if not seats.take(context, attempt):
        return None
    if not locks.take(context, lock, attempt, rank, first_rank):
        raise _LookAgain
    return draft.draft(turn, continuation=0)
