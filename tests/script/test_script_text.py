"""How the user's SQL is laid into a script, and how its lines are found again."""

import subprocess
import sys
from unittest import mock

import pytest

from sqlxflow.ports import PermanentError
from sqlxflow.script.prepare import Unrunnable


def test_a_table_is_the_statement_that_a_person_would_write(bench):
    config = (
        'type: "table", bigquery: { partitionBy: "day", clusterBy: ["order"], labels: { a: "b" } }'
    )
    body = """pre_operations { DECLARE n DEFAULT 1; }
-- One row.
SELECT CURRENT_DATE() AS day, n AS `order`; -- that is all
post_operations { SELECT ';' }"""
    assert bench.define(config, body).run().text == (
        "DECLARE n DEFAULT 1;\n"
        "CREATE OR REPLACE TABLE `demo-project.d.t`\n"
        "PARTITION BY day\n"
        "CLUSTER BY `order`\n"
        "OPTIONS (labels = [('a', 'b'), ('sqlxflow_keeps', 'nothing')])\n"
        "AS\n"
        "-- One row.\n"
        "SELECT CURRENT_DATE() AS day, n AS `order`;\n"
        "SELECT ';';"
    )


def test_long_texts_and_names_are_divided_and_keep_their_values(bench):
    text = "[It\\'s] a long description, \\\\ and more of it. " * 8
    names = [f"a_rather_long_name_of_a_column_{n}" for n in range(9)]
    config = f"type: 'incremental', uniqueKey: {names}, description: '{text}'"
    bench.define(config, "SELECT " + ",\n".join(f"1 AS {name}" for name in names)).run()
    bench.run()
    assert (bench.table.description, bench.rows()) == (bench.action.description, [(1,) * 9])


def test_a_string_of_several_lines_is_not_touched(bench):
    bench.define('type: "incremental", uniqueKey: ["s"]', "SELECT '''a;\n  -- b\n''' AS s").run()
    bench.run()
    assert bench.rows() == [("a;\n  -- b\n",)]


@pytest.mark.parametrize("config", ['type: "table"', 'type: "incremental", uniqueKey: ["n"]'])
@pytest.mark.parametrize("broken", [3, 6, 9])
def test_an_error_maps_to_the_line_of_the_file(bench, config, broken):
    bench.define(config, "SELECT 1 AS n").run()
    body = "pre_operations {{\nSELECT {};\n}}\nSELECT\n{} AS n\n"
    body += "post_operations {{\nSELECT 1; SELECT\n{} }}"
    values = ("nowhere" if line == broken else 1 for line in (3, 6, 9))
    script, outcome = bench.define(config, body.format(*values)).attempt()
    assert len(script.lines) == script.text.count("\n") + 1
    assert script.source_line(outcome.error_line) == broken


def test_an_error_in_a_filter_maps_to_its_line_in_the_config(bench):
    config = 'type: "incremental",\nuniqueKey: ["n"],\nupdatePartitionFilter: "nowhere > 1"'
    bench.define(config, "SELECT 1 AS n").run()
    script, outcome = bench.attempt()
    assert script.source_line(outcome.error_line) == 3


def test_empty_statements_are_dropped(bench):
    body = '${when(false, "SELECT 1")};\n---\nSELECT 1;; /* later */ ;\n---\n-- nothing'
    assert bench.define('type: "operations"', body).run().text == "SELECT 1;"
    assert bench.define('type: "operations"', "-- nothing yet").run().unrepeatable == ()


def test_a_later_operation_may_declare_variables(bench):
    body = "CREATE TABLE d.t (n INT64)\n---\nDECLARE a DEFAULT 1; DECLARE b DEFAULT 2; INSERT d.t VALUES (a + b)"  # noqa: E501
    bench.define('type: "operations"', body).run()
    assert bench.rows() == [(3,)]


def test_a_block_may_open_before_the_query_and_close_after_it(bench):
    body = """pre_operations { BEGIN SELECT 1 }
    SELECT 1 / 0 AS n
    post_operations { EXCEPTION WHEN ERROR THEN CREATE TABLE d.t AS SELECT 5 AS n; END }"""
    bench.define('type: "table"', body).run()
    assert bench.rows() == [(5,)]


def test_a_reservation_comes_before_the_users_variables(bench):
    body = "pre_operations { DECLARE n DEFAULT 1 } SELECT n"
    script = bench.define('type: "table", reservation: "none"', body).run()
    assert script.text.startswith("-- Choose the slots.\nSET @@reservation = 'none';")
    assert bench.rows() == [(1,)]


@pytest.mark.parametrize(
    ("kind", "body", "said", "line"),
    [
        ("table", "-- to do", "empty", 1),
        ("table", "\nDECLARE n INT64; SELECT n", "pre_operations", 3),
        ("incremental", "SELECT 1 AS n; SELECT 2 AS n", "one query", 2),
        ("table", "SELECT\n'open AS n", "not closed", 3),
    ],
)
def test_a_body_that_is_not_one_query_is_rejected(bench, kind, body, said, line):
    error = bench.define(f'type: "{kind}"', body).rejection()
    assert said in error.message
    assert error.line == line


def test_a_dry_run_checks_the_statement_and_changes_nothing(bench):
    config = 'type: "incremental", uniqueKey: ["n"]'
    body = (
        "pre_operations {{ DECLARE v DEFAULT 2; DROP TABLE IF EXISTS d.x }}\nSELECT {} AS n".format
    )
    bench.define(config, body(1)).run()
    with mock.patch.object(bench.warehouse, "estimate", return_value=77) as estimate:
        assert bench.define(config, body("v")).dry_run() == 77
    assert estimate.call_args.args[0].startswith("DECLARE v DEFAULT 2;\nMERGE")
    bench.dry_run()
    assert bench.rows() == [(1,)]
    with pytest.raises(Unrunnable, match=r"t\.sqlx:3: .*nowhere"):
        bench.define(config, body("nowhere")).dry_run()


@pytest.mark.parametrize(
    "answer", [[77], PermanentError("Cannot query over table x without a filter")]
)
def test_making_a_view_reads_nothing(bench, answer):
    with mock.patch.object(bench.warehouse, "estimate", side_effect=answer):
        assert bench.define('type: "view"', "SELECT * FROM d.x").dry_run() == 0


def test_no_sql_parser_is_loaded_to_write_a_script():
    code = "import sys, sqlxflow.script.prepare; sys.exit('sqlglot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_action_handler_starts_without_the_outline():
    code = "import sys, sqlxflow.scheduler.actions.handler; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "sqlxflow.script.prepare" in loaded
    assert "sqlxflow.facts.outline.flow" not in loaded
    assert "sqlxflow.facts.time" not in loaded


def test_a_plan_gives_one_line_to_a_gate_that_it_adds(project):
    checked = 'config { type: "table", assertions: { nonNull: ["n"] } } SELECT 1 AS n'
    gated = 'config { type: "table", dependOnDependencyAssertions: true } FROM ${ref("a")}'
    project.write({"definitions/a.sqlx": checked, "definitions/b.sqlx": gated})
    plan = project.cli("plan", "--actions", "b").stdout
    assert "-- gate, runs first: " in plan and plan.count("CREATE OR REPLACE") == 1
