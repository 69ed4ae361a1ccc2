"""What attempts took, across runs: the figures of `history` and `cost`."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from sqlxflow.ports import PermanentError
from sqlxflow.scheduler.usage import usage_of
from sqlxflow.state.proofs import UNCHANGED
from sqlxflow.state.records import RunUsage, Usage
from sqlxflow.state.repository import State
from sqlxflow.state.usage import Indexed

# Runs that are read side by side. `history` seldom needs more.
BATCH = 32


class RunAttempt(NamedTuple):
    run: str
    workflow: str
    usage: Usage


class Total(Struct):
    # Of an action or a workflow. Empty for the runs that had no workflow.
    name: str
    runs: int = 0
    attempts: int = 0
    seconds: float = 0
    bytes_billed: int = 0
    slot_ms: int = 0
    # The attempts whose bytes BigQuery withheld. `bytes_billed` lacks them.
    withheld: int = 0
    # The attempts that were skipped, and what the last build before each had been billed.
    unchanged: int = 0
    bytes_saved: int = 0


class Costs(NamedTuple):
    """Each list has the dearest first."""

    actions: list[Total]
    workflows: list[Total]


def attempts(state: State, wanted: Callable[[str], bool]) -> Iterator[RunAttempt]:
    """Yield the ended attempts of the wanted actions, newest run first."""
    for run, found in _usages(state, since=0):
        mine = [usage for usage in found.attempts if wanted(usage.action)]
        for usage in sorted(mine, key=lambda usage: -usage.attempt):
            yield RunAttempt(run, found.workflow, usage)


def costs(state: State, since: float) -> Costs:
    by_action: dict[str, Total] = {}
    by_workflow: dict[str, Total] = {}
    for _, found in _usages(state, since):
        recent = defaultdict(list)
        for usage in found.attempts:
            if usage.started_at >= since:
                recent[usage.action].append(usage)
        for action, tries in recent.items():
            _add(by_action, action, tries)
        if recent:
            _add(by_workflow, found.workflow, [u for tries in recent.values() for u in tries])
    return Costs(_ranked(by_action), _ranked(by_workflow))


def _add(totals: dict[str, Total], name: str, one_run: list[Usage]) -> None:
    total = totals.get(name) or totals.setdefault(name, Total(name))
    total.runs += 1
    total.attempts += len(one_run)
    for usage in one_run:
        total.seconds += usage.seconds
        total.bytes_billed += usage.bytes_billed
        total.slot_ms += usage.slot_ms
        total.withheld += usage.bytes_withheld
        total.unchanged += usage.effect == UNCHANGED
        total.bytes_saved += usage.bytes_saved


def _ranked(totals: dict[str, Total]) -> list[Total]:
    for total in totals.values():
        total.seconds = round(total.seconds, 3)
    return sorted(totals.values(), key=lambda t: (-t.bytes_billed, -t.slot_ms, -t.seconds, t.name))


def _usages(state: State, since: float) -> Iterator[tuple[str, RunUsage]]:
    # Listed first: a run that loses its mark after this has stored its usage.
    open_runs = state.active.marks()
    runs = [run for run in state.usages.runs() if run.touched_at >= since or run.run in open_runs]

    def stored(each: Indexed) -> RunUsage | None:
        return state.usages.read(each.usage) if each.usage and each.run not in open_runs else None

    for start in range(0, len(runs), BATCH):
        batch = runs[start : start + BATCH]
        for indexed, found in zip(batch, state.each(stored, batch), strict=True):
            if found := found or _from_results(state, indexed.run):
                yield indexed.run, found


def _from_results(state: State, run_id: str) -> RunUsage | None:
    """For an open run, or one that ended under format 1, whose usage is then stored."""
    if (graph := state.find_graph(run_id)) is None:
        return None
    log = state.log(graph)
    usage = usage_of(state, graph)
    if log.outcome:
        with suppress(PermanentError, OSError):
            state.usages.add(graph.run, len(log.entries), usage)
    return usage
