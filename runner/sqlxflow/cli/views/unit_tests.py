"""The results of unit tests, with the rows that differ."""

from collections.abc import Sequence
from textwrap import indent
from typing import Any

from sqlxflow.cli.views.terminal import Screen, print_rows_as_json
from sqlxflow.control.testing import Tested
from sqlxflow.control.wording import counted
from sqlxflow.unit_tests import UnitTestResult

MOST_ROWS_SHOWN = 20


def show_tests(tested: Tested, as_json: bool, aside: bool) -> bool:
    """Tell whether all are known to pass."""
    screen, listed = Screen(aside), []
    for unit_test, result in tested.results:
        listed.append(_as_json(result))
        _show(screen, result, unit_test.file)
    passed = sum(bool(each["successful"]) for each in listed)
    failed = len(listed) - passed
    screen.say(f"{counted(len(listed), 'unit test')}: {passed} passed, {failed} failed.")
    if as_json:
        print_rows_as_json(listed)
    return not (failed or tested.other_errors)


def _as_json(result: UnitTestResult) -> dict[str, object]:
    """Dataform's three keys, and the rows that differ."""
    messages = [str(result.error)] if result.error else []
    messages += (f"{counted(len(rows), 'row')} {title}" for title, rows in _differing(result))
    rows = {"missing": list(result.missing), "unexpected": list(result.unexpected)}
    return {"name": result.name, "successful": result.passed, "messages": messages} | rows


def _differing(result: UnitTestResult) -> list[tuple[str, Sequence[dict[str, Any]]]]:
    sides = {"expected, not returned": result.missing, "returned, not expected": result.unexpected}
    return [(title, rows) for title, rows in sides.items() if rows]


def _show(screen: Screen, result: UnitTestResult, file: str) -> None:
    if result.passed:
        screen.say(f"passed  {result.name}")
        return
    screen.say(f"failed  {result.name} ({file})", "failed")
    if result.error:
        screen.say(indent(str(result.error), "  "))
    for title, rows in _differing(result):
        screen.say(f"  {counted(len(rows), 'row')} {title}:")
        screen.rows(rows[:MOST_ROWS_SHOWN], "    ")
