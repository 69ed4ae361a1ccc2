"""`sources` and `sources pull`, against the BigQuery test server."""

import json
import subprocess
import uuid

import pytest
import requests

from sqlxflow.compiler.manifest import Target
from sqlxflow.gcp.warehouse import BigQueryWarehouse
from tests.servers.proxy import error_reply, json_reply

TYPED = """SELECT 9007199254740993 AS id, NUMERIC '12345678901234567890.123456789' AS price,
    CAST('inf' AS FLOAT64) AS top, CAST(0.1 AS FLOAT64) AS tenth, '007' AS zip, '' AS blank,
    FALSE AS ok, DATETIME '2026-03-01 09:00:00.000001' AS seen, TIME '09:00:01.5' AS clock,
    TIMESTAMP '2026-03-01 09:00:00.999999' AS sent, FROM_HEX('00ff') AS raw, FROM_HEX('') AS none,
    JSON '{"a":[1,"x"]}' AS doc, CAST(NULL AS DATE) AS day,
    [STRUCT('k' AS key, STRUCT(NUMERIC '1.5' AS n, ['a'] AS tags) AS value)] AS params"""


class Remote:
    """A dataset on the server, and the project that reads its tables."""

    def __init__(self, project, proxy):
        self.project, self.proxy, self.name = project, proxy, f"raw_{uuid.uuid4().hex[:8]}"
        self.data = project.root / "data" / self.name
        self.warehouse = BigQueryWarehouse("demo-project", "US")
        self.warehouse.ensure_dataset(Target("demo-project", self.name, ""), "US")

    def sql(self, script):
        self.warehouse.query(script.replace("RAW.", f"{self.name}."))

    def read(self, *tables):
        for table in tables:
            query = f"SELECT * FROM `{self.name}.{table}`"
            file = f"definitions/{table.strip('_*')}.sqlx"
            self.project.write({file: f'config {{ type: "table" }} {query}'})

    def pull(self, *flags, fails=False):
        self.proxy.calls.clear()
        return self.project.cli("sources", "pull", *flags, fails=fails)

    def rows(self, sql):
        return self.project.rows(sql.replace("RAW.", f"{self.name}."))

    def set_fields(self, table, fields):
        path = f"bigquery/v2/projects/demo-project/datasets/{self.name}/tables/{table}"
        body = {"schema": {"fields": fields}}
        requests.patch(f"{self.proxy.url}/{path}", json=body, timeout=60).raise_for_status()

    @property
    def jobs(self):
        return [call.json() for call in self.proxy.calls if call.method != "GET"]


@pytest.fixture
def remote(project, bigquery_proxy):
    return Remote(project, bigquery_proxy)


def test_two_commands_run_a_project_from_metadata_alone(remote, project):
    remote.sql("CREATE TABLE RAW.a AS SELECT 1 AS n; CREATE TABLE RAW.e_20260301 AS SELECT 2 AS n")
    remote.read("a", "e_*")
    assert "sqlxflow sources pull" in project.cli("run", fails=True).output
    remote.pull()
    assert not remote.jobs
    assert not [call for call in remote.proxy.calls if "/data?" in call.path]
    assert [source["has"] for source in project.cli("sources", "--json").json] == ["schema"] * 2
    project.cli("run")
    assert project.rows("SELECT COUNT(n) FROM d.e") == [[0]]


def test_a_pull_has_the_key_and_the_billing_project_of_dataforms_file(remote, project, monkeypatch):
    remote.sql("CREATE TABLE RAW.a AS SELECT 1 AS n")
    query = f"SELECT * FROM `demo-project.{remote.name}.a`"
    login = {"projectId": "payer", "credentials": '{"type": "service_account"}'}
    project.write({"definitions/t.sqlx": f'config {{ type: "table" }} {query}'})
    project.write({".df-credentials.json": json.dumps(login)})
    keys = []
    monkeypatch.setattr("sqlxflow.gcp.access.credentials_from", keys.append)
    remote.pull("--rows", "1", "--where", "n > 0")
    assert [job["jobReference"]["projectId"] for job in remote.jobs] == ["payer"]
    assert keys[0] == {"type": "service_account"} and (remote.data / "a.jsonl").exists()


@pytest.mark.parametrize("flags", [(), ("--where", "id > 0 -- all")])
def test_a_sample_has_its_exact_values(remote, project, flags):
    remote.sql(f"CREATE TABLE RAW.t AS {TYPED}")
    remote.read("t")
    project.write({"sqlxflow.yaml": "max_bytes_billed: 1GB"})
    remote.pull("--rows", 5, *flags)
    caps = [job["configuration"]["query"]["maximumBytesBilled"] for job in remote.jobs]
    assert caps == ["1000000000"] * bool(flags)
    pulled = project.cli("query", f"SELECT * FROM {remote.name}.t", "--json").stdout
    assert pulled == project.cli("query", TYPED, "--json").stdout


def test_the_newest_shards_and_partitions_are_sampled(remote):
    remote.sql(
        """CREATE TABLE RAW.e_20260301 AS SELECT 1 AS n;
        CREATE TABLE RAW.e_20260302 AS SELECT 2 AS n, 'gone' AS old;
        CREATE TABLE RAW.e_20260303 AS SELECT 3 AS n;
        CREATE TABLE RAW.days (day DATE) PARTITION BY day;
        INSERT RAW.days VALUES ('2020-03-01'),
            ('2120-01-01'), (NULL), ('2020-03-03'), ('2020-03-02');
        CREATE TABLE RAW.clicks (n INT64) PARTITION BY _PARTITIONDATE;
        INSERT RAW.clicks (_PARTITIONTIME, n) VALUES (TIMESTAMP '2020-03-01', 1)"""
    )
    remote.read("e_*", "days", "clicks")
    shards = "SELECT _TABLE_SUFFIX, n FROM `RAW.e_*` ORDER BY n"
    remote.pull("--rows", 2)
    assert not remote.jobs
    assert remote.rows(shards) == [["20260302", 2], ["20260303", 3]]
    assert remote.rows("SELECT * FROM RAW.days ORDER BY 1") == [["2020-03-02"], ["2020-03-03"]]
    assert remote.rows("SELECT *, _PARTITIONDATE FROM RAW.clicks") == [[1, "2020-03-01"]]
    # The test server cannot query shards that differ.
    remote.sql("DROP TABLE RAW.e_20260302")
    remote.pull("--rows", 2, "--tables", "e_*,clicks", "--where", "n = 1")
    assert remote.rows(shards) == [["20260301", 1]]
    assert remote.rows("SELECT *, _PARTITIONDATE FROM RAW.clicks") == [[1, "2020-03-01"]]


def test_a_view_is_queried_only_when_asked(remote):
    remote.sql("CREATE VIEW RAW.v AS SELECT 1 AS n")
    remote.read("v")
    assert "--billed" in remote.pull("--rows", 5).output
    assert not remote.jobs
    remote.pull("--rows", 5, "--billed", "--max-bytes-billed", "1MiB")
    assert remote.jobs[-1]["configuration"]["query"]["maximumBytesBilled"] == str(2**20)
    assert remote.rows("SELECT n FROM RAW.v") == [[1]]


def test_policy_tagged_values_are_never_asked_for(remote):
    remote.sql(
        """CREATE TABLE RAW.t (ssn STRING NOT NULL, id INT64, home STRUCT<zip STRING>);
        INSERT RAW.t VALUES ('secret', 1, STRUCT('secret' AS zip));
        CREATE VIEW RAW.v AS SELECT ssn FROM RAW.t"""
    )
    remote.read("t")
    remote.pull("--rows", 5)
    tagged = {"type": "STRING", "policyTags": {"names": ["projects/p/taxonomies/1/policyTags/2"]}}
    home = {"name": "home", "type": "RECORD", "fields": [{"name": "zip"} | tagged]}
    ssn = {"name": "ssn", "mode": "REQUIRED"} | tagged
    remote.set_fields("t", [ssn, {"name": "id", "type": "INTEGER"}, home])
    for flags in ((), ("--where", "TRUE")):
        assert "home, ssn" in remote.pull("--rows", 5, *flags).output
        assert remote.rows("SELECT * FROM RAW.t") == [[None, 1, None]]
    assert "ssn" not in json.dumps(remote.jobs)

    def dry_run(call):
        job = json.loads(remote.proxy.forward(call).body)
        table = {"projectId": "demo-project", "datasetId": remote.name, "tableId": "t"}
        job["statistics"]["query"]["referencedTables"] = [table]
        return json_reply(job)

    remote.read("v")
    remote.proxy.script("POST", dry_run)
    assert "policy-tagged" in remote.pull("--rows", 5, "--billed", fails=True).output
    assert not [file for file in remote.data.iterdir() if "secret" in file.read_text()]


def test_a_table_that_cannot_be_read_does_not_stop_the_rest(remote):
    remote.sql(";".join(f"CREATE TABLE RAW.{name} AS SELECT 1 AS n" for name in "abd"))
    remote.read("a", "b", "c", "d")
    denied = error_reply(403, "accessDenied", "Access Denied")
    remote.proxy.answer = lambda call: (
        denied if "/tables/a" in call.path or "/b/data" in call.path else remote.proxy.forward(call)
    )
    done = remote.pull("--rows", 5, "--json", fails=True)
    assert [bool(source["error"]) for source in done.json] == [True, True, True, False]
    files = sorted(file.name for file in remote.data.iterdir())
    assert files == ["b.schema.json", "d.jsonl", "d.schema.json"]


def test_the_users_files_stay_and_keep_loading(remote, project):
    remote.sql(";".join(f"CREATE TABLE RAW.{name} AS SELECT 1 AS n, 2 AS m" for name in "abcd"))
    remote.read(*"abcd")
    remote.pull("--rows", 5, "--tables", "a")
    own = {
        "a.jsonl": '{"n": 7}\n',
        "b.csv": "n,m\n8,9\n",
        "c.csv": "n\n8\n",
        "d.schema.json": '[{"name": "n", "type": "STRING"}]',
    }
    project.write({f"data/{remote.name}/{name}": text for name, text in own.items()})
    remote.pull("--rows", 5)
    assert {name: (remote.data / name).read_text() for name in own} == own
    others = {file.name for file in remote.data.iterdir()} - own.keys()
    assert others == {"a.schema.json", "b.schema.json"}
    project.cli("run")


def test_git_takes_schemas_and_no_rows_and_a_clone_can_update_them(remote, project):
    def git(*words):
        done = subprocess.run(["git", *words], cwd=project.root, check=True, capture_output=True)
        return done.stdout.decode().split()

    remote.sql("CREATE TABLE RAW.t AS SELECT 1 AS n")
    remote.read("t")
    project.write({"data/.gitignore": "*.bak"})
    remote.pull("--rows", 5)
    git("init")
    git("add", ".")
    names = [path.rpartition("/")[2] for path in git("ls-files", "data")]
    assert names == [".gitignore", ".pulled-schemas.json", "t.schema.json"]
    git("clean", "-fdX")
    remote.sql("ALTER TABLE RAW.t ADD COLUMN m INT64")
    remote.pull()
    assert remote.rows("SELECT COUNT(m) FROM RAW.t") == [[0]]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--where", "TRUE"], "need --rows"),
        (["--rows", "1", "--where", "TRUE); DROP TABLE t"], "one condition"),
        (["--tables", "nope"], 'No source is named "nope"'),
        (["--max-bytes-billed", "much"], "such as 5GB"),
        ([], "gcloud auth application-default login"),
    ],
)
def test_a_pull_that_cannot_start_writes_nothing(project, bigquery_proxy, flags, words):
    bigquery_proxy.answer = lambda call: error_reply(401, "authError", "Invalid Credentials")
    project.write({"definitions/t.sqlx": 'config { type: "table" } SELECT * FROM raw.t'})
    assert words in project.cli("sources", "pull", *flags, fails=True).output
    assert not (project.root / "data").exists()
