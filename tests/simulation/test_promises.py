from collections import Counter

import pytest

from tests.simulation.__main__ import play
from tests.simulation.safeguards import REMOVALS
from tests.simulation.world import World

# Each is tried first, to spare a long search. If it no longer tells, the search goes on as usual.
TELLING_SEEDS = {
    "with_a_blocker_that_looks_at_only_its_first_conflicts": 544,
    "with_a_duplicate_cancel_that_undoes_a_retry": 716,
    "with_a_stop_that_never_cancels": 1055,
    "with_earlier_commits_forgotten": 1509,
    "without_a_last_look_as_a_shift_ends": 657,
    "without_checking_a_fill_again_in_its_turn": 137,
    "without_checking_a_retrys_inputs": 1853,
    "without_checking_acknowledgements": 30,
    "without_dropping_a_removed_workflows_triggers": 219,
    "without_dropping_a_tick_whose_moment_was_filled": 43,
    "without_finishing_an_opening": 1325,
    "without_freeing_a_deleted_runs_lock": 75,
    "without_one_teller_of_lateness": 121,
    "without_reading_through_views": 104,
    "without_waiting_for_what_is_rebuilt": 1229,
}


@pytest.mark.parametrize("first", range(0, 2000, 500))
def test_the_promises_hold(first):
    seen = sum(map(play, range(first, first + 500)), Counter())
    assert min(seen[f"runs {status}"] for status in ("succeeded", "failed", "cancelled")) > 20


def test_a_seed_replays_exactly():
    def trace(seed):
        world = World(seed).play()
        sent = [(m.delivery.published_at, m.body["type"], m.body.get("run")) for m in world.posted]
        return sent, [(job.run, job.action, job.began, job.ends) for job in world.warehouse.jobs]

    traces = [trace(seed) for seed in range(20)]
    assert traces == [trace(seed) for seed in range(20)]
    assert traces[0] != traces[1]


@pytest.mark.parametrize("remove", REMOVALS, ids=lambda remove: remove.__name__)
def test_the_simulation_notices_a_missing_safeguard(remove, monkeypatch):
    remove(monkeypatch)
    seeds = range(5000 if remove.__name__.startswith("without") else 2000)
    with pytest.raises(AssertionError, match=f"^[{REMOVALS[remove]}]: ") as caught:
        for seed in sorted(seeds, key=lambda seed: seed != TELLING_SEEDS.get(remove.__name__)):
            play(seed)
    assert f"--first {seed} " in caught.value.__notes__[0]
