"""A script's report of a bound comes back through Google's client, in the list of its jobs."""

import uuid

import pytest

from sqlxflow.gcp.warehouse import BigQueryWarehouse
from tests.script.conftest import Bench
from tests.script.test_overwrite_windows import OVERWRITE

pytestmark = pytest.mark.xdist_group("contract")


def test_a_first_build_labels_its_table_with_a_bound_from_another(project, bigquery):
    bench = Bench(project, BigQueryWarehouse("demo-project", "US"))
    bench.jobs = (uuid.uuid4().hex for _ in iter(int, 1))
    bench.sql(
        "DROP SCHEMA IF EXISTS d CASCADE; CREATE SCHEMA d;"
        "CREATE TABLE d.x AS SELECT DATE '2026-03-01' AS day, 7 AS batch_id;"
        "CREATE TABLE d.settings AS SELECT 5 AS least"
    )
    query = "SELECT day FROM d.x WHERE batch_id >= (SELECT least FROM d.settings)"
    _, outcome = bench.define(OVERWRITE, query).attempt()
    assert (outcome.error, outcome.notices) == ("", ())
    assert list(bench.table.labels.values()) == ["5-int64"]
