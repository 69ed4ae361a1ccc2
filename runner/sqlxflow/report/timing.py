"""A run along the clock."""

from bisect import bisect_right
from itertools import accumulate

from sqlxflow.history.status import ActionView, RunView

# A pause is left out if it is longer than this, and than this share of the time at work.
_SHORTEST_PAUSE_SECONDS = 1
_SHORTEST_PAUSE_SHARE = 0.25


class Timeline:
    """The run's time without its long pauses, such as the hours before a retry."""

    def __init__(self, run: RunView) -> None:
        self._start = reached = run.started_at
        end = last_moment(run)
        spans = [(a.started_at, a.finished_at or end) for v in run.actions for a in v.history]
        gaps = []
        for start, finish in sorted([*spans, (end, end)]):
            if start > reached:
                gaps.append((start, start - reached))
            reached = max(reached, finish)
        busy = end - self._start - sum(length for _, length in gaps)
        shortest = max(_SHORTEST_PAUSE_SECONDS, busy * _SHORTEST_PAUSE_SHARE)
        # Each with the moment at which it ended, and its length.
        self.pauses = [gap for gap in gaps if gap[1] > shortest]
        self._left_out = [0.0, *accumulate(length for _, length in self.pauses)]
        self.seconds = self.at(end)

    def at(self, moment: float) -> float:
        passed = bisect_right(self.pauses, moment, key=lambda pause: pause[0])
        return moment - self._start - self._left_out[passed]


def last_moment(run: RunView) -> float:
    """Return the latest time that the run has on record."""
    attempts = [attempt for action in run.actions for attempt in action.history]
    moments = (attempt.finished_at or attempt.started_at for attempt in attempts)
    return max([run.finished_at or run.started_at, *moments])


def critical_path(run: RunView) -> list[str]:
    """Return the chain that ends last, in which each action waited longest for the one before."""
    end = last_moment(run)
    started = {action.name: action for action in run.actions if action.history}

    def ended(action: ActionView) -> float:
        return action.history[-1].finished_at or end

    path = []
    candidates = list(started.values())
    while candidates:
        action = max(candidates, key=ended)
        path.append(action.name)
        del started[action.name]
        candidates = [started[name] for name in action.dependencies if name in started]
    return path[::-1]
