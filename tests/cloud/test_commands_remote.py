"""The commands with `--on bigquery` and `--on cloud`, against the test servers."""

import json
import os
import signal
from functools import partial

import pytest
import yaml
from msgspec.structs import replace

from sqlxflow.compiler.manifest import ColumnDoc, Target
from sqlxflow.gcp.warehouse import BigQueryWarehouse
from sqlxflow.metadata import MetadataPatch
from tests.conftest import SETTINGS
from tests.servers.deployment import make_prod
from tests.servers.processes import wait_until
from tests.servers.proxy import error_reply, json_reply

pytestmark = pytest.mark.xdist_group("deployment")

SOURCE = "definitions/source.sqlx"
LOG = "definitions/log.sqlx"
TOTAL = "definitions/total.sqlx"
FILES = {
    SOURCE: 'config { type: "table", tags: ["early"] }\nSELECT 1 AS n',
    LOG: 'config { type: "incremental" }\nSELECT n FROM ${ref("source")}',
    TOTAL: 'config { type: "table" }\nSELECT SUM(n) AS n FROM ${ref("log")}',
}
BROKEN_LOG = 'config { type: "incremental" }\n\nSELECT\n  nope AS n\nFROM ${ref("source")}'
SLOW_LOG = FILES[LOG] + " WHERE 'slow' IS NOT NULL"
ALL_SUCCEEDED = dict.fromkeys(["source", "log", "total"], "succeeded")


class Remote:
    """A project whose commands go to one backend."""

    def __init__(self, project, on, cloud):
        self.project, self.on, self.cloud = project, on, cloud
        self.flags = ("--on", on, "--env", "prod")
        project.write(FILES)
        self.data = make_prod(project.root, cloud)

    def cli(self, *words, fails=False):
        return self.project.cli(*words, *self.flags, fails=fails)

    def release(self, files=None, *flags):
        """Change files, and make that the code which the backend runs."""
        self.project.write(files or {})
        if self.on != "cloud":
            return None
        return self.cli("publish", "--json", *flags).json["manifest"]

    def numbers(self, table):
        rows = self.cli("query", f"SELECT n FROM {table} ORDER BY n", "--json").json
        return [row["n"] for row in rows]

    def start_slow_run(self):
        """Start `run` in a process of its own, and return once `log` has its job."""
        process = self.project.spawn("run", *self.flags)
        run = next(line.split()[1] for line in process.stdout if line.startswith("Run "))
        wait_until(lambda: self.cli("status", run, "--json").statuses["log"] == "running")
        return process, run


@pytest.fixture
def on_bigquery(project, bigquery):
    """With no bucket, no topics and no word of a cloud."""
    return Remote(project, "bigquery", None)


@pytest.fixture
def on_cloud(project, deployment):
    return Remote(project, "cloud", deployment.cloud)


@pytest.fixture(params=["on_bigquery", "on_cloud"])
def backend(request):
    return request.getfixturevalue(request.param)


def test_run_builds_appends_and_is_listed(backend):
    backend.release()
    first = backend.cli("run", "--json")
    assert first.statuses == ALL_SUCCEEDED
    second = backend.cli("run", "--actions", "log", "--include-dependents", "--json")
    assert second.statuses == {"log": "succeeded", "total": "succeeded"}
    assert (backend.numbers("d.log"), backend.numbers("d.total")) == ([1, 1], [2])
    [attempt] = second.actions["log"]["history"]
    assert (attempt["rows_changed"], attempt["job_id"][:9]) == (1, "sqlxflow_")
    runs = [run["run"] for run in backend.cli("status", "--json").json]
    assert runs[:2] == [second.json["run"], first.json["run"]]
    assert backend.cli("status", "last", "--json").json == second.json


def test_vars_and_a_suffix_hold_for_one_run(backend):
    backend.project.write({"workflow_settings.yaml": SETTINGS + 'vars: { n: "1" }'})
    backend.release(
        {SOURCE: 'config { type: "table" }\nSELECT ${dataform.projectConfig.vars.n} AS n'}
    )
    backend.cli("run", "--vars", "n=5")
    backend.cli("run", "--vars", "n=7", "--schema-suffix", "dev")
    backend.cli("run")
    assert (backend.numbers("d.log"), backend.numbers("d_dev.log")) == ([1, 5], [7])


def test_the_runner_of_a_suffixed_environment_leaves_the_plain_tables_alone(on_cloud):
    on_cloud.cli("query", "CREATE SCHEMA d; CREATE TABLE d.log AS SELECT 7 AS n")
    settings = yaml.safe_load((on_cloud.project.root / "sqlxflow.yaml").read_text())
    settings["environments"]["prod"]["schema_suffix"] = "staging"
    settings["environments"]["other"] = {"project": on_cloud.data}
    purge = '${when(dataform.projectConfig.vars.purge, "DELETE d.log WHERE TRUE;")} SELECT 1'
    on_cloud.project.write({"workflow_settings.yaml": SETTINGS + 'vars: { purge: "" }'})
    on_cloud.release({"sqlxflow.yaml": yaml.safe_dump(settings), "definitions/op.sqlx": purge})
    done = on_cloud.cli("send", '{"type": "start", "vars": {"purge": "y"}}', "--json", fails=True)
    assert done.statuses == ALL_SUCCEEDED | {"op": "failed"}
    assert (on_cloud.numbers("d.log"), on_cloud.numbers("d_staging.log")) == ([7], [1])


def test_a_message_sent_twice_is_one_run(backend):
    backend.release()
    message = json.dumps({"type": "start", "id": backend.data})
    first, second = (backend.cli("send", message, "--json") for _ in range(2))
    assert first.json == second.json
    assert backend.numbers("d.log") == [1]
    rejection = backend.cli("send", '{"type": "start", "tags": ["erly"]}', fails=True)
    assert 'Did you mean "early"?' in rejection.stderr


def test_a_failure_names_its_line_and_the_latest_code_fixes_it(backend, tmp_path):
    backend.release({LOG: BROKEN_LOG}, "--allow-errors")
    failed = backend.cli("run", "--json", fails=True)
    assert failed.statuses == {"source": "succeeded", "log": "failed", "total": "skipped"}
    assert failed.actions["log"]["error"].startswith(f"{LOG}:4: Unrecognized name: nope")
    run = failed.json["run"]
    assert f"sqlxflow retry {run} --latest {' '.join(backend.flags)}" in failed.stderr

    backend.cli("report", run, "--output", tmp_path / "run.html")
    assert "Unrecognized name: nope" in (tmp_path / "run.html").read_text()

    backend.release({LOG: FILES[LOG]})
    assert backend.cli("retry", run, "--json", fails=True).actions["log"]["attempts"] == 2
    fixed = backend.cli("retry", run, "--latest", "--json")
    assert (fixed.json["run"], fixed.statuses) == (run, ALL_SUCCEEDED)
    assert backend.numbers("d.log") == [1]


def test_a_retry_after_a_committed_append_needs_force(backend):
    backend.release()
    backend.cli("run")
    backend.release({LOG: FILES[LOG] + "\npost_operations { SELECT n FROM d.later }"})
    run = backend.cli("run", "--json", fails=True).json["run"]
    backend.cli("query", "CREATE TABLE d.later (n INT64)")
    assert "--force" in backend.cli("retry", run, fails=True).stderr
    assert backend.numbers("d.log") == [1, 1]
    backend.cli("retry", run, "--force")
    assert backend.numbers("d.log") == [1, 1, 1]


@pytest.mark.parametrize("how", ["cancel", "ctrl-c"])
def test_a_stopped_run_cancels_its_job_and_can_be_finished(backend, bigquery_server, how):
    backend.release({LOG: SLOW_LOG})
    with bigquery_server.holding("'slow'"):
        process, run = backend.start_slow_run()
        with process:
            if how == "cancel":
                backend.cli("cancel", run)
            else:
                process.send_signal(signal.SIGINT)
            assert process.wait(120) != 0
    stopped = backend.cli("status", run, "--json")
    assert stopped.statuses == {"source": "succeeded", "log": "cancelled", "total": "cancelled"}
    assert backend.cli("retry", run, "--json").statuses == ALL_SUCCEEDED
    assert backend.numbers("d.log") == [1]


def test_a_job_outlives_the_killed_command_and_is_not_run_again(on_bigquery, bigquery_server):
    on_bigquery.cli("run")
    on_bigquery.release({LOG: SLOW_LOG})
    with bigquery_server.holding("'slow'"):
        process, run = on_bigquery.start_slow_run()
        with process:
            process.kill()
    assert on_bigquery.cli("retry", run, "--json").statuses == ALL_SUCCEEDED
    assert on_bigquery.numbers("d.log") == [1, 1]


def test_a_job_past_its_timeout_is_stopped(backend, bigquery_server):
    backend.data = make_prod(backend.project.root, backend.cloud, timeout="3s")
    backend.release({SOURCE: FILES[SOURCE] + ", 'slow' AS speed"})
    with bigquery_server.holding("'slow'"):
        done = backend.cli("run", "--json", fails=True)
    assert "Passed its timeout of 3 s" in done.actions["source"]["error"]


def test_a_dry_run_validates_and_builds_nothing(backend, bigquery_proxy):
    def with_bytes(call):
        """The test server counts no bytes."""
        reply = bigquery_proxy.forward(call)
        if reply.status != 200 or b'"dryRun": true' not in call.body:
            return reply
        job = json.loads(reply.body)
        job["statistics"]["query"]["totalBytesProcessed"] = "1000"
        return json_reply(job)

    bigquery_proxy.answer = with_bytes
    backend.release()
    before = backend.cli("run", "--dry-run", "--json")
    assert before.statuses == {"source": "succeeded", "log": "skipped", "total": "skipped"}
    assert "Not found" in backend.cli("query", "SELECT * FROM d.source", fails=True).stderr
    backend.cli("run")
    after = backend.cli("run", "--dry-run", "--json")
    assert after.statuses == ALL_SUCCEEDED
    assert after.json["bytes"] == 3000
    backend.release({LOG: BROKEN_LOG}, "--allow-errors")
    assert f"{LOG}:4" in backend.cli("run", "--dry-run", fails=True).stdout
    assert backend.numbers("d.log") == [1]


def test_unit_tests_run_on_bigquery(backend):
    def expecting(n):
        given = 'input "log" { SELECT 2 AS n UNION ALL SELECT 3 }'
        return f'config {{ type: "test", dataset: "total" }}\n{given}\nSELECT {n} AS n'

    backend.release({"definitions/sums.sqlx": expecting(5)})
    assert "1 passed" in backend.cli("test").stdout
    backend.release({"definitions/sums.sqlx": expecting(66)})
    assert "66" in backend.cli("test", fails=True).stdout


def test_metadata_is_applied_and_a_policy_tag_outlives_a_rebuild(on_bigquery, bigquery_proxy):

    tags = [f"projects/p/locations/us/taxonomies/1/policyTags/{n}" for n in (1, 2)]
    config = {
        "type": "table",
        "description": 'The "people"',
        "columns": {
            "who": {"columns": {"email": {"description": "E", "bigqueryPolicyTags": tags[0]}}}
        },
        "bigquery": {
            "labels": {"team": "shop"},
            "partitionBy": "day",
            "partitionExpirationDays": 9,
        },
    }
    sql = "SELECT CURRENT_DATE() AS day, 'x' AS card, STRUCT('a' AS email) AS who"
    on_bigquery.release({"definitions/people.sqlx": f"config {json.dumps(config)}\n{sql}"})
    run = partial(on_bigquery.cli, "run", "--actions", "people")
    warehouse, people = (
        BigQueryWarehouse(on_bigquery.data, "US"),
        Target(on_bigquery.data, "d", "people"),
    )
    run()
    warehouse.patch(people, MetadataPatch(columns=(ColumnDoc(("card",), "", (tags[1],)),)))
    bigquery_proxy.calls.clear()
    run()
    patches = [
        c.json() for c in bigquery_proxy.calls if c.method == "PATCH" and "/people" in c.path
    ]
    # It is refilled in place, so the only one is for the labels that say which code built it.
    assert ["schema" in patch for patch in patches] == [False]
    table = warehouse.describe(people)
    assert (table.description, table.labels["team"]) == ('The "people"', "shop")
    assert table.partition_expiration_days == 9
    _, card, who = table.columns
    assert card.policy_tags == (tags[1],)
    assert (who.fields[0].description, who.fields[0].policy_tags) == ("E", (tags[0],))


def test_the_cloud_runs_the_release_until_it_is_rolled_back(on_cloud):
    first = on_cloud.release()
    on_cloud.release({SOURCE: FILES[SOURCE].replace("1 AS", "2 AS")})
    on_cloud.project.write({SOURCE: "config { unpublished"})
    on_cloud.cli("run")
    assert "Nothing was published" in on_cloud.cli("publish", fails=True).stderr
    assert "No manifest" in on_cloud.cli("publish", "--manifest", "abc", fails=True).stderr
    on_cloud.cli("publish", "--manifest", first)
    assert on_cloud.cli("run", "--json").json["manifest"] == first
    assert on_cloud.numbers("d.log") == [1, 2]


def test_a_run_keeps_its_manifest_when_a_newer_one_is_published(on_cloud, bigquery_server):
    on_cloud.release({LOG: SLOW_LOG})
    with bigquery_server.holding("'slow'"):
        process, run = on_cloud.start_slow_run()
        on_cloud.release({TOTAL: 'config { type: "table" }\nSELECT 99 AS n'})
        assert "waits for" in on_cloud.cli("status", run).stdout
    with process:
        assert "succeeded" in on_cloud.cli("status", run, "--watch").stdout
    assert on_cloud.numbers("d.total") == [1]


@pytest.mark.parametrize("on", ["cloud", "bigquery"])
def test_changed_compares_with_the_release(on_cloud, on):
    released = on_cloud.release()
    on_cloud.cli("run")
    on_cloud.flags = ("--on", on, "--env", "prod")
    assert "Nothing has changed" in on_cloud.cli("run", "--changed").stdout
    on_cloud.project.write({TOTAL: FILES[TOTAL].replace("SUM(n)", "SUM(n) + 10")})
    assert "changed since the release" in on_cloud.cli("plan", "--changed").stdout
    forced = ["--bypass-runner"] * (on == "bigquery")
    assert on_cloud.cli("run", "--changed", "--json", *forced).statuses == {"total": "succeeded"}
    assert on_cloud.numbers("d.total") == [11]
    on_cloud.flags = ("--on", "cloud", "--env", "prod")
    assert on_cloud.cli("publish", "--json").json["previous"] == released


def test_a_report_without_a_run_documents_the_release(on_cloud):
    on_cloud.release({SOURCE: 'config { type: "table", description: "Released" }\nSELECT 1 AS n'})
    on_cloud.project.write(FILES)
    on_cloud.cli("report")
    assert "Released" in (on_cloud.project.root / "report.html").read_text()


def test_a_burst_of_files_joins_one_queued_run(on_cloud, deployment, bigquery_server):
    make_prod(
        on_cloud.project.root, on_cloud.cloud, workflows={"burst": {"when": ["gs://burst/*"]}}
    )
    on_cloud.release({LOG: SLOW_LOG})

    def land(n):
        attributes = {"eventType": "OBJECT_FINALIZE", "bucketId": "burst", "objectId": f"{n}.csv"}
        return deployment.function("triggers").push(b"", attributes | {"objectGeneration": "1"})

    with bigquery_server.holding("'slow'"):
        assert {land(n) for n in range(100)} == {204}

    def finished():
        return {event["run"] for event in deployment.events(type="run_finished", workflow="burst")}

    deployment.wait_for(lambda: len(finished()) == 2)
    assert list(deployment.store().list("active/signals/")) == []
    assert on_cloud.numbers("d.log") == [1, 1]


def test_when_all_waits_for_each_source(on_cloud):
    both = {"both": {"when_all": ["raw.a", "raw.b"]}}
    make_prod(on_cloud.project.root, on_cloud.cloud, workflows=both)
    on_cloud.release()
    first = on_cloud.cli("send", '{"type": "arrived", "table": "raw.a"}', "--json")
    assert first.json["run"] is None
    second = on_cloud.cli("send", '{"type": "arrived", "table": "raw.b"}', "--json")
    assert second.statuses == ALL_SUCCEEDED


@pytest.mark.parametrize(
    ("command", "on"), [("run --bypass-runner", "bigquery"), ("status", "cloud")]
)
def test_missing_credentials_get_one_line(project, cloud, command, on):
    # In a process of its own, which is sure to read this before it imports Google's clients.
    assert os.environ["NO_GCE_CHECK"] == "true"
    with project.spawn(*command.split(), *Remote(project, on, cloud).flags) as process:
        _where, line = process.stdout
    assert process.returncode == 1
    assert "gcloud auth application-default login" in line


@pytest.mark.parametrize("command", ["publish", "run", "status", "report", "cancel last"])
def test_a_missing_bucket_or_permission_gets_one_line(
    project, cloud, storage_proxy, relay, bigquery, monkeypatch, command
):
    monkeypatch.setenv("PUBSUB_EMULATOR_HOST", relay.address)
    backend = Remote(project, "cloud", replace(cloud, name="undeployed"))
    _where, line = backend.cli(*command.split(), fails=True).output.splitlines()
    assert "gs://acme-ops-undeployed-sqlxflow does not exist" in line
    storage_proxy.answer = lambda call: error_reply(403, "forbidden", "Ann may not.")
    _where, line = backend.cli(*command.split(), fails=True).output.splitlines()
    assert "Ask for roles/storage.objectUser" in line


def test_a_missing_bigquery_permission_names_the_roles(on_bigquery, bigquery_proxy):
    bigquery_proxy.answer = lambda call: error_reply(403, "accessDenied", "Access Denied")
    [line] = on_bigquery.cli("query", "SELECT 1", fails=True).output.splitlines()
    assert "roles/bigquery.user" in line
    assert "roles/bigquery.user" in on_bigquery.cli("run", fails=True).output


def test_the_cloud_needs_an_environment_that_has_one(project):
    make_prod(project.root, None)
    assert "needs --env" in project.cli("status", "--on", "cloud", fails=True).stderr
    wrong = project.cli("status", "--on", "cloud", "--env", "prd", fails=True)
    assert 'Did you mean "prod"?' in wrong.stderr
