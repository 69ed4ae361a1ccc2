import json
import subprocess
import sys

import pytest

CHAIN = {
    "definitions/a.sqlx": 'config { type: "table", tags: ["x"], assertions: { nonNull: ["n"] } }\n'
    "SELECT 1 AS n",
    "definitions/b.sqlx": 'config { type: "incremental" }\nSELECT n\nFROM ${ref("a")}',
    "definitions/c.sqlx": 'config { type: "view", tags: ["y"] }\nSELECT n FROM ${ref("b")}',
}
CHECK = "d_a_assertions_rowConditions"
BROKEN = {
    "definitions/b.sqlx": 'config { type: "incremental" }\nSELECT\n  m AS n\nFROM ${ref("a")}'
}


@pytest.fixture
def chain(project):
    project.write(CHAIN)
    return project


def planned(project, *flags):
    return list(project.cli("plan", *flags, "--json").actions)


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("--actions a c", ["a", "c"]),
        ("--actions c,d.a", ["a", "c"]),
        ("--actions a --with-assertions", ["a", CHECK]),
        ("--tags y --include-deps", ["a", "b", "c"]),
        ("--actions b --include-dependents", ["b", "c"]),
        ("--actions *_assertions_*", [CHECK]),
    ],
)
def test_selection(chain, flags, names):
    assert planned(chain, *flags.split()) == names


def test_plan_says_why_and_what_will_happen(chain):
    assert "-- selected: needed by demo-project.d.c\n-- will: create" in (
        chain.cli("plan", "--tags", "y", "--include-deps").stdout
    )
    chain.cli("run")
    assert "-- will: append" in chain.cli("plan", "--actions", "b").stdout
    assert chain.rows("SELECT n FROM d.b") == [[1]]


def test_a_selection_that_leaves_out_assertions_says_so(chain):
    assert "--with-assertions" in chain.cli("run", "--actions", "a").stdout
    assert "--with-assertions" not in chain.cli("run").stdout


def test_changed_is_what_differs_from_the_last_good_run(chain):
    assert len(planned(chain, "--changed")) == 4
    chain.cli("run")
    chain.write(
        {"definitions/c.sqlx": None, "definitions/moved/c.sqlx": CHAIN["definitions/c.sqlx"]}
    )
    assert chain.cli("run", "--changed", "--json").json["run"] is None
    chain.write(BROKEN)
    chain.cli("run", "--changed", fails=True)
    assert planned(chain, "--changed", "--include-dependents") == ["b", "c"]


def test_a_failure_names_its_line_what_it_blocked_and_the_command_that_fixes_it(chain):
    chain.write(BROKEN)
    output = chain.cli("run", fails=True).stdout
    assert "definitions/b.sqlx:3" in output and "3 |   m AS n" in output
    assert "It blocked 1 action: demo-project.d.c" in output
    assert "2 succeeded, 1 failed, 1 skipped" in output
    assert "blocked by demo-project.d.b" in chain.cli("status", "last").stdout
    chain.write(CHAIN)
    chain.cli("retry", "last", fails=True)
    command = output.split("After fixing the code:")[1].splitlines()[0].split()
    history = chain.cli(*command[1:], "--json").actions["b"]["history"]
    assert history[0]["manifest"] == history[1]["manifest"] != history[2]["manifest"]
    assert chain.rows("SELECT n FROM d.c") == [[1]]


def test_a_failed_assertion_gives_the_command_that_builds_its_table_again(chain):
    chain.write({"definitions/b.sqlx": None, "definitions/c.sqlx": None})
    chain.write({"definitions/a.sqlx": CHAIN["definitions/a.sqlx"].replace("1", "NULL")})
    command = chain.cli("run", fails=True).stdout.split("again first:")[1].split()
    chain.write({"definitions/a.sqlx": CHAIN["definitions/a.sqlx"]})
    assert chain.cli(*command[1:], "--json").statuses == {"a": "succeeded", CHECK: "succeeded"}


def test_no_command_is_offered_that_would_append_again(chain):
    chain.write({"definitions/a.sqlx": CHAIN["definitions/a.sqlx"].replace("1", "NULL")})
    assert "again first:" not in chain.cli("run", fails=True).stdout


def test_fixing_a_broken_file_does_not_open_its_gates(chain):
    gated = (
        'config { type: "table", dependOnDependencyAssertions: true }\nSELECT n FROM ${ref("a")}'
    )
    bad_rows = CHAIN["definitions/a.sqlx"].replace("1", "NULL")
    chain.write({"definitions/b.sqlx": gated})
    chain.write({"definitions/a.sqlx": bad_rows.replace('"table",', '"table"')})
    assert "the data" not in chain.cli("run", fails=True).stdout
    chain.write({"definitions/a.sqlx": bad_rows})
    done = chain.cli("retry", "last", "--latest", "--json", fails=True)
    assert done.statuses == {"a": "succeeded", "b": "failed", "c": "skipped"}
    assert f"{CHECK} must wait for a new run" in done.stderr


def test_a_dry_run_changes_nothing(chain):
    assert chain.cli("run", "--dry-run", "--json").statuses["b"] == "skipped"
    chain.cli("run")
    assert set(chain.cli("run", "--dry-run", "--json").statuses.values()) == {"succeeded"}
    chain.write(BROKEN)
    assert "definitions/b.sqlx:3" in chain.cli("run", "--dry-run", fails=True).stdout
    assert chain.rows("SELECT n FROM d.b") == [[1]]


def test_status_lists_runs_with_their_triggers(chain):
    chain.write({"sqlxflow.yaml": 'workflows: { yearly: { schedule: "0 0 1 1 *" } }'})
    chain.cli("run")
    chain.cli("send", '{"type": "tick", "workflow": "yearly"}')
    runs = chain.cli("status", "--json").json
    assert [run["trigger"] for run in runs] == ["schedule of yearly", "started by hand"]
    assert "succeeded  demo-project.d.c" in chain.cli("status", "last", "--watch").stdout


def test_environments_keep_their_tables_apart(chain):
    chain.write({"sqlxflow.yaml": "environments: { dev: { schema_suffix: dev } }"})
    chain.cli("run", "--env", "dev")
    assert chain.cli("query", "SELECT n FROM d_dev.a", "--env", "dev", "--json").json == [{"n": 1}]
    assert chain.cli("status", "--json").json == []


def test_publish_refuses_a_broken_project_unless_told_to_go_on(chain):
    chain.write({"definitions/e.sqlx": 'SELECT * FROM ${ref("nowhere")}'})
    assert "--allow-errors" in chain.cli("publish", fails=True).stderr
    assert chain.cli("publish", "--allow-errors", "--json").json["previous"] is None


def test_init_writes_over_nothing(chain):
    assert "exists already" in chain.cli("init", fails=True).stderr
    chain.cli("init", "new")
    assert chain.cli("run", "new", "--json").json["status"] == "succeeded"


@pytest.mark.parametrize(
    ("files", "arguments", "cause"),
    [
        ({"workflow_settings.yaml": None}, "run", "workflow_settings.yaml"),
        ({"workflow_settings.yaml": "a: b\n c: ["}, "run", "workflow_settings.yaml:2"),
        ({"sqlxflow.yaml": "retrys: 1"}, "run", 'Did you mean "retries"'),
        ({}, "run --actions bb", 'Did you mean "b"'),
        ({}, "run --tags z", '"z"'),
        ({}, "run --tags ,", "--tags is empty"),
        ({}, "run --workflow w", '"w"'),
        ({}, "run --env prod", '"prod"'),
        ({}, "run --on cloud", "--env"),
        ({}, "run --vars a", "name=value"),
        ({}, "run elsewhere", "no folder"),
        ({}, "retry nope", '"nope"'),
        ({}, "retry last zzz", '"zzz"'),
        ({}, "status ../x", "no run"),
        ({}, "send {", "JSON"),
        ({}, "query SELEC", "SELEC"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_tables_alone(chain, files, arguments, cause):
    chain.cli("run")
    before = {name: (chain.root / name).read_text() for name in ["workflow_settings.yaml"]}
    chain.write(files)
    assert cause in chain.cli(*arguments.split(), fails=True).stderr
    chain.write(before | {"sqlxflow.yaml": ""})
    assert chain.rows("SELECT n FROM d.b") == [[1]]


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"msgspec", "py_mini_racer", "duckdb", "sqlglot", "google.auth", "rich"}),
        (["compile"], {"duckdb", "sqlglot", "google.auth"}),
        (["status"], {"py_mini_racer", "duckdb", "sqlglot", "google.auth"}),
        (["run"], {"google.auth", "jinja2"}),
    ],
)
def test_a_command_loads_only_what_it_needs(chain, arguments, unwanted):
    program = """
import atexit, json, sys
from sqlxflow.cli.main import main
atexit.register(lambda: print(json.dumps(list(sys.modules))))
main()"""
    command = [sys.executable, "-c", program, *arguments]
    done = subprocess.run(command, cwd=chain.root, capture_output=True, text=True, check=True)
    assert unwanted.isdisjoint(json.loads(done.stdout.splitlines()[-1]))


def test_what_we_do_not_run_fails_alone(chain):
    chain.write({"definitions/actions.yaml": "actions:\n- notebook:\n    filename: book.ipynb"})
    chain.write({"definitions/book.ipynb": '{"cells": []}'})
    chain.cli("compile")
    done = chain.cli("run", "--json", fails=True)
    assert "otebook" in done.actions["book"]["error"]
    assert done.statuses["c"] == "succeeded"


@pytest.mark.parametrize("text", ["''", "NULL", "' '"])
def test_an_error_with_no_text_still_fails_its_action(project, text):
    table = f'config {{ type: "table" }} SELECT IF(TRUE, ERROR({text}), 1) AS n'
    project.write({"definitions/t.sqlx": table})
    assert project.cli("run", "--json", fails=True).statuses == {"t": "failed"}
