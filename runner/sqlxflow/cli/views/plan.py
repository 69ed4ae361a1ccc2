"""`plan` and `run --dry-run`: what a run would send, with nothing changed."""

from collections import Counter
from collections.abc import Iterable

from sqlxflow import selection
from sqlxflow.cli.views.older_rows import older_rows
from sqlxflow.cli.views.terminal import Reporter, Screen, print_json
from sqlxflow.control import planning
from sqlxflow.control.backends import Backend
from sqlxflow.control.choosing import Choice
from sqlxflow.control.wording import counted, size
from sqlxflow.state.proofs import UNCHANGED


def show_plan(backend: Backend, asked: Choice, as_json: bool) -> list[planning.PlannedAction]:
    """A gate that the run adds takes one line, so that the scripts asked for are easy to find."""
    screen, steps, choice = Screen(), [], planning.with_due_gates(backend, asked)
    for step in planning.plan(backend, choice):
        steps.append(step)
        if as_json:
            continue
        if step.name in asked.reasons or step.error:
            _show(screen, step)
        else:
            will = "skipped as unchanged" if step.effect == UNCHANGED else "runs first"
            _comment(screen, f"gate, {will}: {step.name}")
    older = planning.older_rows(backend, choice)
    disabled = [name for name in choice.reasons if choice.manifest.actions[name].disabled]
    notices = selection.notices(choice.manifest, choice.reasons)
    if as_json:
        print_json(
            {"actions": steps, "disabled": disabled, "notices": notices, "older_code": older}
        )
    else:
        _comment(screen, *(f"note: {text}" for text in notices), *older_rows(older))
        if disabled:
            _comment(screen, f"disabled: {selection.some_of(disabled)}")
        skipped = sum(step.effect == UNCHANGED for step in steps)
        rest = f", and {skipped:,} would be skipped as unchanged" if skipped else ""
        _comment(screen, f"{counted(len(steps) - skipped, 'action')} would run{rest}.")
    return steps


def _show(screen: Screen, step: planning.PlannedAction) -> None:
    _comment(screen, f"{step.name} ({step.file})", f"selected: {step.reason}")
    if step.settings:
        _comment(screen, f"settings: {step.settings}")
    if step.error:
        _comment(screen, f"will: fail. {step.error}")
    elif step.effect == UNCHANGED:
        _comment(screen, f"will: not run, because {step.because}")
    else:
        will = f"will: {step.effect}{step.because and f', because {step.because}'}"
        _comment(screen, will, *(f"note: {text}" for text in step.notices))
        screen.say("".join(f"{sql};\n" for sql in step.before) + step.script.rstrip("\n"))
    screen.say()


def show_dry_run(checked: Iterable[planning.Validation], as_json: bool) -> int:
    """Return the number of failures."""
    screen, verdicts = Reporter(as_json), []
    for found in checked:
        verdicts.append(found)
        word = {"succeeded": "valid", "skipped": "unchecked"}.get(found.status, found.status)
        read = "bytes unknown" if found.bytes is None else size(found.bytes)
        screen.say(f"  {word:<9}  {found.name}: {found.detail or read}", word)
    counts, total = Counter(v.status for v in verdicts), sum(v.bytes or 0 for v in verdicts)
    failures, unchecked = counts["failed"], counts["skipped"]
    left = f", {counted(unchecked, 'action')} unchecked" if unchecked else ""
    read = "at least " * any(v.bytes is None for v in verdicts) + size(total)
    screen.say(f"Dry run: {counted(failures, 'failure')}{left}; the valid scripts read {read}.")
    if as_json:
        actions = [
            {"name": v.name, "status": v.status, "attempts": 0, "bytes": v.bytes}
            | {"error": v.detail if v.status == "failed" else None}
            for v in verdicts
        ]
        outcome = {"run": None, "status": "failed" if failures else "succeeded"}
        print_json(outcome | {"bytes": total, "unchecked": unchecked, "actions": actions})
    return failures


def _comment(screen: Screen, *texts: str) -> None:
    """The output is SQL, so that it can be pasted."""
    for text in texts:
        for line in text.splitlines():
            screen.say(f"-- {line}")
