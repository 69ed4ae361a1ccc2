"""`history` and `cost`: what attempts took, across runs."""

from msgspec.structs import asdict

from sqlxflow.cli.views.terminal import Screen, print_json
from sqlxflow.control.wording import billed, counted, duration, moment, savings, size
from sqlxflow.history.costs import Costs, RunAttempt, Total


def show_attempts(found: list[RunAttempt], word: str, as_json: bool) -> None:
    names = list(dict.fromkeys(attempt.usage.action for attempt in found))
    if as_json:
        print_json([{"run": a.run, "workflow": a.workflow} | asdict(a.usage) for a in found])
    elif not found:
        Screen().say(f"No run has tried {word} yet.")
    else:
        Screen().say(f"Attempts of {', '.join(names)}, newest first:")
        Screen().rows(
            [
                {
                    "run": run,
                    **({"action": usage.action} if len(names) > 1 else {}),
                    "attempt": usage.attempt,
                    "status": usage.status,
                    "started": moment(usage.started_at),
                    "took": duration(usage.seconds),
                    "effect": usage.effect,
                    "rows": "" if usage.rows_changed is None else f"{usage.rows_changed:,}",
                    "billed": billed(usage.bytes_billed, usage.bytes_withheld),
                    "slot time": duration(usage.slot_ms / 1000),
                }
                for run, _, usage in found
            ]
        )


def show_costs(found: Costs, days: int, limit: int, is_local: bool, as_json: bool) -> None:
    screen, (actions, workflows) = Screen(), found
    summed = ("bytes_billed", "slot_ms", "withheld", "unchanged", "bytes_saved")
    sums = {key: sum(getattr(total, key) for total in workflows) for key in summed}
    if as_json:
        print_json({"days": days, **sums, "actions": actions, "workflows": workflows})
        return
    runs = counted(sum(total.runs for total in workflows), "run")
    whole = Total("", **sums)
    slot_time = duration(whole.slot_ms / 1000)
    spent = f"{billed(whole.bytes_billed, whole.withheld)} billed and {slot_time} of slot time"
    screen.say(f"In the last {counted(days, 'day')}: {runs}, {spent}.")
    if whole.withheld:
        jobs = counted(whole.withheld, "job")
        screen.say(f"BigQuery withheld the bytes of {jobs} under row access policies.")
    if whole.unchanged:
        screen.say(savings(whole.unchanged, whole.bytes_saved))
    for noun, ranked in (("action", actions), ("workflow", workflows)) if actions else ():
        screen.say()
        screen.rows([_row(noun, total, bool(whole.unchanged)) for total in ranked[:limit]])
        if len(ranked) > limit:
            screen.say(f"And {len(ranked) - limit:,} more, which --limit and --json show.")
    if actions and is_local:
        screen.say("\nnote: The local warehouse bills nothing, so these are ranked by time.")


def _row(noun: str, total: Total, with_savings: bool) -> dict[str, object]:
    return {
        noun: total.name or "(none)",
        "billed": billed(total.bytes_billed, total.withheld),
        "slot time": duration(total.slot_ms / 1000),
        "took": duration(total.seconds),
        "runs": total.runs,
        "attempts": total.attempts,
    } | ({"unchanged": total.unchanged, "saved": size(total.bytes_saved)} if with_savings else {})
