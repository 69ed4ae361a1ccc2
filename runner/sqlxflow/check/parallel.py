"""Works out outcomes on all cores, one level of the DAG at a time.

They are only offered to the one walk that decides. It takes an outcome if the tables and routines
that it saw are those that a single core would have shown it, so no finding depends on the cores.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from functools import partial

from sqlxflow.check.results import Fields, Outcome, Routine
from sqlxflow.check.walk import LONG_SQL, Walk, key_of, size_of
from sqlxflow.check.workers import Worker, usable_cores
from sqlxflow.compiler.manifest import Action, Manifest, UnitTest

# In characters of SQL: what repays the start of a process, and what repays a question to it.
_WORTH_A_PROCESS, _WORTH_A_QUESTION = 40_000, 1000
_Subject = Action | UnitTest
# The tables and routines that a worker has not been told of.
_News = tuple[dict[str, Fields], dict[str, Routine]]


def look_ahead(walk: Walk, manifest: Manifest, chosen: Collection[str]) -> None:
    """Fill `walk.kept`, or leave it empty where one core is as fast."""
    levels = _levels(walk, manifest, chosen)
    subjects = {key_of(subject): subject for level in levels for subject in level}
    widest = max(map(len, levels), default=0)
    count = min(usable_cores(), widest, sum(map(size_of, subjects.values())) // _WORTH_A_PROCESS)
    if count < 2:
        return
    with ExitStack() as stack:
        workers: list[Worker] = []
        for _ in range(count - 1):
            try:
                workers.append(Worker(partial(_answer, walk, subjects), workers))
            except OSError:
                break
            stack.callback(workers[-1].stop)
        news: list[_News] = [({}, {}) for _ in workers]
        for level in levels:
            own, *shares = _shares(level, len(workers) + 1)
            for worker, share, (tables, routines) in zip(workers, shares, news, strict=False):
                worker.ask(((tables, routines), list(map(key_of, share))))
                tables.clear()
                routines.clear()
            _take_turns(walk, own)
            for worker, share in zip(workers, shares, strict=False):
                for subject, outcome in zip(share, worker.answer() or (), strict=False):
                    walk.offer(subject, outcome)
                _take_turns(walk, share)
            made, defined = _left_by(level, walk)
            for tables, routines in news:
                tables |= made
                routines |= defined


def _levels(walk: Walk, manifest: Manifest, chosen: Collection[str]) -> list[list[_Subject]]:
    """Nothing depends on another of its level. Unit tests come last."""
    depths: dict[str, int] = {}
    levels: dict[int, list[_Subject]] = defaultdict(list)
    for name in walk.upstream(name for name in manifest.actions if name in chosen):
        action = manifest.actions[name]
        depths[name] = 1 + max((depths.get(parent, 0) for parent in action.dependencies), default=0)
        if action.kind != "declaration":
            levels[depths[name]].append(action)
    tests: list[_Subject] = [test for test in manifest.tests if test.action in chosen]
    return [*(levels[depth] for depth in sorted(levels)), tests]


def _shares(level: Sequence[_Subject], most: int) -> list[list[_Subject]]:
    """Deal out a level evenly. The first share is this process's, which has other work too."""
    sized = sorted(((size_of(each), n) for n, each in enumerate(level)), reverse=True)
    count = max(1, min(most, len(level), sum(size for size, _ in sized) // _WORTH_A_QUESTION))
    shares: list[list[_Subject]] = [[] for _ in range(count)]
    loads = [0.0] * count
    for size, index in sized:
        lightest = 0 if size > LONG_SQL else loads.index(min(loads))
        shares[lightest].append(level[index])
        loads[lightest] += (size + 1) * (1 if lightest else 1.05)
    return shares


def _take_turns(walk: Walk, subjects: Sequence[_Subject]) -> None:
    walk.analyze(subject.name for subject in subjects if isinstance(subject, Action))
    for test in (subject for subject in subjects if isinstance(subject, UnitTest)):
        walk.outcome_of(test)


def _left_by(level: Sequence[_Subject], walk: Walk) -> _News:
    outcomes = [walk.kept[key_of(subject)][1] for subject in level]
    names = [*map(key_of, level), *(name for outcome in outcomes for name in outcome.tables)]
    return (
        {name: walk.tables[name] for name in names if name in walk.tables},
        {name: routine for outcome in outcomes for name, routine in outcome.routines.items()},
    )


def _answer(
    walk: Walk, subjects: dict[str, _Subject], question: tuple[_News, list[str]]
) -> list[Outcome]:
    """This runs in a worker, whose `walk` is a copy."""
    (tables, routines), keys = question
    walk.tables |= tables
    walk.routines |= routines
    # It analyzes no action that it was not asked about.
    walk.most_waiting = 0
    return [walk.examine(subjects[key]) for key in keys]
