"""Ways to remove one safeguard, or plant one bug, each with the promises that it may break."""

import dataclasses
import functools
import secrets
from unittest import mock

from greenlet import getcurrent
from msgspec.structs import replace

from sqlxflow.facts.footprint import Footprint
from sqlxflow.ports import JobMissing, JobOutcome, JobRef, PermanentError
from sqlxflow.scheduler import lateness, runs, sweep, watcher
from sqlxflow.scheduler.actions import claim, locks, objections, seats
from sqlxflow.scheduler.actions import handler as actions
from sqlxflow.scheduler.actions import job as jobs
from sqlxflow.scheduler.events import handler as events
from sqlxflow.scheduler.gaps import recording
from sqlxflow.scheduler.gaps.book import Book
from sqlxflow.scheduler.gaps.inputs import Upstream
from sqlxflow.scheduler.gaps.shapes import Shape
from sqlxflow.scheduler.gaps.timetable import Schedule
from sqlxflow.scheduler.ordering import admission, gates, waits
from sqlxflow.scheduler.ordering.blockers import Blockers
from sqlxflow.scheduler.ordering.inputs import Inputs
from sqlxflow.scheduler.triggers import controls, drops, followers, ticks, workflow_queue
from sqlxflow.script.script import Script
from sqlxflow.state import keys
from sqlxflow.state.graph import Attempt
from sqlxflow.state.records import Claim, Retried
from sqlxflow.state.repository import State
from sqlxflow.state.run_log import RunLog
from tests.simulation import aims, scenario, windows
from tests.simulation.faults import RemoteStore
from tests.simulation.warehouse import RecordingWarehouse

REMOVALS = {}


def breaks(promises, shape=None, aim=None):
    """Few seeds come near some safeguards. With a `shape`, each starts from such a windowed table,
    and with an `aim` each has those runs.
    """

    def register(remove):
        @functools.wraps(remove)
        def themed(patch):
            if shape:
                patch.setattr(scenario, "THEMES", {"windows": 1})
                patch.setitem(windows.READERS, "", (shape,))
            if aim:
                aim(patch)
            remove(patch)

        REMOVALS[themed] = promises
        return remove

    return register


@breaks("1345")
def without_the_derived_job_id(patch):
    original = jobs.ClaimedJob.__init__

    def with_own_id(self, context, attempt, claim):
        fields = {field: getattr(claim, field) for field in Claim.__struct_fields__}
        job = JobRef(f"{secrets.token_hex(8)}_{attempt.number}", "p", "US")
        original(self, context, attempt, Claim(**fields | {"job": job}))

    patch.setattr(jobs.ClaimedJob, "__init__", with_own_id)


@breaks("2")
def without_publishing_after_a_lost_write(patch):
    original = actions.run_action

    def silent_if_done(context, message, message_id):
        graph, number = context.state.graph(message.run), message.attempt
        if not context.state.result(Attempt(graph, message.action, number)):
            original(context, message, message_id)

    patch.setattr(actions, "run_action", silent_if_done)


@breaks("34")
def without_the_lock(patch):
    # The order of admission is the first guard, so it goes too.
    without_waiting_for_earlier_runs(patch)
    patch.setattr(locks, "blocker", lambda *given: None)


@breaks("3")
def without_remembering_commits(patch):
    patch.setattr(Script, "commits_unrepeatable", lambda script, lines: False)


@breaks("3")
def without_remembering_the_newest_run(patch):
    patch.setattr(locks, "newer_run", lambda *given: None)


@breaks("1", aim=aims.EARLY_CANCELS)
def without_taking_a_missing_jobs_id(patch):
    def stop(self, until):
        self.warehouse.cancel(self.claim.job)
        try:
            return self._wait(until)
        except JobMissing:
            return JobOutcome(error="Stopped.")

    patch.setattr(jobs.ClaimedJob, "_stop", stop)


@breaks("5")
def without_continuation_markers(patch):
    original = State.create_continuation
    patch.setattr(State, "create_continuation", lambda *given: original(*given) and given[-1])


@breaks("26")
def without_looking_at_siblings(patch):
    patch.setattr(State, "has_succeeded", lambda *given: True)


@breaks("6")
def without_the_sweep_resuming(patch):
    patch.setattr(sweep, "MOST_RESUMED", 0)


@breaks("56")
def without_finishing_an_opening(patch):
    patch.setattr(runs, "finish_opening", lambda state, run, positions: state.find_graph(run))


@breaks("6")
def without_checking_acknowledgements(patch):
    patch.setattr(workflow_queue, "_unserved", lambda state, triggers: triggers)


@breaks("26")
def without_a_join_over_the_sinks(patch):
    original = events.action_finished

    def first_success_wins(context, event, message_id):
        original(context, event, message_id)
        if event.status == "succeeded":
            runs.succeed(context, context.state.graph(event.run))

    patch.setattr(events, "action_finished", first_success_wins)


@breaks("34")
def without_waiting_for_earlier_runs(patch):
    patch.setattr(Blockers, "in_earlier_runs", lambda *given: None)


@breaks("4")
def without_waiting_for_readers(patch):
    patch.setattr(Footprint, "readers", lambda footprint, table: [])


@breaks("24")
def without_reading_through_views(patch):
    patch.setattr(Footprint, "_through_views", lambda footprint, start, step: list(step(start)))


@breaks("4", aim=aims.UPDATES)
def without_what_operations_write(patch):
    patch.setattr(Footprint, "writes", lambda footprint, action: [action])


@breaks("46")
def with_the_order_taken_from_clocks(patch):
    original = admission.current

    def by_start(state):
        order = original(state)
        graphs = {a: state.find_graph(a.run) for a in order}
        return tuple(sorted(filter(graphs.get, order), key=lambda a: graphs[a].run.started_at))

    patch.setattr(admission, "current", by_start)


@breaks("6")
def without_waking_waiters(patch):
    patch.setattr(waits, "wake", lambda *given: None)


@breaks("6", aim=aims.CALM_OVERLAP)
def without_looking_again_after_adding_a_waiter(patch):
    def must_wait(context, attempt, look):
        if blocker := look():
            # A slow call, which the second look would make harmless.
            context.clock.sleep(3)
            context.state.waiters.add(blocker.graph, blocker.action, attempt)
        return bool(blocker)

    patch.setattr(waits, "must_wait", must_wait)


@breaks("6")
def without_watching_a_failed_run(patch):
    patch.setattr(runs, "review", lambda context, graph: runs.read_progress(context.state, graph))


@breaks("4")
def without_checking_a_retrys_inputs(patch):
    patch.setattr(Inputs, "stale", lambda *given: None)


@breaks("34")
def without_checking_a_retry_again_in_its_turn(patch):
    original = objections.to_the_inputs

    def only_first_attempts(turn, *given):
        return None if turn.log.retries else original(turn, *given)

    patch.setattr(objections, "to_the_inputs", only_first_attempts)


@breaks("24")
def without_waiting_for_what_is_rebuilt(patch):
    patch.setattr(claim, "_waits_for_parents", lambda *given: False)


@breaks("246")
def without_results_for_cancelled_attempts(patch):
    def movable(progress):
        return progress.at("running") if progress.log.cancelled else progress.at("running", "ready")

    patch.setattr(runs.Progress, "movable", property(movable))


@breaks("1")
def without_seats(patch):
    patch.setattr(seats, "take", lambda *given: True)


@breaks("6")
def without_waking_for_a_free_seat(patch):
    patch.setattr(seats, "release", lambda *given: None)


@breaks("6", aim=aims.CALM_AND_APART)
def without_a_last_look_as_a_shift_ends(patch):
    patch.setattr(watcher, "_call", _only_for_handlers(watcher._call))


def _only_for_handlers(call):
    def called(context, token):
        shift = context.state.watched.shift().record
        if getcurrent().invocation.topic == "actions" or (shift and shift.token == token):
            call(context, token)

    return called


@breaks("6")
def without_the_sweep_standing_in_for_the_watcher(patch):
    def trusting(context):
        watched = context.state.watched
        return {job.waiter for found in watched.listed() if (job := watched.read(found.key))}

    patch.setattr(watcher, "tend", trusting)


@breaks("2", aim=aims.GATED)
def without_gates_across_runs(patch):
    patch.setattr(gates, "shut", lambda *given: ())


@breaks("6")
def without_ignoring_strays(patch):
    def parse(path):
        run_id, position = path.removeprefix(keys.ACTIVE_RUNS).split("/")
        return run_id, int(position)

    patch.setattr(keys, "parse_active_mark", parse)


@breaks("6")
def without_repairing_damage(patch):
    original = RemoteStore.get

    def strict(store, key):
        found = original(store, key)
        if found and not found.data:
            raise PermanentError(f"{key} is damaged.")
        return found

    patch.setattr(RemoteStore, "get", strict)


@breaks("6")
def without_marking_a_run_again(patch):
    patch.setattr(sweep, "_keep_marked", lambda *given: None)


@breaks("6", aim=aims.deleted_runs)
def without_freeing_a_deleted_runs_lock(patch):
    original = locks.blocker

    def held_for_ever(state, lock, attempt, now):
        if lock and not (locks.is_held_by(lock, attempt) or state.result_at(lock.result_key)):
            return original(state, lock, attempt, now) or locks.Blocker(
                attempt.graph, *[lock.action] * 2
            )
        return None

    patch.setattr(locks, "blocker", held_for_ever)


@breaks("3")
def without_telling_a_deleted_run_from_an_unopened_one(patch):
    def is_served(state, slot):
        opened = slot.merged_into or state.reload_graph(slot.request.run)
        return bool(state.queues.acknowledgement(slot.triggers[-1]) and opened)

    original = runs.start
    patch.setattr(workflow_queue, "_is_served", is_served)
    patch.setattr(
        runs,
        "start",
        lambda context, asked, *named: original(context, replace(asked, nonce=""), *named),
    )


@breaks("6")
def without_holding_a_paused_queue(patch):
    original = workflow_queue._next_slot

    def heedless(context, *given):
        with mock.patch.object(context.state.queues, "paused_since", lambda queue: None):
            return original(context, *given)

    patch.setattr(workflow_queue, "_next_slot", heedless)


@breaks("6")
def without_ordering_pauses_by_their_time(patch):
    original = controls.switch

    def as_it_comes(context, message, delivery):
        return original(context, message, delivery._replace(published_at=context.clock.time()))

    patch.setattr(controls, "switch", as_it_comes)


@breaks("6")
def without_dropping_a_removed_workflows_triggers(patch):
    patch.setattr(drops, "_is_released", lambda trigger: False)


@breaks("6")
def without_one_identity_for_a_success(patch):
    original = followers.queue_after

    def anew(context, run, at):
        original(context, replace(run, nonce=secrets.token_hex(4)), at)

    patch.setattr(followers, "queue_after", anew)


@breaks("6")
def without_queueing_missed_moments(patch):
    patch.setattr(ticks, "_queue_missed", lambda *given: 0)


@breaks("6", aim=aims.on_call)
def without_one_teller_of_lateness(patch):
    original = lateness.watch

    def everyone_tells(context, release, name):
        original(dataclasses.replace(context, swept_when_idle=True), release, name)

    patch.setattr(lateness, "watch", everyone_tells)


@breaks("3")
def with_earlier_commits_forgotten(patch):
    original = jobs.ClaimedJob.__init__

    def forgetful(self, context, attempt, claim):
        original(self, context, attempt, replace(claim, already_unsafe=False))

    patch.setattr(jobs.ClaimedJob, "__init__", forgetful)


@breaks("1")
def with_a_stop_that_never_cancels(patch):
    patch.setattr(RecordingWarehouse, "cancel", lambda warehouse, job: None)


@breaks("6")
def with_a_duplicate_cancel_that_undoes_a_retry(patch):
    def has_message(log, message_id):
        return any(isinstance(e, Retried) and e.message_id == message_id for e in log.entries)

    patch.setattr(RunLog, "has_message", has_message)


@breaks("24")
def with_a_blocker_that_looks_at_only_its_first_conflicts(patch):
    original = Blockers._unfinished

    def hasty(self, graph, log, tables):
        return original(self, graph, log, dict(list(tables.items())[:16]))

    patch.setattr(Blockers, "_unfinished", hasty)


@breaks("34", aim=aims.eager_retries)
def with_a_dismiss_that_also_removes_a_retrys_admission(patch):
    original = admission.dismiss

    def thorough(state, graph, ended_before):
        original(state, graph, ended_before)
        if stored := (read := state.active.admissions()).record:
            kept = tuple(admitted for admitted in stored.runs if admitted.run != graph.run.id)
            state.active.swap_admissions(read, replace(stored, runs=kept))

    patch.setattr(admission, "dismiss", thorough)


@breaks("36", "undated")
def without_accounting_for_missed_moments(patch):
    patch.setattr(Schedule, "between", lambda *given: [])


@breaks("3", "undated")
def without_dropping_a_tick_whose_moment_was_filled(patch):
    patch.setattr(Book, "has_passed", lambda *given: False)


@breaks("3", "undated")
def without_hearing_of_other_runs_loads(patch):
    original = recording.with_loads

    def deaf(state, release, workflow, tables, graphs):
        return original(state, release, workflow, tables, [g for g in graphs if g.run.workflow])

    patch.setattr(recording, "with_loads", deaf)


@breaks("3", "undated")
def without_checking_a_fill_again_in_its_turn(patch):
    patch.setattr(objections, "LoadedMeanwhile", lambda *given: None)


@breaks("3", "latest")
def without_keeping_a_fill_inside_its_window(patch):
    patch.setattr(Shape, "stays_inside", lambda *given: True)


@breaks("36", "staged")
def without_building_a_fills_inputs(patch):
    patch.setattr(Upstream, "_above", lambda *given: [])
