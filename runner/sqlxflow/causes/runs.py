"""Causes that lie in the code, the warehouse or other runs."""

from msgspec import Struct

from sqlxflow.causes.base import FORCE, BaseCause, Told


class CompileError(Told, frozen=True):
    """The action's file has an error."""


class CannotRun(Told, frozen=True):
    """No script can do what the action asks, so none was sent."""


class WarehouseError(Told, frozen=True):
    """The warehouse rejected a call, or the job failed."""


class ManifestLost(Told, frozen=True):
    """The run's manifest is missing or damaged."""


class TimedOut(BaseCause, frozen=True):
    seconds: int | None
    message: str
    says = "Passed its timeout of {seconds} s. {message}"


class NoLongerBuilt(BaseCause, frozen=True):
    action: str
    says = "The latest code no longer builds {action}. Start a new run."


class NewDependency(BaseCause, frozen=True):
    """The latest code needs a parent that the run's DAG does not wait for."""

    parent: str
    in_run: bool

    def __str__(self) -> str:
        if self.in_run:
            return f"It now depends on {self.parent}. Retry it once that has succeeded."
        return f"It now depends on {self.parent}, which is new. Start a new run to build both."


class Gate(Struct, frozen=True):
    assertion: str
    # One of these: the run in which it last failed, or a table that was written after it last ran.
    run: str = ""
    unchecked: str = ""

    def __str__(self) -> str:
        state = f"failed when it last ran, in run {self.run}"
        if self.unchecked:
            state = f"has not checked the newest rows of {self.unchecked}"
        return f"The assertion {self.assertion} {state}, and this run does not select it."


class GateShut(BaseCause, frozen=True):
    gates: tuple[Gate, ...]

    def __str__(self) -> str:
        advice = "It must pass in a new run before this action can be retried."
        return " ".join([*map(str, self.gates), advice])


class Overtaken(BaseCause, frozen=True):
    action: str
    run: str
    says = (
        "A newer run, {run}, has since taken {action}, so trying it again in this "
        "run could load rows twice or bring back old ones. To do it all the same, retry with "
        "{FORCE}."
    )


class InputRewritten(BaseCause, frozen=True):
    action: str
    table: str
    # Empty if the run that rewrote it is not known.
    run: str
    # Whether this run built the table, and so can build it again.
    rebuildable: bool

    def __str__(self) -> str:
        who = f"Run {self.run} has since" if self.run else "Another run may have"
        text = f"{who} rewritten {self.table}, so {self.action} would not read this run's rows."
        if self.rebuildable:
            return (
                f"{text} To build it again first, with this run's vars, retry with --rebuild (in a "
                'message, "rebuild": true).'
            )
        return (
            f"{text} This run did not build it, so --rebuild cannot restore it. Start a new run, "
            f"or retry with {FORCE} to read it as it is."
        )


class MayHaveCommitted(BaseCause, frozen=True):
    action: str
    says = (
        "An earlier attempt of {action} committed, or may have committed, what a retry "
        "would repeat: an append, an operation, or a load whose key or values differ each "
        "time. Check the table, then retry with {FORCE}."
    )


class RebuildRepeats(BaseCause, frozen=True):
    action: str
    says = (
        "Rebuilding {action} would repeat its append or operation. Delete what this run "
        "added and retry with --rebuild {FORCE}, or fix the rows in place and retry."
    )


class HoldsRejectedRows(BaseCause, frozen=True):
    """A table took in rows that an assertion then rejected, and another load would keep them."""

    action: str
    assertion: str
    says = (
        "{action} was loaded from the rows that {assertion} rejected, and a retry "
        "cannot take them out. Once the data is fixed, recompute it with `backfill` or a full "
        "refresh, then retry. If its rows are right as they are, retry with {FORCE}."
    )


class LoadedMeanwhile(BaseCause, frozen=True):
    """A run that fills a gap was planned before another run wrote the table."""

    action: str
    run: str
    says = (
        "Run {run} has written {action} since this run was planned to fill its gap. "
        "If it is still there, the gap is looked at again before the workflow's next run."
    )
