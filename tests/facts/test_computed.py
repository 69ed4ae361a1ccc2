"""A run under a suffix is kept from production's tables inside procedures and dynamic SQL too."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from unittest import mock

import pytest

from sqlxflow.compiler import project as compiler
from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Action, Overrides, Sql, Statements, Target
from sqlxflow.compiler.project import compile_project
from sqlxflow.control.clearance import refuse_plain_writes
from sqlxflow.facts.changes import changes_of
from tests.conftest import SETTINGS

OUTPUT = "config { hasOutput: true } CREATE OR REPLACE PROCEDURE ${self()}"
AROUND = {
    "events": 'config { type: "table" } SELECT 1 AS id',
    "prune": OUTPUT + '() BEGIN DELETE FROM ${ref("events")} WHERE TRUE; END',
    "prune_plainly": OUTPUT + "() BEGIN IF TRUE THEN DELETE d.events WHERE TRUE; END IF; END",
    "empty": OUTPUT + "(p STRUCT<a INT64, b INT64>, IN dataset STRING) BEGIN"
    " EXECUTE IMMEDIATE FORMAT('TRUNCATE TABLE `%s.events`', dataset); END",
    "again": OUTPUT + "(s STRING) BEGIN CALL ${self()}(s || 'a'); CALL ${self()}(s);"
    " CALL ${ref('empty')}((1, 2), s); END",
}
TABLES = "FOR t IN (SELECT * FROM DATASET.INFORMATION_SCHEMA.TABLES WHERE table_name != 'd') DO "
# Each is wrong with production's dataset, and right with the run's own.
EITHER = [
    "CALL DATASET.prune()",
    "CALL `demo-project.DATASET.prune`()",
    "EXECUTE IMMEDIATE CONCAT('CALL ', 'DATASET', '.prune()')",
    "CALL ${ref('empty')}((1, 2), 'DATASET')",
    "CALL ${ref('again')}('DATASET')",
    "EXECUTE IMMEDIATE CONCAT('DELETE FROM ', 'DATASET', '.events WHERE id = ', CAST(1 AS STRING))",
    "DECLARE s DEFAULT 'DATASET'; EXECUTE IMMEDIATE FORMAT('/* 9%% */ MERGE %s.%s', s, 'events')",
    "DECLARE s STRING; SET s = 'UPDATE '; SET s = s || 'DATASET.events SET'; EXECUTE IMMEDIATE s",
    "EXECUTE IMMEDIATE REPLACE('INSERT\\n{t} VALUES (1)', '{t}', 'DATASET.events')",
    "EXECUTE IMMEDIATE 'DROP TABLE ' || ARRAY_TO_STRING(['DATASET', 'events'], '.')",
    "EXECUTE IMMEDIATE 'DROP TABLE ' || IF(RAND() > 0, 'ops.log', 'DATASET.events')",
    "EXECUTE IMMEDIATE 'DROP TABLE ' || CASE WHEN a THEN 'DATASET.events' ELSE 'ops.log' END",
    "EXECUTE IMMEDIATE FORMAT('DROP SCHEMA %s CASCADE', 'DATASET')",
    "EXECUTE IMMEDIATE (SELECT CONCAT('DROP TABLE DATASET.', MAX(name)) FROM ops.old)",
    "EXECUTE IMMEDIATE 'CREATE OR REPLACE TABLE DATASET.daily_' || FORMAT_DATE('%Y', day)",
    "SET @@dataset_id = 'DATASET'; EXECUTE IMMEDIATE 'DELETE FROM ' || 'events WHERE TRUE'",
    TABLES + "EXECUTE IMMEDIATE FORMAT('DROP TABLE %s.%s', t.table_schema, t.table_name); END FOR",
    "FOR t IN (SELECT 'd.events' AS source, 'DATASET.events' AS target) DO"
    " EXECUTE IMMEDIATE FORMAT('INSERT %s SELECT * FROM %s', t.target, t.source); END FOR",
    "CREATE OR REPLACE PROCEDURE DATASET.load() BEGIN INSERT ${ref('events')} VALUES (1); END",
]
WRONG = ["CALL ${ref('prune_plainly')}()", *(sql.replace("DATASET", "d") for sql in EITHER)]
RIGHT = [
    *(sql.replace("DATASET", "${schema()}") for sql in EITHER),
    "CALL elsewhere.log_run('d.events')",
    "EXECUTE IMMEDIATE FORMAT('CREATE TEMP TABLE %s AS SELECT * FROM d.events', 'events')",
    "EXECUTE IMMEDIATE FORMAT('INSERT ops.log VALUES (%T)', 'x; DELETE FROM d.events')",
    "CREATE OR REPLACE FUNCTION d.twice(n INT64) AS (n * 2)",
    "CREATE OR REPLACE FUNCTION d.one() AS (1); SELECT d.one() FROM ${ref('events')}",
]


def test_only_what_reaches_production_is_refused(project):
    files = AROUND | {f"op{n}": sql for n, sql in enumerate(WRONG + RIGHT)}
    project.write({f"definitions/{name}.sqlx": sql for name, sql in files.items()})
    manifest = compile_project(project.root, Overrides(schema_suffix="pr"))
    assert not manifest.errors
    names = {action.target.name: name for name, action in manifest.actions.items()}
    wrong = [names.pop(f"op{n}") for n in range(len(WRONG))]
    refuse_plain_writes(manifest, names.values(), "nothing was run")
    with pytest.raises(SqlxflowError) as refusal:
        refuse_plain_writes(manifest, wrong[:10], "nothing was run")
    with pytest.raises(SqlxflowError) as another:
        refuse_plain_writes(manifest, wrong[10:], "nothing was run")
    said = f"{refusal.value} {another.value}"
    assert [sql for name, sql in zip(wrong, WRONG, strict=True) if f"{name} " not in said] == []


def test_handlers_that_ask_at_once_share_one_compilation(project, monkeypatch):
    logs = {f"definitions/op{n}.sqlx": "INSERT ops.log VALUES (1)" for n in range(8)}
    project.write(
        logs | {"sqlxflow.yaml": "environments: { dev: { schema_suffix: dev }, live: {} }"}
    )
    manifest = compile_project(project.root, Overrides(environment="dev"))
    monkeypatch.setattr(compiler, "recompile", spy := mock.Mock(wraps=compiler.recompile))
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda name: refuse_plain_writes(manifest, [name], ""), manifest.actions))
    assert [call.args[1].environment for call in spy.call_args_list] == ["live"]


def test_production_with_a_suffix_may_call_what_it_defines_by_a_plain_name(project):
    load = "CREATE OR REPLACE PROCEDURE ops.load() BEGIN INSERT ${ref('events')} VALUES (1); END"
    project.write({"definitions/events.sqlx": AROUND["events"]})
    project.write({"definitions/load.sqlx": f"{load}; CALL ops.load()"})
    live = "environments: { live: { schema_suffix: live } }"
    project.write({"sqlxflow.yaml": live})
    assert "give it production: true" in project.cli("run", "--env", "live", fails=True).output
    project.write({"sqlxflow.yaml": live.replace("live }", "live, production: true }")})
    project.cli("run", "--env", "live")
    project.cli("run", "--env", "live", "--table-prefix", "pr", fails=True)
    counted = project.cli("query", "--env", "live", "SELECT COUNT(*) FROM d_live.events", "--json")
    assert [list(row.values()) for row in json.loads(counted.stdout)] == [[2]]


@pytest.mark.parametrize(
    "sql",
    [
        "DECLARE s DEFAULT 'x'; "
        + "SET s = REPLACE(s || s, 'x', s); " * 40
        + "EXECUTE IMMEDIATE s",
        "EXECUTE IMMEDIATE " + " || ".join(["IF(a, 'x', 'y')"] * 40),
        "EXECUTE IMMEDIATE " + "(" * 2000 + "'x'" + ")" * 2000,
        "DECLARE s DEFAULT 'EXECUTE IMMEDIATE s; EXECUTE IMMEDIATE s'; EXECUTE IMMEDIATE s",
        *("EXECUTE IMMEDIATE " + rest for rest in ("", "FORMAT()", "CONCAT(", "'DELETE'", "'\"'")),
    ],
    ids=lambda sql: sql[:40],
)
def test_a_text_that_explodes_or_is_broken_stays_unknown(sql):
    statements = Statements(operations=(Sql(sql, (1,)),))
    action = Action(
        target=Target("p", "d", "t"), kind="operations", file="t", statements=statements
    )
    assert [(change.verb, change.path) for change in changes_of(action)] == [("EXECUTE", ())]


JOBS = "FOR job IN (SELECT text FROM ops.jobs) DO EXECUTE IMMEDIATE job.text; END FOR"
NAMED = (
    "EXECUTE IMMEDIATE FORMAT('DELETE %s WHERE id = @n', (SELECT text FROM ops.jobs)) USING 1 AS n"
)


def beside_production(project, sql, text="", stored=""):
    """Build d.events, and then run `sql` under a suffix, with `text` as the one row of ops.jobs."""
    project.write({"definitions/events.sqlx": AROUND["events"]})
    project.cli("run")
    jobs = f"CREATE TABLE ops.jobs AS SELECT {text!r} AS text"
    project.cli("query", f"CREATE SCHEMA ops; {jobs}; {stored}")
    project.write({"definitions/op.sqlx": f"config {{ dependencies: ['events'] }} {sql}"})
    done = project.cli("run", "--schema-suffix", "pr", fails="maybe")
    assert project.rows("SELECT id FROM d.events") == [[1]]
    return done


@pytest.mark.parametrize(
    ("sql", "text"),
    [
        (JOBS, "delete\nfrom `demo-project`.`DATASET`.events where true"),
        (JOBS, "-- Nightly.\nTRUNCATE TABLE DATASET.events"),
        (f"SET @@dataset_id = 'DATASET'; {JOBS}", "DELETE events WHERE TRUE"),
        (
            JOBS.replace("job.text", "'BEGIN ' || job.text || '; END'"),
            "TRUNCATE TABLE DATASET.events",
        ),
        (JOBS, "DELETE DATASET.events WHERE 'a missed call today' != ''"),
        (NAMED, "DATASET.events"),
        (NAMED.replace("%s", "`demo-project.%s`"), "DATASET.events"),
        (
            "EXECUTE IMMEDIATE IFNULL((SELECT text FROM ops.jobs), 'SELECT 1')",
            "DELETE DATASET.events WHERE id IN (SELECT id FROM d.events)",
        ),
    ],
)
@pytest.mark.parametrize("dataset", ["d", "d_pr"])
def test_sql_from_data_is_judged_as_it_runs(project, sql, text, dataset):
    sql, text = (each.replace("DATASET", dataset) for each in (sql, text))
    done = beside_production(project, sql, text)
    assert (
        ("would change demo-project.d.events" in done.output) == bool(done.code) == (dataset == "d")
    )
    assert project.rows("SELECT COUNT(*) FROM d_pr.events") == [[int(dataset == "d")]]


@pytest.mark.parametrize("text", ["DROP SCHEMA IF EXISTS d CASCADE", "CALL ops.prune()"])
def test_sql_from_data_drops_no_dataset_and_calls_nothing(project, text):
    prune = "CREATE PROCEDURE ops.prune() BEGIN DELETE d.events WHERE TRUE; END"
    assert "SQL that comes from data" in beside_production(project, JOBS, text, prune).output


EMPTY = (
    "CREATE PROCEDURE ops.empty(t STRING) BEGIN EXECUTE IMMEDIATE 'TRUNCATE TABLE ' || t; END;"
    "CREATE PROCEDURE ops.prune() BEGIN CALL ops.empty('d.events'); END;"
    f"CREATE PROCEDURE ops.work() BEGIN {JOBS}; END"
)


@pytest.mark.parametrize(
    ("call", "refusal"),
    [
        ("CALL ops.prune()", "would change d.events"),
        ("EXECUTE IMMEDIATE 'CALL `demo-project.ops.prune`()'", "would change d.events"),
        ("CALL ops.work()", "does not tell which table"),
        ("CALL ops.empty((SELECT text FROM ops.jobs))", "does not tell which table"),
        ("CALL ops.empty('${schema()}.events')", ""),
    ],
)
def test_a_procedure_from_outside_the_project_is_read_too(project, call, refusal):
    done = beside_production(project, call, "DELETE d.events WHERE TRUE", EMPTY)
    assert refusal in done.output
    assert bool(done.code) == bool(refusal)
    assert refusal or project.rows("SELECT COUNT(*) FROM d_pr.events") == [[0]]


@pytest.mark.parametrize(
    "environments",
    [
        "{ prod: {}, dev: { schema_suffix: dev } }",
        "{ dev: { schema_suffix: dev } }",
        "{ dev: { table_prefix: dev }, live: {} }",
    ],
)
@pytest.mark.parametrize(
    ("sql", "text"),
    [
        ("CALL ops.work()", "DELETE d.events WHERE TRUE"),
        (JOBS, "CALL ops.prune()"),
        ("CREATE OR REPLACE TABLE ops.kept AS SELECT 2 AS id", ""),
        ("DELETE ${ref('kept')} WHERE TRUE", ""),
    ],
)
def test_an_environments_suffix_guards_production_as_a_flags_does(project, environments, sql, text):
    files = {"definitions/events.sqlx": AROUND["events"], "definitions/op.sqlx": sql}
    if "ref(" in sql:
        files["definitions/kept.sqlx"] = "config { type: 'declaration', schema: 'ops' }"
    project.write(files | {"sqlxflow.yaml": f"environments: {environments}"})
    # On BigQuery all environments share one warehouse.
    tables = ("d.events AS SELECT 1 AS id", "ops.kept AS SELECT 1 AS id")
    stored = "".join(
        f"CREATE TABLE {each}; " for each in (*tables, f"ops.jobs AS SELECT {text!r} AS text")
    )
    project.cli("query", "--env", "dev", f"CREATE SCHEMA ops; CREATE SCHEMA d; {stored}{EMPTY}")
    assert "production: true" in project.cli("run", "--env", "dev", fails=True).output
    both = "SELECT id FROM d.events UNION ALL SELECT id FROM ops.kept"
    assert (
        json.loads(project.cli("query", "--env", "dev", both, "--json").stdout) == [{"id": 1}] * 2
    )


@pytest.mark.parametrize(
    ("suffix", "environments", "chosen", "runs"),
    [
        ("", "{ prod: { schema_suffix: p }, dev: { schema_suffix: dev } }", "prod", True),
        ("", "{ prod: { schema_suffix: p }, dev: { schema_suffix: dev } }", "dev", False),
        ("", "{ prod: { schema_suffix: p, production: false } }", "prod", False),
        ("", "{ eu: { table_prefix: eu, production: true }, prod: {} }", "eu", True),
        ("v2", "{}", "", True),
        ("v2", "{ live: {} }", "live", True),
        ("dev", "{ Production: { schema_suffix: p } }", "", False),
    ],
)
def test_only_production_calls_a_procedure_whose_sql_comes_from_data(
    project, suffix, environments, chosen, runs
):
    work = f"{OUTPUT}() BEGIN {JOBS}; END"
    project.write({"definitions/work.sqlx": work, "definitions/op.sqlx": "CALL ${ref('work')}()"})
    project.write({"workflow_settings.yaml": SETTINGS + f"datasetSuffix: '{suffix}'"})
    project.write({"sqlxflow.yaml": f"environments: {environments}"})
    manifest = compile_project(project.root, Overrides(environment=chosen))
    with nullcontext() if runs else pytest.raises(SqlxflowError, match="does not tell which"):
        refuse_plain_writes(manifest, manifest.actions, "nothing was run")


@pytest.mark.parametrize("seed", range(8))
def test_however_sql_from_data_is_spelt_it_changes_only_the_runs_own_table(project, seed):
    pick, dataset = random.Random(seed).choice, ("d", "d_pr")[seed % 2]
    name = pick(("{}.events", "`{}.events`", "`demo-project`.{}.`events`")).format(dataset)
    forms = ("Delete {} WHERE TRUE", "delete from {} where true", "TRUNCATE TABLE {}")
    text = pick(forms).replace(" ", pick((" ", "\n", "\t "))).format(name)
    assert bool(beside_production(project, JOBS, text).code) == (dataset == "d")
    assert project.rows("SELECT COUNT(*) FROM d_pr.events") == [[int(dataset == "d")]]
