"""Why a gap is left to a person, and which kind of command fills it."""

from msgspec.structs import replace

from sqlxflow.facts.time.windows import rebuilds_whole
from sqlxflow.scheduler.gaps import accounts
from sqlxflow.scheduler.gaps.shapes import Shape, instant
from sqlxflow.state.gaps import Account, Cure, Gap, Load, Reason

_BECAUSE: dict[Reason, str] = {
    "snapshot": "It stores the state of the day on which it runs, and that state has passed.",
    "no_end": "It appends a window with no end, so a second load would double the later rows.",
    "real_time": "Its window follows the real time, so no run can load an earlier one.",
    "unknown": "Its window follows the clock in a way that could not be worked out.",
    "may_have_committed": "Its load in run {} failed, and may have committed.",
    "holds_rows": "It appends, and already has rows in that window.",
    "overlaps": "It appends, and another load has taken or will take rows of that window.",
    "would_revert": "Later moments have landed, and loading this one alone could undo their rows.",
    "input": "It reads {}, which is not ready for that moment.",
    "inherited": "It was loaded past that before its input {} had it.",
    "failing": "Filling it failed, last in run {}.",
    "too_many": f"More than {accounts.MOST_FILLS} windows were missed. The newest are filled.",
    "unscheduled": "Its workflow no longer fills the gaps of this table.",
}


def because(gap: Gap) -> str:
    return _BECAUSE[gap.reason].format(gap.detail)


def doubt(account: Account, gap: Gap) -> str:
    """Name a run whose load of the gap's window failed, and may have committed."""
    loads = (load for load in account.loads if load.kind == "doubtful")
    return next((load.run for load in loads if accounts.is_for(gap, load)), "")


def objection(shape: Shape, account: Account, gap: Gap, coming: Load) -> tuple[Reason, str] | None:
    """Why filling a gap could double, revert or make up a row. `coming` is the next load."""
    if doubtful := doubt(account, gap):
        return "may_have_committed", doubtful
    if reason := shape.obstacle(gap.moment):
        return reason, ""
    if not gap.reach.key:
        return "too_many", ""
    if accounts.later_loads(gap, account.loads) and not shape.stays_inside(gap.moment):
        return "would_revert", ""
    if shape.is_repeatable(gap.moment):
        return None
    others = [coming]
    # Where the rows cannot be asked, the ledger must know of every load.
    if not shape.shows_its_window(gap.moment):
        others += (load for load in account.loads if load.kind not in ("failed", "partial"))
        if gap.after or account.forgotten >= gap.moment:
            return "overlaps", ""
    need = accounts.interval(gap.reach)
    parts = () if shape.is_per_moment else (accounts.taken_in(gap, load) for load in others)
    same = any(accounts.is_for(gap, load) for load in others)
    shared = same or any(part and accounts.overlap(part, need) for part in parts)
    return ("overlaps", "") if shared else None


def listed(shape: Shape, gap: Gap, reason: Reason, detail: str = "") -> Gap:
    rows = _rows_from_start(shape, gap) if reason == "no_end" else ""
    cure = _cure(shape, gap, reason, rows)
    return replace(gap, reason=reason, detail=detail, cure=cure, rows=rows)


def _cure(shape: Shape, gap: Gap, reason: Reason, rows: str) -> Cure:
    rebuilds = shape.first_build_is_whole and rebuilds_whole(shape.facts, shape.name)
    refresh: Cure = "refresh" if rebuilds and not shape.action.protected else ""
    obstacle = shape.obstacle(gap.moment) if shape.owes else ""
    if obstacle == "snapshot":
        return "as_of" if gap.reach.key else ""
    if obstacle:
        return "reload" if rows else refresh
    if shape.window.column and shape.window.dated and shape.action.kind == "incremental":
        alone = not shape.owes or shape.stays_inside(gap.moment)
        return "backfill" if alone else "replay"
    alone = shape.owes and bool(gap.reach.key) and shape.stays_inside(gap.moment)
    has_none = reason in ("input", "failing", "unscheduled", "may_have_committed")
    return "as_of" if alone and has_none and not refresh else refresh


def _rows_from_start(shape: Shape, gap: Gap) -> str:
    """The rows that a load as of the gap's moment would append, if its SQL can say which."""
    if shape.action.kind != "incremental" or shape.action.protected or not gap.reach.key:
        return ""
    # A condition may name a variable of the script.
    if (shape.action.incremental or shape.action.statements).pre_operations:
        return ""
    conditions = [bound.condition(instant(gap.moment)) for bound in shape.window.edges]
    return " AND ".join(conditions) if all(conditions) else ""
