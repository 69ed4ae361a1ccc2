"""The checks of a warehouse, on DuckDB: they pass as it is, and fail when it misbehaves."""

import re
import threading
from contextlib import closing

import pytest
from msgspec.structs import replace

from sqlxflow.compiler.manifest import Target
from sqlxflow.doctor.forms import FORMS, observations
from sqlxflow.local.warehouse import DuckWarehouse
from sqlxflow.ports import JobOptions, JobRef, PermanentError

TAG = "projects/demo-project/locations/us/taxonomies/1/policyTags/2"


def checks(done):
    return {check["name"]: check for check in done.json["checks"]}


@pytest.fixture
def sent(monkeypatch):
    """Every script of a job. A test may set `edit` to change them on their way."""

    class Sent(list):
        edit = staticmethod(lambda sql: sql)

    scripts, submit = Sent(), DuckWarehouse.submit

    def edited(self, job, sql, options):
        scripts.append(sql)
        submit(self, job, scripts.edit(sql), options)

    monkeypatch.setattr(DuckWarehouse, "submit", edited)
    return scripts


def test_every_form_passes_and_touches_only_the_scratch_dataset(project, sent):
    config = f"""type: "table", columns: {{ a: {{ bigqueryPolicyTags: ["{TAG}"] }} }},
      iceberg: {{ bucketName: "lake" }}"""
    project.write({"definitions/mine.sqlx": f"config {{ {config} }} SELECT 1 AS a"})
    found = checks(project.cli("doctor", "--json", "--jobs", 2))
    assert {form.name for form in FORMS} < found.keys()
    untried = [name for name, check in found.items() if check["status"] != "passed"]
    only_there = {form.name for form in FORMS if form.needs == "BigQuery"} | {"masked-input"}
    assert {name for name in untried if "bytes" not in name} == only_there
    [dataset] = set(re.findall(r"`demo-project\.(\w+)", "\n".join(sent)))
    assert dataset.startswith("sqlxflow_doctor_")
    [folder] = set(re.findall(r"gs://lake/(\w+)", "\n".join(sent)))
    assert folder == dataset
    assert not (project.root / ".sqlxflow").exists()


@pytest.mark.parametrize(
    ("form", "old", "new", "cause"),
    [
        ("overwrite-months", "THEN DELETE", "AND FALSE THEN DELETE", "(40, 0)"),
        ("merge-repeated-key", ") > 1,", ") > 9,", "should have failed"),
        ("merge-late-rows", "sqlxflow_notice", "unread", "should have had a note"),
        ("assert-before-merge", "ROLLBACK TRANS", "COMMIT TRANS", "(40, -5)"),
    ],
)
def test_a_warehouse_that_answers_wrongly_fails_the_form(project, sent, form, old, new, cause):
    sent.edit = lambda sql: sql.replace(old, new)
    found = checks(project.cli("doctor", "--only", form, "--json", fails=True))
    assert found[form]["status"] == "failed" and cause in found[form]["detail"]
    assert found[form]["fix"] and found["remove-dataset"]["status"] == "passed"


@pytest.mark.parametrize(("billed", "status"), [(50, "passed"), (300, "warning")])
def test_a_load_that_is_billed_for_the_whole_table_is_a_warning(
    project, monkeypatch, billed, status
):
    wait, query = DuckWarehouse.wait, DuckWarehouse.query
    fewer = str(observations._BULK_ROWS - 1), "99"
    monkeypatch.setattr(DuckWarehouse, "query", lambda self, sql: query(self, sql.replace(*fewer)))
    monkeypatch.setattr(
        DuckWarehouse, "wait", lambda *call: replace(wait(*call), bytes_billed=billed << 20)
    )
    found = checks(project.cli("doctor", "--only", "bytes-of-months", "--json"))
    assert found["bytes-of-months"]["status"] == status


def test_ctrl_c_stops_the_jobs_and_removes_the_dataset(project, monkeypatch, sent):
    from sqlxflow.cli.views import doctor

    started, show, query, queries = threading.Event(), doctor._show, DuckWarehouse.query, []

    def endless_view(sql):
        if "CREATE OR REPLACE VIEW" not in sql:
            return sql
        started.set()
        return "LOOP SELECT 1; END LOOP"

    def interrupting(screen, finding):
        if finding.check == "table" and started.wait(60):
            raise KeyboardInterrupt
        show(screen, finding)

    sent.edit = endless_view
    monkeypatch.setattr(doctor, "_show", interrupting)
    monkeypatch.setattr(DuckWarehouse, "query", lambda w, sql: queries.append(sql) or query(w, sql))
    done = project.cli("doctor", "--only", "table,view", fails=True)
    assert done.code == 130 and "passed   remove-dataset" in done.stdout
    assert queries[-1].startswith("DROP SCHEMA")


def test_the_record_names_nobody(project, monkeypatch):
    def deny(*_):
        raise PermanentError(
            "Access Denied: Project demo-project: ann@acme.example may not use gs://acme-lake/x, "
            f"{TAG} or 123456789012 from 10.1.2.3. See https://acme.example/help."
        )

    monkeypatch.setattr(DuckWarehouse, "ensure_dataset", deny)
    done = project.cli("doctor", "--json", fails=True)
    assert "Access Denied" in checks(done)["create-dataset"]["detail"]
    for secret in ("demo-project", "acme", "taxonomies", "123456789012", "10.1.2.3"):
        assert secret in done.stderr and secret not in done.stdout

    project.write({"sqlxflow.yaml": "payroll: 1"})
    done = project.cli("doctor", "--json", fails=True)
    assert "payroll" in done.stderr and "payroll" not in done.stdout


def test_the_runners_script_names_only_the_sources_that_it_is_denied():
    from sqlxflow.doctor.deployment import _read

    denial = "ERROR('Access Denied: Table secret')"
    with closing(DuckWarehouse(None, None, "p")) as warehouse:
        warehouse.query("CREATE SCHEMA d; CREATE VIEW d.open AS SELECT 1 AS n")
        reads = [_read(Target("p", "d", name), name) for name in ("open", "missing", "secret")]
        script = ";\n".join(reads).replace("1 FROM `p.d.secret` LIMIT 0", denial)
        warehouse.submit(job := JobRef("j", "p", ""), script, JobOptions())
        assert warehouse.wait(job, 60).notices == ("denied secret",)


def test_a_misspelt_check_is_refused(project):
    assert '"merge"?' in project.cli("doctor", "--only", "mrege", fails=True).stderr
    assert "--on cloud" in project.cli("doctor", "--only", "sweep", fails=True).stderr
