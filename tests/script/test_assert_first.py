"""`assert_before_write`: rows that fail a built-in assertion never reach the table."""

import json
import re
from unittest import mock

import pytest

from sqlxflow.metadata import Access

CHECKS = 'assertions: { uniqueKey: ["id"], nonNull: ["id"], rowConditions: ["n >= 0"] }'
APPEND = 'type: "incremental"'
KINDS = {
    "table": 'type: "table"',
    "append": APPEND,
    "merge": f'{APPEND}, uniqueKey: ["id"], clusterBy: ["id"]',
    "overwrite": f'{APPEND}, incrementalStrategy: "INSERT_OVERWRITE", partitionBy: "day"',
}
QUERY = "SELECT id, DATE '2026-03-01' + id AS day, n FROM d.x"


def source(bench, *rows):
    values = ", ".join(map(str, rows))
    bench.sql(f"CREATE OR REPLACE TABLE d.x (id INT64, n INT64); INSERT d.x VALUES {values}")


def define(bench, config, body=QUERY, **settings):
    return bench.define(f"{config}, {CHECKS}", body, assert_before_write=True, **settings)


def when_incremental(block, sql):
    return f"\n{block}_operations {{ ${{when(incremental(), `{sql}`)}} }}"


@pytest.mark.parametrize("kind", KINDS)
def test_bad_rows_are_kept_out_and_shown_and_a_retry_loads_once(bench, kind):
    source(bench, (1, 4))
    define(bench, KINDS[kind]).run()
    source(bench, (2, 5), (3, -9))
    script, outcome = bench.attempt()
    assert bench.rows("id, n") == [(1, 4)]
    assert "n >= 0 fails for 1 row(s)" in outcome.error
    assert not script.commits_unrepeatable(outcome.committed_lines)
    ((assertion, count, row),) = bench.sql(re.search("SELECT .*", outcome.error)[0])
    assert (assertion, count, json.loads(row)["n"]) == ("n >= 0", 1, -9)
    source(bench, (2, 5), (3, 9))
    bench.run()
    assert bench.rows("id, n") == [(1, 4)] * (kind != "table") + [(2, 5), (3, 9)]
    # A merge has one form for each branch of an IF.
    assert script.text.count("FROM d.x") == (2 if kind == "merge" else 1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_first_build_or_a_full_refresh_is_judged_too(bench, kind):
    source(bench, (1, 4), (1, 5))
    assert "uniqueKey (id)" in define(bench, KINDS[kind]).attempt()[1].error
    assert bench.table is None


@pytest.mark.parametrize(("nulls", "fails"), [("fail", True), ("pass", False)])
def test_a_null_in_one_of_several_conditions_fails_only_as_the_setting_says(bench, nulls, fails):
    source(bench, "(1, NULL)")
    outcome = define(bench, KINDS["table"], null_row_conditions=nulls).attempt()[1]
    assert ("n >= 0 fails for 1 row(s)" in outcome.error, bench.table is None) == (fails, fails)


def test_a_new_row_is_judged_beside_the_stored_ones(bench):
    source(bench, (1, 4))
    define(bench, APPEND).run()
    assert "uniqueKey (id)" in bench.failure()


def test_operations_that_change_the_rows_are_judged_and_undone_with_the_load(bench):
    body = QUERY + when_incremental("pre", "DELETE ${self()} WHERE id IN (SELECT id FROM d.x)")
    body += when_incremental(
        "post", "UPDATE ${self()} SET n = 0 WHERE n = -1; CREATE TABLE d.done (n INT64)"
    )
    source(bench, (1, 4))
    define(bench, APPEND, body).run()
    source(bench, (1, -9))
    assert "n >= 0" in bench.failure()
    source(bench, (1, -1))
    bench.run()
    assert bench.rows("id, n") == [(1, 0)]


def test_ddl_after_a_delete_is_refused_with_its_line(bench):
    source(bench, (1, 4))
    body = QUERY + when_incremental("pre", "DELETE ${self()} WHERE TRUE; DROP TABLE d.x")
    define(bench, APPEND, body).run()
    error = bench.rejection()
    assert ("one transaction" in error.message, error.line) == (True, 3)


def test_in_the_users_transaction_the_error_holds_a_row(bench):
    body = QUERY + when_incremental("pre", "BEGIN TRANSACTION") + when_incremental("post", "COMMIT")
    source(bench, (1, 4))
    define(bench, APPEND, body).run()
    source(bench, (2, -9))
    assert '"n":-9' in bench.failure()
    source(bench, (2, 9))
    bench.run()
    assert bench.rows("id") == [(1,), (2,)]


def test_a_change_of_columns_goes_with_it(bench):
    source(bench, (1, 4))
    config = f'{KINDS["merge"]}, onSchemaChange: "SYNCHRONIZE"'
    define(bench, config).run()
    source(bench, (1, -9))
    define(bench, config, "SELECT id, n, 7 AS fresh FROM d.x").attempt()
    assert bench.rows("id, n, day IS NULL") == [(1, 4, False)]
    source(bench, (1, 9))
    bench.run()
    assert bench.rows() == [(1, 9, 7)]


@pytest.mark.parametrize("kind", ["table", "merge"])
def test_the_rows_of_a_protected_table_are_copied_nowhere(bench, kind):
    source(bench, (1, 4))
    define(bench, f"{KINDS[kind]}, preserveGovernanceControls: true").run()
    source(bench, (1, -9))
    with mock.patch.object(bench.warehouse, "access", return_value=Access(has_row_policies=True)):
        assert "no copy" in bench.failure()
    assert len(bench.sql("SELECT table_name FROM d.INFORMATION_SCHEMA.TABLES")) == 2


def test_an_assertion_that_only_warns_keeps_nothing_out(bench):
    source(bench, (1, -9))
    assert define(bench, KINDS["table"], severity="warn").run().text.count(";") == 1


def test_a_query_of_change_history_runs_before_the_transaction(bench):
    source(bench, (1, 4))
    config = 'type: "incremental", assertions: { nonNull: ["id"] }'
    bench.define(config, "SELECT 1 AS id", assert_before_write=True).run()
    query = "SELECT id FROM APPENDS(TABLE d.x, NULL, NULL)"
    bench.project.write({"definitions/v.sqlx": f'config {{ type: "view" }} {query}'})
    delete = "pre_operations { DELETE d.t WHERE id > 5 }"
    for body in (query, f"{delete} {query}", 'SELECT id FROM ${ref("v")}'):
        before, inside = (
            bench.define(config, body, assert_before_write=True)
            .script()
            .text.split("TRANSACTION;", 1)
        )
        assert "Your query" in before and "DELETE" not in before
        assert "SELECT id FROM sqlxflow_rows" in inside
    needy = f"{delete} {query} WHERE id > (SELECT MAX(id) FROM d.t)"
    assert "APPENDS" in bench.define(config, needy, assert_before_write=True).rejection().message
