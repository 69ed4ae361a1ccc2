"""One of each kind of window, through the BigQuery client and the test server."""

import shutil
import uuid

import pytest

from tests.conftest import SETTINGS
from tests.servers.fixtures import *  # noqa: F403

VARS = "'${dataform.projectConfig.vars.start_date}' AND '${dataform.projectConfig.vars.end_date}'"
SOURCE = """config { type: "table" }
SELECT EXTRACT(DAY FROM day) AS id, day, EXTRACT(DAY FROM day) * TIMES AS n
FROM UNNEST(GENERATE_DATE_ARRAY(DATE '2026-03-01', DATE '2026-03-04')) AS day"""


@pytest.mark.parametrize(
    ("key", "where"),
    [
        ('["day"]', f"day BETWEEN {VARS}"),
        ("[]", "day = DATE_SUB(CURRENT_DATE(), INTERVAL 1 DAY)"),
        ("[]", "day > (SELECT MAX(day) FROM ${self()})"),
        ('["id"]', "day > (SELECT MAX(day) FROM ${self()})"),
    ],
    ids=["vars", "clock", "watermark", "watermark by key"],
)
def test_the_days_are_replaced(project, bigquery, key, where):
    settings = SETTINGS.replace("demo-project", f"p-{uuid.uuid4().hex[:12]}")
    table = f'config {{ type: "incremental", uniqueKey: {key} }} SELECT * FROM ${{ref("source")}}'
    project.write(
        {
            "workflow_settings.yaml": settings + "vars: {start_date: '', end_date: ''}",
            "definitions/source.sqlx": SOURCE.replace("TIMES", "1"),
            "definitions/t.sqlx": table,
        }
    )
    project.cli("run", "--on", "bigquery")
    where = f"${{when(incremental(), `WHERE {where}`)}}" if "MAX" in where else f"WHERE {where}"
    project.write(
        {
            "definitions/source.sqlx": SOURCE.replace("TIMES", "10"),
            "definitions/t.sqlx": f"{table} {where}",
        }
    )
    command = ["backfill", "--from", "2026-03-02", "--to", "2026-03-03", "--on", "bigquery"]
    assert "would read" in project.cli(*command, "--dry-run").stdout
    project.cli(*command)
    rows = project.cli("query", "SELECT n FROM d.t ORDER BY day", "--on", "bigquery", "--json")
    assert [row["n"] for row in rows.json] == [1, 20, 30, 4]


def test_the_labels_do_not_take_a_windows_dates_for_new_code(project, bigquery):
    settings = SETTINGS.replace("demo-project", f"p-{uuid.uuid4().hex[:12]}")
    dates = "vars: {start_date: '2026-03-04', end_date: '2026-03-04'}"
    table = 'config { type: "incremental", uniqueKey: ["day"] } SELECT * FROM ${ref("source")}'
    project.write(
        {
            "workflow_settings.yaml": settings + dates,
            "definitions/source.sqlx": SOURCE.replace("TIMES", "1"),
            "definitions/t.sqlx": f"{table} WHERE day BETWEEN {VARS}",
        }
    )
    project.cli("run", "--on", "bigquery")
    project.cli("backfill", "--from", "2026-03-02", "--to", "2026-03-03", "--on", "bigquery")
    shutil.rmtree(project.root / ".sqlxflow")
    assert "Nothing has changed" in project.cli("run", "--changed", "--on", "bigquery").stdout
