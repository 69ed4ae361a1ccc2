"""`backfill --dry-run`: what each action would do, and what it would read."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from sqlxflow.control import interrupts
from sqlxflow.control.backfill.running import Backfill, BackfillRun
from sqlxflow.ports import PermanentError
from sqlxflow.script import prepare
from sqlxflow.script.clock import at_moment


class Estimate(NamedTuple):
    name: str
    # vars, clock, watermark, staging or none.
    window: str
    # The column that dates its rows.
    column: str
    # Empty if it is built once.
    days: str
    jobs: int
    # None if they were not asked for, or if the warehouse cannot tell them yet.
    bytes: int | None


def estimates(backfill: Backfill, with_bytes: bool) -> Iterator[Estimate]:
    todo = [turn for turn in backfill.turns() if not turn.is_finished]
    jobs = Counter(name for turn in todo for name in turn.part.actions)
    staging = {name for each in backfill.plan.planned.values() for name in each.staging}
    for name in dict.fromkeys(name for turn in backfill.turns() for name in turn.part.actions):
        planned = backfill.plan.planned.get(name)
        first, last = (planned.steps[0].days, planned.steps[-1].days) if planned else (None, None)
        days = str(replace(first, end=last.end)) if first and last else ""
        turns = [turn for turn in todo if name in turn.part.actions]
        yield Estimate(
            name,
            planned.kind if planned and name not in staging else "staging",
            first.column if first else "",
            "each window, then as usual" if name in staging else days,
            jobs[name],
            _bytes(backfill, name, turns) if with_bytes else None,
        )


def _bytes(backfill: Backfill, name: str, turns: list[BackfillRun]) -> int | None:
    code, total = backfill.plan.code, 0
    for turn in turns:
        interrupts.check()
        step = turn.step
        manifest = code.compiled(dict(step.vars), step.moment)
        manifest = at_moment(manifest, name, (step.moment or code.now).timestamp())
        try:
            size = prepare.dry_run(
                manifest.actions[name],
                manifest,
                backfill.plan.warehouse,
                full_refresh=False,
                days=turn.part.days(turn.number).get(name),
            )
        except (prepare.Unrunnable, PermanentError):
            return None
        if size is None:
            return None
        total += size
    return total
