"""A command builds where it is meant to, with the vars that are meant."""

import pytest

from sqlxflow.control.backends import open_backend
from sqlxflow.control.listener import Listener
from sqlxflow.control.options import Place
from sqlxflow.script.prepare import Unrunnable, prepare
from tests.conftest import SETTINGS, Project
from tests.review.conftest import *  # noqa: F403

EVENTS = 'config { type: "table" } SELECT id FROM UNNEST([1, 2, 3]) AS id'
OPERATION = 'config { type: "operations", dependencies: ["events"] } '
DEPLOYED = """
workflows: { nightly: { schedule: "0 3 * * *" } }
environments:
  prod: { cloud: { project: p, region: us-central1, name: runner } }
  dev: { schema_suffix: dev }
"""
TICK = '{"type": "tick", "workflow": "nightly"}'


def test_beside_credentials_building_asks_where_and_remedies_say_it(project):
    project.write({".df-credentials.json": '{"projectId": "p"}', "sqlxflow.yaml": DEPLOYED})
    project.write({"definitions/t.sqlx": 'config { type: "table" } SELECT ERROR("no") AS n'})
    for words in (["run"], ["run", "--dry-run"], ["send", TICK], ["retry", "last"]):
        assert "--on bigquery to build there" in project.cli(*words, fails=True).stderr
    assert "For BigQuery, add --on" in project.cli("query", "SELECT 1").stderr
    assert "--latest --on local" in project.cli("run", "--on", "local", fails=True).stdout
    project.write({"definitions/t.sqlx": EVENTS, "sqlxflow.yaml": "backend: local"})
    assert "Building in the local DuckDB warehouse" in project.cli("run").stderr


def test_the_tables_of_a_deployed_runner_are_written_only_by_force(remote):
    remote.write({"sqlxflow.yaml": f"backend: bigquery\n{DEPLOYED}"})
    remote.define(events=EVENTS)
    project = Project(remote.root)
    # With no --env the names are the same.
    for words in (["run", "--env", "prod"], ["run"], ["send", TICK, "--env", "prod"]):
        assert 'deployed runner of "prod" builds' in project.cli(*words, fails=True).stderr
    project.cli("run", "--env", "dev")
    project.cli("run", "--env", "prod", "--schema-suffix", "pr1")
    assert not remote.has("d.events") and remote.has("d_dev.events")
    project.cli("run", "--env", "prod", "--force")
    assert remote.has("d.events")


@pytest.mark.parametrize(
    "sql",
    [
        "TRUNCATE TABLE `demo-project.d.events`",
        "IF TRUE THEN UPDATE d.events SET id = 0 WHERE TRUE; END IF",
        "DROP SCHEMA d CASCADE",
        'EXECUTE IMMEDIATE "DELETE FROM d.events WHERE TRUE"',
        "SET @@dataset_id = 'd'; DELETE FROM events WHERE TRUE",
        "CREATE OR REPLACE TABLE d.events AS SELECT 0 AS id",
    ],
)
def test_under_a_suffix_a_plain_name_does_not_reach_production(project, sql):
    project.write({"definitions/events.sqlx": EVENTS, "sqlxflow.yaml": DEPLOYED})
    project.cli("run")
    project.write({"definitions/prune.sqlx": OPERATION + sql})
    for words in (["run", "--table-prefix", "x"], ["send", TICK, "--env", "dev"]):
        assert "(definitions/prune.sqlx:1) would change" in project.cli(*words, fails=True).stderr
    assert project.rows("SELECT SUM(id) FROM d.events") == [[6]]


def test_what_an_operation_replaces_is_productions_and_a_shared_log_is_not(project):
    log = "CREATE TABLE IF NOT EXISTS ops.log (n INT64); INSERT ops.log VALUES (1)"
    copy = 'CREATE OR REPLACE TABLE ops.copy AS SELECT * FROM ${ref("events")}'
    project.write({"definitions/events.sqlx": EVENTS, "sqlxflow.yaml": DEPLOYED})
    project.write({"definitions/log.sqlx": log, "definitions/copy.sqlx": OPERATION + copy})
    assert "ops.copy" in project.cli("run", "--schema-suffix", "x", fails=True).stderr
    project.cli("run", "--schema-suffix", "x", "--exclude", "copy")
    assert project.rows("SELECT n FROM ops.log") == [[1]]
    moved = copy.replace("ops.", '${dataform.projectConfig.vars.to ?? "ops"}.')
    project.write({"definitions/copy.sqlx": OPERATION + moved})
    project.cli("run", "--schema-suffix", "x", "--var", "to=d_x")
    assert project.rows("SELECT COUNT(*) FROM d_x.copy") == [[3]]


def test_a_var_that_is_a_slip_for_a_real_one_is_refused(project):
    query = "SELECT '${dataform.projectConfig.vars.runDate}' AS run_date"
    project.write({"workflow_settings.yaml": SETTINGS + "vars: { runDate: a }"})
    project.write({"definitions/t.sqlx": f'config {{ type: "table" }} {query}'})
    for slip in ("run_date=b", "runDtae=b"):
        assert 'Did you mean "runDate"?' in project.cli("run", "--var", slip, fails=True).stderr
    project.cli("run", "--vars", "runDate=b,build_id=7")
    assert project.rows("SELECT run_date FROM d.t") == [["b"]]


@pytest.mark.parametrize("words", ["pause daily", "cancel last", "cancel --workflow daily"])
def test_a_command_that_stops_things_says_when_it_only_guesses_the_place(project, words):
    project.write({".df-credentials.json": '{"projectId": "p"}'})
    project.write({"sqlxflow.yaml": "workflows: { daily: { schedule: '0 3 * * *' } }"})
    assert project.cli(*words.split(), fails="maybe").stderr.count("add --on bigquery") == 1


def test_check_compares_with_the_builds_of_the_usual_backend(remote):
    remote.define(events=EVENTS, other=EVENTS)
    remote.cli("run")
    remote.define(other=f"{EVENTS} WHERE id > 1")
    project = Project(remote.root)
    assert "2 actions" in project.cli("check", "--changed").output
    project.write({"sqlxflow.yaml": "backend: bigquery"})
    assert "1 action" in project.cli("check", "--changed").output


def test_a_suffix_does_not_spell_the_name_of_another_of_productions_tables(project):
    staged = 'config { type: "table", schema: "d_staging", name: "events" } SELECT 7 AS id'
    project.write({"definitions/events.sqlx": EVENTS, "definitions/staged.sqlx": staged})
    project.cli("run")
    assert "another suffix" in project.cli("run", "--schema-suffix", "staging", fails=True).stderr
    assert project.rows("SELECT id FROM d_staging.events") == [[7]]


@pytest.mark.parametrize(
    ("sql", "left"), [("DELETE {} WHERE TRUE", [[1]]), ("INSERT {} VALUES (2)", [[1], [2]])]
)
def test_under_a_suffix_a_declared_table_is_only_added_to(project, sql, left):
    project.cli("query", "CREATE SCHEMA ops; CREATE TABLE ops.log AS SELECT 1 AS n")
    project.write({"definitions/log.sqlx": 'config { type: "declaration", schema: "ops" }'})
    project.write({"definitions/op.sqlx": sql.format('${ref("log")}')})
    project.cli("run", "--schema-suffix", "x", fails="DELETE" in sql)
    assert project.rows("SELECT n FROM ops.log ORDER BY n") == left


@pytest.mark.parametrize(
    "body",
    ["AS (1{})", "RETURNS INT64 LANGUAGE js AS 'return\\t1{}' OPTIONS (description = 'One.')"],
)
def test_under_a_suffix_productions_function_may_be_made_again_but_not_changed(team, body):
    function = f"CREATE SCHEMA IF NOT EXISTS d; CREATE OR REPLACE FUNCTION d.f() {body}"
    team.define(f=function.format(""))
    team.do("run")
    team.do("run --schema-suffix x")
    team.define(f=function.format(" + 1"))
    assert "another body" in team.do("run --schema-suffix x", fails=True).stderr
    assert team.rows("SELECT d.f()") == [[1]]


def test_under_a_suffix_a_procedure_is_fetched_from_bigquery(remote):
    remote.define(events=EVENTS)
    remote.do("run")
    empty = "BEGIN EXECUTE IMMEDIATE 'TRUNCATE TABLE ' || name; END"
    remote.cli("query", f"CREATE PROCEDURE d.empty(name STRING) {empty}")
    remote.define(op=OPERATION + "CALL d.empty('d.events')")
    assert "would change d.events" in remote.do("run --schema-suffix x", fails=True).stderr
    assert remote.rows("SELECT SUM(id) FROM d.events") == [[6]]


PURGING = """
workflows:
  nightly: { schedule: "0 3 * * *" }
  purge: { schedule: "0 4 * * *", vars: { purge: "yes" } }
environments: { dev: { schema_suffix: dev } }
"""
PURGE = '${when(dataform.projectConfig.vars.purge === "yes", "DELETE d.events WHERE TRUE;")}'


@pytest.fixture
def purging(project):
    """Only a var reaches production's table, which lies in the environment's warehouse."""
    project.write({"workflow_settings.yaml": SETTINGS + 'vars: { purge: "no" }'})
    project.write({"definitions/events.sqlx": EVENTS, "sqlxflow.yaml": PURGING})
    project.write({"definitions/op.sqlx": f"{OPERATION}{PURGE} SELECT 1"})
    project.cli("query", "--env", "dev", "CREATE SCHEMA d; CREATE TABLE d.events AS SELECT 7 AS id")
    return project


@pytest.mark.parametrize(
    "message",
    ['{"type": "tick", "workflow": "purge"}', '{"type": "start", "vars": {"purge": "yes"}}'],
)
def test_a_run_that_a_message_starts_does_not_reach_production(purging, message):
    done = purging.cli("send", message, "--env", "dev", fails=True)
    assert "would change d.events" in done.output
    assert purging.cli("query", "--env", "dev", "SELECT id FROM d.events", "--json").json
    purging.cli("send", TICK, "--env", "dev")


def test_publish_sees_what_a_workflows_vars_would_change(purging):
    assert "would change d.events" in purging.cli("publish", "--env", "dev", fails=True).stderr


def test_a_scheduled_run_reads_a_procedure_as_it_is_by_then(purging):
    made = "CREATE OR REPLACE PROCEDURE d.tidy() BEGIN {}; END"
    purging.cli("query", "--env", "dev", made.format("SELECT 1"))
    purging.write({"definitions/op.sqlx": OPERATION + "CALL d.tidy()"})
    purging.cli("send", TICK, "--env", "dev")
    purging.cli("query", "--env", "dev", made.format("DELETE d.events WHERE TRUE"))
    with open_backend(Place(purging.root, "dev", "local"), Listener()) as backend:
        manifest = backend.release()
        action = manifest.actions["demo-project.d_dev.op"]
        with pytest.raises(Unrunnable, match=r"would change d\.events"):
            prepare(action, manifest, backend.warehouse, full_refresh=False, label="test")


def test_an_environment_that_does_not_compile_is_named(purging):
    settings = PURGING.replace("dev: {", "old: { vars: { purge: never } }, dev: {")
    made = 'if (dataform.projectConfig.vars.purge !== "never") publish("t").query("SELECT 1 AS n")'
    purging.write({"sqlxflow.yaml": settings + "actions: { t: { retries: 0 } }"})
    purging.write({"definitions/t.js": made})
    done = purging.cli("send", '{"type": "tick", "workflow": "purge"}', "--env", "dev", fails=True)
    assert 'must compile in the environment "old"' in done.output
    assert purging.cli("query", "--env", "dev", "SELECT id FROM d.events", "--json").json
