import contextlib
import os
import pty
import re

import pytest

COLOUR = re.compile(r"\x1b\[3\dm")


@pytest.fixture
def failing(project):
    table = 'config { type: "table", assertions: { rowConditions: ["n < 0"] } }'
    query = "SELECT n, CONCAT('priv', 'ate\\x1b[2J') AS note FROM UNNEST([1, 2, -3]) AS n"
    project.write({"definitions/t.sqlx": f"{table}\n{query}"})
    return project


def on_a_terminal(project, **variables):
    ours, theirs = pty.openpty()
    inherited = {k: v for k, v in os.environ.items() if k not in ("CI", "NO_COLOR")}
    environment, shown = inherited | {"TERM": "xterm"} | variables, b""
    with project.spawn("run", stdout=theirs, env=environment):
        os.close(theirs)
        # Linux ends a terminal's output with an error.
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    return shown.decode()


def test_a_terminal_gets_progress_colour_and_failing_rows_as_text(failing):
    shown = on_a_terminal(failing)
    assert "of 2 done" in shown and COLOUR.search(shown)
    assert "Assertion failed: 2 row" in shown and shown.count(r"private\x1b[2J") == 2
    assert "\x1b[2J" not in shown


def test_no_color_is_respected(failing):
    shown = on_a_terminal(failing, NO_COLOR="1")
    assert "of 2 done" in shown and not COLOUR.search(shown)


def test_ci_gets_plain_lines_and_no_rows(failing):
    shown = on_a_terminal(failing, CI="true")
    assert "Assertion failed: 2 row" in shown and "\x1b" not in shown and "private" not in shown


def test_rows_reach_neither_a_pipe_nor_the_stored_state(failing):
    done = failing.cli("run", "--json", fails=True)
    assert "sqlxflow query" in done.stderr and "private" not in done.output
    stored = [path for path in failing.root.glob(".sqlxflow/*/state/**/*") if path.is_file()]
    assert stored and not any(b"private" in path.read_bytes() for path in stored)
