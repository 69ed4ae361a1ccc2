"""A gate holds when something other than a run has written its table."""

import json
import random
import shlex
from unittest import mock

import pytest
from msgspec.structs import replace

from sqlxflow.local.warehouse.port import DuckWarehouse

GATE = "d_loans_assertions_rowConditions"
LOANS = 'config { type: "table", assertions: { rowConditions: ["days >= 0"] } } SELECT 4 AS days'
SUM = 'SELECT SUM(days) AS days FROM ${ref("loans")}'
GATED = "config { type: 'TYPE', dependOnDependencyAssertions: true } "
TOTAL = GATED.replace("TYPE", "table") + SUM
SWITCH = " WHERE IF((SELECT ok FROM raw.switch), TRUE, ERROR('off'))"
ASKS = "The tables of this gate"


def build(project, total=TOTAL, fails=False, **more):
    files = {"loans": LOANS, "total": total, **more}
    project.write({f"definitions/{name}.sqlx": sql for name, sql in files.items()})
    project.cli("run", fails=fails)


def insert(project, days, table="d.loans"):
    project.cli("query", f"INSERT {table} VALUES ({days})")


def totals(project):
    return project.rows("SELECT days FROM d.total ORDER BY days")


@pytest.mark.parametrize("picks", [("--actions", "total"), ("--exclude", "loans", GATE)])
@pytest.mark.parametrize(
    "total",
    [
        TOTAL,
        TOTAL + " pre_operations { DECLARE a DEFAULT 1; DECLARE b DEFAULT 2; SET a = b }",
        GATED.replace("TYPE", "incremental") + SUM,
        GATED.replace("TYPE", "operations") + f"CREATE OR REPLACE TABLE d.total AS {SUM}",
    ],
)
def test_a_row_that_was_added_by_hand_is_checked_first(project, total, picks):
    build(project, total)
    insert(project, -900)
    done = project.cli("run", *picks, "--json", fails=True)
    [action] = json.loads(done.stdout)["actions"]
    assert action["history"][0]["cause"]["kind"] == "gate_fails"
    assert totals(project) == [[4]]
    project.cli("query", "UPDATE d.loans SET days = 9 WHERE days < 0")
    project.cli("retry", "last")
    assert totals(project)[-1] == [13]


def test_the_printed_commands_lead_on(project):
    build(project)
    insert(project, -900)
    said = project.cli("run", "--actions", "total", fails=True).output
    project.cli("query", "DELETE d.loans WHERE days < 0")
    commands = [line.split("sqlxflow ")[1] for line in said.splitlines() if " sqlxflow r" in line]
    assert len(commands) == 2
    for command in commands:
        project.cli(*shlex.split(command))


def test_only_an_edit_has_the_gate_asked_again(project):
    build(project)
    for _ in range(2):
        assert ASKS not in project.cli("plan", "--actions", "total").output
        project.cli("run", "--actions", "total")
    insert(project, 9)
    assert ASKS not in project.cli("plan").output
    assert ASKS in project.cli("plan", "--actions", "total").output
    project.cli("run", "--actions", "total")
    assert totals(project) == [[13]]
    for _ in range(2):
        project.cli("run", "--actions", GATE, "--skip-unchanged")
        assert ASKS not in project.cli("plan", "--actions", "total").output


def test_streamed_rows_may_have_come_under_the_same_version(project):
    build(project)
    versions = DuckWarehouse.versions

    def streamed(*given):
        return [each and replace(each, is_streamed=True) for each in versions(*given)]

    with mock.patch.object(DuckWarehouse, "versions", streamed):
        assert ASKS in project.cli("plan", "--actions", "total").output


@pytest.mark.parametrize("table", ["d.loans", "ops.loans"])
def test_a_retry_does_not_trust_a_gate_that_passed_before_the_edit(project, table):
    project.cli("query", "CREATE SCHEMA ops; CREATE TABLE ops.loans AS SELECT 4 AS days")
    project.write({"data/raw/switch.csv": "ok\nfalse\n"})
    view = LOANS.replace('"table"', '"view"').replace("4 AS days", "* FROM ops.loans")
    build(project, TOTAL + SWITCH, fails=True, loans=view if table == "ops.loans" else LOANS)
    project.write({"data/raw/switch.csv": "ok\ntrue\n"})
    insert(project, -900, table)
    assert "now finds 1 row" in project.cli("retry", "last", fails=True).output
    project.cli("query", f"DELETE {table} WHERE days < 0")
    project.cli("retry", "last")
    assert totals(project) == [[4]]


def test_a_gate_of_the_users_own_is_asked_as_it_is_written(project):
    gate = (
        "config { type: 'assertion' } WITH RECURSIVE r AS (SELECT 0 AS n UNION ALL SELECT n + 1 "
        "FROM r WHERE n < 9) SELECT days FROM ${ref('loans')} WHERE days NOT IN (SELECT n FROM r) "
        "-- Nine at most."
    )
    build(project, gate=gate)
    insert(project, 10)
    assert "checks.gate" in project.cli("run", "--actions", "total", fails=True).output
    assert totals(project) == [[4]]


def test_a_gate_that_only_warns_is_not_asked(project):
    project.write({"sqlxflow.yaml": "severity: warn"})
    build(project)
    insert(project, -1)
    project.cli("run", "--actions", "total")
    assert totals(project) == [[3]]


def test_an_append_behind_a_gate_is_still_known_to_have_committed(project):
    check = " post_operations { ASSERT (SELECT COUNT(*) FROM ${self()}) < 2 }"
    build(project, GATED.replace("TYPE", "incremental") + SUM + check)
    insert(project, 9)
    project.cli("run", "--actions", "total", fails=True)
    assert "--force" in project.cli("retry", "last", fails=True).output
    assert totals(project) == [[4], [13]]


def test_a_review_does_not_trust_productions_gate_after_an_edit(project):
    build(project)
    insert(project, -900)
    review = ("run", "--actions", "total", "--defer", "--schema-suffix", "pr", "--json")
    assert project.cli(*review, fails=True).statuses == {GATE: "failed", "total": "skipped"}


def test_whatever_the_order_of_edits_and_runs_no_total_has_a_bad_row(project):
    chance, built = random.Random(21), 0
    build(project)
    edits = (
        "INSERT d.loans VALUES (-900)",
        "INSERT d.loans VALUES (1)",
        "DELETE d.loans WHERE days < 0",
    )
    runs = (("--actions", "total"), ("--actions", GATE), ("--actions", GATE, "total"))
    for _ in range(15):
        project.cli("query", chance.choice(edits))
        picks, days = chance.choice(runs), [n for (n,) in project.rows("SELECT days FROM d.loans")]
        if project.cli("run", *picks, fails="maybe").code == 0 and "total" in picks:
            built += 1
            assert totals(project) == [[sum(days)]]
        assert totals(project)[0][0] > 0
    assert built
