"""What `check` found: as text, as annotations of a pull request, or as JSON."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from sqlxflow.cli.views.terminal import Screen, print_json
from sqlxflow.compiler.errors import Diagnostic
from sqlxflow.control.options import Project
from sqlxflow.control.wording import counted
from sqlxflow.selection import some_of

if TYPE_CHECKING:
    from sqlxflow.check.results import CheckedProject, Outcome


def _summary(checked: "CheckedProject") -> Iterator[str]:
    outcomes = [*checked.actions.values(), *checked.tests.values()]
    complete = sum(outcome.is_complete for outcome in outcomes)
    tests = f" and {counted(len(checked.tests), 'unit test')}" if checked.tests else ""
    errors = len(checked.errors)
    yield (
        f"Checked {counted(len(checked.actions), 'action')}{tests}: "
        f"{complete:,} in full, {len(outcomes) - complete:,} in part. "
        f"{counted(errors, 'error')}, {counted(len(checked.diagnostics) - errors, 'warning')}."
    )
    if lacking := checked.sources_without_schema:
        yield (
            f"No schema for {counted(len(lacking), 'source')}, so any column passes there: "
            f"{some_of(lacking, 10)}. Each needs a file data/<dataset>/<table>.schema.json."
        )
    gaps = Counter(gap.message for outcome in outcomes for gap in outcome.gaps)
    if gaps:
        yield f"Not checked: {some_of([text for text, _ in gaps.most_common()])}."


def show_check(
    checked: "CheckedProject", project: Project, form: str, is_edit: bool = False
) -> None:
    screen = Screen(aside=form == "json")
    for found in checked.diagnostics:
        if form == "github":
            screen.say(_annotation(found, project.project_dir))
        else:
            screen.say(f"{found.severity}: {found}", found.severity)
    for line in _summary(checked):
        screen.say(line)
    if form == "json":
        print_json(_as_json(checked))
    if is_edit:
        affected = counted(checked.analyzed, "action")
        Screen(aside=form != "text").say(f"The edit affected {affected}.")


def _as_json(checked: "CheckedProject") -> dict[str, object]:
    def listed(name: str, outcome: "Outcome") -> dict[str, object]:
        return {
            "name": name,
            "checked": "full" if outcome.is_complete else "part",
            "errors": len(set(outcome.errors)),
            "unchecked": [
                {"construct": gap.message, "file": gap.file, "line": gap.line}
                for gap in dict.fromkeys(outcome.gaps)
            ],
        }

    def columns(name: str) -> list[dict[str, str]]:
        return [{"name": f.name, "type": str(f.type)} for f in checked.tables.get(name, ())]

    return {
        "status": "failed" if checked.errors else "succeeded",
        "diagnostics": [asdict(found) for found in checked.diagnostics],
        "actions": [listed(n, o) | {"columns": columns(n)} for n, o in checked.actions.items()],
        "tests": [listed(name, outcome) for name, outcome in checked.tests.items()],
        "sources_without_schema": checked.sources_without_schema,
    }


def _annotation(found: Diagnostic, folder: Path) -> str:
    """Write a workflow command of GitHub Actions. Its paths start at the repository's root."""

    def escaped(text: str, marks: str = "") -> str:
        return "".join(f"%{ord(c):02X}" if c in f"%\r\n{marks}" else c for c in text)

    place = ""
    if found.file:
        path = (folder / found.file).resolve()
        root = next((each for each in path.parents if (each / ".git").exists()), None)
        file = path.relative_to(root) if root else folder / found.file
        place = f" file={escaped(file.as_posix(), ':,')}" + f",line={found.line}" * bool(found.line)
    return f"::{found.severity}{place}::{escaped(found.message)}"
