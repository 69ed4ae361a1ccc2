"""What `query` and `freshness` ask of BigQuery, and what they make of its answers."""

import time
import uuid

import pytest

from sqlxflow.compiler.manifest import Target
from sqlxflow.freshness import changed_at
from sqlxflow.gcp.warehouse import BigQueryWarehouse
from sqlxflow.ports import PermanentError
from tests.servers.fixtures import *  # noqa: F403
from tests.servers.proxy import error_reply, json_reply


def test_a_query_with_no_rows_and_a_semicolon_is_billed_once(project, bigquery_proxy):
    sql = "SELECT n FROM UNNEST([1]) AS n WHERE n > 1; -- none"
    assert project.cli("query", sql, "--on", "bigquery", "--format", "csv").stdout.split() == ["n"]
    jobs = [call.json() for call in bigquery_proxy.calls if call.method == "POST"]
    assert len([job for job in jobs if not job["configuration"].get("dryRun")]) == 1


def test_an_earlier_shard_counts_with_its_streamed_rows_and_its_errors(bigquery_proxy):
    warehouse, dataset = BigQueryWarehouse("demo-project", "US"), f"raw_{uuid.uuid4().hex[:8]}"
    pattern, later = Target("demo-project", dataset, "e_*"), int(time.time()) + 1000
    warehouse.ensure_dataset(pattern, "US")
    warehouse.query(";".join(f"CREATE TABLE {dataset}.e_{n} (n INT64)" for n in (1, 2)))
    streamed = warehouse.get_table(Target("demo-project", dataset, "e_1"))
    reply = json_reply(streamed | {"streamingBuffer": {"oldestEntryTime": str(later * 1000)}})
    bigquery_proxy.answer = lambda call: (
        reply if "/tables/e_1" in call.path else bigquery_proxy.forward(call)
    )
    assert changed_at(warehouse, pattern, later - 1) == later
    reply = error_reply(403, "accessDenied", "Access Denied")
    with pytest.raises(PermanentError, match="Access Denied"):
        changed_at(warehouse, pattern, later - 1)
