"""Which statements must not commit twice."""

from unittest import mock

import pytest

from sqlxflow.compiler.manifest import Action, Manifest, Sql, Statements, Target
from sqlxflow.script.prepare import prepare

APPEND = 'type: "incremental"'
MERGE = 'type: "incremental", uniqueKey: ["id"]'
OVERWRITE = 'type: "incremental", incrementalStrategy: "INSERT_OVERWRITE", partitionBy: "day"'
FILTER = "updatePartitionFilter: \"day > '2026-01-01'\""
ROW = "SELECT 1 AS id, DATE '2026-03-01' AS day"


def unrepeatable_verbs(script):
    lines = script.text.split("\n")
    return [lines[first - 1].split()[0] for first, _ in script.unrepeatable]


def later(sql):
    return f"${{when(incremental(), `{sql}`)}}"


@pytest.mark.parametrize(
    "marked",
    [
        "!INSERT INTO d.log VALUES (1); SELECT 1",
        "!UPDATE d.x SET n = n + 1 WHERE TRUE; !MERGE d.x USING d.y ON FALSE WHEN NOT MATCHED THEN INSERT ROW",  # noqa: E501
        "!CALL d.load(); !EXECUTE IMMEDIATE 'SELECT 1'; !EXPORT DATA OPTIONS () AS SELECT 1",
        "!LOAD DATA INTO d.x FROM FILES (); LOAD DATA OVERWRITE d.y FROM FILES ()",
        "DECLARE n INT64; SET n = 1; ASSERT n = 1; GRANT `r` ON TABLE d.x TO 'user:a'",
        "CREATE TEMP TABLE w (n INT64); INSERT INTO w VALUES (1); INSERT _SESSION.w VALUES (1)",
        "CREATE OR REPLACE TABLE `p.d.x` (n INT64); INSERT INTO my-project-1.d.x VALUES (1)",
        "CREATE TABLE IF NOT EXISTS d.x (n INT64); !INSERT INTO d.x VALUES (1)",
        "TRUNCATE TABLE d.x; INSERT d.x SELECT * FROM d.y; UPDATE d.x SET n = n + 1 WHERE TRUE",
        "DELETE FROM d.x WHERE TRUE; INSERT INTO d.x VALUES (1)",
        "DELETE FROM d.x WHERE n > 1; !INSERT INTO d.x VALUES (1)",
        "!DELETE FROM d.x WHERE n = (SELECT MAX(n) FROM d.x)",
        "!CREATE OR REPLACE TABLE d.x AS SELECT n + 1 AS n FROM d.x",
        "CREATE OR REPLACE TABLE d.copy AS SELECT * FROM d.inbox; !TRUNCATE TABLE d.inbox",
        "ALTER TABLE d.x SET OPTIONS (description = 'rename'); !ALTER TABLE d.x RENAME TO y",
        "IF a THEN\nTRUNCATE TABLE d.x; ELSE\nSELECT 1; END IF; !INSERT INTO d.x VALUES (1)",
        "IF CASE WHEN a THEN b END THEN\n!INSERT d.x VALUES (1); END IF; SELECT 'INSERT; d.x'",
        "x: WHILE a DO\nBEGIN\nSELECT 1; EXCEPTION WHEN ERROR THEN\n!CALL d.p(); END; END WHILE",
        "BEGIN TRANSACTION; !INSERT INTO d.x VALUES (1); COMMIT TRANSACTION",
        "CREATE OR REPLACE FUNCTION d.f() AS (1); CREATE OR REPLACE VIEW d.v AS SELECT 1 AS n",
    ],
)
def test_a_users_statements_are_told_apart(marked):
    """`!` marks a statement that must not commit twice."""
    lines = marked.replace("; ", ";\n").replace("INSERT;\n", "INSERT; ").split("\n")
    sql = Sql("\n".join(lines).replace("!", ""), tuple(range(1, len(lines) + 1)))
    action = Action(
        target=Target("p", "d", "t"),
        kind="operations",
        file="t.sqlx",
        statements=Statements(operations=(sql,)),
    )
    manifest = Manifest(project="p", location="", actions={action.name: action})
    warehouse = mock.Mock(hidden_input=lambda _: list)
    script = prepare(action, manifest, warehouse, full_refresh=False, label="")
    unsafe = [
        line for row, line in enumerate(script.lines, 1) if script.commits_unrepeatable([row])
    ]
    assert unsafe == [number for number, line in enumerate(lines, 1) if line.startswith("!")]


@pytest.mark.parametrize(
    ("config", "body", "checked", "first", "then"),
    [
        ('type: "table"', ROW, True, [], []),
        ('type: "view"', ROW, True, [], []),
        (APPEND, ROW, True, ["CREATE"], ["INSERT"]),
        (MERGE, ROW, True, [], []),
        (MERGE, ROW, False, [], []),
        (f"{MERGE}, {FILTER}", ROW, True, [], []),
        (f"{MERGE}, {FILTER}", ROW, False, ["CREATE"], ["MERGE"]),
        (f'{MERGE}, incrementalPredicates: ["T.id > 5"]', ROW, True, ["CREATE"], ["MERGE"]),
        (OVERWRITE, ROW, True, [], []),
        (f"{OVERWRITE}, {FILTER}", ROW, False, ["CREATE"], ["MERGE"]),
        (MERGE, ROW + later(" FROM ${self()}"), True, ["CREATE"], ["MERGE"]),
        (MERGE, ROW + later(", (SELECT MAX(day) FROM ${self()}) AS mark"), True, [], []),
        (APPEND, f"pre_operations {{ {later('TRUNCATE TABLE ${self()}')} }} {ROW}", True, [], []),
        ('type: "table"', f"{ROW} post_operations {{ INSERT ${{self()}} {ROW} }}", True, [], []),
        (MERGE, f"{ROW} post_operations {{ INSERT d.t {ROW} }}", True, ["INSERT"], ["INSERT"]),
    ],
)
def test_our_statements_are_marked_by_what_a_retry_would_do(
    bench, config, body, checked, first, then
):
    bench.define(config, body, check_merges=checked)
    assert unrepeatable_verbs(bench.run()) == first
    assert unrepeatable_verbs(bench.script()) == then


def test_a_full_refresh_can_be_repeated_unless_the_table_is_protected(bench):
    assert unrepeatable_verbs(bench.define(APPEND, ROW).script(full_refresh=True)) == []
    bench.define(f"{APPEND}, protected: true", ROW)
    assert unrepeatable_verbs(bench.script(full_refresh=True)) == ["CREATE"]


def test_a_staged_first_build_is_unsafe_to_retry_once_it_takes_its_name(bench):
    bench.define('type: "view"', ROW).run()
    assert unrepeatable_verbs(bench.define(APPEND, ROW).script()) == ["ALTER"]


@pytest.mark.parametrize(
    ("query", "post_operation", "unsafe"), [("1 / 0", "1", False), ("1.0", "1 / 0", True)]
)
def test_what_the_warehouse_committed_decides(bench, query, post_operation, unsafe):
    bench.define(APPEND, "SELECT 1.0 AS n").run()
    body = f"""pre_operations {{ DELETE FROM d.t WHERE n > 0 }}
    -- Today's rows.
    SELECT {query} AS n
    post_operations {{ SELECT {post_operation} }}"""
    script, outcome = bench.define(APPEND, body).attempt()
    assert "zero" in outcome.error
    assert script.commits_unrepeatable(outcome.committed_lines) == unsafe
